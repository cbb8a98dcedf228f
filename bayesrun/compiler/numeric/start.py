"""Dispersed starting values that have a finite density.

Unknowns are set parents first. An informative prior gives a typical value of its own, and a vague
one a value on the data's scale. Latent counts are then raised to account for the data, and a local
search mends whatever is still impossible.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.laws import LawValues, parameters_of
from bayesrun.compiler.analysis.order import schedule
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.evaluate import (
    chunks,
    compute,
    derive_needed,
    log_density,
    row_log_density,
    start_state,
)
from bayesrun.compiler.numeric.latent_counts import LatentCounts
from bayesrun.compiler.numeric.repair import Repair
from bayesrun.compiler.numeric.scales import UNIT, Scale, argument_scales, data_scales, window
from bayesrun.compiler.numeric.support import constrain, unconstrain

type Start = dict[str, Array]  # flat cells per variable, NaN where a cell is not free
type Redraw = Callable[[Start, int], Start | None]  # with a seed
type _Step = tuple[Block, Block] | None

# Half-widths of the window where a vague prior starts: in spreads of the data, or on the log scale.
_WIDTHS = (1.5, 0.4, 0.05, 1e-4, 5.0)
# A prior is vague if the window lies inside these tails. Each candidate start takes one.
_TAILS = np.array([1e-9, 1e-3, 1e-9, 1e-3])
# A rate or a probability this far off, on the log or logit scale, can trap a chain for good.
_EXTREME = 10.0
_ABSURD_LOG_DENSITY = -1e12  # of one row; so can this
_LONG_RECURSION = 300  # steps


class _Candidate(NamedTuple):
    excess: float  # over those two limits, on the log scale
    impossible_rows: int
    start: Start

    @property
    def sound(self) -> bool:
        return not (self.excess or self.impossible_rows)


def starting_values(
    bound: BoundModel,
    given: Sequence[Start],
    seed: tuple[int, ...],
    written: BoundModel | None = None,
    redraw: Redraw | None = None,
) -> list[Start]:
    """One start per entry of `given`, which holds any values that the user chose.

    `written` is the model before any rewrite, in which the scale of the data is plainer.
    `redraw` gives a start new discrete values, drawn exactly given its others, where it can.
    """
    with np.errstate(all="ignore"):
        steps, scales = _Steps(bound), data_scales(bound)
        if written and written is not bound:
            scales |= data_scales(written)
        counts = LatentCounts(bound, lambda: [step[0] for step in steps.exact if step])
        rngs = (np.random.default_rng([*seed, chain]) for chain in range(len(given)))
        return [
            _StartSearch(bound, steps, scales, counts, chosen, rng).run(redraw)
            for chosen, rng in zip(given, rngs, strict=True)
        ]


class _Steps:
    """The order in which to set the unknowns.

    `exact` goes parents first. `quick` cuts a long recursion short: all its rows take the value of
    the first, and are then set at once given that. A step is a block to propose values for, with
    the block that takes them, or None to compute all derived cells.
    """

    def __init__(self, bound: BoundModel) -> None:
        blocks = [block for block in bound.blocks_with(Role.FREE, Role.DERIVED) if block.needed]
        self._schedule = schedule(blocks)
        counts = Counter(block for block, _ in self._schedule)
        self._long = {block: count for block, count in counts.items() if count > _LONG_RECURSION}

    @cached_property
    def exact(self) -> list[_Step]:
        return [(part := block.take(rows), part) for block, rows in self._schedule]

    @cached_property
    def quick(self) -> list[_Step]:
        steps: list[_Step] = []
        done: Counter[Block] = Counter()
        for block, rows in self._schedule if self._long else ():
            done[block] += 1
            if block not in self._long or done[block] == 1:
                part = block.take(rows)
                steps.append((part, block if block in self._long and block.law else part))
            elif done[block] == self._long[block]:
                steps += [None, (block, block), None] if block.law else [None]
        return steps


class _StartSearch:
    def __init__(
        self,
        bound: BoundModel,
        steps: _Steps,
        scales: Mapping[str, Scale],
        counts: LatentCounts,
        chosen: Start,
        rng: np.random.Generator,
    ) -> None:
        self.bound, self.steps, self.chosen, self.rng = bound, steps, chosen, rng
        self.scales, self.counts = scales, counts
        self.free = bound.names_with(Role.FREE)
        self.tries = max(2, chunks(bound, len(_TAILS))[0].stop)

    def run(self, redraw: Redraw | None) -> Start:
        if self.steps.quick and (quick := self._best_candidate(self.steps.quick, _WIDTHS[0])).sound:
            return quick.start
        flawed: list[_Candidate] = []
        for width in _WIDTHS:
            candidate = self._best_candidate(self.steps.exact, width)
            if candidate.sound:
                return candidate.start
            if redraw and not flawed and (start := self._redrawn(candidate.start, redraw)):
                return start
            flawed.append(candidate)
        # Not by impossible rows: wild parameters reach censored values by luck, then overflow.
        flawed.sort(key=lambda candidate: candidate.excess)
        for candidate in (flawed[0], min(flawed[1:], key=lambda other: other.impossible_rows)):
            state = start_state(self.bound, candidate.start, 1)
            if (repair := Repair(self.bound, state, self.chosen, self.rng)).run():
                return self._free_cells(state, 0)
        raise repair.failure()

    def _redrawn(self, start: Start, redraw: Redraw) -> Start | None:
        """The start with its discrete values drawn exactly, which local repairs seldom manage."""
        if not (found := redraw(start, int(self.rng.integers(2**31)))):
            return None
        for name, chosen in self.chosen.items():
            found[name] = np.where(np.isnan(chosen), found[name], chosen)
        height = log_density(self.bound, {name: own[None] for name, own in found.items()})
        return found if np.isfinite(height[0]) else None

    def _free_cells(self, state: State, row: int) -> Start:
        variables = self.bound.variables
        return {n: np.where(variables[n].has(Role.FREE), state[n][row], np.nan) for n in self.free}

    def _best_candidate(self, steps: Sequence[_Step], width: float) -> _Candidate:
        """The best of a few, which keeps chains apart but out of the most absurd corners."""
        state = State(self.bound.variables, self.tries)
        for step in steps:
            if step is None:
                derive_needed(self.bound, state)
            else:
                self._set(*step, state, width)
        if self.counts.blocks and steps is self.steps.exact:
            self.counts.empty(state, slice(0, -1, 2), self.chosen)
            self.counts.raise_to_data(state, self.chosen, self.rng)
        faults, total, excess = np.zeros((3, self.tries))
        for block in self.bound.blocks_with(Role.FREE, Role.OBSERVED):
            rows = row_log_density(block, state)
            faults += (~np.isfinite(rows)).sum(1)
            rows = np.where(np.isfinite(rows), rows, 0)
            total += rows.sum(1)
            excess = np.fmax(excess, np.log(rows.min(1) / _ABSURD_LOG_DENSITY))
            excess = np.maximum(excess, _extremity(block, state) - _EXTREME)
        best = np.lexsort((-total, faults, excess))[0]
        return _Candidate(excess[best], int(faults[best]), self._free_cells(state, best))

    def _set(self, block: Block, target: Block, state: State, width: float) -> None:
        if not block.law:
            compute(block, state)
            return
        scale = self.scales.get(block.name)
        values = self._propose(block.law.evaluate(state), len(block), width, scale)
        if target is not block:
            values = values[:, :1]
        if block.name in self.chosen:
            chosen = self.chosen[block.name][target.cells]
            values = np.where(np.isnan(chosen), values, chosen)
        state.assign(block.name, target.cells, values)

    def _propose(self, law: LawValues, rows: int, width: float, scale: Scale | None) -> Array:
        row, leading = law.distribution, (self.tries, rows)
        if (
            row.discrete
            or row.observable
            or (row.rank == 0 and not row.quantile and row.parameters)
        ):
            return self._from_the_prior(law, leading)
        if row.rank == 0:
            return self._scalar(law, leading, width, scale)
        if row.space != "interval":  # simplexes and precision matrices: a mean stays inside
            return np.mean([law.draw(self.rng, leading) for _ in range(4)], axis=0)
        centre = law.args[0] if row.parameters[0].rank == 1 else 0
        reach = width * (scale or UNIT).spread
        spread = np.clip(law.draw(self.rng, leading) - centre, -reach, reach)
        return centre + spread * self.rng.random((*leading, 1))

    def _from_the_prior(self, law: LawValues, leading: tuple[int, int]) -> Array:
        values = law.draw(self.rng, leading)
        if law.distribution.name == "dbern":
            # "Present wherever that is possible" suits every occupancy or survival history.
            values[-1] = np.broadcast_to(law.args[0], leading)[-1] > 0
        return values

    def _scalar(
        self, law: LawValues, leading: tuple[int, int], width: float, scale: Scale | None
    ) -> Array:
        row = law.distribution
        lower, upper = row.window(*law.args) if row.window else law.support
        offsets = self.rng.uniform(-1, 1, leading)
        centre, spread = window(lower, upper, scale)
        in_window = constrain(centre + spread * width * offsets, lower, upper)
        if not law.distribution.quantile:
            return in_window
        tail = _TAILS[: self.tries, None]
        least, most = (unconstrain(law.quantile(p), lower, upper) for p in (tail, 1 - tail))
        informed = (least > centre - spread) | (most < centre + spread)
        if not informed.any():
            return in_window
        typical = law.quantile(0.5 + 0.4 * min(width, 1) * offsets)
        # A vague gamma's quantiles are nearly all 0, so its top is the nearest to typical.
        from_top = constrain(np.minimum(centre, most - 3) + width * offsets, lower, upper)
        usable = (law.quantile(0.1) > lower) & (typical < upper)
        cases = [informed & usable, informed & np.isfinite(most)]
        return np.select(cases, [typical, from_top], in_window)


def _extremity(block: Block, state: State) -> Array:
    """Per candidate, how far a rate gets from the scale of the data, or a probability from 1/2."""
    furthest = np.zeros(state.draws)
    if not block.law:
        return furthest
    row, args = block.law.distribution, block.law.args
    parameters = parameters_of(row, len(args))
    for parameter, arg, scale in zip(parameters, args, argument_scales(block), strict=True):
        if parameter.rank or isinstance(arg, Fixed) or parameter.domain.holds(np.array(-1.0)):
            continue
        if not (scale or row.discrete or block.role == Role.OBSERVED):
            continue  # its unit is not known
        upper = np.array(np.inf if parameter.domain.holds(np.array(2.0)) else 1.0)
        distance = np.abs(
            unconstrain(arg.evaluate(state) / (scale or UNIT).size, np.zeros(()), upper)
        )
        furthest = np.maximum(furthest, np.where(np.isfinite(distance), distance, 0).max(1))
    return furthest
