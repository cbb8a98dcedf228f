"""A sum over discrete values as an arithmetic circuit on log probabilities.

Nodes are numbered from 0: three constants, the inputs, and then the results of each step. A step
makes many nodes at once, as weighted sums (products of probabilities), as `log_sum_exp` (sums of
probabilities), or as a product of two matrices of probabilities. Equal nodes are made only once,
and impossible ones not at all.

The circuit travels to Stan as data, and the function `sum_out` runs it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.numeric.evaluate import CHUNK_CELLS
from bayesrun.compiler.passes.marginalize.discrete.ragged import distinct_lists, spread, starts_of
from bayesrun.language.catalog import internal_function
from bayesrun.language.catalog.containers import as_vector

IMPOSSIBLE, CERTAIN, UNIT = 0, 1, 2
CONSTANTS = np.array([-np.inf, 0, 1])  # the values of those nodes
_CHUNK = 16  # a longer sum is made in pieces, which similar sums share
_FEW = 16  # lists, among which it does not pay to look for equal ones
_SMALLEST_PRODUCT = 1e-280  # below it, a sum of scaled probabilities may have lost terms


class StepKind(IntEnum):
    SUM = 1
    LOG_SUM = 2
    MATRIX_PRODUCT = 3


@dataclass(frozen=True, eq=False)
class CircuitStep:
    """Each new node joins a list of `sources`, which have `weights` in a SUM.

    A MATRIX_PRODUCT has two lists, each a matrix with rows of `width` nodes. It makes a node for
    each row of the first with each row of the second: the `log_sum_exp` of the two rows' sum.
    """

    kind: StepKind
    lengths: Array
    sources: Array
    weights: Array = field(default_factory=lambda: np.zeros(0))
    width: int = 0

    def __len__(self) -> int:
        return int((self.lengths // self.width).prod()) if self.width else len(self.lengths)

    @cached_property
    def _sparse(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.weights, self.sources, np.append(0, np.cumsum(self.lengths))))

    @cached_property
    def _padded(self) -> Array:
        """The lists as columns."""
        columns = np.full((self.lengths.max(), len(self)), IMPOSSIBLE)
        columns[spread(self.lengths)[::-1]] = self.sources
        return columns

    def run(self, nodes: Array) -> Array:
        """The step's nodes, from the earlier ones as (nodes, draws)."""
        if self.kind == StepKind.SUM:
            return self._sparse @ nodes[: self._sparse.shape[1]]
        if self.kind == StepKind.LOG_SUM:
            read = nodes[self._padded]
            read -= (top := _finite(read.max(0)))
            return np.log(np.exp(read, out=read).sum(0)) + top
        left, right = self._matrices(nodes[self.sources])
        tops = [_finite(side.max(2, keepdims=True)) for side in (left, right)]
        product = np.exp(left - tops[0]) @ np.exp(right - tops[1]).mT
        result = np.log(product) + tops[0] + tops[1].mT
        draw, row, column = np.nonzero(product < _SMALLEST_PRODUCT)
        result[draw, row, column] = np.logaddexp.reduce(left[draw, row] + right[draw, column], 1)
        return result.reshape(len(result), -1).T

    def shares(self, nodes: Array, own: Array, shares: Array) -> Array:
        """What each source gets of the `shares` of the step's `own` nodes."""
        if self.kind == StepKind.SUM:
            return np.repeat(shares, self.lengths, axis=0) * self.weights[:, None]
        if self.kind == StepKind.LOG_SUM:
            own, shares = (np.repeat(each, self.lengths, axis=0) for each in (own, shares))
            return shares * np.exp(nodes[self.sources] - _finite(own))
        left, right = self._matrices(nodes[self.sources])
        own, shares = (each.T.reshape(*left.shape[:2], -1, 1) for each in (own, shares))
        lefts, rights = [], np.zeros(right.shape)
        for row in range(left.shape[1]):
            joint = shares[:, row] * np.exp(left[:, row, None] + right - _finite(own[:, row]))
            lefts.append(joint.sum(1))
            rights += joint
        return np.hstack([*lefts, rights.reshape(len(right), -1)]).T

    def _matrices(self, read: Array) -> Iterator[Array]:
        """Both sides, as (draws, rows, width)."""
        sides = np.split(read, self.lengths[:1])
        return (side.T.reshape(read.shape[1], -1, self.width) for side in sides)

    def take(self, kept: Array) -> Self:
        """The step for a mask of its nodes."""
        at = np.repeat(kept, self.lengths)
        weights = self.weights[at] if self.kind == StepKind.SUM else self.weights
        return replace(self, lengths=self.lengths[kept], sources=self.sources[at], weights=weights)


