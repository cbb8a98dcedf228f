"""Long records: which columns of a table say where each row belongs in an array.

site  visit  y                 y[1,] = 1, 0      for the site A
A     1      1       becomes   y[2,] = NA, 1     for the site B
A     2      0
B     2      1
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.binding import Binding
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.labels import is_constant_within, listed
from bayesrun.inputs.schema import Slot

MOST_CHOICES = 5000  # ways to match columns to axes that are worth weighing
_TIMES = ["time", "year", "season", "period", "month", "week", "day", "wave", "occasion"]


def find_record_keys(binding: Binding) -> None:
    """Fills `binding.keys` for each column that stands for an array, highest ranks first.

    Other columns of its table, such as a covariate of the sites, then use the same keys.
    """
    schema = binding.schema
    columns = [name for name, entry in binding.entries.items() if len(entry.shape) == 1]
    for name in sorted(columns, key=lambda name: -schema.ranks.get(name, 0)):
        entry, slots = binding.entries[name], schema.slots(name)
        called = [_called(binding, slot) for slot in slots]
        if not slots or not (slots[1:] or called[0]):
            continue
        with binding.reading(name):
            beside = _columns_beside(entry, binding)
            if len(slots) > 1:
                keys = _search(binding, name, beside, called)
            else:
                keys = [column for column in beside if column.name in called[0]][:1]
                keys = [key for key in keys if len(key.levels()) < entry.shape[0]]
            binding.keys |= dict(zip(slots, keys, strict=False))


def _called(binding: Binding, slot: Slot) -> list[str]:
    """The names of the columns that have labelled this axis: here, in the fit or in the class."""
    schema = binding.schema
    group = schema.shared.of(slot)
    names = [key.name for other, key in binding.keys.items() if other in group]
    names += [dimension.name for dimension in schema.dimensions_along(slot) if dimension.labels]
    fitted = binding.fitted.axes.get(slot.variable, ())[slot.axis :][:1]
    return names + [axis.name for axis in fitted if axis.labels and axis.name not in schema.inputs]


def _columns_beside(entry: Entry, binding: Binding) -> list[Entry]:
    """The columns of its table or, for a value in a mapping, the others of its length."""
    found = []
    for other in (entry.table or binding.data).values():
        with suppress(DataError):
            if other.table is entry.table and other.shape == entry.shape:
                found.append(other)
    return found


def _search(
    binding: Binding, name: str, beside: list[Entry], called: list[list[str]]
) -> list[Entry]:
    """The key column of each axis, or none if the table does not look like long records."""
    schema = binding.schema
    options = _options(binding, name, beside, called)
    if math.prod(map(len, options)) > MOST_CHOICES:
        raise _unclear(binding, name, options)
    choices = [list(keys) for keys in product(*options) if len(set(keys)) == len(keys)]
    if not choices:
        return []
    keys = _best(binding, name, choices) if choices[1:] else choices[0]
    for key in keys:
        if (missing := np.isnan(key.codes())).any():
            raise DataError(f"{key.cell_name(missing)} is missing.\nEvery row of {name} needs one.")
    is_first = not any(key.table is keys[0].table for key in binding.keys.values())
    if is_first and schema.inputs[name].kind == "observed" and not _identify(keys):
        raise DataError(
            f"Several rows of {name} have the same {' and '.join(key.name for key in keys)}.\n"
            "Remove the repeats, or give the array another axis for them."
        )
    names = ", ".join(key.name for key in keys)
    binding.notes.append(f"{name}[{names}] was filled from the rows with those labels.")
    return keys


def _options(
    binding: Binding, name: str, beside: list[Entry], called: list[list[str]]
) -> list[list[Entry]]:
    """For each axis, the columns that are named after it or else, in BUGS, the spare ids."""
    schema, entry = binding.schema, binding.entries[name]
    arrays = {each.name for n, each in binding.entries.items() if schema.ranks.get(n, 0) > 1}
    free = [column for column in beside if column.name not in arrays]
    options = []
    for slot, own in zip(schema.slots(name), called, strict=True):
        tiers = [[word] for word in (*own, *_words(binding, slot))]
        tiers += [_TIMES] if schema.counters.get(slot) == "t" else []
        matches = ([c for c in free if any(_names(w, c.name) for w in words)] for words in tiers)
        options.append(next(filter(None, matches), []))
        free = [column for column in free if [column] != options[-1]]
    if all(options) or schema.language != "BUGS" or entry.shape == (1,):
        return options
    used = {each.name for each in binding.entries.values()}
    spare = [column for column in free if column.name not in used and _is_id(column)]
    return [own or spare for own in options]


def _best(binding: Binding, name: str, choices: list[list[Entry]]) -> list[Entry]:
    """The one choice of keys that the data speak for. The order of the columns is no evidence.

    It must tell the rows apart, and leave not many more gaps than any other that does.
    """
    entry, slots = binding.entries[name], binding.schema.slots(name)
    cells = {frozenset(keys): math.prod(len(key.levels()) for key in keys) for keys in choices}
    viable = {keys: n for keys, n in cells.items() if n >= entry.shape[0] and _identify([*keys])}
    most = 2 * min(viable.values(), default=0)
    agreement = cache(partial(_agreement, binding))
    initials = [{w[0].lower() for w in _words(binding, s) if w not in "ijk"} for s in slots]
    evidence = {
        tuple(keys): (
            sum(map(agreement, slots, keys)),
            tuple(key.name for key in keys) == entry.cells.axis_names,
            all(key.name[0].lower() in own for key, own in zip(keys, initials, strict=True)),
        )
        for keys in choices
        if viable.get(frozenset(keys), math.inf) <= most
    }
    strongest = max(evidence.values(), default=None)
    best = [keys for keys, own in evidence.items() if own == strongest]
    if not best or not all(all(map(_is_recoding, keys, best[0])) for keys in best[1:]):
        raise _unclear(binding, name, best or choices)
    return list(best[0])


def _unclear(binding: Binding, name: str, choices: Sequence[Sequence[Entry]]) -> DataError:
    schema = binding.schema
    columns = listed(dict.fromkeys(key.name for keys in choices for key in keys))
    counters = [schema.counters.get(slot, "") for slot in schema.slots(name)]
    return DataError(
        f"{name}[{', '.join(counters)}] is given as one column, and it is not clear which of "
        f"{columns} goes with which subscript.\nLong records need a column for each subscript, "
        "and one row for each cell. Name those columns after the loops' counters or sizes (site "
        "for n.sites), or rename the counters after the columns."
    )


def _agreement(binding: Binding, slot: Slot, key: Entry) -> int:
    """Points for a column as the key of an axis, from the sizes and other arrays along it."""
    score, count = 0, len(key.levels())
    for dimension in binding.schema.dimensions_along(slot):
        if size := binding.entries.get(dimension.size_name):
            score += int((size.numbers() >= count).all()) + int((size.numbers() == count).all())
    for name, axis in binding.given_along(slot):
        entry = binding.entries[name]
        if entry.shape != key.shape or entry.table is not key.table:
            has_labels = not set(key.levels()).isdisjoint(entry.axis_labels(axis) or ())
            score += 3 * (has_labels or (axis == 0 and key.name in (entry.table or ())))
            score += axis < len(entry.shape) and entry.shape[axis] == count
        elif binding.schema.ranks[name] == 1:
            score += 2 * is_constant_within(entry, key)
    return score


def _words(binding: Binding, slot: Slot) -> Iterator[str]:
    """What the model calls an axis: its ids, dimensions, sizes without their n, and counter."""
    schema = binding.schema
    for id_, node in schema.ids.items():
        if node in schema.shared.of(slot) and id_.name in binding.entries:
            yield binding.entries[id_.name].name
    for dimension in schema.dimensions_along(slot):
        yield dimension.name
        yield from re.findall(r"(?i)^n(?:um|r|o)?[._](\w+)", dimension.name)
        yield from re.findall(r"(?i)^n(\w{2,})", dimension.name)
    if counter := schema.counters.get(slot):
        yield counter


def _names(word: str, column: str) -> bool:
    """Whether a column is named after a word, but for case, a plural or a final `id`."""
    word, column = (
        re.sub(r"(?<=\w)[ ._]?id$|[ ._]|(?<=\w)s$", "", x.lower()) for x in (word, column)
    )
    return word == column or (len(word) == 3 and column.startswith(word))  # as ind for individual


def _is_id(column: Entry) -> bool:
    """Whether it is complete, and holds words or whole numbers that repeat but vary."""
    levels = column.levels()
    is_whole = not any(isinstance(label, float) for label in levels)
    return is_whole and 1 < len(levels) < column.shape[0] and not np.isnan(column.codes()).any()


def _identify(keys: Sequence[Entry]) -> bool:
    """Whether no two rows agree in all these columns."""
    return _combinations(keys) == keys[0].shape[0]


def _combinations(columns: Sequence[Entry]) -> int:
    """The number of distinct rows of these columns."""
    joint = np.zeros(columns[0].shape, int)
    for codes in (np.nan_to_num(column.codes()) for column in columns):
        joint = np.unique(joint * (len(joint) + 1) + codes.astype(int), return_inverse=True)[1]
    return int(joint.max(initial=-1)) + 1


def _is_recoding(first: Entry, second: Entry) -> bool:
    """Whether two columns group the rows alike, as a site's name and its number do."""
    return _combinations([first]) == _combinations([second]) == _combinations([first, second])
