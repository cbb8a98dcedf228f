"""Plots of each parameter's distribution."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.plots import smoothing, style
from bayesrun.plots.choice import Choice, Labels, Series, check_count, check_share, choose
from bayesrun.plots.smoothing import Span, drawable, is_point, is_spike

MAX_BARS = 40
TAILS_CUT = "Long tails run on beyond the axis."
NOT_FINITE = "Draws that are missing or infinite are left out."

type Piece = dict[str, Any]


class Sample(NamedTuple):
    """Sorted finite draws, and the columns that say whose they are."""

    draws: Array
    keys: Mapping[str, Any]
    series: Series


@dataclass
class Shapes:
    """What goes in the panels: curves, bars for whole numbers, and pins for constants."""

    curves: list[Piece] = field(default_factory=list)
    bars: list[Piece] = field(default_factory=list)
    pins: list[Piece] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_panel(self, samples: Sequence[Sample], view: Span) -> None:
        if _is_discrete(samples):
            self._add_bars(samples, view)
        else:
            self._add_curves(samples, view)

    def _add_bars(self, samples: Sequence[Sample], view: Span) -> None:
        edges = smoothing.bin_edges(view, MAX_BARS, whole=True)
        step = edges[1] - edges[0]
        width = 0.9 * step / len(samples)
        for i, (draws, keys, _) in enumerate(samples):
            left = edges[:-1] + 0.05 * step + i * width
            heights = np.histogram(draws, edges)[0] / (len(draws) * step)
            place = {"value": edges[:-1] + step / 2, "left": left, "right": left + width}
            self.bars.append({**keys, **place, "density": heights})

    def _add_curves(self, samples: Sequence[Sample], view: Span) -> None:
        curves = [
            (sample, *smoothing.density_curve(sample.draws, view, _bounds(sample.series)))
            for sample in samples
            if not is_point(sample.draws)
        ]
        peaks = [(y.max(), sample) for sample, _, y in curves if len(y)]
        top = max((peak for peak, _ in peaks), default=1.0)
        shaped = {sample.series.model for _, sample in peaks if not is_spike(sample.draws)}
        if shaped:  # another source's spike runs off the top, rather than flatten these
            top = min(top, 1.5 * max(p for p, sample in peaks if sample.series.model in shaped))
        for sample, x, y in curves:
            self.curves.append({**sample.keys, "value": x[y <= top], "density": y[y <= top]})
        for draws, keys, _ in samples:
            if is_point(draws):
                self.pins.append({**keys, "value": draws[:1], "density": top})

    def view_of(self, panel: Sequence[Series]) -> Span | None:
        """The range of one panel, if it has anything to draw. What is left out is noted."""
        pooled = [drawable(series.values) for series in panel]
        if sum(map(len, pooled)) < sum(series.values.size for series in panel):
            self.notes.append(NOT_FINITE)
        pooled = [draws for draws in pooled if len(draws)]
        if not pooled:
            return None
        view = smoothing.shared_span(pooled)
        ends = Span(min(draws[0] for draws in pooled), max(draws[-1] for draws in pooled))
        if ends.width < MAX_BARS and all(series.layout.discrete for series in panel):
            return ends
        if any(view.count(draws) < 0.995 * len(draws) for draws in pooled):
            self.notes.append(TAILS_CUT)
        return view


def ggs_density(
    x: Any, family: str | None = None, *, par_labels: Labels = None, page: int = 1
) -> p9.ggplot:
    """The density of each parameter, by chain, or in an overlay by source. Counts are bars."""
    chosen = choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE)
    shapes = Shapes()
    for panel in chosen.panels():
        if view := shapes.view_of(panel):
            shapes.add_panel(_nonempty(_samples(panel, by_chain=not chosen.overlay)), view)
    return _draw(chosen, shapes, chosen.colour)


def ggs_compare_partial(
    x: Any,
    family: str | None = None,
    *,
    partial: float = 0.1,
    par_labels: Labels = None,
    page: int = 1,
) -> p9.ggplot:
    """The density of each whole chain against that of its last part. They should agree."""
    check_share("partial", partial)
    chosen = choose(x, family, par_labels)
    chains = sum(len(part.source.chains) for part in chosen.parts)
    chosen = chosen.page(page, max(style.PANELS_PER_PAGE // chains, 1))
    shapes = Shapes()
    for panel in chosen.panels():
        if view := shapes.view_of(panel):
            for series in panel:
                for samples in _whole_and_part(series, partial):
                    shapes.add_panel(samples, view)
    return _draw(chosen, shapes, "Draws", by="Panel", columns=chains if 1 < chains <= 8 else None)


def ggs_histogram(
    x: Any, family: str | None = None, *, bins: int = 30, par_labels: Labels = None, page: int = 1
) -> p9.ggplot:
    """A histogram of each parameter over all chains. In an overlay, heights are shares."""
    check_count("bins", bins)
    chosen = choose(x, family, par_labels).page(page, style.PANELS_PER_PAGE)
    return histograms(chosen, list(chosen.panels()), bins)


def histograms(chosen: Choice, panels: Sequence[Sequence[Series]], bins: int) -> p9.ggplot:
    shapes = Shapes()
    for panel in panels:
        if view := shapes.view_of(panel):
            samples = _nonempty(_samples(panel, by_chain=False))
            edges = smoothing.bin_edges(view, bins, whole=_is_discrete(samples))
            place = {"value": (edges[:-1] + edges[1:]) / 2, "left": edges[:-1], "right": edges[1:]}
            for draws, keys, _ in samples:
                count = np.histogram(draws, edges)[0]
                shapes.bars.append({**keys, **place, "count": count, "share": count / len(draws)})
    data = style.require_rows(chosen.frame(shapes.bars))
    height = "share" if chosen.overlay else "count"
    bars = p9.aes(xmin="left", xmax="right", ymin=0, ymax=height, fill="Model")
    return (
        style.faceted(chosen.noting(*shapes.notes), data, p9.aes(x="value"))
        + p9.geom_rect(bars, alpha=0.55 if chosen.overlay else 0.85, color="white", size=0.2)
        + style.colours_of(data, "Model", fill=True)
        + p9.labs(x="value", y=height)
    )


def _samples(panel: Sequence[Series], *, by_chain: bool) -> Iterator[Sample]:
    for series in panel:
        keys = {"Parameter": series.title, "Model": series.model}
        if by_chain:
            for chain, values in zip(series.source.chains, series.values, strict=True):
                yield Sample(drawable(values), keys | {"Chain": chain}, series)
        else:
            yield Sample(drawable(series.values), keys, series)


def _whole_and_part(series: Series, partial: float) -> Iterator[list[Sample]]:
    last = max(int(series.values.shape[1] * partial), 1)
    for chain, values in zip(series.source.chains, series.values, strict=True):
        title = ", ".join(filter(None, [series.title, series.model, f"chain {chain}"]))
        keys = {"Parameter": series.title, "Chain": chain, "Panel": title}
        parts = {"Whole chain": values, f"Last {100 * partial:g}%": values[-last:]}
        pair = (Sample(drawable(v), keys | {"Draws": name}, series) for name, v in parts.items())
        if samples := _nonempty(pair):
            yield samples


def _nonempty(samples: Iterator[Sample]) -> list[Sample]:
    return [sample for sample in samples if len(sample.draws)]


def _is_discrete(samples: Sequence[Sample]) -> bool:
    declared = all(sample.series.layout.discrete for sample in samples)
    return declared and smoothing.are_whole([sample.draws for sample in samples])


def _bounds(series: Series) -> Span:
    return Span(series.layout.lower, series.layout.upper)


def _draw(
    chosen: Choice, shapes: Shapes, colour: str, by: str = "Parameter", columns: int | None = None
) -> p9.ggplot:
    """Only `x` is mapped for the whole plot, so that a layer added later inherits nothing else."""
    kinds = {"curve": shapes.curves, "bar": shapes.bars, "pin": shapes.pins}
    pieces = [piece | {"shape": kind} for kind, group in kinds.items() for piece in group]
    data = style.require_rows(chosen.frame(pieces))
    for column in {colour, by} - {"Parameter", "Model", "Chain"}:
        data[column] = pd.Categorical(data[column], _levels(data, column))
    curves, bars, pins = (data[data["shape"] == kind] for kind in kinds)
    plot = style.faceted(
        chosen.noting(*shapes.notes), data, p9.aes("value"), by=by, columns=columns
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
    heights = ["density"] * bool(len(curves)) + ["probability"] * bool(len(bars) or not len(curves))
    return plot + style.colours_of(data, colour, fill=True) + p9.labs(y=" or ".join(heights))


def _levels(data: pd.DataFrame, column: str) -> list[str]:
    return list(dict.fromkeys(data.sort_values("Parameter", kind="stable")[column]))
