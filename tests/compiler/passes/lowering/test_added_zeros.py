from dataclasses import replace

import numpy as np
import pytest

from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.lowering.distributions import lower_distributions
from bayesrun.compiler.targets import Target
from tests.compiler.passes.support import both_densities, bound_model


@pytest.mark.parametrize("law", ["inflated.dpois", "hurdle.dpois"])
def test_rows_whose_sums_differ_in_length_are_all_kept(law):
    text = """p ~ dunif(0, 1)  for (j in 1:3) { u[j] ~ dexp(1) }
    for (i in 1:6) { y[i] ~ dnegbin(p, sum(u[1:n[i]])) }"""
    draft = Draft(bound_model(text, y=[0, 2, 1, 0, 0, 4], n=[1, 1, 2, 2, 3, 3]))
    outcome = draft.statements[-1]  # BUGS text has no name for these laws
    draft.swap(outcome, replace(outcome, law=replace(outcome.law, name=law)))
    old = draft.bind()
    rewrite = lower_distributions(old, Context(Target.JAGS))
    np.testing.assert_allclose(*both_densities(old, rewrite))
