"""Rows of a statement as a flat table, whose expressions are over columns and reads of unknowns.

    table = Table.of(block, statement.target, *statement.law.parts)
    for part in Inliner(bound, chosen).open(table):     # see inline.py
        part = part.settled()
        kept, inverse = part.distinct()
        loop, exprs = kept.install(draft, "y")

A column is a `Ref` with no indices. It is a counter of the table's scope, so `table.scope.term`
evaluates any expression of the table.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.rows import Rows
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.variables import State
from bayesrun.compiler.passes.draft import Draft
from bayesrun.language.spec.expressions import (
    Expr,
    LogDensity,
    Number,
    Ref,
    Span,
    map_children,
    names_in,
    substitute,
)
from bayesrun.language.spec.statements import Loop, Statement, Stochastic

_MARK = "#"  # in the name of every column, and of no variable


@dataclass(frozen=True, eq=False)
class Table(Rows):
    """`tags` are arrays with an entry per row, which follow their rows and are otherwise unused."""

    scope: Scope
    exprs: tuple[Expr, ...]
    tags: tuple[Array, ...] = ()

    @classmethod
    def blank(cls, scope: Scope, rows: int) -> Table:
        """Rows with no columns or expressions, among the variables of a scope."""
        return cls(replace(scope, counters={}, passes=np.arange(rows)), ())

    @classmethod
    def of(cls, block: Block, *exprs: Expr) -> Table:
        """Expressions of the block's statement, for the block's rows."""
        return cls.blank(block.scope, len(block)).joined(block, np.arange(len(block)), *exprs)

    @classmethod
    def of_cells(cls, block: Block, name: str, cells: Array) -> Table:
        """A row for each of some flat cells of a variable, whose one expression names that cell."""
        table, cell = cls.blank(block.scope, cells.size).with_cells(name, cells.ravel())
        return table.with_exprs(cell)

    def __len__(self) -> int:
        return len(self.scope)

    @property
    def rows(self) -> Array:
        """The row of the block that each row came from."""
        return self.scope.passes

    @property
    def columns(self) -> dict[str, Array]:
        """The columns that the expressions mention, each as (rows, *own shape)."""
        counters = self.scope.counters
        return {name: counters[name] for name in names_in(*self.exprs) if name in counters}

    def known_values(self, expr: Expr) -> Array:
        """A scalar in each row, or NaN where it depends on an unknown."""
        values = self.scope.term(expr).evaluate(State(self.scope.variables))
        return np.broadcast_to(values.ravel(), len(self))

    def with_exprs(self, *exprs: Expr) -> Table:
        return replace(self, exprs=exprs)

    def with_column(self, hint: str, values: Array) -> tuple[Table, Ref]:
        counters = self.scope.counters
        number = 1 + max((int(name.rpartition(_MARK)[2]) for name in counters), default=0)
        name = f"{hint}{_MARK}{number}"
        column = np.broadcast_to(values, (len(self), *values.shape[1:]))
        scope = replace(self.scope, counters={**counters, name: column})
        return replace(self, scope=scope), Ref(name)

    def extended(self, **columns: Array) -> Table:
        """With new columns, each of which is also a further expression."""
        table = self
        for hint, values in columns.items():
            table, column = table.with_column(hint, values)
            table = table.with_exprs(*table.exprs, column)
        return table

    def with_cells(self, name: str, cells: Array) -> tuple[Table, Ref]:
        """With columns for the indices of a flat cell of a variable in each row, and its read."""
        table, indices, shape = self, [], self.scope.variables[name].shape
        for positions in np.unravel_index(cells, shape) if shape else ():
            table, index = table.with_column("index", positions + 1)
            indices.append(index)
        return table, Ref(name, tuple(indices))

    def joined(self, block: Block, rows: Array, *exprs: Expr) -> Table:
        """With more expressions: those of another block's statement, at one of its rows in each."""
        table, columns = self, dict[str, Expr]()
        for counter, values in block.scope.counters.items():
            table, columns[counter] = table.with_column(counter, values[rows])
        return table.with_exprs(*self.exprs, *(substitute(expr, columns) for expr in exprs))

    def take(self, rows: Array) -> Table:
        """Some rows, in any order and any number of times. Unmentioned columns are dropped."""
        scope = replace(self.scope, counters=self.columns).take(rows)
        return Table(scope, self.exprs, tuple(tag[rows] for tag in self.tags))

    def replacing(self, old: Expr, new: Expr) -> Table:
        return self.with_exprs(*(replaced(expr, {old: new}) for expr in self.exprs))

    def settled(self) -> Table:
        """With a column for each largest part that the data settle and that varies by row."""
        table = self

        @cache
        def settle(expr: Expr, indexed: str = "") -> Expr:
            nonlocal table
            if not self.varies(expr) or (isinstance(expr, Ref) and expr.name in self.columns):
                return expr
            if self.is_settled(expr) and not (indexed and isinstance(expr, Span)):
                hint = f"{indexed}_index" if indexed else names_in(expr)[0].partition(_MARK)[0]
                table, column = table.with_column(hint, self.values(expr))
                return column
            if isinstance(expr, Ref):
                return map_children(expr, lambda index: settle(index, expr.name))
            return map_children(expr, settle)

        exprs = [settle(expr) for expr in self.exprs]
        return table.with_exprs(*exprs)

    def distinct(self) -> tuple[Table, Array]:
        """One row for each set of equal rows, and each old row's number among those."""
        first, inverse = self.alike()
        return self.take(first), inverse

    def alike(self, *keys: Array) -> tuple[Array, Array]:
        """Of the sets of rows with equal columns and keys: the first rows, and each row's set."""
        flat = (column.reshape(len(self), -1) for column in self.columns.values())
        return distinct_rows([*(each for column in flat for each in column.T), *keys], len(self))

    def without(self, reads: Iterable[Expr]) -> Table:
        """With 0 for the reads, so that the columns that only they mention drop out."""
        return reduce(lambda table, read: table.replacing(read, Number(0)), reads, self)

    def install(self, draft: Draft, hint: str) -> tuple[Loop, tuple[Expr, ...]]:
        """A loop from 1 over the rows, and the expressions within it. Columns become data."""
        row = Ref(draft.fresh("row"))
        lookups: dict[str, Expr] = {}
        for name, column in self.columns.items():
            data = draft.add_data(f"{hint}_{name.partition(_MARK)[0]}", column)
            lookups[name] = Ref(data, (row, *[Span()] * (column.ndim - 1)))
        count = Ref(draft.add_data(f"{hint}_rows", len(self)))
        exprs = tuple(substitute(expr, lookups) for expr in self.exprs)
        return Loop(row.name, Span(Number(1), count)), exprs


