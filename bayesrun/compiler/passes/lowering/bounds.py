"""Turn limits on parameters into bounds, since Stan samples well only if none can be crossed.

An observation bounds the parameters that its support depends on:

    b ~ dexp(1); y[i] ~ dunif(0, b)   ->   b ~ dexp(1) T(max(y), );  target += log P(b > max(y))

A bound that Stan cannot declare is kept by a change of variables, with its Jacobian:

    a[2] ~ dnorm(0, 1) T(a[1], )      ->   raw ~ dflat();  a[2] <- a[1] + exp(raw)
                                           target += log density of a[2] + raw
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.terms import Read
from bayesrun.compiler.analysis.value_ranges import support_ends
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.passes.contract import Context, Rewrite, refusal
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.lowering.limits import (
    Limit,
    LimitedRows,
    Solver,
    fixed_limit,
    limited_rows,
    tightest,
)
from bayesrun.compiler.passes.lowering.masses import log_mass
from bayesrun.compiler.passes.lowering.simplexes import uneven_simplexes
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.passes.table import Table
from bayesrun.errors import BayesrunError
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    LogDensity,
    Number,
    Ref,
    call,
    names_in,
)
from bayesrun.language.spec.statements import Deterministic, Factor, Statement, Stochastic

_PLAIN = ("+", "-", "*", "/", "neg", "pow", "exp", "log", "sqrt", "abs", "max", "min")

# Given a free block and a mask of its rows: statements for some, and the mask of those left.
type Treatment = Callable[[Block, Array], tuple[list[Statement], Array]]


def lower_bounds(bound: BoundModel, context: Context) -> Rewrite | None:
    model = uneven_simplexes(bound)
    limits = _limits_from_data(model)
    while _confine(draft := Draft(model), limits):  # What it makes derived may bound others.
        model, limits = prune(_bind_or_refuse(draft)), []
    if model is bound:
        return None
    changed = {b.name for b in bound.blocks_with(Role.FREE) if not model.blocks_of(b.statement)}
    return Rewrite(model, f"Kept {', '.join(sorted(changed))} within bounds by construction.")


def with_limits(draft: Draft, limits: list[Limit], first: Treatment | None = None) -> BoundModel:
    """The draft with these limits as bounds, and with any others on the same variables."""
    names = {limit.name for limit in limits}
    limits += [limit for limit in _limits_from_data(draft.bound) if limit.name in names]
    implied = [each for upper in (False, True) for each in _implied(draft.bound, limits, upper)]
    _confine(draft, [*limits, *implied], first)
    return _bind_or_refuse(draft)


def can_take(bound: BoundModel, limit: Limit, integrable: dict[str, Array] | None = None) -> bool:
    """Whether the limit can become a bound. A count's can only if it is integrated out."""
    for block in bound.blocks_with(Role.FREE):
        if block.law and block.name == limit.name:
            row, cells = block.law.distribution, np.intersect1d(block.cells, limit.cells)
            counted = integrable is not None and integrable[block.name][cells].all()
            jumps = row.discrete or row.observable or row.name == "dpick"
            if len(cells) and (row.rank or (jumps and not counted)):
                return False
    return True


def _bind_or_refuse(draft: Draft) -> BoundModel:
    """Bind the draft. It can fail only if the new bounds form a cycle, which Stan refuses."""
    try:
        return draft.bind()
    except BayesrunError:
        old = {id(statement) for statement in draft.bound.spec.statements}
        place = next(s.place for s in draft.statements if id(s) not in old)
        raise refusal(place, "its bounds depend in turn on the value that they bound") from None


def _limits_from_data(bound: BoundModel) -> list[Limit]:
    """The fixed limits that observations put on parameters, as `y ~ dunif(0, b)` does on `b`."""
    limits, solver = [], Solver(bound)
    for block in bound.blocks_with(Role.OBSERVED):
        for value, law in _densities(block):
            lowers, uppers = support_ends(law)
            pairs = [*((end, value) for end in lowers), *((value, end) for end in uppers)]
            if orderings := DISTRIBUTIONS[law.name].orderings:
                pairs += orderings(value, *law.args)
            for pair in pairs:
                table = Table.of(block, *pair)
                low, high = map(table.is_settled, table.exprs)
                if low != high and not any(isinstance(side, Number) for side in pair):
                    limits += solver.limits(table, high_first=low) or []
    return [limit for limit in limits if limit.table.is_settled(limit.table.exprs[0])]


def _implied(bound: BoundModel, limits: Sequence[Limit], upper: bool) -> Iterator[Limit]:
    """Fixed limits that follow from an order: `a < b` and `b < 1` give `a < 1`.

    Without it `a` could pass 1, and leave `b` no room.
    """
    reads = ((each, each.table.scope.term(each.table.exprs[0])) for each in limits)
    links = [
        (limit, read.name, np.broadcast_to(read.cells.ravel(), len(limit.cells)))
        for limit, read in reads
        if limit.upper != upper and isinstance(read, Read) and not read.picks
    ]
    if not links:
        return
    sign, state = 1 if upper else -1, State(bound.variables)
    own = {name: np.full(variable.size, np.inf) for name, variable in bound.variables.items()}
    for block in bound.blocks_with(Role.FREE):
        if block.law and not block.law.distribution.rank:
            end = sign * block.law.evaluate(state).support[upper]
            np.fmin.at(own[block.name], block.cells, end.ravel())
    for limit in (limit for limit in limits if limit.upper == upper):
        end = sign * limit.table.known_values(limit.table.exprs[0])
        np.fmin.at(own[limit.name], limit.cells, end.ravel())
    ends, changed = {name: values.copy() for name, values in own.items()}, True
    while changed:
        changed = False
        for limit, name, cells in links:
            changed |= bool((ends[limit.name][limit.cells] < ends[name][cells]).any())
            np.minimum.at(ends[name], cells, ends[limit.name][limit.cells])
    for block in bound.blocks_with(Role.FREE):
        if block.law and not (block.law.distribution.rank or block.law.distribution.discrete):
            cells = block.cells[ends[block.name][block.cells] < own[block.name][block.cells]]
            if len(cells):
                yield fixed_limit(block, cells, upper, sign * ends[block.name][cells])


