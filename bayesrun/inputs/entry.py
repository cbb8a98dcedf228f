"""One named value from the user's data, and its cells as numbers or as labels.

A value is converted only when a model reads it, so that an unused column cannot cause an error.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from bayesrun.arrays import Array, element_name
from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Label
from bayesrun.inputs.readers.numerals import (
    BLANKS,
    Decimal,
    NotANumber,
    is_numeral,
    is_truth,
    to_numbers,
)

type Labels = tuple[Label, ...]

_AS_NUMBER = "Put a number there, or leave it blank or NA if it is missing."
_AS_GROUPS = "Recode {0} as numbers. Text can only index a variable, as in effect[{0}[i]]."


@dataclass(frozen=True)
class RawCells:
    """The cells of a value, before it is known whether the model wants numbers or labels.

    `array` holds numbers or, if there is `distinct`, positions in that list (-1 for missing), which
    may have repeats. `numbered` categories stand for the numbers 1, 2, ..., as in Stata and SPSS.

    `labels` has the row names, column names and so on, and `axis_names` what pandas or xarray call
    the axes. `row_numbers` are the values of a pandas index that may or may not be meant as labels.
    """

    array: Array
    distinct: list[Any] | None = None
    categorical: bool = False
    labels: tuple[Labels | None, ...] = ()
    numbered: bool = False
    row_numbers: Sequence[int] = ()
    axis_names: tuple[Any, ...] = ()

    def labels_along(self, axis: int) -> Labels:
        return self.labels[axis] or () if axis < len(self.labels) else ()

    def transposed(self, order: Sequence[int]) -> "RawCells":
        labels = tuple(map(self.labels_along, order))
        return replace(self, array=self.array.transpose(order), labels=labels, row_numbers=())


@dataclass(frozen=True, eq=False)
class Entry:
    """A value as the user gave it, from the file `source` if any. A column knows its whole `table`.

    `reader` turns `raw` into cells, where that is more than a scalar, a list or an array. A `raw`
    that is a DataError is raised if the value is read: so it is for a name that several tables
    have, whose columns are then its `twins`.

    `doubt` is the place of the list that it came in, if that list may hold starting values. An
    entry that `is_start` stands for a list of them that was set aside.
    """

    name: str
    raw: Any
    source: str = ""
    decimal: Decimal = "."
    table: "Mapping[str, Entry] | None" = field(default=None, repr=False)
    twins: "tuple[Entry, ...]" = ()
    reader: Callable[[Any, str], RawCells] | None = None
    doubt: str = ""
    is_start: bool = False

    @cached_property
    def cells(self) -> RawCells:
        if isinstance(self.raw, RawCells):
            return self.raw
        if isinstance(self.raw, DataError):
            raise self.raw
        return (self.reader or plain_cells)(self.raw, self.name)

    @property
    def is_frame(self) -> bool:
        """Whether it is a whole R data frame, whose `raw` has an entry for each column."""
        return isinstance(self.raw, dict) and isinstance(next(iter(self.raw.values()), 0), Entry)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.array.shape

    def axis_labels(self, axis: int) -> Labels | None:
        """The labels along an axis, if it has any and none is repeated."""
        labels = self.cells.labels_along(axis)
        return labels if labels and len(set(labels)) == len(labels) else None

    @property
    def holds_labels(self) -> bool:
        """Whether it is categorical or text, rather than numbers with a stray word among them."""
        cells = self.cells
        if cells.distinct is None or cells.categorical:
            return cells.categorical
        numeral = np.array([is_numeral(v) or is_truth(v) for v in cells.distinct], dtype=bool)
        blank = np.array([v in BLANKS for v in cells.distinct], dtype=bool)
        present = cells.array[cells.array >= 0]
        return bool(numeral[present].sum() < (~numeral & ~blank)[present].sum())

    def numbers(self, *, finite: bool = True) -> Array:
        """Floats, with NaN for missing. Anything else is an error that names its cell."""
        cells = self.cells
        if cells.distinct is None:
            numbers = cells.array.astype(float)
        elif cells.numbered:
            numbers = np.where(cells.array < 0, np.nan, cells.array + 1)
        else:
            try:
                distinct = to_numbers(cells.distinct, self.decimal)
            except NotANumber as fault:
                raise self._not_a_number(cells.distinct[fault.position], fault) from None
            numbers = np.asarray(np.append(distinct, np.nan)[cells.array])
        if finite and (infinite := np.isinf(numbers)).any():
            raise DataError(f"{self.cell_name(infinite)} is infinite.\n{_AS_NUMBER}")
        return numbers

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numbers(), dtype)

    @cached_property
    def _labelled(self) -> tuple[Array, list[Label | None]]:
        """Each cell's position in a list of labels, in which None stands for missing."""
        cells = self.cells
        if cells.distinct is None:
            distinct, positions = np.unique(cells.array, return_inverse=True)
            labels = [None if value != value else as_label(value) for value in distinct.tolist()]
            return positions.reshape(self.shape), labels
        blanks = frozenset() if cells.categorical else BLANKS
        return cells.array, [None if v in blanks else as_label(v) for v in cells.distinct]

    def levels(self) -> Labels:
        """The distinct values, in category order or else in natural order."""
        return self._levels

    @cached_property
    def _levels(self) -> Labels:
        labels = dict.fromkeys(label for label in self._labelled[1] if label is not None)
        return tuple(labels) if self.cells.categorical else natural_order(labels)

    def codes(self, levels: Labels | None = None) -> Array:
        """Each cell's place in `levels`, or in its own, from 1. NaN if it has none."""
        positions, labels = self._labelled
        levels = self.levels() if levels is None else levels
        code_of: dict[Label | None, float] = {label: at + 1 for at, label in enumerate(levels)}
        codes = np.array([*(code_of.get(label, np.nan) for label in labels), np.nan])
        return np.asarray(codes[positions])

    def cell_name(self, where: Array) -> str:
        """`y[3] in trials.csv`, for the first cell at which the mask is true."""
        name = element_name(self.name, self.shape, int(np.argmax(where)))
        return f"{name} in {self.source}" if self.source else name

    def _not_a_number(self, value: Any, fault: NotANumber) -> DataError:
        where = self.cells.array == fault.position
        cell = self.cell_name(where) if where.any() else f"A category of {self.name}"
        shown = repr(str(value)[:60])
        if fault.ambiguous:
            return DataError(
                f"{cell} is {shown}, which is ambiguous: its mark may be a decimal point or a "
                "thousands separator.\nSave the numbers without thousands separators and with one "
                "kind of decimal mark: as xlsx, or as a comma-separated file with decimal points."
            )
        if hasattr(value, "isoformat") or isinstance(value, timedelta):
            cure = "Turn dates and times into numbers, such as the days since the start."
        else:
            cure = _AS_GROUPS.format(self.name) if self.holds_labels else _AS_NUMBER
        return DataError(f"{cell} is {shown}, where a number is needed.\n{cure}")


