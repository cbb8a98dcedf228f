"""The binder: from a schema and the user's entries to a Dataset, for BUGS, Python and Stan.

It takes the entries that the model names, has `records` and `alignment` put each value in its cell,
has `sizes` and `axes` fill in what the data imply, and reports whatever is still absent.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayesrun.errors import DataError, closest
from bayesrun.inputs.alignment import align
from bayesrun.inputs.axis_names import name_axes
from bayesrun.inputs.binding import Binding
from bayesrun.inputs.dataset import Dataset
from bayesrun.inputs.entry import Entry, headers_for, words_of
from bayesrun.inputs.labels import listed
from bayesrun.inputs.records import find_record_keys
from bayesrun.inputs.schema import Schema, Slot
from bayesrun.inputs.sizes import Sizes, infer_sizes
from bayesrun.language.bugs import advice
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Input, Stochastic


def bind(
    schema: Schema,
    data: Mapping[str, Entry],
    like: Dataset | None = None,
    need_outcomes: bool = True,
) -> Dataset:
    """Takes the entries that the schema names, lines them up by label and infers the sizes.

    Independent faults are raised together, as one DataError. `like` is as in `prepare`.
    """
    return _Binder(schema, data, like or Dataset({})).bind(need_outcomes)


class _Binder(Binding):
    def bind(self, need_outcomes: bool) -> Dataset:
        schema, fitted = self.schema, self.fitted
        self.random = {s.target.name for s in schema.spec.statements if isinstance(s, Stochastic)}
        named = {name for name, item in schema.inputs.items() if self._take(item)}
        self._refuse_starting_values()
        find_record_keys(self)
        for name in list(self.entries):
            with self.reading(name):
                self.entries[name] = self._shaped(schema.inputs[name], self.entries[name])
        align(self)
        spread = {name: self.values.pop(name) for name in list(self.values) if self._spreads(name)}
        sizes = Sizes(schema, self.values, self.levels)
        if schema.language == "BUGS" or not self.faults:
            infer_sizes(self, sizes, named)
        carried = {n: v for n, v in fitted.values.items() if n not in {*self.values, *spread}}
        sizes.known |= Sizes(schema, carried, {}).known
        excused = () if named <= self.entries.keys() else schema.sizes  # by an unreadable array
        self._report_absent({*named, *self.values, *carried, *excused}, need_outcomes, sizes)
        self.raise_faults()
        for name, value in spread.items():
            self.values[name] = np.full(
                [sizes.length(s) or 1 for s in schema.slots(name)], value.item()
            )
        stale = sizes.stale(fitted.values) & carried.keys()
        self.values |= {name: value for name, value in carried.items() if name not in stale}
        axes = name_axes(self, sizes)
        aside = (
            f"Not read as data: {n}. Give them as inits."
            for n, e in self.data.items()
            if e.is_start
        )
        return Dataset(
            self.values | carried,
            {**fitted.levels, **self.levels},
            axes,
            (*self.inferred, *(name for name in fitted.inferred if name in carried)),
            self._unused(),
            (*dict.fromkeys(self.notes), *aside),
        )

    def _unused(self) -> tuple[str, ...]:
        used = [*self.entries.values(), *(self.keys.values() if self.fitted.values else ())]
        names = {entry.name for entry in used}
        return tuple(name for name in self.data if name not in names)

    def _take(self, item: Input) -> bool:
        """Adds an input's entry to `entries` if it is readable. True if the data name it."""
        headers = headers_for(item.column, self.data)
        with self.reading(item.name):
            if len(headers) > 1:
                raise DataError(f"{item.column} could mean {' or '.join(headers)}.\nRename one.")
            for entry in (self._among_twins(item.name, self.data[each]) for each in headers):
                entry.cells  # noqa: B018 (reading it may fail)
                self.entries[item.name] = entry
        return bool(headers)

    def _among_twins(self, name: str, entry: Entry) -> Entry:
        """Of an id's columns in several tables, the one in the table of observations.

        In the other tables it only says which group each row describes.
        """
        if not entry.twins or not any(id_.name == name for id_ in self.schema.ids):
            return entry
        rows = (slot.variable for slot in self.schema.slots_along(Slot(name, 0)))
        beside = {
            self.schema.inputs[n].column for n in rows if n != name and n in self.schema.inputs
        }
        found = [twin for twin in entry.twins if beside & set(twin.table or ())]
        found = found or [twin for twin in entry.twins if len(twin.levels()) < twin.shape[0]]
        return found[0] if len(found) == 1 else entry

    def _refuse_starting_values(self) -> None:
        """Refuses a separate list that sets only unknowns, as it may hold starting values."""
        lists: dict[str, list[str]] = {}
        for name, entry in self.entries.items():
            lists.setdefault(entry.doubt, []).append(name)
        if len(lists) < 2 or self.schema.language != "BUGS":
            return
        graph = NameGraph(self.schema.spec.definitions, sizes=False)
        outcomes = {n for n in self.random if graph.downstream([n]) & self.random == {n}}
        for place, names in lists.items():
            latent = [name for name in names if name not in outcomes]
            others = self.entries.keys() - set(names)
            if place and latent and set(names) <= self.random and outcomes & others:
                self.fault(
                    latent[0],
                    f"{place} gives {listed(latent)}, which may be data or starting values.",
                    "Put data in the same list as the outcomes, or write # Data above their list. "
                    "Above starting values write # Inits, or move them to a file for inits=.",
                )

    def _shaped(self, item: Input, entry: Entry) -> Entry:
        """The entry with the number of axes that the model gives it, where nothing is lost."""
        array, rank = entry.cells.array, self.schema.ranks.get(item.name, 0)
        if array.ndim == rank or Slot(item.name, 0) in self.keys:
            return entry
        if self.schema.language != "Python":
            is_new_row = rank and item.name in self.fitted.values
            if array.size != 1 or not (is_new_row or self.schema.language == "Stan"):
                return entry
            array = array.reshape((1,) * rank)
        elif array.size == 1:
            array = array.reshape(())
        elif array.shape[rank:] == (1,):
            array = array[..., 0]
        else:
            del self.entries[item.name]
            raise self._wrong_rank(item, entry)
        return replace(entry, raw=replace(entry.cells, array=array))

    def _wrong_rank(self, item: Input, entry: Entry) -> DataError:
        along = map(self.schema.dimensions_along, self.schema.slots(item.name))
        dims = [dimension.name for own in along for dimension in own]
        cure = "Give it one axis for each of its dimensions, or declare the dimensions it has."
        if len(entry.shape) == 1:
            over = {"data": "Data(row)", "index": "Index(row)"}.get(item.kind, ".over(row)")
            rows = f"For a value in each row, declare row = Dim() and write {over}."
            cure = f"{cure} Long records need the columns {listed(dims)}." if dims else rows
        wanted = f"runs over {listed(dims)}" if dims else "is a single number"
        shape = f"the data's {entry.name} has the shape {entry.shape}"
        return DataError(f"{item.name} {wanted}, but {shape}.\n{item.hint or cure}")

    def _spreads(self, name: str) -> bool:
        """Whether one value stands for a whole array: in a class, or beside longer new data."""
        slots = self.schema.slots(name)
        if not slots or self.values[name].size != 1 or self.schema.language == "Python":
            return bool(slots) and not self.values[name].ndim
        beside = self.given_along(slots[0])
        lengths = (self.values[n].shape[axis] for n, axis in beside if n in self.values)
        return name in self.fitted.values and len(slots) == 1 and max(lengths, default=0) > 1

    def _report_absent(self, given: set[str], need_outcomes: bool, sizes: Sizes) -> None:
        """Keeps a fault for each input that is needed and not `given`, with the likeliest cure."""
        schema, unused = self.schema, self._unused()
        for name, item in schema.inputs.items():
            if name in given or (item.kind == "observed" and not need_outcomes):
                continue
            if schema.language == "BUGS" and item.kind == "observed":
                self._report_misspelt_outcome(name, unused, sizes)
                continue
            known = (n for n, own in schema.inputs.items() if n in given or own.kind == "observed")
            if twin := next((n for n in known if n != name and _resembles(name, n)), None):
                hint = f"Did you mean {twin}?"
            elif match := closest(item.column, unused):
                hint = f"The data have {match}: is that the same thing?"
            else:
                hint = (
                    f"The data have {listed(self.data, 20)}."
                    if self.data
                    else "No data were given."
                )
            why, cure = self._why_needed(item)
            self.fault(name, f"{item.column} is not in the data{why}.", f"{cure} {hint}")
        if schema.language != "Python" or self.faults:
            return
        for name in self.random & set(unused) - given:
            self.notes.append(f"The data's {name} is ignored, as {name} is not .observed().")
        for name, dimension in schema.sizes.items():
            if name not in given:
                users = [slot.variable for slot in schema.slots_along(name)]
                first = min(schema.spec.definitions, key=lambda s: s.target.name not in users)
                self.faults.append(
                    first.place.explain(
                        f"Nothing in the data says how long {dimension.name} is.",
                        f"Give an array that runs over it, give {name} in the data, or declare its "
                        "length, as in Dim(10).",
                    )
                )

    def _why_needed(self, item: Input) -> tuple[str, str]:
        """The end of the sentence that an input is absent, and the cure."""
        name = item.name
        if self.schema.language == "Stan":
            return "", "Add it to them."
        if self.schema.language == "Python":
            keyword = '.observed("...")' if item.kind == "observed" else 'column="..."'
            return "", f"Add it, or name its column with {keyword}."
        if name in self.schema.sizes and not self.schema.ranks.get(name):
            cure = f"Give it, as in {{'{name}': 10}} or --set {name}=10."
            return ", and the data do not settle its value", cure
        cure = advice.CONSTANTS.get(name, f"Give {name} in the data, or define it with ~ or <-.")
        return ", and the model does not define it", cure

    def _report_misspelt_outcome(self, node: str, unused: tuple[str, ...], sizes: Sizes) -> None:
        """Any `~` may lack data, so a misspelt column would otherwise give the prior in silence."""
        spec, alike = self.schema.spec, [name for name in unused if _resembles(name, node)]
        if not alike or node not in self.random - {s.target.name for s in spec.data_block}:
            return
        is_read = node in NameGraph(spec.statements).children
        extents = [sizes.extent(slot) for slot in self.schema.slots(node)]
        for name in alike:
            fits = False  # a column `A` is not meant for an intercept `a`
            with suppress(DataError, ValueError):
                fits = all(
                    e in (None, n) for e, n in zip(extents, self.data[name].shape, strict=True)
                )
            if fits or not is_read:
                place = next(s.place for s in spec.definitions if s.target.name == node)
                problem = f"{node} has no data, but the data have an unused {name}."
                cure = f"Spell them alike or, if they are different things, drop {name}."
                self.faults.append(place.explain(problem, cure))


def _resembles(first: str, second: str) -> bool:
    """Alike but for case, punctuation, a final "obs", or one slip in a word of some length."""
    first, second = ("".join(words_of(name)).casefold() for name in (first, second))
    short, long = sorted((first, second), key=len)
    if long in (short, f"{short}obs"):
        return True
    if len(long) < 4 or re.sub(r"\d", "", short) == re.sub(r"\d", "", long):
        return False
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    dropped = long[:at] + long[at + 1 :]
    swapped = long[:at] + long[at : at + 2][::-1] + long[at + 2 :]
    replaced = len(long) > 4 and dropped == short[:at] + short[at + 1 :]
    return short in (dropped, swapped) or replaced
