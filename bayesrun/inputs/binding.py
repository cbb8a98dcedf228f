"""The state that the binder's steps share: a Dataset under construction, and its faults."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Axis, Dataset
from bayesrun.inputs.entry import Entry, Labels
from bayesrun.inputs.schema import AxisOrSize, Schema, Slot
from bayesrun.language.limits import first_faults


@dataclass
class Binding:
    """`entries` are those of `data` that the model reads, under the model's names.

    The steps fill in the rest. `keys` has the column that says where each row of an entry belongs
    along an axis, `values` the finished arrays, `levels` the labels behind the codes of ids, and
    `labels` those of axes. `fitted` is empty unless these are new data for a fit.
    """

    schema: Schema
    data: Mapping[str, Entry]
    fitted: Dataset
    entries: dict[str, Entry] = field(default_factory=dict)
    keys: dict[Slot, Entry] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)
    levels: dict[str, Labels] = field(default_factory=dict)
    labels: dict[AxisOrSize, Labels] = field(default_factory=dict)
    inferred: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def slots_among(self, nodes: list[AxisOrSize]) -> list[Slot]:
        """Those of the nodes that are axes of given arrays, in the order of the model."""
        order = {name: at for at, name in enumerate(self.entries)}
        slots = {node for node in nodes if isinstance(node, Slot) and node.variable in order}
        given = (s for s in slots if s in self.keys or 0 <= s.axis < len(self.entries[s[0]].shape))
        return sorted(given, key=lambda slot: (order[slot.variable], slot.axis))

    def given_along(self, node: AxisOrSize) -> list[Slot]:
        """The axes of given arrays that run along with this one."""
        return self.slots_among(self.schema.shared.of(node))

    def fitted_axis(self, node: AxisOrSize) -> Axis:
        """This axis as the fit had it, or else one that it runs along with."""
        for slot in (node, *self.schema.shared.of(node)):
            if isinstance(slot, Slot) and 0 <= slot.axis < len(self.fitted.axes.get(slot[0], ())):
                return self.fitted.axes[slot.variable][slot.axis]
        return Axis("")

    def fault(self, name: str, problem: str, cure: str) -> None:
        """Keeps a fault for later, with the line of the model that needs this input."""
        self.faults.append(self.schema.inputs[name].place.explain(problem, cure))

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Keeps a DataError as a fault of this input, so that the other inputs are read too."""
        try:
            yield
        except DataError as error:
            self.fault(name, *str(error).partition("\n")[::2])

    def raise_faults(self) -> None:
        if self.faults:
            raise DataError(first_faults(self.faults))
