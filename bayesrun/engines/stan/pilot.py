"""One short chain that finds a metric for all the others.

It runs in stages. Stan tunes the step size within each, and the metric is estimated between them.
Nothing here depends on timings, so the same seed gives the same metric.

When chains have already run with a metric, all of them fly one further stage to improve it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.engines.stan import metric, settings

# Iterations, and the deepest tree: long trajectories are wasted while the metric is poor.
_STAGES = ((30, 5), (40, 6), (80, 7), (120, 8), (200, 10), (300, 10))
_EARLIEST_END = 2
REFINING_STAGE = 3
_SETTLED = 3.0  # the mismatch between one stage's metric and the next
_MOST_DENSE = 600  # dimensions
# The best acceptance rate for many independent coordinates (Beskos and others, 2013), and how
# many of those it takes for each coordinate that is not.
_BOLD_ADAPT_DELTA, _MANY_INDEPENDENT = 0.65, 100

type Start = Mapping[str, Array]


class Stage(NamedTuple):
    """A run's last draw, and its positions and gradients on Stan's unconstrained scale."""

    last: Start
    log_density: Array
    steps: Array
    points: Array
    gradients: Array


class Pilot(NamedTuple):
    """The chains between stages. `metric` is the inverse metric, or None until they move."""

    starts: Sequence[Start]
    stages: int = 0
    metric: Array | None = None
    steps: float = 0.0  # per iteration, lately
    finished: bool = False
    adapt_delta: float | None = None  # if the posterior allows longer steps than Stan's own

    @property
    def next_iterations(self) -> int:
        return _STAGES[self.stages][0]


def advance(
    pilot: Pilot, run: Callable[[Sequence[Start], dict[str, Any]], list[Stage]], data_size: int
) -> Pilot:
    """Run the next stage, and estimate the metric from it."""
    number, previous = pilot.stages, pilot.metric
    iterations, depth = _STAGES[number]
    arguments = settings.with_metric(previous, iterations) | {"max_treedepth": depth}
    stages = run(pilot.starts, arguments | {"chain_ids": 2**20 + number})
    arrived = max(map(_arrival, stages))
    points = np.concatenate([stage.points[arrived:] for stage in stages])
    gradients = np.concatenate([stage.gradients[arrived:] for stage in stages])
    found = _best_metric(points, gradients, data_size)
    settled = (
        number >= _EARLIEST_END
        and arrived < iterations // 2
        and found is not None
        and previous is not None
        and metric.mismatch(found, previous) < _SETTLED
    )
    steps = float(np.mean([stage.steps[iterations // 2 :] for stage in stages]))
    finished = settled or len(stages) > 1 or number + 1 == len(_STAGES)
    lasts = [stage.last for stage in stages]
    others = metric.entangled(points, gradients).sum()
    is_simple = settled and points.shape[1] > _MANY_INDEPENDENT * (5 + others)
    found, delta = previous if found is None else found, _BOLD_ADAPT_DELTA if is_simple else None
    return Pilot(lasts, number + 1, found, steps, finished, delta)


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
    plain = metric.hastened(diagonal, points, gradients)
    if size > _MOST_DENSE or len(np.unique(points[:, 0])) < min(size, 60):
        return plain
    dense = metric.estimate(points, gradients, dense=True)
    step, extra = 3000 + 30 * size + 5 * data_size, size**2 + size**3 / 100  # rough nanoseconds
    return dense if metric.mismatch(dense, diagonal) > 1.2 * (1 + extra / step) else plain
