"""Finding the table in the rows of a sheet: below any title, and above any footnote."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.entry import Entry, Labels, RawCells, as_label, as_table
from bayesrun.inputs.readers.numerals import BLANKS, Decimal, is_numeral, is_truth, mark_shown

type SheetRow = Sequence[Any]

SAMPLE = 200
TOTAL = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_ROW_NAMES = re.compile(
    r"|unnamed: 0|(.*[ ._])?id|row|subject|person|participant|individual|animal|site|plot", re.I
)
_COUNTERS = re.compile(rf"{_ROW_NAMES.pattern}|[ijnt]|no|obs|index|time|day|year|trial|group", re.I)
_BUGS_HEADER = re.compile(r"([\w.]+)\[((?:,\d{1,4})*)\]")


@dataclass(frozen=True)
class Sheet:
    """The rows of a file or a sheet, in which an empty cell is "".

    In `quoted` text every line starts with a quotation mark, as when R writes row names.
    """

    rows: list[SheetRow]
    source: str
    delimiter: str = ""
    quoted: bool = False

    @cached_property
    def decimal(self) -> Decimal:
        """The decimal mark of the numbers that are written as text, or "?" if it is in doubt."""
        cells = (cell for row in self.rows[: 10 * SAMPLE] for cell in row[:SAMPLE])
        texts = (cell.strip() for cell in cells if isinstance(cell, str))
        marks = {mark_shown(text) for text in texts if "," in text or "." in text} - {None}
        if marks == {","}:
            return ","
        return "?" if "," in marks or (self.delimiter == ";" and not marks) else "."

    def entries(self) -> dict[str, Entry]:
        """An entry for each column with a header."""
        header, columns = self._table()
        if all(_is_value(name) for name in header if name):
            raise DataError(
                f"{self.source} has no header: its first row is {', '.join(header[:6])}.\n"
                "Put the names of the columns in the first row, or read the file as one matrix, "
                f"as in --data k={self.source}."
            )
        header[0] = header[0] or f"row names of {self.source}"
        return table_entries(header, columns, self.source, self.decimal)

    def matrix(self, name: str) -> Entry:
        """The whole table as one array, with its header and row names as labels."""
        header, columns = self._table(needs_header=False)
        entries = [Entry(title, column) for title, column in zip(header, columns, strict=True)]
        at = row_name_column(entries, name) if len(columns) > 1 else None
        named = at is not None
        if at is not None:
            header.insert(0, header.pop(at))
            columns.insert(0, columns.pop(at))
        body = (_text(cell) for column in columns[named:] for cell in column)
        has_header = self._is_header(header, named, not columns[0] or any(map(str.isdigit, body)))
        if not has_header:
            columns = [(top, *column) for top, column in zip(header, columns, strict=True)]
        elif not columns[0]:
            raise DataError(f"{self.source} has no rows of data below its header.")
        cells = Entry(name, np.array(columns[named:], dtype=object).T).cells
        labels: tuple[Labels | None, ...] = (
            tuple(map(as_label, columns[0])) if named else None,
            tuple(map(as_label, header[named:])) if has_header else None,
        )
        if len(columns[named:]) == 1:
            cells, labels = replace(cells, array=cells.array[:, 0]), labels[:1]
        return Entry(name, replace(cells, labels=labels), self.source, self.decimal)

    def _is_header(self, top: list[str], named: bool, has_whole_numbers: bool) -> bool:
        """Whether a matrix's first row names its columns. Evenly rising numbers are in doubt."""
        names = top[named:]
        if not all(map(_is_value, names)) or (named and _ROW_NAMES.fullmatch(top[0])):
            return True
        numbers = [int(name) for name in names if re.fullmatch(r"\d{1,4}", name)]
        steps = {later - earlier for earlier, later in pairwise(numbers)}
        is_run = len(numbers) == len(names) and len(steps) == 1 and min(steps) > 0
        # Two rising numbers are chance, unless they are years or the only whole numbers there.
        if is_run and (len(names) > 2 or numbers[0] in range(1900, 2100) or not has_whole_numbers):
            raise DataError(
                f"The first row of {self.source} ({', '.join(top[:6])}) may be a header or data.\n"
                "Give the columns names that are not numbers, such as Q1, Q2, Q3."
            )
        return False

    def _table(self, needs_header: bool = True) -> tuple[list[str], list[SheetRow]]:
        """The header and the columns below it, without titles, comments, footnotes or blanks."""
        filled = [at for at, row in enumerate(self.rows) if any(map(_text, row))]
        if not filled:
            raise DataError(f"{self.source} is empty.")
        top = self._header_row(filled[:SAMPLE], needs_header)
        header = [_text(cell) for cell in self.rows[top]]
        header[0] = header[0].removeprefix("# ")
        below = [at for at in filled if at > top and not _is_comment(self.rows[at], len(header))]
        if sum(map(bool, header)) > 1:
            below = self._without_footnotes(below)
        elif below and header[0]:  # with one column, an empty row is a missing value
            below = [at for at in range(top + 1, below[-1] + 1) if not _is_comment(self.rows[at])]
        if not below and needs_header:
            raise DataError(f"{self.source} has no rows of data below its header.")
        header = (
            self._fitted(header, below, is_matrix=not needs_header) if self.delimiter else header
        )
        columns = zip_longest(header, *(self.rows[at] for at in below), fillvalue="")
        kept = [column for column in columns if any(map(_text, column))]
        return [column[0] for column in kept], [column[1:] for column in kept]

    def _header_row(self, sample: list[int], needs_header: bool) -> int:
        """The first row that has a heading for each well-filled column, row names aside."""
        used = {at: {i for i, cell in enumerate(self.rows[at]) if _text(cell)} for at in sample}
        width = max(map(max, used.values())) + 1
        usual = [i for i in range(width) if 2 * sum(i in row for row in used.values()) > len(used)]
        least = 2 if len(usual) > 1 or max(map(len, used.values())) > 1 else 1
        for at, following in zip_longest(sample, sample[1:]):
            row, below = self.rows[at], self.rows[following] if following else ()
            if not needs_header and all(map(_is_value, row)):
                return at
            covers = used[at] >= set(usual[1:]) or (
                used[at] >= set(usual[:-1]) and len(row) == len(below) - 1
            )
            is_wide = len(used[at]) >= least or (len(usual) == 2 and used[at] == {usual[1]})
            set_apart = following != at + 1 or _is_comment(row) or _text(row[0]).endswith(":")
            if covers and is_wide and not (set_apart and self._could_head(following)):
                return at
        return sample[0]

    def _could_head(self, at: int | None) -> bool:
        """Whether a row is all words, with numbers somewhere below it."""
        if at is None or any(_is_value(cell) for cell in self.rows[at] if _text(cell)):
            return False
        return any(is_numeral(cell) for row in self.rows[at : at + SAMPLE] for cell in row)

    def _without_footnotes(self, below: list[int]) -> list[int]:
        """The rows of data, without any notes at the end. A last row of totals is refused."""

        def words(at: int) -> list[str]:
            return [text for cell in self.rows[at] if (text := _text(cell))]

        end = len(below)
        while end > 1 and len(last := words(below[end - 1])) == 1 and not _is_value(last[0]):
            end -= 1
        # A lone word may also be the id of a row whose values are all missing.
        for start in range(end, len(below)):
            if below[start] > below[start - 1] + 1 or len(self.rows[below[start]]) == 1:
                below = below[:start]
                break
        if (
            len(below) > 2
            and TOTAL.fullmatch(label := words(below[-1])[0])
            and not any(label in self.rows[at] for at in below[:-1])
        ):
            raise DataError(
                f"Row {below[-1] + 1} of {self.source} is marked {label}, so it is a summary and "
                "not an observation.\nDelete that row, or relabel it if it is one."
            )
        return below

    def _fitted(self, header: list[str], below: list[int], is_matrix: bool) -> list[str]:
        """The header, with a blank above R's row names. Rows that could shift are refused."""
        rows, width = [self.rows[at] for at in below], len(header)
        if all(len(row) == width for row in rows):
            return header
        if all(len(row) == width + 1 for row in rows) and self._has_row_names(
            header, rows, is_matrix
        ):
            return ["", *header]
        numeric = (at for at in reversed(range(width)) if any(map(_is_number, _column(rows, at))))
        least, named = (
            next(numeric, 0) + 1,
            max((at + 1 for at, name in enumerate(header) if name), default=0),
        )
        for at, row in zip(below, rows, strict=True):
            # A short row may leave off columns of words, as its last number cannot belong to them.
            is_whole = (
                len(row) >= max(named, least)
                or not row
                or (len(row) >= least and _is_number(row[-1]))
            )
            if any(row[width:]) or not is_whole:
                raise wrong_width(self.source, at + 1, len(row), width)
        return header

    def _has_row_names(self, header: list[str], rows: list[SheetRow], is_matrix: bool) -> bool:
        """Whether it is the first cell of each row that has no header, rather than the last."""
        names = [row[0] for row in rows]
        if len(set(names)) < len(names) or not any(row[-1] for row in rows):
            return False
        if self.quoted or (is_matrix and not any(map(is_numeral, names))):
            return True
        return (
            self.delimiter != ","
            and names == [str(at + 1) for at in range(len(names))]
            and not _COUNTERS.fullmatch(header[0])
            and all(_is_value(row[-1]) for row in rows)
        )


