"""What `dinterval` and `dround` say about the value that they hide. They are decoded only here.

    over[i] ~ dinterval(t[i], c(2, 5))      over[i] = 1 means 2 < t[i] <= 5
    seen[i] ~ dround(t[i], 1)               seen[i] = 0.3 means 0.25 < t[i] <= 0.35

Such a statement is a record. `record_ends` gives its limits as expressions, for the passes, and
`interval` gives them as numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.laws import LawValues
from bayesrun.compiler.analysis.terms import Read
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Expr, call
from bayesrun.language.spec.statements import Statement, Stochastic


class End(NamedTuple):
    """Each row's limit is the element of `cuts` at its position. It has none where that is -1."""

    cuts: Expr
    positions: Array


def is_record(statement: Statement) -> bool:
    return isinstance(statement, Stochastic) and statement.law.name in ("dinterval", "dround")


def hidden_read(record: Block) -> Read | None:
    """The cells that a record hides, if its subject is a plain variable."""
    value = record.terms[0] if is_record(record.statement) else None
    return value if isinstance(value, Read) and not value.picks else None


def record_ends(record: Block) -> tuple[End, End]:
    """The subject of an observed record is above the first end, and at most the second."""
    statement = record.statement
    assert isinstance(statement, Stochastic)
    second = statement.law.args[1]
    if statement.law.name == "dround":
        half, only = 0.5 * call("pow", 10, -second), np.zeros(len(record), np.intp)
        return End(statement.target - half, only), End(statement.target + half, only)
    below = record.scope.variables[record.name].value[record.cells].astype(np.intp)
    above = np.where(below < record.terms[1].shape[0], below, -1)
    return End(second, below - 1), End(second, above)


def interval(record: Block, state: State) -> tuple[Array, Array]:
    """The values of both ends, as (draws or 1, rows). One that is absent is infinite."""

    def values(end: End, absent: float) -> Array:
        cuts = record.scope.of_rank(end.cuts, 1).evaluate(state)
        picked = cuts[:, np.arange(len(record)) % cuts.shape[1], end.positions]
        return np.where(end.positions < 0, absent, picked)

    lower, upper = record_ends(record)
    return values(lower, -np.inf), values(upper, np.inf)


@dataclass(frozen=True, eq=False)
class Censored:
    """Rows of a record, and row for row those of the free values that it hides."""

    record: Block
    hidden: Block

    def interval(self, state: State) -> tuple[Array, Array]:
        return interval(self.record, state)


def log_probability(censored: Sequence[Censored], hidden: Block, state: State) -> Array:
    """The log probability that each row's value is where its records put it, as (draws, rows)."""
    assert hidden.law
    law = hidden.law.evaluate(state)
    if law.distribution.log_cdf is None:
        problem = f"{hidden.name} is censored, and {law.distribution.name} has no known cdf."
        raise ModelError(hidden.scope.place.explain(problem, "Use another distribution for it."))
    whole = law.log_mass if law.truncation else 0.0
    result = within_limits(law, *intervals(censored, hidden, state)).log_mass - whole
    result = np.where(law.valid & ~np.isnan(result), result, -np.inf)
    return np.broadcast_to(result, (state.draws, len(hidden)))


def within_limits(law: LawValues, lower: Array, upper: Array) -> LawValues:
    """The law of a value that is known to be above `lower` and at most `upper`."""
    if law.distribution.discrete:
        lower = np.floor(lower) + 1
    if law.truncation:
        lower, upper = np.maximum(lower, law.truncation[0]), np.minimum(upper, law.truncation[1])
    return LawValues(law.distribution, law.args, (lower, upper))


def find_censored(
    bound: BoundModel, records: Sequence[Block]
) -> tuple[list[Censored], list[Block]]:
    """The rows of the records that hide a free value, and their other rows."""
    censored, rest = [], []
    for record in records:
        left = np.ones(len(record), bool)
        if read := hidden_read(record):
            for rows, hidden in _defining(bound, read.name, np.broadcast_to(read.cells, len(left))):
                censored.append(Censored(record.take(rows), hidden))
                left[rows] = False
        if left.any():
            rest.append(record.take(np.flatnonzero(left)))
    return censored, rest


def _defining(bound: BoundModel, name: str, cells: Array) -> list[tuple[Array, Block]]:
    """Per free block of scalars: which of the cells it defines, and its rows for them."""
    found = []
    for block in bound.blocks_with(Role.FREE):
        assert block.law
        if block.name == name and not (block.law.shape or block.law.distribution.observable):
            row_of = np.full(bound.variables[name].size, -1)
            row_of[block.cells] = np.arange(len(block))
            if len(rows := np.flatnonzero(row_of[cells] >= 0)):
                own = row_of[cells[rows]]
                scope, law = block.scope.take(own), block.law.take(own)
                found.append((rows, replace(block, scope=scope, cells=block.cells[own], law=law)))
    return found


def intervals(censored: Sequence[Censored], hidden: Block, state: State) -> tuple[Array, Array]:
    """Where all the records together put each row of `hidden`."""
    row_of = np.full(state.variables[hidden.name].size, -1)
    row_of[hidden.cells] = np.arange(len(hidden))
    ends = np.full((2, len(hidden), state.draws), np.array([-np.inf, np.inf])[:, None, None])
    for each in censored:
        if each.hidden.name == hidden.name and (rows := row_of[each.hidden.cells]).max() >= 0:
            lower, upper = each.interval(state)
            np.maximum.at(ends[0], rows[rows >= 0], lower.T[rows >= 0])
            np.minimum.at(ends[1], rows[rows >= 0], upper.T[rows >= 0])
    return ends[0].T, ends[1].T


def hidden_blocks(
    bound: BoundModel, censored: Sequence[Censored]
) -> tuple[list[Block], list[Block]]:
    """The free rows that are among the censored, once each, and those that are not."""
    hidden: list[Block] = []
    others: list[Block] = []
    for block in bound.blocks_with(Role.FREE):
        cells = [each.hidden.cells for each in censored if each.hidden.name == block.name]
        among = np.isin(block.flat_cells[:, 0], np.concatenate([[], *cells]))
        for group, mask in ((hidden, among), (others, ~among)):
            if mask.any():
                group.append(block.take(np.flatnonzero(mask)))
    return hidden, others
