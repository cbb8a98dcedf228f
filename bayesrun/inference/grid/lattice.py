"""The points of a grid: which values each parameter takes, and the weight of each point."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from bayesrun.arrays import Array
from bayesrun.compiler.numeric.mode import PointDensity
from bayesrun.compiler.numeric.quadrature import product
from bayesrun.errors import ModelError, did_you_mean
from bayesrun.inference.direct import DirectModel, log_product
from bayesrun.inference.locate import Region, locate
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.labels import listed
from bayesrun.results.layout import decoded, unused_name

if TYPE_CHECKING:
    from pandas import DataFrame

DEFAULT_POINTS = 20
MAX_POINTS = 4_000_000
_TAIL = 1e-4  # of the posterior, left out at each end of a continuous range
_MOST_LISTED = 2000  # values of a count that are all visited, however unlikely


class Ranges:
    """Chooses `axes`, the values of each column, from the user's `points`.

    A count with very many possible values is `windowed` about its posterior, and may need widening.
    """

    def __init__(self, space: DirectModel, log_density: PointDensity, points: Any) -> None:
        self.space, self._log_density = space, log_density
        asked = _per_column(space, points)
        spans = space.upper - space.lower + 1
        self.windowed = [
            column
            for column, wish in enumerate(asked)
            if space.discrete[column] and isinstance(wish, int) and spans[column] > _MOST_LISTED
        ]
        self._check_size([self._least_size(column, wish) for column, wish in enumerate(asked)])
        self.axes = [
            self._default(column, wish) if isinstance(wish, int) else wish
            for column, wish in enumerate(asked)
        ]

    @cached_property
    def region(self) -> Region:
        return locate(self.space, self._log_density)

    def _least_size(self, column: int, wish: int | Array) -> int:
        if not isinstance(wish, int):
            return len(wish)
        if column in self.windowed:
            return 2
        span = self.space.upper[column] - self.space.lower[column]
        return int(span) + 1 if self.space.discrete[column] else wish

    def check_size(self) -> None:
        self._check_size([len(axis) for axis in self.axes])

    def _check_size(self, sizes: Sequence[int]) -> None:
        digits = sum(map(math.log10, sizes))
        if digits > 15 or math.prod(sizes) > MAX_POINTS:
            total = f"about 10^{digits:.0f}" if digits > 15 else f"{math.prod(sizes):,}"
            each = listed(
                f"{size:,} for {n}" for n, size in zip(self.space.names, sizes, strict=True)
            )
            raise ModelError(
                f"The grid would have {total} points ({each}), and the limit is {MAX_POINTS:,}.\n"
                "Ask for fewer points, or use quap() or fit(), which suit many parameters."
            )

    def _default(self, column: int, count: int) -> Array:
        lower, upper = self.space.lower[column], self.space.upper[column]
        if self.space.discrete[column]:
            if column in self.windowed:
                lower, upper = self.region.quantiles(column, [_TAIL, 1 - _TAIL])
            return self._counts(column, lower, upper)
        if (lower, upper) == (0, 1):
            return np.linspace(lower, upper, count)
        low, high = self.region.quantiles(column, [_TAIL, 1 - _TAIL])
        if (upper - lower) / count < (high - low) / 5 or upper - lower < 4 * (high - low):
            return np.linspace(lower, upper, count)
        margin = (high - low) / 20
        return np.linspace(max(low - margin, lower), min(high + margin, upper), count)

    def _counts(self, column: int, low: float, high: float) -> Array:
        low, high = max(low, self.space.lower[column]), min(high, self.space.upper[column])
        self._check_size(
            [int(high - low + 1) if c == column else 1 for c in range(self.space.size)]
        )
        return np.arange(low, high + 1)

    def widen(self, column: int, below: bool, above: bool) -> bool:
        """Stretch a count's window by half its length. False if the support stops that."""
        old = self.axes[column]
        reach = len(old) // 2 + 1
        self.axes[column] = self._counts(column, old[0] - below * reach, old[-1] + above * reach)
        return len(self.axes[column]) > len(old)


