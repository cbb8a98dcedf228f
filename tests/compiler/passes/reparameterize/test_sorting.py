"""`sort()` of exchangeable priors as an ordered vector."""

import numpy as np
import pytest

import bayesrun as br
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.reparameterize.sorting import order_sorted_priors
from bayesrun.compiler.targets import Target
from tests.compiler.passes.marginalize.discrete.brute import bound, repeated
from tests.compiler.passes.marginalize.discrete.test_on_stan import assert_mean

TEXT = """m ~ dnorm(0, 1)
for (g in 1:2) { c[g, 1:3] <- %s
  for (k in 1:3) { u[g, k] ~ %s  y[g, k] ~ dnorm(c[g, k], 1) } }"""
DATA = {"y": [[-1, 0, 2], [1, 3, 4]]}


@pytest.mark.parametrize("target", [Target.JAGS, Target.STAN])
def test_the_density_is_that_of_all_orders_together(target):
    model, u = bound(TEXT % ("sort(u[g, ])", "dnorm(m * g, 1)"), DATA), [-1, 0, 1, 0.5, 2, 3]
    ordered = order_sorted_priors(model, Context(target))
    points = {"m": np.full((2, 1), 0.3), "u_sorted": np.array([u, u[::-1]])}
    exact = log_density(model, repeated({"m": 0.3, "u": u}, 1))[0] + 2 * np.log(6)
    np.testing.assert_allclose(log_density(ordered.model, points), [exact, -np.inf])
    drawn = ordered.recover(repeated({"u_sorted": u}, 6000).__getitem__, 6000, (1,))("u")
    assert (np.sort(drawn.reshape(-1, 2, 3)).reshape(-1, 6) == u).all()
    assert (abs(np.unique(drawn[:, :3], axis=0, return_counts=True)[1] - 1000) < 150).all()


@pytest.mark.parametrize(
    ("value", "prior"),
    [
        ("sort(u[g, ])", "dnorm(m * k, 1)"),
        ("sort(u[g, ]) + u[g, 1]", "dnorm(m, 1)"),
        ("sort(u[g, ] * c(1, 2, 3))", "dnorm(m, 1)"),
        ("sort(u[g, ]) + sum(sort(u[, g]))", "dnorm(m, 1)"),
        ("sort(u[g, ])", "dpois(exp(m))"),
    ],
)
def test_other_uses_of_sort_stay(value, prior):
    assert order_sorted_priors(bound(TEXT % (value, prior), DATA), Context(Target.STAN)) is None


@pytest.mark.parametrize("backend", ["jags", "stan"])
def test_both_engines_find_the_exact_posterior(backend):
    text = "for (k in 1:3) { u[k] ~ dnorm(0, 0.25)  y[k] ~ dnorm(c[k], 1) }  c[1:3] <- sort(u)"
    y = np.array([-3, 1, 0.5])
    fit = br.Model.from_jags(f"model {{{text}}}").fit({"y": y}, backend=backend, seed=1)
    assert fit.converged and "in order" in " ".join(fit.rewrites)
    free = np.random.default_rng(1).normal(0.8 * y, 0.8**0.5, (1_000_000, 3))
    exact = free[(np.diff(free) > 0).all(1)].mean(0)
    for k in range(3):
        assert_mean(fit, "c", exact[k], (k,))
        assert_mean(fit, "u", exact.mean(), (k,))
