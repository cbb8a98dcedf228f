"""Leave-one-out densities by Pareto-smoothed importance sampling, for many units at once.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024), and the tests hold the
results equal to ArviZ's, which takes one unit at a time. Arrays of log densities are
(unit, chain, draw).
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayesrun.arrays import Array
from bayesrun.results.mixing import effective_size, split_chains

_BATCH_VALUES = 100_000  # so that a batch stays in the processor's cache
_DOMINANT = 0.1  # a share of all the weight that no single draw should have


def in_batches(
    measure: Callable[[Array], Sequence[Array]], logs: Array, units: Array | None = None
) -> Array:
    """The rows of numbers that `measure` gives for all units, or for some, a few at a time."""
    units = np.arange(len(logs)) if units is None else units
    size = max(1, _BATCH_VALUES // logs[0].size)
    batches = (logs[units[start : start + size]] for start in range(0, len(units), size))
    return np.concatenate([np.array(measure(batch)) for batch in batches], axis=1)


def log_mean(logs: Array) -> Array:
    """The log of each unit's mean density."""
    top = logs.max(axis=(1, 2)).clip(-1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top[:, None, None]).mean(axis=(1, 2)))


def leave_out(logs: Array) -> tuple[Array, Array, Array]:
    """Each unit's elpd, its effective number of parameters, and its Pareto k.

    A unit has no k if its largest weights are equal, as they are when its density is constant.
    """
    elpd, shape = np.empty((2, len(logs)))
    with np.errstate(all="ignore"):
        fitted, lengths = in_batches(_mean_and_tail_length, logs)
        for length in np.unique(lengths).astype(int):
            units = np.flatnonzero(lengths == length)
            elpd[units], shape[units] = in_batches(partial(_smoothed, length), logs, units)
    return elpd, fitted - elpd, shape


def _mean_and_tail_length(logs: Array) -> tuple[Array, Array]:
    """The more the draws are correlated, the more of the largest weights make up the tail."""
    top, count = logs.max(axis=(1, 2)), logs[0].size
    densities = np.exp(logs - top[:, None, None])
    size = np.nan_to_num(effective_size(split_chains(densities.astype(np.float32))), nan=count)
    lengths = np.where(size > 225, 3 * count / np.sqrt(size), count / 5)
    return top + np.log(densities.mean(axis=(1, 2))), np.floor(lengths)


def _smoothed(length: int, logs: Array) -> tuple[Array, Array]:
    """The elpd and k, once the `length` largest weights are replaced by fitted quantiles."""
    rows = np.partition(logs.reshape(len(logs), -1), length)
    least = rows[:, : length + 1].min(1)
    tail = np.sort(least[:, None] - rows[:, : length + 1])  # log weights, the largest being 0
    cutoff, tail = np.exp(tail[:, :1]), tail[:, 1:]
    shape, scale = _generalized_pareto(np.exp(tail) - cutoff)
    falls = -np.log1p(-(np.arange(length) + 0.5) / length)
    quantiles = np.log(cutoff + scale * np.expm1(shape * falls) / shape).clip(max=0)
    is_fitted = np.isfinite(quantiles).all(1) & (tail[:, 0] < -1e-10)
    smooth = np.where(is_fitted[:, None], quantiles, tail)
    total = np.exp(least[:, None] - rows[:, length:]).sum(1) + np.exp(smooth).sum(1)
    # A raw weight is 1 / density, so each draw outside the tail adds exactly 1 to this sum.
    weighted = np.logaddexp(math.log(rows.shape[1] - length), np.logaddexp.reduce(smooth - tail, 1))
    unfitted = np.where(1 / total > _DOMINANT, np.inf, np.nan)
    return least + weighted - np.log(total), np.where(is_fitted, shape[:, 0], unfitted)


def _generalized_pareto(excess: Array) -> tuple[Array, Array]:
    """The shape and scale of each sorted row, by Zhang and Stephens (2009), as columns."""
    count = excess.shape[1]
    points, quartile = 30 + math.isqrt(count), excess[:, [int(count / 4 - 0.5)]]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[..., None] * excess[:, None]).mean(2)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(1, keepdims=True))
    best = np.average(grid, 1, weights, keepdims=True)
    shape = np.log1p(-best * excess).mean(1, keepdims=True)
    return (count * shape + 5) / (count + 10), -shape / best  # shrunk towards 0.5 by a weak prior
