"""A statement unrolled over its loops, as blocks of rows that share a shape."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import faults
from bayesrun.compiler.analysis.laws import LawTerms
from bayesrun.compiler.analysis.scope import MAX_ROWS, Scope
from bayesrun.compiler.analysis.terms import CellsRead, Term, squeezed
from bayesrun.compiler.analysis.variables import Role, Variable
from bayesrun.errors import DataError
from bayesrun.language.spec.expressions import Expr, Span
from bayesrun.language.spec.statements import Factor, Loop, Statement, Stochastic


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of one statement. It has a `law` if stochastic, and a `value` otherwise.

    `cells` are those of the target, as (rows, *own shape). A factor has no target: its name is
    empty and its role is OBSERVED. The posterior density depends only on `needed` blocks.
    A `partial` one has only the given or only the missing cells of its rows; see `partial_rows`.
    """

    statement: Statement
    scope: Scope
    name: str
    cells: Array
    law: LawTerms | None
    value: Term | None
    role: Role = Role.UNDEFINED
    needed: bool = False
    partial: bool = False

    def __len__(self) -> int:
        return len(self.scope)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.law.parts if self.law else (self.value,) if self.value else ()

    @cached_property
    def reads(self) -> list[CellsRead]:
        return [read for term in self.terms for read in term.reads()]

    @property
    def flat_cells(self) -> Array:
        return self.cells.reshape(len(self), -1)

    def take(self, rows: Array) -> Block:
        """Some of the rows, given in rising order."""
        if len(rows) == len(self):
            return self
        return replace(
            self,
            scope=self.scope.take(rows),
            cells=self.cells[rows],
            law=self.law and self.law.take(rows),
            value=self.value and self.value.take(rows),
        )


def unroll(statement: Statement, variables: Mapping[str, Variable]) -> Scope:
    """Every pass through the statement's loops."""
    scope = Scope.outside_loops(variables, statement.place)
    for loop in statement.loops:
        if not len(scope):
            break
        outer, values = _loop_values(scope, loop)
        counters = {name: column[outer] for name, column in scope.counters.items()}
        passes = np.arange(len(outer))
        scope = replace(scope, counters=counters | {loop.counter: values}, passes=passes)
    return scope


def _loop_values(scope: Scope, loop: Loop) -> tuple[Array, Array]:
    """For each pass of the loop, the enclosing row and the counter's value."""
    outer, values = [], []
    for rows, (first, lengths, listed) in scope.in_groups(lambda rows: _range(rows, loop.over)):
        lengths = np.broadcast_to(lengths, len(rows))
        scope.check_size(lengths.sum(dtype=float), MAX_ROWS)
        outer.append(np.repeat(rows.passes, lengths))
        if listed:
            values.append(np.broadcast_to(first, (len(rows), first.shape[1])).ravel())
        else:
            starts = np.cumsum(lengths) - lengths
            values.append(np.repeat(first - starts, lengths) + np.arange(len(outer[-1])))
    if len(outer) == 1:
        return outer[0], values[0]
    order = np.argsort(np.concatenate(outer), kind="stable")
    return np.concatenate(outer)[order], np.concatenate(values)[order]


def _range(scope: Scope, over: Expr) -> tuple[Array, Array, bool]:
    """A loop's first value and length in each row or, if it is over a vector, all its values."""
    if isinstance(over, Span):
        return *scope.span(over), False
    listed = scope.whole(over, scope.of_rank(over, 1, "a loop"))
    return listed, np.array(listed.shape[1]), True


def right_side(statement: Statement, scope: Scope) -> LawTerms | Term:
    if isinstance(statement, Stochastic):
        return scope.law(statement.law)
    return scope.term(statement.value)


def compile_blocks(statement: Statement, scope: Scope) -> list[Block]:
    """The statement's rows in `scope` as blocks: one, unless their shapes differ."""
    groups = scope.in_groups(lambda rows: _compile(statement, rows)) if len(scope) else ()
    return [block for _, block in groups]


def _compile(statement: Statement, scope: Scope) -> Block:
    if isinstance(statement, Factor):
        cells = np.zeros((len(scope), 0), np.intp)
        return Block(statement, scope, "", cells, None, scope.of_rank(statement.value, 0))
    target = scope.locate(statement.target)
    if target.picks:
        raise faults.not_fixed(scope, statement.target, target.picks[0].index)
    source = right_side(statement, scope)
    if 0 in source.shape:
        problem = f"The right-hand side gives {statement.target.name} no elements."
        raise DataError(scope.place.explain(problem, "Check its ranges and the data's sizes."))
    if squeezed(target.shape) != squeezed(source.shape):
        giver = statement.law.name if isinstance(statement, Stochastic) else "the right-hand side"
        raise faults.target_mismatch(scope, statement.target, target.shape, source.shape, giver)
    cells = np.broadcast_to(target.cells.reshape(-1, *source.shape), (len(scope), *source.shape))
    if isinstance(source, LawTerms):
        return Block(statement, scope, target.name, cells, source, None)
    return Block(statement, scope, target.name, cells, None, source)
