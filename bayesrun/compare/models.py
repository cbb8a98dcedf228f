"""Several models of the same data, ranked by how well they predict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.special import softmax

from bayesrun.arrays import Array
from bayesrun.checks.criteria.comparing import CRITERIA, matched_observations, ranking
from bayesrun.checks.criteria.grouping import OutcomeNames, units_of
from bayesrun.compare.criteria import Criterion
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError
from bayesrun.fit import Posterior
from bayesrun.inputs.labels import listed
from bayesrun.results.display import Display, Displayed, frame_rows, warning_lines

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotnine import ggplot


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(Displayed):
    """The result of `compare_models`.

    Attributes:
        criterion: The method.
        table: A row for each model, the best first.
        criteria: Each model's own `Criterion`.
    """

    criterion: str
    table: DataFrame
    criteria: dict[str, Criterion]

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt any of the scores, each with its model's name."""
        return [f"{name}: {each}" for name, own in self.criteria.items() for each in own.warnings]

    def plot(self) -> ggplot:
        """Each model's elpd with its standard error, and that of its distance from the best.

        Example:
            compare_models({"line": line, "curve": curve}).plot()
        """
        from bayesrun.plots.criteria import comparison_plot

        return comparison_plot(self.table, self.criterion)

    def _display(self) -> Display:
        return Display("", frame_rows(self.table, 2), warning_lines(self.warnings))


def compare_models(
    fits: Mapping[str, Posterior],
    criterion: Literal["loo", "waic", "dic", "kfold"] = "loo",
    *,
    by: Any = None,
    outcome: OutcomeNames = None,
    **options: Any,
) -> ModelComparison:
    """Rank models of the same data by how well they would predict more, the best first.

    The table has `elpd, se, p`, the difference from the best with its error, and two weights.
    `weight` is each model's share in the mixture that predicts best (stacking), and `akaike` is
    proportional to exp(elpd).

    Args:
        fits: Two or more fits, by name.
        criterion: The method of each fit to call.
        by: The groups to leave out whole, as in `Fit.loo`.
        outcome: The outcome that the models share, if some have others.
        options: For `Fit.kfold`, such as `k=5`. Each model gets a folder of its own under `out`.

    Example:
        compare_models({"line": line, "curve": curve}, by="site").table
    """
    import pandas as pd

    _check(fits, method := str(criterion).lower())
    if method != "kfold" and options:
        raise ModelError(f'{listed(options)} is for criterion="kfold".\nLeave it out.')
    if method == "dic" and not (by is None and outcome is None):
        raise ModelError('DIC takes neither by= nor outcome=.\nUse criterion="loo".')
    problems = {name: fit.scored_problem for name, fit in fits.items() if fit.stan_data is None}
    orders = matched_observations(problems, outcome) if problems else {}
    if by is not None:
        _require_same_groups(problems, orders, by, outcome)
    found = {}
    for number, (name, fit) in enumerate(fits.items(), 1):
        own = {} if method == "dic" else {"by": by, "outcome": outcome, **options}
        if own.get("out") is not None:
            own["out"] = Path(own["out"]) / f"model-{number}"
        found[name] = getattr(fit, method)(**own)
    elpd = pd.DataFrame(_lined_up(found, orders if by is None else {}).T, columns=list(found))
    table = ranking(elpd, pd.DataFrame([{name: own.p for name, own in found.items()}]))
    found = {name: found[name] for name in table.index}
    table["weight"] = _stacking_weights(elpd[table.index].to_numpy().T)
    table["akaike"] = softmax(table["elpd_diff"].to_numpy())
    table["warning"] = [bool(own.warnings) for own in found.values()]
    return ModelComparison(method, table, found)


def _require_same_groups(
    problems: Mapping[str, Problem], orders: Mapping[str, Array], by: Any, outcome: OutcomeNames
) -> None:
    groups = {}
    for name, problem in problems.items():
        units = units_of(problem, by, outcome)
        groups[name] = np.array(units.labels)[units.of[units.of >= 0][orders[name]]]
    for first, second in pairwise(groups):
        if not np.array_equal(groups[first], groups[second]):
            raise DataError(
                f"{first} and {second} put the observations in different groups.\n"
                "Give by= a column that both were fitted with, or a label for each row."
            )


def _lined_up(found: Mapping[str, Criterion], orders: Mapping[str, Array]) -> Array:
    """Each model's elpd by unit: observations in the given orders, and groups by label."""
    columns = {name: own.pointwise["elpd"] for name, own in found.items()}
    for first, second in pairwise(columns):
        if len(columns[first]) != len(columns[second]):
            counts = f"{len(columns[first]):,} and {len(columns[second]):,}"
            raise DataError(
                f"{first} and {second} score {counts} units.\nFit them to the same data."
            )
    labels = next(iter(columns.values())).index
    return np.array(
        [
            own[labels]
            if found[name].by and set(own.index) == set(labels)
            else own.to_numpy()[orders.get(name, slice(None))]
            for name, own in columns.items()
        ]
    )


def _check(fits: Mapping[str, Posterior], criterion: str) -> None:
    named = isinstance(fits, Mapping) and all(isinstance(fit, Posterior) for fit in fits.values())
    if not named or len(fits) < 2:
        raise ModelError(
            "compare_models takes two or more fits, by name.\n"
            'Call it as compare_models({"line": first_fit, "curve": second_fit}).'
        )
    if criterion not in (known := (*CRITERIA, "kfold")):
        raise ModelError(f"There is no criterion {criterion!r}.\nChoose from {listed(known)}.")
    for name in (name for name, fit in fits.items() if not hasattr(fit, criterion)):
        raise ModelError(f"{name} cannot be refitted, as it is no fit.\nUse model.fit(data).")


def _stacking_weights(pointwise: Array) -> Array:
    """The mixture of models that predicts best (Yao, Vehtari, Simpson and Gelman, 2018)."""
    from scipy.optimize import minimize

    densities, count = np.exp(pointwise - pointwise.max(0)), len(pointwise)

    def loss(weights: Array) -> tuple[float, Array]:
        """Least where the weights are best and sum to 1, so that only bounds are needed."""
        mixed = weights @ densities
        return weights.sum() - np.log(mixed).mean(), 1 - (densities / mixed).mean(1)

    bounds = [(1e-12, None)] * count
    weights = minimize(loss, np.full(count, 1 / count), jac=True, bounds=bounds, tol=1e-12).x
    return weights / weights.sum()
