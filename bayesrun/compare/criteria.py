"""LOO, WAIC and DIC: estimates of how well a model would predict new observations."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.criteria.grouping import Units, units_of
from bayesrun.checks.criteria.pointwise import Likelihood, Pointwise
from bayesrun.checks.criteria.psis import in_batches, leave_out, log_mean
from bayesrun.checks.states import free_values
from bayesrun.compiler.problem import Problem
from bayesrun.errors import ModelError
from bayesrun.results.display import Display, Displayed, counted, warning_lines
from bayesrun.results.draws import Draws

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotnine import ggplot

LEAST_DRAWS = 100
_WAIC_VARIANCE = 0.4  # Vehtari, Gelman and Gabry (2017)


@dataclass(frozen=True, eq=False, repr=False)
class Criterion(Displayed):
    """A model's predictive score, from `fit.loo()`, `waic()`, `dic()` or `kfold()`.

    Attributes:
        name: The method.
        pointwise: A row for each unit, with its `elpd` and `p`, and from `loo` its `pareto_k`.
        warnings: Reasons to doubt the score.
        by: What the units are groups of, or "" if they are single observations.
        notes: What one unit is.
        pareto_limit: The largest Pareto k that can be trusted.

    Example:
        loo = fit.loo()
        loo.elpd, loo.se, loo.pointwise.nlargest(3, "pareto_k")
    """

    name: str
    pointwise: DataFrame
    warnings: list[str]
    by: str = ""
    notes: list[str] = field(default_factory=list)
    pareto_limit: float = math.nan

    @property
    def elpd(self) -> float:
        """The expected log predictive density, summed over the units. Higher is better."""
        return float(self.pointwise["elpd"].to_numpy().sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`, from its spread over the units."""
        return float(self.pointwise["elpd"].std() * math.sqrt(len(self.pointwise)))

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p"].to_numpy().sum())

    @property
    def deviance(self) -> float:
        """The criterion on the scale on which lower is better: LOOIC, WAIC or DIC."""
        return -2 * self.elpd

    def plot(self) -> ggplot:
        """Each unit's Pareto k, with the names of those that are too high. Only `loo` has them.

        Example:
            fit.loo().plot()
        """
        if "pareto_k" not in self.pointwise:
            raise ModelError(f"{self.name.upper()} has no Pareto k to plot.\nUse fit.loo().plot().")
        from bayesrun.plots.criteria import pareto_plot

        return pareto_plot(self.pointwise, self.pareto_limit)

    def _figures(self) -> str:
        spread = "" if math.isnan(self.se) else f" (se {self.se:.2f})"
        return f"elpd {self.elpd:.2f}{spread}, p {self.p:z.2f}"

    def _display(self) -> Display:
        heading = f"{self.name.upper()} of {_counted(len(self.pointwise), self.by)}"
        remarks = [*self.notes, *warning_lines(self.warnings)]
        return Display(f"{heading}: {self._figures()}", remarks=remarks)


class Dic(Criterion):
    """The result of `fit.dic()`: a `Criterion` with the figures that BUGS reports."""

    @property
    def dic(self) -> float:
        """The mean deviance plus `p`. Lower is better."""
        return self.deviance

    @property
    def mean_deviance(self) -> float:
        """The posterior mean of -2 times the log likelihood."""
        return self.deviance - self.p

    def _figures(self) -> str:
        usual = f"DIC {self.dic:.2f}, mean deviance {self.mean_deviance:.2f}"
        return f"{usual}, {super()._figures()}"


def loo(given: Pointwise) -> Criterion:
    """Leave-one-out cross-validation, by Pareto-smoothed importance sampling."""
    elpd, p, shape = leave_out(_checked(given))
    limit = min(0.7, 1 - 1 / math.log10(given.values[0].size))
    doubts = naming_units(
        given.units,
        np.where(shape > limit, shape, 0),
        f"LOO is unreliable for {{}}, whose Pareto k is above {limit:.2g}. Each moves the "
        "posterior too much to be left out by reweighting, so elpd is probably too high. "
        "kfold() refits without them instead. Look for outliers, too"
        + ("." if given.units.by else ", or pass by= if each row has an effect of its own."),
    )
    result = as_criterion(Criterion, "loo", given, doubts, elpd=elpd, p=p, pareto_k=shape)
    return replace(result, pareto_limit=limit)


