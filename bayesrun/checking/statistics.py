"""Holding statistics of the data, such as `mean(x)`, at their fitted values."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesrun.analysis.blocks import unroll
from bayesrun.analysis.formulas import Formulas
from bayesrun.analysis.terms import Fixed
from bayesrun.arrays import Array
from bayesrun.problem.problem import Problem
from bayesrun.spec.expressions import Call, Expr, Number, Ref, Span, map_children, names_in, walk
from bayesrun.spec.statements import Definition, Loop, Spec

_REDUCTIONS = {"mean", "sd", "sum", "prod", "min", "max", "inprod"}


def with_fitted_statistics(
    problem: Problem, outcomes: Collection[str]
) -> tuple[Spec, dict[str, Array]]:
    """The spec with numbers in place of statistics, and the tables that it now reads.

    A statistic reduces an array of data. One taken within a row, such as `sum(x[i, ])`, belongs to
    that row, and one that sets a size, such as `max(group)`, to the new data. A size that stands
    beside a statistic is part of it, as in `sum(x) / N`.
    """
    spec, freezer = problem.spec, _Freezer(problem, outcomes)
    data_block = tuple(map(freezer.statement, spec.data_block))
    statements = tuple(map(freezer.statement, spec.definitions))
    return replace(spec, data_block=data_block, statements=statements), freezer.tables


class _Freezer:
    def __init__(self, problem: Problem, outcomes: Collection[str]) -> None:
        self.variables = problem.bound.variables
        self.tables: dict[str, Array] = {}
        every = (*problem.spec.data_block, *problem.spec.definitions)
        self.formulas = Formulas(every)
        self.rows = [s.loops[0].over for s in every if s.target.name in outcomes and s.loops]
        ranges = [loop.over for each in every for loop in each.loops]
        ranges += [e for s in every for e in walk(s.target, *s.inputs) if isinstance(e, Span)]
        counters = {loop.counter for each in every for loop in each.loops}
        self.sizing = self.formulas.names(*ranges) - counters
        self.statistics = {
            each.target.name
            for each in every
            if self._is_data(each.target.name)
            and each.target.name not in self.sizing
            and self._has_statistic(each)
        }

    def statement(self, statement: Definition) -> Definition:
        if statement.target.name in self.sizing:
            return statement
        read = self.formulas.names(*statement.inputs)
        summary = self._is_data(statement.target.name) and not self._row_counters(statement)
        beside = self._has_statistic(statement) or bool(read & self.statistics and summary)

        def change(expr: Expr) -> Expr:
            if self._is_statistic(expr, statement) or (beside and self._is_size(expr)):
                return self._fitted(expr, statement)
            return expr if isinstance(expr, Ref | Span) else map_children(expr, change)

        return replace(statement.map(change), target=statement.target)

    def _is_data(self, name: str) -> bool:
        return name in self.variables and bool(self.variables[name].known.any())

    def _has_statistic(self, statement: Definition) -> bool:
        return any(self._is_statistic(expr, statement) for expr in walk(*statement.inputs))

    def _row_counters(self, statement: Definition) -> set[str]:
        def over_rows(loop: Loop) -> bool:
            shared = set(names_in(loop.over)) & set(names_in(*self.rows))
            return loop.over in self.rows or bool(shared)

        return {loop.counter for loop in statement.loops if over_rows(loop)}

    def _is_statistic(self, expr: Expr, statement: Definition) -> bool:
        if not (isinstance(expr, Call) and expr.function in _REDUCTIONS):
            return False
        names = set(names_in(expr))
        arrays = names - {loop.counter for loop in statement.loops}
        if names & self._row_counters(statement) or not all(map(self._is_data, arrays)):
            return False
        return any(
            any(isinstance(index, Span) for index in part.indices)
            or (not part.indices and part.name in arrays and self.variables[part.name].size > 1)
            for part in walk(expr)
            if isinstance(part, Ref)
        )

    def _is_size(self, expr: Expr) -> bool:
        match expr:
            case Ref(name, ()):
                return name in self.sizing and self.variables[name].size == 1
            case Call("length" | "dim", (Ref(_, ()), *_)):
                return True
        return False

    def _fitted(self, expr: Expr, statement: Definition) -> Expr:
        counters = [loop.counter for loop in statement.loops if loop.counter in names_in(expr)]
        scope = unroll(statement, self.variables)
        if not len(scope):
            return expr
        scope = scope if counters else scope.take(np.arange(1))
        groups = list(scope.in_groups(lambda rows: rows.term(expr)))
        values = [(rows, t.value) for rows, t in groups if isinstance(t, Fixed) and not t.shape]
        if len(values) < len(groups) or any(scope.counters[c].min() < 1 for c in counters):
            return expr
        if not counters:
            return Number(float(values[0][1][0]))
        table = np.full([scope.counters[counter].max() for counter in counters], np.nan)
        for rows, value in values:
            table[tuple(rows.counters[counter] - 1 for counter in counters)] = value
        name = f"{statement.target.name}.fitted.{len(self.tables) + 1}"
        self.tables[name] = table
        return Ref(name, tuple(map(Ref, counters)))
