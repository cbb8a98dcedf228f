import numpy as np
import pytest

import bayesrun as br
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.reduce.sparse_products import drop_zero_weights
from bayesrun.compiler.targets import Target
from tests.compiler.passes.support import assert_means, both_densities, bound_model

RNG = np.random.default_rng(1)
BAND = RNG.normal(size=(40, 10)) * (np.abs(np.arange(10) - np.arange(40)[:, None] // 4) < 2)
BAND[7] = 0
Y = RNG.normal(size=40)


def text(mean, first=1):
    return f"""for (k in 1:12) {{ w[k] ~ dnorm(0, 1) }}
    for (i in {first}:40) {{ y[i] ~ dnorm({mean}, 1) }}"""


@pytest.mark.parametrize("first", [1, 5])
@pytest.mark.parametrize(
    "mean",
    [
        "inprod(B[i, ], w[1:10])",
        "inprod(w[3:12], B[i, ])",
        "B[i, ] %*% w[2:11]",
        "exp(sum(2 * B[i, ] * w[1:10]) / 9) - w[12]",
    ],
)
def test_the_density_is_unchanged(mean, first):
    old = bound_model(text(mean, first), B=BAND, y=Y)
    rewrite = drop_zero_weights(old, Context(Target.JAGS))
    np.testing.assert_allclose(*both_densities(old, rewrite))
    assert rewrite.model.data["w_column"].shape == (40, 3)


@pytest.mark.parametrize(
    "mean", ["inprod(B[i, ] + 1, w[1:10])", "inprod(B[i, ], exp(w[1:10]))", "sum(w[1:10])"]
)
def test_other_products_are_left(mean):
    assert drop_zero_weights(bound_model(text(mean), B=BAND, y=Y), Context(Target.JAGS)) is None


@pytest.mark.parametrize("design", [BAND, np.eye(10)[np.arange(40) // 4]])
def test_jags_gets_the_exact_posterior(design):
    model = br.Model.from_jags(f"model {{ {text('inprod(B[i, ], w[1:10])')} }}")
    fit = model.fit({"B": design, "y": Y}, backend="jags", seed=1)
    assert "w_column" in fit.source
    exact = np.linalg.solve(design.T @ design + np.eye(10), design.T @ Y)
    assert_means(fit, {k: (fit["w"][..., k], mean) for k, mean in enumerate(exact)})
