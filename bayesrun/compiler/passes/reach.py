"""What several passes ask about a prior: its form, the rows that read it, and a point to try."""

from collections.abc import Iterable, Mapping

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import SEVERAL, downstream
from bayesrun.compiler.analysis.terms import Fixed, Read, Term
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.start import Start, starting_values
from bayesrun.errors import BayesrunError
from bayesrun.language.spec.statements import Stochastic


def priors(bound: BoundModel, *laws: str) -> list[Stochastic]:
    """The statements that give free cells of one shape one of the laws, not truncated."""
    return [
        statement
        for statement in bound.spec.statements
        if isinstance(statement, Stochastic)
        and statement.law.name in laws
        and not statement.law.truncated
        and [block.role for block in bound.blocks_of(statement)] == [Role.FREE]
    ]


def some_start(bound: BoundModel) -> Start | None:
    """Always the same point; or None, for a model that only the user's starting values suit."""
    try:
        return starting_values(bound, [{}], (0,))[0]
    except BayesrunError:
        return None


def copies(state: State, draws: int) -> State:
    """A state of one draw, repeated."""
    copied = State(state.variables, draws)
    copied.update({name: np.repeat(values, draws, axis=0) for name, values in state.items()})
    return copied


def children(bound: BoundModel, parent: Block) -> dict[Block, Array]:
    """The density's blocks that depend on the parent's cells, with the source of each row."""
    return downstream(bound, [parent]).readers(bound.blocks_with(Role.FREE, Role.OBSERVED))


def are_apart(parent: Block, readers: Mapping[Block, Array]) -> bool:
    """Whether no term of the density depends on two of the parent's rows."""
    return parent not in readers and not any((rows == SEVERAL).any() for rows in readers.values())


def sets_a_bound(readers: Iterable[Block]) -> bool:
    """Whether a child limits the parent's range, which Stan can follow only for a parameter."""
    laws = [reader.law for reader in readers if reader.law]
    return any(
        law.distribution.observable
        or law.distribution.orderings
        or (law.distribution.name in ("dunif", "dpar") and not _are_fixed(law.args))
        or not _are_fixed(law.parts[len(law.args) :])
        for law in laws
    )


def jags_can_follow_spread(bound: BoundModel, layer: Block) -> bool:
    """Whether JAGS still finds a normal layer's small spreads once the layer is not centred.

    They lie far out on the scale of a precision, and only a plain gamma is moved to a better one.
    """
    precision = layer.terms[1]
    if not isinstance(precision, Read):
        return True
    return all(
        law.distribution.name == "dgamma" and not law.truncated and _are_fixed(law.args)
        for block in bound.blocks_with(Role.FREE)
        if (law := block.law) and block.name == precision.name
    )


def _are_fixed(terms: Iterable[Term]) -> bool:
    return all(isinstance(term, Fixed) for term in terms)
