"""Labels: the codes of id columns, and moving labelled values to the cells that they name."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Label
from bayesrun.inputs.entry import Entry, Labels, natural_order

MOST_CELLS = 50_000_000  # of an array that is filled from long records


def joint_levels(columns: Sequence[Entry], first: Labels = ()) -> Labels:
    """One coding for all the columns: `first`, then categories, then the rest in natural order."""
    levels = dict.fromkeys(first)
    for column in columns:
        if column.cells.categorical:
            levels |= dict.fromkeys(column.levels())
    rest = {label for column in columns for label in column.levels() if label not in levels}
    joint = (*levels, *natural_order(rest))
    spelling_of: dict[object, Label] = {}
    for label in joint if len(joint) > 1 else ():
        plain = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".")
        # Within one column, 1.1 and 1.10 may well be two ids.
        value = _value_of(plain) if first and rest else plain
        other = spelling_of.setdefault(value, label)
        is_alike = sum(map(str.isalpha, plain)) > 2 or (plain[-1:].isdigit() and other not in rest)
        if other != label and label in rest and is_alike:
            raise DataError(
                f"{columns[0].name} has both {other!r} and {label!r}, which look like one label."
                "\nSpell them alike or, if they are different groups, more differently."
            )
    return joint


def _value_of(text: str) -> object:
    """The same for `0.50` as for `0.5`, and for a date as for its midnight."""
    try:
        return float(text) if len(text) < 16 else text.removesuffix(" 00:00:00")
    except ValueError:
        return text


def aligned(name: str, array: Array, axis: int, own: Labels, levels: Labels, of: str) -> Array:
    """The array with an axis, now labelled `own`, put in the order of `levels`."""
    check_same_labels(name, own, levels, of)
    position_of = {label: at for at, label in enumerate(own)}
    return np.take(array, [position_of[label] for label in levels], axis=axis)


def check_same_labels(
    name: str, own: Labels, levels: Labels, of: str, may_lack: bool = False
) -> None:
    """Raises an error that lists the labels that `name` lacks or has too many."""
    present, wanted = set(own), set(levels)
    lacking = [label for label in levels if label not in present and not may_lack]
    extra = [label for label in own if label not in wanted]
    if lacking or extra:
        faults = [f"lacks {listed(lacking)}"] if lacking else []
        faults += [f"has {listed(extra)}, which {of} does not"] if extra else []
        raise DataError(
            f"{name} is matched to {of} by label, but {' and '.join(faults)}.\n"
            "Use the same labels in both, or give it without labels to match by position."
        )


def listed(labels: Iterable[Label], most: int = 6) -> str:
    """`a, b, c and 4 more`, for messages."""
    words = list(map(str, labels))
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


class KeyedAxis(NamedTuple):
    """Where the values along an axis go: value `i` goes where `key[i]` is in `labels`.

    If it `merges` with a fit's data, `labels` begin with the fitted ones.
    """

    key: Entry
    labels: Labels
    merges: bool = False


def scattered(name: str, values: Array, placements: list[KeyedAxis]) -> Array:
    """The first axis of `values` as one axis for each placement, with NaN where no row belongs.

    Rows that belong in the same cell must agree. A row with a missing key is left out.
    """
    shape = [len(each.labels) for each in placements]
    if math.prod(shape) > max(MOST_CELLS, values.size):
        raise DataError(
            f"{name} would have {' x '.join(map(str, shape))} cells, mostly empty.\n"
            "Keep it as a column, and index the parameters by the ids."
        )
    codes = np.array([each.key.codes(each.labels) for each in placements])
    rows = np.flatnonzero(~np.isnan(codes).any(0))
    index = codes[:, rows].astype(int) - 1
    cells = np.ravel_multi_index(tuple(index), shape)
    placed = np.full((math.prod(shape), *values.shape[1:]), np.nan)
    np.fmax.at(placed, cells, values[rows])
    for at in np.nonzero(values[rows] < placed[cells])[0][:1]:
        cell = {p.key.name: p.labels[i] for p, i in zip(placements, index[:, at], strict=True)}
        labels = " and ".join(f"{key} {label}" for key, label in cell.items())
        raise DataError(
            f"The model has one {name} for each {' and '.join(cell)}, but the rows of {labels} "
            f"have several (see row {rows[at] + 1}).\nCorrect the rows or, if {name} varies within "
            "them, read it by row. If one label stands for different groups, give each its own. "
            f"If {name} already has one value for each group, give the number of groups."
        )
    return placed.reshape(*shape, *values.shape[1:])


def is_constant_within(entry: Entry, key: Entry) -> bool:
    """Whether rows with the same key have the same value, wherever they have one."""
    codes, groups = entry.codes(), np.nan_to_num(key.codes()).astype(int)
    highest = np.full((groups.max(initial=0) + 1, *codes.shape[1:]), np.nan)
    np.fmax.at(highest, groups, codes)
    highest[0] = np.nan
    return not (codes < highest[groups]).any()
