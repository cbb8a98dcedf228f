"""Running a bound model's blocks on many draws at once."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role, State

_PACKAGE = (str(Path(__file__).parents[2]),)
CHUNK_CELLS = 2_000_000
CELLS_PER_STEP = 2000  # with fewer, a long recursion's time goes on starting its steps


def start_state(bound: BoundModel, values: Mapping[str, Array], draws: int) -> State:
    """The data, with the free cells taken from `values`, which are (draws, ...) per variable."""
    state = State(bound.variables, draws)
    for name, given in values.items():
        variable = bound.variables[name]
        state[name] = np.where(variable.has(Role.FREE), given.reshape(draws, -1), variable.value)
    return state


def compute(block: Block, state: State) -> None:
    """Set a deterministic block's cells in the state."""
    assert block.value
    state.assign(block.name, block.cells, block.value.evaluate(state))


def draw(block: Block, state: State, rng: np.random.Generator) -> Array:
    """Draws of a stochastic block's cells, given its parents in the state."""
    assert block.law
    return block.law.evaluate(state).draw(rng, (state.draws, len(block)))


def advance(block: Block, state: State, rng: np.random.Generator) -> None:
    """Draw or compute the block's cells."""
    if block.law:
        state.assign(block.name, block.cells, draw(block, state, rng))
    else:
        compute(block, state)


def row_log_density(block: Block, state: State) -> Array:
    """What each row of a stochastic statement or a factor adds, as (draws, rows)."""
    if block.law:
        result = block.law.evaluate(state).log_density(state[block.name][:, block.cells])
    else:
        assert block.value
        result = block.value.evaluate(state)
    return np.broadcast_to(result, (state.draws, len(block)))


def chunks(bound: BoundModel, draws: int, cells: int = CHUNK_CELLS) -> list[slice]:
    """Ranges of draws few enough to hold the whole model in memory."""
    size = max(1, cells // max(1, sum(block.cells.size or len(block) for block in bound.blocks)))
    return [slice(start, min(start + size, draws)) for start in range(0, draws, size)]


def derive_needed(bound: BoundModel, state: State) -> State:
    """Compute every derived cell that the density reads, and return the state."""
    for block in bound.needed_derived:
        compute(block, state)
    return state


def needed_states(bound: BoundModel, values: Mapping[str, Array]) -> Iterator[State]:
    """The states of `states`, for as many draws as `values` have."""
    return (state for _, state in states(bound, values, len(next(iter(values.values()), [0]))))


def states(
    bound: BoundModel, values: Mapping[str, Array], count: int
) -> Iterator[tuple[slice, State]]:
    """Chunks of `count` draws: the place of each, and its state with all that the density reads."""
    cells = max(CHUNK_CELLS, CELLS_PER_STEP * len(bound.needed_derived))
    for part in chunks(bound, count, cells):
        chunk = {name: given[part] for name, given in values.items()}
        yield part, derive_needed(bound, start_state(bound, chunk, part.stop - part.start))


def total_log_density(blocks: Sequence[Block], state: State) -> Array:
    """The blocks' log density at each draw. Where it is undefined, it is -inf."""
    total = sum((row_log_density(block, state).sum(1) for block in blocks), np.zeros(state.draws))
    return np.where(np.isnan(total), -np.inf, total)


def log_density(
    bound: BoundModel,
    values: Mapping[str, Array],
    roles: Sequence[Role] = (Role.FREE, Role.OBSERVED),
) -> Array:
    """The normalised joint log density per draw: or, by `roles`, the prior or the likelihood."""
    blocks = bound.blocks_with(*roles)
    with np.errstate(all="ignore"):
        return np.concatenate([total_log_density(blocks, s) for s in needed_states(bound, values)])


def warn_of_failed_draws(block: Block, values: Array, state: State) -> bool:
    """Warn if a block's draws are not all finite, and say whether there was cause to."""
    failed = ~np.isfinite(values).reshape(state.draws, len(block), -1).all(2)
    if not failed.any():
        return False
    assert block.law
    element = state.variables[block.name].element(int(block.flat_cells[failed.any(0).argmax(), 0]))
    is_invalid = (failed & ~block.law.evaluate(state).valid).any()
    why = "its parameters took values that are not allowed" if is_invalid else "they overflowed"
    problem = f"{failed.any(1).mean():.1%} of the draws of {element} are not finite, as {why}."
    cure = "Narrow the priors that it depends on. A vague gamma prior gives precisions of 0."
    warnings.warn(
        block.statement.place.explain(problem, cure), skip_file_prefixes=_PACKAGE, stacklevel=2
    )
    return True
