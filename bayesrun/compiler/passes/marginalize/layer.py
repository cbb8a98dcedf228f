"""A layer of group effects with all the observations that read it, for the conjugate pairs.

In `u[j] ~ dgamma(a, b); y[i] ~ dpois(u[g[i]])` the layer is `u`, and a group is one of its rows.
Arrays "per row" run over all the observations.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.special import fdtrc

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import Monomial
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import NONE, SEVERAL, downstream
from bayesrun.compiler.analysis.terms import Read
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.ancestral import Ancestral
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data
from bayesrun.compiler.passes.inline import Inliner, inlinable_cells
from bayesrun.compiler.passes.table import Table
from bayesrun.language.spec.expressions import Expr, Ref, call, substitute
from bayesrun.language.spec.statements import Statement, Stochastic

# Past this, a layer has no spread left, and differences of log gammas are mostly rounding error.
_LARGEST_SHAPE = 1e10
_LARGE_SHAPE = 1e7
_PRIOR_DRAWS = 200
_FEW_DIFFERENCES = 1.5
_UNLIKELY = 1e-4
_MOST_PARTS = 16


class NotConjugate(Exception):
    """The layer cannot be integrated out, or the engine would lose by it."""


@dataclass(frozen=True, eq=False)
class LayerRows:
    """Observations that share a formula. The table holds their value, then the law's arguments."""

    law: str
    table: Table

    def known(self, position: int) -> Array:
        if not self.table.is_settled(expr := self.table.exprs[position]):
            raise NotConjugate
        return self.table.values(expr)


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """`known` per row, times an `unknown` that is one value in each group, over its `columns`."""

    known: Array
    unknown: Expr
    columns: dict[str, Array]


