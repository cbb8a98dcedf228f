"""Plots of parameters against each other."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.plots import style
from bayesrun.plots.choice import Chosen, ChosenSource, ParLabels, choose
from bayesrun.plots.curves import AxisRange, are_whole, bin_edges, ceiling, drawable, shared_span
from bayesrun.results.cells import Family

CORRELATIONS_PER_PAGE = 50
NUMBERED_UP_TO = 12
PAIRS_PER_PAGE = 6
SCATTER_POINTS = 1000
DIVERGING = ("#E08214", "#FAFAFA", "#3C93C9")


def ggs_crosscorrelation(
    x: Any, family: Family = None, *, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """The correlation of each pair of parameters. Strong ones slow the sampler down.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_crosscorrelation(fit, family="theta")
    """
    chosen = choose(x, family, par_labels).page(page, CORRELATIONS_PER_PAGE)
    count = len(chosen.titles)
    data = chosen.frame(
        {
            "Parameter": np.repeat(part.titles, len(part.titles)),
            "Other": np.tile(part.titles, len(part.titles)),
            "correlation": _correlations(part).ravel(),
            "Model": part.model,
        }
        for part in chosen.parts
        if part.titles
    )
    data["Other"] = pd.Categorical(data["Other"], chosen.titles)
    labels = [style.shortened(title, 30) for title in chosen.titles]
    side = max(2.8, count * 0.19, min(count, NUMBERED_UP_TO) * 0.5)
    margin = 0.6 + 0.07 * max(map(len, labels))
    size = (side * data["Model"].nunique() + margin + 1.2, side + margin)
    upright = p9.element_text(rotation=90, ha="center", va="top")
    plot = (
        style.figure(data, p9.aes("Other", "Parameter"), size, chosen.notes, axis_text_x=upright)
        + p9.geom_tile(p9.aes(fill="correlation"), color="white")
        + p9.scale_fill_gradientn(DIVERGING, limits=(-1, 1), na_value="#CCCCCC")
        + p9.scale_x_discrete(limits=chosen.titles, labels=labels, expand=(0, 0))
        + p9.scale_y_discrete(limits=chosen.titles[::-1], labels=labels[::-1], expand=(0, 0))
        + p9.labs(x="", y="")
        + p9.theme(legend_position="right", panel_grid_major=p9.element_blank())
    )
    if count <= NUMBERED_UP_TO:
        numbers = data.assign(text=data["correlation"].map(_two_places))
        plot += p9.geom_text(p9.aes(label="text"), numbers, size=8)
    return (
        plot + p9.facet_wrap("Model", nrow=1, labeller=style.strip_titles())
        if chosen.overlay
        else plot
    )


def ggs_pairs(
    x: Any, family: Family = None, *, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """Draws of each pair below the diagonal, histograms on it, and correlations above it.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_pairs(fit, family="theta")
    """
    chosen = choose(x, family, par_labels).page(page, PAIRS_PER_PAGE)
    views = _views(chosen)
    style.require_rows(pd.DataFrame(list(views)))
    parts = [part.only(views) for part in chosen.parts]

    def frame(pieces: Iterator[dict[str, Any]]) -> pd.DataFrame:
        data = chosen.frame(pieces)
        grid = [name for name in ("Row", "Column") if name in data]
        return data.assign(**{name: pd.Categorical(data[name], list(views)) for name in grid})

    outlines = frame(_outlines(chosen, views))
    points = frame(piece for part in parts for piece in _points(part, views))
    texts = frame(p for i, part in enumerate(parts) for p in _texts(part, views, i, len(parts)))
    side = max(4.5, 1.7 * len(views) + 0.8)
    data = points if len(points) else outlines
    plot = style.figure(data, p9.aes("x", "y"), (side, side + 0.3 * chosen.overlay), chosen.notes)
    plot += p9.geom_path(p9.aes(color="Model"), outlines, size=0.6)
    if len(points):
        look: dict[str, Any] = {"size": 1, "stroke": 0, "alpha": 0.35, "show_legend": False}
        plot += p9.geom_point(p9.aes(color="Model"), **look)
    if len(texts):
        plot += p9.geom_text(p9.aes(label="text", color="Model"), texts, show_legend=False)
    titles = style.strip_titles(lambda title: style.shortened(title, 18))
    return (
        plot
        + p9.facet_grid("Row", "Column", scales="free", labeller=titles)
        + style.numeric_axes()
        + style.colours(data, "Model")
        + p9.labs(x="", y="")
        + p9.theme(panel_border=p9.element_rect(color=style.SHADE), panel_spacing=0.015)
    )


def _correlations(part: ChosenSource) -> Array:
    rows = part.read().reshape(len(part.titles), -1)
    with np.errstate(all="ignore"):
        moves = rows - rows[:, :1]
        moves /= np.abs(moves).max(axis=1, keepdims=True)
        moves -= moves.mean(axis=1, keepdims=True)
        moves /= np.linalg.norm(moves, axis=1, keepdims=True)
        return (moves @ moves.T).clip(-1, 1)


def _two_places(value: float) -> str:
    return "" if np.isnan(value) else f"{value:z.2f}"


def _views(chosen: Chosen) -> dict[str, Array]:
    """The edges of each parameter's histogram, which also bound its scatter plots."""
    views = {}
    for panel in chosen.panels():
        if samples := [draws for series in panel if len(draws := drawable(series.values))]:
            span = shared_span(samples)
            whole = are_whole(samples)
            views[panel[0].title] = bin_edges(span, 25, whole=whole)
    return views


