"""One Bayesian model, run on JAGS or Stan.

Public names load on first use, so that `import bayesrun` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesrun.errors import (
    BayesrunError,
    ConvergenceWarning,
    DataError,
    EngineError,
    ModelError,
)

if TYPE_CHECKING:
    from bayesrun.batches.batch import Batch as Batch
    from bayesrun.batches.calibration import calibrate as calibrate
    from bayesrun.batches.calibration import recover as recover
    from bayesrun.batches.run import fit_many as fit_many
    from bayesrun.fitting.fit import Fit as Fit
    from bayesrun.front.python import *  # noqa: F403
    from bayesrun.model import Model as Model
    from bayesrun.plots import *  # noqa: F403
    from bayesrun.workflows.backends import compare_backends as compare_backends
    from bayesrun.workflows.factors import bayes_factor as bayes_factor
    from bayesrun.workflows.factors import savage_dickey as savage_dickey
    from bayesrun.workflows.loading import load as load
    from bayesrun.workflows.models import compare_models as compare_models
    from bayesrun.workflows.predictive import predictive_check as predictive_check

__version__ = "0.1.0"

_HOMES = {
    "Batch": "batches.batch",
    "Fit": "fitting.fit",
    "Model": "model",
    "bayes_factor": "workflows.factors",
    "calibrate": "batches.calibration",
    "compare_backends": "workflows.backends",
    "compare_models": "workflows.models",
    "fit_many": "batches.run",
    "load": "workflows.loading",
    "predictive_check": "workflows.predictive",
    "recover": "batches.calibration",
    "savage_dickey": "workflows.factors",
}
_ERRORS = (BayesrunError, ConvergenceWarning, DataError, EngineError, ModelError)
_PACKAGES = ("plots", "front.python")  # all of whose `__all__` is public


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name in _HOMES:
        return getattr(import_module(f"bayesrun.{_HOMES[name]}"), name)
    for package in _PACKAGES if not name.startswith("_") else ():
        if name in (module := import_module(f"bayesrun.{package}")).__all__:
            return getattr(module, name)
    raise AttributeError(f"module 'bayesrun' has no attribute {name!r}")


def __dir__() -> list[str]:
    exported = (name for each in _PACKAGES for name in import_module(f"bayesrun.{each}").__all__)
    return sorted([*_HOMES, *exported, *(error.__name__ for error in _ERRORS)])
