"""Binary files: those of R, Stata, SPSS and Excel, and compressed ones. Nothing in them is run."""

import bz2
import gzip
import io
import lzma
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.entry import Entry, RawCells, as_table, plain_cells
from bayesrun.inputs.readers.parts import FilePart
from bayesrun.inputs.readers.rvalues import ATTRIBUTES, Budget, RValue, parts_of, structure
from bayesrun.inputs.readers.sheet import Sheet, SheetRow

MOST_BYTES = 500_000_000
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


@contextmanager
def read_as(
    kind: str, source: str, cure: str = "Save it again, or save it as CSV."
) -> Iterator[None]:
    """Reports a library's failure as a DataError. Damaged files raise errors of every type."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except DataError:
        raise
    except Exception as error:
        reason = str(error)[:200].rstrip(".") or type(error).__name__
        raise DataError(f"{source} cannot be read as {kind}: {reason}.\n{cure}") from None


def _check_size(size: int, source: str) -> None:
    if size > MOST_BYTES:
        raise DataError(f"{source} unpacks to over 500 MB.\nSave it as plain CSV or Parquet.")


def unpacked(content: bytes, name: str) -> tuple[bytes, str]:
    """The content and the name of the file inside a gzip, bzip2, xz or zip file."""
    stem, _, suffix = name.rpartition(".")
    opener = next((how for magic, how in _OPENERS.items() if content.startswith(magic)), None)
    with read_as("a compressed file", name):
        if suffix.lower() == "zip":
            archive = zipfile.ZipFile(io.BytesIO(content))
            names = [n for n in archive.namelist() if n[-1] != "/" and "__MACOSX" not in n]
            if len(names) != 1:
                raise DataError(f"{name} holds {len(names)} files.\nUnpack it, and give one.")
            stream, inner = archive.open(names[0]), names[0]
        elif opener := (bz2.open if suffix.lower() == "bz2" else opener):
            stream = opener(io.BytesIO(content))
            inner = stem if suffix.lower() in ("gz", "bz2", "xz") else name
        else:
            return content, name
        content = stream.read(MOST_BYTES + 1)
    _check_size(len(content), name)
    return content, inner


def read_r_file(content: bytes, source: str) -> list[FilePart]:
    """The vectors, arrays, lists and frames of an .rds or .RData file."""
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data

    def expand_range(expand: Callable[[Any], Any], state: Any) -> Any:
        budget.spend(state.value[0])
        return expand(state)

    budget, expanders = Budget(), dict(DEFAULT_ALTREP_MAP)
    for name in (b"compact_intseq", b"compact_realseq"):
        expanders[name] = partial(expand_range, expanders[name])
    with read_as("an R file", source, "In R, put the data in a list and write it by saveRDS()."):
        if content.startswith(tuple(_OPENERS)):
            raise ValueError("it is compressed twice")
        top = parse_data(content, altrep_constructor_dict=expanders).object
        if top.info.type.name == "LIST":  # the named objects of an .RData file
            objects = {name: _r_value(each) for name, each in _pairs(top)}
            return parts_of(None, objects, source, source, "data")
        value = _r_value(top)
        return parts_of(None, value if isinstance(value, dict) else {"": value}, source, source)


def _r_value(node: Any) -> RValue:
    """rdata's own converter drops the shape of text arrays, and the NAs of named integers."""
    value: RValue
    match node.info.type.name:
        case "LGL" | "INT" | "REAL":
            numbers = np.ma.filled(np.ma.asarray(node.value, float), np.nan)
            value = RawCells(np.where(np.isnan(numbers), np.nan, numbers))
        case "STR":
            value = plain_cells(np.array(list(map(_r_text, node.value)), object), "")
        case "VEC":
            value = {f"[[{at}]]": _r_value(each) for at, each in enumerate(node.value, 1)}
        case _:
            return None
    attributes = [(n, _r_value(each)) for n, each in _pairs(node.attributes) if n in ATTRIBUTES]
    if isinstance(value, RawCells) and value.array.size == 1 and not attributes:
        return replace(value, array=value.array.reshape(()))
    return structure([(None, value), *attributes], by_row=False)


def _pairs(node: Any) -> Iterator[tuple[str, Any]]:
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        yield str(_r_text(symbol.value)), node.value[0]
        node = node.value[1]


def _r_text(node: Any) -> str | None:
    from ftfy import guess_bytes

    return None if node.value is None else guess_bytes(node.value)[0]


def read_statistical_file(content: bytes, source: str, *, is_stata: bool) -> dict[str, Entry]:
    """The columns of a Stata or SPSS file. Value labels name the codes 1, 2, ... of an id."""
    import pyreadstat

    with read_as("a Stata file" if is_stata else "an SPSS file", source):
        read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
        columns, about = read(io.BytesIO(content), output_format="dict")
    entries = []
    for name, column in columns.items():
        is_numeric = all(isinstance(cell, int | float | None) for cell in column)
        cells = plain_cells(np.array(column, float if is_numeric else object), name)
        names = about.variable_value_labels.get(name, {})
        levels = list(dict.fromkeys(names.get(code) for code in range(1, len(names) + 1)))
        levels = levels[: levels.index(None)] if None in levels else levels
        if levels and cells.distinct is None and len(set(names.values())) == len(names):
            codes = np.nan_to_num(cells.array, nan=-1)
            if (np.isin(codes, range(1, len(levels) + 1)) | np.isnan(cells.array)).all():
                positions = np.maximum(codes.astype(int) - 1, -1)
                cells = RawCells(positions, levels, categorical=True, numbered=True)
        entries.append(Entry(name, cells, source))
    return as_table(entries)


def read_workbook(content: bytes, source: str) -> list[Sheet]:
    """The visible sheets of an xlsx file that hold anything."""
    import openpyxl

    sheets: dict[str, list[SheetRow]] = {}
    with read_as("a workbook", source, "Save it as xlsx, with no password."):
        parts = zipfile.ZipFile(io.BytesIO(content)).filelist
        _check_size(sum(part.file_size for part in parts), source)
        results, formulas = (
            openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=only)
            for only in (True, False)
        )
        for sheet, written in zip(results.worksheets, formulas.worksheets, strict=True):
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions(), written.reset_dimensions()
                pairs = zip(sheet.iter_rows(), written.iter_rows(), strict=True)
                rows: list[SheetRow] = [list(map(_cell_value, *pair)) for pair in pairs]
                if any(cell != "" for row in rows for cell in row):
                    sheets[sheet.title] = rows
    if not sheets:
        raise DataError(f"{source} is empty.")
    return [
        Sheet(rows, f"{source} (sheet {title})" if len(sheets) > 1 else source)
        for title, rows in sheets.items()
    ]


def _cell_value(cell: Any, written: Any) -> Any:
    """A formula that was never calculated comes as its own text, so that it is not missing."""
    if cell.value is None:
        return str(written.value) if written.data_type == "f" and cell.data_type == "n" else ""
    return cell.value
