"""Stan's options, under CmdStan's names, and what CmdStanPy calls them."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from bayesrun.arrays import Array
from bayesrun.engines.options import Rule, check

MAX_TREEDEPTH = 10
PILOT = "pilot"  # not one of Stan's own metrics: see pilot.py
_METRICS = ("diag_e", "dense_e", "unit_e", PILOT)
_WINDOWS = {
    "init_buffer": "adapt_init_phase",
    "window": "adapt_metric_window",
    "term_buffer": "adapt_step_size",
}


def _between(kind: Any, low: float, high: float, wanted: str) -> Rule:
    return Rule(
        wanted, lambda x: isinstance(x, kind) and not isinstance(x, bool) and low < x < high
    )


_ITERATIONS = _between(Integral, 0, 2**31, "a positive whole number of iterations")
_RULES = {
    "adapt_delta": _between(Real, 0, 1, "a number between 0 and 1, such as 0.95"),
    "max_treedepth": _between(Integral, 0, 31, "a whole number from 1 to 30"),
    "metric": Rule(f"one of {', '.join(_METRICS)}", lambda x: isinstance(x, str) and x in _METRICS),
    "step_size": _between(Real, 0, math.inf, "a positive number"),
    **dict.fromkeys(_WINDOWS, _ITERATIONS),
}
OPTIONS = tuple(_RULES)


def check_options(options: Mapping[str, Any]) -> None:
    check("Stan", _RULES, options)


def adapting(options: Mapping[str, Any], warmup: int) -> dict[str, Any]:
    """CmdStanPy's arguments for chains that tune themselves."""
    if not warmup:
        fixed = {key: options[key] for key in ("metric", "step_size") if key in options}
        return fixed | {"adapt_engaged": False, "iter_warmup": 0}
    renamed = {_WINDOWS.get(key, key): value for key, value in options.items()}
    return renamed | {"iter_warmup": warmup}


def with_metric(inverse: Array | None, warmup: int) -> dict[str, Any]:
    """CmdStanPy's arguments for chains that keep a metric, and tune only their step size."""
    arguments: dict[str, Any] = {"iter_warmup": warmup, "adapt_init_phase": 0}
    arguments |= {"adapt_metric_window": 0, "adapt_step_size": 0}  # a window that never ends
    if inverse is None:
        return arguments
    kind = "diag_e" if inverse.ndim == 1 else "dense_e"
    return arguments | {"metric": kind, "inv_metric": [inverse.tolist()]}


def tuned(tuning: Mapping[str, Any], chains: int, warmup: int) -> dict[str, Any]:
    """CmdStanPy's arguments for chains that reuse a tuning. One chain's can serve several."""
    arguments = {"adapt_engaged": False, "iter_warmup": warmup, "metric": tuning["metric"]}
    for key in "step_size", "inv_metric":
        if values := tuning[key]:
            arguments[key] = [values[chain % len(values)] for chain in range(chains)]
    return arguments
