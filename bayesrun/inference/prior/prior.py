"""Running a model forwards: draws from its prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.analysis.checks import refuse_improper
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.given_values import Flat
from bayesrun.compiler.numeric.ancestral import draw_prior
from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.problem import Problem
from bayesrun.errors import BayesrunError, ModelError
from bayesrun.fit import Predictive
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.statements import Definition, Spec
from bayesrun.results.datatree import Groups, Labelled


def draws_and_seed(draws: int, seed: int | None) -> tuple[int, int]:
    """The number of draws, and a seed that is made up if none is given."""
    settings = Settings.checked(draws=draws, seed=seed).seeded()
    return settings.draws or 4000, settings.seed or 0


class ForwardModel:
    """A `problem` whose outcomes are set aside, to be drawn. `given` still has them."""

    def __init__(self, spec: Spec, data: Any, seed: int) -> None:
        self.given = self.problem = Problem.pose(spec, data, seed, need_outcomes=False)
        tricks, bound = self.given.observations.forms, self.given.bound
        self.constraints, self.tricks = tricks.constraints, tricks.tricks
        self.outcomes = [] if self.tricks else tricks.outcomes
        rivals = set(bound.names_with(Role.OBSERVED, Role.FORWARD)) - set(self.constraints)
        for statement in (each for each in spec.definitions if each.target.name in self.tricks):
            if len(rivals) > 1 or not tricks.reads_data(statement):  # it may be part of the prior
                raise trick_refusal(statement)
        aside = [name for name in bound.names_with(Role.OBSERVED) if name not in self.constraints]
        variables = (bound.variables[name] for name in aside)
        try:
            self.set({v.name: np.where(v.has(Role.OBSERVED), np.nan, v.value) for v in variables})
        except BayesrunError as error:
            raise ModelError(
                f"The model cannot be run forwards, as it needs the values of {listed(aside)} "
                f"before they are drawn:\n{error}\n"
                "Give sizes and statistics of the outcomes as data under names of their own."
            ) from None

    def set(self, cells: Flat) -> None:
        """Replace the data of these variables. NaN leaves a cell to be drawn."""
        if cells:
            bound = self.problem.bound
            shaped = {n: values.reshape(bound.variables[n].shape) for n, values in cells.items()}
            self.problem = replace(self.problem, bound=bind(bound.spec, {**bound.data, **shaped}))

    def sample(self, draws: int) -> Completion:
        """Draws of every variable that has no data."""
        bound, seed = self.problem.bound, self.problem.seed
        refuse_improper(bound.blocks_with(Role.FREE, Role.FORWARD), "there is nothing to draw from")
        return draw_prior(bound, self.constraints, draws, seed)


class Prior(Predictive):
    """Independent draws of every variable from the prior, as one chain, from `model.prior(data)`.

    Example:
        prior = model.prior(data, seed=1)
        prior.summary(), prior["y"], prior.predict(new_data)
    """

    arviz_group = "prior"

    def __init__(self, forward: ForwardModel, draws: int) -> None:
        problem, sample = forward.problem, forward.sample(draws)
        self.seed, self.outcomes = problem.seed, tuple(forward.outcomes)
        self.subject = forward.given
        wanted = {*problem.default_shown, *forward.given.default_shown} - set(forward.tricks)
        shown = [name for name in problem.bound.variables if name in wanted]
        self._constraints = [name for name in forward.constraints if name not in problem.internal]

        def fetch(name: str) -> Array:
            return sample(name).reshape(1, draws, *problem.layouts[name].shape)

        super().__init__(problem.layouts, shown, fetch, 1, draws, problem.bound.variables)

    def _arviz_groups(self) -> Groups:
        drawn = super()._arviz_groups()["prior"]
        outcomes = {name: Labelled(self[name], self.layouts[name].axes) for name in self.outcomes}
        others = {name: values for name, values in drawn.items() if name not in outcomes}
        return {"prior": others, "prior_predictive": outcomes}

    @property
    def heading(self) -> str:
        return f"The prior of {self.subject.name}: {self.draws:,} draws, seed {self.seed}"

    @property
    def notes(self) -> list[str]:
        """Which variables were taken as outcomes, and which as constraints."""
        kept = [f"Kept as constraints: {listed(self._constraints)}."] if self._constraints else []
        return [f"Drawn as outcomes: {listed(self.outcomes) or 'nothing'}.", *kept]


def prior(spec: Spec, data: Any, draws: int, seed: int | None) -> Prior:
    """The work of `Model.prior`."""
    draws, seed = draws_and_seed(draws, seed)
    return Prior(ForwardModel(spec, data, seed), draws)


def trick_refusal(statement: Definition) -> ModelError:
    """The error for a zeros or ones trick that would have to be drawn."""
    name = statement.target.name
    fault = f"{name} looks like the zeros or ones trick, whose density cannot be drawn from."
    cure = (
        f"If {name} is a plain outcome, give it as missing values. Otherwise write the density "
        "with ~, or sample a prior that uses the trick by fit() with the real outcomes left out."
    )
    return ModelError(statement.place.explain(fault, cure))
