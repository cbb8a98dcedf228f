"""Expressions as Stan text, for one row of a statement at a time.

This handles any statement. `columns.py` is the faster form, for all the rows at once.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

import numpy as np

from bayesrun.compiler.analysis.laws import parameters_of
from bayesrun.compiler.analysis.terms import squeezed
from bayesrun.compiler.codegen.stan import densities, functions
from bayesrun.compiler.codegen.stan.code import SUM, Code, Line, arithmetic, number, real_type
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.codegen.stan.symbols import fits_integers
from bayesrun.compiler.passes.lowering.masses import log_mass, tail_parts
from bayesrun.language.catalog import DISTRIBUTIONS, FUNCTIONS
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    LogDensity,
    Number,
    Ref,
    Span,
    call,
    children,
    names_in,
    walk,
)
from bayesrun.language.spec.text import expression_text

_LARGEST_TABLE = 5_000_000
# By the number of array axes that are sliced, and whether a matrix's rows and columns are.
_AS_VALUE = {
    (0, False, True): "{}'",
    (1, False, False): "to_vector({})",
    (1, False, True): "to_matrix({})",
    (1, True, False): "stack_rows({})",
    (2, False, False): "to_matrix({})",
}
_AS_PART = {
    (0, False, True): "{}'",
    (1, False, False): "to_array_1d({})",
    (1, False, True): "split_rows({})",
    (1, True, False): "split_columns({}')",
    (2, False, False): "to_array_2d({})",
}
_CHEAP = ("+", "-", "*", "/", "neg")


class Printer:
    """Prints a statement's expressions. `before[n]` must run first, inside its first n loops."""

    def __init__(self, site: Site, *, hoisting: bool = True) -> None:
        self.site, self.symbols = site, site.symbols
        self.before: list[list[Line]] = [[] for _ in range(len(site.counters) + 1)]
        self._hoisting = hoisting
        self._shared: dict[Expr, Code] = {}
        self._depth = len(site.counters)

    def value(self, expr: Expr) -> Code:
        if self._shared and expr in self._shared:
            return self._shared[expr]
        if isinstance(expr, Call | LogDensity):
            if self.site.is_settled(expr):
                expr = self._as_data(expr)
            elif (depth := self._depth_needed(expr)) < self._depth:
                return self._hoisted(expr, depth)
        match expr:
            case Number(value):
                return number(value)
            case Ref(name) if name in self.site.counters:
                return Code(self.symbols.names[name], whole=True)
            case Ref():
                return self._read(expr)
            case Span():
                return Code(f"to_vector({self.integers(expr)})", 1)
            case LogDensity(value, law):
                return self._log_density(value, law)
        assert isinstance(expr, Call)
        return self._call(expr)

    def at(self, expr: Expr, rank: int) -> Code:
        return self.value(expr).at_rank(rank)

    def test(self, expr: Expr) -> str:
        """A condition, which Stan wants as an integer."""
        with self.lazily():
            code = self.at(expr, 0)
        return code.text if code.whole else f"{code.operand()} != 0"

    def integer(self, expr: Expr) -> Code:
        match expr:
            case Call() if not names_in(expr) and not self.site.rank(expr):
                return self.integer(Number(float(np.round(self.site.constant(expr)))))
            case Call("+" | "-" | "*" as operator, args):
                left, right = (self._if_integer(arg) for arg in args)
                if left and right:
                    return arithmetic(operator, left, right)
        if self.site.is_settled(expr) and not self.site.rank(expr):
            if not (code := self._if_integer(expr, tabulate=True)):
                code = self.value(expr)
        else:
            code = self.at(expr, 0)
        return code if code.whole else Code(f"floor_to_int({code.text} + 0.5)", whole=True)

    def _if_integer(self, expr: Expr, *, tabulate: bool = False) -> Code | None:
        match expr:
            case Number(value) if fits_integers(np.array(value)):
                return Code(str(int(value)), whole=True, binds=number(value).binds)
            case Ref(name) if name in self.site.counters or name in self.symbols.integers:
                return self.at(expr, 0) if not self.site.rank(expr) else None
            case Call("length", (Ref(name, ()),)) if self.site.rank(Ref(name)) == 1:
                return Code(self.symbols.sizes(name)[0], whole=True)
            case Call("+" | "-" | "*", args) if all(map(self._if_integer, args)):
                return self.integer(expr)
        table = self._table(expr, whole=True) if tabulate else None
        return self.value(table) if table else None

    def integers(self, expr: Expr) -> str:
        """An `array[] int`."""
        if isinstance(expr, Span):
            assert expr.first and expr.last
            first, last = (self.integer(end).text for end in (expr.first, expr.last))
            return f"linspaced_int_array(max(0, {last} - ({first}) + 1), {first}, {last})"
        match expr:
            case Ref(name) if name in self.symbols.integers and self.site.rank(expr) == 1:
                return self._part(expr)
        return f"floor_to_ints({self.at(expr, 1).text})"

    def span(self, span: Span) -> str:
        assert span.first and span.last
        return ":".join(self.integer(end).operand() for end in (span.first, span.last))

    def values_of_loop(self, over: Expr) -> str:
        """What a loop runs over, which serves as an index too."""
        return self.span(over) if isinstance(over, Span) else self.integers(over)

    def local(self, hint: str, code: Code) -> Code:
        """The value under a name, so that it is computed once."""
        if code.text.isidentifier() or code.text.isdigit():
            return code
        name = self.symbols.names.fresh(hint)
        self.run_first(self.site.line(f"{self.type_like(code)} {name} = {code.text};"))
        return Code(name, code.rank)

    def share(self, exprs: Iterable[Expr]) -> None:
        """Name scalars that are certain to be computed, and would otherwise be computed again."""
        for expr in exprs if self._hoisting else ():
            if isinstance(expr, Call) and not self.site.is_settled(expr):
                self._shared[expr] = self.local(self.site.hint(expr), self.at(expr, 0))

    def type_like(self, code: Code) -> str:
        return real_type([f"{size}({code.text})" for size in ("rows", "cols")[: code.rank]])

    def run_first(self, *lines: Line) -> None:
        self.before[self._depth] += lines

    @contextmanager
    def lazily(self, branch: bool = True) -> Iterator[None]:
        """For a branch, which may fail or spoil the gradient if it is computed when not taken."""
        was, self._hoisting = self._hoisting, self._hoisting and not branch
        yield
        self._hoisting = was

    def headers(self) -> list[str]:
        """The statement's loops."""
        headers, statement = [], self.site.statement
        for depth, loop in enumerate(statement.loops):
            outer = Printer(self.site.within(depth), hoisting=False)
            text = outer.values_of_loop(loop.over)
            self.before[depth] += outer.before[-1]
            headers.append(f"for ({self.symbols.names[loop.counter]} in {text})")
        return headers

    def looped(self, body: Sequence[Line], outer: int = 0) -> list[Line]:
        """The lines inside the statement's loops, less the `outer` ones."""
        headers = self.headers()
        lines = [*self.before[-1], *body]
        for depth in reversed(range(outer, len(headers))):
            lines = [*self.before[depth], self.site.line(headers[depth], *lines)]
        return lines

    def _depth_needed(self, expr: Expr) -> int:
        """How many loops must surround it. One that may be empty protects what is inside it."""
        if not self._hoisting or self.site.rank(expr) > 2:
            return self._depth
        loops = self.site.statement.loops
        needed = [self.site.counters.index(name) + 1 for name in self.site.counters_in(expr)]
        if needed:
            needed += [n for n, loop in enumerate(loops, 1) if self.site.counters_in(loop.over)]
        return max(needed, default=0)

    def _hoisted(self, expr: Expr, depth: int) -> Code:
        inner, self._depth, shared, self._shared = self._depth, depth, self._shared, {}
        code = self.value(expr)
        if code.rank and len(shapes := self.site.shapes(expr)) == 1:
            (shape,) = shapes[0]
            name = self.symbols.names.fresh(self.site.hint(expr))
            sizes = [self.symbols.add(f"{name}_size", extent, whole=True) for extent in shape]
            code = code.at_rank(len(shape))
            self.run_first(self.site.line(f"{real_type(sizes)} {name} = {code.text};"))
            code = Code(name, code.rank)
        else:
            code = self.local(self.site.hint(expr), code)
        self._depth, self._shared = inner, shared
        return code

    def _as_data(self, expr: Expr) -> Expr:
        """A fixed expression as a number or as data, unless Stan computes it as cheaply."""
        names = names_in(expr)
        if not names and not self.site.rank(expr):
            return Number(float(self.site.constant(expr)))
        calls = [part for part in walk(expr) if isinstance(part, Call | LogDensity)]
        if all(isinstance(each, Call) and each.function in _CHEAP for each in calls):
            return expr
        return self._table(expr) or expr

    def _table(self, expr: Expr, *, whole: bool = False) -> Ref | None:
        """A fixed expression as data, indexed by the counters that it mentions."""
        site, counters = self.site, self.site.counters_in(expr)
        if not counters:
            values = site.constant(expr)
        else:
            positions = tuple(site.scope.counters[counter] - 1 for counter in counters)
            shape = [int(column.max()) + 1 for column in positions]
            if site.rank(expr) or min(column.min() for column in positions) < 0:
                return None
            if math.prod(shape) > max(_LARGEST_TABLE, len(site.scope)):
                return None
            values = np.zeros(shape)
            values[positions] = site.values(expr)
        if whole and not fits_integers(values := np.round(values)):
            site.refuse(f"{expression_text(expr)} is too large for Stan's integers")
        key = expr, whole, site.statement.loops if counters else ()
        note = expression_text(expr)
        name = self.symbols.add(self.site.hint(expr), values, whole=whole, note=note, key=key)
        return Ref(name, tuple(map(Ref, counters)))

    # Parts of variables, whose Stan types depend on the axes that are sliced.

    def _read(self, ref: Ref) -> Code:
        site = self.site
        text, rank = self._part(ref), site.rank(ref)
        if rank > 2:
            if self._layout(ref) == (1, True, True) and ref.name not in site.symbols.integers:
                return Code(f"flatten({text})", 1)
            site.refuse(f"it uses more than two axes of {ref.name} at once")
        if ref.name in site.symbols.integers:
            return Code(("{}", "to_vector({})", "to_matrix({})")[rank].format(text), rank, not rank)
        return Code(_AS_VALUE.get(self._layout(ref), "{}").format(text), rank)

    def assignment(self, target: Ref, value: Code) -> str:
        layout, rank = self._layout(target), self.site.rank(target)
        if rank > 2:
            self.site.refuse(f"it fills more than two axes of {target.name} at once")
        if rank == 2 and value.rank == 1:
            whole = self._read(target).text
            value = Code(f"to_matrix({value.text}, rows({whole}), cols({whole}))", 2)
        value = value.at_rank(rank)
        text = _AS_PART[layout].format(value.operand()) if layout in _AS_PART else value.text
        return f"{self._part(target)} = {text};"

    def _part(self, ref: Ref) -> str:
        """The reference as Stan indexes it, whatever type that gives."""
        symbols = self.site.symbols
        sizes = symbols.sizes(ref.name)
        indices = [
            self._index(index, size) for index, size in zip(ref.indices, sizes, strict=False)
        ]
        while indices and indices[-1] == ":":
            indices.pop()
        name = symbols.names[ref.name]
        return f"{name}[{', '.join(indices)}]" if indices else name

    def _index(self, index: Expr, size: str) -> str:
        if index == Span():
            return ":"
        if isinstance(index, Span):
            text = self.span(index)
            return ":" if text == f"1:{size}" else text
        if self.site.rank(index):
            if not self.site.is_settled(index):
                self.site.refuse("an index is a vector that depends on unknowns")
            return self.integers(index)
        if self.site.is_settled(index):
            return self.integer(index).text
        return f"checked_index({self.at(index, 0).text}, {size})"

    def _layout(self, ref: Ref) -> tuple[int, bool, bool]:
        axes = len(self.site.symbols.variables[ref.name].shape)
        sliced = [self.site.rank(index) > 0 for index in ref.indices] or [True] * axes
        if axes < 2:
            return 0, any(sliced), False
        return sum(sliced[:-2]), sliced[-2], sliced[-1]

    # Calls.

    def _call(self, call: Call) -> Code:
        function, args = call.function, call.args
        if densities.is_tail(call):
            return self._log_tail(call)
        if function == "dsum":
            return self.value(reduce(lambda a, b: a + b, args))
        if FUNCTIONS[function].stan is None:
            self.site.refuse(f"Stan has no function like {function}")
        if FUNCTIONS[function].elementwise:
            return self._elementwise(call)
        codes = [self.value(arg) for arg in args]
        if function in functions.PAIRWISE:
            return functions.reduced(function, codes)
        if function == "c":
            return functions.joined(codes)
        if function == "%*%":
            code = functions.matrix_product(*codes)
        else:
            ranks = FUNCTIONS[function].ranks or [code.rank for code in codes]
            codes = [code.at_rank(rank) for code, rank in zip(codes, ranks, strict=True)]
            square = function in ("inverse", "mexp")
            code = Code(functions.spelled(function, codes), 2 if square else self.site.rank(call))
        return code.at_rank(self.site.rank(call))

    def _elementwise(self, call: Call) -> Code:
        if not self.site.rank(call):
            return self._scalar(call)
        codes = self._aligned(call.args)
        if call.function in functions.VECTORISED or not any(code.rank for code in codes):
            return functions.elementwise(call, codes)
        codes = [self.local("operand", code) for code in codes]
        largest = max(codes, key=lambda code: code.rank)
        name = self.symbols.names.fresh("each")
        counters = [self.symbols.names.fresh("at") for _ in range(largest.rank)]
        cell = f"[{', '.join(counters)}]"
        element = functions.elementwise(call, [Code(c.text + cell) if c.rank else c for c in codes])
        line = self.site.line(f"{name}{cell} = {element.text};")
        for counter, size in zip(counters, ("rows", "cols"), strict=False):
            line = self.site.line(f"for ({counter} in 1:{size}({name}))", line)
        self.run_first(self.site.line(f"{self.type_like(largest)} {name};"), line)
        return Code(name, largest.rank)

    def _scalar(self, call: Call) -> Code:
        if call.function == "ifelse":
            if len(tails := list(filter(densities.is_tail, children(call.args[0])))) == 2:
                self.share([*children(tails[0])[1:], *tails])
            test = self.test(call.args[0])
            with self.lazily():
                yes, no = (self.at(branch, 0) for branch in call.args[1:])
            return Code(f"({test} ? {yes.text} : {no.text})", whole=yes.whole and no.whole)
        codes = [self.at(arg, 0) for arg in call.args]
        code = functions.elementwise(call, codes)
        if functions.meets_infinity(self.site, call):
            code = Code(f"{functions.LIMITS[call.function]}({codes[0].text}, {codes[1].text})")
        is_cdf = call.function[0] == "p" and f"d{call.function[1:]}" in DISTRIBUTIONS
        if is_cdf and not self.site.is_finite(call.args[0]):
            point = codes[0].operand()
            return Code(f"(is_inf({point}) ? 1.0 * ({point} > 0) : {code.text})")
        if call.function == "*":
            for weight, other, spelling in zip(call.args, call.args[::-1], codes, strict=True):
                if functions.needs_guard(self.site, weight, other):
                    return Code(f"({spelling.operand(SUM)} == 0 ? 0.0 : {code.text})")
        return code

    def _aligned(self, args: Sequence[Expr]) -> list[Code]:
        """Operands of one shape, or scalars. In JAGS, a container of one number is a scalar too."""
        site = self.site
        if max(map(site.rank, args)) > 2:
            site.refuse("it does arithmetic on more than two axes at once")
        codes = [self.value(arg) for arg in args]
        containers = [n for n, code in enumerate(codes) if code.rank]
        if len(containers) < 2:
            return codes
        groups = site.shapes(*(args[n] for n in containers))
        if any(len(set(shapes)) > 1 for shapes in groups):
            for column, n in enumerate(containers):
                if all(math.prod(shapes[column]) == 1 for shapes in groups):
                    codes[n] = codes[n].at_rank(0)
            kept = [[s[c] for c, n in enumerate(containers) if codes[n].rank] for s in groups]
            if any(len(set(map(squeezed, shapes))) > 1 for shapes in kept):
                site.refuse("an operand is a single number in some rows and a vector in others")
            if any(len(set(shapes)) > 1 for shapes in kept):
                return [code.at_rank(min(code.rank, 1)) for code in codes]
        return codes

    # Densities.

    def arguments(self, law: Law, spelled: Call) -> str:
        row = DISTRIBUTIONS[law.name]
        parameters = parameters_of(row, len(law.args))
        ranks = {arg: parameter.rank for arg, parameter in zip(law.args, parameters, strict=True)}
        reworked = max((parameter.rank for parameter in parameters), default=0)
        texts = []
        for position, arg in enumerate(spelled.args):
            if position == 0 and spelled.function in densities.TAKE_TRIALS:
                texts.append(self.integer(arg).text)
            else:
                texts.append(self.at(arg, ranks.get(arg, reworked)).text)
        return ", ".join(texts)

    def outcome(self, value: Expr, law: Law) -> str:
        row = DISTRIBUTIONS[law.name]
        if row.discrete:
            return self.integers(value) if row.rank else self.integer(value).text
        return self.at(value, row.rank).text

    def _log_density(self, value: Expr, law: Law) -> Code:
        """Minus infinity for what is impossible, where Stan would reject the whole state."""
        site = self.site
        if law.name == "dinterval":
            agrees = self.test(call("==", value, Call(law.name, law.args)))
            return Code(f"({agrees} ? 0.0 : negative_infinity())")
        spelled = densities.stan_law(site, law, guarded=True)
        impossible = [*densities.invalid(site, law), *densities.outside(site, value, law)]
        if not densities.is_countable(site, value, law):
            impossible.append(call("!=", value, call("round", value)))
        tests = " || ".join(self.test(test) for test in impossible)
        with self.lazily(bool(tests)):
            listed = self.arguments(law, spelled)
            function = f"{spelled.function}_{densities.suffix(law)}"
            text = f"{function}({self.outcome(value, law)} | {listed})".replace(" | )", ")")
            if law.truncated:
                text = f"({text} - {self.at(log_mass(law), 0).operand()})"
        return Code(f"({tests} ? negative_infinity() : {text})" if tests else text)

    def _log_tail(self, tail: Call) -> Code:
        site, parts = self.site, tail_parts(tail)
        assert parts
        function, point, law, spelled = densities.stan_tail(site, tail)
        tests = densities.edges(site, tail)
        with self.lazily(bool(tests)):
            text = f"{function}({self.outcome(point, law)} | {self.arguments(law, spelled)})"
        for test, at_top in tests:
            certain = "0.0" if at_top != parts[0] else "negative_infinity()"
            text = f"({self.test(test)} ? {certain} : {text})"
        return Code(text)
