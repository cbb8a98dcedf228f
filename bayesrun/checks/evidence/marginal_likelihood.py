"""The marginal likelihood: the probability of the data under a model, before they were seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.evidence.bridge import bridge
from bayesrun.checks.states import flat, free_values, unconverged
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.checks import refuse_improper
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.ancestral import log_constraint_mass
from bayesrun.compiler.numeric.completion import Stream
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.numeric.space import ParameterSpace
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.lowering.censoring import lower_censoring
from bayesrun.compiler.passes.lowering.partial_rows import augment_partial_rows
from bayesrun.compiler.passes.marginalize.discrete.change_points import sum_out_change_point
from bayesrun.compiler.passes.marginalize.discrete.groups import is_discrete_unknown
from bayesrun.compiler.passes.marginalize.discrete.summing import sum_out_discrete
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.symmetry import find_labellings
from bayesrun.compiler.targets import Target
from bayesrun.errors import ModelError
from bayesrun.results.display import Display, Displayed, warning_lines
from bayesrun.results.draws import Draws
from bayesrun.results.mixing import scale_reduction, split_chains

MOST_PARAMETERS = 2000
LEAST_DRAWS = 200
_MOST_LOST = 0.01  # share of the draws
_WORST_RHAT = 1.1
_ROUGH_ERROR, _WORST_ERROR = 0.1, 0.3  # past these, the error itself is underestimated
_MOST_WIDENINGS = 8


@dataclass(frozen=True, repr=False)
class Evidence(Displayed):
    """The result of `Fit.log_evidence`.

    Attributes:
        value: The log marginal likelihood. `float(evidence)` gives it too.
        error: Its Monte Carlo standard error.
        method: "bridge sampling", or "enumeration" if it is exact.
        warnings: Reasons to doubt it.
    """

    value: float
    error: float
    method: str
    warnings: list[str] = field(default_factory=list)

    def __float__(self) -> float:
        return self.value

    def _display(self) -> Display:
        error = f" (Monte Carlo error {self.error:.2g})" if self.error else ""
        heading = f"Log evidence {self.value:.3f}{error}, by {self.method}"
        return Display(heading, remarks=warning_lines(self.warnings))


def log_evidence(problem: Problem, draws: Draws, seed: int) -> Evidence:
    """Sum out the discrete unknowns, and integrate over the rest by bridge sampling."""
    refuse_improper(problem.bound.blocks_with(Role.FREE))
    seen, rng = problem.observations, np.random.default_rng([seed, Stream.EVIDENCE])
    unclear = seen.warnings
    with np.errstate(all="ignore"):
        model = _continuous(problem.bound, draws)
        if model.names_with(Role.FREE):
            value, error = _by_bridge(problem, model, draws, rng)
            method, doubts = "bridge sampling", unconverged(draws)
        else:
            value, error, method, doubts = float(log_density(model, {})[0]), 0.0, "enumeration", []
        mass, mass_error = log_constraint_mass(problem.bound, seen.constraints, rng)
    if error > _ROUGH_ERROR:
        doubts.append("The estimate is rough, and its error may be understated. Draw more.")
    return Evidence(value - mass, math.hypot(error, mass_error), method, doubts + unclear)


def _cannot(reason: str, cure: str) -> ModelError:
    return ModelError(f"The evidence cannot be estimated: {reason}.\n{cure}")


def _continuous(bound: BoundModel, draws: Draws) -> BoundModel:
    """A model with the same evidence, without censored values or discrete unknowns."""
    try:
        model = _summed(_uncensored(prune(bound)), draws)
    except ModelError as error:
        reason = str(error).splitlines()[0]
        raise _cannot(
            "it needs the unknowns to be continuous, as Stan does", f"{reason}\nCompare by loo()."
        ) from None
    for block in model.blocks_with(Role.FREE, Role.OBSERVED):
        stepped = block.role == Role.FREE and is_discrete_unknown(block)
        if stepped or (block.law and block.law.distribution.name in ("dsum", "sum")):
            raise _cannot(f"{block.name} ties the unknowns down exactly", "Compare by loo().")
    return model


def _uncensored(model: BoundModel) -> BoundModel:
    """The model with censored values integrated out, unless that adds parameters."""
    stage = lower_censoring(model, Context(Target.NUMPY, optimize=False))
    if stage and set(stage.model.names_with(Role.FREE)) <= set(model.names_with(Role.FREE)):
        return prune(stage.model)
    return model


def _summed(model: BoundModel, draws: Draws) -> BoundModel:
    discrete = any(map(is_discrete_unknown, model.blocks_with(Role.FREE)))
    if discrete and (filled := augment_partial_rows(model, Context(Target.NUMPY))):
        model = prune(filled.model)
    for widening in range(_MOST_WIDENINGS):
        context = Context(Target.NUMPY, widening=widening)
        stage = sum_out_change_point(model, context) or sum_out_discrete(model, context)
        if stage is None:
            return model
        if stage.adequate is None or stage.adequate(partial(flat, draws)):
            return prune(stage.model)
    raise ModelError("An unbounded count reaches past every window that it could be summed over.")


def _by_bridge(
    problem: Problem, model: BoundModel, draws: Draws, rng: np.random.Generator
) -> tuple[float, float]:
    space, values = ParameterSpace(model), free_values(model, draws)
    _check_sizes(space.size, draws)
    density = partial(log_density, model)
    for labelling in find_labellings(problem, model, values):
        density, values = partial(labelling.summed, density), labelling.folded(values)

    def target(points: Array) -> Array:
        parameters, jacobian = space.values(points)
        total = density(parameters) + jacobian
        return np.where(np.isfinite(total), total, -np.inf)

    points, lost = space.points(values)
    kept = _kept(lost).reshape(draws.chains, draws.draws)
    points = points.reshape(*kept.shape, -1)
    _check_mixing(np.where(kept[..., None], points, np.median(points[kept], axis=0)))
    value, error = bridge(target, points, kept, rng)
    if not error <= _WORST_ERROR:
        raise _cannot(
            f"for so few draws, the posterior of these {space.size:,} parameters is too far from "
            "a normal distribution",
            f"Draw more, as in fit.extend({9 * draws.draws}), or compare by loo().",
        )
    return value, error


def _check_sizes(parameters: int, draws: Draws) -> None:
    if parameters > MOST_PARAMETERS:
        reason = f"the model has {parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}"
        raise _cannot(reason, "Compare by loo().")
    if draws.chains * draws.draws < LEAST_DRAWS or draws.draws < 20:
        raise _cannot("there are too few draws", "Use draws=1000 or more.")


def _kept(lost: Mapping[str, Array]) -> Array:
    kept = ~np.any(list(lost.values()), axis=0)
    if kept.mean() < 1 - _MOST_LOST:
        name = max(lost, key=lambda name: lost[name].sum())
        raise _cannot(
            f"{lost[name].mean():.1%} of the draws of {name} are closer to a bound than floating "
            "point can tell",
            "Give it a less vague prior, such as dgamma(1, 0.1) for dgamma(0.001, 0.001). The "
            "evidence depends on the prior's width in any case.",
        )
    return kept


def _check_mixing(points: Array) -> None:
    worst = scale_reduction(split_chains(np.moveaxis(points, -1, 0))).max()
    if not worst <= _WORST_RHAT:
        raise _cannot(
            f"the chains disagree or are stuck (R-hat {worst:.2f})",
            "Get the fit to converge first.",
        )
