"""An approximate Cholesky factor, for whitening effects whose exact factor is too costly.

A map of 2,000 areas takes two million operations to factorise, but its factor has only 70,000
entries. So it is factorised once, at the rough fit, and a gradient takes only triangular solves.
What follows the hyperparameters is cheap:

- The first, short columns, such as those of an independent effect in each area, are still
  eliminated at each gradient. Those *live* cells have their exact distribution given the others.
- The other cells keep the directions `C` that made them independent at the rough fit. Their
  precision is taken to be `C diag(d) C'`, where `d` is computed at each gradient.

The precision `d[k]` along a direction has two parts. That of the rows which read no live cell is
exact, since it is linear in their atoms. The rest is taken to be proportional to the cell's own
diagonal entry, after the live columns have been eliminated. Neither part can be negative.

The mean is one step of Newton's method with that precision, whose error is in proportion to its
length. So it starts from the rough fit with each variable rescaled to suit the hyperparameters,
which is itself a small normal problem:

    scales <- gaussian_transport(0, 1, atoms, ...)
    latent <- gaussian_transport(white, C, c(atoms, atoms * scales), ...) + fitted * scales
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.variables import State
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.gaussian.cholesky import Pattern, SparseGaussian, sparse
from bayesrun.compiler.passes.gaussian.laplace import Expansion
from bayesrun.compiler.passes.gaussian.system import (
    Ordering,
    Pairs,
    System,
    Terms,
    arguments,
    joined,
    transport,
    vector,
)
from bayesrun.compiler.passes.table import distinct_rows
from bayesrun.language.spec.expressions import Expr, Ref, call, ref

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_SLOPES = 24  # products of atoms, each of which takes a factorisation
_TINY = 1e-30
_NEGLIGIBLE = 1e-9  # as a share of a pivot


def frozen_transport(
    draft: Draft, white: Ref, atoms: Ref, system: System, expansion: Expansion, state: State
) -> Expr:
    """What `transport` gives, from a factor that is frozen at the `state`."""
    terms, pairs, ordering = expansion.terms, expansion.pairs, expansion.ordering
    (fitted,), (values,) = system.latent_values(state), system.atoms.evaluate(state)
    variables = [own[own >= 0] for own in system.number.values() if fitted[own[own >= 0]].any()]
    count = len(variables)
    scale_of = np.full(system.size + 1, count)
    for number, cells in enumerate(variables):
        scale_of[cells] = number
    at_fit = terms._replace(weight=terms.weight * fitted[terms.cell])
    of_scales = system.assembled(at_fit, pairs, Ordering(scale_of, _dense(count))).with_ridge()
    zeros = Ref(draft.add_data("zeros", np.zeros(count)))
    best = transport(draft, zeros, of_scales, arguments(draft, atoms, of_scales))
    scales = vector(draft, "scales", count + 1, best)

    def picked(source: Ref, positions: Array) -> Expr:
        return ref(source.name, Ref(draft.add_data(f"{source.name}_at", positions + 1)))

    # Each term's value at the centre is a constant term, whose atom is its own times a scale.
    form, cell, atom, weight = (column[scale_of[terms.cell] < count] for column in at_fit)
    first, which = distinct_rows((atom, scale_of[cell]), len(cell))
    moved = Terms(form, np.full(len(form), system.size), len(values) + which, weight)
    scaled = picked(atoms, atom[first]) * picked(scales, scale_of[cell[first]])
    values = np.append(values, values[atom[first]])
    gaussian = _frozen(system, joined([terms, moved]), pairs, ordering, values[None])
    every = vector(draft, "atoms", len(values), call("c", atoms, scaled))
    centre = Ref(draft.add_data("latent_centre", ordering.arranged(np.append(fitted[:-1], 0))))
    step = transport(draft, white, gaussian, arguments(draft, every, gaussian))
    return step + centre * picked(scales, ordering.arranged(scale_of))


def _dense(size: int) -> Pattern:
    columns, rows = np.triu_indices(size + 1)
    return Pattern(np.searchsorted(columns, np.arange(size + 2)), rows)


def _frozen(
    system: System, terms: Terms, pairs: Pairs, ordering: Ordering, atoms: Array
) -> SparseGaussian:
    """An approximation that is exact at these `atoms`, of one draw."""
    pattern, live = ordering.pattern, _live_count(system, terms, ordering)
    rows, columns, diagonal = pattern.row_of, pattern.column_of, pattern.starts[live:-2]
    near, far = _near_and_far(system, terms, pairs, ordering, live)
    entries = (near.entries(atoms) + far.entries(atoms))[:, 0]
    factor = pattern.factorised(entries)
    pivots = factor[diagonal]
    # A complex step gives each pivot's slope in a product, with no rounding error.
    sloped = _only(far, _moves_pivots(far))
    steps = (entries + 1j * _TINY * row.toarray() for row in sloped.multiples)
    slopes = np.array([pattern.factorised(step)[diagonal].imag / _TINY for step in steps])
    slopes = slopes.reshape(-1, len(diagonal))
    # What the near rows add to each pivot, as a share of what they leave on its diagonal.
    rest = np.maximum(pivots - sloped.values(atoms)[:, 0] @ slopes, _NEGLIGIBLE * pivots)
    lost = np.bincount(rows, (columns < live) * factor**2 / factor[pattern.starts[columns]])
    remaining = near.entries(atoms)[diagonal, 0] - lost[live:-1]
    is_reached = remaining > _NEGLIGIBLE * pivots
    shares = rest / np.where(is_reached, remaining, rest)
    # The slopes replace the far rows' diagonal, and a constant stands in where no near row reaches.
    added = np.vstack([slopes / shares, np.where(is_reached, 0, rest)])
    product, cell = np.nonzero(added)
    on_diagonal = sparse(added[product, cell], product, diagonal[cell], (len(added), len(rows)))
    parts = (
        near,
        replace(far, multiples=far.multiples * (rows != columns)),
        SparseGaussian(pattern, np.vstack([sloped.products, [0, 0, 0]]), on_diagonal),
    )
    is_frozen = (columns >= live) & (rows < pattern.size)
    row, column = rows[is_frozen] - live, columns[is_frozen] - live
    ratios = factor[is_frozen] / pivots[column] * np.sqrt(shares[column])
    directions = sparse(ratios, column, row, (len(pivots), len(pivots)))
    return _thinned(parts, ~is_frozen | (rows == columns), directions)


def _live_count(system: System, terms: Terms, ordering: Ordering) -> int:
    """The first columns, to the end of a variable, that cost no more than multiplying out rows."""
    lengths = np.bincount(terms.form[terms.cell < system.size]) + 1
    work = np.cumsum(np.diff(ordering.pattern.starts) ** 2)
    most = min(np.searchsorted(work, (lengths**2).sum()), system.size - 1)
    ends = (ordering.position[own[own >= 0]].max() + 1 for own in system.number.values())
    return int(max((end for end in ends if end <= most), default=0))


def _near_and_far(
    system: System, terms: Terms, pairs: Pairs, ordering: Ordering, live: int
) -> tuple[SparseGaussian, SparseGaussian]:
    """The matrices of the rows that read a live cell or are tied to one, and of the rest."""
    from scipy.sparse.csgraph import connected_components

    def assembled(chosen: Array) -> SparseGaussian:
        some = Pairs(*(column[chosen] for column in pairs))
        return system.assembled(terms, some, ordering).with_ridge()

    links = sparse(np.ones(len(pairs.left)), pairs.left, pairs.right, (system.forms, system.forms))
    group = connected_components(links, directed=False)[1]
    is_near = np.isin(group[pairs.left], group[terms.form[ordering.position[terms.cell] < live]])
    if len(_moves_pivots(far := assembled(~is_near))) > _MOST_SLOPES:
        return assembled(np.ones_like(is_near)), assembled(np.zeros_like(is_near))
    return assembled(is_near), far


def _moves_pivots(gaussian: SparseGaussian) -> Array:
    """The products that are in the precision, and not only in the last row."""
    pattern = gaussian.pattern
    return np.flatnonzero(abs(gaussian.multiples) @ (pattern.row_of < pattern.size))


def _only(whole: SparseGaussian, kept: Array) -> SparseGaussian:
    return replace(whole, products=whole.products[kept], multiples=whole.multiples[kept])


def _thinned(
    parts: tuple[SparseGaussian, ...], kept: Array, directions: csr_array
) -> SparseGaussian:
    """The sum of the parts, with only the slots that are kept."""
    from scipy.sparse import vstack

    whole = parts[0].pattern
    pattern = Pattern(np.append(0, np.cumsum(kept))[whole.starts], whole.row_of[kept])
    multiples = vstack([part.multiples for part in parts], "csr")[:, kept]
    multiples.eliminate_zeros()
    return SparseGaussian(pattern, np.vstack([p.products for p in parts]), multiples, directions)
