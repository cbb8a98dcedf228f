"""Normal rows gathered into one sparse quadratic form, and that form as a call in a model.

A *form* is a linear function of the latent cells and 1. An *atom* is a number computed from the
other unknowns, such as `rho` or `pow(sigma[k], -2)`. Each coefficient of a form, and each precision
of a pair of forms, is a known weight times an atom. So each entry of the whole matrix is a sum of
known multiples of products of three atoms, and the data enter only through those multiples.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import ONE, product
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.terms import Term
from bayesrun.compiler.analysis.variables import State
from bayesrun.compiler.numeric.completion import Completion, Values
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data, derived, loop_up_to
from bayesrun.compiler.passes.gaussian.cholesky import (
    TRANSPORT,
    Pattern,
    SparseGaussian,
    minimum_degree,
    sparse,
)
from bayesrun.compiler.passes.gaussian.structure import NormalRows, Structure, Sum
from bayesrun.compiler.passes.inline import element
from bayesrun.compiler.passes.table import Table, distinct_rows
from bayesrun.language.spec.expressions import Expr, Law, Number, Ref, Span, call, ref
from bayesrun.language.spec.statements import Deterministic, Stochastic

MOST_WORK = 3_000_000  # terms and updates in one factorisation
_MOST_ATOM_VECTORS = 60
_SMALL_VARIABLE = 2000  # cells
_MOST_PAIRS = 2_000_000_000  # of terms within a form, over all forms: the work of planning


class Terms(NamedTuple):
    """Each adds `weight * atom * cell` to a form. The cell after the last latent one is 1."""

    form: Array
    cell: Array
    atom: Array
    weight: Array


class Pairs(NamedTuple):
    """Each adds `weight * atom * left form * right form` to twice the negative log density."""

    left: Array
    right: Array
    atom: Array
    weight: Array


def joined[T: (Terms, Pairs)](parts: Sequence[T]) -> T:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


class Atoms:
    """A growing vector of expressions. Atom 0 is the number 1."""

    def __init__(self) -> None:
        self.count = 1
        self.pieces: list[Table] = []
        self._single: dict[Expr, Array] = {ONE: np.zeros(1, np.intp)}

    def of(self, table: Table, expr: Expr) -> Array:
        """Each row's atom; for an array, as (rows, *its shape)."""
        if (numbers := self._single.get(expr)) is None:
            piece, which = table.with_exprs(expr).settled().distinct()
            shape = (len(piece), *piece.scope.term(piece.exprs[0]).shape)
            numbers = self.count + np.arange(np.prod(shape)).reshape(shape, order="F")
            self.count += numbers.size
            self.pieces.append(piece)
            if piece.columns:
                return numbers[which]
            self._single[expr] = numbers
        return np.broadcast_to(numbers, (len(table), *numbers.shape[1:]))

    def evaluate(self, state: State) -> Array:
        """As (draws, atoms), with each piece in JAGS's column-major order."""
        columns = [np.ones((state.draws, 1))]
        for piece in self.pieces:
            values = piece.scope.term(piece.exprs[0]).evaluate(state)
            values = np.broadcast_to(values, (state.draws, len(piece), *values.shape[2:]))
            columns.append(values.reshape(state.draws, -1, order="F"))
        return np.hstack(columns)

    def install(self, draft: Draft) -> Ref:
        parts: list[tuple[bool, Expr]] = [(True, ONE)]
        for piece in self.pieces:
            shape = piece.scope.term(piece.exprs[0]).shape
            if not piece.columns:
                parts.append((not shape, piece.exprs[0]))
                continue
            name = draft.fresh("atom")
            loop, (value,) = piece.install(draft, name)
            target = ref(name, Ref(loop.counter))
            if shape:
                target = ref(name, Ref(loop.counter), _up_to(draft, name, int(np.prod(shape))))
                value = call("c", value)
            draft.statements.append(Deterministic(target, value, loops=(loop,)))
            parts.append((False, Ref(name)))
        vectors: list[Expr] = []
        for scalar, run in groupby(parts, lambda part: part[0]):
            exprs = [expr for _, expr in run]
            vectors += [call("c", *exprs)] if scalar else exprs
        return vector(draft, "atoms", self.count, call("c", *vectors))


def _up_to(draft: Draft, hint: str, count: int) -> Span:
    return Span(ONE, Ref(draft.add_data(f"{hint}_size", count)))


def vector(draft: Draft, hint: str, size: int, value: Expr) -> Ref:
    """A new derived vector."""
    name = draft.fresh(hint)
    draft.statements.append(Deterministic(ref(name, _up_to(draft, name, size)), value))
    return Ref(name)


class Ordering(NamedTuple):
    """`position` is each latent cell's place in the order of elimination, and then that of 1."""

    position: Array
    pattern: Pattern

    def arranged(self, values: Array) -> Array:
        """A value for each cell and for 1, in the order of elimination."""
        return values[np.argsort(self.position)]


