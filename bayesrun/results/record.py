"""What a run of an engine leaves behind: its draws, its verdict and the state of its chains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.engines.job import Chains
from bayesrun.results.diagnostics import Diagnosis
from bayesrun.results.layout import Layout

type Point = Mapping[str, Array]  # one chain's values of what the engine samples


@dataclass(frozen=True, eq=False)
class Segment:
    """The draws of one run or one extension of a fit.

    `parameters(name)` gives (chains * draws, cells) for each of `names`, and every other variable
    follows from those. `judged` lays out the cells that diagnostics cover.
    """

    chains: int
    draws: int
    names: tuple[str, ...]
    parameters: Callable[[str], Array]
    layouts: Mapping[str, Layout]
    judged: Mapping[str, Layout]
    stats: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """What the chains need in order to carry on.

    `stream` numbers the last random stream that was used, and `thin` is the thinning that was
    added to the user's own. A fit that was cut short also has the engine's `unfinished` draws.
    """

    points: Sequence[Point]
    tuning: Mapping[str, Any]
    options: Mapping[str, Any]
    stream: int = 0
    thin: int = 1
    unfinished: Chains | None = None


@dataclass(frozen=True)
class Record:
    """What was run, and how it went. `widening` and `weak` are those of the plan's `Context`.

    A fit is not `finished` if Ctrl-C, a kill or the time limit stopped it.
    """

    backend: str
    source: str
    rewrites: tuple[str, ...]
    notes: tuple[str, ...]
    timings: Mapping[str, float]
    warmup: int
    widening: int
    diagnosis: Diagnosis
    checkpoint: Checkpoint
    finished: bool = True
    weak: tuple[str, ...] = ()


def joined_draws(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Arrays of (chain, draw, ...), one part after another."""
    return {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}
