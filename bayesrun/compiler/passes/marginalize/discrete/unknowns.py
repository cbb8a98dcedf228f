"""A model's discrete unknowns, the values that each may take, and the limits on their sum."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import downstream
from bayesrun.compiler.analysis.laws import LawValues
from bayesrun.compiler.analysis.order import block_parents, components
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import State
from bayesrun.errors import ModelError, Place
from bayesrun.language.spec.statements import Stochastic

_LEAST_WINDOW = 30
MOST_CASES = 20_000_000  # combinations of values that a plan may list
MOST_AT_ONCE = 16  # unknowns that one row of a statement may read
MOST_OPERATIONS = 10_000_000  # in one evaluation of the density


def dependent_cells(bound: BoundModel, blocks: Collection[Block]) -> dict[str, Array]:
    """Flat masks of the blocks' cells, and of all that is computed from them."""
    reach = downstream(bound, blocks)
    return {name: reach.reached(name) for name in reach.names}


def reads_any(block: Block, masks: dict[str, Array]) -> Array:
    """For each row, whether it may read a masked cell."""
    found = np.zeros(len(block), bool)
    for name, cells in block.reads:
        if name in masks:
            found |= masks[name][cells].any(1)
    return found


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Unknowns are numbered from 1. Number 0 pads lists of them: it has one value and no cell.

    An unknown takes `size` values from `least` up. If `windowed`, the model allows greater ones.
    """

    blocks: tuple[Block, ...]
    numbers: dict[str, Array]  # per variable, each cell's number
    least: Array
    size: Array
    windowed: Array

    def edge(self, block: Block) -> float:
        """The least value at which a window of the block ends, or infinity if it has none."""
        own = self.numbers[block.name][block.cells]
        return float((self.least + self.size - 1)[own][self.windowed[own]].min(initial=np.inf))

    def block_of(self, number: int) -> Block:
        return self.blocks[np.searchsorted(np.cumsum([*map(len, self.blocks)]), number)]

    def too_many_cases(self, number: int) -> ModelError:
        """The refusal, at the statement of the unknown with this number."""
        return too_many_cases(self.block_of(number).statement.place, self.block_of(number).name)


def list_unknowns(
    bound: BoundModel,
    blocks: Collection[Block],
    counted: float,
    wider: int,
    needs: Mapping[Block, float],
) -> Unknowns:
    """A window reaches well past `counted`, and as far as its block or an earlier one `needs`.

    It is then doubled `wider` times.
    """
    values, reach = ValueRanges(bound), 2 * counted + _LEAST_WINDOW
    ordered = tuple(block for group in components(block_parents(list(blocks))) for block in group)
    numbers = {block.name: np.zeros(bound.variables[block.name].size, np.intp) for block in blocks}
    parts, count = [(np.zeros(1), np.ones(1), np.zeros(1, bool))], 1
    for block in ordered:
        with np.errstate(all="ignore"):
            least, most = _support(block, values)
        if (unbounded := np.isinf(most)).any():
            reach = max(reach, needs.get(block, 0), least.max() + _LEAST_WINDOW)
        edge = least + (reach - least) * 2.0**wider if unbounded.any() else most
        size = np.where(unbounded, np.ceil(edge), most) - least + 1
        if not size.sum() <= MOST_CASES:
            raise too_many_cases(block.statement.place, block.name)
        parts.append((least, np.maximum(size, 1), unbounded))
        numbers[block.name][block.cells.ravel()] = count + np.arange(len(block))
        count += len(block)
    least, size, windowed = map(np.concatenate, zip(*parts, strict=True))
    return Unknowns(ordered, numbers, least, size.astype(np.intp), windowed)


def _support(block: Block, values: ValueRanges) -> tuple[Array, Array]:
    """Each row's least and greatest value."""
    assert block.law and isinstance(block.statement, Stochastic)
    if block.law.distribution.rank:
        reason = f"{block.statement.law.name} gives a whole vector of counts"
        raise refusal(block.statement.place, block.name, reason)
    law = block.law.evaluate(State(block.scope.variables))
    least, most = (np.full((1, len(block)), end) for end in values.support(block.statement.law))
    for lower, upper in (
        LawValues(law.distribution, law.args).support,
        law.truncation or (0, most),
    ):
        least, most = np.fmax(least, lower), np.fmin(most, upper)
    return np.ceil(least[0]), np.floor(most[0])


def refusal(place: Place, name: str, reason: str) -> ModelError:
    return ModelError(
        place.explain(
            f"Stan needs the discrete unknown {name} summed out, but {reason}.",
            'Use backend="jags", which samples discrete unknowns directly.',
        )
    )


def too_many_cases(place: Place, name: str) -> ModelError:
    reason = f"the sum would run over more than {MOST_CASES:,} combinations of values"
    return refusal(place, name, reason)
