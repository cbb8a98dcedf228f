"""What JAGS, WinBUGS and NIMBLE each mean by a name, in the spec's terms, which are JAGS's.

The sources are the OpenBUGS 3.2 manual ("Model Specification") and the NIMBLE manual ("Writing
models in NIMBLE's dialect of BUGS"). WinBUGS stands for OpenBUGS too. What only the data can
settle is left to `compiler/winbugs.py`.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lark import Tree

from bayesrun.language import vocabulary
from bayesrun.language.bugs.syntax import ModelSource
from bayesrun.language.spec.expressions import Expr, Law, LogDensity, Number, Ref, Span, call
from bayesrun.language.spec.statements import DialectName
from bayesrun.language.vocabulary import Misuse

type Args = tuple[Expr, ...]
type Named = Mapping[str, Expr]
type Signature = Any  # a function: one set of argument names, and what a call with them means


class Jags:
    """Reads names with JAGS's meanings. A subclass adds a note for each that it changes."""

    name: DialectName = "JAGS"

    def __init__(self) -> None:
        self.notes: list[str] = []

    def variable(self, name: str, indices: Args) -> Expr:
        return Ref(name, indices)

    def law(self, name: str, args: Args, named: Named) -> Law:
        _refuse_names(name, named)
        return vocabulary.law(name, args)

    def applied(self, name: str, args: Args, named: Named) -> Expr:
        _refuse_names(name, named)
        return vocabulary.applied(name, args)


class WinBugs(Jags):
    name = "WinBUGS"

    def law(self, name: str, args: Args, named: Named) -> Law:
        match name, args:
            case "dgeom0", (p,):
                name, args = "dnegbin", (p, Number(1))
            case "dhyper", (marked, drawn, total, odds):
                self.notes.append("dhyper(n, m, N, psi) draws m of N items, n of them marked.")
                args = (marked, total - marked, drawn, odds)
        return super().law(name, args, named)

    def applied(self, name: str, args: Args, named: Named) -> Expr:
        match name, args:
            case "rank", (vector, position):
                return call("sum", call("<=", vector, _element(vector, position)))
            case "ranked", (Ref() as vector, position):
                positions = Span(Number(1), call("length", vector))
                return call("inprod", call("sort", vector), call("==", positions, position))
            case "ranked", _:
                raise Misuse("ranked takes a vector and a position.", "Write ranked(v[], k).")
            case "trunc", (x,):
                self.notes.append("trunc rounds down, not towards 0.")
                return _floor(x)
            case "gammap", (shape, x):
                name, args = "pgamma", (x, shape, Number(1))
        return super().applied(name, args, named)


class Nimble(Jags):
    """NIMBLE's meanings. Unless that is `certain`, a call that JAGS reads otherwise is refused."""

    name = "NIMBLE"

    def __init__(self, certain: bool) -> None:
        super().__init__()
        self.certain = certain

    def variable(self, name: str, indices: Args) -> Expr:
        return Number(_R_CONSTANTS[name]) if name in _R_CONSTANTS else Ref(name, indices)

    def law(self, name: str, args: Args, named: Named) -> Law:
        if forms := _NIMBLE_LAWS.get(_NIMBLE_ALIASES.get(name, name)):
            name, *given = _matched(name, forms, args, named)
            args, named = tuple(given), {}
        return Law(name, args) if name in INVERSES else super().law(name, args, named)

    def applied(self, name: str, args: Args, named: Named) -> Expr:
        if name in NIMBLE_FUNCTIONS:
            return _matched(name, (NIMBLE_FUNCTIONS[name],), args, named)
        if name[0] not in "dpq" or name[1:] not in _R_FAMILIES or not args:
            return super().applied(name, args, named)
        named = dict(named)
        as_log = named.pop("log", Number(0)) if name[0] == "d" else Number(0)
        family, *parameters = _matched(name, _R_FAMILIES[name[1:]], args[1:], named)
        if not (self.certain or named or len(args) <= len(parameters) or [*args[1:]] == parameters):
            raise Misuse(
                f"{name} takes other parameters in NIMBLE than in JAGS.",
                f"Name them, as in {name}(x, {_listed(_R_FAMILIES[name[1:]][0], '{}=')}).",
            )
        if name[0] != "d":
            return vocabulary.applied(name[0] + family[1:], (args[0], *parameters))
        density = LogDensity(args[0], Law(family, tuple(parameters)))
        if not isinstance(as_log, Number):
            raise Misuse(f"The log argument of {name} must be TRUE or FALSE.")
        return density if as_log.value else call("exp", density)


