"""One engine's attempts at a fit, which advance a step at a time so that the driver can choose.

An attempt starts chains and runs them in rounds. It ends in a verdict, or in a further attempt:
from other starts, with a longer warm-up, with smaller steps, or with a wider window for a count.
"""

import math
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.numeric.completion import Stream, check_result_size
from bayesrun.compiler.targets import Target
from bayesrun.engines import stan
from bayesrun.engines.jags.sampler import JagsSampler
from bayesrun.engines.job import Chains, Job, PilotError, Sampler, StartError
from bayesrun.engines.progress import announce
from bayesrun.errors import ModelError
from bayesrun.inference.mcmc import tuning
from bayesrun.inference.mcmc.plan import Plan, Reading
from bayesrun.inference.mcmc.planning import Planner
from bayesrun.inference.mcmc.rounds import USUAL_DRAWS, Rounds, shortfall
from bayesrun.results.cells import Partial
from bayesrun.results.diagnostics import Diagnosis, Remedy, diagnose
from bayesrun.results.display import counted
from bayesrun.results.record import Checkpoint, Point, Segment

MOST_STARTS, MOST_RESTARTS, MOST_WIDENINGS = 5, 2, 6
_SCREENED_CELLS = 100  # of each variable, in a look that is not the verdict
_SAMPLERS: dict[Target, Callable[[Job], Sampler]] = {
    Target.JAGS: JagsSampler,
    Target.STAN: stan.StanSampler,
}


@dataclass(frozen=True)
class Attempt:
    """How chains are to be run. Without `starts` they get fresh ones.

    `tuning`, `thin` and `kept` are those of chains that carry on.
    `metric` is that of earlier chains, for the pilot to improve on.
    """

    options: tuning.Options
    widening: int = 0
    starts: Sequence[Point] | None = None
    tuning: Mapping[str, Any] | None = None
    thin: int = 1
    kept: Chains | None = None
    metric: Array | None = None


@dataclass(frozen=True)
class Outcome:
    """An attempt's draws so far. A `screened` diagnosis covers only some cells of each variable."""

    plan: Plan
    widening: int
    reading: Reading
    diagnosis: Diagnosis
    screened: bool
    checkpoint: Checkpoint
    warmup: int

    @property
    def segment(self) -> Segment:
        return self.reading.segment

    @property
    def diverged(self) -> float:
        return self.diagnosis.divergences / (self.segment.chains * self.segment.draws)

    @property
    def distance(self) -> float:
        """How far the draws are from an answer: 0 if they have converged."""
        far = shortfall(self.diagnosis) * (1 + 100 * self.diverged)
        return 0 if self.diagnosis.converged else far

    def verdict(self, tried: Collection[Remedy] = ()) -> Diagnosis:
        """The diagnosis of every cell, which does not advise what has been `tried`."""
        if not self.screened and (self.diagnosis.converged or not tried):
            return self.diagnosis
        return judge(self.plan, self.reading, self.checkpoint.tuning, tried=tried)


def judge(
    plan: Plan,
    reading: Reading,
    learnt: Mapping[str, Any],
    most_cells: int | None = None,
    tried: Collection[Remedy] = (),
) -> Diagnosis:
    """Diagnose a plan's draws, given what the sampler `learnt` in its warm-up."""
    segment, identified = reading.segment, plan.identified(reading.segment)

    def judged(name: str) -> Partial:
        shown = segment.judged[name].shown
        own = identified(name)[:, slice(None) if shown.all() else shown.ravel()]
        return Partial(np.flatnonzero(shown), own.reshape(segment.chains, segment.draws, -1))

    values = {name: judged(name) for name in segment.judged}
    depth = learnt.get("max_treedepth")
    found = diagnose(values, segment.judged, segment.stats, depth, most_cells, tried)
    return replace(found.denied(*reading.warnings), stuck=True) if reading.warnings else found


