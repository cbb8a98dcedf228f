"""Restate truncation points that an engine would get wrong.

JAGS renormalises a count from `lower - 1`, which is the count below only if `lower` is whole:

    y ~ dpois(m) T(0.5, 6.5)       ->    y ~ dpois(m) T(1, 6)

Stan cannot take the tail probability at an infinite point:

    y[i] ~ dpois(m) T(1, top[i])   ->    y[i] ~ dpois(m) T(1, )    where top[i] is infinite
"""

import math
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.scope import Scope, group_rows
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.table import Table
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Expr, Law, Number, call
from bayesrun.language.spec.statements import Stochastic


def drop_infinite_bounds(bound: BoundModel, context: Context) -> Rewrite | None:
    draft = Draft(bound)
    for statement in bound.spec.statements:
        if not isinstance(statement, Stochastic) or not (law := statement.law).truncated:
            continue
        groups: dict[Law, list[Scope]] = {}
        for block in bound.blocks_of(statement):
            lower, upper = (_is_infinite(block, end) for end in (law.lower, law.upper))
            for rows in group_rows(lower + 2 * upper):
                ends = None if lower[rows[0]] else law.lower, None if upper[rows[0]] else law.upper
                groups.setdefault(Law(law.name, law.args, *ends), []).append(block.scope.take(rows))
        parts = [replace(statement, law=own) for own in groups]
        if len(parts) > 1:
            hint = f"{statement.target.name}_rows"
            parts = [draft.restricted(part, groups[part.law], hint) for part in parts]
        if parts and parts != [statement]:
            draft.swap(statement, *parts)
    return Rewrite(draft.bind(), "") if draft.changed else None


def _is_infinite(block: Block, end: Expr | None) -> Array:
    return np.isinf(Table(block.scope, ()).known_values(end or Number(0)))


def round_count_bounds(bound: BoundModel, context: Context) -> Rewrite | None:
    draft, names = Draft(bound), []
    for statement in bound.spec.statements:
        if isinstance(statement, Stochastic) and DISTRIBUTIONS[statement.law.name].discrete:
            law, blocks = statement.law, bound.blocks_of(statement)
            lower, upper = (
                _inwards(end, step) if end and not _is_whole(bound, blocks, end) else end
                for end, step in ((law.lower, 1), (law.upper, -1))
            )
            if (lower, upper) != (law.lower, law.upper):
                draft.swap(
                    statement, replace(statement, law=replace(law, lower=lower, upper=upper))
                )
                names.append(statement.target.name)
    note = f"Rounded the bounds of {', '.join(dict.fromkeys(names))} inwards to whole numbers."
    return Rewrite(draft.bind(), note) if names else None


def _is_whole(bound: BoundModel, blocks: list[Block], end: Expr) -> bool:
    terms = [block.scope.term(end) for block in blocks]
    fixed = all(isinstance(t, Fixed) and (t.value == np.round(t.value)).all() for t in terms)
    return fixed or ValueRanges(bound).is_whole(end)


def _inwards(end: Expr, step: int) -> Expr:
    """The ceiling for a step of 1, and the floor for -1. JAGS has neither function."""
    if isinstance(end, Number):
        return Number(float(step * math.ceil(step * end.value)))
    whole = call("trunc", end)
    return whole + call(">", end, whole) if step > 0 else whole - call("<", end, whole)
