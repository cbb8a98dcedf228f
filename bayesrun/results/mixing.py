"""R-hat and effective sample sizes of many cells at once, from `(cell, chain, draw)` arrays.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and the
tests hold the results equal to ArviZ's. Unlike ArviZ, one chain has an R-hat, from its halves.
"""

import hashlib
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array

MIN_DRAWS = 4
TAILS = (0.05, 0.95)
_MOST_REMEMBERED = 4096  # blocks
_remembered: dict[tuple[tuple[int, ...], bytes], Array] = {}


class Mixing(NamedTuple):
    """One entry per cell: NaN where it is constant, is not finite or has too few draws."""

    rhat: Array
    ess_bulk: Array
    ess_tail: Array


def measure_mixing(block: Array) -> Mixing:
    """R-hat and both ESS. They are cached, since a summary repeats the verdict's work."""
    key = block.shape, hashlib.sha256(np.ascontiguousarray(block, float).data).digest()
    if (found := _remembered.get(key)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        found = _remembered[key] = _measure_usable(block)
    return Mixing(*found.copy())


def _measure_usable(block: Array) -> Array:
    result = np.full((3, len(block)), np.nan)
    usable = measurable(block)
    if usable.any():
        with np.errstate(all="ignore"):
            result[:, usable] = _measure(block if usable.all() else block[usable])
    return result


def measurable(block: Array) -> Array:
    """Which cells have finite draws that vary, and enough of them."""
    low, high = block.min(axis=(1, 2)), block.max(axis=(1, 2))
    return np.isfinite(low) & np.isfinite(high) & (low < high) & (block.shape[2] >= MIN_DRAWS)


def _measure(block: Array) -> tuple[Array, Array, Array]:
    halves = split_chains(block)
    ordered, origin = _sort_rows(halves.reshape(len(block), -1))
    scores = _normal_scores(ordered, origin).reshape(halves.shape)

    middle = ordered.shape[1] // 2
    median = ordered[:, middle - 1 : middle + 1].mean(axis=1, keepdims=True)
    distances, via = _sort_rows(np.abs(ordered - median), in_runs=True)
    folded = _normal_scores(distances, origin.take(via)).reshape(halves.shape)

    if halves.size < block.size:  # splitting dropped each chain's middle draw
        ordered = np.sort(block.reshape(len(block), -1))
    low, high = (effective_size(halves <= _quantile(ordered, tail)) for tail in TAILS)
    return (
        np.fmax(scale_reduction(scores), scale_reduction(folded)),
        effective_size(scores),
        np.minimum(low, high),
    )


def _quantile(ordered: Array, probability: float) -> Array:
    below, share = divmod(probability * (ordered.shape[1] - 1), 1)
    start, stop = ordered[:, int(below)], ordered[:, int(below) + 1]
    return (start + share * (stop - start))[:, None, None]


def split_chains(block: Array) -> Array:
    """Each chain's halves as two chains. An odd chain loses its middle draw."""
    cells, chains, draws = block.shape
    half = draws // 2
    if draws % 2:
        block = np.delete(block, half, axis=2)
    return block.reshape(cells, 2 * chains, half)


def scale_reduction(block: Array) -> Array:
    """Gelman and Rubin's R-hat of the chains as they are."""
    draws = block.shape[2]
    # Measuring from the first draw makes the variance of a chain that never moves exactly 0.
    within = (block - block[:, :, :1]).var(axis=2, ddof=1).mean(axis=1)
    between = block.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(between / within + (draws - 1) / draws)


def autocovariance(centred: Array) -> Array:
    """At every lag, averaged over the chains, each of which has mean 0."""
    _, chains, draws = centred.shape
    length = min(odd << ((2 * draws - 1) // odd).bit_length() for odd in (1, 3, 5))
    spectrum = np.fft.rfft(centred, length)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
    return np.fft.irfft(power, length)[:, :draws] / (chains * draws)


def effective_size(halves: Array) -> Array:
    """The effective sample size for the mean, from chains that are already split."""
    _, chains, draws = halves.shape
    means = halves.mean(axis=2)
    covariance = autocovariance(halves - means[:, :, None])
    within = covariance[:, :1] * draws / (draws - 1)
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        correlation = 1 - (within - covariance) / pooled
    correlation[:, 0] = 1
    size = chains * draws
    time = np.maximum(_autocorrelation_time(correlation), 1 / np.log10(size))
    return np.where(pooled[:, 0] > 0, size / time, size)


def _autocorrelation_time(correlation: Array) -> Array:
    """Geyer's sum over pairs of lags, made monotone and cut at the first that is not positive."""
    count = max((correlation.shape[1] - 3) // 2, 0) + 1
    even = correlation[:, 0 : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    ends = pairs <= 0
    ends[:, -1] = True
    end = ends.argmax(axis=1)
    kept = np.arange(count) < end[:, None]
    total = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=kept)
    at_end = np.arange(len(end)), end
    last = np.where(pairs[at_end] >= 0, even[at_end], np.maximum(even[at_end], 0))
    return 2 * total - 1 + last


def tie_spans(ordered: Array) -> tuple[Array, Array]:
    """For each entry of sorted rows, the first and the last position that holds its value."""
    size = ordered.shape[-1]
    starts = np.ones(ordered.shape, dtype=bool)
    starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    positions = np.flatnonzero(starts)
    lengths = np.diff(positions, append=starts.size)
    first = positions % size
    return (
        np.repeat(first, lengths).reshape(ordered.shape),
        np.repeat(first + lengths - 1, lengths).reshape(ordered.shape),
    )


def _sort_rows(rows: Array, *, in_runs: bool = False) -> tuple[Array, Array]:
    """Each row sorted, and where each entry came from in the flattened input.

    `in_runs` says that a row is a few monotone runs, which a merge sorts in linear time.
    """
    origin = np.argsort(rows, axis=-1, stable=in_runs)
    origin += np.arange(0, rows.size, rows.shape[-1])[:, None]
    return rows.take(origin), origin


def _normal_scores(ordered: Array, origin: Array) -> Array:
    """The normal quantile of each entry's rank, put back at its `origin`. Ties share a rank."""
    table = _scores_of_half_ranks(ordered.shape[-1])
    tied = (ordered[:, 1:] == ordered[:, :-1]).any(axis=-1)
    scores = np.empty(ordered.size)
    scores[origin] = table[::2]
    if tied.any():
        first, last = tie_spans(ordered[tied])
        scores[origin[tied]] = table[first + last]
    return scores.reshape(ordered.shape)


@lru_cache(maxsize=4)
def _scores_of_half_ranks(size: int) -> Array:
    """Blom's scores of ranks 1, 1.5, ... `size`. Importing SciPy would cost more than this."""
    below_middle = (1 + np.arange(size - 1) / 2 - 3 / 8) / (size + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, below_middle.tolist()), float)
    return np.concatenate([lower, [0.0], -lower[::-1]])
