"""Lower the distributions that no engine has to ones that it does.

Added zeros become a Bernoulli outcome and the plain distribution:

    y[i] ~ hurdle.dpois(p, m)   ->   y_zero[i] ~ dbern(p);  y[i] ~ dpois(m) T(1, ) where y[i] > 0

A term of the log density becomes a factor, or for JAGS a zeros trick:

    d[i] ~ dloglik(term)        ->   target += term

An intrinsic CAR field is computed from unconstrained values, non-centred:

    s[] ~ car.normal(..., tau)  ->   s[] <- (raw[] - its components' means) / sqrt(tau)

An unknown angle is kept within one turn, since its density repeats.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import derived, factor, flat_prior
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.targets import Target
from bayesrun.errors import ModelError
from bayesrun.language.catalog import DISTRIBUTIONS, internal_function
from bayesrun.language.catalog.densities import LOG_2PI
from bayesrun.language.catalog.spatial import neighbours
from bayesrun.language.spec.expressions import Expr, Law, LogDensity, Number, Ref, call
from bayesrun.language.spec.statements import Statement, Stochastic

_ZEROS_OFFSET = 1e4  # keeps the mean of the zeros trick positive


def lower_distributions(bound: BoundModel, context: Context) -> Rewrite | None:
    if not any(_needs_lowering(block, context.target) for block in bound.blocks):
        return None
    draft = Draft(prune(bound))
    for statement in draft.bound.spec.statements:
        blocks = draft.bound.blocks_of(statement)
        if isinstance(statement, Stochastic) and _needs_lowering(blocks[0], context.target):
            draft.swap(statement, *_lowered(draft, statement, blocks, context))
    return Rewrite(draft.bind(), "")


def _needs_lowering(block: Block, target: Target) -> bool:
    if block.law is None:
        return False
    row = block.law.distribution
    if row.window:
        return block.role == Role.FREE and target in row.engines
    return target in row.lowered and not row.observable and row.name != "dflat"


def _lowered(
    draft: Draft, statement: Stochastic, blocks: list[Block], context: Context
) -> Iterator[Statement]:
    law, place = statement.law, statement.place
    if window := DISTRIBUTIONS[law.name].window:
        yield replace(statement, law=Law("dunif", window(*law.args)))
        yield factor(statement, LogDensity(statement.target, law) + LOG_2PI)
    elif law.name == "car.normal":
        yield from _intrinsic_car(draft, statement, blocks)
    elif law.name != "dloglik":
        yield from _added_zeros(draft, statement, blocks)
    elif blocks[0].role == Role.FREE:
        problem = "dloglik is a term of the density, so it cannot be the prior of an unknown."
        raise ModelError(place.explain(problem, f"Give {statement.target.name} the value 0."))
    elif context.target.adds_factors:
        yield factor(statement, law.args[0])
    else:
        zeros = _like_target(draft, statement, "zero", 0.0)
        yield replace(statement, target=zeros, law=Law("dpois", (_ZEROS_OFFSET - law.args[0],)))


def _like_target(draft: Draft, statement: Stochastic, hint: str, values: Array | float) -> Ref:
    """A new variable with the target's shape and indices. It is unknown where `values` is NaN."""
    target = statement.target
    shaped = np.full(draft.bound.variables[target.name].shape, values)
    return replace(target, name=draft.add_data(f"{target.name}_{hint}", shaped))


def _added_zeros(draft: Draft, statement: Stochastic, blocks: list[Block]) -> Iterator[Statement]:
    kind, _, name = statement.law.name.partition(".")
    p, *args = statement.law.args
    truncated = kind == "hurdle" and DISTRIBUTIONS[name].discrete
    plain = Law(name, tuple(args), Number(1) if truncated else None)
    variable, added = draft.bound.variables[statement.target.name], Law("dbern", (p,))
    if blocks[0].role == Role.FREE:
        zero, value = (_like_target(draft, statement, h, np.nan) for h in ("zero", "otherwise"))
        draft.keep_shape(variable.name)
        yield replace(statement, target=zero, law=added)
        yield replace(statement, target=value, law=plain)
        yield derived(statement, statement.target, (1 - zero) * value)
        return
    zero = _like_target(draft, statement, "zero", variable.value.reshape(variable.shape) == 0)

    def rows(target: Ref, law: Law, *, zeros: bool) -> list[Stochastic]:
        masks = {block: (variable.value[block.cells] == 0) == zeros for block in blocks}
        part = draft.where(replace(statement, law=law), masks, f"{variable.name}_rows")
        return [replace(each, target=replace(each.target, name=target.name)) for each in part]

    yield from rows(statement.target, plain, zeros=False)
    if kind == "hurdle":
        yield replace(statement, target=zero, law=added)
    else:
        yield from rows(zero, added, zeros=False)
        yield from rows(zero, Law("dbern", (p + (1 - p) * _chance_of_zero(plain),)), zeros=True)


