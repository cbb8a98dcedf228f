"""Finding where a posterior of a few dimensions has its mass, by the cross-entropy method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayesrun.analysis.variables import Role
from bayesrun.arrays import Array
from bayesrun.direct.mode import climb
from bayesrun.direct.space import LogDensity, Space
from bayesrun.errors import DataError
from bayesrun.numeric.ancestral import Ancestral
from bayesrun.numeric.start import starting_values

_DEGREES = 3  # of the t distribution that proposes points, whose tails must be heavy
_POINTS, _LAST_POINTS, _ROUNDS = 1000, 10_000, 50
_LUCKY = 20  # heaviest points, which are left out in judging a region
_LEAST_SHARE = 0.1  # of the points that should carry weight in a round


@dataclass(frozen=True)
class Region:
    """On the unbounded scale, the mass is around `centre + axes @ normal`.

    `points` are on the natural scale, and `weights` make them a sample of the posterior.
    `log_mass` estimates how much of it they found, up to a constant.
    """

    centre: Array
    axes: Array
    points: Array
    weights: Array
    log_mass: float

    def quantiles(self, column: int, shares: list[float]) -> Array:
        values = self.points[:, column]
        return np.quantile(values, shares, weights=self.weights, method="inverted_cdf")


def locate(space: Space, log_density: LogDensity) -> Region:
    """Searches from the whole prior, for several modes, and from one mode, for a distant one."""
    rng = np.random.default_rng(0)  # the answer is part of a method that has no seed
    with np.errstate(all="ignore"):
        guesses = [_first_guess(space, rng)]
        if not space.discrete.all():
            guesses.append(_climbed(space, log_density, *guesses[0]))
        regions = [_refined(space, log_density, centre, axes, rng) for centre, axes in guesses]
    best = max(regions, key=lambda region: region.log_mass)
    if best.log_mass == -np.inf:
        raise DataError(
            "No values of the parameters were found that make the data possible.\n"
            "Check the data against the ranges that the priors allow."
        )
    return best


def _refined(
    space: Space, log_density: LogDensity, centre: Array, axes: Array, rng: np.random.Generator
) -> Region:
    settled = 0
    for _ in range(_ROUNDS):
        free, log_weights = _propose(space, log_density, centre, axes, _POINTS, rng)
        if (possible := np.isfinite(log_weights).sum()) <= 2 * space.size:
            axes = axes / 3
            continue
        weights, is_whole = _tempered(log_weights, max(_LEAST_SHARE * possible, 2 * space.size))
        # Measured from the old centre, the spread stretches along the way that it moved.
        spread = np.linalg.qr(np.sqrt(weights)[:, None] * (free - centre), mode="r")
        centre, axes = weights @ free, spread.T
        if (settled := settled + is_whole) == 4:
            break
    free, log_weights = _propose(space, log_density, centre, axes, _LAST_POINTS, rng)
    log_mass = logsumexp(np.sort(log_weights)[:-_LUCKY]) + np.linalg.slogdet(axes)[1]
    return Region(centre, axes, space.natural(free), softmax(log_weights), float(log_mass))


def _climbed(
    space: Space, log_density: LogDensity, centre: Array, axes: Array
) -> tuple[Array, Array]:
    """The guess with its continuous coordinates moved to their mode."""
    smooth = ~space.discrete

    def height(moved: Array) -> Array:
        free = np.tile(centre, (len(moved), 1))
        free[:, smooth] = moved
        return _unbounded_density(space, log_density, free)

    peak, centre, axes = climb(height, centre[smooth]), centre.copy(), axes.copy()
    centre[smooth] = peak.point
    if not peak.trouble:
        axes[np.ix_(smooth, smooth)] = peak.axes
    return centre, axes


def _unbounded_density(space: Space, log_density: LogDensity, free: Array) -> Array:
    logs = log_density(space.natural(free)) + space.log_jacobian(free).sum(1)
    return np.where(np.isfinite(logs), logs, -np.inf)


def _first_guess(space: Space, rng: np.random.Generator) -> tuple[Array, Array]:
    """A possible point, and the prior's spread."""
    (start,) = starting_values(space.bound, [{}], (0,))
    prior = Ancestral(space.bound, space.bound.blocks_with(Role.FREE))
    drawn = space.unbounded(space.points(prior.draw(200, rng)))
    spread = np.nan_to_num(np.subtract(*np.percentile(drawn, [75, 25], axis=0)), nan=1)
    widest = np.where(np.isinf(space.lower) & np.isinf(space.upper), 1e6, 4)
    centre = np.nan_to_num(space.unbounded(space.points(start))[0], posinf=0, neginf=0)
    return centre, np.diag(np.where(spread > 0, np.minimum(spread, widest), 1))


def _propose(
    space: Space,
    log_density: LogDensity,
    centre: Array,
    axes: Array,
    count: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    steps = rng.normal(size=(count, space.size))
    steps /= np.sqrt(rng.chisquare(_DEGREES, (count, 1)) / _DEGREES)
    free = centre + steps @ axes.T
    proposal = -(_DEGREES + space.size) / 2 * np.log1p(np.square(steps).sum(1) / _DEGREES)
    return free, _unbounded_density(space, log_density, free) - proposal


def _tempered(log_weights: Array, wanted: float) -> tuple[Array, bool]:
    """Weights, flattened until enough points count, and whether they needed no flattening."""
    for halvings in range(1000):
        weights = softmax(log_weights / 2.0**halvings)
        if 1 / np.square(weights).sum() >= wanted:
            break
    return weights, halvings == 0
