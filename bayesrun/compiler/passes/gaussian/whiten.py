"""Sample normal effects whitened, as far as the data leave them to their prior.

Centred effects form a funnel with their spread where the data are weak, and non-centred ones do
where the data are strong. Either way they trade off against the intercept and each other. So Stan
samples standard normals, and maps them through a normal approximation to the effects' posterior
*given the current hyperparameters* (Osmundsen, Kleppe and Liesenfeld, 2021):

    u[j] ~ dnorm(0, tau)                    white[k] ~ dnorm(0, 1)
    y[i] ~ dpois(exp(a + u[g[i]]))          latent <- gaussian_transport(white, ..., tau, ...)
                                            u[j] <- latent[u_at[j]];  a <- latent[a_at]
                                            target += the priors of u and a, and the Jacobian

With no data this is the non-centred form, by innovations for a series and by the Cholesky factor
for a correlated block. `frozen.py` has a cheaper map for large fields. The posterior is exact
whatever the quality of the approximation.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.evaluate import derive_needed, start_state, total_log_density
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.gaussian.frozen import frozen_transport
from bayesrun.compiler.passes.gaussian.laplace import Approximation, Expansion
from bayesrun.compiler.passes.gaussian.spellings import latent_variables
from bayesrun.compiler.passes.gaussian.structure import Structure
from bayesrun.compiler.passes.gaussian.system import (
    MOST_WORK,
    Joint,
    Ordering,
    System,
    arguments,
    transport,
    white_noise,
)
from bayesrun.compiler.passes.reach import copies, priors, sets_a_bound, some_start
from bayesrun.language.spec.expressions import LogDensity, Ref, call, ref
from bayesrun.language.spec.statements import Factor, Stochastic

# Operations in a factorisation for each term of the model, if it is done at every gradient, and if
# it is done only in planning.
_WORK_PER_TERM, _WORK_PER_TERM_ONCE = 25, 400
_MOST_STEPS = 1000  # of the evaluator, for one log density


class RoughFit(NamedTuple):
    """`state` has one draw, near the mode. A costly factor cannot be computed at each gradient."""

    system: System
    expansion: Expansion
    state: State
    is_costly: bool


def whiten_before_sums(bound: BoundModel, context: Context) -> Rewrite | None:
    """Sums over discrete unknowns hide the predictors. Without them, merged rows are quicker."""
    laws = (block.law for block in bound.blocks_with(Role.FREE))
    discrete = any(law and law.distribution.discrete for law in laws)
    return whiten_gaussians(bound, context) if discrete else None


def whiten_gaussians(bound: BoundModel, context: Context) -> Rewrite | None:
    """Effects that multiply others, as discriminations do abilities, take a second turn."""
    structure, names, listed = latent_variables(bound, partial(whitenable, barred=context.invented))
    if not names:
        return None
    if not (first := rough_fit(structure, names)):
        # Try again without the series and fields, which may be what is too costly or too curved.
        linked = {b.name for n in names for b in structure.priors[n] if n in structure.read_by(b)}
        linked |= set(names) - bound.variables.keys()
        without = replace(context, invented=context.invented | linked)
        return whiten_gaussians(bound, without) if linked else None
    model, white, joint = _whitened(first)
    if multipliers := frozenset(structure.products[1]):
        barred = frozenset(model.variables) - multipliers
        structure, names, more = latent_variables(model, partial(whitenable, barred=barred))
        known = {**first.state, white.name: np.zeros((1, first.system.size))}
        if names and (second := rough_fit(structure, names, known)):
            model, listed = _whitened(second)[0], f"{listed}, {more}"
    return Rewrite(
        model,
        f"Sampled {listed} whitened: non-centred as far as the data leave them to the prior.",
        joint.recover,
    )


def _whitened(fitted: RoughFit) -> tuple[BoundModel, Ref, Joint]:
    """The new model, its standard normals and their image."""
    system, expansion, state, is_costly = fitted
    draft, gaussian = Draft(system.bound), expansion.gaussian
    atoms, white = system.atoms.install(draft), white_noise(draft, system.size)
    if is_costly and gaussian.pattern.updates > gaussian.multiples.nnz:
        image = frozen_transport(draft, white, atoms, system, expansion, state)
    else:
        image = transport(draft, white, gaussian, arguments(draft, atoms, gaussian))
    joint = Joint.define(draft, system, expansion.ordering.position, image)
    for block in system.blocks:
        prior = block.statement
        assert isinstance(prior, Stochastic)
        density = Factor(LogDensity(prior.target, prior.law), loops=prior.loops, place=prior.place)
        draft.swap(prior, joint.definition(draft, block), density)
    # The last element is the log Jacobian less the log density that `white` has been given.
    draft.statements.append(Factor(ref(joint.name, call("length", white) + 1)))
    return draft.bind(), white, joint


def whitenable(structure: Structure, barred: frozenset[str] = frozenset()) -> list[str]:
    """Jointly normal variables, of which some have a prior that moves with other unknowns."""
    bound = structure.bound
    if len(bound.needed_derived) + len(structure.densities) > _MOST_STEPS:
        return []
    for block in structure.densities:
        if sets_a_bound([block]):
            barred |= structure.read_by(block)
    barred |= structure.picked | structure.products[1]
    names = [name for name in structure.priors if name not in barred]
    while True:
        names = structure.jointly_normal(names, with_data=False)
        if not any(structure.is_hierarchical(name) for name in names):
            return []
        probes = Approximation(structure, names, ()).probes
        if not (costly := {probe.block.name for probe in probes if not probe.is_affordable}):
            return names
        names = [name for name in names if name not in costly]


def rough_fit(
    structure: Structure, names: list[str], known: Mapping[str, Array] | None = None
) -> RoughFit | None:
    """The fullest approximation that is affordable, starting from any values `known`."""
    bound = structure.bound
    if (start := some_start(bound)) is None or not (found := _affordable(structure, names)):
        return None
    approximation, ordering, is_costly = found
    start |= {name: values for name, values in (known or {}).items() if name in start}
    with np.errstate(all="ignore"):
        state = _with_effects_at_centre(bound, start_state(bound, start, 1))
        expansion = approximation.fit(state, ordering, closely=is_costly)
    if not expansion or expansion.gaussian.multiples.nnz > MOST_WORK:
        return None
    return RoughFit(approximation.system, expansion, state, is_costly)


def _affordable(
    structure: Structure, names: list[str]
) -> tuple[Approximation, Ordering, bool] | None:
    """An approximation, its ordering, and whether it is too costly to factorise at each gradient.

    What the data tie together can be set apart. What the prior does, as on a map, cannot.
    """
    largest = sorted(names, key=structure.size, reverse=True)
    # The largest variable stays with the small ones, such as the intercept, as long as it can.
    choices = dict.fromkeys(map(tuple, ([], largest[1:2], largest[1:3], largest[1:], largest)))
    approximate = cache(partial(Approximation, structure, names))
    for is_costly in False, True:
        for approximation in map(approximate, choices):
            work = approximation.term_count * (_WORK_PER_TERM_ONCE if is_costly else _WORK_PER_TERM)
            if ordering := approximation.ordering(work if is_costly else min(work, MOST_WORK)):
                return approximation, ordering, is_costly
    return None


def _with_effects_at_centre(bound: BoundModel, state: State) -> State:
    """The state with each normal or lognormal layer at its prior's median, if that is possible."""
    centred = copies(derive_needed(bound, state), 1)
    for prior in priors(bound, "dnorm", "dlnorm"):
        (block,) = bound.blocks_of(prior)
        if block.law and block.reads:
            centred.assign(block.name, block.cells, block.law.evaluate(centred).quantile(0.5))
    densities = bound.blocks_with(Role.FREE, Role.OBSERVED)
    possible = total_log_density(densities, derive_needed(bound, centred)) > -np.inf
    return centred if possible else state
