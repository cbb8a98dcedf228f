"""Means, intervals and the other numbers of summary tables, as plain columns without pandas."""

from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import ModelError
from bayesrun.options import check_choice, check_share
from bayesrun.results.cells import Cells, Partial, names_of
from bayesrun.results.layout import Layout
from bayesrun.results.mixing import (
    effective_size,
    measurable,
    measure_mixing,
    split_chains,
    tie_spans,
)

type Columns = dict[str, Array]
type Fetch = Callable[[str], Array | Partial]  # a variable's name to its draws

SUMMARY_COLUMNS = ("mean", "sd", "lower", "upper", "mcse", "ess_bulk", "ess_tail", "rhat", "median")


def summary_columns(
    selection: Sequence[Cells], fetch: Fetch, prob: float = 0.95, interval: str = "hdi"
) -> Columns:
    """`Parameter`, then `SUMMARY_COLUMNS`. What is undefined is NaN."""

    def measure(block: Array, layout: Layout) -> Sequence[Array]:
        ends = credible_interval(_pooled(block), prob, interval, discrete=layout.discrete)
        mean, sd, mcse = _moments(block)
        mixing = measure_mixing(block)
        with np.errstate(all="ignore"):
            median = np.median(_pooled(block), axis=1)
        return mean, sd, *ends, mcse, mixing.ess_bulk, mixing.ess_tail, mixing.rhat, median

    return tabulate(selection, fetch, SUMMARY_COLUMNS, measure)


def hdi_columns(selection: Sequence[Cells], fetch: Fetch, prob: float) -> Columns:
    def measure(block: Array, _: Layout) -> Sequence[Array]:
        return list(credible_interval(_pooled(block), prob))

    return tabulate(selection, fetch, ("lower", "upper"), measure)


def rope_columns(
    selection: Sequence[Cells], fetch: Fetch, low: float, high: float, prob: float
) -> Columns:
    """The HDI, the shares of draws below, inside and above the region, and Kruschke's decision."""
    if not (isinstance(low, Real) and isinstance(high, Real) and low <= high):
        raise ModelError(
            f"The region runs from {low!r} to {high!r}. Give two numbers, the lower first, "
            "as in rope(0.45, 0.55)."
        )

    def measure(block: Array, _: Layout) -> Sequence[Array]:
        rows = _pooled(block)
        sides = rows < low, (rows >= low) & (rows <= high), rows > high
        shares = np.where(np.isnan(rows).any(axis=1), np.nan, np.mean(sides, axis=2))
        return *credible_interval(rows, prob), *shares

    table = tabulate(selection, fetch, ("lower", "upper", "below", "inside", "above"), measure)
    lower, upper = table["lower"], table["upper"]
    verdicts = [(lower >= low) & (upper <= high), (upper < low) | (lower > high)]
    return table | {"decision": np.select(verdicts, ["accept", "reject"], "undecided")}


def tabulate(
    selection: Sequence[Cells],
    fetch: Fetch,
    columns: Sequence[str],
    measure: Callable[[Array, Layout], Sequence[Array]],
) -> Columns:
    """One row per cell, from a function of `(cell, chain, draw)` blocks."""
    parts = [
        np.array(measure(block, cells.layout))
        for cells in selection
        for block in cells.blocks(fetch(cells.layout.name))
    ]
    numbers = np.concatenate([np.empty((len(columns), 0)), *parts], axis=1)
    names = np.array(names_of(selection), dtype=str)
    return {"Parameter": names, **dict(zip(columns, numbers, strict=True))}


def _pooled(block: Array) -> Array:
    return block.reshape(len(block), -1)


def _moments(block: Array) -> tuple[Array, Array, Array]:
    """The mean, the sd and the Monte Carlo error of the mean."""
    size = block[0].size
    with np.errstate(all="ignore"):
        # Vague priors give draws whose squares overflow or vanish. In these units none does,
        # and a constant is exactly 1 or -1.
        unit = np.abs(block).max(axis=(1, 2))
        unit[~np.isfinite(unit) | (unit == 0)] = 1
        scaled = block / unit[:, None, None]
        mean = scaled.mean(axis=(1, 2))
        sd = unit * np.sqrt(np.square(scaled - mean[:, None, None]).sum(axis=(1, 2)) / (size - 1))
        mcse = np.where(sd == 0, 0, np.nan)
        usable = measurable(block)
        if usable.any():
            mcse[usable] = sd[usable] / np.sqrt(effective_size(split_chains(scaled[usable])))
    return unit * mean, sd, mcse


def credible_interval(
    rows: Array, prob: float, interval: str = "hdi", *, discrete: bool = False
) -> Array:
    """The lower and the upper ends, as two rows, for each row of `(cell, draw)`.

    A cell with a NaN draw has NaN ends. If `discrete`, the ends are values that were drawn.
    """
    check_share("prob", prob)
    check_choice("interval", interval, ("hdi", "eti"))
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


def share_reaching(draws: Array, value: Array | float) -> float:
    """The share of draws that are at least the value, allowing for rounding: a Bayesian p-value."""
    return float(np.mean((draws >= value) | np.isclose(draws, value, rtol=1e-12, atol=0)))
