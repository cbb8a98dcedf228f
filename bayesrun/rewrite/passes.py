"""The passes in order, and the way back from the model that ran to the one that was written."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from bayesrun.analysis.bound import Bound
from bayesrun.analysis.variables import Role
from bayesrun.numeric.completion import Completion, Values
from bayesrun.rewrite import likelihood
from bayesrun.rewrite.bounds import lower_bounds
from bayesrun.rewrite.censoring import lower_censoring
from bayesrun.rewrite.contract import Context, Pass, Rewrite
from bayesrun.rewrite.discrete.change_points import sum_out_change_point
from bayesrun.rewrite.discrete.summing import sum_out_discrete
from bayesrun.rewrite.discrete.thresholds import discretise_thresholds
from bayesrun.rewrite.indicators import lower_indicators
from bayesrun.rewrite.layers.centring import choose_centring
from bayesrun.rewrite.layers.conjugate import integrate_out_layers
from bayesrun.rewrite.layers.folding import fold_signs
from bayesrun.rewrite.layers.vague_gamma import tame_vague_gammas
from bayesrun.rewrite.prune import prune

# Each pass, and whether Stan needs it even to run a model as written.
PASSES: tuple[tuple[Pass, bool], ...] = (
    (fold_signs, False),
    (integrate_out_layers, False),
    (choose_centring, False),
    (tame_vague_gammas, False),
    (discretise_thresholds, False),
    (lower_censoring, True),
    (lower_indicators, True),
    (sum_out_change_point, True),
    (sum_out_discrete, True),
    (lower_bounds, True),
    *((run, False) for run in likelihood.PASSES),
)


@dataclass(frozen=True, eq=False)
class Rewritten:
    """`model` is what the engine runs."""

    model: Bound
    stages: tuple[Rewrite, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(stage.note for stage in self.stages)

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for stage in self.stages for key, value in stage.options.items()}

    def restore(self, sampled: Values, draws: int, seed: tuple[int, ...]) -> tuple[Values, bool]:
        """The original's free variables, computed on demand, and whether every pass is content."""
        values, adequate = sampled, True
        for number, stage in reversed(list(enumerate(self.stages, 1))):
            values = Completion(stage.model, values, draws, (*seed, number, 0))
            if stage.recover:
                values = stage.recover(values, draws, (*seed, number, 1))
            adequate = adequate and (stage.adequate is None or stage.adequate(values))
        return values, adequate


def rewrite(bound: Bound, context: Context, keep: Collection[str] = ()) -> Rewritten:
    """An optional pass never takes the last parameter, or one in `keep`, from the engine."""
    if context.backend == "jags" and not context.optimize:
        return Rewritten(bound)
    model, stages = prune(bound), []
    for run, needed_by_stan in PASSES:
        required = needed_by_stan and context.backend == "stan"
        if not (required or context.optimize) or (stage := run(model, context)) is None:
            continue
        free = set(stage.model.names_with(Role.FREE))
        lost = set(model.names_with(Role.FREE)) - free
        if required or (free and lost.isdisjoint(keep)):
            stages.append(stage)
            model = prune(stage.model)
            context = replace(context, invented=frozenset(model.variables.keys() - bound.variables))
    return Rewritten(model, tuple(stages))