def as_table(columns: Iterable[Entry]) -> dict[str, Entry]:
    """The entries by name, as the columns of one table."""
    table: dict[str, Entry] = {}
    table |= {column.name: replace(column, table=table) for column in columns}
    return dict(table)


def given_twice(first: Entry, second: Entry, problem: str) -> Entry:
    """The entry for a name that two sources have."""
    twins = (*(first.twins or [first]), *(second.twins or [second]))
    are_columns = all(twin.table for twin in twins)
    return Entry(first.name, DataError(problem), twins=twins if are_columns else ())


def library_of(value: Any) -> str:
    """The library of tables that a value's class comes from or inherits from, or else ""."""
    homes = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((home for home in homes if home in ("pandas", "polars", "pyarrow", "xarray")), "")


def headers_for(name: str, headers: Collection[str]) -> list[str]:
    """What a model's name may be called in the data: itself, or `Marriage SE` for `Marriage.SE`."""
    if name in headers:
        return [name]
    illegal = (header for header in headers if not re.fullmatch(r"[A-Za-z][\w.]*", header))
    return [header for header in illegal if words_of(header) == words_of(name)]


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def as_label(value: Any) -> Label:
    """A label that is the same whether it came as 7, 7.0 or "7". The text "007" stays text."""
    if type(value) is str and value.isascii() and value.isalnum() and not value.isdigit():
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    if re.fullmatch(r"-?(0|[1-9]\d{0,30})(\.0)?", text):
        return int(text.removesuffix(".0"))
    return float(text) if re.fullmatch(r"-?(0|[1-9]\d{0,6})\.\d{0,7}[1-9]", text) else text


def natural_order(labels: Iterable[Label]) -> Labels:
    """Numbers by value, then text with S2 before S10."""

    def key(label: Label) -> tuple[Any, ...]:
        if not isinstance(label, str):
            return (0, label)
        parts = re.split(r"(\d{1,30})", label.casefold())
        return (1, [int(part) if at % 2 else part for at, part in enumerate(parts)], label)

    return tuple(sorted(labels, key=key))


def plain_cells(value: Any, name: str) -> RawCells:
    """The cells of a scalar, a nested list or a NumPy array."""
    if isinstance(value, Mapping | set | frozenset):
        raise DataError(
            f"{name} is a {type(value).__name__}, whose values have no order.\nGive it as a list."
        )
    if callable(value) or isinstance(value, Iterator | ValuesView):
        cure = "Call it, with ()." if callable(value) else "Give it as a list."
        raise DataError(f"{name} is a {type(value).__name__}, and not its values.\n{cure}")
    if hasattr(value, "toarray"):  # a SciPy sparse matrix
        value = value.toarray()
    try:
        starts_with_text = isinstance(value, list | tuple) and value and isinstance(value[0], str)
        array = np.asarray(value, dtype=object if starts_with_text else None)
    except ValueError:
        raise _ragged(name) from None
    missing = np.ma.getmaskarray(value) if hasattr(value, "mask") else None
    if array.dtype.kind in "biuf":
        return RawCells(array if missing is None else np.where(missing, np.nan, array))
    if array.dtype.kind in "mM":  # finer units would turn into whole numbers
        array = array.astype(f"{array.dtype.kind}8[us]")
    elif array.dtype.kind == "S":
        array = array.astype(str)
    array = array.astype(object)
    if missing is not None:
        array[missing] = None
    values = array.ravel().tolist()
    if set(map(type, values)) == {str} and len(set(values[:200])) == 200:  # few repeats to save
        return RawCells(np.arange(array.size).reshape(array.shape), list(map(str.strip, values)))
    try:
        distinct = [each for each in dict.fromkeys(values) if not _is_missing(each)]
    except TypeError:
        raise _ragged(name) from None
    position_of = {each: at for at, each in enumerate(distinct)}
    positions = np.array([position_of.get(each, -1) for each in values], dtype=np.intp)
    distinct = [each.strip() if isinstance(each, str) else each for each in distinct]
    return RawCells(positions.reshape(array.shape), distinct)


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _ragged(name: str) -> DataError:
    return DataError(
        f"{name} is not a rectangular array: its rows differ in length or in kind.\n"
        "Pad the short rows with None (null in JSON), or give one long column of values and a "
        "column of ids that says which row each belongs to."
    )
