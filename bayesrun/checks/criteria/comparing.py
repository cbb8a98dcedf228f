"""Comparing models' scores: checking that they are of the same data, and ranking them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.criteria.grouping import OutcomeNames, chosen_outcomes
from bayesrun.compiler.analysis.censoring import intervals
from bayesrun.compiler.analysis.formulas import Formulas
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.observations import Observations
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError

if TYPE_CHECKING:
    from pandas import DataFrame

type CriterionName = Literal["loo", "waic", "dic"]

CRITERIA: tuple[CriterionName, ...] = get_args(CriterionName.__value__)


def ranking(elpd: DataFrame, p: DataFrame) -> DataFrame:
    """A row per model, the best first, from frames with a row per unit and a column per model.

    Standard errors treat the units as independent, so a single unit has none.
    """
    totals = elpd.sum().sort_values(ascending=False, kind="stable")
    gaps, root = elpd.sub(elpd[totals.index[0]], axis=0), math.sqrt(len(elpd))
    table = totals.to_frame("elpd").assign(
        se=elpd.std() * root, p=p.sum(), elpd_diff=gaps.sum(), se_diff=gaps.std() * root
    )
    table.loc[totals.index[0], "se_diff"] = 0.0
    return table.rename_axis("model")


def matched_observations(
    problems: Mapping[str, Problem], outcome: OutcomeNames = None
) -> dict[str, Array]:
    """For each model, the order that lines its scored observations up with those of the others."""
    _require_same_inputs(problems)
    every = {name: _records(problem.observations) for name, problem in problems.items()}
    found = {
        name: {each: own[each] for each in chosen_outcomes(outcome, list(own))}
        for name, own in every.items()
    }
    (first, wanted), *_ = found.items()
    orders = {}
    for name, own in found.items():
        order = sorted(own, key=list(wanted).index) if own.keys() == wanted.keys() else list(own)
        _require_equal(first, name, list(wanted.values()), [own[each] for each in order])
        ends = dict(zip(own, np.cumsum([len(rows) for rows, _ in own.values()]), strict=True))
        orders[name] = np.concatenate(
            [np.arange(ends[each] - len(own[each][0]), ends[each]) for each in order]
        )
    return orders


def require_same_values(problems: Mapping[str, Problem]) -> None:
    """Refuse problems whose observed values differ, in whatever order they come."""
    _require_same_inputs(problems)
    found = {name: observed_values(problem) for name, problem in problems.items()}
    (first, wanted), *others = found.items()
    for name, own in others:
        if len(own) != len(wanted):
            raise _different(first, name, f"{len(wanted):,} and {len(own):,} observed values")
        if not np.allclose(own, wanted, rtol=1e-9, atol=0):
            raise _different(first, name, "different observed values")


def observed_values(problem: Problem) -> Array:
    """All that was observed, in rising order."""
    records = _records(problem.observations).values()
    return np.sort(np.concatenate([[], *(values for _, values in records)])) + 0.0  # no -0


type _Records = tuple[Array, Array]  # each observation's number of values, and all those values


def _require_equal(first: str, second: str, ours: list[_Records], theirs: list[_Records]) -> None:
    sizes, values = (
        [np.concatenate([records[field] for records in side]) for side in (ours, theirs)]
        for field in (0, 1)
    )
    if len(sizes[0]) != len(sizes[1]):
        raise _different(first, second, f"{len(sizes[0]):,} and {len(sizes[1]):,} observations")
    if not np.array_equal(sizes[0], sizes[1]) or len(values[0]) != len(values[1]):
        raise _different(first, second, "observations of different kinds")
    if not np.allclose(values[0], values[1], rtol=1e-9, atol=0):
        raise _different(first, second, "different observed values, or another order of them")


def _different(first: str, second: str, what: str) -> DataError:
    return DataError(
        f"{first} and {second} were fitted to different data: they have {what}.\n"
        "Fit them to the same rows of the same outcome, on the same scale. For a transformed "
        "outcome, change the distribution instead: dlnorm for y, not dnorm for log(y). If "
        "one has further outcomes, name the shared one with outcome=."
    )


def _records(seen: Observations) -> dict[str, _Records]:
    """The observed values of each outcome. A censored value is represented by its limits."""
    rows, data = [], State(seen.bound.variables)
    for part in seen.parts:
        if part.block.role == Role.FREE and part.name == part.block.name:
            ends = np.concatenate(intervals(seen.censored, part.block, data)).T
            rows.append(np.where(np.isfinite(ends), ends, 0))
        else:
            rows.append(data[part.name][0, part.cells].reshape(len(part.block), -1))
    found = {}
    for name in seen.names:
        own = [at for at, part in enumerate(seen.parts) if part.name == name]
        numbers = np.concatenate([np.repeat(seen.numbers[at], rows[at].shape[1]) for at in own])
        values = np.concatenate([rows[at].ravel() for at in own])[
            np.argsort(numbers, kind="stable")
        ]
        found[name] = np.bincount(numbers - numbers.min()), values
    return found


def _require_same_inputs(problems: Mapping[str, Problem]) -> None:
    """Refuse tricks that read different data, since their own zeros or ones never differ."""
    known: dict[str, tuple[str, Array]] = {}
    for model, problem in problems.items():
        tricks, every = problem.observations.tricks, problem.spec.definitions
        inputs = (expr for each in every if each.target.name in tricks for expr in each.inputs)
        read = Formulas((*problem.spec.data_block, *every)).names(*inputs)
        for name in sorted(read & problem.dataset.values.keys()):
            first, values = known.setdefault(name, (model, problem.dataset.values[name]))
            if not np.array_equal(values, problem.dataset.values[name], equal_nan=True):
                raise _different(first, model, f"different values of {name}")
