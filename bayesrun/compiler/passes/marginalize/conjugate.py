"""Marginalize conjugate layers, group by group in closed form.

    p[j] ~ dbeta(a, b)              ->    k[j] ~ dbetabin(a, b, n[j])
    k[j] ~ dbin(p[j], n[j])               p[j] ~ dbeta(a + k[j], b + n[j] - k[j])

    r[j] ~ dgamma(a, b)             ->    k[j] ~ dnegbin(b / (b + t[j]), a)
    k[j] ~ dpois(r[j] * t[j])             r[j] ~ dgamma(a + k[j], b + t[j])

    p[1:K] ~ ddirch(alpha)          ->    the Dirichlet-multinomial probability of the counts
    y[i] ~ dcat(p)                        p[1:K] ~ ddirch(alpha + counts)

Nothing observed depends on the layer any more, so it is drawn exactly after sampling. The fourth
pair is in `normal_normal.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, xlogy

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import factorize, times
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data, constant, log_probability
from bayesrun.compiler.passes.marginalize.layer import (
    Layer,
    LayerRows,
    NotConjugate,
    clearly_differ,
    held_in_range,
    prior_shapes,
)
from bayesrun.compiler.passes.marginalize.normal_normal import collapse_normal
from bayesrun.compiler.passes.reach import priors
from bayesrun.compiler.targets import Target
from bayesrun.language.catalog.tails import log_choose
from bayesrun.language.spec.expressions import Expr, Law, Number, call
from bayesrun.language.spec.statements import Statement, Stochastic

_FEW_GROUPS = 30  # so few cost Stan little, if each has events to hold it up
_FEW_ROWS = 4  # per group: summing more pays in any case


_MOST_TRIED = 10  # each costs a look at the whole model, and the smaller ones gain little


def integrate_out_layers(bound: BoundModel, context: Context) -> Rewrite | None:
    model, done = bound, []
    waiting = priors(bound, *_PAIRS)
    # The largest first, since of two crossed layers only one can go.
    waiting.sort(key=lambda prior: -bound.blocks_of(prior)[0].cells.size)
    for prior in waiting[:_MOST_TRIED]:
        if collapsed := _collapsed(model, prior, context.target):
            model = collapsed
            done.append(f"{prior.target.name} ({_PAIRS[prior.law.name].words})")
    if not done:
        return None
    listed = " and ".join(dict.fromkeys(done))
    return Rewrite(model, f"Integrated out {listed}, to be drawn exactly afterwards.")


def has_closed_form(bound: BoundModel, layer: Sequence[Block], context: Context) -> bool:
    """Whether this pass would integrate out the blocks, which define one variable."""
    match [block.statement for block in layer]:
        case [Stochastic() as prior] if prior.law.name in _PAIRS:
            return _collapsed(bound, prior, context.target) is not None
    return False


def _collapsed(bound: BoundModel, prior: Stochastic, target: Target) -> BoundModel | None:
    pair, draft = _PAIRS[prior.law.name], Draft(bound)
    free = bound.blocks_with(Role.FREE)
    others = [block for block in free if block.statement is not prior]
    if len(others) == len(free):
        return None  # it went with an earlier layer
    if not any(
        target == Target.JAGS or (b.law and not b.law.distribution.discrete) for b in others
    ):
        return None  # the engine must have something left to sample
    try:
        pair.collapse(Layer(bound, prior, pair.observed), draft, target)
    except NotConjugate:
        return None
    return draft.bind()


def _collapse_beta(layer: Layer, draft: Draft, target: Target) -> None:
    layer.require_direct()
    prior = layer.prior
    won = layer.per_row(lambda part: part.known(0).ravel())
    tried = layer.per_row(
        lambda part: part.known(2).ravel() if part.law == "dbin" else np.ones(len(part.table))
    )
    successes = add_row_data(draft, prior, "successes", layer.total(won))
    trials = add_row_data(draft, prior, "trials", layer.total(tried))
    a, b = prior.law.args
    posterior = Law("dbeta", (a + successes, b + (trials - successes)))
    a, b = held_in_range((a, b), a + b, np.add(*prior_shapes(layer.bound, layer.block)))
    orders = log_choose(tried, won).sum()
    marginal: Statement
    if target == Target.STAN:
        marginal = replace(prior, target=successes, law=Law("dbetabin", (a, b, trials)))
        orders -= log_choose(layer.total(tried), layer.total(won)).sum()
    else:  # JAGS's own dbetabin rounds shapes that are near a whole number, such as 0
        after = _log_beta(a + successes, b + (trials - successes), a + b + trials)
        marginal = log_probability(draft, target, prior, after - _log_beta(a, b, a + b))
    statements = [marginal, replace(prior, law=posterior)]
    if target == Target.JAGS or len(won) > len(layer.block):
        statements.append(constant(draft, target, prior, orders))
    layer.replace(draft, *statements)


def _log_beta(a: Expr, b: Expr, total: Expr) -> Expr:
    return call("loggam", a) + call("loggam", b) - call("loggam", total)


def _collapse_gamma(layer: Layer, draft: Draft, target: Target) -> None:
    prior = layer.prior
    exposures = layer.one_shared(
        lambda part: layer.divided(part.table, factorize(part.table, part.table.exprs[1]))
    )
    counts = layer.per_row(lambda part: part.known(0).ravel())
    events, exposed = layer.total(counts), layer.total(exposures.known)
    if (exposures.known < 0).any() or counts[exposures.known == 0].any():
        raise NotConjugate
    easy_as_written = target == Target.JAGS or (len(events) < _FEW_GROUPS and events.all())
    few_rows = len(counts) < _FEW_ROWS * len(events)
    if easy_as_written and few_rows and _rates_differ(events, exposed):
        raise NotConjugate
    total = add_row_data(draft, prior, "events", events)
    exposure = times(
        add_row_data(draft, prior, "exposure", exposed), layer.in_group(draft, exposures)
    )
    shape, rate = prior.law.args if prior.law.name == "dgamma" else (Number(1), *prior.law.args)
    statements = [replace(prior, law=Law("dgamma", (shape + total, rate + exposure)))]
    if prior.law.name == "dgamma":
        shape, rate = held_in_range((shape, rate), shape, prior_shapes(layer.bound, layer.block)[0])
    marginal = replace(prior, target=total, law=Law("dnegbin", (rate / (rate + exposure), shape)))
    if len(counts) == len(events):
        return layer.replace(draft, marginal, *statements)
    # Given its total, a group's counts are multinomial.
    split = np.sum(xlogy(counts, exposures.known) - gammaln(counts + 1))
    split -= np.sum(xlogy(events, exposed) - gammaln(events + 1))
    return layer.replace(draft, marginal, *statements, constant(draft, target, prior, split))


def _rates_differ(events: Array, exposed: Array) -> bool:
    seen, exposed = events[exposed > 0], exposed[exposed > 0]
    if len(seen) < 2 or not seen.any():
        return False
    expected = exposed * seen.sum() / exposed.sum()
    ratio = np.sum((seen - expected) ** 2 / expected) / (len(seen) - 1)
    return clearly_differ(ratio, len(seen) - 1)


def _collapse_dirichlet(layer: Layer, draft: Draft, target: Target) -> None:
    layer.require_direct()
    (drawn,) = prior_shapes(layer.bound, layer.block)
    if (drawn == 0).any():  # a category that cannot occur has no log gamma
        raise NotConjugate
    prior, tally, orders = layer.prior, np.zeros(layer.block.flat_cells.shape), 0.0
    for part in layer.parts:
        orders += _add_counts(part, tally)
    counts = add_row_data(draft, prior, "counts", tally)
    trials = add_row_data(draft, prior, "trials", np.sum(tally, axis=1))
    (alpha,) = prior.law.args
    posterior = replace(prior, law=Law("ddirch", (alpha + counts,)))
    (alpha,) = held_in_range((alpha,), call("sum", alpha), drawn)
    size = call("sum", alpha)
    each = call("sum", call("loggam", alpha + counts)) - call("sum", call("loggam", alpha))
    sequence = each + call("loggam", size) - call("loggam", size + trials)
    marginal = log_probability(draft, target, prior, sequence)
    layer.replace(draft, marginal, posterior, constant(draft, target, prior, orders))


def _add_counts(part: LayerRows, tally: Array) -> float:
    """Count the part's observations, and give the log of the number of orders that they hide."""
    groups, seen = part.table.tags[0], part.known(0).reshape(len(part.table), -1)
    if part.law == "dcat":
        np.add.at(tally, (groups, seen[:, 0].astype(np.intp) - 1), 1)
        return 0.0
    trials = part.known(2).ravel()
    if (trials != seen.sum(1)).any():
        raise NotConjugate
    np.add.at(tally, groups, seen)
    return float(gammaln(trials + 1).sum() - gammaln(seen + 1).sum())


@dataclass(frozen=True)
class _Pair:
    words: str
    observed: tuple[str, ...]
    collapse: Callable[[Layer, Draft, Target], None]


_GAMMA = _Pair("gamma under Poisson", ("dpois",), _collapse_gamma)
_PAIRS = {
    "dbeta": _Pair("beta under binomial", ("dbin", "dbern"), _collapse_beta),
    "dgamma": _GAMMA,
    "dexp": _GAMMA,
    "dnorm": _Pair("normal under normal", ("dnorm",), collapse_normal),
    "ddirch": _Pair("Dirichlet under multinomial", ("dmulti", "dcat"), _collapse_dirichlet),
}
