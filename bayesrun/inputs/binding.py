"""What binding BUGS text and binding the Python form have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from bayesrun.arrays import Array
from bayesrun.errors import DataError, Place, closest
from bayesrun.inputs.dataset import Axis, Dataset
from bayesrun.inputs.entry import Entry, Labels
from bayesrun.inputs.labels import listed

MOST_FAULTS = 10


@dataclass
class Binding:
    """A dataset in the making, and the faults met on the way."""

    data: Mapping[str, Entry]
    like: Dataset | None
    entries: dict[str, Entry] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)
    levels: dict[str, Labels] = field(default_factory=dict)
    inferred: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @property
    def unused(self) -> tuple[str, ...]:
        used = {entry.name for entry in self.entries.values()}
        return tuple(name for name in self.data if name not in used)

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        """Keeps a DataError for later, with the line of the model that needed the data."""
        try:
            yield
        except DataError as error:
            problem, _, cure = str(error).partition("\n")
            self.faults.append(place.explain(problem, cure))

    def near_miss(self, name: str) -> str:
        """What the data have in place of a name that they lack."""
        if match := closest(name, self.unused):
            return f"The data have {match}: is that the same thing?"
        return f"The data have {listed(self.data, 20)}." if self.data else "No data were given."

    def raise_faults(self) -> None:
        faults = list(dict.fromkeys(self.faults))
        if more := faults[MOST_FAULTS:]:
            faults[MOST_FAULTS:] = [f"There are {len(more)} more faults."]
        if faults:
            raise DataError("\n\n".join(faults))

    def dataset(self, axes: Mapping[str, tuple[Axis, ...]]) -> Dataset:
        self.raise_faults()
        notes = tuple(self.notes)
        return Dataset(self.values, self.levels, axes, tuple(self.inferred), self.unused, notes)
