"""Posterior predictive checks: the observed outcome, or a statistic of it, against predictions."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.checks.predict.conditional import (
    FittedRows,
)
from bayesrun.compiler.analysis.variables import Role
from bayesrun.errors import DataError
from bayesrun.fit import Posterior, Predictive
from bayesrun.options import check_choice, check_fit
from bayesrun.plots import style
from bayesrun.plots.choice import ChosenSource, choose
from bayesrun.plots.curves import (
    AxisRange,
    are_whole,
    bin_edges,
    density_curve,
    drawable,
    is_point,
    shared_span,
    silverman,
)
from bayesrun.plots.density import histograms
from bayesrun.plots.predictions import as_levels
from bayesrun.results.cells import Cells, count_cells, split_element
from bayesrun.results.summary import share_reaching

_MOST_BARS, _MOST_COUNTS = 12, 60  # distinct values for bars, and bins of a rootogram
_CURVES = 50


def ggs_ppc(
    fit: Predictive,
    by: str | None = None,
    *,
    outcome: str | None = None,
    kind: Literal["density", "bars", "rootogram"] | None = None,
) -> p9.ggplot:
    """A predictive check: the observed outcome's distribution over those of predicted data sets.

    Args:
        fit: A fit, a `quap` or prior draws.
        by: A predictor, with a panel for each of its levels.
        outcome: Which outcome, if the model has several.
        kind: By default "density" for a continuous outcome, "bars" for one with few values, and
            "rootogram" for other counts.

    Example:
        br.ggs_ppc(fit, by="site")
    """
    check_fit("ggs_ppc", fit, Predictive)
    check_choice("kind", kind, ("density", "bars", "rootogram", None))
    fitted = FittedRows(fit, outcome)
    cells = fitted.table.index.to_numpy()
    observed, notes = _with_censored(fitted)
    if np.isnan(observed := observed[cells]).all():
        raise DataError(f"{fitted.title} has no observed values to check.\nGive them in the data.")
    draws = fit.predict(draws=_CURVES * (8 if fitted.law.discrete and len(cells) < 5000 else 1))
    predicted = draws[fitted.name].reshape(draws.chains * draws.draws, -1)[:, cells]
    panels = pd.Categorical([fitted.title] * len(cells))
    if by:
        panels = as_levels(column := fitted.column(by), fitted.levels(column))
        panels = panels.rename_categories(lambda level: f"{by} = {level}")
        if len(panels.categories) > style.PANELS_PER_PAGE:
            notes.append(f"The first {style.PANELS_PER_PAGE} of {len(panels.categories):,} panels.")
            panels = panels.set_categories(panels.categories[: style.PANELS_PER_PAGE])
    if kind is None and fitted.law.discrete:
        kind = "bars" if fitted.is_choice or np.nanmax(observed) < _MOST_BARS else "rootogram"
    kind = kind or "density"
    pieces = [
        (_densities if kind == "density" else _frequencies)(observed[rows], predicted[:, rows])
        for level in panels.categories
        for rows in [(panels == level) & ~np.isnan(observed)]
        if rows.any()
    ]
    seen = panels[~np.isnan(observed)].remove_unused_categories().categories
    data = pd.concat(each.assign(panel=name) for each, name in zip(pieces, seen, strict=True))
    data = style.require_rows(data.astype({"panel": pd.CategoricalDtype(seen)}))
    plot = _distribution_plot(data, kind, notes) + p9.labs(x=style.literal(fitted.title))
    if fitted.is_choice and kind == "bars" and len(codes := np.unique(data["value"])) <= _MOST_BARS:
        names = style.literals(fitted.category_names(codes))
        plot += p9.scale_x_continuous(breaks=list(codes), labels=names)
    return plot


def _with_censored(fitted: FittedRows) -> tuple[Array, list[str]]:
    """The outcome with censored values filled in, since the predictions have that tail too."""
    values = fitted.bound.variables[fitted.name].value.copy()
    censored = fitted.draws.problem.observations.censored
    hidden = [each.hidden.cells for each in censored if each.hidden.name == fitted.name]
    if not hidden or fitted.draws.arviz_group == "prior":
        return values, []
    cells = np.concatenate(hidden, axis=None)
    values[cells] = fitted.draws[fitted.name][0, -1].ravel()[cells]
    return values, ["Censored values are filled in from one posterior draw."]


def _densities(observed: Array, predicted: Array) -> pd.DataFrame:
    """A curve for each data set. The observed one is number 0."""
    sets = [drawable(values) for values in (observed, *predicted[:_CURVES])]
    view = shared_span([sets[0], np.sort(np.concatenate(sets[1:]))])
    whole = AxisRange(-np.inf, np.inf)
    lines = (
        (number, *density_curve(values, view, whole, silverman(values)))
        for number, values in enumerate(sets)
        if len(values) and not is_point(values)
    )
    frames = [pd.DataFrame({"set": n, "value": x, "density": y}) for n, x, y in lines]
    return pd.concat(frames or [pd.DataFrame()])


def _frequencies(observed: Array, predicted: Array) -> pd.DataFrame:
    """How often each value is observed, and the median and 95% interval of that in predictions."""
    low, high = np.nanquantile(predicted, [0.001, 0.999], method="nearest")
    reach = 2 * np.ptp(observed) + _MOST_BARS  # a vague prior must not squeeze the data to one bar
    view = AxisRange(
        np.clip(low, observed.min() - reach, observed.min()),
        np.clip(high, observed.max(), observed.max() + reach),
    )
    edges = bin_edges(view, _MOST_COUNTS, whole=are_whole([observed]))
    counts = [np.histogram(values, edges)[0] for values in predicted]
    lower, median, upper = np.quantile(counts, [0.025, 0.5, 0.975], axis=0)
    columns = {"value": (edges[1:] + edges[:-1]) / 2, "half": 0.45 * np.diff(edges)}
    columns |= {"count": np.histogram(observed, edges)[0]}
    return pd.DataFrame(columns | {"lower": lower, "median": median, "upper": upper})


def _distribution_plot(data: pd.DataFrame, kind: str, notes: list[str]) -> p9.ggplot:
    if kind == "density":
        legend = "The dark curve is the data. Each light one is a predicted data set."
        curve = p9.aes(y="density", group="set")
        layers: list[Any] = [
            p9.geom_line(curve, data[data["set"] > 0], color=style.PALETTE[4], alpha=0.3, size=0.4),
            p9.geom_line(curve, data[data["set"] == 0], color=style.INK, size=1),
        ]
    else:
        legend = (
            "Bars are the data. Points and lines are the median and 95% of predicted data sets."
        )
        bars = p9.aes(xmin="value - half", xmax="value + half", ymin=0, ymax="count")
        ranges = p9.aes(y="median", ymin="lower", ymax="upper")
        layers = [
            p9.geom_rect(bars, fill=style.PALETTE[4], alpha=0.6),
            p9.geom_pointrange(ranges, color=style.INK, size=0.4, fatten=2.5),
            p9.labs(y="count"),
            p9.scale_x_continuous(breaks=style.whole_breaks),
        ]
    if kind == "rootogram":
        layers += [p9.scale_y_sqrt(), p9.labs(y="count, on a square-root scale")]
    return style.faceted([legend, *notes], data, p9.aes("value"), by="panel") + layers


def ggs_ppmean(x: Any, outcome: Any, family: str | None = None, *, bins: int = 30) -> p9.ggplot:
    """The mean of each predicted data set, with a line at the mean of `outcome`.

    Args:
        x: Predictions, such as `fit.predict()`.
        outcome: The observed values.
        family: Which variable predicts the outcome, if several could.
        bins: The number of bins.

    Example:
        br.ggs_ppmean(fit.predict(), data["y"])
    """
    return _check_statistic(x, outcome, family, bins, "mean", lambda y: y.mean(axis=0))


def ggs_ppsd(x: Any, outcome: Any, family: str | None = None, *, bins: int = 30) -> p9.ggplot:
    """The standard deviation of each predicted data set, with a line at that of `outcome`.

    Args:
        x: Predictions, such as `fit.predict()`.
        outcome: The observed values.
        family: Which variable predicts the outcome, if several could.
        bins: The number of bins.

    Example:
        br.ggs_ppsd(fit.predict(), data["y"])
    """
    return _check_statistic(x, outcome, family, bins, "standard deviation", _sd)


def _check_statistic(
    x: Any,
    outcome: Any,
    family: str | None,
    bins: int,
    name: str,
    statistic: Callable[[Array], Array],
) -> p9.ggplot:
    """`statistic` reduces the first axis. Missing outcomes are left out on both sides."""
    observed = _read_outcome(outcome)
    known = ~np.isnan(observed)
    actual = float(statistic(observed[known]))
    if family is None:
        x = _as_predictions(x, observed.size)
    chosen, predicted, shares = choose(x, family, None), {}, []
    for part in (part for part in chosen.parts if part.titles):
        selection = _outcome_cells(part, family or getattr(outcome, "name", None), observed.size)
        with np.errstate(all="ignore"):
            values = predicted[part.model] = statistic(part.source.draws.read(selection)[known])
        unknown = np.isnan(values).any()
        share = "an unknown share" if unknown else f"{share_reaching(values, actual):.1%}"
        shares.append(f"{share} ({part.model})" if chosen.overlay else share)
    note = (
        f"The line is the observed {name}, {actual:.4g}. Predictions reach or pass it in "
        f"{', '.join(shares)} of the draws."
    )
    plot = statistic_plot(f"{name} of the outcome", predicted, actual, note, bins)
    return plot + p9.labs(x=f"predicted {name}")


def statistic_plot(
    title: str, predicted: Mapping[str, Array], observed: float, note: str, bins: int
) -> p9.ggplot:
    """Histograms of a statistic's (chain, draw) predictions, and a line at its observed value."""
    sources = {model: {title: values} for model, values in predicted.items()}
    return (
        histograms(choose(sources, None, None).noting(note), bins)
        + p9.geom_vline(xintercept=observed, color=style.INK, size=1)
        + p9.labs(x="predicted value")
    )


