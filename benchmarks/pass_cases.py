"""Models with simulated data for the passes that no model in `cases.py` needs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from cases import CASES, Data
from numpy.random import Generator


class PassCase(NamedTuple):
    bugs: str
    data: Callable[[], Data]
    scored: tuple[str, ...]
    warmup: int | None = None


PASS_CASES = {name: PassCase(case.bugs, case.data, case.scored) for name, case in CASES.items()}
type Simulator = Callable[[Generator], Data]


def case(scored: str, statements: str) -> Callable[[Simulator], None]:
    def register(simulate: Simulator) -> None:
        PASS_CASES[simulate.__name__] = PassCase(
            f"model {{{statements}}}",
            lambda: simulate(np.random.default_rng(0)),
            tuple(scored.split()),
        )

    return register


def ilogit(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds))


@case(
    "mu sigma",
    """
    for (i in 1:N) { y[i] ~ dbern(ilogit(u[g[i]])) }
    for (j in 1:J) { u[j] ~ dnorm(mu, pow(sigma, -2)) }
    mu ~ dnorm(0, 0.01)
    signed ~ dt(0, 1, 1)
    sigma <- abs(signed)
    """,
)
def signed_spread(rng: Generator) -> Data:
    return {"N": 120, "J": 12, "g": np.arange(120) % 12 + 1, "y": rng.binomial(1, 0.4, 120)}


@case(
    "cut b",
    """
    for (i in 1:N) {
      for (k in 1:3) { logit(below[i, k]) <- cut[k] - b * x[i] }
      y[i] ~ dcat(c(below[i, 1:3], 1) - c(0, below[i, 1:3]))
    }
    for (k in 1:3) { unsorted[k] ~ dnorm(0, 0.1) }
    cut <- sort(unsorted)
    b ~ dnorm(0, 0.1)
    """,
)
def ordinal(rng: Generator) -> Data:
    x = rng.normal(size=150)
    return {"N": 150, "x": x, "y": 1 + np.digitize(x + rng.logistic(size=150), [-1, -0.8, 1])}


@case(
    "a b p",
    """
    for (i in 1:M) {
      N[i] ~ dpois(exp(a + b * x[i]))
      seen[i] ~ dbin(p, N[i])
    }
    found ~ dbin(p, 60)
    a ~ dnorm(0, 0.1)
    b ~ dnorm(0, 0.1)
    p ~ dunif(0, 1)
    """,
)
def calibrated_counts(rng: Generator) -> Data:
    x = rng.normal(size=100)
    return {"M": 100, "x": x, "seen": rng.poisson(0.4 * np.exp(2.5 + 0.5 * x)), "found": 25}


@case(
    "rho alpha sigma",
    """
    for (i in 1:N) {
      for (j in 1:N) { K[i, j] <- alpha^2 * exp(-((x[i] - x[j]) / rho)^2 / 2) + 1e-4 * (i == j) }
      y[i] ~ dnorm(f[i], pow(sigma, -2))
    }
    f[1:N] ~ dmnorm.vcov(rep(0, N), K)
    rho ~ dgamma(5, 2)
    alpha ~ dexp(1)
    sigma ~ dexp(1)
    """,
)
def smooth_curve(rng: Generator) -> Data:
    x = np.linspace(0, 12, 50)
    return {"N": 50, "x": x, "y": rng.normal(np.sin(x), 0.3)}


@case(
    "shape mean",
    """
    for (j in 1:J) {
      rate[j] ~ dgamma(shape, shape / mean)
      events[j] ~ dpois(rate[j] * exposure[j])
    }
    shape ~ dexp(0.1)
    mean ~ dexp(1)
    """,
)
def hospital_rates(rng: Generator) -> Data:
    exposure = rng.uniform(1, 6, 100)
    return {
        "J": 100,
        "exposure": exposure,
        "events": rng.poisson(rng.gamma(8, 0.1, 100) * exposure),
    }


@case(
    "alpha",
    """
    for (j in 1:J) {
      share[j, 1:4] ~ ddirch(alpha)
      y[j, 1:4] ~ dmulti(share[j, ], 25)
    }
    for (k in 1:4) { alpha[k] ~ dexp(0.1) }
    """,
)
def diets(rng: Generator) -> Data:
    return {"J": 40, "y": rng.multinomial(25, rng.dirichlet([8, 5, 3, 1], 40))}


@case(
    "mu b between within",
    """
    for (i in 1:N) { y[i] ~ dnorm(u[g[i]] + b * x[i], pow(within, -2)) }
    for (j in 1:J) { u[j] ~ dnorm(mu, pow(between, -2)) }
    mu ~ dnorm(0, 0.001)
    b ~ dnorm(0, 0.001)
    between ~ dunif(0, 10)
    within ~ dunif(0, 10)
    """,
)
def classrooms(rng: Generator) -> Data:
    g, x = np.arange(400) % 40, rng.normal(size=400)
    y = rng.normal(rng.normal(5, 0.2, 40)[g] + 0.5 * x)
    return {"N": 400, "J": 40, "g": g + 1, "x": x, "y": y}


@case(
    "mu tau",
    """
    for (j in 1:J) {
      theta[j] ~ dnorm(mu, pow(tau, -2))
      y[j] ~ dnorm(theta[j], pow(se[j], -2))
    }
    mu ~ dnorm(0, 0.001)
    tau ~ dunif(0, 10)
    """,
)
def meta_analysis(rng: Generator) -> Data:
    se = rng.uniform(0.2, 0.6, 20)
    return {"J": 20, "se": se, "y": rng.normal(rng.normal(0.3, 0.1, 20), se)}


@case(
    "mu sigma",
    """
    for (j in 1:J) {
      u[j] ~ dnorm(mu, pow(sigma, -2))
      y[j] ~ dbin(ilogit(u[j]), n[j])
    }
    mu ~ dnorm(0, 0.1)
    sigma ~ dunif(0, 5)
    """,
)
def similar_trials(rng: Generator) -> Data:
    n = rng.integers(10, 40, 50)
    return {"J": 50, "n": n, "y": rng.binomial(n, ilogit(rng.normal(-1, 0.05, 50)))}


@case(
    "s p",
    """
    for (t in 1:(T - 1)) {
      m[t, ] ~ dmulti(pr[t, ], 80)
      for (j in 1:(t - 1)) { pr[t, j] <- 0 }
      pr[t, t] <- s[t] * p
      for (j in (t + 1):(T - 1)) { pr[t, j] <- prod(s[t:j]) * prod(q[t:(j - 1)]) * p }
      pr[t, T] <- 1 - sum(pr[t, 1:(T - 1)])
      s[t] ~ dunif(0, 1)
      q[t] <- 1 - p
    }
    p ~ dunif(0, 1)
    """,
)
def recaptures(rng: Generator) -> Data:
    lag = np.arange(19) - np.arange(19)[:, None]
    seen = np.where(lag >= 0, 0.28 * 0.42**lag, 0)
    return {"T": 20, "m": rng.multinomial(80, np.column_stack([seen, 1 - seen.sum(1)]))}


@case(
    "mu sigma",
    """
    for (j in 1:J) {
      theta[j] ~ dnorm(mu, tau)
      y[j] ~ dnorm(theta[j], pow(se[j], -2))
    }
    mu ~ dnorm(0, 0.001)
    tau ~ dgamma(0.001, 0.001)
    sigma <- 1 / sqrt(tau)
    """,
)
def vague_precision(rng: Generator) -> Data:
    se = rng.uniform(2, 6, 20)
    return {"J": 20, "se": se, "y": rng.normal(rng.normal(3, 1, 20), se)}


@case(
    "at before jump sigma",
    """
    for (i in 1:N) { y[i] ~ dnorm(before + jump * step(x[i] - at), pow(sigma, -2)) }
    at ~ dunif(0, 10)
    before ~ dnorm(0, 0.01)
    jump ~ dnorm(0, 0.01)
    sigma ~ dexp(1)
    """,
)
def step_change(rng: Generator) -> Data:
    x = rng.uniform(0, 10, 80)
    return {"N": 80, "x": x, "y": rng.normal(1.5 * (x > 6))}


@case(
    "psi b mu sigma",
    """
    for (i in 1:M) {
      z[i] ~ dbern(psi)
      u[i] ~ dnorm(mu, pow(sigma, -2))
      for (t in 1:T) { y[i, t] ~ dbern(z[i] * ilogit(u[i] + b * x[i, t])) }
    }
    psi ~ dunif(0, 1)
    b ~ dnorm(0, 0.1)
    mu ~ dnorm(0, 0.1)
    sigma ~ dunif(0, 5)
    """,
)
def site_effects(rng: Generator) -> Data:
    x, z = rng.normal(size=(60, 6)), rng.random((60, 1)) < 0.7
    p = z * ilogit(rng.normal(0, 0.4, (60, 1)) + 0.5 * x)
    return {"M": 60, "T": 6, "x": x, "y": rng.binomial(1, p)}


@case(
    "psi mu sigma",
    """
    for (i in 1:M) {
      z[i] ~ dbern(psi)
      for (t in 1:T) { y[i, t] ~ dbern(z[i] * ilogit(u[t] + b * x[i])) }
    }
    for (t in 1:T) { u[t] ~ dnorm(mu, pow(sigma, -2)) }
    psi ~ dunif(0, 1)
    b ~ dnorm(0, 0.1)
    mu ~ dnorm(0, 0.1)
    sigma ~ dunif(0, 5)
    """,
)
def occupancy(rng: Generator) -> Data:
    x, z = rng.normal(size=(60, 1)), rng.random((60, 1)) < 0.6
    p = z * ilogit(rng.normal(-0.5, 0.2, 12) + 0.5 * x)
    return {"M": 60, "T": 12, "x": x.ravel(), "y": rng.binomial(1, p)}


@case(
    "a b shape",
    """
    for (i in 1:N) {
      t[i] ~ dweib(shape, exp(a + b * x[i]))
      censored[i] ~ dinterval(t[i], limit[i])
    }
    a ~ dnorm(0, 0.01)
    b ~ dnorm(0, 0.01)
    shape ~ dexp(0.1)
    """,
)
def follow_up(rng: Generator) -> Data:
    x, limit = rng.integers(2, size=150), rng.uniform(0.3, 1.2, 150)
    t = rng.weibull(1.5, 150) * np.exp(0.4 * x)
    seen = np.where(t > limit, np.nan, t)
    return {"N": 150, "x": x, "limit": limit, "t": seen, "censored": 1 * (t > limit)}


@case(
    "a b",
    """
    for (i in 1:N) { y[i] ~ dbern(ilogit(a[arm[i]] + b * sex[i])) }
    for (k in 1:4) { a[k] ~ dnorm(0, 0.1) }
    b ~ dnorm(0, 0.1)
    """,
)
def factorial_trial(rng: Generator) -> Data:
    arm, sex = rng.integers(4, size=2000), rng.integers(2, size=2000)
    y = rng.binomial(1, ilogit(0.3 * arm - 0.5 * sex))
    return {"N": 2000, "arm": arm + 1, "sex": sex, "y": y}


@case(
    "a b",
    """
    for (i in 1:N) {
      for (k in 1:4) { part[i, k] <- b[k] * X[i, k] }
      y[i] ~ dbern(1 / (1 + exp(-(a + sum(part[i, ])))))
    }
    for (k in 1:4) { b[k] ~ dnorm(0, 0.1) }
    a ~ dnorm(0, 0.1)
    """,
)
def written_link(rng: Generator) -> Data:
    x = rng.normal(size=(2000, 4))
    return {"N": 2000, "X": x, "y": rng.binomial(1, ilogit(x @ [1, -0.5, 0.2, 0]))}


@case(
    "a b c",
    """
    for (i in 1:N) { y[i] ~ dpois(exp(a + b * year[i] + c * rain[i])) }
    a ~ dnorm(0, 1e-6)
    b ~ dnorm(0, 1)
    c ~ dnorm(0, 1)
    """,
)
def calendar_trend(rng: Generator) -> Data:
    year, rain = rng.uniform(1990, 2020, 200), rng.normal(800, 100, 200)
    y = rng.poisson(np.exp(0.03 * (year - 2000) + 0.002 * rain))
    return {"N": 200, "year": year, "rain": rain, "y": y}


# A user who sets the warm-up gets Stan's diagonal metric.
PASS_CASES["calendar_trend_own_warmup"] = PASS_CASES["calendar_trend"]._replace(warmup=500)


@case(
    "a b p",
    """
    for (i in 1:M) {
      N[i] ~ dpois(exp(a + b * x[i]))
      for (t in 1:3) { y[i, t] ~ dbin(p, N[i]) }
    }
    a ~ dnorm(0, 0.1)
    b ~ dnorm(0, 0.1)
    p ~ dunif(0, 1)
    """,
)
def repeated_counts(rng: Generator) -> Data:
    x = rng.normal(size=80)
    present = rng.poisson(np.exp(1 + 0.4 * x))
    return {"M": 80, "x": x, "y": rng.binomial(present[:, None], 0.5, (80, 3))}


@case(
    "lambda phi gamma p",
    """
    for (i in 1:M) {
      N[i, 1] ~ dpois(lambda)
      for (t in 2:T) {
        S[i, t] ~ dbin(phi, N[i, t - 1])
        R[i, t] ~ dpois(gamma)
        N[i, t] <- S[i, t] + R[i, t]
      }
      for (t in 1:T) { for (k in 1:2) { y[i, t, k] ~ dbin(p, N[i, t]) } }
    }
    lambda ~ dunif(0, 20)
    gamma ~ dunif(0, 5)
    phi ~ dunif(0, 1)
    p ~ dunif(0, 1)
    """,
)
def open_population(rng: Generator) -> Data:
    present = [rng.poisson(2, 20)]
    for _ in range(3):
        present.append(rng.binomial(present[-1], 0.6) + rng.poisson(0.8, 20))
    return {"M": 20, "T": 4, "y": rng.binomial(np.transpose(present)[..., None], 0.7, (20, 4, 2))}


@case(
    "a b",
    """
    for (i in 1:N) {
      weight[i, 1] <- 1
      for (k in 2:4) { log(weight[i, k]) <- a[k - 1] + b[k - 1] * x[i] }
      for (k in 1:4) { p[i, k] <- weight[i, k] / sum(weight[i, ]) }
      y[i] ~ dcat(p[i, ])
    }
    for (k in 1:3) {
      a[k] ~ dnorm(0, 0.1)
      b[k] ~ dnorm(0, 0.1)
    }
    """,
)
def choices(rng: Generator) -> Data:
    x = rng.normal(size=400)
    utility = np.outer(x, [0, 1, -0.5, 0.3]) + rng.gumbel(size=(400, 4))
    return {"N": 400, "x": x, "y": 1 + utility.argmax(1)}


@case(
    "a b c d",
    """
    for (i in 1:N) {
      sigma[i] <- exp(c + d * x[i])
      tau[i] <- 1 / (sigma[i] * sigma[i])
      y[i] ~ dnorm(a + b * x[i], tau[i])
    }
    a ~ dnorm(0, 0.1)
    b ~ dnorm(0, 0.1)
    c ~ dnorm(0, 1)
    d ~ dnorm(0, 1)
    """,
)
def widening_spread(rng: Generator) -> Data:
    x = rng.normal(size=2000)
    return {"N": 2000, "x": x, "y": rng.normal(1 + x, np.exp(0.4 * x))}


@case(
    "a b share",
    """
    for (i in 1:N) {
      z[i] ~ dbern(share)
      y[i] ~ dnorm(a[z[i] + 1] * exp(-b[z[i] + 1] * x[i]), tau)
    }
    for (k in 1:2) {
      a[k] ~ dnorm(4 * k - 2, 1)
      b[k] ~ dexp(1)
    }
    share ~ dunif(0, 1)
    tau ~ dexp(0.1)
    """,
)
def two_curves(rng: Generator) -> Data:
    x = rng.uniform(0, 3, 300)
    return {"N": 300, "x": x, "y": rng.normal(rng.choice([2, 6], 300) * np.exp(-x / 2), 0.3)}


@case(
    "mu",
    """
    for (i in 1:N) { y[i, 1:3] ~ dmnorm(mu, precision) }
    for (k in 1:3) { mu[k] ~ dnorm(0, 0.01) }
    precision ~ dwish(R, 4)
    """,
)
def three_measures(rng: Generator) -> Data:
    return {"N": 200, "R": np.eye(3), "y": rng.normal(size=(200, 3)).cumsum(1)}


@case(
    "w",
    """
    for (i in 1:N) { y[i] ~ dpois(exp(inprod(basis[i, ], w))) }
    w[1] ~ dnorm(0, 0.1)
    for (k in 2:20) { w[k] ~ dnorm(w[k - 1], 4) }
    """,
)
def smooth_counts(rng: Generator) -> Data:
    x = rng.uniform(0, 19, 200)
    basis = (1 - np.abs(x[:, None] - np.arange(20))).clip(0)
    return {"N": 200, "basis": basis, "y": rng.poisson(np.exp(1 + np.sin(x / 3)))}
