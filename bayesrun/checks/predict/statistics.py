"""Holding whatever was computed from the fitted data as a whole at its fitted value.

    mu[i] <- b * (x[i] - mean(x)) + c * (t[i] - N / 2) + u[g[i]]      u[J] <- 0
becomes
    mu[i] <- b * (x[i] - 4.5) + c * (t[i] - 20) + u[g[i]]             u[4] <- 0

No function is singled out. A reference that goes with the row or group being defined, as `x[i]` or
`x[i, ]` does, reads the new data. Any other reference along rows or groups reads a copy of the
fitted variable, and so does a size, except where it sets a range.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.predict.plates import Plate, Plates
from bayesrun.compiler.analysis.blocks import unroll
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.variables import Role
from bayesrun.language.catalog import FUNCTIONS, internal_function
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    Number,
    Ref,
    Span,
    call,
    map_children,
    names_in,
    walk,
)
from bayesrun.language.spec.name_graph import NameGraph, values_read
from bayesrun.language.spec.statements import Definition, Deterministic, Loop, Spec, Stochastic

FITTED = "#fitted"  # ends the name of a copy
_ANY_LAW = Law("dnorm", (Number(0), Number(1)))  # of a copy whose values are supplied

type _Live = Mapping[Plate, int]  # plates that are sliced for the target, with their fitted lengths


class HeldStatistics:
    """Rewrites a fitted model as `spec`, in which statistics of the fitted data are held.

    `rows` are the plates that the new data replace, and `groups` those that they may add to. The
    copies of fitted data that `spec` reads are in `tables`. `unknown` maps each copy of an unknown
    to the variable whose draws it takes. The `recomputed` variables are never copied.
    """

    def __init__(
        self,
        plates: Plates,
        rows: Collection[Plate],
        groups: Collection[Plate],
        outcomes: Collection[str],
        recomputed: Collection[str] = (),
    ) -> None:
        self.plates, self.variables, self.recomputed = plates, plates.variables, recomputed
        self.rows, self.groups = set(rows), set(groups) - set(rows)
        self.tables: dict[str, Array] = {}
        self.unknown: dict[str, str] = {}
        spec, watched = plates.problem.spec, self.rows | self.groups
        graph = NameGraph(plates.statements, sizes=False)
        self.feeding = graph.upstream(outcomes)
        formulas = NameGraph(
            (s for s in plates.statements if isinstance(s, Deterministic)), sizes=False
        )
        ranges = {name for plate in watched for name in plates.sizes.get(plate, ())}
        self.of_outcomes = formulas.downstream(outcomes)
        measured = {name for name in ranges if not self.plates.is_along(name, watched)}
        self.sizing = {
            name
            for name in formulas.upstream(measured - self.of_outcomes)
            if name in self.variables and not self.plates.is_along(name, watched)
        } | ((ranges - measured) & formulas.parents.keys())
        summaries = [s for s in plates.statements if self._summarises_predictions(s)]
        self.summaries = {
            name
            for name in formulas.downstream(s.target.name for s in summaries)
            if not self.plates.is_along(name, self.rows)
        }
        self.with_reference_level = {
            s.target.name for s in spec.definitions if self._is_reference_level(s)
        }
        blocks = [
            tuple(new for statement in block for new in self._statement(statement))
            for block in (spec.data_block, spec.definitions)
        ]
        declarations = tuple(
            replace(each, sizes=tuple(map(self._extent, plates.of(each.name), each.sizes)))
            for each in spec.declarations
        )
        self.spec: Spec = replace(
            spec,
            data_block=blocks[0],
            statements=(*blocks[1], *map(self._stand_in, self.unknown)),
            declarations=declarations,
        )

    def _is_data(self, name: str) -> bool:
        return name in self.variables and bool(self.variables[name].known.any())

    def _summarises_predictions(self, statement: Definition) -> bool:
        """Whether it sums up rows, as `sum(mu) / N` does, with no outcome resting on it."""
        name = statement.target.name
        if name in self.feeding or self.plates.is_along(name, self.rows):
            return False
        read = (ref.name for ref in values_read(*statement.inputs))
        return any(self.plates.is_along(own, self.rows) and not self._is_data(own) for own in read)

    def _is_reference_level(self, statement: Definition) -> bool:
        """Whether it defines a group that a size picks, as `u[J] <- 0` does."""
        return any(
            plate in self.groups
            and not isinstance(index, Span)
            and self.sizing & {*names_in(index)}
            for plate, index in self.plates.indexed(statement.target)
        )

    def _statement(self, statement: Definition) -> Iterator[Definition]:
        if statement.target.name in self.sizing:
            yield statement
            return
        self._current, self._new_group = statement, ""
        self._counters = {
            loop.counter: self.plates.of_counter(statement, loop.counter)
            for loop in statement.loops
        }
        held, over_groups = self._held(), self._loop_to_split()
        if over_groups is None:
            yield held
            return
        loop, loops = statement.loops[over_groups], held.loops
        assert isinstance(loop.over, Span) and loop.over.last
        fitted, extent = self._fitted(loop.over), self._length(self._counters[loop.counter])
        assert isinstance(fitted, Span) and isinstance(fitted.last, Number)
        yield replace(held, loops=_with(loops, over_groups, fitted))
        siblings = (
            self._fitted(own.over.last)
            for other in self.plates.statements
            if other.target.name == statement.target.name
            for own in other.loops
            if self.plates.of_counter(other, own.counter) == self._counters[loop.counter]
            and isinstance(own.over, Span)
            and own.over.last
        )
        if all(end.value <= fitted.last.value for end in siblings if isinstance(end, Number)):
            self._new_group = loop.counter
            added = Span(Number(extent + 1), loop.over.last + (extent - fitted.last.value))
            yield replace(self._held(), loops=_with(loops, over_groups, added))

    def _loop_to_split(self) -> int | None:
        """Which loop over groups, if any, must define new groups apart from fitted ones."""
        statement = self._current
        for at, loop in enumerate(statement.loops):
            if self._counters[loop.counter] not in self.groups or not isinstance(loop.over, Span):
                continue
            if self._counters.keys() & names_in(loop.over):
                continue
            by_group = (e for e in walk(*statement.inputs) if _is_reduction_for(e, loop.counter))
            if statement.target.name in self.with_reference_level or any(
                self.plates.is_along(name, self.rows) for name in names_in(*by_group)
            ):
                return at
        return None

    def _length(self, plate: Plate) -> int:
        name = self._current.target.name
        return max(
            (
                extent
                for own, extent in zip(
                    self.plates.of(name), self.variables[name].shape, strict=True
                )
                if own == plate
            ),
            default=0,
        )

    def _held(self) -> Definition:
        statement, target = self._current, self._current.target
        shape = self.variables[target.name].shape if target.name in self.variables else ()
        axes = list(zip(self.plates.indexed(target), shape, strict=False))
        sliced = [(plate, n) for (plate, index), n in axes if isinstance(index, Span)]
        if sliced and len(lengths := self._shape(target)) == len(sliced):
            sliced = [(plate, n) for (plate, _), n in zip(sliced, lengths, strict=True)]
        self._own_plates = {  # `mu[1] <- b * x[1]` defines a row, from that row's own data
            plate
            for (plate, index), _ in axes
            if not isinstance(index, Span) and not self._counters.keys() & names_in(index)
        }
        live = dict(sliced)

        def part(expr: Expr) -> Expr:
            is_argument = isinstance(statement, Stochastic) and isinstance(expr, Ref)
            whole = dict.fromkeys(self.groups, 0) if is_argument else {}
            return self._hold(expr, whole | live)

        loops = tuple(
            Loop(loop.counter, self._range(self._counters[loop.counter], loop.over))
            for loop in statement.loops
        )
        if isinstance(statement, Stochastic):
            changed: Definition = replace(statement, law=statement.law.map(part))
        else:
            changed = replace(statement, value=part(statement.value))
        return replace(changed, target=self._new(target), loops=loops)

    def _hold(self, expr: Expr, live: _Live) -> Expr:
        if isinstance(expr, Ref):
            if expr.name in self._counters or expr.name not in self.variables:
                return expr
            return self._fitted(expr) if self._is_held(expr, live) else self._new(expr)
        if not isinstance(expr, Call) or FUNCTIONS[expr.function].elementwise:
            return map_children(expr, lambda child: self._hold(child, live))
        if self._new_group and _is_reduction_for(expr, self._new_group):
            return expr
        if kept := {p: n for p, n in live.items() if n in self._shape(expr)}:
            if expr.function == "rank" and kept.keys() & self.rows:
                return self._rank_among_fitted(expr.args[0], kept)
            return map_children(
                expr, lambda arg: arg if self._is_size(arg) else self._hold(arg, kept)
            )
        for ref in values_read(expr):  # as in `inprod(L[i, ], z[])`, where z must follow L
            if self._is_tied(ref, self.rows) or (
                self._is_tied(ref, self.groups) and not self.plates.is_along(ref.name, self.rows)
            ):
                kept |= {p: 0 for p, index in self.plates.indexed(ref) if isinstance(index, Span)}
        return self._folded(expr, map_children(expr, lambda arg: self._hold(arg, kept)))

    def _is_held(self, ref: Ref, live: _Live) -> bool:
        name, is_summary = ref.name, self._current.target.name in self.summaries
        if name in self.recomputed or self._is_tied(ref, self.rows):
            return False
        if name in self.sizing and not self.plates.is_along(name, self.rows | self.groups):
            return not is_summary and not self._counters.keys() & names_in(ref)
        loose = {
            plate
            for plate, index in self.plates.indexed(ref)
            if plate not in (live if isinstance(index, Span) else self._own_plates)
            and (isinstance(index, Span) or plate in self.rows or self._is_data(name))
        }
        if loose & self.rows:
            return self._is_data(name) or self._current.target.name in self.feeding
        return bool(loose & self.groups) and not self._is_tied(ref, self.groups)

    def _is_tied(self, ref: Ref, plates: Collection[Plate]) -> bool:
        """Whether a counter chooses its place along one of the plates."""
        for plate, index in self.plates.indexed(ref):
            own = {self._counters[name] for name in names_in(index) if name in self._counters}
            if plate in self.rows and plate not in self.plates.of(self._current.target.name):
                own -= self.groups  # as in `mean(x[first[j]:last[j]])`
            if plate in plates and own:
                return True
        return False

    def _is_size(self, expr: Expr) -> bool:
        return all(ref.name in self.sizing for ref in values_read(expr))

    def _new(self, ref: Ref) -> Ref:
        """The reference to the new variable. Sizes that place a row or end a slice are new too."""
        indices = (
            self._range(plate, index)
            if isinstance(index, Span) or plate in self.rows
            else self._hold(index, {})
            for plate, index in self.plates.indexed(ref)
        )
        return Ref(ref.name, tuple(indices)) if ref.indices else ref

    def _range(self, plate: Plate, over: Expr) -> Expr:
        if plate in self.groups and isinstance(over, Span) and over.last:
            if self._counters.keys() & names_in(over):
                return over
            return Span(over.first, self._extent(plate, over.last))
        return over if plate in self.rows else self._hold(over, {})

    def _extent(self, plate: Plate, size: Expr) -> Expr:
        """A plate's size. For groups it is at least the fitted one, so that none is lost."""
        if plate not in self.groups:
            return size
        fitted = Number(float(self._outside_loops().whole_number(size)[0]))
        of_outcomes = any(ref.name in self.of_outcomes for ref in values_read(size))
        return fitted if of_outcomes or isinstance(size, Number) else call("max", size, fitted)

    def _fitted(self, expr: Expr) -> Expr:
        """The expression as it was in the fit."""
        if (number := self._number(expr)) is not None:
            return number
        copied = map_children(expr, self._fitted)
        if not isinstance(copied, Ref) or copied.name in self._counters:
            return copied
        variable, name = self.variables[copied.name], copied.name + FITTED
        if (variable.known | (variable.has(Role.UNDEFINED))).all():
            self.tables[name] = variable.value.reshape(variable.shape)
        else:
            self.unknown[name] = variable.name
        return Ref(name, copied.indices)

    def _folded(self, old: Expr, new: Expr) -> Expr:
        """The fitted number in place of `new`, if that reads only fitted copies."""
        is_fitted = all(name.endswith(FITTED) for name in names_in(new))
        return (is_fitted and self._number(old)) or new

    def _number(self, expr: Expr) -> Number | None:
        if isinstance(expr, Span) or self._counters.keys() & names_in(expr):
            return None
        term = self._outside_loops().term(expr)
        is_number = isinstance(term, Fixed) and not term.shape
        return Number(float(term.value[0])) if isinstance(term, Fixed) and is_number else None

    def _rank_among_fitted(self, subject: Expr, live: _Live) -> Expr:
        """A new value ranks where it falls among the fitted ones, between those on either side."""
        term = self._scope().term(subject)
        if not isinstance(term, Fixed) or self._counters.keys() & names_in(subject):
            return call("rank", self._hold(subject, live))
        values, counts = np.unique(term.value, return_counts=True)
        name = f"{self._current.target.name}{len(self.tables)}"
        self.tables[f"{name}.values{FITTED}"] = values
        self.tables[f"{name}.ranks{FITTED}"] = np.cumsum(counts) - (counts - 1) / 2
        tables = (Ref(f"{name}.{part}{FITTED}") for part in ("values", "ranks"))
        return call(_INTERPOLATE_EACH, self._hold(subject, live), *tables)

    def _outside_loops(self) -> Scope:
        return Scope.outside_loops(self.variables, self.plates.statements[0].place)

    def _scope(self) -> Scope:
        scope = unroll(self._current, self.variables)
        return scope.take(np.arange(min(1, len(scope))))

    def _shape(self, expr: Expr) -> tuple[int, ...]:
        """An expression's shape in the first row of the fitted statement."""
        scope = self._scope()
        if not len(scope):
            return ()
        return (scope.locate(expr) if isinstance(expr, Ref) else scope.term(expr)).shape

    def _stand_in(self, name: str) -> Stochastic:
        shape = self.variables[self.unknown[name]].shape
        loops = tuple(Loop(f"#{at}", Span(Number(1), Number(n))) for at, n in enumerate(shape))
        return Stochastic(
            Ref(name, tuple(Ref(loop.counter) for loop in loops)), _ANY_LAW, loops=loops
        )


def _with(loops: tuple[Loop, ...], at: int, over: Expr) -> tuple[Loop, ...]:
    return (*loops[:at], replace(loops[at], over=over), *loops[at + 1 :])


def _is_reduction_for(expr: Expr, counter: str) -> bool:
    is_reduction = isinstance(expr, Call) and not FUNCTIONS[expr.function].elementwise
    return is_reduction and counter in names_in(expr)


def _interpolate_each(at: Array, xs: Array, ys: Array) -> Array:
    return np.interp(at, xs.ravel(), ys.ravel())


_INTERPOLATE_EACH = "interpolate_each"
internal_function(_INTERPOLATE_EACH, _interpolate_each, 1, 1, 1)
