"""Models with latent Gaussian structure. Each sets `eta[i]`, for any likelihood to use."""

import re
from functools import cache
from unittest.mock import patch

import numpy as np
from scipy.spatial import Delaunay

from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.gaussian import whiten
from bayesrun.compiler.passes.lowering.distributions import lower_distributions
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.targets import Target
from tests.compiler.passes.support import bound_model

RNG = np.random.default_rng(3)
N = 12
TIMES = np.sort(RNG.uniform(0, 5, N))
DIFFERENCES = np.diff(np.eye(4), axis=0)
DATA = {
    "x": RNG.normal(size=N),
    "X": RNG.normal(size=(N, 4)),
    "g": np.arange(N) % 4 + 1,
    "h": np.arange(N) % 3 + 1,
    "school": [1, 1, 2, 2],
    "d": np.abs(TIMES[:, None] - TIMES),
    "P": DIFFERENCES.T @ DIFFERENCES + np.eye(4) / 100,
    "I": np.eye(2),
    "y": RNG.normal(2, 1, N),
    "k": RNG.poisson(3, N),
    "adj": [2, 3, 1, 3, 1, 2, 5, 4],
    "num": [2, 2, 2, 1, 1, 0],
    "w": [1, 2, 1, 1, 2, 1, 1, 1],
    "C": [1 / 3, 2 / 3, 1 / 2, 1 / 2, 2 / 3, 1 / 3, 1, 1],
    "M": [1 / 3, 1 / 2, 1 / 3, 1, 1, 2],
    "area": np.arange(N) % 6 + 1,
}
_CROSSED = """for (j in 1:4) { a[j] ~ dnorm(mu, pow(s, -2)) }
    for (j in 1:3) { b[j] ~ dnorm(0, 1 / r) }  mu ~ dnorm(1, 0.1)"""
_KERNEL = """for (i in 1:12) { m[i] <- mu * x[i]
    for (j in 1:12) { K[i, j] <- s * exp(-d[i, j] / r) } }  mu ~ dnorm(0, 1)"""
_PAIR = "for (j in 1:2) { mu[j] ~ dnorm(0, 1) }"

# The prior, the predictor, and the variables that are jointly normal.
LATENT = {
    "crossed": (_CROSSED, "a[g[i]] + b[h[i]]", "a, b, mu"),
    "slopes": (_CROSSED, "a[g[i]] - 2 * (x[i] * b[h[i]] + 1)", "a, b, mu"),
    "other priors beside": (
        _CROSSED + " c ~ dunif(-5, 5)  for (j in 1:4) { e[j] ~ dt(0, 1, 3) }",
        "a[g[i]] + b[h[i]] + c + X[i, ] %*% e + exp(c * x[i] / 9)",
        "a, b, mu",
    ),
    "nested": (
        """for (j in 1:4) { a[j] ~ dnorm(b[school[j]], t[school[j]]) }
        for (j in 1:2) { b[j] ~ dnorm(0, s)  t[j] ~ dexp(r) }""",
        "a[g[i]]",
        "a, b",
    ),
    "non-centred by hand": (
        """for (j in 1:4) { z[j] ~ dnorm(0, 1)  a[j] <- s * z[j] }
        for (j in 1:3) { v[j] ~ dnorm(0, 1) }""",
        "a[g[i]] + v[h[i]] / r",
        "z, v",
    ),
    "corner constraint": (
        "a[1] <- 0  for (j in 2:4) { a[j] ~ dnorm(0, s) }  for (j in 1:3) { b[j] ~ dnorm(0, r) }",
        "a[g[i]] + b[h[i]]",
        "a, b",
    ),
    "Wishart": (
        _PAIR + "T[1:2, 1:2] ~ dwish(I, 3)  for (j in 1:4) { a[j, 1:2] ~ dmnorm(mu, T) }",
        "inprod(a[g[i], ], X[i, 1:2])",
        "mu, a",
    ),
    "covariance": (
        _PAIR
        + """S[1, 1] <- s  S[2, 2] <- s + r  S[1, 2] <- s / 2  S[2, 1] <- S[1, 2]
        for (j in 1:4) { a[j, 1:2] ~ dmnorm.vcov(mu[], S[, ]) }""",
        "a[g[i], 1] + a[g[i], 2] * x[i]",
        "mu, a",
    ),
    "autoregression": (
        """rho ~ dnorm(0, 4)  mu ~ dnorm(0, 1)  f[1] ~ dnorm(mu, 1)
        for (t in 2:12) { f[t] ~ dnorm(mu + rho * (f[t - 1] - mu), s) }""",
        "f[i]",
        "f, mu",
    ),
    "bounded start": (
        "f[1] ~ dunif(-3, 3)  for (t in 2:12) { f[t] ~ dnorm(f[t - 1], s) }",
        "f[i]",
        "f",
    ),
    "seasons": (
        """for (t in 1:3) { f[t] ~ dnorm(0, 1) }
        for (t in 4:12) { f[t] ~ dnorm(-sum(f[(t - 3):(t - 1)]), s) }""",
        "f[i]",
        "f",
    ),
    "lags by inprod": (
        """for (t in 1:2) { f[t] ~ dnorm(0, 1)  p[t] ~ dunif(-0.5, 0.5) }
        for (t in 3:12) { f[t] ~ dnorm(inprod(p, f[(t - 2):(t - 1)]), s) }""",
        "f[i]",
        "f",
    ),
    "running sum": (
        """for (t in 1:12) { e[t] ~ dnorm(mu, r) }  mu ~ dnorm(0, 1)
        f[1] <- e[1]  for (t in 2:12) { f[t] <- f[t - 1] + s * e[t] }""",
        "f[i]",
        "e, mu, f",
    ),
    "vector series": (
        """T[1:2, 1:2] ~ dwish(I, 3)  f[1, 1:2] ~ dmnorm(I[1, ], I)
        for (t in 2:4) { f[t, 1:2] ~ dmnorm(f[t - 1, ] / 2, T) }""",
        "f[g[i], 1] + x[i] * f[g[i], 2]",
        "f",
    ),
    "penalised spline": ("a[1:4] ~ dmnorm(0 * P[1, ], s * P)", "sum(X[i, ] * a)", "a"),
    "process": (_KERNEL + " f[1:12] ~ dmnorm.vcov(m, K)", "f[i]", "mu, f"),
    "process by precision": (
        _KERNEL + " T[1:12, 1:12] <- inverse(K[, ])  f[1:12] ~ dmnorm(m[], T[, ])",
        "f[i]",
        "mu, f",
    ),
    "field": (
        "f[1:6] ~ car.normal(adj[], w[], num[], s)  mu ~ dnorm(0, 1)",
        "mu + f[area[i]]",
        "mu, f",
    ),
    "proper field": (
        """f[1:6] ~ car.proper(m[], C[], adj[], num[], M[], s, rho)  rho ~ dunif(0, 1)
        for (j in 1:6) { m[j] <- mu * x[j] }  mu ~ dnorm(0, 1)""",
        "f[area[i]]",
        "mu, f",
    ),
    "lognormal": (
        "for (j in 1:4) { a[j] ~ dlnorm(0, s) }  for (j in 1:3) { b[j] ~ dnorm(0, r) }",
        "log(a[g[i]]) + b[h[i]]",
        "a, b",
    ),
}
NORMAL = "y[i] ~ dnorm(eta[i], 4 * s / r)"
COUNTS = "k[i] ~ dpois(exp(eta[i]))"


