"""Inferring sizes such as `N` from the lengths of arrays and the values of ids."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.inputs.binding import Binding
from bayesrun.inputs.entry import Labels
from bayesrun.inputs.schema import AxisOrSize, Id, Schema, Slot


@dataclass(frozen=True)
class FoundSize:
    """A value for a size. `variable` is the one that it was inferred from, if any."""

    value: int
    reason: str
    variable: str = ""


def length_along(array: Array, axis: int) -> int:
    return array.shape[axis] if 0 <= axis < array.ndim else 1


def describe_length(name: str, shape: tuple[int, ...], axis: int) -> str:
    """`y has 3 rows`, for a message."""
    length = shape[axis] if axis < len(shape) else 1
    if len(shape) > 2:
        return f"{name} has {length} along axis {axis + 1}"
    unit = "value" if len(shape) < 2 else ("row", "column")[min(axis, 1)]
    return f"{name} has {length} {unit}{'' if length == 1 else 's'}"


class Sizes:
    """What the arrays in `values` imply about sizes. Those that are settled are `known`."""

    def __init__(
        self, schema: Schema, values: Mapping[str, Array], levels: Mapping[str, Labels]
    ) -> None:
        self.schema, self.values, self.levels = schema, values, levels
        self.known = {"": 0} | {
            name: int(value.item())
            for name, value in values.items()
            if value.size == 1 and float(value.item()).is_integer()
        }

    def exact(self, size: str) -> list[FoundSize]:
        """The values that the lengths of arrays imply for a size. More than one is a conflict."""
        answers: dict[int, FoundSize] = {}
        for node, offset in self.spanned(size):
            for other in self.schema.equal.of(node):
                if isinstance(other, Slot) and other.variable in self.values and other.axis >= 0:
                    array = self.values[other.variable]
                    value = length_along(array, other.axis) - offset
                    reason = describe_length(other.variable, array.shape, other.axis)
                    if offset:
                        reason += f" and is indexed up to {size} + {offset}"
                    if value >= 0:
                        answers.setdefault(value, FoundSize(value, reason, other.variable))
        return list(answers.values())

    def least(self, size: str) -> FoundSize | None:
        """The smallest size that covers the ids and the other loops that index its axes."""
        bounds: list[FoundSize] = []
        for node, offset in self.spanned(size):
            if offset == 0:
                bounds += filter(None, map(self._largest_id, self.schema.ids_of(node)))
                bounds += self._other_sizes(node, size)
        return max(bounds, key=lambda answer: answer.value, default=None)

    def spanned(self, size: str) -> Iterator[tuple[AxisOrSize, int]]:
        """The axes whose length is this size plus an offset."""
        yield size, 0
        for slot in list(self.schema.ends):
            offset = self._offset(slot, size)
            if offset is not None and offset >= 0 and self._owns(size, slot):
                yield slot, offset

    def extent(self, slot: Slot) -> int | None:
        """The length of an axis, where data or known sizes settle it."""
        if slot.variable in self.values:
            return length_along(self.values[slot.variable], slot.axis)
        ends = [end for end in self.schema.ends.get(slot, ()) if end.defines]
        settled = all(end.size in self.known for end in ends)
        if ends and settled and slot not in self.schema.open_ended:
            return max(self.known[end.size] + end.offset for end in ends)
        return None

    def length(self, node: AxisOrSize) -> int | None:
        """The greatest length known among the axes and sizes that run along with this one."""
        nodes = self.schema.shared.of(node)
        lengths = [self.known.get(n) if isinstance(n, str) else self.extent(n) for n in nodes]
        return max((length for length in lengths if length is not None), default=None)

    def stale(self, fitted: Mapping[str, Array]) -> set[str]:
        """The variables that run along a size whose value is no longer the fitted one."""
        sizes = self.schema.sizes.keys() & fitted.keys() & self.known.keys()
        changed = (size for size in sizes if not np.array_equal(fitted[size], self.known[size]))
        nodes = (node for size in changed for node, _ in self.spanned(size))
        return {
            n.variable for node in nodes for n in self.schema.equal.of(node) if isinstance(n, Slot)
        }

    def _offset(self, slot: Slot, size: str) -> int | None:
        """How far past `size` the axis is indexed, as 1 for `y[N + 1]`; None if not up to it."""
        offsets = [end.offset for end in self.schema.ends[slot] if end.size == size]
        return max(offsets, default=None)

    def _owns(self, size: str, slot: Slot) -> bool:
        """Whether this size sets the axis's length: not so for `M` in `1:M`, then `(M + 1):N`."""
        if (slot, size) in self.schema.overrun:
            return False
        ends = [end for end in self.schema.ends[slot] if end.ranged]
        owners = {end.size for end in ends if end.defines}
        if size not in owners and (owners or slot in self.schema.open_ended):
            return False
        owners.discard("")
        if slot.variable not in self.values:
            return owners == {size}
        owners = owners or {end.size for end in ends if end.size}
        length = length_along(self.values[slot.variable], slot.axis)
        return size in owners and all(
            (slot, other) in self.schema.overrun
            or self.known.get(other, length) + (self._offset(slot, other) or 0) < length
            for other in owners - {size}
        )

    def _largest_id(self, id_: Id) -> FoundSize | None:
        """The size that an id column needs: its number of levels, or its greatest value."""
        if id_.name in self.levels:
            count = len(self.levels[id_.name])
            return FoundSize(count, f"{id_.name} has {count} levels", id_.name)
        ids = self.values.get(id_.name)
        if ids is None or not any(index is None for index in id_.fixed or [None]):
            return None
        if id_.fixed:
            try:
                ids = ids[tuple(slice(None) if at is None else at - 1 for at in id_.fixed)]
            except IndexError:
                return None
        if ids.ndim == 0 and not self.schema.ranks.get(id_.name):
            return None
        largest = int(np.ceil(np.max(ids, initial=0, where=np.isfinite(ids))))
        return FoundSize(largest + id_.offset, f"the largest {id_.name} is {largest}", id_.name)

    def _other_sizes(self, node: AxisOrSize, size: str) -> Iterator[FoundSize]:
        """The known sizes up to which this axis, or one of the same length, is also indexed."""
        for other in self.schema.equal.of(node):
            if isinstance(other, str):
                if other != size and other in self.known:
                    yield FoundSize(self.known[other], f"it must match {other}", other)
                continue
            for end in self.schema.ends.get(other, ()):
                if end.size not in ("", size) and end.size in self.known:
                    last = self.known[end.size] + end.offset
                    yield FoundSize(
                        last, f"{other.variable} is indexed up to {last}", other.variable
                    )


