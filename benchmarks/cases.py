"""The models of the comparison: as a JAGS user writes them, and tuned by hand for Stan."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]

type Data = dict[str, Any]


class Case(NamedTuple):
    data: Callable[[], Data]
    scored: tuple[str, ...]
    bugs: str
    stan: str


def touch() -> Data:
    rows = list(csv.DictReader((ROOT / "data" / "touch.csv").read_text().splitlines()))
    return {"S": len(rows)} | {name: np.array([int(row[name]) for row in rows]) for name in "kN"}


def regression(rows: int = 2000) -> Data:
    """Six predictors that are neither centred nor independent."""
    rng = np.random.default_rng(1)
    x = 2 + rng.normal(size=(rows, 6)).cumsum(1) / 2
    return {"N": rows, "K": 6, "X": x, "y": rng.normal(1 + x @ np.linspace(-1, 1, 6), 2)}


def clinics(rows: int = 1500) -> Data:
    """A binary outcome by age and dose, in 40 clinics."""
    rng = np.random.default_rng(2)
    clinic, x = rng.integers(40, size=rows), rng.normal([5, 1], [1.5, 1], (rows, 2))
    odds = -1 + x @ [0.3, -0.5] + rng.normal(0, 0.6, 40)[clinic]
    return {"N": rows, "J": 40, "g": clinic + 1, "X": x, "y": 1 * (rng.logistic(size=rows) < odds)}


def surveys() -> Data:
    """Repeated counts at 12 sites in 5 years."""
    rng = np.random.default_rng(3)
    site, year = rng.integers(12, size=600), rng.integers(5, size=600)
    effort = rng.uniform(0.5, 2, 600)
    rate = np.exp(0.5 + rng.normal(0, 0.5, 12)[site] + rng.normal(0, 0.2, 5)[year])
    counts = rng.poisson(rate * effort)
    return {"N": 600, "site": site + 1, "year": year + 1, "effort": effort, "y": counts}


def lengths() -> Data:
    """Two overlapping groups, with no record of which is which."""
    rng = np.random.default_rng(4)
    return {"N": 500, "y": rng.normal(3.0 * (rng.random(500) < 0.4), 1.1)}


CASES = {
    "touch": Case(
        touch,
        ("omega", "spread", "theta"),
        (ROOT / "models" / "touch.jags").read_text(),
        """data { int S; array[S] int k, N; }
        parameters {
          real<lower=0, upper=1> omega; real<lower=0> spread; vector<lower=0, upper=1>[S] theta;
        }
        model {
          spread ~ gamma(0.01, 0.01);
          theta ~ beta(1 + spread * omega, 1 + spread * (1 - omega));
          k ~ binomial(N, theta);
        }""",
    ),
    "regression": Case(
        regression,
        ("a", "b", "s"),
        """model {
          for (i in 1:N) { y[i] ~ dnorm(a + inprod(b, X[i, ]), 1 / s^2) }
          for (k in 1:K) { b[k] ~ dnorm(0, 0.04) }
          a ~ dnorm(0, 0.04)
          s ~ dexp(0.5)
        }""",
        """data { int N, K; matrix[N, K] X; vector[N] y; }
        parameters { real a; vector[K] b; real<lower=0> s; }
        model {
          a ~ normal(0, 5); b ~ normal(0, 5); s ~ exponential(0.5);
          y ~ normal_id_glm(X, a, b, s);
        }""",
    ),
    "clinics": Case(
        clinics,
        ("a", "b", "s", "u"),
        """model {
          for (i in 1:N) {
            y[i] ~ dbern(p[i])
            logit(p[i]) <- a + b[1] * X[i, 1] + b[2] * X[i, 2] + u[g[i]]
          }
          for (j in 1:J) { u[j] ~ dnorm(0, 1 / s^2) }
          for (k in 1:2) { b[k] ~ dnorm(0, 1) }
          a ~ dnorm(0, 0.25)
          s ~ dexp(1)
        }""",
        """data { int N, J; array[N] int g, y; matrix[N, 2] X; }
        parameters { real a; vector[2] b; real<lower=0> s; vector<multiplier=s>[J] u; }
        model {
          a ~ normal(0, 2); b ~ std_normal(); s ~ exponential(1); u ~ normal(0, s);
          y ~ bernoulli_logit_glm(X, (a + u)[g], b);
        }""",
    ),
    "surveys": Case(
        surveys,
        ("a", "su", "sv", "u", "v"),
        """model {
          for (i in 1:N) { y[i] ~ dpois(effort[i] * exp(u[site[i]] + v[year[i]])) }
          for (j in 1:12) { u[j] ~ dnorm(a, 1 / su^2) }
          for (j in 1:5) { v[j] ~ dnorm(0, 1 / sv^2) }
          a ~ dnorm(0, 0.25)
          su ~ dexp(1)
          sv ~ dexp(1)
        }""",
        """data { int N; array[N] int site, year, y; vector[N] effort; }
        transformed data { vector[N] log_effort = log(effort); }
        parameters { real a; real<lower=0> su, sv; vector[12] u; vector[5] v; }
        model {
          a ~ normal(0, 2); su ~ exponential(1); sv ~ exponential(1);
          u ~ normal(a, su); v ~ normal(0, sv);
          y ~ poisson_log(log_effort + u[site] + v[year]);
        }""",
    ),
    "lengths": Case(
        lengths,
        ("share", "low", "rise", "s"),
        """model {
          for (i in 1:N) {
            large[i] ~ dbern(share)
            y[i] ~ dnorm(low + rise * large[i], 1 / s^2)
          }
          share ~ dbeta(3, 3)
          low ~ dnorm(0, 0.25)
          rise ~ dexp(0.3)
          s ~ dexp(1)
        }""",
        """data { int N; vector[N] y; }
        parameters { real<lower=0, upper=1> share; real low; real<lower=0> rise, s; }
        model {
          share ~ beta(3, 3); low ~ normal(0, 2); rise ~ exponential(0.3); s ~ exponential(1);
          y ~ normal(low, s);
          target += N * log1m(share);
          target += sum(log1p_exp(logit(share) + (y - (low + rise / 2)) * (rise / s^2)));
        }""",
    ),
}
