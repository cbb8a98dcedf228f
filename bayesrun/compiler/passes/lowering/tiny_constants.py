"""Keep JAGS from confusing very small constants with each other, and with zero.

JAGS reuses a node when a function's constant arguments are within 16 machine epsilons of an earlier
call's, whatever their size (`lt` in its NodeFactory.h), and reads literals in the same way. It
compares unknowns by identity, so a tiny constant is made to depend on an unknown that is always 1.

    y[i] ~ dnorm(b * x[i], 1e-20)

becomes

    one ~ dcat(1)
    y[i] ~ dnorm(b * (x_enlarged[i] * one / 2^66), constant)
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.prune import prune
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    LogDensity,
    Number,
    Ref,
    map_children,
)
from bayesrun.language.spec.name_graph import values_read
from bayesrun.language.spec.statements import Statement, Stochastic

TINY = 1e-11  # above this, JAGS's tolerance changes a value by under 0.04%
_LINEAR = ("+", "-", "*", "neg", "sum", "inprod", "%*%")


def separate_tiny_constants(bound: BoundModel, context: Context) -> Rewrite | None:
    if not _Guard(bound).edit():
        return None
    guard = _Guard(pruned := prune(bound))  # NumPy has now computed every constant statement
    model = guard.draft.bind() if guard.edit() else pruned
    return Rewrite(model, "Kept very small constants apart, which JAGS would take to be equal.")


class _Guard:
    def __init__(self, bound: BoundModel) -> None:
        self.draft = Draft(bound)
        self._unknown = {name for name, own in bound.variables.items() if not own.known.any()}
        self._enlarged: dict[str, tuple[str, float]] = {}

    def edit(self) -> bool:
        """Guard every statement, and say whether any needed it."""
        for statement in self.draft.bound.spec.statements:
            if (guarded := self._statement(statement)) != statement:
                self.draft.swap(statement, guarded)
        return self.draft.changed

    def _statement(self, statement: Statement) -> Statement:
        scopes = [block.scope for block in self.draft.bound.blocks_of(statement)]
        if not isinstance(statement, Stochastic):
            return replace(statement, value=self._operand(statement.value, scopes, linear=True))
        return replace(statement, law=statement.law.map(lambda arg: self._argument(arg, scopes)))

    def _argument(self, arg: Expr, scopes: list[Scope]) -> Expr:
        """A distribution's arguments are never compared, so only what is inside them matters."""
        if isinstance(arg, Number) and 0 < abs(arg.value) < TINY:
            return Ref(self.draft.add_data("constant", arg.value))
        return self._inside(arg, scopes)

    def _inside(self, expr: Expr, scopes: list[Scope]) -> Expr:
        is_size = isinstance(expr, Call) and expr.function in ("length", "dim")
        if is_size or not isinstance(expr, Call | LogDensity):
            return expr
        linear = isinstance(expr, Call) and expr.function in _LINEAR
        return map_children(expr, lambda child: self._operand(child, scopes, linear))

    def _operand(self, expr: Expr, scopes: list[Scope], linear: bool) -> Expr:
        inside = self._inside(expr, scopes)
        if inside != expr or not self._is_tiny(expr, scopes, linear):
            return inside
        match expr:
            case Number(value):
                factor = _enlargement(np.array(value))
                return value * factor * self.one / factor
            case Ref(name):
                enlarged, factor = self._enlarge(name)
                return replace(expr, name=enlarged) * self.one / factor
            case Call(args=(first, *rest)):
                return replace(expr, args=(first * self.one, *rest))
        return expr

    def _is_tiny(self, expr: Expr, scopes: list[Scope], linear: bool) -> bool:
        if isinstance(expr, Number):
            return 0 < abs(expr.value) < TINY
        if any(read.name in self._unknown for read in values_read(expr)):
            return False
        terms = (term for scope in scopes for _, term in scope.in_groups(lambda s: s.term(expr)))
        return any(isinstance(term, Fixed) and _has_tiny(term.value, linear) for term in terms)

    def _enlarge(self, name: str) -> tuple[str, float]:
        if name not in self._enlarged:
            variable = self.draft.bound.variables[name]
            factor = _enlargement(variable.value)
            values = variable.value.reshape(variable.shape) * factor
            self._enlarged[name] = self.draft.add_data(f"{name}_enlarged", values), factor
        return self._enlarged[name]

    @cached_property
    def one(self) -> Ref:
        one = Ref(self.draft.fresh("one"))
        self.draft.statements.append(Stochastic(one, Law("dcat", (Number(1),))))
        return one


def _has_tiny(values: Array, linear: bool) -> bool:
    """In a sum or a product, a few tiny values among larger ones are only rounding error."""
    sizes = np.abs(values).reshape(len(values), -1) if values.ndim < 3 else np.abs(values)
    sizes = sizes.reshape(-1, sizes.shape[-1])
    tiny = ((sizes > 0) & (sizes < TINY)).sum(0)
    return bool((tiny > ((sizes >= TINY).sum(0) if linear else 0)).any())


def _enlargement(values: Array) -> float:
    """A power of two that lifts the least value to about 1, and keeps the greatest finite."""
    exponents = np.frexp(values[np.isfinite(values) & (values != 0)])[1]
    return 2.0 ** min(-int(exponents.min()), 1000 - int(exponents.max(initial=0)))
