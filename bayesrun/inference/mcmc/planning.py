"""From a model, its data and the settings to a plan: a program for one engine, ready to run."""

import math
from collections.abc import Collection
from typing import Any

from bayesrun.checks.states import DEVIANCE
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import ENGINES, Target
from bayesrun.engines import stan
from bayesrun.engines.jags import sampler as jags
from bayesrun.engines.jags import settings as jags_settings
from bayesrun.errors import ModelError, closest
from bayesrun.inference.mcmc.costs import STAN_COMPILE
from bayesrun.inference.mcmc.handwritten import Handwritten, Posed, StanProblem
from bayesrun.inference.mcmc.plan import Plan
from bayesrun.inference.mcmc.rounds import expected_cost
from bayesrun.inference.mcmc.settings import Settings, check_monitor
from bayesrun.inference.mcmc.stan_text import StanText
from bayesrun.inference.mcmc.translation import Translation
from bayesrun.language.spec.statements import Spec

_USUAL_FITS = 1.5  # that share a compile: most models are fitted again, and the program is kept
_IS_INSTALLED = {Target.JAGS: jags.available, Target.STAN: stan.available}
_SETTINGS = {Target.JAGS: jags_settings, Target.STAN: stan.settings}


def pose(model: Spec | StanText, data: Any, seed: int) -> Posed:
    """A model with its data, checked for fitting."""
    if isinstance(model, StanText):
        return StanProblem.pose(model, data)
    problem = Problem.pose(model, data, seed)
    problem.require_observations()
    return problem


class Planner:
    """Makes the plans of one fit, each once and only when it is wanted.

    `engines` are those that the fit may use. `repeats` is the number of fits that will share a
    compiled program. Whatever is wrong with the settings is raised before an engine starts.
    """

    def __init__(self, subject: Posed, settings: Settings, repeats: int = 1) -> None:
        self.subject, self.settings, self.repeats = subject, settings, max(repeats, _USUAL_FITS)
        self._plans: dict[tuple[Target, int, frozenset[str]], Plan] = {}
        self._refusals: dict[Target, ModelError] = {}
        if isinstance(subject, StanProblem):
            check_monitor(settings.monitor or (), subject.text.interface.outputs)
            self._plans[Target.STAN, 0, frozenset()] = Handwritten(subject, settings)
            self.engines, self.reason = [Target.STAN], ""
        else:
            check_monitor(settings.monitor or (), {DEVIANCE.name: DEVIANCE, **subject.layouts})
            self.engines, self.reason = _engines(settings)
        _SETTINGS[self.engines[0]].check_options(settings.options)

    def plan(self, engine: Target, widening: int = 0, weak: Collection[str] = ()) -> Plan:
        if (key := (engine, widening, frozenset(weak))) not in self._plans:
            assert isinstance(self.subject, Problem)
            self._plans[key] = Translation(self.subject, engine, self.settings, *key[1:])
        return self._plans[key]

    def cost(self, plan: Plan) -> float:
        """What a plan that has not been tried is expected to cost."""
        return plan.costs.compile / self.repeats + expected_cost(plan, self.settings)

    def first(self) -> Plan:
        """The plan to try first. Under "auto", `reason` then says why."""
        if len(self.engines) == 1:
            return self.plan(self.engines[0])
        on_jags = self._if_possible(Target.JAGS)
        seconds = self.settings.time_limit or math.inf
        on_stan = self.rival(Target.JAGS, self.cost(on_jags) if on_jags else math.inf, seconds)
        if not on_jags:
            self.reason = "JAGS cannot run this model"
            if Target.STAN in self._refusals or not stan.available():
                raise self._refusals.get(Target.STAN, self._refusals[Target.JAGS])
            return self.plan(Target.STAN)
        if on_stan:
            self.reason = "JAGS would take longer than Stan takes to compile and run"
        elif Target.STAN in self._refusals:
            self.reason = "Stan cannot run this model"
        elif self.cost(on_jags) <= STAN_COMPILE or stan.available():
            self.reason = "JAGS should be done before Stan could be compiled and run"
        else:
            self.reason = "Stan, which may be quicker here, is not installed (`bayesrun setup`)"
        return on_stan or on_jags

    def rival(self, engine: Target, cost: float, seconds: float = math.inf) -> Plan | None:
        """The other engine's plan, if it should cost under `cost` and can start in `seconds`."""
        for other in self.engines:
            least = STAN_COMPILE if other == Target.STAN else 0
            is_too_slow = least / self.repeats >= cost or least >= seconds
            if other == engine or is_too_slow or not _IS_INSTALLED[other]():
                continue
            if (plan := self._if_possible(other)) and self.cost(plan) < cost:
                return plan
        return None

    def _if_possible(self, engine: Target) -> Plan | None:
        if engine in self._refusals:
            return None
        try:
            return self.plan(engine)
        except ModelError as refusal:
            self._refusals[engine] = refusal
            return None

    def choice_note(self, plan: Plan, reason: str = "") -> tuple[str, ...]:
        reason = reason or self.reason
        return (f'backend="auto" chose "{plan.backend}": {reason}.',) if reason else ()


def plan_for(subject: Posed, settings: Settings) -> Plan:
    """The plan that a fit would start with. Under "auto", its last note says why."""
    planner = Planner(subject, settings)
    plan = planner.first()
    plan.notes += planner.choice_note(plan)
    return plan


def _engines(settings: Settings) -> tuple[list[Target], str]:
    """The engines that the settings allow and, if "auto" is left with one, the reason."""
    if settings.backend != "auto":
        return [Target(settings.backend)], ""
    for engine in ENGINES:
        # A misspelt option counts, so that the right engine says how it is spelt.
        if any(closest(str(key), _SETTINGS[engine].OPTIONS) for key in settings.options):
            if engine == Target.STAN and not stan.available():
                raise ModelError(
                    "The options are Stan's, and Stan is not installed.\n"
                    'Run `bayesrun setup`, or use backend="stan", which installs it.'
                )
            return [engine], f"the options are {engine.label}'s"
    if not jags.available() and stan.available():
        return [Target.STAN], "JAGS is not installed"
    return list(ENGINES), ""
