"""Marginalize discrete unknowns, by variable elimination, and draw them exactly afterwards.

    z[i] ~ dbern(psi)
    y[i] ~ dbin(z[i] * p, J)    ->    target += log(psi * dbin(y[i], p, J) + (1 - psi) * !y[i])

The sum is planned once from the data, and travels to Stan as data too. The stages are `unknowns`
(their values), `cases` (each row for each value), `potentials` (cases added up by the unknowns
that they read), `elimination` (the sums, as a `circuit`) and `recovery` (the draws).
"""

from dataclasses import replace

import numpy as np

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.completion import Completion, Values
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.marginalize.discrete.cases import install_vector
from bayesrun.compiler.passes.marginalize.discrete.circuit import IMPOSSIBLE
from bayesrun.compiler.passes.marginalize.discrete.elimination import SumPlan
from bayesrun.compiler.passes.marginalize.discrete.groups import (
    Group,
    find_groups,
    is_discrete_unknown,
    take_out,
)
from bayesrun.compiler.passes.marginalize.discrete.mixtures import mixture_sum
from bayesrun.compiler.passes.marginalize.discrete.planning import Summation
from bayesrun.compiler.passes.marginalize.discrete.polynomial import FLOOR
from bayesrun.compiler.passes.marginalize.discrete.recovery import Conditional, with_unknowns
from bayesrun.compiler.passes.marginalize.discrete.totals import (
    with_running_totals,
    with_single_counts,
    with_sums_as_unknowns,
)
from bayesrun.compiler.passes.marginalize.discrete.unknowns import (
    MOST_OPERATIONS,
    Unknowns,
    dependent_cells,
    refusal,
)
from bayesrun.errors import DataError
from bayesrun.language.spec.expressions import Expr, Number, Ref, call
from bayesrun.language.spec.statements import Deterministic, Factor

_MOST_BLIND_DOUBLINGS = 7  # of a window that holds no possible value


def sum_out_discrete(bound: BoundModel, context: Context) -> Rewrite | None:
    if not any(map(is_discrete_unknown, bound.blocks)):
        return None
    names = list(dict.fromkeys(b.name for b in bound.blocks if is_discrete_unknown(b)))
    bound = with_running_totals(with_sums_as_unknowns(with_single_counts(bound)))
    blocks = list(filter(is_discrete_unknown, bound.blocks))
    draft, dependent = Draft(bound), dependent_cells(bound, blocks)
    take_out(draft, dependent)
    sums = [_sum_group(draft, group, context) for group in find_groups(bound, dependent)]
    posteriors, model = list(map(Conditional, sums)), draft.bind()

    def recover(values: Values, draws: int, seed: tuple[int, ...]) -> Values:
        drawn = with_unknowns(posteriors, values, draws, seed)
        completed, derived = Completion(bound, drawn, draws, seed), bound.names_with(Role.DERIVED)
        return lambda name: completed(name) if name in derived else drawn(name)

    return Rewrite(
        model,
        _note([name for name in names if name not in context.invented], sums, model),
        recover,
        adequate=lambda values: all(each.stays_inside_windows(values) for each in posteriors),
    )


def _sum_group(draft: Draft, group: Group, context: Context) -> Summation:
    first = group.unknowns[0]
    summation = Summation(draft.bound, group.unknowns, group.densities, optimize=context.optimize)
    if summation.unknowns.windowed.any():
        # Widening counts from the first window that holds a possible value.
        while summation.wider < _MOST_BLIND_DOUBLINGS and IMPOSSIBLE in summation.plan.roots:
            summation = replace(summation, wider=summation.wider + 1)
        if context.widening:
            summation = replace(summation, wider=summation.wider + context.widening)
    unknowns = summation.unknowns
    shortcut = mixture_sum(draft, unknowns, summation.potentials) if context.optimize else None
    if not (total := shortcut or _planned_sum(draft, summation.plan, unknowns)):
        problem = f"The data are impossible under this model, whatever values {first.name} takes."
        cure = f"Check the observations that depend on {first.name}, and any probability of 0 or 1."
        raise DataError(first.statement.place.explain(problem, cure))
    # Within the sum a large negative number stood for the log of 0.
    summed, place = Ref(draft.fresh(f"{first.name}_summed")), first.statement.place
    exact = call("ifelse", call("<", summed, FLOOR / 1e20), Number(-np.inf), summed)
    draft.statements += [Deterministic(summed, total, place=place), Factor(exact, place=place)]
    return summation


def _planned_sum(draft: Draft, plan: SumPlan, unknowns: Unknowns) -> Expr | None:
    """The sum as an expression, with the plan as data. None if no combination is possible."""
    name, place = unknowns.blocks[0].name, unknowns.blocks[0].statement.place
    if IMPOSSIBLE in plan.roots:
        return None
    if not plan.terms:
        return Ref(draft.add_data(f"{name}_total", plan.total(State({}))[0]))
    if (operations := plan.circuit.operations) > MOST_OPERATIONS:
        reason = f"each step of the sampler would take {operations:,} operations"
        raise refusal(place, name, f"{reason}, and the limit is {MOST_OPERATIONS:,}")
    terms = install_vector(draft, plan.terms, f"{name}_terms")
    encoded = plan.circuit.encoded(plan.roots).items()
    data = [Ref(draft.add_data(f"{name}_{hint}", values)) for hint, values in encoded]
    return call("sum_out", terms, *data)


def _note(names: list[str], sums: list[Summation], model: BoundModel) -> str:
    groups = [summation.unknowns for summation in sums]
    edges = [(each.least + each.size - 1)[each.windowed] for each in groups]
    edge = np.concatenate(edges).max(initial=0)
    listed = ", ".join(names) + (f" (counts up to {edge:,.0f})" if edge else "")
    if not model.names_with(Role.FREE):
        over = f"Summed over {listed}. " if names else ""
        return f"{over}No parameter is left for Stan, so the draws are exact."
    return f"Summed out {listed}, to be drawn exactly afterwards." if names else ""
