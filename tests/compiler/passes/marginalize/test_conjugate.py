"""Integrating a layer out leaves the joint density exactly as it was."""

import numpy as np
import pytest

from bayesrun import Data, Dim, Exponential, Gamma, Index, Model, Poisson
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.jags import jags_program
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.marginalize.conjugate import integrate_out_layers
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.targets import Target
from tests.compiler.passes.support import both_densities, bound_model

RNG = np.random.default_rng(4)
DATA = {
    "g": [2, 1, 2, 4, 4, 4, 1],  # group 3 has no observations
    "h": [1, 1, 2, 2, 1, 2, 2],
    "k": [0, 3, 5, 1, 0, 2, 4],
    "n": [5, 6, 5, 2, 0, 9, 4],
    "hit": [0, 1, 1, 0, 0, 1, 1],
    "t": [0.5, 2, 3, 1, 0, 1.5, 4],
    "w": [0.5, 2, 3, 1, 0.1, 1.5, 4],
    "y": RNG.normal(size=7),
    "x": RNG.normal(size=7),
    "level": RNG.normal(size=4),
    "X": RNG.normal(size=(7, 2)),
    "Y": RNG.normal(size=(4, 3)),
    "gaps": [[1, np.nan, 0.5], [np.nan] * 3, [2, 0.1, 0.3], [np.nan, np.nan, -1]],
    "C": [[1, 0, 4], [2, 2, 1], [0, 0, 5], [3, 1, 1]],
}
SHAPES = "a ~ dgamma(4, 1)  b ~ dgamma(4, 1)"
BETA = SHAPES + "  for (j in 1:4) { u[j] ~ dbeta(a, b) }"
GAMMA = SHAPES + "  for (j in 1:4) { u[j] ~ dgamma(a, b) }"
NORMAL = SHAPES + "  m ~ dnorm(0, 1)  for (j in 1:4) { u[j] ~ dnorm(m, a) }"
SLOPES = NORMAL + "  for (j in 1:2) { c[j] ~ dnorm(0, 1) }"
DIRICHLET = "for (c in 1:3) { a[c] ~ dgamma(4, 1) }  for (j in 1:4) { u[j, 1:3] ~ ddirch(a) }"


def rows(statements):
    return f" for (i in 1:7) {{ {statements} }}"


def groups(statements):
    return f" for (j in 1:4) {{ {statements} }}"


