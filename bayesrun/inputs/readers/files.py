"""Data files: which reader each needs, and JSON."""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesrun.errors import DataError
from bayesrun.inputs.entry import Entry, RawCells, as_table
from bayesrun.inputs.readers import binary
from bayesrun.inputs.readers.delimited import split_text
from bayesrun.inputs.readers.long_tables import long_table
from bayesrun.inputs.readers.parts import FilePart, data_entries, starting_sets
from bayesrun.inputs.readers.rtext import is_r_text, read_r_text
from bayesrun.inputs.readers.sheet import Sheet

_SAVE_AS = "Save the data as CSV, xlsx, Parquet, JSON, or an R, Stata or SPSS file."
_UNREAD = {".xls", ".ods", ".odc", ".numbers", ".mat", ".pkl", ".sas7bdat"}


def read_entries(path: Path) -> dict[str, Entry]:
    """The named values in a file. A workbook gives the columns of all its sheets."""
    parts = _parts(_read(path, by_column=True), path)
    if re.fullmatch(r"(?!.*data).*inits?[-_ .]?\d*", path.stem, re.IGNORECASE):
        parts = [replace(part, purpose="starts") for part in parts]
    entries = data_entries(parts)
    return entries | {n: _as_matrix(n, e.raw, e.source) for n, e in entries.items() if e.is_frame}


def read_starts(path: Path) -> list[dict[str, Entry]]:
    """The sets of starting values in a file, which may also hold data."""
    return starting_sets(_parts(_read(path, records_apart=True), path))


def read_matrix(name: str, path: Path) -> Entry:
    """A whole file as one array, labelled by its header and its row names."""
    content = _read(path)
    if sheets := [each for each in content if isinstance(each, Sheet)]:
        if len(sheets) > 1:
            raise DataError(f"{path.name} has several sheets.\nSave {name} in a file of its own.")
        return sheets[0].matrix(name)
    entries = data_entries([each for each in content if isinstance(each, FilePart)])
    whole = [entry for entry in entries.values() if entry.is_frame]
    if name in entries or len(entries) == 1:
        whole = [entries.get(name) or next(iter(entries.values()))]
    if len(whole) == 1 and not whole[0].is_frame:
        return replace(whole[0], name=name, doubt="")
    return _as_matrix(name, whole[0].raw if len(whole) == 1 else entries, path.name)


def _as_matrix(name: str, columns: dict[str, Entry], source: str) -> Entry:
    """An entry that stands for all the columns side by side, which are joined if it is read."""
    return Entry(name, columns, source, reader=_matrix_cells)


def _matrix_cells(columns: dict[str, Entry], name: str) -> RawCells:
    from bayesrun.inputs.readers.dataframes import as_frame, cells_of

    return cells_of(as_frame(columns, name), name)


def _read(
    path: Path, by_column: bool = False, records_apart: bool = False
) -> list[FilePart] | list[Sheet]:
    """A file's lists and tables, or its sheets of cells, whose header is yet to be found.

    `by_column` allows the fast reader of long tables. With `records_apart`, each object of a JSON
    list is a part of its own, and not a row of one table.
    """
    source = path.name
    content, inner = binary.unpacked(_content(path), source)
    suffix = Path(inner).suffix.lower()
    if suffix in _UNREAD:
        raise DataError(f"bayesrun does not read {suffix} files like {source}.\n{_SAVE_AS}")
    if suffix == ".json":
        value = _json(content, source)
        values = value if records_apart and isinstance(value, list) else [value]
        return [FilePart(_json_entries(each, source), source) for each in values]
    if suffix in (".rds", ".rda", ".rdata"):
        return binary.read_r_file(content, source)
    if suffix in (".dta", ".sav", ".zsav"):
        columns = binary.read_statistical_file(content, source, is_stata=suffix == ".dta")
        return [FilePart(columns, source)]
    if suffix in (".xlsx", ".xlsm"):
        return binary.read_workbook(content, source)
    if suffix in (".parquet", ".pq"):
        from bayesrun.inputs.readers.dataframes import read_parquet

        return [FilePart(read_parquet(content, source), source)]
    text = _text(content, source)
    if suffix in (".r", ".rdump") or (suffix not in (".csv", ".tsv") and is_r_text(text)):
        parts = read_r_text(text, source)
        if not parts and re.search(r"\bmodel\s*\{", text):
            raise DataError(f"{source} holds a model, not data.\nGive the data file in its place.")
        return parts
    if by_column and (entries := long_table(text, source)):
        return [FilePart(entries, source)]
    return [split_text(text, source)]


def _parts(content: list[FilePart] | list[Sheet], path: Path) -> list[FilePart]:
    """The parts of a file, with each sheet as one. Refuses a file with no named values."""
    parts, faults = [], [DataError(f"{path.name} holds no values.\n{_SAVE_AS}")]
    for each in content:
        try:
            parts.append(FilePart(each.entries(), each.source) if isinstance(each, Sheet) else each)
        except DataError as fault:  # a sheet of notes is no reason to refuse the others
            faults.insert(-1, fault)
    if not parts:
        raise faults[0]
    if unnamed := parts[0].entries.get(""):
        unnamed.cells  # noqa: B018 (it may be no value at all)
        raise DataError(
            f"{path.name} holds values with no name.\nName them in the file, or give it as "
            f"--data y={path.name} or {{'y': Path('{path.name}')}}."
        )
    return parts


def _content(path: Path) -> bytes:
    try:
        content = path.expanduser().read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise DataError(f"Cannot read the data file {str(path)[:200]}: {reason}.") from None
    if not content.strip():
        raise DataError(f"The data file {path.name} is empty.")
    return content


def _text(content: bytes, source: str) -> str:
    from ftfy import guess_bytes

    try:
        text, _ = guess_bytes(content)
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(f"{source} has bytes that are not text.\n{_SAVE_AS}")
    text = text.removeprefix("\ufeff")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _json(content: bytes, source: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        if len(values) < len(pairs):
            name = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise DataError(f"{name} is given twice in {source}.\nRemove or rename one of them.")
        return values

    try:
        return json.loads(content, object_pairs_hook=without_repeats)
    except RecursionError:
        raise DataError(f"{source} has lists nested too deeply to be data.") from None
    except ValueError as error:
        raise DataError(
            f"{source} is not valid JSON: {error}.\nJSON is UTF-8 text, with names in double "
            "quotes, null for a missing value, no comments and no comma before a closing bracket."
        ) from None


def _json_entries(value: Any, source: str) -> dict[str, Entry]:
    if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        names = dict.fromkeys(name for row in value for name in row)
        return as_table(Entry(name, [row.get(name) for row in value], source) for name in names)
    members = value if isinstance(value, dict) else {"": value}
    return {name: Entry(name, raw, source) for name, raw in members.items()}