def _densities(block: Block) -> Iterator[tuple[Expr, Law]]:
    match block.statement:
        case Stochastic(value, law) | Factor(LogDensity(value, law)):
            yield value, law
        case Factor(Call("*", (weight, LogDensity(value, law)))):
            table = Table.of(block, weight)
            if table.is_settled(table.exprs[0]) and (table.values(table.exprs[0]) > 0).all():
                yield value, law


def _confine(draft: Draft, limits: Sequence[Limit], first: Treatment | None = None) -> bool:
    """Rewrite the free rows that have limits or awkward bounds, and say if there were any."""
    bound, changed = draft.bound, False
    for statement in bound.spec.statements:
        blocks = [block for block in bound.blocks_of(statement) if block.role == Role.FREE]
        made: list[Statement] = []
        untouched = {}
        for block in blocks:
            rows = _rows_to_confine(block, limits, awkward=first is None)
            untouched[block] = ~rows
            if first and rows.any():
                treated, rows = first(block, rows)
                made += treated
            if rows.any():
                groups = limited_rows(draft, block, np.flatnonzero(rows), limits)
                made += [new for group in groups for new in _confined(draft, block, group, limits)]
        if made:
            made += draft.where(statement, untouched, f"{blocks[0].name}_unbounded")
            draft.swap(statement, *made)
            changed = True
    return changed


def _rows_to_confine(block: Block, limits: Sequence[Limit], awkward: bool) -> Array:
    assert block.law and isinstance(block.statement, Stochastic)
    if block.law.distribution.rank:
        return np.zeros(len(block), bool)
    if awkward and not block.law.distribution.discrete:
        table = Table(block.scope, ())
        ends = filter(None, tightest(*support_ends(block.statement.law)))
        if not all(is_declarable(end, block.scope, table.is_settled) for end in ends):
            return np.ones(len(block), bool)
    cells = [limit.cells for limit in limits if limit.name == block.name]
    return np.isin(block.cells.ravel(), np.concatenate([[], *cells]))


def _confined(
    draft: Draft, block: Block, rows: LimitedRows, limits: Sequence[Limit]
) -> Iterator[Statement]:
    assert block.law
    loops, place = rows.loops, block.statement.place
    if _is_plain_prior(block, limits):
        yield from truncated(block, rows)
        return
    lower, upper = tightest(*support_ends(rows.law_within()))
    raw = Ref(draft.fresh(f"{block.name}_raw"), tuple(Ref(loop.counter) for loop in rows.loops))
    if lower and upper:
        law, value = Law("dunif", (Number(0), Number(1))), lower + (upper - lower) * raw
        jacobian: Expr = call("log", upper - lower)
    elif lower or upper:
        law, jacobian, distance = Law("dflat", ()), raw, call("exp", raw)
        value = lower + distance if lower else (upper or raw) - distance
    else:
        yield Stochastic(rows.target, rows.law, loops=loops, place=place)
        return
    yield Stochastic(raw, law, loops=loops, place=place)
    yield Deterministic(rows.target, value, loops=loops, place=place)
    yield Factor(LogDensity(rows.target, rows.law) + jacobian, loops=loops, place=place)


def _is_plain_prior(block: Block, limits: Sequence[Limit]) -> bool:
    """Whether the data settle the law and its limits, so that a truncation costs nothing."""
    assert block.law
    own = (limit.table for limit in limits if limit.name == block.name)
    settled = all(table.is_settled(table.exprs[0]) for table in own)
    return settled and not block.reads and block.law.distribution.log_cdf is not None


def truncated(block: Block, rows: LimitedRows) -> Iterator[Statement]:
    """The law truncated to the limits, and a factor that undoes the renormalising."""
    place, within = block.statement.place, rows.law_within()
    share = log_mass(within) - log_mass(rows.law) if rows.law.truncated else log_mass(within)
    yield Stochastic(rows.target, within, loops=rows.loops, place=place)
    yield Factor(share, loops=rows.loops, place=place)


def is_declarable(end: Expr, scope: Scope, is_fixed: Callable[[Expr], bool]) -> bool:
    """Whether a bound is data, or the same arithmetic on scalar parameters in every row."""

    def is_plain(expr: Expr) -> bool:
        match expr:
            case Call(function, args) if function in _PLAIN:
                return all(map(is_plain, args))
            case Ref(name, ()) if scope.variables[name].role.tolist() == [Role.FREE]:
                return not scope.variables[name].shape
        return is_fixed(expr)

    if scope.counters.keys() & names_in(end):
        return is_fixed(end)
    return is_plain(end)
