"""A spec with its data: where fits, approximations, priors and diagrams all start."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role, Variable
from bayesrun.compiler.layouts import lay_out
from bayesrun.compiler.winbugs import read_with_data
from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Dataset
from bayesrun.inputs.entry import Entry
from bayesrun.inputs.labels import listed
from bayesrun.inputs.prepare import prepare
from bayesrun.inputs.sources import read_data
from bayesrun.language.spec.statements import Spec
from bayesrun.results.layout import Layout

if TYPE_CHECKING:
    from bayesrun.compiler.observations import Observations

MAX_SHOWN_CELLS = 200  # of a variable that is not a parameter, unless it is asked for


@dataclass(frozen=True, eq=False)
class Problem:
    """`spec` is as written. `bound` has no data block: what that made, with `seed`, is its data."""

    spec: Spec
    dataset: Dataset
    bound: BoundModel
    seed: int
    source: Any = field(default=None, repr=False)  # the data as given, which are never stored

    @classmethod
    def pose(cls, spec: Spec, data: Any, seed: int = 0, *, need_outcomes: bool = True) -> Problem:
        problem = cls.of(spec, prepare(spec, data, need_outcomes=need_outcomes), seed)
        return replace(problem, source=(spec, data)) if problem.dataset.unused else problem

    @classmethod
    def of(cls, spec: Spec, dataset: Dataset, seed: int) -> Problem:
        return cls(*read_with_data(spec, dataset, seed), seed)

    def unused_entry(self, name: str) -> Entry:
        """A column of the data that the model does not read, if the data are still as they were."""
        if self.source is not None:
            spec, data = self.source
            now, then = prepare(spec, data, need_outcomes=False).values, self.dataset.values
            if all(np.array_equal(own, then.get(n, ()), equal_nan=True) for n, own in now.items()):
                return read_data(data)[name]
        raise DataError(
            f"The model does not read {name}, so the fit has not kept it.\n"
            f'Give its values instead, as in by=frame["{name}"].'
        )

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def internal(self) -> Collection[str]:
        return self.spec.internal

    @cached_property
    def observations(self) -> Observations:
        from bayesrun.compiler.observations import Observations
        from bayesrun.compiler.tricks import Tricks

        tricks = Tricks(self.spec, self.bound, self.dataset.values)
        return Observations(self.bound, tricks, self.layouts)

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        return lay_out(self.bound, self.dataset.axes)

    @property
    def default_shown(self) -> list[str]:
        parameters = self.bound.names_with(Role.FREE)
        return [
            name
            for name in self.bound.names_with(Role.FREE, Role.FORWARD, Role.DERIVED)
            if name not in self.internal
            and (name in parameters or self.layouts[name].shown.sum() <= MAX_SHOWN_CELLS)
        ]

    def require_observations(self) -> None:
        if self.bound.blocks_with(Role.OBSERVED):
            return
        read = {name for block in self.bound.blocks for name, _ in block.reads}
        leaves = [name for name in self.bound.names_with(Role.FORWARD) if name not in read]
        spare = (
            f" Unused in the data: {listed(self.dataset.unused)}." if self.dataset.unused else ""
        )
        if self.spec.form and not any(item.kind == "observed" for item in self.spec.form.inputs):
            raise DataError(
                f"Nothing is observed, so the fit would only be the prior.{spare}\n"
                "Add .observed() to the outcome's distribution, or call model.prior(data)."
            )
        raise DataError(
            "Nothing is observed: no variable with a distribution (~) has values in the data, so "
            f"the fit would only be the prior.{spare}\n"
            + (f"Give data for the outcome ({listed(leaves)}), or call" if leaves else "Call")
            + " model.prior(data) to draw from the prior."
        )

    @cached_property
    def notes(self) -> tuple[str, ...]:
        variables = self.bound.variables
        observed = [
            name for name in self.bound.names_with(Role.OBSERVED) if name not in self.internal
        ]
        counts = ", ".join(_observed_share(variables[name]) for name in observed)
        unused = (_unused_rows(variables[n]) for n in self.dataset.values if n in variables)
        return (
            *self.spec.dialect.notes,
            *self.dataset.notes,
            *filter(None, unused),
            *([f"Observed: {counts}."] if counts else []),
        )


def _observed_share(variable: Variable) -> str:
    seen, missing = variable.has(Role.OBSERVED).sum(), variable.has(Role.FREE, Role.FORWARD).sum()
    if not variable.shape:
        return variable.name
    return f"{variable.name} ({seen:,} given" + (
        f", {missing:,} not given and so drawn)" if missing else ")"
    )


def _unused_rows(variable: Variable) -> str:
    if not variable.shape or not variable.used.any():
        return ""
    by_row = (variable.shape[0], -1)
    unused = variable.known.reshape(by_row).any(1) & ~variable.used.reshape(by_row).any(1)
    if not unused.any():
        return ""
    rows = listed((np.flatnonzero(unused) + 1).tolist(), 8)
    count = f"{unused.sum():,} of the {len(unused):,} rows of {variable.name}"
    return f"The model leaves {count} unused: {rows}."
