"""A diffusion model, a disease map and a penalised spline, against hand-written Stan.

    python benchmarks/fields.py [CASE...] [--chains N] [--seed N]

The rate is the smallest bulk ESS of the scored variables per CPU second, compiling left out.
The ratio is that of bayesrun with default settings. If those choose JAGS, its rate on Stan is shown
too. The hand-written program has Stan's own warm-up and 1,000 draws. Quick fits are repeated.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from contender import cpu_seconds, least_ess
from scipy import interpolate, sparse

import bayesrun as br

ENOUGH_SECONDS = 4


class Case(NamedTuple):
    """`data` gives bayesrun's data, and then the hand-written program's."""

    model: br.Model
    stan: str
    data: Callable[[], tuple[dict[str, Any], dict[str, Any]]]
    scored: tuple[str, ...]


class Diffusion(br.Model):
    trial = br.Dim()
    subject = br.Index(trial)
    mean_drift, sd_drift = br.Normal(0, sd=2), br.HalfNormal(sd=1)
    mean_boundary, sd_boundary = br.Normal(0, sd=1), br.HalfNormal(sd=0.5)
    drift = br.Normal(mean_drift, sd=sd_drift).over(subject)
    log_boundary = br.Normal(mean_boundary, sd=sd_boundary).over(subject)
    nondecision = br.Uniform(0, 1).over(subject)
    bias = br.Beta(5, 5)
    time = br.Wiener(
        boundary=np.exp(log_boundary[subject]),
        nondecision=nondecision[subject],
        bias=bias,
        drift=drift[subject],
    ).observed()


DIFFUSION = """
data { int S; int U; int L; vector[S] fastest;
       vector[U] upper_time; array[U] int upper_subject;
       vector[L] lower_time; array[L] int lower_subject; }
parameters {
  real mean_drift; real<lower=0> sd_drift; real mean_boundary; real<lower=0> sd_boundary;
  vector[S] drift; vector[S] log_boundary; vector<lower=0, upper=fastest>[S] nondecision;
  real<lower=0, upper=1> bias;
}
model {
  vector[S] boundary = exp(log_boundary);
  mean_drift ~ normal(0, 2); sd_drift ~ normal(0, 1);
  mean_boundary ~ normal(0, 1); sd_boundary ~ normal(0, 0.5); bias ~ beta(5, 5);
  drift ~ normal(mean_drift, sd_drift); log_boundary ~ normal(mean_boundary, sd_boundary);
  upper_time ~ wiener(boundary[upper_subject], nondecision[upper_subject], bias,
                      drift[upper_subject]);
  lower_time ~ wiener(boundary[lower_subject], nondecision[lower_subject], 1 - bias,
                      -drift[lower_subject]);
}"""


def diffusion_data(subjects: int = 20, trials: int = 100) -> tuple[dict[str, Any], dict[str, Any]]:
    subject = np.repeat(np.arange(1, subjects + 1), trials)
    truth = {"mean_drift": 1, "sd_drift": 0.5, "mean_boundary": 0.4, "sd_boundary": 0.2}
    truth |= {"bias": 0.5, "nondecision": np.linspace(0.2, 0.4, subjects)}
    time = np.asarray(Diffusion().simulate({"subject": subject}, values=truth, seed=1)["time"])
    theirs = {"S": subjects, "fastest": np.minimum(np.abs(time).reshape(subjects, -1).min(1), 1)}
    for side, rows in ("upper", time > 0), ("lower", time < 0):
        theirs |= {side[0].upper(): rows.sum(), f"{side}_time": np.abs(time[rows])}
        theirs[f"{side}_subject"] = subject[rows]
    return {"subject": subject, "time": time}, theirs


BYM = br.Model.from_jags("""model {
  for (i in 1:N) {
    y[i] ~ dpois(expected[i] * exp(a + b * x[i] + field[i] + noise[i]))
    noise[i] ~ dnorm(0, pow(sd_noise, -2))
  }
  field[1:N] ~ car.normal(adj[], weights[], num[], pow(sd_field, -2))
  a ~ dnorm(0, 0.04)
  b ~ dnorm(0, 1)
  sd_field ~ dnorm(0, 1) T(0, )
  sd_noise ~ dnorm(0, 1) T(0, )
}""")

BYM_STAN = """
data { int N; int E; array[E] int first; array[E] int second;
       array[N] int y; vector[N] x; vector[N] log_expected; }
