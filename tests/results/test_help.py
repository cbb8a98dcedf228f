"""What a user gets back explains itself to `help()`."""

import inspect
from pkgutil import resolve_name

import pytest

RESULTS = [
    "model:Model",
    "fit:Fit",
    "checks.predict.prediction:Prediction",
    "checks.evidence.marginal_likelihood:Evidence",
    "compare.backends:BackendComparison",
    "compare.bayes_factors:BayesFactor",
    "compare.criteria:Dic",
    "compare.models:ModelComparison",
    "compare.predictive:PredictiveCheck",
    "course:Lesson",
    "inference.batches.batch:Batch",
    "inference.batches.calibration:Calibration",
    "inference.batches.calibration:Recovery",
    "inference.batches.scores:BatchComparison",
    "inference.grid.grid:Grid",
    "inference.grid.grid:Steps",
    "inference.prior.prior:Prior",
    "inference.prior.simulate:Simulation",
    "inference.quap:Quap",
    "plots.diagram.drawing:Diagram",
]


@pytest.mark.parametrize("path", RESULTS)
def test_every_public_method_has_a_docstring(path):
    kind = resolve_name(f"bayesrun.{path}")
    own = (base for base in kind.__mro__ if base.__module__.startswith("bayesrun"))
    members = {name: getattr(kind, name) for base in own for name in vars(base) if name[0] != "_"}
    methods = {n: m for n, m in members.items() if callable(m) or hasattr(m, "__get__")}
    assert kind.__doc__
    assert [name for name, method in methods.items() if not inspect.getdoc(method)] == []
