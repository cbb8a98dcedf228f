"""The rewritten models on both engines, with default settings, against quadrature."""

import re

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from bayesrun.model import Model
from tests.compiler.passes.support import assert_means

BACKENDS = pytest.mark.parametrize("backend", ["jags", "stan"])


def rising(a, k):
    """log(a (a + 1) ... (a + k - 1)), accurately however large or small a is."""
    return sum(np.log(a + i) for i in range(k))


def sequence(a, b, k, n):
    return rising(a, k) + rising(b, n - k) - rising(a + b, n)


MODE_AND_CONCENTRATION = """model {
  omega ~ dbeta(1, 1)
  spread ~ dgamma(0.01, 0.01)
  for (s in 1:S) {
    theta[s] ~ dbeta(omega * spread + 1, (1 - omega) * spread + 1)
    k[s] ~ dbin(theta[s], n)
  }
}"""
TOUCH = [1, 2] + [3] * 8 + [4] * 5 + [5] * 7 + [6] * 2 + [7] * 3 + [8]  # Rosa et al. (1998)


@BACKENDS
@pytest.mark.parametrize(("k", "n"), [([7], 24), (TOUCH, 10)], ids=["coin", "touch"])
def test_mode_and_concentration(k, n, backend):
    edges = np.r_[0, np.geomspace(1e-8, 5000, 1500)]
    spread, omega = (edges[1:] + edges[:-1]) / 2, np.linspace(0.0025, 0.9975, 200)[:, None]
    a, b = omega * spread + 1, (1 - omega) * spread + 1
    prior = np.log(-np.diff(stats.gamma(0.01, scale=100).sf(edges)))
    weights = softmax(prior + sum(sequence(a, b, each, n) for each in k))
    data = {"S": len(k), "k": k, "n": n}
    fit = Model.from_jags(MODE_AND_CONCENTRATION).fit(data, backend=backend, seed=1)
    assert ["theta" in fit.rewrites[0], "spread" in fit.rewrites[1]] == [True, True]
    exact = {
        "omega": (fit["omega"], omega),
        "spread": (fit["spread"], spread),
        "large spread": (fit["spread"] > 20, spread > 20),
        "theta": (fit["theta"][..., 0], (a + k[0]) / (a + b + n)),
    }
    assert_means(fit, {name: (x, np.sum(weights * at)) for name, (x, at) in exact.items()})


FIVE_LAYERS = """model {
  edge ~ dexp(1)
  log_size ~ dnorm(0, 0.001)
  shape ~ dexp(0.5)
  sigma ~ dexp(1)
  slope ~ dnorm(0, 1)
  alpha ~ dexp(0.5)
  for (j in 1:4) {
    hatching[j] ~ dbeta(edge, edge)
    hatched[j] ~ dbin(hatching[j], 10)
    chance[j] ~ dbeta(exp(log_size), exp(log_size))
    heads[j] ~ dbin(chance[j], 10)
    rate[j] ~ dgamma(shape, 1)
    effect[j] ~ dnorm(0, pow(sigma, -2))
    shares[j, 1:3] ~ ddirch(alpha * ones)
  }
  for (i in 1:7) {
    count[i] ~ dpois(time[i] * rate[g[i]])
    y[i] ~ dnorm(effect[g[i]] + slope * time[i], 4)
    kind[i] ~ dcat(shares[g[i], ])
  }
}"""
LAYERED = {
    "hatched": [0, 10, 10, 0],
    "heads": [5, 4, 6, 5],
    "ones": [1, 1, 1],
    "g": np.array([1, 1, 1, 2, 2, 4, 4]),
    "time": np.array([1, 0.5, 2, 1, 3, 0.2, 1]),
    "count": np.array([2, 0, 5, 0, 1, 1, 4]),
    "y": np.array([1.2, 0.3, 1.9, -0.4, 1.1, 0.2, 0.9]),
    "kind": np.array([1, 1, 1, 2, 3, 2, 2]),
}


