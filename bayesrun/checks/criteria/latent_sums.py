"""The density of each unit's rows given all other rows, with discrete unknowns summed out.

For an occupancy model's visit `y[i, j]`, that is p(y[i, ]) / p(y[i, -j]), each summed over `z[i]`.
Conditioning on the draws of `z[i]` instead would never try `z[i] = 0` at a site with a detection,
and would overrate the model. The sums are those that Stan's programs use.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import censoring
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.dependence import NONE, SEVERAL, Reach, upstream
from bayesrun.compiler.analysis.partial_rows import as_factor
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.evaluate import row_log_density
from bayesrun.compiler.observations import Observations
from bayesrun.compiler.passes.lowering.masses import log_mass
from bayesrun.compiler.passes.marginalize.discrete.circuit import IMPOSSIBLE
from bayesrun.compiler.passes.marginalize.discrete.groups import find_groups, is_discrete_unknown
from bayesrun.compiler.passes.marginalize.discrete.planning import Summation
from bayesrun.compiler.passes.marginalize.discrete.unknowns import dependent_cells
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Expr, Law, Ref, call
from bayesrun.language.spec.statements import Factor, Stochastic

_MOST_CASES = 3_000_000
_MOST_PASSES = 3  # forward, before one pass backward is cheaper
_FLOOR = 600  # below a row's likeliest case, so that an impossible one still shows its share
_MARGIN = 10  # of a count's window, past its draws


def owners(seen: Observations, rows: Mapping[Block, Array]) -> Reach:
    """For each unknown cell, the only unit whose rows depend on it, or else SEVERAL."""
    shared = {block: np.full(len(block), SEVERAL) for block in (*seen.constraints, *seen.priors)}
    scored = {block: np.where(units < 0, SEVERAL, units) for block, units in rows.items()}
    through = [*seen.latent, *seen.bound.blocks_with(Role.DERIVED)]
    return upstream(seen.bound, scored | shared, through)


class Adder:
    """Sums columns of terms by unit. `units` gives the unit of each column."""

    def __init__(self, units: Array) -> None:
        order = np.argsort(units, kind="stable")
        self.order = order if (np.diff(units) < 0).any() else slice(None)
        self.units, self.starts = np.unique(units[order], return_index=True)

    def add(self, total: Array, terms: Array) -> None:
        terms = terms[:, self.order]
        if len(self.units) < terms.shape[1]:
            terms = np.add.reduceat(terms, self.starts, axis=1)
        if len(self.units) == total.shape[1]:
            total += terms
        else:
            total[:, self.units] += terms


class UnitDensities:
    """The log density of each of `count` units, as a function of a state.

    `rows` gives the unit of each observed row, or -1 if it is not scored, and `values` the draws.
    With `private`, only discrete unknowns that bear on a single unit are summed out. Otherwise all
    are, but for those that bear on every observation, as a model index does. `unsummed` names those
    with too many combinations.
    """

    def __init__(
        self,
        seen: Observations,
        rows: Mapping[Block, Array],
        count: int,
        values: Mapping[str, Array],
        private: Reach | None = None,
    ) -> None:
        self.seen, self.count, bound = seen, count, seen.bound
        self.unit_of = {b.name: np.full(bound.variables[b.name].size, -1) for b in rows}
        for block, units in rows.items():
            self.unit_of[block.name][block.flat_cells] = units[:, None]
        self.sums: list[_Sum] = []
        self.unsummed: list[str] = []
        self.summed = {name: np.zeros(len(own), bool) for name, own in self.unit_of.items()}
        self._hidden = {part.block for part in seen.parts if part.block.role == Role.FREE}
        unknowns = list(self._unknowns(private))
        masks = dependent_cells(bound, unknowns) if unknowns else {}
        for group in find_groups(bound, masks) if unknowns else ():
            self._plan(group.densities, masks, values)
        self.plain = []
        for block, units in rows.items():
            left = np.flatnonzero((units >= 0) & ~self.summed[block.name][block.flat_cells[:, 0]])
            if len(left):
                self.plain.append((block.take(left), block in self._hidden, Adder(units[left])))
        self.cost = sum(b.cells.size for b, _, _ in self.plain) + sum(s.cost for s in self.sums)

    def __call__(self, state: State) -> Array:
        """As (draws, units)."""
        total = np.zeros((state.draws, self.count))
        for block, is_censored, adder in self.plain:
            if is_censored:
                adder.add(total, censoring.log_probability(self.seen.censored, block, state))
            else:
                adder.add(total, row_log_density(block, state))
        for each in self.sums:
            each.add(total, state)
        return total

    def _unknowns(self, private: Reach | None) -> Iterator[Block]:
        seen = self.seen
        discrete = [b for b in seen.latent if is_discrete_unknown(b) and b.cells.ndim == 1]
        if private is not None:
            for block in discrete:
                if len(rows := np.flatnonzero(private.of(block) >= 0)):
                    yield block.take(rows)
        elif discrete:
            longest = max((part.block for part in seen.parts), key=len)
            ends = [
                upstream(seen.bound, {longest: np.where(np.arange(len(longest)) == row, 0, NONE)})
                for row in (0, len(longest) // 2, len(longest) - 1)
            ]
            for block in discrete:
                if len(longest) < 2 or not all((end.of(block) == 0).all() for end in ends):
                    yield block

    def _plan(
        self, blocks: Sequence[Block], masks: Mapping[str, Array], values: Mapping[str, Array]
    ) -> None:
        unknowns: list[Block] = []
        others: list[Block] = []
        scored: list[Block] = []
        for block in blocks:
            cells = block.flat_cells[:, 0]
            own = masks[block.name][cells] if block.name in masks else np.zeros(len(cells), bool)
            units = self.unit_of[block.name][cells] if block.name in self.unit_of else cells * 0 - 1
            unknowns += _taken(block, own)
            others += map(as_factor, _taken(block, ~own & (units < 0)))
            scored += _taken(block, ~own & (units >= 0))
        if not (unknowns and scored):
            return
        needs = {
            block: float(1.5 * drawn.max() - 0.5 * drawn.min(0).max() + _MARGIN)
            for block in unknowns
            for drawn in [values[block.name][:, block.cells]]
        }
        try:
            apart = {
                part: self.unit_of[part.name][part.flat_cells[:, 0]]
                for block in scored
                for part in self._as_terms(block)
            }
            every = [*unknowns, *others, *apart]
            summation = Summation(
                self.seen.bound, unknowns, every, apart=apart, limit=_MOST_CASES, needs=needs
            )
            self.sums.append(_Sum(summation, apart, is_proper=not others))
        except ModelError:
            self.unsummed += dict.fromkeys(block.name for block in unknowns)
            return
        for block in apart:
            self.summed[block.name][block.cells] = True

    def _as_terms(self, block: Block) -> Iterator[Block]:
        """Rows of censored values as the log probabilities of their intervals."""
        statement = block.statement
        if not any(own.statement is statement for own in self._hidden) or block.role != Role.FREE:
            yield as_factor(block)
            return
        assert isinstance(statement, Stochastic) and block.law
        law, data = statement.law, State(self.seen.bound.variables)
        lower, upper = (end[0] for end in censoring.intervals(self.seen.censored, block, data))
        if np.isnan([lower, upper]).any():
            raise ModelError("The limits are not data.")
        if block.law.distribution.discrete:
            lower = np.floor(lower) + 1
        for rows in group_rows(np.isfinite(lower) + 2 * np.isfinite(upper)):
            part, ends = block.take(rows), list[Expr | None]()
            counters = dict(part.scope.counters)
            for side, end, given in (("max", lower, law.lower), ("min", upper, law.upper)):
                counters[name := f"{side}.limit"] = end[rows]
                limit = call(side, Ref(name), given) if given else Ref(name)
                ends.append(limit if np.isfinite(end[rows[0]]) else given)
            mass = log_mass(Law(law.name, law.args, *ends)) - log_mass(law)
            scope = replace(part.scope, counters=counters)
            yield replace(part, statement=Factor(mass, place=statement.place), scope=scope)


def _taken(block: Block, mask: Array) -> list[Block]:
    return [block.take(np.flatnonzero(mask))] if mask.any() else []


class _Sum:
    """One circuit of sums over discrete unknowns, with a root for each independent sum.

    A unit's density is a root's value over its value without the unit's rows, whose inputs are then
    set to 0. That second value is not needed if the sum `is_proper` and has a single unit, as it is
    then 1. If every unit is one row, a single backward pass gives all of them.
    """

    def __init__(self, summation: Summation, units: Mapping[Block, Array], is_proper: bool) -> None:
        self.plan = summation.plan
        starts = dict(zip(units, np.cumsum([0, *map(len, units)]), strict=False))
        cases = [
            (starts[b] + rows, nodes, roots) for b, rows, nodes, roots in summation.cases_apart()
        ]
        rows, nodes, roots = np.concatenate(cases, axis=1)
        order = np.flatnonzero(nodes != IMPOSSIBLE)
        order = order[np.argsort(rows[order], kind="stable")]
        self.nodes = nodes[order]
        listed, self.first_cases, self.row_of = np.unique(
            rows[order], return_index=True, return_inverse=True
        )
        root = np.maximum.reduceat(roots[order], self.first_cases)
        unit = np.concatenate(list(units.values()))[listed]
        self.by_row = Adder(unit)
        # A term is a unit's share of one root. Each pass leaves one term out of every root.
        (self.roots, of_terms), term = np.unique([root, unit], axis=1, return_inverse=True)
        self.passes = np.arange(len(of_terms)) - np.searchsorted(self.roots, self.roots)
        self.pass_of_case, self.by_term = self.passes[term.ravel()][self.row_of], Adder(of_terms)
        self.alone = self.roots < 0  # rows that turn out to read no unknown
        self.alone_terms = Adder(term.ravel()[root < 0]), self.nodes[self.first_cases[root < 0]]
        self.passes[self.alone], self.pass_of_case[root[self.row_of] < 0] = 0, -1
        count = self.passes.max() + 1
        self.is_whole = is_proper and count == 1
        self.goes_back = count > _MOST_PASSES and len(of_terms) == len(listed)
        runs = 1 if self.is_whole else _MOST_PASSES if self.goes_back else 1 + count
        self.cost = self.plan.circuit.inputs + int(runs) * self.plan.circuit.operations // 2

    def add(self, total: Array, state: State) -> None:
        plan, circuit = self.plan, self.plan.circuit
        inputs = plan.inputs(state)
        inputs[np.isnan(inputs)] = -np.inf
        if self.goes_back:
            top = np.maximum.reduceat(inputs[self.nodes], self.first_cases)
            gaps = np.minimum(top[self.row_of] - inputs[self.nodes], _FLOOR)
            inputs[self.nodes] = top[self.row_of] - gaps
            shares = circuit.shares(circuit.run(inputs), plan.roots)[self.nodes]
            inverse = np.add.reduceat(shares * np.exp(gaps), self.first_cases)
            self.by_row.add(total, (top - np.log(inverse)).T)
            return
        roots = plan.roots[self.roots]
        terms = circuit.run(inputs)[roots]
        for turn in range(0 if self.is_whole else self.passes.max() + 1):
            rest, own = inputs.copy(), self.passes == turn
            rest[self.nodes[self.pass_of_case == turn]] = 0
            terms[own] -= circuit.run(rest)[roots[own]]
        if self.alone.any():
            terms[self.alone], (adder, nodes) = 0, self.alone_terms
            adder.add(terms.T, inputs[nodes].T)
        self.by_term.add(total, terms.T)
