"""The data beside what a model predicts, along a predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.checks.predict.conditional import (
    ConditionalDraws,
    FittedRows,
    category_chances,
    conditional,
)
from bayesrun.checks.predict.prediction_model import NewLevels
from bayesrun.errors import ModelError
from bayesrun.fit import Predictive
from bayesrun.options import check_fit, check_share, check_whole
from bayesrun.plots import style

MOST_POINTS = 3000  # of the data, that are drawn
_BINS = 10  # along a continuous predictor, in which the shares of a discrete outcome are counted
_MOST_LEVEL = 12  # categories whose names are not turned upright


def plot_predictions(
    fit: Predictive,
    x: str,
    by: str | None = None,
    *,
    outcome: str | None = None,
    at: Mapping[str, Any] | None = None,
    do: Mapping[str, Any] | None = None,
    new_levels: NewLevels = "average",
    prob: float = 0.95,
    lines: int = 0,
) -> p9.ggplot:
    """The data, the band of the expected outcome and the predictive band, against a predictor.

    Args:
        fit: A fit, a `quap` or prior draws.
        x: The predictor, continuous or categorical.
        by: Another predictor, which splits the plot. A continuous one is set at three quantiles.
        outcome: Which outcome, if the model has several.
        at: Values for other predictors. By default each is at its mean, or its commonest value.
        do: Nodes to fix by intervention, as in `predict`.
        new_levels: Predict for the "average" group, or for a "sample" of new groups.
        prob: The share of the draws that each band holds, with equal tails.
        lines: Draw this many curves of the expected outcome, in place of the bands.

    Example:
        br.plot_predictions(fit, "weight", by="sex")
    """
    check_share("prob", prob)
    check_whole("lines", lines or 1, 1, 10_000)
    check_fit("plot_predictions", fit, Predictive)
    fitted = FittedRows(fit, outcome)
    along, split = fitted.column(x), fitted.column(by) if by else None
    varied = {str(along.name): fitted.sweep(along)}
    if split is not None:
        if split.name == along.name:
            raise ModelError(f"x and by are both {x}.\nSplit by another predictor, or by none.")
        varied[str(split.name)] = fitted.levels(split)
    found = conditional(fitted, varied, at or {}, new_levels, do)
    discrete_x = fitted.is_categorical(along)
    data, grid = (_keys(table, varied, discrete_x) for table in (fitted.table, found.table))
    data = data.assign(y=fitted.values).dropna()
    has_shares = fitted.is_binary or fitted.is_choice
    if fitted.is_choice:
        categories = _categories(fitted, found)
        names = fitted.category_names(categories)
        chances = category_chances(found, fitted.name, categories)
        bands = _by_category([_bands(grid, own, None, prob) for own in chances], names)
        shares = [_shares(data.assign(y=data["y"] == k), discrete_x) for k in categories]
        data = _by_category(shares, names)
    else:
        bands = _bands(grid, found.expected, None if has_shares else found.predicted, prob)
        data = _shares(data, discrete_x) if has_shares else data
    colour = "category" if fitted.is_choice else "by"
    notes = [_legend(has_shares, discrete_x, prob, lines), _held(found, new_levels)]
    plot = style.figure(bands, p9.aes("x", color=colour, fill=colour), (6.8, 4.2), notes)
    if lines and not fitted.is_choice:
        curves = _curves(grid, found.expected, lines)
        plot += p9.geom_line(p9.aes(y="y", group="curve"), curves, alpha=0.3, size=0.5)
    else:
        plot += _band_layers(has_shares, discrete_x)
    plot += _data_layers(data, has_shares, discrete_x)
    if fitted.is_choice and split is not None:
        plot += p9.facet_wrap(
            "by", labeller=style.strip_titles(lambda v: style.literal(f"{by} = {v}"))
        )
    if discrete_x:
        crowded = len(varied[str(along.name)]) > _MOST_LEVEL
        plot += p9.scale_x_discrete(labels=style.literals)
        plot += p9.theme(axis_text_x=p9.element_text(rotation=90 * crowded))
    measure = "probability of " * has_shares + fitted.title + " (share of trials)" * fitted.is_share
    legend = style.literal(fitted.title if fitted.is_choice else by or " ")
    plot += style.colours(bands, colour, ["color", "fill"], legend)
    return plot + p9.labs(x=style.literal(along.name), y=style.literal(measure))


def _keys(table: pd.DataFrame, varied: Mapping[str, Array], discrete_x: bool) -> pd.DataFrame:
    """Each row's `x`, and its level of `by`: the nearest one, if that is a number."""
    (along, steps), *split = varied.items()
    x = as_levels(table[along], steps) if discrete_x else table[along].to_numpy()
    by = as_levels(table[split[0][0]], split[0][1]) if split else pd.Categorical([""] * len(table))
    return pd.DataFrame({"x": x, "by": by})


