"""A model's variables, with the value and the role of each cell."""

import math
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from bayesrun.arrays import Array, element_name


class Role(IntEnum):
    """What a cell is, given the data."""

    UNDEFINED = 0
    CONSTANT = 1  # data with no distribution, or computed from data alone
    OBSERVED = 2
    FREE = 3  # random, with an observed descendant: what an engine samples
    FORWARD = 4  # random, with no observed descendant: drawn afterwards
    DERIVED = 5  # computed from something random


class Variable:
    """Every array here is flat, in row-major order. `value` is NaN where the cell is not known."""

    def __init__(self, name: str, shape: tuple[int, ...], data: Array | None = None) -> None:
        self.name = name
        self.shape = shape
        self.size = math.prod(shape)
        self.given = data is not None
        self.value = np.full(self.size, np.nan) if data is None else data.astype(float).ravel()
        self.known = ~np.isnan(self.value)
        self.role = self.known.astype(np.int8) * np.int8(Role.CONSTANT)
        self.used = np.zeros(self.size, bool)

    def has(self, *roles: Role) -> Array:
        """A flat mask of the cells with one of the roles."""
        return np.logical_or.reduce([self.role == int(role) for role in roles])

    def element(self, cell: int) -> str:
        return element_name(self.name, self.shape, cell)


class State(dict[str, Array]):
    """Values for many draws at once: (draws or 1, cells) per variable, the data to begin with."""

    def __init__(self, variables: Mapping[str, Variable], draws: int = 1) -> None:
        self.variables = variables
        self.draws = draws

    def __missing__(self, name: str) -> Array:
        return self.variables[name].value[None]

    def assign(self, name: str, cells: Array, values: Array) -> None:
        if name not in self:
            self[name] = np.repeat(self[name], self.draws, axis=0)
        self[name][:, cells] = values


def shape_words(shape: tuple[int, ...]) -> str:
    if not shape:
        return "a single number"
    if len(shape) == 1:
        return f"a vector of length {shape[0]}"
    return f"a {' x '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"
