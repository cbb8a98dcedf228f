"""A continuous change point is summed out, step by step."""

import numpy as np
import pytest
from scipy import stats

from bayesrun import Model
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.marginalize.discrete.thresholds import discretise_thresholds
from bayesrun.compiler.targets import Target

from .brute import bound

TEXT = "c ~ dunif(0, 5)\n for (i in 1:4) {{ y[i] ~ dnorm({}, 1) }}"
DATA = {"t": [0.5, 2, 2, 7], "y": [0.2, 1.5, 0.4, 1]}


@pytest.mark.parametrize("mean", ["step(t[i] - c)", "ifelse(c < t[i], 1, 0)"])
def test_the_posterior_is_a_staircase(mean):
    fit = Model.from_jags(f"model {{ {TEXT.format(mean)} }}").fit(DATA, backend="stan", seed=1)
    grid = np.arange(0.005, 5, 0.01)
    weights = stats.norm.pdf(DATA["y"], np.array(DATA["t"]) > grid[:, None]).prod(1)
    for power in 1, 2:
        drawn, exact = fit["c"] ** power, np.average(grid**power, weights=weights)
        assert drawn.mean() == pytest.approx(exact, abs=5 * drawn.std() / drawn.size**0.5)


@pytest.mark.parametrize("mean", ["step(t[i] - c) * (t[i] - c)", "c > c * t[i]", "step(c)"])
def test_any_other_use_leaves_it_continuous(mean):
    assert discretise_thresholds(bound(TEXT.format(mean), DATA), Context(Target.STAN)) is None
