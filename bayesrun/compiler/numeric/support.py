"""The set in which a continuous unknown lies, and its map from the whole real line.

Each kind of support is one class, listed in `SUPPORTS` under the catalog's `Distribution.space`.
"""

from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.variables import State
from bayesrun.language.catalog.matrices import cholesky
from bayesrun.language.catalog.spatial import neighbours

# Nearer to a bound than this, floating point no longer says where a value is.
_LEAST_GAP, _LEAST_RELATIVE_GAP = 1e-290, 1e-14


def unconstrain(value: Array, lower: Array, upper: Array) -> Array:
    """A value between two ends, which may be infinite, on the real line, as Stan maps it."""
    below, above = np.isfinite(lower), np.isfinite(upper)
    one_sided = np.where(
        below | above, np.log(np.where(below, value - lower, upper - value)), value
    )
    return np.where(below & above, np.log(value - lower) - np.log(upper - value), one_sided)


def constrain(free: Array, lower: Array, upper: Array) -> Array:
    """The inverse of `unconstrain`."""
    below, above, distance = np.isfinite(lower), np.isfinite(upper), np.exp(free)
    one_sided = np.where(below, lower + distance, np.where(above, upper - distance, free))
    return np.where(below & above, lower + (upper - lower) / (1 + 1 / distance), one_sided)


def log_jacobian(free: Array, lower: Array, upper: Array) -> Array:
    """The log of the size of `constrain`'s slope."""
    below, above = np.isfinite(lower), np.isfinite(upper)
    between = np.log(upper - lower) + free - 2 * np.logaddexp(0, free)
    return np.where(below & above, between, np.where(below | above, free, 0.0))


class Support:
    """The values that the cells of one free block can take. Here, each lies in an interval.

    `own` marks the cells that have a coordinate, and the others follow from them. Values are
    (draws, *block.cells.shape), and coordinates (draws, size). `state` holds the block's parents.
    """

    def __init__(self, block: Block) -> None:
        assert block.law
        self.block, self.law = block, block.law
        self.own: Array = np.ones(block.cells.shape, bool)

    @cached_property
    def size(self) -> int:
        return int(self.own.sum())

    @cached_property
    def fixed_ends(self) -> tuple[Array, Array]:
        """The least and greatest value of each own cell: NaN where that depends on a parent."""
        with np.errstate(all="ignore"):
            ends = self._ends(State(self.block.scope.variables))
        lower, upper = (np.broadcast_to(end, (1, *self.own.shape))[0, self.own] for end in ends)
        return lower, upper

    @cached_property
    def moves(self) -> bool:
        """Whether the support depends on other unknowns, as that of `b ~ dunif(0, a)` does."""
        return bool(np.isnan(np.array(self.fixed_ends)).any())

    @cached_property
    def _is_unbounded(self) -> bool:
        return bool(np.isinf(np.array(self.fixed_ends)).all())

    def _ends(self, state: State) -> tuple[Array, Array]:
        if self.law.shape:
            return np.array(-np.inf), np.array(np.inf)
        law = self.law.evaluate(state)
        return law.distribution.window(*law.args) if law.distribution.window else law.support

    def ends(self, state: State) -> tuple[Array, Array]:
        """The least and greatest value of each own cell, given the parents in the state."""
        return self._ends(state) if self.moves else self.fixed_ends

    def unconstrain(self, values: Array, state: State) -> Array:
        """The coordinates of the values."""
        return unconstrain(values.reshape(len(values), -1), *self.ends(state))

    def constrain(self, points: Array, state: State) -> tuple[Array, Array]:
        """The values, and the log of the Jacobian of each draw."""
        ends, shape = self.ends(state), (len(points), *self.own.shape)
        if self._is_unbounded:
            return points.reshape(shape), np.zeros(len(points))
        return constrain(points, *ends).reshape(shape), log_jacobian(points, *ends).sum(1)

    def complete(self, own: Array) -> Array:
        """All the values, from those of the own cells."""
        return own.reshape(len(own), *self.own.shape)

    def resolves(self, values: Array, state: State) -> Array:
        """Which draws are far enough from the ends for floating point to give them coordinates."""
        values = values[:, self.own]
        lower, upper = _inner(*self.ends(state)) if self.moves else self._fixed_inner
        return ((values > lower) & (values < upper)).all(1)

    @cached_property
    def _fixed_inner(self) -> tuple[Array, Array]:
        return _inner(*self.fixed_ends)


