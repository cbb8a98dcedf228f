"""Draws of the outcomes, for the fitted data or for new data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, get_args

from bayesrun.arrays import Array
from bayesrun.checks.derive import ModelDraws
from bayesrun.checks.predict.new_data import NewData
from bayesrun.checks.predict.plates import Plates
from bayesrun.checks.predict.prediction_model import NewLevels, PredictionModel
from bayesrun.checks.predict.scenario import Scenario
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.problem import Problem
from bayesrun.errors import ModelError, did_you_mean
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.options import check_choice, check_whole
from bayesrun.results.draws import Draws

if TYPE_CHECKING:
    from pandas import DataFrame

type Feedback = Literal["observed", "predicted"]


class Prediction(ModelDraws):
    """Draws of a model's `outcomes` and derived nodes, from `fit.predict()`.

    It has a fit's `[]`, `summary`, `tidy`, `derive` and plots, as well as `frame` and `expected`.

    Example:
        new = fit.predict({"weight": [40, 60]})
        new.frame("height"), new["height"].mean(axis=(0, 1))
    """

    arviz_group = "posterior_predictive"

    def __init__(self, model: PredictionModel) -> None:
        self.model, self.seed, bound = model, model.seed, model.bound
        self.outcomes = model.outcomes
        layouts = model.layouts()
        others = bound.names_with(Role.DERIVED, Role.FORWARD)
        hidden = {*model.problem.internal} | (bound.variables.keys() - layouts.keys())
        names = list(dict.fromkeys([*self.outcomes, *(n for n in others if n not in hidden)]))

        def fetch(name: str) -> Array:
            return model.values(name).reshape(*model.size, *layouts[name].shape)

        variables = {
            name: own
            for name, own in bound.variables.items()
            if name in layouts and name not in self.outcomes and own.shape == layouts[name].shape
        }
        super().__init__(layouts, names, fetch, *model.size, variables)

    def expected(self, outcome: str | None = None) -> Array:
        """Draws of an outcome's mean given the unknowns, as `(chain, draw, ...)`.

        Args:
            outcome: Which outcome, if the model has several.

        Example:
            fit.predict(new).expected().mean(axis=(0, 1))
        """
        name = self.outcome(outcome)
        return self.model.means(name).reshape(*self.model.size, *self.layouts[name].shape)

    def predictors(self, name: str | None = None) -> DataFrame:
        """A row for each element of a variable, with the labels and the data that go with it.

        Args:
            name: The variable. By default, the only outcome.

        Example:
            fit.predict().predictors("mu")
        """
        from bayesrun.checks.predict.tables import predictor_frame

        model = self.model
        return predictor_frame(
            model.new, self.outcomes, self.layouts, self._variable(name), model.data
        )

    def frame(
        self,
        name: str | None = None,
        prob: float = 0.95,
        interval: Literal["hdi", "eti"] = "hdi",
        *,
        draws: bool = False,
    ) -> DataFrame:
        """A row for each element of a variable: its predictors, then `mean, median, lower, upper`.

        Args:
            name: The variable. By default, the only outcome.
            prob: The share of the draws that the interval holds.
            interval: "hdi" for the shortest interval, or "eti" for equal tails.
            draws: Give a row for each draw instead, with `Chain`, `Iteration` and `value`.

        Example:
            fit.predict({"weight": [40, 50, 60]}).frame("mu")
        """
        from bayesrun.checks.predict.tables import with_draws, with_summary

        name = self._variable(name)
        table, layout = self.predictors(name), self.layouts[name]
        values = self[name].reshape(self.chains, self.draws, -1)[..., table.index.to_numpy()]
        if draws:
            return with_draws(table, values)
        return with_summary(table, values, prob, interval, layout.discrete)

    def outcome(self, name: str | None = None) -> str:
        """The name, once it is checked to be an outcome's. By default, that of the only outcome."""
        if not self.outcomes:
            raise ModelError(
                "The model has no outcome to draw.\nA zeros or ones trick cannot be drawn."
            )
        if name is None and len(self.outcomes) > 1:
            raise ModelError(
                f"The model's outcomes are {listed(self.outcomes)}.\n"
                f'Name one, as in outcome="{self.outcomes[-1]}".'
            )
        if name is not None and name not in self.outcomes:
            raise ModelError(f"{name} is not an outcome.\nChoose from {listed(self.outcomes)}.")
        return name or self.outcomes[0]

    def _variable(self, name: str | None) -> str:
        if name is None and len(self.outcomes) == 1:
            return self.outcomes[0]
        if str(name) not in self.layouts:
            fault = "Say which variable." if name is None else f"There is no variable {name!r}."
            cure = did_you_mean(str(name), self.layouts) or f"Choose from {listed(self.shown, 12)}."
            raise ModelError(f"{fault}\n{cure}")
        return str(name)

    @property
    def notes(self) -> list[str]:
        """What was drawn afresh for the new data, and what could not be predicted."""
        return list(self.model.notes)


def predict(
    problem: Problem,
    draws: Draws,
    seed: int,
    data: Any = None,
    new_levels: NewLevels = "error",
    do: Mapping[str, Any] | None = None,
    feedback: Feedback = "observed",
    most: int | None = None,
) -> Prediction:
    """Predictions from draws of a problem's posterior or prior, or from `most` of those draws."""
    check_choice("new_levels", new_levels, get_args(NewLevels.__value__))
    check_choice("feedback", feedback, get_args(Feedback.__value__))
    check_whole("seed", seed, 0)
    check_whole("draws", 1 if most is None else most)
    seen = problem.observations
    outcomes = tuple(name for name in seen.names or seen.outcomes if name not in seen.tricks)
    read = NameGraph(problem.spec.statements, sizes=False).children
    dropped = {n for n in problem.bound.names_with(Role.OBSERVED) if n not in (*outcomes, *read)}
    new = NewData(Plates(problem, {*outcomes, *dropped}), data, problem.dataset)
    scenario = Scenario(new, outcomes, do, run_forward=feedback == "predicted", dropped=dropped)
    return Prediction(PredictionModel(scenario, outcomes, draws, seed, new_levels, most))
