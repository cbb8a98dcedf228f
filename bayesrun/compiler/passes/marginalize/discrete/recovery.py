"""Exact draws of summed-out unknowns, given draws of the parameters: elimination run backwards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.completion import Values, check_result_size
from bayesrun.compiler.numeric.evaluate import CELLS_PER_STEP, derive_needed, start_state
from bayesrun.compiler.passes.marginalize.discrete.elimination import Buckets
from bayesrun.compiler.passes.marginalize.discrete.groups import is_discrete_unknown
from bayesrun.compiler.passes.marginalize.discrete.planning import EDGE, Summation
from bayesrun.compiler.passes.marginalize.discrete.ragged import starts_of

_CHUNK_CELLS = 4_000_000
_CHECKED_CELLS = 10_000_000
_LEAST_CHECKED, _MOST_CHECKED = 100, 4000
_EDGE_MASS = 1e-4
_MISSED_MASS = 1e-3  # of the whole posterior, outside the windows


@dataclass(frozen=True, eq=False)
class Conditional:
    """One group of unknowns, given the parameters of the model that they were summed out of."""

    summation: Summation

    @property
    def parameters(self) -> list[str]:
        free = self.summation.bound.blocks_with(Role.FREE)
        return list(dict.fromkeys(b.name for b in free if not is_discrete_unknown(b)))

    def digits(self, values: Values, draws: int, seed: tuple[int, ...]) -> Array:
        """Which of its values each unknown takes, as (unknowns, draws)."""
        given = {name: values(name) for name in self.parameters}
        return np.concatenate([digits for digits, _ in self._sample(given, draws, seed)], axis=1)

    def stays_inside_windows(self, values: Values) -> bool:
        """Whether the counts' windows hold the posterior, judged at evenly spaced draws."""
        summation, windowed = self.summation, self.summation.unknowns.windowed
        if not windowed.any():
            return True
        given = {name: values(name) for name in self.parameters}
        cheap = _CHECKED_CELLS // (1 + summation.plan.circuit.operations)
        some, draws = spaced(given, int(np.clip(cheap, _LEAST_CHECKED, _MOST_CHECKED)))
        mass = np.sum([edge for _, edge in self._sample(some, draws, (0,))], axis=0) / draws
        if not (mass[windowed] < _EDGE_MASS).all():
            return False
        some, draws = spaced(given, _LEAST_CHECKED if given else 1)
        if (wide := summation.covering(state := self._state(some, 0, draws))) is None:
            return True
        with np.errstate(all="ignore"):
            missed = wide.plan.total(state) - summation.plan.total(state)
        return bool(np.logaddexp.reduce(missed) - np.log(draws) < _MISSED_MASS)

    def _state(self, given: dict[str, Array], start: int, count: int) -> State:
        bound, part = self.summation.bound, {n: v[start : start + count] for n, v in given.items()}
        with np.errstate(all="ignore"):
            return derive_needed(bound, start_state(bound, part, count))

    def _sample(
        self, given: dict[str, Array], draws: int, seed: tuple[int, ...]
    ) -> Iterator[tuple[Array, Array]]:
        """Per chunk of draws: the digits, and each unknown's summed chance of being at its edge."""
        plan, sizes = self.summation.plan, self.summation.unknowns.size
        cells = plan.circuit.operations + sizes @ plan.buckets.counts
        cells += sum(block.cells.size for block in self.summation.bound.blocks)
        chunk = max(1, max(_CHUNK_CELLS, CELLS_PER_STEP * len(plan.circuit.steps)) // cells)
        for start in range(0, draws, chunk):
            count, rng = min(chunk, draws - start), np.random.default_rng([*seed, start])
            digits = np.zeros((len(sizes), count), np.min_scalar_type(sizes.max()))
            edge = np.zeros(len(sizes))
            with np.errstate(all="ignore"):
                nodes = plan.circuit.run(plan.inputs(self._state(given, start, count)))
                for batch in reversed(plan.buckets.batches):
                    weights = _log_weights(plan.buckets, batch, nodes, digits)
                    digits[batch], edge[batch] = _draw(weights, rng)
            yield digits, edge


def spaced(values: dict[str, Array], count: int) -> tuple[dict[str, Array], int]:
    """At most `count` evenly spaced draws, and their number."""
    available = len(next(iter(values.values()), range(count)))
    kept = np.linspace(0, available - 1, min(available, count)).astype(int)
    return {name: each[kept] for name, each in values.items()}, len(kept)


def _log_weights(buckets: Buckets, batch: Array, nodes: Array, digits: Array) -> Array:
    """Each value's log weight, given those drawn already, as (values, unknowns, draws)."""
    members = buckets.members(batch)
    scopes, strides = buckets.scopes[members], buckets.strides[members]
    stride = (strides * (scopes == buckets.owner[members, None])).sum(1)
    entry = buckets.starts[members] + np.arange(buckets.size[batch[0]])[:, None] * stride
    if buckets.others[batch].any():
        shift = (digits[scopes] * strides[..., None]).sum(1)
        terms = nodes[buckets.entries[entry[..., None] + shift], np.arange(nodes.shape[1])]
    else:
        terms = nodes[buckets.entries[entry]]
    if len(members) == len(batch):
        return terms
    return np.add.reduceat(terms, starts_of(buckets.counts[batch]), axis=1)


def _draw(weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    running = np.cumsum(np.exp(weights - weights.max(0)), axis=0)
    below_edge = running[-1 - min(len(running) - 1, max(1, int(len(running) * EDGE)))]
    drawn = (running <= rng.random(running.shape[1:]) * running[-1]).sum(0)
    return drawn, (1 - below_edge / running[-1]).sum(1)


def with_unknowns(
    groups: Sequence[Conditional], values: Values, draws: int, seed: tuple[int, ...]
) -> Values:
    """The values of the model that ran, and a group's unknowns once one of them is asked for."""
    digits = cache(lambda number: groups[number].digits(values, draws, (*seed, number)))

    def extended(name: str) -> Array:
        for number, group in enumerate(groups):
            unknowns = group.summation.unknowns
            if (own := unknowns.numbers.get(name)) is not None:
                variable = group.summation.bound.variables[name]
                check_result_size(name, draws, variable.size)
                rest = values(name) if name in group.parameters else variable.value
                return np.where(own > 0, digits(number)[own].T + unknowns.least[own], rest)
        return values(name)

    return extended
