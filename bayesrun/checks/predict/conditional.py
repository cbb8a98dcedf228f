"""Conditional predictions: an outcome along one or two predictors, the others held still."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesrun.arrays import Array
from bayesrun.checks.predict.prediction import Prediction
from bayesrun.checks.predict.prediction_model import NewLevels
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.variables import Role
from bayesrun.errors import ModelError, did_you_mean
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.expressions import Call, names_in, walk
from bayesrun.language.spec.name_graph import NameGraph

if TYPE_CHECKING:
    from bayesrun.fit import Predictive

POINTS = 50  # along a continuous predictor
_MOST_LEVELS = 6  # of a number that splits a plot; past this, three quantiles stand for it
_MOST_VALUES = 2_000_000  # draws times elements, where the fitted rows are predicted


class FittedRows:
    """An outcome's rows as they were fitted: `table` has their predictors, and `values` the data.

    A binomial count whose trials vary is given as a share, and `is_share` says so.
    """

    def __init__(self, draws: Predictive, outcome: str | None) -> None:
        self.draws, self.bound, once = draws, draws.problem.bound, draws.predict(draws=1)
        self.name, self.new = once.outcome(outcome), once.model.new
        self.outcomes, self.table = once.outcomes, once.predictors(self.name)
        laws = [b.law.distribution for b in self.bound.blocks if b.name == self.name and b.law]
        self.law = laws[0]
        trials = _trials(self.bound, self.name)[self.table.index]
        self.is_share = bool(np.ptp(trials)) if np.isfinite(trials).all() else False
        self.is_binary = self.law.name == "dbern" or (self.law.name == "dbin" and all(trials == 1))
        self.is_choice = self.law.name == "dcat" or self.law.name.startswith("dordered")
        values = self.bound.variables[self.name].value[self.table.index]
        self.values = values / np.maximum(trials, 1) if self.is_share else values

    @property
    def title(self) -> str:
        """What the data call the outcome."""
        return self.new.column(self.name)

    def category_names(self, codes: Iterable[float]) -> list[str]:
        """What the data call these values of the outcome."""
        levels = dict(enumerate(self.new.dataset.levels.get(self.name, ()), 1))
        return [str(levels.get(round(code), round(code))) for code in codes]

    def column(self, title: str) -> pd.Series:
        """A predictor, by its name in the data or in the model."""
        title = str(title)
        title = title if title in self.table else self.new.column(title)
        if title not in self.table:
            known = list(self.table)
            cure = did_you_mean(title, known) or f"Choose from {listed(known, 12)}."
            raise ModelError(f"{self.title} has no predictor {title!r}.\n{cure}")
        return self.table[title]

    def is_categorical(self, column: pd.Series) -> bool:
        """Whether a predictor is a factor, an id, or a number with at most two values."""
        ids = map(self.new.column, self.new.plates.ids)
        return column.dtype == "category" or column.name in ids or column.nunique() <= 2

    def levels(self, column: pd.Series) -> Array:
        """The values by which a predictor splits a plot."""
        if self.is_categorical(column) or column.nunique() <= _MOST_LEVELS:
            return np.asarray(column.dropna().sort_values().unique())
        return np.unique(np.nanquantile(column, [0.1, 0.5, 0.9], method="nearest"))

    def sweep(self, column: pd.Series) -> Array:
        """The values along which a predictor is followed."""
        if self.is_categorical(column):
            return self.levels(column)
        points = np.linspace(column.min(), column.max(), POINTS)
        return np.unique(points.round().astype(int)) if column.dtype.kind == "i" else points


@dataclass(frozen=True, eq=False)
class ConditionalDraws:
    """Predictions for each row of `table`, as (draws, rows).

    `held` has the value of each predictor that did not vary, or None for a new or average group.
    """

    prediction: Prediction
    table: pd.DataFrame
    expected: Array
    predicted: Array
    held: Mapping[str, Any]


def conditional(
    fitted: FittedRows,
    varied: Mapping[str, Array],
    at: Mapping[str, Any],
    new_levels: NewLevels,
    do: Mapping[str, Any] | None,
) -> ConditionalDraws:
    """Predict every combination of the varied columns' values, with the others `at` or typical."""
    if not isinstance(at, Mapping):
        raise ModelError(f'at is {at!r}.\nGive predictors and values, as in at={{"age": 30}}.')
    chosen = {str(fitted.column(title).name): value for title, value in at.items()}
    for title, value in chosen.items():
        column = fitted.table[title]
        if title in varied:
            raise ModelError(f"at holds {title} still, but the plot varies it.\nLeave it out.")
        if column.dtype == "category" and value not in (known := list(column.cat.categories)):
            raise ModelError(f"at sets {title} to {value!r}.\nChoose from {listed(known, 12)}.")
    grid = _PredictorGrid(fitted, varied, chosen)
    most = None if grid.data else max(_MOST_VALUES // len(fitted.table), 200)
    found = fitted.draws.predict(grid.data or None, new_levels=new_levels, do=do, draws=most)
    table, count = found.predictors(fitted.name), found.chains * found.draws
    trials = _trials(found.model.bound, fitted.name)[table.index] if fitted.is_share else 1
    expected, predicted = (
        values.reshape(count, -1)[:, table.index] / trials
        for values in (found.expected(fitted.name), found[fitted.name])
    )
    return ConditionalDraws(found, table, expected, predicted, grid.held)


class _PredictorGrid:
    """New data in which each varied column runs along its own plate, or they share one."""

    def __init__(
        self, fitted: FittedRows, varied: Mapping[str, Array], at: Mapping[str, Any]
    ) -> None:
        self.fitted, self.plates, self.at = fitted, fitted.new.plates, at
        self.held: dict[str, Any] = {}
        graph = NameGraph(self.plates.statements, sizes=False)
        # Another outcome that follows from a varied predictor is predicted, and so not held.
        moved = graph.downstream(n for n in graph.children if fitted.new.column(n) in varied)
        inputs = {
            name: titles
            for name in graph.upstream([fitted.name]) & fitted.new.dataset.values.keys()
            if (titles := self._titles(name)) and name != fitted.name
            if name not in moved or name not in fitted.outcomes or {*titles} & {*varied, *at}
        }
        own = self.plates.of(fitted.name)
        ids = {p: n for n in sorted(inputs) for p in self.plates.ids.get(n, ()) if p not in own}
        kept = {p for p, n in ids.items() if inputs[n][0] in {*varied, *at} or not self._drawn(p)}
        # An input of a group that is not a fitted one is given on that group's rows.
        homes = {
            name: [self._row_plate(p, ids) for p in self.plates.of(name) if p in own or p in ids]
            for name in inputs
            if self.plates.of(name)[0] not in kept and self.plates.of(name)[0] in {*own, *ids}
        }
        self.values: dict[str, Array] = {}
        lengths = dict.fromkeys((plate for home in homes.values() for plate in home), 1)
        along = {t: homes[n][-1] for n in homes for t in inputs[n] if t in varied}
        for plate in set(along.values()):
            titles = [title for title in along if along[title] == plate]
            crossed = pd.MultiIndex.from_product([varied[t] for t in titles], names=titles)
            lengths[plate] = len(crossed)
            self.values |= {title: np.asarray(crossed.get_level_values(title)) for title in titles}
        self.data: dict[str, Any] = {}
        for name, home in sorted(homes.items()) if along else ():
            shape, titles = [lengths[plate] for plate in home], inputs[name]
            if any(ids.get(plate) == name for plate in ids.keys() - kept):
                value = self._new_ids(titles[0], int(np.prod(shape))).reshape(shape)
            else:
                axes = [
                    [-1 if plate == along.get(t, home[-1]) else 1 for plate in home] for t in titles
                ]
                parts = (self._value(t).reshape(each) for t, each in zip(titles, axes, strict=True))
                value = np.stack([np.broadcast_to(part, shape) for part in parts], axis=-1)
                value = value[..., 0] if titles == [fitted.new.column(name)] else value
            self.data[fitted.new.column(name)] = value

    def _titles(self, name: str) -> list[str]:
        title = self.fitted.new.column(name)
        return [each for each in self.fitted.table if title in (each, each.partition("[")[0])]

    def _row_plate(self, plate: Any, ids: Mapping[Any, str]) -> Any:
        return self._row_plate(self.plates.of(ids[plate])[0], ids) if plate in ids else plate

    def _drawn(self, plate: Any) -> bool:
        """Whether a plate's effects come from a fitted population, which has an average member."""
        bound = self.fitted.bound
        unknown = set(bound.names_with(Role.FREE, Role.FORWARD, Role.DERIVED))
        products = [
            [unknown.intersection(names_in(side)) for side in part.args]
            for statement in bound.spec.statements
            for part in walk(*statement.inputs)
            if isinstance(part, Call) and part.function == "*"
        ]
        return all(
            block.reads or any(all(sides) and {block.name} in sides for sides in products)
            for block in bound.blocks_with(Role.FREE, Role.FORWARD)
            if plate in self.plates.of(block.name)
        )

    def _new_ids(self, title: str, count: int) -> Array:
        column, self.held[title] = self.fitted.table[title], None
        if column.dtype == "category":
            column = column.cat.categories
        if column.dtype.kind in "if":
            return column.max() + 1 + np.arange(count)
        return np.array([f"{title} (new, {number})" for number in range(count)])

    def _value(self, title: str) -> Array:
        if title in self.values:
            return self.values[title]
        column = self.fitted.table[title]
        for other in self.values if title not in self.at else ():
            groups = column.groupby(self.fitted.table[other], observed=True)
            is_id = self.fitted.is_categorical(self.fitted.table[other]) and groups.ngroups > 2
            if is_id and groups.nunique().max() == 1:  # as a tank has its own predator, or none
                return np.asarray(groups.first().loc[self.values[other]])
        if title in self.at:
            typical = self.at[title]
        elif self.fitted.is_categorical(column):
            typical = column.mode().iloc[0]
        else:
            typical = round(column.median()) if column.dtype.kind == "i" else column.mean()
            typical = typical * (abs(typical) > 1e-9 * column.std())  # centred, but for rounding
        self.held[title] = typical
        return np.array([typical])


def _trials(bound: BoundModel, name: str) -> Array:
    """Each cell's known number of binomial trials, or NaN."""
    trials = np.full(bound.variables[name].size, np.nan)
    for block in (b for b in bound.blocks if b.name == name and b.law):
        assert block.law
        if block.law.distribution.name in ("dbin", "dbetabin"):
            count = block.law.args[-1]
            trials[block.cells] = count.value if isinstance(count, Fixed) else np.nan
    return trials


def category_chances(found: ConditionalDraws, name: str, categories: Sequence[int]) -> Array:
    """Draws of each category's probability, as (category, draws, rows)."""
    model = found.prediction.model
    size = model.bound.variables[name].size
    chances = np.full((len(categories), len(found.expected), size), np.nan)
    for part, block, law in model.distributions(name):
        for chance, category in zip(chances, categories, strict=True):
            with np.errstate(all="ignore"):
                chance[part, block.cells] = np.exp(
                    law.log_density(np.full((1, 1), float(category)))
                )
    return chances[..., found.table.index]
