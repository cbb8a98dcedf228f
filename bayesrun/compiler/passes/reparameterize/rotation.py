"""Sample coefficients as those of centred, uncorrelated predictors (a QR reparameterization).

    a ~ dnorm(0, 0.001);  b ~ dnorm(0, 1)       becomes, for years near 2000, roughly
    y[i] ~ dpois(exp(a + b * year[i]))          b <- rotated[2] / 9;  a <- rotated[1] - 2000 * b

The old coefficients are computed from the new ones, and keep their priors. On JAGS they also take
up what they share with other single unknowns in the predictor. Stan's dense metric does nearly as
well by itself, but a user who sets the warm-up gets a diagonal one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import State
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data, constant, derived, loop_up_to
from bayesrun.compiler.passes.reach import priors
from bayesrun.compiler.passes.reparameterize.blocking import MOST_ROTATED, suits_glm_module
from bayesrun.compiler.passes.reparameterize.predictors import Predictor, predictors
from bayesrun.compiler.targets import Target
from bayesrun.language.spec.expressions import Expr, Law, LogDensity, Number, Ref, call, ref
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Deterministic, Factor, Stochastic

_ONE_SD = 0.8413  # the normal's probability below it
_MOST_ENTRIES = 20_000_000  # of a design matrix
_LAWS = {Target.JAGS: ("dnorm",), Target.STAN: ("dnorm", "dt", "dlogis")}
_MOST = {Target.JAGS: MOST_ROTATED, Target.STAN: 100}  # coefficients
# The share of a coefficient's information that the rest may leave it before this is worthwhile.
_ENTANGLED = {Target.JAGS: 0.25, Target.STAN: 0.01}
_SINGULAR = 1e-13


@dataclass(frozen=True, eq=False)
class _Companion:
    """A single unknown in the predictors that is not a coefficient, such as a Weibull's shape.

    `shared` is its column of the precision with the coefficients, and `own` its diagonal entry.
    """

    name: str
    shared: Array
    own: float


@dataclass(frozen=True, eq=False)
class _Coefficients:
    """The cells of `blocks`, one after another: those in a predictor whose priors are fixed."""

    blocks: list[Block]
    prior_centre: Array
    precision: Array
    others: list[_Companion]
    information: float

    def by_block(self, values: Array) -> list[tuple[Block, Array]]:
        parts = np.split(values, np.cumsum([len(block) for block in self.blocks])[:-1])
        return list(zip(self.blocks, parts, strict=True))


def rotate_coefficients(bound: BoundModel, context: Context) -> Rewrite | None:
    target = context.target
    if all(bound.blocks_of(prior)[0].reads for prior in priors(bound, *_LAWS[target])):
        return None  # no coefficient has a fixed prior
    if target == Target.JAGS and suits_glm_module(bound):
        return None
    found = list(predictors(bound))
    if not (chosen := _coefficients(bound, found, _LAWS[target], _MOST[target])):
        return None
    if target == Target.STAN:  # whose metric sees to the rest
        chosen = replace(chosen, others=[])
    if _least_share(chosen.precision, []) < _SINGULAR:
        return None
    if _least_share(chosen.precision, chosen.others) > _ENTANGLED[target]:
        return None
    draft = Draft(bound)
    (_shear if target == Target.JAGS else _whiten)(draft, chosen)
    names = ", ".join(dict.fromkeys(block.name for block in chosen.blocks))
    apart = ", ".join(each.name for each in chosen.others)
    note = f"Sampled {names} as for centred, uncorrelated predictors"
    return Rewrite(draft.bind(), f"{note}, apart from {apart}." if apart else f"{note}.")


def _least_share(precision: Array, others: list[_Companion]) -> float:
    """The least eigenvalue of the precision, less what the others explain, on a unit diagonal."""
    scale = np.diag(precision) ** -0.5
    left = precision - sum(np.outer(each.shared, each.shared) / each.own for each in others)
    return float(np.linalg.eigvalsh(left * np.outer(scale, scale))[0])


def _whiten(draft: Draft, chosen: _Coefficients) -> None:
    """For Stan: flat unknowns, each on the scale of a standardised predictor's coefficient."""
    size, first = len(chosen.precision), chosen.blocks[0].statement
    matrix = np.linalg.inv(np.linalg.cholesky(chosen.precision / chosen.information)).T
    rotated, loop = draft.fresh("rotated"), loop_up_to(draft, "rotated", size)
    flat = Law("dflat", ())
    draft.statements += [
        Stochastic(ref(rotated, Ref(loop.counter)), flat, loops=(loop,), place=first.place),
        constant(draft, Target.STAN, first, np.log(np.diag(matrix)).sum()),
    ]
    for block, rows in chosen.by_block(np.arange(size)):
        prior = block.statement
        assert isinstance(prior, Stochastic)
        centre = add_row_data(draft, prior, "centre", chosen.prior_centre[rows])
        weights = add_row_data(draft, prior, rotated, matrix[rows])
        value = centre + call("inprod", weights, Ref(rotated))
        density = Factor(LogDensity(prior.target, prior.law), loops=prior.loops, place=prior.place)
        draft.swap(prior, derived(prior, prior.target, value), density)


