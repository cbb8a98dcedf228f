"""Plots of draws, named as in R's ggmcmc. Each is loaded on first use, as plotnine is slow to."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesrun.plots.caterpillar import ggs_caterpillar
    from bayesrun.plots.choice import ggs
    from bayesrun.plots.convergence import ggs_effective, ggs_geweke, ggs_Rhat
    from bayesrun.plots.density import ggs_compare_partial, ggs_density, ggs_histogram
    from bayesrun.plots.joint import ggs_crosscorrelation, ggs_pairs
    from bayesrun.plots.ppc import ggs_ppc, ggs_ppmean, ggs_ppsd
    from bayesrun.plots.predictions import plot_predictions
    from bayesrun.plots.traces import ggs_autocorrelation, ggs_rank, ggs_running, ggs_traceplot

__all__ = [
    "ggs",
    "ggs_Rhat",
    "ggs_autocorrelation",
    "ggs_caterpillar",
    "ggs_compare_partial",
    "ggs_crosscorrelation",
    "ggs_density",
    "ggs_effective",
    "ggs_geweke",
    "ggs_histogram",
    "ggs_pairs",
    "ggs_ppc",
    "ggs_ppmean",
    "ggs_ppsd",
    "ggs_rank",
    "ggs_running",
    "ggs_traceplot",
    "plot_predictions",
]

_HOMES = (
    "choice",
    "density",
    "traces",
    "caterpillar",
    "convergence",
    "joint",
    "predictions",
    "ppc",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _HOMES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
