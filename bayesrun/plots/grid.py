"""Plots of a grid approximation, and of its updating step by step."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.plots import style
from bayesrun.plots.choice import page_of
from bayesrun.results.frames import in_order

if TYPE_CHECKING:
    from bayesrun.inference.grid.grid import Grid
    from bayesrun.inference.grid.lattice import Lattice

_COLOURS = {"prior": style.GUIDE, "likelihood": style.PALETTE[1], "posterior": style.PALETTE[0]}
_MOST_DOTS = 30


def plot_grid(grid: Grid) -> p9.ggplot:
    """A row of three panels for each parameter: its prior, likelihood and posterior."""
    curves, notes = pd.concat(_curves(grid), ignore_index=True), grid.notes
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


def plot_steps(
    lattice: Lattice, column: int, beliefs: Sequence[Array], titles: Sequence[str], page: int
) -> p9.ggplot:
    """A panel for each step. `beliefs` are the shares before the first, and after each."""
    steps, notes = page_of(len(titles), style.PANELS_PER_PAGE, page, "steps", "page=")
    parts = (
        _curve(lattice, column, curve, lattice.heights(shares, column)).assign(Panel=titles[step])
        for step in steps
        for curve, shares in zip(("prior", "posterior"), beliefs[step:], strict=False)
    )
    curves = pd.concat(parts, ignore_index=True)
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


def _curves(grid: Grid) -> Iterator[pd.DataFrame]:
    """A parameter's likelihood is the ratio of its marginal posterior to its marginal prior."""
    lattice, prior = grid.lattice, grid.lattice.shares(grid.log_prior)
    for column in range(grid.space.size):
        before, after = (lattice.heights(shares, column) for shares in (prior, grid.posterior))
        ratio = np.divide(after, before, out=np.zeros(len(after)), where=before > 0)
        if grid.space.size == 1:  # it is known even where the prior is 0
            ratio = np.exp(grid.log_likelihood - grid.log_likelihood.max())
        for curve, heights in zip(_COLOURS, (before, ratio / ratio.sum(), after), strict=True):
            yield _curve(lattice, column, curve, heights)


def _curve(lattice: Lattice, column: int, curve: str, heights: Array) -> pd.DataFrame:
    name, discrete = lattice.space.names[column], lattice.space.discrete[column]
    points = pd.DataFrame({"value": lattice.axes[column], "height": heights})
    return points.assign(Parameter=name, discrete=discrete, curve=curve)


def _panels(
    data: pd.DataFrame, columns: int, height: float, notes: Sequence[str], scales: style.PanelScales
) -> p9.ggplot:
    rows = math.ceil(data["Panel"].nunique() / columns)
    size = (max(2.5 * columns, 4) + 0.5, height * rows + 0.8)
    mapping = p9.aes("value", "height", color="curve")
    return (
        style.figure(data, mapping, size, notes, panel_spacing_y=0.13 / size[0])
        + p9.facet_wrap("Panel", ncol=columns, scales=scales, labeller=style.strip_titles())
        + style.numeric_axes()
    )
