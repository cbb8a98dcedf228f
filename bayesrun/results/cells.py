"""Choosing elements of variables, by name or by `family`, and reading their draws in blocks."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import ModelError, did_you_mean
from bayesrun.results.layout import Layout

type Family = str | Sequence[str] | None  # a regular expression, or exact names

BLOCK_VALUES = 2**16  # a block and its working copies stay in the processor's cache
NAMES_LISTED = 12
_ELEMENT = re.compile(r"\s*(.+?)\s*\[\s*(-?\d{1,18}(?:\s*,\s*-?\d{1,18})*)\s*\]\s*")

_SUBSCRIPTED = re.compile(r"\s*([\w.]+)\s*\[(.*)\]\s*")


class UnknownNameError(ModelError, KeyError):
    """No variable or element has this name."""

    __str__ = ModelError.__str__  # KeyError's would put the message in quotes


@dataclass(frozen=True)
class Partial:
    """The draws of only some cells of a variable, `(chain, draw, cell)`, for rising `flat`."""

    flat: Array
    values: Array


@dataclass(frozen=True)
class Cells:
    """Some elements of one variable, by their positions in row-major order."""

    layout: Layout
    flat: Array

    def __len__(self) -> int:
        return len(self.flat)

    def __getitem__(self, which: slice | Array) -> "Cells":
        return Cells(self.layout, self.flat[which])

    def indices(self) -> tuple[Array, ...]:
        """The position along each axis, from 0."""
        return np.unravel_index(self.flat, self.layout.shape) if self.layout.shape else ()

    def names(self, *, labelled: bool = False) -> list[str]:
        """`theta[2]`, or with `labelled`, `theta[Ann]` where the axis has labels."""
        if not self.layout.shape:
            return [self.layout.name] * len(self)
        return [f"{self.layout.name}[{subscript}]" for subscript in self._subscripts(labelled)]

    def labels(self) -> list[str]:
        """`Ann` for `theta[2]`, or "" where labels say no more than the name does."""
        if not any(axis.labels for axis in self.layout.axes):
            return [""] * len(self)
        pairs = zip(self._subscripts(True), self._subscripts(False), strict=True)
        return ["" if label == position else label for label, position in pairs]

    def _subscripts(self, labelled: bool) -> list[str]:
        parts = [
            np.array(axis.labels, dtype=object)[index] if labelled and axis.labels else index + 1
            for axis, index in zip(self.layout.axes, self.indices(), strict=True)
        ]
        subscripts = zip(*(map(str, part.tolist()) for part in parts), strict=True)
        return list(map(",".join, subscripts))

    def read(self, values: Array | Partial) -> Array:
        """These cells of the variable's draws, as floats `(cell, chain, draw)`."""
        if isinstance(values, Partial):
            chosen = values.values[:, :, np.searchsorted(values.flat, self.flat)]
            return np.ascontiguousarray(np.moveaxis(chosen, 2, 0))
        by_cell = np.moveaxis(values, (0, 1), (-2, -1))
        chosen = by_cell[self.indices()] if self.layout.shape else by_cell[None][self.flat]
        return np.ascontiguousarray(chosen, dtype=float)

    def blocks(self, values: Array | Partial) -> Iterator[Array]:
        """As `read`, a few cells at a time."""
        chains, draws = (values.values if isinstance(values, Partial) else values).shape[:2]
        step = max(BLOCK_VALUES // (chains * draws), 1)
        for start in range(0, len(self), step):
            yield self[start : start + step].read(values)


def shown_cells(layouts: Iterable[Layout]) -> list[Cells]:
    everything = (Cells(layout, np.flatnonzero(layout.shown)) for layout in layouts)
    return [cells for cells in everything if len(cells)]


def names_of(selection: Sequence[Cells], *, labelled: bool = False) -> list[str]:
    return [name for cells in selection for name in cells.names(labelled=labelled)]


def label_column(selection: Sequence[Cells]) -> dict[str, Array]:
    """A column `label` for a table of these elements, if any has a label."""
    labels = [label for cells in selection for label in cells.labels()]
    return {"label": np.array(labels, dtype=object)} if any(labels) else {}


def count_cells(selection: Sequence[Cells]) -> int:
    return sum(map(len, selection))


def slice_cells(selection: Sequence[Cells], start: int, stop: int) -> list[Cells]:
    """Elements `start` to `stop`, counted through all the variables."""
    parts = []
    for cells in selection:
        parts.append(cells[max(start, 0) : max(stop, 0)])
        start, stop = start - len(cells), stop - len(cells)
    return [part for part in parts if len(part)]


def split_element(text: str) -> tuple[str, tuple[int, ...]]:
    """`theta[2,1]` as `("theta", (2, 1))`. Any other text is a name with no subscripts."""
    match = _ELEMENT.fullmatch(text)
    return (match[1], tuple(map(int, match[2].split(",")))) if match else (text, ())


def by_position(layouts: Mapping[str, Layout], text: str) -> str:
    """`theta[Ann]` or `theta['Ann']` as `theta[2]`. A bare whole number is always a position."""
    match = _SUBSCRIPTED.fullmatch(text)
    if not match or match[1] not in layouts:
        return text
    axes = layouts[match[1]].axes
    keys = [key.strip() for key in match[2].split(",", len(axes) - 1)]
    for at, (axis, key) in enumerate(zip(axes, keys, strict=False)):
        labels = list(map(str, axis.labels or ()))
        label = key[1:-1] if key[:1] == key[-1:] and key[:1] in "'\"" else key
        if label in labels and not key.isdigit():
            keys[at] = str(labels.index(label) + 1)
        elif label != key:
            return text
    return f"{match[1]}[{','.join(keys)}]"


def find_element(layouts: Mapping[str, Layout], text: str) -> Cells:
    name, subscripts = split_element(by_position(layouts, text))
    if (stem := name.partition("[")[0]) != name and stem in layouts:
        labels = [str(x) for axis in layouts[stem].axes for x in axis.labels or ()]
        cure = f"Its labels are: {_listed(labels)}." if labels else "Its subscripts are numbers."
        raise UnknownNameError(f"{stem} has no element {text}. {cure}")
    if name not in layouts:
        raise UnknownNameError(f"There is no variable {name!r}. {_suggest(name, layouts)}")
    shape = layouts[name].shape
    if not shape:
        raise UnknownNameError(f"There is no {text}: {name} is one number, with no subscript.")
    if len(subscripts) != len(shape) or not all(
        1 <= i <= size for i, size in zip(subscripts, shape, strict=True)
    ):
        first, last = ",".join("1" * len(shape)), ",".join(map(str, shape))
        raise UnknownNameError(
            f"There is no {text}: the elements run from {name}[{first}] to {name}[{last}]."
        )
    flat = np.ravel_multi_index([i - 1 for i in subscripts], shape)
    return Cells(layouts[name], np.array([flat]))


def select(layouts: Mapping[str, Layout], shown: Sequence[str], family: Family) -> list[Cells]:
    """The shown elements whose names match `family`, or failing that, those of any variable."""
    usual = shown_cells(layouts[name] for name in shown)
    if family is None:
        return usual
    if isinstance(family, list | tuple) and family and all(isinstance(x, str) for x in family):
        return _named(layouts, family)
    if not isinstance(family, str | re.Pattern):
        raise ModelError(
            f'family is {family!r}, but must be text, such as "alpha|beta", or a list of names.'
        )
    if isinstance(family, str) and (element := _literal_element(layouts, family)):
        return element
    try:
        pattern = re.compile(family)
    except re.error as error:
        raise ModelError(
            f"family {family!r} is not a regular expression: {error}. "
            r'Put a backslash before a bracket, as in r"theta\[".'
        ) from None
    found = (
        _matching(usual, pattern)
        or _matching(shown_cells(layouts.values()), pattern)
        or shown_cells(layout for name, layout in layouts.items() if pattern.search(name))
    )
    if not found:
        drawn = [name for name, layout in layouts.items() if layout.shown.any()]
        raise UnknownNameError(
            f"No parameter matches family {family!r}. {_suggest(pattern.pattern, drawn)}"
        )
    return found


def _named(layouts: Mapping[str, Layout], names: Sequence[str]) -> list[Cells]:
    """Exactly these variables and elements, each element once."""
    chosen: dict[str, list[int]] = {}
    for name in names:
        own = [layout for n, layout in layouts.items() if name in (n, split_element(n)[0])]
        for cells in shown_cells(own) if own else [find_element(layouts, name)]:
            chosen.setdefault(cells.layout.name, []).extend(cells.flat.tolist())
    if not chosen:
        raise UnknownNameError(f"There are no draws of {_listed(names)}, as all of it is data.")
    return [Cells(layouts[n], np.array(list(dict.fromkeys(flat)))) for n, flat in chosen.items()]


def _literal_element(layouts: Mapping[str, Layout], family: str) -> list[Cells]:
    """`theta[2]` means that element, though as a regular expression it would match `theta2`."""
    name, subscripts = split_element(by_position(layouts, family))
    if subscripts and family in layouts:  # the variables of a tidy frame are its elements
        return shown_cells([layouts[family]])
    if subscripts and name in layouts and layouts[name].shape:
        return [find_element(layouts, family)]
    return []


def _matching(selection: Sequence[Cells], pattern: re.Pattern[str]) -> list[Cells]:
    matches = (
        cells[np.fromiter(map(bool, map(pattern.search, cells.names())), bool)]
        for cells in selection
    )
    return [cells for cells in matches if len(cells)]


def _suggest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    return did_you_mean(word, names) or f"The variables are: {_listed(names) or 'none'}."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMES_LISTED]) + (", ..." if len(names) > NAMES_LISTED else "")
