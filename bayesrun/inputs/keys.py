"""Finding the key of an axis: the label of each of its values, from its index or its table.

An axis with no key is matched by position. That is refused if the data hold something that looks
like a key and contradicts the positions, since the values would silently go to the wrong rows.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, product

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.binding import Binding
from bayesrun.inputs.entry import Entry, Labels, RawCells
from bayesrun.inputs.labels import listed
from bayesrun.inputs.schema import Slot


def find_key(
    binding: Binding, slot: Slot, levels: Labels, called: Sequence[str], by_values: bool
) -> Entry | None:
    """An axis's own labels, or else the column of its table that names a level in each row.

    Such a column is `called` after the dimension or, with `by_values`, just holds its `levels`.
    pandas' unnamed whole numbers count only if they are the very levels. A square matrix that is
    labelled along one side has the same order along the other.
    """
    schema, entry, wanted = binding.schema, binding.entries[slot.variable], set(levels)
    if slot in binding.keys:
        return binding.keys[slot]
    sides = [side for side in schema.slots(slot.variable) if side in schema.shared.of(slot)]
    own = entry.axis_labels(slot.axis)
    for labels in filter(None, (own, *(entry.axis_labels(side.axis) for side in sides))):
        if len(labels) == entry.shape[slot.axis] and not wanted.isdisjoint(labels):
            return _as_key("", labels)
    numbers = entry.cells.row_numbers if slot.axis == 0 and not entry.table else ()
    if wanted and len(numbers) == len(wanted) and set(numbers) == wanted:
        if min(numbers) == 0 and max(numbers) == len(numbers) - 1 and tuple(numbers) != levels:
            raise _doubtful_index(entry.name, "the labels of its groups")
        return _as_key("", tuple(numbers))
    is_text = any(isinstance(label, str) for label in levels)
    by_values &= wanted != set(range(1, len(levels) + 1))  # which could be ranks, or anything
    columns = _other_columns(entry) if slot.axis == 0 else ()
    for column in sorted(columns, key=lambda column: column.name not in called):
        is_key = column.name in called and column.name != "id"
        may_be = wanted and (by_values or {*re.split(r"[ ._]", column.name)} & {*called})
        labels = _row_labels(column) if is_key or may_be else ()
        if labels and (is_key or (wanted & set(labels) if is_text else wanted <= set(labels))):
            return _as_key(column.name, labels)
    return _as_key("", own) if own else None


def common_columns(entries: Sequence[Entry]) -> list[str]:
    """The names that each of the entries' tables has, if there are several tables."""
    first, *others = {id(e.table): e.table for e in entries if e.table}.values() or [{}]
    return [name for name in first if others and all(name in table for table in others)]


def refuse_missed_key(binding: Binding, slot: Slot, levels: Labels, of: str) -> None:
    """Refuses an axis that has the `levels` of the dimension `of`, but not as a usable key.

    They may be repeated, in another case, or numbers in a column with another name.
    """
    entry = binding.entries[slot.variable]
    found = {"its index": entry.cells.labels_along(slot.axis)}
    are_words = any(isinstance(label, str) for label in levels)
    used = {each.name for each in (*binding.entries.values(), *binding.keys.values())}
    for at, column in enumerate((entry.table or {}).values() if slot.axis == 0 else ()):
        # A few numbers can be 2, 1, 3 by chance, so they count only in the first column.
        if column.name not in used and (are_words or len(levels) > 3 or at == 0):
            found[f"the column {column.name}"] = _values(column)
    texts = {where: _casefolded(own) for where, own in found.items() if own}
    wanted = _casefolded(levels if texts else ())
    for where, own in texts.items() if wanted not in texts.values() else ():
        mostly_shared = are_words and 2 * len({*own} & {*wanted}) > len({*own})
        if mostly_shared or _is_shuffle(own, wanted):
            cure = f"make its labels {listed(levels)}, each once" if are_words else f"call it {of}"
            raise DataError(
                f"{entry.name} would be matched to {of} by position, but {where} seems to say "
                f"which is which: {listed(found[where])}.\nIf it does, {cure}. If not, drop it."
            )


def _casefolded(labels: Labels) -> list[str]:
    return [str(label).casefold() for label in labels]


def refuse_shuffled(entries: Sequence[Entry]) -> None:
    """Refuses entries that would be matched row by row, but list the same rows in other orders."""
    for first, second in pairwise(entry for entry in entries if entry.cells.row_numbers):
        if _is_shuffle(first.cells.row_numbers, second.cells.row_numbers):
            raise _doubtful_index(second.name, f"the index of {first.name}")
    for first, second in pairwise({id(e.table): e for e in entries if e.table}.values()):
        names = set(filter(_names_rows, (*_other_columns(first), *_other_columns(second))))
        for ours, theirs in product(_other_columns(first), _other_columns(second)):
            are_ids = ours.name == theirs.name or {ours, theirs} <= names
            if are_ids and _is_shuffle(_values(ours), _values(theirs)):
                raise DataError(
                    f"{first.name} and {second.name} would be matched row by row, but their tables "
                    f"list {listed(dict.fromkeys([ours.name, theirs.name]))} in different orders."
                    "\nJoin the two tables into one, or sort them alike."
                )


def _is_shuffle(first: Sequence[object], second: Sequence[object]) -> bool:
    if len(first) != len(second) or first == second:
        return False
    return tuple(first) != tuple(second) and Counter(first) == Counter(second)


def _doubtful_index(name: str, other: str) -> DataError:
    return DataError(
        f"The index of {name} has the same values as {other}, in another order.\nTo match by "
        'them, name each index, as by .rename_axis("id"). To match by position, give .to_numpy().'
    )


def _as_key(name: str, labels: Labels) -> Entry:
    return Entry(name, RawCells(np.arange(len(labels)), list(labels), categorical=True))


def _other_columns(entry: Entry) -> list[Entry]:
    return [column for column in (entry.table or {}).values() if column.name != entry.name]


def _values(column: Entry) -> Labels:
    """A column's label in each row, or none if it cannot be read or has a gap."""
    with suppress(DataError):
        levels, codes = column.levels(), column.codes()
        if codes.ndim == 1 and not np.isnan(codes).any():
            return tuple(levels[code - 1] for code in codes.astype(int).tolist())
    return ()


def _row_labels(column: Entry) -> Labels:
    """A column's labels, if every row has one of its own."""
    labels = _values(column)
    return labels if len(set(labels)) == len(labels) else ()


def _names_rows(column: Entry) -> bool:
    with suppress(DataError):
        return column.holds_labels and bool(_row_labels(column))
    return False
