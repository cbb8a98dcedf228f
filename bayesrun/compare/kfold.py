"""K-fold cross-validation: refit without each fold, as a batch, and score what was left out."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.criteria.grouping import OutcomeNames, Units, units_of
from bayesrun.checks.criteria.pointwise import Likelihood, Pointwise
from bayesrun.checks.criteria.psis import log_mean
from bayesrun.checks.states import free_values
from bayesrun.compare.criteria import Criterion, as_criterion, naming_units
from bayesrun.compiler.analysis.censoring import hidden_read
from bayesrun.compiler.analysis.dependence import downstream
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.problem import Problem
from bayesrun.errors import EngineError, ModelError
from bayesrun.fit import Fit
from bayesrun.inference.batches.run import fit_many
from bayesrun.language.spec.expressions import Call, Expr, Number, map_children, names_in
from bayesrun.language.spec.statements import Spec
from bayesrun.model import model_of
from bayesrun.options import check_whole

_ROUGH = 0.25  # the Monte Carlo error of one unit's elpd, past which it is named


def kfold(fit: Fit, k: int, by: Any, outcome: OutcomeNames, **options: Any) -> Criterion:
    """The work of `Fit.kfold`. A unit's score is its mean density over its fold's refit."""
    check_whole("k, the number of folds,", k, 2)
    problem, settings = fit.scored_problem, fit.settings
    units, values = units_of(problem, by, outcome), free_values(problem.bound, fit)
    if len(units) < 2:
        raise ModelError("There is only one unit, so nothing is left to fit.\nGive another by=.")
    whole = Likelihood(problem, values, units, private=True)
    folds = _folds(units, min(k, len(units)))
    own = {name: getattr(settings, name) for name in ("chains", "draws", "warmup", "thin", "seed")}
    own |= {"backend": fit.backend, "optimize": settings.optimize, "options": settings.options}
    datasets = {n: _without(problem, units.only(fold)) for n, fold in enumerate(folds, 1)}
    batch = fit_many(model_of(_plain_spec(problem)), datasets, **own | options)
    for _, result in batch.results():
        if "error" in result:
            raise EngineError(f"A fold could not be fitted.\n{result['error']}")
    elpd, error, fold_of = np.empty(len(units)), np.empty(len(units)), np.empty(len(units), int)
    for number, fold in enumerate(folds, 1):
        held = Likelihood(problem, values, units.only(fold), private=True).over(batch[number])
        held[np.isnan(held)] = -np.inf
        elpd[fold], fold_of[fold] = log_mean(held), number
        with np.errstate(all="ignore"):
            spread = np.exp(held - elpd[fold, None, None]).std(axis=(1, 2))
        error[fold] = np.nan_to_num(spread / np.sqrt(held[0].size), nan=np.inf)
    rough = naming_units(
        units,
        np.where(error > _ROUGH, error, 0),
        "The score of {} rests on a few draws, and is probably too low. Pass more draws=.",
    )
    unconverged = [f"Some folds have not converged. {line}" for line in batch.warnings]
    notes = [*whole.notes, f"The model was refitted {len(folds)} times."]
    given = Pointwise(units, whole.over(fit), notes, problem.observations.warnings + unconverged)
    p = log_mean(given.values) - elpd
    return as_criterion(Criterion, "kfold", given, rough, elpd=elpd, p=p, fold=fold_of)


def _folds(units: Units, count: int) -> list[Array]:
    """Random folds, but the same for every model of the same data, so that scores pair up."""
    order = np.argsort(units.labels) if units.by else np.arange(len(units))
    order = order[np.random.default_rng(0).permutation(len(units))]
    return [np.sort(order[fold::count]) for fold in range(count)]


def _plain_spec(problem: Problem) -> Spec:
    """The model for numeric data, with statistics such as `mean(y)` fixed at their values."""
    bound, outcomes = problem.bound, set(problem.observations.names)

    def held(expr: Expr) -> Expr:
        names = set(names_in(expr))
        if isinstance(expr, Call) and names & outcomes and names <= bound.variables.keys():
            term = Scope.outside_loops(bound.variables, bound.spec.statements[0].place).term(expr)
            if isinstance(term, Fixed) and not term.shape:
                return Number(float(term.value[0]))
        return map_children(expr, held)

    statements = tuple(
        replace(each.map(held), loops=tuple(replace(o, over=held(o.over)) for o in each.loops))
        for each in bound.spec.statements
    )
    dialect = replace(bound.spec.dialect, internal=problem.spec.internal, as_winbugs=None)
    return replace(bound.spec, statements=statements, form=None, dialect=dialect)


def _without(problem: Problem, units: Units) -> dict[str, Array]:
    """The data with the units' observations missing, and any records that censor them."""
    seen, bound = problem.observations, problem.bound
    data = {name: np.array(values, float) for name, values in bound.data.items()}
    left_out = [
        part.block.take(rows)
        for part, numbers in zip(seen.parts, seen.numbers, strict=True)
        if len(rows := np.flatnonzero(units.of[numbers] >= 0))
    ]
    for block in left_out:
        if block.role == Role.OBSERVED:
            data[block.name].flat[block.cells.ravel()] = np.nan
    reach = downstream(bound, left_out)
    for record in bound.blocks_with(Role.OBSERVED):
        if (read := hidden_read(record)) and read.name in reach.names:
            cells = np.broadcast_to(read.cells, len(record))
            data[record.name].flat[record.cells[reach.reached(read.name)[cells]]] = np.nan
    return data
