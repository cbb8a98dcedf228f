"""Credible intervals of `(cell, draw)` arrays. A cell with a NaN draw has NaN ends."""

from numbers import Real

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import ModelError
from bayesrun.results.ranks import tie_spans


def check_probability(prob: float) -> None:
    if not (isinstance(prob, Real) and 0 < prob < 1):
        raise ModelError(f"prob is {prob!r}, but must be between 0 and 1, such as 0.95 for 95%.")


def credible_interval(
    rows: Array, prob: float, interval: str = "hdi", *, discrete: bool = False
) -> Array:
    """The lower ends and the upper ends, as two rows."""
    check_probability(prob)
    if interval not in ("hdi", "eti"):
        raise ModelError(
            f'interval is {interval!r}, but must be "hdi" (the shortest) or "eti" (equal tails).'
        )
    with np.errstate(all="ignore"):
        if interval == "hdi":
            return _shortest(np.sort(rows), prob)
        tails = [(1 - prob) / 2, (1 + prob) / 2]
        return np.quantile(rows, tails, axis=1, method="inverted_cdf" if discrete else "linear")


def _shortest(ordered: Array, prob: float) -> Array:
    size = ordered.shape[1]
    span = int(prob * size)
    starts, stops = ordered[:, : size - span], ordered[:, span:]
    widths = np.where(starts == stops, 0, stops - starts)
    least = widths.min(axis=1, keepdims=True)
    shortest = widths == least
    best = shortest.argmax(axis=1)
    # Discrete draws give many intervals of one width: take the one that holds the most.
    tied = shortest.sum(axis=1) > 1
    if tied.any():
        first, last = tie_spans(ordered[tied])
        held = last[:, span:] - first[:, : size - span]
        best[tied] = np.where(shortest[tied], held, -1).argmax(axis=1)
    chosen = np.arange(len(best)), best
    return np.where(np.isfinite(least[:, 0]), [starts[chosen], stops[chosen]], np.nan)
