"""On JAGS, group effects are moved off centre only where the data are weak."""

import numpy as np
import pytest
from scipy.special import expit

from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.gaussian.non_centre import non_centre_weak_effects
from bayesrun.compiler.targets import Target
from tests.compiler.passes.gaussian.test_densities import changes_no_density
from tests.compiler.passes.support import bound_model

JAGS = Context(Target.JAGS)


def counts(groups, trials, spread):
    rng = np.random.default_rng(0)
    return bound_model(
        """m ~ dnorm(0, 0.1)  tau ~ dgamma(0.001, 0.001)
        for (j in 1:J) { u[j] ~ dnorm(m, tau)  k[j] ~ dbin(ilogit(u[j]), n) }""",
        J=groups,
        n=trials,
        k=rng.binomial(trials, expit(rng.normal(0.5, spread, groups))),
    )


def test_the_joint_density_is_unchanged():
    old = counts(120, 6, 0.05)
    assert changes_no_density(old, non_centre_weak_effects(old, JAGS))


@pytest.mark.parametrize(("trials", "spread"), [(400, 1.0), (30, 0.4)])
def test_effects_stay_centred_unless_the_data_are_weak(trials, spread):
    assert non_centre_weak_effects(counts(20, trials, spread), JAGS) is None