def row_name_column(columns: Sequence[Entry], matrix: str) -> int | None:
    """Which column of a table that is read as one matrix names its rows, and so is not data.

    It is the only column of text, or a first one that is headed like `id`. A column with repeats
    may be a predictor instead, which must not be dropped in silence.
    """
    texts = [at for at, column in enumerate(columns) if column.holds_labels]
    at = texts[0] if len(texts) == 1 else 0
    column, is_text = columns[at], len(texts) == 1
    is_headed, levels = bool(_ROW_NAMES.fullmatch(column.name)), set(column.levels())
    if len(levels) == column.shape[0]:
        are_whole = not any(isinstance(label, float) for label in levels)
        return at if is_text or (is_headed and are_whole and not texts) else None
    if is_headed and (is_text or (column.name and not levels)):
        return at
    if column.name and (is_text or (is_headed and not texts and not levels <= {0, 1})):
        raise DataError(
            f"The column {column.name} of {matrix} may name its rows or be data, as it has repeats "
            "or gaps.\nIf it names them, drop it. If it is data, give it as numbers"
            + (", as by pd.get_dummies." if is_text else " under another heading.")
        )
    return None


def wrong_width(source: str, row: int, cells: int, width: int) -> DataError:
    cure = (
        "Give every column a header, and put quotes round any cell that contains the separator."
        if cells > width
        else "Give it a cell for every column, with NA for a value that is missing."
    )
    count = f"{cells} cell{'s' * (cells != 1)}"
    return DataError(f"Row {row} of {source} has {count}, but the header has {width}.\n{cure}")


