"""The terms of the log density that depend on discrete unknowns, for each value that these take."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.laws import LawValues, parameters_of
from bayesrun.compiler.analysis.terms import squeezed
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.inline import MOST_ELEMENTS, UNDEFINED, Inliner
from bayesrun.compiler.passes.marginalize.discrete.ragged import (
    ranges,
    spread,
    starts_of,
    strides_of,
)
from bayesrun.compiler.passes.marginalize.discrete.unknowns import (
    MOST_AT_ONCE,
    MOST_CASES,
    Unknowns,
    refusal,
    too_many_cases,
)
from bayesrun.compiler.passes.table import Table, distinct_rows, log_density_of
from bayesrun.language.catalog.categorical import pick
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    LogDensity,
    Number,
    Ref,
    call,
    names_in,
    walk,
)
from bayesrun.language.spec.statements import Deterministic


@dataclass(frozen=True, eq=False)
class Cases:
    """A row of a statement is a case for each combination of values of the unknowns that it reads.

    The cases of a row make a table, which rows that differ only in their unknowns share: row
    `rows[n]` of the block has table `tables[n]`, over the unknowns `scopes[n]`. Case c lies in
    `table[c]`, at the row-major `offset[c]`. It adds row `term[c]` of `terms` to the log density
    or, where that is -1, `constant[c]`.
    """

    block: Block
    rows: Array
    scopes: Array
    tables: Array
    table: Array
    offset: Array
    term: Array
    constant: Array
    terms: Table


def tabulate(
    bound: BoundModel,
    blocks: Sequence[Block],
    unknowns: Unknowns,
    dependent: dict[str, Array],
    apart: Collection[Block] = (),
    limit: int = MOST_CASES,
) -> list[Cases]:
    """The cases of the blocks. Each case of a block that is kept `apart` has a term of its own."""
    splitter, masks = Splitter(unknowns, limit), _with_repeated_cells(bound, dependent)
    plain, sharing = Inliner(bound, dependent, splitter), Inliner(bound, masks, splitter)
    merged = [block for block in blocks if block not in apart]
    alike, found = find_copies(bound, merged, unknowns, dependent, limit), []
    for block in blocks:
        start, listed = Table.of(block, log_density_of(block.statement)), splitter.listed
        copies = alike.get(block)
        start = start.take(copies.first) if copies else start
        tables = list(sharing.open(start))
        if any(map(plain.remaining, tables)):
            splitter.listed = listed
            tables = list(plain.open(start))
        for table in tables:
            _check_opened(table, plain.remaining(table), unknowns.blocks[0].name)
            for part in _defined(table):
                cases = _cases(block, part.settled(), unknowns, merge=block not in apart)
                found.append(copies.extend(cases) if copies else cases)
    return found


@dataclass(frozen=True, eq=False)
class _Copies:
    """Row r is row `model[r]` with other unknowns: `numbers[r]` for `numbers[model[r]]`."""

    model: Array
    numbers: Array

    @property
    def first(self) -> Array:
        return np.flatnonzero(self.model == np.arange(len(self.model)))

    def extend(self, cases: Cases) -> Cases:
        """The cases of some first rows, shared with their copies."""
        counts, order = np.bincount(self.model), np.argsort(self.model, kind="stable")
        rows = order[ranges(starts_of(counts)[cases.rows], counts[cases.rows])]
        origin = np.repeat(np.arange(len(cases.rows)), counts[cases.rows])
        slots = (self.numbers[cases.rows][:, None] == cases.scopes[..., None]).argmax(2)
        scopes = self.numbers[rows[:, None], slots[origin]]
        return replace(cases, rows=rows, scopes=scopes, tables=cases.tables[origin])


def find_copies(
    bound: BoundModel,
    blocks: Sequence[Block],
    unknowns: Unknowns,
    dependent: dict[str, Array],
    limit: int,
) -> dict[Block, _Copies]:
    """The rows that are alike in each block. Too many cases are refused before any is listed."""
    unsplit = Inliner(bound, _with_repeated_cells(bound, dependent))
    plain, found, listed = Inliner(bound, dependent), {}, 0.0
    for block in blocks:
        start = Table.of(block, log_density_of(block.statement))
        if copies := _copies(start, unsplit, plain, unknowns):
            found[block], read = copies, np.sort(copies.numbers[copies.first], axis=1)
            is_new = np.diff(read, axis=1) > 0
            cases = np.where(is_new, unknowns.size[read[:, 1:]], 1).prod(1, dtype=float)
            if (listed := listed + cases @ is_new.sum(1)) > limit:
                subject = unknowns.block_of(read.max()).name
                raise too_many_cases(block.statement.place, subject)
    return found


def _copies(start: Table, unsplit: Inliner, plain: Inliner, unknowns: Unknowns) -> _Copies | None:
    """None if a row reads an unknown through another, or many at once."""
    model, numbers = np.arange(len(start)), np.zeros((len(start), 1 + MOST_AT_ONCE), np.intp)
    width = 1
    for part in unsplit.open(start):
        part = part.settled()
        reads = list(dict.fromkeys(plain.remaining(part)))
        if len(reads) > MOST_AT_ONCE:
            return None
        keys: list[Array] = []
        for slot, read in enumerate(reads, 1):
            located = part.scope.locate(read)
            if located.picks or located.cells[0].size > 1 or read.name not in unknowns.numbers:
                return None
            own = np.broadcast_to(unknowns.numbers[read.name][located.cells.ravel()], len(part))
            if not own.all():
                return None
            numbers[part.rows, slot] = own
            repeats = (numbers[part.rows, : slot + 1] == own[:, None]).argmax(1)
            keys += [unknowns.least[own], unknowns.size[own], repeats]
        first, member = part.without(reads).alike(*keys)
        model[part.rows], width = part.rows[first][member], max(width, 1 + len(reads))
    return _Copies(model, numbers[:, :width])


def install_terms(draft: Draft, table: Table, hint: str) -> Expr:
    """The table's one expression for all its rows, as a vector in the draft."""
    if not table.columns:
        return table.exprs[0]
    name = draft.fresh(hint)
    loop, (value,) = table.install(draft, name)
    target = Ref(name, (Ref(loop.counter),))
    draft.statements.append(Deterministic(target, value, loops=(loop,), place=table.scope.place))
    return Ref(name)


