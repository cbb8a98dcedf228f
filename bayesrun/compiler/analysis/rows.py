"""What the data say about an expression in the rows of a statement.

    for (i in 1:3) { y[i] ~ dpois(hours[i] * exp(a + b * x[i])) }      # hours are 2, 5, 1

Here `hours[i]` is settled, with the values 2, 5, 1. The whole mean is not, but its range starts
at 0, and it is positive. The passes' `Table` and the Stan generator's `Site` are both `Rows`.
"""

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.value_ranges import Range, ValueRanges
from bayesrun.compiler.analysis.variables import Role
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Ref,
    Span,
    call,
    children,
    map_children,
    names_in,
)


class Rows:
    """The rows are those of `scope`, whose counters may be any columns of data."""

    scope: Scope

    def varies(self, expr: Expr) -> bool:
        """Whether the expression mentions a counter, whatever values that has."""
        return any(name in self.scope.counters for name in names_in(expr))

    def is_settled(self, expr: Expr) -> bool:
        """Whether the data settle the expression in every row."""
        if isinstance(expr, Call) and expr.function in ("length", "dim"):
            return True
        if not all(map(self.is_settled, children(expr))):
            return False
        if not isinstance(expr, Ref) or (expr.name in self.scope.counters and not expr.indices):
            return True
        known = self.scope.variables[expr.name].known
        if known.all() or not known.any():
            return bool(known.all())
        reads = self.scope.in_groups(lambda rows: rows.locate(expr))
        return all(known[read.cells].all() for _, read in reads)

    def values(self, expr: Expr) -> Array:
        """A settled expression, as (rows, *own shape). It must have one shape in all rows."""
        return self.scope.values(expr)

    def is_finite(self, expr: Expr) -> bool:
        """Whether the settled numbers in the expression are."""
        if not self.is_settled(expr):
            return isinstance(expr, Ref) or all(map(self.is_finite, children(expr)))
        return all(np.isfinite(part).all() for _, part in self.scope.values_by_group(expr))

    def range(self, expr: Expr, ranges: ValueRanges) -> Range:
        """Ends that hold in every row, whatever the unknowns are."""

        def bounded(part: Expr) -> Expr:
            if isinstance(part, Span) or not self.is_settled(part):
                return part if isinstance(part, Ref | Span) else map_children(part, bounded)
            values = np.concatenate([own for _, own in self.scope.values_by_group(part)], axis=None)
            return call("c", values.min(), values.max()) if values.size else part

        return ranges.range(bounded(expr))

    def is_within(self, expr: Expr, ranges: ValueRanges, lower: float, upper: float) -> bool:
        """Whether the expression stays from `lower` to `upper`, the ends included."""
        least, most = self.range(expr, ranges)
        return least >= lower and most <= upper

    def is_positive(self, expr: Expr, ranges: ValueRanges) -> bool:
        """Whether the expression is above 0, and not merely at least 0."""
        if self.is_settled(expr):
            return all((part > 0).all() for _, part in self.scope.values_by_group(expr))
        if ranges.range(expr)[0] > 0:
            return True
        match expr:
            case Ref(name):
                return self._is_parameter_within(name, ranges, np.inf)
            case Call("exp" | "ilogit", (operand,)):
                return self.is_finite(operand)
            case Call("+" | "*" | "/" | "sqrt" | "square" | "inv_sqrt", args):
                return all(self.is_positive(arg, ranges) for arg in args)
            case Call("pow", (base, _)):
                return self.is_positive(base, ranges)
        return False

    def is_proper_fraction(self, expr: Expr, ranges: ValueRanges) -> bool:
        """Whether the expression is above 0 and below 1."""
        if self.is_settled(expr):
            return self.is_positive(expr, ranges) and self.is_positive(1 - expr, ranges)
        return isinstance(expr, Ref) and self._is_parameter_within(expr.name, ranges, 1)

    def _is_parameter_within(self, name: str, ranges: ValueRanges, upper: float) -> bool:
        """A continuous parameter never reaches the ends of its range."""
        least, most = ranges.range(Ref(name))
        free = self.scope.variables[name].has(Role.FREE, Role.UNDEFINED).all()
        return bool(free and least >= 0 and most <= upper and not ranges.is_whole(Ref(name)))
