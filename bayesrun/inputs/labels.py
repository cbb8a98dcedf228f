"""Levels of id columns, and lining labelled arrays up with them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Label
from bayesrun.inputs.entry import Entry, Labels, natural_order


def joint_levels(columns: Sequence[Entry], first: Labels = ()) -> Labels:
    """One coding for all the columns: `first`, then categories, then the rest in natural order."""
    levels = dict.fromkeys(first)
    for column in columns:
        if column.cells.categorical:
            levels |= dict.fromkeys(column.levels())
    rest = {label for column in columns for label in column.levels() if label not in levels}
    joint = (*levels, *natural_order(rest))
    spelling_of: dict[str, Label] = {}
    for label in joint:
        plain = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".")
        other = spelling_of.setdefault(plain, label)
        if other != label and label in rest and sum(map(str.isalpha, plain)) > 2:
            raise DataError(
                f"{columns[0].name} has both {other!r} and {label!r}, which look like one label."
                "\nSpell them alike or, if they are different groups, more differently."
            )
    return joint


def labels_along(
    entry: Entry, axis: int, levels: Labels, data: Mapping[str, Entry], called: Sequence[str] = ()
) -> Labels | None:
    """An array's own labels, or else the column of its table that names a level in each row.

    The numbers 1 to n could be ranks or anything, so their column must be `called` after the ids.
    """
    if (own := entry.axis_labels(axis)) or entry.table is None or axis > 0 or not levels:
        return own
    wanted = set(levels)
    is_text = any(isinstance(label, str) for label in levels)
    is_count = wanted == set(range(1, len(levels) + 1))
    for sibling in data.values():
        if sibling.table is not entry.table or sibling is entry:
            continue
        if (
            is_count
            and not set(re.split(r"[ ._]", sibling.name)) & {*called, "id"}
            and sibling.name not in called
        ):
            continue
        labels = _row_labels(sibling)
        if labels and (wanted & set(labels) if is_text else wanted <= set(labels)):
            return labels
    return None


def _row_labels(column: Entry) -> Labels | None:
    """A column's values, if every row has one of its own."""
    try:
        levels = column.levels()
    except DataError:
        return None
    codes = column.codes(levels)
    if codes.ndim != 1 or np.isnan(codes).any() or len(np.unique(codes)) < len(codes):
        return None
    return tuple(levels[int(code) - 1] for code in codes)


def aligned(name: str, array: Array, axis: int, own: Labels, levels: Labels, of: str) -> Array:
    """The array with an axis, now labelled `own`, put in the order of `levels`."""
    position_of = {label: at for at, label in enumerate(own)}
    wanted = set(levels)
    lacking = [label for label in levels if label not in position_of]
    extra = [label for label in own if label not in wanted]
    if lacking or extra:
        faults = [f"lacks {listed(lacking)}"] if lacking else []
        faults += [f"has {listed(extra)}, which {of} does not"] if extra else []
        raise DataError(
            f"{name} is matched to {of} by label, but {' and '.join(faults)}.\n"
            "Use the same labels in both, or give it without labels to match by position."
        )
    return np.take(array, [position_of[label] for label in levels], axis=axis)


def listed(labels: Iterable[Label], most: int = 6) -> str:
    words = list(map(str, labels))
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")
