"""CPU seconds to predict and score, on 10,000 rows in 500 groups: python benchmarks/checks.py"""

import time

import numpy as np
import pandas as pd
import plotnine  # noqa: F401 (so that its import is not timed)

import bayesrun as br

TEXT = """model {
  b ~ dnorm(0, 1)  m ~ dnorm(0, 1)  s ~ dexp(1)
  for (j in 1:J) { a[j] ~ dnorm(m, 1 / s^2) }
  for (i in 1:N) { mu[i] <- a[site[i]] + b * (x[i] - mean(x))  y[i] ~ %s }
}"""
GRID = {"x": np.linspace(-2, 2, 50), "site": [501] * 50}
CALLS = {
    'predict()["y"]': lambda fit: fit.predict()["y"],
    "predict(grid).frame()": lambda fit: fit.predict(GRID, new_levels="average").frame(),
    "plot_predictions()": lambda fit: br.plot_predictions(fit, "x"),
    "loo()": lambda fit: fit.loo(),
    'loo(by="site")': lambda fit: fit.loo(by="site"),
    "waic()": lambda fit: fit.waic(),
}


def main() -> None:
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"site": np.arange(10_000) % 500 + 1, "x": rng.normal(size=10_000)})
    mean = rng.normal(size=500)[frame["site"] - 1] + frame["x"]
    outcomes = {
        "dnorm(mu[i], 1)": rng.normal(mean),
        "dbern(ilogit(mu[i]))": (rng.logistic(mean) > 0).astype(int),
    }
    for law, y in outcomes.items():
        fit = br.Model.from_jags(TEXT % law).fit(frame.assign(y=y), seed=1, draws=1000)
        for name, call in CALLS.items():
            began = time.process_time()
            call(fit)
            print(f"{law:22}{name:24}{time.process_time() - began:6.2f}", flush=True)


if __name__ == "__main__":
    main()