def _inner(lower: Array, upper: Array) -> tuple[Array, Array]:
    """Ends just inside these, between which floating point resolves a value."""
    lower, upper = np.maximum(lower, -1 / _LEAST_GAP), np.minimum(upper, 1 / _LEAST_GAP)
    below, above = (np.maximum(_LEAST_GAP, _LEAST_RELATIVE_GAP * np.abs(e)) for e in (lower, upper))
    return lower + below, upper - above


class Simplex(Support):
    """Shares that sum to 1, as log ratios to the last one that the prior lets be positive."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        with np.errstate(all="ignore"):
            weights = self.law.args[0].evaluate(State(block.scope.variables))[0]
        self.present = np.broadcast_to(weights != 0, block.cells.shape)
        self.last = self.present & (self.present.cumsum(1) == self.present.sum(1, keepdims=True))
        self.own = self.present & ~self.last

    def _ends(self, state: State) -> tuple[Array, Array]:
        return np.array(0.0), np.array(1.0)

    def unconstrain(self, values: Array, state: State) -> Array:
        return (np.log(values) - np.log(values[:, self.last])[..., None])[:, self.own]

    def constrain(self, points: Array, state: State) -> tuple[Array, Array]:
        ratios = np.tile(np.where(self.last, 0, -np.inf), (len(points), 1, 1))
        ratios[:, self.own] = points
        logs = ratios - np.logaddexp.reduce(ratios, axis=2, keepdims=True)
        return np.exp(logs), logs[:, self.present].sum(1)

    def complete(self, own: Array) -> Array:
        values = np.zeros((len(own), *self.own.shape))
        values[:, self.own] = own
        values[:, self.last] = 1 - values.sum(-1)
        return values

    def resolves(self, values: Array, state: State) -> Array:
        return (values[:, self.present] > _LEAST_GAP).all(1)


class PositiveDefinite(Support):
    """A matrix, as its Cholesky factor with the logs of the diagonal."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.order = block.cells.shape[-1]
        self.own = np.broadcast_to(np.tri(self.order, dtype=bool), block.cells.shape)
        _, rows, columns = np.nonzero(self.own)
        self.diagonal, self._powers = rows == columns, (self.order + 1 - rows)[rows == columns]

    def _ends(self, state: State) -> tuple[Array, Array]:
        return np.where(np.eye(self.order), 0, -np.inf), np.array(np.inf)

    def unconstrain(self, values: Array, state: State) -> Array:
        entries = cholesky(values)[:, self.own]
        return np.where(self.diagonal, np.log(entries), entries)

    def constrain(self, points: Array, state: State) -> tuple[Array, Array]:
        factor = np.zeros((len(points), *self.own.shape))
        factor[:, self.own] = np.where(self.diagonal, np.exp(points), points)
        jacobian = (np.log(2) + self._powers * points[:, self.diagonal]).sum(1)
        return factor @ np.swapaxes(factor, -1, -2), jacobian

    def complete(self, own: Array) -> Array:
        values = np.zeros((len(own), *self.own.shape))
        values[:, self.own] = own
        return np.where(self.own, values, np.swapaxes(values, -1, -2))


class SumToZero(Support):
    """A field that sums to 0 over each connected part of a map, by all but one area of each."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        tables = [arg.evaluate(State(block.scope.variables))[0] for arg in self.law.args[:3]]
        self.graphs = [neighbours(*(t[row % len(t)] for t in tables)) for row in range(len(block))]
        self.firsts = [np.unique(each.component, return_index=True)[1] for each in self.graphs]
        for row, firsts in enumerate(self.firsts):
            self.own[row, firsts] = False

    def unconstrain(self, values: Array, state: State) -> Array:
        return values[:, self.own]

    def constrain(self, points: Array, state: State) -> tuple[Array, Array]:
        jacobian = sum(np.log(graph.sizes).sum() for graph in self.graphs) / 2
        return self.complete(points), np.full(len(points), jacobian)

    def complete(self, own: Array) -> Array:
        values = np.zeros((len(own), *self.own.shape))
        values[:, self.own] = own
        for row, (graph, firsts) in enumerate(zip(self.graphs, self.firsts, strict=True)):
            values[:, row, firsts] = -graph.component_means(values[:, row]) * graph.sizes
        return values


SUPPORTS: dict[str, type[Support]] = {
    "interval": Support,
    "counts": Support,
    "simplex": Simplex,
    "positive definite": PositiveDefinite,
    "sum to zero": SumToZero,
}


def support_of(block: Block) -> Support:
    """The support of a stochastic block, by its distribution's space."""
    assert block.law
    return SUPPORTS[block.law.distribution.space](block)
