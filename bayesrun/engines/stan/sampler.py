"""Stan chains. CmdStan cannot pause, so each run starts where the last one ended."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.engines import cores, workers
from bayesrun.engines.job import Chains, Job, Program
from bayesrun.engines.progress import Bar
from bayesrun.engines.stan import compiler, messages, settings
from bayesrun.engines.stan.dump import data_file
from bayesrun.errors import EngineError

WORKER = "bayesrun.engines.stan.worker"


class StanSampler:
    def __init__(self, job: Job) -> None:
        settings.check_options(job.options)
        workers.warm(WORKER, 1)
        began = time.perf_counter()
        self._executable = compiler.executable(job.program, job.progress)
        self.timings = {"compile": time.perf_counter() - began, "warmup": 0.0, "sample": 0.0}
        self._job = job
        self._data = data_file(job.program.data)
        self._inits = [dict(values) for values in job.inits]
        self._tuning = dict(job.tuning or {})
        depth = self._tuning.get("max_treedepth", settings.MAX_TREEDEPTH)
        self._depth = int(job.options.get("max_treedepth", depth))
        self._runs = 0

    @property
    def tuning(self) -> Mapping[str, Any]:
        """`metric` and `max_treedepth`, and each chain's `step_size` and `inv_metric`."""
        return self._tuning

    def draw(self, draws: int) -> Chains:
        job, began = self._job, time.perf_counter()
        warmup = 0 if self._runs else job.warmup
        arguments = self._arguments(warmup, draws * job.thin)
        request = self._executable, self._data, self._inits, job.program.outputs, arguments
        with Bar("Stan", (warmup + draws * job.thin) * len(job.inits), wanted=job.progress) as bar:
            run = _call("sample", request, job.program, bar)
        if not self._tuning:
            metric = job.options.get("metric", "diag_e")
            self._tuning = run["tuning"] | {"metric": metric, "max_treedepth": self._depth}
        self._inits = run["last"]
        self._runs += 1
        self._record(time.perf_counter() - began, run["times"])
        return Chains(run["values"], run["stats"])

    def close(self) -> None:
        """Nothing runs between calls of `draw`, so there is nothing to stop."""

    def _arguments(self, warmup: int, iterations: int) -> dict[str, Any]:
        job, chains = self._job, len(self._job.inits)
        if self._tuning:
            arguments = settings.tuned(self._tuning, chains, warmup)
        else:
            arguments = settings.adapting(job.options, warmup)
        seed = np.random.SeedSequence(job.seed, spawn_key=[self._runs]).generate_state(1)[0]
        return arguments | {
            "seed": int(seed) >> 1,
            "iter_sampling": iterations,
            "thin": job.thin,
            "max_treedepth": self._depth,
            "parallel_chains": min(chains, cores.count()),
            "refresh": max(1, (warmup + iterations) // (100 if job.progress else 1)),
        }

    def _record(self, elapsed: float, times: Sequence[Mapping[str, float]]) -> None:
        """Split the time on the clock as the chains split theirs."""
        share = sum(t["warmup"] for t in times) / (sum(t["total"] for t in times) or 1)
        self.timings["warmup"] += elapsed * share
        self.timings["sample"] += elapsed * (1 - share)


def log_density(program: Program, points: Sequence[Mapping[str, Array]]) -> Array:
    """Stan's log density at each point, without the Jacobian or the constants that `~` drops."""
    request = compiler.executable(program), data_file(program.data), [data_file(p) for p in points]
    return _call("log_density", request, program, Bar("Stan", 0, wanted=False))


def _call(function: str, request: tuple[Any, ...], program: Program, bar: Bar) -> Any:
    worker = workers.borrow(WORKER)
    try:
        return workers.call([worker], function, [request], bar.advance)[0]
    except workers.WorkerError as error:
        if error.kind == "ChainError":
            raise messages.failed(error.text, program) from None
        raise EngineError(f"Stan stopped: {error.text[:1000] or error.kind}") from None
    finally:
        workers.give_back(worker)
