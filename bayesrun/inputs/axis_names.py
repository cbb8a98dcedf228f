"""Names and labels for the axes of a model's variables."""

from collections.abc import Iterator
from itertools import count

from bayesrun.inputs.binding import Binding
from bayesrun.inputs.dataset import Axis
from bayesrun.inputs.entry import Labels
from bayesrun.inputs.schema import Slot
from bayesrun.inputs.sizes import Sizes

RESERVED = frozenset({"chain", "draw", "Chain", "Iteration", "Parameter", "value"})


def name_axes(binding: Binding, sizes: Sizes) -> dict[str, tuple[Axis, ...]]:
    """The axes of every array. A class names its own; in BUGS, ids, keys and counters do."""
    schema, namer = binding.schema, _Namer(binding, sizes)
    if schema.spec.form:
        own = {each.name: namer.declared_axis(size) for size, each in schema.sizes.items()}
        return {
            n: tuple(own.get(d, Axis(d)) for d in dims) for n, dims in schema.spec.form.axes if dims
        }
    return {name: namer.axes_of(name, rank) for name, rank in schema.ranks.items() if rank}


class _Namer:
    """Gives the same name to axes that run over the same things, and a new one to any other."""

    def __init__(self, binding: Binding, sizes: Sizes) -> None:
        self.binding, self.sizes, self.schema = binding, sizes, sizes.schema
        self.labels = dict(binding.labels)
        # New rows have no fitted labels, but an axis that the new data leave alone keeps its own.
        for name in binding.fitted.axes.keys() & binding.fitted.values.keys():
            for slot in self.schema.slots(name):
                if not binding.given_along(slot) and (fitted := binding.fitted_axis(slot).labels):
                    self.labels.setdefault(slot, fitted)
        self.names: dict[object, str] = {}
        self.taken = set(RESERVED)
        self.id_nodes = {
            id_.name: node
            for id_, node in self.schema.ids.items()
            if (id_.name in sizes.values or id_.name in binding.fitted.values)
            and self.schema.ranks.get(id_.name)
            and (not id_.fixed or id_.name in sizes.levels)
        }

    def declared_axis(self, size: str) -> Axis:
        dimension = self.schema.sizes[size]
        found = (self.binding.labels.get(node) for node in self.schema.shared.of(size))
        labels = next(filter(None, found), self.schema.declared_labels(size))
        if not labels and not self.binding.given_along(size):
            fitted = self.binding.fitted_axis(size).labels or ()
            labels = fitted if len(fitted) == self.sizes.known.get(size) else ()
        return Axis(dimension.name, labels or None)

    def axes_of(self, variable: str, rank: int) -> tuple[Axis, ...]:
        axes: list[Axis] = []
        keys: list[object] = []
        for slot in (Slot(variable, axis) for axis in range(rank)):
            columns, extent = self._id_columns(slot), self._extent(slot)
            labels = self._labels(slot, columns, extent)
            key = (self.schema.shared.of(slot)[0], tuple(columns), extent, labels)
            keys.append(key)
            axes.append(Axis(self._name((key, keys.count(key)), slot, columns), labels))
        return tuple(axes)

    def _id_columns(self, slot: Slot) -> list[str]:
        """The columns that index this axis or, failing that, one that it runs along with."""
        equal, shared, levels = self.schema.equal, self.schema.shared, self.sizes.levels
        near = [name for name, node in self.id_nodes.items() if shared.of(node) is shared.of(slot)]
        if len({levels.get(name) or equal.of(self.id_nodes[name])[0] for name in near}) == 1:
            return near
        return [name for name in near if equal.of(self.id_nodes[name]) is equal.of(slot)]

    def _extent(self, slot: Slot) -> int | None:
        if (extent := self.sizes.extent(slot)) is not None:
            return extent
        extents = {self.sizes.extent(other) for other in self.schema.slots_along(slot)} - {None}
        return extents.pop() if len(extents) == 1 else None

    def _labels(self, slot: Slot, columns: list[str], extent: int | None) -> Labels | None:
        if slot in self.labels and extent in (None, len(self.labels[slot])):
            return self.labels[slot]
        found = {self.sizes.levels[name] for name in columns if name in self.sizes.levels}
        found = found or {
            self.labels[other] for other in self.schema.slots_along(slot) if other in self.labels
        }
        if len(found) != 1:
            return None
        labels = found.pop()
        if extent is None or extent > len(labels) + 1000:
            return labels if extent is None else None
        return (*labels[:extent], *range(len(labels) + 1, extent + 1))

    def _name(self, key: object, slot: Slot, columns: list[str]) -> str:
        if key not in self.names:
            name = next(name for name in self._candidates(slot, columns) if name not in self.taken)
            self.names[key] = name
            self.taken.add(name)
        return self.names[key]

    def _candidates(self, slot: Slot, columns: list[str]) -> Iterator[str]:
        """Names for an axis, best first: an id column, a key, a counter, a size, or one made up."""
        counters = self.schema.counters
        names = [
            counters[other] for other in (slot, *self.schema.slots_along(slot)) if other in counters
        ]
        keys = (
            key.name
            for other, key in self.binding.keys.items()
            if other in self.schema.slots_along(slot)
        )
        own = self.binding.keys.get(slot)
        names = [own.name if own else "", self.binding.fitted_axis(slot).name, *keys, *names]
        names = [name for name in names if name and name not in self.schema.ranks]
        names += [node for node in self.schema.shared.of(slot) if isinstance(node, str)]
        yield from (*columns, *names)
        stem = next(iter((*columns, *names)), f"{slot.variable}_dim")
        numbered = (f"{stem}_{number}" for number in count(2 if columns or names else 1))
        yield from (name for name in numbered if name not in self.schema.ranks)
