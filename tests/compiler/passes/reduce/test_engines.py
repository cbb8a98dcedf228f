"""The rewritten likelihoods on the real engines. Two Stan programs."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayesrun as br
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.problem import Problem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.mcmc.translation import Translation
from tests.compiler.passes.reduce.test_fewer_rows import COLUMNS, N
from tests.compiler.passes.support import some_points
from tests.engines.stan_density import stan_density


def assert_matches(fit, name, mean, sd):
    table = fit.summary(f"^{name}")
    np.testing.assert_array_less(abs(table["mean"] - mean), 4 * table["mcse"])
    np.testing.assert_array_less(abs(table["sd"] / sd - 1), 4 / np.sqrt(table["ess_tail"]))


def moments(density, lower, upper):
    mass, first, second = (
        integrate.quad(lambda x, k=k: x**k * density(x), lower, upper, epsabs=0)[0]
        for k in range(3)
    )
    return first / mass, np.sqrt(second / mass - (first / mass) ** 2)


SEVERAL = br.Model.from_jags(f"""model {{
  for (k in 1:2) {{ beta[k] ~ dnorm(1, 4) }}
  noise ~ dgamma(2, 2)  rate ~ dgamma(2, 1)  hazard ~ dgamma(2, 1)  chance ~ dbeta(2, 2)
  shares ~ ddirch(c(1, 1, 1))
  for (i in 1:{N}) {{
    real[i] ~ dnorm(beta[1] + beta[2] * (x[i] + 20), w[i] * 4)
    other[i] ~ dnorm(2, noise)
    count[i] ~ dpois(rate * w[i])
    positive[i] ~ dexp(hazard)
    choice[i] ~ dcat(shares)
    n[i] ~ dnegbin(chance, 4)
  }}
}}""")


@pytest.mark.parametrize("backend", ["jags", "stan"])
def test_posteriors_are_the_exact_ones(backend):
    d = {k: COLUMNS[k] for k in ("real", "x", "w", "count", "positive", "choice", "n")}
    fit = SEVERAL.fit(d | {"other": d["real"]}, backend=backend, seed=1)
    assert {"Reduced", "Merged", "Sampled"} <= {note.split()[0] for note in fit.rewrites}
    design = np.column_stack([np.ones(N), d["x"] + 20])
    covariance = np.linalg.inv(design.T * (4 * d["w"]) @ design + 4 * np.eye(2))
    mean = covariance @ (design.T @ (d["real"] * d["w"] * 4) + 4)
    assert_matches(fit, "beta", mean, np.sqrt(np.diag(covariance)))
    tally = np.bincount(d["choice"])[1:]
    exact = {
        "noise": stats.gamma(2 + N / 2, scale=1 / (2 + ((d["real"] - 2) ** 2).sum() / 2)),
        "rate": stats.gamma(2 + d["count"].sum(), scale=1 / (1 + d["w"].sum())),
        "hazard": stats.gamma(2 + N, scale=1 / (1 + d["positive"].sum())),
        "chance": stats.beta(2 + 4 * N, 2 + d["n"].sum()),
        "shares": stats.beta(1 + tally, 2 + N - tally),
    }
    for name, law in exact.items():
        assert_matches(fit, name, law.mean(), law.std())


def test_censored_times_on_jags_are_drawn_beyond_their_limits():
    times, late = COLUMNS["positive"][:30], COLUMNS["d"][:30]
    fit = br.Model.from_jags("""model {
      r ~ dexp(1)
      for (i in 1:30) { t[i] ~ dweib(r, 0.3)  late[i] ~ dinterval(t[i], cut[i]) }
    }""").fit(
        {"t": np.where(late, np.nan, times), "late": late, "cut": times + 1 - late},
        backend="jags",
        seed=1,
    )
    assert "censored" in fit.rewrites[0]

    def density(r):
        seen = np.log(0.3 * r * times[late == 0] ** (r - 1)).sum()
        return np.exp(seen - 0.3 * (times**r).sum() - r)

    assert_matches(fit, "r", *moments(density, 0.2, 3))
    assert (fit["t"][..., late == 1] > times[late == 1]).all()


LOGISTIC = br.Model.from_jags(f"""model {{
  for (k in 1:5) {{ b[k] ~ dnorm(0, 1) }}
  for (j in 1:4) {{ u[j] ~ dnorm(b[5], 4) }}
  for (i in 1:{N}) {{
    binary[i] ~ dbern(ilogit(b[1] + b[2] * x[i]))
    d[i] ~ dbern(ilogit(u[g[i]] * w[i]))
    count[i] ~ dbin(ilogit(u[g[i]] + b[3] * x[i]), n[i])
    again[i] ~ dbern(ilogit(u[g[i]] + b[4]))
  }}
}}""")
BINARY = {k: COLUMNS[k] for k in ("binary", "d", "count", "x", "w", "g", "n")}
BINARY["again"] = BINARY["d"]


@pytest.mark.parametrize("scale", [1, 8])
def test_the_quick_logistic_functions_give_the_density(scale):
    plan = Translation(Problem.pose(LOGISTIC.spec, BINARY, 1), "stan", Settings())
    for form in "bernoulli_logit", "binomial_logit":
        assert f"~ {form}(" in plan.program.source and f"~ {form}_glm(" in plan.program.source
    points = {name: values * scale / 4 for name, values in some_points(plan.model).items()}
    each = [
        plan.inits(dict(zip(points, row, strict=True)))
        for row in zip(*points.values(), strict=True)
    ]
    difference = stan_density(plan.program, each) - log_density(plan.model, points)
    assert np.ptp(difference) < 1e-4


def test_the_quick_logistic_functions_give_the_gradient():
    result = br.compare_backends(LOGISTIC, BINARY, seed=1)
    assert result.verdict == "agree"
    assert result.fits["stan"].segments[0].stats["step_size"].min() > 0.3
