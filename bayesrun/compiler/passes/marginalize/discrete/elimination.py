"""Variable elimination, planned once as a circuit. Sums that are independent are planned together.

A potential is a table of nodes, with an entry for each combination of values of its scope. Summing
an unknown out joins the potentials that hold it into one over its neighbours. Sums that join the
same tables in the same way are planned once, as for animals with one capture history.
"""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.analysis.variables import State
from bayesrun.compiler.passes.marginalize.discrete.circuit import (
    CONSTANTS,
    IMPOSSIBLE,
    UNIT,
    Circuit,
)
from bayesrun.compiler.passes.marginalize.discrete.potentials import Potentials
from bayesrun.compiler.passes.marginalize.discrete.ragged import (
    distinct_lists,
    ranges,
    spread,
    starts_of,
    strides_of,
)
from bayesrun.compiler.passes.marginalize.discrete.unknowns import MOST_CASES, Unknowns
from bayesrun.compiler.passes.table import Table, distinct_rows

_WIDE = 8  # values, from which a shared table is worth multiplying as a matrix
_MOST_SHARING = 100  # how many times fewer cases there may be once equal sums are merged


class Buckets:
    """Each potential belongs to the first of its unknowns to be summed out, or else to number 0.

    Summing out an unknown makes a potential over its `others`. These come last, in order. The
    nodes of a potential are `entries`, from its place in `starts`, at `strides` along its scope.
    """

    def __init__(self, unknowns: Unknowns, potentials: Potentials, entries: Array) -> None:
        level, others = _elimination_order(unknowns, potentials.scopes)
        self.unknowns, self.size, self.others = unknowns, unknowns.size, others
        listed = [potentials.scopes, others[1:]]
        width = max(scopes.shape[1] for scopes in listed)
        self.scopes = np.vstack([np.pad(s, ((0, 0), (0, width - s.shape[1]))) for s in listed])
        self.sizes = self.size[self.scopes]
        self.strides, self.lengths = strides_of(self.sizes), self.sizes.prod(1)
        self.starts = np.pad(potentials.starts, (0, len(self.size) - 1))
        self.entries, self._filled, self._listed = entries, len(entries), 0

        levels = np.where(self.scopes > 0, level[self.scopes], np.inf)
        self.owner = self.scopes[np.arange(len(self.scopes)), levels.argmin(1)]
        self._members = np.argsort(self.owner, kind="stable")
        self.counts = np.bincount(self.owner, minlength=len(self.size))
        self._first_members = starts_of(self.counts)

        # A bucket's cases run over its others and then, fastest, over its own unknown.
        self._outputs = self.size[self.others].prod(1)
        self._divisors = np.ones_like(self.scopes)
        for other, stride in zip(self.others.T, strides_of(self.size[self.others]).T, strict=True):
            own = (stride * self.size)[self.owner, None]
            self._divisors = np.where(self.scopes == other[self.owner, None], own, self._divisors)
        self._divisors[self.sizes == 1] = 1
        self._layout = distinct_rows([*self.sizes.T, *self._divisors.T], len(self.scopes))[1]
        # Unknowns with the same number of values whose sums do not need each other.
        keys = level[1:] * (self.size.max() + 1) + self.size[1:]
        self.batches = [rows + 1 for rows in group_rows(keys)]

    def members(self, unknowns: Array) -> Array:
        """The potentials of each unknown, end to end."""
        return self._members[ranges(self._first_members[unknowns], self.counts[unknowns])]

    def sum_of(self, unknowns: Array) -> Array:
        """The potential that summing out each unknown makes."""
        return len(self.scopes) - len(self.size) + unknowns

    def sum_out(self, circuit: Circuit, batch: Array) -> None:
        distinct, number = batch, np.arange(len(batch))
        if len(batch) > 2:
            members, counts = self.members(batch), self.counts[batch]
            members = members[np.lexsort((self.starts[members], self.owner[members]))]
            first, number = distinct_lists(counts, self.starts[members], self._layout[members])
            distinct = batch[first]
        outputs = self._outputs[distinct]
        starts = self._reserve(int(outputs.sum()), batch[0]) + starts_of(outputs)
        self.starts[self.sum_of(batch)] = starts[number]
        plain, size = np.ones(len(distinct), bool), int(self.size[batch[0]])
        for rows, matrix in self._sharing_a_matrix(distinct) if size >= _WIDE else ():
            members = self.members(distinct[rows])
            counts, alone = self.counts[distinct[rows]] - 1, self.lengths[members] == size
            vectors = self._joined(circuit, members[alone], counts, np.full(len(rows), size))
            shared = self._joined(circuit, matrix, np.ones(1, np.intp), self.lengths[matrix])
            sums = circuit.matrix_product(vectors.reshape(-1, size), shared.reshape(-1, size))
            self.entries[ranges(starts[rows], outputs[rows])], plain[rows] = sums.ravel(), False
        if plain.any():
            own, outputs = distinct[plain], outputs[plain]
            joint = self._joined(circuit, self.members(own), self.counts[own], outputs * size)
            self.entries[ranges(starts[plain], outputs)] = circuit.any_of(joint.reshape(-1, size))

    def _sharing_a_matrix(self, batch: Array) -> list[tuple[Array, Array]]:
        """Sets of unknowns that one and the same table links to their others, and that table."""
        members = self.members(batch)
        rows = np.repeat(np.arange(len(batch)), self.counts[batch])
        wide = self.lengths[members] > self.size[batch[0]]
        wide &= np.bincount(rows, wide)[rows] == 1
        rows, members = rows[wide], members[wide]
        groups = group_rows(self.starts[members] * len(self._layout) + self._layout[members])
        return [(rows[group], members[group[:1]]) for group in groups]

    def _joined(self, circuit: Circuit, members: Array, counts: Array, cases: Array) -> Array:
        """For each list of potentials and each of its first `cases`, a node for their product."""
        self._count(int(counts @ cases), int(self.owner[members[0]]) if len(members) else 1)
        which, case = spread(cases)
        member = members[ranges(starts_of(counts)[which], counts[which])]
        entry, case = self.starts[member], np.repeat(case, counts[which])
        for j in range(self.sizes.shape[1]):
            digit = case // self._divisors[member, j] % self.sizes[member, j]
            entry += digit * self.strides[member, j]
        return circuit.all_of(self.entries[entry], counts[which])

    def _reserve(self, count: int, unknown: int) -> int:
        self._count(count, unknown)
        if self._filled + count > len(self.entries):
            self.entries = np.pad(self.entries, (0, self._filled + count))
        self._filled += count
        return self._filled - count

    def _count(self, cases: int, unknown: int) -> None:
        self._listed += cases
        if self._listed > MOST_CASES:
            raise self.unknowns.too_many_cases(unknown)


