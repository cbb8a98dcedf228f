"""The older diagnostics that ggmcmc and coda report, of `(cell, chain, draw)` arrays."""

import numpy as np

from bayesrun.arrays import Array
from bayesrun.results.mixing import autocovariance


def spectrum_at_zero(rows: Array) -> Array:
    """Of each row, from the Yule-Walker autoregression whose order has the least AIC."""
    count, size = rows.shape
    moves = rows - rows[:, :1]
    covariance = autocovariance((moves - moves.mean(axis=1, keepdims=True))[:, None])
    variance, weights = covariance[:, 0], np.empty((count, 0))
    least_aic, spectrum = np.full(count, np.inf), np.where(variance == 0, 0, np.nan)
    for order in range(min(size - 2, int(10 * np.log10(size))) + 1):
        if order:  # one step of Levinson and Durbin's recursion
            explained = (weights * covariance[:, order - 1 : 0 : -1]).sum(axis=1)
            partial = ((covariance[:, order] - explained) / variance)[:, None]
            weights = np.hstack([weights - partial * weights[:, ::-1], partial])
            variance = variance * (1 - partial[:, 0] ** 2)
        aic = size * np.log(variance) + 2 * order
        estimate = variance * size / (size - order - 1) / (1 - weights.sum(axis=1)) ** 2
        spectrum = np.where(aic < least_aic, estimate, spectrum)
        least_aic = np.fmin(aic, least_aic)
    return spectrum


def geweke_scores(block: Array, first: float, last: float) -> Array:
    """`(cell, chain)`: the mean of each chain's start minus that of its end, in standard errors."""
    rows = block.reshape(-1, block.shape[2])
    rows = rows - rows[:, :1]
    size = rows.shape[1]
    start, end = rows[:, : int(size * first)], rows[:, int(size * (1 - last)) :]
    variance = sum(spectrum_at_zero(part) / part.shape[1] for part in (start, end))
    return ((start.mean(axis=1) - end.mean(axis=1)) / np.sqrt(variance)).reshape(block.shape[:2])


def spectral_size(block: Array) -> Array:
    """The effective sample size of the chains laid end to end."""
    rows = block.reshape(len(block), -1)
    return rows.shape[1] * (rows - rows[:, :1]).var(axis=1, ddof=1) / spectrum_at_zero(rows)
