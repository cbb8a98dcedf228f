"""Predictions as tidy tables, beside the predictors that they were made for."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from bayesrun.arrays import Array
from bayesrun.checks.predict.new_data import NewData
from bayesrun.compiler.analysis.variables import Role
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.results.layout import Layout, axis_labels, decoded, unused_name
from bayesrun.results.summary import credible_interval

_RESULTS = ("mean", "median", "lower", "upper", "Chain", "Iteration", "value")


def predictor_frame(
    new: NewData,
    outcomes: Collection[str],
    layouts: Mapping[str, Layout],
    name: str,
    data: Mapping[str, Array],
) -> pd.DataFrame:
    """A row for each element that is defined, indexed by its flat position.

    The columns are the labels of its axes, the inputs that run along those axes, and the inputs
    of the groups that such an input points to. A matrix of predictors gives `x[1]`, `x[2]`, ...
    """
    layout, plates = layouts[name], new.plates
    if name not in new.fitted:  # made by derive, so it goes with a variable of the same axes
        like = (n for n in layouts if n in new.fitted and layouts[n].axes == layout.axes)
        name = next(like, name)
    has_gaps = name in new.fitted and new.fitted[name].has(Role.UNDEFINED).any()
    cells = np.flatnonzero(layout.shown | (not has_gaps))
    indices = np.unravel_index(cells, layout.shape) if layout.shape else ()
    places = plates.places(name, layout.shape, cells, data)
    above = NameGraph(plates.statements, sizes=False).upstream([name]) - {name}
    made = NameGraph(new.problem.spec.data_block, sizes=False).upstream(outcomes)
    left_out = (made - above) | {name, *new.problem.internal}
    columns: dict[str, object] = {}
    for other in (own for own in new.dataset.values if own in data and own not in left_out):
        values, axes = data[other], plates.of(other)
        spare = [at for at, plate in enumerate(axes) if plate not in places]
        if not axes or len(set(axes)) != values.ndim or spare not in ([], [len(axes) - 1 or -1]):
            continue
        lengths = zip(axes, values.shape, strict=True)
        if np.isnan(values).all() or any(np.any(places.get(p, 0) >= n) for p, n in lengths):
            continue
        title, levels = new.column(other), new.dataset.levels.get(other)
        picked = values[tuple(places.get(plate, slice(None)) for plate in axes)]
        if not spare:
            columns[title] = decoded(picked, levels)
            continue
        for at, label in enumerate(axis_labels(layouts[other].axes[-1], values.shape[-1])):
            columns[f"{title}[{label}]"] = decoded(picked[:, at], levels)
    labelled = {
        axis.name: decoded(index + 1.0, axis.labels)
        for axis, index in zip(layout.axes, indices, strict=True)
        if axis.name not in columns and (axis.labels or len(indices) > 1 or not columns)
    }
    named = {unused_name(title, _RESULTS): own for title, own in (labelled | columns).items()}
    return pd.DataFrame(named, index=cells)


def with_summary(
    table: pd.DataFrame, values: Array, prob: float, interval: str, discrete: bool
) -> pd.DataFrame:
    """The table with `mean, median, lower, upper` of `values`, which are (chain, draw, row)."""
    rows = np.ascontiguousarray(values.reshape(-1, len(table)).T)
    lower, upper = credible_interval(rows, prob, interval, discrete=discrete)
    table = table.reset_index(drop=True)
    return table.assign(mean=rows.mean(1), median=np.median(rows, axis=1), lower=lower, upper=upper)


def with_draws(table: pd.DataFrame, values: Array) -> pd.DataFrame:
    """The table with each row repeated for every draw, beside `Chain, Iteration, value`."""
    chains, draws, rows = values.shape
    return (
        table.take(np.repeat(np.arange(rows), chains * draws))
        .reset_index(drop=True)
        .assign(
            Chain=np.tile(np.repeat(np.arange(1, chains + 1), draws), rows),
            Iteration=np.tile(np.arange(1, draws + 1), rows * chains),
            value=np.moveaxis(values, -1, 0).ravel(),
        )
    )