@dataclass(frozen=True, eq=False)
class SumPlan:
    """The circuit's inputs are its constants and then the rows of `terms`.

    The sum is that of the `roots`, one for each set of unknowns that is independent of the rest.
    `node_of_part` gives each part of the potentials its input.
    """

    circuit: Circuit
    terms: list[Table]
    roots: Array
    buckets: Buckets
    node_of_part: Array

    def inputs(self, state: State) -> Array:
        """As (inputs, draws)."""
        inputs = [np.repeat(CONSTANTS[:, None], state.draws, axis=1)]
        for table in self.terms:
            terms = table.scope.of_rank(table.exprs[0], 0).evaluate(state).T
            inputs.append(np.broadcast_to(terms, (len(table), state.draws)))
        return np.concatenate(inputs)

    def total(self, state: State) -> Array:
        """The log of the sum, for each draw."""
        return self.circuit.total(self.inputs(state), self.roots)

    def root_of_unknowns(self) -> Array:
        """For each unknown's number, the position of its root. Number 0 has none, and gets -1."""
        buckets = self.buckets
        position, found = np.cumsum(buckets.owner == 0) - 1, np.full(len(buckets.size), -1)
        for batch in reversed(buckets.batches):
            sums = buckets.sum_of(batch)
            found[batch] = np.where(buckets.owner[sums], found[buckets.owner[sums]], position[sums])
        return found


