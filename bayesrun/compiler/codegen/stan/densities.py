"""Distributions as Stan spells them, with JAGS's supports and truncation."""

import math

import numpy as np

from bayesrun.compiler.analysis.laws import parameters_of
from bayesrun.compiler.codegen.stan.powers import simplified
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.passes.lowering.masses import plain_support, tail_parts
from bayesrun.language.catalog import DISTRIBUTIONS, domains
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Number, Ref, call, walk
from bayesrun.language.spec.statements import Factor

TAKE_TRIALS = ("binomial", "binomial_logit", "beta_binomial")
_LIMITS = {
    domains.POSITIVE: (0, math.inf),
    domains.NON_NEGATIVE: (0, math.inf),
    domains.PROBABILITY: (0, 1),
    domains.POSITIVE_PROBABILITY: (0, 1),
}
_COUNTS = ("dbern", "dbin", "dpois", "dbetabin")


def stan_law(site: Site, law: Law, *, guarded: bool = False, linked: bool = True) -> Call:
    """A call of the Stan distribution, on the scale of a link where Stan has such a form."""
    row = DISTRIBUTIONS[law.name]
    if linked and (special := _linked(site, law)):
        return special
    spelling = (guarded and row.stan_guarded) or row.stan
    if spelling is None:
        site.refuse(f"Stan has no distribution like {law.name}")
    spelled = spelling(*law.args)
    args = (
        arg if any(arg is given for given in law.args) else simplified(arg, site.symbols.values)
        for arg in spelled.args
    )
    return Call(spelled.function, tuple(args))


def added(site: Site, law: Law, left: str, function: str, listed: str) -> str:
    """The statement that adds a density. `~` drops terms by the types of their operands.

    To it an integer, a truth value or a cell of data is constant, even if a parameter chose it.
    """
    parameters = parameters_of(DISTRIBUTIONS[law.name], len(law.args))
    counts = [arg for arg, own in zip(law.args, parameters, strict=True) if own.domain.whole]
    if DISTRIBUTIONS[law.name].discrete:
        counts += [p.value for p in walk(*site.statement.inputs) if isinstance(p, LogDensity)]
    plain = (part for part in walk(*site.statement.inputs) if _may_be_typed_as_data(site, part))
    if all(map(site.is_settled, (*counts, *plain))):
        return f"{left} ~ {function}({listed});"
    return f"target += {function}_{suffix(law)}({left} | {listed});"


def _may_be_typed_as_data(site: Site, expr: Expr) -> bool:
    if isinstance(expr, Ref):
        return expr.name not in site.symbols.unknown
    return isinstance(expr, Call) and site.symbols.values.is_whole(expr)


def suffix(law: Law) -> str:
    return "lpmf" if DISTRIBUTIONS[law.name].discrete else "lpdf"


def outside(site: Site, value: Expr, law: Law, *, support: bool = True) -> list[Expr]:
    """Tests of whether the value is past an end of the law, less those known to fail."""
    lower, upper = plain_support(law) if support else (None, None)
    ends = (("<", lower), ("<", law.lower), (">", upper), (">", law.upper))
    return [call(sign, value, end) for sign, end in ends if end and may(site, sign, value, end)]


def may(site: Site, sign: str, left: Expr, right: Expr) -> bool:
    """Whether a comparison may hold in some row."""
    if site.is_settled(test := call(sign, left, right)) and not site.rank(test):
        return bool(np.any(site.values(test)))
    low, high = (left, right) if "<" in sign else (right, left)
    if sign != "!=" and high == Number(0) and site.is_positive(low):
        return False
    return "=" in sign or site.symbols.values.range(low)[0] < site.symbols.values.range(high)[1]


def is_countable(site: Site, value: Expr, law: Law) -> bool:
    """Whether the value is whole, if the law needs it to be."""
    row = DISTRIBUTIONS[law.name]
    if not row.discrete or row.rank or site.symbols.values.is_whole(value):
        return True
    return not may(site, "!=", value, call("round", value))


def invalid(site: Site, law: Law) -> list[Expr]:
    """Tests of whether an argument is outside its domain, less those known to fail."""
    tests: list[Expr] = []
    row = DISTRIBUTIONS[law.name]
    for parameter, arg in zip(parameters_of(row, len(law.args)), law.args, strict=True):
        if parameter.domain.whole or parameter.domain in _LIMITS:
            lower, upper = _LIMITS.get(parameter.domain, (0, math.inf))
            below = "<=" if parameter.domain == domains.POSITIVE and site.is_settled(arg) else "<"
            ends = ((below, Number(lower)), (">", Number(upper)))
            tests += [call(sign, arg, end) for sign, end in ends if may(site, sign, arg, end)]
    return tests


def is_tail(expr: Expr) -> bool:
    return tail_parts(expr) is not None


def edges(site: Site, tail: Call) -> list[tuple[Expr, bool]]:
    """Tests of whether the point is past an end of the support, and if that end is the upper."""
    parts = tail_parts(tail)
    assert parts
    _, point, law = parts
    lower, upper = plain_support(law)
    under = "<" if DISTRIBUTIONS[law.name].discrete else "<="
    if site.is_settled(point):
        lower, upper = lower or Number(-math.inf), upper or Number(math.inf)
    return [
        (call(sign, point, end), sign == ">=")
        for sign, end in ((under, lower), (">=", upper))
        if end and may(site, sign, point, end)
    ]


