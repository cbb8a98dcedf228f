"""Small conversions of draws that the checks share."""

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.problem import Problem
from bayesrun.results.draws import Draws
from bayesrun.results.layout import Layout

DEVIANCE = Layout("deviance", np.ones((), bool), np.zeros((), bool), ())


def flat(draws: Draws, name: str) -> Array:
    """A variable's draws with the chains end to end, as (draws, cells)."""
    return draws[name].reshape(draws.chains * draws.draws, -1)


def free_values(bound: BoundModel, draws: Draws) -> dict[str, Array]:
    """The `flat` draws of every parameter, which is how the evaluator takes them."""
    return {name: flat(draws, name) for name in bound.names_with(Role.FREE)}


def deviance(problem: Problem, draws: Draws) -> Array:
    """As JAGS defines it: -2 times the log density of every observed node, given all the rest."""
    total = log_density(problem.bound, free_values(problem.bound, draws), (Role.OBSERVED,))
    return np.resize(-2 * total, (draws.chains, draws.draws))


def unconverged(draws: Draws) -> list[str]:
    """The warning for a figure that comes from an unconverged fit, or no warning."""
    sound = getattr(draws, "converged", True)
    return [] if sound else ["The fit has not converged, so this figure cannot be trusted."]
