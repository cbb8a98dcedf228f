"""The schema of BUGS text, which declares nothing: how a name is indexed says what it is."""

from collections.abc import Mapping
from contextlib import suppress

from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Dataset
from bayesrun.inputs.entry import Entry, headers_for
from bayesrun.inputs.schema import ORDINAL_LAWS, AxisOrSize, Id, IndexEnd, Schema, Slot
from bayesrun.language.catalog import DISTRIBUTIONS, FUNCTIONS
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    LogDensity,
    Number,
    Ref,
    Span,
    names_in,
)
from bayesrun.language.spec.statements import (
    Definition,
    Deterministic,
    Dimension,
    Input,
    Spec,
    names_read,
)

type AxisList = list[AxisOrSize | None]  # the axes of an expression, with None where one is unknown

_KEEPS_AXES = {"rank", "inverse", "mexp"}  # besides those that work cell by cell
_TAKES_CODES = {"length", "dim", "max", "==", "!=", "equals"}
_UNLIKE_THEIR_ARGUMENTS = {"car.normal", "car.proper"}  # vector laws, in length


def bugs_schema(spec: Spec, data: Mapping[str, Entry], like: Dataset | None = None) -> Schema:
    """Any name may take data. The data give the ranks of arrays that are only used whole."""
    schema, statements = Schema("BUGS", spec), [*spec.data_block, *spec.definitions]
    defined = {statement.target.name for statement in statements}
    uses = [(name, s.place) for s in statements for name in (s.target.name, *names_read(s))]
    uses += [(name, each.place) for each in spec.declarations for name in names_in(*each.sizes)]
    ranks = {
        name: value.ndim for name, value in (like.values if like else {}).items() if value.size > 1
    }
    for name, place in uses:
        if name not in schema.inputs:
            schema.inputs[name] = Input(
                name, name, "observed" if name in defined else "data", place
            )
            for header in headers_for(name, data):
                with suppress(DataError):
                    if (array := data[header].cells.array).size > 1:
                        ranks[name] = array.ndim
    _IndexUsage(schema, ranks)
    ranged = {end.size for ends in schema.ends.values() for end in ends if end.ranged}
    schema.sizes = {name: Dimension(name, name) for name in schema.inputs if name in ranged}
    return schema