def exact_layers():
    """Posterior means, each block by quadrature over its one hyperparameter."""
    x = np.geomspace(1e-7, 80, 3000)
    member = LAYERED["g"] == np.arange(1, 5)[:, None]
    exact = {}
    w = softmax(np.log(x) - x + sum(sequence(x, x, k, 10) for k in LAYERED["hatched"]))
    exact |= {"edge": w @ x, "hatching[1]": w @ (x / (2 * x + 10))}
    log_size = np.linspace(-20, 200, 3000)
    size = np.exp(log_size)
    w = softmax(sum(sequence(size, size, k, 10) for k in LAYERED["heads"]) - log_size**2 / 2000)
    exact |= {"log_size": w @ log_size, "chance[2]": w @ ((size + 4) / (2 * size + 10))}
    events, exposure = member @ LAYERED["count"], member @ LAYERED["time"]
    counts = sum(
        rising(x, k) - (x + k) * np.log1p(e) for k, e in zip(events, exposure, strict=True)
    )
    w = softmax(np.log(x) - x / 2 + counts)
    exact |= {"shape": w @ x, "rate[3]": w @ x, "rate[2]": w @ (x + events[1]) / (1 + exposure[1])}
    time, y = LAYERED["time"], LAYERED["y"]
    covariance = np.eye(7) / 4 + np.outer(time, time) + x[:, None, None] ** 2 * (member.T @ member)
    solved = np.linalg.solve(covariance, y)
    w = softmax(np.log(x) - x - (np.linalg.slogdet(covariance)[1] + solved @ y) / 2)
    exact |= {
        "sigma": w @ x,
        "slope": w @ solved @ time,
        "effect[2]": (w * x**2) @ solved @ member[1],
    }
    tally = member.astype(int) @ (LAYERED["kind"][:, None] == [1, 2, 3])
    kinds = sum(sum(rising(x, k) for k in row) - rising(3 * x, row.sum()) for row in tally)
    w = softmax(np.log(x) - x / 2 + kinds)
    return exact | {"alpha": w @ x, "shares[1,1]": w @ ((x + 3) / (3 * x + 3))}


@BACKENDS
def test_conjugate_layers(backend):
    fit = Model.from_jags(FIVE_LAYERS).fit(LAYERED, backend=backend, seed=1)
    for name in "hatching", "chance", "rate", "effect", "shares":
        assert f"{name} (" in fit.rewrites[0]
    assert_means(fit, {name: (fit[name], mean) for name, mean in exact_layers().items()})


TWO_FUNNELS = """model {
  m ~ dnorm(0, 1)
  sigma ~ dexp(1)
  tau ~ dgamma(0.001, 0.001)
  for (j in 1:J) {
    u[j] ~ dnorm(m, pow(sigma, -2))
    k[j] ~ dbin(ilogit(u[j]), 6)
    e[j] ~ dnorm(0, tau)
    count[j] ~ dpois(3 * exp(e[j]))
  }
}"""


@BACKENDS
def test_weakly_informed_effects(backend):
    k = np.repeat([2, 3, 4, 5, 6], [2, 6, 9, 5, 2])
    count = np.repeat([0, 1, 2, 3, 4, 5, 6], [1, 3, 5, 7, 4, 3, 1])
    z, mass = np.polynomial.hermite_e.hermegauss(40)
    m, sd = np.linspace(-1, 2.5, 100)[:, None], np.geomspace(1e-4, 4, 300)

    def likelihood(law, seen):
        values, times = np.unique(seen, return_counts=True)
        return sum(
            t * logsumexp(law.logpmf(v), -1, mass) for v, t in zip(values, times, strict=True)
        )

    chances = stats.binom(6, expit(m[..., None] + sd[:, None] * z))
    w = softmax(likelihood(chances, k) - m**2 / 2 + np.log(sd) - sd)
    rates = stats.poisson(3 * np.exp(sd[:, None] * z))
    v = softmax(likelihood(rates, count) - 0.002 * np.log(sd) - 0.001 / sd**2)
    fit = Model.from_jags(TWO_FUNNELS).fit(
        {"J": len(k), "k": k, "count": count}, backend=backend, seed=1
    )
    treatment = {"jags": "non-centred", "stan": "quadrature"}[backend]
    assert any(re.search(r"\bu\b", line) and treatment in line for line in fit.rewrites)
    exact = {
        "m": (fit["m"], np.sum(w * m)),
        "sigma": (fit["sigma"], np.sum(w * sd)),
        "tau": (np.log(fit["tau"]), v @ np.log(sd**-2)),
    }
    assert_means(fit, exact)


def test_jags_reaches_the_plateau_where_the_groups_are_alike():
    model = Model.from_jags("""model {
      tau ~ dgamma(0.001, 0.001)
      for (j in 1:6) { u[j] ~ dnorm(0, tau)  y[j] ~ dnorm(u[j], 0.001) }
    }""")
    y = np.array([-80, -45, -10, 20, 50, 75])
    tau = np.geomspace(1e-9, 3e4, 3000)
    marginal = stats.norm(0, np.sqrt(1000 + 1 / tau)).logpdf(y[:, None]).sum(0)
    weights = softmax(0.001 * (np.log(tau) - tau) + marginal)
    fit = model.fit({"y": y}, backend="jags", seed=1)
    assert_means(fit, {"alike": (fit["tau"] > 1, weights @ (tau > 1))})
