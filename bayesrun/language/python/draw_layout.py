"""Lining a distribution up with its dimensions: which axes one draw fills, and which repeat it.

In `MvNormal(0, cov=S).over(group, effect)`, with `S` over `effect` twice, a draw fills `effect`
(the event) and is made for each `group` (the batch).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesrun.language import vocabulary
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.python.declarations import Random
from bayesrun.language.python.nodes import Applied, Constant, Dim, Node, Spread, Stack
from bayesrun.language.python.operations import Operations
from bayesrun.language.python.views import (
    UNNAMED_LEVELS,
    WHOLE,
    Axes,
    DimAxis,
    Position,
    View,
    axes_text,
    elementwise,
    merged,
    relabelled,
    require_within,
    with_copies_numbered,
)
from bayesrun.language.spec.expressions import Expr, Law, Number, call
from bayesrun.language.vocabulary import Misuse

CATEGORICAL_LAWS = ("dcat", "dordered.logit", "dordered.probit")

# The rank of the value, and the ranks of the arguments, for laws that the catalog lacks.
# The first two arguments of car.normal are vectors that run along no dimension.
_RANKS = {"lkj": (2, [0]), "inverse gamma": (0, [0, 0]), "car.normal": (1, [0, 0, 1, 0])}


@dataclass(frozen=True)
class DrawLayout:
    """One draw is made for each position in `batch`, and fills the axes in `event`."""

    axes: Axes
    event: Axes
    levels: str | None
    law: Callable[[Position], Law]

    @property
    def batch(self) -> Axes:
        return tuple(axis for axis in self.axes if axis not in self.event)


def lay_out_draws(
    operations: Operations, node: Random, over: Axes | None, inherited: Axes = ()
) -> DrawLayout:
    """Work out which axes the node's draws run over, and its law at each position.

    `over` is what `.over()` listed: every axis, except perhaps those that one draw fills. Without
    it, the axes are those of the arguments, and any `inherited` from a node that this one replaces.
    """
    rank, ranks = _ranks(node)
    outer = inherited if over is None else over
    dim = _vector_dim(operations, node, outer) if rank or any(ranks) else ""
    views = [
        _argument(operations, arg, (DimAxis(dim, 0), DimAxis(dim, 1))[:r] if r else outer[-1:])
        for arg, r in zip(node.args, ranks, strict=True)
    ]
    if node.law == "dmnorm.vcov" and len(views) == 3:
        views, ranks = [views[0], _covariance(views[1], views[2], dim)], ranks[:2]
    alongs = [_along(view, dim, r) for view, r in zip(views, ranks, strict=True)]
    bounds = [None if end is None else operations.view(end) for end in (node.lower, node.upper)]
    operations.require_numbers([*views, *filter(None, bounds)])
    batch = merged(
        *(
            [a for a in view.axes if a not in along]
            for view, along in zip(views, alongs, strict=True)
        ),
        *(bound.axes for bound in bounds if bound),
    )
    axes, event = _layout(outer, batch, dim, rank)
    if over is not None:
        require_within(batch, tuple(axis for axis in over if axis not in event))
    args = [
        operations.vector(view, along, "matrix" if len(along) > 1 else "vector")
        for view, along in zip(views, alongs, strict=True)
    ]

    def law(position: Position) -> Law:
        whole = Law(node.law, tuple(arg(position) for arg in args))
        lower, upper = (bound.at(position) if bound else None for bound in bounds)
        return vocabulary.truncated(whole, lower, upper, node.title)

    return DrawLayout(axes, event, _levels(operations, node, dim), law)


def _ranks(node: Random) -> tuple[int, list[int]]:
    """The number of axes of one draw, and of each argument."""
    if node.law in _RANKS:
        return _RANKS[node.law]
    row = DISTRIBUTIONS[node.law]
    ranks = [parameter.rank for parameter in row.parameters]
    return row.rank, [*ranks, 1][: len(node.args)]  # MvNormal's sd is one argument more.


def levels_of(operations: Operations, node: Random, outer: Axes) -> str | None:
    """The dimension whose levels a categorical draw takes, or None for any other draw."""
    return _levels(operations, node, _vector_dim(operations, node, outer))


def _levels(operations: Operations, node: Random, dim: str) -> str | None:
    if node.law == "dcat" and dim in operations.draft.members.current:
        return dim
    return UNNAMED_LEVELS if node.law in CATEGORICAL_LAWS else None


def _written_array(operations: Operations, node: Node) -> Constant | Stack | None:
    """The list that is the argument, perhaps since turned into a precision or a rate."""
    if operations.draft.members.name_of(node) is not None:
        return None
    if isinstance(node, Constant):
        return node if node.values.ndim and not node.dims else None
    if isinstance(node, Spread):
        return _written_array(operations, node.operand)
    if isinstance(node, Applied) and all(
        isinstance(p, Constant | Stack | Spread) for p in node.operands
    ):
        found = (_written_array(operations, part) for part in node.operands)
        return next((array for array in found if array is not None), None)
    return node if isinstance(node, Stack) else None


def _argument(operations: Operations, node: Node, axes: Axes) -> View:
    """The view of an argument. If it is a plain list, that is taken to run along `axes`."""
    array = _written_array(operations, node)
    if array is None or len(array.shape) != len(axes):
        return operations.view(node)
    draft = operations.draft
    if not isinstance(node, Applied):
        if isinstance(array, Constant):
            return draft.constant(draft.internal("values"), array.values, axes)
        items = (Spread(node.name, x) if isinstance(node, Spread) else x for x in array.items)
        return _stacked(operations, [operations.view(item) for item in items], array.shape, axes)
    parts = [_argument(operations, part, axes) for part in node.operands]
    return elementwise(lambda *args: call(node.function, *args), parts)


def _stacked(operations: Operations, items: list[View], shape: tuple[int, ...], axes: Axes) -> View:
    """A variable with the items along `axes`, and whatever dimensions they have before those."""
    draft, batch = operations.draft, merged(*(item.axes for item in items))
    operations.require_numbers(items)
    if shared := {axis.dim for axis in axes} & {axis.dim for axis in batch}:
        raise Misuse(
            f"This list runs along {shared.pop()}, and so do the nodes in it.",
            "Give one element for each place in the list, or name its dimension with dim=.",
        )
    draft.fix_lengths(axes, shape)
    stack = draft.variable(draft.internal("values"), (*batch, *axes))
    loops, position = draft.loops(batch)
    for item, index in zip(items, np.ndindex(shape), strict=True):
        place = {axis: Number(at + 1) for axis, at in zip(axes, index, strict=True)}
        draft.write(stack.at({**position, **place}), item.at(position), loops)
    return stack


def _vector_dim(operations: Operations, node: Random, outer: Axes) -> str:
    """The dimension that the law's vectors and matrices run along."""
    if node.dim is not None:
        return operations.draft.dim_name(node.dim)
    rank, ranks = _ranks(node)
    wide = [(arg, r) for arg, r in zip(node.args, ranks, strict=True) if r]
    arrays = [_written_array(operations, arg) for arg, _ in wide]
    views = [(operations.view(a), r) for (a, r), x in zip(wide, arrays, strict=True) if x is None]
    if repeated := [axis for view, r in views if r == 2 for axis in view.axes if axis.copy]:
        return repeated[0].dim
    axes = merged(*(view.axes for view, _ in views))
    candidates = [axis for axis in axes if axis not in outer]
    if rank and outer and not candidates:
        return outer[-1].dim
    if choice := _clear_choice(candidates or axes, [view for view, _ in views]):
        return choice.dim
    if not axes and (lengths := [array.shape[0] for array in arrays if array is not None]):
        return operations.draft.dim_name(Dim(lengths[0]))
    raise Misuse(
        f"It is unclear which dimension the vectors here run along; they have {axes_text(axes)}.",
        "Name it with dim=, or list the dimensions with .over(...).",
    )


