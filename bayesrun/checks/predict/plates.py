"""A model's plates: the sets of axes that run over the same things, such as rows or groups."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.order import components
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.problem import Problem
from bayesrun.language.catalog import FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, Ref, Span, children, names_in, walk
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Definition, Stochastic

type Plate = Hashable

FIELD_LAWS = ("dmnorm", "dmnorm.vcov", "dmt")


class Plates:
    """Which axes of a model's variables run over the same things.

    Two axes share a plate if one counter runs along both, or if they are sliced side by side.

    Attributes:
        ids: For each column of ids, such as `site` in `a[site[i]]`, the plates that it points into.
        groups: Those plates.
        rows: The other plates of the outcomes.
        sizes: For each plate, the names in the ranges that run along it.
    """

    def __init__(self, problem: Problem, outcomes: Collection[str]) -> None:
        self.problem, self.variables = problem, problem.bound.variables
        self.statements = (*problem.spec.data_block, *problem.spec.definitions)
        self._parent: dict[Plate, Plate] = {}
        for name, layout in problem.layouts.items():
            for at, axis in enumerate(layout.axes):
                self._join((name, at), axis.name)
        for statement in self.statements:
            self._join_axes(statement)
        self.ids: dict[str, set[Plate]] = {}
        self.sizes: dict[Plate, set[str]] = {}
        for statement in self.statements:
            self._note_ids_and_sizes(statement)
        observed = {plate for name in outcomes for plate in self.of(name)}
        with_effects = {
            plate
            for name in problem.bound.names_with(Role.FREE, Role.FORWARD)
            for plate in self.of(name)
            if name not in outcomes
        }
        pointed_at = {p for name, own in self.ids.items() for p in own if p not in self.of(name)}
        self.groups = pointed_at - (observed - with_effects)
        self.rows = observed - self.groups

    def of(self, name: str) -> list[Plate]:
        """The plate of each of a variable's axes."""
        rank = len(self.variables[name].shape) if name in self.variables else 0
        return [self._root((name, axis)) for axis in range(rank)]

    def is_along(self, name: str, plates: Collection[Plate]) -> bool:
        """Whether any of a variable's axes is on one of the plates."""
        return any(plate in plates for plate in self.of(name))

    def length(self, plate: Plate) -> int:
        """The length of the plate's longest axis in the fit."""
        axes = (zip(self.of(n), v.shape, strict=True) for n, v in self.variables.items())
        return max((extent for each in axes for own, extent in each if own == plate), default=0)

    def of_counter(self, statement: Definition, counter: str) -> Plate:
        return self._root((id(statement), counter))

    def indexed(self, ref: Ref) -> list[tuple[Plate, Expr]]:
        """Each axis's plate and index. A whole array has blank indices."""
        plates = self.of(ref.name)
        return list(zip(plates, ref.indices or (Span(),) * len(plates), strict=False))

    def places(
        self, name: str, shape: tuple[int, ...], cells: Array, data: Mapping[str, Array]
    ) -> dict[Plate, Array]:
        """The index of some cells, from 0, along their plates and the plates of their groups."""
        indices = np.unravel_index(cells, shape) if shape else ()
        places = dict(reversed(list(zip(self.of(name), indices, strict=False))))
        waiting = [other for other in self.ids if other in data]
        while ready := [other for other in waiting if all(p in places for p in self.of(other))]:
            for other in ready:
                waiting.remove(other)
                at = tuple(places[plate] for plate in self.of(other))
                lengths = zip(at, data[other].shape, strict=False)
                if any(own.max(initial=0) >= length for own, length in lengths):
                    continue
                if not np.isnan(ids := data[other][at]).any():
                    for plate in self.ids[other] & self.groups:
                        places.setdefault(plate, ids.astype(np.intp) - 1)
        return places

    @cached_property
    def cyclic(self) -> set[str]:
        """The variables that are computed from their own earlier elements."""
        parents = NameGraph(self.problem.spec.definitions, sizes=False).parents
        rings = (own for own in components(parents) if len(own) > 1 or own[0] in parents[own[0]])
        return {name for ring in rings for name in ring}

    @cached_property
    def series(self) -> set[Plate]:
        """The plates along which something random follows from its past, as `x[t - 1]` does."""
        random = set(self.problem.bound.names_with(Role.OBSERVED, Role.FREE, Role.DERIVED))
        return {
            plate
            for statement in self.statements
            if statement.target.name in self.cyclic
            for ref in self._refs(statement)
            for plate, index in self.indexed(ref)
            if ref.name in self.cyclic & random and isinstance(index, Call)
        }

    @cached_property
    def fields(self) -> set[Plate]:
        """The plates whose elements are correlated by a matrix that the model computes."""
        twice = {
            name: {plate for plate in self.of(name) if self.of(name).count(plate) > 1}
            for name in self.variables
        }
        given = set().union(*(twice.get(name, ()) for name in self.problem.dataset.values))
        computed = set().union(*twice.values())
        random = self.problem.bound.names_with(Role.OBSERVED, Role.FREE, Role.FORWARD)
        return (computed - given) & {plate for name in random for plate in self.of(name)}

    def _root(self, node: Plate) -> Plate:
        while (parent := self._parent.get(node, node)) != node:
            self._parent[node] = self._parent.get(parent, parent)
            node = parent
        return node

    def _join(self, first: Plate, second: Plate) -> None:
        self._parent[self._root(first)] = self._root(second)

    def _refs(self, statement: Definition) -> Iterator[Ref]:
        ranges = (loop.over for loop in statement.loops)
        for expr in walk(statement.target, *statement.inputs, *ranges):
            if isinstance(expr, Ref) and expr.name in self.variables:
                yield expr

    def _join_axes(self, statement: Definition) -> None:
        counters = {loop.counter for loop in statement.loops}
        for ref in self._refs(statement):
            for plate, index in self.indexed(ref):
                own = counters.intersection(names_in(index))
                if len(own) == 1 and not any(isinstance(e, Ref) and e.indices for e in walk(index)):
                    self._join(plate, (id(statement), own.pop()))
        if isinstance(statement, Stochastic):
            sides = statement.law.args[:2] if statement.law.name in FIELD_LAWS else ()
        else:
            sides = statement.inputs
        for plate, length in self._sliced(statement.target, counters):
            for side in sides:
                for other, other_length in self._sliced(side, counters):
                    if length == other_length:
                        self._join(plate, other)

    def _sliced(self, expr: Expr, counters: set[str]) -> list[tuple[Plate, int]]:
        """The sliced axes that may survive into an expression's value, with their lengths."""
        if isinstance(expr, Ref):
            if expr.name in counters or expr.name not in self.variables:
                return []
            axes = zip(self.indexed(expr), self.variables[expr.name].shape, strict=False)
            return [(plate, n) for (plate, index), n in axes if isinstance(index, Span)]
        parts = [self._sliced(child, counters) for child in children(expr)]
        if isinstance(expr, Call) and expr.function == "%*%":
            left, right = parts
            return [*left[:-1], *right[1:]]
        is_plain = isinstance(expr, Call) and FUNCTIONS[expr.function].elementwise
        return [axis for part in parts for axis in part] if is_plain or len(parts) == 1 else []

    def _note_ids_and_sizes(self, statement: Definition) -> None:
        counters = {loop.counter for loop in statement.loops}
        for loop in statement.loops:
            plate = self.of_counter(statement, loop.counter)
            self.sizes.setdefault(plate, set()).update(set(names_in(loop.over)) - counters)
        for ref in self._refs(statement):
            for plate, index in self.indexed(ref):
                names = set(names_in(index)) - counters
                if isinstance(index, Span):
                    self.sizes.setdefault(plate, set()).update(names)
                    continue
                for name in names & self.variables.keys():
                    if self.variables[name].shape and self.variables[name].known.any():
                        self.ids.setdefault(name, set()).add(plate)
