"""Passes that cut rows keep the normalised density, and leave near misses alone."""

import numpy as np
import pytest

from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.reduce.least_squares import reduce_normal_rows
from bayesrun.compiler.passes.reduce.merging import merge_rows
from bayesrun.compiler.targets import Target
from bayesrun.language.spec.statements import Factor
from tests.compiler.passes.support import both_densities, bound_model

N = 240
rng = np.random.default_rng(1)
COLUMNS = {
    "x": rng.normal(3, 1, N),
    "X": rng.normal(1, 1, (N, 3)),
    "w": rng.uniform(0.5, 2, N),
    "d": rng.integers(0, 2, N),
    "g": rng.integers(1, 5, N),
    "n": rng.integers(3, 6, N),
    "real": rng.normal(2, 2, N),
    "positive": rng.gamma(2, 1, N),
    "binary": rng.integers(0, 2, N),
    "count": rng.integers(0, 4, N),
    "choice": rng.integers(1, 4, N),
}
PRIORS = """
    a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  s ~ dexp(1)  tau <- 1 / s^2
    for (k in 1:3) { beta[k] ~ dnorm(0, 1) }
    for (j in 1:4) { u[j] ~ dnorm(0, 1)  v[j] ~ dgamma(2, 2)
                     for (k in 1:3) { B[j, k] ~ dgamma(2, 2) } }
"""


def model(row, outside="", **columns):
    return bound_model(f"{PRIORS} {outside} for (i in 1:{N}) {{ {row} }}", **COLUMNS | columns)


def observed_rows(bound):
    blocks = bound.blocks_with(Role.OBSERVED)
    return sum(len(b) for b in blocks if b.statement.loops and not b.name.startswith("zero"))


def check(run, old, backend, rows):
    rewrite = run(old, Context(Target(backend)))
    np.testing.assert_allclose(*both_densities(old, rewrite), rtol=1e-10)
    assert observed_rows(rewrite.model) == rows
    assert f"240 rows of {old.blocks_with(Role.OBSERVED)[0].name} to {rows}" in rewrite.note
    if backend == "jags":
        assert not any(isinstance(each, Factor) for each in rewrite.model.spec.statements)


@pytest.mark.parametrize("backend", ["jags", "stan"])
@pytest.mark.parametrize(
    ("row", "outside", "rows"),
    [
        ("real[i] ~ dnorm(a, tau)", "", 2),
        ("real[i] ~ dnorm(a + b * x[i], 4)", "", 2),
        ("real[i] ~ dnorm(mu[i], tau)  mu[i] <- a - (x[i] - mean(x)) / 2 * b + w[i]", "", 3),
        ("real[i] ~ dnorm(a + inprod(X[i, ], beta), tau)", "", 5),
        ("real[i] ~ dnorm(sum(beta[1:2] * X[i, 1:2]), tau)", "", 3),
        ("real[i] ~ dnorm(a + inprod(X[i, 1:1], beta[1:1]), tau)", "", 3),
        ("real[i] ~ dnorm(t(beta) %*% X[i, ], tau)", "", 4),
        ("real[i] ~ dnorm(mu[i], tau)", "mu <- X %*% beta", 4),
        ("real[i] ~ dnorm(a + exp(b) * x[i], pow(s * w[i], -2))", "", 3),
        ("real[i] ~ dnorm(a * x[i] + b * 2 * x[i], w[i] * tau)", "", 2),
        ("real[i] ~ dnorm(a + u[g[i]] + b * x[i], tau)", "", 6),
        ("real[i] ~ dnorm(u[g[i]] + inprod(B[g[i], ], X[i, ]), v[g[i]])", "", 20),
        ("real[i] ~ dnorm(a * s^n[i], tau)", "", 4),
        ("positive[i] ~ dlnorm(a + b * x[i], tau)", "", 3),
    ],
)
def test_normal_rows_are_reduced(row, outside, rows, backend):
    check(reduce_normal_rows, model(row, outside), backend, rows)


def test_a_large_offset_costs_no_accuracy():
    old = model("real[i] ~ dnorm(a + b * x[i], tau)", x=COLUMNS["x"] + 1e6)
    check(reduce_normal_rows, old, "jags", 3)


@pytest.mark.parametrize(
    "row",
    [
        "real[i] ~ dt(a + b * x[i], tau, 4)",
        "positive[i] ~ dnorm(a + b * x[i], tau) T(0, )",
        "real[i] ~ dnorm(a + exp(b * x[i]), tau)",
        "real[i] ~ dnorm(a, exp(b * x[i]))",
        "real[i] ~ dnorm(a, 1 / (s^2 + w[i]))",
        "real[i] ~ dnorm(u[z[i]], tau)  z[i] ~ dcat(v)",
        "real[i] ~ dnorm(b * t[i], tau)  t[i] ~ dnorm(x[i], 1)",
    ],
)
def test_other_rows_are_not_reduced(row):
    assert reduce_normal_rows(model(row), Context(Target.JAGS)) is None


def test_a_perfect_fit_is_not_reduced():
    old = model("real[i] ~ dnorm(a, tau)", real=np.zeros(N))
    assert reduce_normal_rows(old, Context(Target.JAGS)) is None


@pytest.mark.parametrize("backend", ["jags", "stan"])
@pytest.mark.parametrize(
    ("row", "rows"),
    [
        ("binary[i] ~ dbern(ilogit(a))", 1),
        ("binary[i] ~ dbern(p[i])  logit(p[i]) <- u[g[i]] + b * d[i]", 8),
        ("count[i] ~ dbin(p[i], n[i])  probit(p[i]) <- u[g[i]]", 4),
        ("count[i] ~ dpois(v[g[i]] * w[i] / 2)", 4),
        ("count[i] ~ dpois(m[i])  log(m[i]) <- log(w[i]) + a + b * d[i]", 2),
        ("positive[i] ~ dexp(w[i] * v[g[i]])", 4),
        ("choice[i] ~ dcat(B[g[i], ])", 4),
    ],
)
def test_like_rows_are_summed(row, rows, backend):
    check(merge_rows, model(row), backend, rows)


def test_rows_without_exposure_are_dropped():
    old = model("count[i] ~ dpois(d[i] * exp(b * d[i]))", count=COLUMNS["count"] * COLUMNS["d"])
    check(merge_rows, old, "jags", 1)


def test_only_stan_weights_any_law():
    old = model("count[i] ~ dnegbin(ilogit(u[g[i]]), s)")
    check(merge_rows, old, "stan", 16)
    assert merge_rows(old, Context(Target.JAGS)) is None


@pytest.mark.parametrize(
    "row",
    [
        "binary[i] ~ dbern(ilogit(a + b * x[i]))",
        "binary[i] ~ dbern(p[i])  p[i] ~ dbeta(s, 1)",
        "count[i] ~ dpois(s + w[i])",
        "count[i] ~ dpois(3)  real[i] ~ dnorm(a, 1)",
        "count[i] ~ dpois(s) T(, 5)",
        "count[i] ~ dbin(ilogit(a), m[i])  m[i] ~ dpois(9)",
    ],
)
def test_unlike_rows_are_not_merged(row):
    assert merge_rows(model(row), Context(Target.JAGS)) is None
