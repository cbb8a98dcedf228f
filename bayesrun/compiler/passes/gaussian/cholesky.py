"""Sparse Cholesky factors of a matrix whose entries are polynomials in a model's unknowns.

The matrix M has a row for each latent cell and a last one for the constant 1, so that a normal log
density is `-[x, 1] M [x, 1]' / 2`. One elimination then gives the determinant, the mean and the
residual sum of squares. The order of elimination and the fill are found once, here, and travel to
Stan as data. `gaussian_log_integral` and `gaussian_transport` are the two functions that programs
call; this module is their NumPy meaning, and `gaussian_factor.stan` describes their arguments.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.language.catalog import internal_function
from bayesrun.language.catalog.densities import LOG_2PI

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A chain of this many dependent pivots counts as one more neighbour. That keeps the elimination
# tree shallow, since NumPy takes a step for each of its levels.
_LONG_CHAIN = 64
_LEAST_SHARE = 1e-13  # of a diagonal entry that its pivot must keep, or the rest is rounding error
_VALUES_AT_ONCE = 1_000_000
# SuperLU's time for a matrix, and for each slot, counted in NumPy's updates of many draws at once.
_SUPERLU_START, _SUPERLU_PER_SLOT = 100_000, 15


def sparse(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    """A sparse matrix, in which values at the same place are added up."""
    from scipy.sparse import csr_array  # slow to import, and most small models do without

    return csr_array((values, (rows, columns)), shape=shape)


class _Level(NamedTuple):
    """Columns that can be eliminated together."""

    columns: Array
    below: Array  # their slots under the diagonal
    pivot: Array  # for each of those, its column's diagonal slot
    by_column: Array  # where each column begins among them


class _Updates(NamedTuple):
    """Of a level. Each subtracts a ratio of `below` to `pivot`, times a partner, from a target."""

    ratio: Array
    partner: Array
    targets: Array
    by_target: csr_array


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the factor can be nonzero, in the order of elimination, with positions from 0.

    Column k has the slots from `starts[k]`, its diagonal first, and `row_of` gives each slot's row.
    Where a slot is left out, so are the updates of it.
    """

    starts: Array
    row_of: Array

    @property
    def size(self) -> int:
        return len(self.starts) - 2

    @property
    def updates(self) -> int:
        """The multiplications in one elimination."""
        below = np.diff(self.starts) - 1
        return int((below * (below + 1)).sum() // 2)

    @cached_property
    def column_of(self) -> Array:
        return np.repeat(np.arange(self.size + 1), np.diff(self.starts))

    def slots(self, rows: Array, columns: Array) -> Array:
        return np.searchsorted(self._keys, columns * (self.size + 1) + rows)

    @cached_property
    def _keys(self) -> Array:
        return self.column_of * (self.size + 1) + self.row_of

    @cached_property
    def levels(self) -> list[_Level]:
        depth, rows, starts = [0] * (self.size + 1), self.row_of.tolist(), self.starts.tolist()
        for column in range(self.size):
            deeper = depth[column] + 1
            for row in rows[starts[column] + 1 : starts[column + 1]]:
                if depth[row] < deeper:
                    depth[row] = deeper
        return [self._level(columns) for columns in group_rows(np.array(depth[:-1]))]

    def _level(self, columns: Array) -> _Level:
        owner, below = _ranges(self.starts[columns] + 1, self.starts[columns + 1])
        begins = np.searchsorted(owner, np.arange(len(columns)))
        return _Level(columns, below, self.starts[columns][owner], begins)

    @cached_property
    def _updates(self) -> list[_Updates]:
        return [self._updates_of(level.below) for level in self.levels]

    def _updates_of(self, below: Array) -> _Updates:
        ratio, partner = _ranges(below, self.starts[self.column_of[below] + 1])
        slots = self.slots(self.row_of[partner], self.row_of[below[ratio]])
        kept = self.row_of[slots] == self.row_of[partner]
        targets, which = np.unique(slots[kept], return_inverse=True)
        count = len(which)
        adding = sparse(np.ones(count), which, np.arange(count), (len(targets), count))
        return _Updates(ratio[kept], partner[kept], targets, adding)

    @property
    def _suits_superlu(self) -> bool:
        return self.updates > _SUPERLU_START + _SUPERLU_PER_SLOT * len(self.row_of)

    @property
    def width(self) -> int:
        """The most values that `eliminate` holds at once for each draw."""
        widths = [] if self._suits_superlu else [len(each.ratio) for each in self._updates]
        return max([len(self.row_of), *widths])

    def eliminate(self, entries: Array) -> None:
        """Turn matrices, given as (slots, draws), into their factors."""
        if self._suits_superlu:
            entries[:] = np.transpose([self.factorised(each) for each in entries.T])
            return
        for level, updates in zip(self.levels, self._updates, strict=True):
            ratios = entries[level.below] / entries[level.pivot]
            changes = ratios[updates.ratio] * entries[updates.partner]
            entries[updates.targets] -= updates.by_target @ changes

    def factorised(self, entries: Array) -> Array:
        """The factor of one matrix, which may be complex, by SuperLU. NaN if it has none."""
        from scipy.sparse.linalg import splu

        used, shape = np.flatnonzero(entries), (self.size + 1, self.size + 1)
        rows, columns = self.row_of[used], self.column_of[used]
        lower = sparse(entries[used] / (1 + (rows == columns)), rows, columns, shape)
        corner = sparse(np.ones(1), self.row_of[-1:], self.row_of[-1:], shape)  # a residual of 0
        try:
            upper = splu((lower + lower.T + corner).T, "NATURAL", diag_pivot_thresh=0).U
        except RuntimeError:
            return np.full_like(entries, np.nan)
        return (upper - corner).tocsr()[self.column_of, self.row_of]


def _ranges(first: Array, end: Array) -> tuple[Array, Array]:
    """The members of some ranges in turn: the number of the range, and the member."""
    lengths = end - first
    owner = np.repeat(np.arange(len(first)), lengths)
    return owner, np.arange(len(owner)) + (end - np.cumsum(lengths))[owner]


def minimum_degree(links: csr_array, most_updates: float) -> tuple[Array, Pattern] | None:
    """Each cell's position in an order with little fill, and the factor's pattern.

    `links` is symmetric, and nonzero where two cells meet. None if the factor would cost too much.
    """
    size, members, ends = links.shape[0], links.indices.tolist(), links.indptr.tolist()
    near = [set(members[ends[cell] : ends[cell + 1]]) - {cell} for cell in range(size)]
    keys = [(len(own), 0, cell) for cell, own in enumerate(near)]
    waiting = sorted(keys)
    order: list[int] = []
    while len(order) < size:
        _, depth, cell = key = heapq.heappop(waiting)
        if key is not keys[cell]:
            continue
        order.append(cell)
        clique = near[cell]
        most_updates -= (len(clique) + 1) * (len(clique) + 2) / 2
        if most_updates < 0:
            return None
        for other in clique:
            own = near[other]
            own |= clique
            own.difference_update((cell, other))
            deeper = max(depth + 1, keys[other][1])
            keys[other] = (len(own) + deeper // _LONG_CHAIN, deeper, other)
            heapq.heappush(waiting, keys[other])
    position = np.argsort([*order, size])
    columns = [(cell, *near[cell], size) for cell in order] + [(size,)]
    lengths = np.array([len(column) for column in columns])
    rows = position[np.fromiter(chain.from_iterable(columns), np.intp)]
    rows = rows[np.lexsort((rows, np.repeat(np.arange(size + 1), lengths)))]
    return position, Pattern(np.append(0, np.cumsum(lengths)), rows)


@dataclass(frozen=True, eq=False)
class SparseGaussian:
    """M, as `multiples` (products, slots) of `products` (products, 3) of the atoms.

    The methods take `atoms` as (draws, atoms), and give NaN for a draw where M is not clearly
    positive definite. `directions` is C' of `frozen.py`, an upper triangle for the last cells. Such
    a matrix is only for `transport`.
    """

    pattern: Pattern
    products: Array
    multiples: csr_array
    directions: csr_array | None = None

    def as_data(self) -> dict[str, Array]:
        """The last four arguments of the Stan functions."""
        return {
            "products": np.column_stack([self.products + 1, self.multiples.indptr[1:]]),
            "terms": np.column_stack([self.multiples.indices + 1, self.multiples.data]),
            "starts": self.pattern.starts + 1,
            "rows": self.pattern.row_of + 1,
        }

    def directions_as_data(self) -> Array:
        """The second argument of `gaussian_transport`. A lone 1 stands for no directions."""
        if self.directions is None:
            return np.ones((1, 3))
        entries = self.directions.tocoo()
        return np.column_stack([entries.row + 1, entries.col + 1, entries.data])

    def with_ridge(self) -> SparseGaussian:
        """With a diagonal so slightly larger that no pivot can be lost to rounding."""
        scale = np.ones(self.multiples.shape[1])
        scale[self.pattern.starts[:-1]] += 10 * _LEAST_SHARE
        return replace(self, multiples=(self.multiples * scale).tocsr())

    def values(self, atoms: Array) -> Array:
        """Of the products, as (products, draws)."""
        first, second, third = (atoms.T[column] for column in self.products.T)
        return first * second * third

    def entries(self, atoms: Array) -> Array:
        """Of M, as (slots, draws)."""
        return np.ascontiguousarray(self.multiples.T @ self.values(atoms))

    def log_integral(self, atoms: Array, least_share: float = _LEAST_SHARE) -> Array:
        result = np.empty(len(atoms))
        for part in self._chunks(len(atoms)):
            factor, least = self._factor(atoms[part], least_share)
            residual = np.where(factor[-1] + 1 > least, factor[-1], np.nan)
            result[part] = self._log_volume(factor) - residual / 2
        return result

    def transport(self, white: Array, atoms: Array) -> Array:
        """Draws of x from standard normals, each followed by minus its log density."""
        result = np.empty((len(atoms), self.pattern.size + 1))
        for part in self._chunks(len(atoms)):
            result[part] = self._solved(self._factor(atoms[part])[0], white[part].T).T
        return result

    def _solved(self, factor: Array, white: Array) -> Array:
        pattern, live = self.pattern, self.pattern.size
        pivots, x = factor[pattern.starts[:-2]], np.ones((live + 1, factor.shape[1]))
        x[:-1] = white / np.sqrt(pivots)
        last = self._log_volume(factor) + np.square(white).sum(0) / 2
        if self.directions is not None:
            from scipy.sparse.linalg import spsolve_triangular

            live -= self.directions.shape[0]
            ends = pattern.starts[live:-2] + 1
            x[live:-1] -= spsolve_triangular(self.directions.T, factor[ends]) / pivots[live:]
            x[live:-1] = spsolve_triangular(self.directions, x[live:-1], lower=False)
            factor[ends] = 0
            last -= np.log(self.directions.diagonal()).sum()
        for level in reversed(pattern.levels):
            pulls = factor[level.below] * x[pattern.row_of[level.below]]
            x[level.columns] -= np.add.reduceat(pulls, level.by_column) / pivots[level.columns]
        x[-1] = last
        return x

    def _chunks(self, draws: int) -> Iterator[slice]:
        step = max(4, _VALUES_AT_ONCE // max(len(self.products), self.pattern.width))
        return (slice(start, start + step) for start in range(0, draws, step))

    def _factor(self, atoms: Array, least_share: float = _LEAST_SHARE) -> tuple[Array, Array]:
        """As (slots, draws), and the least residual that is more than rounding error."""
        factor, diagonal = self.entries(atoms), self.pattern.starts[:-2]
        least, least_residual = least_share * factor[diagonal], least_share * factor[-1]
        self.pattern.eliminate(factor)
        factor[:, ~(factor[diagonal] > least).all(0)] = np.nan
        return factor, least_residual

    def _log_volume(self, factor: Array) -> Array:
        return (self.pattern.size * LOG_2PI - np.log(factor[self.pattern.starts[:-2]]).sum(0)) / 2


@lru_cache(maxsize=2)
def _from_data(*arguments: bytes) -> SparseGaussian:
    flat_products, flat_terms, starts, row_of = map(np.frombuffer, arguments)
    products, terms = flat_products.reshape(-1, 4).astype(np.intp), flat_terms.reshape(-1, 2)
    owner = np.repeat(np.arange(len(products)), np.diff(products[:, 3], prepend=0))
    slots, shape = terms[:, 0].astype(np.intp) - 1, (len(products), len(row_of))
    pattern = Pattern(starts.astype(np.intp) - 1, row_of.astype(np.intp) - 1)
    return SparseGaussian(pattern, products[:, :3] - 1, sparse(terms[:, 1], owner, slots, shape))


def _log_integral(atoms: Array, *data: Array) -> Array:
    gaussian = _from_data(*(each.tobytes() for each in data))
    return gaussian.log_integral(atoms.reshape(len(atoms), -1))[:, None]


def _transport(white: Array, directions: Array, atoms: Array, *data: Array) -> Array:
    gaussian, draws = _from_data(*(each.tobytes() for each in data)), max(len(white), len(atoms))
    *places, values = directions.reshape(-1, 3).T
    if values.tolist() != [1]:
        rows, columns = np.array(places, np.intp) - 1
        gaussian = replace(gaussian, directions=sparse(values, rows, columns, (rows[-1] + 1,) * 2))
    flat = (each.reshape(len(each), -1) for each in (white, atoms))
    white, atoms = (np.broadcast_to(each, (draws, each.shape[1])) for each in flat)
    return gaussian.transport(white, atoms)[:, None]


LOG_INTEGRAL = internal_function("gaussian_log_integral", _log_integral, 1, 2, 2, 1, 1).name
TRANSPORT = internal_function("gaussian_transport", _transport, 1, 2, 1, 2, 2, 1, 1).name