def dialect_of(tree: Tree, source: ModelSource) -> Jags:
    """The dialect that the text's spellings point to, with a note that gives the first of them."""
    marks = sorted(_marks(tree), key=lambda mark: mark[0])
    if source.in_nimble_code:
        marks.insert(0, (0, "NIMBLE", "nimbleCode"))
    first = {name: (at, spelling) for at, name, spelling in reversed(marks)}
    if "NIMBLE" in first and "WinBUGS" in first:
        (at, ours), (_, theirs) = first["WinBUGS"], first["NIMBLE"]
        problem = f"{ours} is WinBUGS's, but the model also has NIMBLE's {theirs}."
        raise source.error(at, problem, "Write the whole model in one of the two.")
    has_jags_blocks = any(tree.children[:2])
    if "NIMBLE" in first:
        dialect: Jags = Nimble(source.in_nimble_code)
    elif "WinBUGS" in first or ("either" in first and not has_jags_blocks):
        dialect = WinBugs()
    else:
        return Jags()
    at, spelling = first.get(dialect.name) or first["either"]
    line = source.line_at(at).line
    dialect.notes.append(f"The model was read as {dialect.name}, for {spelling} on line {line}.")
    return dialect


def _marks(tree: Tree) -> Iterator[tuple[int, str, str]]:
    """For each spelling that JAGS lacks: where it is, the dialect that has it, and its name."""
    for part in tree.iter_subtrees():
        words = [child for child in part.children if isinstance(child, str)]
        dialect, word = "", words[0] if words else ""
        match part.data:
            case "call" if word in _NIMBLE_ONLY:
                dialect = "NIMBLE"
            case "call" if word in _WINBUGS_ONLY or (word == "rank" and len(part.children) == 3):
                dialect = "WinBUGS"
            case "call" if word in _WINBUGS_OR_NIMBLE:
                dialect = "either"
            case "named":
                dialect, word = "NIMBLE", f"{word}="
            case "wrapped":
                dialect, word = "NIMBLE", f"{word}(distribution, lower, upper)"
            case "conjunction" | "disjunction" | "special":
                word = next((each for each in words if each in ("&", "|", "%%")), "")
                dialect = word and "NIMBLE"
            case "bounds" if word == "C":
                dialect, word = "WinBUGS", "C(,)"
            case "heading":
                dialect, word = "WinBUGS", "model;" if word == ";" else f"model {word}"
        if dialect:
            yield part.meta.start_pos, dialect, str(word)


def _refuse_names(name: str, named: Named) -> None:
    if named:
        raise Misuse(
            f"{name} has no argument called {next(iter(named))}.",
            "Give its arguments by position. To compare, write ==.",
        )


def _names(form: Signature) -> dict[str, bool]:
    """A form's argument names, and whether each must be given."""
    parameters = inspect.signature(form).parameters.values()
    return {each.name.removesuffix("_"): each.default is each.empty for each in parameters}


def _listed(form: Signature, layout: str = "{}") -> str:
    return ", ".join(map(layout.format, _names(form)))


def _matched(name: str, forms: Sequence[Signature], args: Args, named: Named) -> Any:
    """Calls the signature that fits the arguments: by name, then by position, as R does."""
    left = dict.fromkeys(each for form in forms for each in _names(form) if each not in named)
    given = {**dict(zip(left, args, strict=False)), **named}
    for form in forms if len(args) <= len(left) else ():
        names = _names(form)
        if given.keys() <= names.keys() and all(n in given for n in names if names[n]):
            return form(**{n.replace("lambda", "lambda_"): arg for n, arg in given.items()})
    ways = " or ".join(f"{name}({_listed(form)})" for form in forms)
    shown = ", ".join(given) if len(args) <= len(left) else f"{len(args) + len(named)} arguments"
    raise Misuse(f"{name} cannot be given {shown or 'nothing'}.", f"In NIMBLE it is {ways}.")


def _element(vector: Expr, position: Expr) -> Expr:
    """`v[k]`, for a vector written as `v`, `v[]` or `v[i, 2:n]`."""
    if isinstance(vector, Ref):
        indices = list(vector.indices or [Span()])
        spans = [(axis, index) for axis, index in enumerate(indices) if isinstance(index, Span)]
        if len(spans) == 1:
            axis, first = spans[0][0], spans[0][1].first or Number(1)
            indices[axis] = position if first == Number(1) else first + position - 1
            return replace(vector, indices=tuple(indices))
    raise Misuse("rank takes a vector and a position in it.", "Write rank(v[], k).")


