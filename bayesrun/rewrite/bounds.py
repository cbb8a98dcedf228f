"""Bounds that Stan cannot declare."""

from collections.abc import Callable, Sequence

from bayesrun.analysis.scope import Scope
from bayesrun.analysis.variables import Role
from bayesrun.spec.expressions import Call, Expr, Number, Ref, call, names_in

_PLAIN = ("+", "-", "*", "/", "neg", "pow", "exp", "log", "sqrt", "abs", "max", "min")


def tightest(lowers: Sequence[Expr], uppers: Sequence[Expr]) -> tuple[Expr | None, Expr | None]:
    def extreme(function: str, ends: Sequence[Expr]) -> Expr | None:
        ends = list(dict.fromkeys(ends))
        numbers = [end.value for end in ends if isinstance(end, Number)]
        if len(ends) > 1 and len(numbers) == len(ends):
            return Number(max(numbers) if function == "max" else min(numbers))
        return call(function, *ends) if len(ends) > 1 else next(iter(ends), None)

    return extreme("max", lowers), extreme("min", uppers)


def is_declarable(end: Expr, scope: Scope, is_fixed: Callable[[Expr], bool]) -> bool:
    """Whether a bound is data, or the same arithmetic on scalar parameters in every row."""

    def is_plain(expr: Expr) -> bool:
        match expr:
            case Call(function, args) if function in _PLAIN:
                return all(map(is_plain, args))
            case Ref(name, ()) if scope.variables[name].role.tolist() == [Role.FREE]:
                return not scope.variables[name].shape
        return is_data(expr)

    def is_data(expr: Expr) -> bool:
        variables = (scope.variables[n] for n in names_in(expr) if n not in scope.counters)
        return not any(variable.has(Role.FREE, Role.DERIVED).any() for variable in variables)

    if scope.counters.keys() & names_in(end):
        return is_fixed(end)
    return is_plain(end)