def _as_predictions(x: Any, size: int) -> Any:
    """A fit that draws no copy of its outcome is predicted from, lest `mu` be taken for one."""
    if isinstance(x, dict):
        return {name: _as_predictions(each, size) for name, each in x.items()}
    if not isinstance(x, Posterior) or x.stan_data is not None:
        return x
    drawn = (x.layouts[name] for name in (*x.problem.bound.names_with(Role.FORWARD), *x.derived))
    return x if any(layout.shown.sum() == size for layout in drawn) else x.predict()


def _sd(values: Array) -> Array:
    if len(values) < 2:
        raise DataError("A standard deviation needs at least two outcomes.")
    return values.std(axis=0, ddof=1)


def _read_outcome(outcome: Any) -> Array:
    try:
        observed = np.asarray(outcome, dtype=float).ravel()
    except (TypeError, ValueError):
        raise DataError('outcome must be the observed numbers, such as data["y"].') from None
    if np.isnan(observed).all() or np.isinf(observed).any():
        raise DataError("outcome must hold at least one number, and none that is infinite.")
    return observed


def _outcome_cells(part: ChosenSource, hint: object, size: int) -> list[Cells]:
    """The variable that predicts the outcome: the one named, or the only one that can."""
    variables: dict[str, list[Cells]] = {}
    for cells in part.selection:
        variables.setdefault(split_element(cells.layout.name)[0], []).append(cells)
    fitting = [name for name, cells in variables.items() if count_cells(cells) == size]
    if hint in fitting:
        return variables[str(hint)]
    fitting = [name for name in fitting if name in part.source.draws.outcomes] or fitting
    if len(fitting) == 1:
        return variables[fitting[0]]
    if fitting:
        raise DataError(
            f"The outcome could be any of {', '.join(fitting)}. Say which, as in "
            f'family="{fitting[-1]}".'
        )
    sizes = ", ".join(f"{name} has {count_cells(cells)}" for name, cells in variables.items())
    raise DataError(
        f"outcome has {size} values, but {sizes}. Pass predictions of the same observations, "
        "such as fit.predict()."
    )
