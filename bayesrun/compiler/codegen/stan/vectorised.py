"""Statements without their loops, where Stan has a form for all the rows at once."""

import numpy as np

from bayesrun.compiler.analysis.algebra import added, expand
from bayesrun.compiler.codegen.stan import densities, statements
from bayesrun.compiler.codegen.stan.code import PRODUCT, Line
from bayesrun.compiler.codegen.stan.columns import Columns
from bayesrun.compiler.codegen.stan.functions import joined
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Ref, call
from bayesrun.language.spec.statements import Deterministic, Factor
from bayesrun.language.spec.text import expression_text

# Each form, and where the linear predictor is among the plain form's arguments.
_GLMS = {
    "normal": ("normal_id_glm", 0),
    "bernoulli_logit": ("bernoulli_logit_glm", 0),
    "binomial_logit": ("binomial_logit_glm", 1),
    "poisson_log": ("poisson_log_glm", 0),
    "neg_binomial_2_log": ("neg_binomial_2_log_glm", 0),
}
_TINY = 1e-300


def fastest(site: Site) -> list[Line]:
    """A derived statement or a factor as one line for all its rows, or else as loops."""
    if site.counters:
        columns, statement = Columns(site), site.statement
        if isinstance(statement, Deterministic):
            text = _assignment(columns, statement.target, statement.value)
        else:
            assert isinstance(statement, Factor)
            text = _term(columns, statement.value)
        if text:
            return [*columns.before, site.line(text)]
    return statements.looped(site)


def _assignment(columns: Columns, target: Ref, value: Expr) -> str | None:
    site = columns.site
    if site.rank(target) or site.rank(value) or not columns.is_direct(value):
        return None
    if part := columns.part(target):
        code = columns.vector(value)
        return f"{part[:-1]} = {code.operand()}';" if part[-1] == "'" else f"{part} = {code.text};"
    if columns.covers(target):
        sizes = ", ".join(site.symbols.sizes(target.name))
        name = site.symbols.names[target.name]
        return f"{name} = to_matrix({columns.vector(value).text}, {sizes});"
    return None


def _term(columns: Columns, term: Expr) -> str | None:
    site = columns.site
    if not site.counters_in(term):
        return f"target += {site.count} * {columns.value(term).operand(PRODUCT + 1)};"
    match term:
        case LogDensity(value, law):
            return _tilde(columns, value, law)
        case Call("neg", (Call() as tail,)) if total := _tails(columns, tail):
            return f"target += -{total};"
        case Call() if total := _tails(columns, term):
            return f"target += {total};"
    if site.rank(term) or not columns.is_direct(term):
        return None
    match term:
        case Call("*", (a, b)) if site.counters_in(a) and site.counters_in(b):
            return f"target += dot_product({columns.value(a).text}, {columns.value(b).text});"
    return f"target += sum({columns.value(term).text});"


def _tilde(columns: Columns, value: Expr, law: Law) -> str | None:
    site, row = columns.site, DISTRIBUTIONS[law.name]
    if row.observable or (row.discrete and not site.is_settled(value)):
        return None
    if not densities.is_countable(site, value, law):
        return None
    spelled = densities.stan_law(site, law)
    if spelled.function.startswith("multi_"):
        return _stacked(columns, value, law, spelled)
    if row.rank or not _takes_vectors(site, value, spelled):
        return None
    left = _outcomes(columns, value, law)
    if spelled.function == "poisson" and not site.is_positive(spelled.args[0]):
        # Stan's gradient is NaN for a count of 0 at a mean of 0.
        spelled = call("poisson", spelled.args[0] + call("==", value, 0) * _TINY)
    if spelled.function in _GLMS and site.counters_in(value):
        form, position = _GLMS[spelled.function]
        if linear := _design(columns, spelled.args[position]):
            listed = _arguments(columns, spelled, {position: linear})
            return densities.added(site, law, left, form, listed)
    return densities.added(site, law, left, spelled.function, _arguments(columns, spelled, {}))


