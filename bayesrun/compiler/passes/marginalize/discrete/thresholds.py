"""Discretize a uniform parameter that is only compared with data, such as a change point.

    at ~ dunif(0, 10)                        k ~ dcat(widths);  at ~ dunif on interval k
    y[i] ~ dnorm(step(x[i] - at), 1)   ->    y[i] ~ dnorm(step(x[i] - middle[k]), 1)

The density is a staircase in it, which Stan's gradients cannot see. Only the step that it lies on
matters, so that becomes a discrete unknown, and its place on the step is drawn afterwards.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.marginalize.discrete.summing import sum_out_discrete
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.passes.reach import priors
from bayesrun.compiler.passes.table import Table
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Call, Expr, Law, Ref, children, ref, substitute
from bayesrun.language.spec.statements import Stochastic


def discretise_thresholds(bound: BoundModel, context: Context) -> Rewrite | None:
    for prior in priors(bound, "dunif"):
        if prior.target.indices or prior.loops or (edges := _edges(bound, prior)) is None:
            continue
        model, name = _on_steps(bound, prior, edges), prior.target.name
        try:
            sum_out_discrete(prune(model), context)
        except ModelError:
            continue
        return Rewrite(model, f"Cut {name} into {len(edges) - 1:,} intervals, on which it is flat.")
    return None


def _edges(bound: BoundModel, prior: Stochastic) -> Array | None:
    own = Table.of(bound.blocks_of(prior)[0], *prior.law.args)
    if not all(map(own.is_settled, own.exprs)):
        return None
    lower, upper = (own.values(end).item() for end in own.exprs)
    cuts = [np.array([lower, upper])]
    for block in bound.blocks:
        for other in _compared(prior.target, *block.statement.inputs):
            if other is None or not (table := Table.of(block, other)).is_settled(*table.exprs):
                return None
            cuts.append(table.values(*table.exprs).ravel())
    return np.unique(np.concatenate(cuts).clip(lower, upper))


def _compared(subject: Ref, *exprs: Expr) -> Iterator[Expr | None]:
    """What the subject is compared with, and None for any other mention of it."""
    for expr in exprs:
        match expr:
            case Call("step", (Call("-", pair),)) | Call("<" | "<=" | ">" | ">=", pair) if (
                subject in pair
            ):
                yield pair[pair[0] == subject]
            case Ref(subject.name):
                yield None
            case _:
                yield from _compared(subject, *children(expr))


def _on_steps(bound: BoundModel, prior: Stochastic, edges: Array) -> BoundModel:
    draft, name = Draft(bound), prior.target.name
    step, widths = Ref(draft.fresh(f"{name}_interval")), np.diff(edges)
    at = draft.add_data(f"{name}_edges", edges)
    middle = ref(draft.add_data(f"{name}_middle", edges[:-1] + widths / 2), step)
    chances = Law("dcat", (Ref(draft.add_data(f"{name}_widths", widths)),))
    draft.swap(prior, replace(prior, target=step, law=chances))
    draft.statements = [s.map(lambda e: substitute(e, {name: middle})) for s in draft.statements]
    draft.statements.append(replace(prior, law=Law("dunif", (ref(at, step), ref(at, step + 1)))))
    return draft.bind()
