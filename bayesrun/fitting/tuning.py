"""The warm-up and the engine options that suit a model."""

from typing import Any

from bayesrun.analysis.bound import Bound

WARMUP = 1000


def engine_defaults(model: Bound, backend: str, optimize: bool) -> tuple[int, dict[str, Any]]:
    return WARMUP, {}
