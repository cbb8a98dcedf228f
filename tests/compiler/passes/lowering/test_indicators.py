"""The ones trick for an inequality becomes a bound, where that is the same model."""

import numpy as np
import pytest

from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.lowering.censoring import lower_indicators
from tests.compiler.passes.support import both_densities, bound_model, log_jacobians, some_points

MODEL = "a ~ dnorm(0, 1)  b ~ dnorm({mean}, 1)  y ~ dnorm(a + b, 1)  {more}"


def model(test, mean=0, one=1):
    return bound_model(MODEL.format(mean=mean, more=f"one ~ dbern(ok)  ok <- {test}"), y=1, one=one)


@pytest.mark.parametrize("mean", [0, "a"])
@pytest.mark.parametrize(
    "test", ["step(a - b)", "a < b", "step(1 - a - b) * step(a)", "ifelse(a > 0 && b >= a, 1, 0)"]
)
def test_an_inequality_becomes_a_bound(test, mean):
    old = model(test, mean)
    rewrite = lower_indicators(old, Context("stan"))
    points = some_points(rewrite.model)
    before, after = both_densities(old, rewrite, points)
    np.testing.assert_allclose(before + log_jacobians(old, rewrite, points), after, atol=1e-5)


@pytest.mark.parametrize(
    ("test", "one"), [("a > b", 0), ("a * b > 0", 1), ("a > 0 || b > 0", 1), ("step(a) / 2", 1)]
)
def test_other_tests_are_left(test, one):
    assert lower_indicators(model(test, one=one), Context("stan")) is None
