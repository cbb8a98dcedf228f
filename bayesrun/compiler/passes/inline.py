"""Inlining: a table's reads of chosen cells are replaced by what defines them.

    mu[i] <- a + b * x[i]
    y[i] ~ dnorm(mu[i], tau)      ->      y[i] ~ dnorm(a + b * x[i], tau)

Rows whose cells are defined by different statements come out as different tables.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.order import components
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.analysis.terms import squeezed
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.table import Table
from bayesrun.language.catalog import FUNCTIONS, REGISTERED
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Number,
    Ref,
    Span,
    call,
    children,
    substitute,
    walk,
)
from bayesrun.language.spec.statements import Deterministic

# Given a table, a read of chosen stochastic cells and each row's cell: the table without the read.
type Hook = Callable[[Table, Ref, Array], Table]

UNDEFINED = Number(math.inf * 0)
MOST_ELEMENTS = 64  # of a vector that is written out element by element
MOST_STEPS = 150  # reads replaced in one table, which bounds recursion
MOST_TABLES = 2000


class Inliner:
    """`chosen` holds a flat mask of cells per variable: derived cells, or cells for the hook.

    A read that cannot be replaced stays as it is, and `remaining` finds it. Where a hook's values
    lead an index outside its array, or to a cell that nothing defines, the read is `UNDEFINED`.
    """

    def __init__(
        self, bound: BoundModel, chosen: Mapping[str, Array], hook: Hook | None = None
    ) -> None:
        self.chosen, self.hook = chosen, hook
        self.blocks = [block for block in bound.blocks_with(Role.DERIVED) if block.name in chosen]
        # Per cell: the defining block (-1 if not chosen, -2 if stochastic), and its place in it.
        self._owner = {name: np.where(mask, -2, -1) for name, mask in chosen.items()}
        self._place = {name: np.zeros(len(mask), np.intp) for name, mask in chosen.items()}
        for number, block in enumerate(self.blocks):
            cells = block.cells.ravel()
            self._owner[block.name][cells] = np.where(chosen[block.name][cells], number, -1)
            self._place[block.name][cells] = np.arange(len(cells))

    def open(self, table: Table, most_steps: int = MOST_STEPS) -> Iterator[Table]:
        """The table in parts, one for each way in which its rows are defined."""
        pending, visits = [(table, frozenset[Ref](), 0)], 0
        while pending:
            table, done, steps = pending.pop()
            visits += 1
            read = next((r for r in _reads(table.exprs, table) if r not in done), None)
            if read is None or steps > most_steps or visits > MOST_TABLES:
                yield table
                continue
            for part in reversed(list(self._step(table, read))):
                if part.exprs is table.exprs:
                    pending.append((part, done | {read}, steps))
                    visits -= 1
                else:
                    pending.append((part, done - {read}, steps + 1))

    def remaining(self, table: Table) -> list[Ref]:
        """The reads that may still touch a chosen cell."""
        reads = (read for read in _reads(table.exprs, table) if read.name in self.chosen)
        return [r for r in reads if self.chosen[r.name][table.scope.locate(r).candidates].any()]

    def _step(self, table: Table, read: Ref) -> Iterator[Table]:
        if self.hook and (outside := _outside(table, read)).any():
            yield table.take(np.flatnonzero(outside)).replacing(read, UNDEFINED)
            if outside.all():
                return
            table = table.take(np.flatnonzero(~outside))
        if read.name not in self.chosen or (located := table.scope.locate(read)).picks:
            yield table
            return
        flat = located.cells.reshape(len(located.cells), -1)
        cells = np.broadcast_to(flat, (len(table), flat.shape[1]))
        keys = self._keys(read.name, cells)
        for rows in group_rows(keys):
            part = table if len(rows) == len(table) else table.take(rows)
            yield self._replaced(part, read, cells[rows], int(keys[rows[0]]))

    def _keys(self, name: str, cells: Array) -> Array:
        """Per row: the one block that defines the read, -1 to leave it, or -2 for anything else."""
        owner, place = self._owner[name][cells], self._place[name][cells]
        if cells.shape[1] == 1:
            return owner[:, 0]
        widths = np.array([block.flat_cells.shape[1] for block in self.blocks] + [0, 0])
        whole = (owner == owner[:, :1]) & (widths[owner] == cells.shape[1])
        whole &= place == place[:, :1] // cells.shape[1] * cells.shape[1] + range(cells.shape[1])
        return np.where(whole.all(1), owner[:, 0], np.where((owner == -1).all(1), -1, -2))

    def _replaced(self, table: Table, read: Ref, cells: Array, key: int) -> Table:
        if key == -1:
            return table
        if key >= 0:
            places = self._place[read.name][cells[:, 0]]
            return _inlined(table, read, self.blocks[key], places, cells.shape[1])
        if cells.shape[1] == 1:
            return self.hook(table, read, cells[:, 0]) if self.hook else table
        if cells.shape[1] > MOST_ELEMENTS or len(squeezed(table.scope.locate(read).shape)) > 1:
            return table
        elements = []
        for position in range(cells.shape[1]):
            table, one = _element_of_read(table, read, np.array([position]), varies=False)
            elements.append(one)
        return table.replacing(read, call("c", *elements))


def inlinable_cells(bound: BoundModel) -> dict[str, Array]:
    """Flat masks of the derived cells of each variable that is not part of a recursion."""
    reads: dict[str, list[str]] = {}
    for block in bound.blocks_with(Role.DERIVED):
        reads.setdefault(block.name, []).extend(name for name, _ in block.reads)
    plain = (name for name, *ring in components(reads) if not ring and name not in reads[name])
    return {name: bound.variables[name].has(Role.DERIVED) for name in plain}


def _reads(exprs: Iterable[Expr], table: Table) -> Iterator[Ref]:
    """Reads of variables, with those in an index before the read that they index."""
    for expr in exprs:
        if not (isinstance(expr, Call) and expr.function in ("length", "dim")):
            yield from _reads(children(expr), table)
            if isinstance(expr, Ref) and expr.name not in table.scope.counters:
                yield expr


def _outside(table: Table, read: Ref) -> Array:
    """The rows in which the read names no defined cell."""
    variable, outside = table.scope.variables[read.name], np.zeros(len(table), bool)
    for index, extent in zip(read.indices, variable.shape, strict=False):
        if not isinstance(index, Span) and table.is_settled(index):
            at = table.values(index).reshape(len(table), -1)
            outside |= ~((at >= 1) & (at <= extent) & (at == np.rint(at))).all(1)
    inside = np.flatnonzero(~outside)
    if len(inside) and (undefined := variable.has(Role.UNDEFINED)).any():
        located = table.scope.take(inside).locate(read)
        outside[inside] = not located.picks and undefined[located.candidates].any(1)
    return outside


def _inlined(table: Table, read: Ref, block: Block, places: Array, width: int) -> Table:
    statement, original = block.statement, table
    assert isinstance(statement, Deterministic)
    rows, positions = np.divmod(places, block.flat_cells.shape[1])
    written = dict(zip(statement.target.indices, read.indices, strict=False))
    counters: dict[str, Expr] = {}
    for name, values in block.scope.counters.items():
        index = written.get(Ref(name), Span())
        if not isinstance(index, Span) and not table.scope.term(index).shape:
            counters[name] = index
        else:
            table, counters[name] = _per_row(table, name, values[rows], original.varies(read))
    value = substitute(statement.value, counters)
    if width == block.flat_cells.shape[1]:
        return table.replacing(read, value)
    try:
        table, value = element(table, value, positions, original.varies(read))
    except Indivisible:
        return original
    return table.replacing(read, value)


class Indivisible(Exception):
    """One element of the expression cannot be written without the rest."""


def _per_row(table: Table, hint: str, values: Array, varies: bool) -> tuple[Table, Expr]:
    return table.with_column(hint, values) if varies else (table, Number(float(values[0])))


def element(table: Table, expr: Expr, positions: Array, varies: bool = True) -> tuple[Table, Expr]:
    """In each row, one element of an array, by its position in row-major order.

    Unless it `varies`, the first position holds for all rows. Raises `Indivisible` for the result
    of a pass's own function, which is too costly to compute once in every row.
    """
    shape = squeezed(table.scope.term(expr).shape)
    match expr:
        case _ if not shape:
            return table, expr
        case Ref(name) if name not in table.scope.counters:
            return _element_of_read(table, expr, positions, varies)
        case Span(first=Expr() as first):
            table, offset = _per_row(table, "position", positions, varies)
            return table, first + offset
        case Call(function, args) if FUNCTIONS[function].elementwise:
            elements = []
            for arg in args:
                table, one = element(table, arg, positions, varies)
                elements.append(one)
            return table, call(function, *elements)
        case Call("%*%", (Ref() as matrix, vector)) if _is_matrix_by_vector(table, matrix, vector):
            table, row = _element_of_read(table, matrix, positions, varies, axes=1)
            return table, call("inprod", row, vector)
    costly = any(isinstance(part, Call) and part.function in REGISTERED for part in walk(expr))
    if costly or len(shape) > 1 or shape[0] > MOST_ELEMENTS:
        raise Indivisible
    table, chooser = table.with_column("element", np.eye(shape[0])[positions])
    return table, call("inprod", chooser, expr)


def _is_matrix_by_vector(table: Table, matrix: Ref, vector: Expr) -> bool:
    shapes = [table.scope.term(expr).shape for expr in (matrix, vector)]
    return matrix.name not in table.scope.counters and list(map(len, shapes)) == [2, 1]


def _element_of_read(
    table: Table, read: Ref, positions: Array, varies: bool, axes: int | None = None
) -> tuple[Table, Expr]:
    """The read with its first few sliced axes, or all of them, each cut down to one index."""
    extents = table.scope.variables[read.name].shape
    indices = list(read.indices or [Span()] * len(extents))
    sliced = {
        axis: extents[axis] if index == Span() else math.prod(table.scope.term(index).shape)
        for axis, index in enumerate(indices)
        if isinstance(index, Span) or table.scope.term(index).shape
    }
    cut = list(sliced)[:axes]
    digits = np.unravel_index(positions, [sliced[axis] for axis in cut])
    for axis, digit in zip(cut, digits, strict=True):
        index = indices[axis]
        if isinstance(index, Span) and index.first in (None, Number(1)):
            table, indices[axis] = _per_row(table, f"{read.name}_index", digit + 1, varies)
        else:
            table, indices[axis] = element(table, index, digit, varies)
    return table, Ref(read.name, tuple(indices))
