"""Sum out the classes of a long mixture by one product of a matrix of data and a few parameters.

    z[i] ~ dcat(w);  y[i] ~ dnorm(mu[z[i]], tau)    ->    sum of log_sum_exp([1, y[i], y[i]^2] * B)

It applies when no two unknowns share a term, and each case's log density is a combination of a few
functions of the parameters, the `parts`. The general sum would list every weight of every case.
Where the rows are a curve in one variable, `chebyshev` replaces them by a few dozen points.
"""

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.marginalize.discrete.cases import install_vector
from bayesrun.compiler.passes.marginalize.discrete.chebyshev import rules_for
from bayesrun.compiler.passes.marginalize.discrete.polynomial import FLOOR
from bayesrun.compiler.passes.marginalize.discrete.potentials import Potentials
from bayesrun.compiler.passes.marginalize.discrete.unknowns import MOST_CASES, Unknowns
from bayesrun.compiler.passes.table import distinct_rows
from bayesrun.language.catalog import internal_function
from bayesrun.language.spec.expressions import Expr, Number, Ref, call

_FEWEST_ROWS = 96  # distinct ones: for fewer, the general sum is as quick
_MOST_PARTS = 256
_MOST_FEATURES = 64


def _log_mixture(
    parts: Array, mixing: Array, features: Array, weights: Array, rules: Array, slopes: Array
) -> Array:
    """As in log_mixture.stan: each draw by the first rule that covers its steepness."""
    mixed = np.fmax(parts.reshape(-1, parts.shape[-1]), FLOOR) @ mixing[0, 0].T
    total, cases = mixed[:, 0], mixed[:, 1:].reshape(len(mixed), -1, slopes[0, 0].size)
    ends, limits = np.append(0, rules[0, 0, :, 0]).astype(int), rules[0, 0, :-1, 1]
    chosen = np.searchsorted(limits, np.ptp(cases, axis=1) @ slopes[0, 0])
    for rule in np.unique(chosen):
        rows = slice(ends[rule], ends[rule + 1])
        logs = cases[chosen == rule].swapaxes(0, 1) @ features[0, 0, rows].T
        top = logs.max(0)
        total[chosen == rule] += (np.log(np.exp(logs - top).sum(0)) + top) @ weights[0, 0, rows]
    return total.reshape(parts.shape[:2])


internal_function("log_mixture", _log_mixture, 1, 2, 2, 1, 2, 1)


def mixture_sum(draft: Draft, unknowns: Unknowns, potentials: Potentials) -> Expr | None:
    """The sum as an expression, or None if the unknowns do not have this shape."""
    scopes, sizes, count = potentials.scopes, unknowns.size[1:], potentials.weights.shape[1]
    if scopes.shape[1] > 1 or not scopes.all() or unknowns.windowed.any() or np.ptp(sizes):
        return None
    if len(np.unique(potentials.starts)) < _FEWEST_ROWS:
        return None
    if count > _MOST_PARTS or count * sizes.sum() > 2 * MOST_CASES:
        return None
    # The weights of 1 and of each part, as (1 + parts, values, unknowns).
    entries = potentials.starts[np.argsort(scopes[:, 0])] + np.arange(sizes[0])[:, None]
    design = potentials.weights.toarray().T[:, entries]
    design[0] = np.where(potentials.possible[entries], design[0], -np.inf)
    possible = np.isfinite(design[0])
    mixed, settled = possible.all(0), possible.sum(0) == 1
    if not potentials.parts or not mixed.any() or not (mixed | settled).all():
        return None
    # What a settled unknown adds, and what all of an unknown's cases add, is a plain sum.
    plain = design[:, possible & settled].sum(1)
    design = design if mixed.all() else design[:, :, mixed]
    common = (design == design[:, :1]).all((1, 2))
    plain += np.where(common, design[:, 0].sum(1), 0)
    design[common] = 0
    features, mixing = _factorised(design)
    if not 0 < features.shape[1] <= _MOST_FEATURES:
        return None
    name = unknowns.blocks[0].name
    parts = install_vector(draft, potentials.parts, f"{name}_part", Number(1))
    first, inverse = distinct_rows(features.T, len(features))
    rules, slopes = rules_for(features[first], np.bincount(inverse))
    ends = np.cumsum([len(rule.weights) for rule in rules])
    data = {
        "mixing": np.vstack([plain, mixing.reshape(-1, len(plain))]),
        "features": np.concatenate([rule.features for rule in rules]),
        "weights": np.concatenate([rule.weights for rule in rules]),
        "rules": np.column_stack([ends, [rule.limit for rule in rules]]),
        "slopes": slopes,
    }
    given = (Ref(draft.add_data(f"{name}_{hint}", values)) for hint, values in data.items())
    return call("log_mixture", parts, *given)


def _factorised(design: Array) -> tuple[Array, Array]:
    """Features (unknowns, R) and a mixing array (values, R, parts) whose product is the design."""
    numbers: dict[bytes, int] = {}
    entries = []
    for part, value in zip(*np.nonzero(design.any(2)), strict=True):
        column = design[part, value]
        scale = column[np.abs(column).argmax()]
        feature = numbers.setdefault((column / scale + 0.0).tobytes(), len(numbers))  # no -0.0
        entries.append(((value, feature, part), scale))
    mixing = np.zeros((design.shape[1], len(numbers), len(design)))
    for at, scale in entries:
        mixing[at] = scale
    return np.frombuffer(b"".join(numbers)).reshape(-1, design.shape[2]).T, mixing
