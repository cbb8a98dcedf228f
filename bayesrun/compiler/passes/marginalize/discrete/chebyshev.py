"""Short rules that sum a smooth function over many rows of data.

If every feature is a quadratic in one of them, x, then a row's `log_sum_exp` is a function of x
alone, and is analytic where the imaginary parts of the log odds stay below pi. Its interpolant at n
Chebyshev points therefore converges geometrically (Trefethen, Approximation Theory and
Approximation Practice, theorem 8.2), and its sum over the rows is a weighted sum over those points.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from bayesrun.arrays import Array

_POINTS = (32, 48, 64, 96, 128, 192, 256, 384, 512)
_LEAST_GAIN = 3  # rows per point
_DECAY = 25  # the error falls to exp(-_DECAY)
_STRIP = 3  # just under pi
_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class SumRule:
    """Weighted rows with the data's sum, while the log odds are no steeper than `limit`."""

    features: Array
    weights: Array
    limit: float


def rules_for(features: Array, weights: Array) -> tuple[list[SumRule], Array]:
    """The rules, ending with the rows themselves; and the greatest slope of each feature in x."""
    rows = SumRule(features, weights, np.inf)
    counts = [count for count in _POINTS if count * _LEAST_GAIN <= len(features)]
    if not counts or (found := _as_quadratics(features)) is None:
        return [rows], np.zeros(features.shape[1])
    x, coefficients = found
    moments = _moments(x, weights, counts[-1])
    moments[1:] *= 2
    rules = []
    for count in counts:
        points = chebyshev.chebpts1(count)
        own = chebyshev.chebvander(points, count - 1) @ moments[:count] / count
        limit = _STRIP / (np.sinh(_DECAY / count) * np.cosh(_DECAY / count))
        rules.append(SumRule(polynomial.polyvander(points, 2) @ coefficients, own, limit))
    return [*rules, rows], np.abs(coefficients[1]) + 2 * np.abs(coefficients[2])


def _as_quadratics(features: Array) -> tuple[Array, Array] | None:
    """One feature scaled to run from -1 to 1, and the coefficients of them all in its powers."""
    for column in features.T[:4]:
        if np.ptp(column):
            x = 2 * (column - column.min()) / np.ptp(column) - 1
            powers = polynomial.polyvander(x, 2)
            coefficients = np.linalg.lstsq(powers, features)[0]
            if np.abs(powers @ coefficients - features).max() < 1e-12:
                return x, coefficients
    return None


def _moments(x: Array, weights: Array, count: int) -> Array:
    """The weighted sums of the first Chebyshev polynomials."""
    parts = (slice(start, start + _CHUNK_ROWS) for start in range(0, len(x), _CHUNK_ROWS))
    return np.sum([weights[at] @ chebyshev.chebvander(x[at], count - 1) for at in parts], axis=0)
