"""Turn censoring, rounding and inequalities into probabilities or bounds.

As written each is a wall in the density, which Stan's trajectories hit and report as divergences.
A censored or rounded value that nothing else reads is integrated out, and drawn afterwards:

    t[i] ~ dexp(r)                       t[i] ~ dexp(r) T(c[i], )     # not sampled by Stan
    over[i] ~ dinterval(t[i], c[i])  ->  target += log P(t[i] > c[i])

Any other gets the limits as bounds, without renormalising (see `bounds.py`). So does the subject of
a ones trick:

    b ~ dnorm(0, 1)                      raw ~ dflat();  b <- a + exp(raw)
    one ~ dbern(step(b - a))         ->  target += log density of b + raw

A statement that gives no limit on a single unknown is left as it is.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.censoring import find_censored, is_record, record_ends
from bayesrun.compiler.analysis.dependence import upstream_totals
from bayesrun.compiler.analysis.terms import Fixed, Read
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import derived, factor, flat_prior
from bayesrun.compiler.passes.inline import Inliner
from bayesrun.compiler.passes.lowering.bounds import can_take, truncated, with_limits
from bayesrun.compiler.passes.lowering.limits import Limit, Solver, known_rows, limited_rows
from bayesrun.compiler.passes.lowering.masses import floor
from bayesrun.compiler.passes.lowering.truncation import drop_infinite_bounds
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.passes.table import Table, log_density_of
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, call, names_in
from bayesrun.language.spec.statements import Factor, Statement, Stochastic, names_read


def lower_censoring(bound: BoundModel, context: Context) -> Rewrite | None:
    if not any(map(is_record, bound.spec.statements)):
        return None
    finite = drop_infinite_bounds(bound, context)
    model = _with_scalar_subjects(finite.model if finite else bound)
    draft, integrable = Draft(model), _integrable_cells(model)
    limits: list[Limit] = []
    for statement in filter(is_record, model.spec.statements):
        limits += _lowered(draft, statement, integrable)
    if draft.statements == list(bound.spec.statements):
        return None

    def integrate(block: Block, rows: Array) -> tuple[list[Statement], Array]:
        alone = rows & integrable[block.name][block.cells.ravel()]
        return list(_integrated(draft, block, np.flatnonzero(alone), limits)), rows & ~alone

    subjects = ", ".join(dict.fromkeys(limit.name for limit in limits)) or "the data"
    note = f"Turned the limits on {subjects} into probabilities or bounds."
    return Rewrite(with_limits(draft, limits, integrate), note)


def _with_scalar_subjects(bound: BoundModel) -> BoundModel:
    """A censored multivariate normal or t as flat cells and a factor, so each can have bounds."""
    draft, censors = Draft(bound), filter(is_record, bound.spec.statements)
    censored = {name for statement in censors for name in names_read(statement)}
    for statement in bound.spec.statements:
        blocks = [block for block in bound.blocks_of(statement) if block.role == Role.FREE]
        if not blocks or blocks[0].name not in censored or not isinstance(statement, Stochastic):
            continue
        if statement.law.name in ("dmnorm", "dmnorm.vcov", "dmt"):
            flat = flat_prior(draft, statement, [block.cells for block in blocks])
            draft.swap(statement, flat, factor(statement, log_density_of(statement)))
    return prune(draft.bind()) if draft.changed else bound


def _integrable_cells(bound: BoundModel) -> dict[str, Array]:
    """Masks of the cells to integrate out: only their record reads them, and they have a cdf."""
    readers = upstream_totals(bound, {b: np.ones(len(b)) for b in bound.blocks}, through=[])
    integrable = {name: np.zeros(variable.size, bool) for name, variable in bound.variables.items()}
    records = [block for block in bound.blocks_with(Role.OBSERVED) if is_record(block.statement)]
    for each in find_censored(bound, records)[0]:
        hidden = each.hidden
        if hidden.law and hidden.law.distribution.log_cdf:
            integrable[hidden.name][hidden.cells] = readers[hidden.name][hidden.cells] == 1
    return integrable


def _lowered(draft: Draft, statement: Statement, integrable: dict[str, Array]) -> list[Limit]:
    """Remove a record from the draft and return its limits. Without limits, it stays."""
    assert isinstance(statement, Stochastic)
    bound, law = draft.bound, statement.law
    blocks = bound.blocks_of(statement)
    if blocks[0].role == Role.FREE:
        draft.keep_shape(statement.target.name)
        exact = derived(statement, statement.target, Call(law.name, law.args))
        draft.swap(statement, exact, *_rising(statement, blocks))
        return []
    solver, pairs = Solver(bound), (pair for block in blocks for pair in _inequalities(block))
    found = [solver.limits(table, high_first=high) for table, high in pairs]
    limits = [limit for some in found for limit in some or ()]
    tails = integrable if law.name == "dinterval" else None
    if None in found or not all(can_take(bound, limit, tails) for limit in limits):
        return []
    draft.swap(statement, *_rising(statement, blocks))
    return limits


def _inequalities(record: Block) -> Iterator[tuple[Table, bool]]:
    """Tables of pairs `(low, high)`, and whether the censored value is the high one."""
    for end, is_lower in zip(record_ends(record), (True, False), strict=True):
        table = Table.of(record, record.statement.inputs[0], end.cuts)
        settled = known_rows(table, table.exprs[0]) & known_rows(table, table.exprs[1])
        if len(rows := np.flatnonzero(~settled & (end.positions >= 0))):
            subject, cuts = table.exprs
            part, cut = _cut(table.take(rows), cuts, end.positions[rows])
            yield part.with_exprs(*((cut, subject) if is_lower else (subject, cut))), is_lower


def _cut(table: Table, cuts: Expr, positions: Array) -> tuple[Table, Expr]:
    """In each row, the cut point at a position."""
    term, rows = table.scope.term(cuts), np.arange(len(table))
    if not term.shape:
        return table, cuts

    def picked(per_row: Array) -> Array:
        return per_row.reshape(len(per_row), -1)[rows % len(per_row), positions]

    if isinstance(term, Fixed):
        return table.with_column("cut", picked(term.value))
    if isinstance(term, Read) and not term.picks:
        return table.with_cells(term.name, picked(term.cells))
    table, chooser = table.with_column("cut", np.eye(max(term.shape))[positions])
    return table, call("inprod", chooser, cuts)


def _rising(statement: Stochastic, blocks: list[Block]) -> Iterator[Factor]:
    """A factor that keeps unknown cut points in order, even around intervals with no data."""
    cuts = statement.law.args[1]
    terms = (block.law.args[1] for block in blocks if block.law)
    if any(not isinstance(term, Fixed) and max(term.shape, default=1) > 1 for term in terms):
        varies = any(loop.counter in names_in(cuts) for loop in statement.loops)
        in_order = call("log", call("min", call("==", call("sort", cuts), cuts)))
        yield Factor(in_order, loops=statement.loops if varies else (), place=statement.place)


def _integrated(
    draft: Draft, block: Block, rows: Array, limits: list[Limit]
) -> Iterator[Statement]:
    assert block.law
    for group in limited_rows(draft, block, rows, limits) if len(rows) else ():
        if block.law.distribution.discrete:  # A count on a cut belongs to the interval below.
            group = replace(group, lowers=[floor(end) + 1 for end in group.lowers])
        yield from truncated(block, group)


def lower_indicators(bound: BoundModel, context: Context) -> Rewrite | None:
    """A test that does not bound single parameters is left as it is, which is still exact."""
    draft, limits = Draft(bound), list[Limit]()
    for block in bound.blocks_with(Role.OBSERVED):
        if _is_indicator(bound, block) and (found := _indicator_limits(bound, block)):
            draft.swap(block.statement)
            limits += found
    if not (names := list(dict.fromkeys(limit.name for limit in limits))):
        return None
    note = f"Turned the constraints on {', '.join(names)} into bounds."
    try:
        return Rewrite(with_limits(draft, limits), note)
    except ModelError:
        return None


def _is_indicator(bound: BoundModel, block: Block) -> bool:
    statement = block.statement
    return (
        isinstance(statement, Stochastic)
        and statement.law.name == "dbern"
        and not statement.law.truncated
        and len(bound.blocks_of(statement)) == 1
        and bool((bound.variables[block.name].value[block.cells] == 1).all())
        and ValueRanges(bound).is_whole(statement.law.args[0])
    )


def _indicator_limits(bound: BoundModel, block: Block) -> list[Limit] | None:
    values, solver, limits = ValueRanges(bound), Solver(bound), []
    tests = {n: v.has(Role.DERIVED) for n, v in bound.variables.items() if values.is_whole(Ref(n))}
    for table in Inliner(bound, tests).open(Table.of(block, *block.statement.inputs)):
        for pair in _pairs(*table.exprs):
            if not pair or any(table.scope.term(side).shape for side in pair):
                return None
            if (found := solver.limits(table.with_exprs(*pair), high_first=True)) is None:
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
