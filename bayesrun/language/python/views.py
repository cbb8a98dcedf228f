"""A node seen as an array: its axes, and the expression for any one of its elements."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, Span
from bayesrun.language.vocabulary import Misuse

# The levels of a node that counts from 1, but along no dimension that the user has named.
UNNAMED_LEVELS = ""


class Extent(NamedTuple):
    """`whole * n + offset`, where n is the length of a dimension."""

    whole: int
    offset: int

    def moved(self, by: int) -> "Extent":
        return Extent(self.whole, self.offset + by)


WHOLE = Extent(1, 0)


class DimAxis(NamedTuple):
    """A dimension or a slice of it. `copy` tells a matrix's columns (1) from its rows (0)."""

    dim: str
    copy: int = 0
    length: Extent = WHOLE

    def __str__(self) -> str:
        if self.length == WHOLE:
            return self.dim
        whole, offset = self.length
        return f"all but {-offset} of {self.dim}" if whole else f"{offset} of {self.dim}"


type Axes = tuple[DimAxis, ...]
type Position = Mapping[DimAxis, Expr]


@dataclass
class View:
    """A node's axes, and `at`, which gives the spec's expression for one of its elements.

    For `a + b * x`, with `x` over `row`, `at({row: i})` is `a + b * x[i]`. Indices count from 1,
    and along `sliceable` axes they may be spans.

    `levels` is the dimension whose levels the values are, for ids and categories. `last` is the
    axis that the user put last, if that is clear.
    """

    axes: Axes
    at: Callable[[Position], Expr]
    sliceable: Axes = ()
    levels: str | None = None
    last: DimAxis | None = None


def variable_view(name: str, axes: Axes, levels: str | None = None) -> View:
    def at(position: Position) -> Expr:
        return Ref(name, tuple(position[axis] for axis in axes))

    return View(axes, at, axes, levels, axes[-1] if axes else None)


def axes_text(axes: Iterable[DimAxis]) -> str:
    return ", ".join(map(str, axes)) or "no dimension"


def with_copies_numbered(axes: Iterable[DimAxis]) -> Axes:
    """The axes, with `copy` counting up from 0 among those of one dimension."""
    dims: list[str] = []
    result = []
    for axis in axes:
        result.append(axis._replace(copy=dims.count(axis.dim)))
        dims.append(axis.dim)
    return tuple(result)


def merged(*groups: Iterable[DimAxis]) -> Axes:
    """Every axis once, in order of appearance."""
    found: dict[tuple[str, int], DimAxis] = {}
    for axis in (axis for group in groups for axis in group):
        if (first := found.setdefault((axis.dim, axis.copy), axis)) != axis:
            raise Misuse(
                f"One part of this runs over {first}, and another over {axis}.",
                "Slice them to the same length, as in x[1:] and y[:-1].",
            )
    return tuple(found.values())


def require_within(inner: Axes, outer: Axes) -> None:
    """Refuses axes of `inner` that `outer` lacks."""
    if extra := merged(outer, inner)[len(outer) :]:
        raise Misuse(
            f"This is laid out over {axes_text(outer)}, but part of it runs over"
            f" {axes_text(extra)}.",
            f"List {extra[0].dim} as well, or pick its elements with a subscript,"
            f" as in a[{extra[0].dim}] for an Index.",
        )


def laid_over(view: View, axes: Axes) -> View:
    require_within(view.axes, axes)
    return replace(view, axes=axes, last=axes[-1] if axes else None)


def relabelled(view: View, new: Mapping[DimAxis, DimAxis]) -> View:
    """The same view, with some of its axes renamed."""

    def at(position: Position) -> Expr:
        return view.at({**position, **{old: position[axis] for old, axis in new.items()}})

    axes, sliceable = (tuple(new.get(a, a) for a in group) for group in (view.axes, view.sliceable))
    return View(axes, at, sliceable, view.levels, view.last and new.get(view.last, view.last))


def elementwise(combine: Callable[..., Expr], operands: Sequence[View]) -> View:
    """The view that combines the operands' elements, over every axis that any of them has."""
    axes = merged(*(operand.axes for operand in operands))
    widest = max(operands, key=lambda operand: len(operand.axes))
    if len(widest.axes) == len(axes):
        axes = widest.axes

    def at(position: Position) -> Expr:
        return combine(*[operand.at(position) for operand in operands])

    return View(axes, at, last=widest.last if axes == widest.axes else None)


def shifted(index: Expr, by: float) -> Expr:
    """`index + by`, with the numbers added up."""
    match index:
        case Number(value):
            return Number(value + by)
        case Span(Expr() as first, Expr() as last):
            return Span(shifted(first, by), shifted(last, by))
        case Call("+" | "-" as sign, (inner, Number(value))):
            return shifted(inner, by + (value if sign == "+" else -value))
    if by == 0:
        return index
    return index + by if by > 0 else index - -by
