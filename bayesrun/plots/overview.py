"""The few figures that show a whole fit, however many parameters it has."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.plots import style
from bayesrun.plots.caterpillar import ggs_caterpillar
from bayesrun.plots.curves import DRAWABLE
from bayesrun.plots.density import ggs_density
from bayesrun.plots.traces import ggs_traceplot
from bayesrun.results.diagnostics import MAX_RHAT, MIN_ESS
from bayesrun.results.draws import Draws
from bayesrun.results.summary import Columns

PANELS, TRACES, ARRAYS, NAMED_ROWS = 9, 9, 4, 40
_INTERVALS = ["mean", "lower", "upper"]

type Figure = tuple[p9.ggplot, str]  # with its caption


def small_and_large(draws: Draws, summary: Columns) -> tuple[list[str], list[pd.DataFrame]]:
    """The elements of the smallest variables that vary, to fill one figure; and the other ones."""
    table = pd.DataFrame(summary)
    table["variable"] = [c.layout.name for c in draws.select() for _ in range(len(c))]
    groups = [own for _, own in table.groupby("variable", sort=False) if (own["sd"] != 0).any()]
    groups.sort(key=len)
    small = int(np.searchsorted(np.cumsum([len(own) for own in groups]), PANELS, side="right"))
    return [name for own in groups[:small] for name in own["Parameter"]], groups[small:]


def posterior_figures(draws: Draws, summary: Columns) -> Iterator[Figure]:
    """Densities of the smallest variables, then intervals of the arrays that those leave out."""
    names, larger = small_and_large(draws, summary)
    if names:
        caption = "The posterior, with a curve for each chain. The curves should coincide."
        yield from _drawn(partial(ggs_density, draws, names), caption)
    arrays = [own for own in larger if len(own) > 1]
    for own in arrays[:ARRAYS]:
        name = own["variable"].iloc[0]
        if len(own) <= NAMED_ROWS:
            family = list(own["Parameter"])
            yield from _drawn(partial(ggs_caterpillar, draws, family), f"The elements of {name}.")
        else:
            caption = f"All {len(own):,} elements of {name}: means and 95% intervals, in order."
            yield from _drawn(partial(_ranked, own, name), caption)


def mixing_figures(draws: Draws, summary: Columns) -> Iterator[Figure]:
    """Traces of the parameters that mix worst and, if there are more, R-hat against ESS."""
    names, ess = summary["Parameter"], np.fmin(summary["ess_bulk"], summary["ess_tail"])
    badness = np.fmax((summary["rhat"] - 1) / (MAX_RHAT - 1), MIN_ESS / ess)
    caption = "Chains that have converged overlap in one level band."
    if len(names) > TRACES:
        caption = f"The {TRACES} parameters that mix worst, of {len(names):,}. {caption}"
    worst = names[np.argsort(-badness, stable=True)[:TRACES]]
    yield from _drawn(partial(ggs_traceplot, draws, list(worst)), caption)
    if len(names) > TRACES:
        caption = "One point for each parameter. All should lie in the shaded corner."
        yield from _drawn(partial(_health, summary["rhat"], ess), caption)


def _drawn(plot: partial[p9.ggplot], caption: str) -> Iterator[Figure]:
    """The figure, or none if its draws are all undefined or constant."""
    with suppress(DataError):
        yield plot(), caption


def _ranked(table: pd.DataFrame, name: str) -> p9.ggplot:
    table = style.require_rows(table[(table[_INTERVALS].abs() < DRAWABLE).all(axis=1)])
    table = table.sort_values("mean").assign(rank=np.arange(1, len(table) + 1))
    bars = p9.aes(xend="rank", y="lower", yend="upper")
    return (
        style.figure(table, p9.aes("rank", "mean"), (8, 2.8))
        + p9.geom_segment(bars, color=style.PALETTE[4], size=min(0.8, 200 / len(table) + 0.1))
        + p9.geom_point(color=style.PALETTE[0], size=1.1, stroke=0)
        + p9.labs(x="rank of the mean", y=style.shortened(name))
    )


def _health(rhat: Array, ess: Array) -> p9.ggplot:
    table = pd.DataFrame({"rhat": rhat, "ess": ess})[np.isfinite(rhat + ess)]
    corner = {"xmin": MIN_ESS, "xmax": np.inf, "ymin": -np.inf, "ymax": MAX_RHAT}
    return (
        style.figure(style.require_rows(table), p9.aes("ess", "rhat"), (6.5, 3))
        + p9.annotate("rect", **corner, fill=style.PALETTE[2], alpha=0.12)
        + p9.geom_point(color=style.PALETTE[0], size=2, stroke=0, alpha=0.6)
        + p9.expand_limits(x=[0, 1.5 * MIN_ESS], y=[1, 1.015])
        + p9.labs(x="effective sample size (the smaller of bulk and tail)", y="R-hat")
    )
