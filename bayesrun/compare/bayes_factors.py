"""Bayes factors: between two fits, or for one value of a parameter."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logsumexp

from bayesrun.arrays import Array
from bayesrun.checks.criteria.comparing import require_same_values
from bayesrun.checks.derive import ModelDraws
from bayesrun.checks.evidence.marginal_likelihood import log_evidence
from bayesrun.checks.evidence.point_density import log_density_at_point, log_share
from bayesrun.checks.states import free_values, unconverged
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.checks import refuse_improper
from bayesrun.compiler.analysis.dependence import upstream
from bayesrun.compiler.analysis.laws import LawValues
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.ancestral import draw_prior
from bayesrun.compiler.numeric.evaluate import derive_needed, row_log_density, start_state, states
from bayesrun.errors import ModelError
from bayesrun.fit import Fit, Posterior
from bayesrun.options import check_fit
from bayesrun.results.cells import find_element
from bayesrun.results.display import Display, Displayed, warning_lines
from bayesrun.results.draws import Draws
from bayesrun.results.layout import Layout

_SIDES = ("the first model", "the second model")
_PRIOR_DRAWS, _PRIOR_VALUES = 100_000, 20_000_000
_TRIED_DRAWS = 50
_TAIL_DRAWS, _HEAVY_TAIL = 100, 0.6  # a Pareto shape of 1/2 or more leaves a mean with no variance
_SHAPE_POINTS = 100
_ATOM = 0.001  # a value that this share of prior draws hit exactly has a mass of its own

type Estimate = tuple[float, float]  # with its standard error


@dataclass(frozen=True, repr=False)
class BayesFactor(Displayed):
    """The result of `bayes_factor` or `savage_dickey`.

    Attributes:
        log: The natural logarithm of the Bayes factor.
        error: The Monte Carlo standard error of `log`.
        first: The hypothesis that a value above 1 favours.
        second: The other one.
        warnings: Reasons to doubt it.
    """

    log: float
    error: float
    first: str
    second: str
    warnings: list[str] = field(default_factory=list)

    @property
    def value(self) -> float:
        """How many times likelier the data are under `first` than under `second`."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    def __float__(self) -> float:
        return self.value

    def _display(self) -> Display:
        better, worse = (self.first, self.second)[:: 1 if self.log >= 0 else -1]
        size = abs(self.log)
        times = f"{math.exp(size):.3g}" if size < 700 else f"10^{size / math.log(10):.0f}"
        verdict = f"{times} times as likely under {better} as" if size < math.inf else "impossible"
        figures = f"log {self.log:.3f}, Monte Carlo error {self.error:.2g}"
        return Display(
            f"Bayes factor {self.value:.3g} ({figures})",
            remarks=[f"The data are {verdict} under {worse}.", *warning_lines(self.warnings)],
        )


def bayes_factor(a: Fit, b: Fit) -> BayesFactor:
    """The evidence of one model over that of another. Above 1, the data favour `a`.

    Args:
        a: A fit. Every prior must be proper.
        b: A fit of another model to the same data.

    Example:
        br.bayes_factor(with_slope.fit(data), without_slope.fit(data)).value
    """
    fits = dict(zip(_SIDES, (a, b), strict=True))
    for fit in (a, b):
        check_fit("bayes_factor", fit, Fit)
    require_same_values({name: fit.problem for name, fit in fits.items()})
    # Fits often share a seed, and their errors add only if the proposals are independent.
    first, second = (log_evidence(f.problem, f, f.seed + n) for n, f in enumerate(fits.values()))
    warnings = [
        f"In {name}: {warning}"
        for name, evidence in zip(fits, (first, second), strict=True)
        for warning in evidence.warnings
    ]
    error = math.hypot(first.error, second.error)
    return BayesFactor(first.value - second.value, error, *_SIDES, warnings)


def savage_dickey(fit: Posterior, name: str, value: float = 0.0) -> BayesFactor:
    """The Bayes factor for `name = value` against the fitted model. Above 1 favours the value.

    It is the posterior density of `name` at `value`, over the prior's.

    Args:
        fit: A fit, or the result of `quap`.
        name: A single parameter, an element such as `"a[1]"`, or a derived variable.
        value: The value under the null hypothesis, which may be a bound.

    Example:
        br.savage_dickey(fit, "slope", 0).value
    """
    check_fit("savage_dickey", fit, Posterior)
    if (shape := fit[name].shape[2:]) != ():
        first = ",".join("1" * len(shape))
        raise ModelError(f"{name} has several elements.\nName one, such as {name}[{first}].")
    refuse_improper(fit.problem.bound.blocks_with(Role.FREE))
    layout, _ = _locate(fit, name)
    cure = f"Fit the model with {name} fixed, and use bayes_factor."
    if not (isinstance(value, int | float | np.number) and layout.lower <= value <= layout.upper):
        raise ModelError(
            f"{name} cannot be {value!r}.\nGive a number from {layout.lower:g} to {layout.upper:g}."
        )

    with np.errstate(all="ignore"):
        before, after = _heights(fit, name, value)
    if math.isinf(before[0]):
        size = "zero" if before[0] < 0 else "infinite, or nearly so"
        raise ModelError(f"The prior density of {name} at {value:g} is {size}.\n{cure}")
    if after[0] == math.inf:
        raise ModelError(f"The posterior density of {name} has a spike at {value:g}.\n{cure}")
    for which, (found, _) in (("prior", before), ("posterior", after)):
        if math.isnan(found):
            raise ModelError(
                f"Too few {which} draws of {name} come near {value:g} to tell the density there.\n"
                f"{cure} More draws may also do."
            )
    error, sides = math.hypot(before[1], after[1]), (f"{name} = {value:g}", "the fitted model")
    return BayesFactor(after[0] - before[0], error, *sides, warnings=unconverged(fit))


