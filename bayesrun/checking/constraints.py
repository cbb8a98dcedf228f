"""The prior probability of a model's constraints, by which its prior must be divided."""

import math

import numpy as np

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.bound import Bound
from bayesrun.analysis.order import in_order
from bayesrun.analysis.terms import Fixed, Read
from bayesrun.analysis.variables import Role, State
from bayesrun.checking.observations import Observations
from bayesrun.checking.reach import Reach, numbered
from bayesrun.errors import ModelError
from bayesrun.numeric.evaluate import compute, draw, total_log_density

_ENOUGH_HITS, _LEAST_HITS = 40_000, 100
_MOST_TRIES, _CELLS_PER_TRY = 2_000_000, 1_000_000


def log_constraint_mass(seen: Observations, rng: np.random.Generator) -> tuple[float, float]:
    """With its standard error. K exchangeable values are in order once in K! times."""
    bound, form = seen.bound, seen.problem.spec.form
    read = {name for block in seen.constraints for name, _ in block.reads}
    ordered = read.intersection(form.ordered if form else ())
    if read == ordered and all(_is_exchangeable(bound, name) for name in ordered):
        variables = (bound.variables[name] for name in ordered)
        return -sum(v.size / v.shape[-1] * math.lgamma(v.shape[-1] + 1) for v in variables), 0.0
    hits, tries = _simulate(bound, seen.constraints, rng)
    if hits < _LEAST_HITS:
        raise ModelError(
            seen.constraints[0].scope.place.explain(
                "The evidence needs the prior probability of this constraint, which held in only "
                f"{hits} of {tries:,} draws from the prior.",
                "Build it into the priors, with T(,) or sort().",
            )
        )
    return math.log(hits / tries), math.sqrt(1 / hits - 1 / tries)


def _is_exchangeable(bound: Bound, name: str) -> bool:
    variable = bound.variables[name]
    block, *others = (block for block in bound.blocks if block.name == name)
    if others or not block.law or block.law.distribution.discrete or block.role != Role.FREE:
        return False
    rows = np.argsort(block.cells).reshape(-1, variable.shape[-1])
    pending = list(block.law.parts)
    while pending:
        match term := pending.pop():
            case Fixed(per_row) | Read(_, per_row):
                if len(per_row) > 1 and (per_row[rows] != per_row[rows[:, :1]]).any():
                    return False
                pending += [pick.index for pick in getattr(term, "picks", ())]
            case _:
                pending += term.args
    return True


def _simulate(bound: Bound, constraints: list[Block], rng: np.random.Generator) -> tuple[int, int]:
    unknown = bound.blocks_with(Role.FREE, Role.DERIVED)
    reach = Reach(bound, numbered(constraints), unknown)
    steps = in_order([block for block in unknown if reach.reached(block.name)[block.cells].any()])
    cells = sum(bound.variables[name].size for name in {step.name for step in steps})
    batch, hits, tries = int(np.clip(_CELLS_PER_TRY // cells, 1, _ENOUGH_HITS)), 0, 0
    while hits < _ENOUGH_HITS and tries < min(_MOST_TRIES, 50 * batch):
        state = State(bound.variables, batch)
        for step in steps:
            if step.law:
                state.assign(step.name, step.cells, draw(step, state, rng))
            else:
                compute(step, state)
        hits += int(np.isfinite(total_log_density(constraints, state)).sum())
        tries += batch
    return hits, tries
