"""New data for a fitted model: which rows and groups are new, and which are those of the fit."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.predict.plates import Plate, Plates
from bayesrun.compiler.analysis.variables import Role
from bayesrun.errors import DataError, did_you_mean
from bayesrun.inputs.dataset import Axis, Dataset, Label
from bayesrun.inputs.labels import listed
from bayesrun.inputs.prepare import prepare

NEW_ROW, NEW_LEVEL = -1, -2


class NewData:
    """New data, matched to the rows and groups of a fit.

    Attributes:
        values: The entries of the new data, and the fitted ones for the rest.
        fresh: The names that the new data give.
        growth: How much longer each plate is than in the fit.
        renewed: The plates whose rows the new data replace.
        continued: Of those, the series whose new data begin as the fitted data do.
        stacked: Of those, the correlated fields. Their new rows go under the fitted ones, to be
            drawn given them.
    """

    def __init__(self, plates: Plates, data: Any, like: Dataset) -> None:
        self.plates, self.problem, self.fitted = plates, plates.problem, plates.variables
        self.dataset = like
        if data is not None:
            self.dataset = prepare(self.problem.spec, data, like=like, need_outcomes=False)
        self.values = dict(self.dataset.values)
        self.fresh = {n for n, own in self.values.items() if own is not like.values.get(n)}
        self.fresh &= self.fitted.keys()
        self._check_entries(like)
        for name in self.fresh:
            if self.values[name].size == 1:
                self.values[name] = self.values[name].reshape((1,) * len(plates.of(name)))
        self.growth = self._growth()
        self._refuse_lost_terms()
        self._follow_with_sizes()
        self.renewed = {*self.first_rows(self.fresh), *(self.growth.keys() & plates.rows)}
        self.continued: set[Plate] = set()
        if self.renewed & plates.series and self._begins_as_fitted():
            self.continued = {p for p in self.renewed if p in plates.series or p not in self.growth}
        fields = (self.renewed & plates.fields) - self.continued
        self.stacked = {plate for plate in fields if not self._repeats_fitted_rows(plate)}

    def column(self, name: str) -> str:
        """What the data call a variable."""
        inputs = self.problem.spec.form.inputs if self.problem.spec.form else ()
        return next((item.column for item in inputs if item.name == name), name)

    def differs(self, name: str) -> bool:
        """Whether a variable's new values are other than the fitted ones."""
        new, old = self.values[name].ravel(), self.fitted[name].value
        return not np.array_equal(new, old, equal_nan=True)

    def first_rows(self, names: Collection[str]) -> Iterator[Plate]:
        """The first plate of rows that each of the variables has."""
        for name in names:
            yield from [plate for plate in self.plates.of(name) if plate in self.plates.rows][:1]

    def shape(self, name: str) -> tuple[int, ...]:
        """A fitted variable's shape, changed by as much as its plates have changed."""
        extents = zip(self.plates.of(name), self.fitted[name].shape, strict=True)
        return tuple(max(extent + self.growth.get(plate, 0), 0) for plate, extent in extents)

    def axes(self, name: str) -> tuple[Axis, ...]:
        """A variable's axes in the new data. New rows have only the labels given with them."""
        return tuple(
            replace(axis, labels=self._new_labels(plate)) if plate in self.renewed else axis
            for plate, axis in self._along(name, self.dataset)
        )

    def sources(self, name: str, shape: tuple[int, ...], in_step: Collection[Plate] = ()) -> Array:
        """For each cell of a variable's new shape, the fitted cell, or NEW_ROW or NEW_LEVEL.

        Groups are matched by their labels or codes. Rows are matched by text labels or not at all,
        unless they are continued or stacked, or their plate is among those `in_step`.
        """
        old, plates = self.fitted[name], self.plates.of(name)
        cells, new_row = np.arange(old.size).reshape(old.shape), np.zeros(shape, bool)
        for at, length in enumerate(shape if len(shape) == len(old.shape) else ()):
            is_rows = plates[at] in self.renewed
            positions = np.where(np.arange(length) < old.shape[at], np.arange(length), -1)
            if plates[at] not in {*self.continued, *self.stacked, *in_step}:
                known, labels = self._labels(name, at)
                if known and len(labels) == length:
                    positions = np.array([known.get(label, -1) for label in labels])
                elif is_rows:
                    positions[:] = -1
            is_new = positions.reshape([-1] + [1] * (len(shape) - at - 1)) < 0
            cells = np.where(is_new, NEW_LEVEL, cells.take(np.maximum(positions, 0), axis=at))
            new_row |= is_new & is_rows
        return np.where(new_row, NEW_ROW, cells)

    def carried(self, name: str, in_step: Collection[Plate] = ()) -> Array:
        """A variable's fitted data in its new shape, with NaN in the cells that are new."""
        sources = self.sources(name, self.shape(name), in_step)
        given = self.problem.bound.data[name].ravel()
        return np.where(sources >= 0, given[np.maximum(sources, 0)], np.nan)

    def changed_groups(self, name: str) -> Array:
        """The places of the fitted groups for which an input of theirs has a new value."""
        old, new, plates = self.fitted[name], self.values[name], self.plates.of(name)
        if not plates or plates[0] not in self.plates.groups or new.shape[1:] != old.shape[1:]:
            return np.zeros(0, np.intp)
        before = old.value.reshape(old.shape)[: len(new)]
        differs = (new[: len(before)] != before) & ~np.isnan(before)
        return np.flatnonzero(differs.reshape(len(before), -1).any(1))

    def _check_entries(self, like: Dataset) -> None:
        unused, known = self.dataset.unused, [*map(self.column, like.values)]
        if unused and self.dataset is not like and self.fresh <= {*self.dataset.inferred}:
            raise DataError(
                f"The model uses nothing in the new data, which have {listed(unused)}.\n"
                f"Use the names of the fitted data: {listed(known)}."
            )
        for key in (key for key in unused if key not in like.unused):
            cure = did_you_mean(key, known) or f"The model reads {listed(known, 12)}."
            if key in self.fitted:
                cure = f'To fix its value, pass do={{"{key}": ...}}.'
            raise DataError(f"The new data have {key}, which the model does not read.\n{cure}")
        for name in (name for name in sorted(self.fresh) if not self.values[name].size):
            raise DataError(
                f"{self.column(name)} is empty in the new data.\nGive at least one row."
            )

    def _growth(self) -> dict[Plate, int]:
        plates, growth = self.plates, {}
        for plate, sizes in plates.sizes.items():
            for name in sizes & self.fresh:
                if not plates.of(name) and self.differs(name):
                    growth[plate] = int(self.values[name].item() - self.fitted[name].value[0])
        for name in self.fresh:
            extents = zip(self.values[name].shape, self.fitted[name].shape, strict=False)
            for plate, (new, old) in zip(plates.of(name), extents, strict=False):
                if new != old:
                    growth[plate] = new - old
        for name in self.fresh & plates.ids.keys():
            for plate in plates.ids[name] & plates.groups:
                added = int(np.nanmax(self.values[name], initial=0)) - plates.length(plate)
                growth[plate] = max(growth.get(plate, 0), added, 0)
        return growth

    def _refuse_lost_terms(self) -> None:
        """Fewer rows or groups can be predicted, but fewer columns of X would drop coefficients."""
        plates, parameters = self.plates, self.problem.bound.names_with(Role.FREE)
        for plate in self.growth.keys() - plates.rows - plates.groups:
            fitted = [name for name in parameters if plate in plates.of(name)]
            if fitted and (change := self.growth[plate]) < 0:
                given = [n for n in self.fresh if plate in plates.of(n)]
                given = given or [*self.fresh & plates.sizes[plate]]
                raise DataError(
                    f"{listed(sorted(map(self.column, given)))} in the new data covers only "
                    f"{plates.length(plate) + change} of the {plates.length(plate)} that "
                    f"{listed(fitted)} was fitted for.\nGive them all. To leave a term out, set "
                    "its values to 0."
                )

    def _follow_with_sizes(self) -> None:
        """Update a size that only the model ties to an array, as `X %*% b` ties N to X."""
        for plate, more in self.growth.items():
            for name in (self.plates.sizes.get(plate, set()) & self.values.keys()) - self.fresh:
                if not self.plates.of(name) and self.values[name] == self.plates.length(plate):
                    self.values[name] = self.values[name] + more
                    self.fresh.add(name)

    def _begins_as_fitted(self) -> bool:
        for name in self.fresh:
            if self.plates.is_along(name, self.plates.rows):
                old = self.fitted[name].value.reshape(self.fitted[name].shape)
                start = self.values[name][tuple(map(slice, old.shape))]
                if not np.array_equal(start, old, equal_nan=True):
                    return False
        return all(self.growth.get(plate, 0) >= 0 for plate in self.renewed)

    def _repeats_fitted_rows(self, plate: Plate) -> bool:
        name = next(name for name in self.fitted if plate in self.plates.of(name))
        known, labels = self._labels(name, self.plates.of(name).index(plate))
        return bool(known) and known.keys() <= set(labels)

    def _along(self, name: str, dataset: Dataset) -> Iterator[tuple[Plate, Axis]]:
        return zip(self.plates.of(name), dataset.axes.get(name, ()), strict=False)

    def _new_labels(self, plate: Plate) -> tuple[Label, ...] | None:
        axes = (pair for name in sorted(self.fresh) for pair in self._along(name, self.dataset))
        return next((axis.labels for own, axis in axes if own == plate and axis.labels), None)

    def _labels(self, name: str, at: int) -> tuple[dict[Label, int], tuple[Label, ...]]:
        """Along a variable's axis: the place of each fitted label, and the new labels."""
        plate, axes = self.plates.of(name)[at], self.axes(name)
        old = self.problem.layouts[name].axes[at].labels or ()
        new = (axes[at].labels or ()) if at < len(axes) else ()
        if plate in self.renewed and not all(isinstance(label, str) for label in old):
            return {}, new
        return {label: place for place, label in enumerate(old)}, new
