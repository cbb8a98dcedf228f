"""Lower Dirichlet vectors that Stan's `simplex` cannot hold: ragged ones, and those with zeros.

Each becomes a vector of independent gamma variables, divided by its sum:

    p[i, 1:k[i]] ~ ddirch(a[1:k[i]])   ->   w[i, j] ~ dgamma(a[j], 1)
                                            p[i, 1:k[i]] <- w[i, 1:k[i]] / sum(w[i, 1:k[i]])
"""

from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.evaluate import derive_needed
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import derived, each_cell
from bayesrun.compiler.passes.prune import prune
from bayesrun.language.spec.expressions import Law, Number, Ref, call
from bayesrun.language.spec.statements import Stochastic


def uneven_simplexes(bound: BoundModel) -> BoundModel:
    draft = Draft(bound)
    for statement in bound.spec.statements:
        blocks = [block for block in bound.blocks_of(statement) if block.role == Role.FREE]
        if blocks and isinstance(statement, Stochastic) and statement.law.name == "ddirch":
            zeros = np.concatenate([block.cells[_fixed_zeros(bound, block)] for block in blocks])
            if len(zeros) or len({block.cells.shape[1:] for block in blocks}) > 1:
                cells = np.concatenate([block.cells for block in blocks], axis=None)
                _as_gammas(draft, statement, np.setdiff1d(cells, zeros), zeros)
    return prune(draft.bind()) if draft.changed else bound


def _fixed_zeros(bound: BoundModel, block: Block) -> Array:
    """A mask of the concentrations that are 0 whatever the unknowns are."""
    assert block.law
    with np.errstate(all="ignore"):
        state = derive_needed(bound, State(bound.variables))
        return np.broadcast_to(block.law.args[0].evaluate(state)[0] == 0, block.cells.shape)


def _as_gammas(draft: Draft, statement: Stochastic, cells: Array, zeros: Array) -> None:
    target, place = statement.target, statement.place
    shape = draft.bound.variables[target.name].shape
    known = np.full(shape, np.nan)
    concentration = draft.add_data(f"{target.name}_concentration", known.copy())
    known.flat[zeros] = 0
    weight = draft.add_data(f"{target.name}_weight", known)
    loop, indices = each_cell(draft, target.name, cells)
    weights, gamma = replace(target, name=weight), (Ref(concentration, indices), Number(1))
    draft.swap(
        statement,
        derived(statement, replace(target, name=concentration), statement.law.args[0]),
        Stochastic(Ref(weight, indices), Law("dgamma", gamma), loops=(loop,), place=place),
        derived(statement, target, weights / call("sum", weights)),
    )