class Layer:
    """Raises `NotConjugate` unless each row that reads it is observed, under one of the `laws`."""

    def __init__(self, bound: BoundModel, prior: Stochastic, laws: Collection[str]) -> None:
        self.bound, self.prior = bound, prior
        (self.block,) = bound.blocks_of(prior)
        reach = downstream(bound, [self.block])
        self.children = reach.readers(bound.blocks_with(Role.FREE, Role.OBSERVED))
        for child, rows in self.children.items():
            law = child.law
            if not law or law.truncated or law.distribution.name not in laws:
                raise NotConjugate
            if child.role != Role.OBSERVED or (rows == SEVERAL).any():
                raise NotConjugate
        self._sources = {name: reach.labels(name) for name in reach.names}

    @cached_property
    def parts(self) -> list[LayerRows]:
        """A single derived number stays as it is, unless the layer reaches it."""
        masks = inlinable_cells(self.bound).items()
        inliner = Inliner(self.bound, {n: m for n, m in masks if n in self._sources or m.size > 1})
        parts = []
        for child, groups in self.children.items():
            statement = child.statement
            assert isinstance(statement, Stochastic)
            whole = Table.of(child, statement.target, *statement.law.args)
            table = Table(whole.scope, whole.exprs, (groups,)).take(np.flatnonzero(groups != NONE))
            opened = islice(inliner.open(table), _MOST_PARTS + 1)
            parts += [LayerRows(statement.law.name, each) for each in opened]
            if len(parts) > _MOST_PARTS:
                raise NotConjugate
        return parts

    @cached_property
    def groups(self) -> Array:
        return self.per_row(lambda part: part.table.tags[0])

    def per_row(self, of_part: Callable[[LayerRows], Array]) -> Array:
        return np.concatenate([of_part(part) for part in self.parts])

    def total(self, per_row: Array) -> Array:
        totals = np.zeros((len(self.block), *per_row.shape[1:]))
        np.add.at(totals, self.groups, per_row)
        return totals

    def depends(self, table: Table, expr: Expr) -> bool:
        reads = table.scope.term(expr).reads()
        return any((self._sources[n][at] != NONE).any() for n, at in reads if n in self._sources)

    def is_itself(self, table: Table, expr: Expr) -> bool:
        """Whether the expression is, in each row, just that row's group of the layer."""
        term = table.scope.term(expr)
        if not isinstance(term, Read) or term.picks or term.name != self.block.name:
            return False
        cells, own = term.cells.reshape(len(term.cells), -1), self.block.flat_cells[table.tags[0]]
        return cells.shape[1] == own.shape[1] and bool((cells == own).all())

    def require_direct(self) -> None:
        """Raise unless the first argument of each observation's law is just its group's value."""
        if not all(self.is_itself(part.table, part.table.exprs[1]) for part in self.parts):
            raise NotConjugate

    def divided(self, table: Table, product: Monomial) -> Monomial:
        """The product without the layer, which must be one of its factors."""
        others = tuple(each for each in product.factors if not self.is_itself(table, each))
        if len(others) != len(product.factors) - 1 or product.weights.ndim > 1:
            raise NotConjugate
        return replace(product, factors=others)

    def shared(self, sums: Sequence[Sequence[Monomial]]) -> list[GroupTerm]:
        """Join the parts' monomials into terms over all rows. No unknown may vary in a group."""
        found: dict[tuple[Expr, tuple[int, ...], int], list[tuple[Array, Array, Table]]] = {}
        start = 0
        for part, products in zip(self.parts, sums, strict=True):
            rows, seen = start + np.arange(len(part.table)), Counter[Expr]()
            start += len(rows)
            for product in products:
                if self.depends(part.table, product.unknown):
                    raise NotConjugate
                table = part.table.with_exprs(product.unknown).settled()
                slots = {name: Ref(f"#{n}") for n, name in enumerate(table.columns)}
                formula = substitute(table.exprs[0], slots)
                seen[formula] += 1
                key = (formula, product.weights.shape[1:], seen[formula])
                found.setdefault(key, []).append((rows, product.weights, table))
        return [self._joined(key[0], pieces) for key, pieces in found.items()]

    def one_shared(self, of_part: Callable[[LayerRows], Monomial]) -> GroupTerm:
        first, *others = self.shared([[of_part(part)] for part in self.parts])
        if others:
            raise NotConjugate
        return first

    def _joined(self, formula: Expr, pieces: Sequence[tuple[Array, Array, Table]]) -> GroupTerm:
        known = np.zeros((len(self.groups), *pieces[0][1].shape[1:]))
        columns: dict[str, Array] = {}
        for check in False, True:
            for rows, values, table in pieces:
                known[rows] = values
                for n, column in enumerate(table.columns.values()):
                    filler = np.repeat(column[:1].astype(float), len(self.block), axis=0)
                    per_group = columns.setdefault(f"#{n}", filler)
                    if not check and per_group.shape == filler.shape:
                        per_group[self.groups[rows]] = column
                    elif not np.array_equal(per_group[self.groups[rows]], column):
                        raise NotConjugate
        return GroupTerm(known, formula, columns)

    def in_group(self, draft: Draft, shared: GroupTerm) -> Expr:
        """The unknown, written inside the loops of the layer's statement."""
        lookups: dict[str, Expr] = {}
        for slot, values in shared.columns.items():
            counters = self.block.scope.counters.items()
            same = [Ref(name) for name, own in counters if np.array_equal(own, values)]
            lookups[slot] = same[0] if same else add_row_data(draft, self.prior, "column", values)
        return substitute(shared.unknown, lookups)

    def replace(self, draft: Draft, *statements: Statement) -> None:
        """Put the statements in place of the layer and all its observations."""
        draft.swap(self.prior, *statements)
        for statement in {id(child.statement): child.statement for child in self.children}.values():
            blocks = self.bound.blocks_of(statement)
            rest = {b: self.children.get(b, np.full(len(b), NONE)) == NONE for b in blocks}
            draft.swap(statement, *draft.where(statement, rest, f"{blocks[0].name}_other"))


def clearly_differ(ratio: float, between: float, within: float = 1e6) -> bool:
    """Whether groups are far from alike, by an F ratio and its degrees of freedom.

    Gibbs steps on such a layer mix well, and are cheaper than its marginal.
    """
    return bool(ratio > _FEW_DIFFERENCES and fdtrc(between, within, ratio) < _UNLIKELY)


def prior_shapes(bound: BoundModel, layer: Block) -> list[Array]:
    """Each argument of the layer's law, under draws from the prior."""
    prior = Ancestral(bound, [layer])
    state = prior.draw(min(prior.most_at_once, _PRIOR_DRAWS), np.random.default_rng(0))
    with np.errstate(all="ignore"):
        return [term.evaluate(state) for term in layer.terms]


def held_in_range(args: tuple[Expr, ...], size: Expr, drawn: Array) -> tuple[Expr, ...]:
    """The arguments, capped together where `size` is huge. Only if the prior has `drawn` such."""
    if (drawn < _LARGE_SHAPE).all():
        return args
    return tuple(arg * call("min", 1, _LARGEST_SHAPE / size) for arg in args)
