"""Drawing a model's free cells from their prior, parents first, subject to its constraints."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.order import block_parents, in_order
from bayesrun.compiler.analysis.terms import Fixed, Read
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.completion import Completion, Stream
from bayesrun.compiler.numeric.evaluate import CHUNK_CELLS, advance, total_log_density
from bayesrun.errors import ModelError
from bayesrun.language.spec.name_graph import reachable

RAREST = 2000  # to be drawn under, a constraint must hold in one prior draw of this many
_LEAST_TRIES = 20 * RAREST
_ENOUGH_HITS, _LEAST_HITS, _MOST_BATCHES = 40_000, 100, 50  # to measure how often it holds


class Ancestral:
    """Ancestral sampling of the free cells that the `readers` depend on.

    An ordered vector whose elements share one distribution is sorted, which needs no rejection.
    """

    def __init__(self, bound: BoundModel, readers: Sequence[Block]) -> None:
        self.bound = bound
        unknown = bound.blocks_with(Role.FREE, Role.DERIVED)
        wanted = reachable(readers, block_parents(list(dict.fromkeys([*unknown, *readers]))))
        blocks = [block for block in unknown if block in wanted]
        ordered = bound.spec.form.ordered if bound.spec.form else ()
        self.sorted = [b for b in blocks if b.name in ordered and _is_exchangeable(b)]
        self.steps = in_order(blocks)
        cells = sum(block.cells.size for block in (*blocks, *readers))
        self.most_at_once = max(1, CHUNK_CELLS // max(1, cells))

    def draw(self, draws: int, rng: np.random.Generator) -> State:
        """A state with this many draws from the prior, without regard to constraints."""
        state = State(self.bound.variables, draws)
        with np.errstate(all="ignore"):
            for step in self.steps:
                advance(step, state, rng)
                if step in self.sorted:
                    by_axis = state[step.name].reshape(draws, -1, _length(step))
                    state[step.name] = np.sort(by_axis).reshape(draws, -1)
        return state


def _length(block: Block) -> int:
    return block.scope.variables[block.name].shape[-1]


def _is_exchangeable(block: Block) -> bool:
    """Whether all elements have one continuous law, so that sorting conditions on their order."""
    whole = len(block) == block.scope.variables[block.name].size
    if not whole or not block.law or block.law.distribution.discrete:
        return False
    rows = np.argsort(block.cells).reshape(-1, _length(block))
    pending = list(block.law.parts)
    while pending:
        match term := pending.pop():
            case Fixed(per_row) | Read(_, per_row):
                if len(per_row) > 1 and (per_row[rows] != per_row[rows[:, :1]]).any():
                    return False
                pending += [pick.index for pick in getattr(term, "picks", ())]
            case _:
                pending += term.args
    return True


def _holds(constraints: Sequence[Block], state: State) -> Array:
    with np.errstate(all="ignore"):
        return np.isfinite(total_log_density(constraints, state))


def draw_prior(
    bound: BoundModel, constraints: Collection[str], draws: int, seed: int
) -> Completion:
    """Draws of every variable from the prior, given the observed variables named `constraints`."""
    rng = np.random.default_rng([seed, Stream.PRIOR_CONSTRAINED])
    blocks = [block for block in bound.blocks_with(Role.OBSERVED) if block.name in constraints]
    prior = Ancestral(bound, [*bound.blocks_with(Role.FREE), *blocks])
    kept: dict[str, list[Array]] = {name: [] for name in bound.names_with(Role.FREE)}
    found = tried = 0
    while kept and found < draws:
        if tried >= _LEAST_TRIES and found * RAREST < tried:
            raise _too_rare(blocks, found, tried)
        state = prior.draw(min(prior.most_at_once, max(draws, min(2 * tried, _LEAST_TRIES))), rng)
        holds = _holds(blocks, state)
        for name, parts in kept.items():
            parts.append(state[name][holds])
        found, tried = found + int(holds.sum()), tried + state.draws
    free = {name: np.concatenate(parts)[:draws] for name, parts in kept.items()}
    return Completion(bound, free.__getitem__, draws, (seed, Stream.PRIOR))


def log_constraint_mass(
    bound: BoundModel, constraints: Sequence[Block], rng: np.random.Generator
) -> tuple[float, float]:
    """The log prior probability that the constraints hold, with its standard error."""
    prior, found, tried = Ancestral(bound, constraints), 0, 0
    size = min(prior.most_at_once, _ENOUGH_HITS)
    while found < _ENOUGH_HITS and tried < _MOST_BATCHES * size:
        found, tried = found + int(_holds(constraints, prior.draw(size, rng)).sum()), tried + size
    if found < min(_LEAST_HITS, tried):
        raise _too_rare(constraints, found, tried)
    # K exchangeable values are in order once in K! times.
    orders = sum(len(b) / _length(b) * math.lgamma(_length(b) + 1) for b in prior.sorted)
    return math.log(found / tried) - orders, math.sqrt(1 / found - 1 / tried)


def _too_rare(blocks: Sequence[Block], found: int, tried: int) -> ModelError:
    fault = f"This constraint held in only {found:,} of {tried:,} draws from the prior."
    cure = "Build it into the priors, with T(,) or sort(), so that most draws satisfy it."
    return ModelError(blocks[0].statement.place.explain(fault, cure))
