"""Data augmentation for multivariate normal and t rows that are partly missing.

Neither engine can observe part of a node. So each missing cell becomes an unknown with a flat
prior, and the row's density is that of a zero vector, which keeps JAGS's conjugate samplers:

    y[i, ] ~ dmnorm(mu, P)    ->    y[i, j] ~ dflat()    for each missing cell
                                    y_zero[i, ] ~ dmnorm(mu - y[i, ], P)
"""

from dataclasses import replace

import numpy as np

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import flat_prior
from bayesrun.language.spec.statements import Stochastic


def augment_partial_rows(bound: BoundModel, context: Context) -> Rewrite | None:
    if not (names := list(dict.fromkeys(block.name for block in bound.blocks if block.partial))):
        return None
    draft = Draft(bound)
    for statement in bound.spec.statements:
        blocks = bound.blocks_of(statement)
        if not (missing := [b.cells for b in blocks if b.partial and b.role != Role.OBSERVED]):
            continue
        assert isinstance(statement, Stochastic)
        name, partial, whole_rows = statement.target.name, statement, []
        if whole := [block.scope for block in blocks if not block.partial]:
            rows = [b.scope for b in blocks if b.partial and b.role == Role.OBSERVED]
            partial = draft.restricted(statement, rows, f"{name}_partial")
            whole_rows = [draft.restricted(statement, whole, f"{name}_whole")]
        zeros = draft.add_data(f"{name}_zero", np.zeros(bound.variables[name].shape))
        mean, *others = partial.law.args
        law = replace(partial.law, args=(mean - partial.target, *others))
        density = replace(partial, target=replace(partial.target, name=zeros), law=law)
        draft.swap(statement, *whole_rows, flat_prior(draft, statement, missing), density)
    return Rewrite(draft.bind(), f"Sampled the missing parts of rows of {', '.join(names)}.")
