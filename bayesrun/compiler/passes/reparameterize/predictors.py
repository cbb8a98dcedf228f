"""A model's linear predictors, and roughly how much the data say about their coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import expand, factorize
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.likelihood import inlined_rows, numbers
from bayesrun.compiler.passes.table import Table
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Ref

_LINKS = ("exp", "ilogit", "phi", "icloglog")
_PREDICTED = {"dweib": 1, "dgamma": 1}  # the argument, where it is not the first
_TYPICAL_VARIANCE = 0.2  # of a binary outcome


@dataclass(frozen=True, eq=False)
class Column:
    """In each row, a cell of a variable and the number that multiplies it."""

    name: str
    cells: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Predictor:
    """`information` is each row's, by rule of thumb. Terms that are not linear are left out."""

    law: str
    link: str
    columns: list[Column]
    information: Array


def predictors(bound: BoundModel) -> Iterator[Predictor]:
    for block in bound.blocks_with(Role.OBSERVED):
        for table in inlined_rows(bound, block):
            weighted = factorize(table, table.exprs[0])
            count, term = weighted.weights, weighted.unknown
            if not (isinstance(term, LogDensity) and term.law.args):
                continue
            if found := _predictor(table, term.value, term.law, np.abs(count)):
                yield found


def _predictor(table: Table, outcome: Expr, law: Law, count: Array) -> Predictor | None:
    expr, link = law.args[_PREDICTED.get(law.name, 0)], ""
    if not table.is_settled(outcome) or any(table.scope.term(e).shape for e in (expr, outcome)):
        return None
    match factorize(table, expr).unknown:
        case Call(function, (inner,)) if function in _LINKS:
            expr, link = inner, function
    y = numbers(table, outcome)
    terms = [(each.weights, each.unknown) for each in expand(table, expr)]
    if law.name == "dweib" and link == "exp":  # the shape acts as the coefficient of log time
        terms.append((np.log(y), law.args[0]))
    columns = [column for term in terms for column in _columns(table, *term)]
    information = count * _information(table, y, law)
    return Predictor(law.name, link, columns, information) if columns else None


def _columns(table: Table, weights: Array, unknown: Expr) -> Iterator[Column]:
    if not isinstance(unknown, Ref) or table.is_settled(unknown):
        return
    if not (read := table.scope.locate(unknown)).picks:
        weights = weights.reshape(len(table), -1)
        cells = np.broadcast_to(read.cells.reshape(len(read.cells), -1), weights.shape)
        yield from (Column(read.name, *pair) for pair in zip(cells.T, weights.T, strict=True))


def _information(table: Table, y: Array, law: Law) -> Array | float:
    match law.name, law.args:
        case "dbin", (_, trials) if table.is_settled(trials):
            return _TYPICAL_VARIANCE * numbers(table, trials)
        case "dbern", _:
            return _TYPICAL_VARIANCE
        case "dpois", _:
            return y + 0.5
        case "dnorm", (_, precision) if table.is_settled(precision):
            return numbers(table, precision)
        case "dnorm" | "dt", _ if y.var() > 0:
            return 1 / y.var()
    return 1.0
