"""Marginalize a change point in a long series, without listing every row for every value.

    y[t] ~ dpois(ifelse(t < change, a, b))   ->   log_sum_exp(prior + totals before + totals after)

Each row has one term before the change and one after. So the sum for each value of the change
point is a running total of the one kind plus a running total of the other.
"""

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.inline import Inliner
from bayesrun.compiler.passes.marginalize.discrete.cases import constant_terms, install_terms
from bayesrun.compiler.passes.marginalize.discrete.groups import is_discrete_unknown
from bayesrun.compiler.passes.marginalize.discrete.unknowns import (
    MOST_CASES,
    dependent_cells,
    reads_any,
)
from bayesrun.compiler.passes.table import Table, log_density_of
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    Number,
    Ref,
    Span,
    call,
    children,
    names_in,
    ref,
)
from bayesrun.language.spec.statements import Deterministic, Factor, Loop, Stochastic

# Rows times values. Below this the general sum is planned quickly, and its gradient costs less.
FEWEST_CASES = 2_000_000
_COMPARISONS = ("<", "<=", ">", ">=", "step")


def sum_out_change_point(bound: BoundModel, context: Context) -> Rewrite | None:
    discrete = list(filter(is_discrete_unknown, bound.blocks))
    if len(discrete) != 1:
        return None
    (change,) = discrete
    if (prior := _prior(bound, change)) is None:
        return None
    values, log_prior = prior
    tables, statements = _tables(bound, change)
    if len(values) <= 2 or sum(map(len, tables)) * len(values) < FEWEST_CASES:
        return None
    switches = [_switches(table, Ref(change.name), values) for table in tables]
    if any(switch is None for switch in switches):
        return None
    ends = (_given(table, Ref(change.name), value) for table in tables for value in values[[0, -1]])
    if any(np.isneginf(constant_terms(table.settled())).any() for table in ends):
        return None  # the general sum drops impossible cases, which would spoil the gradient

    draft, name, place = Draft(bound), change.name, change.statement.place
    for statement in statements:
        draft.swap(statement)
    at, total, pick = (Ref(draft.fresh(hint)) for hint in ("at", f"{name}_total", f"{name}_pick"))
    summand: Expr = ref(draft.add_data(f"{name}_log_prior", log_prior), at)
    for table, switch in zip(tables, switches, strict=True):
        assert switch is not None
        order = np.argsort(switch, kind="stable")
        changed = np.searchsorted(switch[order], np.arange(len(values)), side="right")
        sides = (values[-1], order, changed), (values[0], order[::-1], len(table) - changed)
        for value, rows, count in sides:
            running = _running_total(draft, _given(table.take(rows), Ref(name), value), name)
            summand += ref(running, ref(draft.add_data(f"{running}_at", count + 1), at))
    every = Loop(at.name, Span(Number(1), Ref(draft.add_data(f"{name}_count", len(values)))))
    assert isinstance(change.statement, Stochastic)
    draft.swap(
        change.statement,
        Deterministic(ref(total.name, at), summand, loops=(every,), place=place),
        Factor(call("log_sum_exp", total), place=place),
        Stochastic(pick, Law("dcat", (call("exp", total - call("max", total)),)), place=place),
        Deterministic(Ref(name), ref(draft.add_data(f"{name}_values", values), pick), place=place),
    )
    return Rewrite(draft.bind(), f"Summed out {name}, to be drawn exactly afterwards.")


def _prior(bound: BoundModel, change: Block) -> tuple[Array, Array] | None:
    """The values of a scalar with a fixed, finite prior, and their log probabilities."""
    law = change.law
    if not law or bound.variables[change.name].shape or change.statement.loops:
        return None
    if not all(isinstance(part, Fixed) for part in law.parts):
        return None
    given = law.evaluate(State(bound.variables))
    lower, upper = (float(np.ravel(end)[0]) for end in given.support)
    if not upper - lower < MOST_CASES:
        return None
    values = np.arange(np.ceil(lower), np.floor(upper) + 1)
    log_prior = given.log_density(values[None])[0]
    return values[np.isfinite(log_prior)], log_prior[np.isfinite(log_prior)]


