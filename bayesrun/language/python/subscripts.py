"""Python's subscripts, which count from 0, as indices that count from 1."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesrun.errors import ModelError, Place
from bayesrun.language.python.declarations import Index
from bayesrun.language.python.nodes import ByPosition
from bayesrun.language.python.spec_draft import SpecDraft
from bayesrun.language.python.views import (
    WHOLE,
    DimAxis,
    Extent,
    Position,
    View,
    axes_text,
    merged,
    shifted,
    with_copies_numbered,
)
from bayesrun.language.spec.expressions import Expr, Number
from bayesrun.language.spec.statements import Form
from bayesrun.language.vocabulary import Misuse


@dataclass(frozen=True)
class SliceTaken:
    """What a slice keeps of an axis: `axis` is the result's, and begins after `start` elements."""

    axis: DimAxis
    start: Extent


type Selection = SliceTaken | View


def subscripted(draft: SpecDraft, base: View, keys: Sequence[Any]) -> tuple[View, list[SliceTaken]]:
    """The view of `base[keys]`, and what each slice among the keys keeps.

    A key is a whole number, a slice, a label, a view, or a `DimAxis` for all of that axis.
    """
    placed = _placed(draft, base, keys)
    picks = {axis: _pick(draft, axis, placed.get(axis, slice(None))) for axis in base.axes}
    sliced = {axis: pick for axis, pick in picks.items() if isinstance(pick, SliceTaken)}
    new_axes = with_copies_numbered(run.axis for run in sliced.values())
    runs = {
        old: SliceTaken(new, sliced[old].start) for old, new in zip(sliced, new_axes, strict=True)
    }
    picks |= runs
    gathered = merged(*(pick.axes for pick in picks.values() if isinstance(pick, View)))
    indices = {axis: _index(draft, pick) for axis, pick in picks.items()}

    def at(position: Position) -> Expr:
        return base.at({axis: index(position) for axis, index in indices.items()})

    view = View(
        axes=merged(*((p.axis,) if isinstance(p, SliceTaken) else p.axes for p in picks.values())),
        at=at,
        sliceable=tuple(
            run.axis
            for old, run in runs.items()
            if old in base.sliceable and run.axis not in gathered and not run.start.whole
        ),
        levels=base.levels,
        last=runs[base.last].axis if base.last in runs else None,
    )
    return view, list(runs.values())


def label_number(draft: SpecDraft, dim: str | None, label: str) -> int:
    labels = (draft.dimensions[dim].labels if dim else None) or ()
    if label not in labels:
        raise Misuse(
            f"{label!r} is not a declared label here.",
            f"The labels of {dim} are {', '.join(labels)}."
            if labels
            else "Declare labels with Dim([...]) or Index(trial, labels=[...]).",
        )
    return labels.index(label) + 1


def _placed(draft: SpecDraft, base: View, keys: Sequence[Any]) -> dict[DimAxis, Any]:
    """The key of each axis. Ids and labels go to their own dimension, and others in order."""
    if len(keys) > len(base.axes):
        raise Misuse(
            f"This has {len(keys)} subscript(s), but the node runs over {axes_text(base.axes)}.",
            "Give the node its dimensions with .over(...), or drop the subscript.",
        )
    placed: dict[DimAxis, Any] = {}
    positional = []
    for own, key in zip(base.axes, keys, strict=False):
        dim = key.dim if isinstance(key, DimAxis) else getattr(key, "levels", None)
        free = [axis for axis in (own, *base.axes) if axis not in placed]
        if isinstance(key, str):
            labelled = (a for a in free if key in (draft.dimensions[a.dim].labels or ()))
            placed[next(labelled, free[0])] = key
        elif not dim:
            positional.append(key)
        elif axis := next((axis for axis in free if axis.dim == dim), None):
            placed[axis] = slice(None) if isinstance(key, DimAxis) else key
        else:
            raise Misuse(
                f"The subscript picks along {dim}, but the node runs over {axes_text(base.axes)}.",
                f"Declare the node with .over({dim}).",
            )
    remaining = [axis for axis in base.axes if axis not in placed]
    return placed | dict(zip(remaining, positional, strict=False))


