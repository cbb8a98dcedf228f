"""A scenario bound to a fit's draws, from which predictions are computed on demand."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.predict.new_data import NEW_LEVEL, NEW_ROW
from bayesrun.checks.predict.new_effects import mean_of, with_fitted_cells
from bayesrun.checks.predict.scenario import Scenario
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import SEVERAL, upstream
from bayesrun.compiler.analysis.laws import LawValues
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.layouts import lay_out
from bayesrun.compiler.numeric.completion import Completion, Stream, check_result_size
from bayesrun.compiler.numeric.data_block import bind_with_data_block
from bayesrun.compiler.numeric.evaluate import chunks
from bayesrun.errors import DataError, ModelError
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.results.draws import Draws
from bayesrun.results.layout import Layout, plain_axes

type NewLevels = Literal["error", "sample", "average"]

_REPLICATE = "#replicate"  # ends the name of the draws of an outcome whose data others read


class PredictionModel:
    """The model of a scenario, in which fitted cells take their draws and new ones are drawn.

    An outcome that another statement reads keeps its data for that reader, and is drawn under a
    second name. `sources` gives each cell's place in the fitted variable.
    """

    def __init__(
        self,
        scenario: Scenario,
        outcomes: tuple[str, ...],
        draws: Draws,
        seed: int,
        new_levels: NewLevels,
        most: int | None,
    ) -> None:
        self.scenario, self.new, self.problem = scenario, scenario.new, scenario.problem
        self.outcomes, self.draws, self.seed = outcomes, draws, seed
        self.seen = seen = self.problem.observations
        self.notes = [f"{n} is a zeros or ones trick, which cannot be drawn." for n in seen.tricks]
        self.notes += scenario.notes
        self.size, self.kept = (draws.chains, draws.draws), slice(None)
        if most and most < (total := draws.chains * draws.draws):
            self.size, self.kept = (1, most), slice(0, total // most * most, total // most)
        self.count = self.size[0] * self.size[1]
        self.data = dict(scenario.values)
        bound = self._bind()
        self.sources = self._sources(bound)
        average = self._review(bound, new_levels)
        fitted = {name: cells >= 0 for name, cells in self.sources.items()}
        self.bound = with_fitted_cells(bound, fitted, average)
        stream = seed, Stream.PREDICTION, Stream.PREDICTION
        self.completion = Completion(self.bound, self._fitted, self.count, stream)

    def layouts(self) -> dict[str, Layout]:
        """The layout of each variable, without any fitted rows that were stacked above it."""
        variables, found = self.bound.variables, {}
        every = {name: self.new.axes(name) for name in variables}
        for name, layout in lay_out(self.bound, every).items():
            if "#" in name:
                continue
            if name in self.outcomes and name + _REPLICATE in variables:
                shown = self._replicated(name) | variables[name].has(Role.FORWARD)
                shown = shown.reshape(layout.shape)
                is_count = all(b.law.distribution.discrete for b in self._laws(name) if b.law)
                layout = Layout(name, shown, ~shown, layout.axes, is_count)
            if self.new.plates.is_along(name, self.new.stacked):
                new, axes = self.new_part(name, layout.shape), self.new.axes(name)
                layout = replace(layout, shown=layout.shown[new], constant=layout.constant[new])
                layout = replace(layout, axes=axes or plain_axes(name, len(layout.shape)))
            found[name] = layout
        for name, values in self.data.items():
            self.data[name] = values[self.new_part(name, values.shape)]
        return found

    def new_part(self, name: str, shape: tuple[int, ...]) -> tuple[slice, ...]:
        """The part of a variable that is left without the fitted rows stacked above it."""
        plates = zip(self.new.plates.of(name), shape, strict=False)
        return tuple(
            slice(self.new.fitted[name].shape[at] if plate in self.new.stacked else 0, None)
            for at, (plate, _) in enumerate(plates)
        )

    def values(self, name: str) -> Array:
        """A variable's draws, as (draws, *shape)."""
        if name + _REPLICATE not in self.bound.variables:
            return self._shaped(name, self.completion(name))
        cells, drawn = self._replicated(name), self.completion(name + _REPLICATE)
        if not cells.all():
            drawn = np.where(cells, drawn, self.completion(name))
        return self._shaped(name, drawn)

    def means(self, name: str) -> Array:
        """The mean of an outcome's distribution at each draw, as (draws, *shape)."""
        variable = self.bound.variables[name]
        check_result_size(name, self.count, variable.size)
        result = np.repeat(variable.value[None], self.count, axis=0)
        for part, block, law in self.distributions(name):
            with np.errstate(all="ignore"):
                result[part, block.cells] = mean_of(law, (part.stop - part.start, len(block)))
        return self._shaped(name, result)

    def distributions(self, name: str) -> Iterator[tuple[slice, Block, LawValues]]:
        """For some of the draws at a time, each block of an outcome with its law."""
        for part in chunks(self.bound, self.count):
            for block in self._laws(name):
                assert block.law
                state = State(self.bound.variables, part.stop - part.start)
                state.update({read: self.completion(read)[part] for read, _ in block.reads})
                with np.errstate(all="ignore"):
                    law = block.law.evaluate(state)
                if block.role != Role.FREE or len(block.cells.shape) == 1:
                    yield part, block, law

    def _laws(self, name: str) -> list[Block]:
        if name in self.read and any(b.partial and b.name == name for b in self.bound.blocks):
            name += _REPLICATE
        return [block for block in self.bound.blocks if block.name == name and block.law]

    def _shaped(self, name: str, values: Array) -> Array:
        shape = self.bound.variables[name].shape
        return values.reshape(-1, *shape)[:, *self.new_part(name, shape)]

    def _replicated(self, name: str) -> Array:
        cells = self.bound.variables[name].has(Role.OBSERVED, Role.FREE)
        for block in self.bound.blocks:
            if block.name == name and block.partial:  # a row is drawn whole
                cells[block.cells] = True
        return cells

    def _bind(self) -> BoundModel:
        scenario, spec = self.scenario, self.scenario.spec
        kept = scenario.outcomes - scenario.redrawn - scenario.fixed.keys()
        sizing = NameGraph(spec.statements).children.keys() & self.new.plates.ids.keys()
        self.read = kept & (scenario.graph.children.keys() | sizing) & scenario.values.keys()
        values = scenario.values_without(scenario.outcomes - self.read - scenario.fixed.keys())
        values |= {name + _REPLICATE: np.full(values[name].shape, np.nan) for name in self.read}
        replicates = (
            replace(each, target=replace(each.target, name=each.target.name + _REPLICATE))
            for each in spec.definitions
            if each.target.name in self.read
        )
        spec = replace(spec, statements=(*spec.statements, *replicates))
        bound = bind_with_data_block(spec, values, self.problem.seed)
        scenario.check_rows_are_read(bound)
        return bound

    def _fitted(self, name: str) -> Array:
        check_result_size(name, self.count, len(self.sources[name]))
        draws = self.draws[self.scenario.held.unknown.get(name, name)]
        draws = draws.reshape(draws.shape[0] * draws.shape[1], -1)[self.kept]
        return draws[:, np.maximum(self.sources[name], 0)]

    def _sources(self, bound: BoundModel) -> dict[str, Array]:
        """For each variable that keeps fitted draws, which fitted cell each of its cells is."""
        scenario, new, old = self.scenario, self.new, self.problem.bound
        roles = [Role.FREE, Role.FORWARD] if self.draws.arviz_group == "prior" else [Role.FREE]
        names = {*old.names_with(*roles)} & scenario.held.feeding
        names -= {*self._hidden(), *scenario.given, *(scenario.outcomes - self.read)}
        names |= {name for name in self.outcomes if new.plates.is_along(name, new.stacked)}
        found = {}
        for name in (names - scenario.intervened) & bound.variables.keys():
            cells = new.sources(name, bound.variables[name].shape)
            known = old.variables[name].has(*roles, Role.DERIVED, Role.OBSERVED)
            found[name] = np.where((cells >= 0) & ~known[np.maximum(cells, 0)], NEW_LEVEL, cells)
        for given in new.fresh - scenario.outcomes:  # an effect follows its group's new predictor
            if len(places := new.changed_groups(given)):
                for name in scenario.graph.downstream([given]) & found.keys():
                    if (plate := new.plates.of(given)[0]) in (own := new.plates.of(name)):
                        np.moveaxis(found[name], own.index(plate), 0)[places] = NEW_ROW
        copies = scenario.held.unknown.keys() & bound.variables.keys()
        found |= {name: np.arange(bound.variables[name].size) for name in copies}
        return {name: cells.ravel() for name, cells in found.items()}

    def _hidden(self) -> Iterator[str]:
        """The unknowns behind censored or summed outcomes, which must be drawn anew."""
        for each in self.seen.censored:
            if each.record.name in self.outcomes:
                yield each.hidden.name
        reach = upstream(self.problem.bound, self.seen.functions)
        yield from (name for name in reach.names if (reach.labels(name) != SEVERAL).all())

    def _review(self, bound: BoundModel, new_levels: NewLevels) -> dict[str, Array]:
        """Deal with cells that were not fitted, by `new_levels`. It returns those to centre."""
        if all((cells >= 0).all() for cells in self.sources.values()):
            return {}
        unknown = bound.blocks_with(Role.FREE, Role.FORWARD, Role.DERIVED)
        ends = [b for b in bound.blocks if b.name in self.outcomes or not self.outcomes]
        reach, plates, average = upstream(bound, ends, unknown), self.new.plates, {}
        has_groups = any(plates.groups & {*plates.of(name)} for name in self.sources)
        for name, cells in sorted(self.sources.items()):
            random = bound.variables[name].has(Role.FREE, Role.FORWARD) & reach.reached(name)
            if name in self.outcomes or not (random & (cells < 0)).any():
                continue
            if new_levels == "error" and (unseen := random & (cells == NEW_LEVEL)).any():
                raise self._unseen(bound, name, np.flatnonzero(unseen))
            self._refuse_constrained(name)
            fate = "drawn afresh"
            if new_levels == "average":
                average[name] = (cells == NEW_LEVEL) if has_groups else (cells < 0)
                fate = "at its centre" if average[name].any() else fate
            if name not in self.problem.internal:
                self.notes.append(f"{name} is {fate} for the new rows or groups.")
        return average

    def _unseen(self, bound: BoundModel, name: str, cells: Array) -> DataError:
        axes, shape = self.new.axes(name), bound.variables[name].shape
        labels = [axes[at].labels or () if at < len(axes) else () for at in range(len(shape))]
        elements = (
            ",".join(
                str(own[i] if i < len(own) else i + 1)
                for own, i in zip(labels, np.unravel_index(cell, shape), strict=True)
            )
            for cell in cells
        )
        return DataError(
            f"The new data need {listed(f'{name}[{each}]' for each in elements)}, which the fitted "
            'data say nothing about.\nCheck the group\'s spelling, or pass new_levels="sample" to '
            'draw new groups from their population, or "average" to put them at its centre.'
        )

    def _refuse_constrained(self, name: str) -> None:
        blocks: Collection[Block] = (*self.seen.constraints, *self.seen.priors)
        for block in blocks:
            if name in upstream(self.problem.bound, [block]).names:
                fault = f"New values of {name} cannot be drawn under this constraint."
                cure = "Add the new rows to the data with missing outcomes, and fit again."
                raise ModelError(block.scope.place.explain(fault, cure))
