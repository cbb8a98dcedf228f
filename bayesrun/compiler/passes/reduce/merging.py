"""Reduce rows that depend on the unknowns in the same way to their sufficient statistics.

    for (i in 1:N) { y[i] ~ dbern(p[g[i]]) }     ->     for (j in 1:G) { won[j] ~ dbin(p[j], n[j]) }

Bernoulli, binomial, Poisson, exponential and categorical rows are added up. On Stan, equal rows of
any other law become one row with a weight. A constant keeps the evidence as it was.
"""

from functools import partial

import numpy as np
from scipy.special import gammaln, xlogy

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import expand, factorize
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.editing import weighted_sum
from bayesrun.compiler.passes.likelihood import Reduced, density_of, numbers, observing, reduce_rows
from bayesrun.compiler.passes.table import Table
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.catalog.tails import log_choose
from bayesrun.language.spec.expressions import Call, Expr, Law, call

_LARGEST_COUNT = 2**31 - 1  # that either engine takes
_LARGEST_OFFSET = 300  # whose exponential is safely in range
_WEIGHTED_COST = 3  # of a row, against one in a vectorised statement


def merge_rows(bound: BoundModel, context: Context) -> Rewrite | None:
    merged = partial(_merged, weigh=context.target.adds_factors)
    return reduce_rows(bound, context, merged, "Merged {}, as many are alike.")


def _merged(table: Table, weigh: bool) -> Reduced | None:
    summed = None
    match density_of(table):
        case y, Law("dbern", (p,)):
            summed = _binomial(table, numbers(table, y), p, np.ones(len(table)))
        case y, Law("dbin", (p, trials)) if table.is_settled(trials):
            summed = _binomial(table, numbers(table, y), p, numbers(table, trials))
        case y, Law("dpois", (mean,)):
            summed = _poisson(table, numbers(table, y), mean)
        case y, Law("dexp", (rate,)):
            summed = _gamma(table, numbers(table, y), rate)
        case y, Law("dcat", (weights,)):
            summed = _multinomial(table, numbers(table, y), weights)
        case _, Law(name) if DISTRIBUTIONS[name].observable:
            return None
    return summed or (_weighted(table) if weigh else None)


def _totals(table: Table, shared: Expr, **columns: Array) -> tuple[Table, list[Expr], list[Array]]:
    """A row for each value of `shared`, with the columns summed: their names and their values."""
    first, member = table.with_exprs(shared).settled().alike()
    sums = {hint: np.bincount(member, column) for hint, column in columns.items()}
    table = table.with_exprs(shared).take(first).extended(**sums)
    return table, list(table.exprs[1:]), list(sums.values())


def _binomial(table: Table, y: Array, p: Expr, n: Array) -> Reduced | None:
    table, (successes, trials), (won, tried) = _totals(table, p, successes=y, trials=n)
    if tried.max() > _LARGEST_COUNT:
        return None
    orders = log_choose(n, y).sum() - log_choose(tried, won).sum()
    return [observing(table, successes, "dbin", p, trials)], orders


def _poisson(table: Table, y: Array, mean: Expr) -> Reduced | None:
    scaled = factorize(table, mean)
    exposure, rate = scaled.weights, scaled.unknown
    match rate:
        case Call("exp", (predictor,)):  # an offset is an exposure too
            terms = expand(table, predictor)
            offset = sum(term.weights for term in terms if not term.factors)
            exposure = exposure * np.exp(np.where(np.abs(offset) < _LARGEST_OFFSET, offset, np.nan))
            table, predictor = weighted_sum(
                table, [(t.weights, t.unknown) for t in terms if t.factors]
            )
            rate = call("exp", predictor)
    if not (np.isfinite(exposure) & ((exposure > 0) | ((exposure == 0) & (y == 0)))).all():
        return None
    table, (total, scale), (count, size) = _totals(table, rate, total=y, exposure=exposure)
    if count.max() > _LARGEST_COUNT:
        return None
    before, after = (xlogy(k, e) - gammaln(k + 1) for k, e in ((y, exposure), (count, size)))
    merged = observing(table, total, "dpois", scale * rate)
    return [merged.take(np.flatnonzero(size > 0))], before.sum() - after.sum()


def _gamma(table: Table, y: Array, rate: Expr) -> Reduced | None:
    scaled = factorize(table, rate)
    factor, rate = scaled.weights, scaled.unknown
    ones = np.ones(len(table))
    table, (total, count), (time, n) = _totals(table, rate, total=y * factor, count=ones)
    if not ((factor > 0).all() and (time > 0).all()):
        return None
    shortfall = np.log(factor).sum() + (gammaln(n) - (n - 1) * np.log(time)).sum()
    return [observing(table, total, "dgamma", count, rate)], shortfall


def _multinomial(table: Table, y: Array, weights: Expr) -> Reduced | None:
    first, member = table.with_exprs(weights).settled().alike()
    counts = np.zeros((len(first), int(np.prod(table.scope.term(weights).shape))))
    if counts.shape[1] < 2:
        return None
    np.add.at(counts, (member, y.astype(np.intp) - 1), 1)
    table = table.with_exprs(weights).take(first).extended(tally=counts, trials=counts.sum(1))
    _, tally, trials = table.exprs
    orders = gammaln(counts + 1).sum() - gammaln(counts.sum(1) + 1).sum()
    return [observing(table, tally, "dmulti", weights, trials)], orders


def _weighted(table: Table) -> Reduced | None:
    table, member = table.settled().distinct()
    if _WEIGHTED_COST * len(table) > len(member):
        return None
    table, weight = table.with_column("weight", np.bincount(member))
    return [table.with_exprs(weight * table.exprs[0])], 0.0
