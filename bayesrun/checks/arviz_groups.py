"""The observed data, the log likelihood and the predictive, as groups for ArviZ."""

import warnings

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.criteria.pointwise import LOG_LIK, log_likelihood
from bayesrun.checks.predict.prediction import predict
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.problem import Problem
from bayesrun.errors import ModelError
from bayesrun.inputs.dataset import Axis
from bayesrun.language.catalog.domains import is_whole
from bayesrun.results.datatree import Groups, Labelled
from bayesrun.results.draws import Draws
from bayesrun.results.layout import axis_labels


def arviz_groups(problem: Problem, draws: Draws, seed: int) -> Groups:
    """`observed_data`, `log_likelihood` and `posterior_predictive`, by name.

    A group that cannot be made, or is too large, is left out with a warning.
    """
    variables, seen = problem.bound.variables, problem.observations
    masks = {
        name: variables[name].has(Role.OBSERVED).reshape(variables[name].shape)
        for name in seen.names
        if name not in seen.tricks and variables[name].has(Role.OBSERVED).any()
    }
    axes = {name: problem.layouts[name].axes for name in masks}

    def outcomes() -> dict[str, Labelled]:
        predicted = predict(problem, draws, seed)
        return {name: labelled(name, predicted[name]) for name in masks}

    def labelled(name: str, values: Array) -> Labelled:
        own = _without_holes(values, masks[name], axes[name])
        whole = problem.layouts[name].discrete and is_whole(own.values).all()
        return own._replace(values=own.values.astype(int)) if whole else own

    def likelihood() -> dict[str, Labelled]:
        own = log_likelihood(problem, draws)
        return {n: _without_holes(own[n], one.shown, one.axes) for n, one in own.layouts.items()}

    data = {
        name: labelled(name, variables[name].value.reshape(masks[name].shape)) for name in masks
    }
    groups: Groups = {"observed_data": data}
    for title, make in (("log_likelihood", likelihood), ("posterior_predictive", outcomes)):
        try:
            groups[title] = make()
        except ModelError as error:
            warnings.warn(f"The group {title} is left out. {error}", stacklevel=4)
    return groups


def with_stan_likelihood(groups: Groups, draws: Draws) -> Groups:
    """The groups of a hand-written Stan program, with its `log_lik` where ArviZ looks for it."""
    if LOG_LIK not in draws.layouts:
        return groups
    layout = draws.layouts[LOG_LIK]
    posterior = {name: own for name, own in groups["posterior"].items() if name != LOG_LIK}
    likelihood = {LOG_LIK: _without_holes(draws[LOG_LIK], layout.shown, layout.axes)}
    return {**groups, "posterior": posterior, "log_likelihood": likelihood}


def _without_holes(values: Array, kept: Array, axes: tuple[Axis, ...]) -> Labelled:
    """The `kept` cells. If some are not kept, along one axis, since ArviZ takes no NaN."""
    if not axes:  # and it needs a dimension of observations
        return Labelled(values[..., None], (Axis("observation"),))
    if kept.all():
        return Labelled(values, axes)
    columns = [
        np.asarray(axis_labels(axis, size), object)[index].tolist()
        for axis, size, index in zip(axes, kept.shape, np.nonzero(kept), strict=True)
    ]
    joined = (
        columns[0]
        if len(axes) == 1
        else [", ".join(map(str, c)) for c in zip(*columns, strict=True)]
    )
    name = "_".join([*(axis.name for axis in axes), "observed"])
    return Labelled(values[..., kept], (Axis(name, tuple(joined)),))