def install_vector(draft: Draft, tables: Sequence[Table], hint: str, *first: Expr) -> Expr:
    """One vector of some scalars and then the rows of the tables. Stan joins scalars at once."""
    pieces = [(True, scalar) for scalar in first]
    pieces += [(not table.columns, install_terms(draft, table, hint)) for table in tables]
    runs = groupby(pieces, key=lambda piece: piece[0])
    return call("c", *(call("c", *(expr for _, expr in run)) for _, run in runs))


def _check_opened(table: Table, remaining: Sequence[Ref], name: str) -> None:
    for read in remaining:
        reason = f"it reaches this statement through too many steps, by way of {read.name}"
        located = table.scope.locate(read)
        if located.picks:
            reason = f"a continuous parameter decides which element of {read.name} is read"
        elif len(squeezed(located.shape)) > 1:
            reason = f"the matrix {read.name} is built from it piece by piece"
        elif located.cells[0].size > MOST_ELEMENTS:
            reason = (
                f"this statement reads more than {MOST_ELEMENTS} elements of {read.name} at once"
            )
        raise refusal(table.scope.place, name, reason)


def _with_repeated_cells(bound: BoundModel, dependent: dict[str, Array]) -> dict[str, Array]:
    """Add cells whose indices would hide that two terms are equal.

    These are copies, such as `p[i, t] <- q[t]`, and the other cells of a dependent variable.
    """
    masks = {name: mask.copy() for name, mask in dependent.items()}
    for block in bound.blocks_with(Role.DERIVED):
        assert isinstance(block.statement, Deterministic)
        copies = not block.scope.counters.keys() <= set(names_in(block.statement.value))
        if copies or block.name in dependent:
            size = bound.variables[block.name].size
            masks.setdefault(block.name, np.zeros(size, bool))[block.cells] = True
    return masks