def _clear_choice(candidates: Sequence[DimAxis], views: Sequence[View]) -> DimAxis | None:
    """The only dimension among the candidates, or else the one that every view has last."""
    if len({axis.dim for axis in candidates}) == 1:
        return candidates[0]
    lasts = {view.last for view in views if view.axes}
    return lasts.pop() if len(lasts) == 1 and lasts <= {*candidates} else None


def _along(view: View, dim: str, rank: int) -> Axes:
    """The axes of an argument that one draw uses whole."""
    if not rank:
        return ()
    own = tuple(axis for axis in view.axes if axis.dim == dim)[-rank:]
    if any(axis.length != WHOLE for axis in own):
        raise Misuse(f"A vector here must run over all of {dim}.", "Declare a Dim of its length.")
    if rank == 2 and len(own) < 2:
        raise Misuse(
            f"A matrix here must run over {dim} twice, but this runs over {axes_text(view.axes)}.",
            f"Declare it as Data({dim}, {dim}), or write it as a list of lists.",
        )
    return own or (DimAxis(dim),)


def _covariance(correlation: View, sd: View, dim: str) -> View:
    """The covariance matrix with these correlations and standard deviations."""
    rows, columns = _along(correlation, dim, 2)
    sides = [relabelled(sd, dict.fromkeys(_along(sd, dim, 1), axis)) for axis in (rows, columns)]

    def product(first: Expr, second: Expr, rho: Expr) -> Expr:
        return first * second * rho

    return elementwise(product, [*sides, correlation])


def _layout(outer: Axes, batch: Axes, dim: str, rank: int) -> tuple[Axes, Axes]:
    """The variable's axes, and the event's among them."""
    listed_event = tuple(axis for axis in outer if axis.dim == dim)[-rank:] if rank else ()
    if len(listed_event) == rank and not {*listed_event} & {*batch}:
        return merged(outer, batch), listed_event
    others = merged((axis for axis in outer if axis not in listed_event), batch)
    axes = with_copies_numbered((*others, *[DimAxis(dim)] * rank))
    return axes, axes[len(others) :]