def waic(given: Pointwise) -> Criterion:
    """Watanabe's criterion, with the variance of each unit's log density as its penalty."""
    fitted, p = in_batches(
        lambda block: (log_mean(block), block.var(axis=(1, 2), ddof=1)), _checked(given)
    )
    doubts = naming_units(
        given.units,
        np.where(p > _WAIC_VARIANCE, p, 0),
        f"WAIC is unreliable for {{}}, whose log likelihood has a variance above "
        f"{_WAIC_VARIANCE}. Use loo().",
    )
    return as_criterion(Criterion, "waic", given, doubts, elpd=fitted - p, p=p)


def dic(problem: Problem, draws: Draws) -> Dic:
    """With Spiegelhalter's pD, or with half the deviance's variance where that has no meaning."""
    units, values, doubts = units_of(problem), free_values(problem.bound, draws), []
    likelihood = Likelihood(problem, values, units, private=True)
    given = likelihood.pointwise(draws)
    pointwise = _checked(given).reshape(len(units), -1)
    centre = {name: own.mean(0, keepdims=True) for name, own in values.items()}
    mean = pointwise.mean(1)
    p = 2 * (likelihood.at(centre, 1)[:, 0] - mean)
    summed = sum(map(len, likelihood.summed))
    latent = problem.observations.latent
    discrete = summed < sum(len(b) for b in latent if b.law and b.law.distribution.discrete)
    if discrete or not -1e-6 <= p.sum() < math.inf:
        total = pointwise.sum(0)
        p = 2 * pointwise @ (total - total.mean()) / (len(total) - 1)
        reason = "some parameters are discrete" if discrete else "the posterior mean fits badly"
        doubts.append(f"p is half the variance of the deviance, because {reason}. Prefer loo().")
    return as_criterion(Dic, "dic", given, doubts, elpd=mean - p / 2, p=p)


def _checked(given: Pointwise) -> Array:
    if (total := given.values[0].size) < LEAST_DRAWS:
        raise ModelError(
            f"A criterion needs at least {LEAST_DRAWS} draws, and there are {total}.\nDraw more."
        )
    broken = ~np.isfinite(given.values.sum(axis=(1, 2)))
    if broken.any():
        raise ModelError(
            f"The log likelihood of {given.units.labels[int(np.argmax(broken))]} is infinite in "
            "some draws.\nIf they come from quap, its normal reaches impossible values: use fit."
        )
    return given.values


def as_criterion[T: Criterion](
    kind: type[T], name: str, given: Pointwise, doubts: list[str], **columns: Array
) -> T:
    """The result, with `columns` as its pointwise table and `doubts` after other warnings."""
    import pandas as pd

    units = given.units
    table = pd.DataFrame(columns, index=pd.Index(units.names, name=units.by or "Observation"))
    if not units.by and list(units.labels) != list(units.names):
        table["label"] = list(units.labels)
    return kind(name, table, [*given.warnings, *doubts], units.by, given.notes)


def naming_units(units: Units, badness: Array, message: str) -> list[str]:
    """The message with the worst units in its `{}`, or no message if no `badness` is above 0."""
    if not (count := np.count_nonzero(badness)):
        return []
    worst = [units.labels[at] for at in np.argsort(-badness, kind="stable")[: min(count, 5)]]
    listed = ", ".join(worst) + (", ..." if count > len(worst) else "")
    return [message.format(f"{count:,} of {_counted(len(units), units.by)} ({listed})")]


def _counted(count: int, by: str) -> str:
    return f"{counted(count, 'group')} by {by}" if by else counted(count, "observation")
