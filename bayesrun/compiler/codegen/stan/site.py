"""A statement with its rows, and what the data say about the expressions in it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import unroll
from bayesrun.compiler.analysis.rows import Rows
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.codegen.stan.code import Line
from bayesrun.compiler.codegen.stan.symbols import Symbols
from bayesrun.compiler.passes.contract import refusal
from bayesrun.language.catalog import FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, Span, names_in
from bayesrun.language.spec.statements import Statement


@dataclass(frozen=True, eq=False)
class Site(Rows):
    """A statement that is being printed. `subject` is the variable that it defines or observes."""

    symbols: Symbols
    statement: Statement
    role: Role
    subject: str

    @cached_property
    def scope(self) -> Scope:  # type: ignore[override]
        """The first counter runs fastest, as it does in a Stan matrix."""
        loops, scopes = self.statement.loops, self.symbols.scopes
        if loops not in scopes:
            scope = unroll(self.statement, self.symbols.variables)
            if len(scope.counters) > 1:
                scope = scope.take(np.lexsort(list(scope.counters.values())))
            scopes[loops] = replace(scope, passes=np.arange(len(scope)))
        return replace(scopes[loops], place=self.statement.place)

    @property
    def loop_order(self) -> Array:
        """The rows in the order in which the loops reach them."""
        if len(self.counters) < 2:
            return self.scope.passes
        counters = unroll(self.statement, self.symbols.variables).counters
        return np.argsort(np.lexsort(list(counters.values())))

    @cached_property
    def counters(self) -> list[str]:
        return [loop.counter for loop in self.statement.loops]

    @cached_property
    def count(self) -> str:
        """The number of rows, as a Stan name or literal."""
        match [loop.over for loop in self.statement.loops]:
            case [Span(Number(1), Number(last))]:
                return str(int(last))
            case [Span(Number(1), Ref(name) as last)] if self.symbols.constant(last):
                return self.symbols.names[name]
            case [Ref(name, ())] if len(self.symbols.variables[name].shape) == 1:
                return self.symbols.sizes(name)[0]
            case [Span(Number(1), Call("length", (Ref(name, ()),)))] if self.rank(Ref(name)) == 1:
                return self.symbols.sizes(name)[0]
        key = "rows", self.statement.loops
        return self.symbols.add(f"{self.subject}_rows", len(self.scope), whole=True, key=key)

    def with_statement(self, statement: Statement) -> "Site":
        return replace(self, statement=statement)

    def within(self, depth: int) -> "Site":
        """The statement as its outermost loops see it."""
        return self.with_statement(replace(self.statement, loops=self.statement.loops[:depth]))

    def line(self, text: str, *body: Line) -> Line:
        return Line(text, self.statement.place, body)

    def refuse(self, reason: str) -> NoReturn:
        raise refusal(self.statement.place, reason)

    def hint(self, expr: Expr) -> str:
        """A name for an expression's value, such as `mean_x`."""
        names = sorted(names_in(expr), key=lambda name: name in self.counters) or [self.subject]
        if isinstance(expr, Ref):
            return f"{names[0]}_by_row"
        word = getattr(expr, "function", "").partition(".")[0]
        return f"{word}_{names[0]}" if word.isidentifier() else f"{names[0]}_term"

    def counters_in(self, *exprs: Expr) -> list[str]:
        mentioned = names_in(*exprs)
        return [counter for counter in self.counters if counter in mentioned]

    def is_positive(self, expr: Expr, ranges: ValueRanges | None = None) -> bool:
        return super().is_positive(expr, ranges or self.symbols.values)

    def is_proper_fraction(self, expr: Expr, ranges: ValueRanges | None = None) -> bool:
        return super().is_proper_fraction(expr, ranges or self.symbols.values)

    def shapes(self, *exprs: Expr) -> list[list[tuple[int, ...]]]:
        """The expressions' shapes, for each group of rows in which they are the same."""
        scope = self.scope if self.counters_in(*exprs) else self.scope.take(np.zeros(1, np.intp))
        return [s for _, s in scope.in_groups(lambda rows: [rows.term(e).shape for e in exprs])]

    def rank(self, expr: Expr) -> int:
        match expr:
            case Span():
                return 1
            case Ref(name, ()):
                return 0 if name in self.counters else len(self.symbols.variables[name].shape)
            case Ref(_, indices):
                return sum(self.rank(index) > 0 for index in indices)
            case Call(function, args) if FUNCTIONS[function].elementwise:
                return max(map(self.rank, args))
            case Call():
                return max(len(shape) for (shape,) in self.shapes(expr))
        return 0

    def constant(self, expr: Expr) -> Array:
        """The value of a fixed expression that mentions no counter."""
        term = Scope.outside_loops(self.symbols.variables, self.statement.place).term(expr)
        return term.evaluate(State(self.symbols.variables))[0, 0]

    def cells(self, ref: Ref) -> list[Array]:
        """The cells that a reference names, as (rows, *own shape) for each group of rows."""
        groups = self.scope.in_groups(lambda rows: rows.locate(ref))
        return [np.broadcast_to(read.cells, (len(rows), *read.shape)) for rows, read in groups]

    def candidates(self, ref: Ref) -> list[Array]:
        """The same, with every cell that an unknown index might pick."""
        groups = self.scope.in_groups(lambda rows: rows.locate(ref).candidates)
        return [np.broadcast_to(cells, (len(rows), cells.shape[1])) for rows, cells in groups]

    def cells_by_row(self, ref: Ref) -> Array:
        """Each row's cell, for a reference to a single one."""
        cells = np.empty(len(self.scope), np.intp)
        for rows, read in self.scope.in_groups(lambda rows: rows.locate(ref)):
            cells[rows.passes] = read.cells.ravel()
        return cells
