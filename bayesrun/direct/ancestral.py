"""Drawing a model's free cells from their prior, parents first, subject to its constraints."""

from collections.abc import Collection, Sequence

import numpy as np

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.bound import Bound
from bayesrun.analysis.order import in_order
from bayesrun.analysis.variables import Role, State
from bayesrun.arrays import Array
from bayesrun.errors import ModelError
from bayesrun.numeric.evaluate import chunks, compute, draw, total_log_density

RAREST = 2000  # a constraint must hold in one prior draw of this many
_LEAST_TRIES = 20 * RAREST


def draw_free(bound: Bound, draws: int, rng: np.random.Generator) -> State:
    """Unconstrained draws, but that exchangeable ordered variables are sorted."""
    state = State(bound.variables, draws)
    ordered = bound.spec.form.ordered if bound.spec.form else ()
    for step in in_order([b for b in bound.blocks_with(Role.FREE, Role.DERIVED) if b.needed]):
        if not step.law:
            compute(step, state)
            continue
        state.assign(step.name, step.cells, draw(step, state, rng))
        if step.name in ordered and _is_exchangeable(step, state):
            by_axis = state[step.name].reshape(draws, -1, bound.variables[step.name].shape[-1])
            state[step.name] = np.sort(by_axis).reshape(draws, -1)
    return state


def _is_exchangeable(block: Block, state: State) -> bool:
    """Sorting equals conditioning on the order only if every element has one continuous law."""
    assert block.law
    variable = state.variables[block.name]
    if block.law.distribution.discrete or len(block) != variable.size:
        return False
    rows = np.argsort(block.cells).reshape(-1, variable.shape[-1])
    parts = (part.evaluate(state) for part in block.law.parts)
    return all(p.shape[1] == 1 or (p[:, rows] == p[:, rows[:, :1]]).all() for p in parts)


def draw_constrained(
    bound: Bound, constraints: Collection[str], draws: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Draws of the free variables, keeping those in which the constraints hold."""
    blocks = [block for block in bound.blocks_with(Role.OBSERVED) if block.name in constraints]
    kept: dict[str, list[Array]] = {name: [] for name in bound.names_with(Role.FREE)}
    found = tried = 0
    while kept and found < draws:
        if tried >= _LEAST_TRIES and found * RAREST < tried:
            raise _too_rare(blocks, found, tried)
        size = chunks(bound, max(draws, min(2 * tried, _LEAST_TRIES)))[0].stop
        with np.errstate(all="ignore"):
            state = draw_free(bound, size, rng)
            holds = np.isfinite(total_log_density(blocks, state))
        for name, parts in kept.items():
            parts.append(state[name][holds])
        found, tried = found + int(holds.sum()), tried + size
    return {name: np.concatenate(parts)[:draws] for name, parts in kept.items()}


def _too_rare(blocks: Sequence[Block], found: int, tried: int) -> ModelError:
    fault = f"This constraint held in only {found:,} of {tried:,} draws from the prior."
    cure = "Build it into the priors, with T(,) or sort(), so that most draws satisfy it."
    return ModelError(blocks[0].statement.place.explain(fault, cure))
