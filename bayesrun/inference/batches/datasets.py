"""The data sets of a batch, each under a key."""

import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Label
from bayesrun.inputs.entry import library_of, natural_order
from bayesrun.results.display import counted

type Key = tuple[Label, ...]


@dataclass(frozen=True)
class Datasets:
    """`pairs` gives (key, data), as often as it is asked. `columns` name the parts of a key."""

    columns: tuple[str, ...]
    pairs: Iterable[tuple[Any, Any]]
    notes: tuple[str, ...] = ()

    @cached_property
    def count(self) -> int:
        return len(self.pairs) if isinstance(self.pairs, Sized) else sum(1 for _ in self.pairs)


@dataclass(frozen=True)
class _InOrder:
    """Looks each value up only when it is wanted, as a mapping may make them on demand."""

    mapping: Mapping[Any, Any]

    def __len__(self) -> int:
        return len(self.mapping)

    def __iter__(self) -> Any:
        return ((key, self.mapping[key]) for key in sorted(self.mapping, key=str))


def datasets_of(given: Any) -> Datasets:
    """The data sets in a group-by, a mapping or a list."""
    if type(given).__name__.endswith("GroupBy"):
        keys = _group_columns(given)
        blank = int(given.ngroup().isna().sum()) if library_of(given) == "pandas" else 0
        note = f"{counted(blank, 'row')} with a blank {' or '.join(keys)} went into no data set."
        return Datasets(keys, given, (note,) * bool(blank))
    is_table = library_of(given) in ("pandas", "polars", "pyarrow")
    if is_table or isinstance(given, str | os.PathLike) or not isinstance(given, Iterable):
        raise DataError(
            f"The data sets are one {type(given).__name__}, but a batch needs many.\nGive "
            'frame.groupby("participant"), a list of files, or a mapping of names to data sets.'
        )
    mapping = given if isinstance(given, Mapping) else _named(list(given))
    width = len(key_of(next(iter(mapping), "")))
    columns = ["dataset"] if width == 1 else [f"dataset_{i + 1}" for i in range(width)]
    return Datasets(tuple(columns), _InOrder(mapping))


def _group_columns(groups: Any) -> tuple[str, ...]:
    if library_of(groups) == "polars":
        by = [*groups.by, *groups.named_by]
        names = [name for each in by for name in (each if isinstance(each, list) else [each])]
    else:
        sizes = groups.size()  # with as_index=False, the keys are its first columns
        names = list(sizes.index.names if groups.as_index else sizes.columns[:-1])
    return tuple("dataset" if name is None else str(name) for name in names)


def _named(items: Sequence[Any]) -> dict[Any, Any]:
    """Files by their names, or by their paths if names repeat; anything else by its number."""
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return dict(enumerate(items, 1))
    paths = list(dict.fromkeys(map(Path, items)))
    by_name = {path.stem: path for path in paths}
    return by_name if len(by_name) == len(paths) else {str(path): path for path in paths}


def key_of(given: Any) -> Key:
    """A key as a tuple. Whole numbers stay numbers, so that results join to the user's table."""
    return tuple(map(_label, given if isinstance(given, tuple) else (given,)))


def _label(value: Any) -> Label:
    value = value.item() if isinstance(value, np.number) else value
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 2**63:
        return str(value)
    return int(value) if value == int(value) else value


def as_text(key: Iterable[Label]) -> tuple[str, ...]:
    """A key in the form in which keys are compared, so that 7 and "7" are the same."""
    return tuple(map(str, key))


def describe(key: Iterable[Label]) -> str:
    """A key as text for a message."""
    return "/".join(part if part.isprintable() else repr(part) for part in as_text(key))


def ranks_of(keys: Sequence[Key]) -> dict[Key, list[int]]:
    """For each key, numbers to sort it by, so that S2 comes before S10."""
    orders = (natural_order(set(column)) for column in zip(*keys, strict=True))
    ranks = [{label: rank for rank, label in enumerate(order)} for order in orders]
    return {key: [rank[part] for rank, part in zip(ranks, key, strict=True)] for key in keys}
