"""One row of a statement as text for a message: `dbin(theta[3], N[3])`, with its values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.errors import BayesrunError
from bayesrun.language.spec.expressions import Expr, Law, Number, Ref, map_children, walk
from bayesrun.language.spec.text import expression_text, law_text

if TYPE_CHECKING:
    from bayesrun.compiler.analysis.scope import Scope


def number_text(values: Array | float) -> str:
    """A number, or the start of an array, for a message."""
    flat = np.ravel(values)
    listed = ", ".join(f"{value:.10g}" for value in flat[:8]) + (", ..." if len(flat) > 8 else "")
    return listed if len(flat) == 1 else f"({listed})"


class Row:
    """Writes expressions with one row's counters filled in."""

    def __init__(self, scope: Scope, row: int) -> None:
        self.scope = scope.take(np.array([row]))

    def value(self, expr: Expr) -> Array | None:
        """The expression's value in this row, if the data settle it."""
        try:
            with np.errstate(all="ignore"):
                term = self.scope.term(expr)
        except BayesrunError:
            return None
        return term.value[0] if isinstance(term, Fixed) else None

    def _with_counters(self, expr: Expr) -> Expr:
        if isinstance(expr, Ref) and expr.name in self.scope.counters:
            return Number(float(self.scope.counters[expr.name][0]))
        if isinstance(expr, Ref):
            return Ref(expr.name, tuple(map(self._index, expr.indices)))
        return map_children(expr, self._with_counters)

    def _index(self, expr: Expr) -> Expr:
        """Arithmetic on counters is worked out; ids from the data keep their names."""
        names = [part.name for part in walk(expr) if isinstance(part, Ref)]
        if names and all(name in self.scope.counters for name in names):
            value = self.value(expr)
            if value is not None and value.size == 1:
                return Number(value.item())
        return self._with_counters(expr)

    def text(self, expr: Expr) -> str:
        return expression_text(self._with_counters(expr))

    def has(self, expr: Expr, value: Array | float) -> str:
        """`sd[3] is -1`, to start a sentence with, or `This has -1` for a literal."""
        start = "This has" if isinstance(expr, Number) else f"{self.text(expr)} is"
        return f"{start} {number_text(value)}"

    def law(self, law: Law) -> str:
        return law_text(law.map(self._with_counters))

    def facts(self, *exprs: Expr) -> str:
        """`N[3] = 12, cut = 5`: the known variables that the expressions mention."""
        found = {}
        for part in walk(*exprs):
            named = isinstance(part, Ref) and part.name not in self.scope.counters
            if named and (value := self.value(part)) is not None:
                found[self.text(part)] = number_text(value)
        return ", ".join(f"{name} = {value}" for name, value in found.items())