class System:
    """The latent cells of some variables, numbered, and the forms and pairs added so far."""

    def __init__(self, structure: Structure, names: Sequence[str]) -> None:
        self.structure = structure
        self.bound, self.names, self.atoms = structure.bound, names, Atoms()
        self.blocks = [block for name in names for block in structure.priors[name]]
        self.number = {name: np.full(self.bound.variables[name].size, -1) for name in names}
        self.size = self.forms = 0
        for block in self.blocks:
            self.number[block.name][block.cells.ravel()] = self.size + np.arange(block.cells.size)
            self.size += block.cells.size
        self.terms: list[Terms] = []
        self.pairs: list[Pairs] = []
        # Factors of a precision that read latent cells, and the first pair that each scales.
        self.moving: list[tuple[int, Term]] = []

    def new_forms(self, count: int) -> Array:
        self.forms += count
        return np.arange(self.forms - count, self.forms)

    def add_normal(self, rows: NormalRows) -> Pairs:
        forms = self.new_forms(rows.count)
        pairs = [Pairs(forms[:0], forms[:0], forms[:0], np.zeros(0))]
        for part in rows.residuals:
            self.terms += self.terms_of(part, forms[part.table.tags[0]])
        for part in rows.precisions:
            for monomial in part.monomials:
                if len(used := np.flatnonzero(monomial.weights)):
                    left, right = (forms[tag[used]] for tag in part.table.tags)
                    table, steady = part.table.take(used), []
                    for factor in monomial.factors:
                        if self.structure.roots_of(table, factor).isdisjoint(self.names):
                            steady.append(factor)
                        else:
                            start = sum(len(each.left) for each in (*self.pairs, *pairs))
                            self.moving.append((start, table.scope.term(factor)))
                    atoms = self.atoms.of(table, product(steady))
                    pairs.append(Pairs(left, right, atoms, monomial.weights[used]))
        if rows.matrices is not None:
            atoms = self.atoms.of(rows.matrices, rows.matrices.exprs[0])
            own = forms.reshape(len(atoms), -1)
            sides = np.broadcast_arrays(own[:, :, None], own[:, None], atoms, 1.0)
            pairs.append(Pairs(*(side.ravel() for side in sides)))
        self.pairs.append(joined(pairs))
        return self.pairs[-1]

    def terms_of(self, part: Sum, forms: Array) -> Iterator[Terms]:
        """Of a sum that is linear in the latent cells, given the form that each row is."""
        table = part.table
        for monomial in part.monomials:
            weights, others = monomial.weights.reshape(len(table), -1), list(monomial.factors)
            cells, plain = np.full(weights.shape, -1), np.ones(weights.shape, bool)
            for factor in monomial.factors:
                if not isinstance(factor, Ref):
                    continue
                if factor.name in self.number:
                    others.remove(factor)
                    read = _cells(table, factor, weights.shape)
                    variable = self.bound.variables[factor.name]
                    cells, known = self.number[factor.name][read], variable.known[read]
                    weights = np.where(known, weights * variable.value[read], weights)
                    plain = known | (cells >= 0)
                elif factor.name in self.structure.triangular:
                    side = self.bound.variables[factor.name].shape[0]
                    row, column = np.divmod(_cells(table, factor, weights.shape), side)
                    weights = weights * (column <= row)
            for chosen, factors in (plain, others), (~plain, monomial.factors):
                rows, places = np.nonzero(chosen & (weights != 0))
                if len(rows):
                    cell = np.where(cells[rows, places] < 0, self.size, cells[rows, places])
                    atoms = self._atoms(table, factors, rows, places)
                    yield Terms(forms[rows], cell, atoms, weights[rows, places])

    def _atoms(self, table: Table, factors: Iterable[Expr], rows: Array, places: Array) -> Array:
        if (unknown := product(factors)) == ONE:
            return np.zeros(len(rows), np.intp)
        return self.atoms.of(*element(table.with_exprs(unknown).take(rows), unknown, places))

    def ordering(self, terms: Terms, pairs: Pairs, most_work: float) -> Ordering | None:
        """None if one factorisation would take more than that many operations."""
        lengths = np.bincount(terms.form, minlength=self.forms).astype(float)
        too_many = lengths[pairs.left] @ lengths[pairs.right] > _MOST_PAIRS
        if too_many or sum(bool(piece.columns) for piece in self.atoms.pieces) > _MOST_ATOM_VECTORS:
            return None
        form, cell = (column[terms.cell < self.size] for column in terms[:2])
        meets = sparse(np.ones(len(form)), form, cell, (self.forms, self.size))
        linked = sparse(np.ones(len(pairs.left)), *pairs[:2], (self.forms, self.forms))
        if (links := (meets.T @ linked @ meets).tocsr()).nnz > most_work:
            return None
        found = minimum_degree(links, most_work)
        return found and Ordering(*found)

    def assembled(self, terms: Terms, pairs: Pairs, ordering: Ordering) -> SparseGaussian:
        """The matrix of these pairs. Cells that share a position count as one."""
        if not len(pairs.left):
            nothing = sparse(pairs.weight, *pairs[:2], (0, len(ordering.pattern.row_of)))
            return SparseGaussian(ordering.pattern, np.zeros((0, 3), np.intp), nothing)
        position = ordering.position[terms.cell]
        first, column = distinct_rows((position, terms.atom), len(position))
        design = sparse(terms.weight, terms.form, column, (self.forms, len(first)))
        left, right = design[pairs.left].tocoo(), design[pairs.right]
        # On the left, a column is split by the pairs' atoms, so one product does all the sums.
        origin, split = distinct_rows((left.col, pairs.atom[left.row]), left.nnz)
        weights = left.data * pairs.weight[left.row]
        sums = (sparse(weights, split, left.row, (len(origin), len(pairs.left))) @ right).tocoo()
        one, other = first[left.col[origin][sums.row]], first[sums.col]
        lower = position[one] >= position[other]
        one, other, precision = one[lower], other[lower], pairs.atom[left.row[origin]][sums.row]
        triples = np.sort([terms.atom[one], terms.atom[other], precision[lower]], axis=0)
        kept, which = distinct_rows(triples, len(one))
        slots = ordering.pattern.slots(position[one], position[other])
        shape = len(kept), len(ordering.pattern.row_of)
        multiples = sparse(sums.data[lower], which, slots, shape)
        return SparseGaussian(ordering.pattern, triples.T[kept], multiples)

    def latent_values(self, state: State) -> Array:
        """For each draw, the latent cells and then 1."""
        own = (state[block.name][:, block.cells.ravel()] for block in self.blocks)
        return np.hstack([*own, np.ones((state.draws, 1))])

    def values_of(self, terms: Terms, count: int, state: State) -> Array:
        """The first few forms, as (forms, draws)."""
        cells, atoms = self.latent_values(state).T, self.atoms.evaluate(state).T
        each = np.arange(len(terms.form))
        adding = sparse(terms.weight, terms.form, each, (count, len(each)))
        return adding @ (cells[terms.cell] * atoms[terms.atom])


