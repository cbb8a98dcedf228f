"""The one look of every plot: theme, palette, axes and figure size."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self

import pandas as pd
import plotnine as p9
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from bayesrun.errors import DataError
from bayesrun.plots.choice import Chosen

# Okabe and Ito's palette for colour-blind readers, with the faintest last.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
INK, GUIDE, SHADE = "#333333", "#777777", "#E4E8EC"
PANELS_PER_PAGE = 36
ROWS_PER_PAGE = 60
MAX_INCHES = 24  # plotnine refuses to save more than 25

type PanelScales = Literal["fixed", "free", "free_y"]


class Plot(p9.ggplot):
    """A ggplot that keeps its size when given a whole new theme, which would reset it."""

    fitted = p9.theme()

    def __iadd__(self, other: Any) -> Self:  # type: ignore[misc]
        for item in other if isinstance(other, Sequence) else [other]:
            with warnings.catch_warnings():  # the user's own scale replaces ours without a fuss
                warnings.filterwarnings("ignore", "(?s).*Scale for .* is already present")
                super().__iadd__(item)
            whole = isinstance(item, p9.theme) and item.complete
            if whole and item.getp("figure_size") == p9.options.figure_size:
                self.theme = self.theme + self.fitted
        return self


def literal(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def literals(texts: Iterable[object]) -> list[str]:
    return [literal(text) for text in texts]


def figure(
    data: pd.DataFrame,
    mapping: p9.aes,
    size: tuple[float, float],
    notes: Sequence[str] = (),
    **fitted: Any,
) -> p9.ggplot:
    """An empty plot. `size` is in inches, and `fitted` are theme settings that outlast a theme."""
    width = min(size[0], MAX_INCHES)
    lines = [line for note in notes for line in textwrap.wrap(note, int(width * 14))]
    plot = Plot(data, mapping)
    height = min(size[1] + 0.17 * len(lines), MAX_INCHES)
    plot.fitted = p9.theme(figure_size=(width, height), **fitted)
    plot += _theme()
    if lines:
        plot += p9.labs(caption=literal("\n".join(lines)))
    return plot


def _theme() -> p9.theme:
    return p9.theme_minimal(base_size=10) + p9.theme(
        text=p9.element_text(color=INK),
        axis_text=p9.element_text(size=8),
        strip_text=p9.element_text(size=9.5, weight="bold"),
        plot_caption=p9.element_text(size=8.5, color="#555555", ha="left"),
        plot_background=p9.element_rect(fill="white", color="white"),
        panel_grid_major=p9.element_line(color="#ECECEC", size=0.5),
        panel_grid_minor=p9.element_blank(),
        axis_ticks=p9.element_blank(),
        legend_position="top",
    )


def faceted(
    notes: Sequence[str],
    data: pd.DataFrame,
    mapping: p9.aes,
    *,
    scales: PanelScales = "free",
    by: str = "Parameter",
    columns: int | None = None,
) -> p9.ggplot:
    """A panel for each level of `by`, on a figure sized to hold them."""
    panels = len(data[by].cat.categories)
    columns = columns or (panels if panels <= 3 else math.ceil(math.sqrt(panels)))
    rows = math.ceil(panels / columns)
    width, height = {1: (5.6, 2.9), 2: (3.7, 2.4), 3: (3.0, 2.0)}.get(columns, (2.35, 1.55))
    height = min(height, 13 / rows)
    letters = int(width * 9.5)

    def title(text: str) -> str:
        return literal(textwrap.fill(text, letters, max_lines=3, placeholder="…"))

    size = (columns * width + 0.5, rows * height + 1.0)
    facet = p9.facet_wrap(by, ncol=columns, scales=scales, labeller=strip_titles(title), drop=False)
    plot = figure(data, mapping, size, notes, panel_spacing_y=0.13 / size[0])
    return plot + facet + numeric_axes()


def row_per_parameter(
    chosen: Chosen,
    data: pd.DataFrame,
    mapping: p9.aes,
    series: int,
    view: tuple[float, float] | None = None,
) -> p9.ggplot:
    """A row for each parameter, from the top down, at the position in column `row`.

    Sources that are overlaid sit side by side in their row. More than one of `series` leaves
    room for a legend, and `view` zooms in on a range of x.
    """
    count, sources = len(chosen.titles), len(chosen.parts)
    data = chosen.ordered(data)
    nudge = (data["Model"].cat.codes - (sources - 1) / 2) * min(0.3, 0.7 / sources)
    data = data.assign(row=count - data["Parameter"].cat.codes.astype(int) - nudge)
    labels = [shortened(title) for title in chosen.titles]
    pitch = (0.3 if count <= 15 else 0.17) * (1 + 0.3 * (sources - 1))
    size = (6 + 0.07 * max(map(len, labels)), 1.1 + 0.4 * (series > 1) + count * pitch)
    return (
        figure(data, mapping, size, chosen.notes)
        + p9.scale_y_continuous(
            breaks=range(count, 0, -1), labels=labels, minor_breaks=[], expand=(0, 0)
        )
        + p9.coord_cartesian(xlim=view, ylim=(0.4, count + 0.6))
        + p9.labs(y="")
    )


def shortened(title: str, letters: int = 48) -> str:
    """A title with its middle cut out if it is long, as `literal` text."""
    half = letters // 2
    return literal(title if len(title) <= letters else f"{title[:half]}…{title[1 - half :]}")


def numeric_axes() -> list[Any]:
    """Few ticks: they take most of the time of drawing a panel, and small panels crowd."""
    ticks: dict[str, Any] = {"breaks": _few_breaks, "minor_breaks": [], "labels": numbers}
    return [p9.scale_x_continuous(**ticks), p9.scale_y_continuous(**ticks)]


def _few_breaks(limits: tuple[float, float]) -> list[float]:
    return list(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(*limits))


def whole_breaks(limits: tuple[float, float]) -> list[float]:
    """Ticks at whole numbers."""
    return list(MaxNLocator(8, integer=True, min_n_ticks=1).tick_values(*limits))


def numbers(breaks: Iterable[float], least: int = 6) -> list[str]:
    """Numbers as labels, with `least` significant digits, or more if those look alike."""
    for digits in range(least, 18):
        labels = [f"{value + 0.0:.{digits}g}" for value in breaks]
        if len(set(labels)) == len(labels):
            break
    return labels


def colours(
    data: pd.DataFrame, column: str, aesthetics: Iterable[str] = ("color",), title: str = ""
) -> list[Any]:
    """PanelScales for the levels of a column, with a legend if there are a few."""
    levels = list(data[column].cat.categories)
    values = list(PALETTE[: len(levels)])
    if len(levels) > len(PALETTE):
        values = [to_hex(colormaps["viridis"](i / len(levels))) for i in range(len(levels))]
    settings: dict[str, Any] = {
        "values": dict(zip(levels, values, strict=True)),
        "name": title or (column if column == "Chain" else " "),
        "labels": literals,
        "guide": "legend" if 1 < len(levels) <= 16 else None,
    }
    return [getattr(p9, f"scale_{aesthetic}_manual")(**settings) for aesthetic in aesthetics]


def strip_titles(shown: Callable[[str], str] = literal) -> Any:
    """A facet's labeller. plotnine takes any function, though its annotations allow only names."""
    return p9.as_labeller(shown)


def require_rows(data: pd.DataFrame) -> pd.DataFrame:
    """The data, or an error if there is nothing to draw."""
    if data.empty:
        raise DataError(
            "There is nothing to plot: the draws are missing or infinite, or this plot needs "
            "them to vary and they are constant. The summary shows which."
        )
    return data
