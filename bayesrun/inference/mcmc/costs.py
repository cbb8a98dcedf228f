"""What a fit is likely to cost, from counts of work, so that no choice depends on the clock.

Costs are in CPU seconds on a typical machine. They are good to a factor of two or three, which is
enough to choose between engines whose costs mostly differ by more than that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import SEVERAL, downstream, downstream_totals
from bayesrun.compiler.analysis.terms import Apply, Fixed, Read, Term
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.targets import Target
from bayesrun.engines.job import Program
from bayesrun.language.catalog import FUNCTIONS

STAN_COMPILE = 2.5  # of a short program
_STAN_LAUNCHES = 0.3  # of its processes, and reading their files
_STAN_PER_CHARACTER = 2e-4
_STAN_PER_GRADIENT, _STAN_PER_OPERATION, _STAN_PER_PARAMETER = 2e-6, 1e-8, 4e-8
_USUAL_STEPS = 9  # gradients in one of Stan's iterations
_JAGS_PER_ITERATION, _JAGS_PER_LINK, _JAGS_PER_NODE = 2e-6, 5e-7, 5e-5
# Unknowns that JAGS draws exactly need fewer looks at each row than its slice sampler takes.
_EXACT_SHARE = 0.2
_FINITE, _NORMAL_FAMILY = ("dbern", "dcat"), ("dnorm", "dgamma", "dexp")
_ALWAYS_EXACT = (*_FINITE, "ddirch", "dwish")
# How many times its shortest run JAGS usually needs, without and with a layer of effects or counts.
_FLAT_SLOWNESS, _LAYERED_SLOWNESS = 1.5, 3.5


@dataclass(frozen=True)
class Costs:
    """`compile` is paid once for a program, and `build` whenever chains are started.

    A `step` is one gradient on Stan, and one sweep over the nodes on JAGS. `steps` for each
    iteration and `slowness`, a multiple of the shortest run, are guesses until there are draws.
    """

    step: float
    steps: float = 1
    compile: float = 0
    build: float = 0
    slowness: float = 1


def costs_of(model: BoundModel, program: Program, engine: Target) -> Costs:
    """For a rewritten model, and the program that was made of it."""
    if engine.uses_gradients:
        operations = sum(_operations(block) for block in model.blocks)
        parameters = sum(block.cells.size for block in model.blocks_with(Role.FREE))
        return stan_costs(program, operations, parameters)
    free = model.blocks_with(Role.FREE)
    gaussian = all(_law(block) in _NORMAL_FAMILY for block in model.blocks_with(Role.OBSERVED))
    exact_laws = (*_ALWAYS_EXACT, *_NORMAL_FAMILY) if gaussian else _ALWAYS_EXACT
    exact = [block for block in free if _law(block) in exact_laws]
    links = _EXACT_SHARE * _links(model, exact) + _links(model, [b for b in free if b not in exact])
    layered = any(b.reads and len(b) > 1 and _law(b) not in _FINITE for b in free)
    return Costs(
        step=float(_JAGS_PER_ITERATION + _JAGS_PER_LINK * links),
        build=_JAGS_PER_NODE * sum(map(len, model.blocks)),
        slowness=_LAYERED_SLOWNESS if layered else _FLAT_SLOWNESS,
    )


def stan_costs(program: Program, operations: float, parameters: int) -> Costs:
    step = _STAN_PER_GRADIENT + _STAN_PER_OPERATION * operations + _STAN_PER_PARAMETER * parameters
    compiling = STAN_COMPILE + _STAN_PER_CHARACTER * len(program.source)
    return Costs(step, _USUAL_STEPS, compiling, _STAN_LAUNCHES)


def _links(model: BoundModel, unknowns: Sequence[Block]) -> float:
    """The densities that JAGS looks at in a sweep: each unknown's own, and all that rest on it."""
    paths, sources = downstream_totals(model, unknowns), downstream(model, unknowns)
    links = sum(map(len, unknowns))
    for block in model.blocks_with(Role.FREE, Role.OBSERVED):
        count = paths.read_by(block)
        links += np.where(sources.read_by(block) == SEVERAL, count, count.clip(max=1)).sum()
    return links


def _law(block: Block) -> str:
    return block.law.distribution.name if block.law else ""


def _operations(block: Block) -> float:
    """The scalar operations in one evaluation of a block."""
    own = 0.0
    if block.law:
        matrices = [t for t in block.terms if len(t.shape) == 2 and not isinstance(t, Fixed)]
        own = 2 + sum(_factorising(matrix) for matrix in matrices) / len(block)
    return len(block) * (own + sum(map(_term_operations, block.terms)))


def _term_operations(term: Term) -> float:
    if not isinstance(term, Apply):
        shared = isinstance(term, Read) and term.cells.size == 1
        return 0 if shared else math.prod(term.shape) * (0.1 if isinstance(term, Fixed) else 0.3)
    own, args = float(math.prod(term.shape)), term.args
    if _is_call(term, "+", "-", "*"):
        own *= 0.5
    elif _is_call(term, "gaussian_log_integral", "gaussian_transport"):
        *args, _, entries, starts, _ = term.args  # type: ignore[assignment]
        assert isinstance(starts, Fixed)  # of the columns of a sparse Cholesky factor
        own += 0.3 * (entries.shape[0] + (np.diff(starts.value[0]) ** 2).sum() / 2)
    elif _is_call(term, "cholesky", "inverse", "logdet"):
        own += _factorising(args[0])
    return own + sum(map(_term_operations, args))


def _is_call(term: Apply, *names: str) -> bool:
    return any(name in FUNCTIONS and FUNCTIONS[name].evaluate is term.compute for name in names)


def _factorising(matrix: Term) -> float:
    return math.prod(matrix.shape) ** 1.5 / 15