CONJUGATE = {
    "one count each": BETA + groups("k[j] ~ dbin(u[j], n[j])"),
    "counts by id": BETA + rows("k[i] ~ dbin(u[g[i]], n[i])"),
    "aliases": BETA + rows("p[i] <- q[g[i]]  hit[i] ~ dbern(p[i])") + groups("q[j] <- u[j]"),
    "two statements": BETA + rows("hit[i] ~ dbern(u[g[i]])") + "k[2] ~ dbin(u[3], 8)",
    "a lone coin": SHAPES + "u ~ dbeta(a, b)  k[2] ~ dbin(u, 9)",
    "a matrix of coins": SHAPES
    + groups("for (c in 1:3) { u[j, c] ~ dbeta(a * c, b)  C[j, c] ~ dbin(u[j, c], 5) }"),
    "counting from 0": SHAPES
    + "for (j in 0:2) { u[j + 1] ~ dbeta(a, b) k[j + 1] ~ dbin(u[j + 1], 7) }",
    "rows that read other cells": SHAPES
    + "u[1] <- a / (a + b)  for (j in 2:4) { u[j] ~ dbeta(a, b) }"
    + rows("hit[i] ~ dbern(u[g[i]])"),
    "exposures": GAMMA + rows("mu[i] <- t[i] * u[g[i]] / 2  k[i] ~ dpois(mu[i])"),
    "one exposure each": GAMMA + groups("k[j] ~ dpois(u[j] * exp(a * x[j]))"),
    "unknown exposure per group": GAMMA
    + rows("k[i] ~ dpois(t[i] * exp(a * level[g[i]]) * u[g[i]])"),
    "exponential rates": SHAPES + groups("u[j] ~ dexp(a + b)") + rows("k[i] ~ dpois(u[g[i]])"),
    "known errors": NORMAL + groups("y[j] ~ dnorm(u[j], pow(w[j], -2))"),
    "known errors by id": NORMAL + rows("y[i] ~ dnorm(u[g[i]], 1 / (w[i] * w[i]))"),
    "nested loops": NORMAL + groups("for (c in 1:3) { Y[j, c] ~ dnorm(u[j], b) }"),
    "missing values": NORMAL + groups("for (c in 1:3) { gaps[j, c] ~ dnorm(u[j], b) }"),
    "weights": NORMAL + rows("p[i] <- pow(b * w[i], -2)  y[i] ~ dnorm(u[g[i]] + x[i], p[i])"),
    "noise per group": NORMAL + groups("s[j] ~ dexp(1)") + rows("y[i] ~ dnorm(u[g[i]], s[g[i]])"),
    "predictors": SLOPES
    + rows("f[i] <- c[1] - c[2] * x[i]  mu[i] <- f[i] + u[g[i]]  y[i] ~ dnorm(mu[i], b)"),
    "a design matrix": SLOPES + rows("y[i] ~ dnorm(inprod(X[i, ], c) - u[g[i]], b)"),
    "a matrix product": SLOPES + "f <- X %*% c" + rows("y[i] ~ dnorm(f[i] + u[g[i]], b)"),
    "random slopes": SLOPES + rows("y[i] ~ dnorm(c[1] + (c[2] + u[g[i]]) * x[i], b)"),
    "written non-centred": SHAPES
    + groups("u[j] ~ dnorm(0, 1)  e[j] <- level[j] + a * u[j]")
    + rows("y[i] ~ dnorm(e[g[i]], b)"),
    "two formulas": SLOPES
    + groups("Y[j, 1] ~ dnorm(u[j], b)  Y[j, 2] ~ dnorm(u[j] + c[1] * level[j], 2 * b)"),
    "a class per group": SLOPES
    + groups("z[j] ~ dcat(w[1:2])")
    + rows("y[i] ~ dnorm(u[g[i]] + c[z[g[i]]], b)"),
    "a switch per group": GAMMA
    + groups("z[j] ~ dbern(0.5)")
    + rows("k[i] ~ dpois(u[g[i]] * (1 + z[g[i]]))"),
    "shapes that may be huge": "a ~ dlnorm(0, 0.01)"
    + groups("u[j] ~ dbeta(a, 2 * a)  k[j] ~ dbin(u[j], 9)"),
    "multinomial": DIRICHLET + groups("C[j, ] ~ dmulti(u[j, ], 5)"),
    "multinomial by id": DIRICHLET + groups("C[j, 1:3] ~ dmulti(u[h[j], 1:3], 5)"),
    "categorical": DIRICHLET + rows("h[i] ~ dcat(u[g[i], ])"),
    "one simplex": "a ~ dexp(1)  u ~ ddirch(a * w[1:3] + 1)" + rows("h[i] ~ dcat(u)"),
}

NEAR_MISSES = {
    "a truncated prior": SHAPES + groups("u[j] ~ dbeta(a, b) T(0.1, )  k[j] ~ dbin(u[j], 9)"),
    "a truncated count": BETA + groups("k[j] ~ dbin(u[j], 9) T(, 7)"),
    "a scaled chance": BETA + groups("k[j] ~ dbin(0.9 * u[j], 9)"),
    "another child": BETA + groups("k[j] ~ dbin(u[j], 9)") + "y[1] ~ dnorm(u[2], 1)",
    "unknown trials": BETA + groups("N[j] ~ dpois(9)  k[j] ~ dbin(u[j], N[j])"),
    "a hidden count": BETA + groups("z[j] ~ dbin(u[j], 9)  y[j] ~ dnorm(z[j], 1)"),
    "a random index": BETA + rows("z[i] ~ dcat(w[1:4])  hit[i] ~ dbern(u[z[i]])"),
    "a product of two": BETA + rows("hit[i] ~ dbern(u[g[i]] * u[h[i]])"),
    "the last parameter": "u ~ dbeta(1, 1)  k[2] ~ dbin(u, 9)",
    "a background rate": GAMMA + rows("k[i] ~ dpois(u[g[i]] + 1)"),
    "a squared rate": GAMMA + rows("k[i] ~ dpois(u[g[i]] * u[g[i]])"),
    "a rate in its exposure": GAMMA + rows("k[i] ~ dpois(u[g[i]] * exp(u[g[i]]))"),
    "exposures that differ unknowably": GAMMA + rows("k[i] ~ dpois(u[g[i]] * exp(a * x[i]))"),
    "a link": NORMAL + rows("y[i] ~ dnorm(exp(u[g[i]]), b)"),
    "in the precision too": NORMAL + rows("y[i] ~ dnorm(u[g[i]], exp(u[g[i]]))"),
    "only in the precision": NORMAL + rows("y[i] ~ dnorm(0, exp(u[g[i]]))"),
    "noise across groups": NORMAL
    + groups("s[j] ~ dexp(1)")
    + rows("y[i] ~ dnorm(u[g[i]], s[h[i]])"),
    "crossed effects": SLOPES + rows("y[i] ~ dnorm(u[g[i]] + c[h[i]], b)"),
    "heavy tails": NORMAL + rows("y[i] ~ dt(u[g[i]], b, 4)"),
    "a random walk": SHAPES
    + "u[1] ~ dnorm(0, 1)  for (j in 2:7) { u[j] ~ dnorm(u[j - 1], a) }"
    + rows("y[i] ~ dnorm(u[i], b)"),
    "plain coefficients": SHAPES + groups("u[j] ~ dnorm(0, 1)") + rows("y[i] ~ dnorm(u[g[i]], b)"),
    "some categories": DIRICHLET + rows("h[i] ~ dcat(u[g[i], 1:2])"),
    "one share": DIRICHLET + rows("hit[i] ~ dbern(u[g[i], 1])"),
    "an impossible category": "a ~ dexp(1)  u ~ ddirch(a * t[3:5])" + rows("h[i] ~ dcat(u)"),
}


