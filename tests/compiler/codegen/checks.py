"""Binding small models, and comparing Stan's log density with NumPy's."""

import numpy as np

from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.codegen.stan import stan_program
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.numeric.start import starting_values
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.pipeline import rewrite
from bayesrun.engines import cleanup, toolchain
from bayesrun.language.bugs.parser import parse_model
from tests.engines.stan_density import stan_density


def bound(text, **data):
    return bind(
        parse_model(f"model {{\n{text}\n}}"), {n: np.array(v, float) for n, v in data.items()}
    )


def lowered(model):
    return rewrite(model, Context("stan", optimize=False)).model


def source(text, **data):
    return stan_program(lowered(bound(text, **data))).program.source


def stanc(text):
    """What Stan's own compiler has to say about a program: nothing, if all is well."""
    compiler = (toolchain.find() or toolchain.install(False)) / "bin" / "stanc"
    with cleanup.scratch() as folder:
        (folder / "model.stan").write_text(text)
        return cleanup.run([compiler, "model.stan"], cwd=folder)[1].strip()


def points(model, count=8):
    starts = starting_values(model, [{}] * count, (1,))
    return starts, {name: np.stack([start[name] for start in starts]) for name in starts[0]}


def gaps(model):
    """At random points: Stan's log density minus NumPy's, and NumPy's."""
    rendered, (starts, values) = stan_program(model), points(model)
    ours = log_density(model, values)
    return stan_density(rendered.program, list(map(rendered.inits, starts))) - ours, ours


def assert_same_density(model):
    gap, ours = gaps(model)
    assert np.isfinite(ours).all() and np.ptp(ours) > 1
    assert np.ptp(gap) < 1e-6 + 1e-9 * np.abs(ours).max()
