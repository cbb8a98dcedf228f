"""Finding where a posterior of a few dimensions has its mass, by the cross-entropy method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.ancestral import Ancestral
from bayesrun.compiler.numeric.mode import Peak, PointDensity, climb, distinct, examine
from bayesrun.compiler.numeric.quadrature import DEGREES, Hill
from bayesrun.compiler.numeric.scales import data_scales, windows
from bayesrun.compiler.numeric.start import starting_values
from bayesrun.errors import DataError
from bayesrun.inference.direct import DirectModel

_POINTS, _LAST_POINTS, _ROUNDS = 1000, 10_000, 50
_MOST_SCATTERED, _MOST_CLIMBS = 1000, 24
_CLIMBING_CELLS = 100_000  # the cells of a model, times its dimensions, times the climbs
_NEGLIGIBLE = -12  # log mass of a mode, against the heaviest
_LUCKY = 20  # heaviest points, which are left out in judging a region
_LEAST_SHARE = 0.1  # of the points that should carry weight in a round


def _proposed(hill: Hill, count: int, rng: np.random.Generator) -> Array:
    """Draws from a hill's t distribution."""
    steps = rng.normal(size=(count, len(hill.centre)))
    return hill.points(steps / np.sqrt(rng.chisquare(DEGREES, (count, 1)) / DEGREES))


@dataclass(frozen=True)
class Region:
    """Where a posterior's mass lies: `hills` on the unbounded scale, and a weighted sample.

    `points` are on the natural scale. `log_mass` estimates how much was found, up to a constant.
    """

    hills: list[Hill]
    points: Array
    weights: Array
    log_mass: float

    def quantiles(self, column: int, shares: list[float]) -> Array:
        """A column's posterior quantiles."""
        values = self.points[:, column]
        return np.quantile(values, shares, weights=self.weights, method="inverted_cdf")


def locate(space: DirectModel, log_density: PointDensity) -> Region:
    """The better of two regions: one found from the whole prior, and one from the highest peak.

    Any other peaks with mass are added to it.
    """
    rng = np.random.default_rng(0)  # the answer is part of a method that has no seed
    search = _CrossEntropy(space, log_density, rng)
    with np.errstate(all="ignore"):
        guess = first_guess(space)
        modes = [] if space.discrete.all() else search.modes(guess)
        regions = [search.region([search.refined(hill)]) for hill in (guess, *modes[:1])]
        best = max(regions, key=lambda region: region.log_mass)
        if len(modes) > 1:
            best = search.region([*best.hills, *modes])
    if best.log_mass == -np.inf:
        raise DataError(
            "No values of the parameters were found that make the data possible.\n"
            "Check the data against the ranges that the priors allow."
        )
    return best


@dataclass(frozen=True)
class _CrossEntropy:
    space: DirectModel
    log_density: PointDensity
    rng: np.random.Generator

    def height(self, free: Array) -> Array:
        logs = self.log_density(self.space.natural(free)) + self.space.log_jacobian(free).sum(1)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def region(self, hills: list[Hill]) -> Region:
        free = np.concatenate([_proposed(hill, _LAST_POINTS, self.rng) for hill in hills])
        proposal = [hill.log_height(free) - hill.log_volume for hill in hills]
        logs = self.height(free) - logsumexp(proposal, axis=0)
        log_mass = float(logsumexp(np.sort(logs)[:-_LUCKY]))
        return Region(hills, self.space.natural(free), softmax(logs), log_mass)

    def refined(self, hill: Hill) -> Hill:
        settled, least = 0, 2 * self.space.size
        for _ in range(_ROUNDS):
            free = _proposed(hill, _POINTS, self.rng)
            logs = self.height(free) - hill.log_height(free)
            if (possible := np.isfinite(logs).sum()) <= least:
                hill = Hill(hill.centre, hill.axes / 3)
                continue
            weights, is_whole = _tempered(logs, max(_LEAST_SHARE * possible, least))
            # Measured from the old centre, the spread stretches along the way that it moved.
            spread = np.linalg.qr(np.sqrt(weights)[:, None] * (free - hill.centre), mode="r")
            if not (np.abs(np.diag(spread)) > 1e-12 * np.abs(spread).max(0)).all():
                break  # it has collapsed onto a line, as in the neck of a funnel
            hill = Hill(weights @ free, spread.T)
            if (settled := settled + is_whole) == 4:
                break
        return hill

    def modes(self, guess: Hill) -> list[Hill]:
        """Those of the continuous coordinates that are apart and hold mass, the heaviest first."""
        smooth = ~self.space.discrete

        def moved(part: Array) -> Array:
            free = np.tile(guess.centre, (len(part), 1))
            free[:, smooth] = part
            return free

        def around(peak: Peak) -> Hill:
            axes = guess.axes.copy()
            if not peak.trouble:
                axes[np.ix_(smooth, smooth)] = peak.axes
            return Hill(moved(peak.point[None])[0], axes)

        def height(part: Array) -> Array:
            return self.height(moved(part))

        spread = np.diag(guess.axes)[smooth]
        peaks = [examine(height, *climb(height, guess.centre[None, smooth], spread))]
        peaks += far_peaks(self.space, height, spread, peaks)
        sound = distinct([peak for peak in peaks if not peak.trouble])
        heavy = [peak for peak in sound if peak.log_mass > sound[0].log_mass + _NEGLIGIBLE]
        return [around(peak) for peak in heavy or peaks[:1]]


