"""The fitted model, posed again for new data or under an intervention."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.predict.new_data import NewData
from bayesrun.checks.predict.plates import Plates
from bayesrun.checks.predict.statistics import FITTED, HeldStatistics
from bayesrun.compiler.analysis.bound import BoundModel, bind
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.data_block import bind_with_data_block
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError
from bayesrun.inputs.labels import aligned, listed
from bayesrun.inputs.sources import as_entry
from bayesrun.language.spec.expressions import Call, Number, Ref, Span, names_in, walk
from bayesrun.language.spec.name_graph import NameGraph, reachable, values_read
from bayesrun.language.spec.statements import Definition, Deterministic, Stochastic
from bayesrun.results.cells import find_element

_MEASURES = ("length", "dim")


class Scenario:
    """The model and data of a prediction: `spec`, which has no data block, and `values`.

    Attributes:
        fixed: The values that `do` sets.
        intervened: The variables that depend on those.
        given: The variables that come from the new data.
        redrawn: The outcomes whose fitted data no longer hold.
    """

    def __init__(
        self,
        new: NewData,
        outcomes: Collection[str],
        do: Mapping[str, Any] | None = None,
        *,
        run_forward: bool = False,
        dropped: Collection[str] = (),
    ) -> None:
        self.new, self.plates, self.problem = new, new.plates, new.problem
        self.outcomes, self.values = set(outcomes), dict(new.values)
        self.notes: list[str] = []
        self.fixed = _interventions(new, {} if do is None else do)
        self.held = self._hold_statistics({*outcomes, *dropped}, run_forward)
        spec = self.held.spec
        whole = {name for name, own in self.fixed.items() if not np.isnan(own).any()}
        random = {each.target.name for each in spec.data_block if isinstance(each, Stochastic)}
        self.values |= {name: self.problem.bound.data[name] for name in random}
        data_block = [s for s in spec.data_block if s.target.name not in whole | random]
        statements = [s for s in spec.definitions if s.target.name not in {*whole, *dropped}]
        stale, lacking = self._carry_over()
        statements = self._without(lacking - whole, data_block, statements)
        remade = self._run_data_block(data_block, stale, lacking - whole)
        self.spec = replace(spec, data_block=(), statements=tuple(map(self._shaped, statements)))
        self.graph = NameGraph(statements, sizes=False)
        self.intervened = self.graph.downstream(self.fixed) - self.fixed.keys()
        self.given = NameGraph(data_block, sizes=False).downstream(new.fresh) & self.values.keys()
        self.redrawn = self._outdated(remade) - self.given
        self.redrawn |= {
            name
            for name in self.outcomes
            if name in self.intervened
            or (run_forward and name in self.plates.cyclic)
            or self.plates.is_along(name, new.stacked)
        }
        self.redrawn -= self.fixed.keys()

    def values_without(self, names: Collection[str]) -> dict[str, Array]:
        """The data without these outcomes, but for cells with no distribution, as `y[1]` has."""
        values, fitted = dict(self.values), self.new.fitted
        starting = [n for n in values.keys() & names if fitted[n].has(Role.CONSTANT).any()]
        ranges = (loop.over for each in self.spec.statements for loop in each.loops)
        calls = walk(*ranges, *(expr for each in self.spec.statements for expr in each.inputs))
        measured = names_in(*(e for e in calls if isinstance(e, Call) and e.function in _MEASURES))
        for name in (values.keys() & names).difference(starting):
            blank = np.full(values.pop(name).shape, np.nan)
            values |= {name: blank} if name in measured else {}
        variables = bind(self.spec, values).variables if starting else {}
        for name in starting:
            is_drawn = variables[name].has(Role.OBSERVED).reshape(values[name].shape)
            values[name] = np.where(is_drawn, np.nan, values[name])
        return values

    def check_rows_are_read(self, bound: BoundModel) -> None:
        """Refuse new rows that the model would not reach, as a size was left as fitted."""
        for name in sorted(self.new.fresh & bound.variables.keys()):
            old, new = self.new.fitted[name], bound.variables[name]
            if self.plates.is_along(name, self.new.renewed) and new.used.any():
                was, now = (v.used.reshape(v.shape[0], -1).any(1) for v in (old, new))
                if was[-1] and not now[-1] and name not in self.outcomes:
                    sizes = self.plates.sizes.get(self.plates.of(name)[0], set()) - self.new.fresh
                    wanted = listed(sorted(sizes)) or "sizes"
                    raise DataError(
                        f"The model reads only {now.sum():,} of the {len(now):,} new rows of "
                        f"{self.new.column(name)}.\nGive {wanted} to match."
                    )

    def _hold_statistics(self, observed: set[str], run_forward: bool) -> HeldStatistics:
        new, plates = self.new, self.plates
        sizes = set().union(*plates.sizes.values())
        numbers = [n for n in new.fresh - sizes if not plates.of(n) and new.differs(n)]
        moved = NameGraph(plates.statements, sizes=False).downstream([*self.fixed, *numbers])
        recomputed = {
            name
            for name in moved
            if not plates.is_along(name, new.renewed)
            and not (name in self.problem.bound.data or new.fitted[name].known.all())
        }
        rows = new.renewed
        if not rows and (self.fixed or run_forward):
            rows = {*new.first_rows(self.outcomes), *(plates.series & plates.rows)}
        groups = plates.groups if new.fresh or self.fixed else ()
        return HeldStatistics(plates, rows, groups, observed, recomputed)

    def _carry_over(self) -> tuple[set[str], set[str]]:
        """Resize the fitted arrays that were not given anew. It names them, and those with gaps."""
        new, plates, values = self.new, self.plates, self.values
        resized = new.renewed | {plate for plate, more in new.growth.items() if more > 0}
        stale = {name for name in values.keys() - new.fresh if plates.is_along(name, resized)}
        lacking = {name for name in stale if (new.sources(name, new.shape(name)) < 0).any()}
        for name in stale:
            values[name] = new.carried(name, plates.series if name in self.outcomes else ())
        for name, own in self.fixed.items():
            values[name] = np.where(np.isnan(own), values.get(name, np.nan), own)
        for plate in new.stacked:
            for name in [name for name in values if plate in plates.of(name)]:
                old = new.fitted[name].value.reshape(new.fitted[name].shape)
                values[name] = np.concatenate([old, values[name]], plates.of(name).index(plate))
            for name in plates.sizes.get(plate, set()) & values.keys():
                values[name] = values[name] + (0 if plates.of(name) else plates.length(plate))
            new.growth[plate] = new.growth.get(plate, 0) + plates.length(plate)
        return stale, lacking

    def _without(
        self, lacking: set[str], data_block: Sequence[Definition], statements: Sequence[Definition]
    ) -> list[Definition]:
        """The statements that can do without the inputs that the new data lack."""

        def lost_with(names: Collection[str]) -> set[str]:
            unmade = reachable(names, _readers(data_block)) - self.outcomes
            return reachable(unmade, _readers(statements))

        lost = lost_with(lacking)
        if stranded := lost & self.outcomes:
            names = sorted(name for name in lacking if lost_with([name]) & stranded)
            is_row = any(self.plates.is_along(name, self.new.renewed) for name in names)
            columns = listed(map(self.new.column, names))
            raise DataError(
                f"The new data have {'rows' if is_row else 'groups'} of their own, for which "
                f"{listed(sorted(stranded))} cannot be predicted without {columns}.\n"
                f"Give {columns} in the new data."
            )
        if left_out := ({s.target.name for s in statements} & lost) - {*self.problem.internal}:
            self.notes.append(f"The new data are not enough to compute {listed(sorted(left_out))}.")
        return [statement for statement in statements if statement.target.name not in lost]

    def _run_data_block(
        self, block: Sequence[Definition], stale: set[str], lacking: set[str]
    ) -> set[str]:
        """Compute again the part of the data block that the changes bear on, and name it."""
        made = {statement.target.name for statement in block}
        again = NameGraph(block).downstream({*self.new.fresh, *self.fixed, *stale}) & made
        again -= reachable(lacking, _readers(block))
        self.values |= {name: self.new.carried(name) for name in made - again} | self.held.tables
        if again:
            kept = tuple(self._shaped(each) for each in block if each.target.name in again)
            spec = replace(self.held.spec, data_block=kept, statements=(), declarations=())
            self.values |= bind_with_data_block(spec, self.values, self.problem.seed).data
        return again

    def _shaped(self, statement: Definition) -> Definition:
        """The statement with explicit ranges, if a single new row would lose it an axis."""
        name = statement.target.name
        if statement.target.indices or not self.plates.is_along(name, self.new.renewed):
            return statement
        spans = tuple(Span(Number(1), Number(extent)) for extent in self.new.shape(name))
        is_held = isinstance(statement, Deterministic) and all(
            own.endswith(FITTED) for own in names_in(statement.value)
        )
        is_flat = 1 in self.new.shape(name) and not is_held
        return replace(statement, target=Ref(name, spans)) if is_flat else statement

    def _outdated(self, remade: set[str]) -> set[str]:
        """The outcomes whose fitted values belong to other rows, or to other inputs."""
        new = self.new
        changed = {name for name in new.fresh if new.differs(name)} | remade
        moved = set() if new.continued else self.graph.downstream(changed)
        replaced = new.renewed - new.continued
        return {n for n in self.outcomes if n in moved or self.plates.is_along(n, replaced)}


def _interventions(new: NewData, do: Mapping[str, Any]) -> dict[str, Array]:
    """The values that are fixed, with NaN in the cells that are left alone."""
    if not isinstance(do, Mapping):
        raise ModelError(f'do is {do!r}.\nGive names and values, as in do={{"b": 0}}.')
    fixed: dict[str, Array] = {}
    for key, value in do.items():
        cell = None if key in new.fitted else find_element(new.problem.layouts, str(key))
        name = cell.layout.name if cell else key
        where: Any = cell.indices() if cell else ...
        values = fixed.setdefault(name, np.full(new.shape(name), np.nan))
        levels = new.dataset.levels.get(name, ())
        try:
            entry = as_entry(name, value)
            given = entry.codes(levels) if levels else entry.numbers()
        except (DataError, KeyError):
            given = np.array(np.nan)
        for at, axis in enumerate(new.axes(name) if given.ndim == values.ndim else ()):
            if axis.labels and (labels := entry.axis_labels(at)):
                given = aligned(f"do's {name}", given, at, labels, axis.labels, axis.name)
        fits = given.ndim == 0 or given.shape == np.shape(values[where])
        values[where] = given if fits else np.nan
        if np.isnan(values[where]).any():
            wanted = f"one of {listed(levels)}" if levels else "a number"
            wanted += f", or an array of the shape {values.shape}" * bool(values.ndim and not cell)
            raise DataError(f"do cannot set {key} to {value!r}.\nGive {wanted}.")
    return fixed


def _readers(statements: Collection[Definition]) -> dict[str, list[str]]:
    """For each name, the variables that need its values, and not only its shape."""
    found: dict[str, list[str]] = {}
    for each in statements:
        ranges = (loop.over for loop in each.loops)
        for ref in values_read(*each.target.indices, *each.inputs, *ranges):
            found.setdefault(ref.name, []).append(each.target.name)
    return found


def with_further_data(first: Problem, latest: Problem, data: Any) -> Problem:
    """The problem for more observations, with statistics such as `mean(x)` as in `first`."""
    outcomes = latest.observations.outcomes
    rest = {name: own for name, own in latest.dataset.values.items() if name not in outcomes}
    new = NewData(Plates(first, outcomes), data, replace(latest.dataset, values=rest))
    scenario = Scenario(new, outcomes)
    values = scenario.values_without({*outcomes} - scenario.given)
    return Problem.of(scenario.spec, replace(new.dataset, values=values), latest.seed)