class _IndexUsage:
    """One walk over the statements, which records in the schema how each array is indexed."""

    def __init__(self, schema: Schema, data_ranks: Mapping[str, int]) -> None:
        self.schema, spec = schema, schema.spec
        self._whole_ranks = dict(data_ranks)
        statements = [*spec.data_block, *spec.definitions]
        for declaration in spec.declarations:
            self._declare(declaration.name, declaration.sizes)
        self._whole_ranks |= {
            s.target.name: len(s.target.indices) for s in statements if s.target.indices
        }
        for statement in statements:
            self._statement(statement)

    def _declare(self, name: str, sizes: tuple[Expr, ...]) -> None:
        self._loops: dict[str, Expr] = {}
        self._along: dict[str, AxisOrSize] = {}
        spans = tuple(Span(Number(1), size) for size in sizes)
        for axis, node in enumerate(self._ref(Ref(name, spans), defines=True)):
            self.schema.match(Slot(name, axis), node)

    def _statement(self, statement: Definition) -> None:
        self._loops, self._along = {}, {}
        for loop in statement.loops:
            self._shape(loop.over, number=False)
            self._loops[loop.counter] = loop.over
        target = self._ref(statement.target, defines=True)
        if isinstance(statement, Deterministic):
            value = self._shape(statement.value)
            if value and not statement.target.indices:
                self._whole_ranks[statement.target.name] = len(value)
                target = self._ref(statement.target)
            self._match_shapes(target, value)
        else:
            self._law(statement.law, statement.target, target)

    def _law(self, law: Law, value: Expr, shape: AxisList) -> None:
        """Records what a distribution implies: categories are ids, and vectors match in length."""
        parts = [self._shape(part) for part in law.parts]
        if law.name == "dcat" and isinstance(value, Ref):
            weights = parts[0] if parts else []
            self._id(value, 0, weights[0] if weights and weights[0] else Slot(value.name, -1))
        elif law.name in ORDINAL_LAWS and isinstance(value, Ref):
            self.schema.add_ordinal(value.name)
        elif isinstance(value, Ref):
            self.schema.as_number.add(value.name)
        row = DISTRIBUTIONS[law.name]
        if row.rank and law.name not in _UNLIKE_THEIR_ARGUMENTS:
            if not shape and isinstance(value, Ref) and not value.indices:
                shape = [Slot(value.name, axis) for axis in range(row.rank)]
            vectors = (part for part, own in zip(parts, row.parameters, strict=False) if own.rank)
            self.schema.match(*shape, *(node for part in vectors for node in part))

    def _shape(self, expr: Expr, number: bool = True) -> AxisList:
        """Records how the expression indexes arrays, and returns its axes (None where unknown)."""
        match expr:
            case Ref(name) if name not in self._loops:
                if number:
                    self.schema.as_number.add(name)
                return self._ref(expr)
            case Span(Expr() as first, Expr() as last):
                self._shape(first), self._shape(last)
                return [
                    last.name
                    if first == Number(1) and self._is_size(last) and isinstance(last, Ref)
                    else None
                ]
            case LogDensity(value, law):
                self._law(law, value, self._shape(value, number=False))
            case Call(function, args):
                return self._call(
                    function, [self._shape(a, function not in _TAKES_CODES) for a in args]
                )
        return []

    def _call(self, function: str, shapes: list[AxisList]) -> AxisList:
        arrays = [shape for shape in shapes if shape]
        if function == "%*%" and len(arrays) == 2:
            self.schema.match(arrays[0][-1], arrays[1][0])
        elif function == "inprod" or FUNCTIONS[function].elementwise:
            for shape in arrays[1:]:
                self._match_shapes(arrays[0], shape)
        return kept_axes(function, shapes)

    def _ref(self, ref: Ref, defines: bool = False) -> AxisList:
        indices = ref.indices or (Span(),) * self._whole_ranks.get(ref.name, 0)
        self.schema.ranks[ref.name] = max(len(indices), self.schema.ranks.get(ref.name, 0))
        shape: AxisList = []
        for axis, index in enumerate(indices):
            slot = Slot(ref.name, axis)
            if index == Span():
                shape.append(slot)
                continue
            kept = self._shape(index, number=False)
            self._index(slot, index, defines)
            if isinstance(index, Span) and kept[0]:
                self.schema.shared.join(slot, kept[0])
            shape += kept
        return shape

    def _index(self, slot: Slot, index: Expr, defines: bool) -> None:
        """Records one index of an array: the loop that it follows, how far it goes, and any id."""
        if isinstance(index, Ref) and index.name in self._loops:
            self.schema.counters.setdefault(slot, index.name)
            self.schema.shared.join(slot, self._along.setdefault(index.name, slot))
        base, offset, passed = self._furthest(index)
        size = base.name if isinstance(base, Ref) and self._is_size(base) else ""
        if size or base is None:
            ranged = isinstance(index, Span) or any(n in self._loops for n in names_in(index))
            self.schema.ends[slot].add(IndexEnd(size, offset, defines, ranged))
        elif defines:
            self.schema.open_ended.add(slot)
        if size and offset == 0 and slot in self.schema.counters:
            self.schema.shared.join(slot, size)
        if isinstance(base, Ref) and not isinstance(index, Span) and self._is_id(base, index):
            self._id(base, offset, slot)
        if base is not None and not isinstance(base, Ref):
            passed += [
                n for name in names_in(base) for n in names_in(self._loops.get(name, Ref(name)))
            ]
        self.schema.overrun.update((slot, name) for name in passed if name != size)

    def _is_id(self, base: Ref, index: Expr) -> bool:
        """Whether `base` is itself the index, and not just the end of a counter's range."""
        counted = [self._loops[name] for name in names_in(index) if name in self._loops]
        return base.name in names_in(index) or base in counted

    def _furthest(self, index: Expr) -> tuple[Expr | None, int, list[str]]:
        """An index's last value as `base + offset`, and the names in the starts of its ranges.

        For `t + 1` with `t` in `M:N`, that is `N`, 1 and `["M"]`. The base of a number is None.
        """
        offset, loops = 0.0, dict(self._loops)
        starts: list[str] = []
        while True:
            match index:
                case Number(value):
                    return None, _whole(offset + value), starts
                case Call("+", (rest, Number(step))) | Call("+", (Number(step), rest)):
                    index, offset = rest, offset + step
                case Call("-", (rest, Number(step))):
                    index, offset = rest, offset - step
                case Span(Expr() as first, Expr() as last):
                    index, starts = last, starts + names_in(first)
                case Ref(name, ()) if name in loops:
                    index = loops.pop(name)
                case _:
                    return index, _whole(offset), starts

    def _is_size(self, expr: Expr) -> bool:
        if not isinstance(expr, Ref) or expr.indices or expr.name in self._loops:
            return False
        return not self._whole_ranks.get(expr.name)

    def _id(self, ref: Ref, offset: int, indexed: AxisOrSize) -> None:
        fixed = tuple(_whole(i.value) if isinstance(i, Number) else None for i in ref.indices)
        id_ = Id(ref.name, offset, fixed if any(fixed) else ())
        self.schema.match(indexed, self.schema.ids.setdefault(id_, indexed))

    def _match_shapes(self, first: AxisList, second: AxisList) -> None:
        if len(first) == len(second):
            for pair in zip(first, second, strict=True):
                self.schema.match(*pair)


def kept_axes[T](function: str, arguments: list[list[T]]) -> list[T]:
    """The axes of its arguments that a function's value runs along. Sorting keeps none."""
    arrays = [axes for axes in arguments if axes]
    if function == "%*%" and len(arrays) == 2:
        return [*arrays[0][:-1], *arrays[1][1:]]
    if function == "t" and arrays:
        return arrays[0][::-1]
    keeps = function in _KEEPS_AXES or FUNCTIONS[function].elementwise
    return arrays[0] if arrays and keeps else []


def _whole(value: float) -> int:
    return int(value) if abs(value) < 2**53 else 0