@pytest.mark.parametrize("backend", ["jags", "stan"])
@pytest.mark.parametrize("name", CONJUGATE)
def test_the_joint_density_is_unchanged(name, backend):
    bound = bound_model(CONJUGATE[name], **DATA)
    rewrite = integrate_out_layers(bound, Context(Target(backend)))
    if (name, backend) == ("a class per group", "jags"):  # where it would cost more than it saves
        assert rewrite is None
        return
    assert "u" not in rewrite.model.names_with(Role.FREE)
    np.testing.assert_allclose(*both_densities(bound, rewrite), rtol=0, atol=1e-8)
    if backend == "jags":
        pruned = prune(rewrite.model)
        assert set(jags_program(pruned.spec, pruned.data).modules) <= {"basemod", "bugs"}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_left_alone(name):
    assert (
        integrate_out_layers(bound_model(NEAR_MISSES[name], **DATA), Context(Target.STAN)) is None
    )


@pytest.mark.parametrize(
    ("body", "data"),
    [
        (GAMMA + groups("k[j] ~ dpois(u[j])"), {"k": [0, 90, 31, 400]}),
        (NORMAL + groups("y[j] ~ dnorm(u[j], 1)"), {"y": [2, 90, 31, 400]}),
        (
            NORMAL + groups("for (c in 1:3) { Y[j, c] ~ dnorm(u[j], b) }"),
            {"Y": DATA["Y"] + 50 * np.arange(4)[:, None]},
        ),
    ],
)
def test_jags_keeps_its_gibbs_steps_for_groups_that_clearly_differ(body, data):
    bound = bound_model(body, **data)
    assert integrate_out_layers(bound, Context(Target.JAGS)) is None
    assert integrate_out_layers(bound, Context(Target.STAN)) is not None


def test_jags_keeps_effects_whose_precision_it_would_slice_on_its_own_scale():
    effects = groups("u[j] ~ dnorm(0, a)  y[j] ~ dnorm(u[j], 1)")
    bound = bound_model("a ~ dexp(0.001)" + effects, **DATA)
    assert integrate_out_layers(bound, Context(Target.JAGS)) is None
    assert integrate_out_layers(bound, Context(Target.STAN)) is not None


def test_stan_keeps_a_few_rates_that_the_data_hold_apart():
    bound = bound_model(GAMMA + groups("k[j] ~ dpois(u[j])"), k=[2, 90, 31, 400])
    assert integrate_out_layers(bound, Context(Target.STAN)) is None


def test_two_layers_of_one_likelihood_go_in_turn():
    lines = "for (c in 1:3) { Y[j, c] ~ dnorm(u[j] + v[j] * (c - 2), b) }"
    bound = bound_model(NORMAL + groups(f"v[j] ~ dnorm(m, a)  {lines}"), **DATA)
    rewrite = integrate_out_layers(bound, Context(Target.STAN))
    assert set(rewrite.model.names_with(Role.FREE)) == {"a", "b", "m"}
    np.testing.assert_allclose(*both_densities(bound, rewrite), rtol=0, atol=1e-8)


def test_the_python_form_is_recognised():
    class Visits(Model):
        row = Dim()
        clinic = Index(row)
        days = Data(row)
        shape = Exponential(rate=1)
        demand = Gamma(shape, rate=1).over(clinic)
        visits = Poisson(demand[clinic] * days).observed()

    data = {"clinic": ["a", "b", "a"], "days": [1, 2, 3], "visits": [2, 3, 4]}
    source = Visits().source("jags", data, optimize=True)
    assert "dnegbin" in source
    assert "dgamma" not in source
