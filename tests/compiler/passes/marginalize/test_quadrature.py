"""Effects that are integrated out, against dense integration of the densities by SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import bayesrun as br
from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.marginalize.discrete.summing import sum_out_discrete
from bayesrun.compiler.passes.marginalize.quadrature import integrate_out_effects
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.targets import Target

from .discrete.brute import bound, density, repeated
from .discrete.test_on_stan import assert_mean

COUNTS = np.repeat(np.arange(6), [90, 14, 8, 4, 2, 2])
TEXT = """m ~ dunif(0, 1)  s ~ dunif(0, 1)  w ~ dunif(0, 1)
for (i in 1:120) { z[i] ~ dbern(w)  e[i] ~ %s  y[i] ~ %s }"""
CAPTURES = "dbin(z[i] * ilogit(e[i] - 1), 5)"
POINT = {"m": 0.3, "s": 0.8, "w": 0.6}
PRIORS = {
    "dnorm(m, pow(s, -2))": stats.norm(0.3, 0.8),
    "dlnorm(-m, 4 / s)": stats.lognorm(0.2**0.5, scale=np.exp(-0.3)),
    "dt(m, pow(s, -2), 7)": stats.t(7, 0.3, 0.8),
    "dlogis(m, 2 / s)": stats.logistic(0.3, 0.4),
    "dgamma(2, 2 + s)": stats.gamma(2, scale=1 / 2.8),
    "dunif(-m, 2 + s)": stats.uniform(-0.3, 3.1),
    "dbeta(2, 3)": stats.beta(2, 3),
}


def integrated(text, y=COUNTS, widening=0, **data):
    context = Context(Target.STAN, widening=widening)
    return integrate_out_effects(bound(text, {"y": y} | data), context)


def summed_out(stage):
    return sum_out_discrete(prune(stage.model), Context(Target.STAN))


def posterior(prior, present):
    """On a fine grid of effects: the grid, and for each count its joint probability there."""
    effects = prior.ppf((np.arange(40_000) + 0.5) / 40_000)
    counts = np.arange(6)[:, None]
    return effects, (0.6 * present(counts, effects) + 0.4 * (counts == 0)) / len(effects)


@pytest.mark.parametrize("law", PRIORS)
def test_the_density_and_the_draws_are_those_of_the_model_as_written(law):
    stage = integrated(TEXT % (law, CAPTURES))
    effects, joint = posterior(PRIORS[law], lambda y, e: stats.binom.pmf(y, 5, expit(e - 1)))
    summed, draws = summed_out(stage), 1000
    assert density(summed, POINT) == pytest.approx(np.log(joint.sum(1))[COUNTS].sum(), abs=1e-3)
    values = summed.recover(repeated(POINT, draws).__getitem__, draws, (1,))
    values = stage.recover(Completion(stage.model, values, draws, (2,)), draws, (3,))
    assert stage.adequate(values)
    for count in 0, 1, 5:
        drawn = values("e")[:, count == COUNTS].ravel()
        levels = np.interp(drawn, effects, np.cumsum(joint[count]) / joint[count].sum())
        assert stats.kstest(levels, "uniform").statistic < 2.2 / len(drawn) ** 0.5
    absent = values("e")[values("z") == 0]
    assert abs(absent.mean() - PRIORS[law].mean()) < 5 * absent.std() / len(absent) ** 0.5


@pytest.mark.parametrize(
    ("law", "present"),
    [
        ("dpois(z[i] * exp(e[i]))", lambda y, e: stats.poisson.pmf(y, np.exp(e))),
        ("dbin(z[i] * phi(e[i]), 5)", lambda y, e: stats.binom.pmf(y, 5, stats.norm.cdf(e))),
        ("dnegbin(1 / (1 + z[i] * exp(e[i])), 2)", lambda y, e: stats.nbinom.pmf(y, 2, expit(-e))),
    ],
)
def test_any_likelihood_will_do(law, present):
    stage = integrated(TEXT % ("dnorm(m, pow(s, -2))", law))
    exact = np.log(posterior(stats.norm(0.3, 0.8), present)[1].sum(1))[COUNTS].sum()
    assert density(summed_out(stage), POINT) == pytest.approx(exact, abs=1e-3)


def test_two_effects_of_a_group_are_integrated_together():
    text = """m ~ dunif(0, 1)  s ~ dunif(0, 1)  w ~ dunif(0, 1)
    for (i in 1:360) { z[i] ~ dbern(w)  u[i] ~ dunif(-2, 3)  v[i] ~ dunif(-2, 2)
      for (j in 1:2) { y[i, j] ~ dpois(z[i] * m * exp(-((u[i] - j + 1)^2 + v[i]^2) / s)) } }"""
    records, times = np.array([[0, 0], [1, 0], [1, 2]]), [300, 40, 20]
    stage = integrated(text, np.repeat(records, times, axis=0))
    u, v = np.meshgrid(*[(np.arange(400) + 0.5) / 400] * 2)
    rates = 0.3 * np.exp(-((5 * u[..., None] - [2, 3]) ** 2 + (4 * v[..., None] - 2) ** 2) / 0.8)
    present = [stats.poisson.pmf(record, rates).prod(-1).mean() for record in records]
    exact = times @ np.log(0.6 * np.array(present) + [0.4, 0, 0])
    assert density(summed_out(stage), POINT) == pytest.approx(exact, abs=1e-3)


def test_a_rule_that_is_too_coarse_at_the_draws_is_refined_and_then_given_up():
    text, wide = TEXT % ("dnorm(m, pow(s, -2) / 200)", CAPTURES), repeated(POINT, 3).__getitem__
    assert [integrated(text, widening=n).adequate(wide) for n in (0, 2)] == [False, True]
    assert "192 points" in integrated(text, widening=2).note
    assert integrated(text, widening=3) is None


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("dnorm(m, 1)", "dpois(exp(e[i] + s * x[i]))"),  # no two rows are alike
        ("dnorm(m, 1)", "dpois(exp(e[i] + e[121 - i]))"),
        ("dnorm(m, 1)", "dpois(exp(e[i] - mean(e)))"),
        ("dnorm(m, 1)", "dpois(1 + step(e[i]))"),
        ("dnorm(m, 1)", "dpois(abs(e[i]))"),
        ("dnorm(m, 1)", "dunif(-1, 5 + exp(e[i]))"),
        ("dnorm(m, 1)", "dpois(exp(f[i]))  f[i] ~ dt(e[i], 1, 1 + s)"),
        ("dnorm(m, 1)", "dpois(z[i] * exp(e[i] + f[i]))  f[i] ~ dgamma(s, s)"),
        ("dnorm(m, 0.001)", CAPTURES),
        ("dunif(0, 500)", "dpois(e[i] * s + m)"),
        ("dnorm(m, 1) T(0, )", "dpois(e[i])"),
        ("dgamma(s, s)", "dpois(e[i])"),
        ("dunif(m, s)", "dpois(e[i])"),  # which the prior alone keeps in order
    ],
)
def test_other_effects_are_left_to_the_sampler(prior, law):
    assert integrated(TEXT % (prior, law), x=np.linspace(0, 1, 120)) is None


def test_large_counts_are_left_to_the_sampler():
    assert integrated(TEXT % ("dnorm(m, 1)", "dpois(exp(e[i]))"), COUNTS * 100) is None


def test_a_fit_has_the_exact_posterior():
    text = TEXT.replace("w ~ dunif(0, 1)", "w <- 0.6") % ("dnorm(m, pow(s, -2))", CAPTURES)
    fit = br.Model.from_jags(f"model {{{text}}}").fit({"y": COUNTS}, backend="stan", seed=1)
    assert fit.converged and "quadrature" in " ".join(fit.rewrites)
    scores, weights = np.polynomial.hermite_e.hermegauss(40)
    m, s = np.meshgrid(*[(np.arange(100) + 0.5) / 100] * 2)
    effects, counts = m[..., None] + s[..., None] * scores, np.arange(6)[:, None, None, None]
    joint = (0.6 * stats.binom.pmf(counts, 5, expit(effects - 1)) + 0.4 * (counts == 0)) * weights
    mass = np.exp(np.tensordot(np.bincount(COUNTS), np.log(joint.sum(-1)), 1))
    mass /= mass.sum()
    assert_mean(fit, "m", (mass * m).sum())
    assert_mean(fit, "s", (mass * s).sum())
    assert_mean(fit, "e", (mass * (joint[5] * effects).sum(-1) / joint[5].sum(-1)).sum(), (119,))