parameters {
  real a; real b; real<lower=0> sd_field; real<lower=0> sd_noise;
  sum_to_zero_vector[N] unit_field; vector[N] unit_noise;
}
transformed parameters { vector[N] field = sd_field * unit_field; }
model {
  y ~ poisson_log(log_expected + a + b * x + field + sd_noise * unit_noise);
  target += -0.5 * dot_self(unit_field[first] - unit_field[second]);
  unit_noise ~ std_normal();
  a ~ normal(0, 5); b ~ std_normal(); sd_field ~ std_normal(); sd_noise ~ std_normal();
}"""


def map_data(rows: int = 40, columns: int = 50) -> tuple[dict[str, Any], dict[str, Any]]:
    rng, size = np.random.default_rng(1), rows * columns
    lines = (sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(n, n)) for n in (rows, columns))
    links = sparse.csr_array(sparse.kronsum(*lines))
    links.eliminate_zeros()
    first, second = sparse.triu(links).nonzero()
    x, expected = rng.normal(size=size), rng.gamma(4, 2.5, size)
    ours = {"N": size, "x": x, "expected": expected, "adj": links.indices + 1}
    ours |= {"weights": links.data, "num": np.diff(links.indptr)}
    truth = {"a": 0, "b": 0.3, "sd_field": 0.5, "sd_noise": 0.2}
    y = np.asarray(BYM.simulate(ours, values=truth, seed=1)["y"]).astype(int)
    theirs = {"N": size, "E": len(first), "first": first + 1, "second": second + 1}
    return ours | {"y": y}, theirs | {"y": y, "x": x, "log_expected": np.log(expected)}


class Spline(br.Model):
    row = br.Dim()
    x = br.Data(row)
    basis = br.spline(x, df=20)
    wiggle, sigma = br.HalfNormal(sd=1), br.HalfNormal(sd=1)
    w = br.Array(basis)
    w[:2] = br.Normal(0, sd=5)
    w[2:] = br.Normal(2 * w[1:-1] - w[:-2], sd=wiggle)
    y = br.Normal(basis @ w, sd=sigma).observed()


SPLINE = """
data { int N; int K; matrix[N, K] basis; vector[N] y; }
parameters { vector[K] w; real<lower=0> wiggle; real<lower=0> sigma; }
model {
  w[1:2] ~ normal(0, 5);
  w[3:K] ~ normal(2 * w[2:(K - 1)] - w[1:(K - 2)], wiggle);
  wiggle ~ std_normal(); sigma ~ std_normal();
  y ~ normal_id_glm(basis, 0, w, sigma);
}"""


def spline_data(size: int = 500) -> tuple[dict[str, Any], dict[str, Any]]:
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, size)
    y = np.sin(x) + 0.1 * x + rng.normal(0, 0.4, size)
    knots = np.pad(np.quantile(x, np.linspace(0, 1, 18)), 3, "edge")
    basis = interpolate.BSpline.design_matrix(x, knots, 3).toarray()
    return {"x": x, "y": y}, {"N": size, "K": 20, "basis": basis, "y": y}


DIFFUSION_SCORED = "mean_drift sd_drift mean_boundary sd_boundary bias drift nondecision"
CASES = {
    "diffusion": Case(Diffusion(), DIFFUSION, diffusion_data, tuple(DIFFUSION_SCORED.split())),
    "bym": Case(BYM, BYM_STAN, map_data, ("a", "b", "sd_field", "sd_noise", "field")),
    "spline": Case(Spline(), SPLINE, spline_data, ("w", "wiggle", "sigma")),
}


class Measurement(NamedTuple):
    """`draws` are the last fit's scored ones, as (parameter, chain, draw)."""

    rate: float
    backend: str
    text: str
    draws: Any


def measure(
    model: br.Model, data: Any, scored: tuple[str, ...], seed: int, **settings: Any
) -> Measurement:
    for backend in [settings["backend"]] if "backend" in settings else ["stan", "auto"]:
        model.fit(data, **settings | {"backend": backend, "chains": 1, "draws": 4, "warmup": 1})
    seconds, effective, converged = [], [], []
    while sum(seconds) < ENOUGH_SECONDS:
        began = cpu_seconds()
        fit = model.fit(data, seed=seed + len(seconds), **settings)
        arrays = [np.asarray(fit[name]) for name in scored]
        seconds.append(cpu_seconds() - began)
        table = np.vstack([np.moveaxis(a.reshape(*a.shape[:2], -1), 2, 0) for a in arrays])
        effective.append(least_ess(table))
        converged.append(fit.converged)
    rate, verdict = sum(effective) / sum(seconds), f"{sum(converged)} of {len(converged)} converged"
    text = f"{rate:,.1f} ({np.mean(seconds):.2f} s on {fit.backend}, {verdict})"
    return Measurement(rate, fit.backend, text, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--chains", type=int, default=4, help="of the hand-written program")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    warnings.simplefilter("ignore", br.ConvergenceWarning)
    by_hand = {"backend": "stan", "draws": 1000, "warmup": 1000, "optimize": False}
    by_hand |= {"options": {"adapt_delta": 0.8}, "chains": given.chains}
    print("| case | hand-written | bayesrun | ratio | on Stan | largest gap in means, in sd |")
    for name in given.cases or CASES:
        model, stan, data, scored = CASES[name]
        our_data, their_data = data()
        ours = on_stan = measure(model, our_data, scored, given.seed)
        if ours.backend != "stan":
            on_stan = measure(model, our_data, scored, given.seed, backend="stan")
        theirs = measure(br.Model.from_stan(stan), their_data, scored, given.seed, **by_hand)
        gap = np.abs(ours.draws.mean((1, 2)) - theirs.draws.mean((1, 2))) / theirs.draws.std((1, 2))
        cells = name, theirs.text, ours.text, f"{ours.rate / theirs.rate:.1f}"
        print(f"| {' | '.join(cells)} | {on_stan.rate:,.1f} | {gap.max():.2f} |", flush=True)


if __name__ == "__main__":
    main()
