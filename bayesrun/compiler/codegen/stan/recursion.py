"""Deterministic statements in an order in which Stan can run them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import expand, plus
from bayesrun.compiler.analysis.blocks import Block, compile_blocks
from bayesrun.compiler.analysis.order import block_parents, components, schedule
from bayesrun.compiler.codegen.stan.code import Line
from bayesrun.compiler.codegen.stan.columns import Columns
from bayesrun.compiler.codegen.stan.printer import Printer
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.codegen.stan.statements import one_row
from bayesrun.language.spec.expressions import Expr, Number, Ref, Span, names_in
from bayesrun.language.spec.statements import Deterministic, Loop, names_read

_MOST_TO_PERMUTE = 4

type Blocks = dict[Site, list[Block]]


def in_order(sites: Sequence[Site], spell: Callable[[Site], list[Line]]) -> Iterator[Line]:
    """Lines that compute parents first. `spell` prints a statement that is not a recursion."""
    by_name = {
        site: [other for other in sites if other.subject in read]
        for site, read in ((site, set(names_read(site.statement))) for site in sites)
    }
    for related in components(by_name):
        if len(related) == 1 and related[0] not in by_name[related[0]]:
            yield from spell(related[0])
            continue
        blocks = {site: compile_blocks(site.statement, site.scope) for site in related}
        owner = {block: site for site in related for block in blocks[site]}
        above = block_parents(list(owner))
        parents = {s: [owner[p] for block in blocks[s] for p in above[block]] for s in related}
        for group in components(parents):
            if len(group) == 1 and group[0] not in parents[group[0]]:
                yield from spell(group[0])
            else:
                own = {site: blocks[site] for site in sites if site in group}
                yield from _linear(own) or _as_written(own) or _scheduled(own)


def _linear(blocks: Blocks) -> list[Line] | None:
    """`x[t] <- a[t] + b[t] * x[t - 1]`, as in GARCH or a learning rule, with a and b as vectors."""
    site, *others = blocks
    match others, site.statement:
        case [], Deterministic(
            target=Ref(name, (Ref(counter, ()) as now,)) as target,
            value=value,
            loops=(Loop(over=Span(first=Expr() as first)),),
        ) if [counter] == site.counters and len(blocks[site]) == 1 and not site.rank(value):
            last = Ref(name, (now - 1,))
        case _:
            return None
    added: Expr = Number(0)
    times = added
    for each in expand(site, value):
        rest = list(each.factors)
        if is_multiple := last in rest:
            rest.remove(last)
        if name in names_in(each.known, *rest) or not site.is_finite(each.known):
            return None
        term = replace(each, factors=tuple(rest)).expr
        added, times = (added, plus(times, term)) if is_multiple else (plus(added, term), times)
    columns = Columns(site)
    if not (columns.is_direct(added) and columns.is_direct(times)):
        return None
    vectors = ", ".join(columns.vector(part).text for part in (added, times))
    start = f"{site.symbols.names[name]}[{columns.once.integer(first - 1).text}]"
    whole = f"{site.symbols.names[name]}[{columns.positions(target.indices[0])}]"
    return [*columns.before, site.line(f"{whole} = linear_recurrence({vectors}, {start});")]


def _as_written(blocks: Blocks) -> list[Line] | None:
    """The statements inside loops that they share, if some such order computes parents first."""
    sites = list(blocks)
    orders = list(permutations(sites)) if len(sites) <= _MOST_TO_PERMUTE else [tuple(sites)]
    if not all(isinstance(p.over, Span) for site in sites for p in site.statement.loops):
        return None
    loops = sites[0].statement.loops
    for shared in range(len(loops), 0, -1):
        if any(site.statement.loops[:shared] != loops[:shared] for site in sites):
            continue
        for order in orders:
            if _is_valid(blocks, order, shared):
                printers = [Printer(site, hoisting=False) for site in order]
                body = [line for p in printers for line in p.looped([one_row(p)], shared)]
                return Printer(order[0].within(shared), hoisting=False).looped(body)
    return None


def _is_valid(blocks: Blocks, order: Sequence[Site], shared: int) -> bool:
    listed = [(n, block) for n, site in enumerate(order) for block in blocks[site]]
    deepest = max(len(site.counters) for site in order)
    keys = []
    for position, block in listed:
        counters = list(block.scope.counters.values())
        counters += [np.zeros(len(block), int)] * (deepest - len(counters))
        keys.append([*counters[:shared], np.full(len(block), position), *counters[shared:]])
    moments = np.argsort(np.lexsort(np.concatenate(keys, axis=1)[::-1]))
    times = np.split(moments, np.cumsum([len(block) for _, block in listed]))
    variables = order[0].symbols.variables
    ready = {block.name: np.full(variables[block.name].size, -1) for _, block in listed}
    for (_, block), time in zip(listed, times, strict=False):
        ready[block.name][block.flat_cells] = time[:, None]
    return all(
        (ready[name][cells] < time[:, None]).all()
        for (_, block), time in zip(listed, times, strict=False)
        for name, cells in block.reads
        if name in ready
    )


def _scheduled(blocks: Blocks) -> list[Line]:
    """One loop over a table of which statement to run next, and with which counters."""
    sites = list(blocks)
    symbols, subject = sites[0].symbols, sites[0].subject
    number = {block: n for n, site in enumerate(sites, 1) for block in blocks[site]}
    width = 1 + max(len(site.counters) for site in sites)
    entries: list[Array] = []
    for block, rows in schedule(list(number)):
        entry = np.zeros((len(rows), width))
        entry[:, 0] = number[block]
        for column, values in enumerate(block.scope.counters.values(), 1):
            entry[:, column] = values[rows]
        entries.append(entry)
    note = "a statement's number and its counters, parents first"
    table = symbols.add(f"{subject}_schedule", np.concatenate(entries), whole=True, note=note)
    step = symbols.names.fresh("turn")
    branches = []
    for position, site in enumerate(sites, 1):
        printer = Printer(site, hoisting=False)
        row = one_row(printer)
        counters = [
            site.line(f"int {symbols.names[counter]} = {step}[{column}];")
            for column, counter in enumerate(site.counters, 2)
        ]
        test = f"if ({step}[1] == {position})"
        branches.append(site.line(test, *counters, *printer.before[-1], row))
    return [sites[0].line(f"for ({step} in {table})", *branches)]
