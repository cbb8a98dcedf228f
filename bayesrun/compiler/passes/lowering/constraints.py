"""Joining the limits on unknown cells to the `~` rows that define those cells.

Given `t[i] ~ dexp(r)` and the limits `t[2] > 5` and `t[4] > 1`, the result is one group of rows
(2 and 4) with a column of lower ends (5 and 1). Rows are grouped by which limits they have.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.passes.contract import refusal
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.lowering.inequalities import Limit, known_rows
from bayesrun.compiler.passes.table import Table, distinct_rows, log_density_of
from bayesrun.language.spec.expressions import Expr, Law, LogDensity, Number, Ref, call, substitute
from bayesrun.language.spec.statements import Loop

_MOST_UNKNOWN_LIMITS = 20  # on one cell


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
