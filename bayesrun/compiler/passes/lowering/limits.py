"""Limits on single unknowns: finding them, and joining them to the rows that define those.

`Solver` rearranges an inequality, so that `a + 2 * b > c` gives the limit `b > (c - a) / 2`.

Given `t[i] ~ dexp(r)` and the limits `t[2] > 5` and `t[4] > 1`, `limited_rows` gives one group of
rows (2 and 4) with a column of lower ends (5 and 1). Rows are grouped by which limits they have.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import refusal
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.inline import Inliner
from bayesrun.compiler.passes.table import Table, distinct_rows, log_density_of
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    LogDensity,
    Number,
    Ref,
    call,
    substitute,
)
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Loop

_MOST_UNKNOWN_LIMITS = 20  # on one cell


@dataclass(frozen=True, eq=False)
class Limit:
    """Each row of the table bounds one cell of a variable, by the table's one expression."""

    name: str
    cells: Array
    upper: bool
    table: Table

    def take(self, rows: Array) -> "Limit":
        return replace(self, cells=self.cells[rows], table=self.table.take(rows))


def known_rows(table: Table, expr: Expr) -> Array:
    """A mask of the rows in which the data settle the expression."""
    known = np.ones(len(table), bool)
    for name, cells in table.scope.term(expr).reads():
        known &= table.scope.variables[name].known[cells].all(1)
    return known


class Solver:
    """Rearranges sums, products with a known sign and `exp`, and looks through derived nodes."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound

    def limits(self, table: Table, *, high_first: bool) -> list[Limit] | None:
        """For a table of pairs `(low, high)` that must rise: limits that say so, if any can."""
        low, high = (known_rows(table, side) for side in table.exprs)
        limits = []
        for part in map(table.take, group_rows(low + 2 * high)):
            if all(map(part.is_settled, part.exprs)):
                if (part.values(part.exprs[0]) > part.values(part.exprs[1])).any():
                    return None
            elif limit := self._limit(part, high_first):
                limits.append(limit)
            else:
                for opened in self._inliner.open(part):
                    if not (limit := self._limit(opened, high_first)):
                        return None
                    limits.append(limit)
        return limits

    @cached_property
    def _inliner(self) -> Inliner:
        variables = self.bound.variables
        return Inliner(self.bound, {n: variables[n].has(Role.DERIVED) for n in variables})

    @cached_property
    def _values(self) -> ValueRanges:
        return ValueRanges(self.bound)

    def _limit(self, table: Table, high_first: bool) -> Limit | None:
        low, high = table.exprs
        ways = [(low, high, True), (high, low, False)][:: -1 if high_first else 1]
        found = (limit for way in ways for limit in self._solved(table, *way))
        possible = [limit for limit in found if not self._is_circular(limit, Role.DERIVED)]
        # A child is bounded by its parent, and not the other way round.
        return min(
            possible,
            key=lambda each: self._is_circular(each, Role.DERIVED, Role.FREE),
            default=None,
        )

    def _solved(self, table: Table, subject: Expr, end: Expr, upper: bool) -> Iterator[Limit]:
        match subject:
            case Ref(name) if name not in table.scope.counters:
                read = table.scope.locate(subject)
                free = (self.bound.variables[name].role[read.cells] == Role.FREE).all()
                if free and not read.picks and math.prod(read.shape) == 1:
                    cells = np.broadcast_to(read.cells.ravel(), len(table))
                    yield Limit(name, cells, upper, table.with_exprs(end))
            case Call("+", (a, b)):
                yield from self._solved(table, b, end - a, upper)
                yield from self._solved(table, a, end - b, upper)
            case Call("-", (a, b)):
                yield from self._solved(table, a, end + b, upper)
                yield from self._solved(table, b, a - end, not upper)
            case Call("neg", (a,)):
                yield from self._solved(table, a, -end, not upper)
            case Call("*", factors):
                for factor, rest in (factors, factors[::-1]):
                    if sign := self._sign(table, factor):
                        yield from self._solved(table, rest, end / factor, upper == (sign > 0))
            case Call("/", (a, divisor)) if sign := self._sign(table, divisor):
                yield from self._solved(table, a, end * divisor, upper == (sign > 0))
            case Call("exp", (a,)) if self._sign(table, end) > 0:
                yield from self._solved(table, a, call("log", end), upper)

    def _sign(self, table: Table, expr: Expr) -> int:
        """1 or -1 if every value has that sign, and otherwise 0."""
        match expr:
            case _ if table.is_positive(expr, self._values):
                return 1
            case _ if table.is_settled(expr):
                return -table.is_positive(-expr, self._values)
            case Call("*" | "/", (a, b)):
                return self._sign(table, a) * self._sign(table, b)
        return 0

    def _is_circular(self, limit: Limit, *through: Role) -> bool:
        """Whether the end reads the cell that it bounds, or may do so through some nodes."""
        reads = list(limit.table.scope.term(limit.table.exprs[0]).reads())
        if any(n == limit.name and (cells == limit.cells[:, None]).any() for n, cells in reads):
            return True
        variables = self.bound.variables
        pending = [n for n, cells in reads if np.isin(variables[n].role[cells], through).any()]
        graph = NameGraph((b.statement for b in self.bound.blocks_with(*through)), sizes=False)
        return limit.name in graph.upstream(p for n in pending for p in graph.parents.get(n, ()))


@dataclass(frozen=True, eq=False)
class LimitedRows:
    """Rows of a `~` with the same kinds of limit. Their expressions run within `loops`."""

    loops: tuple[Loop, ...]
    target: Ref
    law: Law
    lowers: list[Expr]
    uppers: list[Expr]

    def law_within(self) -> Law:
        """The law, truncated to the limits as well."""
        own = ([end] if end else [] for end in (self.law.lower, self.law.upper))
        lower, upper = tightest(next(own) + self.lowers, next(own) + self.uppers)
        return replace(self.law, lower=lower, upper=upper)


def tightest(lowers: Sequence[Expr], uppers: Sequence[Expr]) -> tuple[Expr | None, Expr | None]:
    """The greatest of the lower ends and the least of the upper, or None where there is none."""

    def extreme(function: str, ends: Sequence[Expr], none: float) -> Expr | None:
        ends = [end for end in dict.fromkeys(ends) if end != Number(none)]
        numbers = [end.value for end in ends if isinstance(end, Number)]
        if len(ends) > 1 and len(numbers) == len(ends):
            return Number(max(numbers) if function == "max" else min(numbers))
        return call(function, *ends) if len(ends) > 1 else next(iter(ends), None)

    return extreme("max", lowers, -math.inf), extreme("min", uppers, math.inf)


def limited_rows(
    draft: Draft, block: Block, rows: Array, limits: Sequence[Limit]
) -> Iterator[LimitedRows]:
    """Some rows of a scalar `~` with the limits on their cells. No limit is ever infinite."""
    whole = Table.of(block, log_density_of(block.statement)).take(rows)
    layers = list(_layers(block, [limit for limit in limits if limit.name == block.name]))
    places = [_places(block, layer)[block.cells.ravel()[rows]] for layer in layers]
    for group in group_rows(distinct_rows((1 * (at >= 0) for at in places), len(rows))[1]):
        table, sides = whole.take(group), []
        for layer, at in zip(layers, places, strict=True):
            if at[group[0]] >= 0:
                table = _joined(table, layer.table.take(at[group]))
                sides.append(layer.upper)
        loops, (density, *ends) = _installed(draft, block, table)
        assert isinstance(density, LogDensity) and isinstance(density.value, Ref)
        lowers, uppers = (
            [end for end, side in zip(ends, sides, strict=True) if side == upper]
            for upper in (False, True)
        )
        yield LimitedRows(loops, density.value, density.law, lowers, uppers)


def _layers(block: Block, limits: Sequence[Limit]) -> Iterator[Limit]:
    """The limits in sets that name no cell twice. Those that the data settle are merged."""
    size = block.scope.variables[block.name].size
    for upper, combine, none in ((False, np.maximum, -np.inf), (True, np.minimum, np.inf)):
        ends = np.full(size, none)
        for limit in (limit for limit in limits if limit.upper == upper):
            known = known_rows(limit.table, limit.table.exprs[0])
            values = limit.table.known_values(limit.table.exprs[0])
            combine.at(ends, limit.cells[known], values[known])
            yield from _distinct(block, limit, np.flatnonzero(~known))
        if len(cells := np.flatnonzero(ends != none)):
            yield fixed_limit(block, cells, upper, ends[cells])


def fixed_limit(block: Block, cells: Array, upper: bool, ends: Array) -> Limit:
    """Numbers that bound some cells of the block's variable."""
    table, column = Table.blank(block.scope, len(cells)).with_column(
        "upper" if upper else "lower", ends
    )
    return Limit(block.name, cells, upper, table.with_exprs(column))


