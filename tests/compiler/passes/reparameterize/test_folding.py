"""A sign that nothing depends on is taken from the engine."""

import numpy as np
import pytest

from bayesrun import Model
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.reparameterize.folding import fold_signs
from tests.compiler.passes.support import both_densities, bound_model


def model(mean, prior="dt(0, t, 3)"):
    text = f"t ~ dexp(1)  for (i in 1:2) {{ x[i] ~ {prior}  y[i] ~ dnorm({mean}, 1) }}"
    return bound_model(text, y=[1, 2])


@pytest.mark.parametrize("mean", ["abs(x[i])", "pow(x[i], -2) + x[1] * x[1]", "sum(abs(x))"])
def test_the_joint_density_is_kept(mean):
    old = model(mean)
    np.testing.assert_allclose(*both_densities(old, fold_signs(old, Context("stan"))))


@pytest.mark.parametrize(
    "old",
    [
        model("abs(x[i]) + x[1]"),
        model("x[1] * x[2]"),
        model("pow(x[i], 3)"),
        model("abs(x[i] - 1)"),
        model("abs(x[i])", "dnorm(1, t)"),
        model("abs(x[i])", "dnorm(0, t) T(-1, )"),
    ],
)
def test_a_sign_that_matters_is_left(old):
    assert fold_signs(old, Context("stan")) is None


def test_both_modes_are_drawn():
    text = "model { x ~ dnorm(0, 0.01)  y ~ dnorm(abs(x), 0.99) }"
    fit = Model.from_jags(text).fit({"y": 20}, backend="jags", seed=1)
    assert fit.converged
    assert np.abs(fit["x"]).mean() == pytest.approx(19.8, abs=0.12)
    assert (fit["x"] > 0).mean() == pytest.approx(0.5, abs=0.04)
