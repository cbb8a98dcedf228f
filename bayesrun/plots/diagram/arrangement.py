"""Where the nodes, plates and arrows of a diagram go, in points, with y upwards.

Graphviz chooses the rows and the order within them, and routes the arrows. Its clusters cannot
overlap, as crossed plates must, so the positions along the rows are found here.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, permutations

import numpy as np
import pygraphviz
from scipy.optimize import nnls

from bayesrun.arrays import Array
from bayesrun.plots.diagram.graph import GraphNode, GraphPlate

HEIGHT, ROW_GAP, NODE_GAP, PADDING, CAPTION = 42.0, 26.0, 16.0, 9.0, 16.0
LOOP = 30.0  # more width for a node with an arrow to itself
MAX_GROUPS = 7  # of nodes with the same plates, that are tried in every order


@dataclass(frozen=True)
class Box:
    """A plate, or one piece of a plate that cannot be drawn as a single rectangle."""

    plate: GraphPlate
    members: frozenset[int]


@dataclass(frozen=True)
class Placement:
    """`boxes` have left, bottom, right and top. An arrow is Bezier points, then its tip."""

    centres: Array
    boxes: list[tuple[GraphPlate, Array]]
    arrows: list[Array]


def place(
    nodes: Sequence[GraphNode], widths: Sequence[float], captions: Mapping[GraphPlate, float]
) -> Placement:
    """`widths` are those of the nodes, and `captions` those of the plates' captions."""
    number = {node.name: i for i, node in enumerate(nodes)}
    edges = [(number[parent], i) for i, node in enumerate(nodes) for parent in node.parents]
    whole = [Box(p, frozenset(i for i, n in enumerate(nodes) if p in n.plates)) for p in captions]
    whole.sort(key=lambda box: -len(box.members))
    draft = _draft(_lifted(_graph(nodes, widths, edges), nodes), whole)
    rows = np.unique(-draft[:, 1].round(), return_inverse=True)[1]
    order, boxes = _left_to_right(whole, draft[:, 0])
    room = [width + LOOP * ((i, i) in edges) for i, width in enumerate(widths)]
    x, sides = _across(order, boxes, rows, room, [captions[b.plate] for b in boxes], edges)
    y, ends = _down(boxes, rows)
    centres = np.column_stack([x, y])
    corners = np.column_stack([sides[:, 0], ends[:, 0], sides[:, 1], ends[:, 1]])
    placed = [(box.plate, own) for box, own in zip(boxes, corners, strict=True)]
    return Placement(centres, placed, _route(_graph(nodes, widths, edges), centres))


def _graph(
    nodes: Sequence[GraphNode], widths: Sequence[float], edges: Sequence[tuple[int, int]]
) -> pygraphviz.AGraph:
    """Nodes are numbered and have no text, so Graphviz needs no font and sees no user's words."""
    graph = pygraphviz.AGraph(directed=True, splines="true", notranslate="true", esep="+5")
    graph.node_attr.update(label="", fixedsize="true", height=HEIGHT / 72)
    graph.edge_attr.update(arrowsize=0.7)
    for i, node in enumerate(nodes):
        graph.add_node(i, width=widths[i] / 72, shape="box" if node.discrete else "ellipse")
    graph.add_edges_from(edges)
    return graph


def _lifted(graph: pygraphviz.AGraph, nodes: Sequence[GraphNode]) -> pygraphviz.AGraph:
    """Parents outside a plate go above it, rather than in one long row with those inside."""
    for child, node in enumerate(nodes):
        parents = [int(parent) for parent in graph.predecessors(child) if int(parent) != child]
        outside = [parent for parent in parents if not nodes[parent].plates]
        if node.plates and 1 < len(outside) < len(parents):
            for parent in outside:
                graph.get_edge(parent, child).attr["minlen"] = 2
    return graph


def _points(text: str) -> Array:
    return np.array([point.removeprefix("e,").split(",") for point in text.split()], float)


