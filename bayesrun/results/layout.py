"""A variable's shape, labels and range, and the names that its axes get in tables."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.inputs.dataset import Axis, Label


@dataclass(frozen=True)
class Layout:
    """What tables and plots need to know about a variable, besides its draws.

    `shown` masks the cells that have draws to show, which undefined and observed cells do not.
    `constant` masks those that the model fixes. `lower` and `upper` bound every cell. An `internal`
    variable is one that bayesrun invented, and is never shown.
    """

    name: str
    shown: Array
    constant: Array
    axes: tuple[Axis, ...]
    discrete: bool = False
    lower: float = -math.inf
    upper: float = math.inf
    internal: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shown.shape


def decoded(values: Array, levels: Sequence[Label] | None) -> Any:
    """Data as the user gave them: codes as their `levels`, and whole numbers as integers."""
    if not levels:
        is_whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
        numbers = np.array(values, int if is_whole else float)
        return numbers if numbers.ndim else numbers.item()
    positions = np.nan_to_num(values).astype(int) - 1
    if values.ndim != 1:
        return np.array([*levels, None], object)[positions]
    import pandas as pd

    return pd.Categorical.from_codes(positions, list(levels))


def axis_labels(axis: Axis, size: int) -> Sequence[Label]:
    """The axis's labels, or 1, 2, ... if it has none."""
    return axis.labels or range(1, size + 1)


def plain_axes(variable: str, dimensions: int) -> tuple[Axis, ...]:
    """Unlabelled axes, named as ArviZ names them."""
    return tuple(Axis(f"{variable}_dim_{i}") for i in range(dimensions))


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3`, ... that is free."""
    return next(x for x in chain([name], (f"{name}_{i}" for i in count(2))) if x not in taken)
