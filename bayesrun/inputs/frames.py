"""pandas, Polars and Arrow objects as entries."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesrun.errors import DataError
from bayesrun.inputs.entry import Cells, Entry, Labels, as_label, library_of, plain_cells
from bayesrun.inputs.numerals import Decimal


def as_pandas(value: Any) -> Any:
    if library_of(value) == "pandas":
        return value
    if hasattr(value, "collect"):
        value = value.collect()
    return value.to_pandas() if hasattr(value, "to_pandas") else value.as_py()


def column_entries(table: Any, source: str = "", decimal: Decimal = ".") -> dict[str, Entry]:
    """An entry for each column, and for each named level of the index."""
    frame = as_pandas(table)
    if isinstance(frame, pd.Series) and frame.name is not None:
        frame = frame.to_frame()
    if not isinstance(frame, pd.DataFrame):
        raise DataError("The data are values with no name.\nName them, as in {'y': values}.")
    columns = [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns += [(name, column.array) for name, column in frame.items()]
    entries: dict[str, Entry] = {}
    identity = object()
    for header, column in columns:
        name = _header(header)
        if name in entries:
            where = source or "The table"
            column = DataError(f"{where} has two columns called {name}.\nRename one of them.")
        entries[name] = Entry(name, column, source, decimal, identity)
    return entries


def _header(header: Any) -> str:
    parts = header if isinstance(header, tuple) else (header,)
    return "_".join(text for part in parts if (text := str(part).strip()))


def cells_of(value: Any, name: str) -> Cells:
    value = as_pandas(value)
    if isinstance(value, pd.DataFrame):
        return _matrix_cells(value, name)
    if pd.api.types.is_scalar(value):
        return plain_cells(value, name)
    column = pd.Series(value)
    return replace(_column_cells(column, name), labels=(_labels(column.index),))


def _column_cells(column: pd.Series, name: str) -> Cells:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Cells(column.cat.codes.to_numpy(), column.cat.categories.tolist(), categorical=True)
    if column.dtype.kind in "biuf":
        return Cells(
            column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        )
    if column.dtype == object:
        return plain_cells(column.tolist(), name)
    positions, distinct = column.factorize()
    return Cells(
        positions,
        (
            distinct.str.strip()
            if distinct.dtype.kind in "OU" and hasattr(distinct, "str")
            else distinct
        ).tolist(),
    )


def _matrix_cells(frame: pd.DataFrame, name: str) -> Cells:
    """A frame as one matrix. A first column of distinct text beside numbers names the rows."""
    if frame.shape[1] > 1 and _labels(frame.index) is None and _names_rows(frame):
        frame = frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0], name="row"))
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        cells = Cells(frame.to_numpy(float, na_value=np.nan))
    else:
        cells = plain_cells(frame.to_numpy(object), name)
    return replace(cells, labels=(_labels(frame.index), _labels(frame.columns)))


def _names_rows(frame: pd.DataFrame) -> bool:
    first, second = (Entry("", frame.iloc[:, at]) for at in (0, 1))
    return first.holds_labels and not second.holds_labels


def _labels(index: pd.Index) -> Labels | None:
    """An index's labels. Whole numbers with no name are only pandas' own row numbers."""
    if index.dtype.kind in "iu" and index.name is None:
        return None
    if isinstance(index, pd.MultiIndex):
        return tuple(map(_header, index))
    return tuple(map(as_label, index.tolist()))