def _pick(draft: SpecDraft, axis: DimAxis, key: Any) -> Selection:
    if isinstance(key, slice):
        return _sliced(draft, axis, key)
    if _is_whole(key):
        length = _known_length(draft, axis)
        if length is not None and not -length <= key < length:
            raise Misuse(
                f"The subscript {key} is outside {axis}, which has the length {length}.",
                "Subscripts count from 0.",
            )
        if axis.length == WHOLE and not isinstance(key, ByPosition):
            _note_position(draft, axis.dim, int(key))
        element = draft.size(axis.dim, _boundary(draft, axis, int(key)).moved(1))
        return View((), lambda _: element)
    if isinstance(key, View) and key.levels is None:
        return View(key.axes, lambda position: shifted(key.at(position), 1))
    if not isinstance(key, str | View):
        raise Misuse(
            f"{repr(key)[:40]} cannot be a subscript.",
            "Use a whole number, a slice, a label, an Index or another node.",
        )
    if axis.length != WHOLE:
        raise Misuse("A label or a level cannot pick from a slice.", "Pick from the whole node.")
    if isinstance(key, View):
        return key
    number = Number(label_number(draft, axis.dim, key))
    return View((), lambda _: number)


def _note_position(draft: SpecDraft, dim: str, key: int) -> None:
    if isinstance(draft.dims[dim], Index):  # its labels are in the data
        draft.positions.append((dim, key, draft.place))
    else:
        _check_position(dim, key, draft.dimensions[dim].labels or (), draft.place)


def check_positions(form: Form, levels: Mapping[str, Sequence[object]]) -> None:
    """Refuse a bare subscript, such as `a[2]`, that is the label of another element."""
    for dim, key, place in form.positions:
        _check_position(dim, key, levels.get(dim, ()), place)


def _check_position(dim: str, key: int, labels: Sequence[object], place: Place) -> None:
    texts = [str(label).removesuffix(".0") for label in labels]
    picked = texts[key] if -len(texts) <= key < len(texts) else None
    if str(key) in texts and picked != str(key):
        element = f"the {dim} labelled {picked}" if picked else f"past the end of {dim}"
        raise ModelError(
            place.explain(
                f"[{key}] counts from 0, so it is {element}, and not the one labelled {key}.",
                f'For the label, write ["{key}"], with the labels declared, as in Index(row,'
                f" labels=[{', '.join(texts[:3])}, ...]). For the position, write .iloc[{key}].",
            )
        )


def _is_whole(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def _known_length(draft: SpecDraft, axis: DimAxis) -> int | None:
    if not axis.length.whole:
        return axis.length.offset
    size = draft.dimensions[axis.dim].size
    return None if size is None else size + axis.length.offset


def _boundary(draft: SpecDraft, axis: DimAxis, index: int) -> Extent:
    """How many elements come before a Python index."""
    length = _known_length(draft, axis)
    if length is None:
        return Extent(0, index) if index >= 0 else axis.length.moved(index)
    return Extent(0, min(index, length) if index >= 0 else max(length + index, 0))


def _sliced(draft: SpecDraft, axis: DimAxis, key: slice) -> SliceTaken:
    ends = (key.start, key.stop)
    if not all(end is None or _is_whole(end) for end in (*ends, key.step)) or (key.step or 1) != 1:
        raise Misuse("A slice takes whole numbers as its ends, and no step.")
    known = _known_length(draft, axis)
    full = axis.length if known is None else Extent(0, known)
    start = _boundary(draft, axis, int(key.start or 0))
    stop = full if key.stop is None else _boundary(draft, axis, int(key.stop))
    length = Extent(stop.whole - start.whole, stop.offset - start.offset)
    if length.whole < 0 or (not length.whole and length.offset <= 0):
        raise Misuse(f"The slice {key.start or ''}:{key.stop or ''} of {axis} is empty or unclear.")
    return SliceTaken(axis if length == full else axis._replace(length=length), start)


def _index(draft: SpecDraft, pick: Selection) -> Callable[[Position], Expr]:
    if isinstance(pick, View):
        return pick.at
    if pick.start.whole:
        return lambda position: draft.size(pick.axis.dim, pick.start) + position[pick.axis]
    return lambda position: shifted(position[pick.axis], pick.start.offset)
