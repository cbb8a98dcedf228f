"""Plots of each parameter's distribution."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.options import check_share, check_whole
from bayesrun.plots import style
from bayesrun.plots.choice import Chosen, ParLabels, Series, choose
from bayesrun.plots.curves import (
    AxisRange,
    are_whole,
    bin_edges,
    ceiling,
    density_curve,
    drawable,
    is_point,
    shared_span,
)
from bayesrun.results.cells import Family

PARTIAL_ROWS = 8

MAX_BARS = 40
TAILS_CUT = "Long tails run on beyond the axis."
SPIKE_CUT = "A spike runs off the top of its panel."
NOT_FINITE = "Draws that are missing or infinite are left out."

type Piece = dict[str, Any]


class _Sample(NamedTuple):
    """Sorted finite draws, and the columns that say whose they are."""

    draws: Array
    keys: Mapping[str, Any]
    series: Series


def ggs_density(
    x: Any, family: Family = None, *, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """The density of each parameter, by chain, or in an overlay by source. Counts are bars.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_density(fit, family="theta")
    """
    chosen = choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE)
    shapes = _Shapes()
    for panel in chosen.panels():
        if view := shapes.view_of(panel):
            shapes.add_panel(_nonempty(_samples(panel, by_chain=not chosen.overlay)), view)
    return _draw(chosen, shapes, chosen.colour)


def ggs_compare_partial(
    x: Any,
    family: Family = None,
    *,
    partial: float = 0.1,
    par_labels: ParLabels = None,
    page: int = 1,
) -> p9.ggplot:
    """The density of each whole chain against that of its last part. They should agree.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        partial: The share of each chain that is its last part.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_compare_partial(fit, family="theta")
    """
    check_share("partial", partial)
    chosen = choose(x, family, par_labels)
    chains = sum(len(part.source.chains) for part in chosen.parts)
    fitting = min(style.PANELS_PER_PAGE // chains, PARTIAL_ROWS // len(chosen.parts))
    chosen = chosen.page(page, max(fitting, 1))
    shapes = _Shapes()
    for series in (series for panel in chosen.panels() for series in panel):
        if view := shapes.view_of([series]):
            for samples in _whole_and_part(series, partial):
                shapes.add_panel(samples, view)
    columns = len(chosen.parts[0].source.chains)
    return _draw(chosen, shapes, "Draws", by="Panel", columns=columns if 1 < columns <= 8 else None)


def ggs_histogram(
    x: Any, family: Family = None, *, bins: int = 30, par_labels: ParLabels = None, page: int = 1
) -> p9.ggplot:
    """A histogram of each parameter over all chains. In an overlay, heights are shares.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        bins: The number of bins.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_histogram(fit, family="theta")
    """
    return histograms(choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE), bins)


def histograms(chosen: Chosen, bins: int) -> p9.ggplot:
    """A panel for each chosen parameter, with a histogram for each source."""
    check_whole("bins", bins, 1, 10_000)
    shapes = _Shapes()
    for panel in chosen.panels():
        if view := shapes.view_of(panel):
            shapes.add_histograms(_nonempty(_samples(panel, by_chain=False)), view, bins)
    data = style.require_rows(chosen.frame(shapes.bars))
    height = "share" if chosen.overlay else "count"
    bars = p9.aes(xmin="left", xmax="right", ymin=0, ymax=height, fill="Model")
    return (
        style.faceted(chosen.noting(*shapes.notes).notes, data, p9.aes(x="value"))
        + p9.geom_rect(bars, alpha=0.55 if chosen.overlay else 0.85, color="white", size=0.2)
        + style.colours(data, "Model", ["fill"])
        + p9.labs(x="value", y=height)
    )


def _samples(panel: Sequence[Series], *, by_chain: bool) -> Iterator[_Sample]:
    for series in panel:
        keys = {"Parameter": series.title, "Model": series.model}
        if by_chain:
            for chain, values in zip(series.source.chains, series.values, strict=True):
                yield _Sample(drawable(values), keys | {"Chain": chain}, series)
        else:
            yield _Sample(drawable(series.values), keys, series)


def _whole_and_part(series: Series, partial: float) -> Iterator[list[_Sample]]:
    last = max(int(series.values.shape[1] * partial), 1)
    for chain, values in zip(series.source.chains, series.values, strict=True):
        title = ", ".join(filter(None, [series.title, series.model, f"chain {chain}"]))
        keys = {"Parameter": series.title, "Chain": chain, "Panel": title}
        parts = {"Whole chain": values, f"Last {100 * partial:g}%": values[-last:]}
        pair = (_Sample(drawable(v), keys | {"Draws": name}, series) for name, v in parts.items())
        if samples := _nonempty(pair):
            yield samples


def _nonempty(samples: Iterator[_Sample]) -> list[_Sample]:
    return [sample for sample in samples if len(sample.draws)]


def _draw(
    chosen: Chosen,
    shapes: "_Shapes",
    colour: str,
    by: str = "Parameter",
    columns: int | None = None,
) -> p9.ggplot:
    """Only `x` is mapped for the whole plot, so that a layer added later inherits nothing else."""
    kinds = {"curve": shapes.curves, "bar": shapes.bars, "pin": shapes.pins}
    pieces = [piece | {"shape": kind} for kind, group in kinds.items() for piece in group]
    data = style.require_rows(chosen.frame(pieces))
    for column in {colour, by} - {"Parameter", "Model", "Chain"}:
        data[column] = pd.Categorical(data[column], _levels(data, column))
    curves, bars, pins = (data[data["shape"] == kind] for kind in kinds)
    plot = style.faceted(
        chosen.noting(*shapes.notes).notes, data, p9.aes("value"), by=by, columns=columns
    )
    if len(curves):
        if colour != "Chain" or len(chosen.titles) <= 16:
            area = p9.aes(ymin=0, ymax="density", fill=colour)
            plot += p9.geom_ribbon(area, curves, alpha=0.07 if colour == "Chain" else 0.18)
        else:
            plot += p9.geom_hline(yintercept=0, color=style.SHADE)
        plot += p9.geom_path(p9.aes(y="density", color=colour), curves, size=0.6)
    if len(bars):
        boxes = p9.aes(xmin="left", xmax="right", ymin=0, ymax="density", fill=colour)
        plot += p9.geom_rect(boxes, bars, show_legend=not len(curves))
    if len(pins):
        stems = p9.aes(xend="value", y=0, yend="density", color=colour)
        plot += p9.geom_segment(stems, pins, size=1, show_legend=False)
        plot += p9.geom_point(p9.aes(y="density", color=colour), pins, show_legend=False)
    mapped = {name for layer in plot.layers for name in layer.mapping} & {"color", "fill"}
    heights = ["density"] * bool(len(curves)) + ["probability"] * bool(len(bars) or not len(curves))
    return plot + style.colours(data, colour, sorted(mapped)) + p9.labs(y=" or ".join(heights))


def _levels(data: pd.DataFrame, column: str) -> list[str]:
    return list(dict.fromkeys(data.sort_values("Parameter", kind="stable")[column]))


@dataclass
class _Shapes:
    """What goes in the panels: curves, bars for discrete values, and pins for constants."""

    curves: list[Piece] = field(default_factory=list)
    bars: list[Piece] = field(default_factory=list)
    pins: list[Piece] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_panel(self, samples: Sequence[_Sample], view: AxisRange) -> None:
        if _is_discrete(samples):
            self._add_bars(samples, view)
        elif len(levels := _few_levels(samples)) > 1:
            self._add_levels(samples, levels)
        else:
            self._add_curves(samples, view)

    def add_histograms(self, samples: Sequence[_Sample], view: AxisRange, bins: int) -> None:
        edges = bin_edges(view, bins, whole=_is_discrete(samples))
        place = {"value": (edges[:-1] + edges[1:]) / 2, "left": edges[:-1], "right": edges[1:]}
        counts = [np.histogram(sample.draws, edges)[0] for sample in samples]
        shares = [count / len(sample.draws) for count, sample in zip(counts, samples, strict=True)]
        top = ceiling([share.max() for share in shares], [s.draws for s in samples])
        if np.max(shares) > top:
            self.notes.append(SPIKE_CUT)
        side_by_side = _is_discrete(samples)  # overlaid, a lower bar would lie within a higher
        for at, (sample, count, share) in enumerate(zip(samples, counts, shares, strict=True)):
            if side_by_side:
                width = np.diff(edges) / len(samples)
                place |= {"left": edges[:-1] + at * width, "right": edges[:-1] + (at + 1) * width}
            self.bars.append({**sample.keys, **place, "count": count, "share": share.clip(max=top)})

    def _add_bars(self, samples: Sequence[_Sample], view: AxisRange) -> None:
        edges = bin_edges(view, MAX_BARS, whole=True)
        step = edges[1] - edges[0]
        width = 0.9 * step / len(samples)
        for i, (draws, keys, _) in enumerate(samples):
            left = edges[:-1] + 0.05 * step + i * width
            heights = np.histogram(draws, edges)[0] / (len(draws) * step)
            place = {"value": edges[:-1] + step / 2, "left": left, "right": left + width}
            self.bars.append({**keys, **place, "density": heights})

    def _add_levels(self, samples: Sequence[_Sample], levels: Array) -> None:
        """Bars of probability for a discrete variable whose values are not whole numbers."""
        whole_width = 0.9 * np.diff(levels).min() / 2
        for i, (draws, keys, _) in enumerate(samples):
            left = levels + whole_width * (i / len(samples) - 0.5)
            shares = np.bincount(np.searchsorted(levels, draws), minlength=len(levels)) / len(draws)
            place = {"value": levels, "left": left, "right": left + whole_width / len(samples)}
            self.bars.append({**keys, **place, "density": shares})

    def _add_curves(self, samples: Sequence[_Sample], view: AxisRange) -> None:
        lines = [
            (sample, *density_curve(sample.draws, view, _bounds(sample.series)))
            for sample in samples
            if not is_point(sample.draws)
        ]
        top = max((y.max(initial=0) for _, _, y in lines), default=0) or 1
        if len({sample.series.model for sample, _, y in lines if len(y)}) > 1:
            peaks = [y.max(initial=0) for _, _, y in lines]
            top = ceiling(peaks, [sample.draws for sample, _, _ in lines])
            self.notes.append(SPIKE_CUT if max(peaks) > top else "")
        for sample, x, y in lines:
            below = np.pad(y <= top, 1)
            kept = below[:-2] | below[1:-1] | below[2:]  # a spike is drawn up to the top
            self.curves.append({**sample.keys, "value": x[kept], "density": y[kept].clip(max=top)})
        for draws, keys, _ in samples:
            if is_point(draws):
                self.pins.append({**keys, "value": draws[:1], "density": top})

    def view_of(self, panel: Sequence[Series]) -> AxisRange | None:
        """The range of one panel, if it has anything to draw. What is left out is noted."""
        pooled = [drawable(series.values) for series in panel]
        if sum(map(len, pooled)) < sum(series.values.size for series in panel):
            self.notes.append(NOT_FINITE)
        pooled = [draws for draws in pooled if len(draws)]
        if not pooled:
            return None
        view = shared_span(pooled)
        ends = AxisRange(min(draws[0] for draws in pooled), max(draws[-1] for draws in pooled))
        if ends.width < MAX_BARS and all(series.layout.discrete for series in panel):
            return ends
        if any(view.count(draws) < 0.995 * len(draws) for draws in pooled):
            self.notes.append(TAILS_CUT)
        return view


def _is_discrete(samples: Sequence[_Sample]) -> bool:
    declared = all(sample.series.layout.discrete for sample in samples)
    return declared and are_whole([sample.draws for sample in samples])


def _few_levels(samples: Sequence[_Sample]) -> Array:
    if not all(sample.series.layout.discrete for sample in samples):
        return np.empty(0)
    levels = np.unique(np.concatenate([np.empty(0), *(sample.draws for sample in samples)]))
    return levels if len(levels) <= MAX_BARS else levels[:0]


def _bounds(series: Series) -> AxisRange:
    return AxisRange(series.layout.lower, series.layout.upper)
