"""Marginalize right-censored Weibull and exponential times, for JAGS.

    t[i] ~ dweib(shape, rate)                 zero[i] ~ dpois(rate * c[i]^shape)
    over[i] ~ dinterval(t[i], c[i])     ->    t[i] ~ dweib(shape, rate) T(c[i], )   # drawn later

Imputed times would hold the parameters in place. A survival probability is that of a Poisson count
of zero whose mean is the cumulative hazard. Censored normals stay, to keep JAGS's steps conjugate.
"""

import numpy as np

from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.likelihood import as_statements, observing
from bayesrun.compiler.passes.lowering.censoring import lower_censoring
from bayesrun.compiler.passes.lowering.masses import tail_parts
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.passes.table import Table
from bayesrun.compiler.targets import Target
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Law
from bayesrun.language.spec.statements import Factor


def integrate_out_survival(bound: BoundModel, context: Context) -> Rewrite | None:
    try:
        lowered = lower_censoring(bound, Context(Target.NUMPY))
    except ModelError:
        return None
    if lowered is None:
        return None
    model, draft = lowered.model, Draft(lowered.model)
    old = {id(statement) for statement in bound.spec.statements}
    if any(id(block.statement) not in old for block in prune(model).blocks_with(Role.FREE)):
        return None  # some times are only bounded
    for statement in model.spec.statements:
        if isinstance(statement, Factor):
            tables = [_no_events(block, statement) for block in model.blocks_of(statement)]
            if None in tables:
                return None
            draft.swap(
                statement, *as_statements(draft, statement, [*filter(None, tables)], "censored")
            )
    times = sorted(set(bound.names_with(Role.FREE)) - set(model.names_with(Role.FREE)))
    note = f"Integrated out the censored values of {', '.join(times)}, to be drawn afterwards."
    return Rewrite(draft.bind(), note) if times else None


def _no_events(block: Block, factor: Factor) -> Table | None:
    match tail_parts(factor.value):
        case True, time, Law("dweib", (shape, rate)):
            table = Table.of(block, time, rate * time**shape)
        case True, time, Law("dexp", (rate,)):
            table = Table.of(block, time, rate * time)
        case _:
            return None
    time, hazard = table.exprs
    if not table.is_settled(time) or (table.values(time) < 0).any():
        return None
    table, zero = table.with_column("events", np.zeros(1))
    return observing(table, zero, "dpois", hazard)
