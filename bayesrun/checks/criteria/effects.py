"""Integrating each group's own continuous unknowns out of its density, by adaptive quadrature.

For a site with an intercept `a[j]`, this gives the integral of p(y[j, ] | a[j]) p(a[j] | mu, tau)
over `a[j]`, at each draw of `mu` and `tau`. A few draws first show how many peaks the integrands
have, and how fine a rule they need.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import Reach, downstream
from bayesrun.compiler.analysis.variables import State
from bayesrun.compiler.numeric.evaluate import compute, derive_needed, start_state
from bayesrun.compiler.numeric.quadrature import (
    RAY,
    Hill,
    Integrand,
    LineRule,
    climbed,
    hermite_rule,
    log_integral,
    other_hills,
    sinh_rule,
)
from bayesrun.compiler.numeric.support import constrain, log_jacobian, support_of, unconstrain
from bayesrun.compiler.observations import Observations
from bayesrun.compiler.passes.marginalize.discrete.recovery import spaced

type UnitDensity = Callable[[State], Array]  # of each unit and its effects, as (draws, units)

_FEWEST_NODES = {2: 5, 3: 4, 4: 3, 5: 3}  # along each axis, by the number of effects
_MOST_NODES, _MOST_PEAKS = 22, 5
_MOST_WORK = 5_000_000  # densities for each draw
_CHECKED_DRAWS = 10
_NEGLIGIBLE = -12  # the log mass of a peak, against that of the first
_TOLERANCE, _BIAS = 0.05, 0.002  # in the log density of any one unit, and on average


def own_effects(seen: Observations, owners: Reach) -> dict[Block, Array]:
    """The rows of continuous unknowns that bear on a single unit, with their units."""
    found = {}
    for block in seen.latent:
        units = owners.of(block)
        if block.law and not block.law.distribution.discrete and (units >= 0).any():
            found[block.take(np.flatnonzero(units >= 0))] = units[units >= 0]
    return found


@dataclass(frozen=True, eq=False)
class _EffectCells:
    """The cells of one block. `places` has each one's unit, and its number within that unit."""

    name: str
    cells: Array
    places: tuple[Array, Array]
    ends: tuple[Array, Array]


