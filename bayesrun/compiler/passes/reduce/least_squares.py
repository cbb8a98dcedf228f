"""Reduce normal linear models to sufficient statistics.

    y[i] ~ dnorm(a + b * x[i], tau)     becomes     z[k] ~ dnorm(R[k, 1] * a + R[k, 2] * b, tau)
                                                    squares ~ dgamma((N - 2) / 2, tau / 2)

Rotating the rows by QR leaves one row per coefficient. The others, whose mean is then zero, matter
only through their sum of squares. A coefficient that varies by group is rotated within its groups.
"""

import numpy as np
from scipy.special import gammaln

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import ONE, Monomial, expand, factorize
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.editing import weighted_sum
from bayesrun.compiler.passes.likelihood import Reduced, density_of, numbers, observing, reduce_rows
from bayesrun.compiler.passes.table import Table
from bayesrun.language.spec.expressions import Expr

_ROUNDING = 1e-13  # what is left of a column, as a share, when the others account for all of it
_MOST_WORK = 2e9  # rows times columns squared


def reduce_normal_rows(bound: BoundModel, context: Context) -> Rewrite | None:
    return reduce_rows(bound, context, _reduced, "Reduced {}, their sufficient statistics.")


def _reduced(table: Table) -> Reduced | None:
    outcome, law = density_of(table) or (None, None)
    if not (outcome and law and law.name in ("dnorm", "dlnorm")):
        return None
    y = numbers(table, outcome)
    y, shortfall = (np.log(y), -np.log(y).sum()) if law.name == "dlnorm" else (y, 0.0)
    noise = factorize(table, law.args[1])
    weight, precision = noise.weights, noise.unknown
    terms = expand(table, law.args[0])
    y = y - sum(term.weights for term in terms if term.unknown == ONE)
    local = [term for term in terms if table.varies(term.unknown)]
    terms = local + [term for term in terms if term not in local and term.unknown != ONE]
    coarse = table.with_exprs(precision).settled().alike()
    unknowns = (term.unknown for term in local)
    fine = table.with_exprs(precision, *unknowns).settled().alike() if local else coarse
    sets = [fine if term in local else coarse for term in terms for _ in range(_width(term))]
    if not terms or 2 * len(fine[0]) > len(table) or len(table) * len(sets) ** 2 > _MOST_WORK:
        return None
    columns = np.vstack([*(term.weights.T for term in terms), y])
    columns *= np.sqrt(weight)
    if not (np.isfinite(columns).all() and (weight > 0).all()):
        return None
    origins, rotated = _rotate(columns, sets)
    first, member = coarse
    spare = np.bincount(member) - np.bincount(member[origins], minlength=len(first))
    squares = np.bincount(member, columns[-1] ** 2)
    if not len(origins) or (spare < 0).any() or (squares[spare > 0] == 0).any():
        return None
    table = table.with_exprs(precision, *(term.unknown for term in terms))
    fitted = _fitted_rows(table.take(origins), terms, rotated, precision)
    kept = spare > 0
    residual, rest = _residual_rows(table.take(first[kept]), spare[kept], squares[kept], precision)
    return [fitted, *residual], shortfall + np.log(weight).sum() / 2 + rest


def _width(term: Monomial) -> int:
    return term.weights[0].size


def _rotate(columns: Array, sets: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Modified Gram-Schmidt in place, each column within its own sets of rows.

    Gives the rows of R, and for each an old row of its set. The last column becomes the residual.
    """

    def totals(a: Array, b: Array, first: Array, member: Array) -> Array:
        return np.bincount(member, a * b) if len(first) > 1 else np.einsum("i,i", a, b)[None]

    before = [totals(column, column, *own) for column, own in zip(columns, sets, strict=False)]
    origins, rotated = [], []
    for k, (first, member) in enumerate(sets):
        squares = totals(columns[k], columns[k], first, member)
        kept = squares > _ROUNDING**2 * before[k]
        each = member if len(first) > 1 else 0
        unit = columns[k] * np.where(kept, squares**-0.5, 0)[each]
        rows = np.zeros((len(first), len(columns)))
        for j in range(k, len(columns)):
            rows[:, j] = totals(unit, columns[j], first, member)
            columns[j] -= unit * rows[each, j]
        origins.append(first[kept])
        rotated.append(rows[kept])
    return np.concatenate(origins), np.vstack(rotated)


def _fitted_rows(table: Table, terms: list[Monomial], rotated: Array, precision: Expr) -> Table:
    *parts, y = np.split(rotated, np.cumsum([_width(term) for term in terms]), axis=1)
    pairs = zip(terms, parts, strict=True)
    new = [(part.reshape(-1, *old.weights.shape[1:]), old.unknown) for old, part in pairs]
    table, mean = weighted_sum(table, new)
    table, outcome = table.with_column("rotated", y[:, 0])
    return observing(table, outcome, "dnorm", mean, precision)


def _residual_rows(table: Table, spare: Array, squares: Array, precision: Expr) -> Reduced:
    shape = spare / 2
    if precision == ONE or not len(table):
        return [], -(shape * np.log(2 * np.pi) + squares / 2).sum()
    table, outcome = table.with_column("squares", squares)
    table, half = table.with_column("half_count", shape)
    table = observing(table, outcome, "dgamma", half, precision / 2)
    return [table], (gammaln(shape) - shape * np.log(np.pi) - (shape - 1) * np.log(squares)).sum()
