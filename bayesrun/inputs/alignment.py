"""Entries to arrays of numbers, with text ids coded and everything labelled put in its cell.

Each axis of an entry may have a key: its own labels, a column that names the rows of its table, or
the id column of a long table. The axes of one dimension get one list of labels, and each value goes
to the place of its key in that list. So one step sorts a Series, reduces a repeated group-level
column to its groups, fills an array from long records, and adds new groups to fitted ones.
"""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations, product

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.inputs.binding import Binding
from bayesrun.inputs.entry import Entry, Labels
from bayesrun.inputs.keys import common_columns, find_key, refuse_missed_key, refuse_shuffled
from bayesrun.inputs.labels import (
    MOST_CELLS,
    KeyedAxis,
    check_same_labels,
    is_constant_within,
    joint_levels,
    listed,
    scattered,
)
from bayesrun.inputs.schema import AxisOrSize, Slot, UnionFind
from bayesrun.inputs.sizes import Sizes, describe_length


def align(binding: Binding) -> None:
    """Fills the binding's `values`, and its `levels` of ids and `labels` of axes."""
    _Aligner(binding).run()


class _Aligner:
    """Decides a `KeyedAxis` for each keyed axis, one dimension at a time."""

    def __init__(self, binding: Binding) -> None:
        self.binding, self.schema, self.fitted = binding, binding.schema, binding.fitted
        self.entries, self.records = binding.entries, binding.keys
        self.placements: dict[Slot, KeyedAxis] = {}
        self.settled: set[Slot] = set()
        given = {}
        for name in self.schema.sizes.keys() & self.entries.keys():
            with suppress(DataError):
                given[name] = self.entries[name].numbers()
        self.given_sizes = Sizes(self.schema, given, {})

    def run(self) -> None:
        binding = self.binding
        self._transpose()
        for id_, node in self.schema.ids.items():  # so that simulated outcomes come as labels
            if id_.name not in {*self.entries, *self.fitted.values} and self._number_labels(node):
                binding.levels[id_.name] = self._number_labels(node)
        for ids in self._codings():
            with binding.reading(ids[0]):
                self._by_ids(ids)
        every: list[AxisOrSize] = [
            slot for name in self.entries for slot in self.schema.slots(name)
        ]
        for slot in binding.slots_among(every):
            if slot not in self.settled:
                slots = [s for s in binding.given_along(slot) if s not in self.settled]
                self.settled.update(slots)
                with binding.reading(slot.variable):
                    self._by_labels(slots)
        for name in self.entries:
            with binding.reading(name):
                self._read(name)
        binding.keys |= {slot: own.key for slot, own in self.placements.items()}

    def _transpose(self) -> None:
        """Reorders an array's axes where their names or labels are those of other dimensions."""
        schema = self.schema
        marks: dict[AxisOrSize, set[object]] = defaultdict(
            set
        )  # the names and labels of each dimension
        for id_, node in schema.ids.items():
            marks[schema.shared.of(node)[0]].add(id_.name)
        for size, dimension in schema.sizes.items() if schema.language == "Python" else ():
            marks[schema.shared.of(size)[0]].add(dimension.name)
        for name, entry in self.entries.items():
            along = [marks[schema.shared.of(slot)[0]] for slot in schema.slots(name)]
            if not 1 < len(along) == len(entry.shape) < 7:
                continue
            own = [_marks(entry, axis) for axis in range(len(along))]
            order = max(
                permutations(range(len(along))),
                key=lambda order: sum(bool(own[at] & along[to]) for to, at in enumerate(order)),
            )
            for known, at in zip(along, order, strict=True):
                known |= own[at]
            if list(order) != sorted(order):
                self.entries[name] = replace(entry, raw=entry.cells.transposed(order))
                self.binding.notes.append(f"{entry.name} was transposed, by its labels.")

    def _read(self, name: str) -> None:
        """Converts an entry to numbers or codes, and moves them as its keyed axes say."""
        entry, is_records = self.entries[name], Slot(name, 0) in self.records
        shape = [1] * self.schema.ranks[name] if is_records else entry.shape
        own = [self.placements.get(Slot(name, axis)) for axis in range(len(shape))]
        shape = [len(p.labels) if p else length for p, length in zip(own, shape, strict=True)]
        # After a fault its shape still settles sizes, so that no false fault follows.
        self.binding.values[name] = np.broadcast_to(np.nan, shape)
        levels = self.binding.levels.get(name)
        values = entry.numbers(finite=False) if levels is None else entry.codes(levels)
        if is_records:
            values = (
                scattered(name, values, list(filter(None, own))) if all(own) else np.zeros(shape)
            )
        for axis, placement in enumerate(() if is_records else own):
            if placement:
                moved = scattered(name, np.moveaxis(values, axis, 0), [placement])
                values = np.moveaxis(moved, 0, axis).copy()
        if name in self.fitted.values:
            _fill_from_fit(values, self.fitted.values[name], [bool(p and p.merges) for p in own])
        self.binding.values[name] = values

    def _is_coded(self, name: str, node: AxisOrSize) -> bool:
        """Whether an id's values are labels, to be coded 1, 2, ..., and not positions already."""
        if name in self.fitted.values:
            return name in self.fitted.levels
        entry, schema = self.entries[name], self.schema
        if schema.language == "Python" and any(
            schema.inputs[i.name].kind == "index" for i in schema.ids_of(node)
        ):
            return True
        if (declared := self._number_labels(node)) and not entry.holds_labels:
            if set(entry.levels()) <= {*declared} & {*range(1, len(declared) + 1)}:
                problem = f"{entry.name} may hold the labels {listed(declared)}, or places from 1."
                cure = f"For labels, give pd.Categorical({name}). Or declare labels that are words."
                self.binding.fault(name, problem, cure)
            return set(entry.levels()) <= set(declared)
        if name in schema.as_number or not entry.holds_labels:
            return False
        return node not in schema.ordinal or isinstance(entry.levels()[0], str)

    def _number_labels(self, node: AxisOrSize) -> Labels:
        """A dimension's declared labels, if they are numbers other than 1, 2, ..."""
        labels = self.schema.declared_labels(node)
        are_words = any(isinstance(label, str) for label in labels)
        return () if are_words or labels == tuple(range(1, len(labels) + 1)) else labels

    def _codings(self) -> list[list[str]]:
        """The id columns, in groups that must share their codes."""
        schema, entries, groups = self.schema, self.entries, UnionFind()
        known = {*entries, *self.fitted.values}
        ids = [(id_.name, node) for id_, node in schema.ids.items() if id_.name in known]
        self.coded = {name for name, node in ids if self._is_coded(name, node)}
        levels = {
            name: set(entries[name].levels() if name in entries else self.fitted.levels[name])
            for name in self.coded
        }
        for at, (name, node) in enumerate(ids):
            for other, other_node in ids[:at]:
                # One loop may set the priors of unrelated factors, so it alone proves nothing.
                together = schema.shared.of(node) is schema.shared.of(other_node)
                overlap = together and levels.get(name, set()) & levels.get(other, set())
                same_axis = schema.equal.of(node) is schema.equal.of(other_node)
                if overlap or (same_axis and (name in levels) == (other in levels)):
                    groups.join(other, name)
        names = sorted(dict(ids), key=lambda name: name not in levels)
        return [list(map(str, groups.of(name))) for name in names if groups.of(name)[0] == name]

    def _by_ids(self, ids: list[str]) -> None:
        """Settles a dimension that ids index: its levels, and the order of arrays over it."""
        binding, schema = self.binding, self.schema
        nodes = [node for id_, node in schema.ids.items() if id_.name in ids]
        given = [self.entries[name] for name in ids if name in self.entries]
        slots, is_coded = self._slots_along(ids, nodes), ids[0] in self.coded
        # In a pedigree the ids point at rows of their own table, whose order then sets the codes.
        own_rows = [Slot(n, 0) for n in ids if Slot(n, 0) in schema.shared.of(nodes[0])]
        if not (is_coded or slots or own_rows):
            return
        binding.levels |= dict.fromkeys(ids if is_coded else (), ())  # lest a false fault follow
        fitted = filter(None, map(self.fitted.levels.get, ids))
        known = next(fitted, schema.declared_labels(nodes[0]))
        levels = joint_levels(given, known)
        keys = self._keys_of_groups([*slots, *binding.slots_among([*own_rows])], ids, levels)
        if not is_coded:
            keys = {slot: key for slot, key in keys.items() if self._covers(slot, key, levels)}
            is_coded = self._needs_codes(ids, list(keys.values()), bool(own_rows))
        if is_coded:
            named = next((key.levels() for key in keys.values()), ())
            levels = self._coding(ids, nodes[0], known, named)
            binding.labels |= dict.fromkeys(nodes, levels)
        elif not (levels := self._positions(ids, nodes[0], levels, list(keys.values()))):
            return
        for slot in slots:
            with binding.reading(slot.variable):
                key = keys.get(slot) or (None if own_rows else self._long_key(slot, ids, levels))
                if given and not (key or own_rows or self._is_beside(slot, given)):
                    refuse_missed_key(binding, slot, levels, given[0].name)
                if key or is_coded:
                    self._match(slot, key, levels, ids[0], merges=True)
                    binding.labels |= {slot: levels} if is_coded else {}

    def _keys_of_groups(
        self, slots: list[Slot], ids: list[str], levels: Labels
    ) -> dict[Slot, Entry]:
        """The keys of those axes that have one. The names of a long table's rows are not keys."""
        given = [self.entries[name] for name in ids if name in self.entries]
        called, keys = [*ids, *(entry.name for entry in given), "id"], {}
        for slot in slots:
            key = find_key(self.binding, slot, levels, called, by_values=ids[0] in self.coded)
            if key and not (self._is_beside(slot, given) and set(levels).isdisjoint(key.levels())):
                keys[slot] = key
        return keys

    def _is_beside(self, slot: Slot, columns: list[Entry]) -> bool:
        """Whether the axis is of a column in the same table as one of these."""
        table = self.entries[slot.variable].table
        return bool(table) and any(column.table is table for column in columns)

    def _coding(self, ids: list[str], node: AxisOrSize, known: Labels, named: Labels) -> Labels:
        """Chooses the labels behind the codes 1, 2, ... of some ids.

        The `known` ones, fitted or declared, come first. BUGS text then follows the order in which
        an array over the levels has `named` them, and a class follows that of the ids themselves.
        """
        schema, given = self.schema, [self.entries[name] for name in ids if name in self.entries]
        self._check_declared(ids, node, known)
        levels = joint_levels(given, known)
        is_closed = schema.declared_labels(node) and not self.fitted.values
        if schema.language == "BUGS":
            levels = joint_levels(given, (*known, *named))
        elif not is_closed and set(named) >= set(levels) - set(known):
            levels = joint_levels(given, (*levels, *named))
        self.binding.levels |= dict.fromkeys(ids, levels)
        if not (known or named):
            self._check_order(given, node, levels)
        if schema.language != "Python" or not (known or self._indexes(ids)):
            note = f"The codes 1, 2, ... of {listed(ids)} stand for {listed(levels)}."
            self.binding.notes.append(note)
        return levels

    def _slots_along(self, ids: list[str], nodes: list[AxisOrSize]) -> list[Slot]:
        """The axes of given arrays that run over the levels of these ids."""
        schema = self.schema
        rivals = [node for id_, node in schema.ids.items() if id_.name in self.coded - {*ids}]
        rivals += [Slot(name, 0) for name in ids]
        found: list[AxisOrSize] = []
        for node in nodes:
            contested = any(rival in schema.shared.of(node) for rival in rivals)
            found += (schema.equal if contested else schema.shared).of(node)
        return [slot for slot in self.binding.slots_among(found) if slot not in self.settled]

    def _indexes(self, ids: list[str]) -> list[Entry]:
        """The entries of those ids that a class declares as an `Index`."""
        return [
            self.entries[n]
            for n in ids
            if n in self.entries and self.schema.inputs[n].kind == "index"
        ]

    def _check_order(self, columns: list[Entry], node: AxisOrSize, levels: Labels) -> None:
        """Refuses words where the model needs an order: low, high or Jan, Feb, but not T1, T2."""
        forms = {re.sub(r"\d+", "0", label) for label in levels if isinstance(label, str)}
        is_timeline = len(forms) < 2 and not any(
            re.search(r"\d\D+\d{4}|\d/\d", str(x)) for x in levels[:1]
        )
        if is_timeline or any(column.cells.categorical for column in columns):
            return
        if node in self.schema.ordinal or self.schema.is_sequence(node):
            raise DataError(
                f"The model depends on the order of {columns[0].name}, which its labels do not "
                f"give: {listed(levels)}.\nNumber them 1, 2, ..., or give their order, as in "
                "pd.Categorical(values, categories=[...]) or a factor in R."
            )

    def _check_declared(self, ids: list[str], node: AxisOrSize, known: Labels) -> None:
        """Refuses a value that is not among the labels that a class declares, or an `Index` has."""
        indexes = self._indexes(ids)
        if not (declared := self.schema.declared_labels(node)) and not indexes:
            return
        allowed = declared if declared and not self.fitted.values else joint_levels(indexes, known)
        for entry in filter(None, map(self.entries.get, ids)):
            if extra := joint_levels([entry], allowed)[len(allowed) :]:
                dimension = self.schema.dimensions_along(node)[0].name
                raise DataError(
                    f"{entry.name} has {listed(extra)}, which {dimension} does not.\n"
                    f"Use only its labels: {listed(allowed)}."
                )

    def _covers(self, slot: Slot, key: Entry, ids: Labels) -> bool:
        """Whether a key lists the numeric ids, so that its array can be sorted by it."""
        labels = key.levels()
        if not all(isinstance(label, int) for label in labels):
            return False
        table = self.entries[slot.variable].table
        if any(entry.name == key.name and entry.table is table for entry in self.entries.values()):
            return slot in self.records  # the ids themselves, which `_long_key` weighs
        return slot in self.records or set(ids) <= set(labels)

    def _needs_codes(self, ids: list[str], keys: list[Entry], is_pedigree: bool) -> bool:
        """Whether numeric ids are labels after all, as when an array is labelled 7, 30, 31."""
        plain = (i for i in self.schema.ids if i.name in ids and not (i.offset or i.fixed))
        if self.fitted.values or {id_.name for id_ in plain} - self.schema.as_number != {*ids}:
            return False
        orders = (key.levels() if is_pedigree else sorted(key.levels()) for key in keys)
        return any(list(order) != list(range(1, len(order) + 1)) for order in orders)

    def _positions(
        self, ids: list[str], node: AxisOrSize, values: Labels, keys: list[Entry]
    ) -> Labels:
        """The numeric ids that stand for the places 1, 2, ..., or none if that is implausible."""
        own = [id_ for id_ in self.schema.ids if id_.name in ids]
        numbers = [*values, *(label for key in keys for label in key.levels())]
        whole = [number for number in numbers if isinstance(number, int)]
        if len({id_.offset for id_ in own}) > 1 or any(i.fixed for i in own) or whole != numbers:
            return ()
        first, sizes = 1 - own[0].offset, {d.size_name for d in self.schema.dimensions_along(node)}
        fitted = (
            v for n, v in Sizes(self.schema, self.fitted.values, {}).known.items() if n in sizes
        )
        count = max(max(whole, default=0) - first + 1, self.given_sizes.length(node) or 0, *fitted)
        is_plausible = min(whole, default=first) >= first and count <= 10 * len(whole) + 100_000
        return tuple(range(first, first + count)) if is_plausible else ()

    def _long_key(self, slot: Slot, ids: list[str], levels: Labels) -> Entry | None:
        """The id column by which to reduce a group-level array that has a value for each row.

        With numeric ids such an array is also valid as it stands, so it needs more evidence: a
        table, a given number of groups, or at least two rows for each group.
        """
        entry, size = self.entries[slot.variable], self.given_sizes.length(slot)
        beside = [
            self.entries[name]
            for name in ids
            if name in self.entries and name != slot.variable and slot.axis == 0
            if self.schema.inputs[name].kind != "observed" or self.schema.ids_of(slot)[1:]
            if self.entries[name].shape == entry.shape[:1]
            and self.entries[name].table is entry.table
        ]
        if not beside:
            return None
        key = next((key for key in beside if is_constant_within(entry, key)), None)
        rows, groups = entry.shape[0], len(beside[0].levels())
        is_coded, has_size = ids[0] in self.binding.levels, self.schema.dimensions_along(slot)
        if entry.table and (is_coded or size or has_size):
            empty = np.isnan(entry.codes()).reshape(rows, -1).all(1)
            is_padded = empty[len(levels) :].all() and not empty[: len(levels)].any()
            as_it_stands = (size == rows > groups) or (is_padded and len(levels) < rows)
            return None if as_it_stands and not is_coded else key or beside[0]
        if rows == len(levels):
            if is_coded and key and not _agrees_by_position(entry, key, levels):
                raise DataError(
                    f"{entry.name} may have a value for each row of {key.name}, or for each of its "
                    f"levels in the order {listed(levels)}.\nGive the two as columns of a "
                    f"DataFrame, or {entry.name} as a Series with those labels."
                )
            return None
        if is_coded or size or self.fitted.values:
            return key
        is_long = rows >= 2 * groups
        if len(entry.levels()) < 2 or not (is_long or has_size):
            return None
        return key or (beside[0] if is_long and has_size else None)

    def _by_labels(self, slots: list[Slot]) -> None:
        """Settles a dimension that no id indexes, by declared labels, records or arrays."""
        binding, dimensions = self.binding, self.schema.dimensions_along(slots[0])
        is_bugs = self.schema.language == "BUGS"
        title = slots[0].variable if is_bugs or not dimensions else dimensions[0].name
        records = [self.records[slot] for slot in slots if slot in self.records]
        axis = binding.fitted_axis(slots[0])
        fitted = axis.labels or ()
        fixed = self.schema.declared_labels(slots[0])
        fixed = fixed or (self._record_levels(records, slots[0]) if records else ())
        owned = [self.entries[name].axis_labels(at) for name, at in slots]
        if owned[0] and not (fixed or fitted) and all(own == owned[0] for own in owned):
            binding.labels |= dict.fromkeys(slots, owned[0])
            return
        levels = fixed or next(filter(None, owned), ())
        common = common_columns([self.entries[slot.variable] for slot in slots])
        called = [key.name for key in records] + common
        called += [title] * (not is_bugs) + [axis.name] * bool(fitted)
        keys = {s: key for s in slots if (key := find_key(binding, s, levels, called, True))}
        if not (levels or common or fitted):  # numbers that label nothing else may be anything
            keys = {s: key for s, key in keys.items() if isinstance(key.levels()[0], str)}
        if not fixed:
            self._follow_first(keys, [slot for slot in slots if slot not in keys], fitted, title)
            return
        title = records[0].name if records and is_bugs else title
        merges = bool(fitted) and fixed[: len(fitted)] == fitted
        for slot in slots:
            with binding.reading(slot.variable):
                if slot not in keys and not self._is_beside(slot, records):
                    refuse_missed_key(binding, slot, fixed, title)
                self._match(slot, keys.get(slot), fixed, title, merges)
            binding.labels[slot] = fixed

    def _follow_first(
        self, keys: dict[Slot, Entry], unlabelled: list[Slot], fitted: Labels, title: str
    ) -> None:
        """Puts labelled axes in the order of the first, or in the fit's if it has those labels."""
        refuse_shuffled([self.entries[name] for name, axis in unlabelled if axis == 0])
        is_bugs = self.schema.language == "BUGS"
        orders: dict[Slot, Labels] = {}
        for slot, key in keys.items():
            own = key.levels()
            # In BUGS one loop may run over unrelated things, or over only the start of an array.
            related = (s for s, order in orders.items() if not is_bugs or {*order} & {*own})
            first = next(related, slot)
            order = orders.setdefault(first, fitted if set(fitted) == set(own) else own)
            if is_bugs and order[: len(own)] == own[: len(order)]:
                order = own
            self.binding.labels[slot] = order
            with self.binding.reading(slot.variable):
                self._match(slot, key, order, first.variable if is_bugs else title)
                if own != order:
                    self._refuse_unlabelled(slot, unlabelled)
                    if order != fitted and self.schema.is_sequence(slot):
                        raise DataError(
                            f"The model depends on the order of the rows, but {first.variable} and "
                            f"{slot.variable} list them in different orders.\nSort them alike."
                        )
        for (first, order), slot in product(orders.items(), [*unlabelled, *orders]):
            if slot.variable != first.variable and not self._is_beside(
                slot, [self.entries[first[0]]]
            ):
                with self.binding.reading(slot.variable):
                    refuse_missed_key(self.binding, slot, order, first.variable)

    def _record_levels(self, keys: list[Entry], slot: Slot) -> Labels:
        """The labels of long records. Whole numbers get their gaps where those matter."""
        levels, fitted = joint_levels(keys), self.binding.fitted_axis(slot).labels or ()
        if not set(fitted).isdisjoint(levels):
            return joint_levels(keys, fitted)
        for name, axis in self.binding.given_along(slot):
            if key := find_key(
                self.binding, Slot(name, axis), levels, [keys[0].name], by_values=True
            ):
                levels = joint_levels([*keys, key]) if set(levels) < set(key.levels()) else levels
        if levels == joint_levels(keys):  # no other array gives their order
            self._check_order(keys, slot, levels)
        whole = [label for label in levels if isinstance(label, int)]
        if len(whole) < max(len(levels), 1) or whole != sorted(whole):
            return levels
        if (
            (size := self.given_sizes.length(slot))
            and whole[0] > 0
            and whole[-1] <= size <= MOST_CELLS
        ):
            return tuple(range(1, size + 1))
        step = math.gcd(*(later - earlier for earlier, later in pairwise(whole))) or 1
        filled = range(whole[0], whole[-1] + 1, step)
        is_series = 2 * len(filled) <= 3 * len(whole) and self.schema.is_sequence(slot)
        if is_series and (gaps := sorted(set(filled) - set(whole))):
            self.binding.notes.append(
                f"{keys[0].name} {listed(gaps)} has no rows, so it is missing."
            )
        return tuple(filled) if is_series else levels

    def _refuse_unlabelled(self, slot: Slot, unlabelled: list[Slot]) -> None:
        """Refuses to reorder one array of a dimension when another has no labels to follow by."""
        length = self.entries[slot.variable].shape[slot.axis]
        for name, axis in unlabelled:
            if name != slot.variable and self.entries[name].shape[axis] == length:
                raise DataError(
                    f"{slot.variable} is put in another order by its labels, but {name} has none, "
                    f"so its order is in doubt.\nLabel {name} too, or give them all in one order."
                )

    def _match(
        self, slot: Slot, key: Entry | None, levels: Labels, of: str, merges: bool = False
    ) -> None:
        """Has an axis put in the order of `levels`, or notes that it is taken to be in it."""
        entry, notes = self.entries[slot.variable], self.binding.notes
        self.settled.add(slot)
        if key is None:
            is_named = of in self.binding.levels or any(of == k.name for k in self.records.values())
            if self.schema.language != "Python" and entry.shape[slot.axis] != len(levels):
                raise DataError(
                    f"{of} has {len(levels)} levels ({listed(levels)}), but "
                    f"{describe_length(slot.variable, entry.shape, slot.axis)}.\n"
                    f"Give {slot.variable} one value for each level, in that order, or as a "
                    "labelled Series."
                )
            notes += [f"{entry.name} is read in the order of {of}: {listed(levels)}."] * is_named
            return
        own, is_merged = key.levels(), merges and slot.variable in self.fitted.values
        is_long = slot in self.records or len(own) < key.shape[0] or key in self.entries.values()
        self.placements[slot] = KeyedAxis(key, levels, is_merged)
        check_same_labels(entry.name, own, levels, of, may_lack=is_long or is_merged)
        if is_long and self.schema.ranks.get(slot.variable) == len(entry.shape):
            notes.append(f"{entry.name} was reduced to one value for each {key.name}.")
        elif own != levels and not is_long and self.schema.language != "Python":
            notes.append(f"{entry.name} was put in the order of the labels of {of}.")


def _agrees_by_position(entry: Entry, key: Entry, levels: Labels) -> bool:
    """Whether each row has the value that its group would get if the values were by level."""
    values, groups = entry.codes(), key.codes(levels)
    rows = ~np.isnan(groups)
    return np.array_equal(values[rows], values[groups[rows].astype(int) - 1], equal_nan=True)


def _marks(entry: Entry, axis: int) -> set[object]:
    """What an axis can be recognised by: its name, and its labels if they are words."""
    labels = entry.axis_labels(axis) or ()
    words = frozenset(label for label in labels if isinstance(label, str))
    return {*entry.cells.axis_names[axis:][:1], words} - {None, frozenset()}


def _fill_from_fit(values: Array, fitted: Array, merges: list[bool]) -> None:
    """Gives the groups that new data leave out their fitted values."""
    if any(merges) and fitted.ndim == values.ndim:
        sides = zip(merges, fitted.shape, values.shape, strict=True)
        if all(old <= new if grows else old == new for grows, old, new in sides):
            corner = values[tuple(map(slice, fitted.shape))]
            np.copyto(corner, fitted, where=np.isnan(corner))
