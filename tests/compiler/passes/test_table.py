import numpy as np
import pytest

from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.evaluate import derive_needed, start_state
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.inline import Inliner
from bayesrun.compiler.passes.table import Table, distinct_rows
from bayesrun.language.spec.text import expression_text
from tests.compiler.passes.marginalize.discrete.brute import bound

PRIORS = "for (k in 1:3) { b[k] ~ dnorm(0, 1) }\n for (i in 1:4) { y[i] ~ dnorm(mu[i], 1) }\n"
DATA = {"y": [1, 2, 1, 1], "g": [1, 3, 1, 2], "X": [[1, 2, 3], [0, 1, 5], [1, 2, 3], [4, 4, 0]]}


def opened(text):
    model = bound(PRIORS + text, DATA)
    (block,) = model.blocks_with(Role.OBSERVED)
    chosen = {n: model.variables[n].has(Role.DERIVED) for n in model.names_with(Role.DERIVED)}
    inliner = Inliner(model, chosen)
    parts = list(inliner.open(Table.of(block, block.statement.law.args[0])))
    assert not any(map(inliner.remaining, parts))
    return model, [part.settled() for part in parts]


@pytest.mark.parametrize(
    "text",
    [
        "mu <- X %*% b",
        "mu[1:4] <- 2 * b[g] + X[, 2] * (2:5)",
        "mu <- c(b, sum(b))",
        "mu[1] <- b[1]\n for (i in 2:4) { mu[i] <- mu[i - 1] * b[g[i]] }",
        "a[1] <- 0\n a[2:3] <- exp(b[2:3])\n for (i in 1:4) { mu[5 - i] <- inprod(X[i, ], a) }",
        "for (i in 1:4) { v[i, 1:3] <- X[i, ] * b\n mu[i] <- sum(v[i, 1:g[i]]) + sd(v[i, ]) }",
    ],
)
def test_inlining_keeps_every_row_s_value(text):
    model, parts = opened(text)
    free = {"b": np.array([[0.3, -1.1, 2.0]])}
    found = np.full(4, np.nan)
    for part in parts:
        found[part.rows] = part.scope.of_rank(*part.exprs, 0).evaluate(start_state(model, free, 1))
    np.testing.assert_allclose(found, derive_needed(model, start_state(model, free, 1))["mu"][0])


def test_equal_rows_are_installed_once_with_the_data_s_part_as_columns():
    model, (part,) = opened("for (i in 1:4) { mu[i] <- b[g[i]] * log(X[i, 2]) + X[1, 1] / 2 }")
    (kept, inverse), draft = part.distinct(), Draft(model)
    _, (expr,) = kept.install(draft, "y")
    assert inverse.tolist() == [0, 1, 0, 2]
    assert expression_text(expr) == "b[y_b_index[row]] * y_X[row] + X[1, 1] / 2"
    assert draft.data["y_b_index"].tolist() == [1, 3, 2]


def test_distinct_rows_of_many_wide_columns():
    rng = np.random.default_rng(1)
    rows = rng.choice([-np.inf, 0.5, 0, 1e7], (30, 60))[rng.integers(30, size=500)]
    first, inverse = distinct_rows(rows.T, 500)
    assert len(first) == len(np.unique(rows, axis=0)) and (rows[first][inverse] == rows).all()