def _cells(table: Table, read: Ref, shape: tuple[int, ...]) -> Array:
    cells = table.scope.locate(read).cells
    return np.broadcast_to(cells.reshape(len(cells), -1), shape)


def arguments(draft: Draft, atoms: Expr, gaussian: SparseGaussian) -> list[Expr]:
    """What both of the Stan functions take."""
    data = gaussian.as_data()
    return [atoms, *(Ref(draft.add_data(f"gaussian_{name}", data[name])) for name in data)]


def white_noise(draft: Draft, size: int) -> Ref:
    """A new vector of standard normals."""
    name = draft.fresh("white")
    loop, law = loop_up_to(draft, name, size), Law("dnorm", (Number(0), ONE))
    draft.statements.append(Stochastic(ref(name, Ref(loop.counter)), law, loops=(loop,)))
    return Ref(name)


def transport(draft: Draft, white: Expr, gaussian: SparseGaussian, args: Sequence[Expr]) -> Expr:
    """The latent cells in their order of elimination, and then minus their log density."""
    directions = Ref(draft.add_data("gaussian_directions", gaussian.directions_as_data()))
    return call(TRANSPORT, white, directions, *args)


class Joint(NamedTuple):
    """A vector in a new model that has each latent cell at its `position`, and one number more."""

    system: System
    name: str
    position: Array

    @classmethod
    def define(cls, draft: Draft, system: System, position: Array, value: Expr) -> Joint:
        return cls(system, vector(draft, "latent", system.size + 1, value).name, position)

    def definition(self, draft: Draft, block: Block) -> Deterministic:
        """A latent block's cells as derived nodes."""
        prior, numbers = block.statement, self.system.number[block.name][block.cells]
        assert isinstance(prior, Stochastic)
        at = add_row_data(draft, prior, "at", self.position[numbers] + 1)
        return derived(prior, prior.target, ref(self.name, at))

    def recover(self, values: Values, *_: object) -> Values:
        """Gives all the small latent variables from one factorisation, and not from one each."""
        assert isinstance(values, Completion)
        small = {
            name: number
            for name, number in self.system.number.items()
            if (number >= 0).all() and len(number) <= _SMALL_VARIABLE
        }

        @cache
        def together() -> dict[str, Array]:
            drawn = values.part(self.name, self.position[np.concatenate(list(small.values()))])
            ends = np.cumsum([len(number) for number in small.values()])
            return dict(zip(small, np.split(drawn, ends[:-1], axis=1), strict=True))

        return lambda name: together()[name] if name in small else values(name)
