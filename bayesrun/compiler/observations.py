"""What a problem's observed nodes are: observations, censored values, constraints or tricks.

Use `problem.observations`, which works this out once.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import censoring
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.tricks import Tricks
from bayesrun.errors import ModelError
from bayesrun.results.layout import Layout


@dataclass(frozen=True, eq=False)
class ObservedRows:
    """Rows of `block` that are an observation each, filed under `cells` of the variable `name`."""

    block: Block
    name: str
    cells: Array


class Observations:
    """A model's observed rows, sorted into observations and `constraints` on its parameters.

    `latent` are the free rows that are not censored data, and `functions` the observed rows that
    follow from them exactly. `priors` are the rows of `tricks` that read no data. `outcomes` names
    the variables that a prior or a simulation draws in place of data.
    """

    def __init__(self, bound: BoundModel, tricks: Tricks, layouts: Mapping[str, Layout]) -> None:
        self.bound, self._whole = bound, layouts
        observed = bound.blocks_with(Role.OBSERVED)
        self.tricks, self.priors, self.forms = tricks.tricks, tricks.priors, tricks
        self.constraints = [block for block in observed if block.name in tricks.constraints]
        data = [block for block in observed if block not in (*self.constraints, *self.priors)]
        records = [block for block in data if tricks.is_indicator(block.statement)]
        self.censored, functions = censoring.find_censored(self.bound, records)
        self.functions = [block for block in functions if self._is_uncertain(block)]
        hidden, self.latent = censoring.hidden_blocks(self.bound, self.censored)
        plain = [block for block in data if block not in records]
        self.parts = [
            ObservedRows(block, block.name, block.cells) for block in (*plain, *self.functions)
        ]
        self.parts += map(self._censored_part, hidden)

    @property
    def outcomes(self) -> list[str]:
        return self.forms.outcomes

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
        numbers: dict[ObservedRows, Array] = {}
        start = 0
        for name in self.names:
            layout, places = self._lay_out(name)
            rank = start + np.cumsum(layout.shown.ravel()) - 1
            numbers |= {part: rank[own] for part, own in places.items()}
            start += int(layout.shown.sum())
        return [numbers[part] for part in self.parts]

    @property
    def warnings(self) -> list[str]:
        """What to say beside a score. It is refused if a constraint may be an observation."""
        for block in self.constraints:
            if block.name in self.forms.doubtful_constraints:
                fault = (
                    f"{block.name} could be an observation or a constraint on the prior, and the "
                    "result depends on which."
                )
                cure = (
                    f"Say which by its name: observed.{block.name} or constraint.{block.name}, "
                    "in the model and in the data."
                )
                raise ModelError(block.scope.place.explain(fault, cure))
        laws = ((b.name, b.law.distribution.name) for b in self.bound.blocks if b.law)
        exact = {name for name, law in laws if law == "dloglik"}
        effect = (
            "the result is off by any constant that the model adds to its log density or leaves "
            "out of it."
        )
        return [
            *(f"{n} is a zeros or ones trick, so {effect}" for n in self.tricks if n not in exact),
            *(
                f"{name} has one value throughout. If it is a zeros or ones trick, {effect}"
                for name in self.forms.doubtful_tricks
            ),
        ]

    def _is_uncertain(self, block: Block) -> bool:
        """Whether anything but data decides it, which is not so of an exact value's record."""
        return any(not self.bound.variables[name].known[cells].all() for name, cells in block.reads)

    def _censored_part(self, hidden: Block) -> ObservedRows:
        """Filed under the variable, or under its record if none of its values is ever given."""
        own = [each for each in self.censored if each.hidden.name == hidden.name]
        variable, name = self.bound.variables[hidden.name], own[0].record.name
        seen = variable.has(Role.OBSERVED).any() or name in self.bound.spec.internal
        if seen or any(each.record.name != name for each in own):
            return ObservedRows(hidden, hidden.name, hidden.cells)
        record_of = np.zeros(variable.size, np.intp)
        for each in own:
            record_of[each.hidden.cells] = each.record.cells
        return ObservedRows(hidden, name, record_of[hidden.cells])

    def _lay_out(self, name: str) -> tuple[Layout, dict[ObservedRows, Array]]:
        whole, parts = self._whole[name], [p for p in self.parts if p.name == name]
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