def _per_column(space: DirectModel, points: Any) -> list[int | Array]:
    if not isinstance(points, Mapping):
        return [_count("points", points)] * space.size
    known = list(dict.fromkeys([*space.names, *(name for name, _ in space.cells)]))
    for key in points:
        if key not in known:
            cure = did_you_mean(str(key), known) or f"The parameters are {listed(space.names, 20)}."
            raise ModelError(f"points names {key}, which is not a parameter of the grid.\n{cure}")
    return [
        _wish(element, points.get(element, points.get(name, DEFAULT_POINTS)))
        for element, (name, _) in zip(space.names, space.cells, strict=True)
    ]


def _count(what: str, count: Any) -> int:
    if not isinstance(count, Integral) or int(count) < 2:
        raise ModelError(
            f"{what} is {count!r}.\nGive a whole number of 2 or more, or values by name, as in "
            'points={"p": [0, 0.5, 1]}.'
        )
    return int(count)


def _wish(name: str, given: Any) -> int | Array:
    if np.isscalar(given):
        return _count(f"points for {name}", given)
    values = Entry(f"points for {name}", given).numbers()
    if values.ndim != 1 or not len(values) or np.isnan(values).any():
        raise ModelError(f"The points for {name} are not a list of numbers.\nGive one, or a count.")
    return np.unique(values)


class Lattice:
    """Every combination of the values on `axes`. Flat arrays have an entry per row of `points`."""

    def __init__(self, space: DirectModel, axes: Sequence[Array]) -> None:
        self.space, self.axes = space, tuple(axes)
        self.shape = tuple(map(len, axes))
        self.points = product(axes)
        self._widths = [
            np.ones(len(axis)) if discrete or len(axis) == 1 else np.gradient(axis)
            for axis, discrete in zip(axes, space.discrete, strict=True)
        ]
        self._log_volumes = np.log(reduce(np.multiply.outer, self._widths)).ravel()

    def shares(self, *logs: Array) -> Array:
        """The product of densities, weighted by the size of each point's cell, to sum to 1."""
        with np.errstate(invalid="ignore"):
            return softmax(log_product(*logs, self._log_volumes))

    def marginal(self, shares: Array, column: int) -> Array:
        """The shares summed over every column but one."""
        others = tuple(axis for axis in range(len(self.shape)) if axis != column)
        return shares.reshape(self.shape).sum(others)

    def heights(self, shares: Array, column: int) -> Array:
        """The marginal as a curve to draw, which uneven spacing does not distort."""
        return self.marginal(shares, column) * self._widths[column].mean() / self._widths[column]

    def table(self, **columns: Any) -> DataFrame:
        """A row for each point: the parameters, then these columns."""
        import pandas as pd

        parameters = {
            unused_name(name, columns): decoded(values, None) if discrete else values
            for name, values, discrete in zip(
                self.space.names, self.points.T, self.space.discrete, strict=True
            )
        }
        return pd.DataFrame(parameters | columns)

    def finite(self, logs: Array, log_density: PointDensity) -> Array:
        """`logs`, with the mean over its cell in place of a density that is infinite at an end."""
        rows = np.flatnonzero(logs == np.inf)
        if not len(rows):
            return logs
        points, space = self.points[rows], self.space
        at = np.unravel_index(rows, self.shape)
        widths = np.stack([own[index] for own, index in zip(self._widths, at, strict=True)], axis=1)
        inwards = ((points == space.lower) * 1.0 - (points == space.upper)) * ~space.discrete
        logs = logs.copy()
        logs[rows] = _mean_over_cell(lambda move: log_density(points + move), inwards * widths / 2)
        return np.where(logs == np.inf, -np.inf, logs)  # an infinity elsewhere holds no mass


def _mean_over_cell(log_density_at: Callable[[Array], Array], half_cells: Array) -> Array:
    """The log of a density's mean over a cell at whose end it is infinite.

    Near that end it goes as x^(a - 1). Two values give a, and a gives the integral.
    """
    near = 1e-6
    result = close = log_density_at(near * half_cells)
    for column in np.flatnonzero(half_cells.any(0)):
        halved = near * half_cells * np.where(np.arange(half_cells.shape[1]) == column, 0.5, 1)
        with np.errstate(invalid="ignore"):
            power = 1 + (close - log_density_at(halved)) / np.log(2)
        factor = near ** (1 - power) / (2 * np.maximum(power, 1e-6))
        result = result + np.log(np.where(power < 0.999, factor, 1))
    return result
