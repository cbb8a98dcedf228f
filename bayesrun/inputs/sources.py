"""Whatever a user passes as data, to named entries."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesrun.errors import DataError, ModelError
from bayesrun.inputs.entry import Entry, given_twice, library_of

if TYPE_CHECKING:
    import pandas as pd


def read_data(data: Any) -> dict[str, Entry]:
    """The entries of a mapping, a table, a file or a list of these. Values are read on demand."""
    if data is None:
        return {}
    if isinstance(data, str | os.PathLike):
        from bayesrun.inputs.readers.files import read_entries

        return read_entries(Path(data))
    if isinstance(data, Mapping):
        return _merged(
            [{str(name).strip(): as_entry(str(name).strip(), data[name])} for name in data]
        )
    if isinstance(data, list | tuple):
        return _merged([read_data(part) for part in data])
    if isinstance(data, np.ndarray) and data.dtype.names:
        return read_data({name: data[name] for name in data.dtype.names})
    if library_of(data) in ("pandas", "polars", "pyarrow"):
        from bayesrun.inputs.readers.dataframes import column_entries

        return column_entries(data)
    raise DataError(
        f"The data hold a value of type {type(data).__name__} with no name.\n"
        "Give a mapping such as {'y': values}, a DataFrame, a file's path, or a list of these."
    )


def read_inits(inits: Any, chains: int) -> tuple[list[dict[str, Any]], list[str]]:
    """Starting values for each chain, and notes on them.

    `inits` is a mapping or a file, or a list with one of those for each chain. The lists of a file
    that has several are dealt to the chains in turn.
    """
    from bayesrun.inputs.readers.files import read_starts

    is_each = isinstance(inits, list | tuple)
    sources = list(inits) if is_each else [inits]
    if not all(isinstance(source, Mapping | str | os.PathLike) for source in sources):
        sources = []
    sets: list[Mapping[str, Any]] = []
    for source in sources:
        sets += [source] if isinstance(source, Mapping) else read_starts(Path(source))
    if not sets or len(sets) > chains or (is_each and len(sets) < chains):
        count = f"\nThere are {len(sets)} sets of values, so set chains={len(sets)}." * bool(sets)
        raise ModelError(
            f"inits must be one mapping or file, or a list of {chains} of them: one for each chain."
            f"{count}\nOr leave it out, and starting values are found for you."
        )
    notes = []
    seeds = sorted({str(name) for each in sets for name in each if str(name).startswith(".RNG.")})
    if seeds:
        ignored = ", ".join(seeds)
        notes.append(f"The inits' {ignored} had no effect, as seed= sets the random numbers.")
    if 1 < len(sets) < chains:
        notes.append(f"The {len(sets)} sets of inits were used in turn for the {chains} chains.")
    plain = [{n: value for n, value in each.items() if n not in seeds} for each in sets]
    return [plain[chain % len(plain)] for chain in range(chains)], notes


def read_table(path: str | os.PathLike[str]) -> "pd.DataFrame":
    """A table file as a frame, with numbers in every column that holds nothing else."""
    from bayesrun.inputs.readers.dataframes import as_frame
    from bayesrun.inputs.readers.files import read_entries

    return as_frame(read_entries(Path(path)), str(path))


def parse_value(text: str) -> Any:
    """A value typed on the command line: `24`, `1,2,3`, `1:5`, `c(1, NA)` or `[[1, 2], [3, 4]]`."""
    text = text.strip()
    if text.startswith("["):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise DataError(f"{text[:60]} is not a list.\nWrite it like [1, 2, null].") from None
    if "(" in text or ":" in text:
        from bayesrun.inputs.readers.rtext import read_r_value

        return read_r_value(text)
    parts = [part.strip() for part in text.split(",")]
    if not text or any(len(part) > 1 and part.isdigit() and part[0] == "0" for part in parts[1:]):
        raise DataError(
            f"The value '{text}' is not clear.\nWrite one number with no thousands separator, "
            "as in 1000, or several with commas between them, as in 1,2,3."
        )
    if re.fullmatch(r"\d+ *,\d{3}", text):
        raise DataError(
            f"The value {text} is ambiguous.\nWrite {''.join(parts)} for one number, "
            f"or [{text}] for two."
        )
    values = [_scalar(part) for part in parts]
    return values if len(values) > 1 else values[0]


def _scalar(text: str) -> Any:
    try:
        number = float(text)
    except ValueError:
        return None if text in ("", "NA") else text
    return int(number) if number.is_integer() else number


def as_entry(name: str, value: Any) -> Entry:
    """One value under a name. A path stands for the matrix in its file."""
    if isinstance(value, Entry):
        return value if value.name == name else replace(value, name=name)
    if isinstance(value, os.PathLike):
        from bayesrun.inputs.readers.files import read_matrix

        return read_matrix(name, Path(value))
    if not library_of(value):
        return Entry(name, value)
    from bayesrun.inputs.readers.dataframes import cells_of

    levels = getattr(getattr(value, "index", None), "names", ())
    if len(levels) > 1 and all(levels) and value.ndim == 1:
        return read_data(value.rename(name))[name]  # long records
    return Entry(name, value, reader=cells_of)


def _merged(parts: list[dict[str, Entry]]) -> dict[str, Entry]:
    """The entries of several sources. Only columns of tables may share a name, as an id does."""
    merged: dict[str, Entry] = {}
    for part in parts:
        for name, entry in part.items():
            if name in merged:
                files = [each.source for each in (merged[name], entry) if each.source]
                where = f" (see {' and '.join(files)})" if files else ""
                problem = f"{name} is given twice{where}.\nRemove or rename one of them."
                entry = given_twice(merged[name], entry, problem)
                if not entry.twins:
                    raise DataError(problem)
            merged[name] = entry
    return merged
