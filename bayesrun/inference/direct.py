"""A model's density, evaluated directly: for grids, `quap` and `Model.log_density`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.analysis.censoring import intervals, log_probability, within_limits
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.given_values import check_computed, read_values, reciprocals
from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.numeric.evaluate import log_density, needed_states, states, total_log_density
from bayesrun.compiler.numeric.support import (
    Support,
    constrain,
    log_jacobian,
    support_of,
    unconstrain,
)
from bayesrun.compiler.observations import Observations
from bayesrun.compiler.problem import Problem
from bayesrun.errors import ModelError
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.expressions import call
from bayesrun.language.spec.statements import Factor, Spec, Stochastic


def with_parameters(problem: Problem, names: Collection[str]) -> Problem:
    """The problem with these variables counted as parameters, even if no data depend on them."""
    spec, idle = problem.bound.spec, set(problem.bound.names_with(Role.FORWARD)) & set(names)
    nothing = [
        Factor(0 * call("sum", each.target), loops=each.loops, place=each.place)
        for each in spec.statements
        if isinstance(each, Stochastic) and each.target.name in idle
    ]
    if not nothing:
        return problem
    spec = replace(spec, statements=(*spec.statements, *nothing))
    return replace(problem, bound=bind(spec, problem.bound.data))


class DirectModel:
    """A model as a function of points, which have a column for each free cell.

    Unlike a `ParameterSpace`, it has discrete columns too, and points are on the scale that the
    user wrote. The last cell of a simplex and the upper half of a symmetric matrix follow from the
    rest, and have no column. Nor have the `hidden` rows of censored values, which are integrated
    out. `lower` and `upper` bound each column, whatever the others are.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.bound = problem, problem.bound
        self._inverted = reciprocals(problem)
        seen = problem.observations
        self._censored, self.hidden = seen.censored, _integrable(seen)
        self._free = seen.latent if self.hidden else self.bound.blocks_with(Role.FREE)
        self._prior = [*self._free, *seen.constraints, *seen.priors]
        self.is_reshaped = bool(seen.constraints or seen.priors)
        records = {each.record.name for each in seen.censored if self.hidden}
        observed = (b for b in self.bound.blocks_with(Role.OBSERVED) if b.name not in records)
        self.observed = [block for block in observed if block not in self._prior]
        self._columns: list[tuple[Support, Array, slice]] = []
        self.cells: list[tuple[str, int]] = []
        for block in self._free:
            support, name = support_of(block), self._inverted.get(block.name, block.name)
            cells = block.cells[support.own]
            start = len(self.cells)
            self._columns.append((support, cells, slice(start, start + len(cells))))
            self.cells += [(name, cell) for cell in cells.tolist()]
        self.size = len(self.cells)
        self.names = [self.bound.variables[name].element(cell) for name, cell in self.cells]
        self.lower, self.upper = np.empty((2, self.size))
        self.discrete = np.zeros(self.size, bool)
        for support, _, columns in self._columns:
            self.lower[columns], self.upper[columns] = self._ends(support)
            self.discrete[columns] = support.law.distribution.discrete

    def _ends(self, support: Support) -> tuple[Array, Array]:
        name, (least, most) = support.block.name, support.fixed_ends
        layout = self.problem.layouts[name]
        lower, upper = np.fmax(layout.lower, least), np.fmin(layout.upper, most)
        if support.law.distribution.discrete:
            return np.ceil(lower), np.floor(upper)
        with np.errstate(divide="ignore"):
            return (1 / upper, 1 / lower) if name in self._inverted else (lower, upper)

    def _as_written(self, block: Block, values: Array) -> Array:
        """Between an inverse gamma variable and the gamma one that stands for it, either way."""
        return 1 / values if block.name in self._inverted else values

    def block_of(self, column: int) -> Block:
        """The statement that defines a column."""
        return next(each.block for each, _, own in self._columns if own.start <= column < own.stop)

    def values(self, points: Array) -> dict[str, Array]:
        """The free variables, as (points, cells)."""
        state = State(self.bound.variables, len(points))
        for support, _, columns in self._columns:
            block, values = support.block, support.complete(points[:, columns])
            state.assign(block.name, block.cells, self._as_written(block, values))
        return dict(state)

    def points(self, values: Mapping[str, Array]) -> Array:
        """The inverse of `values`."""
        parts = [
            self._as_written(each.block, np.atleast_2d(values[each.block.name])[:, cells])
            for each, cells, _ in self._columns
        ]
        return np.concatenate([np.empty((len(parts[0]) if parts else 1, 0)), *parts], axis=1)

    def log_parts(self, points: Array) -> tuple[Array, Array]:
        """The log prior and the log likelihood of each point."""
        with np.errstate(all="ignore"):
            parts = [
                [
                    total_log_density(self._prior, state),
                    self.log_likelihood(self.observed, state),
                ]
                for state in needed_states(self.bound, self.values(points))
            ]
            prior, likelihood = np.concatenate(parts, axis=1)
            for support, _, columns in self._columns:
                if support.block.name in self._inverted:
                    prior = log_product(prior, -2 * np.log(points[:, columns]).sum(1))
        return prior, likelihood

    def log_likelihood(self, observed: list[Block], state: State) -> Array:
        """The log density of these observed blocks, and of the censored values."""
        hidden = (log_probability(self._censored, block, state).sum(1) for block in self.hidden)
        return log_product(total_log_density(observed, state), *hidden)

    def with_hidden(self, points: Array, rng: np.random.Generator) -> dict[str, Array]:
        """`values`, with a draw of each censored value."""
        values = self.values(points)
        for block in self.hidden:
            assert block.law
            drawn = np.tile(self.bound.variables[block.name].value, (len(points), 1))
            drawn = values.get(block.name, drawn)
            for part, state in states(self.bound, values, len(points)):
                law = block.law.evaluate(state)
                law = within_limits(law, *intervals(self._censored, block, state))
                drawn[part, block.cells] = law.draw(rng, (state.draws, len(block)))
            values[block.name] = drawn
        return values

    def log_density(self, points: Array) -> Array:
        """The log prior plus the log likelihood of each point."""
        return log_product(*self.log_parts(points))

    def natural(self, free: Array) -> Array:
        """Points from coordinates on the whole real line. A count takes a stretch of length 1."""
        points = constrain(free, self.lower, self.upper + self.discrete)
        return np.where(self.discrete, np.floor(points), points)

    def unbounded(self, points: Array) -> Array:
        """The inverse of `natural`."""
        return unconstrain(points + self.discrete / 2, self.lower, self.upper + self.discrete)

    def log_jacobian(self, free: Array) -> Array:
        """The log slope of `natural`, for each column."""
        return log_jacobian(free, self.lower, self.upper + self.discrete)


