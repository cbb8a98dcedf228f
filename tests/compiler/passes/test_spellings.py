"""However a formula is spelt, it gets the same rewrites and the same form of Stan program."""

import re

import numpy as np
import pytest

from bayesrun.compiler.codegen import render
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.pipeline import rewrite
from bayesrun.compiler.targets import Target
from tests.compiler.passes.support import bound_model

RNG = np.random.default_rng(0)
DATA = {
    "X": RNG.normal(size=(60, 2)),
    "g": np.arange(60) % 6 + 1,
    "h": np.arange(60) % 5 + 1,
    "y": RNG.normal(size=60),
    "k": RNG.integers(2, size=60),
    "pick": np.arange(60) % 3 + 1,
}
PRIORS = """a ~ dnorm(0, 1)  tau ~ dexp(1)  for (j in 1:2) { b[j] ~ dnorm(0, 1) }
    for (j in 1:6) { u[j] ~ dnorm(0, tau) }  for (j in 1:5) { v[j] ~ dnorm(0, tau) }"""
PREDICTORS = [
    "eta[i] <- a + inprod(X[i, ], b)",
    "eta[i] <- X[i, ] %*% b + a",
    "eta[i] <- a + sum(X[i, 1:2] * b[1:2])",
    "eta[i] <- a + b[1] * X[i, 1] + X[i, 2] * b[2]",
    "eta[i] <- a + 2 * (b[1] * X[i, 1] / 2 - X[i, 2] * b[2] / -2)",
    "slopes[i] <- inprod(b, X[i, ])  eta[i] <- slopes[i] + a",
    "for (j in 1:2) { part[i, j] <- b[j] * X[i, j] }  eta[i] <- a + sum(part[i, ])",
]
SUMS = [
    "eta[i] <- a + u[g[i]] + v[h[i]]",
    "eta[i] <- sum(a, u[g[i]], v[h[i]])",
    "eta[i] <- sum(c(v[h[i]], u[g[i]])) + a",
    "eta[i] <- a - (-u[g[i]] - v[h[i]])",
    "part[i, 1] <- u[g[i]]  part[i, 2] <- v[h[i]]  eta[i] <- a + sum(part[i, ])",
]
LINKS = [
    "logit(p[i]) <- eta[i]  k[i] ~ dbern(p[i])",
    "k[i] ~ dbern(ilogit(eta[i]))",
    "p[i] <- 1 / (1 + exp(-eta[i]))  k[i] ~ dbern(p[i])",
    "p[i] <- exp(eta[i]) / (1 + exp(eta[i]))  k[i] ~ dbern(p[i])",
    "odds[i] <- exp(eta[i])  p[i] <- odds[i] / (odds[i] + 1)  k[i] ~ dbern(p[i])",
]
LOG_LINKS = [
    "log(m[i]) <- eta[i]  k[i] ~ dpois(m[i])",
    "k[i] ~ dpois(exp(eta[i]))",
    "m[i] <- exp(eta[i] + log(0.5))  k[i] ~ dpois(2 * m[i])",
    "k[i] ~ dpois(exp(eta[i] + 1) / exp(1))",
    "k[i] ~ dpois(1 / exp(-eta[i]))",
]
NORMAL = "y[i] ~ dnorm(eta[i], 2 * tau)"


def outcome(predictor, likelihood):
    """The first word of each note, and the distributions and sparse functions that Stan runs."""
    rows = f"for (i in 1:60) {{ {predictor}  {likelihood} }}"
    data = {name: values for name, values in DATA.items() if re.search(rf"\b{name}\[", rows)}
    rewritten = rewrite(bound_model(PRIORS + rows, **data), Context(Target.STAN))
    body = render(rewritten.model, Target.STAN).program.source.partition("\nmodel {")[2]
    calls = re.findall(r"(?<=~ )\w+|gaussian_\w+(?=\()|for(?= \()", body)
    return tuple(note.split()[0] for note in rewritten.notes), frozenset(calls)


@pytest.mark.parametrize(
    ("predictors", "likelihoods", "wanted"),
    [
        (PREDICTORS, [NORMAL], "normal_id_glm"),
        (PREDICTORS, LINKS[:1], "bernoulli_logit_glm"),
        ([f"{each} + u[g[i]]" for each in PREDICTORS], LINKS[:1], "gaussian_transport"),
        (SUMS, [NORMAL], "gaussian_log_integral"),
        (SUMS, LINKS[:1], "binomial_logit"),
        (PREDICTORS[:1], LINKS, "bernoulli_logit_glm"),
        (PREDICTORS[:1], LOG_LINKS, "poisson_log_glm"),
    ],
)
def test_spellings_agree(predictors, likelihoods, wanted):
    found = {(p, each): outcome(p, each) for p in predictors for each in likelihoods}
    first = next(iter(found.values()))
    assert wanted in first[1]
    assert {spelling: own for spelling, own in found.items() if own != first} == {}


def test_a_softmax_with_a_baseline_keeps_its_logits():
    rows = """w[i, 1] <- 1  for (j in 1:2) { log(w[i, j + 1]) <- b[j] * X[i, 1] }
        for (j in 1:3) { p[i, j] <- w[i, j] / sum(w[i, ]) }"""
    assert "categorical_logit" in outcome(rows, "pick[i] ~ dcat(p[i, ])")[1]
