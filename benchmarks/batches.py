"""Batches against the loop that a user would write, and large batches against small ones.

Each contender is a fresh process, timed from start to end with all that it starts. Both sides of
a race use 4 chains, and double 1,000 draws until R-hat <= 1.01 and bulk and tail ESS >= 400.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

GROUPS, PER_GROUP, CHAINS, WARMUP, FIRST_DRAWS, MOST_DRAWS = 10, 6, 4, 1000, 1000, 16_000
PARAMETERS = ["mu", "tau", "sigma", "theta"]
BUGS = """
model {
  mu ~ dnorm(0, 0.01)
  tau ~ dexp(0.5)
  sigma ~ dexp(1)
  for (j in 1:J) { theta[j] ~ dnorm(mu, 1 / tau^2) }
  for (i in 1:N) { y[i] ~ dnorm(theta[g[i]], 1 / sigma^2) }
}
"""
STAN = """
data { int N; int J; array[N] int g; vector[N] y; }
parameters { real mu; real<lower=0> tau; real<lower=0> sigma; vector[J] theta; }
model {
  mu ~ normal(0, 10);
  tau ~ exponential(0.5);
  sigma ~ exponential(1);
  theta ~ normal(mu, tau);
  y ~ normal(theta[g], sigma);
}
"""


def datasets(count: int) -> Iterator[dict[str, Any]]:
    rng, group = np.random.default_rng(1), np.arange(GROUPS).repeat(PER_GROUP)
    for _ in range(count):
        y = rng.normal(rng.normal(3, 2, GROUPS)[group], 1)
        yield {"N": len(y), "J": GROUPS, "g": group + 1, "y": y}


def until_converged(more: Callable[[int], dict[str, Any]]) -> float:
    """The least ESS at the end. `more` gives further draws, as (chain, draw, ...)."""
    import arviz

    draws = more(FIRST_DRAWS)
    while True:
        table = arviz.summary(arviz.from_dict({"posterior": draws}), ci_prob=0.95, round_to="none")
        ess, taken = table[["ess_bulk", "ess_tail"]].min(axis=None), draws["mu"].shape[1]
        if (ess >= 400 and table["r_hat"].max() <= 1.01) or taken >= MOST_DRAWS:
            return float(ess)
        draws = {n: np.concatenate([draws[n], new], axis=1) for n, new in more(taken).items()}


def pyjags_loop(count: int) -> list[float]:
    import pyjags

    def fit(seed: int, data: dict[str, Any]) -> float:
        model = pyjags.Model(BUGS, data, chains=CHAINS, adapt=500, progress_bar=False, seed=seed)
        model.update(WARMUP - 500)
        return until_converged(
            lambda draws: {n: v.T.squeeze() for n, v in model.sample(draws, PARAMETERS).items()}
        )

    return [fit(seed, data) for seed, data in enumerate(datasets(count), 1)]


def cmdstanpy_loop(count: int) -> list[float]:
    import cmdstanpy

    from bayesrun.engines import stan

    cmdstanpy.disable_logging()
    model, rng = cmdstanpy.CmdStanModel(exe_file=stan.compiled(STAN)), np.random.default_rng(1)

    def more(data: dict[str, Any], draws: int) -> dict[str, Any]:
        seed = int(rng.integers(2**31))
        fit = model.sample(data, chains=CHAINS, iter_sampling=draws, seed=seed, show_progress=False)
        found = fit.stan_variables()
        return {n: v.reshape(CHAINS, draws, *v.shape[1:]) for n, v in found.items()}

    return [until_converged(lambda n, data=data: more(data, n)) for data in datasets(count)]


def batch(text: str, data: Any, backend: str) -> list[float]:
    import bayesrun as br

    with tempfile.TemporaryDirectory() as out:
        done = br.fit_many(br.Model.from_jags(text), data, out, backend=backend, seed=1)
        return [result["ess"] for _, result in done.results()]


def tiny_batch(count: int) -> list[float]:
    coin = Path(__file__).parents[1].joinpath("models/coin.jags").read_text()
    return batch(coin, [{"k": i % 20, "N": 20} for i in range(count)], "jags")


CONTENDERS: dict[str, Callable[[int], list[float]]] = {
    "loop over pyjags": pyjags_loop,
    "loop over CmdStanPy": cmdstanpy_loop,
    "batch on jags": lambda count: batch(BUGS, datasets(count), "jags"),
    "batch on stan": lambda count: batch(BUGS, datasets(count), "stan"),
    "tiny jobs": tiny_batch,
}


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(name: str, count: int, *, quiet: bool = False) -> Cost:
    import psutil

    began, cpu, peak = time.perf_counter(), {}, 0
    with tempfile.TemporaryFile() as printed:
        top = psutil.Popen([sys.executable, __file__, "--run", name, str(count)], stdout=printed)
        while top.poll() is None:
            memory, seen = 0, {}
            with suppress(psutil.Error):
                for process in (top, *top.children(recursive=True)):
                    times = process.cpu_times()
                    # A process's children count as its own once it has waited for them.
                    seen[process.pid] = process.ppid(), sum(times[:4])
                    memory += process.memory_info().rss
                for pid in cpu.keys() - seen.keys():
                    if cpu[pid][0] in seen:
                        del cpu[pid]
                cpu, peak = cpu | seen, max(peak, memory)
            with suppress(psutil.TimeoutExpired):
                top.wait(0.2)
        if top.returncode:
            raise subprocess.CalledProcessError(top.returncode, name)
        printed.seek(0)
        ess = json.loads(printed.read().splitlines()[-1])
    cost = Cost(time.perf_counter() - began, sum(own for _, own in cpu.values()), peak / 1e6)
    if not quiet:
        print(
            f"{name}, {count:,} fits: {cost.wall:.1f} s, {cost.cpu:.1f} CPU s, "
            f"{cost.megabytes:.0f} MB; least ESS {min(ess):.0f}, median {np.median(ess):.0f}"
        )
    return cost


def race(backend: str, library: str, count: int) -> None:
    names = f"loop over {library}", f"batch on {backend}"
    for name in names if backend == "stan" else ():
        measure(name, 1, quiet=True)  # neither side is timed compiling
    loop, ours = (measure(name, count) for name in names)
    print(f"  {loop.wall / ours.wall:.1f}x sooner, on {loop.cpu / ours.cpu:.1f}x less CPU time")


def growth(few: int, many: int) -> None:
    small, large = (measure("tiny jobs", count) for count in (few, many))
    wall, cpu, memory = (big / little for big, little in zip(large, small, strict=True))
    print(
        f"  per job, {wall * few / many:.2f}x the time and {cpu * few / many:.2f}x the CPU time, "
        f"in {memory:.2f}x the memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=200, help="in each race; 0 skips the races")
    parser.add_argument("--backends", nargs="+", choices=["jags", "stan"], default=["jags", "stan"])
    parser.add_argument("--tiny", type=int, nargs=2, default=[500, 5000], help="0 0 skips these")
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run:
        print(json.dumps(CONTENDERS[args.run[0]](int(args.run[1]))))
        return
    for backend in args.backends if args.fits else ():
        race(backend, {"jags": "pyjags", "stan": "CmdStanPy"}[backend], args.fits)
    if all(args.tiny):
        growth(*args.tiny)


if __name__ == "__main__":
    main()