def log_product(*logs: Array) -> Array:
    """The log of a product in which zero outweighs infinity."""
    with np.errstate(invalid="ignore"):
        total = sum(logs[1:], logs[0])
    return np.where(np.isnan(total), -np.inf, total)


def _integrable(seen: Observations) -> list[Block]:
    """The censored rows, if they can be integrated out: only their records may read them."""
    hidden = [part.block for part in seen.parts if part.block.role == Role.FREE]
    records = {each.record.name for each in seen.censored}
    read = {n for b in seen.bound.blocks if b.needed and b.name not in records for n, _ in b.reads}
    known = all(b.law and b.law.distribution.log_cdf and b.name not in read for b in hidden)
    alone = records.isdisjoint(block.name for block in seen.functions)
    return hidden if known and alone and seen.latent else []


def log_density_at(spec: Spec, values: Mapping[str, Any], data: Any) -> float:
    """The work of `Model.log_density`. Unknowns on which no data depend may be left out."""
    problem = Problem.pose(spec, data)
    random, computed = read_values(problem, values)
    bound = with_parameters(problem, random).bound
    inverted, missing = reciprocals(problem), []
    for name in bound.names_with(Role.FREE):
        variable = bound.variables[name]
        lacking = np.flatnonzero(variable.has(Role.FREE) & np.isnan(random.get(name, np.nan)))
        if len(lacking):
            missing.append(
                variable.element(int(lacking[0])) if name in random else inverted.get(name, name)
            )
    if missing:
        raise ModelError(
            f"The density needs a value for {listed(missing)}.\n"
            "Give every parameter in the values, and every outcome in the data."
        )
    free = {name: cells[None] for name, cells in random.items()}
    check_computed(problem, computed, Completion(bound, free.__getitem__, 1, (0,)))
    with np.errstate(all="ignore"):
        jacobians = [2 * np.log(free[name]).sum(1) for name in inverted if name in free]
    return log_product(log_density(bound, free), *jacobians).item()
