"""Searching for the modes that some draws of a posterior have missed.

Starts are spread over the prior and the data's own scale, and climbed from. A peak that the draws
did not come near is then weighed: draws are moved onto it, and the mean ratio of their densities
after and before is a lower bound on its mass. So a search may miss a mode, but does not invent one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.dependence import SEVERAL, downstream
from bayesrun.compiler.analysis.terms import Apply, Term
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.ancestral import Ancestral
from bayesrun.compiler.numeric.evaluate import row_log_density
from bayesrun.compiler.numeric.mode import Peak, climb, distinct
from bayesrun.compiler.numeric.scales import Scale, window, windows
from bayesrun.compiler.numeric.space import ParameterSpace
from bayesrun.compiler.numeric.support import Support, log_jacobian

type Scales = dict[str, Scale]

MOST_SEARCHED = 24  # coordinates; any others stay as they are in one draw
_MOST_CLIMBS, _ROUNDS, _TOLERANCE = 24, 24, 0.01
_SCAN = 64  # points along each coordinate
_LEAST_POINTS, _MOST_POINTS = 1500, 60_000  # at which the density is evaluated
_CALL_WORK = 1500  # what starting one array operation costs, in operations on single numbers
_MOST_WEIGHED, _MOVED_DRAWS = 6, 48
_FAINT = -12.0  # log mass by Laplace's method, against the draws', below which a peak is ignored
_VALLEY = 12.0  # a fall in log density that chains do not cross


@dataclass(frozen=True)
class Cloud:
    """Points that lie about one mode, and the normal distribution with their moments."""

    points: Array

    @cached_property
    def normal(self) -> Peak:
        centre, spread = self.points.mean(0), self.points.std(0)
        spread = np.where(spread > 0, spread, 1e-12 * np.abs(centre) + 1e-150)
        scaled = (self.points - centre) / spread
        correlation = scaled.T @ scaled / len(scaled) + 1e-9 * np.eye(len(centre))
        return Peak(centre, 0.0, spread[:, None] * np.linalg.cholesky(correlation), "", 0 * centre)


@dataclass(frozen=True)
class Missed:
    """A mode that draws have missed. `log_mass` is a lower bound, against the mass of their own.

    `points` are typical of it. `walled` says that a valley lies on the way there.
    """

    log_mass: float
    points: Array
    walled: bool


def _scattered(
    space: ParameterSpace, scales: Scales, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points drawn from the prior, or NaN if it is improper, and points on the data's scale."""
    bound = space.bound
    prior = space.points(Ancestral(bound, bound.blocks_with(Role.FREE)).draw(count, rng))[0]
    lower, upper = np.concatenate([each.fixed_ends for each in space.supports], axis=1)
    centre, spread = windows([name for name, _ in space.cells], lower, upper, scales)
    near = centre + spread * rng.uniform(-2.5, 2.5, (count, space.size))
    return np.where(np.abs(prior) < 1e100, prior, np.nan), near


