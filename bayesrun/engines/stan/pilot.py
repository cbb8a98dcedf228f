"""One short chain that finds a metric for all the others.

It runs in stages. Stan tunes the step size within each, and the metric is estimated between them.
Nothing here depends on timings, so the same seed gives the same metric.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.engines.stan import metric, settings

# Iterations, and the deepest tree: long trajectories are wasted while the metric is poor.
_STAGES = ((30, 5), (40, 6), (80, 7), (120, 8), (200, 10), (300, 10))
_EARLIEST_END = 2
USUAL_ITERATIONS = sum(iterations for iterations, _ in _STAGES[: _EARLIEST_END + 1])
_SETTLED = 3.0  # the mismatch between one stage's metric and the next
_MOST_DENSE = 600  # dimensions

type Start = Mapping[str, Array]


class Stage(NamedTuple):
    """A run's last draw, and its positions and gradients on Stan's unconstrained scale."""

    last: Start
    log_density: Array
    points: Array
    gradients: Array


def find_metric(
    run: Callable[[Start, dict[str, Any]], Stage], start: Start, data_size: int
) -> Array | None:
    """The inverse metric, or None if the chain never moved."""
    found: Array | None = None
    for number, (iterations, depth) in enumerate(_STAGES):
        arguments = settings.with_metric(found, iterations) | {"max_treedepth": depth}
        stage = run(start, arguments | {"chain_ids": 2**20 + number})
        start, arrived = stage.last, _arrival(stage)
        points, gradients = stage.points[arrived:], stage.gradients[arrived:]
        previous, found = found, _best_metric(points, gradients, data_size)
        if found is None:
            found = previous
            continue
        may_end = number >= _EARLIEST_END and arrived < iterations // 2
        if may_end and previous is not None and metric.mismatch(found, previous) < _SETTLED:
            break
    return found


def _arrival(stage: Stage) -> int:
    """The draws to drop because the chain was still climbing: at most two thirds."""
    late = stage.log_density[-len(stage.log_density) // 3 :]
    floor = np.median(late) - 2 * np.sqrt(stage.points.shape[1] / 2)
    return min(int(np.argmax(stage.log_density >= floor)), len(stage.log_density) - len(late))


def _best_metric(points: Array, gradients: Array, data_size: int) -> Array | None:
    """Dense if that shortens trajectories by more than it slows each step."""
    size = points.shape[1]
    with np.errstate(all="ignore"):
        diagonal = metric.estimate(points, gradients, dense=False)
    if not (size and np.isfinite(diagonal).all() and (diagonal > 0).all()):
        return None
    if size > _MOST_DENSE or len(np.unique(points[:, 0])) < min(size, 60):
        return diagonal
    dense = metric.estimate(points, gradients, dense=True)
    step, extra = 3000 + 30 * size + 5 * data_size, size**2 + size**3 / 100  # rough nanoseconds
    return dense if metric.mismatch(dense, diagonal) > 1.2 * (1 + extra / step) else diagonal
