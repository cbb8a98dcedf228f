"""Plots of a grid approximation, from frames of `Parameter, value, height, curve, discrete`."""

import math
from collections.abc import Sequence

import pandas as pd
import plotnine as p9

from bayesrun.errors import ModelError
from bayesrun.plots import style
from bayesrun.plots.choice import check_count
from bayesrun.results.frames import in_order

_COLOURS = {"prior": style.GUIDE, "likelihood": style.PALETTE[1], "posterior": style.PALETTE[0]}
_MOST_DOTS = 30


def plot_grid(curves: pd.DataFrame, notes: Sequence[str]) -> p9.ggplot:
    names = curves["Parameter"].unique()
    panels = curves["curve"] if len(names) == 1 else curves["curve"] + " of " + curves["Parameter"]
    data = curves.assign(Panel=in_order(panels.tolist()))
    smooth, counts = data[~data["discrete"]], data[data["discrete"]]
    few = data.groupby("Panel", observed=True)["value"].transform("size") <= _MOST_DOTS
    plot = _panels(data, 3, 1.9, notes, "free") + p9.expand_limits(y=0)
    if len(smooth):
        area = p9.aes(ymin=0, ymax="height", fill="curve")
        plot += p9.geom_ribbon(area, smooth, alpha=0.15, color="none")
        plot += p9.geom_line(data=smooth, size=0.7)
        plot += p9.scale_fill_manual(values=_COLOURS, guide=None)
    if len(counts):
        plot += p9.geom_segment(p9.aes(xend="value", yend=0), counts, size=1)
    if few.any():
        plot += p9.geom_point(data=data[few], size=1.5)
    labels = p9.labs(
        x=style.literal(names[0]) if len(names) == 1 else "value", y="share of the grid"
    )
    return plot + p9.scale_color_manual(values=_COLOURS, guide=None) + labels


def page_of_steps(count: int, page: int) -> tuple[range, list[str]]:
    check_count("page", page)
    size = style.PANELS_PER_PAGE
    pages = math.ceil(count / size)
    if page > pages:
        raise ModelError(f"There is no page {page}: the last is {pages}.")
    notes = [f"Page {page} of {pages}. Choose another with page=."] if pages > 1 else []
    return range(count)[(page - 1) * size : page * size], notes


def plot_steps(curves: pd.DataFrame, notes: Sequence[str]) -> p9.ggplot:
    data = curves.assign(**{name: in_order(curves[name].tolist()) for name in ("Panel", "curve")})
    columns = math.ceil(math.sqrt(data["Panel"].nunique()))
    plot = _panels(data, columns, 1.5, notes, "fixed")
    plot += p9.geom_line(p9.aes(linetype="curve"), size=0.7)
    if data["discrete"].all():
        plot += p9.geom_point(size=1.5)
    return (
        plot
        + p9.scale_color_manual(values=_COLOURS, name=" ")
        + p9.scale_linetype_manual(values={"prior": "dashed", "posterior": "solid"}, name=" ")
        + p9.labs(x=style.literal(data["Parameter"].iloc[0]), y="share of the grid")
    )


def _panels(
    data: pd.DataFrame, columns: int, height: float, notes: Sequence[str], scales: style.Scales
) -> p9.ggplot:
    rows = math.ceil(data["Panel"].nunique() / columns)
    size = (max(2.5 * columns, 4) + 0.5, height * rows + 0.8)
    mapping = p9.aes("value", "height", color="curve")
    return (
        style.figure(data, mapping, size, notes, panel_spacing_y=0.13 / size[0])
        + p9.facet_wrap("Panel", ncol=columns, scales=scales, labeller=style.strip_titles())
        + style.numeric_axes()
    )
