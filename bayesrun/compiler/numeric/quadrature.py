"""Integrals over a few dimensions, by product rules that are laid about the integrand's peaks.

Many integrals are done at once: a `Hill` may have leading axes, such as (draws, groups). The
integrand maps points of shape (nodes, *leading, size) to log values of shape (nodes, *leading).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array

type Integrand = Callable[[Array], Array]

DEGREES = 3  # of the t distribution that gives a hill its shape
# Where other peaks are looked for, in standard deviations from the first.
RAY = np.append(np.arange(0, 10, 0.2), np.geomspace(10, 10_000, 40))
_VALLEY = 0.5  # the least dip in log density that parts two peaks
_LONGEST_STEP = 4  # of Newton's method, in axes
_BATCH_VALUES = 500_000


class Hill(NamedTuple):
    """Mass that lies about `centre`, with the covariance `axes @ axes.T`."""

    centre: Array
    axes: Array

    @property
    def log_volume(self) -> Array:
        return np.linalg.slogdet(self.axes)[1]

    def points(self, steps: Array) -> Array:
        """The points that lie these (nodes, size) steps along the axes from the centre."""
        return self.centre + np.einsum("...ij,nj->n...i", self.axes, steps)

    def log_height(self, points: Array) -> Array:
        """The log of a t-shaped curve that is 1 at the centre."""
        steps = np.einsum("...ij,n...j->n...i", np.linalg.inv(self.axes), points - self.centre)
        return -(DEGREES + steps.shape[-1]) / 2 * np.log1p(np.square(steps).sum(-1) / DEGREES)


class LineRule(NamedTuple):
    """A rule for one dimension, with its nodes in standard deviations."""

    nodes: Array
    log_weights: Array


def hermite_rule(count: int) -> LineRule:
    """Gauss-Hermite, for nearly normal integrands. With one node it is Laplace's method."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return LineRule(nodes, np.log(weights) + nodes**2 / 2)


def sinh_rule(count: int, reach: float) -> LineRule:
    """The trapezoid rule, stretched out to sinh(reach) so that it covers heavy tails."""
    line, step = np.linspace(-reach, reach, count, retstep=True)
    return LineRule(np.sinh(line), np.log(step * np.cosh(line)))


def product(axes: Sequence[Array]) -> Array:
    """Every combination as a row, with the last axis changing fastest."""
    if not axes:
        return np.empty((1, 0))
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1).reshape(-1, len(axes))


def log_integral(log_f: Integrand, hills: Sequence[Hill], rule: LineRule) -> Array:
    """The log of the integral of `exp(log_f)`, in which values that are not finite count as 0.

    The integrand is shared among the hills in proportion to their curves, and each integrates its
    own share. So two hills on one peak, or a hill on none, do no harm.
    """
    size, batch = hills[0].centre.shape[-1], max(1, _BATCH_VALUES // hills[0].centre.size)
    nodes, weights = product([rule.nodes] * size), product([rule.log_weights] * size).sum(1)
    tops = _finite(log_f(np.stack([hill.centre for hill in hills]))) if hills[1:] else ()
    total = np.array(-np.inf)
    for number, hill in enumerate(hills):
        for start in range(0, len(nodes), batch):
            points = hill.points(nodes[start : start + batch])
            terms = (_finite(log_f(points)).T + weights[start : start + batch]).T
            if hills[1:]:
                curves = [top + h.log_height(points) for top, h in zip(tops, hills, strict=True)]
                terms += curves[number] - np.logaddexp.reduce(curves)
            top = terms.max(0)
            own = top + np.log(np.exp(terms - top).sum(0)) + hill.log_volume
            total = np.logaddexp(total, own)
    return np.where(total > -1e299, total, -np.inf)


def climbed(log_f: Integrand, hill: Hill) -> Hill:
    """The hill moved by Newton's method to the nearest peak, with axes that suit its width.

    Unlike `mode.climb`, each start has an integrand of its own, and a rough answer will do.
    """
    unit = np.eye(size := hill.centre.shape[-1])
    rows, columns = np.tril_indices(size, -1)
    stencil = np.vstack([0 * unit[0], unit, -unit, unit[rows] + unit[columns]])
    for _ in range(30):
        heights = np.moveaxis(log_f(hill.points(stencil)), 0, -1)
        walled = ~(np.abs(heights) < 1e100).all(-1, keepdims=True)
        rises = np.where(walled, 0, heights - heights[..., :1])[..., 1:]
        ups, downs, both = np.split(rises, [size, 2 * size], axis=-1)
        bends, mixed = -(ups + downs)[..., None] * unit, ups[..., rows] + ups[..., columns] - both
        bends[..., rows, columns] = bends[..., columns, rows] = mixed
        curvatures, turn = np.linalg.eigh(bends)
        curvatures = np.where(walled, 16, curvatures.clip(0.1))
        step = np.einsum("...i,...ij->...j", (ups - downs) / 2, turn) / curvatures
        overshoot = np.linalg.norm(step, axis=-1, keepdims=True) / _LONGEST_STEP
        turned = hill.axes @ turn
        centre = hill.centre + np.einsum("...ij,...j->...i", turned, step / overshoot.clip(1))
        stretch = np.where(overshoot > 1, 2, curvatures.clip(max=1e4) ** -0.5)
        hill = Hill(centre, turned * stretch[..., None, :])
        if np.abs(step / stretch).max() < 0.5 and np.abs(np.log(stretch)).max() < 0.3:
            break
    return hill


def other_hills(log_f: Integrand, home: Hill, directions: Array, most: int) -> list[Hill]:
    """Up to `most` further peaks, found by looking both ways along (lines, ..., size) directions.

    An integrand that has fewer peaks than another gets `home` in their place.
    """
    lengths = np.linalg.norm(np.linalg.solve(home.axes, directions[..., None]), axis=-2)
    ways = np.nan_to_num(np.concatenate([directions / lengths, -directions / lengths]))
    bumps = []
    for way in ways:
        heights = _finite(log_f(home.centre + np.multiply.outer(RAY, way)))
        inner, lowest = heights[1:-1], np.minimum.accumulate(heights)[1:-1]
        is_bump = (inner > heights[:-2]) & (inner >= heights[2:]) & (inner > lowest + _VALLEY)
        bumps.append(np.where(is_bump, inner, -np.inf))
    tops, hills = np.concatenate(bumps), []
    for best in np.argsort(-tops, axis=0)[: min(most, np.isfinite(tops).sum(0).max())]:
        line, place = np.divmod(best, len(RAY) - 2)
        found = np.isfinite(np.take_along_axis(tops, best[None], 0))[0, ..., None]
        way, distance = np.take_along_axis(ways, line[None, ..., None], 0)[0], RAY[place + 1, None]
        spacing = np.where(found, np.diff(RAY)[place, None], 1)[..., None]
        start = Hill(home.centre + found * distance * way, home.axes * spacing)
        hills.append(climbed(log_f, start))
    return hills


def _finite(logs: Array) -> Array:
    return np.where(np.isfinite(logs), logs, -1e300)
