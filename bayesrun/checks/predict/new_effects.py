"""New elements of a model's unknowns: drawn given the fitted ones, or put at their mean."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from bayesrun.arrays import Array
from bayesrun.checks.predict.plates import FIELD_LAWS
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.laws import LawTerms, LawValues
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.analysis.terms import Apply, Read
from bayesrun.compiler.analysis.variables import Role
from bayesrun.errors import ModelError
from bayesrun.language.catalog import DISTRIBUTIONS, domains
from bayesrun.language.catalog.matrices import inverse, times_vector
from bayesrun.language.catalog.rows import Domain, Parameter

_SCORES = np.linspace(-6, 6, 97)  # of the quantiles that give a mean which has no formula
_MOST_COUNTS, _DRAWS = 2000, 256
_MATRIX = Domain("finite numbers", lambda x: np.isfinite(x).all((-2, -1)))


def _shares(weights: Array) -> Array:
    return weights / weights.sum(-1, keepdims=True)


_MEANS: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("dnorm", "dt", "dlogis", "ddexp", *FIELD_LAWS), lambda mean, *_: mean),
    **dict.fromkeys(("dbern", "dpois"), lambda mean: mean),
    "dbin": lambda p, n: p * n,
    "dnegbin": lambda p, size: size * (1 - p) / p,
    "dbetabin": lambda a, b, n: n * a / (a + b),
    "dbeta": lambda a, b: a / (a + b),
    "dgamma": lambda shape, rate: shape / rate,
    "dexp": lambda rate: 1 / rate,
    "dlnorm": lambda mean, precision: np.exp(mean + 0.5 / precision),
    "dcat": lambda weights: _shares(weights) @ np.arange(1.0, weights.shape[-1] + 1),
    "ddirch": _shares,
    "dmulti": lambda weights, n: _shares(weights) * n[..., None],
}


def mean_of(law: LawValues, leading: tuple[int, int]) -> Array:
    """A distribution's mean: by a formula, a sum, an integral of its quantiles, or by draws."""
    row = law.distribution
    if law.truncation is None and row.name in _MEANS:
        return _MEANS[row.name](*law.args)
    kind, _, base = row.name.partition(".")
    if law.truncation is None and kind in ("inflated", "hurdle"):
        zero, *args = law.args
        above = (np.ones((1, 1)), np.full((1, 1), np.inf))
        is_cut = kind == "hurdle" and DISTRIBUTIONS[base].discrete
        rest = LawValues(DISTRIBUTIONS[base], tuple(args), above if is_cut else None)
        return (1 - zero) * mean_of(rest, leading)
    if row.discrete and not row.rank and (mean := _summed_mean(law)) is not None:
        return mean
    if row.quantile:
        weights = np.exp(-(_SCORES**2) / 2)
        terms = (w * law.quantile(share) for w, share in zip(weights, ndtr(_SCORES), strict=True))
        return sum(terms, np.zeros(())) / weights.sum()
    rng = np.random.default_rng(0)
    return sum((law.draw(rng, leading) for _ in range(_DRAWS)), np.zeros(())) / _DRAWS


def _summed_mean(law: LawValues) -> Array | None:
    """The mean of a count, unless its mass is spread over too many values."""
    mean, mass = np.zeros((2, 1, 1))
    for step in range(_MOST_COUNTS):
        value = np.atleast_2d(np.ceil(law.support[0]).clip(0) + step)
        chance = np.where(law.valid, np.exp(law.log_density(value)), np.nan)
        mean, mass = mean + value * chance, mass + chance
        if not (mass < 1 - 1e-9).any():
            return mean
    return None


