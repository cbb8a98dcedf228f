"""What one observation is."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.values import Values
from bayesrun.analysis.variables import Role, State
from bayesrun.arrays import Array
from bayesrun.checking import censoring
from bayesrun.checking.reach import SHARED, Reach, numbered
from bayesrun.checking.states import through_formulas
from bayesrun.numeric.evaluate import row_log_density
from bayesrun.problem.problem import Problem
from bayesrun.results.layout import Layout
from bayesrun.spec.expressions import names_in

_TRICKS = {"dpois": (0, "zero"), "dbern": (1, "ones?($|[^a-z])")}


@dataclass(frozen=True, eq=False)
class Part:
    """Rows of `block` that are an observation each, filed under `cells` of the variable `name`."""

    block: Block
    name: str
    cells: Array


class Observations:
    """A model's observed rows, sorted into observations and `constraints` on its parameters.

    `latent` are the free rows that are not censored data. `tricks` name the variables of the zeros
    and ones tricks, and `priors` are the rows of those that read no data.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.bound = problem, problem.bound
        ordered = problem.spec.form.ordered if problem.spec.form else ()
        self.censored, functions = censoring.find_censored(self.bound, ordered)
        hidden, self.latent = censoring.hidden_blocks(self.bound, self.censored)
        plain = [b for b in self.bound.blocks_with(Role.OBSERVED) if not censoring.is_observable(b)]
        steps = [block for block in plain if self._is_indicator(block)]
        plain, functions = [block for block in plain if block not in steps], functions + steps
        self.tricks = list(dict.fromkeys(block.name for block in plain if self._is_trick(block)))
        priors = [b for b in plain if b.name in self.tricks and not self._reads_data(b)]
        self.priors = priors if len(priors) < len(plain) + len(hidden) else []
        plain = [block for block in plain if block not in self.priors]
        self.functions, self.constraints = self._sort(functions, [*plain, *hidden])
        self.parts = [Part(block, block.name, block.cells) for block in (*plain, *self.functions)]
        self.parts += map(self._censored_part, hidden)

    @cached_property
    def names(self) -> list[str]:
        filed = {part.name for part in self.parts}
        return [name for name in self.bound.variables if name in filed]

    def __len__(self) -> int:
        return sum(len(part.block) for part in self.parts)

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        """Per variable, its shape without the axes that a multivariate node spans."""
        return {name: self._lay_out(name)[0] for name in self.names}

    @cached_property
    def numbers(self) -> list[Array]:
        """For each part, its rows' places among all observations: by variable, then by cell."""
        numbers: dict[Part, Array] = {}
        start = 0
        for name in self.names:
            layout, places = self._lay_out(name)
            rank = start + np.cumsum(layout.shown.ravel()) - 1
            numbers |= {part: rank[own] for part, own in places.items()}
            start += int(layout.shown.sum())
        return [numbers[part] for part in self.parts]

    def log_densities(self, state: State) -> Array:
        """Given every unknown, as (draws, observations)."""
        result = np.empty((state.draws, len(self)))
        for part, numbers in zip(self.parts, self.numbers, strict=True):
            if part.block.role == Role.OBSERVED:
                result[:, numbers] = row_log_density(part.block, state)
            else:
                result[:, numbers] = censoring.log_probability(self.censored, part.block, state)
        return result

    @property
    def warnings(self) -> list[str]:
        return [
            f"{name} is a zeros or ones trick, so the result is off by any constant that the "
            "model adds to its log density or leaves out of it."
            for name in self.tricks
        ]

    def _is_trick(self, block: Block) -> bool:
        if not block.law or block.law.distribution.name not in _TRICKS:
            return False
        value, word = _TRICKS[block.law.distribution.name]
        variable = self.bound.variables[block.name]
        written = any(
            each.target.name == block.name and not names_in(*each.inputs)
            for each in self.problem.spec.data_block
        )
        alike = bool((variable.value[variable.known] == value).all())
        return alike and (written or bool(re.match(word, block.name.lower())))

    def _is_indicator(self, block: Block) -> bool:
        """As in `one ~ dbern(step(b - a))`."""
        bernoulli = (
            self._is_trick(block) and block.scope.variables[block.name].value[block.cells].all()
        )
        return bernoulli and Values(self.bound).is_whole(block.statement.inputs[0])

    def _reads_data(self, block: Block) -> bool:
        spec, given = self.problem.spec, self.problem.dataset.values
        definitions = (*spec.data_block, *spec.statements)
        read = through_formulas(definitions, names_in(*block.statement.inputs))
        return any(given[name].size > 1 for name in read & given.keys())

    def _sort(self, functions: list[Block], data: list[Block]) -> tuple[list[Block], list[Block]]:
        """An observed function is data if it varies or has an unknown of its own."""
        functions = [block for block in functions if block.reads]
        if not functions:
            return [], []
        readers = numbered([*functions, *data])
        reach = Reach(self.bound, readers, [*self.latent, *self.bound.blocks_with(Role.DERIVED)])
        owners = np.concatenate(
            [[SHARED], *(reach.owner(b.name)[b.cells].ravel() for b in self.latent)]
        )
        found: dict[bool, list[Block]] = {True: [], False: []}
        for block, labels in readers[: len(functions)]:
            is_data = bool(np.isin(labels, owners).any()) or censoring.varies(block)
            if self._rows_unknown(block):
                found[is_data and block.name not in self.problem.internal].append(block)
        return found[True], found[False]

    def _rows_unknown(self, block: Block) -> bool:
        """Whether anything but data decides it, which is not so of an exact value's record."""
        return any(not self.bound.variables[name].known[cells].all() for name, cells in block.reads)

    def _censored_part(self, hidden: Block) -> Part:
        """A variable that is never seen is a device, and the data are then its records."""
        own = [each for each in self.censored if each.hidden.name == hidden.name]
        variable, name = self.bound.variables[hidden.name], own[0].record.name
        seen = variable.has(Role.OBSERVED).any() or name in self.problem.internal
        if seen or any(each.record.name != name for each in own):
            return Part(hidden, hidden.name, hidden.cells)
        record_of = np.zeros(variable.size, np.intp)
        for each in own:
            record_of[each.hidden.cells] = each.record.cells
        return Part(hidden, name, record_of[hidden.cells])

    def _lay_out(self, name: str) -> tuple[Layout, dict[Part, Array]]:
        whole, parts = self.problem.layouts[name], [p for p in self.parts if p.name == name]
        cells = [part.cells.reshape(len(part.block), -1) for part in parts]
        indices = [np.unravel_index(own, whole.shape or (1,)) for own in cells]
        every = range(len(whole.shape))
        unspanned = [a for a in every if not any(np.ptp(own[a], axis=1).any() for own in indices)]
        for kept in (unspanned, list(every)):
            shape = tuple(whole.shape[axis] for axis in kept)
            places = [
                np.ravel_multi_index([own[axis][:, 0] for axis in kept], shape)
                if kept
                else np.zeros(len(own[0]), np.intp)
                for own in indices
            ]
            counts = np.bincount(np.concatenate(places), minlength=int(np.prod(shape)))
            if counts.max() == 1:
                break
        axes = tuple(whole.axes[axis] for axis in kept)
        layout = Layout(name, (counts > 0).reshape(shape), np.zeros(shape, bool), axes)
        return layout, dict(zip(parts, places, strict=True))
