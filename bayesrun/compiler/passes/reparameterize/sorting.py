"""Reparameterize exchangeable parameters that are only ever sorted as an ordered vector.

    for (k in 1:K) { u[k] ~ dnorm(0, 1) }            for (k in 1:K) { s[k] ~ dnorm(0, 1) }
    centre[1:K] <- sort(u)                    ->     s[1] < ... < s[K];  centre[1:K] <- s

The posterior of `u` has K! equal modes, with a crease where two meet. That of `s` has one. The
prior of `s` gains the factor K!, and `u` is drawn afterwards by shuffling it.
"""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import Values
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import constant
from bayesrun.compiler.passes.table import Table
from bayesrun.language.spec.expressions import Call, Expr, Law, Ref, map_children, walk
from bayesrun.language.spec.statements import Stochastic


def order_sorted_priors(bound: BoundModel, context: Context) -> Rewrite | None:
    found = {b: sets for b in bound.blocks_with(Role.FREE) if (sets := _sets(bound, b)) is not None}
    if not found:
        return None
    draft, shuffled = Draft(bound), {}
    for prior, sets in found.items():
        name, shape = prior.name, bound.variables[prior.name].shape
        ordered = draft.add_data(f"{name}_sorted", np.full(shape, np.nan))
        shuffled[name] = ordered, sets
        table = Table.of_cells(prior, name, sets[:, 1:])
        table, lower = table.with_cells(name, sets[:, :-1].ravel())
        table = table.with_exprs(*table.exprs, lower).extended(rises=np.ones(len(table)))
        loop, (upper, below, rises) = table.install(draft, name)
        assert isinstance(rises, Ref)
        law, place = Law("dinterval", (upper, below)), prior.statement.place
        orders = len(sets) * math.lgamma(sets.shape[1] + 1)
        draft.statements += [
            Stochastic(rises, law, loops=(loop,), place=place),
            constant(draft, context.target, prior.statement, orders),
        ]

    def change(expr: Expr) -> Expr:
        match expr:
            case Ref(name, indices) | Call("sort", (Ref(name, indices),)) if name in shuffled:
                return Ref(shuffled[name][0], indices)
        return map_children(expr, change)

    for position, statement in enumerate(draft.statements):
        if isinstance(statement, Stochastic) and statement.target.name in shuffled:
            statement = replace(statement, target=change(statement.target))  # type: ignore[arg-type]
        draft.statements[position] = statement.map(change)
    note = f"Sampled {', '.join(shuffled)} in order, since only the sorted values matter."
    return Rewrite(draft.bind(), note, partial(_shuffled, shuffled))


def _sets(bound: BoundModel, prior: Block) -> Array | None:
    """The cells of each set that is sorted, if each has one prior and nothing else reads them."""
    statement, variable = prior.statement, bound.variables[prior.name]
    assert isinstance(statement, Stochastic) and prior.law
    if prior.law.distribution.discrete or prior.law.shape or not 1 < len(prior) == variable.size:
        return None
    sets = []
    for block in bound.blocks:
        parts = list(walk(*block.statement.inputs))
        reads = [part for part in parts if isinstance(part, Ref) and part.name == prior.name]
        sorts = [p.args[0] for p in parts if isinstance(p, Call) and p.function == "sort"]
        if any(reads.count(read) != sorts.count(read) for read in reads):
            return None
        sets += [block.scope.locate(read) for read in reads]
    if len({read.shape for read in sets}) != 1 or any(read.picks for read in sets):
        return None
    cells = np.unique(np.vstack([read.cells.reshape(len(read.cells), -1) for read in sets]), axis=0)
    if cells.shape[1] < 2 or not np.array_equal(np.sort(cells, None), range(variable.size)):
        return None
    kinds = np.empty(variable.size, np.intp)
    kinds[prior.cells] = Table.of(prior, *statement.law.parts).settled().alike()[1]
    return None if np.ptp(kinds[cells], axis=1).any() else cells


def _shuffled(
    sets: dict[str, tuple[str, Array]], values: Values, draws: int, seed: tuple[int, ...]
) -> Values:
    @cache
    def shuffle(name: str) -> Array:
        ordered, cells = sets[name]
        rng, drawn = np.random.default_rng([*seed, list(sets).index(name)]), values(ordered).copy()
        drawn[:, cells] = rng.permuted(drawn[:, cells], axis=2)
        return drawn

    return lambda name: shuffle(name) if name in sets else values(name)
