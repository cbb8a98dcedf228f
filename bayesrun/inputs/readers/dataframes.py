"""pandas, Polars and Arrow objects as entries."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesrun.errors import DataError
from bayesrun.inputs.entry import Entry, Labels, RawCells, as_label, library_of, plain_cells
from bayesrun.inputs.readers.binary import read_as
from bayesrun.inputs.readers.numerals import BLANKS
from bayesrun.inputs.readers.sheet import row_name_column, table_entries


def as_pandas(value: Any) -> Any:
    """A Polars or Arrow table, column or scalar as its pandas counterpart."""
    if library_of(value) == "pandas":
        return value
    if hasattr(value, "collect"):
        value = value.collect()
    return value.to_pandas() if hasattr(value, "to_pandas") else value.as_py()


def column_entries(table: Any, source: str = "") -> dict[str, Entry]:
    """An entry for each column, and for each named level of the index.

    An index of text also labels the rows of every column.
    """
    frame = as_pandas(table)
    if isinstance(frame, pd.Series) and frame.name is not None:
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise DataError("The data are values with no name.\nName them, as in {'y': values}.")
    columns = [
        (name, frame.index.get_level_values(level).array)
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns += [(name, column.array) for name, column in frame.items()]
    rows = _labels(frame.index) if frame.index.inferred_type in ("string", "categorical") else None
    reader = partial(_table_column, rows, _row_numbers(frame.index), tuple(frame.index.names))
    header = [_header(name) for name, _ in columns]
    return table_entries(header, [column for _, column in columns], source, reader=reader)


def _table_column(
    rows: Labels | None, numbers: Sequence[int], names: tuple[Any, ...], column: Any, name: str
) -> RawCells:
    cells = _column_cells(pd.Series(column), name)
    return replace(cells, labels=(rows,), row_numbers=numbers, axis_names=names)


def _header(header: Any) -> str:
    parts = header if isinstance(header, tuple) else (header,)
    return "_".join(text for part in parts if (text := str(part).strip()))


def cells_of(value: Any, name: str) -> RawCells:
    """The cells of a Series, a frame or an xarray DataArray, with the labels of its axes."""
    if library_of(value) == "xarray":
        indexes = (value.indexes.get(dim) for dim in value.dims)
        labels = tuple(None if index is None else _labels(index) for index in indexes)
        return replace(plain_cells(value.to_numpy(), name), labels=labels, axis_names=value.dims)
    value = as_pandas(value)
    if isinstance(value, pd.DataFrame):
        return _matrix_cells(value, name)
    if pd.api.types.is_scalar(value):
        return plain_cells(value, name)
    column = pd.Series(value)
    return _indexed(_column_cells(column, name), column.index)


def _indexed(cells: RawCells, *axes: pd.Index) -> RawCells:
    """The cells with the labels and names of their axes, or else pandas' own row numbers."""
    labels, names = tuple(map(_labels, axes)), tuple(axis.name for axis in axes)
    numbers = () if labels[0] else _row_numbers(axes[0])
    return replace(cells, labels=labels, row_numbers=numbers, axis_names=names)


def _row_numbers(index: pd.Index) -> Sequence[int]:
    """The values of an unnamed index of whole numbers or dates, if none is repeated."""
    if isinstance(index, pd.RangeIndex):
        return range(index.start, index.stop, index.step)
    is_plain = index.dtype.kind in "iuM" and index.name is None and index.is_unique
    return index.astype("int64").tolist() if is_plain else ()


def _column_cells(column: pd.Series, name: str) -> RawCells:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return RawCells(
            column.cat.codes.to_numpy(), column.cat.categories.tolist(), categorical=True
        )
    if column.dtype.kind in "biuf":
        return RawCells(
            column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        )
    if column.dtype == object:
        return plain_cells(column.tolist(), name)
    positions, distinct = column.factorize()
    return RawCells(positions, [v.strip() if isinstance(v, str) else v for v in distinct.tolist()])


def _matrix_cells(frame: pd.DataFrame, name: str) -> RawCells:
    """A frame as one matrix, without any column that names its rows."""
    if frame.shape[1] > 1 and _labels(frame.index) is None:
        possible = [at for at, kind in enumerate(frame.dtypes) if not at or kind.kind not in "biuf"]
        columns = [
            Entry(str(frame.columns[at]), frame.iloc[:, at], reader=cells_of) for at in possible
        ]
        if (found := row_name_column(columns, name)) is not None:
            rows = pd.Index(frame.iloc[:, possible[found]], name=columns[found].name)
            frame = frame.iloc[:, np.arange(frame.shape[1]) != possible[found]].set_axis(rows)
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        cells = RawCells(frame.to_numpy(float, na_value=np.nan))
    else:
        cells = plain_cells(frame.to_numpy(object), name)
    return _indexed(cells, frame.index, frame.columns)


def _labels(index: pd.Index) -> Labels | None:
    """An index's labels. Whole numbers with no name are only pandas' own row numbers."""
    if index.dtype.kind in "iu" and index.name is None:
        return None
    if isinstance(index, pd.MultiIndex):
        return tuple(map(_header, index))
    return tuple(map(as_label, index.tolist()))


def read_parquet(content: bytes, source: str) -> dict[str, Entry]:
    with read_as("Parquet", source):
        return column_entries(pd.read_parquet(io.BytesIO(content)), source)


def as_frame(entries: Mapping[str, Entry], source: str) -> pd.DataFrame:
    """Entries as the columns of a DataFrame. A single value is repeated in every row."""
    kept = [entry for entry in entries.values() if not isinstance(entry.raw, DataError | dict)]
    columns = {}
    for entry in kept:
        if entry.table and len(entry.shape) > 1:  # back to the columns r[,1], r[,2]
            for at in np.ndindex(entry.shape[1:]):
                header = f"{entry.name}[,{','.join(str(i + 1) for i in at)}]"
                columns[header] = _typed(entry)[:, *at]
        else:
            columns[entry.name] = _typed(entry)
    rows = next((e.axis_labels(0) for e in kept if isinstance(e.raw, RawCells)), None)
    try:
        return pd.DataFrame(columns, index=rows and list(rows))
    except ValueError:
        raise DataError(
            f"{source} is not one table.\nIts entries must all be columns of one length."
        ) from None


def _typed(entry: Entry) -> Any:
    """Numbers where nothing is lost by it. Ids such as 007 stay text, as do doubtful numbers."""
    if library_of(entry.raw) == "pandas":
        return entry.raw
    cells = entry.cells
    if cells.distinct is None:
        return cells.array[()]
    if cells.numbered:
        return entry.numbers()
    if cells.categorical:
        return pd.Categorical.from_codes(cells.array, cells.distinct)
    texts = np.array([None if v in BLANKS else v for v in (*cells.distinct, "")], dtype=object)
    if any(isinstance(v, str) and re.fullmatch(r"0\d+|\d{16,}", v) for v in texts):
        return texts[cells.array]
    try:
        numbers = entry.numbers(finite=False)
    except DataError as fault:
        if "ambiguous" in str(fault) and entry.decimal != ".":
            raise  # a frame cannot carry the file's doubt about its decimal mark
        return texts[cells.array]
    is_whole = np.all((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53))
    return (numbers.astype(int) if is_whole else numbers)[()]
