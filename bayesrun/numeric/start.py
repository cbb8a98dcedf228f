"""Dispersed starting values that have a finite density."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.bound import Bound
from bayesrun.analysis.laws import LawValues
from bayesrun.analysis.order import in_order
from bayesrun.analysis.variables import Role, State
from bayesrun.arrays import Array
from bayesrun.numeric.evaluate import chunks, compute, row_log_density, start_state
from bayesrun.numeric.repair import Repair
from bayesrun.numeric.transform import constrain, unconstrain

type Start = dict[str, Array]  # flat cells per variable, NaN where a cell is not free

# Half-widths, on the unconstrained scale, of the window where a vague prior starts.
_WIDTHS = (1.5, 0.4, 0.05, 5.0)
# A prior is vague if the window lies inside these tails. Each candidate start takes one.
_TAILS = np.array([1e-9, 1e-3, 1e-9, 1e-3])


def starting_values(bound: Bound, given: Sequence[Start], seed: tuple[int, ...]) -> list[Start]:
    """One start per entry of `given`, which holds any values that the user chose."""
    steps = in_order([b for b in bound.blocks_with(Role.FREE, Role.DERIVED) if b.needed])
    with np.errstate(all="ignore"):
        return [
            _Search(bound, steps, chosen, np.random.default_rng([*seed, chain])).run()
            for chain, chosen in enumerate(given)
        ]


class _Search:
    def __init__(
        self, bound: Bound, steps: Sequence[Block], chosen: Start, rng: np.random.Generator
    ) -> None:
        self.bound, self.steps, self.chosen, self.rng = bound, steps, chosen, rng
        self.free = bound.names_with(Role.FREE)
        self.tries = max(2, chunks(bound, len(_TAILS))[0].stop)

    def run(self) -> Start:
        failures = []
        for width in _WIDTHS:
            faults, start = self._best_candidate(width)
            if not faults:
                return start
            failures.append((faults, start))
        for _, start in sorted(failures, key=lambda failure: failure[0])[:2]:
            repair = Repair(self.bound, start_state(self.bound, start, 1), self.chosen, self.rng)
            if repair.run():
                return self._free_cells(repair.state, 0)
        raise repair.failure()

    def _free_cells(self, state: State, row: int) -> Start:
        variables = self.bound.variables
        return {n: np.where(variables[n].has(Role.FREE), state[n][row], np.nan) for n in self.free}

    def _best_candidate(self, width: float) -> tuple[int, Start]:
        """The best of a few, which keeps chains apart but out of the most absurd corners."""
        state = State(self.bound.variables, self.tries)
        for step in self.steps:
            if not step.law:
                compute(step, state)
                continue
            values = self._propose(step.law.evaluate(state), len(step), width)
            if step.name in self.chosen:
                chosen = self.chosen[step.name][step.cells]
                values = np.where(np.isnan(chosen), values, chosen)
            state.assign(step.name, step.cells, values)
        faults, total = np.zeros(self.tries, int), np.zeros(self.tries)
        for block in self.bound.blocks_with(Role.FREE, Role.OBSERVED):
            rows = row_log_density(block, state)
            faults += (~np.isfinite(rows)).sum(1)
            total += np.where(np.isfinite(rows), rows, 0).sum(1)
        best = np.lexsort((-total, faults))[0]
        return int(faults[best]), self._free_cells(state, best)

    def _propose(self, law: LawValues, rows: int, width: float) -> Array:
        row, leading = law.distribution, (self.tries, rows)
        if (
            row.discrete
            or row.observable
            or (row.rank == 0 and not row.quantile and row.parameters)
        ):
            return self._from_the_prior(law, leading)
        if row.rank == 0:
            return self._scalar(law, leading, width)
        if row.space != "interval":  # simplexes and precision matrices: a mean stays inside
            return np.mean([law.draw(self.rng, leading) for _ in range(4)], axis=0)
        centre = law.args[0] if row.parameters[0].rank == 1 else 0
        spread = np.clip(law.draw(self.rng, leading) - centre, -width, width)
        return centre + spread * self.rng.random(spread.shape[:2] + (1,))

    def _from_the_prior(self, law: LawValues, leading: tuple[int, int]) -> Array:
        values = law.draw(self.rng, leading)
        if law.distribution.name == "dbern":
            # "Present wherever that is possible" suits every occupancy or survival history.
            values[-1] = np.broadcast_to(law.args[0], leading)[-1] > 0
        return values

    def _scalar(self, law: LawValues, leading: tuple[int, int], width: float) -> Array:
        lower, upper = law.support
        offsets = self.rng.uniform(-1, 1, leading)
        in_window = constrain(width * offsets, lower, upper)
        if not law.distribution.quantile:
            return in_window
        tail = _TAILS[: self.tries, None]
        least, most = (unconstrain(law.quantile(p), lower, upper) for p in (tail, 1 - tail))
        typical = law.quantile(0.5 + 0.4 * min(width, 1) * offsets)
        informed = ((least > -1) | (most < 1)) & (typical > lower) & (typical < upper)
        return np.where(informed, typical, in_window)
