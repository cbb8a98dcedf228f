"""Names and labels for the dimensions of frames and of ArviZ's trees."""

from collections.abc import Container, Sequence
from itertools import chain, count

from bayesrun.inputs.dataset import Axis, Label


def axis_labels(axis: Axis, size: int) -> Sequence[Label]:
    return axis.labels or range(1, size + 1)


def plain_axes(variable: str, dimensions: int) -> tuple[Axis, ...]:
    return tuple(Axis(f"{variable}_dim_{i}") for i in range(dimensions))


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3`, ... that is free."""
    return next(x for x in chain([name], (f"{name}_{i}" for i in count(2))) if x not in taken)