def _ends(edges: Array) -> AxisRange:
    return AxisRange(edges[0], edges[-1])


def _outlines(chosen: Chosen, views: dict[str, Array]) -> Iterator[dict[str, Any]]:
    """Histograms, stretched to the height of their row."""
    for panel in chosen.panels():
        samples = {s.model: draws for s in panel if len(draws := drawable(s.values))}
        if not samples:
            continue
        title = panel[0].title
        edges = views[title]
        shares = [np.histogram(draws, edges)[0] / len(draws) for draws in samples.values()]
        top = ceiling([share.max() for share in shares], list(samples.values()))
        for model, share in zip(samples, shares, strict=True):
            heights = np.pad(share.repeat(2), 1).clip(max=top) / top
            place = {"x": edges.repeat(2), "y": edges[0] + heights * _ends(edges).width}
            yield {"Row": title, "Column": title, "Model": model, **place}


def _pairs(part: ChosenSource, views: dict[str, Array]) -> Iterator[tuple[int, int]]:
    """Positions in `part`, the one that comes first in the grid first."""
    return combinations([part.titles.index(t) for t in views if t in part.titles], 2)


def _points(part: ChosenSource, views: dict[str, Array]) -> Iterator[dict[str, Any]]:
    size = part.source.draws.chains * part.source.draws.draws
    sample = np.random.default_rng(0).permutation(size)[:SCATTER_POINTS]
    rows = part.read().reshape(len(part.titles), size)[:, sample]
    spans = [_ends(views[title]) for title in part.titles]
    inside = [(row >= low) & (row <= high) for row, (low, high) in zip(rows, spans, strict=True)]
    for i, j in _pairs(part, views):
        kept = inside[i] & inside[j]
        place = {"x": rows[i, kept], "y": rows[j, kept]}
        yield {"Row": part.titles[j], "Column": part.titles[i], "Model": part.model, **place}


def _texts(
    part: ChosenSource, views: dict[str, Array], line: int, lines: int
) -> Iterator[dict[str, Any]]:
    if not part.titles:
        return
    correlations = _correlations(part)
    for i, j in _pairs(part, views):
        row, column = _ends(views[part.titles[i]]), _ends(views[part.titles[j]])
        yield {
            "Row": part.titles[i],
            "Column": part.titles[j],
            "Model": part.model,
            "x": [column.low + column.width / 2],
            "y": row.high - row.width * (line + 1) / (lines + 1),
            "text": _two_places(correlations[i, j]),
        }
