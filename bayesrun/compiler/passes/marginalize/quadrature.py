"""Marginalize a scalar effect per row or group under any likelihood, by quadrature.

    eps[i] ~ dnorm(mu, tau)       ->      node[i] ~ dcat(weights)
                                          eps[i] <- mu + points[node[i]] / sqrt(tau)

The node is a discrete unknown like any other. It is summed out with those beside it, and groups
with like data share their sums: the 385 animals of a capture study may leave six. The pass applies
only where that makes a gradient cheap.

The points are evenly spaced in the prior's normal scores. For a smooth integrand the error of that
trapezoid rule falls geometrically with the spacing (Trefethen and Weideman 2014, SIAM Review 56).
After sampling it is compared with a finer rule, and the fit is run again if the two differ.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.special import ndtr

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import SEVERAL, downstream, upstream
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.completion import Values, check_result_size
from bayesrun.compiler.numeric.evaluate import compute, row_log_density, states
from bayesrun.compiler.numeric.space import ParameterSpace
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data, derived
from bayesrun.compiler.passes.marginalize.discrete.elimination import SumPlan
from bayesrun.compiler.passes.marginalize.discrete.groups import (
    Group,
    find_groups,
    is_discrete_unknown,
)
from bayesrun.compiler.passes.marginalize.discrete.planning import Summation
from bayesrun.compiler.passes.marginalize.discrete.recovery import spaced
from bayesrun.compiler.passes.marginalize.discrete.unknowns import MOST_CASES, dependent_cells
from bayesrun.compiler.passes.table import Table
from bayesrun.errors import ModelError
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Call, Expr, Law, Ref, call, names_in, ref, walk
from bayesrun.language.spec.statements import Stochastic

_FEWEST_EFFECTS = 20
_POINTS, _REACH = 48, 6  # of the first rule, and its extent in prior standard deviations
_MOST_REFINEMENTS = 2  # after which the effects are sampled
_LARGEST_TOTAL = 60  # of a group's outcomes: more would pin its effect down between two points
_PER_ROW, _PER_EFFECT, _PER_PART, _PER_OPERATION = 50, 100, 30, 3  # nanoseconds of a gradient
# How many times fewer gradients a model needs without its effects. A discrete unknown beside an
# effect makes its posterior a mixture, which Stan is slow to cross.
_FEWER_GRADIENTS, _BESIDE_DISCRETE = 1.5, 12
# An error in the log density moves a mean by at most as many standard deviations. The Monte Carlo
# error of 2,500 independent draws is as large.
_TOLERANCE = 0.02
_TRIED_POINTS, _CHECKED_DRAWS = 16, 50
_STEPS = 3  # of Metropolis, which take an effect off its point
_ROUGH = {"<", "<=", ">", ">=", "==", "!=", "&&", "||", "!", "step", "equals", "ifelse", "abs"}
_ROUGH |= {"max", "min", "round", "trunc", "sort", "order", "rank", "interp.lin", "dinterval"}


def integrate_out_effects(bound: BoundModel, context: Context) -> Rewrite | None:
    if context.widening > _MOST_REFINEMENTS:
        return None
    rule = nothing = _Quadrature(bound, [], 2.0**context.widening, 0)
    for effects, budget in _candidates(bound):
        tried = replace(rule, effects=[*rule.effects, *effects], budget=rule.budget + budget)
        rule = tried if tried.is_a_gain() else rule
    if rule is nothing:
        return None
    names = ", ".join(dict.fromkeys(effect.block.name for effect in rule.effects))
    note = (
        f"Integrated out {names} by quadrature on {round(_POINTS * rule.fineness)} points, "
        "checked at the draws against a finer rule."
    )
    return Rewrite(rule.model, note, rule.recover, rule.is_accurate)


@dataclass(frozen=True, eq=False)
class _Effect:
    """A statement whose cells are each `shifted(standard(score))`, for a standard normal score.

    A uniform effect has a uniform score. `readers` give, for each row, the effect that it reads.
    """

    block: Block
    readers: dict[Block, Array]
    standard: Callable[[Array], Array]
    shifted: Callable[[Expr], Expr]

    @property
    def is_uniform(self) -> bool:
        return self.block.law is not None and self.block.law.distribution.name == "dunif"

    def log_prior(self, scores: Array) -> Array:
        inside = abs(scores - 0.5) < 0.5
        return np.where(inside, 0, -np.inf) if self.is_uniform else -(scores**2) / 2

    def rule(self, fineness: float) -> tuple[Array, Array]:
        """Scores at the middles of equal intervals, and their weights."""
        count = round(_POINTS * fineness)
        scores = (np.arange(count) + 0.5) / count
        if self.is_uniform:  # Gregory's corrections, since this integrand does not fade at the ends
            ends = np.array([26, 21, 25]) / 24
            return scores, np.concatenate([ends, np.ones(count - 6), ends[::-1]])
        scores = (2 * scores - 1) * _REACH * fineness**0.3
        return scores, np.exp(self.log_prior(scores))


def _candidates(bound: BoundModel) -> Iterator[tuple[list[_Effect], float]]:
    """Statements that give the same groups their effects, and what a gradient may cost without.

    There is little to gain where the groups would keep other effects.
    """
    free = [block for block in bound.blocks_with(Role.FREE) if not is_discrete_unknown(block)]
    effects = [_effect(bound, block) for block in free if len(block) >= _FEWEST_EFFECTS]
    groups = _groups(bound) if any(effects) else []
    sets: dict[tuple[int, frozenset[Block], bool], list[_Effect]] = {}
    for effect in filter(None, effects):
        own = {reader.statement for reader in effect.readers}
        linked = [g.densities for g in groups if any(b.statement in own for b in g.densities)]
        own |= {block.statement for densities in linked for block in densities}
        rows = frozenset(block for block in bound.blocks if block.statement in own)
        sets.setdefault((len(effect.block), rows, bool(linked)), []).append(effect)
    for (count, rows, beside_discrete), together in sets.items():
        behind = upstream(bound, list(rows))
        cells = sum(behind.reached(block.name)[block.cells].sum() for block in free)
        if cells < count * (len(together) + 0.5):
            sampled = _PER_ROW * sum(map(len, rows)) + _PER_EFFECT * count * len(together)
            yield together, sampled * (_BESIDE_DISCRETE if beside_discrete else _FEWER_GRADIENTS)


def _groups(bound: BoundModel) -> list[Group]:
    unknowns = list(filter(is_discrete_unknown, bound.blocks))
    return find_groups(bound, dependent_cells(bound, unknowns))


def _effect(bound: BoundModel, block: Block) -> _Effect | None:
    if len(bound.blocks_of(block.statement)) > 1 or not (form := _location_and_scale(bound, block)):
        return None
    reach = downstream(bound, [block])
    readers = reach.readers(bound.blocks_with(Role.FREE, Role.OBSERVED))
    totals = np.zeros(len(block))
    for reader, owners in readers.items():
        if SEVERAL in owners or (reader.role == Role.FREE and not is_discrete_unknown(reader)):
            return None
        if reader.role == Role.OBSERVED and reader.law:
            outcomes = abs(bound.variables[reader.name].value[reader.flat_cells]).sum(1)
            totals += np.bincount(owners + 1, outcomes, len(block) + 1)[1:]
    moved = set(reach.names)
    users = [*readers, *reach.readers(bound.blocks_with(Role.DERIVED))]
    if totals.max() > _LARGEST_TOTAL or not all(_is_smooth(user, moved) for user in users):
        return None
    return _Effect(block, readers, *form)


def _is_smooth(block: Block, moved: set[str]) -> bool:
    """Whether the rows have no step or kink in the variables that the effect moves."""
    rough: list[Expr] = []
    for part in walk(*block.statement.inputs):
        if isinstance(part, Ref):
            rough += part.indices
        elif isinstance(part, Call) and part.function in _ROUGH:
            rough += part.args[:1] if part.function == "ifelse" else part.args
    if isinstance(statement := block.statement, Stochastic):
        law = statement.law
        limits = law.name in ("dunif", "dpar") or DISTRIBUTIONS[law.name].observable
        rough += law.parts[0 if limits else len(law.args) :]
    return moved.isdisjoint(names_in(*rough))


def _location_and_scale(
    bound: BoundModel, block: Block
) -> tuple[Callable[[Array], Array], Callable[[Expr], Expr]] | None:
    """The prior as a fixed function of the score, which its parameters then shift and scale."""
    assert isinstance(block.statement, Stochastic)
    law, row = block.statement.law, DISTRIBUTIONS[block.statement.law.name]
    below, above = row.quantile, row.upper_quantile
    if law.truncated or row.discrete or below is None or above is None:
        return None

    def quantiles(*args: Expr | float) -> Callable[[Array], Array] | None:
        table = Table.of(block, *call("c", *args).args)
        if not all(table.is_settled(e) and not np.ptp(table.values(e)) for e in table.exprs):
            return None
        given = [table.values(e)[0] for e in table.exprs]
        return lambda at: np.where(at < 0, below(ndtr(at), *given), above(ndtr(-at), *given))

    standard: Callable[[Array], Array] | None
    location: Expr | float
    match law.name, law.args:
        case "dnorm", (mean, precision):
            return np.asarray, lambda x: mean + x * call("pow", precision, -0.5)
        case "dlnorm", (mean, precision):
            return np.asarray, lambda x: call("exp", mean + x * call("pow", precision, -0.5))
        case "dt", (location, precision, degrees):
            standard, scale = quantiles(0, 1, degrees), call("pow", precision, -0.5)
        case "dlogis", (location, rate):
            standard, scale = quantiles(0, 1), call("/", 1, rate)
        case "dexp" | "dgamma", (*shape, rate):
            standard, location, scale = quantiles(*shape, 1), 0, call("/", 1, rate)
        case "dunif", (location, upper):
            standard, scale = np.asarray, call("-", upper, location)
        case _:
            standard, location, scale = quantiles(*law.args), 0, call("+", 0, 1)
    table = Table.of(block, scale)
    if standard is None or not table.is_within(table.exprs[0], ValueRanges(bound), 0, np.inf):
        return None
    return standard, lambda x: location + x * scale


@dataclass(frozen=True, eq=False)
class _Quadrature:
    """The model with each of the effects on a rule of `fineness` times the first one's points.

    `budget` is what a gradient may cost with the first rule.
    """

    bound: BoundModel
    effects: Sequence[_Effect]
    fineness: float
    budget: float

    @cached_property
    def _rewritten(self) -> tuple[BoundModel, list[tuple[str, str]]]:
        """The new model, and the names of each effect's node and of its standard value."""
        draft, names = Draft(self.bound), []
        for effect in self.effects:
            prior, name = effect.block.statement, effect.block.name
            assert isinstance(prior, Stochastic)
            scores, weights = effect.rule(self.fineness)
            node, standard = (add_row_data(draft, prior, hint) for hint in ("node", "standard"))
            law = Law("dcat", (Ref(draft.add_data(f"{name}_chances", weights / weights.sum())),))
            point = ref(draft.add_data(f"{name}_points", effect.standard(scores)), node)
            draft.swap(
                prior,
                replace(prior, target=node, law=law),
                derived(prior, standard, point),
                derived(prior, prior.target, effect.shifted(standard)),
            )
            names.append((node.name, standard.name))
        return draft.bind(), names

    @property
    def model(self) -> BoundModel:
        return self._rewritten[0]

    @cached_property
    def _plans(self) -> list[SumPlan]:
        """The sums over the nodes and the discrete unknowns beside them."""
        nodes = {node for node, _ in self._rewritten[1]}
        limit = int(min(self._allowed / _PER_OPERATION, MOST_CASES))
        return [
            Summation(self.model, group.unknowns, group.densities, limit=limit).plan
            for group in _groups(self.model)
            if any(block.name in nodes for block in group.unknowns)
        ]

    @property
    def _allowed(self) -> float:
        return self.budget * self.fineness ** len(self.effects)

    def is_a_gain(self) -> bool:
        """Whether the sum is within the budget, and the rule accurate for some parameters.

        It is accurate for none under a fixed vague prior, whose points lie far apart.
        """
        try:
            circuits = [plan.circuit for plan in self._plans]
        except ModelError:
            return False
        costs = (_PER_PART * each.inputs + _PER_OPERATION * each.operations for each in circuits)
        if sum(costs) > self._allowed:
            return False
        space = ParameterSpace(self.model)
        points = np.random.default_rng(0).normal(0, 2, (_TRIED_POINTS, space.size))
        with np.errstate(all="ignore"):
            values, _ = space.values(points)
        errors = self._errors({name: values[name] for name, _ in space.cells}, _TRIED_POINTS)
        return bool((abs(errors) < _TOLERANCE).any())

    def is_accurate(self, values: Values) -> bool:
        """Whether a finer rule gives nearly the same log density at the draws."""
        free = [b for b in self.model.blocks_with(Role.FREE) if not is_discrete_unknown(b)]
        errors = self._errors(*spaced({b.name: values(b.name) for b in free}, _CHECKED_DRAWS))
        return bool(np.sqrt(np.mean(errors**2)) < _TOLERANCE)

    @cached_property
    def _finer(self) -> "_Quadrature":
        return replace(self, fineness=1.5 * self.fineness, budget=np.inf)

    def _errors(self, given: dict[str, Array], draws: int) -> Array:
        """The log density, less that of the finer rule. Infinite if that is too large to plan."""
        errors = np.zeros(draws)
        try:
            with np.errstate(all="ignore"):
                for rule, sign in (self, 1), (self._finer, -1):
                    for part, state in states(rule.model, given, draws):
                        errors[part] += sign * sum(plan.total(state) for plan in rule._plans)
        except ModelError:
            return errors + np.inf
        return errors

    def recover(self, values: Values, draws: int, seed: tuple[int, ...]) -> Values:
        drawn = cache(partial(self._draw, values, draws, seed))
        names = {effect.block.name for effect in self.effects}
        return lambda name: drawn()[name] if name in names else values(name)

    def _draw(self, values: Values, draws: int, seed: tuple[int, ...]) -> dict[str, Array]:
        """The effects, given their nodes and everything else.

        The nodes have the right moments already, as far as the rule is accurate. Short Metropolis
        steps keep that, and fill in the space between the points.
        """
        model, drawn = self.model, {}
        for name in {effect.block.name for effect in self.effects}:
            check_result_size(name, draws, model.variables[name].size)
            drawn[name] = np.empty((draws, model.variables[name].size))
        given = {name: values(name) for name in model.names_with(Role.FREE)}
        walkers = [
            _Walker(model, effect, *names, effect.rule(self.fineness)[0])
            for effect, names in zip(self.effects, self._rewritten[1], strict=True)
        ]
        with np.errstate(all="ignore"):
            for part, state in states(model, given, draws):
                rng = np.random.default_rng([*seed, part.start])
                for walker in walkers:
                    walker.walk(state, rng)
                for name, own in drawn.items():
                    own[part] = state[name]
        return drawn