def far_peaks(
    space: DirectModel, height: PointDensity, spread: Array, known: list[Peak]
) -> list[Peak]:
    """True peaks of the continuous coordinates, besides those `known`.

    The climbs start from points that are spread over the prior and the data's own scale: the
    highest of them, and as many others.
    """
    cells = sum(block.cells.size for block in space.bound.blocks) * len(spread)
    climbs = int(np.clip(_CLIMBING_CELLS // cells, 2 * (len(spread) <= 30), _MOST_CLIMBS))
    count = min(_MOST_SCATTERED, 40 * climbs)
    if not count:
        return []
    rng, (centre, width) = np.random.default_rng(0), _windows(space)
    near = centre + width * rng.uniform(-2.5, 2.5, (count, space.size))
    prior = _prior_points(space, count, rng)
    from_prior = np.isfinite(prior) & (np.arange(count) % 2 == 1)[:, None]
    points = np.where(from_prior, prior, near)[:, ~space.discrete]
    chosen = np.union1d(np.argsort(-height(points))[: climbs // 2], np.arange(climbs // 2))
    sound = [peak for peak in known if not peak.trouble]

    def is_known(at: Array) -> Array:
        return np.any([np.zeros(len(at), bool), *(peak.distance(at) < 1 for peak in sound)], axis=0)

    rough = climb(height, points[chosen], spread, tolerance=0.01, rounds=40, give_up=is_known)
    ends = [peak.point for peak in distinct([peak for peak in rough if not peak.trouble])]
    polished = climb(height, np.reshape(ends, (-1, len(spread))), spread, give_up=is_known)
    return [peak for peak in (examine(height, each) for each in polished) if not peak.trouble]


def first_guess(space: DirectModel) -> Hill:
    """A hill at a point where the density is finite, about as wide as the prior."""
    (start,) = starting_values(space.bound, [{}], (0,))
    drawn, (_, width) = _prior_points(space, 200, np.random.default_rng(0)), _windows(space)
    spread = np.subtract(*np.percentile(drawn, [75, 25], axis=0))
    centre = np.nan_to_num(space.unbounded(space.points(start))[0], posinf=0, neginf=0)
    is_free = np.isinf(space.lower) & np.isinf(space.upper)
    widest = np.where(is_free, 1e6 * np.maximum(width, np.abs(centre)), 4)
    return Hill(centre, np.diag(np.where(spread > 0, np.minimum(spread, widest), width)))


def _prior_points(space: DirectModel, count: int, rng: np.random.Generator) -> Array:
    prior = Ancestral(space.bound, space.bound.blocks_with(Role.FREE))
    return space.unbounded(space.points(prior.draw(count, rng)))


def _windows(space: DirectModel) -> Array:
    names = [name for name, _ in space.cells]
    return windows(names, space.lower, space.upper, data_scales(space.bound))


def _tempered(log_weights: Array, wanted: float) -> tuple[Array, bool]:
    """Weights, flattened until enough points count, and whether they needed no flattening."""
    for halvings in range(1000):
        weights = softmax(log_weights / 2.0**halvings)
        if 1 / np.square(weights).sum() >= wanted:
            break
    return weights, halvings == 0
