"""From the statements that discrete unknowns touch to a plan that sums them out.

A count with no upper limit is summed over a window. It reaches well past the observed counts, and
covers the count's prior under every value of its discrete parents, as far as the data settle that.
Where the prior has parameters, the window is checked at their draws.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import State
from bayesrun.compiler.passes.inline import UNDEFINED, Inliner
from bayesrun.compiler.passes.marginalize.discrete.cases import (
    Cases,
    Splitter,
    find_copies,
    tabulate,
)
from bayesrun.compiler.passes.marginalize.discrete.elimination import SumPlan, eliminate
from bayesrun.compiler.passes.marginalize.discrete.groups import largest_count
from bayesrun.compiler.passes.marginalize.discrete.potentials import Potentials, combine
from bayesrun.compiler.passes.marginalize.discrete.unknowns import (
    MOST_CASES,
    Unknowns,
    dependent_cells,
    list_unknowns,
    reads_any,
)
from bayesrun.compiler.passes.table import Table
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Law, walk
from bayesrun.language.spec.statements import Stochastic

EDGE = 1 / 8  # of a window: the last part, which the posterior should hardly reach
_PRIOR_TAIL = 1e-12
_WIDEST_PRIOR = 2000  # a vaguer prior says nothing of where the posterior lies
_MOST_TO_COVER = MOST_CASES // 100  # values of a block's counts, to cover each class of a parent


@dataclass(frozen=True, eq=False)
class Summation:
    """The sum of the `densities` over the discrete unknowns that `blocks` define.

    Each stage is worked out when it is first asked for, and raises a ModelError if it is too large,
    as when it lists more cases than the `limit`. Windows are doubled `wider` times. Each case of a
    block that is kept `apart` is an input of its own, so that cross-validation can leave it out.
    """

    bound: BoundModel
    blocks: Sequence[Block]
    densities: Sequence[Block]
    wider: int = 0
    optimize: bool = True
    apart: Collection[Block] = ()
    limit: int = MOST_CASES
    needs: Mapping[Block, float] = field(default_factory=dict)

    @cached_property
    def _dependent(self) -> dict[str, Array]:
        return dependent_cells(self.bound, self.blocks)

    @cached_property
    def unknowns(self) -> Unknowns:
        counted, needs = largest_count(self.densities, ValueRanges(self.bound)), dict(self.needs)
        unknowns = list_unknowns(self.bound, self.blocks, counted, 0, needs)
        if unknowns.windowed.any():  # windows only grow, so a refusal need not wait for them
            find_copies(self.bound, self.densities, unknowns, self._dependent, self.limit)
        for block in () if self.needs else unknowns.blocks:
            if np.isfinite(edge := unknowns.edge(block)):
                reach = self._prior_reach(block, unknowns, State(self.bound.variables))
                if reach > edge:
                    needs[block] = reach / (1 - EDGE)
                    unknowns = list_unknowns(self.bound, self.blocks, counted, 0, needs)
        if self.wider:
            return list_unknowns(self.bound, self.blocks, counted, self.wider, needs)
        return unknowns

    @cached_property
    def cases(self) -> list[Cases]:
        given = self.bound, self.densities, self.unknowns, self._dependent
        return tabulate(*given, self.apart, self.limit)

    @cached_property
    def potentials(self) -> Potentials:
        values = ValueRanges(self.bound) if self.optimize else None
        return combine(self.cases, self.unknowns, values, self.apart)

    @cached_property
    def plan(self) -> SumPlan:
        return eliminate(self.unknowns, self.potentials)

    def cases_apart(self) -> list[tuple[Block, Array, Array, Array]]:
        """For the cases that are kept apart: their block, and each one's row, input and root.

        A case that other rows rule out has the input IMPOSSIBLE. One that reads no unknown has the
        root -1.
        """
        roots, found = self.plan.root_of_unknowns(), []
        for cases, first in zip(self.cases, self.potentials.first_parts, strict=True):
            if cases.block in self.apart:
                nodes, root = self.plan.node_of_part[first + cases.term], roots[cases.scopes].max(1)
                found.append((cases.block, cases.rows[cases.table], nodes, root[cases.table]))
        return found

    def covering(self, state: State) -> Self | None:
        """The sum with windows that cover each class of a count's parents, at these parameters.

        None if this one does. The posterior within a window cannot show a class that lies outside.
        """
        unknowns = self.unknowns
        edges = {b: edge for b in unknowns.blocks if np.isfinite(edge := unknowns.edge(b))}
        classes = [block for block in unknowns.blocks if block not in edges]
        if not (edges and classes):
            return None
        chosen = dependent_cells(self.bound, classes)
        children = [block for block in edges if reads_any(block, chosen).any()]
        needs = {block: self._prior_reach(block, unknowns, state) for block in children}
        while any(needs[block] > edges[block] for block in needs):
            reaches = {block: max(edge, needs.get(block, 0)) for block, edge in edges.items()}
            try:
                if (wide := replace(self, wider=0, needs=reaches)).plan:
                    return wide
            except ModelError:
                needs = {block: reach / 2 for block, reach in needs.items()}
        return None

    def _prior_reach(self, block: Block, unknowns: Unknowns, state: State) -> float:
        """A value that the block's counts hardly ever exceed, whatever their discrete parents are.

        Priors that the state does not settle, or that are too wide to cover, are passed over.
        """
        assert isinstance(block.statement, Stochastic) and block.law
        law, quantile = block.statement.law, block.law.distribution.upper_quantile
        widest, reach = _WIDEST_PRIOR, 0.0
        if quantile is None:
            return reach
        if reads_any(block, self._dependent).any():
            widest = max(widest, _MOST_TO_COVER // len(block))
        start = Table.of(block, *law.args)
        for table in Inliner(self.bound, self._dependent, Splitter(unknowns)).open(start):
            if any(part is UNDEFINED for part in walk(*table.exprs)):
                continue
            table = table.settled().distinct()[0]
            with np.errstate(all="ignore"):
                given = table.scope.law(Law(law.name, table.exprs)).evaluate(state)
                if given.valid.any():
                    ends = np.where(given.valid, quantile(np.array(_PRIOR_TAIL), *given.args), 0)
                    reach = max(reach, float(ends[ends < widest].max(initial=0)))
        return reach
