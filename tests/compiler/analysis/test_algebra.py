"""Expanding keeps an expression's value, and gives one answer for its spellings."""

import re

import numpy as np
import pytest

from bayesrun.compiler.analysis.algebra import expand, factorize
from bayesrun.compiler.analysis.rows import Rows
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.passes.table import Table
from bayesrun.language.bugs.parser import parse_expression
from bayesrun.language.spec.text import expression_text
from tests.compiler.passes.support import bound_model, some_points

RNG = np.random.default_rng(0)
DATA = {"y": RNG.normal(size=5), "X": RNG.normal(size=(5, 3)), "Z": RNG.normal(size=(3, 3))}


def rows_of(mean):
    model = bound_model(
        f"""for (i in 1:5) {{ y[i] ~ dnorm({mean}, exp(a + s + sum(b + u))) }}
        for (k in 1:3) {{ b[k] ~ dnorm(0, 1)  u[k] ~ dnorm(0, 1) }}
        a ~ dnorm(0, 1)  s ~ dexp(1)""",
        **{name: values for name, values in DATA.items() if name == "y" or name in mean},
    )
    (block,) = model.blocks_with(Role.OBSERVED)
    return model, Table.of(block, block.statement.law.args[0])


@pytest.mark.parametrize(
    "mean",
    [
        "a - 2 * (s * X[i, 1] - a / X[i, 2]) / 3",
        "(a + X[i, 1]) * (s - inprod(X[i, ], b))",
        "inprod(X[i, ], b) * inprod(X[i, ], u)",
        "inprod(X[i, ], b * inprod(X[i, ], u))",
        "inprod(X[i, ] - a, s * b + u + 1)",
        "inprod(b, u) + mean(b) - sum(u, a, X[i, ])",
        "inprod(X[i, ], Z %*% b) + b %*% Z %*% u",
        "inprod(2 * X[i, ], c(a, s * a, b[1] + 1))",
        "sum(X[i, 1:1] * b) + sum(X[i, 1:1] + b) + X[i, 2:2] * b[2:2]",
        "mean(inprod(X[i, ], b) + u) + inprod(X[i, ], sum(u) - exp(b))",
        "sum(Z * a) + sum(X[i, ] / b) + sum(pow(X[i, ] * b, 2))",
        "pow(X[i, 1] * s, -2) + pow(-exp(X[i, 1]) * -s, 0.5) + a / (X[i, 1] * s)",
    ],
)
def test_the_value_is_kept(mean):
    model, table = rows_of(mean)
    state = State(model.variables)
    state.update(some_points(model))

    def value(expr):
        values = table.scope.term(expr).evaluate(state)
        return values.reshape(values.shape[:2])

    (expr,) = table.exprs
    assert np.allclose(sum(value(each.expr) for each in expand(table, expr)), value(expr))
    assert np.allclose(value(factorize(table, expr).expr), value(expr))


@pytest.mark.parametrize(
    "mean",
    [
        "2 * inprod(X[i, ], b)",
        "X[i, ] %*% b * 2",
        "t(b) %*% (2 * X[i, ])",
        "sum(b * X[i, ]) + inprod(b, X[i, ])",
        "6 * mean(X[i, ] * b)",
        "-inprod(X[i, ], -b / 0.5)",
    ],
)
def test_spellings_of_an_inner_product_are_one_monomial(mean):
    _, table = rows_of(mean)
    (only,) = expand(table, table.exprs[0])
    assert expression_text(only.unknown) == "b"
    assert np.allclose(only.weights, 2 * DATA["X"])


SCALARS = [
    *("a", "s", "2", "X[i, 1]", "b[2]", "sum(a * X[1:i, 1])", "sum(X[1:i, 2] * (s + X[1:i, 1]))"),
    *("(# + #)", "(# - #)", "(# * #)", "(# / s)", "pow(#, 2)", "exp(-abs(#))"),
    *("inprod(@, @)", "(@ %*% @)", "sum(@)", "mean(@)", "sum(#, @)"),
]
VECTORS = [
    *("b", "u[]", "X[i, ]", "Z[, 1]"),
    *(
        "(@ + @)",
        "(@ * @)",
        "(@ - #)",
        "(# + @)",
        "(# * @)",
        "(Z %*% @)",
        "c(#, a, 1)",
        "rep(#, 3)",
    ),
]


def random_text(rng, forms, depth):
    """A form with each # replaced by a scalar, and each @ by a vector."""
    form = rng.choice([form for form in forms if bool(re.search("[#@]", form)) == (depth > 0)])

    def part(hole):
        return random_text(rng, SCALARS if hole[0] == "#" else VECTORS, rng.integers(depth))

    return re.sub("[#@]", part, form)


def test_random_expressions_keep_their_values():
    model, _ = rows_of("X[i, 1] + Z[1, 1]")
    state, rows, rng = State(model.variables), Rows(), np.random.default_rng(1)
    state.update(some_points(model))
    rows.scope = model.blocks_with(Role.OBSERVED)[0].scope

    def last_row(expr):
        return rows.scope.take(np.array([4])).term(expr).evaluate(state).ravel()

    for _ in range(200):
        expr = parse_expression(random_text(rng, SCALARS, 4))
        total = sum(last_row(each.expr) for each in expand(rows, expr))
        assert np.allclose(total, last_row(expr)), expression_text(expr)