def _draft(graph: pygraphviz.AGraph, boxes: Sequence[Box]) -> Array:
    clusters: dict[tuple[Box, ...], pygraphviz.AGraph] = {(): graph}
    for i in range(len(graph)):
        path = _boxes_around(i, boxes)
        for depth in range(1, len(path) + 1):
            if path[:depth] not in clusters:
                outer = clusters[path[: depth - 1]]
                clusters[path[:depth]] = outer.add_subgraph(name=f"cluster{len(clusters)}")
        clusters[path].add_node(i)
    graph.layout(prog="dot")
    return np.concatenate([_points(graph.get_node(i).attr["pos"]) for i in range(len(graph))])


def _route(graph: pygraphviz.AGraph, centres: Array) -> list[Array]:
    for i, (x, y) in enumerate(centres):
        graph.get_node(i).attr["pos"] = f"{x:.2f},{y:.2f}"
    graph.layout(prog="nop")
    shift = centres[0] - _points(graph.get_node(0).attr["pos"])
    return [np.roll(_points(edge.attr["pos"]), -1, axis=0) + shift for edge in graph.edges()]


def _boxes_around(node: int, boxes: Sequence[Box]) -> tuple[Box, ...]:
    return tuple(box for box in boxes if node in box.members)


def _left_to_right(boxes: Sequence[Box], x: Array) -> tuple[list[int], list[Box]]:
    """The nodes in an order that keeps each box's members together, and the boxes, outer first."""
    families = [{i} for i in range(len(x))]
    for box in boxes:
        joined = set().union(*(each for each in families if each & box.members))
        families = [*(each for each in families if not each & joined), joined]
    order, drawn = [], []
    for family in sorted(families, key=lambda members: (x[list(members)].mean(), min(members))):
        own = [box for box in boxes if box.members <= family]
        by_x = sorted(family, key=lambda i: (x[i], i))
        together = _together(by_x, own)
        if together is None:
            own = _pieces(by_x, own)
            together = _nested(by_x, own)
        order += together
        drawn += own
    return order, drawn


def _together(by_x: list[int], boxes: Sequence[Box]) -> list[int] | None:
    groups: dict[tuple[Box, ...], list[int]] = {}
    for i in by_x:
        groups.setdefault(_boxes_around(i, boxes), []).append(i)
    for arranged in permutations(groups) if len(groups) <= MAX_GROUPS else ():
        places = ([at for at, around in enumerate(arranged) if box in around] for box in boxes)
        if all(own[-1] - own[0] == len(own) - 1 for own in places):
            return [i for around in arranged for i in groups[around]]
    return None


def _pieces(members: Sequence[int], boxes: Sequence[Box]) -> list[Box]:
    """Boxes that only nest: a plate is repeated inside each larger plate that it crosses."""
    pieces: dict[tuple[Box, ...], set[int]] = {}
    for i in members:
        path = _boxes_around(i, boxes)
        for depth in range(1, len(path) + 1):
            pieces.setdefault(path[:depth], set()).add(i)
    return [Box(path[-1].plate, frozenset(pieces[path])) for path in sorted(pieces, key=len)]


def _nested(by_x: list[int], boxes: Sequence[Box]) -> list[int]:
    def path(i: int) -> list[int]:
        starts = [min(map(by_x.index, box.members)) for box in _boxes_around(i, boxes)]
        return [*starts, by_x.index(i)]

    return sorted(by_x, key=path)


