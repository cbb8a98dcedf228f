"""Distribution functions and quantiles of the standard families, accurate in both tails."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesrun.arrays import Array
from bayesrun.language.catalog.rows import Distribution

type Formula = Callable[..., Array]

_LOG_HALF = np.log(0.5)
_NEAR_UNDERFLOW = 1e-290
_FAR_TAIL = -25  # a log probability below which SciPy's quantile functions start to fail
_LARGEST = np.finfo(float).max


class Tails(NamedTuple):
    log_cdf: Formula
    log_sf: Formula
    quantile: Formula
    upper_quantile: Formula

    def fields(self) -> dict[str, Any]:
        """The four, as keyword arguments of a `Distribution`."""
        return self._asdict()

    def through(
        self, forward: Formula, back: Formula, shapes: Callable[..., tuple] = lambda *args: ()
    ) -> "Tails":
        """The tails of X, where the increasing `forward(X, *args)` has these with `shapes`."""
        return Tails(
            lambda x, *args: self.log_cdf(forward(x, *args), *shapes(*args)),
            lambda x, *args: self.log_sf(forward(x, *args), *shapes(*args)),
            lambda p, *args: back(self.quantile(p, *shapes(*args)), *args),
            lambda p, *args: back(self.upper_quantile(p, *shapes(*args)), *args),
        )


def log1m_exp(x: Array) -> Array:
    return np.where(x > _LOG_HALF, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_diff_exp(a: Array, b: Array) -> Array:
    return np.where(b == -np.inf, a, a + log1m_exp(b - a))


def log_choose(n: Array, k: Array) -> Array:
    inside = -np.log1p(n) - special.betaln(n - k + 1, k + 1)
    return np.where((k == 0) | (k == n), 0.0 * n, inside)


def _log_of(probability: Array, far: Formula, *args: Array) -> Array:
    """The log of a probability, from the formula `far(*args)` where it underflows."""
    result = np.array(np.log(probability))
    lost = probability < _NEAR_UNDERFLOW
    if lost.any():
        rescued = far(*(np.broadcast_to(arg, lost.shape)[lost] for arg in args))
        result[lost] = np.where(np.isfinite(rescued), rescued, result[lost])
    return result


def _gamma_kernel(x: Array, a: Array) -> Array:
    return a * np.log(x) - x - special.gammaln(a)


def log_gamma_cdf(x: Array, a: Array) -> Array:
    def far(x: Array, a: Array) -> Array:
        return _gamma_kernel(x, a) + np.log(special.hyp1f1(1, a + 1, x) / a)

    x = np.maximum(x, 0)
    return _log_of(special.gammainc(a, x), far, x, a)


def log_gamma_sf(x: Array, a: Array) -> Array:
    def far(x: Array, a: Array) -> Array:
        # Legendre's continued fraction needs few terms this far above the mean.
        fraction = np.zeros_like(x, dtype=float)
        for n in range(20, 0, -1):
            fraction = n * (a - n) / (x - a + 2 * n + 1 + fraction)
        return _gamma_kernel(x, a) - np.log(x - a + 1 + fraction)

    x = np.maximum(x, 0)
    return _log_of(special.gammaincc(a, x), far, x, a)


def _far_beta_cdf(x: Array, a: Array, b: Array) -> Array:
    """By the continued fraction of DLMF 8.17.22, which needs few terms far below the mean."""
    fraction = np.ones_like(x, dtype=float)
    for m in range(20, -1, -1):
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1) * fraction)
        if m:
            fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m) * fraction)
    return a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b) - np.log(a * fraction)


def log_beta_cdf(x: Array, a: Array, b: Array) -> Array:
    x = np.clip(x, 0, 1)
    return _log_of(special.betainc(a, b, x), _far_beta_cdf, x, a, b)


def log_beta_sf(x: Array, a: Array, b: Array) -> Array:
    x = np.clip(x, 0, 1)
    return _log_of(special.betaincc(a, b, x), _far_beta_cdf, 1 - x, b, a)


def _log_odds_cdf(odds: Array, a: Array, b: Array) -> Array:
    """Of B / (1 - B) for a beta variable B, without rounding B to 1."""
    odds = np.maximum(odds, 0)
    small, large = log_beta_cdf(odds / (1 + odds), a, b), log_beta_sf(1 / (1 + odds), b, a)
    return np.where(odds < 1, small, large)


def _odds_quantile(p: Array, a: Array, b: Array) -> Array:
    return special.betaincinv(a, b, p) / special.betainccinv(b, a, p)


def _student_log_cdf(t: Array, k: Array) -> Array:
    tail = _LOG_HALF + _log_odds_cdf(k / np.square(t), k / 2, np.array(0.5))
    return np.where(t < 0, tail, log1m_exp(tail))


def _student_quantile(p: Array, k: Array) -> Array:
    odds = _odds_quantile(2 * np.minimum(p, 1 - p), k / 2, np.array(0.5))
    return np.sign(p - 0.5) * np.sqrt(k / odds)


def _symmetric(log_cdf: Formula, quantile: Formula) -> Tails:
    return Tails(
        log_cdf,
        lambda x, *shapes: log_cdf(-x, *shapes),
        quantile,
        lambda p, *shapes: -quantile(p, *shapes),
    )


NORMAL = _symmetric(special.log_ndtr, special.ndtri)
LOGISTIC = _symmetric(special.log_expit, special.logit)
STUDENT = _symmetric(_student_log_cdf, _student_quantile)
LAPLACE = _symmetric(
    lambda x: np.where(x < 0, _LOG_HALF + x, np.log1p(-np.exp(-x) / 2)),
    lambda p: np.where(p < 0.5, np.log(2 * p), -np.log(2 - 2 * p)),
)
EXPONENTIAL = Tails(
    lambda x: log1m_exp(-np.maximum(x, 0)),
    lambda x: -np.maximum(x, 0),
    lambda p: -np.log1p(-p),
    lambda p: -np.log(p),
)
GAMMA = Tails(
    log_gamma_cdf,
    log_gamma_sf,
    lambda p, a: special.gammaincinv(a, p),
    lambda p, a: special.gammainccinv(a, p),
)
BETA = Tails(
    log_beta_cdf,
    log_beta_sf,
    lambda p, a, b: special.betaincinv(a, b, p),
    lambda p, a, b: special.betainccinv(a, b, p),
)
BETA_ODDS = Tails(
    _log_odds_cdf,
    lambda odds, a, b: _log_odds_cdf(1 / np.maximum(odds, 0.0), b, a),
    _odds_quantile,
    lambda p, a, b: 1 / _odds_quantile(p, b, a),
)
UNIFORM = Tails(
    lambda x, a, b: np.log(np.clip((x - a) / (b - a), 0, 1)),
    lambda x, a, b: np.log(np.clip((b - x) / (b - a), 0, 1)),
    lambda p, a, b: a + p * (b - a),
    lambda p, a, b: b - p * (b - a),
)


def count_tails(log_cdf: Formula, log_sf: Formula, most: Callable[..., Any]) -> Tails:
    """The tails of a count, from formulas that hold for whole x with 0 <= x < `most(*args)`."""

    def everywhere(formula: Formula, below: float, above: float) -> Formula:
        def extended(x: Array, *args: Array) -> Array:
            x = np.floor(x + 1e-7)
            return np.where(x < 0, below, np.where(x >= most(*args), above, formula(x, *args)))

        return extended

    cdf, sf = everywhere(log_cdf, -np.inf, 0.0), everywhere(log_sf, 0.0, -np.inf)
    slack = 1e-14  # so that rounding cannot move the quantile of an exact step

    def quantile(p: Array, *args: Array) -> Array:
        found = _first_count(lambda x: cdf(x, *args) - np.log(p) * (1 + slack) + slack)
        return np.where(p == 1, most(*args), np.where(p == 0, 0.0, found))

    def upper_quantile(p: Array, *args: Array) -> Array:
        found = _first_count(lambda x: np.log(p) * (1 - slack) + slack - sf(x, *args))
        return np.where(p == 0, most(*args), found)

    return Tails(cdf, sf, quantile, upper_quantile)


def far_quantiles(
    row: Distribution,
    found: Array,
    log_tail: Array,
    above: Array,
    ends: tuple[Array, Array],
    args: Sequence[Array],
) -> Array:
    """Quantiles within `ends`, searched for afresh where a tail was too small to invert as `found`.

    `log_tail` is the log probability beyond each: above it where `above` holds, or else below.
    """
    assert row.log_cdf and row.log_sf and row.quantile
    found = np.array(found, float)
    lost = np.broadcast_to(~(log_tail > _FAR_TAIL), found.shape) | np.isinf(found)
    for upwards in (True, False) if lost.any() else ():
        rows = lost & (above == upwards)
        target, lower, upper, *own = (
            np.broadcast_to(x, found.shape)[rows].astype(float) for x in (log_tail, *ends, *args)
        )
        if row.discrete:
            lower, upper = np.ceil(lower), np.floor(upper)
        median = row.quantile(np.array(0.5), *own)  # to start from, in place of an infinite end
        if upwards:
            lower = np.where(np.isinf(lower), median, lower)
            found[rows] = search(row.log_sf, target, lower, upper, *own, whole=row.discrete)
        else:  # the least count whose tail reaches the target is one above the first that does not
            step = int(row.discrete)
            way = np.where(np.isinf(upper), median, upper) - step, lower - step
            found[rows] = search(row.log_cdf, target, *way, *own, whole=row.discrete) + step
    return found


def search(
    log_tail: Formula, target: Array, near: Array, far: Array | float, *args: Array, whole: bool
) -> Array:
    """The first point, from `near` towards `far`, at which a falling log tail is at most `target`.

    This inverts a tail that is too small for a float. The arrays have one axis, of one length.
    """
    near, far = np.clip(np.broadcast_arrays(near, far), -_LARGEST, _LARGEST)

    def is_short(at: Array, rows: Array) -> Array:
        return log_tail(at[rows], *(arg[rows] for arg in args)) > target[rows]

    low, high, way = near.copy(), near.copy(), np.sign(far - near)
    step = np.ones(len(near)) if whole else np.maximum(np.abs(near), 1e-300) * 1e-6
    rows = np.arange(len(near))
    while len(rows := rows[is_short(high, rows) & (high[rows] != far[rows])]):
        low[rows], stride = high[rows], np.minimum(step, np.abs(far - high))[rows]
        high[rows] = np.where(stride < step[rows], far[rows], high[rows] + way[rows] * stride)
        step[rows] *= 4
    rows = np.arange(len(near))
    while True:
        middle = np.floor(low / 2 + high / 2) if whole else low / 2 + high / 2
        if not len(rows := rows[(middle[rows] != low[rows]) & (middle[rows] != high[rows])]):
            return high
        short = is_short(middle, rows)
        low[rows[short]], high[rows[~short]] = middle[rows[short]], middle[rows[~short]]


def _first_count(excess: Formula) -> Array:
    """The least count at which an increasing function is 0 or more, by doubling and halving."""
    at_zero = excess(np.array(0.0))
    low, high = np.full(at_zero.shape, -1.0), np.zeros(at_zero.shape)
    while (short := (excess(high) < 0) & (high < np.inf)).any():
        low, high = np.where(short, high, low), np.where(short, 2 * high + 1, high)
    while True:
        middle = np.floor(low / 2 + high / 2)
        undecided = (low < middle) & (middle < high)
        if not undecided.any():
            return np.where(np.isnan(at_zero), np.nan, high)
        short = excess(middle) < 0
        low = np.where(undecided & short, middle, low)
        high = np.where(undecided & ~short, middle, high)
