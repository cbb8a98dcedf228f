"""Whether two sets of draws come from one distribution, in Monte Carlo errors.

Every statistic is the mean of something: the draws, their squared deviations, or whether they lie
below a pooled quantile. The last needs no moments and no density, so it holds for heavy tails and
for counts.
"""

import numpy as np
from scipy.special import stdtrit

from bayesrun.arrays import Array
from bayesrun.results.cells import BLOCK_VALUES
from bayesrun.results.draws import Draws
from bayesrun.results.mixing import MIN_DRAWS, effective_size, split_chains

QUANTILES = {"z_q05": 0.05, "z_median": 0.5, "z_q95": 0.95}
SCORES = ("z_mean", "z_sd", *QUANTILES)
FALSE_ALARMS = 0.005  # the share of comparisons of equal posteriors that may be called different
ERROR_FREEDOM = 100  # Monte Carlo errors are estimates themselves, so scores have Student's tails
ROUNDING, UNDERFLOW = 1e-12, 1e-300  # engines may differ by these, relatively and absolutely


def limit_for(scores: Array) -> float:
    """How many errors apart is too far, by Bonferroni's rule over all the scores."""
    tests = max(int(np.sum(~np.isnan(scores))), 1)
    return float(-stdtrit(ERROR_FREEDOM, FALSE_ALARMS / (2 * tests)))


def scores_between(first: Draws, second: Draws) -> Array:
    """`scores_of` every shown cell, a few at a time. The two have the same layouts."""
    step = max(BLOCK_VALUES // max(own.chains * own.draws for own in (first, second)), 1)
    parts = (cells[at : at + step] for cells in first.select() for at in range(0, len(cells), step))
    return np.hstack([scores_of(first.read([part]), second.read([part])) for part in parts])


def scores_of(first: Array, second: Array) -> Array:
    """The differences, in Monte Carlo errors, between two `(cell, chain, draw)` arrays.

    There is a row for each of `SCORES`, second minus first, with NaN where there is nothing to
    test.
    """
    if min(first.shape[2], second.shape[2]) < MIN_DRAWS:
        return np.full((len(SCORES), len(first)), np.nan)
    with np.errstate(all="ignore"):
        pair = [np.where(np.isnan(own), np.inf, own) for own in (first, second)]
        pooled = np.sort(np.concatenate([own.reshape(len(own), -1) for own in pair], axis=1))
        return np.array([*_moment_scores(pair, pooled), *_quantile_scores(pair, pooled)])


def _moment_scores(pair: list[Array], pooled: Array) -> list[Array]:
    unit = np.abs(pooled[:, [0, -1]]).max(axis=1)
    varies = pooled[:, -1] - pooled[:, 0] > ROUNDING * unit + UNDERFLOW  # false if any is infinite
    scaled = [np.where(varies[:, None, None], own / unit[:, None, None], 0) for own in pair]
    shifted = [own - own[:, :1, :1] for own in scaled]  # so that a constant has no spread at all
    squares = [np.square(own - own.mean(axis=(1, 2), keepdims=True)) for own in shifted]
    # With two values the sd follows from the mean, and at even odds its error is not normal.
    many = np.count_nonzero(np.diff(pooled), axis=1) > 1
    return [_score(*scaled), np.where(many, _score(*squares), np.nan)]


def _quantile_scores(pair: list[Array], pooled: Array) -> list[Array]:
    """Differences in the share above each pooled quantile. Ties count to the nearer tail."""
    scores = []
    for level in QUANTILES.values():
        at = pooled[:, int(level * pooled.shape[1]), None, None]
        slack = np.where(np.isfinite(at), ROUNDING * np.abs(at), 0) + UNDERFLOW
        above = (own >= at - slack if level > 0.5 else own > at + slack for own in pair)
        scores.append(_score(*(own.astype(float) for own in above)))
    return scores


def _score(first: Array, second: Array) -> Array:
    """The difference of means in errors. Both use the larger variance, as one may miss a tail."""
    variance = np.maximum(*((own - own[:, :1, :1]).var(axis=(1, 2)) for own in (first, second)))
    sizes = [effective_size(split_chains(own)) for own in (first, second)]
    error = np.sqrt(variance * (1 / sizes[0] + 1 / sizes[1]))
    return np.asarray((second.mean(axis=(1, 2)) - first.mean(axis=(1, 2))) / error)
