"""An order of evaluation for statements that may be written in any order."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import faults
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.analysis.variables import Variable

type RowStep = tuple[Block, Array]  # a block, and rows of it that do not depend on each other

_ONE_WAY = (
    "A node cannot depend on itself. Write a prior that is given as full conditionals in one "
    "direction, each element given those before it, or with dmnorm or car.normal."
)


def components[T: Hashable](parents: Mapping[T, Iterable[T]]) -> list[list[T]]:
    """Groups of nodes that depend on each other, parents first."""
    if len(parents) == 1:
        return [list(parents)]
    graph = {node: [p for p in own if p in parents and p != node] for node, own in parents.items()}
    try:
        return [[node] for node in TopologicalSorter(graph).static_order()]
    except CycleError:
        return _condensed(graph)


def _condensed[T: Hashable](graph: Mapping[T, list[T]]) -> list[list[T]]:
    """The strongly connected components of a graph that has cycles, parents first."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and only recursion needs it

    number = {node: position for position, node in enumerate(graph)}
    edges = np.array([(number[node], number[p]) for node, own in graph.items() for p in own]).T
    matrix = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(graph), len(graph)))
    labels = csgraph.connected_components(matrix, connection="strong")[1]
    members: dict[int, list[T]] = {}
    for node, label in zip(graph, labels, strict=True):
        members.setdefault(label, []).append(node)
    outer = {
        label: sorted({labels[number[p]] for node in own for p in graph[node]} - {label})
        for label, own in members.items()
    }
    return [members[label] for label in TopologicalSorter(outer).static_order()]


def block_parents(blocks: Sequence[Block]) -> dict[Block, list[Block]]:
    """For each block, those of `blocks` that define an unknown cell which it reads."""
    owners = _owners(blocks, [np.full(len(block), n) for n, block in enumerate(blocks)])
    parents = {}
    for block in blocks:
        found: set[int] = set()
        for name, cells in block.reads:
            if name in owners:
                found.update(np.flatnonzero(np.bincount(owners[name][cells].ravel() + 1)[1:]))
        parents[block] = [blocks[n] for n in sorted(found)]
    return parents


def schedule(blocks: Sequence[Block]) -> list[RowStep]:
    """Steps that read only what earlier steps, or blocks not listed, define."""
    if len(blocks) == 1 and all(name != blocks[0].name for name, _ in blocks[0].reads):
        return [(blocks[0], np.arange(len(blocks[0])))]
    parents = block_parents(blocks)
    steps: list[RowStep] = []
    for group in components(parents):
        if len(group) == 1 and group[0] not in parents[group[0]]:
            steps.append((group[0], np.arange(len(group[0]))))
        else:
            steps += _row_by_row(group)
    return steps


def in_order(blocks: Sequence[Block]) -> list[Block]:
    """The schedule's steps as blocks of their own."""
    return [block.take(rows) for block, rows in schedule(blocks)]


def _owners(blocks: Sequence[Block], row_labels: Sequence[Array]) -> dict[str, Array]:
    """Per variable, the label of the row that defines each unknown cell, or -1."""
    owners: dict[str, Array] = {}
    variables: Mapping[str, Variable] = blocks[0].scope.variables if blocks else {}
    for block, labels in zip(blocks, row_labels, strict=True):
        if block.name:
            if block.name not in owners:
                owners[block.name] = np.full(variables[block.name].size, -1)
            owners[block.name][block.flat_cells] = labels[:, None]
    for name, owner in owners.items():
        owner[variables[name].known] = -1
    return owners


def _row_by_row(blocks: Sequence[Block]) -> list[RowStep]:
    """The steps of blocks that read each other, as in a time series: rows by their depth."""
    starts = np.cumsum([0, *map(len, blocks)])
    numbers = [start + np.arange(len(block)) for start, block in zip(starts, blocks, strict=False)]
    owners = _owners(blocks, numbers)
    edges = []
    for block, own in zip(blocks, numbers, strict=True):
        for name, cells in block.reads:
            if name in owners:
                parent = owners[name][cells]
                parent, child = np.broadcast_arrays(parent[:, (parent >= 0).any(0)], own[:, None])
                edges.append(np.stack([parent[parent >= 0], child[parent >= 0]]))
    parent, child = np.concatenate(edges, axis=1)
    depth = _depths(parent, child, starts[-1])
    which = np.repeat(np.arange(len(blocks)), np.diff(starts))
    if (depth < 0).any():
        ring = _ring(parent, child, depth < 0)
        fault = _cycle([(blocks[which[row]], row - starts[which[row]]) for row in ring])
        on_cycles = (depth < 0) & (_depths(child, parent, starts[-1]) < 0)
        pairs = zip(blocks, numbers, strict=True)
        fault.statements = [block.statement for block, own in pairs if on_cycles[own].all()]
        raise fault
    groups = group_rows(depth * len(blocks) + which)
    own_rows = np.arange(starts[-1]) - starts[which]
    return [(blocks[which[rows[0]]], own_rows[rows]) for rows in groups]


def _cycle(ring: Sequence[tuple[Block, int]]) -> faults.Cycle:
    elements = [
        block.scope.variables[block.name].element(block.flat_cells[row, 0])
        for block, row in [*ring[:6], ring[0]]
    ]
    if len(ring) > 6:
        elements.insert(6, "...")
    problem = f"These nodes form a cycle: {' needs '.join(elements)}."
    cure = _ONE_WAY if any(block.law for block, _ in ring) else faults.NO_CYCLES
    return faults.Cycle(ring[0][0].scope.place.explain(problem, cure))


def _depths(parent: Array, child: Array, count: int) -> Array:
    """The longest path to each node, or -1 for one on or below a cycle."""
    children = child[np.argsort(parent, kind="stable")].tolist()
    ends = [0, *np.cumsum(np.bincount(parent, minlength=count)).tolist()]
    waiting = np.bincount(child, minlength=count).tolist()
    depth = [-1 if parents else 0 for parents in waiting]
    ready = [node for node in range(count) if not waiting[node]]
    for node in ready:
        for after in children[ends[node] : ends[node + 1]]:
            waiting[after] -= 1
            if not waiting[after]:
                depth[after] = depth[node] + 1
                ready.append(after)
    return np.array(depth)


def _ring(parent: Array, child: Array, stuck: Array) -> list[int]:
    """The nodes of one cycle, among those that are `stuck` on or below one."""
    inside = stuck[parent] & stuck[child]
    before = dict(zip(child[inside].tolist(), parent[inside].tolist(), strict=True))
    node = int(np.argmax(stuck))
    path: dict[int, int] = {}
    while node not in path:
        path[node] = len(path)
        node = before[node]
    return list(path)[path[node] :]