def _distinct(block: Block, limit: Limit, rows: Array) -> Iterator[Limit]:
    if len(rows) and np.bincount(limit.cells[rows]).max() > _MOST_UNKNOWN_LIMITS:
        raise refusal(limit.table.scope.place, f"too many unknowns bound one cell of {block.name}")
    while len(rows):
        first = np.unique(limit.cells[rows], return_index=True)[1]
        yield limit.take(rows[first])
        rows = np.delete(rows, first)


def _places(block: Block, layer: Limit) -> Array:
    places = np.full(block.scope.variables[block.name].size, -1)
    places[layer.cells] = np.arange(len(layer.cells))
    return places


def _joined(table: Table, other: Table) -> Table:
    """One table with the columns and expressions of both, whose rows must correspond."""
    columns: dict[str, Expr] = {}
    for name, values in other.columns.items():
        table, columns[name] = table.with_column(name.partition("#")[0], values)
    return table.with_exprs(*table.exprs, *(substitute(expr, columns) for expr in other.exprs))


def _installed(
    draft: Draft, block: Block, table: Table
) -> tuple[tuple[Loop, ...], tuple[Expr, ...]]:
    draft.keep_shape(block.name)
    if block.statement.loops:
        loop, exprs = table.settled().install(draft, block.name)
        return (loop,), exprs
    singles: dict[str, Expr] = {
        name: Ref(draft.add_data(f"{block.name}_{name.partition('#')[0]}", values[0]))
        for name, values in table.columns.items()
    }
    return (), tuple(substitute(expr, singles) for expr in table.exprs)
