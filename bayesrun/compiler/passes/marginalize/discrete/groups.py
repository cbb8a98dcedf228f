"""The parts of a model that discrete unknowns touch, in groups that share no unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.formulas import Formulas
from bayesrun.compiler.analysis.value_ranges import ValueRanges, support_ends
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import flat_prior
from bayesrun.compiler.passes.lowering.limits import tightest
from bayesrun.compiler.passes.marginalize.discrete.unknowns import reads_any, refusal
from bayesrun.errors import ModelError
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Expr, Law, Number, names_in
from bayesrun.language.spec.statements import Statement, Stochastic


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


def largest_count(blocks: Sequence[Block], values: ValueRanges) -> float:
    """The largest observation that is a count, or that measures a count with error."""
    counts = (
        block.scope.variables[block.name].value[block.cells].max()
        for block in blocks
        if block.role == Role.OBSERVED and _is_on_the_scale_of_a_count(block, values)
    )
    return float(max(counts, default=0))


def _is_on_the_scale_of_a_count(block: Block, values: ValueRanges) -> bool:
    if not isinstance(block.statement, Stochastic):
        return False
    law = block.statement.law
    if DISTRIBUTIONS[law.name].discrete:
        return True
    if law.name not in ("dnorm", "dt", "dlogis", "ddexp", "dlnorm"):
        return False
    formulas = Formulas(values.bound.spec.statements)
    parts = formulas.operands(law.args[0], {"+", "*", "log"})
    ends = [(values.is_whole(part), np.abs(values.range(part)).max()) for part in parts]
    return any(whole for whole, _ in ends) and all(whole or most <= 1 for whole, most in ends)


def find_groups(bound: BoundModel, dependent: dict[str, Array]) -> list[Group]:
    """The rows that touch a dependent cell, in groups that share no dependent variable."""
    groups: list[tuple[set[str], list[Block]]] = []
    for block in bound.blocks:
        if (touched := _touched(block, dependent)).any():
            names = {block.name, *(name for name, _ in block.reads)} & dependent.keys()
            joined = [group for group in groups if group[0] & names]
            groups = [group for group in groups if not group[0] & names]
            members = [member for _, own in joined for member in own]
            members.append(block.take(np.flatnonzero(touched)))
            groups.append((names.union(*(own for own, _ in joined)), members))
    return [Group(members) for _, members in groups]


def _touched(block: Block, dependent: dict[str, Array]) -> Array:
    return reads_any(block, dependent) | is_discrete_unknown(block)


def take_out(draft: Draft, dependent: dict[str, Array]) -> None:
    """Remove from the draft every row that touches a dependent cell."""
    for statement in draft.bound.spec.statements:
        touched = {block: _touched(block, dependent) for block in draft.bound.blocks_of(statement)}
        if inside := [b.take(np.flatnonzero(rows)) for b, rows in touched.items() if rows.any()]:
            name, rest = inside[0].name, {block: ~rows for block, rows in touched.items()}
            kept = draft.where(statement, rest, f"{name or 'term'}_plain")
            free = (b for b in inside if b.role == Role.FREE and not is_discrete_unknown(b))
            draft.swap(statement, *kept, *(_without_prior(draft, b, dependent) for b in free))
            if name:
                draft.keep_shape(name)


def _without_prior(draft: Draft, block: Block, dependent: dict[str, Array]) -> Statement:
    """A flat prior over a parameter's support, for one whose own prior is now in the sum."""
    statement = block.statement
    assert isinstance(statement, Stochastic) and block.law
    lowers, uppers = support_ends(statement.law)
    if block.law.distribution.space != "interval":
        raise _support_refusal(block, dependent)
    if dependent.keys() & names_in(*lowers, *uppers):
        if not (widest := _widest(ValueRanges(draft.bound), lowers, uppers)):
            raise _support_refusal(block, dependent)
        lowers, uppers = widest
    if block.law.distribution.rank:
        return flat_prior(draft, statement, [block.cells])
    flat = replace(statement, law=Law("dflat", (), *tightest(lowers, uppers)))
    whole = len(block) == sum(map(len, draft.bound.blocks_of(statement)))
    return flat if whole else draft.restricted(flat, [block.scope], f"{block.name}_mixed")


def _widest(
    values: ValueRanges, lowers: list[Expr], uppers: list[Expr]
) -> tuple[list[Expr], list[Expr]] | None:
    """Fixed ends around all the supports, if those overlap, so that a sampler can cross them."""
    below, above = (np.reshape([*map(values.range, ends)], (-1, 2)) for ends in (lowers, uppers))
    if not np.isfinite([*below, *above]).all():
        return None
    if below.max(initial=-np.inf) >= above.min(initial=np.inf):
        return None
    return [Number(float(e)) for e in below[:, 0]], [Number(float(e)) for e in above[:, 1]]


def _support_refusal(block: Block, dependent: dict[str, Array]) -> ModelError:
    assert block.law
    name = next(name for name, _ in block.reads if name in dependent)
    reason = f"it decides which values {block.name} can take"
    if (row := block.law.distribution).space != "interval":
        reason = f"it chooses the {row.name} prior of {block.name}"
    return refusal(block.statement.place, name, reason)
