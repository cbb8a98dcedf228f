"""Data and statements that several passes add to a draft."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import plus, times
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.table import Table
from bayesrun.compiler.targets import Target
from bayesrun.language.spec.expressions import Expr, Law, Number, Ref, Span, call, ref
from bayesrun.language.spec.statements import Deterministic, Factor, Loop, Statement, Stochastic

_LARGEST_EXPONENT = 500.0


def weighted_sum(table: Table, terms: Iterable[tuple[Array, Expr]]) -> tuple[Table, Expr]:
    """The sum of unknowns times new columns. A column of vectors makes an inner product."""
    total: Expr = Number(0)
    for weights, unknown in terms:
        if weights.ndim > 1 or (weights != 1).any():
            table, column = table.with_column("x", weights)
            unknown = (
                call("inprod", column, unknown) if weights.ndim > 1 else times(column, unknown)
            )
        total = plus(total, unknown)
    return table, total


def add_row_data(draft: Draft, prior: Stochastic, hint: str, values: Array | None = None) -> Ref:
    """Data with an entry, of any shape, for each row of the prior, indexed as its target is.

    With no values it is a new variable, with a number for each row.
    """
    (block,) = draft.bound.blocks_of(prior)
    values = np.full(len(block), np.nan) if values is None else values
    shape, indices = draft.bound.variables[block.name].shape, prior.target.indices
    axes = [
        axis
        for axis, index in enumerate(indices)
        if not isinstance(index, Span) and not block.scope.term(index).shape
    ]
    own = values.shape[1:]
    table = np.full((*(shape[axis] for axis in axes), *own), values[0], float)
    if axes:
        positions = np.unravel_index(block.flat_cells[:, 0], shape)
        table[tuple(positions[axis] for axis in axes)] = values
    at = (*(indices[axis] for axis in axes), *[Span()] * len(own)) if axes else ()
    return Ref(draft.add_data(f"{block.name}_{hint}", table), at)


def loop_up_to(draft: Draft, hint: str, count: int) -> Loop:
    """A loop from 1 whose end is data, so that the program's text does not depend on it."""
    return Loop(draft.fresh("row"), Span(Number(1), Ref(draft.add_data(f"{hint}_count", count))))


def derived(like: Statement, target: Ref, value: Expr) -> Deterministic:
    """`target <- value`, in the loops of another statement."""
    return Deterministic(target, value, loops=like.loops, place=like.place)


def factor(like: Statement, value: Expr) -> Factor:
    """`target += value`, in the loops of another statement."""
    return Factor(value, loops=like.loops, place=like.place)


def each_cell(draft: Draft, name: str, cells: Array) -> tuple[Loop, tuple[Expr, ...]]:
    """A loop over some flat cells of a variable, in rising order, and their indices within it."""
    draft.keep_shape(name)
    shape, loop = draft.data[name].shape, loop_up_to(draft, name, len(cells))
    if shape == cells.shape:
        return loop, (Ref(loop.counter),)
    columns = (draft.add_data(f"{name}_index", at + 1) for at in np.unravel_index(cells, shape))
    return loop, tuple(ref(column, Ref(loop.counter)) for column in columns)


def flat_prior(draft: Draft, statement: Stochastic, cells: Sequence[Array]) -> Stochastic:
    """A flat prior for each of some cells of a multivariate statement."""
    name = statement.target.name
    loop, indices = each_cell(draft, name, np.sort(np.concatenate(cells, axis=None)))
    return Stochastic(Ref(name, indices), Law("dflat", ()), loops=(loop,), place=statement.place)


def log_probability(draft: Draft, target: Target, prior: Stochastic, value: Expr) -> Statement:
    """Adds a value to the log density for each row of the prior. For JAGS it must be negative."""
    if target != Target.JAGS:
        return factor(prior, value)
    (block,) = draft.bound.blocks_of(prior)
    zero = add_row_data(draft, prior, "zero", np.zeros(len(block)))
    # Rounding may leave the value a hair above zero.
    return replace(prior, target=zero, law=Law("dpois", (call("abs", value),)))


def constant(draft: Draft, target: Target, like: Statement, value: float) -> Statement:
    """Adds a number to the log density, to keep the evidence. For JAGS it is `dexp` at 0."""
    if target != Target.JAGS:
        return Factor(Ref(draft.add_data("log_constant", value)), place=like.place)
    parts = max(1, math.ceil(abs(value) / _LARGEST_EXPONENT))
    zeros, part = draft.add_data("zero", np.zeros(parts)), draft.fresh("part")
    law = Law("dexp", (Ref(draft.add_data("constant", math.exp(value / parts))),))
    loop = Loop(part, Span(Number(1), call("length", Ref(zeros))))
    return Stochastic(ref(zeros, Ref(part)), law, loops=(loop,), place=like.place)
