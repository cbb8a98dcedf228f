"""Climbing to modes from many starts at once, and measuring the curvature there.

Derivatives are finite differences along the axes of the curvature found so far, with steps of a
fraction of a standard deviation, so the units and correlations of the parameters do not matter.
Each call of the density serves all the starts. Arrays begin with an axis for the start.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bayesrun.arrays import Array

type PointDensity = Callable[[Array], Array]  # of each row of an array of points
type Trouble = Literal["", "wall", "flat", "corner", "unfinished"]

_FEW = 5  # dimensions, for which a Hessian is as cheap as a gradient
_LADDER = 4.0 ** np.arange(-3, 4)
_LINE = 2.0 ** np.array([-24, -18, -14, -11, -8, -6, -4, -2, -1, 0, 1, 2, 3, 5, 8, 11])
_WIDEST = 1e9  # times the first guess at an axis, or the point's own size


@dataclass(frozen=True)
class Peak:
    """Where a climb ended. The covariance there is `axes @ axes.T`.

    If it is no true peak, `trouble` says why, and `direction` along which line.
    """

    point: Array
    height: float
    axes: Array
    trouble: Trouble
    direction: Array

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, without the constant that all peaks share."""
        return float(self.height + np.linalg.slogdet(self.axes)[1])

    def distance(self, points: Array) -> Array:
        """How far each point is from the peak, in standard deviations."""
        return np.linalg.norm(np.linalg.solve(self.axes, (points - self.point).T), axis=0)


def climb(
    f: PointDensity,
    starts: Array,
    spread: Array,
    *,
    tolerance: float = 1e-11,
    rounds: int = 1000,
    give_up: Callable[[Array], Array] | None = None,
) -> list[Peak]:
    """A peak for each start, by Newton's method, with BFGS steps between Hessians.

    `spread` is a guess at the scale of each coordinate. A climb ends when a Newton step gains less
    than `tolerance`. It is "unfinished" after `rounds` steps, or if `give_up` marks its point.
    """
    count, size = starts.shape
    if not count:
        return []
    points, heights = starts.astype(float), f(starts)
    axes = np.tile(np.diag(spread).astype(float), (count, 1, 1))
    active, finished = np.isfinite(heights), np.zeros(count, bool)
    askew = np.ones(count, bool)  # the axes may be far from a standard deviation long
    slopes, moves = np.zeros((2, count, size))
    since_newton = size
    for _ in range(rounds):
        if not len(at := np.flatnonzero(active)):
            break
        is_newton = size <= _FEW or since_newton >= size
        trusted = askew[at]
        if is_newton and len(own := at[trusted]):
            widest = _WIDEST * np.maximum(spread, np.abs(points[own]))
            axes[own] = _rescaled(f, points[own], heights[own], axes[own], widest)[0]
        slope, curvature = _derivatives(f, points[at], heights[at], axes[at], crossed=is_newton)
        if is_newton:
            sizes, turn = np.linalg.eigh(curvature)
            turn = turn / np.sqrt(np.maximum(np.abs(sizes), 1e-10))[:, None]
            askew[at] = (np.abs(np.log10(np.abs(sizes))) > 2).any(1)
            trusted = trusted | ~askew[at]
        else:
            turn = _bfgs(moves[at], slopes[at] - slope)
        axes[at], slopes[at] = axes[at] @ turn, np.einsum("si,sij->sj", slope, turn)
        way = np.einsum("sij,sj->si", axes[at], slopes[at])
        tried = points[at, None] + _LINE[:, None] * way[:, None]
        found = f(tried.reshape(-1, size)).reshape(len(at), -1)
        best, gains = found.argmax(1), found.max(1) - heights[at]
        rose = gains > 0
        moves[at] = (rose * _LINE[best])[:, None] * slopes[at]
        points[at[rose]], heights[at[rose]] = tried[rose, best[rose]], found[rose, best[rose]]
        stalled = gains <= np.maximum(tolerance, 1e-14 * np.abs(heights[at]))
        since_newton = size if stalled.all() else 1 if is_newton else since_newton + 1
        finished[at] = is_newton & stalled & trusted
        active &= ~finished
        if give_up:
            active &= ~give_up(points)
    return [
        Peak(point, float(height), own, "" if done else "unfinished", point - start)
        for point, height, own, done, start in zip(
            points, heights, axes, finished, starts, strict=True
        )
    ]


