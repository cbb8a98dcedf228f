"""Marginalize one layer of normal group effects under normal observations.

    u[j] ~ dnorm(mu, q)         becomes     mean[j] ~ dnorm(mu, 1 / (1 / q + 1 / (n[j] * tau)))
    y[i] ~ dnorm(u[g[i]], tau)              contrast[k] ~ dnorm(0, tau)

Each group's rows are rotated into one that estimates its effect and contrasts that are free of it.
Both kinds are plain normal rows, linear in the other coefficients, so JAGS can run them and groups
of equal size merge later. `passes.gaussian` handles every other normal structure, on Stan.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import ONE, added, expand, factorize, times
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data, constant, weighted_sum
from bayesrun.compiler.passes.marginalize.layer import (
    GroupTerm,
    Layer,
    NotConjugate,
    clearly_differ,
)
from bayesrun.compiler.passes.reach import jags_can_follow_spread
from bayesrun.compiler.passes.table import Table
from bayesrun.compiler.targets import Target
from bayesrun.language.spec.expressions import Expr, Law, Ref, call, substitute
from bayesrun.language.spec.statements import Statement, Stochastic


def collapse_normal(layer: Layer, draft: Draft, target: Target) -> None:
    prior = layer.prior
    if len(layer.block) < 2:
        raise NotConjugate
    if target == Target.JAGS and not jags_can_follow_spread(layer.bound, layer.block):
        raise NotConjugate
    slope, offsets = _linear_form(layer)
    if slope.unknown == ONE and all(isinstance(term, Fixed) for term in layer.block.terms):
        raise NotConjugate  # plain coefficients, which the passes on the likelihood serve better
    noise = layer.one_shared(lambda part: factorize(part.table, part.table.exprs[2]))
    rotation = _Rotation(layer, slope.known, noise.known)
    y = layer.per_row(lambda part: part.known(0).ravel())
    y = y - sum(offset.known for offset in offsets if offset.unknown == ONE)
    offsets = [offset for offset in offsets if offset.unknown != ONE]
    if target == Target.JAGS and _suits_gibbs(rotation, y, offsets, noise):
        raise NotConjugate

    estimate = add_row_data(draft, prior, "estimate", rotation.between(y))
    shifts = []
    for offset in offsets:
        if (known := rotation.between(offset.known)).any():
            pair = add_row_data(draft, prior, "predictor", known), layer.in_group(draft, offset)
            shifts.append(call("inprod" if known.ndim > 1 else "*", *pair))
    weight = add_row_data(draft, prior, "weight", rotation.information)
    information = times(weight, layer.in_group(draft, noise))
    scale, (mean, precision) = layer.in_group(draft, slope), prior.law.args
    variance = times(scale, scale) / precision + 1 / information
    marginal = Law("dnorm", (added([times(scale, mean), *shifts]), 1 / variance))
    pull = times(scale, information)
    updated = precision + times(scale, pull)
    unexplained = estimate - added(shifts) if shifts else estimate
    posterior = Law("dnorm", ((precision * mean + pull * unexplained) / updated, updated))
    layer.replace(
        draft,
        replace(prior, target=estimate, law=marginal),
        replace(prior, law=posterior),
        *_within_groups(layer, draft, rotation, y, offsets, noise),
        constant(draft, target, prior, rotation.log_jacobian),
    )


def _linear_form(layer: Layer) -> tuple[GroupTerm, list[GroupTerm]]:
    """The mean of the observations, as the effect's multiplier and the other terms."""
    slopes, offsets = {}, []
    for part in layer.parts:
        products = expand(part.table, part.table.exprs[1])
        own = [each for each in products if layer.depends(part.table, each.unknown)]
        if len(own) != 1:
            raise NotConjugate
        slopes[part] = layer.divided(part.table, own[0])
        offsets.append([each for each in products if each is not own[0]])
    return layer.one_shared(slopes.__getitem__), layer.shared(offsets)


class _Rotation:
    """A Householder reflection per group, of rows that are first scaled to equal precision."""

    def __init__(self, layer: Layer, slopes: Array, weights: Array) -> None:
        self.layer, self.information = layer, layer.total(slopes**2 * weights)
        if not ((weights > 0).all() and (self.information > 0).all()):
            raise NotConjugate
        self.slopes, self.roots = slopes, np.sqrt(weights)
        self.direction = slopes * self.roots / np.sqrt(self.information)[layer.groups]
        self.first = np.unique(layer.groups, return_index=True)[1]
        self.others = np.delete(np.arange(len(slopes)), self.first)
        self.log_jacobian = float(np.log(weights).sum() - np.log(self.information).sum()) / 2

    def between(self, column: Array) -> Array:
        """Each group's weighted least-squares estimate."""
        shares = self.roots * self.direction / np.sqrt(self.information)[self.layer.groups]
        terms = (column.T * shares).T
        return _without_dust(self.layer.total(terms), self.layer.total(np.abs(terms)))

    def within(self, column: Array) -> Array:
        scaled, lead = column.T * self.roots, self.direction[self.first]
        along = self.layer.total((scaled * self.direction).T).T
        mirrored = (along + np.copysign(1, lead) * scaled[..., self.first]) / (1 + np.abs(lead))
        rotated = scaled - self.direction * mirrored[..., self.layer.groups]
        return _without_dust(rotated.T[self.others], np.abs(scaled).T[self.others])


def _suits_gibbs(
    rotation: _Rotation, y: Array, offsets: Sequence[GroupTerm], noise: GroupTerm
) -> bool:
    """Whether the groups keep other effects, or differ clearly and have no predictors."""
    if offsets:
        return any(offset.columns for offset in offsets)
    estimates, weights = rotation.between(y), rotation.information
    freedom, contrasts = len(estimates) - 1, rotation.within(y)
    between = weights @ (estimates - np.average(estimates, weights=weights)) ** 2 / freedom
    if noise.unknown == ONE:
        return clearly_differ(between, freedom)
    within = contrasts @ contrasts / max(len(contrasts), 1)
    return bool(within) and clearly_differ(between / within, freedom, len(contrasts))


def _without_dust(result: Array, size: Array) -> Array:
    """With zeros for a column that is only the rounding error of numbers of that size."""
    return result * (np.abs(result) > 1e-14 * size).any(0)


def _within_groups(
    layer: Layer,
    draft: Draft,
    rotation: _Rotation,
    y: Array,
    offsets: Sequence[GroupTerm],
    noise: GroupTerm,
) -> list[Statement]:
    if not len(rotation.others):
        return []
    groups = layer.groups[rotation.others]
    table = Table.of(layer.block).take(groups)

    def unknown(term: GroupTerm) -> Expr:
        nonlocal table
        columns: dict[str, Expr] = {}
        for slot, values in term.columns.items():
            table, columns[slot] = table.with_column("column", values[groups])
        return substitute(term.unknown, columns)

    terms = [(known, unknown(o)) for o in offsets if (known := rotation.within(o.known)).any()]
    precision = unknown(noise)
    table, mean = weighted_sum(table, terms)
    table, contrast = table.with_column("contrast", rotation.within(y))
    table = table.with_exprs(contrast, mean, precision)
    loop, (target, *args) = table.install(draft, f"{layer.block.name}_within")
    assert isinstance(target, Ref)
    return [Stochastic(target, Law("dnorm", tuple(args)), loops=(loop,), place=layer.prior.place)]
