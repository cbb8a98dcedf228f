"""Binding small models, and comparing a model's density with that of its rewrite."""

import numpy as np

from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.numeric.evaluate import log_density, total_log_density
from bayesrun.compiler.numeric.start import starting_values
from bayesrun.compiler.passes.prune import prune
from bayesrun.language.bugs.parser import parse_model
from bayesrun.results.draws import Draws

POINTS = 6


def bound_model(body, **data):
    arrays = {name: np.asarray(values, float) for name, values in data.items()}
    return prune(bind(parse_model(f"model {{ {body} }}"), arrays))


def some_points(bound):
    starts = starting_values(prune(bound), [{}] * POINTS, (1,))
    return {name: np.stack([start[name] for start in starts]) for name in starts[0]}


def both_densities(old, rewrite, points=None):
    """At the same points: the old joint density, and the new one times its forward nodes'."""
    new, points = rewrite.model, points or some_points(rewrite.model)
    draws = len(next(iter(points.values())))
    values = Completion(new, points.__getitem__, draws, (2,))
    state = State(new.variables, draws)
    state.update({name: values(name) for name in new.variables})
    with np.errstate(all="ignore"):
        after = total_log_density(new.blocks_with(Role.FREE, Role.OBSERVED, Role.FORWARD), state)
    before = log_density(old, {name: values(name) for name in old.names_with(Role.FREE)})
    assert np.isfinite(before).all()
    return before, after


def log_jacobians(old, rewrite, points):
    """Of the map from the new free cells to the old, by central differences."""
    new = rewrite.model

    def free_cells(bound, values):
        names = bound.names_with(Role.FREE)
        return np.hstack([values(n)[:, bound.variables[n].has(Role.FREE)] for n in names])

    def mapped(flat):
        given, used = {}, 0
        for name in new.names_with(Role.FREE):
            free = new.variables[name].has(Role.FREE)
            given[name] = np.full((len(flat), len(free)), np.nan)
            given[name][:, free] = flat[:, used : used + free.sum()]
            used += free.sum()
        return free_cells(old, Completion(new, given.__getitem__, len(flat), (2,)))

    result = []
    for point in free_cells(new, points.__getitem__):
        steps = 1e-6 * np.eye(len(point))
        result.append(np.linalg.slogdet((mapped(point + steps) - mapped(point - steps)) / 2e-6)[1])
    return np.array(result)


def assert_means(fit, exact):
    """`exact` maps a name to a quantity's draws and its exact mean."""
    assert fit.converged, fit.warnings
    for name, (draws, mean) in exact.items():
        found = Draws.from_arrays({"x": draws.astype(float)}).summary().iloc[0]
        assert abs(found["mean"] - mean) < 4.5 * found["mcse"], name
