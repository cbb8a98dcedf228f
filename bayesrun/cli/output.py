"""Results go to standard output, and everything else to standard error."""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from bayesrun.arrays import Array
from bayesrun.results.display import spreadsheet_text


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def by_parameter(columns: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    """A table whose first column is `Parameter`, as JSON values with null for the undefined."""
    names, *rest = (column.tolist() for column in columns.values())
    keys = list(columns)[1:]
    rows = zip(names, zip(*rest, strict=True), strict=True)
    return {name: dict(zip(keys, map(defined, row), strict=True)) for name, row in rows}


def defined(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


def csv_text(columns: Mapping[str, Array]) -> str:
    text = io.StringIO()
    rows = (map(_cell, [name, *row.values()]) for name, row in by_parameter(columns).items())
    csv.writer(text, lineterminator="\n").writerows([list(columns), *rows])
    return text.getvalue()


def _cell(value: Any) -> Any:
    return spreadsheet_text(value) if isinstance(value, str) else value
