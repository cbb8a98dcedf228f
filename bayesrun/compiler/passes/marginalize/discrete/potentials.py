"""The log density as potentials: for each set of unknowns, one table over their values.

An entry of a table is a weighted sum of `parts`, which are functions of the parameters alone. So
the rows of a site in an N-mixture, `y[i, j] ~ dbin(p, N[i])`, leave for each value of `N[i]` a
constant and a weight for each of `log(p)` and `log(1 - p)`, however many rows there are.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.passes.marginalize.discrete.cases import Cases
from bayesrun.compiler.passes.marginalize.discrete.polynomial import expanded
from bayesrun.compiler.passes.marginalize.discrete.ragged import distinct_lists, ranges, starts_of
from bayesrun.compiler.passes.marginalize.discrete.unknowns import MOST_CASES, Unknowns
from bayesrun.compiler.passes.table import Table, distinct_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PARTS_PER_TERM = 1.5  # a whole log density costs more than a part of one

# Distinct parts (None for the number 1), the terms that have one, which one, and its weight.
type _Link = tuple[Table | None, Array, Array, Array]


@dataclass(frozen=True, eq=False)
class Potentials:
    """The table over `scopes[n]` begins at entry `starts[n]`. Equal tables are held once.

    An entry that is `possible` is its row of `weights` times 1 and then the rows of the `parts`.
    `first_parts` tells, for each `Cases`, where its own begin among those.
    """

    scopes: Array
    starts: Array
    possible: Array
    weights: csr_array
    parts: list[Table]
    first_parts: list[int]


def combine(
    listed: Sequence[Cases],
    unknowns: Unknowns,
    values: ValueRanges | None,
    apart: Collection[Block] = (),
) -> Potentials:
    """Add up the cases that share a scope. Without `values`, each term is a part as it stands."""
    from scipy.sparse import csr_array

    width = max(cases.scopes.shape[1] for cases in listed)
    scopes = np.vstack([np.pad(c.scopes, ((0, 0), (0, width - c.scopes.shape[1]))) for c in listed])
    shifts = np.cumsum([0, *(cases.table.max() + 1 for cases in listed)])
    tables = np.concatenate([c.tables + shift for c, shift in zip(listed, shifts, strict=False)])
    table = np.concatenate([c.table + shift for c, shift in zip(listed, shifts, strict=False)])

    # Each scope adds up some of those tables, some of them several times.
    first, scope = distinct_rows(scopes.T, len(scopes))
    pairs, times = np.unique(scope * shifts[-1] + tables, return_counts=True)
    counts, tables = np.bincount(pairs // shifts[-1]), pairs % shifts[-1]
    kept, number = distinct_lists(counts, tables, times)
    uses, sizes = ranges(starts_of(counts)[kept], counts[kept]), unknowns.size[scopes[first[kept]]]
    held = np.bincount(table)
    if max(sizes.prod(1, dtype=float).sum(), held[tables[uses]].sum() / 2) > MOST_CASES:
        raise unknowns.too_many_cases(scopes.max())
    starts, entries = starts_of(sizes.prod(1)), int(sizes.prod(1).sum())
    repeats = held[tables[uses]]
    case = np.argsort(table, kind="stable")[ranges(starts_of(held)[tables[uses]], repeats)]
    entry = np.repeat(np.repeat(starts, counts[kept]), repeats)
    entry += np.concatenate([cases.offset for cases in listed])[case]
    times = np.repeat(times[uses], repeats)

    # Term 0 is the number 1, by which constants enter.
    parts: list[Table] = []
    terms, first_parts, count = [], [], 1
    links = [(np.zeros(1, np.intp), np.zeros(1, np.intp), np.ones(1))]  # term, part and weight
    for cases in listed:
        terms.append(np.where(cases.term < 0, 0, count + cases.term))
        first_parts.append(1 + sum(map(len, parts)))
        for own, rows, part, weight in _parts(
            cases.terms, None if cases.block in apart else values
        ):
            links.append((count + rows, part + (1 + sum(map(len, parts)) if own else 0), weight))
            parts += [own] if own else []
        count += len(cases.terms)
    term = np.concatenate(terms)[case]
    times = times * np.where(term, 1, np.concatenate([c.constant for c in listed])[case])
    possible = np.ones(entries, bool)
    possible[entry[times == -np.inf]] = False
    used = possible[entry]
    rows, columns, weights = map(np.concatenate, zip(*links, strict=True))
    by_part = csr_array((weights, (rows, columns)), (count, 1 + sum(map(len, parts))))
    total = csr_array((times[used], (entry[used], term[used])), (entries, count)) @ by_part
    total.eliminate_zeros()
    total.sort_indices()
    return Potentials(scopes[first], starts[number], possible, total, parts, first_parts)


def _parts(terms: Table, values: ValueRanges | None) -> list[_Link]:
    every, found = np.arange(len(terms)), list[_Link]()
    if not len(terms):
        return found
    for product, column in expanded(terms, values) if values else ():
        if product is None:
            found.append((None, every, every * 0, column))
        elif len(used := np.flatnonzero(column)):
            parts, part = product.take(used).settled().distinct()
            found.append((parts, used, part, column[used]))
    if found and sum(len(parts) for parts, *_ in found if parts) <= _PARTS_PER_TERM * len(terms):
        return found
    return [(terms, every, every, np.ones(len(terms)))]