def _floor(x: Expr) -> Expr:
    return call("trunc", x) - call("<", x, call("trunc", x))


def _precision(sd: Expr) -> Expr:
    return Number(sd.value**-2) if isinstance(sd, Number) and 1e-9 < sd.value < 1e9 else sd**-2


def _from_cholesky(upper: Expr, is_precision: Expr) -> Expr:
    """The precision matrix, from the upper Cholesky factor of itself or of its inverse."""
    if not isinstance(is_precision, Number):
        raise Misuse("The argument after cholesky must be written as 0 or 1.")
    matrix = call("%*%", call("t", upper), upper)
    return matrix if is_precision.value else call("inverse", matrix)


def _beta_by_moments(mean: Expr, sd: Expr) -> tuple[str, Expr, Expr]:
    total = mean * (1 - mean) / sd**2 - 1
    return "dbeta", mean * total, (1 - mean) * total


_ZERO, _ONE = Number(0), Number(1)


def _car_normal(
    adj: Expr, weights: Expr, num: Expr, tau: Expr, zero_mean: Expr = _ZERO
) -> tuple[Any, ...]:
    if zero_mean != _ONE:
        raise Misuse(
            "dcar_normal is read only with zero_mean = 1.",
            "Add zero_mean = 1, and an intercept with the prior dflat(): the model is the same.",
        )
    return "car.normal", adj, weights, num, tau


# The first form of each is also what its arguments mean by position.
_NIMBLE_LAWS: dict[str, tuple[Signature, ...]] = {
    "dbern": (lambda prob: ("dbern", prob),),
    "dbin": (lambda prob, size: ("dbin", prob, size),),
    "dcat": (lambda prob: ("dcat", prob),),
    "dconstraint": (lambda cond: ("dbern", cond),),
    "dinterval": (lambda t, c: ("dinterval", t, c),),
    "dmulti": (lambda prob, size: ("dmulti", prob, size),),
    "dnegbin": (lambda prob, size: ("dnegbin", prob, size),),
    "dpois": (lambda lambda_: ("dpois", lambda_),),
    "dbeta": (lambda shape1, shape2: ("dbeta", shape1, shape2), _beta_by_moments),
    "dchisq": (lambda df: ("dchisqr", df),),
    "ddexp": (
        lambda location, rate: ("ddexp", location, rate),
        lambda location, scale: ("ddexp", location, 1 / scale),
        lambda location, var: ("ddexp", location, call("sqrt", 2 / var)),
    ),
    "dexp": (lambda rate: ("dexp", rate), lambda scale: ("dexp", 1 / scale)),
    "dgamma": (
        lambda shape, rate: ("dgamma", shape, rate),
        lambda shape, scale: ("dgamma", shape, 1 / scale),
        lambda mean, sd: ("dgamma", (mean / sd) ** 2, mean / sd**2),
    ),
    "dhalfflat": (lambda: ("dflat",),),
    "dinvgamma": (
        lambda shape, scale: ("dinvgamma", shape, scale),
        lambda shape, rate: ("dinvgamma", shape, 1 / rate),
    ),
    "dlnorm": (
        lambda meanlog, taulog: ("dlnorm", meanlog, taulog),
        lambda meanlog, sdlog: ("dlnorm", meanlog, _precision(sdlog)),
        lambda meanlog, varlog: ("dlnorm", meanlog, 1 / varlog),
    ),
    "dlogis": (
        lambda location, rate: ("dlogis", location, rate),
        lambda location, scale: ("dlogis", location, 1 / scale),
    ),
    "dnorm": (
        lambda mean, tau: ("dnorm", mean, tau),
        lambda mean, sd: ("dnorm", mean, _precision(sd)),
        lambda mean, var: ("dnorm", mean, 1 / var),
    ),
    "dt": (
        lambda mu, tau, df: ("dt", mu, tau, df),
        lambda mu, sigma, df: ("dt", mu, _precision(sigma), df),
        lambda mu, sigma2, df: ("dt", mu, 1 / sigma2, df),
    ),
    "dunif": (
        lambda min, max: ("dunif", min, max),
        lambda mean, sd: ("dunif", mean - math.sqrt(3) * sd, mean + math.sqrt(3) * sd),
    ),
    "dweib": (
        lambda shape, lambda_: ("dweib", shape, lambda_),
        lambda shape, scale: ("dweib", shape, scale**-shape),
        lambda shape, rate: ("dweib", shape, rate**shape),
    ),
    "ddirch": (lambda alpha: ("ddirch", alpha),),
    "dmnorm": (
        lambda mean, prec: ("dmnorm", mean, prec),
        lambda mean, cov: ("dmnorm.vcov", mean, cov),
        lambda mean, cholesky, prec_param: ("dmnorm", mean, _from_cholesky(cholesky, prec_param)),
    ),
    "dmvt": (
        lambda mu, prec, df: ("dmt", mu, prec, df),
        lambda mu, scale, df: ("dmt", mu, call("inverse", scale), df),
        lambda mu, cholesky, df, prec_param: ("dmt", mu, _from_cholesky(cholesky, prec_param), df),
    ),
    "dwish": (lambda R, df: ("dwish", R, df), lambda S, df: ("dwish", call("inverse", S), df)),
    "dinvwish": (
        lambda S, df: ("dinvwish", S, df),
        lambda R, df: ("dinvwish", call("inverse", R), df),
    ),
    "dcar_normal": (_car_normal,),
    "dcar_proper": (
        lambda mu, C, adj, num, M, tau, gamma: ("car.proper", mu, C, adj, num, M, tau, gamma),
    ),
}