class Splitter:
    """Repeats each row for every value of the unknown that it reads, and tags it with both."""

    def __init__(self, unknowns: Unknowns, limit: int = MOST_CASES) -> None:
        self.unknowns, self.limit = unknowns, limit
        self.listed = 0

    def __call__(self, table: Table, read: Ref, cells: Array) -> Table:
        numbers = self.unknowns.numbers[read.name][cells]
        new, chosen = numbers, np.zeros(len(table), np.intp)
        for earlier, digits in zip(table.tags[::2], table.tags[1::2], strict=True):
            new = np.where(earlier == numbers, 0, new)
            chosen = chosen + (earlier == numbers) * digits
        if new.any() and len(table.tags) == 2 * MOST_AT_ONCE:
            reason = f"this statement reads more than {MOST_AT_ONCE} discrete values at once"
            raise refusal(table.scope.place, read.name, reason)
        sizes = self.unknowns.size[new]
        self.listed += int(sizes.sum()) * (1 + len(table.tags) // 2)
        if self.listed > self.limit:
            raise too_many_cases(table.scope.place, read.name)
        rows, digits = spread(sizes)
        values = self.unknowns.least[numbers[rows]] + chosen[rows] + digits
        table, column = table.take(rows).with_column(read.name, values)
        tags = (new[rows], digits) if new.any() else ()
        return Table(table.scope, table.exprs, table.tags + tags).replacing(read, column)


def _is_undefined(expr: Expr) -> bool:
    return any(part is UNDEFINED for part in walk(expr))


def _defined(table: Table) -> Iterator[Table]:
    """A case that reads outside an array is impossible, unless `ifelse` or a 0 discards that."""
    if not _is_undefined(*table.exprs):
        yield table
        return
    for expr in reversed([part for part in walk(*table.exprs) if _is_undefined(part)]):
        for switch, if_zero, otherwise in _guards(expr):
            if not _is_undefined(switch) and table.is_settled(switch):
                zero = (table.values(switch) == 0).reshape(len(table), -1).all(1)
                for rows, value in ((zero, if_zero), (~zero, otherwise)):
                    if rows.any():
                        yield from _defined(table.take(np.flatnonzero(rows)).replacing(expr, value))
                return
    yield table.with_exprs(Number(-np.inf))


def _guards(expr: Expr) -> list[tuple[Expr, Expr, Expr]]:
    match expr:
        case Call("ifelse", (condition, yes, no)):
            return [(condition, no, yes)]
        case Call("*", factors):
            return [(factor, Number(0), UNDEFINED) for factor in factors]
    return []


def _cases(block: Block, table: Table, unknowns: Unknowns, *, merge: bool) -> Cases:
    distinct, inverse = table.distinct() if merge else (table, np.arange(len(table)))
    with np.errstate(all="ignore"):
        constant = constant_terms(distinct) if merge else np.full(1, np.nan)
    constant = np.broadcast_to(constant, (1, len(distinct)))[0]
    varying = np.isnan(constant)
    term = np.where(varying, np.cumsum(varying) - 1, -1)
    tags = table.tags or (np.zeros(len(table), np.intp),) * 2
    scopes, digits = np.stack(tags[::2], 1), np.stack(tags[1::2], 1)
    first, own = distinct_rows([table.rows, *scopes.T], len(table))
    return Cases(
        block,
        rows=table.rows[first],
        scopes=scopes[first],
        tables=np.arange(len(first)),
        table=own,
        offset=(digits * strides_of(unknowns.size[scopes[first]])[own]).sum(1),
        term=term[inverse],
        constant=constant[inverse],
        terms=distinct.take(np.flatnonzero(varying)),
    )


def constant_terms(table: Table) -> Array:
    """The value of each term that no parameter changes, and NaN for the others."""
    (expr,), data = table.exprs, State(table.scope.variables)
    if not isinstance(expr, LogDensity):
        return table.scope.of_rank(expr, 0).evaluate(data)
    terms = table.scope.law(expr.law)
    parts = [part.evaluate(data) for part in terms.parts]
    value = table.scope.term(expr.value).evaluate(data)
    value = value.reshape(*value.shape[:2], *terms.shape)
    law, unsettled = terms.with_values(parts), _has_nan(value)
    for part in parts:
        unsettled = unsettled | _has_nan(part)
    return np.where(
        _ruled_out(law, value), -np.inf, np.where(unsettled, np.nan, law.log_density(value))
    )


def _has_nan(values: Array) -> Array:
    return np.isnan(values).reshape(*values.shape[:2], -1).any(2)


def _ruled_out(law: LawValues, value: Array) -> Array:
    """Where the value is impossible, whatever stands in place of the arguments' NaNs."""
    row, out = law.distribution, np.zeros((1, 1), bool)
    for parameter, arg in zip(parameters_of(row, len(law.args)), law.args, strict=True):
        holds = parameter.domain.holds(arg)
        out = out | (~holds.reshape(*holds.shape[:2], -1).all(2) & ~_has_nan(arg))
    if row.rank == 0:
        for lower, upper in (LawValues(row, law.args).support, law.truncation or law.support):
            out = out | (value < lower) | (value > upper)
    if row.name == "dmulti":
        out = out | (np.abs(value.sum(-1) - law.args[1]) > 0)
    if row.name == "dcat":
        out = out | (pick(law.args[0], value) == 0)
    return out