def _heights(fit: Posterior, name: str, value: float) -> tuple[Estimate, Estimate]:
    """The log prior and the log posterior at the value: both masses, or both densities."""
    layout, place = _locate(fit, name)
    block, ends = _own_row(fit, layout.name, place), (layout.lower, layout.upper)
    if block is None:
        prior = _prior(fit)[name]
        if layout.discrete or (prior == value).mean() > _ATOM:
            return log_share(prior == value), log_share(fit[name] == value)
        return log_density_at_point(prior, value, *ends), log_density_at_point(
            fit[name], value, *ends
        )
    assert block.law
    law = _parents_drawn(fit, block)
    before = _mean_density(law.log_density(np.full((1, 1), float(value)))[:, 0])
    if not math.isfinite(before[0]) or _is_ruled_out(fit, block, value):
        return before, (-math.inf, 0.0)
    if block.law.distribution.discrete:
        return before, log_share(fit[name] == value)
    return before, log_density_at_point(
        fit[name], value, *ends, _prior_shape(law, fit[name], value)
    )


def _locate(fit: Posterior, name: str) -> tuple[Layout, int]:
    if name in fit.layouts:
        return fit.layouts[name], 0
    cell = find_element(fit.layouts, name)
    return cell.layout, int(cell.flat[0])


def _prior(fit: Posterior) -> Draws:
    bound, layouts, seen = fit.problem.bound, fit.problem.layouts, fit.problem.observations
    if seen.priors:
        problem = "Part of the prior is a zeros or ones trick, which cannot be drawn from."
        raise ModelError(seen.priors[0].scope.place.explain(problem, "Use a named distribution."))
    cells = sum(block.cells.size for block in bound.blocks_with(Role.FREE, Role.DERIVED))
    count = int(np.clip(_PRIOR_VALUES // max(cells, 1), 4000, _PRIOR_DRAWS))
    sample = draw_prior(bound, [block.name for block in seen.constraints], count, fit.seed)

    def fetch(name: str) -> Array:
        return sample(name).reshape(1, count, *layouts[name].shape)

    return ModelDraws(layouts, (), fetch, 1, count, bound.variables).derive_like(fit)


def _own_row(fit: Posterior, name: str, cell: int) -> Block | None:
    """The parameter's `~`, if it is a scalar one that no constraint reshapes."""
    bound, seen = fit.problem.bound, fit.problem.observations
    own = [b for b in bound.blocks_with(Role.FREE) if b.name == name and (b.cells == cell).any()]
    if not own or own[0].cells.ndim > 1:
        return None
    shaping = [*seen.constraints, *seen.priors]
    reach = upstream(bound, shaping, bound.blocks_with(Role.FREE, Role.DERIVED) if shaping else [])
    return None if reach.reached(name)[cell] else own[0].take(np.flatnonzero(own[0].cells == cell))


def _parents_drawn(fit: Posterior, block: Block) -> LawValues:
    """The parameter's own law, under each draw from the prior of its parents if it has any."""
    assert block.law
    if not block.reads:
        return block.law.evaluate(State({}))
    bound, drawn, terms = fit.problem.bound, _prior(fit), block.law.parts
    parts = [
        [np.broadcast_to(term.evaluate(state), (state.draws, 1, *term.shape)) for term in terms]
        for _, state in states(bound, free_values(bound, drawn), drawn.chains * drawn.draws)
    ]
    return block.law.with_values([np.concatenate(own) for own in zip(*parts, strict=True)])


def _mean_density(logs: Array) -> Estimate:
    """The log of a mean of densities, with its error. It is infinite if their tail is heavy."""
    mean = float(logsumexp(logs)) - math.log(len(logs))
    top = np.sort(logs)[-_TAIL_DRAWS:]
    if math.isfinite(top[0]) and (top - top[0]).mean() > _HEAVY_TAIL:  # Hill's estimate
        return math.inf, 0.0
    return mean, float(np.exp(logs - mean).std() / math.sqrt(len(logs)))


def _prior_shape(prior: LawValues, draws: Array, value: float) -> Array:
    """The log prior density at each draw, less that at the value."""
    if len(prior.args[0]) == 1:
        return prior.log_density(draws) - prior.log_density(np.full((1, 1), float(value)))
    points = np.unique([value, *np.quantile(draws, np.linspace(0, 1, _SHAPE_POINTS))])
    logs = np.concatenate(
        [logsumexp(prior.log_density(p[None]), 0) for p in np.array_split(points, 8)]
    )
    logs = np.maximum(logs, logs[points == value] - 30)
    return np.interp(draws, points, logs - logs[points == value])


def _is_ruled_out(fit: Posterior, block: Block, value: float) -> bool:
    """Whether some observation is impossible at the value, as a success is when theta = 0."""
    bound, count = fit.problem.bound, min(_TRIED_DRAWS, fit.draws)
    rows = np.linspace(0, fit.chains * fit.draws - 1, count).astype(int)
    state = start_state(bound, {n: own[rows] for n, own in free_values(bound, fit).items()}, count)
    state.assign(block.name, block.cells, np.array(value))
    derive_needed(bound, state)
    return any(
        (each.law.evaluate(state).valid & np.isneginf(row_log_density(each, state))).all(0).any()
        for each in bound.blocks_with(Role.OBSERVED)
        if each.law and not each.law.distribution.observable
    )
