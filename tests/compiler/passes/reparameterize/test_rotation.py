"""Rotating coefficients is a change of variables."""

import numpy as np
import pytest

from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.reparameterize.rotation import rotate_coefficients
from bayesrun.compiler.targets import Target
from tests.compiler.passes.reduce.test_fewer_rows import model
from tests.compiler.passes.support import both_densities, log_jacobians, some_points

EFFECTS = "for (j in 1:5) { e[j] ~ dnorm(0, tau) }"


@pytest.mark.parametrize(
    ("row", "backend"),
    [
        ("real[i] ~ dt(a + b * x[i], tau, 4)", "jags"),
        ("real[i] ~ dt(a + b * (x[i] + 20), tau, 4)", "stan"),
        ("positive[i] ~ dweib(s, exp(a + b * x[i] + inprod(X[i, ], beta)))", "jags"),
        ("positive[i] ~ dweib(s, exp(a + b * (x[i] + 20) + inprod(X[i, ], beta)))", "stan"),
    ],
)
def test_rotation_changes_the_density_by_its_jacobian(row, backend):
    old = model(row, EFFECTS)
    rewrite = rotate_coefficients(old, Context(Target(backend)))
    points = some_points(rewrite.model)
    before, after = both_densities(old, rewrite, points)
    np.testing.assert_allclose(before + log_jacobians(old, rewrite, points), after, atol=1e-5)


@pytest.mark.parametrize(
    ("row", "outside", "backend"),
    [
        ("real[i] ~ dt(a + b * (x[i] - mean(x)), tau, 4)", "", "stan"),
        ("real[i] ~ dt(a + c * x[i], tau, 4)", "c ~ dnorm(a, 1)", "stan"),
        ("real[i] ~ dt(s + c * x[i], tau, 4)", "c ~ dnorm(0, 1) T(0, )", "stan"),
        ("real[i] ~ dt(a + e[g[i]], tau, 4)", EFFECTS, "jags"),
        ("real[i] ~ dt(a + c * x[i], tau, 4)", "c ~ dpois(2)", "jags"),
    ],
)
def test_other_coefficients_are_left(row, outside, backend):
    assert rotate_coefficients(model(row, outside), Context(Target(backend))) is None
