"""One layer of normal group effects under normal observations.

    u[j] ~ dnorm(mu, q)         becomes     mean[j] ~ dnorm(mu, 1 / (1 / q + 1 / (n[j] * tau)))
    y[i] ~ dnorm(u[g[i]], tau)              contrast[k] ~ dnorm(0, tau)

Each group's rows are rotated into one that estimates its effect and contrasts that are free of it.
Both kinds are plain normal rows, linear in the other coefficients, so JAGS can run them and groups
of equal size merge later. `passes.gaussian` handles every other normal structure, on Stan.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import ONE, expand, factorize, times
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data, constant
from bayesrun.compiler.passes.marginalize.layer import (
    GroupTerm,
    Layer,
    NotConjugate,
    could_be_alike,
)
from bayesrun.compiler.passes.reach import jags_can_follow_spread
from bayesrun.compiler.passes.table import Table
from bayesrun.compiler.targets import Target
from bayesrun.language.spec.expressions import Expr, Law, Number, Ref, call, substitute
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
    if target == Target.JAGS and _clearly_differ(rotation, y, offsets, noise):
        raise NotConjugate

    estimate = add_row_data(draft, prior, "estimate", rotation.between(y))
    shifts = [
        _weighted(
            add_row_data(draft, prior, "predictor", known), known, layer.in_group(draft, offset)
        )
        for offset in offsets
        if (known := rotation.between(offset.known)).any()
    ]
    weight = add_row_data(draft, prior, "weight", rotation.information)
    information = times(weight, layer.in_group(draft, noise))
    scale, (mean, precision) = layer.in_group(draft, slope), prior.law.args
    variance = times(scale, scale) / precision + 1 / information
    marginal = Law("dnorm", (reduce(add, shifts, times(scale, mean)), 1 / variance))
    pull = times(scale, information)
    updated = precision + times(scale, pull)
    unexplained = estimate - reduce(add, shifts) if shifts else estimate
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


def _clearly_differ(
    rotation: _Rotation, y: Array, offsets: Sequence[GroupTerm], noise: GroupTerm
) -> bool:
    """By an analysis of variance. With other effects per group there is none, and no gain."""
    if any(offset.columns for offset in offsets):
        return True
    design = np.column_stack([rotation.slopes, *(offset.known for offset in offsets)])
    roots = np.sqrt(rotation.information)
    between = _mean_square(rotation.between(design) * roots[:, None], rotation.between(y) * roots)
    within = _mean_square(rotation.within(design), rotation.within(y))
    if noise.unknown == ONE:
        return between[1] > 0 and not could_be_alike(*between)
    if min(*within, between[1]) <= 0:
        return False
    return not could_be_alike(between[0] / within[0], between[1], within[1], costly=bool(offsets))


def _mean_square(design: Array, y: Array) -> tuple[float, int]:
    """Of the residuals from least squares, with its degrees of freedom."""
    coefficients, _, rank, _ = np.linalg.lstsq(design, y)
    freedom = len(y) - int(rank)
    return float(np.sum((y - design @ coefficients) ** 2)) / max(freedom, 1), freedom


def _without_dust(result: Array, size: Array) -> Array:
    """With zeros for a column that is only the rounding error of numbers of that size."""
    return result * (np.abs(result) > 1e-14 * size).any(0)


def _weighted(data: Expr, known: Array, unknown: Expr) -> Expr:
    return call("inprod", data, unknown) if known.ndim > 1 else data * unknown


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

    def column(hint: str, values: Array) -> Ref:
        nonlocal table
        table, made = table.with_column(hint, values)
        return made

    def unknown(shared: GroupTerm) -> Expr:
        columns = {slot: column("column", at[groups]) for slot, at in shared.columns.items()}
        return substitute(shared.unknown, columns)

    terms = [
        _weighted(column("predictor", known), known, unknown(offset))
        for offset in offsets
        if (known := rotation.within(offset.known)).any()
    ]
    mean = reduce(add, terms) if terms else Number(0)
    exprs = column("contrast", rotation.within(y)), mean, unknown(noise)
    loop, (target, *args) = table.with_exprs(*exprs).install(draft, f"{layer.block.name}_within")
    assert isinstance(target, Ref)
    return [Stochastic(target, Law("dnorm", tuple(args)), loops=(loop,), place=layer.prior.place)]
