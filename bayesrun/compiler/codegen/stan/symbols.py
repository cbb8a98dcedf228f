"""The variables of a program, their Stan types and sizes, and the data that travel with it."""

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.laws import parameters_of
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role, Variable
from bayesrun.compiler.codegen.stan.code import Line, array_of, real_type
from bayesrun.compiler.codegen.stan.names import Names
from bayesrun.compiler.codegen.text import expressions_of
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Number, Ref, Span
from bayesrun.language.spec.statements import Loop, Statement, Stochastic

_WORD = re.compile(r"\b[A-Za-z]\w*")


class Symbols:
    """A symbol table, keyed by the model's names. `names` maps those to legal Stan names."""

    def __init__(self, bound: BoundModel) -> None:
        statements = bound.spec.statements
        self.bound, self.values = bound, ValueRanges(bound)
        self.variables = dict(bound.variables)
        self.unknown = set(bound.names_with(Role.FREE, Role.DERIVED))
        for name in {p.over.name for s in statements for p in s.loops if isinstance(p.over, Ref)}:
            if name in self.variables and not self.variables[name].shape:  # a list of one row
                self.variables[name] = Variable(name, (1,), self.variables[name].value)
        self.names = Names([*self.variables, *(p.counter for s in statements for p in s.loops)])
        counted = {name for s in statements for use in _counts(s) for name in _counted(use)}
        self.integers = {
            name
            for name in counted & self.variables.keys() - self.unknown
            if fits_integers(self.variables[name].value[self.variables[name].known])
        }
        self._ends: dict[tuple[str, int], list[Expr]] = {}
        for statement in statements:
            for name, axis, end in _axis_ends(statement):
                self._ends.setdefault((name, axis), []).append(end)
        self.scopes: dict[tuple[Loop, ...], Scope] = {}
        # The parameters that hold, row for row, what a reference names within some loops.
        self.pieces: dict[tuple[Ref, tuple[Loop, ...]], str] = {}
        self._sizes: dict[str, list[str]] = {}
        self._notes: dict[str, str] = {}
        self._added: dict[Hashable, str] = {}

    def add(
        self,
        hint: str,
        values: Array | float,
        *,
        whole: bool = False,
        sizes: Sequence[str] | None = None,
        note: str = "",
        key: Hashable = None,
    ) -> str:
        """New data, or else those already added under the same key."""
        if key is not None and key in self._added:
            return self._added[key]
        name = self._added[key] = self.names.fresh(hint)
        self.variables[name] = Variable(name, np.shape(values), np.asarray(values))
        self._notes[name] = note
        if whole:
            self.integers.add(name)
        if sizes is not None:
            self._sizes[name] = list(sizes)
        return name

    def add_unknown(self, hint: str, like: str, known: Array) -> str:
        """A derived variable with another's shape, and these flat values where they are known."""
        name = self.add(hint, known.reshape(self.variables[like].shape), sizes=self.sizes(like))
        self.variables[name].role[:] = self.variables[like].role
        self.unknown.add(name)
        return name

    def sizes(self, name: str) -> list[str]:
        if name not in self._sizes:
            axes = range(len(self.variables[name].shape))
            self._sizes[name] = [self._size(name, axis) for axis in axes]
        return self._sizes[name]

    def _size(self, name: str, axis: int) -> str:
        shape = self.variables[name].shape
        ends = self._ends.get((name, axis), [])
        for end in sorted(ends, key=lambda end: isinstance(end, Number)):
            if self.constant(end) == shape[axis]:
                return self.names[end.name] if isinstance(end, Ref) else str(shape[axis])
        word = "size" if len(shape) == 1 else f"size{axis + 1}"
        return self.add(f"{name}_{word}", shape[axis], whole=True)

    def constant(self, expr: Expr) -> float | None:
        """The value of a literal, or of a single integer in the data."""
        match expr:
            case Number(value):
                return value
            case Ref(name, ()) if name in self.integers and not self.variables[name].shape:
                return float(self.variables[name].value[0])
        return None

    def type_of(self, name: str) -> str:
        sizes = self.sizes(name)
        return array_of("int", sizes) if name in self.integers else real_type(sizes)

    def data_block(self, users: Sequence[Line]) -> tuple[list[Line], dict[str, Array]]:
        """The declarations and values of the data that the lines mention, scalars first."""
        mentioned = words_in(users)
        known = [name for name in self.variables if name not in self.unknown]
        arrays = [n for n in known if self.variables[n].shape and self.names[n] in mentioned]
        mentioned |= {size for name in arrays for size in self.sizes(name)}
        scalars = [
            name
            for name, variable in self.variables.items()
            if not variable.shape and name not in self.unknown and self.names[name] in mentioned
        ]
        lines, data = [], {}
        for name in (*scalars, *arrays):
            declaration = f"{self.type_of(name)} {self.names[name]};"
            lines.append(Line(declaration, note=self._notes.get(name, "")))
            values = self.variables[name].value.reshape(self.variables[name].shape)
            whole = name in self.integers
            data[self.names[name]] = np.nan_to_num(values).astype(int) if whole else values
        return lines, data


def fits_integers(values: Array) -> bool:
    return bool(((values == np.round(values)) & (np.abs(values) < 2**31)).all())


def words_in(lines: Sequence[Line]) -> set[str]:
    return {word for line in lines for word in (*_WORD.findall(line.text), *words_in(line.body))}


def _counts(statement: Statement) -> Iterator[Expr]:
    """The expressions that Stan wants as integers."""
    yield from (loop.over for loop in statement.loops)
    if isinstance(statement, Stochastic):
        yield from _counts_of_law(statement.target, statement.law)
    for expr in expressions_of(statement):
        if isinstance(expr, Ref):
            yield from expr.indices
        elif isinstance(expr, LogDensity):
            yield from _counts_of_law(expr.value, expr.law)


def _counts_of_law(value: Expr, law: Law) -> Iterator[Expr]:
    row = DISTRIBUTIONS[law.name]
    if row.discrete:
        yield value
    for parameter, arg in zip(parameters_of(row, len(law.args)), law.args, strict=True):
        if parameter.domain.whole:
            yield arg


def _counted(expr: Expr) -> Iterator[str]:
    match expr:
        case Ref(name):
            yield name
        case Span(first=Expr() as first, last=Expr() as last):
            yield from (*_counted(first), *_counted(last))
        case Call("+" | "-" | "*" | "neg", args):
            yield from (name for arg in args for name in _counted(arg))


def _axis_ends(statement: Statement) -> Iterator[tuple[str, int, Expr]]:
    """What the statement says the last position along some variable's axis might be."""
    ranges: dict[Expr, Expr] = {Ref(loop.counter): loop.over for loop in statement.loops}
    for expr in expressions_of(statement):
        if isinstance(expr, Ref):
            for axis, index in enumerate(expr.indices):
                match ranges.get(index, index):
                    case Span(last=Expr() as end) | (Number() as end):
                        yield expr.name, axis, end
