"""A catalog distribution with its arguments and truncation, compiled and then evaluated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.terms import Term
from bayesrun.compiler.analysis.variables import State
from bayesrun.language.catalog.rows import Distribution, Parameter
from bayesrun.language.catalog.tails import far_quantiles


def parameters_of(distribution: Distribution, count: int) -> list[Parameter]:
    """A parameter per argument; the last of a variadic distribution repeats."""
    listed = distribution.parameters
    return [listed[min(position, len(listed) - 1)] for position in range(count)]


@dataclass(frozen=True, eq=False)
class LawTerms:
    """A distribution compiled for the rows of a statement, with the `shape` of one draw.

    `parts` are its arguments, then the lower and upper bounds if it is `truncated`.
    """

    distribution: Distribution
    parts: tuple[Term, ...]
    truncated: bool
    shape: tuple[int, ...]

    @property
    def args(self) -> tuple[Term, ...]:
        return self.parts[:-2] if self.truncated else self.parts

    def take(self, rows: Array) -> LawTerms:
        parts = tuple(part.take(rows) for part in self.parts)
        return LawTerms(self.distribution, parts, self.truncated, self.shape)

    def evaluate(self, state: State) -> LawValues:
        return self.with_values([part.evaluate(state) for part in self.parts])

    def with_values(self, parts: Sequence[Array]) -> LawValues:
        if self.truncated:
            return LawValues(self.distribution, tuple(parts[:-2]), (parts[-2], parts[-1]))
        return LawValues(self.distribution, tuple(parts))


def _all_within_a_row(mask: Array) -> Array:
    return mask.all(axis=tuple(range(2, mask.ndim))) if mask.ndim > 2 else mask


@dataclass(frozen=True, eq=False)
class LawValues:
    """A distribution with values for its arguments, as arrays of (draws or 1, rows or 1, ...)."""

    distribution: Distribution
    args: tuple[Array, ...]
    truncation: tuple[Array, Array] | None = None

    @cached_property
    def valid(self) -> Array:
        """Where every argument is in its domain."""
        valid = np.ones((1, 1), bool)
        parameters = parameters_of(self.distribution, len(self.args))
        for parameter, arg in zip(parameters, self.args, strict=True):
            valid = valid & _all_within_a_row(parameter.domain.holds(arg))
        if condition := self.distribution.condition:
            valid = valid & condition.holds(*self.args)
        return valid

    @cached_property
    def support(self) -> tuple[Array, Array]:
        """The least and the greatest possible value, truncation included."""
        row = self.distribution
        lower = np.asarray(row.lower(*self.args) if row.lower else -np.inf, float)
        upper = np.asarray(row.upper(*self.args) if row.upper else np.inf, float)
        if self.truncation is None:
            return lower, upper
        return np.maximum(lower, self.truncation[0]), np.minimum(upper, self.truncation[1])

    def log_density(self, value: Array) -> Array:
        """Normalised; minus infinity where the value or an argument is impossible."""
        possible = self.valid
        if self.distribution.rank == 0:
            lower, upper = self.support
            possible = possible & (value >= lower) & (value <= upper)
        if self.distribution.discrete:
            possible = possible & _all_within_a_row(value == np.round(value))
        result = _all_summed(self.distribution.log_density(value, *self.args))
        if self.truncation is not None and self.distribution.log_cdf:  # dflat has no mass to lose
            result = result - self.log_mass
        return np.where(possible & ~np.isnan(result), result, -np.inf)

    def draw(self, rng: np.random.Generator, leading: tuple[int, int]) -> Array:
        """Draws for each of `leading`; NaN where an argument is impossible."""
        if self.truncation is not None:
            return np.where(self.valid, self.quantile(rng.random(leading)), np.nan)
        args = [np.broadcast_to(arg, leading + arg.shape[2:]) for arg in self.args]
        if self.valid.all():
            return np.asarray(self.distribution.draw(rng, *args), float)
        valid = np.broadcast_to(self.valid, leading)
        if not valid.any():
            return np.full(leading + (1,) * self.distribution.rank, np.nan)
        drawn = self.distribution.draw(rng, *(arg[valid][None] for arg in args))[0]
        result = np.full(leading + drawn.shape[1:], np.nan)
        result[valid] = drawn
        return result

    def quantile(self, share: Array | float) -> Array:
        """The quantile function, which stays accurate when the truncation keeps only a far tail."""
        row = self.distribution
        if not row.proper:  # flat: uniform between two bounds, and otherwise without quantiles
            lower, upper = self.support
            return np.where(np.isfinite(upper - lower), lower + share * (upper - lower), np.nan)
        assert row.quantile and row.upper_quantile
        if self.truncation is None:
            return row.quantile(np.asarray(share), *self.args)
        in_upper_tail, _, far = self._tails
        share = np.where(in_upper_tail, 1 - np.asarray(share), share)
        tail = np.exp(far) + share * np.exp(self.log_mass)
        value = np.where(
            in_upper_tail, row.upper_quantile(tail, *self.args), row.quantile(tail, *self.args)
        )
        lower, upper = self.support
        log_tail = np.logaddexp(far, np.log(share) + self.log_mass)
        value = far_quantiles(row, value, log_tail, in_upper_tail, (lower, upper), self.args)
        return np.clip(value, lower, upper)

    @cached_property
    def _tails(self) -> tuple[Array, Array, Array]:
        """Whether the truncation keeps the upper tail, and the log mass beyond each end.

        The masses are of that tail, where they are small and so accurate: the larger one first.
        """
        assert self.truncation is not None
        lower, upper = self.truncation
        if self.distribution.discrete:
            lower, upper = np.ceil(lower) - 1, np.floor(upper)
        (below_lower, above_lower), (below_upper, above_upper) = map(self._split, (lower, upper))
        in_upper_tail = above_lower < below_upper
        near = np.where(in_upper_tail, above_lower, below_upper)
        return in_upper_tail, near, np.where(in_upper_tail, above_upper, below_lower)

    def _split(self, point: Array) -> tuple[Array, Array]:
        """log P(X <= point) and log P(X > point), for any point."""
        row = self.distribution
        assert row.log_cdf and row.log_sf
        lower, upper = LawValues(row, self.args).support
        under = (point < lower) | (point == -np.inf) | ((point == lower) & (not row.discrete))
        over = point >= upper
        if (under | over).all():
            return np.where(under, -np.inf, 0.0), np.where(under, 0.0, -np.inf)
        below = np.where(under, -np.inf, np.where(over, 0.0, row.log_cdf(point, *self.args)))
        above = np.where(under, 0.0, np.where(over, -np.inf, row.log_sf(point, *self.args)))
        return below, above

    @cached_property
    def log_mass(self) -> Array:
        """The log probability of the range that the truncation keeps."""
        _, near, far = self._tails
        mass = near + np.log(-np.expm1(far - near))
        return np.where(np.isfinite(mass), mass, np.nan)


def _all_summed(log_density: Array) -> Array:
    """One number per draw and row, for the few laws that apply to an array cell by cell."""
    return np.sum(log_density, axis=tuple(range(2, np.ndim(log_density))))
