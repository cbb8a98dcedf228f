"""The log density of each observation or group of observations, draw by draw."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.criteria.effects import Effects, own_effects
from bayesrun.checks.criteria.grouping import (
    OutcomeNames,
    Units,
    chosen_outcomes,
    grouped,
    units_of,
)
from bayesrun.checks.criteria.latent_sums import UnitDensities, owners
from bayesrun.checks.states import free_values, unconverged
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import check_result_size
from bayesrun.compiler.numeric.evaluate import (
    CELLS_PER_STEP,
    CHUNK_CELLS,
    derive_needed,
    start_state,
)
from bayesrun.compiler.passes.marginalize.discrete.groups import is_discrete_unknown
from bayesrun.compiler.passes.marginalize.discrete.recovery import spaced
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError
from bayesrun.inputs.labels import listed
from bayesrun.inputs.sources import as_entry
from bayesrun.results.cells import names_of
from bayesrun.results.draws import Draws

LOG_LIK = "log_lik"  # what Stan's users call the pointwise log likelihood

_WORK = 80_000_000  # densities, past which draws are thinned
_ENOUGH_DRAWS = 500
_WORST_ERROR = 0.5  # in a unit's log density, past which an integral is given up


@dataclass(frozen=True, eq=False)
class Pointwise:
    """`values` are log densities, as (unit, chain, draw). `notes` say what a unit is."""

    units: Units
    values: Array
    notes: list[str]
    warnings: list[str]


class Likelihood:
    """The density of each unit given the parameters, whose draws are `values`.

    Discrete unknowns are summed out. So are a group's own continuous ones, by quadrature, if the
    units are groups. With `private`, an unknown that two units share is left as a parameter.
    """

    def __init__(
        self, problem: Problem, values: Mapping[str, Array], units: Units, *, private: bool = False
    ) -> None:
        self.seen, self.bound, self.units = problem.observations, problem.bound, units
        self.warnings = self.seen.warnings
        parts = zip(self.seen.parts, self.seen.numbers, strict=True)
        rows = {part.block: units.of[numbers] for part, numbers in parts}
        with np.errstate(all="ignore"):
            own = owners(self.seen, rows) if private or units.by else None
            priors = own_effects(self.seen, own) if own and units.by else {}
            self.effects = Effects(self.bound, priors, len(units), values)
            is_integrated = bool(priors) and self.effects.locate()
            if is_integrated:
                self.densities = UnitDensities(self.seen, rows | priors, len(units), values, own)
                error = self.effects.refine(self.densities, int((units.of >= 0).sum()))
                if (is_integrated := error < _WORST_ERROR) and error:
                    self.warnings.append(
                        f"The integral over {listed(dict.fromkeys(b.name for b in priors))} is "
                        f"rough, so a unit's score may be off by about {error:.1g}."
                    )
            if not is_integrated:
                self.effects = Effects(self.bound, {}, len(units), values)
                own = own if private else None
                self.densities = UnitDensities(self.seen, rows, len(units), values, own)
        self.cost = max(1, self.densities.cost * self.effects.evaluations)
        self._refuse_indicators()
        left = dict.fromkeys(block.name for block in priors if not is_integrated)
        if names := [*self.densities.unsummed, *left]:
            self.warnings.append(
                f"{listed(names)} could not be summed or integrated out, so the score is "
                "conditional on the draws, and may be too high. kfold() does not need the sum."
            )

    @property
    def summed(self) -> list[Block]:
        """The rows of the discrete unknowns that are summed out."""
        return [b for each in self.densities.sums for b in each.plan.buckets.unknowns.blocks]

    @property
    def notes(self) -> list[str]:
        """What one unit is, unless it is plainly one observation."""
        sums = self.densities.sums
        names = {block.name for block in (*self.summed, *self.effects.priors)}
        out = f", with {listed(sorted(names))} integrated out" if names else ""
        unit = (
            f"all the observations of one {self.units.by}" if self.units.by else "one observation"
        )
        given = ", given the others that share these" * any(s.passes.any() for s in sums)
        return [f"A unit is {unit}{out}{given}."] if out or self.units.by else []

    def at(self, values: Mapping[str, Array], count: int) -> Array:
        """The log densities at `count` values of the parameters, as (unit, count)."""
        bound, result = self.bound, np.empty((len(self.units), count))
        steps = len(bound.needed_derived) + sum(
            len(s.plan.circuit.steps) for s in self.densities.sums
        )
        cells = max(self.densities.cost, sum(block.cells.size for block in bound.blocks))
        cells = max(cells, len(self.units) * self.effects.evaluations // 20)
        size = max(1, max(CHUNK_CELLS // 4, CELLS_PER_STEP * steps) // cells)
        with np.errstate(all="ignore"):
            for start in range(0, count, size):
                part = {name: own[start : start + size] for name, own in values.items()}
                state = derive_needed(bound, start_state(bound, part, min(size, count - start)))
                result[:, start : start + size] = self.effects.integral(self.densities, state).T
        return result

    def over(self, draws: Draws, *, thin: bool = True) -> Array:
        """The log densities at the draws, as (unit, chain, draw), thinned if they are costly."""
        total = draws.chains * draws.draws
        is_plain = not (self.densities.sums or self.effects.priors)
        step = (
            1 if is_plain or not thin else max(1, total // max(_ENOUGH_DRAWS, _WORK // self.cost))
        )
        kept = np.arange(total).reshape(draws.chains, -1)[:, ::step]
        check_result_size("the log likelihood", kept.size, len(self.units))
        values = free_values(self.bound, draws)
        if step > 1:
            values = {name: own[kept.ravel()] for name, own in values.items()}
        return self.at(values, kept.size).reshape(-1, *kept.shape)

    def pointwise(self, draws: Draws) -> Pointwise:
        """The densities at the draws, with all that should be said about them."""
        warnings = unconverged(draws) + self.warnings
        return Pointwise(self.units, self.over(draws), self.notes, warnings)

    def _refuse_indicators(self) -> None:
        """Refuse an observed function of unsummed unknowns: its density would always be 1."""
        for block, _, _ in self.densities.plain:
            if any(block.statement is each.statement for each in self.seen.functions):
                fault = f"The probability of {block.name} is an integral that bayesrun cannot do."
                cure = (
                    "Give the hidden value a distribution of its own, as in "
                    "t[i] ~ dlnorm(...) and c[i] ~ dinterval(t[i], limit[i])."
                )
                raise ModelError(block.scope.place.explain(fault, cure))


def without_implied_states(problem: Problem, draws: Draws) -> Problem:
    """The problem without the given values of a latent state, if the other data imply them.

    Ecologists often give `z = 1` where an animal was seen. That tells the fit nothing, but would
    give away each observation that is left out.
    """
    bound = problem.bound
    read = {name for block in bound.blocks if block.needed for name, _ in block.reads}
    latent = {block.name for block in problem.observations.latent if is_discrete_unknown(block)}
    for name in sorted(latent & read & {*problem.observations.names}):
        given = problem.bound.variables[name].has(Role.OBSERVED).reshape(bound.data[name].shape)
        data = {**problem.bound.data, name: np.where(given, np.nan, bound.data[name])}
        other = replace(problem, bound=bind(bound.spec, data))
        if len(other.observations) and np.allclose(_total(problem, draws), _total(other, draws)):
            problem = other
    return problem


def _total(problem: Problem, draws: Draws) -> Array:
    """The log density of all the data at a few draws, or NaN if a sum is out of reach."""
    everything = Units("", np.zeros(len(problem.observations), np.intp), [""], [""])
    values = free_values(problem.bound, draws)
    likelihood = Likelihood(problem, values, everything, private=True)
    total = likelihood.at(*spaced(values, 2))
    return total * np.nan if likelihood.densities.unsummed else total


def pointwise(
    problem: Problem, draws: Draws, by: Any = None, outcome: OutcomeNames = None
) -> Pointwise:
    """The log density of each unit at each draw, for the `by` and `outcome` of `Fit.loo`."""
    units = units_of(problem, by, outcome)
    return Likelihood(problem, free_values(problem.bound, draws), units).pointwise(draws)


def log_likelihood(problem: Problem, draws: Draws) -> Draws:
    """Each observation's log density, in a variable per outcome, with NaN in other cells."""
    units, layouts = units_of(problem), problem.observations.layouts
    values = Likelihood(problem, free_values(problem.bound, draws), units).over(draws, thin=False)
    ends = dict(zip(layouts, np.cumsum([one.shown.sum() for one in layouts.values()]), strict=True))

    def fetch(name: str) -> Array:
        shown = layouts[name].shown
        own = np.moveaxis(values[ends[name] - shown.sum() : ends[name]], 0, -1)
        if not shown.all():
            check_result_size(name, draws.chains * draws.draws, shown.size)
            own, given = np.full((draws.chains, draws.draws, shown.size), np.nan), own
            own[..., shown.ravel()] = given
        return own.reshape(draws.chains, draws.draws, *shown.shape)

    result = Draws(layouts, list(layouts), fetch, draws.chains, draws.draws)
    result.arviz_group = "log_likelihood"
    return result


