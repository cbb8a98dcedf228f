"""Draws of a posterior, as the evaluator takes them."""

from bayesrun.analysis.bound import Bound
from bayesrun.analysis.variables import Role
from bayesrun.arrays import Array
from bayesrun.results.draws import Draws


def flat(draws: Draws, name: str) -> Array:
    """As (draws of all chains, cells)."""
    return draws[name].reshape(draws.chains * draws.draws, -1)


def free_values(bound: Bound, draws: Draws) -> dict[str, Array]:
    return {name: flat(draws, name) for name in bound.names_with(Role.FREE)}
