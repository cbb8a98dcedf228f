"""Making up a data set, from the prior or from given values, in the form in which it was given."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.censoring import find_censored, hidden_read
from bayesrun.compiler.analysis.formulas import Formulas
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.given_values import check_computed, read_values
from bayesrun.compiler.numeric.data_block import bind_with_data_block
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError
from bayesrun.inference.prior.prior import ForwardModel, draws_and_seed, trick_refusal
from bayesrun.inputs.dataset import Axis
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.labels import listed
from bayesrun.inputs.sources import read_data
from bayesrun.language.spec.statements import Definition, Spec, names_read
from bayesrun.results.layout import decoded

if TYPE_CHECKING:
    from pandas import DataFrame


class Simulation(Mapping[str, Any]):
    """Made-up data that `fit` accepts. `truth` has the values behind the `outcomes`.

    Example:
        fake = model.simulate(data, values={"slope": 2}, seed=1)
        model.fit(fake).summary("slope"), fake.truth["slope"]
    """

    def __init__(
        self, data: dict[str, Any], truth: dict[str, Any], outcomes: tuple[str, ...], seed: int
    ) -> None:
        self._data, self.truth, self.outcomes, self.seed = data, truth, outcomes, seed

    def __getitem__(self, name: str) -> Any:
        return self._data[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"Simulation({self._data!r}, truth={self.truth!r})"

    def frame(self) -> "DataFrame":
        """The data as a table. Single numbers, such as sizes, are left out if there are columns.

        Example:
            model.simulate(data, seed=1).frame().to_csv("fake.csv")
        """
        import pandas as pd

        columns = {name: value for name, value in self.items() if np.ndim(value)}
        shapes = {name: np.shape(value) for name, value in columns.items()}
        if len(set(shapes.values())) > 1 or any(len(shape) > 1 for shape in shapes.values()):
            sizes = listed(f"{name} {shape}" for name, shape in shapes.items())
            raise DataError(
                f"The data are not one table, as their shapes are {sizes}.\n"
                "Take the entries by name, or pass the simulation itself to fit()."
            )
        return pd.DataFrame(columns or [self._data])


def _as_data(
    problem: Problem, entries: Mapping[str, Entry], outcomes: Mapping[str, Array]
) -> dict[str, Any]:
    """The problem's data with new outcomes, under the user's names and with the user's labels."""
    dataset, form = problem.dataset, problem.spec.form
    columns = {item.name: item.column for item in form.inputs} if form else {}
    data: dict[str, Any] = {}
    for name, values in {**dataset.values, **outcomes}.items():
        column = columns.get(name, name)
        is_size = name in dataset.inferred or (form and column not in entries)
        if name in outcomes or not (is_size or name in problem.spec.dialect.internal):
            axes = problem.layouts[name].axes if name in problem.layouts else ()
            data[column] = _labelled(decoded(values, dataset.levels.get(name)), axes)
    if any(hasattr(value, "iloc") for value in data.values()):  # rows may have been reordered
        return data
    return _spare_labels(entries, dataset.unused) | data


def _spare_labels(entries: Mapping[str, Entry], unused: tuple[str, ...]) -> dict[str, Any]:
    """Columns of names that the model does not read, which still say whose each row is."""
    spare = {}
    for entry in (entries[name] for name in unused):
        with suppress(DataError):  # an unused column need not be readable
            if len(entry.shape) == 1 and entry.holds_labels:
                spare[entry.name] = decoded(entry.codes(entry.levels()), entry.levels())
    return spare


def _labelled(values: Any, axes: tuple[Axis, ...]) -> Any:
    if not any(axis.labels for axis in axes) or len(axes) > 2 or np.ndim(values) != len(axes):
        return values
    import pandas as pd

    indexes = [axis.labels and pd.Index(axis.labels, name=axis.name) for axis in axes]
    return pd.Series(values, *indexes) if len(axes) == 1 else pd.DataFrame(values, *indexes)


def simulate(
    spec: Spec, data: Any, values: Mapping[str, Any] | None, seed: int | None
) -> Simulation:
    """The work of `Model.simulate`."""
    seed, entries = draws_and_seed(1, seed)[1], read_data(data)
    forward = ForwardModel(spec, entries, seed)
    _refuse_computed_outcomes(forward)
    problem = forward.problem
    unknowns = problem.bound.names_with(Role.FREE, Role.FORWARD, Role.DERIVED)
    fixed, computed = read_values(problem, values) if values is not None else ({}, {})
    known = {name: problem.bound.variables[name] for name in fixed}
    forward.set({n: np.where(v.known, v.value, fixed[n]) for n, v in known.items()})
    sample = forward.sample(1)
    check_computed(problem, computed, sample)
    drawn = {
        name: np.array(sample(name)).reshape(problem.bound.variables[name].shape)
        for name in unknowns
        if name not in problem.internal
    }
    outcomes = {name: _recorded(forward, name, drawn[name]) for name in forward.outcomes}
    outcomes = _with_new_gaps(forward.given, problem, drawn, outcomes)
    columns = dict(outcomes)
    for statement in (each for each in spec.data_block if each.target.name in outcomes):
        name = statement.target.name
        del columns[name]
        columns |= _censored_columns(forward.given, statement, drawn[name])
    truth = {
        name: value if value.ndim else value.item()
        for name, value in drawn.items()
        if name not in columns or not np.array_equal(value, columns[name], equal_nan=True)
    }
    return Simulation(_as_data(forward.given, entries, columns), truth, tuple(outcomes), seed)


