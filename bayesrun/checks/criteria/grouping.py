"""The units that a score leaves out: single observations, or groups of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.predict.plates import Plates
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.dependence import downstream
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError, did_you_mean
from bayesrun.inputs.dataset import Label
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.labels import aligned, listed
from bayesrun.inputs.sources import as_entry
from bayesrun.results.cells import Cells, names_of, select
from bayesrun.results.layout import axis_labels

type OutcomeNames = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Units:
    """The things that a score leaves out one at a time: observations, or groups `by` a name.

    `of` gives each observation's unit, or -1 if it is not scored. `names` index the units in a
    table, and `labels` are what messages call them.
    """

    by: str
    of: Array
    names: Sequence[Any]
    labels: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def only(self, kept: Array) -> "Units":
        """These units alone, numbered afresh. The other observations are not scored."""
        number = np.full(len(self) + 1, -1)
        number[kept] = np.arange(len(kept))
        names, labels = ([each[at] for at in kept] for each in (self.names, self.labels))
        return Units(self.by, number[self.of], names, labels)


def chosen_outcomes(outcome: OutcomeNames, known: Sequence[str]) -> list[str]:
    """The outcomes that the user named, or else all, in the model's order."""
    is_several = isinstance(outcome, Iterable) and not isinstance(outcome, str)
    several: Any = outcome if is_several else [outcome]
    asked = list(known if outcome is None else several)
    for name in (name for name in asked or [""] if name not in known):
        raise ModelError(f"There is no outcome {name!r}.\nChoose from {listed(known)}.")
    return [name for name in known if name in asked]


def grouped(by: str, scored: Array, ids: Array, levels: Sequence[Any] | None = None) -> Units:
    """Units from the id of each observation that is `scored`. Ids count `levels` from 1."""
    distinct, numbers = np.unique(ids, return_inverse=True)
    of = np.full(len(scored), -1)
    of[scored] = numbers
    names = [int(own) if own == int(own) else own for own in distinct.tolist()]
    if len(names) < 2:
        raise ModelError(f"Every observation has the same {by}.\nGive by= two or more groups.")
    names = [levels[own - 1] for own in names] if levels else names
    return Units(by, of, names, list(map(str, names)))


def units_of(problem: Problem, by: Any = None, outcome: OutcomeNames = None) -> Units:
    """The units for the `by` and `outcome` of `Fit.loo`."""
    seen = problem.observations
    if not len(seen):
        raise ModelError(
            "The model has no observations, only constraints on its parameters.\n"
            "Give data for a variable that has a distribution."
        )
    names = chosen_outcomes(outcome, seen.names)
    counts = [seen.layouts[name].shown.sum() for name in seen.names]
    scored = np.repeat([name in names for name in seen.names], counts)
    if by is None:
        cells = select(seen.layouts, names, None)
        of = np.where(scored, np.cumsum(scored) - 1, -1)
        return Units("", of, names_of(cells), names_of(cells, labelled=True))
    grouping = _Grouping(problem, by)
    ids = np.full(len(seen), np.nan)
    for part, numbers in zip(seen.parts, seen.numbers, strict=True):
        if part.name in names:
            ids[numbers] = grouping.ids(part.name, part.cells.reshape(len(numbers), -1))
            if np.isnan(ids[numbers]).any():
                ids[numbers] = grouping.latent_ids(part.block)
            if np.isnan(ids[numbers]).any():
                other = f', or score another outcome, as in outcome="{names[0]}"' * (len(names) > 1)
                raise ModelError(
                    f"Not every observation of {part.name} belongs to exactly one {grouping.title}."
                    f"\nGive by= a column that has a value for each{other}."
                )
    return grouped(grouping.title, scored, ids[scored], grouping.levels)


class _Grouping:
    """The user's `by`, as an array of ids along some plates or an outcome's first axis."""

    def __init__(self, problem: Problem, by: Any) -> None:
        self.problem, self.plates = problem, Plates(problem, problem.observations.names)
        self.title = by if isinstance(by, str) else str(getattr(by, "name", None) or "group")
        self.levels: Sequence[Any] | None = None
        self.along: list[Any] = []
        self.latent = ""
        self.row_labels: tuple[Label, ...] | None = None
        form, variables = problem.spec.form, problem.bound.variables
        columns = {item.column: item.name for item in form.inputs} if form else {}
        axes = {
            axis.name: (name, at)
            for name, layout in problem.layouts.items()
            for at, axis in enumerate(layout.axes)
        }
        name = by if not isinstance(by, str) or by in variables else columns.get(by, by)
        if not isinstance(by, str):
            self._read(as_entry(self.title, by))
        elif name in problem.bound.names_with(Role.FREE, Role.DERIVED):
            layout, self.along, self.latent = problem.layouts[name], self.plates.of(name), name
            self.values = np.arange(1.0, layout.shown.size + 1).reshape(layout.shape)
            self.levels = Cells(layout, np.arange(layout.shown.size)).names(labelled=True)
        elif name in variables and variables[name].shape:
            self.values = variables[name].value.reshape(variables[name].shape)
            self.along, self.levels = self.plates.of(name), problem.dataset.levels.get(name)
        elif by in axes:
            name, at = axes[by]
            length = self.plates.length(self.plates.of(name)[at])
            self.along, self.values = [self.plates.of(name)[at]], np.arange(1.0, length + 1)
            self.levels = axis_labels(problem.layouts[name].axes[at], length)
        elif by in problem.dataset.unused:
            self._read(problem.unused_entry(by))
        else:
            known = [n for n in (*problem.dataset.values, *axes) if n in axes or variables[n].shape]
            others = {*variables, *axes} - {by}
            cure = did_you_mean(by, sorted(others)) or f"Choose from {listed(known, 12)}."
            raise ModelError(f"There is no column, dimension or variable {by} to group by.\n{cure}")

    def _read(self, entry: Entry) -> None:
        self.levels, self.row_labels = entry.levels(), entry.axis_labels(0) if entry.shape else None
        self.values = entry.codes(entry.levels())

    def ids(self, name: str, cells: Array) -> Array:
        """For each row of cells of an outcome, the id that they share, or NaN."""
        shape = self.problem.layouts[name].shape
        along = self.along or self.plates.of(name)[: self.values.ndim]
        if not self.along and (not shape or self.values.shape != shape[: self.values.ndim]):
            raise DataError(
                f"{self.title} has the shape {self.values.shape}, but {name} has {shape}.\n"
                f"Give one label for each row of {name}."
            )
        values = self.values
        if self.row_labels and (axis := self.problem.layouts[name].axes[0]).labels:
            values = aligned(self.title, values, 0, self.row_labels, axis.labels, name)
        places = self.plates.places(name, shape, cells.ravel(), self.problem.bound.data)
        lengths = zip(along, self.values.shape, strict=False)
        if not all(plate in places and places[plate].max() < n for plate, n in lengths):
            return np.full(len(cells), np.nan)
        found = np.broadcast_to(values[tuple(places[plate] for plate in along)], cells.size)
        found = found.reshape(cells.shape)
        return np.where((found == found[:, :1]).all(1), found[:, 0], np.nan)

    def latent_ids(self, block: Block) -> Array:
        """The one element of the latent variable that each row rests on, or NaN."""
        bound = self.problem.bound
        own = {b: b.flat_cells[:, 0] for b in bound.blocks if b.name == self.latent != ""}
        others = [b for b in bound.blocks_with(Role.FREE, Role.DERIVED) if b.name != self.latent]
        labels = downstream(bound, own, others).read_by(block)
        return np.where(labels >= 0, labels + 1, np.nan)