def infer_sizes(binding: Binding, sizes: Sizes, given: set[str]) -> None:
    """Adds to the binding's values each size that is not `given` and that the data settle.

    Sizes that equal a length come first, and then those that must only be large enough.
    """
    defined = {name for name, item in binding.schema.inputs.items() if item.kind == "observed"}
    pending = [name for name in binding.schema.sizes if name not in given | defined]
    while pending:
        exact = ((n, found) for n in pending if (found := _exact(binding, sizes, n)))
        least = ((n, [one]) for n in pending if (one := _least(binding, sizes, n)))
        name, answers = next(exact, None) or next(least, ("", []))
        if not answers:
            break
        pending.remove(name)
        first = answers[0]
        sizes.known[name], binding.values[name] = first.value, np.array(float(first.value))
        if others := [answer for answer in answers if answer.value != first.value]:
            _report_conflict(binding, name, [first, *others])
        if first.variable and name not in binding.entries:
            binding.inferred.append(name)
            binding.notes.append(f"{name} = {first.value} was inferred, because {first.reason}.")


def _exact(binding: Binding, sizes: Sizes, name: str) -> list[FoundSize]:
    """In a class, a dimension's declaration, its levels and a given size must all agree."""
    if binding.schema.language != "Python":
        return sizes.exact(name)
    dimension = binding.schema.sizes[name]
    answers = [
        FoundSize(len(levels), f"{id_.name} has {len(levels)} levels", id_.name)
        for id_ in binding.schema.ids_of(name)
        if (levels := binding.levels.get(id_.name))
    ]
    may_grow = answers and binding.fitted.values and dimension.labels  # by new groups
    if (size := len(dimension.labels or ()) or dimension.size) and not may_grow:
        answers.insert(0, FoundSize(size, f"{dimension.name} is declared with {size}"))
    answers += sizes.exact(name)
    with suppress(DataError):
        given = binding.data[name].numbers() if name in binding.data else np.array(-1)
        if given.shape == () and given >= 0 and given.item().is_integer():
            answers.append(FoundSize(int(given), f"{name} is {int(given)}"))
            binding.entries[name] = binding.data[name]
    return answers


def _least(binding: Binding, sizes: Sizes, name: str) -> FoundSize | None:
    """New data that mention only some of the groups do not make the fit's number smaller."""
    answer = sizes.least(name) if binding.schema.language != "Python" else None
    fitted = binding.fitted.values.get(name)
    if answer and fitted is not None and answer.value <= fitted:
        return FoundSize(int(fitted.item()), "that is its fitted value", name)
    return answer


def _report_conflict(binding: Binding, name: str, answers: list[FoundSize]) -> None:
    """A Stan program's conflicts are left for `stan_data`, which can quote the declaration."""
    schema, reasons = binding.schema, ", but ".join(answer.reason for answer in answers)
    if schema.language == "BUGS":
        problem = f"{name} is not given, and the data disagree about it: {reasons}."
        binding.fault(name, problem, f"Make the lengths agree, or give {name} in the data.")
    elif schema.language == "Python":
        items = [schema.inputs[answer.variable] for answer in answers if answer.variable]
        place, dimension = (items or schema.spec.statements)[-1].place, schema.sizes[name].name
        problem = f"The data disagree about the length of {dimension}: {reasons}."
        cure = f"Everything over {dimension} needs the same length."
        binding.faults.append(place.explain(problem, next((i.hint for i in items if i.hint), cure)))
