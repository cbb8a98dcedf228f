"""Draws of a posterior, as the evaluator takes them."""

from collections.abc import Iterable, Iterator, Mapping

from bayesrun.analysis.bound import Bound
from bayesrun.analysis.variables import Role, State
from bayesrun.arrays import Array
from bayesrun.numeric.evaluate import chunks, derive_needed, start_state
from bayesrun.results.draws import Draws
from bayesrun.spec.expressions import names_in
from bayesrun.spec.statements import Deterministic


def flat(draws: Draws, name: str) -> Array:
    """As (draws of all chains, cells)."""
    return draws[name].reshape(draws.chains * draws.draws, -1)


def free_values(bound: Bound, draws: Draws) -> dict[str, Array]:
    return {name: flat(draws, name) for name in bound.names_with(Role.FREE)}


def states(bound: Bound, values: Mapping[str, Array], count: int) -> Iterator[tuple[slice, State]]:
    """Chunk by chunk, which draws they are and all that the density needs of them."""
    for part in chunks(bound, count):
        chunk = {name: given[part] for name, given in values.items()}
        yield part, derive_needed(bound, start_state(bound, chunk, part.stop - part.start))


def through_formulas(definitions: Iterable[object], names: Iterable[str]) -> set[str]:
    """The names, and all that deterministic statements compute them from."""
    parents: dict[str, list[str]] = {}
    for statement in definitions:
        if isinstance(statement, Deterministic):
            parents.setdefault(statement.target.name, []).extend(names_in(statement.value))
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += parents.get(name, ())
    return found