def with_fitted_cells(
    bound: BoundModel, fitted: Mapping[str, Array], average: Mapping[str, Array]
) -> BoundModel:
    """The model in which the `fitted` cells are free, and all other unknowns are drawn.

    Both are flat masks. Continuous cells in `average` sit at the centre of their distribution.
    """
    blocks: list[Block] = []
    for block in bound.blocks:
        if block.role not in (Role.FREE, Role.FORWARD):
            blocks.append(block)
            continue
        nothing = np.zeros(bound.variables[block.name].size, bool)
        kept = fitted.get(block.name, nothing)[block.flat_cells]
        centred = average.get(block.name, nothing)[block.flat_cells].any(1)
        kinds = np.unique(np.column_stack([kept, centred]), axis=0, return_inverse=True)[1]
        for rows in group_rows(kinds.ravel()):
            for part in _split(block.take(rows), kept[rows[0]], centred[rows[0]]):
                bound.variables[block.name].role[part.cells] = part.role
                blocks.append(part)
    return replace(bound, blocks=tuple(blocks))


def _split(block: Block, kept: Array, centred: bool) -> Iterator[Block]:
    assert block.law
    if kept.all():
        yield replace(block, role=Role.FREE)
    elif kept.any():
        yield replace(block, role=Role.FREE, cells=block.cells[:, kept])
        law = _given_the_rest(block, kept, centred)
        yield replace(block, role=Role.FORWARD, cells=block.cells[:, ~kept], law=law)
    elif centred and not block.law.distribution.discrete:
        centre = Apply(partial(_centre, block.law), block.law.parts, block.law.shape)
        yield replace(block, role=Role.DERIVED, law=None, value=centre)
    else:
        yield replace(block, role=Role.FORWARD)


def _centre(terms: LawTerms, *parts: Array) -> Array:
    """The mean, or the median of a law that is centred on another scale, as dlnorm is."""
    law = terms.with_values(parts)
    by_mean = law.truncation is None and law.distribution.name in _MEANS.keys() - {"dlnorm"}
    if by_mean or not law.distribution.quantile:
        draws, rows = np.broadcast_shapes((1, 1), *(part.shape[:2] for part in parts))
        return mean_of(law, (draws, rows))
    return np.atleast_2d(law.quantile(0.5))


def _given_the_rest(block: Block, kept: Array, centred: bool) -> LawTerms:
    """The law of a multivariate normal's or t's new elements, given its fitted ones."""
    assert block.law
    row = block.law.distribution
    if row.name not in FIELD_LAWS:
        fault = (
            f"New elements of {block.name} cannot be drawn given the fitted ones under {row.name}."
        )
        cure = "Add the new groups to the data with missing outcomes, and fit again."
        raise ModelError(block.scope.place.explain(fault, cure))
    known = Parameter("fitted elements", domains.REALS, 1)
    mean, matrix, *df = row.parameters
    conditional = replace(
        row,
        parameters=(known, mean, replace(matrix, domain=_MATRIX), *df),
        draw=partial(_draw_conditional, kept, row.name != "dmnorm.vcov", centred),
    )
    parts = (Read(block.name, block.cells[:, kept]), *block.law.parts)
    return LawTerms(conditional, parts, False, (int((~kept).sum()),))


def _draw_conditional(
    kept: Array,
    is_precision: bool,
    centred: bool,
    rng: np.random.Generator,
    known: Array,
    mean: Array,
    matrix: Array,
    df: Array | None = None,
) -> Array:
    if not matrix.strides[0]:  # the same in every draw
        matrix = matrix[:1]
    covariance = inverse(matrix) if is_precision else matrix
    old, cross = covariance[..., kept, :][..., kept], covariance[..., kept, :][..., ~kept]
    gap = known - mean[..., kept]
    weights = np.swapaxes(np.linalg.solve(old, cross), -1, -2)
    centre = mean[..., ~kept] + times_vector(weights, gap)
    if centred:
        return centre
    # A new point on top of a fitted one has no variance left, so there is no Cholesky factor.
    variances, vectors = np.linalg.eigh(covariance[..., ~kept, :][..., ~kept] - weights @ cross)
    noise = np.sqrt(np.maximum(variances, 0)) * rng.standard_normal(centre.shape)
    if df is not None:
        distance = (gap * np.linalg.solve(old, gap[..., None])[..., 0]).sum(-1)
        noise *= np.sqrt((df + distance) / rng.chisquare(df + kept.sum()))[..., None]
    return centre + times_vector(vectors, noise)
