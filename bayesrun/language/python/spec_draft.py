"""The spec of a Python model while it is being written."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import Place
from bayesrun.language import limits
from bayesrun.language.python.members import Members
from bayesrun.language.python.nodes import Dim
from bayesrun.language.python.views import (
    WHOLE,
    Axes,
    DimAxis,
    Extent,
    Position,
    View,
    shifted,
    variable_view,
    with_copies_numbered,
)
from bayesrun.language.spec.expressions import Expr, Law, Number, Ref, Span, call, ref, walk
from bayesrun.language.spec.statements import (
    Definition,
    Deterministic,
    Dimension,
    Form,
    Input,
    Loop,
    Spec,
    Stochastic,
)
from bayesrun.language.vocabulary import Misuse

_MOST_WRITTEN_NUMBERS = 10_000


class SpecDraft:
    """Gathers a class's statements, dimensions and inputs, and hands out unused names.

    `owner` and `place` are the name and the line of the node that is being written.
    """

    def __init__(self, members: Members) -> None:
        self.members = members
        self.owner, self.place = "", Place()
        self.dimensions: dict[str, Dimension] = {}
        self.dims: dict[str, Dim] = {}
        self.inputs: list[Input] = []
        self.ordered: list[str] = []
        self.positions: list[tuple[str, int, Place]] = []
        self._blocks: dict[bool, list[Definition]] = {False: [], True: []}
        self._axes: dict[str, tuple[str, ...]] = {}
        self._declared: set[str] = set()
        self._internal: list[str] = []
        columns = (getattr(member, "column", None) for member in members.current.values())
        self._taken = {*members.current, *columns}
        self._unnamed_dims: dict[Dim, str] = {}
        self._counters: dict[tuple[str, int], str] = {}

    def spec(self, name: str, source: str) -> Spec:
        form = Form(
            tuple(self.dimensions.values()),
            tuple(self._axes.items()),
            tuple(self.inputs),
            tuple(self._internal),
            tuple(self.ordered),
            tuple(dict.fromkeys(self.positions)),
        )
        return Spec(
            tuple(self._blocks[False]),
            tuple(self._blocks[True]),
            form=form,
            name=name,
            source=source,
        )

    def fresh(self, *wishes: str) -> str:
        """The first of the wishes that is free, or else the last with a number."""
        numbered_names = (f"{wishes[-1]}{number}" for number in itertools.count(2))
        name = next(n for n in itertools.chain(wishes, numbered_names) if n not in self._taken)
        self._taken.add(name)
        return name

    def internal(self, suffix: str) -> str:
        """A new name for a helper variable of the node being written, which results leave out."""
        self._internal.append(self.fresh(f"{self.owner}_{suffix}"))
        return self._internal[-1]

    def dim_name(self, dim: Dim) -> str:
        """The name of a Dim in the spec, which is added to the dimensions when first met."""
        name = self.members.name_of(dim)
        if name is None:
            name = self._unnamed_dims.get(dim) or self.fresh(f"{self.owner}_dim")
            self._unnamed_dims[dim] = name
        elif (current := self.members.current[name]) is not dim and isinstance(current, Dim):
            return self.dim_name(current)
        if name not in self.dimensions:
            self.dims[name] = dim
            self.dimensions[name] = Dimension(name, self.fresh(f"n_{name}"), dim.size, dim.labels)
        return name

    def axes(self, dims: tuple[Dim, ...]) -> Axes:
        return with_copies_numbered(DimAxis(self.dim_name(dim)) for dim in dims)

    def size(self, dim: str, extent: Extent = WHOLE) -> Expr:
        whole = Ref(self.dimensions[dim].size_name) if extent.whole else Number(0)
        return shifted(whole, extent.offset)

    def span(self, axis: DimAxis) -> Span:
        return Span(Number(1), self.size(axis.dim, axis.length))

    def counter(self, axis: DimAxis) -> str:
        key = (axis.dim, axis.copy)
        if key not in self._counters:
            initial = axis.dim[0] if axis.dim[0].isalpha() else "i"
            self._counters[key] = self.fresh(initial, *"ijkmn", "i")
        return self._counters[key]

    def loops(
        self, axes: Axes, skipped: Mapping[DimAxis, int] | None = None
    ) -> tuple[tuple[Loop, ...], Position]:
        """Loops over the axes, and where they stand. A counter starts after those `skipped`."""
        loops, position = [], {}
        for axis in axes:
            skip = (skipped or {}).get(axis, 0)
            loops.append(Loop(self.counter(axis), shifted(self.span(axis), skip)))
            position[axis] = shifted(Ref(self.counter(axis)), -skip)
        return tuple(loops), position

    def variable(self, name: str, axes: Axes, levels: str | None = None) -> View:
        """Declares a variable over the axes, and gives the view that reads it."""
        self._declared.add(name)
        if all(axis.length == WHOLE for axis in axes):
            self._axes[name] = tuple(axis.dim for axis in axes)
        return variable_view(name, axes, levels)

    def defines(self, name: str) -> bool:
        return name in self._declared

    def origin(self, name: str, dim: str) -> str:
        """The variable that makes `name` run over `dim`, as `a` does in `a + b * x`."""
        counter = Ref(self.counter(DimAxis(dim)))
        for statement in self._blocks[False]:
            for part in walk(*statement.inputs) if statement.target.name == name else ():
                if isinstance(part, Ref) and counter in part.indices and part.name != name:
                    laws = (s for s in self._blocks[False] if isinstance(s, Stochastic))
                    is_random = any(each.target.name == part.name for each in laws)
                    return part.name if is_random else self.origin(part.name, dim)
        return name

    def write(
        self, target: Expr, right: Expr | Law, loops: tuple[Loop, ...], *, as_data: bool = False
    ) -> None:
        """Adds `target ~ right` or `target <- right` to the model or, `as_data`, the data block."""
        assert isinstance(target, Ref)
        statement: Definition
        if isinstance(right, Law):
            statement = Stochastic(target, right, loops=loops, place=self.place)
        else:
            statement = Deterministic(target, right, loops=loops, place=self.place)
        limits.check_depth(statement.inputs, self.place)
        self._blocks[as_data].append(statement)

    def store(self, name: str, view: View, *, as_data: bool = False) -> View:
        """Define a variable that holds the view's values."""
        stored = self.variable(name, view.axes, view.levels)
        loops, position = self.loops(view.axes)
        self.write(stored.at(position), view.at(position), loops, as_data=as_data)
        return replace(stored, last=view.last)

    def constant(self, name: str, values: Array, axes: Axes) -> View:
        """Define a variable by numbers that are written in the model, a row to a statement."""
        if values.size > _MOST_WRITTEN_NUMBERS:
            raise Misuse(
                f"A model may hold arrays of at most {_MOST_WRITTEN_NUMBERS:,} numbers.",
                "Declare it as Data(...), and give its values to fit().",
            )
        self.fix_lengths(axes, values.shape)
        for row in np.ndindex(values.shape[:-1]):
            target = ref(name, *(index + 1 for index in row), self.span(axes[-1]))
            self.write(target, call("c", *values[row]), (), as_data=True)
        return self.variable(name, axes)

    def fix_lengths(self, axes: Axes, shape: tuple[int, ...]) -> None:
        """Give the axes' dimensions the lengths of a list that runs over them."""
        for axis, length in zip(axes, shape, strict=True):
            dimension = self.dimensions[axis.dim]
            if axis.length != WHOLE:
                raise Misuse(
                    f"A list cannot run over a slice of {axis.dim}.",
                    "Use Data(dim, values=[...]), and slice that.",
                )
            if dimension.size not in (None, length):
                raise Misuse(
                    f"{axis.dim} has the length {dimension.size}, but here it is {length}."
                )
            self.dimensions[axis.dim] = replace(dimension, size=length)
