"""Compiling a statement's expressions to terms, for all its rows at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NoReturn

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import faults
from bayesrun.compiler.analysis.laws import LawTerms, parameters_of
from bayesrun.compiler.analysis.terms import (
    Fixed,
    Pick,
    Read,
    Term,
    apply,
    reshape,
    squeezed,
    take_rows,
)
from bayesrun.compiler.analysis.variables import State, Variable
from bayesrun.errors import Place
from bayesrun.language.catalog import DISTRIBUTIONS, FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Number, Ref, Span

MAX_ROWS = 20_000_000  # passes through a statement's loops, and cells of a variable not in the data
MAX_CELLS = 50_000_000  # cells that one expression touches over all its rows, beyond the data's own
BLANK = Span()  # the index in x[]


class Ragged(Exception):
    """The rows differ in shape; those with the same key go together."""

    def __init__(self, keys: Array) -> None:
        self.keys = keys


class Unshaped(Exception):
    """The expression reads a variable whose shape is not known yet."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True, eq=False)
class Scope:
    """Rows of a statement, with the value of each loop counter in each row.

    A row is one pass through the statement's loops, and `passes` numbers the rows in that order.
    """

    variables: Mapping[str, Variable]
    place: Place
    counters: Mapping[str, Array]
    passes: Array

    @classmethod
    def outside_loops(cls, variables: Mapping[str, Variable], place: Place) -> Scope:
        return cls(variables, place, {}, np.zeros(1, np.intp))

    def __len__(self) -> int:
        return len(self.passes)

    def take(self, rows: Array) -> Scope:
        counters = {name: values[rows] for name, values in self.counters.items()}
        return Scope(self.variables, self.place, counters, self.passes[rows])

    def in_groups[T](self, compile_rows: Callable[[Scope], T]) -> Iterator[tuple[Scope, T]]:
        """Calls `compile_rows` on all the rows, or on groups if slices differ in length."""
        try:
            compiled = compile_rows(self)
        except Ragged as ragged:
            for rows in group_rows(ragged.keys):
                yield from self.take(rows).in_groups(compile_rows)
        else:
            yield self, compiled

    def term(self, expr: Expr) -> Term:
        """The expression compiled for every row. What the data settle is computed now."""
        match expr:
            case Number(value):
                return Fixed(np.array([value], float))
            case Ref(name) if name in self.counters and not expr.indices:
                return Fixed(self.counters[name].astype(float))
            case Ref():
                return self._read(expr)
            case Span():
                first, lengths = self.span(expr)
                if (lengths != lengths[0]).any():
                    self.check_size(lengths.sum(), MAX_CELLS)
                    raise Ragged(lengths)
                self.check_size(len(first) * lengths[0], MAX_CELLS)
                return Fixed(first[:, None] + np.arange(lengths[0], dtype=float))
            case Call("length" | "dim"):
                return self._measure(expr)
            case Call():
                return self._call(expr)
            case LogDensity(value, law):
                return self._log_density(value, law)
        raise TypeError(expr)

    def values(self, expr: Expr) -> Array:
        """An expression that the data settle, as (rows, *own shape)."""
        (_, first), *others = groups = self.values_by_group(expr)
        if not others:
            return np.broadcast_to(first, (len(self), *first.shape[1:]))
        values = np.empty((len(self), *first.shape[1:]))
        for rows, part in groups:
            values[rows] = part
        return values

    def values_by_group(self, expr: Expr) -> list[tuple[Array, Array]]:
        """The positions and the values of each group of rows in which its parts have one shape."""
        numbered = replace(self, passes=np.arange(len(self)))
        with np.errstate(all="ignore"):
            terms = numbered.in_groups(lambda rows: rows.term(expr))
            return [(rows.passes, term.evaluate(State({}))[0]) for rows, term in terms]

    def span(self, span: Span) -> tuple[Array, Array]:
        """Each row's first value and length."""
        assert span.first and span.last
        first, last = (self.whole_number(end) for end in (span.first, span.last))
        return first, np.maximum(last - first + 1, 0)

    def whole_number(self, expr: Expr) -> Array:
        """A single number that the data must settle, as an integer for each row."""
        plain = self.plain_index(expr)
        return self.whole(expr, self.of_rank(expr, 0)) if plain is None else plain

    def plain_index(self, expr: Expr) -> Array | None:
        """The integers of a loop counter or a literal, which most indices are, without checks."""
        if isinstance(expr, Number):
            is_whole = abs(expr.value) < 2**53 and expr.value == int(expr.value)
            return np.array([int(expr.value)]) if is_whole else None
        values = (
            self.counters.get(expr.name) if isinstance(expr, Ref) and not expr.indices else None
        )
        return values if values is not None and values.dtype == np.intp else None

    def whole(self, expr: Expr, term: Term) -> Array:
        """A term that must be settled by the data, as integers."""
        if not isinstance(term, Fixed):
            raise faults.not_fixed(self, expr, term)
        rounded = np.rint(term.value)
        if not (is_whole := np.abs(term.value - rounded) < 1e-8).all():
            raise faults.not_whole(self, expr, term.value, ~is_whole)
        return np.minimum(np.maximum(rounded, -(2**53)), 2**53).astype(np.intp)

    def of_rank(self, expr: Expr, rank: int, user: str = "") -> Term:
        """The term as a scalar, vector or matrix. `user` is what needs it, for the error."""
        term = self.term(expr)
        if len(term.shape) == rank:
            return term
        shape = squeezed(term.shape)
        if len(shape) > rank:
            raise faults.wrong_rank(self, expr, term.shape, rank, user)
        return reshape(term, shape + (1,) * (rank - len(shape)))

    def law(self, law: Law) -> LawTerms:
        """A distribution's arguments and bounds as terms, with their shapes checked."""
        row = DISTRIBUTIONS[law.name]
        ranks = (parameter.rank for parameter in parameters_of(row, len(law.args)))
        if law.name == "dsum":  # the one law that applies to arrays cell by cell
            parts = [self.term(arg) for arg in law.args]
            row = replace(row, rank=len(parts[0].shape), shape=np.broadcast_shapes)
        else:
            parts = [self.of_rank(a, r, law.name) for a, r in zip(law.args, ranks, strict=True)]
        shapes = [part.shape for part in parts]
        try:
            shape = tuple(row.shape(*shapes)) if row.shape else ()
        except ValueError:
            raise faults.shapes_differ(self, law.name, law.args, shapes) from None
        if law.truncated:
            ends = (law.lower or Number(-math.inf), law.upper or Number(math.inf))
            parts += [self.of_rank(end, 0, "T(,)") for end in ends]
        return LawTerms(row, tuple(parts), law.truncated, shape)

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise Unshaped(name)
        return self.variables[name]

    def locate(self, ref: Ref) -> Read:
        """The cells that a reference names."""
        variable = self.variable(ref.name)
        if not ref.indices:
            return Read(ref.name, np.arange(variable.size).reshape(1, *variable.shape))
        if len(ref.indices) != len(variable.shape):
            raise faults.wrong_index_count(self, ref, variable)
        cells: Array = np.zeros(1, np.intp)
        picks = []
        limit = MAX_CELLS + variable.size
        for axis, (index, extent) in enumerate(zip(ref.indices, variable.shape, strict=True)):
            stride = math.prod(variable.shape[axis + 1 :])
            positions = (
                np.arange(1, extent + 1)[None] if index == BLANK else self.plain_index(index)
            )
            if positions is None:
                term = self.term(index)
                if not isinstance(term, Fixed) and not squeezed(term.shape):
                    picks.append(Pick(reshape(term, ()), stride, extent))
                    continue
                positions = self.whole(index, term)
            if not positions.size or positions.min() < 1 or positions.max() > extent:
                raise faults.out_of_range(self, ref, axis, positions, variable)
            offsets = positions - 1 if stride == 1 else (positions - 1) * stride
            if offsets.ndim > 1:
                cells = cells[..., None]
                self.check_size(
                    max(len(cells), len(offsets)) * cells[0].size * offsets[0].size, limit
                )
            inner = [1] * (cells.ndim - 2) + [-1] if cells.ndim > 1 else []
            cells = cells + offsets.reshape(len(offsets), *inner)
        self.check_size(cells.size * math.prod(pick.extent for pick in picks), limit)
        return Read(ref.name, cells, tuple(picks))

    def check_size(self, size: float, limit: int) -> None:
        if size > limit:
            raise faults.too_large(self.place, size, limit)

    def _read(self, ref: Ref) -> Term:
        read, variable = self.locate(ref), self.variables[ref.name]
        variable.used[read.candidates] = True
        if not read.picks and variable.known[read.cells].all():
            return Fixed(variable.value[read.cells])
        return read

    def _measure(self, call: Call) -> Term:
        """`length(x)` or `dim(x)[k]`, which need the shape of x and not its values."""
        subject, *axis = call.args
        if isinstance(subject, Ref) and subject.name not in self.counters:
            shape = self.locate(subject).shape
        else:
            shape = self.term(subject).shape
        if call.function == "length":
            return Fixed(np.array([math.prod(shape)], float))
        extents = np.array(shape or (1,), float)
        if not axis:
            return Fixed(extents[None])
        which = self.whole_number(axis[0])
        if which.min() < 1 or which.max() > len(extents):
            raise faults.no_such_axis(self, call, shape)
        return Fixed(extents[which - 1])

    def _call(self, call: Call) -> Term:
        """A function of terms. One that is not elementwise is tried on ones, to find its shape."""
        function = FUNCTIONS[call.function]
        args = [self.term(arg) for arg in call.args]
        shapes = [arg.shape for arg in args]

        def refuse() -> NoReturn:
            raise faults.shapes_differ(self, call.function, call.args, shapes) from None

        if function.elementwise:
            shape = max(shapes, key=lambda own: (math.prod(own), len(own)))
            if any(squeezed(own) not in ((), squeezed(shape)) for own in shapes):
                refuse()
            aligned = (reshape(a, shape if squeezed(a.shape) else (1,) * len(shape)) for a in args)
            return apply(function.evaluate, tuple(aligned), shape)
        if call.function == "rep":
            args[1] = self._repeats(call.args[1], args[0], args[1])
        first_row = np.zeros(1, np.intp)
        samples = [
            take_rows(arg.value, first_row) if isinstance(arg, Fixed) else np.ones((1, *arg.shape))
            for arg in args
        ]
        try:
            shape = function.evaluate(*(sample[None] for sample in samples)).shape[2:]
        except ValueError:
            refuse()
        return apply(function.evaluate, tuple(args), shape)

    def _repeats(self, expr: Expr, repeated: Term, times: Term) -> Term:
        """The second argument of `rep`, which decides the result's shape."""
        counts = self.whole(expr, times)
        self.check_size(counts.sum(dtype=float) * math.prod(repeated.shape), MAX_CELLS)
        if (counts != counts[0]).any():
            raise Ragged(np.unique(counts, axis=0, return_inverse=True)[1].ravel())
        return Fixed(counts[:1].astype(float))

    def _log_density(self, value: Expr, law: Law) -> Term:
        terms, subject = self.law(law), self.term(value)
        if squeezed(subject.shape) != squeezed(terms.shape):
            raise faults.target_mismatch(self, value, subject.shape, terms.shape, law.name)

        def compute(at: Array, *parts: Array) -> Array:
            result = terms.with_values(parts).log_density(at)
            for given in (at, *parts):  # what is not known is not therefore impossible
                unknown = np.isnan(given).any(axis=tuple(range(2, given.ndim)))
                result = np.where(unknown, np.nan, result) if unknown.any() else result
            return result

        return apply(compute, (reshape(subject, terms.shape), *terms.parts), ())


def group_rows(keys: Array) -> list[Array]:
    """The row numbers that share each key, by rising key."""
    if not len(keys) or (keys == keys[0]).all():
        return [np.arange(len(keys))] if len(keys) else []
    order = np.argsort(keys, kind="stable")
    ends = (np.flatnonzero(np.diff(keys[order])) + 1).tolist()
    return [order[start:end] for start, end in pairwise([0, *ends, len(keys)])]