_NIMBLE_ALIASES = {
    "dbinom": "dbin",
    "dnbinom": "dnegbin",
    "dmultinom": "dmulti",
    "dchisqr": "dchisq",
    "dlaplace": "ddexp",
    "dweibull": "dweib",
    "ddirich": "ddirch",
    "dwishart": "dwish",
    "dinvwishart": "dinvwish",
}

# Distributions of the inverse of a node: the node's own distribution, and how to invert it.
INVERSES: dict[str, tuple[str, Callable[[Expr], Expr]]] = {
    "dinvgamma": ("dgamma", lambda x: 1 / x),
    "dinvwish": ("dwish", lambda x: call("inverse", x)),
}

NIMBLE_FUNCTIONS: dict[str, Signature] = {
    "expit": lambda x: call("ilogit", x),
    "iprobit": lambda x: call("phi", x),
    "floor": _floor,
    "ceiling": lambda x: -_floor(-x),
    "%%": lambda x, y: x - y * _floor(x / y),
    "cube": lambda x: x**3,
    "log1p": lambda x: call("log", 1 + x),
    "lgamma": lambda x: call("loggam", x),
    "lfactorial": lambda x: call("logfact", x),
    "factorial": lambda x: call("exp", call("logfact", x)),
    "pmin": lambda x, y: call("ifelse", call("<", x, y), x, y),
    "pmax": lambda x, y: call("ifelse", call(">", x, y), x, y),
    "var": lambda x: call("sd", x) ** 2,
}

# In an expression, NIMBLE's dnorm, pnorm, qnorm and the like have R's parameters.
_R_FAMILIES: dict[str, tuple[Signature, ...]] = {
    "norm": (lambda mean=_ZERO, sd=_ONE: ("dnorm", mean, _precision(sd)),),
    "lnorm": (lambda meanlog=_ZERO, sdlog=_ONE: ("dlnorm", meanlog, _precision(sdlog)),),
    "logis": (lambda location=_ZERO, scale=_ONE: ("dlogis", location, 1 / scale),),
    "dexp": (lambda location=_ZERO, scale=_ONE: ("ddexp", location, 1 / scale),),
    "binom": (lambda size, prob: ("dbin", prob, size),),
    "nbinom": (lambda size, prob: ("dnegbin", prob, size),),
    "weibull": (lambda shape, scale=_ONE: ("dweib", shape, scale**-shape),),
    **{name: _NIMBLE_LAWS[f"d{name}"] for name in ("beta", "chisq", "exp", "gamma", "pois")},
}

_R_CONSTANTS = {"TRUE": 1.0, "FALSE": 0.0, "Inf": math.inf}
_NIMBLE_ONLY = {
    *NIMBLE_FUNCTIONS,
    *("dconstraint", "dhalfflat", "dinvgamma", "dinvwish", "dinvwishart", "dlaplace", "dmvt"),
    *("dwishart", "dcar_normal", "dcar_proper"),
}
_WINBUGS_ONLY = {"ranked", "gammap", "dgeom0", "dloglik", "min.bound", "max.bound"}
_WINBUGS_OR_NIMBLE = {"dflat", "car.normal", "car.proper"}
