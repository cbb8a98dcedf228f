"""Dependence analysis by cell: what some rows of a model bear on, and what they rest on.

    for (j in 1:2) { a[j] ~ dnorm(0, 1) }
    for (i in 1:3) { mu[i] <- a[g[i]] + b;  y[i] ~ dnorm(mu[i], 1) }     # g is 1, 1, 2

`downstream` from the rows of `a` labels `mu` with 0, 0, 1, and so the rows of `y` read 0, 0, 1:
each depends on one effect. `upstream` from the rows of `y` labels `mu` with 0, 1, 2, `a` with
SEVERAL, 2, and `b` with SEVERAL: only `a[2]` belongs to a single observation.

Labels pass `through` the derived blocks, or through those given. A random index counts as reading
every cell that it might pick. Each walk takes time in proportion to the cells that are read.
Passes use it to see whether effects can be integrated out one by one, cross-validation to find
each unit's own unknowns, and prediction to find what new rows need.
`NameGraph` answers the same questions by name.
"""

from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.order import RowStep, schedule
from bayesrun.compiler.analysis.terms import take_rows
from bayesrun.compiler.analysis.variables import Role

NONE, SEVERAL = -1, -2

type RowLabels = Mapping[Block, Array]  # for each row a label from 0 up, or NONE, or SEVERAL
type Through = Sequence[Block] | None

_EVERY_ROW = slice(None)
_derived_steps: WeakKeyDictionary[BoundModel, list[RowStep]] = WeakKeyDictionary()


class Totals(dict[str, Array]):
    """A number for each cell of each variable, accumulated by `combine` from `empty`."""

    def __init__(self, bound: BoundModel, combine: np.ufunc = np.add, empty: float = 0) -> None:
        self.bound, self.combine, self.empty = bound, combine, empty

    def __missing__(self, name: str) -> Array:
        return self.setdefault(name, np.full(self.bound.variables[name].size, self.empty, float))

    def read_by(self, block: Block, rows: Array | None = None) -> Array:
        """For each row, the total over the cells that it reads."""
        total = np.full(len(block if rows is None else rows), self.empty, float)
        for name, cells in block.reads:
            if name in self and cells.size:
                read = self[name][cells if rows is None else take_rows(cells, rows)]
                total = self.combine(total, self.combine.reduce(read, axis=1))
        return total

    def of(self, block: Block, rows: Array | slice = _EVERY_ROW) -> Array:
        """For each row, the greatest total among the cells that it defines."""
        return self[block.name][block.flat_cells[rows]].max(1)

    def push(self, block: Block, values: Array, rows: Array | None = None) -> None:
        """Combine each row's value into the cells that it reads."""
        if not len(active := np.flatnonzero(values != self.empty)):
            return
        values, rows = values[active], active if rows is None else rows[active]
        for name, cells in block.reads:
            own = values if len(cells) > 1 else self.combine.reduce(values, keepdims=True)
            at = take_rows(cells, rows).ravel()
            self.combine.at(self[name], at, np.repeat(own, cells.shape[1]))


class Reach:
    """The labels that arrived at each cell: the only one, or NONE, or SEVERAL."""

    def __init__(self, bound: BoundModel) -> None:
        # The greatest label and the greatest negated label agree only if there is just one.
        self.ends = Totals(bound, np.maximum, -np.inf), Totals(bound, np.maximum, -np.inf)

    @property
    def names(self) -> list[str]:
        """The variables with a cell that was reached."""
        return [name for name, most in self.ends[0].items() if (most > -np.inf).any()]

    def labels(self, name: str) -> Array:
        """For each cell of a variable, flat."""
        return _decoded(*(end[name] for end in self.ends))

    def reached(self, name: str) -> Array:
        """A flat mask of a variable's cells."""
        return self.ends[0][name] > -np.inf

    def of(self, block: Block) -> Array:
        """For each row, the label of the cells that it defines."""
        return _decoded(*(end.of(block) for end in self.ends))

    def read_by(self, block: Block, rows: Array | None = None) -> Array:
        """For each row, the label of the cells that it reads."""
        return _decoded(*(end.read_by(block, rows) for end in self.ends))

    def readers(self, blocks: Iterable[Block]) -> dict[Block, Array]:
        """Those of the blocks that read a labelled cell, with `read_by` of each."""
        found = ((block, self.read_by(block)) for block in blocks)
        return {block: labels for block, labels in found if (labels != NONE).any()}