def log_density_of(statement: Statement) -> Expr:
    """What a row of a `~` or a factor adds to the log density."""
    if isinstance(statement, Stochastic):
        return LogDensity(statement.target, statement.law)
    return statement.value


def replaced(expr: Expr, new: Mapping[Expr, Expr]) -> Expr:
    """The expression with each of some parts replaced, outermost first."""
    for old, value in new.items():  # comparing stops at the first difference, and hashing does not
        if expr == old:
            return value
    return map_children(expr, lambda child: replaced(child, new))


def distinct_rows(columns: Iterable[Array], count: int) -> tuple[Array, Array]:
    """The first row of each set of equal rows, in order, and each row's number among those."""
    codes, span = np.zeros(count, np.int64), 1
    for column in columns:
        digits, base = _coded(column)
        if span * base >= 2**62:
            codes, span = _ranked(codes)
        codes, span = codes * base + digits, span * base
    if span > 4 * count:
        codes, span = _ranked(codes)
    earliest = np.full(span, count)
    np.minimum.at(earliest, codes, np.arange(count))
    is_first = earliest[codes] == np.arange(count)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[earliest[codes]]


def _coded(column: Array) -> tuple[Array, int]:
    """Whole numbers below a base, equal where the column is. Small whole numbers need no sort."""
    low, high = column.min(), column.max()
    if np.isfinite([low, high]).all() and high - low < 2**24 and (column == np.rint(column)).all():
        return (column - low).astype(np.int64), int(high - low) + 1
    return _ranked(column)


def _ranked(column: Array) -> tuple[Array, int]:
    levels, ranks = np.unique(column, return_inverse=True)
    return ranks, len(levels)
