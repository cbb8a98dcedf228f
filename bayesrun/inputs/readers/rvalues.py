"""R's values as cells, and the few R functions that data files use to build them.

A fault is a ValueError, to which the caller adds the file and the line.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.entry import Entry, Labels, RawCells, as_label, as_table, plain_cells
from bayesrun.inputs.readers.parts import FilePart, Purpose, are_equal, purpose_of

type RValue = RawCells | dict[str, RValue] | None
type Arguments = list[tuple[str | None, RValue]]

MOST_VALUES = 20_000_000
_OLD_NAMES = {
    ".Data": "data",
    ".Dim": "dim",
    ".Dimnames": "dimnames",
    ".Label": "levels",
    ".Names": "names",
}
ATTRIBUTES = {*_OLD_NAMES, *_OLD_NAMES.values(), "class", "row.names"} - {"data"}  # all that matter
_MICROSECONDS = {"Date": 86_400e6, "POSIXct": 1e6}  # in the unit that each class counts from 1970
_ONLY_DATA = "Give a vector, array, list or frame of numbers, text or factors."


class RFrame(dict[str, RValue]):
    """The columns of a data frame."""


def parts_of(
    name: str | None,
    members: dict[str, RValue],
    source: str,
    place: str,
    purpose: Purpose = "unknown",
) -> list[FilePart]:
    """A part for a list or frame, and one for each inside it. A named frame is also a matrix."""
    if name and purpose_of(name) != "unknown":
        purpose = purpose_of(name)
    elif isinstance(members, RFrame) and purpose == "unknown":
        purpose = "data"
    entries, inner = {}, []
    for key, member in members.items():
        if isinstance(member, dict):
            within: Purpose = "starts" if purpose == "starts" else "unknown"
            inner += parts_of(key, member, source, f"{place} ({key})", within)
        else:
            refusal = DataError(f"{key or source} is not data.\n{_ONLY_DATA}")
            entries[key] = Entry(key, member or refusal, source)
    entries = as_table(entries.values()) if isinstance(members, RFrame) else entries
    if name and isinstance(members, RFrame) and name not in entries and purpose != "starts":
        entries[name] = Entry(name, dict(entries), source)
    return [FilePart(entries, place, purpose), *inner] if entries else inner


@dataclass
class Budget:
    """How many more values ranges and repeats may make."""

    left: int = MOST_VALUES

    def spend(self, count: float) -> int:
        if not 0 <= count <= self.left:
            raise ValueError(f"ranges and repeats may make from 0 to {MOST_VALUES:,} values")
        self.left -= int(count)
        return int(count)


def structure(arguments: Arguments, by_row: bool | None) -> RValue:
    """A value with its attributes. A list of a class such as `lm` is not data, and gives None."""
    given = _matched([(_OLD_NAMES.get(n or "", n), v) for n, v in arguments], "data", others=True)
    value, classes = given["data"], set(_values(given.get("class")))
    if isinstance(value, dict):
        if "names" in given:
            value = _list(list(zip(_values(given["names"]), value.values(), strict=True)))
        if "data.frame" not in classes:
            return None if classes - {"list", "AsIs"} else value
        rows = tuple(map(as_label, _values(given.get("row.names"))))
        is_named = given.get("row.names") and _cells(given["row.names"]).distinct is not None
        is_named = is_named and any(isinstance(row, str) for row in rows)
        return RFrame(
            (name, replace(column, labels=(rows, *column.labels[1:])))
            if is_named and isinstance(column, RawCells) and column.array.shape[:1] == (len(rows),)
            else (name, column)
            for name, column in value.items()
        )
    cells = _cells(value)
    if "integer64" in classes:  # whose bits are stored as those of doubles
        return None
    for kind in classes & _MICROSECONDS.keys():
        cells = plain_cells((cells.array * _MICROSECONDS[kind]).astype("datetime64[us]"), "")
    if "levels" in given:
        levels = _values(given["levels"])
        codes = np.nan_to_num(cells.array, nan=0)
        if cells.distinct is not None or not np.isin(codes, np.arange(len(levels) + 1)).all():
            raise ValueError("a factor has a code with no level")
        cells = RawCells(codes.astype(int) - 1, levels, categorical=True)
    if "dim" in given:
        return _shaped(cells, _counts(given["dim"]), by_row, given.get("dimnames"))
    return (
        replace(cells, labels=(_labels(given["names"], cells.array.size),))
        if "names" in given
        else cells
    )


def _combine(arguments: Arguments, budget: Budget) -> RValue:
    parts = [_cells(value) for _, value in arguments if value is not None]
    if all(part.distinct is None for part in parts):
        cells = RawCells(np.concatenate([[], *(part.array.ravel("F") for part in parts)]))
    else:
        cells = plain_cells(np.array([v for part in parts for v in _values(part)], object), "")
    names = tuple(as_label(name) for name, _ in arguments if name)
    return replace(cells, labels=(names,)) if len(names) == cells.array.size else cells


def _list(arguments: Arguments, budget: Budget | None = None) -> dict[str, RValue]:
    members: dict[str, RValue] = {}
    for at, (name, value) in enumerate(arguments, 1):
        first = members.setdefault(name or f"[[{at}]]", value)
        if first is not value and not are_equal(first, value):
            raise ValueError(f"{name} is given twice")
    return members


def _matrix(arguments: Arguments, budget: Budget) -> RValue:
    given = _matched(arguments, "data", "nrow", "ncol", "byrow", "dimnames")
    cells = _cells(given["data"])
    rows, columns = (_counts(given[n])[0] if given.get(n) else None for n in ("nrow", "ncol"))
    rows = rows or cells.array.size // (columns or 1)
    shape = [rows, columns or cells.array.size // max(rows, 1)]
    by_row = any(_values(given.get("byrow")))
    return _shaped(_recycled(cells, shape, budget), shape, by_row, given.get("dimnames"))


def _array(arguments: Arguments, budget: Budget) -> RValue:
    given = _matched(arguments, "data", "dim", "dimnames")
    shape = _counts(given.get("dim"))
    cells = _recycled(_cells(given["data"]), shape, budget)
    return _shaped(cells, shape, False, given.get("dimnames"))


def _repeat(arguments: Arguments, budget: Budget) -> RValue:
    given = _matched(arguments, "x", "times", "each")
    if len(arguments) > 2 and arguments[2][0] is None:
        raise ValueError("name the arguments of rep() as times= and each=")
    cells = _cells(given["x"])
    times, each = (_counts(given[n]) if n in given else [1] for n in ("times", "each"))
    budget.spend(cells.array.size * each[0] * max(*times, 1))
    array = np.repeat(cells.array.ravel("F"), each[0])
    array = np.tile(array, times[0]) if len(times) == 1 else np.repeat(array, times)
    return replace(cells, array=array, labels=())


def _factor(arguments: Arguments, budget: Budget) -> RValue:
    given = _matched(arguments, "x", "levels", "labels")
    entry = Entry("", _cells(given["x"]))
    levels = tuple(map(as_label, _values(given.get("levels")))) or entry.levels()
    if len(labels := _values(given.get("labels")) or list(levels)) != len(levels):
        raise ValueError(f"this factor has {len(levels)} levels, but {len(labels)} labels")
    return RawCells(np.nan_to_num(entry.codes(levels)).astype(int) - 1, labels, True)


def _zeros(arguments: Arguments, budget: Budget) -> RawCells:
    return RawCells(np.zeros(budget.spend(_counts(_matched(arguments, "length")["length"])[0])))


def _as_numbers(arguments: Arguments, budget: Budget) -> RValue:
    cells = _cells(_matched(arguments, "x")["x"])
    if cells.categorical:
        return RawCells(np.where(cells.array < 0, np.nan, cells.array + 1))
    return replace(cells, array=cells.array.ravel("F"), labels=())


def _as_integers(arguments: Arguments, budget: Budget) -> RValue:
    cells = _cells(_as_numbers(arguments, budget))
    return cells if cells.distinct is not None else RawCells(np.trunc(cells.array))


FUNCTIONS: dict[str, Callable[[Arguments, Budget], RValue]] = {
    "c": _combine,
    "list": _list,
    "data.frame": lambda arguments, budget: RFrame(_list(arguments)),
    "matrix": _matrix,
    "array": _array,
    "rep": _repeat,
    "factor": _factor,
    "integer": _zeros,
    "numeric": _zeros,
    "logical": _zeros,
    "character": lambda arguments, budget: RawCells(
        _zeros(arguments, budget).array.astype(int), [""]
    ),
    "as.integer": _as_integers,
    "as.numeric": _as_numbers,
    "as.double": _as_numbers,
}


def _matched(arguments: Arguments, *names: str, others: bool = False) -> dict[str, RValue]:
    """R's matching of arguments: by name, then the rest by position. The first is required."""
    given = {name: value for name, value in arguments if name}
    unnamed = [value for name, value in arguments if not name]
    free = [name for name in names if name not in given]
    given |= dict(zip(free, unnamed, strict=False))
    if (
        names[0] not in given
        or len(unnamed) > len(free)
        or not (others or set(given) <= set(names))
    ):
        raise ValueError(f"the arguments here should be {', '.join(names)}")
    return given


