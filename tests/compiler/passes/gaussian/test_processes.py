"""A large Gaussian process gives the textbook marginal likelihood and conditional draws."""

import numpy as np
import pytest
from scipy import stats

from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.gaussian.processes import rewrite_large_processes
from tests.compiler.passes.gaussian.test_densities import STAN, changes_no_density
from tests.compiler.passes.support import bound_model


def process(likelihood, size=30):
    rng, x = np.random.default_rng(0), np.linspace(0, 5, size)
    data = {"x": x, "at": rng.integers(size, size=25) + 1, "y": rng.poisson(2, 25), "n": size}
    text = f"""s ~ dexp(1)  a ~ dnorm(0, 1)  f[1:n] ~ dmnorm.vcov(x / 2, K)
    for (i in 1:n) {{ for (j in 1:n) {{ K[i, j] <- s * exp(-abs(x[i] - x[j])) }} }}
    for (i in 1:25) {{ y[i] ~ {likelihood} }}"""
    return bound_model(text, **data), x, data["at"] - 1, data["y"]


def test_the_marginal_and_the_conditional_are_exact():
    old, x, at, y = process("dnorm(a + f[at[i]], i / s)")
    new, s, a = rewrite_large_processes(old, STAN).model, 0.7, 0.4
    prior = s * np.exp(-np.abs(x[:, None] - x))
    total, mean = prior[np.ix_(at, at)] + np.diag(s / np.arange(1, 26)), a + x[at] / 2
    exact = stats.multivariate_normal(mean, total).logpdf(y) - s + stats.norm.logpdf(a)
    assert log_density(new, {"s": np.array([[s]]), "a": np.array([[a]])}) == pytest.approx(exact)
    given = {"s": np.full((2000, 1), s), "a": np.full((2000, 1), a)}
    f, gain = Completion(new, given.get, 2000, (1,))("f"), prior[:, at] @ np.linalg.inv(total)
    sd = np.sqrt(np.diag(prior - gain @ prior[at]))
    assert np.abs((f.mean(0) - x / 2 - gain @ (y - mean)) / sd).max() < 4 / np.sqrt(2000)
    assert np.abs(f.std(0) / sd - 1).max() < 4 / np.sqrt(4000)


@pytest.mark.parametrize(
    "likelihood",
    ["dnorm(a * f[at[i]], 1)", "dnorm(a + 2 * f[at[i]], 1)", "dnorm(f[at[i]], exp(a + f[1]))"],
)
def test_near_misses_are_left(likelihood):
    assert rewrite_large_processes(process(likelihood)[0], STAN) is None


def test_a_very_large_process_under_counts_is_non_centred():
    old = process("dpois(exp(a + f[at[i]]))", 151)[0]
    rewrite = rewrite_large_processes(old, STAN)
    assert rewrite.note == "Made f non-centred."
    assert changes_no_density(old, rewrite)