def numbered(blocks: Iterable[Block]) -> dict[Block, Array]:
    """A label for each row, running on from block to block."""
    labels, start = {}, 0
    for block in blocks:
        labels[block] = np.arange(start, start := start + len(block))
    return labels


def downstream(
    bound: BoundModel, sources: RowLabels | Iterable[Block], through: Through = None
) -> Reach:
    """Label the cells that `sources` define, and all that are computed from them.

    Blocks that come without labels are `numbered`.
    """
    reach = Reach(bound)
    for block, labels in _labelled(sources):
        for end, values in zip(reach.ends, _encoded(labels), strict=True):
            end[block.name][block.flat_cells] = values[:, None]
    for block, rows in _steps(bound, through):
        if any(name in reach.ends[0] for name, _ in block.reads):
            for end in reach.ends:
                values = np.maximum(end.read_by(block, rows), end.of(block, rows))
                end[block.name][block.flat_cells[rows]] = values[:, None]
    return reach


def upstream(
    bound: BoundModel, readers: RowLabels | Iterable[Block], through: Through = None
) -> Reach:
    """Label the cells that `readers` read, and all that those are computed from."""
    reach, steps = Reach(bound), _steps(bound, through)
    encoded = {block: _encoded(labels) for block, labels in _labelled(readers)}
    for side, end in enumerate(reach.ends):
        _carry_up(end, {block: values[side] for block, values in encoded.items()}, steps)
    return reach


def upstream_totals(
    bound: BoundModel, weights: Mapping[Block, Array], through: Through = None
) -> Totals:
    """For each cell, the sum of the weights of the rows that rest on it, once for each path."""
    return _carry_up(Totals(bound), weights, _steps(bound, through))


def downstream_totals(bound: BoundModel, sources: Sequence[Block]) -> Totals:
    """For each cell, roughly how many rows of `sources` it is computed from.

    A row's count is shared among its cells. Paths are counted, up to the number of rows in all.
    """
    totals, most = Totals(bound), sum(map(len, sources))
    for block in sources:
        totals[block.name][block.flat_cells] = 1 / block.flat_cells.shape[1]
    for block, rows in _steps(bound, None):
        count, cells = np.minimum(totals.read_by(block, rows), most), block.flat_cells[rows]
        totals[block.name][cells] = count[:, None] / cells.shape[1]
    return totals


def _carry_up(totals: Totals, values: Mapping[Block, Array], steps: Sequence[RowStep]) -> Totals:
    for block, own in values.items():
        totals.push(block, own)
    for block, rows in reversed(steps):
        if block.name in totals:
            totals.push(block, totals.of(block, rows), rows)
    return totals


def _steps(bound: BoundModel, through: Through) -> list[RowStep]:
    if through is not None:
        return schedule(through)
    if bound not in _derived_steps:
        _derived_steps[bound] = schedule(bound.blocks_with(Role.DERIVED))
    return _derived_steps[bound]


def _labelled(given: RowLabels | Iterable[Block]) -> Iterable[tuple[Block, Array]]:
    return (given if isinstance(given, Mapping) else numbered(given)).items()


def _encoded(labels: Array) -> tuple[Array, Array]:
    """Labels as the pair of numbers that `Reach` takes the greatest of. `_decoded` undoes it."""
    special = np.where(labels == NONE, -np.inf, np.inf)
    return np.where(labels < 0, special, labels), np.where(labels < 0, special, -labels)


def _decoded(most: Array, negated_least: Array) -> Array:
    special = np.where(most == -np.inf, NONE, SEVERAL)
    return np.where(most == -negated_least, most, special).astype(np.intp)