def _refuse_computed_outcomes(forward: ForwardModel) -> None:
    for statement in forward.given.spec.definitions:
        if statement.target.name in forward.tricks:
            raise trick_refusal(statement)
    for statement in forward.given.spec.data_block:
        if (name := statement.target.name) in forward.outcomes and not forward.given.spec.form:
            fault = f"The outcome {name} is computed from other data, which cannot be made up."
            cure = f"Take {name} out of the data block, or draw it with prior()."
            raise ModelError(statement.place.explain(fault, cure))


def _recorded(forward: ForwardModel, name: str, drawn: Array) -> Array:
    """The outcome as data, with the gaps that the real data have.

    A gap under WinBUGS's `C(,)` would claim that the value is censored, so it is filled.
    """
    bound, added = forward.given.bound, forward.given.spec.dialect.internal
    variable = bound.variables[name]
    wanted = variable.has(Role.OBSERVED)
    records = [block for block in bound.blocks_with(Role.OBSERVED) if block.name in added]
    for each in find_censored(bound, records)[0]:
        if each.hidden.name == name:
            wanted[each.hidden.cells] = True
    if not wanted.any():
        wanted = variable.has(Role.FREE, Role.FORWARD)
    if (invalid := wanted & ~np.isfinite(drawn).ravel()).any():
        statement = next(s for s in forward.given.spec.definitions if s.target.name == name)
        fault = (
            f"{variable.element(int(np.argmax(invalid)))} could not be drawn, as the values drawn "
            "for its parameters are not valid for its distribution."
        )
        cure = "Narrow the priors, or fix the parameters with values=."
        raise ModelError(statement.place.explain(fault, cure))
    given = np.ravel(forward.given.bound.data.get(name, np.nan))
    return np.where(wanted, drawn.ravel(), given).reshape(variable.shape)


def _with_new_gaps(
    given: Problem, blank: Problem, drawn: Mapping[str, Array], outcomes: Mapping[str, Array]
) -> dict[str, Array]:
    """The outcomes, made missing in those intervals of `dinterval` where the real ones are.

    `blank` is the problem without its outcomes.
    """
    result, real = {name: own.copy() for name, own in outcomes.items()}, given.bound.variables
    for record in blank.bound.blocks:
        is_interval = record.law and record.law.distribution.name == "dinterval"
        if is_interval and (read := hidden_read(record)) and {record.name, read.name} <= {*result}:
            cells = np.broadcast_to(read.cells, len(record))
            before, seen = real[record.name].value[record.cells], real[read.name].known[cells]
            hiding = np.setdiff1d(before[~seen], before[seen])
            rows = seen | np.isin(before, hiding)  # the others are missing for another reason
            hidden = np.isin(drawn[record.name].ravel()[record.cells], hiding)
            values = np.where(hidden, np.nan, drawn[read.name].ravel()[cells])
            np.put(result[read.name], cells[rows], values[rows])
    return result


def _censored_columns(given: Problem, statement: Definition, drawn: Array) -> dict[str, Array]:
    """The data from which the statement of a `.censored` outcome would make the drawn values.

    A row that was censored keeps its limit. If all share one that no exact value passes, it holds
    for every row. A row's flags are copied from a real row that ended in the same way.
    """
    name, values = statement.target.name, given.dataset.values
    lower, upper = _limits(given, name)
    flat = drawn.ravel()
    ending = _ending(flat > lower, flat <= upper)
    recorded = np.choose(ending, [flat, lower, upper]).reshape(drawn.shape)

    assert given.spec.form
    columns = {item.name: item.column for item in given.spec.form.inputs}
    read = Formulas(given.spec.data_block).names(*statement.inputs) & columns.keys()
    (record,) = read.intersection(given.internal)
    real = given.bound.variables[name]
    before = _ending(
        ~real.known & (lower == values[record].ravel()),
        ~real.known & (upper == values[record].ravel()),
    )
    like = np.array([np.argmax(before == kind) for kind in range(3)])[ending]
    made = {n: recorded for n in read if columns[n] == columns[record]}
    for flag in read - made.keys():
        if values[flag].shape == drawn.shape:
            own = values[flag].ravel()
            made[flag] = np.where(ending == before, own, own[like]).reshape(drawn.shape)

    after = bind_with_data_block(given.spec, {**values, **made}, given.seed).variables[name]
    predictors = {n for each in given.spec.statements for n in names_read(each)} - {record}
    if (after.known != (ending == 0)).any() or predictors & made.keys():
        fault = f"The flags that say where {name} is censored cannot be made up."
        cure = "Simulate from the model without its censoring, then censor the result."
        raise ModelError(statement.place.explain(fault, cure))
    return made


def _ending(above: Array, below: Array) -> Array:
    """0 for an exact value, 1 for one known to be above a limit, 2 for one below."""
    return np.select([above, below], [1, 2], 0)


def _limits(given: Problem, name: str) -> tuple[Array, Array]:
    """Per cell, what a value must exceed to be censored, and what it must not."""
    variable = given.bound.variables[name]
    lower, upper = np.full(variable.size, np.inf), np.full(variable.size, -np.inf)
    for each in given.observations.censored:
        if each.hidden.name == name:
            ends = each.interval(State(given.bound.variables))
            for limits, (end,) in zip((lower, upper), ends, strict=True):
                limits[each.hidden.cells[np.isfinite(end)]] = end[np.isfinite(end)]
    exact = variable.value[variable.has(Role.OBSERVED)]
    for limits, passes in ((lower, np.greater), (upper, np.less)):
        shared = np.unique(limits[np.isfinite(limits)])
        if len(shared) == 1 and not passes(exact, shared).any():
            limits[:] = shared
    return lower, upper