def as_levels(column: pd.Series, levels: Array) -> pd.Categorical:
    """A column as categories. A number goes to the nearest of the `levels`."""
    if column.dtype == "category":
        return pd.Categorical(column.astype(str), list(map(str, levels)))
    nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, column.to_numpy())
    labels = style.numbers(levels, least=3)
    return pd.Categorical.from_codes(np.where(column.isna(), -1, nearest), labels)


def _bands(
    grid: pd.DataFrame, expected: Array, predicted: Array | None, prob: float
) -> pd.DataFrame:
    """Rows that share `x` and `by` are averaged for the expected outcome, and pooled otherwise."""
    tails, rows = [(1 - prob) / 2, 0.5, (1 + prob) / 2], []
    for (x, by), at in grid.groupby(["x", "by"], observed=True).indices.items():
        lower, median, upper = np.nanquantile(expected[:, at].mean(1), tails)
        low, _, high = np.nanquantile(predicted[:, at], tails) if predicted is not None else tails
        rows.append((x, by, median, lower, upper, low, high))
    bands = pd.DataFrame(rows, columns=["x", "by", "median", "lower", "upper", "low", "high"])
    return style.require_rows(bands.astype(grid.dtypes.to_dict()))


def _curves(grid: pd.DataFrame, expected: Array, count: int) -> pd.DataFrame:
    chosen = expected[:: max(len(expected) // count, 1)][:count]
    curves = pd.concat(grid.assign(y=row, draw=number) for number, row in enumerate(chosen))
    curves = curves.groupby(["draw", "by", "x"], observed=True, as_index=False).mean()
    return curves.assign(curve=curves.groupby(["draw", "by"], observed=True).ngroup())


def _shares(data: pd.DataFrame, discrete_x: bool) -> pd.DataFrame:
    """The mean of a 0 or 1 outcome at each level of x, or in bins that are equally full."""
    few = discrete_x or data["x"].nunique() <= 2 * _BINS
    bins = data["x"] if few else pd.qcut(data["x"], _BINS, duplicates="drop")
    groups = data.groupby([bins.rename("bin"), "by"], observed=True)
    return groups.agg(x=("x", "first" if few else "mean"), y=("y", "mean")).reset_index()


def _categories(fitted: FittedRows, found: ConditionalDraws) -> list[int]:
    return list(range(1, int(np.nanmax([*fitted.values, np.nanmax(found.predicted)])) + 1))


def _by_category(frames: list[pd.DataFrame], names: list[str]) -> pd.DataFrame:
    joined = pd.concat(each.assign(category=name) for each, name in zip(frames, names, strict=True))
    return joined.astype({"category": pd.CategoricalDtype(names)})


def _data_layers(data: pd.DataFrame, has_shares: bool, discrete_x: bool) -> list[Any]:
    if data.empty:
        return []
    settings: dict[str, Any] = {"size": 2, "fill": "white", "stroke": 0.6}
    if not has_shares:
        data = data.sample(min(len(data), MOST_POINTS), random_state=0)
        settings = {"size": 1.6, "stroke": 0, "alpha": np.clip(12 / len(data) ** 0.5, 0.2, 0.7)}
    if discrete_x:
        jitter = 0 if has_shares else 0.2
        settings["position"] = p9.position_jitterdodge(jitter, 0, 0.6, random_state=0)
    return [p9.geom_point(p9.aes(y="y"), data, show_legend=False, **settings)]


def _band_layers(has_shares: bool, discrete_x: bool) -> list[Any]:
    outer, inner = p9.aes(ymin="low", ymax="high"), p9.aes(ymin="lower", ymax="upper")
    if discrete_x:
        dodge = p9.position_dodge(0.6)
        return [
            p9.geom_linerange(outer, position=dodge, size=0.5, color=style.INK),
            p9.geom_linerange(inner, position=dodge, size=1.8, color=style.INK),
            p9.geom_point(
                p9.aes(y="median"), position=dodge, color=style.INK, size=2.6, stroke=0.7
            ),
        ][has_shares:]
    return [
        p9.geom_ribbon(outer, alpha=0.13, color="none"),
        p9.geom_ribbon(inner, alpha=0.35, color="none"),
        p9.geom_line(p9.aes(y="median"), size=0.8),
    ][has_shares:]


def _legend(has_shares: bool, discrete_x: bool, prob: float, lines: int) -> str:
    points = "Open points are the observed shares." if has_shares else ""
    if lines:
        return f"Each line is one draw of the expected outcome. {points}"
    inner, outer = ("Thick bars", "thin ones") if discrete_x else ("Dark bands", "light ones")
    if has_shares:
        return f"{inner.split()[1].title()} hold {prob:.0%} of the draws. {points}"
    return (
        f"{inner} hold {prob:.0%} of the expected outcome, and {outer} {prob:.0%} of new outcomes."
    )


def _held(found: ConditionalDraws, new_levels: NewLevels) -> str:
    group = "the average" if new_levels == "average" else "a new"
    parts = [
        f"{group} {title}" if value is None else f"{title} = {_shown(value)}"
        for title, value in found.held.items()
    ]
    return f"For {', '.join(parts[:8])}{', ...' * (len(parts) > 8)}." if parts else ""


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
