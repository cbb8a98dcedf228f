"""Rescale a parameter of very large or very small scale, to units that suit it.

Both engines begin with steps of about 1, and adapt them over a few powers of ten at most.

    mu ~ dnorm(0, 1e40)

becomes

    mu_scaled ~ dnorm(0 / unit, 1e40 * unit^2)      # unit = 2^-70
    mu <- unit * mu_scaled
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.order import block_parents, components
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import derived
from bayesrun.language.spec.expressions import Expr, Law, Ref, call
from bayesrun.language.spec.statements import Stochastic

_USUAL = 1e-3, 1e6  # the prior spreads that are left as they are
_CHOSEN = 16, 1024  # where others are brought, since a posterior is narrower than its prior


class _ScaleFamily(NamedTuple):
    """Each argument's unit as a power of the value's, and a typical value and spread."""

    powers: tuple[int, ...]
    typical: Callable[..., tuple[Array, Array]]


def _diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


_FAMILIES = {
    "dnorm": _ScaleFamily((1, -2), lambda mean, tau: (mean, tau**-0.5)),
    "dt": _ScaleFamily((1, -2, 0), lambda mean, tau, _: (mean, tau**-0.5)),
    "dlogis": _ScaleFamily((1, -1), lambda mean, rate: (mean, 1 / rate)),
    "ddexp": _ScaleFamily((1, -1), lambda mean, rate: (mean, 1 / rate)),
    "dunif": _ScaleFamily((1, 1), lambda low, high: ((low + high) / 2, high - low)),
    "dexp": _ScaleFamily((-1,), lambda rate: (1 / rate, 1 / rate)),
    "dgamma": _ScaleFamily((0, -1), lambda shape, rate: (shape / rate, shape**0.5 / rate)),
    "dpar": _ScaleFamily((0, 1), lambda _, least: (2 * least, least)),
    "dmnorm": _ScaleFamily((1, -2), lambda mean, tau: (mean, _diagonal(tau) ** -0.5)),
    "dmt": _ScaleFamily((1, -2, 0), lambda mean, tau, _: (mean, _diagonal(tau) ** -0.5)),
    "dmnorm.vcov": _ScaleFamily((1, 2), lambda mean, cov: (mean, _diagonal(cov) ** 0.5)),
}


def choose_units(bound: BoundModel, context: Context) -> Rewrite | None:
    spreads, draft, names = _prior_spreads(bound), Draft(bound), []
    scaled: dict[str, tuple[str, str]] = {}
    for prior in bound.spec.statements:
        blocks = bound.blocks_of(prior)
        if not blocks or any(block.role != Role.FREE or block not in spreads for block in blocks):
            continue
        assert isinstance(prior, Stochastic)
        name, variable = prior.target.name, bound.variables[prior.target.name]
        units = {block: _unit_for(spreads[block]) for block in blocks}
        if all((unit == 1).all() for unit in units.values()):
            continue
        if name not in scaled:
            scaled[name] = (
                draft.add_data(f"{name}_scaled", np.full(variable.shape, np.nan)),
                draft.add_data(f"{name}_unit", np.ones(variable.shape)),
            )
            names += [] if name in context.invented else [name]
        for block, unit in units.items():
            draft.data[scaled[name][1]].reshape(-1)[block.flat_cells] = unit[:, None]
        value, unit_ref = (Ref(each, prior.target.indices) for each in scaled[name])
        one_unit = call("min", unit_ref) if blocks[0].cells.ndim > 1 else unit_ref
        draft.swap(
            prior,
            replace(prior, target=value, law=_in_units(prior.law, one_unit)),
            derived(prior, prior.target, one_unit * value),
        )
    if not scaled:
        return None
    note = f"Sampled {', '.join(names)} in units nearer to 1." if names else ""
    return Rewrite(draft.bind(), note)


def _in_units(law: Law, unit: Expr) -> Law:
    powers = _FAMILIES[law.name].powers
    args = tuple(arg * unit**-n if n else arg for arg, n in zip(law.args, powers, strict=True))
    return Law(law.name, args, law.lower and law.lower / unit, law.upper and law.upper / unit)


def _unit_for(spread: Array) -> Array:
    """A power of two for each row, so that the change of units is exact."""
    extreme = (spread > 0) & np.isfinite(spread) & ((spread < _USUAL[0]) | (spread > _USUAL[1]))
    return np.where(extreme, 2 ** np.round(np.log2(spread / np.clip(spread, *_CHOSEN))), 1.0)


def _prior_spreads(bound: BoundModel) -> dict[Block, Array]:
    """Each row's prior spread, with its parents at typical values, in one sweep over the blocks."""
    state, spreads = State(bound.variables), {}
    blocks = [b for b in bound.blocks_with(Role.FREE, Role.DERIVED) if b.needed]
    for block in (block for group in components(block_parents(blocks)) for block in group):
        if block.value:
            state.assign(block.name, block.cells, block.value.evaluate(state))
        elif block.law and (family := _FAMILIES.get(block.law.distribution.name)):
            law = block.law.evaluate(state)
            centre, spread = family.typical(*law.args)
            if law.truncation:
                low, high = law.truncation
                spread = np.minimum(spread, high - low)
                centre = np.clip(centre, low + spread / 2, high - spread / 2)
            state.assign(block.name, block.cells, centre)
            spreads[block] = np.broadcast_to(
                spread[0].reshape(len(spread[0]), -1).min(1), len(block)
            )
        elif block.law:
            state.assign(block.name, block.cells, _plain_value(block, state))
    return spreads


def _plain_value(block: Block, state: State) -> Array:
    """A typical value under a law that is not in the table."""
    assert block.law
    law = block.law.evaluate(state)
    if law.distribution.name == "dlnorm":
        return np.exp(law.args[0])
    if law.distribution.name == "dwish":
        scale, degrees = law.args
        return np.eye(block.law.shape[0]) * degrees[..., None, None] / _diagonal(scale)[..., None]
    return np.full((1, 1, *block.law.shape), 1.0 if law.distribution.discrete else 0.5)