def _across(
    order: Sequence[int],
    boxes: Sequence[Box],
    rows: Array,
    widths: Sequence[float],
    captions: Sequence[float],
    edges: Sequence[tuple[int, int]],
) -> tuple[Array, Array]:
    """The x of each node and of each box's sides: arrows as upright as the gaps allow."""
    count = len(order)
    unit = np.eye(count + 2 * len(boxes))
    sides = count + np.arange(2 * len(boxes)).reshape(-1, 2)
    gaps: list[tuple[int, int, float]] = [
        (left, right, w + PADDING * 2)
        for (left, right), w in zip(sides.tolist(), captions, strict=True)
    ]
    gaps += _gaps(order, boxes, sides, rows, np.divide(widths, 2))
    pulls = [unit[a] - unit[b] for a, b in edges] + [0.4 * (unit[a] - unit[b]) for a, b in sides]
    springs = np.vstack([*pulls, 0.05 * unit])
    apart = np.array([unit[right] - unit[left] for left, right, _ in gaps]).reshape(-1, len(unit))
    x = _least_stretch(springs, apart, np.array([gap for *_, gap in gaps]))
    return x[:count], x[sides]


def _gaps(
    order: Sequence[int], boxes: Sequence[Box], sides: Array, rows: Array, half: Array
) -> Iterator[tuple[int, int, float]]:
    """Pairs of a left and a right position, with the least distance between them."""
    for row in set(rows):
        for a, b in pairwise(i for i in order if rows[i] == row):
            yield a, b, half[a] + half[b] + NODE_GAP
    place = np.argsort(order)
    spans = [(min(at), max(at)) for at in (place[list(box.members)] for box in boxes)]
    heights = [range(min(at), max(at) + 1) for at in (rows[list(box.members)] for box in boxes)]
    for box, (left, right), (first, _), height in zip(boxes, sides, spans, heights, strict=True):
        for i in order:
            gap = half[i] + PADDING
            if i in box.members:
                yield from ((left, i, gap), (i, right, gap))
            elif rows[i] in height:
                yield (i, left, gap) if place[i] < first else (right, i, gap)
    for a, b in combinations(range(len(boxes)), 2):
        if boxes[a].members & boxes[b].members:
            left, right = sides[[a, b]].T
            left = left if spans[a][0] <= spans[b][0] else left[::-1]
            right = right[::-1] if spans[a][1] >= spans[b][1] else right
            yield from ((left[0], left[1], PADDING), (right[0], right[1], PADDING))
        elif set(heights[a]) & set(heights[b]):
            first, second = (a, b) if spans[a] < spans[b] else (b, a)
            yield sides[first, 1], sides[second, 0], PADDING


def _least_stretch(springs: Array, apart: Array, gaps: Array) -> Array:
    """Minimise |springs x| with apart x >= gaps, by Lawson and Hanson's least-distance method."""
    if not len(gaps):
        return np.zeros(springs.shape[1])
    inverse = np.linalg.inv(np.linalg.qr(springs, mode="r"))
    system = np.vstack([(apart @ inverse).T, gaps / HEIGHT])
    wanted = np.eye(len(system))[-1]
    residual = system @ nnls(system, wanted)[0] - wanted
    return np.asarray(inverse @ residual[:-1] * HEIGHT / -residual[-1])


def _down(boxes: Sequence[Box], rows: Array) -> tuple[Array, Array]:
    """The y of each node, and each box's bottom and top. Every caption has a strip of its own."""
    spans = np.array([(max(at), min(at)) for at in (rows[list(b.members)] for b in boxes)], int)
    spans = spans.reshape(-1, 2)
    layers = np.ones(spans.shape)
    for outer, inner in reversed(list(combinations(range(len(boxes)), 2))):
        if boxes[outer].members & boxes[inner].members:
            beyond = (layers[inner] + 1) * (spans[outer] == spans[inner])
            layers[outer] = np.maximum(layers[outer], beyond)
    margins = layers * (CAPTION + 3, PADDING)
    below, above = np.zeros((2, rows.max() + 1))
    np.maximum.at(below, spans[:, 0], margins[:, 0])
    np.maximum.at(above, spans[:, 1], margins[:, 1])
    steps = HEIGHT + np.maximum(below[:-1] + above[1:] + ROW_GAP / 2, ROW_GAP)
    y = -np.cumsum([0, *steps])
    return y[rows], y[spans] + (margins + HEIGHT / 2) * (-1, 1)
