"""What the commands share: from flags to Python's arguments, and from results to text.

Results go to standard output, and everything else to standard error.
"""

import io
import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bayesrun.arrays import Array
from bayesrun.errors import DataError, ModelError
from bayesrun.inputs.sources import parse_value
from bayesrun.results.display import write_csv


def data_sources(args: Namespace) -> list[Any]:
    """The `data` argument for the flags `--data` and `--set`."""
    sources: list[Any] = []
    for entry in args.data:
        name, equals, file = entry.partition("=")
        named = equals and not Path(entry).exists()
        sources.append({name.strip(): Path(file)} if named else Path(entry))
    for name, text in _assignments(args.set, "--set", "N=24", DataError):
        sources.append({name: parse_value(text)})
    return sources


def fit_options(args: Namespace) -> dict[str, Any]:
    """The keywords of `Model.fit` that were given, but for the backend."""
    names = ("chains", "draws", "warmup", "thin", "seed", "monitor", "time_limit")
    given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    pairs = _assignments(args.option, "--option", "adapt_delta=0.95", ModelError)
    if options := {name: _option_value(text) for name, text in pairs}:
        given["options"] = options
    if files := getattr(args, "inits", None):
        given["inits"] = files if len(files) > 1 else files[0]
        if len(files) > 1:
            given.setdefault("chains", len(files))
    return given | {"optimize": not args.as_written}


def _assignments(
    entries: Sequence[str], flag: str, example: str, error: type[Exception]
) -> list[tuple[str, str]]:
    for entry in entries:
        if not entry.partition("=")[0].strip() or "=" not in entry:
            raise error(f"{flag} {entry} names nothing.\nWrite it as in {flag} {example}.")
    return [(entry.partition("=")[0].strip(), entry.partition("=")[2]) for entry in entries]


def _option_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def tell(lines: Iterable[str]) -> None:
    """Print lines to standard error."""
    for line in lines:
        print(line, file=sys.stderr)


def by_parameter(columns: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    """A table whose first column is `Parameter`, as JSON values with null for the undefined."""
    names, *rest = (column.tolist() for column in columns.values())
    keys = list(columns)[1:]
    rows = zip(names, zip(*rest, strict=True), strict=True)
    return {name: dict(zip(keys, map(defined, row), strict=True)) for name, row in rows}


def defined(value: Any) -> Any:
    """The value, or None if JSON has no number for it."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(document, indent=1, allow_nan=False))


def csv_text(columns: Mapping[str, Array]) -> str:
    """A table whose first column is `Parameter`, as CSV."""
    text = io.StringIO()
    rows = ([name, *row.values()] for name, row in by_parameter(columns).items())
    write_csv(text, [list(columns), *rows])
    return text.getvalue()
