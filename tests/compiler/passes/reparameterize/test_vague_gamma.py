"""A vague gamma moves to a new scale only where its spike at zero can matter."""

import numpy as np
import pytest

from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.reparameterize.vague_gamma import tame_vague_gammas
from bayesrun.compiler.targets import Target
from tests.compiler.passes.support import both_densities, bound_model, log_jacobians, some_points

DATA = {"y": [0.3, -1.2, 2.0], "k": [0, 0, 0], "shape": [0.1, 0.001, 0.02]}
ROWS = " for (i in 1:3) {{ {} }}".format

SPIKED = {
    "a concentration": "x ~ dgamma(0.01, 0.01)  p ~ dbeta(x + 1, x + 1)  k[1] ~ dbin(p, 5)",
    "an extra variance": "x ~ dgamma(0.001, 1)" + ROWS("y[i] ~ dnorm(0, 1 / (1 + x))"),
    "a vector": ROWS("x[i] ~ dgamma(shape[i], 0.5)  y[i] ~ dnorm(x[i], 1)"),
    "one cell of two": "x[1] ~ dgamma(0.01, 0.01)  x[2] ~ dgamma(0.01, 0.01)"
    + ROWS("y[i] ~ dnorm(x[2], x[1])"),
}
LEFT_ALONE = {
    "a residual precision": "x ~ dgamma(0.001, 0.001)" + ROWS("y[i] ~ dnorm(0, x)"),
    "the precision of effects": "x ~ dgamma(0.001, 0.001)"
    + ROWS("u[i] ~ dnorm(0, x)  k[i] ~ dpois(exp(u[i]))"),
    "a rate with events": "x ~ dgamma(0.01, 0.01)  y[3] ~ dpois(x)",
    "a proper shape": "x ~ dgamma(1, 0.01)" + ROWS("y[i] ~ dnorm(x, 1)"),
    "a truncation": "x ~ dgamma(0.01, 0.01) T(0.1, )" + ROWS("y[i] ~ dnorm(x, 1)"),
    "an unknown shape": "a ~ dunif(0, 0.1)  x ~ dgamma(a, 1)" + ROWS("y[i] ~ dnorm(x, 1)"),
}


@pytest.mark.parametrize("backend", ["jags", "stan"])
@pytest.mark.parametrize("name", SPIKED)
def test_the_joint_density_is_unchanged(name, backend):
    bound = bound_model(SPIKED[name], **DATA)
    rewrite = tame_vague_gammas(bound, Context(Target(backend)))
    points = some_points(rewrite.model)
    before, after = both_densities(bound, rewrite, points)
    np.testing.assert_allclose(before + log_jacobians(bound, rewrite, points), after, atol=1e-6)


@pytest.mark.parametrize("shape", [0.25, 0.01, 1e-6])
def test_both_engines_get_one_density_far_into_both_tails(shape):
    bound = bound_model(f"x ~ dgamma({shape}, 0.01)  y[1] ~ dnorm(x, 1e-8)", **DATA)
    points = {"x_raw": np.linspace(np.log(shape) - 4, 10 - np.log(shape), 200)[:, None]}
    on_jags, on_stan = (
        both_densities(bound, tame_vague_gammas(bound, Context(Target(backend))), points)[1]
        for backend in ("jags", "stan")
    )
    np.testing.assert_allclose(on_jags, on_stan, rtol=1e-10)


def test_values_below_the_engines_floor_come_back_exactly():
    rewrite = tame_vague_gammas(
        bound_model(SPIKED["a concentration"], **DATA), Context(Target.STAN)
    )
    points = {"x_raw": np.array([[-6.0]]), "p": np.array([[0.5]])}
    values = rewrite.recover(Completion(rewrite.model, points.__getitem__, 1, (0,)), 1, (0,))
    assert np.log(values("x")) == pytest.approx(-6 - np.exp(6))


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_a_pinned_or_ordinary_gamma_is_left_alone(name):
    assert tame_vague_gammas(bound_model(LEFT_ALONE[name], **DATA), Context(Target.STAN)) is None


def test_jags_keeps_its_conjugate_step_for_a_rate_with_no_events():
    bound = bound_model("x ~ dgamma(0.01, 0.01)" + ROWS("k[i] ~ dpois(x)"), **DATA)
    assert tame_vague_gammas(bound, Context(Target.JAGS)) is None
    assert tame_vague_gammas(bound, Context(Target.STAN)) is not None


@pytest.mark.parametrize("shape", [1e-3, 0.5, 2])
def test_jags_gets_the_log_of_a_precision_that_may_be_huge(shape):
    model = f"x ~ dgamma({shape}, 0.001)" + ROWS("y[i] ~ dnorm(0, 1 / (1 + 1 / x))")
    bound = bound_model(model, **DATA)
    assert tame_vague_gammas(bound, Context(Target.STAN)) is None
    rewrite = tame_vague_gammas(bound, Context(Target.JAGS))
    points = {"x_raw": np.linspace(-40, 3 - np.log(shape), 100)[:, None]}
    before, after = both_densities(bound, rewrite, points)
    np.testing.assert_allclose(before + log_jacobians(bound, rewrite, points), after, atol=1e-6)
