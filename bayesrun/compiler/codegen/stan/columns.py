"""Scalar expressions for all the rows of a statement at once, as Stan vectors."""

from collections.abc import Callable

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import expand
from bayesrun.compiler.codegen.stan import functions
from bayesrun.compiler.codegen.stan.code import PRODUCT, Code, Line
from bayesrun.compiler.codegen.stan.densities import written_out
from bayesrun.compiler.codegen.stan.printer import Printer
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.codegen.stan.symbols import fits_integers
from bayesrun.language.catalog import FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, LogDensity, Number, Ref, Span
from bayesrun.language.spec.text import expression_text


class Columns:
    """Prints a statement's expressions as vectors, or as scalars if they mention no counter.

    The lines in `before` must run first.
    """

    def __init__(self, site: Site) -> None:
        self.site, self.symbols = site, site.symbols
        self.once = Printer(site.within(0))
        self.before: list[Line] = self.once.before[0]

    def is_direct(self, expr: Expr) -> bool:
        """Whether the expression needs no loop."""
        site = self.site
        if not site.counters_in(expr) or site.is_settled(expr):
            return True
        if self.matrix_product(expr) or self._row_product(expr):
            return True
        parts = self._operands(expr)
        return self._is_gathered(expr) if parts is None else all(map(self.is_direct, parts))

    def value(self, expr: Expr) -> Code:
        site = self.site
        if not site.counters_in(expr):
            return self.once.at(expr, 0)
        if site.is_settled(expr):
            return Code(self._data(expr, whole=False), 1)
        if product := self.matrix_product(expr):
            text = f"{self.matrix(product[0])} * {self.once.at(product[1], 1).operand()}"
            return Code(text, 1, binds=PRODUCT)
        if pair := self._row_product(expr):
            rows = f"{self.symbols.names[pair[1].name]}[{self.positions(pair[1].indices[0])}]"
            return Code(f"rows_dot_product({self.matrix(pair[0])}, {rows})", 1)
        if self._is_gathered(expr):
            assert isinstance(expr, Ref)
            return Code(self._gathered(expr), 1)
        if (parts := self._operands(expr)) is None or not any(map(self.is_direct, parts)):
            return Code(self.filled(f"vector[{site.count}]", lambda row: row.at(expr, 0)), 1)
        codes = [self.value(part) for part in parts]
        return functions.elementwise(expr, codes) if isinstance(expr, Call) else codes[0]

    def vector(self, expr: Expr) -> Code:
        code = self.value(expr)
        return code if code.rank else Code(f"rep_vector({code.text}, {self.site.count})", 1)

    def integers(self, expr: Expr) -> str:
        """An `int` or an array of them, for a fixed expression or one with no counter."""
        if not self.site.counters_in(expr):
            return self.once.integer(expr).text
        return self._data(expr, whole=True)

    def positions(self, index: Expr) -> str:
        """A Stan index that picks each row's position."""
        match self.site.statement.loops, index:
            case [loop], Ref(name, ()) if name == loop.counter:
                return self.once.values_of_loop(loop.over)
            case [loop], Call("+" | "-" as sign, (Ref(name, ()), Number() as shift)):
                if name == loop.counter and isinstance(over := loop.over, Span):
                    assert over.first and over.last
                    ends = (Call(sign, (end, shift)) for end in (over.first, over.last))
                    return self.once.span(Span(*ends))
        return self._data(index, whole=True)

    def matrix(self, rows: Expr) -> str:
        """A fixed vector in each row, as a matrix in the data."""
        if isinstance(rows, Ref) and self._is_real_data(rows) and len(rows.indices) == 2:
            sizes = self.symbols.sizes(rows.name)
            if self._is_all(rows.indices[1], sizes[1]) and not self.site.rank(rows.indices[0]):
                return self._indexed(rows.name, rows.indices[0])
        values = self.site.values(rows).reshape(len(self.site.scope), -1)
        return self.add(rows, values, expression_text(rows))

    def add(
        self, expr: Expr, values: Array, note: str, *, whole: bool = False, hint: str = ""
    ) -> str:
        """New data with an entry per row, named after the expression."""
        site, symbols = self.site, self.symbols
        name = hint or site.hint(expr)
        sizes = [site.count]
        if values.ndim > 1:
            sizes.append(symbols.add(f"{name}_columns", values.shape[1], whole=True))
        key = expr, note, whole, site.statement.loops
        return symbols.add(name, values, whole=whole, sizes=sizes, note=note, key=key)

    def filled(self, declared: str, spell: Callable[[Printer], Code]) -> str:
        """A local container, which a loop fills row by row."""
        site, names = self.site, self.symbols.names
        name, printer = names.fresh("each_row"), Printer(site)
        code = spell(printer)
        match site.statement.loops:
            case [loop] if isinstance(loop.over, Span) and loop.over.first == Number(1):
                lines = printer.looped([site.line(f"{name}[{names[loop.counter]}] = {code.text};")])
            case _:
                row = names.counter("n")
                tables = {names[c]: self._data(Ref(c), whole=True) for c in site.counters}
                body = [site.line(f"int {c} = {table}[{row}];") for c, table in tables.items()]
                body += [line for lines in printer.before[1:] for line in lines]
                body.append(site.line(f"{name}[{row}] = {code.text};"))
                lines = [*printer.before[0], site.line(f"for ({row} in 1:{site.count})", *body)]
        self.before += [site.line(f"{declared} {name};"), *lines]
        return name

    def matrix_product(self, expr: Expr) -> tuple[Expr, Expr] | None:
        """Of `inprod(X[i, ], beta)` however it is written: the fixed rows, and the coefficients."""
        pairs = self._inner_products(expr)
        return next((pair for pair in pairs if not self.site.counters_in(pair[1])), None)

    def _row_product(self, expr: Expr) -> tuple[Expr, Ref] | None:
        """The same for `inprod(X[i, ], beta[group[i], ])`."""
        for rows, other in self._inner_products(expr):
            match other:
                case Ref(name, (first, second)) if name in self.symbols.unknown:
                    varies = self.site.counters_in(first) and not self.site.rank(first)
                    whole = self._is_all(second, self.symbols.sizes(name)[1])
                    if varies and whole and self.site.is_settled(first):
                        return rows, other
        return None

    def _inner_products(self, expr: Expr) -> list[tuple[Expr, Expr]]:
        """The settled rows and the unknown vector, if the expression is their inner product."""
        site = self.site
        if not isinstance(expr, Call) or FUNCTIONS[expr.function].elementwise or site.rank(expr):
            return []
        if len(site.shapes(*expr.args)) > 1:
            return []
        match expand(site, expr):
            case [each] if each.is_inner_product and site.counters_in(each.known):
                return [(each.known, each.unknown)]
        return []

    def _operands(self, expr: Expr) -> tuple[Expr, ...] | None:
        """What the expression is a vectorised function of."""
        site = self.site
        if isinstance(expr, LogDensity):
            formula = written_out(site, expr)
            return (formula,) if formula else None
        if not isinstance(expr, Call) or expr.function not in functions.VECTORISED:
            return None
        if functions.meets_infinity(site, expr):
            return None
        if expr.function == "*":
            for weight, other in (expr.args, expr.args[::-1]):
                if functions.needs_guard(site, weight, other):
                    return None
        return None if site.rank(expr) else expr.args

    def _is_gathered(self, expr: Expr) -> bool:
        site = self.site
        if not isinstance(expr, Ref) or len(expr.indices) not in (1, 2) or site.rank(expr):
            return False
        return all(map(site.is_settled, expr.indices))

    def _gathered(self, ref: Ref) -> str:
        site, name = self.site, self.symbols.names[ref.name]
        if piece := self.symbols.pieces.get((ref, site.statement.loops)):
            return piece
        if part := self.part(ref):
            return part
        if self.covers(ref):
            return f"to_vector({name})"
        rows, columns = (site.values(index) for index in ref.indices)
        cells = rows + (columns - 1) * self.symbols.variables[ref.name].shape[0]
        note = f"where {expression_text(ref)} is, column by column"
        return f"to_vector({name})[{self.add(ref, np.round(cells), note, whole=True)}]"

    def part(self, ref: Ref) -> str | None:
        """The rows' cells, if they lie in one vector. It is primed if that is a matrix's row."""
        varying = [bool(self.site.counters_in(index)) for index in ref.indices]
        if varying == [True]:
            return self._indexed(ref.name, ref.indices[0])
        if varying not in ([True, False], [False, True]):
            return None
        indices = [
            self.positions(index) if varies else self.once.integer(index).text
            for index, varies in zip(ref.indices, varying, strict=True)
        ]
        return f"{self.symbols.names[ref.name]}[{', '.join(indices)}]" + "'" * varying[1]

    def covers(self, ref: Ref) -> bool:
        """Whether the rows are the cells of a matrix, in Stan's order."""
        loops, sizes = self.site.statement.loops, self.symbols.sizes(ref.name)
        if len(loops) != 2 or ref.indices != tuple(Ref(loop.counter) for loop in loops):
            return False
        return all(self._is_all(loop.over, size) for loop, size in zip(loops, sizes, strict=True))

    def _is_all(self, index: Expr, size: str) -> bool:
        if not isinstance(index, Span) or self.site.counters_in(index):
            return False
        return index == Span() or self.once.span(index) == f"1:{size}"

    def _is_real_data(self, ref: Ref) -> bool:
        return ref.name not in self.symbols.integers and ref.name not in self.symbols.unknown

    def _indexed(self, name: str, index: Expr) -> str:
        where, own = self.positions(index), self.symbols.names[name]
        return own if where == f"1:{self.symbols.sizes(name)[0]}" else f"{own}[{where}]"

    def _data(self, expr: Expr, *, whole: bool) -> str:
        """A fixed column: the user's own vector where it serves as it is."""
        site, symbols = self.site, self.symbols
        match expr, site.statement.loops:
            case Ref(name, (Ref(counter, ()) as index,)), [loop] if counter == loop.counter:
                suits = name in symbols.integers if whole else self._is_real_data(expr)
                if suits and self._is_all(loop.over, symbols.sizes(name)[0]):
                    return self._indexed(name, index)
        values = site.values(expr)
        if whole and not fits_integers(values := np.round(values)):
            site.refuse(f"{expression_text(expr)} is too large for Stan's integers")
        return self.add(expr, values, expression_text(expr), whole=whole)
