"""How often `compare_backends` cries wolf, and how often it catches a planted mistake.

Run `python benchmarks/verdicts.py [SEEDS]`. Every fit is on the real engines, with default
settings. The BUGS model is compared with a Stan port whose `mistake` is chosen by the data.
"""

import sys
import time
from collections import Counter

import numpy as np

import bayesrun as br
from bayesrun.compare.backends import BackendComparison

# Normal, skewed, heavy-tailed, discrete, rare, constant and autocorrelated quantities.
MODEL = br.Model.from_jags("""
model {
  mu ~ dnorm(0, 0.25)
  tau ~ dgamma(2, 2)
  for (g in 1:8) {
    effect[g] ~ dnorm(mu, 4)
    y[g] ~ dnorm(effect[g], tau)
  }
  centre ~ dnorm(0, 1)
  for (i in 1:4) {
    wait[i] ~ dnorm(centre, 1) T(0, )
  }
  ratio <- 1 / mu
  rare <- step(mu - 1.5)
  count ~ dpois(tau)
  fixed <- 0.1 + 0.2 + 0 * mu
}
""")
PORT = br.Model.from_stan("""
data {
  vector[8] y;
  vector[4] wait;
  int mistake;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[8] effect;
  real centre;
}
model {
  mu ~ normal(0, mistake == 3 ? 1 : 2);
  tau ~ gamma(2, 2);
  effect ~ normal(mu, 0.5);
  y ~ normal(effect, mistake == 1 ? tau : inv_sqrt(tau));
  centre ~ normal(0, 1);
  wait ~ normal(centre, 1);
  if (mistake != 2) {
    target += -4 * normal_lccdf(0 | centre, 1);
  }
}
generated quantities {
  real ratio = 1 / mu;
  int rare = mu >= 1.5;
  int count = poisson_rng(tau);
  real fixed = 0.3;
}
""")
DATA = {"y": [1.9, 0.4, -0.8, 1.1, 0.2, -0.3, 2.1, 0.7], "wait": [0.3, 1.4, 0.8, 0.5]}
MISTAKES = (
    "none",
    "a precision read as an sd",
    "a dropped truncation term",
    "a prior half as wide",
)


def compare(mistake: int, seed: int) -> BackendComparison:
    return br.compare_backends(MODEL, DATA | {"mistake": mistake}, stan=PORT, seed=seed)


def main(seeds: int) -> None:
    began = time.perf_counter()
    for mistake, name in enumerate(MISTAKES):
        verdicts: Counter[str] = Counter()
        scores = []
        for seed in range(seeds // 30 if mistake else seeds):
            result = compare(mistake, seed)
            verdicts[result.verdict] += 1
            scores.append(result.table.filter(like="z_").to_numpy())
        largest = np.nanmax(np.abs(scores), axis=(1, 2))
        print(
            f"{name}: {dict(verdicts)}; largest score {largest.min():.1f} to {largest.max():.1f}, "
            f"limit {result.limit:.1f}; sd of all scores {np.nanstd(scores):.2f}",
            flush=True,
        )
    print(f"{time.perf_counter() - began:.0f} s on the clock")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