class Run:
    """`advance` does a little more work. `outlook` is the projected cost of reaching convergence.

    `outcome` has the latest usable draws. `ending` says why they are the last, if they have not
    converged. `stream` tells apart the runs of a fit that is extended or resumed.
    """

    def __init__(
        self,
        planner: Planner,
        plan: Plan,
        progress: bool,
        deadline: float = math.inf,
        stream: int = 0,
        attempt: Attempt | None = None,
    ) -> None:
        self.planner, self.plan, self.settings = planner, plan, planner.settings
        self.progress, self.deadline = progress, deadline
        self.near: Segment | None = None  # draws at whose end the chains are to start
        assert self.settings.seed is not None
        self.seed = (self.settings.seed, stream)
        self.outlook = planner.cost(plan)
        self.outcome: Outcome | None = None
        self.finished, self.ending = False, ""
        self.notes: list[str] = []
        self.tried: set[Remedy] = set()
        self.timings = {"compile": 0.0, "warmup": 0.0, "sample": 0.0}
        self.may_retry = True
        self._failed_starts = self._restarts = 0
        self._sampler: Sampler | None = None
        first = attempt or Attempt(tuning.first_options(plan.options, self.settings))
        self._steps = self._attempts(first)

    def advance(self) -> None:
        going = False
        try:
            going = next(self._steps, False) is None
        finally:
            if not going:
                self.finished, self.outlook = True, math.inf

    def close(self) -> None:
        self._steps.close()

    @property
    def seconds(self) -> dict[str, float]:
        """The time on the clock so far, by stage."""
        running = self._sampler.timings if self._sampler else {}
        return {stage: t + running.get(stage, 0.0) for stage, t in self.timings.items()}

    def _attempts(self, attempt: Attempt) -> Generator[None]:
        while True:
            self.plan = self.planner.plan(self.plan.backend, attempt.widening, self.plan.weak)
            try:
                following = yield from self._rounds(attempt)
            except PilotError:
                following = self._with_own_warmup(attempt)
            except StartError:  # such as a last draw that was rounded onto a bound
                self._failed_starts += 1
                if self._failed_starts == MOST_STARTS:
                    raise
                following = Attempt(attempt.options, attempt.widening)
            if following is None:
                return
            attempt = following
            yield

    def _rounds(self, attempt: Attempt) -> Generator[None, None, Attempt | None]:
        """Run one attempt, and give the next if another is needed."""
        plan, settings = self.plan, self.settings
        warmup = 0 if attempt.tuning else tuning.warmup_of(attempt.options, plan.warmup, settings)
        rounds = Rounds(plan, settings, warmup, attempt.kept, attempt.thin)
        check_result_size("the parameters", settings.chains * rounds.room, plan.cells)
        near = None if self._failed_starts else self.near
        seed = (*self.seed, Stream.STARTS, self._failed_starts)
        starts = attempt.starts or plan.starts(seed, near)
        if plan.program.outputs == ():  # nothing to sample: every draw is exact
            draws = settings.draws or min(USUAL_DRAWS, rounds.room)
            reading = plan.read(Chains({}), draws, (*self.seed, Stream.RESTORING))
            checkpoint = Checkpoint(starts, {}, attempt.options, self.seed[1])
            exact = Diagnosis(converged=True)
            self.outcome = Outcome(plan, attempt.widening, reading, exact, False, checkpoint, 0)
            return None if reading.adequate else self._widened(attempt)
        with self._open(attempt, starts, warmup) as sampler:
            for rounds.steps in sampler.tune():
                self.outlook = rounds.fresh_cost()
                yield
            if not rounds.kept:
                rounds.add(sampler.draw(rounds.first_size(), rounds.thin))
            while True:
                outcome = self._outcome(attempt, rounds, sampler.tuning)
                following = self._following(attempt, outcome)
                if following or self._is_done(outcome, rounds):
                    self.outlook = self._cost_of(following or attempt, rounds.steps)
                    return following
                self._project(outcome, rounds)
                yield
                size = rounds.next_size(outcome.diagnosis)
                rounds.add(sampler.draw(size, rounds.thin))

    def _cost_of(self, attempt: Attempt, steps: float) -> float:
        """A retry takes more steps than the last attempt did, and may itself need another."""
        warmup = tuning.warmup_of(attempt.options, self.plan.warmup, self.settings)
        rounds = Rounds(self.plan, self.settings, warmup)
        rounds.steps = steps
        return 2 * self.plan.costs.slowness * rounds.fresh_cost()

    @contextmanager
    def _open(self, attempt: Attempt, starts: Sequence[Point], warmup: int) -> Iterator[Sampler]:
        """Its time counts even if its draws are thrown away."""
        job = Job(
            self.plan.program,
            [self.plan.inits(start) for start in starts],
            int(np.random.SeedSequence(self.seed[0]).generate_state(1)[0]),
            warmup,
            self.settings.thin,
            attempt.options,
            attempt.tuning,
            self.progress,
            stream=self.seed[1],
            deadline=self.deadline,
            metric=attempt.metric,
        )
        self._sampler = sampler = _SAMPLERS[self.plan.backend](job)
        try:
            yield sampler
        finally:
            self.timings, self._sampler = self.seconds, None
            sampler.close()

    def _outcome(self, attempt: Attempt, rounds: Rounds, learnt: Mapping[str, Any]) -> Outcome:
        """Read and judge the draws so far."""
        plan, chains = self.plan, rounds.kept
        assert chains
        reading = plan.read(chains, chains.draws, (*self.seed, Stream.RESTORING))
        if not chains.warm:
            cut = "The time ran out during the warm-up. Give a longer time_limit."
            reading = replace(reading, warnings=(*reading.warnings, cut))
        screened = any(own.shown.sum() > _SCREENED_CELLS for own in reading.segment.judged.values())
        diagnosis = judge(plan, reading, learnt, _SCREENED_CELLS)
        if screened and diagnosis.converged and chains.draws >= (self.settings.draws or 0):
            diagnosis, screened = judge(plan, reading, learnt), False
        points, unfinished = plan.last_points(chains), chains if chains.warm else None
        state = Checkpoint(
            points, dict(learnt), attempt.options, self.seed[1], rounds.thin, unfinished
        )
        outcome = Outcome(
            plan, attempt.widening, reading, diagnosis, screened, state, rounds.warmup
        )
        self.outcome = outcome if reading.adequate else None
        return outcome

    def _following(self, attempt: Attempt, outcome: Outcome) -> Attempt | None:
        """A new attempt, if this one's draws show a fault that more of them would not mend."""
        reading, options = outcome.reading, attempt.options
        if not reading.adequate:
            return self._widened(attempt)
        if not self.may_retry:
            return None
        if reading.restart and self._restarts < MOST_RESTARTS and not self.settings.inits:
            self._note(reading.reason)
            self._restarts += 1
            own = options if reading.together else tuning.without_pilot(options)
            return Attempt(own, attempt.widening, reading.restart)
        stats, diagnosis = outcome.segment.stats, outcome.diagnosis
        refined, diverged = attempt.metric is not None, outcome.diverged
        if tuning.has_pilot(options) and tuning.is_unadapted(diagnosis, stats, refined):
            short = "The warm-up was too short. Give a longer time_limit, or warmup=1000."
            self.outcome = replace(
                outcome,
                reading=replace(reading, warnings=(*reading.warnings, short)),
                diagnosis=diagnosis.denied(short),
            )
            if refined or tuning.is_lopsided(stats):
                return self._with_own_warmup(attempt)
            if not diverged:
                self._note("A short warm-up was not enough, so Stan was run again with more.")
                return self._refined(attempt, outcome, options)
        if diverged and (safer := tuning.after_divergences(options, self.settings, diverged)):
            self.tried.add("adapt_delta")
            self._note(
                f"{counted(diagnosis.divergences, 'draw')} diverged, so Stan was run again with "
                f"adapt_delta={safer['adapt_delta']}."
            )
            return self._refined(attempt, outcome, safer)
        return None

    def _widened(self, attempt: Attempt) -> Attempt:
        """A rewrite has turned its own draws down, so they are dropped and it is asked for more."""
        self.outcome = None
        if attempt.widening == MOST_WIDENINGS:
            raise ModelError(
                "An unbounded count reaches past every window that Stan could sum it over.\n"
                'Use backend="jags", which samples it, or give it a prior with a lighter tail.'
            )
        return Attempt(attempt.options, attempt.widening + 1)

    def _refined(self, attempt: Attempt, outcome: Outcome, options: tuning.Options) -> Attempt:
        """The chains warm up again from where they are, and improve on a pilot's metric."""
        state = outcome.checkpoint
        metrics = tuning.has_pilot(options) and state.tuning.get("inv_metric")
        metric = np.array(metrics[0]) if metrics else None
        return Attempt(options, attempt.widening, state.points, metric=metric)

    def _with_own_warmup(self, attempt: Attempt) -> Attempt:
        self._note("A short warm-up was not enough, so Stan was run again with its own.")
        options = tuning.without_pilot(attempt.options)
        return Attempt(options, attempt.widening)

    def _is_done(self, outcome: Outcome, rounds: Rounds) -> bool:
        """Whether these chains have all the draws that are wanted, or that could mend anything."""
        diagnosis = outcome.diagnosis
        if self.settings.draws:
            done = rounds.draws >= self.settings.draws
        else:
            done = diagnosis.converged or diagnosis.stuck or diagnosis.divergences > 0
        if not (done or self.settings.draws) and rounds.is_hopeless(diagnosis):
            self.tried |= {"draws", "warmup"}
            more = _rounded(rounds.remaining(diagnosis) * self.settings.thin)
            self.ending = (
                f"Sampling stopped after {rounds.taken * self.settings.thin:,} iterations per "
                f"chain. At this rate, convergence would take at least {more:,} more: "
                f"fit.extend({_rounded(rounds.remaining(diagnosis) / rounds.thin)}) goes on."
            )
            done = True
        if done and outcome.checkpoint.unfinished:
            self.outcome = replace(outcome, checkpoint=replace(outcome.checkpoint, unfinished=None))
        return done

    def _project(self, outcome: Outcome, rounds: Rounds) -> None:
        diagnosis, wanted = outcome.diagnosis, self.settings.draws
        needed = 0 if diagnosis.converged else rounds.remaining(diagnosis)
        left = wanted - rounds.draws if wanted else needed
        self.outlook = 0 if diagnosis.converged else max(left, needed) * rounds.draw_cost
        if self.progress and self._sampler and time.time() < self.deadline:
            pace = self._sampler.timings["sample"] / max(1, rounds.taken)
            announce(
                f"{self.plan.backend.label}, {rounds.taken:,} draws per chain: "
                f"{describe(diagnosis)}; about {_duration(left * pace)} left."
            )

    def _note(self, note: str) -> None:
        self.notes.append(note)
        if self.progress:
            announce(note)


def describe(diagnosis: Diagnosis) -> str:
    """`worst R-hat 1.05, least ESS 80`, and any divergences."""
    rhat, ess, diverged = diagnosis.worst_rhat, diagnosis.least_ess, diagnosis.divergences
    return (
        f"worst R-hat {rhat or math.inf:.3f}, least ESS {ess or 0:,.0f}"
        + f", {diverged:,} divergent" * bool(diverged)
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _rounded(count: float) -> int:
    """To two significant figures."""
    return int(float(f"{count:.2g}"))
