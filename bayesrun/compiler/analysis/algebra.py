"""Expressions as sums of monomials, so that how a formula is spelt does not matter.

A monomial is a part that the data settle, times factors that they do not:

    a + 2 * (b * x[i] + inprod(X[i, ], c))    is    1 · a,  2 * x[i] · b,  2 * X[i, ] · c

`inprod(X[i, ], c)`, `X[i, ] %*% c` and `sum(X[i, ] * c)` all give that last monomial. To see
through derived nodes, inline them first. Every pass that looks for a linear form uses this module,
and so does the choice of Stan's `_glm` distributions.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.rows import Rows
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, Span, call, walk

ONE = Number(1.0)
_MOST_MONOMIALS = 100  # from multiplying two sums out


@dataclass(frozen=True, eq=False)
class Monomial:
    """`known` times the factors. If some are vectors, so is `known`, and the product is summed."""

    known: Expr
    factors: tuple[Expr, ...]
    scope: Scope = field(repr=False)

    @property
    def unknown(self) -> Expr:
        """The product of the factors, which is `ONE` if there are none."""
        return product(self.factors)

    @cached_property
    def weights(self) -> Array:
        """The value of `known`, as (rows,) or, for an inner product, (rows, length)."""
        return self.scope.values(self.known)

    @property
    def is_inner_product(self) -> bool:
        return bool(_shape(self.scope, self.known))

    @property
    def expr(self) -> Expr:
        """The monomial as an expression again."""
        if self.is_inner_product:
            return call("inprod", self.known, self.unknown)
        return times(self.known, self.unknown)


def expand(rows: Rows, expr: Expr) -> list[Monomial]:
    """The monomials that add up to a scalar expression, with like ones collected.

    Whatever does not come apart is a factor, so this never fails.
    """
    collected: dict[object, Monomial] = {}
    with np.errstate(all="ignore"):
        for each in _Expander(rows).total(expr):
            key = frozenset(Counter(each.factors).items())
            like = collected.get(key)
            collected[key] = replace(like, known=like.known + each.known) if like else each
    return list(collected.values())


def factorize(rows: Rows, expr: Expr) -> Monomial:
    """A scalar expression as one monomial, in which a sum stays a single factor."""
    with np.errstate(all="ignore"):
        if _shape(rows.scope, expr):
            expr = call("sum", expr)
        return _Expander(rows).single(expr)


def times(left: Expr, right: Expr) -> Expr:
    return right if left == ONE else left if right == ONE else left * right


def plus(left: Expr, right: Expr) -> Expr:
    return right if left == Number(0) else left if right == Number(0) else left + right


def added(terms: Iterable[Expr]) -> Expr:
    result: Expr = Number(0)
    for term in terms:
        result = plus(result, term)
    return result


def product(factors: Iterable[Expr]) -> Expr:
    result: Expr = ONE
    for factor in factors:
        match factor:
            case Call("/", (Number(1), divisor)):
                result = result / divisor
            case _:
                result = times(result, factor)
    return result


def _shape(scope: Scope, expr: Expr) -> tuple[int, ...]:
    """An expression's shape in the first row, which stands for them all."""
    if isinstance(expr, Number):
        return ()
    with np.errstate(all="ignore"):
        return scope.take(np.zeros(1, np.intp)).term(expr).shape