def _finite(tops: Array) -> Array:
    return np.where(np.isfinite(tops), tops, 0)


@dataclass
class Circuit:
    """`inputs` counts the constants too. Lists of nodes are given end to end, with `lengths`."""

    inputs: int
    steps: list[CircuitStep] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.size = self.inputs + sum(map(len, self.steps))

    @property
    def operations(self) -> int:
        """Roughly, in one run. A matrix product does about eight in the time of one other."""
        return sum(len(step.sources) + len(step) * step.width // 8 for step in self.steps)

    def all_of(self, nodes: Array, lengths: Array) -> Array:
        """For each list, a node for the log of the product of its probabilities."""
        lists, possible = np.repeat(np.arange(len(lengths)), lengths), np.ones(len(lengths), bool)
        possible[lists[nodes == IMPOSSIBLE]] = False
        kept = possible[lists] & (nodes != CERTAIN)
        keys, times = np.unique(lists[kept] * self.size + nodes[kept], return_counts=True)
        lists, nodes = np.divmod(keys, self.size)
        sums = self.weighted(nodes, np.bincount(lists, minlength=len(lengths)), times * 1.0)
        return np.where(possible, sums, IMPOSSIBLE)

    def weighted(self, nodes: Array, lengths: Array, weights: Array) -> Array:
        """For each list, a node for its weighted sum."""
        if lengths.max(initial=0) <= _CHUNK:
            return self._add(CircuitStep(StepKind.SUM, lengths, nodes, weights))
        lists, position = spread(lengths)
        cuts = np.flatnonzero(position % _CHUNK == 0)
        pieces = self._add(
            CircuitStep(StepKind.SUM, np.diff(cuts, append=len(nodes)), nodes, weights)
        )
        return self.all_of(pieces, np.bincount(lists[cuts], minlength=len(lengths)))

    def any_of(self, nodes: Array) -> Array:
        """For each row of nodes, a node for the log of the sum of its probabilities."""
        possible = nodes != IMPOSSIBLE
        return self._add(CircuitStep(StepKind.LOG_SUM, possible.sum(1), nodes[possible]))

    def matrix_product(self, left: Array, right: Array) -> Array:
        """`any_of(all_of(a row of left, a row of right))` for every pair of rows, as a matrix."""
        lengths, sources = np.array([left.size, right.size]), np.append(left, right)
        made = self._append(
            CircuitStep(StepKind.MATRIX_PRODUCT, lengths, sources, width=left.shape[1])
        )
        possible = (left != IMPOSSIBLE) * 1.0 @ (right != IMPOSSIBLE).T
        return np.where(possible, made.reshape(possible.shape), IMPOSSIBLE)

    def _add(self, step: CircuitStep) -> Array:
        """Nodes for the step's lists. An empty list, a plain copy and a repeat need no new one."""
        is_sum, starts = step.kind == StepKind.SUM, starts_of(step.lengths)
        result = np.full(len(starts), CERTAIN if is_sum else IMPOSSIBLE)
        copies = np.flatnonzero(step.lengths == 1)
        copies = copies[step.weights[starts[copies]] == 1] if is_sum else copies
        result[copies] = step.sources[starts[copies]]
        needed = step.lengths > 0
        needed[copies] = False
        step = step if needed.all() else step.take(needed)
        if len(step) > _FEW:
            columns = (step.sources, step.weights) if is_sum else (step.sources,)
            first, number = distinct_lists(step.lengths, *columns)
            distinct = step.take(np.bincount(first, None, len(step)) > 0)
            result[needed] = self._append(distinct)[number]
        elif len(step):
            result[needed] = self._append(step)
        return result

    def _append(self, step: CircuitStep) -> Array:
        self.steps.append(step)
        self.size += len(step)
        return np.arange(self.size - len(step), self.size)

    def trimmed(self, roots: Array) -> tuple[Self, Array, Array]:
        """Only what the roots need; a mask of the inputs that it keeps; each node's new number."""
        live, end = np.zeros(self.size, bool), self.size
        live[: len(CONSTANTS)] = live[roots] = True
        kept = []
        for step in reversed(self.steps):
            own = live[end - len(step) : end]
            end -= len(step)
            if own.any():
                own |= step.kind == StepKind.MATRIX_PRODUCT
                kept.append(step if own.all() else step.take(own))
                live[kept[-1].sources] = True
        number = np.where(live, np.cumsum(live) - 1, IMPOSSIBLE)
        steps = [replace(step, sources=number[step.sources]) for step in kept[::-1]]
        inputs = live[: self.inputs]
        return type(self)(int(inputs.sum()), steps), inputs, number

    def run(self, inputs: Array) -> Array:
        """Every node, as (nodes, draws), from the first `self.inputs` of them."""
        nodes, end = np.empty((self.size, inputs.shape[1])), self.inputs
        nodes[:end] = inputs
        with np.errstate(all="ignore"):
            for step in self.steps:
                nodes[end : end + len(step)] = step.run(nodes)
                end += len(step)
        return nodes

    def total(self, inputs: Array, roots: Array) -> Array:
        """The sum of the roots for each draw, worked out a few draws at a time."""
        chunks = min(inputs.shape[1], 1 + inputs.shape[1] * self.operations // CHUNK_CELLS)
        parts = np.array_split(inputs, chunks, axis=1)
        return np.concatenate([self.run(part)[roots].sum(0) for part in parts])

    def shares(self, nodes: Array, roots: Array) -> Array:
        """The derivative of the roots' sum by each node.

        For a case's own input, that is the case's posterior probability.
        """
        shares, end = np.zeros(nodes.shape), self.size
        np.add.at(shares, roots, 1)
        for step in reversed(self.steps):
            own = slice(end - len(step), end)
            np.add.at(shares, step.sources, step.shares(nodes, nodes[own], shares[own]))
            end -= len(step)
        return shares

    def encoded(self, roots: Array) -> dict[str, Array]:
        """The data for `sum_out`, which gives the roots' sum. Its nodes count from 1."""
        distinct, times = np.unique(roots, return_counts=True)
        steps = [
            *self.steps,
            CircuitStep(StepKind.SUM, np.array([len(times)]), distinct, times * 1.0),
        ]
        return {
            "steps": np.ravel([(step.kind, len(step), step.width) for step in steps]),
            "lengths": np.concatenate([step.lengths for step in steps]),
            "sources": np.concatenate([step.sources for step in steps]) + 1,
            "weights": np.concatenate([step.weights for step in steps]),
        }


@lru_cache(maxsize=4)
def _decoded(*encoded: bytes) -> list[CircuitStep]:
    """Kept, since the search for modes evaluates one density many times."""
    listed, sizes, from_one, weights = map(np.frombuffer, encoded)
    lengths, sources, steps = sizes.astype(np.intp), from_one.astype(np.intp) - 1, []
    for kind, count, width in listed.astype(int).reshape(-1, 3).tolist():
        own, lengths = np.split(lengths, [2 if width else count])
        read, sources = np.split(sources, [own.sum()])
        times, weights = np.split(weights, [len(read) * (kind == StepKind.SUM)])
        steps.append(CircuitStep(StepKind(kind), own, read, times, width))
    return steps


def _sum_out(terms: Array, *encoded: Array) -> Array:
    steps = _decoded(*(each.tobytes() for each in encoded))
    terms = as_vector(terms)
    flat = terms.reshape(-1, terms.shape[-1]).T
    inputs = np.vstack([np.repeat(CONSTANTS[:, None], flat.shape[1], axis=1), flat])
    return Circuit(len(inputs), steps).total(inputs, np.array([-1])).reshape(terms.shape[:2])


internal_function("sum_out", _sum_out, 1, 1, 1, 1, 1)
