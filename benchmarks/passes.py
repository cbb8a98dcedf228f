"""What each optional pass gains: `passes.py [NAME...]` turns them off one at a time.

A gain is the least effective draws per CPU second with everything on, over those without the one
pass, on the same engine. Planning, warm-up and retries count, and compiling does not. Parts of
passes and of the Stan generator that have a file or a function to themselves are scored too.
"""

import sys
import warnings
from collections import deque
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
from contender import cpu_seconds, least_ess
from pass_cases import PASS_CASES

import bayesrun as br
from bayesrun.compiler.codegen import render
from bayesrun.compiler.passes import pipeline
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.marginalize import conjugate
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import Target
from bayesrun.inference.mcmc import translation
from bayesrun.model import spec_of

TIME_LIMIT = 12  # seconds for each fit, so that a model that needs a pass does not run for hours
ENOUGH_SECONDS, MOST_SEEDS = 1.5, 4

# For each pass or part, the cases that it is for and their engines.
TRIALS = {
    "fold_signs": "signed_spread:stan",
    "order_sorted_priors": "ordinal:jags ordinal:stan",
    "thin_counts": "calibrated_counts:jags calibrated_counts:stan",
    "rewrite_large_processes": "smooth_curve:stan",
    "integrate_gaussians": "crossed:stan varying_slopes:stan",
    "integrate_out_layers": "touch:jags touch:stan",
    "gamma under Poisson": "hospital_rates:jags hospital_rates:stan",
    "Dirichlet under multinomial": "diets:jags diets:stan",
    "normal under normal": "classrooms:jags classrooms:stan meta_analysis:jags meta_analysis:stan",
    "integrate_out_effects": "capture:stan",
    "non_centre_weak_effects": "similar_trials:jags",
    "tame_vague_gammas": "vague_precision:jags touch:stan",
    "discretise_thresholds": "step_change:stan",
    "whiten_before_sums": "occupancy:stan site_effects:stan",
    "integrate_out_survival": "follow_up:jags",
    "reduce_m_arrays": "recaptures:jags recaptures:stan",
    "reduce_normal_rows": "regression:jags regression:stan",
    "merge_rows": "factorial_trial:jags factorial_trial:stan",
    "canonicalize": "written_link:stan",
    "whiten_gaussians": "clinics:stan",
    "rotate_coefficients": "calendar_trend:jags calendar_trend:stan calendar_trend_own_warmup:stan",
    "drop_zero_weights": "smooth_counts:jags",
    "mixtures": "lengths:stan",
    "chebyshev": "lengths:stan",
    "polynomial": "repeated_counts:stan",
    "totals": "open_population:stan",
    "matrix products": "open_population:stan",
    "softmax": "choices:stan",
    "powers": "widening_spread:stan",
    "recursion": "garch:stan",
    "glm": "logistic:stan",
    "formulas": "two_curves:stan",
    "stacked vectors": "three_measures:stan",
}

_DISCRETE, _STAN = "passes.marginalize.discrete", "codegen.stan"
# For each part, a name under `bayesrun.compiler` and what to put there to turn it off.
_STAND_INS: dict[str, tuple[str, Any]] = {
    "mixtures": (f"{_DISCRETE}.summing.mixture_sum", lambda *_: None),
    "chebyshev": (f"{_DISCRETE}.chebyshev._POINTS", ()),
    "polynomial": (f"{_DISCRETE}.potentials.expanded", lambda *_: []),
    "totals": (f"{_DISCRETE}.summing.with_sums_as_unknowns", lambda model: model),
    "matrix products": (f"{_DISCRETE}.elimination._WIDE", np.inf),
    "softmax": (f"{_STAN}.softmax.LogWeights.applied", lambda _, term: term),
    "powers": (f"{_STAN}.densities.simplified", lambda expr, _: expr),
    "recursion": (f"{_STAN}.recursion._linear", lambda _: None),
    "glm": (f"{_STAN}.vectorised._design", lambda *_: None),
    "formulas": (f"{_STAN}.columns.written_out", lambda *_: None),
    "stacked vectors": (f"{_STAN}.vectorised._stacked", lambda *_: None),
}


def without(name: str | None) -> AbstractContextManager[Any]:
    if name is None:
        return nullcontext()
    if name in _STAND_INS:
        place, stand_in = _STAND_INS[name]
        return patch(f"bayesrun.compiler.{place}", stand_in)
    pairs = {law: pair for law, pair in conjugate._PAIRS.items() if pair.words != name}
    if len(pairs) < len(conjugate._PAIRS):
        return patch.object(conjugate, "_PAIRS", pairs)
    others = [step for step in pipeline.PASSES if not step.name.endswith(f":{name}")]
    return patch.object(pipeline, "PASSES", others)


@cache
def rate(case: str, engine: str, off: str | None = None) -> tuple[float, bool]:
    """Effective draws per CPU second, and whether every fit converged."""
    text, simulate, scored, warmup = PASS_CASES[case]
    model, data = br.Model.from_jags(text), simulate()
    seconds, effective, converged = 0.0, 0.0, True
    run = partial(model.fit, data, backend=engine, progress=False)
    with without(off), patch.object(translation, "_recent", deque(maxlen=0)):
        try:
            run(draws=4, warmup=4, seed=0)  # to compile
            for seed in range(1, 1 + MOST_SEEDS):
                began = cpu_seconds()
                fit = run(seed=seed, warmup=warmup, time_limit=TIME_LIMIT)
                arrays = [np.asarray(fit[name]) for name in scored]
                seconds += cpu_seconds() - began
                table = np.concatenate([a.reshape(*a.shape[:2], -1) for a in arrays], axis=2)
                effective += least_ess(np.moveaxis(table[..., table.std((0, 1)) > 0], 2, 0))
                converged &= bool(fit.converged)
                if seconds > ENOUGH_SECONDS:
                    break
        except br.BayesrunError:
            return 0.0, False
    return effective / seconds, converged


def changes_the_program(name: str, case: str, engine: str) -> bool:
    model = br.Model.from_jags(PASS_CASES[case].bugs)
    problem, programs = Problem.pose(spec_of(model), PASS_CASES[case].data()), []
    for off in None, name:
        with without(off), suppress(br.ModelError):
            rewritten = pipeline.rewrite(problem.bound, Context(Target(engine)))
            program = render(rewritten.model, Target(engine)).program
            programs.append((program.source, [np.shape(each) for each in program.data.values()]))
    return programs != programs[:1] * 2


def gain(name: str, case: str, engine: str) -> str:
    if not changes_the_program(name, case, engine):
        return "changes nothing"
    (best, converged), (plain, converged_without) = rate(case, engine), rate(case, engine, name)
    if not plain:
        return "no answer without it"
    remark = "" if converged_without else ", unconverged without it"
    return f"{best / plain:.1f}x{remark}" + ("" if converged else ", unconverged with it")


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore", br.ConvergenceWarning)
    for name in names:
        for trial in TRIALS[name].split():  # so a pass that has no trial is an error
            case, engine = trial.split(":")
            print(f"| {name} | {case} | {engine} | {gain(name, case, engine)} |", flush=True)


if __name__ == "__main__":
    optional = [step.name.partition(":")[2] for step in pipeline.PASSES if not step.required]
    main(sys.argv[1:] or list(dict.fromkeys([*optional, *TRIALS])))
