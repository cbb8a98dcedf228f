"""Choosing elements of variables, by name or by `family`, and reading their draws in blocks."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import ModelError, did_you_mean
from bayesrun.inputs.labels import listed
from bayesrun.results.layout import Layout

type Family = str | Sequence[str] | None  # a regular expression, or exact names

BLOCK_VALUES = 2**16  # a block and its working copies stay in the processor's cache
NAMES_LISTED = 12
_ELEMENT = re.compile(r"\s*(.+?)\s*\[\s*(-?\d{1,18}(?:\s*,\s*-?\d{1,18})*)\s*\]\s*")
_SUBSCRIPTED = re.compile(r"\s*([\w.]+)\s*\[(.*)\]\s*")
_INNERMOST = re.compile(r"""([\w.]+)\s*\[((?:'[^']*'|"[^"]*"|[^\[\]])*+)\]""")
_RANGE = re.compile(r"(-?\d{1,18})(?:\s*:\s*(\d{1,18}))?")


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
        """`Ann` for `theta[2]`, or "" where there is no label or it is just the position."""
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
        """The result of `read` in parts, each of a few cells, to save memory."""
        chains, draws = (values.values if isinstance(values, Partial) else values).shape[:2]
        step = max(BLOCK_VALUES // (chains * draws), 1)
        for start in range(0, len(self), step):
            yield self[start : start + step].read(values)


def shown_cells(layouts: Iterable[Layout]) -> list[Cells]:
    """For each variable, its cells that have draws to show."""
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


def split_names(text: str) -> list[str]:
    """`a, b[2:3,1]` as `["a", "b[2:3,1]"]`."""
    return [name.strip() for name in re.findall(r"(?:\[[^\]]*\]|[^,])+", text)]


def variable_of(text: str) -> str:
    """`b` for `b[2:3,1]`."""
    return text.partition("[")[0].strip()


def labels_to_positions(layouts: Mapping[str, Layout], text: str) -> str:
    """An expression with `theta[Ann]` or `theta['Ann']` as `theta[2]`.

    Without quotes, a whole number is a position and the name of a variable is that variable.
    """

    def replaced(found: re.Match[str]) -> str:
        if found[1] not in layouts:
            return found[0]
        return f"{found[1]}[{','.join(_keys(layouts[found[1]], found[2], layouts))}]"

    return _INNERMOST.sub(replaced, text)


def _keys(layout: Layout, subscripts: str, reserved: Container[str] = ()) -> list[str]:
    """The text of each subscript, with labels turned into positions. Labels may hold commas."""
    pieces = subscripts.split(",")
    keys: list[str] = []
    for axis in layout.axes:
        positions = {str(label): at for at, label in enumerate(axis.labels or (), 1)}
        for count in range(min(len(pieces) - len(layout.axes) + len(keys) + 1, 20), 0, -1):
            key = ",".join(pieces[:count]).strip()
            is_quoted = len(key) > 1 and key[0] == key[-1] and key[0] in "'\""
            label = key[1:-1] if is_quoted else key
            if label in positions and (is_quoted or not (key.isdigit() or key in reserved)):
                pieces[:count] = [str(positions[label])]
                break
        keys += [piece.strip() for piece in pieces[:1]]
        del pieces[:1]
    return keys + pieces


def find_part(layouts: Mapping[str, Layout], text: str) -> tuple[Layout, tuple[int | slice, ...]]:
    """The variable and the NumPy index that `b[2,1]`, `b[2:3,Ann]` or `b[,1]` stands for."""
    match = _SUBSCRIPTED.fullmatch(text)
    name = match[1] if match else text
    if not match or name not in layouts:
        raise UnknownNameError(f"There is no variable {name!r}. {_suggest(name, _public(layouts))}")
    layout = layouts[name]
    if not layout.shape:
        raise UnknownNameError(f"There is no {text}: {name} is one number, with no subscript.")
    keys = _keys(layout, match[2])
    if not all(not key or _RANGE.fullmatch(key) for key in keys):
        labels = [label for axis in layout.axes for label in axis.labels or ()]
        cure = (
            f"Its labels are: {listed(labels, NAMES_LISTED)}."
            if labels
            else "Its subscripts are numbers."
        )
        raise UnknownNameError(f"{name} has no element {text}. {cure}")
    ends = [
        [int(end) for end in key.split(":")] if key else [1, size]
        for key, size in zip(keys, layout.shape, strict=False)
    ]
    if len(keys) != len(layout.shape) or not all(
        1 <= own[0] <= own[-1] <= size for own, size in zip(ends, layout.shape, strict=True)
    ):
        first, last = ",".join("1" * len(layout.shape)), ",".join(map(str, layout.shape))
        raise UnknownNameError(
            f"There is no {text}: the elements run from {name}[{first}] to {name}[{last}]."
            + " A label that is a number needs quotes." * any(a.labels for a in layout.axes)
        )
    return layout, tuple(slice(own[0] - 1, own[1]) if own[1:] else own[0] - 1 for own in ends)


def find_cells(layouts: Mapping[str, Layout], text: str) -> Cells:
    """The element that the text names, or the elements of a slice that are not data."""
    layout, index = find_part(layouts, text)
    flat = np.arange(layout.shown.size).reshape(layout.shape)[index]
    return Cells(layout, flat[layout.shown[index]] if flat.ndim else flat.reshape(1))


def find_element(layouts: Mapping[str, Layout], text: str) -> Cells:
    """The one element that the text names. A slice of several is an error."""
    if len(cells := find_cells(layouts, text)) != 1:
        raise UnknownNameError(f"{text} is {len(cells)} elements, where one is needed.")
    return cells


def select(layouts: Mapping[str, Layout], shown: Sequence[str], family: Family) -> list[Cells]:
    """The elements that `family` picks: by default, all those of the `shown` names.

    A list gives exact names. Text is an element or a slice if it reads as one, and otherwise a
    regular expression. That is tried on the shown elements first, and then on every variable.
    """
    usual = named_cells(layouts, shown)
    if family is None:
        return usual
    if not isinstance(family, str | re.Pattern):
        names = list(family) if isinstance(family, Iterable) else []
        if not (names and all(isinstance(name, str) for name in names)):
            raise ModelError(
                f'family is {family!r}, but must be text, such as "alpha|beta", or a list of names.'
            )
        if found := named_cells(layouts, names):
            return found
        raise UnknownNameError(f"There are no draws of {listed(names)}, as all of it is data.")
    if isinstance(family, str) and (literal := _literal_cells(layouts, family)):
        return literal
    try:
        pattern = re.compile(family)
    except re.error as error:
        raise ModelError(
            f"family {family!r} is not a regular expression: {error}. "
            r'Put a backslash before a bracket, as in r"theta\[".'
        ) from None
    layouts = _public(layouts)
    found = (
        _matching(usual, pattern)
        or _matching(shown_cells(layouts.values()), pattern)
        or shown_cells(layout for name, layout in layouts.items() if pattern.search(name))
    )
    if not found:
        if isinstance(family, str) and variable_of(family) in layouts:
            named_cells(layouts, [family])  # this names the labels, if the subscript is not one
        drawn = [name for name, layout in layouts.items() if layout.shown.any()]
        cure = "It is data." if family in layouts else _suggest(pattern.pattern, drawn)
        raise UnknownNameError(f"No parameter matches family {family!r}. {cure}")
    return found


def named_cells(layouts: Mapping[str, Layout], names: Sequence[str]) -> list[Cells]:
    """Exactly these variables, slices and elements, each element once."""
    chosen: dict[str, list[Array]] = {}
    for name in names:
        own = [layouts[name]] if name in layouts else []
        # In draws that were read from a frame, each element is a variable of its own.
        own = own or [layout for n, layout in layouts.items() if name == split_element(n)[0]]
        for cells in shown_cells(own) if own else [find_cells(layouts, name)]:
            chosen.setdefault(cells.layout.name, []).append(cells.flat)
    once = {
        name: np.array(list(dict.fromkeys(np.concatenate(parts)))) if parts[1:] else parts[0]
        for name, parts in chosen.items()
    }
    return [Cells(layouts[name], flat) for name, flat in once.items() if len(flat)]


def _literal_cells(layouts: Mapping[str, Layout], family: str) -> list[Cells]:
    """The cells that `family` names if it is an element or a slice, and not a pattern."""
    match = _SUBSCRIPTED.fullmatch(family)
    if match and family in layouts:  # the variables of a tidy frame are its elements
        return shown_cells([layouts[family]])
    if match and match[1] in layouts and layouts[match[1]].shape:
        keys = _keys(layouts[match[1]], match[2])
        if all(not key or _RANGE.fullmatch(key) for key in keys):
            return named_cells(layouts, [family])
    return []


def _public(layouts: Mapping[str, Layout]) -> dict[str, Layout]:
    return {name: layout for name, layout in layouts.items() if not layout.internal}


def _matching(selection: Sequence[Cells], pattern: re.Pattern[str]) -> list[Cells]:
    matches = (
        cells[np.fromiter(map(bool, map(pattern.search, cells.names())), bool)]
        for cells in selection
    )
    return [cells for cells in matches if len(cells)]


def _suggest(word: str, known: Iterable[str]) -> str:
    names = list(known)
    return (
        did_you_mean(word, names) or f"The variables are: {listed(names, NAMES_LISTED) or 'none'}."
    )
