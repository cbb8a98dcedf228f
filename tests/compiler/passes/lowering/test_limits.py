"""Censoring and bounds against exact posteriors, in one program of independent parts."""

import numpy as np
import pytest
from scipy import integrate, stats

from bayesrun import Model

TEXT = """model {
  rate ~ dgamma(2, 2)
  for (i in 1:4) { late[i] ~ dinterval(life[i], 3)  life[i] ~ dexp(rate) }

  mean ~ dgamma(3, 1)
  for (i in 1:3) { band[i] ~ dinterval(count[i], c(1, 3))  count[i] ~ dpois(mean) }

  top ~ dpar(2, 1)
  for (i in 1:3) { u[i] ~ dunif(0, top) }

  for (k in 1:3) { cut[k] ~ dunif(0, 1)  heads[k] ~ dbin(cut[k], 0) }
  for (k in 1:2) { rises[k] ~ dinterval(cut[k + 1], cut[k]) }

  for (j in 1:2) { outer[j] ~ dgamma(3, 1)  inner[j] ~ dunif(0, outer[j])  n[j] ~ dpois(inner[j]) }

  far ~ dnorm(0, 1)
  beyond ~ dinterval(tail, 20)
  tail ~ dnorm(far, 1)

  centre ~ dnorm(0, 1)
  hidden ~ dnorm(centre, 1)
  positive ~ dinterval(hidden, 0)
  echo ~ dnorm(hidden, 1)

  share[1:3] ~ ddirch(c(2, 0, 1))
  tally[1:3] ~ dmulti(share, 4)

  level ~ dnorm(0, 1)
  exact ~ dnorm(level, 4)
  shown ~ dround(exact, 0)

  small ~ dgamma(2, 1)
  kept ~ dpois(small) T(1, 3)
}"""
DATA = {
    "late": [0, 1, 0, 1],
    "life": [1, np.nan, 2, np.nan],
    "band": [0, 1, 2],
    "u": [0.5, 3, 2],
    "heads": [0, 0, 0],
    "rises": [1, 1],
    "n": [2, 2],
    "beyond": 1,
    "positive": 1,
    "echo": -1,
    "tally": [1, 0, 3],
    "shown": 1,
    "kept": 3,
}
NORMAL, POISSON = stats.norm, stats.poisson


def expectation(density, lower, upper, of=lambda x: x):
    grid = np.linspace(lower, upper, 20_001)
    return integrate.simpson(of(grid) * density(grid), x=grid) / integrate.simpson(
        density(grid), x=grid
    )


def banded(m):
    below, within = POISSON.cdf(1, m), POISSON.cdf(3, m)
    return stats.gamma.pdf(m, 3) * below * (within - below) * (1 - within)


def far_density(x):
    return np.exp(NORMAL.logpdf(x) + NORMAL.logsf(20 - x) + 100)


EXACT = {
    ("rate",): 4 / 11,
    ("life", 1): 3 + 11 / 3,
    ("mean",): expectation(banded, 0, 30),
    ("count", 1): expectation(banded, 1e-9, 30, lambda m: 2 + m / (m + 3)),
    ("top",): 5 * 3 / 4,
    ("cut", 0): 1 / 4,
    ("cut", 2): 3 / 4,
    ("inner", 0): expectation(lambda x: (1 + x) * np.exp(-x) * POISSON.pmf(2, x), 0, 30),
    ("far",): expectation(far_density, 0, 20),
    ("hidden",): expectation(lambda x: NORMAL.pdf(x, 0, 2**0.5) * NORMAL.pdf(-1, x), 0, 10),
    ("share", 0): 3 / 7,
    ("exact",): expectation(lambda x: NORMAL.pdf(x, 0, 1.25**0.5), 0.5, 1.5),
    ("small",): expectation(lambda m: m**3 * np.exp(-m) / (1 + m / 2 + m**2 / 6), 0, 40),
}


@pytest.fixture(scope="module")
def fit():
    return Model.from_jags(TEXT).fit(DATA, backend="stan", optimize=False, seed=1, draws=1500)


def test_the_constraints_sample_well(fit):
    assert fit.converged


@pytest.mark.parametrize("element", EXACT, ids=str)
def test_posterior_means(fit, element):
    name, *index = element
    row = fit.summary().loc[f"{name}[{index[0] + 1}]" if index else name]
    assert abs(row["mean"] - EXACT[element]) < 4 * row["mcse"]


def test_censored_nodes_stay_in_their_intervals(fit):
    assert (fit["life"][..., 1] > 3).all() and (fit["tail"] > 20).all()
    assert [set(np.unique(fit["count"][..., i])) for i in (0, 1)] == [{0, 1}, {2, 3}]
    assert fit["count"][..., 2].min() == 4
    assert (np.diff(fit["cut"]) > 0).all() and (fit["share"][..., 1] == 0).all()
