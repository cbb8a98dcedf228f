"""Posterior predictive checks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.states import flat
from bayesrun.compiler.analysis.variables import Role
from bayesrun.errors import ModelError
from bayesrun.fit import Posterior
from bayesrun.options import check_fit
from bayesrun.results.summary import share_reaching

if TYPE_CHECKING:
    from plotnine import ggplot

type Statistic = Callable[[Array], Any]

STATISTICS: dict[str, Statistic] = {
    "mean": np.mean,
    "sd": lambda values: np.std(values, ddof=1),
    "median": np.median,
    "min": np.min,
    "max": np.max,
}


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """The result of `predictive_check`.

    Attributes:
        title: The statistic and the outcome.
        predicted: The statistic of each predicted data set, as (chain, draw).
        observed: That of the data. If censored values were filled in, it has a value for each draw.
    """

    title: str
    predicted: Array
    observed: float | Array

    @property
    def p_value(self) -> float:
        """The share of predicted data sets whose statistic is at least the observed one."""
        return share_reaching(self.predicted, self.observed)

    def plot(self, bins: int = 30) -> ggplot:
        """A histogram of the predicted statistic, with a line at the observed one.

        Args:
            bins: The number of bins.

        Example:
            predictive_check(fit, "sd").plot()
        """
        from bayesrun.plots.ppc import statistic_plot

        observed = float(np.mean(self.observed))
        return statistic_plot(self.title, {"": self.predicted}, observed, str(self), bins)

    def __repr__(self) -> str:
        filled = ", with censored values filled in" if np.ndim(self.observed) else ""
        return (
            f"The observed {self.title} is {np.mean(self.observed):.4g}{filled}. Predictions reach "
            f"or pass it in {self.p_value:.1%} of the draws."
        )


def predictive_check(
    fit: Posterior, statistic: str | Statistic, outcome: str | None = None
) -> PredictiveCheck:
    """Set a statistic of the observed data against its values in data that the fit predicts.

    Args:
        fit: The result of `Model.fit` or `Model.quap`.
        statistic: "mean", "sd", "median", "min", "max", or a function from one data set to a
            number. It gets the outcome in its own shape or, if some is missing, as a vector.
        outcome: Which outcome, if the model has several.

    Example:
        predictive_check(fit, lambda y: (y == 0).mean()).p_value
    """
    check_fit("predictive_check", fit, Posterior)
    function, label = _statistic(statistic)
    predicted = fit.predict()
    name = predicted.outcome(outcome)
    variable = fit.problem.bound.variables[name]
    known = variable.has(Role.OBSERVED, Role.CONSTANT)
    kept = known.copy()
    for each in fit.problem.observations.censored:
        if each.hidden.name == name:
            kept[each.hidden.cells] = True
    shape = variable.shape if kept.all() else (-1,)

    def measure(data_sets: Array) -> Array:
        values = [np.asarray(function(row[kept].reshape(shape))) for row in data_sets]
        for wrong in (v for v in values if v.size != 1 or v.dtype.kind not in "biuf"):
            gives = f"{wrong.size} numbers" if wrong.size != 1 else repr(wrong.item())
            raise ModelError(f"The statistic gives {gives}.\nMake it give one number.")
        result = np.array([value.item() for value in values], float)
        if np.isnan(result).any():
            raise ModelError(
                f"The {label} of {name} is not a number for some data sets.\n"
                "Use a statistic that is defined for every data set that the model can make."
            )
        return result

    by_chain = (fit.chains, fit.draws)
    observed: float | Array = (
        float(measure(variable.value[None])[0])
        if (kept == known).all()
        else measure(flat(fit, name)).reshape(by_chain)
    )
    replicated = measure(flat(predicted, name)).reshape(by_chain)
    return PredictiveCheck(f"{label} of {name}", replicated, observed)


def _statistic(given: str | Statistic) -> tuple[Statistic, str]:
    if callable(given):
        name = getattr(given, "__name__", "")
        return given, name if name.isidentifier() else "statistic"
    if not isinstance(given, str) or given not in STATISTICS:
        raise ModelError(
            f"There is no statistic {given!r}.\n"
            f"Choose from {', '.join(STATISTICS)}, or pass a function of the outcome's values."
        )
    return STATISTICS[given], given
