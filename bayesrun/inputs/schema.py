"""What a model asks of its data, in one form for BUGS text, Python classes and Stan programs."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bayesrun.inputs.entry import Labels, as_label
from bayesrun.language.spec.expressions import Law, Ref, Span, walk
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Dimension, Form, Input, Spec, Stochastic

ORDINAL_LAWS = ("dordered.logit", "dordered.probit")


class Slot(NamedTuple):
    """One axis of one variable."""

    variable: str
    axis: int


type AxisOrSize = Slot | str  # an axis, or the name of a size such as N


class UnionFind:
    """Groups of axes and sizes, which grow by being joined."""

    def __init__(self) -> None:
        self._group: dict[AxisOrSize, list[AxisOrSize]] = {}

    def of(self, node: AxisOrSize) -> list[AxisOrSize]:
        """The nodes joined to this one. The first stands for them all."""
        return self._group.setdefault(node, [node])

    def join(self, first: AxisOrSize, second: AxisOrSize) -> None:
        large, small = sorted((self.of(first), self.of(second)), key=len, reverse=True)
        if large is not small:
            large.extend(small)
            self._group.update(dict.fromkeys(small, large))


@dataclass(frozen=True)
class IndexEnd:
    """An axis is indexed as far as `size + offset`. A constant has the size "".

    It is `ranged` if a loop or a slice runs up to there, rather than one element being picked.
    """

    size: str
    offset: int
    defines: bool
    ranged: bool


@dataclass(frozen=True)
class Id:
    """The values of `name`, plus `offset`, index an axis. `fixed` has the 2 of `pair[i, 2]`."""

    name: str
    offset: int = 0
    fixed: tuple[int | None, ...] = ()


@dataclass
class Schema:
    """The variables that may take data, and how their axes are related.

    In `y[i] ~ dnorm(a[g[i]], 1)`, with `i` in `1:N`, the first axes of `y` and `g` and the size
    `N` are `shared`, and the id `g` indexes the first axis of `a`. Axes are also `equal` where
    their lengths must match, as in `inprod(x[], b[])` or wherever dimensions are declared.

    `sizes` are the names that can be inferred. An `observed` input may be absent from BUGS data.
    Text cannot stand for the inputs in `as_number`. The categories of an ordered outcome are
    `ordinal`. The last four fields are for BUGS text only: how far each axis is indexed, the sizes
    that an index runs past, the axes whose end is computed, and the loop counters.
    """

    language: Literal["BUGS", "Python", "Stan"]
    spec: Spec = field(default_factory=lambda: Spec(()))
    inputs: dict[str, Input] = field(default_factory=dict)
    sizes: dict[str, Dimension] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)
    shared: UnionFind = field(default_factory=UnionFind)
    equal: UnionFind = field(default_factory=UnionFind)
    ids: dict[Id, AxisOrSize] = field(default_factory=dict)
    as_number: set[str] = field(default_factory=set)
    ordinal: set[AxisOrSize] = field(default_factory=set)
    ends: dict[Slot, set[IndexEnd]] = field(default_factory=lambda: defaultdict(set))
    overrun: set[tuple[Slot, str]] = field(default_factory=set)
    open_ended: set[Slot] = field(default_factory=set)
    counters: dict[Slot, str] = field(default_factory=dict)

    def match(self, *nodes: AxisOrSize | None) -> None:
        """Records that these axes and sizes are one."""
        known = [node for node in nodes if node is not None]
        for node in known[1:]:
            self.equal.join(known[0], node)
            self.shared.join(known[0], node)

    def slots(self, name: str) -> list[Slot]:
        return [Slot(name, axis) for axis in range(self.ranks.get(name, 0))]

    def slots_along(self, node: AxisOrSize) -> list[Slot]:
        """The axes of variables, given or not, that run along with this one."""
        return [each for each in self.shared.of(node) if isinstance(each, Slot) and each.axis >= 0]

    def declared_labels(self, node: AxisOrSize) -> Labels:
        """The labels that a class gives to this axis's dimension, if any."""
        labels = (dimension.labels or () for dimension in self.dimensions_along(node))
        return tuple(map(as_label, next(labels, ())))

    def dimensions_along(self, node: AxisOrSize) -> list[Dimension]:
        """The sizes that an axis runs along with, as `N` for `y[i]` with `i` in `1:N`."""
        return [
            self.sizes[n] for n in self.shared.of(node) if isinstance(n, str) and n in self.sizes
        ]

    def is_sequence(self, node: AxisOrSize) -> bool:
        """Whether neighbours along an axis are linked, as by `z[t - 1]` or `Q[k] - Q[k - 1]`."""
        graph, group = NameGraph(self.spec.definitions, sizes=False), self.shared.of(node)
        for statement in self.spec.definitions:
            reads = [ref for ref in walk(*statement.inputs) if isinstance(ref, Ref)]
            for ref in reads:
                axes = [a for a in range(len(ref.indices)) if Slot(ref.name, a) in group]
                if len(axes) != 1:  # filling a square matrix, as by Cholesky, implies no order
                    continue
                used = {
                    index for other in reads if other.name == ref.name for index in other.indices
                }
                if ref.name in graph.downstream([statement.target.name]):
                    used.update(statement.target.indices)
                for at in (Ref(loop.counter) for loop in statement.loops):
                    if (
                        at in used
                        and ref.indices[axes[0]] in (at, at - 1)
                        and used & {at - 1, at + 1}
                    ):
                        return True
        return False

    def add_ordinal(self, outcome: str) -> None:
        """Records an ordered outcome, whose categories are an axis of their own, numbered -1."""
        self.ids.setdefault(Id(outcome), Slot(outcome, -1))
        self.ordinal.add(Slot(outcome, -1))

    def ids_of(self, node: AxisOrSize) -> list[Id]:
        """The ids that index this axis, or one that must have its length."""
        group = self.equal.of(node)
        return [id_ for id_, indexed in self.ids.items() if self.equal.of(indexed) is group]


def python_schema(spec: Spec, form: Form) -> Schema:
    """A class declares its inputs and dimensions. Its ids are indexes and categorical outcomes."""
    schema = Schema("Python", spec, {item.name: item for item in form.inputs})
    schema.sizes = {dimension.size_name: dimension for dimension in form.dimensions}
    size_of, axes = {each.name: each.size_name for each in form.dimensions}, dict(form.axes)
    for name, dims in axes.items():
        schema.ranks[name] = len(dims)
        for axis, dim in enumerate(dims):
            schema.match(size_of.get(dim), Slot(name, axis))
    schema.ids = {Id(item.name): size_of[item.name] for item in form.inputs if item.kind == "index"}
    for statement in spec.definitions:
        match statement:
            case Stochastic(Ref(name), Law("dcat", (Ref(weights, indices),))):
                along = zip(axes.get(weights, ()), indices or (Span(),), strict=False)
                dim = next((dim for dim, index in along if isinstance(index, Span)), "")
                if name in schema.inputs:
                    schema.ids.setdefault(Id(name), size_of.get(dim, Slot(name, -1)))
            case Stochastic(Ref(name), law) if law.name in ORDINAL_LAWS and name in schema.inputs:
                schema.add_ordinal(name)
    return schema