def stan_tail(site: Site, tail: Call) -> tuple[str, Expr, Law, Call]:
    """The function, its point, the law and its arguments. Stan's normal is best in `lcdf`."""
    parts = tail_parts(tail)
    assert parts
    above, point, law = parts
    if law.name == "dlnorm":
        point, law = call("log", point), Law("dnorm", law.args)
    spelled = stan_law(site, law, linked=False)
    if law.name == "dnorm" and above:
        mean, sd = spelled.args
        return "normal_lcdf", mean, law, call("normal", point, sd)
    if DISTRIBUTIONS[law.name].discrete:
        point = call("round", point - 0.5)
    upper = DISTRIBUTIONS[law.name].stan_lccdf or f"{spelled.function}_lccdf"
    return upper if above else f"{spelled.function}_lcdf", point, law, spelled


def _linked(site: Site, law: Law) -> Call | None:
    """The law on the scale of its link, which is faster and finite far into the tails."""
    match law.name, law.args:
        case "dbern", (Call("ilogit", (eta,)),) if site.is_finite(eta):
            return call("bernoulli_logit", eta)
        case "dbin", (Call("ilogit", (eta,)), trials) if site.is_finite(eta):
            return call("binomial_logit", trials, eta)
        case "dpois", (mean,) if log := _log_of(site, mean):
            return call("poisson_log", log)
        case "dnegbin", (Call("/", (top, Call("+", terms))), size) if top == size and size in terms:
            mean = terms[terms[0] == size]
            if site.is_positive(size) and site.is_positive(mean):
                log = _log_of(site, mean)
                return call("neg_binomial_2_log" if log else "neg_binomial_2", log or mean, size)
        case "dcat", (Call("exp", (logs,)),) if site.is_finite(logs):
            return call("categorical_logit", logs)
        case "dmulti", (Call("exp", (logs,)), _) if site.is_finite(logs) and _adds_up(site, law):
            return call("multinomial_logit", logs)
        case "dmnorm", (mean, Call("inverse", (covariance,))):
            return call("multi_normal", mean, covariance)
    return None


def _adds_up(site: Site, law: Law) -> bool:
    """Stan's multinomial takes no total, so the statement's own counts must be known to fit it."""
    match site.statement:
        case Factor(LogDensity(counts, own)) if own == law:
            differs = call("!=", call("sum", counts), law.args[1])
            return site.is_settled(differs) and not site.values(differs).any()
    return False


def _log_of(site: Site, expr: Expr) -> Expr | None:
    """The log of an exponential, or of a product or ratio with one, as with an exposure."""
    match expr:
        case Call("exp", (eta,)) if site.is_finite(eta):
            return eta
        case Call("*" | "/" as operator, factors):
            logs = [_log_of(site, factor) for factor in factors]
            if any(logs) and all(map(site.is_positive, factors)):
                both = (log or call("log", f) for log, f in zip(logs, factors, strict=True))
                return call("+" if operator == "*" else "-", *both)
    return None


def written_out(site: Site, density: LogDensity) -> Expr | None:
    """A log density as arithmetic, if that is finite for every row and value of the parameters.

    Stan's own functions give only the sum over a vector, and a mixture needs each row's term.
    """
    y, law = density.value, density.law
    if law.truncated or any(map(site.rank, (y, *law.args))):
        return None
    if law.name == "dnorm" and site.is_positive(law.args[1]):
        mean, precision = law.args
        constant = 0.5 * call("log", precision) - 0.5 * math.log(2 * math.pi)
        return constant - 0.5 * precision * call("square", y - mean)
    counted = law.args[2:] if law.name == "dbetabin" else law.args[1:]
    if law.name not in _COUNTS or not all(map(site.is_settled, (y, *counted))):
        return None
    if outside(site, y, law) or not is_countable(site, y, law):
        return None
    match stan_law(site, law):
        case Call("bernoulli_logit", (eta,)):
            return call("log_inv_logit", (2 * y - 1) * eta)
        case Call("binomial_logit", (n, eta)):
            return call("lchoose", n, y) + y * eta - n * call("log1p_exp", eta)
        case Call("poisson_log", (eta,)):
            return y * eta - call("exp", eta) - call("logfact", y)
        case Call("beta_binomial", (n, a, b)) if site.is_positive(a) and site.is_positive(b):
            return call("lchoose", n, y) + call("lbeta", y + a, n - y + b) - call("lbeta", a, b)
        case Call("poisson", (mean,)) if site.is_positive(mean):
            return y * call("log", mean) - mean - call("logfact", y)
        case Call("bernoulli" | "binomial", (*trials, p)) if site.is_proper_fraction(p):
            n = trials[0] if trials else Number(1)
            kernel = y * call("log", p) + (n - y) * call("log1m", p)
            return call("lchoose", n, y) + kernel if trials else kernel
    return None
