"""Censored times integrate out exactly."""

import numpy as np
import pytest

from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.reduce.survival import integrate_out_survival
from bayesrun.compiler.targets import Target
from tests.compiler.passes.reduce.test_fewer_rows import COLUMNS, N
from tests.compiler.passes.support import both_densities, bound_model


def censored(law, side=1, more=""):
    times, hidden = COLUMNS["positive"], COLUMNS["d"] == 1
    return bound_model(
        f"r ~ dexp(1)  b ~ dnorm(0, 1) {more} for (i in 1:{N})"
        f" {{ late[i] ~ dinterval(t[i], cut[i])  t[i] ~ {law} }}",
        t=np.where(hidden, np.nan, times),
        cut=np.where(hidden, times, times + 1),
        late=hidden * side,
        w=COLUMNS["w"],
    )


@pytest.mark.parametrize("law", ["dweib(r, exp(b * w[i]))", "dexp(r * w[i])"])
def test_censored_times_are_integrated_out(law):
    old = censored(law)
    rewrite = integrate_out_survival(old, Context(Target.JAGS))
    assert "t" not in rewrite.model.names_with(Role.FREE)
    np.testing.assert_allclose(*both_densities(old, rewrite), rtol=1e-9)


@pytest.mark.parametrize(
    "old",
    [
        censored("dlnorm(b, r)"),
        censored("dweib(r, 1)", side=0),
        censored("dweib(r, 1)", more="w[1] ~ dnorm(sum(t), 1)"),
    ],
)
def test_other_censoring_is_left(old):
    assert integrate_out_survival(old, Context(Target.JAGS)) is None
