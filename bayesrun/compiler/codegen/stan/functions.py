"""Stan's spelling of operators and functions, given the text of their operands."""

import re
from collections.abc import Sequence
from functools import reduce

from bayesrun.compiler.codegen.stan.code import ATOM, NEGATION, PRODUCT, Code, arithmetic
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.language.catalog import FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, LogDensity, Number

# The elementwise functions whose Stan spelling takes vectors and matrices too.
_VECTORISED = """
    + - * / neg pow abs exp log sqrt logit trunc ilogit probit cloglog icloglog loggam logfact
    round sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh log1p log1m expm1
    log1p_exp log1m_exp log_inv_logit log1m_inv_logit square inv_sqrt lbeta lchoose log_diff_exp
"""
VECTORISED = frozenset(_VECTORISED.split())
_GIVE_INTEGERS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!")
PAIRWISE = {"sum": "+", "prod": "*", "max": "fmax", "min": "fmin", "log_sum_exp": "log_sum_exp"}
# An argument in brackets of its own, one that is a whole argument of a call, or any other.
_FIELD = re.compile(r"(?<!\w)\(\{(\d)\}\)|(?:(?<=\w\()|(?<=, ))\{(\d)\}(?=[,)])|\{(\d)\}")
LIMITS = {"*": "limit_product", "/": "limit_quotient", "pow": "limit_power"}
_POWERS = {2: "square", 0.5: "sqrt", -0.5: "inv_sqrt", -1: "inv", -2: "inv_square"}


def elementwise(call: Call, codes: Sequence[Code]) -> Code:
    """For operands that are scalars, or of one shape if the function is vectorised."""
    rank = max(code.rank for code in codes)
    match call, codes:
        case Call("+" | "-" | "*" | "/" as operator), (left, right):
            # Stan's integers would round a quotient, and can overflow.
            small = operator in "+-" and (left.text.isdigit() or right.text.isdigit())
            return arithmetic(operator, left.real() if right.whole and not small else left, right)
        case Call("neg"), (operand,):
            return Code(f"-{operand.operand(ATOM)}", rank, operand.whole, NEGATION)
        case Call("pow", (_, Number(power))), (base, _) if power in _POWERS:
            return Code(f"{_POWERS[power]}({base.text})", rank)
    whole = call.function in _GIVE_INTEGERS
    if call.function in ("abs", "ifelse"):
        whole = all(code.whole for code in codes[-2:])
    return Code(spelled(call.function, codes), rank, whole)


def joined(codes: Sequence[Code]) -> Code:
    if not any(code.rank for code in codes):
        return Code(f"[{', '.join(code.text for code in codes)}]'", 1)
    vectors = [code.at_rank(1) for code in codes]
    return reduce(lambda a, b: Code(f"append_row({a.text}, {b.text})", 1), vectors)


def needs_guard(site: Site, weight: Expr, other: Expr) -> bool:
    """Whether a product may be 0 times infinity, which JAGS takes to be 0."""
    if not _may_be_infinite(site, other) or site.is_positive(weight):
        return False
    if site.is_settled(weight):
        return not site.rank(weight) and not site.values(weight).all()
    return site.symbols.values.is_whole(weight)


def meets_infinity(site: Site, call: Call) -> bool:
    """Whether data such as `log(0)` would put 0 times infinity into the operation's gradient."""
    if call.function not in LIMITS:
        return False
    divides = call.function == "/" and site.is_settled(call.args[1])
    return not site.is_finite(call) or (divides and not site.is_finite(1 / call.args[1]))


def _may_be_infinite(site: Site, expr: Expr) -> bool:
    if site.is_settled(expr):
        return not site.is_finite(expr)
    match expr:
        case LogDensity(_, law):
            return law.truncated or law.name != "dnorm"
        case Call("log", (Call("-", (Number(1), p)),)) | Call("log1m", (p,)):
            return not site.is_proper_fraction(p)
        case Call("log", (operand,)):
            return not site.is_positive(operand)
        case Call(_, args):
            return any(_may_be_infinite(site, arg) for arg in args)
    return False


def spelled(function: str, codes: Sequence[Code]) -> str:
    """The catalog's Stan text for the function, with operands in brackets only where needed."""
    template = FUNCTIONS[function].stan
    assert template

    def field(match: re.Match[str]) -> str:
        code = codes[int(match[1] or match[2] or match[3])]
        return code.text if match[2] else code.operand()

    return _FIELD.sub(field, template)


def reduced(function: str, codes: Sequence[Code]) -> Code:
    parts = [Code(spelled(function, [code])) if code.rank else code for code in codes]
    join = PAIRWISE[function]
    if join in "+*":
        return reduce(lambda a, b: arithmetic(join, a.real(), b), parts)
    return reduce(lambda a, b: Code(f"{join}({a.text}, {b.text})"), parts)


def matrix_product(left: Code, right: Code) -> Code:
    left, right = (code.at_rank(max(code.rank, 1)) for code in (left, right))
    if left.rank == 2:
        return Code(f"{left.operand(PRODUCT)} * {right.operand()}", right.rank, binds=PRODUCT)
    if right.rank == 2:
        return Code(f"({left.operand()}' * {right.operand()})'", 1)
    return Code(f"dot_product({left.text}, {right.text})")