class Effects:
    """Integrates out the effects of `count` units.

    `priors` are the rows that define the effects, with the unit of each, and `values` hold their
    draws. Call `locate` and then `refine` before `integral`.
    """

    def __init__(
        self,
        bound: BoundModel,
        priors: Mapping[Block, Array],
        count: int,
        values: Mapping[str, Array],
    ) -> None:
        self.bound, self.priors, self.parts = bound, priors, list[_EffectCells]()
        taken = np.zeros(count, np.intp)
        for block, units in priors.items():
            units = np.repeat(units, block.flat_cells.shape[1])
            order, number = np.argsort(units, kind="stable"), taken[units]
            number[order] += np.arange(len(order)) - np.searchsorted(units[order], units[order])
            taken += np.bincount(units, minlength=count)
            ends = support_of(block).fixed_ends
            self.parts.append(_EffectCells(block.name, block.cells.ravel(), (units, number), ends))
        self.size, self.values = int(taken.max()), values
        self.rule, self.peaks = hermite_rule(1), 1
        moved = downstream(bound, priors.keys()).names if priors else []
        self.derived = [block for block in bound.needed_derived if block.name in moved]
        self.centre, self.scale = np.zeros((count, self.size)), np.ones((count, self.size))

    def locate(self) -> bool:
        """Find where the effects' draws lie. False if they are too many, or their range moves."""
        laws = [block.law.distribution for block in self.priors if block.law]
        if self.size > max(_FEWEST_NODES) or any(
            law.space != "interval" or not law.proper for law in laws
        ):
            return False
        for part in self.parts:
            line = unconstrain(self.values[part.name][:, part.cells], *part.ends)
            low, middle, high = np.quantile(line.clip(-1e300, 1e300), [0.16, 0.5, 0.84], axis=0)
            self.centre[part.places], self.scale[part.places] = middle, (high - low) / 2
        return not any(support_of(b).moves for b in self.priors) and bool((self.scale > 0).all())

    def refine(self, density: UnitDensity, rows: int) -> float:
        """Choose the number of peaks, and the first rule that a finer one agrees with.

        It returns 0 if there is such a rule, and otherwise the error of the finest affordable.
        """
        some, count = spaced(dict(self.values), _CHECKED_DRAWS)
        state = derive_needed(self.bound, start_state(self.bound, some, count))
        log_f = self._integrand(density, state)
        hills = self._hills(log_f, state.draws, _MOST_PEAKS)
        masses = np.array([log_f(hill.centre[None])[0] + hill.log_volume for hill in hills])
        self.peaks = 1 + np.nonzero(masses > masses[0] + _NEGLIGIBLE)[0].max(initial=0)
        rules, hills = _rules(self.size), hills[: self.peaks]
        before, error = log_integral(log_f, hills, rules[0]), np.inf
        for rule, finer in pairwise(rules):
            if self.peaks == _MOST_PEAKS or self._evaluations(rule) * rows > _MOST_WORK:
                break
            gaps = before - (before := log_integral(log_f, hills, finer))
            self.rule, error = rule, float(abs(gaps).max())
            if error < (_TOLERANCE if len(rule.nodes) > 1 else 1e-6) and abs(gaps.mean()) < _BIAS:
                return 0.0
        return error

    @property
    def evaluations(self) -> int:
        """Roughly how often each draw's density is evaluated."""
        return self._evaluations(self.rule)

    def _evaluations(self, rule: LineRule) -> int:
        climb, scan = 6 * self.size, 2 * self.size * len(RAY) * (self.peaks > 1)
        return int(self.peaks * (len(rule.nodes) ** self.size + climb) + scan)

    def integral(self, density: UnitDensity, state: State) -> Array:
        """The log integral of each unit's density, as (draws, units). It overwrites the effects."""
        if not self.size:
            return density(state)
        log_f = self._integrand(density, state)
        return log_integral(log_f, self._hills(log_f, state.draws, self.peaks), self.rule)

    def _integrand(self, density: UnitDensity, state: State) -> Integrand:
        def at(line: Array) -> Array:
            weights = -(line**2 + np.log(2 * np.pi)) / 2  # for an effect that a unit lacks
            for part in self.parts:
                own = line[:, *part.places]
                state.assign(part.name, part.cells, constrain(own, *part.ends))
                weights[:, *part.places] = log_jacobian(own, *part.ends)
            for block in self.derived:
                compute(block, state)
            return weights.sum(-1) + density(state)

        return lambda points: np.array(list(map(at, points)))

    def _hills(self, log_f: Integrand, draws: int, most: int) -> list[Hill]:
        """The peak nearest to the draws, then any along each effect or towards the other units."""
        unit, shape = np.eye(self.size), (draws, *self.centre.shape)
        axes = np.broadcast_to(self.scale, shape)[..., None] * unit
        home = climbed(log_f, Hill(np.broadcast_to(self.centre, shape), axes))
        if most == 1:
            return [home]
        inwards = [self.centre.mean(0) - home.centre] * (self.size > 1)
        directions = np.array([*(np.broadcast_to(row, shape) for row in unit), *inwards])
        return [home, *other_hills(log_f, home, directions, most - 1)]


def _rules(size: int) -> list[LineRule]:
    """Ever finer rules for this many effects. Only a single effect can afford heavy tails."""
    if size == 1:
        return [*map(hermite_rule, (1, 9)), sinh_rule(41, 5), sinh_rule(81, 6), sinh_rule(201, 7)]
    return list(map(hermite_rule, (1, *range(_FEWEST_NODES[size], _MOST_NODES, 2))))
