"""Reading CODA, the text format of draws that JAGS, WinBUGS and R's coda package share."""

import math
import re
from collections.abc import Sequence
from functools import reduce
from itertools import count, takewhile
from os import PathLike
from pathlib import Path

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.derive import ModelDraws
from bayesrun.errors import DataError
from bayesrun.inputs.readers.binary import read_as
from bayesrun.results.cells import split_element


def read_coda(
    index_path: str | PathLike[str], chains: Sequence[str | PathLike[str]] | None = None
) -> ModelDraws:
    """Draws from CODA files, which summarise, plot and derive as a fit's do.

    Args:
        index_path: The index file, such as `CODAindex.txt` or `run.ind`, or the folder of a
            `CODAindex.txt`.
        chains: The file of each chain. By default, those beside the index: `CODAchain1.txt`,
            `CODAchain2.txt`, ..., or `run1.out`, ..., or `run.out`.

    Where variables were monitored for different iterations, those that all have are kept.

    Example:
        br.read_coda("old/CODAindex.txt").summary()
    """
    index = Path(index_path).expanduser()
    index = index / "CODAindex.txt" if index.is_dir() else index
    rows = _index_rows(index)
    paths = [Path(path).expanduser() for path in chains or _chain_files(index)]
    runs = [_chain(path, rows, index.name) for path in paths]
    shared = reduce(np.intersect1d, (own[:, 0] for run in runs for own in run.values()))
    if not len(shared):
        raise DataError(
            f"The variables and chains of {index.name} have no iteration in common.\n"
            "Delete the lines of the index that are from another part of the run."
        )
    variables: dict[str, dict[tuple[int, ...], Array]] = {}
    for element in rows:
        name, subscripts = split_element(element)
        draws = [run[element][np.isin(run[element][:, 0], shared), 1] for run in runs]
        variables.setdefault(name, {})[subscripts] = np.array(draws)
    arrays: dict[str, Array] = {}
    for name, elements in variables.items():
        arrays |= _assembled(name, elements)
    return ModelDraws.from_arrays(arrays)


def _index_rows(index: Path) -> dict[str, slice]:
    rows = {}
    with read_as("a CODA index", index.name, "Give the path of a file such as CODAindex.txt."):
        for number, line in enumerate(index.read_text("utf-8-sig").splitlines(), 1):
            found = re.fullmatch(r'\s*"?(\S.*?)"?\s+([1-9]\d*)\s+(\d+)\s*', line[:1000])
            if found and found[1] not in rows:
                rows[found[1]] = slice(int(found[2]) - 1, int(found[3]))
            elif line.strip():
                raise ValueError(f"line {number} is not a new name, a first row and a last row")
        if not rows:
            raise ValueError("it is empty")
    return rows


def _chain_files(index: Path) -> list[Path]:
    stem = re.sub(r"index$", "", index.stem, flags=re.IGNORECASE)
    suffix = ".out" if index.suffix == ".ind" else index.suffix
    for word in ("chain", "Chain", ""):
        numbered = (index.with_name(f"{stem}{word}{at}{suffix}") for at in count(1))
        if paths := list(takewhile(Path.exists, numbered)):
            return paths
    if index.with_suffix(".out").exists():
        return [index.with_suffix(".out")]
    raise DataError(
        f"There is no {stem}chain1{suffix} beside {index.name}.\n"
        "Name the files of the chains, as in read_coda(index, chains=['a.txt', 'b.txt'])."
    )


def _chain(path: Path, rows: dict[str, slice], index: str) -> dict[str, Array]:
    """The rows of each element, which hold an iteration and a value."""
    with read_as("a CODA chain", path.name, "Each line must hold an iteration and a value."):
        lines = path.read_text("utf-8-sig").replace("NA", "nan").splitlines()
        table = np.loadtxt(lines, ndmin=2, usecols=(0, 1))
    for element, own in rows.items():
        if not own.start < own.stop <= len(table) or (np.diff(table[own, 0]) <= 0).any():
            raise DataError(
                f"{index} puts {element} in rows {own.start + 1} to {own.stop} of {path.name}, "
                "which are not one run of iterations.\nGive the index and chains of one run."
            )
    return {element: table[own] for element, own in rows.items()}


def _assembled(name: str, elements: dict[tuple[int, ...], Array]) -> dict[str, Array]:
    """One array with NaN where nothing was monitored, unless it would be nearly all NaN."""
    shape = tuple(map(max, zip(*elements, strict=False)))
    is_regular = all(len(at) == len(shape) and min(at, default=1) > 0 for at in elements)
    if not is_regular or math.prod(shape) > 10 * len(elements) + 100:
        return {
            f"{name}[{','.join(map(str, at))}]" if at else name: draws
            for at, draws in elements.items()
        }
    array = np.full((*next(iter(elements.values())).shape, *shape), np.nan)
    by_cell = np.moveaxis(array, (0, 1), (-2, -1))
    for at, draws in elements.items():
        by_cell[tuple(i - 1 for i in at)] = draws
    return {name: array}