def eliminate(unknowns: Unknowns, potentials: Potentials) -> SumPlan:
    weights, ends = potentials.weights, np.cumsum([1, *map(len, potentials.parts)])
    circuit, parts = Circuit(UNIT + int(ends[-1])), weights.indices.astype(np.intp)
    entries = circuit.weighted(UNIT + parts, np.diff(weights.indptr), weights.data)
    buckets = Buckets(unknowns, potentials, np.where(potentials.possible, entries, IMPOSSIBLE))
    for batch in buckets.batches:
        buckets.sum_out(circuit, batch)
    roots = buckets.entries[buckets.starts[buckets.owner == 0]]
    circuit, live, number = circuit.trimmed(roots)
    buckets.entries = number[buckets.entries]
    used = np.split(live[UNIT:], ends)[1:]
    terms = [p.take(np.flatnonzero(own)) for p, own in zip(potentials.parts, used, strict=False)]
    return SumPlan(
        circuit, list(filter(len, terms)), number[roots], buckets, number[UNIT : len(live)]
    )


def _elimination_order(unknowns: Unknowns, scopes: Array) -> tuple[Array, Array]:
    """Per unknown: the level at which it is summed out, and the others that its sum depends on.

    Sums of one level do not need each other. The next is the one with the fewest cases, but an
    unknown that only links others goes first, since no data of its own keep its sum from being
    shared: the survivors between two counts leave one transition matrix for all sites.
    """
    linked = _links(scopes, len(unknowns.size))
    size = unknowns.size.tolist()
    bits = np.rint(np.log2(unknowns.size) * 2**20).astype(int).tolist()  # whole, so ties are exact
    weight = {one: bits[one] + sum(bits[n] for n in near) for one, near in linked.items()}
    widths = np.broadcast_to((scopes > 0).sum(1)[:, None], scopes.shape)
    widest = np.zeros(len(size), np.intp)
    np.maximum.at(widest, scopes, widths)
    widest[scopes[widths == 1]] = 0
    late = {one: len(near) + 1 != widest[one] for one, near in linked.items()}
    level, others, cases = [0] * len(size), {}, 0
    heapq.heapify(queue := [(late[one], weight[one], 0, one) for one in linked])
    while queue:
        _, *key, one = heapq.heappop(queue)
        if one in others or key != [weight[one], level[one]]:
            continue
        near = others[one] = sorted(linked.pop(one))
        own = size[one] * math.prod(size[n] for n in near)
        if own > MOST_CASES or (cases := cases + own) > _MOST_SHARING * MOST_CASES:
            raise unknowns.too_many_cases(one)
        for other in near:
            new = [n for n in near if n != other and n not in linked[other]]
            linked[other].remove(one)
            linked[other].update(new)
            weight[other] += sum(bits[n] for n in new) - bits[one]
            level[other] = max(level[other], level[one] + 1)
            heapq.heappush(queue, (True, weight[other], level[other], other))
    padded = np.zeros((len(size), max(map(len, others.values()), default=0)), np.intp)
    for one, near in others.items():
        padded[one, : len(near)] = near
    return np.array(level), padded


def _links(scopes: Array, count: int) -> dict[int, set[int]]:
    linked = defaultdict(set)
    for a, b in combinations(scopes.T, 2):
        for pair in np.unique((a * count + b)[(a > 0) & (b > 0)]).tolist():
            one, other = divmod(pair, count)
            linked[one].add(other)
            linked[other].add(one)
    return dict(linked)
