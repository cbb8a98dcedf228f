"""The ones trick for an inequality, `one ~ dbern(step(b - a))`, as a bound for Stan.

As written it is a wall in the density, which Stan's trajectories hit and report as divergences.
"""

from collections.abc import Iterator

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.bound import Bound
from bayesrun.analysis.values import Values
from bayesrun.analysis.variables import Role
from bayesrun.errors import ModelError
from bayesrun.rewrite.bounds import confine, limits_from_data, rebound
from bayesrun.rewrite.censoring import can_take
from bayesrun.rewrite.contract import Context, Rewrite
from bayesrun.rewrite.draft import Draft
from bayesrun.rewrite.inequalities import Limit, Solver
from bayesrun.rewrite.inline import Inliner
from bayesrun.rewrite.table import Table
from bayesrun.spec.expressions import Call, Expr, Number, Ref
from bayesrun.spec.statements import Stochastic


def lower_indicators(bound: Bound, context: Context) -> Rewrite | None:
    """What is no bound on single parameters stays a wall, which is still exact."""
    if context.backend != "stan":
        return None
    draft, limits = Draft(bound), list[Limit]()
    for block in bound.blocks_with(Role.OBSERVED):
        if _is_indicator(bound, block) and (found := _limits(bound, block)):
            draft.swap(block.statement)
            limits += found
    if not (names := list(dict.fromkeys(limit.name for limit in limits))):
        return None
    limits += [limit for limit in limits_from_data(bound) if limit.name in names]
    try:
        confine(draft, limits)
        return Rewrite(rebound(draft), f"Turned the constraints on {', '.join(names)} into bounds.")
    except ModelError:
        return None


def _is_indicator(bound: Bound, block: Block) -> bool:
    statement = block.statement
    return (
        isinstance(statement, Stochastic)
        and statement.law.name == "dbern"
        and not statement.law.truncated
        and len(bound.blocks_of(statement)) == 1
        and bool((bound.variables[block.name].value[block.cells] == 1).all())
        and Values(bound).is_whole(statement.law.args[0])
    )


def _limits(bound: Bound, block: Block) -> list[Limit] | None:
    values, solver, limits = Values(bound), Solver(bound), []
    tests = {n: v.has(Role.DERIVED) for n, v in bound.variables.items() if values.is_whole(Ref(n))}
    for table in Inliner(bound, tests).open(Table.of(block, *block.statement.inputs)):
        for pair in _pairs(*table.exprs):
            if not pair or any(table.scope.term(side).shape for side in pair):
                return None
            if (found := solver.limits(table.holding(*pair), high_first=True)) is None:
                return None
            limits += found
    return limits if all(can_take(bound, limit) for limit in limits) else None


def _pairs(test: Expr) -> Iterator[tuple[Expr, Expr] | None]:
    """The `(low, high)` that must all rise for the test to hold, and None for any other part."""
    match test:
        case Call("*" | "&&", (left, right)):
            yield from (*_pairs(left), *_pairs(right))
        case Call("step", (Call("-", (high, low)),)) | Call(">" | ">=", (high, low)):
            yield low, high
        case Call("<" | "<=", (low, high)):
            yield low, high
        case Call("step", (high,)):
            yield Number(0), high
        case Call("ifelse", (Call() as inner, Number(1), Number(0))):
            yield from _pairs(inner)
        case _:
            yield None