class _Expander:
    """The recursion behind `expand`. A monomial of vectors is elementwise until it is summed."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.scope = rows, rows.scope

    def total(self, expr: Expr) -> list[Monomial]:
        """The sum of the expression's elements."""
        shape = _shape(self.scope, expr)
        if not shape:
            return self._terms(expr)
        if len(shape) > 1 or self.rows.is_settled(expr) or self._is_ragged(expr):
            return [self._leaf(call("sum", expr))]
        length = call("length", expr)
        return [summed for each in self._terms(expr) for summed in self._summed(each, length)]

    def _is_ragged(self, vector: Expr) -> bool:
        """Whether its length differs between rows, so that the first row cannot stand for all."""
        sized = (part for part in walk(vector) if isinstance(part, Span) or _is_repeat(part))
        if not any(map(self.rows.varies, sized)):
            return False
        return bool(np.ptp(self.scope.values(call("length", vector))))

    def single(self, expr: Expr) -> Monomial:
        """The expression as one monomial."""
        if self.rows.is_settled(expr):
            return self._leaf(expr)
        match expr:
            case Call("neg", (operand,)):
                return self._times(self._leaf(Number(-1)), self.single(operand))
            case Call("*", (left, right)):
                return self._times(self.single(left), self.single(right))
            case Call("/", (left, right)):
                return self._times(self.single(left), self._reciprocal(right))
            case Call("pow", (base, Number(power))):
                inner, whole = self.single(base), power == round(power)
                if not inner.is_inner_product and (whole or (inner.weights > 0).all()):
                    factors = inner.factors if whole else (inner.unknown,)
                    known = ONE if inner.known == ONE else inner.known**power
                    return Monomial(known, tuple(each**power for each in factors), self.scope)
        return self._leaf(expr)

    def _terms(self, expr: Expr) -> list[Monomial]:
        if self.rows.is_settled(expr):
            return [self._leaf(expr)]
        match expr:
            case Call("+", (left, right)):
                return self._addend(left, expr) + self._addend(right, expr)
            case Call("-", (left, right)):
                return self._addend(left, expr) + self._addend(-right, expr)
            case Call("neg", (operand,)):
                return self._terms(Number(-1) * operand)
            case Call("log", (Call("exp", (operand,)),)):
                return self._terms(operand)
            case Call("*", (left, right)):
                return self._multiplied(expr, self._terms(left), self._terms(right))
            case Call("/", (left, right)):
                return self._multiplied(expr, self._terms(left), [self._reciprocal(right)])
        return [self.single(expr)] if _shape(self.scope, expr) else self._reduction(expr)

    def _addend(self, part: Expr, whole: Expr) -> list[Monomial]:
        """A scalar sum that is added to a vector must not be taken for a vector itself."""
        terms = self._terms(part)
        has_sums = any(each.is_inner_product for each in terms)
        if has_sums and _shape(self.scope, whole) and not _shape(self.scope, part):
            return [self._closed(each) for each in terms]
        return terms

    def _reduction(self, expr: Expr) -> list[Monomial]:
        """A scalar, which may be a sum over vectors."""
        match expr:
            case Call("sum", args):
                return [each for arg in args for each in self.total(arg)]
            case Call("mean", (vector,)):
                return self.total(vector / call("length", vector))
            case Call("inprod" | "%*%", (left, right)):
                left, right = _untransposed(left), _untransposed(right)
                if len(shape := _shape(self.scope, left)) < 2 and shape == _shape(
                    self.scope, right
                ):
                    return self.total(left * right)
        return [self.single(expr)]

    def _summed(self, each: Monomial, length: Expr) -> list[Monomial]:
        """The sum of a monomial's `length` elements, as inner products or as scalar monomials."""
        vectors = [factor for factor in each.factors if _shape(self.scope, factor)]
        scalars = tuple(factor for factor in each.factors if factor not in vectors)
        known = each.known
        if math.prod(_shape(self.scope, known)) == 1:
            known = call("rep", known, length)
        match vectors:
            case []:
                return [replace(each, known=call("sum", known))]
            case [Call("c", elements)] if _shape(self.scope, known) == (len(elements),):
                parts = (self._element(known, n, len(elements)) * e for n, e in enumerate(elements))
                return [t for part in parts for t in self.total(product((part, *scalars)))]
            case [Call("%*%", (matrix, vector))] if self.rows.is_settled(matrix):
                if len(shape := _shape(self.scope, matrix)) == 2 and min(shape) > 1:
                    return self.total(product((call("%*%", known, matrix), *scalars, vector)))
        if _shape(self.scope, known) == _shape(self.scope, each.unknown):
            return [replace(each, known=known)]
        return [self._leaf(call("sum", known * each.unknown))]

    def _element(self, known: Expr, position: int, length: int) -> Expr:
        match known:
            case Call("rep", (value, _)) if not _shape(self.scope, value):
                return value
            case Ref(name, (*others, Span(None | Number(1)))):
                return Ref(name, (*others, Number(position + 1)))
        return call("inprod", known, call("==", Span(ONE, Number(length)), position + 1))

    def _multiplied(
        self, expr: Expr, lefts: Sequence[Monomial], rights: Sequence[Monomial]
    ) -> list[Monomial]:
        if min(len(lefts), len(rights)) > 1 and len(lefts) * len(rights) > _MOST_MONOMIALS:
            return [self._leaf(expr)]
        # A sum that is already taken must not run together with another vector.
        assert isinstance(expr, Call)
        sides = [lefts, rights]
        for own, other in (0, 1), (1, 0):
            clashes = _shape(self.scope, expr) or any(e.is_inner_product for e in sides[other])
            if clashes and not _shape(self.scope, expr.args[own]):
                sides[own] = [self._closed(each) for each in sides[own]]
        return [self._times(left, right) for left in sides[0] for right in sides[1]]

    def _closed(self, each: Monomial) -> Monomial:
        """The monomial with any inner product as one opaque factor."""
        return self._leaf(each.expr) if each.is_inner_product else each

    def _reciprocal(self, expr: Expr) -> Monomial:
        below = self.single(expr)
        known = ONE if below.known == ONE else 1 / below.known
        return Monomial(known, tuple(1 / each for each in below.factors), self.scope)

    def _times(self, left: Monomial, right: Monomial) -> Monomial:
        return Monomial(times(left.known, right.known), left.factors + right.factors, self.scope)

    def _leaf(self, expr: Expr) -> Monomial:
        """An expression that is not taken apart: the known part, or one factor."""
        if self.rows.is_settled(expr):
            return Monomial(expr, (), self.scope)
        return Monomial(ONE, (expr,), self.scope)


def _is_repeat(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function == "rep"


def _untransposed(expr: Expr) -> Expr:
    return expr.args[0] if isinstance(expr, Call) and expr.function == "t" else expr
