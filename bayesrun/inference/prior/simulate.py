"""Making up a data set, from the prior or from given values, in the form in which it was given."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.censoring import find_censored
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.given_values import check_computed, read_values
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError
from bayesrun.inference.prior.prior import ForwardModel, draws_and_seed, trick_refusal
from bayesrun.inference.prior.recording import censored_columns, with_new_gaps
from bayesrun.inputs.dataset import Axis
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.labels import listed
from bayesrun.inputs.sources import read_data
from bayesrun.language.spec.statements import Spec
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
        """The data as a table. Single numbers, such as sizes, are left out if there are columns."""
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
    outcomes = with_new_gaps(forward.given, problem, drawn, outcomes)
    columns = dict(outcomes)
    for statement in (each for each in spec.data_block if each.target.name in outcomes):
        name = statement.target.name
        del columns[name]
        columns |= censored_columns(forward.given, statement, drawn[name])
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