def _cells(value: RValue) -> RawCells:
    if not isinstance(value, RawCells):
        raise ValueError("a list or NULL stands where a vector is needed")
    return value


def _values(value: RValue) -> list[Any]:
    if value is None:
        return []
    cells = _cells(value)
    flat = cells.array.ravel("F").tolist()
    return (
        flat if cells.distinct is None else [cells.distinct[at] if at >= 0 else None for at in flat]
    )


def _counts(value: RValue) -> list[int]:
    numbers = _values(value)
    if not numbers or not all(isinstance(n, float) and n >= 0 and n.is_integer() for n in numbers):
        raise ValueError("a size must be a whole number")
    return list(map(int, numbers))


def _labels(value: RValue, length: int) -> Labels | None:
    labels = tuple(map(as_label, _values(value)))
    return labels if len(labels) == length else None


def _recycled(cells: RawCells, shape: list[int], budget: Budget) -> RawCells:
    """One value repeated to fill the shape. Any other cells are left as they are."""
    if cells.array.size != 1:
        return cells
    return replace(cells, array=np.repeat(cells.array, budget.spend(math.prod(shape))))


def _shaped(cells: RawCells, shape: list[int], by_row: bool | None, dimnames: RValue) -> RawCells:
    """The cells as an array, filled by row or by column. `by_row` is None where that is unknown."""
    if len(shape) > 32 or math.prod(shape) != cells.array.size:
        raise ValueError(
            f"{cells.array.size} values do not fill the dimensions {tuple(shape[:32])}"
        )
    if by_row is None and sum(size > 1 for size in shape) > 1:
        raise ValueError(
            "this array could be filled by row (WinBUGS) or by column (R). For rows, start the "
            "file with list( and write structure(.Data = ...); for columns, write dim for .Dim"
        )
    names = dimnames.values() if isinstance(dimnames, dict) else ()
    array = cells.array.ravel("F").reshape(shape, order="C" if by_row else "F")
    return replace(cells, array=array, labels=tuple(map(_labels, names, shape)))