def _tables(bound: BoundModel, change: Block) -> tuple[list[Table], list[Stochastic]]:
    """The densities that depend on the change point: none, unless all are of observations."""
    dependent = dependent_cells(bound, [change])
    inliner = Inliner(bound, {n: cells for n, cells in dependent.items() if n != change.name})
    tables: list[Table] = []
    statements = []
    for statement in bound.spec.statements:
        blocks = bound.blocks_of(statement)
        reads = (reads_any(block, dependent).any() for block in blocks)
        if isinstance(statement, Deterministic) or not any(reads):
            continue
        if not isinstance(statement, Stochastic) or blocks[0].role != Role.OBSERVED:
            return [], []
        statements.append(statement)
        for block in blocks:
            tables += inliner.open(Table.of(block, log_density_of(statement)))
    return ([], []) if any(map(inliner.remaining, tables)) else (tables, statements)


def _given(table: Table, change: Ref, values: Array | float) -> Table:
    table, column = table.with_column(change.name, np.atleast_1d(values))
    return table.replacing(change, column)


def _switches(table: Table, change: Ref, values: Array) -> Array | None:
    """For each row, the position of the first value at which its term is that of the last."""
    tests = _tests(table.exprs[0], change)
    if tests is None or not all(_flips_once(table, test, change, values) for test in tests):
        return None
    switch = np.zeros(len(table), np.intp)
    for test in tests:
        own = _first_like_the_last(table.with_exprs(test), change, values)
        if ((switch > 0) & (own > 0) & (switch != own)).any():
            return None
        switch = np.maximum(switch, own)
    return switch


def _tests(expr: Expr, change: Ref) -> list[Call] | None:
    """The comparisons that mention the change point, or None if anything else does."""
    if change.name not in names_in(expr):
        return []
    if isinstance(expr, Call) and expr.function in _COMPARISONS:
        return [expr]
    if isinstance(expr, Ref) and expr.name == change.name:
        return None
    found = [_tests(child, change) for child in children(expr)]
    return None if None in found else [test for tests in found for test in tests or ()]


def _flips_once(table: Table, test: Call, change: Ref, values: Array) -> bool:
    """Whether it compares data with a monotone function of the change point alone."""
    trial = _given(table.with_exprs(test), change, values[0])
    if not trial.is_settled(trial.exprs[0]) or trial.values(trial.exprs[0]).ndim > 1:
        return False
    part: Expr = test
    while part is test or table.varies(part):
        if not isinstance(part, Call) or part.function not in (test.function, "+", "-", "neg"):
            return False
        if part is not test and part.function in _COMPARISONS:
            return False
        moving = [arg for arg in part.args if change.name in names_in(arg)]
        if len(moving) != 1:
            return False
        (part,) = moving
    along = _given(Table.blank(table.scope, len(values)).with_exprs(part), change, values)
    steps = np.diff(along.values(along.exprs[0]))
    return bool((steps >= 0).all() or (steps <= 0).all())


def _first_like_the_last(table: Table, change: Ref, values: Array) -> Array:
    def outcome(positions: Array) -> Array:
        trial = _given(table, change, values[positions])
        return trial.values(trial.exprs[0])

    low, high = np.zeros(len(table), np.intp), np.full(len(table), len(values) - 1)
    last = outcome(high)
    while (low < high).any():
        middle = (low + high) // 2
        same = outcome(middle) == last
        low, high = np.where(same, low, middle + 1), np.where(same, middle, high)
    return low


def _running_total(draft: Draft, table: Table, hint: str) -> str:
    """A new vector that holds the sums of the table's first 0, 1, 2, ... terms."""
    terms = install_terms(draft, table.settled(), f"{hint}_terms")
    name, total = draft.fresh(f"{hint}_sums"), call("cumulative_sum", call("c", 0, terms))
    draft.statements.append(Deterministic(Ref(name), total, place=table.scope.place))
    return name
