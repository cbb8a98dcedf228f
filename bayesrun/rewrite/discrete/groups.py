"""The parts of a model that discrete unknowns touch, in groups that share no unknown."""

from dataclasses import dataclass

import numpy as np

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.values import support_ends
from bayesrun.analysis.variables import Role
from bayesrun.arrays import Array
from bayesrun.errors import ModelError
from bayesrun.rewrite.discrete.limits import refusal
from bayesrun.rewrite.discrete.unknowns import reads_any
from bayesrun.rewrite.draft import Draft
from bayesrun.rewrite.table import Table
from bayesrun.spec.expressions import Expr, Law, Ref, call, names_in
from bayesrun.spec.statements import Statement, Stochastic


def is_discrete_unknown(block: Block) -> bool:
    return block.role == Role.FREE and block.law is not None and block.law.distribution.discrete


@dataclass(frozen=True, eq=False)
class Group:
    """`blocks` hold the rows that define the unknowns or depend on them."""

    blocks: list[Block]

    @property
    def unknowns(self) -> list[Block]:
        return list(filter(is_discrete_unknown, self.blocks))

    @property
    def densities(self) -> list[Block]:
        return [block for block in self.blocks if block.role in (Role.FREE, Role.OBSERVED)]

    @property
    def largest_count(self) -> float:
        counts = (
            block.scope.variables[block.name].value[block.cells].max()
            for block in self.blocks
            if block.role == Role.OBSERVED and block.law and block.law.distribution.discrete
        )
        return float(max(counts, default=0))


def take_out_groups(draft: Draft, dependent: dict[str, Array]) -> list[Group]:
    """Remove from the draft every row that touches a dependent cell."""
    taken: list[Block] = []
    for statement in draft.bound.spec.statements:
        inside, outside = [], []
        for block in draft.bound.blocks_of(statement):
            touched = reads_any(block, dependent) | is_discrete_unknown(block)
            inside += [block.take(np.flatnonzero(touched))] if touched.any() else []
            outside += [] if touched.all() else [block.scope.take(np.flatnonzero(~touched))]
        if inside:
            name = inside[0].name
            kept = (
                [draft.restricted(statement, outside, f"{name or 'term'}_plain")] if outside else []
            )
            flat = [
                _without_prior(draft, block, dependent) for block in inside if _is_parameter(block)
            ]
            draft.swap(statement, *kept, *flat)
            if name:
                draft.keep_shape(name)
        taken += inside
    return _connected(taken, dependent)


def _connected(blocks: list[Block], dependent: dict[str, Array]) -> list[Group]:
    groups: list[tuple[set[str], list[Block]]] = []
    for block in blocks:
        names = {block.name, *(name for name, _ in block.reads)} & dependent.keys()
        joined = [group for group in groups if group[0] & names]
        groups = [group for group in groups if not group[0] & names]
        members = [member for _, own in joined for member in own]
        groups.append((names.union(*(own for own, _ in joined)), [*members, block]))
    return [Group(members) for _, members in groups]


def _is_parameter(block: Block) -> bool:
    return block.role == Role.FREE and not is_discrete_unknown(block)


def _without_prior(draft: Draft, block: Block, dependent: dict[str, Array]) -> Statement:
    """A parameter whose prior joins the sum keeps only its support."""
    statement = block.statement
    assert isinstance(statement, Stochastic) and block.law
    lowers, uppers = support_ends(statement.law)
    if dependent.keys() & names_in(*lowers, *uppers) or block.law.distribution.space != "interval":
        raise _support_refusal(block, dependent)
    if not block.law.distribution.rank:
        law = Law("dflat", (), _tightest("max", lowers), _tightest("min", uppers))
        flat = Stochastic(statement.target, law, loops=statement.loops, place=statement.place)
        whole = len(block) == sum(map(len, draft.bound.blocks_of(statement)))
        return flat if whole else draft.restricted(flat, [block.scope], f"{block.name}_mixed")
    table = Table.of(block).take(np.zeros(block.cells.size, np.intp))
    for positions in np.unravel_index(block.cells.ravel(), block.scope.variables[block.name].shape):
        table, index = table.with_column("index", positions + 1)
        table = table.holding(*table.exprs, index)
    loop, indices = table.install(draft, block.name)
    return Stochastic(
        Ref(block.name, indices), Law("dflat", ()), loops=(loop,), place=statement.place
    )


def _tightest(function: str, ends: list[Expr]) -> Expr | None:
    return call(function, *ends) if len(ends) > 1 else next(iter(ends), None)


def _support_refusal(block: Block, dependent: dict[str, Array]) -> ModelError:
    assert block.law
    name = next(name for name, _ in block.reads if name in dependent)
    reason = f"it decides which values {block.name} can take"
    if (row := block.law.distribution).space != "interval":
        reason = f"it chooses the {row.name} prior of {block.name}"
    return refusal(block.statement.place, name, reason)