def _takes_vectors(site: Site, value: Expr, spelled: Call) -> bool:
    if spelled.function.startswith("jags_"):
        return False
    scalars = spelled.args
    if spelled.function == "ordered_logistic":
        scalars = spelled.args[:1]
        if site.counters_in(spelled.args[1]) or not all(map(site.counters_in, (value, *scalars))):
            return False
    if spelled.function in densities.TAKE_TRIALS and not site.is_settled(spelled.args[0]):
        return False
    return not any(map(site.rank, (value, *scalars)))


def _outcomes(columns: Columns, value: Expr, law: Law) -> str:
    discrete = DISTRIBUTIONS[law.name].discrete
    return columns.integers(value) if discrete else columns.value(value).operand()


def _arguments(columns: Columns, spelled: Call, given: dict[int, str]) -> str:
    def text(position: int, arg: Expr) -> str:
        if position == 0 and spelled.function in densities.TAKE_TRIALS:
            return columns.integers(arg)
        if position == 1 and spelled.function == "ordered_logistic":
            return columns.once.at(arg, 1).text
        return columns.value(arg).text

    return ", ".join(given.get(n) or text(n, arg) for n, arg in enumerate(spelled.args))


def _tails(columns: Columns, tail: Call) -> str | None:
    site = columns.site
    if not densities.is_tail(tail) or site.rank(tail) or densities.edges(site, tail):
        return None
    function, point, law, spelled = densities.stan_tail(site, tail)
    if function.startswith("jags_") or not _takes_vectors(site, point, spelled):
        return None
    if DISTRIBUTIONS[law.name].discrete and not site.is_settled(point):
        return None
    return f"{function}({_outcomes(columns, point, law)} | {_arguments(columns, spelled, {})})"


def _stacked(columns: Columns, value: Expr, law: Law, spelled: Call) -> str | None:
    """An array of vectors lets Stan factorise their shared matrix once."""
    site, mean = columns.site, law.args[0]
    shapes = site.shapes(value, mean)
    if site.counters_in(*law.args[1:]) or len(shapes) > 1:
        return None
    size = site.symbols.add(f"{site.subject}_length", int(np.prod(shapes[0][0])), whole=True)

    def vectors(expr: Expr) -> str:
        if not site.counters_in(expr):
            return columns.once.at(expr, 1).text
        if site.is_settled(expr):
            return f"split_columns({columns.matrix(expr)}')"
        return columns.filled(f"array[{site.count}] vector[{size}]", lambda row: row.at(expr, 1))

    *degrees, _, matrix = spelled.args
    listed = [*(columns.once.at(k, 0).text for k in degrees), vectors(mean)]
    listed.append(columns.once.at(matrix, 2).text)
    return densities.added(site, law, vectors(value), spelled.function, ", ".join(listed))


def _design(columns: Columns, predictor: Expr) -> str | None:
    """A `_glm`'s matrix, intercept and coefficients. None unless a coefficient multiplies data."""
    site = columns.site
    if len(site.shapes(predictor)) > 1:
        return None  # a vector whose length changes by row
    slopes, rest = [], []
    for each in expand(site, predictor):
        is_slope = each.factors and site.counters_in(each.known) and site.is_finite(each.known)
        if is_slope and not site.counters_in(each.unknown):
            slopes.append((each.known, each.unknown))
        else:
            rest.append(each.expr)
    if not slopes:
        return None
    rest.sort(key=lambda term: bool(site.counters_in(term)))  # Scalars are added up first.
    intercept = columns.value(added(rest))
    coefficients = joined([columns.once.value(coefficient) for _, coefficient in slopes])
    data = [rows for rows, _ in slopes]
    if len(data) == 1 and site.rank(data[0]):
        matrix = columns.matrix(data[0])
    else:
        values = np.column_stack([site.values(rows) for rows in data])
        note = ", ".join(map(expression_text, data))
        matrix = columns.add(call("c", *data), values, note, hint=f"{site.subject}_design")
    return f"{matrix}, {intercept.text}, {coefficients.text}"
