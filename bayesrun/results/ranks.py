"""Ranks and normal scores of many rows of draws at once."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from bayesrun.arrays import Array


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


def sort_rows(rows: Array, *, in_runs: bool = False) -> tuple[Array, Array]:
    """Each row sorted, and where each entry came from in the flattened input.

    `in_runs` says that a row is a few monotone runs, which a merge sorts in linear time.
    """
    origin = np.argsort(rows, axis=-1, stable=in_runs)
    origin += np.arange(0, rows.size, rows.shape[-1])[:, None]
    return rows.take(origin), origin


def normal_scores(ordered: Array, origin: Array) -> Array:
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