def table_entries(
    header: Sequence[str],
    columns: Sequence[Any],
    source: str,
    decimal: Decimal = ".",
    reader: Callable[[Any, str], RawCells] | None = None,
) -> dict[str, Entry]:
    """An entry for each column. WinBUGS's headers, such as `x[]` and `y[,2]`, make arrays."""
    arrays: dict[str, list[tuple[tuple[int, ...], Any]]] = {}
    for title, column in zip(header, columns, strict=True):
        bugs = _BUGS_HEADER.fullmatch(title.replace(" ", ""))
        index = tuple(map(int, re.findall(r"\d+", bugs[2]))) if bugs else ()
        arrays.setdefault(bugs[1] if bugs else title, []).append((index, column))
    entries = []
    for name, parts in arrays.items():
        parts.sort(key=lambda part: part[0])
        shape, raw = parts[-1]
        if not shape and len(parts) > 1:
            raw = DataError(f"{source or 'The table'} has two columns called {name}.\nRename one.")
        elif np.prod(shape, dtype=float) != len(parts) or [index for index, _ in parts] != [
            tuple(i + 1 for i in at) for at in np.ndindex(shape)
        ]:
            raw = DataError(f"{source or 'The table'} lacks or repeats a column of {name}.")
        elif shape:
            raw = np.array([list(column) for _, column in parts], object).T.reshape(-1, *shape)
        entries.append(Entry(name, raw, source, decimal, reader=None if shape else reader))
    return as_table(entry for entry in entries if entry.name)


def _column(rows: list[SheetRow], at: int) -> Iterator[Any]:
    return (row[at] for row in rows if len(row) > at)


def _is_number(cell: Any) -> bool:
    return is_numeral(_text(cell)) or is_truth(cell)


def _text(cell: Any) -> str:
    return " ".join(str(cell).split())


def _is_value(cell: Any) -> bool:
    return _is_number(cell) or _text(cell) in BLANKS


def _is_comment(row: SheetRow, width: int = 0) -> bool:
    """A first cell such as #12 is an id, if its row has all its cells."""
    return bool(row) and str(row[0]).startswith("#" if len(row) < width else "# ")
