"""Plots with a line for each chain."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.options import check_whole
from bayesrun.plots import style
from bayesrun.plots.choice import Chosen, ParLabels, Series, choose
from bayesrun.plots.curves import DRAWABLE
from bayesrun.results.cells import Family
from bayesrun.results.mixing import autocovariance

TRACE_POINTS = 4000  # per chain, across the width of a figure
RUNNING_POINTS = 400

type Lines = Callable[[Series], tuple[Array, Array]]


def ggs_traceplot(
    x: Any, family: Family = None, *, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """Each chain's draws in order. Chains that have converged overlap in one level band.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_traceplot(fit, family="theta")
    """
    chosen = choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE)
    points = 1000 if len(chosen.titles) > 9 else TRACE_POINTS

    def lines(series: Series) -> tuple[Array, Array]:
        kept = _extremes(series.values, points)
        return series.source.iterations[kept], np.take_along_axis(series.values, kept, axis=1)

    return _line_plot(chosen, lines, "Iteration", "value", size=0.3, alpha=0.7)


def ggs_running(
    x: Any, family: Family = None, *, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """Each chain's mean so far. The lines should settle on the dashed mean of all draws.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_running(fit, family="theta")
    """
    chosen = choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE)

    def lines(series: Series) -> tuple[Array, Array]:
        draws = series.values.shape[1]
        kept = np.linspace(0, draws - 1, min(draws, RUNNING_POINTS)).round().astype(int)
        return series.source.iterations[kept], _running_mean(series.values)[:, kept]

    plot = _line_plot(chosen, lines, "Iteration", "mean") + p9.labs(y="running mean")
    with np.errstate(all="ignore"):
        means = chosen.table(["mean"], lambda x, _: [_running_mean(x.reshape(len(x), -1))[:, -1]])
    means = means[means["mean"].abs() < DRAWABLE]
    return plot + _guide(p9.aes(yintercept="mean"), means) if len(means) else plot


def ggs_autocorrelation(
    x: Any, family: Family = None, *, nLags: int = 50, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """The correlation of draws that are 0 to `nLags` apart. It should fall quickly to zero.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        nLags: The greatest lag.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_autocorrelation(fit, family="theta")
    """
    check_whole("nLags", nLags, 1, 10_000)
    chosen = choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE)

    def lines(series: Series) -> tuple[Array, Array]:
        moves = series.values - series.values[:, :1]
        centred = moves - moves.mean(axis=1, keepdims=True)
        covariance = autocovariance(centred[:, None])[:, : nLags + 1]
        return np.arange(covariance.shape[1]), covariance / covariance[:, :1]

    plot = _line_plot(chosen, lines, "Lag", "Autocorrelation", scales="fixed")
    return plot + _guide(yintercept=0)


def ggs_rank(
    x: Any, family: Family = None, *, bins: int = 20, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """How often each chain holds each rank among all draws. With good mixing, all are near 1.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        bins: The number of bins.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_rank(fit, family="theta")
    """
    check_whole("bins", bins, 1, 10_000)
    chosen = choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE)

    def lines(series: Series) -> tuple[Array, Array]:
        values = series.values
        count = min(bins, values.size)
        # Ties are broken at random, or the first chain would get all their lower ranks.
        order = np.lexsort([np.random.default_rng(0).random(values.size), values.ravel()])
        which = (order.argsort() * count // values.size).reshape(values.shape)
        counts = np.array([np.bincount(chain, minlength=count) for chain in which])
        ratio = np.where(np.isnan(values).any(), np.nan, counts / counts.mean(axis=0))
        return np.linspace(0, 1, count + 1).repeat(2)[1:-1], ratio.repeat(2, axis=1)

    return (
        _line_plot(chosen, lines, "rank", "ratio", scales="fixed")
        + _guide(yintercept=1)
        + p9.expand_limits(y=[0, 2])
        + p9.labs(x="rank among all draws, as a share", y="count / expected count")
    )


def _running_mean(rows: Array) -> Array:
    """Measured from the first draw, so that rounding does not make a constant wander."""
    return rows[:, :1] + (rows - rows[:, :1]).cumsum(axis=1) / np.arange(1, rows.shape[1] + 1)


def _extremes(values: Array, points: int) -> Array:
    """Where each stretch of a long chain is lowest and highest: thinning would hide spikes."""
    chains, draws = values.shape
    if draws <= points:
        return np.broadcast_to(np.arange(draws), values.shape)
    length = math.ceil(2 * draws / points)
    padded = np.pad(values, [(0, 0), (0, -draws % length)], mode="edge")
    stretches = padded.reshape(chains, -1, length)
    ends = np.sort(np.stack([stretches.argmin(axis=2), stretches.argmax(axis=2)], axis=2))
    return (ends + np.arange(0, draws, length)[:, None]).reshape(chains, -1)


def _guide(*args: Any, **settings: Any) -> p9.geom_hline:
    return p9.geom_hline(*args, color=style.INK, linetype="dashed", size=0.4, **settings)


def _line_plot(
    chosen: Chosen,
    lines: Lines,
    x: str,
    y: str,
    scales: style.PanelScales = "free_y",
    **look: float,
) -> p9.ggplot:
    """`lines` gives the heights `(chain, point)`, after their positions."""

    def pieces() -> Iterator[dict[str, Any]]:
        for series in (series for panel in chosen.panels() for series in panel):
            across, up = np.broadcast_arrays(*lines(series))
            chains = series.source.chains.repeat(up.shape[1])
            keys = {"Parameter": series.title, "Model": series.model, "Chain": chains}
            yield keys | {x: across.ravel(), y: up.ravel()}

    with np.errstate(all="ignore"):
        data = chosen.frame(pieces())
    defined = data[y].abs() < DRAWABLE
    if not defined.all():
        chosen = chosen.noting("Points that are undefined or infinite are left out.")
    data = style.require_rows(data[defined])
    data["line"] = data.groupby(["Model", "Chain"], observed=True).ngroup()
    settings: dict[str, Any] = {"size": 0.5, **look}
    return (
        style.faceted(chosen.notes, data, p9.aes(x, y), scales=scales)
        + p9.geom_path(p9.aes(color=chosen.colour, group="line"), **settings)
        + style.colours(data, chosen.colour)
        + p9.guides(color=p9.guide_legend(override_aes={"size": 1.2, "alpha": 1}))
    )
