"""Every variable of a model, from draws of its free cells."""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any, cast

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.order import block_parents, schedule
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.evaluate import (
    CELLS_PER_STEP,
    chunks,
    compute,
    draw,
    start_state,
    warn_of_failed_draws,
)
from bayesrun.errors import ModelError
from bayesrun.language.spec.name_graph import reachable

type Values = Callable[[str], Array]  # a variable's name to its draws, as (draws, cells)

MAX_RESULT_VALUES = 250_000_000  # 2 GB
_CHUNK_CELLS = 8_000_000  # each chunk has its own random stream, so saved fits depend on this
_MOST_DENSE = 5_000_000  # values, in the draws of a variable whose cells are mostly known


class Stream(IntEnum):
    """The number that follows a seed, to give each use its own random numbers.

    Saved fits replay these, so no value may change.
    """

    STARTS = 1
    RESTORING = 2  # the parameters that rewrites took from the engine
    COMPLETING = 3  # the draws of JAGS, or of an approximation
    COMPLETING_STAN = 4
    PRIOR_CONSTRAINED = 4
    PRIOR = 5
    GRID = 6
    RANKS = 6  # of simulation-based calibration
    QUAP = 7
    PREDICTION = 7
    CENSORED = 8
    EVIDENCE = 11
    MIRRORS = 14
    MODES = 15


def check_result_size(name: str, draws: int, cells: int) -> None:
    """Refuse draws of a variable that would take over 2 GB."""
    if draws * cells > MAX_RESULT_VALUES:
        raise ModelError(
            f"{draws:,} draws of {name} ({cells:,} elements) would take "
            f"{draws * cells * 8 / 1e9:,.1f} GB, and the limit is 2 GB."
            "\nKeep fewer draws (draws=, thin=), or ask for a smaller variable."
        )


def is_large(draws: int, cells: int) -> bool:
    """Whether a variable's draws are too many to compute for the sake of a few cells."""
    return 5 * draws * cells > MAX_RESULT_VALUES


class Sparse:
    """Stands for a (draws, cells) array in which only the cells of `mask` vary: `values` has those.

    `sparse[rows]` and `sparse[rows, cells]` give ordinary arrays. Any other use makes the whole.
    """

    def __init__(self, name: str, values: Array, mask: Array, rest: Array) -> None:
        self.name, self.values, self.mask, self.rest = name, values, mask, rest
        self.shape = len(values), len(mask)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> Array:
        rows, cells = key if isinstance(key, tuple) else (key, slice(None))
        values, varies = self.values[rows], self.mask[cells]
        check_result_size(self.name, math.prod(values.shape[:-1]), varies.size)
        result = np.empty((*values.shape[:-1], varies.size))
        result[...] = self.rest[cells]
        result[..., varies] = values[..., (np.cumsum(self.mask) - 1)[cells][varies]]
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[:]

    def reshape(self, *shape: Any) -> Array:
        return self[:].reshape(*shape)


def spread(name: str, values: Array, mask: Array, rest: Array | None = None) -> Array:
    """From the draws of the cells in `mask` to those of all cells, with `rest` or NaN elsewhere."""
    if values.shape[1] == mask.size:
        return values
    sparse = Sparse(name, values, mask, np.full(mask.size, np.nan) if rest is None else rest)
    return cast("Array", sparse) if _is_sparse(len(values), mask) else sparse[:]


def _is_sparse(draws: int, mask: Array) -> bool:
    return draws * mask.size > _MOST_DENSE and 4 * int(mask.sum()) < mask.size


class Completion:
    """Gives any variable's draws, as (draws, cells), from those of the `free` cells.

    It computes derived cells and draws forward ones when they are asked for. Each step of each
    chunk has a random stream of its own, so answers do not depend on what was asked before, and
    variables asked for separately still belong to one joint draw.
    """

    def __init__(self, bound: BoundModel, free: Values, draws: int, seed: tuple[int, ...]) -> None:
        self.bound, self.free, self.draws, self.seed = bound, free, draws, seed
        self._sampled = set(bound.names_with(Role.FREE))
        self._unknown = bound.blocks_with(Role.DERIVED, Role.FORWARD)
        self._done: dict[str, Array] = {}
        self._warned = False

    def __call__(self, name: str) -> Array:
        if name not in self._done:
            variable = self.bound.variables[name]
            unknown = variable.has(Role.FREE, Role.FORWARD, Role.DERIVED)
            cells = np.flatnonzero(unknown) if _is_sparse(self.draws, unknown) else slice(None)
            self._done[name] = spread(name, self.part(name, cells), unknown, variable.value)
        return self._done[name]

    def part(self, name: str, cells: Array | slice) -> Array:
        """The same draws, of some cells only."""
        size = self.bound.variables[name].value[cells].size
        check_result_size(name, self.draws, size)
        with np.errstate(all="ignore"):
            return self._complete(name, cells, size)

    @cached_property
    def _steps(self) -> list[tuple[Block, Block]]:
        return [(block, block.take(rows)) for block, rows in schedule(self._unknown)]

    @cached_property
    def _parents(self) -> dict[Block, list[Block]]:
        return block_parents(self._unknown)

    def _complete(self, name: str, cells: Array | slice, size: int) -> Array:
        wanted = reachable([block for block in self._unknown if block.name == name], self._parents)
        read = {name, *(parent for block in wanted for parent, _ in block.reads)}
        free = {parent: self.free(parent) for parent in read & self._sampled}
        if not wanted:
            variable = self.bound.variables[name]
            if name not in free:
                return np.broadcast_to(variable.value[cells], (self.draws, size))
            is_free, given = variable.has(Role.FREE)[cells], free[name]
            given = given if isinstance(given, Sparse) else given.reshape(self.draws, -1)
            own = np.asarray(given[:, cells], float)
            return own if is_free.all() else np.where(is_free, own, variable.value[cells])
        steps = [(n, step) for n, (block, step) in enumerate(self._steps) if block in wanted]
        result = np.empty((self.draws, size))
        room = max(_CHUNK_CELLS, CELLS_PER_STEP * len(self._steps))
        for part in chunks(self.bound, self.draws, room):
            chunk = {parent: values[part] for parent, values in free.items()}
            state = start_state(self.bound, chunk, part.stop - part.start)
            for number, step in steps:
                if step.law:
                    rng = np.random.default_rng([*self.seed, part.start, number])
                    state.assign(step.name, step.cells, drawn := draw(step, state, rng))
                    self._warned = self._warned or warn_of_failed_draws(step, drawn, state)
                else:
                    compute(step, state)
            result[part] = state[name][:, cells]
        return result


def forward_sample(bound: BoundModel, draws: int, seed: tuple[int, ...]) -> Completion:
    """Draws of a model in which nothing is free."""
    nothing: dict[str, Array] = {}
    return Completion(bound, nothing.__getitem__, draws, seed)
