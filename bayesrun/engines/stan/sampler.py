"""Stan chains. CmdStan cannot pause, so each run starts where the last one ended."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.engines import cores, workers
from bayesrun.engines.job import Chains, DeadlineError, Job, PilotError, Program, StartError
from bayesrun.engines.progress import Bar
from bayesrun.engines.stan import compiler, messages, pilot, settings
from bayesrun.engines.stan.dump import data_file
from bayesrun.errors import EngineError

WORKER = "bayesrun.engines.stan.worker"
_RUNS_PER_STREAM = 256  # calls of `draw` in one job; each adds a fifth or more to the draws
_LEAST_SECONDS = 1.0  # that a run is given, however near the deadline


class StanSampler:
    def __init__(self, job: Job) -> None:
        settings.check_options(job.options)
        workers.warm(WORKER, 1)
        began = time.perf_counter()
        self._executable = compiler.executable(job.program, job.progress)
        self.timings = {"compile": time.perf_counter() - began, "warmup": 0.0, "sample": 0.0}
        self._job = job
        self._data = data_file(job.program.data)
        self._tail: dict[str, Array] = {}
        self._tuning = dict(job.tuning or {})
        depth = self._tuning.get("max_treedepth", settings.MAX_TREEDEPTH)
        self._depth = int(job.options.get("max_treedepth", depth))
        self._runs = 0
        inits = [dict(start) for start in job.inits]
        refining = pilot.Pilot(inits, pilot.REFINING_STAGE, job.metric)
        self._pilot = pilot.Pilot(inits[:1]) if job.metric is None else refining
        self._thin = job.thin
        # A chain's id picks its stream. The seed stays, as `transformed data` may draw from it.
        self._seed = int(np.random.SeedSequence(job.seed).generate_state(1)[0]) >> 1

    @property
    def tuning(self) -> Mapping[str, Any]:
        """`metric` and `max_treedepth`, and each chain's `step_size` and `inv_metric`."""
        return self._tuning

    def tune(self) -> Iterator[float]:
        job, halfway = self._job, (time.time() + self._job.deadline) / 2
        if job.options.get("metric") != settings.PILOT or self._tuning:
            return
        size = sum(np.size(values) for values in job.program.data.values())
        while job.warmup and not self._pilot.finished:
            began, chains = time.perf_counter(), len(self._pilot.starts)
            common = {"seed": self._seed, "parallel_chains": min(chains, cores.count())}
            common |= self._timeout()
            request = self._executable, self._data, self._pilot, common, size
            to_show = self._pilot.next_iterations * chains if job.progress else 0
            advanced = _call("advance_pilot", request, job.program, to_show)
            took = time.perf_counter() - began
            self.timings["warmup"] += took
            if advanced is None:
                raise PilotError("The pilot chain failed.")
            late = time.time() + 3 * took > halfway  # each stage takes about three times the last
            self._pilot = advanced._replace(finished=advanced.finished or late)
            yield advanced.steps
        if self._pilot.metric is None:
            raise PilotError("The pilot chain found no metric.")

    def draw(self, draws: int, thin: int = 1) -> Chains:
        for _ in self.tune():
            pass
        began, self._thin = time.perf_counter(), thin * self._job.thin
        inits = self._job.inits if self._job.metric is None else self._pilot.starts
        run = self._carry_on(draws) if self._runs else self._run(inits, draws)
        metric = self._arguments(self._job.warmup, 0).get("metric", "diag_e")
        known = run["tuning"]["inv_metric"] or time.time() < self._job.deadline
        if not self._tuning and run["warm"] and known:
            self._tuning = run["tuning"] | {"metric": metric, "max_treedepth": self._depth}
        self._tail = run["tail"]
        self._runs += 1
        self._record(time.perf_counter() - began, run["seconds"])
        return Chains(run["values"], run["stats"], run["warm"])

    def close(self) -> None:
        """Nothing runs between calls of `draw`, so there is nothing to stop."""

    def _timeout(self) -> dict[str, Any]:
        left = self._job.deadline - time.time()
        return {"timeout": max(left, _LEAST_SECONDS)} if math.isfinite(left) else {}

    def _run(self, inits: Sequence[Mapping[str, Array]], draws: int) -> dict[str, Any]:
        job = self._job
        warmup = 0 if self._runs else job.warmup
        arguments = self._arguments(warmup, draws * self._thin)
        if timeout := self._timeout():  # no chain may wait its turn, or it might get none
            arguments |= timeout | {"parallel_chains": len(inits), "save_warmup": warmup > 0}
        request = self._executable, self._data, [*map(dict, inits)], job.program.outputs, arguments
        iterations = (warmup + draws * self._thin) * len(inits)
        return _call("sample", request, job.program, iterations if job.progress else 0)

    def _carry_on(self, draws: int) -> dict[str, Any]:
        """Stan cannot start from a draw that was rounded onto a bound, so fall back on others."""
        chains = range(len(self._job.inits))
        try:
            return self._run([next(self._recent(chain), {}) for chain in chains], draws)
        except StartError:
            return self._run([self._usable(chain) for chain in chains], draws)

    def _recent(self, chain: int) -> Iterator[dict[str, Array]]:
        """A chain's latest draws, last first."""
        for values in zip(*(array[chain, ::-1] for array in self._tail.values()), strict=True):
            yield dict(zip(self._tail, values, strict=True))

    def _usable(self, chain: int) -> Mapping[str, Array]:
        for start in self._recent(chain):
            with suppress(StartError):
                self._probe(start)
                return start
        raise EngineError(
            "Stan cannot carry on, because its draws are too close to a bound to be told from it.\n"
            "Fit again with more draws (draws=), or use a prior that keeps away from the bound."
        )

    def _probe(self, start: dict[str, Array]) -> None:
        once = {"iter_warmup": 0, "adapt_engaged": False, "iter_sampling": 1, "max_treedepth": 1}
        _call("sample", (self._executable, self._data, [start], (), once), self._job.program)

    def _arguments(self, warmup: int, iterations: int) -> dict[str, Any]:
        job, chains = self._job, len(self._job.inits)
        if self._tuning:
            arguments = settings.tuned(self._tuning, chains, warmup)
        else:
            arguments = settings.adapting(job.options, warmup)
            if self._pilot.metric is not None:
                arguments |= settings.with_metric(self._pilot.metric, warmup)
                arguments.setdefault("adapt_delta", self._pilot.adapt_delta)
        return arguments | {
            "seed": self._seed,
            "chain_ids": 1 + (self._job.stream * _RUNS_PER_STREAM + self._runs) * chains,
            "iter_sampling": iterations,
            "thin": self._thin,
            "max_treedepth": self._depth,
            "parallel_chains": min(chains, cores.count()),
            "refresh": max(1, (warmup + iterations) // (100 if job.progress else 1)),
        }

    def _record(self, elapsed: float, seconds: Mapping[str, float]) -> None:
        """Split the time on the clock as the chains split theirs."""
        share = seconds["Warm-up"] / (sum(seconds.values()) or 1)
        self.timings["warmup"] += elapsed * share
        self.timings["sample"] += elapsed * (1 - share)


def _call(function: str, request: tuple[Any, ...], program: Program, to_show: int = 0) -> Any:
    worker = workers.borrow(WORKER)
    try:
        with Bar("Stan", to_show, wanted=to_show > 0) as bar:
            return workers.call([worker], function, [request], bar.advance)[0]
    except workers.WorkerError as error:
        if error.kind == "TimeoutError":
            raise DeadlineError("Stan had made no draws when the time ran out.") from None
        if error.kind == "ChainError":
            raise messages.failed(error.text, program) from None
        raise EngineError(f"Stan stopped: {error.text[:1000] or error.kind}") from None
    finally:
        workers.give_back(worker)