def text_of(prior, predictor, likelihood):
    rows = f"for (i in 1:12) {{ eta[i] <- {predictor}  {likelihood} }}"
    return f"{prior}  s ~ dgamma(3, 3)  r ~ dgamma(4, 3)  {rows}"


def data_for(text):
    words = set(re.findall(r"\w+", text))
    return {name: values for name, values in DATA.items() if name in words}


def model_of(prior, predictor, likelihood):
    text = text_of(prior, predictor, likelihood)
    return bound_model(text, **data_for(text))


# The predictor and the prior of `noise[i]`, beside an intrinsic CAR `field` of precision 1.
ON_MAPS = {
    "convolution": ("a + s * field[i] + noise[i]", "dnorm(0, pow(r, -2))"),
    "nested": ("noise[i]", "dnorm(a + s * field[i], pow(r, -2))"),
    "shares": ("a + s * (sqrt(r) * field[i] + sqrt(1 - r) * noise[i])", "dnorm(0, 1)"),
    "one value of noise": ("a + s * field[i] + r * noise[1]", "dnorm(0, 1)"),
}


def disease_map(name, size):
    """Counts on an irregular map, whose first area is an island."""
    rng = np.random.default_rng(0)
    places = rng.random((size, 2))
    ends, adj = Delaunay(places[1:]).vertex_neighbor_vertices
    risk = np.sin(9 * places).sum(1) / 2 + rng.normal(0, 0.3, size)
    old = bound_model(
        """field[1:N] ~ car.normal(adj[], w[], num[], 1)
        a ~ dnorm(0, 0.1)  s ~ dexp(1)  r ~ dbeta(2, 2)
        for (i in 1:N) {{ k[i] ~ dpois(exp({}))  noise[i] ~ {} }}""".format(*ON_MAPS[name]),
        k=rng.poisson(20 * np.exp(risk)),
        N=size,
        adj=adj + 2,
        w=np.ones(len(adj)),
        num=np.diff(ends, prepend=0),
    )
    return prune(lower_distributions(old, Context(Target.STAN)).model)


@cache
def frozen_map(name):
    """A small map, whitened as a large one would be."""
    with patch.object(whiten, "_WORK_PER_TERM", 0):
        return whiten.whiten_gaussians(disease_map(name, 150), Context(Target.STAN)).model
