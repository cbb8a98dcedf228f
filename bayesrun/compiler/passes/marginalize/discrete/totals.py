"""Recast sums of discrete unknowns, so that no term of the density reads many unknowns at once.

A multinomial becomes single counts, and a long sum a chain of running totals. Where a count is a
sum, as in a Dail-Madsen model, it takes the place of its last term as the unknown:

    R[t] ~ dpois(gamma)               N[t] ~ any count, weighted by dpois(N[t] - S[t], gamma)
    N[t] <- S[t] + R[t]       ->      R[t] <- N[t] - S[t]
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.terms import Fixed, Read
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import factor
from bayesrun.compiler.passes.marginalize.discrete.groups import is_discrete_unknown
from bayesrun.compiler.passes.marginalize.discrete.unknowns import MOST_AT_ONCE, dependent_cells
from bayesrun.compiler.passes.table import Table, log_density_of, replaced
from bayesrun.language.catalog import register
from bayesrun.language.catalog.rows import Distribution
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    LogDensity,
    Number,
    Ref,
    call,
    ref,
    walk,
)
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Deterministic, Factor, Stochastic

_LONGEST = 200  # terms; the plan grows as the cube of this

_ANY_COUNT = register(
    Distribution(
        "dcount",
        (),
        np.zeros_like,
        lambda rng: np.array(np.nan),
        lower=lambda: 0,
        discrete=True,
        module=None,
        proper=False,
        internal=True,
    )
)


def with_single_counts(bound: BoundModel) -> BoundModel:
    """An unknown vector of counts as single unknowns, which a factor ties to their total."""
    draft = Draft(bound)
    for block in filter(is_discrete_unknown, bound.blocks):
        statement = block.statement
        assert isinstance(statement, Stochastic)
        if statement.law.name != "dmulti":
            continue
        draft.keep_shape(block.name)
        rows, size = block.flat_cells.shape
        table = Table.of(block, statement.law.args[1]).take(np.arange(rows).repeat(size))
        table, own = table.with_cells(block.name, block.cells.ravel())
        loop, (trials, cell) = table.with_exprs(*table.exprs, own).install(draft, block.name)
        assert isinstance(cell, Ref)
        uniform, place = Law("dbetabin", (Number(1), Number(1), trials)), statement.place
        draft.statements += [
            Stochastic(cell, uniform, loops=(loop,), place=place),
            Factor(call("log", trials + 1), loops=(loop,), place=place),
        ]
        if any(statement is each for each in draft.statements):
            draft.swap(statement, factor(statement, log_density_of(statement)))
    return draft.bind() if draft.changed else bound


def with_sums_as_unknowns(bound: BoundModel) -> BoundModel:
    """Each sum of a count and a Poisson term as the unknown, with the term derived from it."""
    unknowns = list(filter(is_discrete_unknown, bound.blocks))
    for term in (b for b in unknowns if b.law and b.law.distribution.name == "dpois"):
        if not (found := only_reader(bound, term)):
            continue
        total, rows = found
        statement, prior, values = total.statement, term.statement, ValueRanges(bound)
        assert isinstance(prior, Stochastic)
        match statement:
            case Deterministic(value=Call("+", (Ref() as rest, Ref() as own))):
                rest, own = (rest, own) if own.name == term.name else (own, rest)
            case _:
                continue
        graph = NameGraph(bound.spec.statements)
        # A window could not follow the term's prior from one class of a parent to another.
        classes = {b.name for b in unknowns if np.isfinite(values.range(Ref(b.name))[1])}
        counts = values.is_whole(rest) and values.range(rest)[0] >= 0 and own.name == term.name
        linked = graph.upstream([rest.name]) & {block.name for block in unknowns}
        if not (counts and linked) or classes & graph.upstream([term.name]):
            continue
        draft, count = Draft(bound), statement.target
        table = Table.of(total, count - rest).joined(term, rows, LogDensity(Number(0), prior.law))
        loop, (value, density) = table.install(draft, term.name)
        assert isinstance(density, LogDensity)
        draft.swap(prior, Factor(replace(density, value=value), loops=(loop,), place=prior.place))
        flat = replace(prior, target=count, law=Law(_ANY_COUNT.name, ()), loops=statement.loops)
        draft.swap(statement, flat, replace(statement, target=own, value=count - rest))
        draft.keep_shape(term.name)
        return with_sums_as_unknowns(draft.bind())
    return bound


def only_reader(bound: BoundModel, prior: Block) -> tuple[Block, Array] | None:
    """The block whose rows read the prior's cells one to one, and the prior's row for each.

    None unless nothing else that the density needs reads them, and both are whole statements.
    """
    owner = np.full(bound.variables[prior.name].size, -1)
    owner[prior.cells] = np.arange(len(prior))
    reads = [
        (block, owner[cells])
        for block in bound.blocks
        for name, cells in block.reads
        if block.needed and name == prior.name and (owner[cells] >= 0).any()
    ]
    if len(reads) != 1:
        return None
    ((reader, rows),) = reads
    whole = all(len(bound.blocks_of(block.statement)) == 1 for block in (prior, reader))
    paired = len(reader) == len(prior) and np.array_equal(np.sort(rows, None), range(len(prior)))
    return (reader, rows.ravel()) if whole and paired and reader is not prior else None


def with_running_totals(bound: BoundModel) -> BoundModel:
    """Each long sum of bounded counts as a chain of running totals, which are new unknowns."""
    for block, total, terms in _long_sums(bound):
        values = ValueRanges(bound)
        least, most = values.range(terms)
        if values.is_whole(terms) and least >= 0 and np.isfinite(most):
            return with_running_totals(_chained(bound, block, total, terms, most))
    return bound


def _long_sums(bound: BoundModel) -> Iterator[tuple[Block, Expr, Ref]]:
    unknowns = list(filter(is_discrete_unknown, bound.blocks))
    dependent = cache(partial(dependent_cells, bound, unknowns))
    for block in (b for b in bound.blocks if len(bound.blocks_of(b.statement)) == 1):
        for expr in walk(*block.statement.inputs):
            match expr:
                case Call("sum", (Ref(name) as terms,)) if name in dependent():
                    read = block.scope.locate(terms)
                    unknown = dependent()[name][read.cells].reshape(len(read.cells), -1)
                    fits = not read.picks and unknown.shape[1] <= _LONGEST
                    if fits and unknown.sum(1).max() > MOST_AT_ONCE:
                        yield block, expr, terms


def _chained(bound: BoundModel, block: Block, total: Expr, terms: Ref, most: float) -> BoundModel:
    draft, statement = Draft(bound), block.statement
    read = block.scope.locate(terms).cells
    cells, chain = np.unique(read.reshape(len(read), -1), axis=0, return_inverse=True)
    start = np.full((len(cells), cells.shape[1] + 1), np.nan)
    start[:, 0] = 0
    running = draft.add_data(f"{terms.name}_total", start)

    rows, steps = np.indices(cells.shape).reshape(2, -1) + 1
    enough = _enough(bound, block, total)
    table = Table.of_cells(block, terms.name, cells)
    table = table.extended(row=rows, step=steps, limit=np.minimum(steps * most, enough))
    loop, (term, row, step, limit) = table.install(draft, running)
    after = call("min", ref(running, row, step) + term, limit)
    certain = Law("dbin", (Number(1), after), upper=limit)
    link = Stochastic(ref(running, row, step + 1), certain, loops=(loop,), place=statement.place)

    which = _per_row(draft, block, f"{running}_row", chain + 1) if len(cells) > 1 else Number(1)
    last = {total: ref(running, which, start.shape[1])}
    draft.swap(statement, link, statement.map(lambda expr: replaced(expr, last)))
    return draft.bind()


def _per_row(draft: Draft, block: Block, hint: str, values: Array) -> Ref:
    """Data that the block's own counters index."""
    counters = block.scope.counters
    place = tuple(at - at.min() for at in counters.values())
    table = np.ones([at.max() + 1 for at in place])
    table[place] = values.ravel()
    indices = (Ref(name) + float(1 - at.min()) for name, at in counters.items())
    return ref(draft.add_data(hint, table), *indices)


def _enough(bound: BoundModel, block: Block, total: Expr) -> float:
    """A total that is only compared with fixed cut points need not be counted past the last."""
    statement, readers = block.statement, [block]
    if isinstance(statement, Deterministic) and statement.value == total:
        readers = [each for each in bound.blocks if any(n == block.name for n, _ in each.reads)]
        direct = all(isinstance(r.terms[0], Read) and not r.terms[0].picks for r in readers)
    else:
        direct = statement.inputs[0] == total
    cuts = [r.law.args[1] for r in readers if r.law and r.law.distribution.name == "dinterval"]
    fixed = [cut.value.max() for cut in cuts if isinstance(cut, Fixed)]
    if not direct or len(fixed) < len(readers):
        return np.inf
    return float(np.floor(max(fixed, default=0)).clip(0) + 1)