def stan_log_likelihood(draws: Draws, outcome: OutcomeNames = None) -> Draws:
    """What a hand-written Stan program computes as `log_lik`, or under the names in `outcome`."""
    if outcome is None and LOG_LIK not in draws.layouts:
        raise ModelError(
            f"A hand-written Stan program is scored by its {LOG_LIK}, and this one has none.\n"
            f"Add `vector[N] {LOG_LIK};` to generated quantities, with each observation's log "
            "density, or name the variable that holds those with outcome=."
        )
    names = chosen_outcomes(outcome or LOG_LIK, list(draws.layouts))
    layouts = {name: draws.layouts[name] for name in names}
    result = Draws(layouts, names, draws.__getitem__, draws.chains, draws.draws)
    result.arviz_group = "log_likelihood"
    return result


def stan_pointwise(
    draws: Draws, data: Mapping[str, Array], by: Any, outcome: OutcomeNames
) -> Pointwise:
    """`pointwise` for hand-written Stan, where `by` names data or labels each observation."""
    written = stan_log_likelihood(draws, outcome)
    cells = written.select()
    values, names = written.read(cells), names_of(cells)
    if by is None:
        units = Units("", np.arange(len(names)), names, names)
        return Pointwise(units, values, [], unconverged(draws))
    title = by if isinstance(by, str) else "group"
    if isinstance(by, str) and by not in data:
        raise ModelError(f"The program has no data called {by}.\nChoose from {listed(data, 12)}.")
    entry = as_entry(title, data[by] if isinstance(by, str) else by)
    ids = entry.codes(entry.levels()).ravel()
    if len(ids) != len(names) or np.isnan(ids).any():
        raise DataError(
            f"{title} does not label {len(names):,} observations.\nGive one label each."
        )
    units = grouped(title, np.ones(len(ids), bool), ids, entry.levels())
    totals = np.zeros((len(units), *values.shape[1:]))
    np.add.at(totals, units.of, values)
    note = f"A unit is all the observations of one {title}, given any effects of its own."
    return Pointwise(units, totals, [note], unconverged(draws))
