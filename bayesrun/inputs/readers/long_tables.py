"""A fast reader, by Arrow, for long delimited files that hold only a header and rows of data.

It gives what `Sheet` would give, and stands aside wherever the two could differ.
"""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.inputs.entry import Entry, RawCells, as_table
from bayesrun.inputs.readers.delimited import split_text
from bayesrun.inputs.readers.numerals import BLANKS, is_numeral
from bayesrun.inputs.readers.sheet import SAMPLE, TOTAL

LEAST_ROWS = 50_000  # below this, importing Arrow costs more than it saves


def long_table(text: str, source: str) -> dict[str, Entry] | None:
    """The columns of a header and rows of data, or None if the text may hold anything else."""
    text = text.rstrip("\n")
    rows = text.count("\n")
    if rows < LEAST_ROWS:
        return None
    lines = text.split("\n", 10 * SAMPLE)[:-1]
    try:
        top = split_text("\n".join(lines), source)
        entries = list(top.entries().values())
    except DataError:
        return None
    is_plain = (
        top.delimiter in (",", ";", "\t", "|")
        and len(entries) == len(top.rows[0]) > 1
        and all(isinstance(e.raw, tuple) and len(e.raw) == len(lines) - 1 for e in entries)
    )
    if not is_plain:
        return None
    columns = _columns(text, top.delimiter, [_is_measured(entry) for entry in entries])
    if not columns or len(columns[0].array) != rows or not _are_all_data(columns):
        return None
    return as_table(replace(e, raw=cells) for e, cells in zip(entries, columns, strict=True))


def _is_measured(entry: Entry) -> bool:
    """Whether a column starts with fractions that seldom repeat, and so holds no labels."""
    cells = [cell for cell in entry.raw[:SAMPLE] if cell not in BLANKS]
    fractions = {cell for cell in cells if "." in cell}
    return entry.decimal == "." and 2 * len(fractions) > SAMPLE and all(map(is_numeral, cells))


def _columns(text: str, delimiter: str, measured: Sequence[bool]) -> list[RawCells] | None:
    import pyarrow as pa
    from pyarrow import csv

    words = pa.dictionary(pa.int32(), pa.string())
    types = {str(at): pa.float64() if is_float else words for at, is_float in enumerate(measured)}
    try:
        table = csv.read_csv(
            io.BytesIO(text.encode()),
            csv.ReadOptions(use_threads=False, skip_rows=1, column_names=list(types)),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=types, null_values=list(BLANKS)),
        )
    except (pa.ArrowException, UnicodeError):
        return None
    return [
        RawCells(_numbers(column)) if is_float else _words(column)
        for column, is_float in zip(table.unify_dictionaries().columns, measured, strict=True)
    ]


def _numbers(column: Any) -> Array:
    """Arrow's own `to_numpy` imports pandas, which takes longer than reading the file."""
    array = column.combine_chunks()
    present, values = array.buffers()
    numbers = np.frombuffer(values, float, len(array))
    if present is None:
        return numbers
    bits = np.unpackbits(np.frombuffer(present, np.uint8), count=len(array), bitorder="little")
    return np.where(bits, numbers, np.nan)


def _words(column: Any) -> RawCells:
    positions = np.concatenate([np.from_dlpack(chunk.indices) for chunk in column.chunks])
    return RawCells(positions, [word.strip() for word in column.chunk(0).dictionary.to_pylist()])


def _are_all_data(columns: Sequence[RawCells]) -> bool:
    """No row is empty, a comment, a footnote or a total, and no quotation mark is out of place."""
    filled = np.sum([_filled(cells) for cells in columns], axis=0)
    last = [cells.distinct[cells.array[-1]] for cells in columns if cells.distinct]
    return not (
        not filled.all()
        or filled[-1] < 2
        or any(TOTAL.fullmatch(" ".join(word.split())) for word in last)
        or any(word.startswith("#") for word in columns[0].distinct or ())
        or any('"' in "".join(cells.distinct or ()) for cells in columns)
    )


def _filled(cells: RawCells) -> Array:
    if cells.distinct is None:
        return ~np.isnan(cells.array)
    return np.array(list(map(bool, cells.distinct)))[cells.array]
