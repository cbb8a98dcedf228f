"""Expressions compiled for many rows of a statement at once: the one NumPy evaluator.

A row is one pass through the statement's loops. A term evaluates to an array of shape
(draws or 1, rows or 1, *term.shape).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.variables import State

type CellsRead = tuple[str, Array]  # a variable, and its cells as (rows or 1, cells per row)


def take_rows(per_row: Array, rows: Array) -> Array:
    """Some rows of an array whose first axis has an entry per row, or one for them all."""
    return per_row if len(per_row) == 1 else per_row[rows]


class _Compiled:
    def reads(self) -> Iterator[CellsRead]:
        """Each variable that the term reads, with the cells that each row might read."""
        return ((read.name, read.candidates) for read in direct_reads(self))


@dataclass(frozen=True, eq=False)
class Fixed(_Compiled):
    """A value that the data settle."""

    value: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape[1:]

    def evaluate(self, state: State) -> Array:
        return self.value[None]

    def take(self, rows: Array) -> Fixed:
        return Fixed(take_rows(self.value, rows))


@dataclass(frozen=True, eq=False)
class Pick:
    """A random index along one axis."""

    index: Term
    stride: int
    extent: int


@dataclass(frozen=True, eq=False)
class Read(_Compiled):
    """Cells of a variable, as (rows or 1, *shape).

    Along an axis with a random index they are at the first position, and a `Pick` moves them.
    """

    name: str
    cells: Array
    picks: tuple[Pick, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape[1:]

    def evaluate(self, state: State) -> Array:
        values = state[self.name]
        if not self.picks:
            return values[:, self.cells]
        cells, valid = self.cells[None], np.ones((), bool)
        for pick in self.picks:
            index = pick.index.evaluate(state)
            index = index.reshape(index.shape + (1,) * len(self.shape))
            inside = (index >= 1) & (index <= pick.extent) & (index == np.round(index))
            cells = cells + (np.where(inside, index, 1).astype(np.intp) - 1) * pick.stride
            valid = valid & inside
        draws = np.arange(len(values)).reshape((-1,) + (1,) * self.cells.ndim)
        return np.where(valid, values[draws, cells], np.nan)

    def take(self, rows: Array) -> Read:
        picks = tuple(replace(pick, index=pick.index.take(rows)) for pick in self.picks)
        return Read(self.name, take_rows(self.cells, rows), picks)

    @property
    def candidates(self) -> Array:
        """Every cell that each row might read."""
        cells = self.cells
        for pick in self.picks:
            cells = cells[..., None] + np.arange(pick.extent) * pick.stride
        return cells.reshape(len(cells), -1)


@dataclass(frozen=True, eq=False)
class Apply(_Compiled):
    """A NumPy function of other terms, at least one of which is unknown."""

    compute: Callable[..., Array]
    args: tuple[Term, ...]
    shape: tuple[int, ...]

    def evaluate(self, state: State) -> Array:
        return self.compute(*[arg.evaluate(state) for arg in self.args])

    def take(self, rows: Array) -> Apply:
        return Apply(self.compute, tuple(arg.take(rows) for arg in self.args), self.shape)


type Term = Fixed | Read | Apply


def apply(compute: Callable[..., Array], args: tuple[Term, ...], shape: tuple[int, ...]) -> Term:
    """The application, worked out now if the data settle it."""
    term = Apply(compute, args, shape)
    if all(isinstance(arg, Fixed) for arg in args):
        return Fixed(np.asarray(term.evaluate(State({})), float)[0])
    return term


def reshape(term: Term, shape: tuple[int, ...]) -> Term:
    if term.shape == shape:
        return term
    if isinstance(term, Read):
        return replace(term, cells=term.cells.reshape(len(term.cells), *shape))
    return apply(lambda value: value.reshape(value.shape[:2] + shape), (term,), shape)


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape as JAGS compares them: without its axes of length one."""
    return tuple(extent for extent in shape if extent != 1)


def direct_reads(term: _Compiled) -> Iterator[Read]:
    """Every `Read` in a term, those of random indices among them."""
    if isinstance(term, Read):
        yield term
        for pick in term.picks:
            yield from direct_reads(pick.index)
    elif isinstance(term, Apply):
        for arg in term.args:
            yield from direct_reads(arg)


def fixed_values(term: Term) -> Iterator[Array]:
    """The values of the parts of a term that the data settle."""
    if isinstance(term, Fixed):
        yield term.value
    elif isinstance(term, Apply):
        for arg in term.args:
            yield from fixed_values(arg)