class _Walker:
    """Metropolis steps in the scores of one statement's effects, for all of them at once."""

    def __init__(
        self, model: BoundModel, effect: _Effect, node: str, standard: str, scores: Array
    ) -> None:
        self.effect, self.scores = effect, scores
        self.node, self.standard = (
            next(block for block in model.blocks if block.name == name) for name in (node, standard)
        )
        reach = downstream(model, [self.standard])
        self.derived = list(reach.readers(model.needed_derived))
        self.readers = reach.readers(model.blocks_with(Role.FREE, Role.OBSERVED))

    def walk(self, state: State, rng: np.random.Generator) -> None:
        at = self.scores[state[self.node.name][:, self.node.cells].astype(np.intp) - 1]
        density, spacing = self._log_density(state, at), self.scores[1] - self.scores[0]
        for _ in range(_STEPS):
            proposal = at + spacing * rng.uniform(-0.5, 0.5, at.shape)
            proposed = self._log_density(self._moved(state, proposal), proposal)
            accepted = proposed - density > -rng.exponential(size=at.shape)
            at, density = np.where(accepted, proposal, at), np.where(accepted, proposed, density)
        self._moved(state, at)

    def _moved(self, state: State, at: Array) -> State:
        state.assign(self.standard.name, self.standard.cells, self.effect.standard(at))
        for block in self.derived:
            compute(block, state)
        return state

    def _log_density(self, state: State, at: Array) -> Array:
        total, width = self.effect.log_prior(at), at.shape[1] + 1
        for block, owners in self.readers.items():
            cells = np.arange(len(at))[:, None] * width + owners + 1
            terms = np.bincount(
                cells.ravel(), row_log_density(block, state).ravel(), len(at) * width
            )
            total = total + terms.reshape(-1, width)[:, 1:]
        return total
