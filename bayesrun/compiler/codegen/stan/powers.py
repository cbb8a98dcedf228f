"""Cancel the powers by which JAGS's parameters and Stan's differ.

tau <- 1 / sigma^2;  y ~ dnorm(mu, tau)      ->      y ~ normal(mu, sigma)
"""

from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.language.spec.expressions import Call, Expr, Number, call, map_children


def simplified(expr: Expr, values: ValueRanges) -> Expr:
    """`(1 / sigma^2)^-0.5` is `sigma`, and the inverse of an inverse is the matrix."""
    expr = map_children(expr, lambda child: simplified(child, values))
    match expr:
        case Call("inverse", (Call("inverse", (matrix,)),)):
            return matrix
        case Call("pow", (Call("/", (Number(1), divisor)), Number(power))) if not as_power(divisor):
            return divisor**-power
        case Call("pow", (inner, Number(scale))) if (found := as_power(inner)) is not None:
            base, power = found
            if values.range(base)[0] < 0:
                if power % 2 != 0:
                    return expr
                base = call("abs", base)
            return base if power * scale == 1 else base ** (power * scale)
        case Call("/", (Number(1), divisor)) if as_power(divisor) and (found := as_power(expr)):
            return found[0] ** found[1] if values.range(found[0])[0] >= 0 else expr
        case Call("pow", (Call("pow", (base, Call("neg", (shape,)))), undo)) if undo == -1 / shape:
            return base if values.range(base)[0] >= 0 else expr  # a Weibull's scale
        case Call("pow", (Call("exp", (exponent,)), outer)):
            return call("exp", outer * exponent)
    return expr


def as_power(expr: Expr) -> tuple[Expr, float] | None:
    """The expression as something to a literal power, however it is written."""
    match expr:
        case Call("pow", (base, Number(power))):
            return _raised(base, power) if power == round(power) else (base, power)
        case Call("square", (base,)):
            return _raised(base, 2)
        case Call("*" | "/" as operator, (left, right)):
            sign = 1 if operator == "*" else -1
            base, power = _raised(right, sign)
            if left == Number(1):
                return base, power
            other, more = _raised(left, 1)
            return (base, power + more) if other == base else None
    return None


def _raised(expr: Expr, power: float) -> tuple[Expr, float]:
    base, inner = as_power(expr) or (expr, 1)
    return base, inner * power
