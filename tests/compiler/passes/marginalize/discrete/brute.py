"""The referee: the model as written, evaluated at every combination of its discrete values."""

from itertools import product

import numpy as np
from scipy.special import logsumexp

from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.marginalize.discrete.summing import sum_out_discrete
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.targets import Target
from bayesrun.language.bugs.parser import parse_model


def bound(text, data):
    arrays = {name: np.array(values, float) for name, values in data.items()}
    return prune(bind(parse_model(f"model {{\n{text}\n}}"), arrays))


def summed(text, data, **settings):
    return sum_out_discrete(bound(text, data), Context(Target.STAN, **settings))


def repeated(point, draws):
    return {name: np.tile(np.ravel(at).astype(float), (draws, 1)) for name, at in point.items()}


def enumerated(model, ranges, point):
    """Every combination, as (combinations, cells) per variable, and the log density of each."""
    cells = [(n, c) for n in ranges for c in np.flatnonzero(model.variables[n].has(Role.FREE))]
    grid = np.array(list(product(*(ranges[name] for name, _ in cells))), float)
    values = repeated({name: model.variables[name].value for name in ranges} | point, len(grid))
    for (name, cell), column in zip(cells, grid.T, strict=True):
        values[name][:, cell] = column
    return values, log_density(model, values)


def density(rewrite, point):
    free = rewrite.model.names_with(Role.FREE)
    return log_density(rewrite.model, repeated({name: point[name] for name in free}, 1))[0]


def check(text, data, ranges, point, draws=4000):
    """The summed density is exact, and recovered draws have the exact joint distribution."""
    rewrite = summed(text, data)
    values, logs = enumerated(bound(text, data), ranges, point)
    for each in rewrite, summed(text, data, optimize=False):
        np.testing.assert_allclose(density(each, point), logsumexp(logs), rtol=1e-9)

    recovered = rewrite.recover(repeated(point, draws).__getitem__, draws, (1,))
    drawn = {name: recovered(name) for name in ranges}
    at_draws = log_density(bound(text, data), repeated(point, draws) | drawn)
    weights = np.exp(logs - logsumexp(logs))
    pairs = [(np.where(weights > 0, logs, 0)[:, None], at_draws[:, None])]
    for listed, sample in [*pairs, *((values[name], drawn[name]) for name in ranges)]:
        listed, sample = (each[:, ~np.isnan(listed[0])] for each in (listed, sample))
        mean = weights @ listed
        error = np.sqrt(weights @ (listed - mean) ** 2 / draws)
        assert (np.abs(sample.mean(0) - mean) <= 5 * error + 10 / draws).all()
    return rewrite