def examine(f: PointDensity, peak: Peak) -> Peak:
    """The peak with its exact curvature, or with the reason why it has none.

    A true peak has a curvature that is positive, and the same with steps half as long.
    """
    if peak.trouble:
        return peak
    at = peak.point[None], np.array([peak.height])
    (axes,), (walled,) = _rescaled(f, *at, peak.axes[None], 1e3 * np.abs(peak.axes).max(1)[None])

    def troubled(trouble: Trouble, direction: Array) -> Peak:
        return replace(peak, axes=axes, trouble=trouble, direction=direction)

    if walled.any():
        return troubled("wall", axes[:, np.argmax(walled)])
    coarse = _derivatives(f, *at, axes[None])[1][0]
    fine = 4 * _derivatives(f, *at, axes[None] / 2)[1][0]
    sizes, turn = np.linalg.eigh(fine)
    if sizes[0] < 1e-4:
        return troubled("flat", axes @ turn[:, 0])
    turn = turn / np.sqrt(sizes)
    ratios, ways = np.linalg.eigh(turn.T @ coarse @ turn)
    if ratios[-1] > 1.25:
        return troubled("flat", axes @ turn @ ways[:, -1])
    if ratios[0] < 0.8:
        return troubled("corner", axes @ turn @ ways[:, 0])
    extrapolated = (4 - ratios) / 3  # Richardson's, to a step of zero
    return replace(peak, axes=axes @ turn @ ways / np.sqrt(extrapolated))


def distinct(peaks: list[Peak]) -> list[Peak]:
    """One of each group of peaks that lie within a standard deviation, the heaviest first."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.log_mass):
        if all(other.distance(peak.point) > 1 for other in kept):
            kept.append(peak)
    return kept


def _steps(heights: Array) -> Array:
    """The step for finite differences, in standard deviations: small, but well above rounding."""
    size = np.abs(heights)
    return np.maximum(np.clip(3e-3 * size**0.25, 5e-3, 0.5), 1e-6 * np.sqrt(size))


def _around(f: PointDensity, points: Array, heights: Array, moves: Array) -> tuple[Array, Array]:
    """The sum and the difference of the rises from each point, along and against its moves."""
    ends = points[:, None] + np.stack([moves, -moves])
    ahead, behind = f(ends.reshape(-1, moves.shape[2])).reshape(ends.shape[:3]) - heights[:, None]
    return ahead + behind, ahead - behind


def _rescaled(
    f: PointDensity, points: Array, heights: Array, axes: Array, widest: Array
) -> tuple[Array, Array]:
    """Axes about one standard deviation long, and which of them an impossible point cut short."""
    axes, walled, at = axes.copy(), np.zeros(points.shape, bool), np.arange(len(points))
    size = points.shape[1]
    for _ in range(16):
        step = _steps(heights[at])[:, None, None]
        moves = (step * axes[at].mT)[:, None] * _LADDER[:, None, None]
        bends = _around(f, points[at], heights[at], moves.reshape(len(at), -1, size))[0]
        bends = np.abs(bends).reshape(len(at), -1, size)
        rungs = np.cumprod(bends < 4 * step**2, axis=1).sum(1)
        beyond = np.minimum(rungs, len(_LADDER) - 1)[:, None]
        walled[at] = np.isinf(np.take_along_axis(bends, beyond, 1)[:, 0])
        room = (widest[at, :, None] / np.abs(axes[at])).min(1)
        factors = np.fmin(_LADDER[np.maximum(rungs - 1, 0)], room)
        axes[at] *= factors[:, None]
        if not len(at := at[((rungs == 0) | (factors == _LADDER[-1])).any(1)]):
            break
    return axes, walled


def _derivatives(
    f: PointDensity, points: Array, heights: Array, axes: Array, *, crossed: bool = True
) -> tuple[Array, Array]:
    """The gradient along the axes and, if `crossed`, minus the Hessian."""
    step, size, along = _steps(heights)[:, None], points.shape[1], axes.mT
    rows, columns = np.triu_indices(size if crossed else 0, 1)
    moves = np.concatenate([along, along[:, rows] + along[:, columns], along / 2], axis=1)
    changes = _around(f, points, heights, step[..., None] * moves)
    bends, rises = np.nan_to_num(changes, posinf=0, neginf=0).clip(-1e150, 1e150)
    hessian = bends[:, :size, None] * np.eye(size)
    mixed = (bends[:, size:-size] - bends[:, rows] - bends[:, columns]) / 2
    hessian[:, rows, columns] = hessian[:, columns, rows] = mixed
    return (8 * rises[:, -size:] - rises[:, :size]) / (6 * step), -hessian / step[..., None] ** 2


def _bfgs(moves: Array, falls: Array) -> Array:
    """The change of axes that accounts for how far the slopes fell over the last moves."""
    length, fall = ((moves * each).sum(1, keepdims=True) for each in (moves, falls))
    change = moves[..., None] * (moves / np.sqrt(length * fall) - falls / fall)[:, None]
    usable = np.isfinite(change).all((1, 2), keepdims=True) & (fall > 1e-6 * length)[..., None]
    return np.eye(moves.shape[1]) + np.where(usable, change, 0)
