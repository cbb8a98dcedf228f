"""A gamma prior with a tiny shape, on a scale where its spike at zero is easy to cross.

Most of such a prior's mass is spread over hundreds of powers of ten. Where the likelihood does
not rule them out, no sampler can cover both them and the few that the data tell apart. With
`log x = log(mean) + z - exp(-z)`, the spike is a few units of z wide, and the rest is on the usual
log scale.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.bound import Bound
from bayesrun.analysis.terms import Fixed
from bayesrun.arrays import Array
from bayesrun.catalog.draws import positive
from bayesrun.numeric.completion import Values
from bayesrun.numeric.evaluate import derive_needed, row_log_density
from bayesrun.numeric.start import Start
from bayesrun.rewrite.contract import Backend, Context, Rewrite
from bayesrun.rewrite.draft import Draft
from bayesrun.rewrite.layers.editing import beside, constant, derived, log_probability
from bayesrun.rewrite.layers.newton import copies, some_start
from bayesrun.rewrite.layers.reach import NONE, children, priors, sets_a_bound
from bayesrun.spec.expressions import Law, Number, call
from bayesrun.spec.statements import Stochastic

_VAGUE_SHAPE = 0.25
# The engine sees no smaller value, so that powers of it and their gradients stay finite.
_FLOOR = 1e-100
_TINY = np.array([1e-30, _FLOOR])


def tame_vague_gammas(bound: Bound, context: Context) -> Rewrite | None:
    vague = [prior for prior in priors(bound, "dgamma") if _is_vague(bound, prior)]
    if not vague or (start := some_start(bound)) is None:
        return None
    chosen = [prior for prior in vague if _spike_matters(bound, prior, start, context.backend)]
    if not chosen:
        return None
    draft = Draft(bound)
    logs = [(bound.blocks_of(p)[0], _squeeze(draft, p, context.backend)) for p in chosen]
    names = ", ".join(dict.fromkeys(prior.target.name for prior in chosen))
    note = f"Sampled {names} on a scale that squeezes the vague gamma prior's spike at zero."
    return Rewrite(draft.bind(), note, recover=partial(_without_floor, logs))


def _is_vague(bound: Bound, prior: Stochastic) -> bool:
    shape, rate = bound.blocks_of(prior)[0].terms
    if not isinstance(shape, Fixed) or not isinstance(rate, Fixed):
        return False
    return bool(shape.value.max() <= _VAGUE_SHAPE)


def _spike_matters(bound: Bound, prior: Stochastic, start: Start, on: Backend) -> bool:
    """Whether the rest of the density levels off, instead of vanishing, towards zero."""
    (block,) = bound.blocks_of(prior)
    readers = children(bound, block)
    if sets_a_bound(readers):
        return False
    state = copies(bound, start, len(_TINY))
    state.assign(block.name, block.cells, _TINY[:, None])
    with np.errstate(all="ignore"):
        derive_needed(bound, state)
        levels = np.hstack([row_log_density(b, state)[:, of != NONE] for b, of in readers.items()])
        flat = bool(np.ptp(levels, axis=0).max() < 1e-9)
    poisson = all(reader.law and reader.law.distribution.name == "dpois" for reader in readers)
    conjugate = poisson and np.abs(levels).max() < 1e-9  # the rate of counts that are all zero
    return flat and not (conjugate and on == "jags")


def _squeeze(draft: Draft, prior: Stochastic, backend: Backend) -> str:
    """Swap the prior for one on z, and give the name of the log of the variable."""
    (block,) = draft.bound.blocks_of(prior)
    shape, rate = prior.law.args
    z, log_x = beside(draft, prior, "raw"), beside(draft, prior, "log")
    x, squeeze = call("exp", log_x), call("exp", -z)
    gamma = shape * (call("log", rate) + log_x) - call("loggam", shape) - rate * x
    # The Jacobian, over the logistic density that z is given to begin with.
    ratio = gamma + z + 3 * call("log", 1 + squeeze)
    if backend == "stan":
        correction = [log_probability(draft, backend, prior, ratio)]
    else:
        assert isinstance(block.terms[0], Fixed)
        ceiling = 3 - float(np.log(block.terms[0].value.min()))
        correction = [
            log_probability(draft, backend, prior, ratio - ceiling),
            constant(draft, backend, prior, ceiling * len(block)),
        ]
    draft.swap(
        prior,
        replace(prior, target=z, law=Law("dlogis", (Number(0), Number(1)))),
        derived(prior, log_x, call("log", shape / rate) + z - squeeze),
        derived(prior, prior.target, x + _FLOOR),
        *correction,
    )
    return log_x.name


def _without_floor(logs: list[tuple[Block, str]], values: Values, *_: object) -> Values:
    def exact(name: str) -> Array:
        result = values(name)
        for block, log in logs:
            if block.name == name:
                result = np.array(result)
                result[:, block.cells] = positive(np.exp(values(log)[:, block.cells]))
        return result

    return exact