def _shear(draft: Draft, chosen: _Coefficients) -> None:
    """For JAGS: each unknown is a coefficient plus a sum of later ones, with its prior shifted."""
    root = np.linalg.cholesky(chosen.precision).T
    triangle, size = root / np.diag(root)[:, None], len(root)
    inverse = np.linalg.inv(triangle)
    rotated = [Ref(draft.fresh("rotated")) for _ in range(size)]
    pulls = [np.linalg.solve(chosen.precision, each.shared) for each in chosen.others]
    shifts: list[Expr] = []
    for k in range(size):
        terms = [(-inverse[k, j], rotated[j]) for j in range(k + 1, size)]
        terms += [(p[k], Ref(each.name)) for p, each in zip(pulls, chosen.others, strict=True)]
        products = (Ref(draft.add_data("shear", weight)) * term for weight, term in terms if weight)
        shifts.append(sum(products, Number(0)))
    for block, rows in chosen.by_block(np.arange(size)):
        assert block.law
        variable, place = draft.bound.variables[block.name], block.statement.place
        precisions = np.broadcast_to(block.law.args[1].evaluate(State({}))[0], len(rows))
        draft.keep_shape(block.name)
        statements: list[Stochastic | Deterministic] = []
        for k, cell, precision in zip(rows, block.cells, precisions, strict=True):
            law = Law("dnorm", (shifts[k] + chosen.prior_centre[k], Number(float(precision))))
            target = ref(block.name, *(at + 1 for at in np.unravel_index(cell, variable.shape)))
            statements.append(Stochastic(rotated[k], law, place=place))
            statements.append(Deterministic(target, rotated[k] - shifts[k], place=place))
        draft.swap(block.statement, *statements)


def _coefficients(
    bound: BoundModel, found: Sequence[Predictor], laws: Sequence[str], most: int
) -> _Coefficients | None:
    blocks = _chosen(bound, found, laws, most)
    size = sum(map(len, blocks))
    if not blocks or size * max(len(each.information) for each in found) > _MOST_ENTRIES:
        return None
    places = {block.name: np.full(bound.variables[block.name].size, -1) for block in blocks}
    for block, start in zip(blocks, np.cumsum([0, *map(len, blocks)]), strict=False):
        places[block.name][block.cells] = start + np.arange(len(block))
    centre, upper = (
        np.concatenate([_quantile(bound, block, share) for block in blocks])
        for share in (0.5, _ONE_SD)
    )
    precision, whole = np.diag((upper - centre) ** -2.0), ValueRanges(bound).is_whole
    read = {column.name for predictor in found for column in predictor.columns}
    read -= NameGraph(bound.spec.statements).downstream(places)
    single = {name for name in read if not (bound.variables[name].shape or whole(Ref(name)))}
    sums: dict[str, Array] = {}
    for predictor in found:
        design = np.zeros((size + 1, len(predictor.information)))  # the last row is waste
        for column in (column for column in predictor.columns if column.name in places):
            design[places[column.name][column.cells], np.arange(design.shape[1])] += column.weights
        weighted = design[:-1] * predictor.information
        precision += weighted @ design[:-1].T
        for column in (column for column in predictor.columns if column.name in single):
            totals = np.vstack([weighted, predictor.information * column.weights]) @ column.weights
            sums[column.name] = sums.get(column.name, 0) + totals
    if not all(np.isfinite(each).all() for each in (precision, *sums.values())):
        return None
    others = [
        _Companion(name, total[:-1], total[-1]) for name, total in sums.items() if total[-1] > 0
    ]
    information = sum(float(predictor.information.sum()) for predictor in found)
    return _Coefficients(blocks, centre, precision, others, information)


def _chosen(
    bound: BoundModel, found: Sequence[Predictor], laws: Sequence[str], most: int
) -> list[Block]:
    """Coefficients with fixed priors, up to `most` of them, taking small statements first."""
    read = {name: np.zeros(variable.size, bool) for name, variable in bound.variables.items()}
    for column in (column for predictor in found for column in predictor.columns):
        read[column.name][column.cells] = True
    blocks = [bound.blocks_of(prior)[0] for prior in priors(bound, *laws)]
    blocks = sorted((b for b in blocks if not b.reads and read[b.name][b.cells].all()), key=len)
    return blocks[: np.searchsorted(np.cumsum([len(block) for block in blocks]), most, "right")]


def _quantile(bound: BoundModel, block: Block, share: float) -> Array:
    assert block.law
    return np.broadcast_to(
        block.law.evaluate(State(bound.variables)).quantile(share)[0], len(block)
    )
