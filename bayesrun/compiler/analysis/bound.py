"""A spec bound to its data: the analysed form that evaluation, the passes and the printers read.

Binding unrolls each statement into blocks of rows, finds each variable's shape, gives each cell
its role, and refuses a model or data that cannot be right.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import faults, roles, shapes
from bayesrun.compiler.analysis.blocks import Block, compile_blocks, unroll
from bayesrun.compiler.analysis.checks import check_values
from bayesrun.compiler.analysis.order import RowStep, components, in_order, schedule
from bayesrun.compiler.analysis.partial_rows import split_partial_rows
from bayesrun.compiler.analysis.rounding import rescale_shares, with_whole_counts
from bayesrun.compiler.analysis.scope import Scope, Unshaped
from bayesrun.compiler.analysis.variables import Role, Variable
from bayesrun.errors import BayesrunError
from bayesrun.language.spec.expressions import names_in
from bayesrun.language.spec.statements import Factor, Spec, Statement, names_read


@dataclass(frozen=True, eq=False)
class BoundModel:
    """`variables` and `blocks` are in the order in which the statements were written."""

    spec: Spec
    data: Mapping[str, Array]
    variables: Mapping[str, Variable]
    blocks: tuple[Block, ...]

    def blocks_with(self, *wanted: Role) -> list[Block]:
        return [block for block in self.blocks if block.role in wanted]

    def names_with(self, *wanted: Role) -> list[str]:
        """The variables that have a statement with one of the roles."""
        return list(dict.fromkeys(block.name for block in self.blocks_with(*wanted) if block.name))

    def blocks_of(self, statement: Statement) -> list[Block]:
        return self._blocks_by_statement.get(id(statement), [])

    @cached_property
    def _blocks_by_statement(self) -> dict[int, list[Block]]:
        grouped: dict[int, list[Block]] = {}
        for block in self.blocks:
            grouped.setdefault(id(block.statement), []).append(block)
        return grouped

    @cached_property
    def needed_derived(self) -> list[Block]:
        """What the density needs computed from the free cells, in order."""
        return in_order([block for block in self.blocks_with(Role.DERIVED) if block.needed])


def bind(spec: Spec, data: Mapping[str, Array], *, allow_undefined: bool = False) -> BoundModel:
    """Analyse the spec's model block. Independent faults are raised together.

    `data` are float arrays with NaN for missing. With `allow_undefined`, a statement may read a
    cell that has no value.
    """
    with np.errstate(all="ignore"):
        data = with_whole_counts(spec, data)
        analysis = _Analysis(spec, shapes.given_variables(spec, data), allow_undefined)
        analysis.run()
    variables = analysis.variables
    data |= {
        n: np.where(np.isnan(data[n]).ravel(), np.nan, variables[n].value)
        for n in analysis.rescaled
    }
    written = {id(statement): position for position, statement in enumerate(spec.statements)}
    blocks = sorted(analysis.blocks, key=lambda block: written[id(block.statement)])
    blocks = roles.split_by_role(blocks, analysis.steps, variables)
    names = dict.fromkeys([*(block.name for block in blocks if block.name), *variables])
    shaped = {name: np.reshape(values, variables[name].shape) for name, values in data.items()}
    return BoundModel(spec, shaped, {name: variables[name] for name in names}, tuple(blocks))


class _Analysis:
    """Works through the variables parents first, since loops and indices may be computed."""

    def __init__(self, spec: Spec, variables: dict[str, Variable], allow_undefined: bool) -> None:
        self.variables = variables
        self.allow_undefined = allow_undefined
        self.declarations = {entry.name: entry for entry in spec.declarations if entry.sizes}
        self.rescaled: set[str] = set()
        self.blocks: list[Block] = []
        self.steps: list[RowStep] = []
        self.faults: list[BayesrunError] = []
        self.statements: dict[str, list[Statement]] = {}
        for statement in spec.statements:
            name = "" if isinstance(statement, Factor) else statement.target.name
            self.statements.setdefault(name, []).append(statement)
        for name in self.declarations.keys() & variables.keys():
            self.statements.setdefault(name, [])

    def run(self) -> None:
        parents = {name: self._parents(name) for name in self.statements}
        broken: set[str] = set()
        for names in components(parents):
            if broken.intersection(parent for name in names for parent in parents[name]):
                broken.update(names)
                continue
            try:
                self._bind_together(names)
            except BayesrunError as fault:
                self.faults.append(fault)
                broken.update(names)
        if self.faults:
            raise faults.together(self.faults)

    def _parents(self, name: str) -> list[str]:
        sizes = self.declarations[name].sizes if name in self.declarations else ()
        read = (parent for statement in self.statements[name] for parent in names_read(statement))
        return [*names_in(*sizes), *read]

    def _bind_together(self, names: Sequence[str]) -> None:
        """Binds one variable, or several that depend on each other, as in a state-space model."""
        scopes: dict[str, list[tuple[Statement, Scope]]] = {}
        while waiting := [name for name in names if name not in scopes]:
            lacking = {name: self._try_shape(name, scopes) for name in waiting}
            if all(lacking.values()):
                raise self._lacks(*next(iter(lacking.items())))
        blocks: list[Block] = []
        for name in names:
            for statement, scope in scopes[name]:
                try:
                    compiled = compile_blocks(statement, scope)
                except Unshaped as unshaped:
                    raise faults.unknown_name(
                        statement.place, unshaped.name, self.variables
                    ) from None
                for block in (part for whole in compiled for part in split_partial_rows(whole)):
                    if rescale_shares(block):
                        self.rescaled.add(name)
                    if name:
                        roles.claim_cells(block, blocks)
                    blocks.append(block)
        steps = schedule(blocks)
        roles.settle_constants(steps, self.variables)
        for block in blocks:
            try:
                if not self.allow_undefined:
                    roles.check_reads(block)
                check_values(block)
            except BayesrunError as fault:
                self.faults.append(fault)
        self.blocks += blocks
        self.steps += steps

    def _try_shape(self, name: str, scopes: dict[str, list[tuple[Statement, Scope]]]) -> str:
        """Unroll and shape a variable, or else give the name that it has to wait for."""
        try:
            unrolled = [(each, unroll(each, self.variables)) for each in self.statements[name]]
            shape = None
            if name in self.declarations:
                shape = shapes.declared_shape(self.declarations[name], self.variables)
            if name and name not in self.variables:
                definitions = [(s, scope) for s, scope in unrolled if not isinstance(s, Factor)]
                self.variables[name] = Variable(name, shape or shapes.defined_shape(definitions))
        except Unshaped as unshaped:
            return unshaped.name
        scopes[name] = unrolled
        return ""

    def _lacks(self, name: str, lacking: str) -> BayesrunError:
        """The error for a variable whose shape waits for ever on another's."""
        own = self.statements[name]
        place = own[0].place if own else self.declarations[name].place
        if lacking in self.statements:
            return faults.circular(place, name, lacking)
        return faults.unknown_name(place, lacking, self.variables)
