"""What each cell is: constant, observed, free, forward or derived."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import faults
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.describe import number_text
from bayesrun.compiler.analysis.order import RowStep
from bayesrun.compiler.analysis.scope import group_rows
from bayesrun.compiler.analysis.terms import direct_reads, take_rows
from bayesrun.compiler.analysis.variables import Role, State, Variable
from bayesrun.errors import DataError, ModelError
from bayesrun.language.spec.expressions import Ref, names_in
from bayesrun.language.spec.statements import Factor
from bayesrun.language.spec.text import expression_text


def claim_cells(block: Block, earlier: Sequence[Block]) -> None:
    """Mark the block's cells as defined. Random ones are forward until found to be needed."""
    variable, cells = block.scope.variables[block.name], block.flat_cells
    claims = np.bincount(cells.ravel(), minlength=variable.size) if len(block) > 1 else None
    twice = variable.role[cells] > Role.CONSTANT
    if claims is not None:
        twice |= claims[cells] > 1
    if twice.any():
        raise _redefined(block, int(cells[twice][0]), earlier)
    given = variable.known[cells]
    if block.law is None and given.any():
        raise _data_for_derived(block, int(cells[given][0]))
    if (partly := given.any(1) & ~given.all(1)).any():
        raise _partly_observed(block, int(np.argmax(partly)))
    unknown = Role.FORWARD if block.law else Role.DERIVED
    variable.role[cells] = np.where(given, Role.OBSERVED, unknown)
    variable.used[cells] = True


def _redefined(block: Block, cell: int, earlier: Sequence[Block]) -> ModelError:
    statement, scope = block.statement, block.scope
    assert not isinstance(statement, Factor)
    element = scope.variables[block.name].element(cell)
    rivals = (other for other in earlier if other.name == block.name and cell in other.cells)
    if (rival := next(rivals, None)) and rival.statement is not statement:
        problem = f"{element} is defined here and on line {rival.scope.place.line}."
        cure = "A node has one definition, unless <- computes from data all that a ~ observes."
    else:
        problem = f"{element} is defined again in more than one pass of the loop."
        absent = [name for name in scope.counters if name not in names_in(statement.target)]
        cure = "A node has one definition, so each pass must name a different element."
        if absent:
            indexed = Ref(block.name, (*statement.target.indices, *map(Ref, absent)))
            cure = f"Write {expression_text(indexed)}, or move the statement out of the loop."
    return ModelError(scope.place.explain(problem, cure))


def _data_for_derived(block: Block, cell: int) -> DataError:
    variable = block.scope.variables[block.name]
    problem = (
        f"{variable.element(cell)} is given in the data ({number_text(variable.value[cell])}), "
        "but the model computes it with <-."
    )
    cure = f"Only a node with a ~ can be observed. Give {block.name} one, or drop it from the data."
    return DataError(block.scope.place.explain(problem, cure))


def _partly_observed(block: Block, row: int) -> DataError:
    variable, cells = block.scope.variables[block.name], block.flat_cells[row]
    gap = variable.element(cells[~variable.known[cells]][0])
    problem = f"{gap} is missing, but other parts of the same multivariate node are given."
    cure = "Only dmnorm and dmt can be partly missing. Write this as a chain of scalar nodes."
    return DataError(block.scope.place.explain(problem, cure))


def check_reads(block: Block) -> None:
    """Every cell that is read must be defined; of those under a random index, at least one."""
    for read in (read for term in block.terms for read in direct_reads(term)):
        variable, cells = block.scope.variables[read.name], read.candidates
        undefined = variable.role[cells] == Role.UNDEFINED
        if read.picks:
            undefined &= undefined.all(1, keepdims=True)
        if undefined.any():
            raise faults.undefined(block.scope, variable, np.unique(cells[undefined]))


def settle_constants(steps: Sequence[RowStep], variables: Mapping[str, Variable]) -> None:
    """Compute the deterministic cells that depend on data alone."""

    @cache
    def may_be_constant(block: Block) -> bool:
        """Asked once, so that a long recursion on something random is not tried row by row."""
        reads = (
            (variables[name].role[cells] == Role.FORWARD).any(1) for name, cells in block.reads
        )
        return not (block.law or not block.name or any(random.all() for random in reads))

    for block, rows in steps:
        if not may_be_constant(block):
            continue
        settled = np.ones(len(rows), bool)
        for name, cells in block.reads:
            settled &= variables[name].known[take_rows(cells, rows)].all(1)
        if settled.any():
            constant, variable = block.take(rows[settled]), variables[block.name]
            assert constant.value
            variable.value[constant.cells] = constant.value.evaluate(State(variables))[0]
            variable.known[constant.cells] = True
            variable.role[constant.cells] = Role.CONSTANT


def split_by_role(
    blocks: Sequence[Block], steps: Sequence[RowStep], variables: Mapping[str, Variable]
) -> list[Block]:
    """Find what the observations depend on, and give each block a single role."""
    needed = {name: variable.has(Role.OBSERVED) for name, variable in variables.items()}

    def needed_rows(block: Block, rows: Array) -> Array:
        if not block.name:
            return np.ones(len(rows), bool)
        cells = block.flat_cells if len(rows) == len(block) else block.flat_cells[rows]
        return needed[block.name][cells].any(1)

    finished: dict[Block, bool] = {}  # a block whose rows are all needed is done in one go
    for block, rows in reversed(steps):
        if block not in finished:
            rows = np.arange(len(block))
        elif finished[block]:
            continue
        rows = rows[needed_rows(block, rows)]
        finished[block] = len(rows) == len(block)
        for name, cells in block.reads if len(rows) else ():
            needed[name][take_rows(cells, rows)] = True

    result = []
    for block in blocks:
        if not block.name:
            result.append(replace(block, role=Role.OBSERVED, needed=True))
            continue
        role = variables[block.name].role
        wanted, own = needed_rows(block, np.arange(len(block))), role[block.flat_cells[:, 0]]
        own = np.where(wanted & (own == Role.FORWARD), Role.FREE, own)
        role[block.flat_cells] = own[:, None]
        wanted &= own != Role.CONSTANT
        for rows in group_rows(own * 2 + wanted):
            kind, need = Role(own[rows[0]]), bool(wanted[rows[0]])
            result.append(replace(block.take(rows), role=kind, needed=need))
    return result
