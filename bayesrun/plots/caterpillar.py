"""Medians and intervals of many parameters on one axis."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.errors import ModelError
from bayesrun.plots import style
from bayesrun.plots.choice import ParLabels, choose
from bayesrun.plots.curves import DRAWABLE, SPIKE_RATIO, VAGUE_RATIO
from bayesrun.results.cells import Family
from bayesrun.results.layout import Layout

COLUMNS = ["low", "Low", "median", "High", "high"]


def ggs_caterpillar(
    x: Any,
    family: Family = None,
    *,
    thick_ci: Sequence[float] = (0.05, 0.95),
    thin_ci: Sequence[float] = (0.025, 0.975),
    line: float | None = None,
    sort: bool = True,
    par_labels: ParLabels = None,
    page: int = 1,
) -> p9.ggplot:
    """Each parameter's median, with a thick and a thin interval.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        thick_ci: The quantiles at the ends of the thick line.
        thin_ci: The same for the thin line.
        line: A value to mark, such as 0.
        sort: False keeps the model's order.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_caterpillar(fit, family="theta")
    """
    thick, thin = _quantile_pair("thick_ci", thick_ci), _quantile_pair("thin_ci", thin_ci)
    if not isinstance(line, Real | None):
        raise ModelError(f"line is {line!r}, but must be a number to mark, such as 0.")
    levels = [thin[0], thick[0], 0.5, thick[1], thin[1]]
    chosen = choose(x, family, par_labels)
    quantile: Any = np.nanquantile if any(p.source.gaps for p in chosen.parts) else np.quantile

    def measure(block: Array, _: Layout) -> Sequence[Array]:
        rows = block.reshape(len(block), -1).clip(-DRAWABLE, DRAWABLE)
        return list(quantile(rows, levels, axis=1))

    table = chosen.table(COLUMNS, measure)
    chosen = chosen.page(page, style.ROWS_PER_PAGE, _by_median(table) if sort else None)
    table = chosen.ordered(table)
    defined = (table[COLUMNS].abs() < DRAWABLE).all(axis=1)
    if not defined.all():
        chosen = chosen.noting("Intervals that are undefined or infinite are left out.")
    table = style.require_rows(table[defined])
    view = _view_without_vague(table)
    chosen = chosen.noting("Wide intervals run on beyond the axis." if view else "")
    plot = style.row_per_parameter(chosen, table, p9.aes("median", "row"), len(chosen.parts), view)
    if line is not None:
        plot += p9.geom_vline(xintercept=line, color=style.GUIDE, linetype="dashed")
    inner, outer = (f"{100 * (high - low):g}%" for low, high in (thick, thin))
    return (
        plot
        + p9.geom_segment(p9.aes(x="low", xend="high", yend="row", color="Model"), size=0.45)
        + p9.geom_segment(p9.aes(x="Low", xend="High", yend="row", color="Model"), size=1.3)
        + p9.geom_point(p9.aes(color="Model"), fill="white", size=2, stroke=0.7)
        + style.colours(table, "Model")
        + p9.labs(x=f"median, with {inner} and {outer} intervals")
    )


def _quantile_pair(name: str, pair: Sequence[float]) -> Sequence[float]:
    are_numbers = np.shape(pair) == (2,) and np.asarray(pair).dtype.kind in "if"
    if not are_numbers or not 0 <= pair[0] < pair[1] <= 1:
        raise ModelError(f"{name} is {pair!r}, but must be two quantiles, such as (0.05, 0.95).")
    return pair


def _by_median(table: pd.DataFrame) -> list[str]:
    """Largest first, in the source with the narrowest interval: a prior's order is noise."""
    narrowest = table.iloc[np.argsort(table["high"] - table["low"], stable=True)]
    medians = narrowest.drop_duplicates("Parameter").sort_index()
    return list(medians.sort_values("median", ascending=False, kind="stable")["Parameter"])


def _view_without_vague(table: pd.DataFrame) -> tuple[float, float] | None:
    """The range to zoom in on, if far wider intervals from another source would swamp it."""
    widths = table["high"] - table["low"]
    # A vague gamma can be narrow too, but has its median pressed against its lower end.
    shaped = table["median"] - table["low"] > widths / SPIKE_RATIO
    least = widths.where(shaped).groupby(table["Parameter"], observed=True).transform("min")
    sharp = table[~(widths > VAGUE_RATIO * least)]
    low, high = sharp["low"].min(), sharp["high"].max()
    # An interval that lies wholly elsewhere keeps its nearer end in view.
    low, high = min(low, table["high"].min()), max(high, table["low"].max())
    if table["high"].max() - table["low"].min() <= 3 * (high - low):
        return None
    return low - (high - low) / 4, high + (high - low) / 4
