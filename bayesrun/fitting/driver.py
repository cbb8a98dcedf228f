"""A whole fit, from a model and data."""

import time
from dataclasses import replace
from typing import Any

from bayesrun.errors import ModelError
from bayesrun.fitting.fit import Fit, Record
from bayesrun.fitting.handwritten import StanProblem, StanText
from bayesrun.fitting.planning import plan_for
from bayesrun.fitting.sampling import Run
from bayesrun.fitting.settings import Settings
from bayesrun.problem.problem import Problem
from bayesrun.spec.statements import Spec

MAX_WIDENINGS = 6


def pose(model: Spec | StanText, data: Any, seed: int) -> Problem | StanProblem:
    if isinstance(model, StanText):
        return StanProblem.pose(model, data)
    problem = Problem.pose(model, data, seed)
    problem.require_observations()
    return problem


def run_fit(subject: Problem | StanProblem, settings: Settings, progress: bool) -> Fit:
    """The settings have a seed. A fit that did not converge is returned without a warning."""
    began = time.perf_counter()
    plan = plan_for(subject, settings)
    notes = (*subject.notes, *plan.notes)
    for widening in range(MAX_WIDENINGS + 1):
        if widening:
            plan = plan_for(subject, replace(settings, backend=plan.backend), widening)
        run = Run(plan, settings, progress)
        outcome = run.sample()
        if outcome.segment.adequate:
            break
    else:
        raise ModelError(
            "An unbounded count reaches past every window that Stan could sum it over.\n"
            'Use backend="jags", which samples it, or give it a prior with a lighter tail.'
        )
    record = Record(
        backend=plan.backend,
        source=plan.program.source,
        rewrites=plan.rewrites,
        notes=(*notes, *outcome.notes),
        timings=run.timings | {"total": time.perf_counter() - began},
        warmup=outcome.warmup,
        widening=widening,
        diagnosis=outcome.diagnosis,
        checkpoint=outcome.checkpoint,
    )
    return Fit(subject, settings, record, [outcome.segment])