def _chance_of_zero(law: Law) -> Expr:
    """In closed form where there is one, which Stan computes for all the rows at once."""
    match law.name, law.args:
        case "dpois", (mean,):
            return call("exp", -mean)
        case "dnegbin", (p, size):
            return p**size
    return call("exp", LogDensity(Number(0), law))


def _intrinsic_car(draft: Draft, prior: Stochastic, blocks: list[Block]) -> Iterator[Statement]:
    name, place = prior.target.name, prior.place
    if blocks[0].role != Role.FREE:
        problem = f"car.normal is a prior, so {name} cannot be data."
        raise ModelError(place.explain(problem, "For a field that is observed, use car.proper."))
    raw = _like_target(draft, prior, "raw", np.nan)
    flat = flat_prior(draft, prior, [block.cells for block in blocks])
    yield replace(flat, target=replace(flat.target, name=raw.name))
    for statement, vectors in _by_graph(draft, prior, blocks):
        graph, precision = neighbours(*vectors), statement.law.args[3]
        first, second, weights = graph.edges
        tables = {"first": first + 1, "second": second + 1, "weights": weights}
        tables |= {"component": graph.component + 1, "sizes": graph.sizes}
        data = [Ref(draft.add_data(f"{name}_{hint}", table)) for hint, table in tables.items()]
        own = replace(statement.target, name=raw.name)
        field = call("icar_centred", own, *data[3:]) * precision**-0.5
        constant = Ref(draft.add_data("log_constant", graph.log_determinant - graph.size * LOG_2PI))
        yield derived(statement, statement.target, field)
        yield factor(statement, call("icar_kernel", own, 1, *data) + constant / 2)


def _by_graph(
    draft: Draft, prior: Stochastic, blocks: list[Block]
) -> Iterator[tuple[Stochastic, list[Array]]]:
    """The statement with its `adj`, `weights` and `num`: a row at a time, if those differ."""
    for block in blocks:
        tables = [term.value for term in block.terms[:3] if isinstance(term, Fixed)]
        if len(blocks) == 1 and all((table == table[0]).all() for table in tables):
            yield prior, [table[0] for table in tables]
            continue
        for row in range(len(block)):
            scope = block.scope.take(np.array([row]))
            alone = draft.restricted(prior, [scope], f"{block.name}_row")
            yield alone, [table[row % len(table)] for table in tables]


def _positions(counted_from_one: Array) -> Array:
    return counted_from_one.ravel().astype(np.intp) - 1


def _component_means(x: Array, component: Array, sizes: Array) -> Array:
    counts = sizes.ravel().astype(np.intp)
    ordered = x[..., np.argsort(component.ravel())]
    return np.add.reduceat(ordered, np.cumsum(counts) - counts, axis=-1) / counts


def _centred(x: Array, component: Array, sizes: Array) -> Array:
    return x - _component_means(x, component, sizes)[..., _positions(component)]


def _kernel(
    x: Array,
    tau: Array,
    first: Array,
    second: Array,
    weights: Array,
    component: Array,
    sizes: Array,
) -> Array:
    gaps = x[..., _positions(first)] - x[..., _positions(second)]
    roughness = np.square(gaps) @ weights.ravel()
    levels = np.square(_component_means(x, component, sizes)) @ sizes.ravel()
    return ((x.shape[-1] - sizes.size) * np.log(tau) - tau * roughness - levels) / 2


internal_function("icar_centred", _centred, 1, 1, 1)
internal_function("icar_kernel", _kernel, 1, 0, 1, 1, 1, 1, 1)