class Search:
    """A search for modes besides the `clouds` of draws, of which the first is the heaviest.

    It takes about `work` operations. On a large model it evaluates the density a fixed number of
    times, far fewer than a sampler does.
    """

    def __init__(
        self, space: ParameterSpace, clouds: Sequence[Array], scales: Scales, work: float
    ) -> None:
        self.space, self.scales, self.rng = space, scales, np.random.default_rng(0)
        self.columns = _searched_columns(space)
        self.base = clouds[0][-1]
        self._draws, self._clouds = clouds[0], [Cloud(each[:, self.columns]) for each in clouds]
        per_point, per_call = _work_of(space)
        self._base_height = space.log_density(self.base[None])[0]
        self._points_left = min(_LEAST_POINTS + work / per_point, _MOST_POINTS)
        self._calls_left = 12 + work / per_call
        self._reach = math.sqrt(len(self.columns)) + 1.5  # of a cloud, in standard deviations

    def _placed(self, parts: Array, rest: Array) -> Array:
        points = np.array(np.broadcast_to(rest, (len(parts), self.space.size)))
        points[:, self.columns] = parts
        return points

    def _height(self, parts: Array) -> Array:
        self._points_left -= len(parts)
        self._calls_left -= 1
        return self.space.log_density(self._placed(parts, self.base))

    def _is_covered(self, parts: Array) -> Array:
        return np.any([each.normal.distance(parts) < self._reach for each in self._clouds], axis=0)

    @cached_property
    def _home(self) -> Peak:
        """The peak of the first cloud."""
        start, spread = self.base[None, self.columns], self._clouds[0].points.std(0) + 1e-150
        return climb(self._height, start, spread, tolerance=_TOLERANCE, rounds=_ROUNDS)[0]

    @cached_property
    def peaks(self) -> list[Peak]:
        """The distinct ends of climbs that led neither to a cloud nor nowhere, heaviest first."""
        if not len(self.columns):
            return []

        def give_up(parts: Array) -> Array:
            return self._is_covered(parts) | (min(self._points_left, self._calls_left) < 0)

        starts, spread = self._starts(), self._clouds[0].points.std(0) + 1e-150
        ends = climb(
            self._height, starts, spread, tolerance=_TOLERANCE, rounds=_ROUNDS, give_up=give_up
        )
        typical = self._base_height + len(self.columns) / 2
        least = typical + self._clouds[0].normal.log_mass + _FAINT
        ends = [peak for peak in ends if least < peak.log_mass < math.inf]
        return distinct([peak for peak in ends if not self._is_covered(peak.point[None])[0]])

    def _starts(self) -> Array:
        """Starts for climbs: bumps along each coordinate, and mixtures of scattered values."""
        size, here, rng = len(self.columns), self.base[self.columns], self.rng
        scan = int(np.clip(self._points_left / 5 / size, 8, 4 * _SCAN))
        climbs = int(np.clip(self._points_left / (250 + 60 * size), 2, _MOST_CLIMBS))
        count = max(2, min(max(scan, 2 * climbs), 1_000_000 // self.space.size))
        prior, near = (
            own[:, self.columns] for own in _scattered(self.space, self.scales, count, rng)
        )
        prior = np.where(np.isnan(prior), near, prior)
        reach = np.maximum(self._clouds[0].points.std(0), 1e-150)
        far = here + reach * rng.choice([-1, 1], near.shape) * 2 ** rng.uniform(1.5, 6, near.shape)
        others = np.array([cloud.points[-1] for cloud in self._clouds])
        others = others[rng.integers(len(others), size=near.shape), np.arange(size)]
        sources = np.stack([near, prior, far, -others, others])

        # Each variable takes all its cells from one source. The first starts take everything so.
        names = [self.space.cells[column][0] for column in self.columns]
        variable = np.unique(names, return_inverse=True)[1]
        picks = rng.choice(5, (count, variable.max() + 1), p=[0.3, 0.2, 0.2, 0.05, 0.25])
        picks[::6], picks[3::6] = 0, 1
        mixed = np.take_along_axis(sources, picks[None, :, variable], 0)[0][: 2 * climbs]

        lines = np.sort(sources[np.arange(count) % 4, np.arange(count)][:scan], axis=0).T
        along = np.where(np.eye(size, dtype=bool)[:, None], lines[..., None], here)
        heights = self._height(np.concatenate([along.reshape(-1, size), mixed]))
        scanned = heights[: lines.size].reshape(lines.shape)
        edged = np.pad(scanned, ((0, 0), (1, 1)), constant_values=-np.inf)
        is_bump = (scanned > edged[:, :-2]) & (scanned >= edged[:, 2:])
        for row, line in enumerate(lines):  # the bump that the draws are on
            is_bump[
                row, np.clip(np.searchsorted(line, here[row]) - np.arange(2), 0, len(line) - 1)
            ] = 0
        bumps = along[is_bump][np.argsort(-scanned[is_bump])]
        bumps = bumps[~self._is_covered(bumps)][: climbs // 2]
        mixed = mixed[np.isfinite(heights[lines.size :]) & ~self._is_covered(mixed)]
        return np.concatenate([bumps, mixed])[:climbs]

    def missed(self, draws: Array, is_image: Callable[[Array], Array] | None) -> list[Missed]:
        """The peaks that hold far more mass than their share of `draws`, the heaviest first.

        If the posterior has mirror images, `is_image` says which points lie in those of a cloud.
        """
        peaks, found = self.peaks, []
        if peaks and is_image:
            images = is_image(self._placed(np.array([peak.point for peak in peaks]), self.base))
            # A climb that was cut short, lower than the draws, may be on its way to an image.
            on_the_way = [peak.trouble and peak.height < self._home.height for peak in peaks]
            peaks = [p for p, a, b in zip(peaks, images, on_the_way, strict=True) if not (a or b)]
        outside = draws[:, self.columns][~self._is_covered(draws[:, self.columns])]
        for peak in peaks[:_MOST_WEIGHED]:
            sources = [self._home] if self.space.held else [self._home, self._clouds[0].normal]
            mode = max((self._weighed(peak, source) for source in sources), key=_log_mass)
            visits = (peak.distance(outside) < self._reach + 1).sum() / len(draws)
            if visits < math.exp(min(mode.log_mass, 0)) / 8:
                found.append(mode)
        return sorted([*found, *self._cell_by_cell], key=_log_mass, reverse=True)

    @cached_property
    def _cell_by_cell(self) -> list[Missed]:
        """A mode of large variables, whose cells are scanned at once if each has its own rows."""
        shift, start, gains = np.zeros(self.space.size), 0, np.full(self.space.size, -np.inf)
        for support in self.space.supports:
            own = slice(start, start := start + support.size)
            if own.start not in self.columns and support.block.cells.ndim == 1:
                shift[own], gains[own] = self._scanned(support, own)
        if not gains.max(initial=-np.inf) > _FAINT / 2:
            return []
        moved = (gains > 2) | (gains == gains.max())
        before = self._some_draws
        after = before + np.where(moved, shift, 0)
        logs = self.space.log_density(after) - self.space.log_density(before)
        return [_missed(logs, after, walled=True)]

    def _scanned(self, support: Support, own: slice) -> tuple[Array, Array]:
        """For each cell, the way to its highest peak beyond a valley, and how much higher it is."""
        bound, block, here = self.space.bound, support.block, self.base[own]
        readers = downstream(bound, [block]).readers(bound.blocks_with(Role.FREE, Role.OBSERVED))
        if block in readers or any((cells == SEVERAL).any() for cells in readers.values()):
            return 0 * here, np.full(len(here), -np.inf)
        readers[block], every = np.arange(len(block)), np.arange(len(block))

        def heights(parts: Array) -> Array:
            points, found = np.tile(self.base, (len(parts), 1)), []
            points[:, own] = parts
            for state, _ in self.space.states(points):
                total = np.zeros((len(block) + 1, state.draws))  # the last is for rows of no cell
                for reader, cells in readers.items():
                    np.add.at(total, cells, row_log_density(reader, state).T)
                found.append(total[:-1].T)
            stretch = np.nan_to_num(log_jacobian(parts, *support.fixed_ends))
            return np.nan_to_num(np.concatenate(found) + stretch, nan=-np.inf, neginf=-np.inf)

        centre, spread = window(*support.fixed_ends, self.scales.get(block.name))
        line, step = np.linspace(-2.5, 2.5, _SCAN // 2, retstep=True)
        line = np.vstack([centre + spread * line[:, None] + 0 * here, here])
        order = np.argsort(line, axis=0)
        line = np.take_along_axis(line, order, 0)
        scanned, home = heights(line), order.argmax(0)
        # The lowest point between each place and the draws.
        side = np.arange(len(line))[:, None] - home
        above = np.minimum.accumulate(np.where(side >= 0, scanned, np.inf))
        below = np.minimum.accumulate(np.where(side <= 0, scanned, np.inf)[::-1])[::-1]
        depth = np.minimum(scanned, scanned[home, every]) - np.minimum(above, below)
        beyond = np.where(depth > _VALLEY / 2, scanned, -np.inf)
        best, top = line[beyond.argmax(0), every], beyond.max(0)
        if np.isneginf(top).all():
            return 0 * here, top
        for zoom in 4.0 ** -np.arange(4):
            line = best + zoom * step * spread * np.linspace(-1, 1, 9)[:, None]
            best = line[(closer := heights(line)).argmax(0), every]
        shift, gains = best - self._draws[:, own].mean(0), closer.max(0) - scanned[home, every]
        is_new = np.isfinite(top + gains) & (np.abs(shift) > 5 * self._draws[:, own].std(0))
        return shift, np.where(is_new, gains, -np.inf)

    @property
    def _some_draws(self) -> Array:
        return self._draws[:: max(1, len(self._draws) // _MOVED_DRAWS)]

    def _weighed(self, peak: Peak, source: Peak) -> Missed:
        """A peak's mass, by moving draws from `source` onto it with a linear map."""
        before = self._some_draws
        if self.space.held:  # the draws belong to other values of what is held
            noise = self.rng.normal(size=(len(before), len(self.columns)))
            before = self._placed(source.point + noise @ source.axes.T, self.base)
        old, new = (_lower_factor(each.axes) for each in (source, peak))
        steps = np.linalg.solve(old, (before[:, self.columns] - source.point).T)
        parts = peak.point + (new @ steps).T
        way = np.linspace(peak.point, self._clouds[0].points[-1], 17)
        way = np.vstack([peak.point * (1 + 1e-10 * np.arange(1, 4)[:, None]), way])
        after = self._placed(parts, before)
        heights = self.space.log_density(np.vstack([before, after, self._placed(way, self.base)]))
        (start, end), path = heights[: 2 * len(before)].reshape(2, -1), heights[2 * len(before) :]
        logs = end - start + np.log(np.diag(new) / np.diag(old)).sum()
        counts = (peak.distance(parts) < self._reach + 1) & ~self._is_covered(parts)
        counts &= np.ptp(path[:4]) < 0.1  # or the peak is rounding error, at some extreme value
        walled = path.min() < min(path[0], path[-1]) - _VALLEY
        return _missed(np.where(counts, logs, -np.inf), after, walled=walled)


def _missed(logs: Array, moved: Array, *, walled: bool) -> Missed:
    """From the log ratio of densities for each of the `moved` draws."""
    logs = np.where(np.isnan(logs), -np.inf, logs)
    order = np.argsort(-logs)
    logs = np.minimum(logs, logs[order[2]])  # a lucky draw proves nothing
    mass = float(np.logaddexp.reduce(logs)) - math.log(len(logs))
    return Missed(mass, moved[order[: max(1, int(np.isfinite(logs).sum()) // 2)]], walled)


def _log_mass(mode: Missed) -> float:
    return mode.log_mass


def _lower_factor(axes: Array) -> Array:
    """The Cholesky factor of `axes @ axes.T`."""
    factor = np.linalg.qr(axes.T, mode="r").T
    return factor * np.where(np.diag(factor) < 0, -1, 1)


def _searched_columns(space: ParameterSpace) -> Array:
    """All the columns, or those of as many of the smallest variables as may be searched."""
    names = np.array([name for name, _ in space.cells])
    _, variable, sizes = np.unique(names, return_inverse=True, return_counts=True)
    order = np.argsort(sizes, kind="stable")
    return np.flatnonzero(np.isin(variable, order[np.cumsum(sizes[order]) <= MOST_SEARCHED]))


def _work_of(space: ParameterSpace) -> tuple[float, float]:
    """The operations in the density: for each point, and for each call."""

    def count(term: Term) -> Array:
        args = term.args if isinstance(term, Apply) else ()
        return sum(map(count, args), np.array([math.prod(term.shape), 1.0]))

    bound, total = space.bound, np.array([space.size, 10.0 * len(space.supports)])
    for block in (*bound.blocks_with(Role.FREE, Role.OBSERVED), *bound.needed_derived):
        own = sum(map(count, block.terms), np.array([8.0, 15.0]) if block.law else np.ones(2))
        total += own * [len(block), 1]
    return float(total[0]), float(total[1]) * _CALL_WORK
