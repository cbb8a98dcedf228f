"""Functions that sum over the values of discrete unknowns. Only rewrites for Stan use them.

All arguments but the first are data that every row shares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.catalog.containers import as_vector
from bayesrun.catalog.rows import Function


class Step(NamedTuple):
    """New nodes from pairs of earlier ones: their `log_sum_exp` if `either`, or else their sum."""

    either: bool
    left: Array
    right: Array


def run_steps(inputs: Array, steps: Sequence[Step]) -> Array:
    """Every node, along the first axis: the inputs, and then the results of each step."""
    end = len(inputs)
    nodes = np.empty((end + sum(len(step.left) for step in steps), *inputs.shape[1:]))
    nodes[:end] = inputs
    for either, left, right in steps:
        combine = np.logaddexp if either else np.add
        combine(nodes[left], nodes[right], out=nodes[end : (end := end + len(left))])
    return nodes


def _indices(data: Array) -> Array:
    return as_vector(data)[0, 0].astype(np.intp)


def _sum_out(terms: Array, steps: Array, lefts: Array, rights: Array, roots: Array) -> Array:
    """`steps` holds each step's length, negated if it is `either`. Nodes are counted from 1."""
    lengths = _indices(steps)
    ends = np.cumsum(np.abs(lengths))
    sides = (np.split(_indices(side) - 1, ends)[:-1] for side in (lefts, rights))
    inputs = np.moveaxis(as_vector(terms), -1, 0)
    nodes = run_steps(inputs, list(map(Step, lengths < 0, *sides)))
    return np.moveaxis(nodes[_indices(roots) - 1], 0, -1)


def _row(name: str, evaluate: object, count: int) -> Function:
    assert callable(evaluate)
    slots = ", ".join(f"{{{position}}}" for position in range(count))
    return Function(name, evaluate, f"{name}({slots})", count, count, False, module=None)


ROWS = (_row("sum_out", _sum_out, 5),)
