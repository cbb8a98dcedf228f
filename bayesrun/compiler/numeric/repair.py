"""Local search from a start that the data rule out to one that they allow.

Rows with no density blame their free ancestors. Blamed cells try other values and keep those that
lower their blame. Rows that stay impossible weigh more each round, which pushes a conflict along
a chain of latent states until it can be resolved.
"""

from collections.abc import Mapping

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.censoring import interval
from bayesrun.compiler.analysis.dependence import upstream_totals
from bayesrun.compiler.analysis.describe import Row, number_text
from bayesrun.compiler.analysis.terms import Read
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.evaluate import derive_needed, draw, row_log_density
from bayesrun.compiler.numeric.support import constrain, unconstrain
from bayesrun.errors import DataError
from bayesrun.language.spec.statements import Stochastic

PATIENCE = 150  # rounds without a new best


class Repair:
    """`run` changes `state` in place, but for the `chosen` cells, and says if it succeeded."""

    def __init__(
        self, bound: BoundModel, state: State, chosen: Mapping[str, Array], rng: np.random.Generator
    ) -> None:
        self.bound, self.state, self.chosen, self.rng = bound, state, chosen, rng
        self.weights = {b: np.ones(len(b)) for b in bound.blocks_with(Role.OBSERVED, Role.FREE)}
        self.movable = {name: bound.variables[name].has(Role.FREE) for name in state}
        for name, values in chosen.items():
            self.movable[name] &= np.isnan(values)
        self.broken = self._impossible_rows()

    def run(self) -> bool:
        fewest, stalled = np.inf, 0
        while count := sum(int(rows.sum()) for rows in self.broken.values()):
            fewest, stalled = (count, 0) if count < fewest else (fewest, stalled + 1)
            if stalled > PATIENCE:
                return False
            for block in self.bound.blocks_with(Role.OBSERVED):
                if block.law and block.law.distribution.observable and self.broken[block].any():
                    self._satisfy(block.take(np.flatnonzero(self.broken[block])))
                    self.broken = self._impossible_rows()
            for block in self.bound.blocks_with(Role.FREE):
                self._try_moves(block, stalled)
            for block, weights in self.weights.items():
                weights += self.broken[block]
        return True

    def failure(self) -> DataError:
        """Names the row that was impossible most often, preferring an observation."""
        block = max(self.weights, key=lambda b: self.weights[b].max() * (1 + (b.role != Role.FREE)))
        row, statement = Row(block.scope, int(self.weights[block].argmax())), block.statement
        what = "this statement"
        if isinstance(statement, Stochastic):
            value, facts = row.value(statement.target), row.facts(*statement.inputs)
            what = row.text(statement.target) + (
                "" if value is None else f" = {number_text(value)}"
            )
            what += f" under {row.law(statement.law)}{facts and f' ({facts})'}"
        if self.chosen:
            problem = f"With the inits given, {what} is impossible."
            return DataError(statement.place.explain(problem, "Change inits, or leave them out."))
        problem = f"No values of the unknowns were found that make {what} possible."
        cure = (
            "Check this value against the rest of the data, and the ranges that the priors allow. "
            "If you know values that fit, pass them as inits."
        )
        return DataError(statement.place.explain(problem, cure))

    def _impossible_rows(self) -> dict[Block, Array]:
        derive_needed(self.bound, self.state)
        return {
            block: ~np.isfinite(row_log_density(block, self.state)[0]) for block in self.weights
        }

    def _blame(self, broken: Mapping[Block, Array], of: Block) -> Array:
        """For each row of a free block, the weight of the impossible rows that it bears on."""
        costs = {block: rows * self.weights[block] for block, rows in broken.items()}
        return upstream_totals(self.bound, costs).of(of) + costs[of]

    def _try_moves(self, block: Block, stalled: int) -> None:
        assert block.law
        before = self._blame(self.broken, block)
        wanted = (before > 0) & self.movable[block.name][block.flat_cells].all(1)
        rows = np.flatnonzero(wanted & (self.rng.random(len(block)) < 0.7))
        if not len(rows):
            return
        moving, values = block.take(rows), self.state[block.name][0]
        old = values[moving.cells]
        values[moving.cells] = self._proposal(moving, old[None], stalled)[0]
        after = self._blame(self._impossible_rows(), block)[rows]
        # Discrete cells may wander on a plateau. Continuous ones would drift off to extremes.
        worse = after > before[rows] if block.law.distribution.discrete else after >= before[rows]
        worse |= np.isnan(values[moving.flat_cells]).any(1)
        values[moving.cells[worse]] = old[worse]
        self.broken = self._impossible_rows()

    def _proposal(self, block: Block, old: Array, stalled: int) -> Array:
        assert block.law
        row = block.law.distribution
        if row.rank or row.observable or (row.parameters and self.rng.random() < 0.3):
            return draw(block, self.state, self.rng)
        lower, upper = block.law.evaluate(self.state).support
        if not row.discrete:
            free = np.nan_to_num(unconstrain(old, lower, upper), posinf=0, neginf=0)
            if self.rng.random() < 0.3:
                return constrain(free * self.rng.random(old.shape), lower, upper)
            scale = 2 ** self.rng.uniform(-2, 1 + min(stalled, 100) / 5)
            return constrain(free + scale * self.rng.normal(size=old.shape), lower, upper)
        reach = 2 ** self.rng.uniform(1, 2 + min(stalled, 60) / 2)
        lower = np.ceil(lower)
        choices = np.floor(np.minimum(upper - lower, reach)) + 1
        hop = 1 + np.floor(self.rng.random(old.shape) * (choices - 1))
        return lower + (np.nan_to_num(old - lower) + hop) % choices

    def _satisfy(self, block: Block) -> None:
        """Move a free argument of `dinterval`, `dround`, `dsum` or `sum` to where it must be."""
        assert block.law
        name = block.law.distribution.name
        terms = block.law.args if block.law.distribution.variadic else block.law.args[:1]
        reads = [t for t in terms if isinstance(t, Read) and t.name in self.movable and not t.picks]
        if not reads:
            return
        read = reads[self.rng.integers(len(reads))]
        cells = np.broadcast_to(read.cells, (len(block), *read.shape))
        if name == "sum":
            cells = cells[:, self.rng.integers(cells.shape[1])]
        values, observed = self.state[read.name][0], self.state[block.name][0, block.cells]
        if name == "dinterval":
            wanted = self._between(read.name, cells, *interval(block, self.state))
        else:
            wanted = values[cells] + observed - draw(block, self.state, self.rng)[0]
        free = self.movable[read.name][cells] & np.isfinite(wanted)
        values[cells[free]] = wanted[free]

    def _between(self, name: str, cells: Array, above: Array, at_most: Array) -> Array:
        """Random values for some cells, within both these limits and their own supports."""
        ends, discrete = np.full((2, self.bound.variables[name].size), np.nan), False
        for block in self.bound.blocks_with(Role.FREE):
            if block.name == name and block.law and not block.law.shape:
                for side, end in zip(ends, block.law.evaluate(self.state).support, strict=True):
                    side[block.cells] = np.ravel(end)
                discrete = block.law.distribution.discrete
        lower = np.fmax(above[0], ends[0, cells] - discrete)
        upper = np.fmin(at_most[0], ends[1, cells])
        inside = constrain(self.rng.uniform(-2, 1, len(cells)), lower, upper)
        return np.minimum(np.ceil(inside), np.floor(upper)) if discrete else inside
