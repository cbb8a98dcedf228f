"""Values that a user gives to a model's unknowns: as `inits`, or `values` to fix or to score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.describe import number_text
from bayesrun.compiler.analysis.variables import Role, shape_words
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError, did_you_mean
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.labels import aligned, listed
from bayesrun.inputs.sources import as_entry
from bayesrun.language.spec.expressions import Call, Number, Ref
from bayesrun.language.spec.statements import Deterministic
from bayesrun.results.cells import find_part, variable_of
from bayesrun.results.layout import axis_labels

type Flat = dict[str, Array]  # cells per variable, NaN where none is given


def reciprocals(problem: Problem) -> dict[str, str]:
    """For each gamma helper variable, the inverse gamma one that the user wrote."""
    found = {}
    for statement in problem.spec.statements:
        match statement:
            case Deterministic(target, Call("/", (Number(1), Ref(name)))):
                if name in problem.internal:
                    found[name] = target.name
    return found


def read_values(problem: Problem, values: Any, option: str = "values") -> tuple[Flat, Flat]:
    """The given values of random variables, and those of computed ones, matched by label.

    A key is a variable, a slice or an element. `option` is what messages call the mapping.
    """
    if not hasattr(values, "items"):
        raise ModelError(f"{option} is {values!r}.\nGive a mapping, such as {{'theta': 0.5}}.")
    bound = problem.bound
    flat: Flat = {}
    unknowns = bound.names_with(Role.FREE, Role.FORWARD, Role.DERIVED)
    for key, given in values.items():
        name = variable_of(str(key))
        if name not in unknowns:
            cure = did_you_mean(name, unknowns) or f"The unknowns are {listed(unknowns, 20)}."
            what = "is data" if name in bound.variables else "is not in the model"
            raise ModelError(f"{option} names {name}, which {what}.\n{cure}")
        cells = flat.setdefault(name, np.full(bound.variables[name].size, np.nan))
        if name == key:
            cells[:] = _whole_variable(problem, name, given)
        else:
            layout, index = find_part(problem.layouts, key)
            part = cells.reshape(layout.shape)
            part[index] = _numbers(as_entry(key, given), np.shape(part[index]))
            if any(isinstance(at, slice) for at in index):  # which leaves out what the data give
                part[~layout.shown] = np.nan
    for helper, name in reciprocals(problem).items():
        if name in flat:
            with np.errstate(divide="ignore"):
                flat[helper] = 1 / flat.pop(name)
    random = bound.names_with(Role.FREE, Role.FORWARD)
    return (
        {name: cells for name, cells in flat.items() if name in random},
        {name: cells for name, cells in flat.items() if name not in random},
    )


def _whole_variable(problem: Problem, name: str, given: Any) -> Array:
    """A value for all of a variable, flat, with any labels matched to those of its axes."""
    entry = as_entry(name, given)
    values = _numbers(entry, problem.bound.variables[name].shape)
    for at in range(values.ndim):
        axis = problem.layouts[name].axes[at]
        labels = tuple(axis_labels(axis, values.shape[at]))
        own = entry.cells.labels_along(at) or (tuple(entry.cells.row_numbers) if at == 0 else ())
        if set(own) == set(labels) or (axis.labels and entry.cells.labels_along(at)):
            values = aligned(name, values, at, own, labels, axis.name)
    return values.ravel()


def _numbers(entry: Entry, shape: tuple[int, ...]) -> Array:
    values = entry.numbers()
    if values.size != 1 and values.shape != shape:
        raise DataError(
            f"The value of {entry.name} is {shape_words(values.shape)}.\nGive {shape_words(shape)}."
        )
    return values if values.shape == shape else values.reshape(())


def check_computed(problem: Problem, claimed: Flat, actual: Callable[[str], Array]) -> None:
    """Refuses a value for a computed variable, unless it agrees with what is computed."""
    for name, cells in claimed.items():
        found = np.ravel(actual(name))
        wrong = ~np.isnan(cells) & ~np.isclose(cells, found, rtol=1e-6, atol=0)
        if wrong.any():
            at = int(np.argmax(wrong))
            statement = next(s for s in problem.spec.definitions if s.target.name == name)
            fault = (
                f"values sets {problem.bound.variables[name].element(at)} to "
                f"{number_text(cells[at])}, but the model computes it."
            )
            raise ModelError(statement.place.explain(fault, "Set what it is computed from."))
