"""The passes in order, and the way back from the model that ran to the one that was written."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import Completion, Values
from bayesrun.compiler.passes.contract import Context, Pass, Rewrite
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.targets import ENGINES, Target

JAGS, STAN = Target.JAGS, Target.STAN


class Step(NamedTuple):
    """A pass and the targets that it is for. A `required` one runs with `optimize=False` too.

    It is named as `module:function`, so that a fit imports only the passes that it may need. One
    with `laws` is only for models that have one of those distributions.
    """

    name: str
    targets: tuple[Target, ...] = ENGINES
    required: bool = False
    laws: tuple[str, ...] = ()

    def is_for(self, model: BoundModel, context: Context) -> bool:
        present = (block.law.distribution.name for block in model.blocks if block.law)
        wanted = context.target in self.targets and (self.required or context.optimize)
        return wanted and (not self.laws or any(name in self.laws for name in present))

    @property
    def run(self) -> Pass:
        return resolve_name(f"{__package__}.{self.name}")


PASSES = (
    Step("lowering.partial_rows:augment_partial_rows", required=True),
    Step("lowering.distributions:lower_distributions", required=True),
    Step("lowering.truncation:drop_infinite_bounds", (STAN,), required=True),
    Step("reparameterize.folding:fold_signs"),
    Step("reparameterize.sorting:order_sorted_priors"),
    Step("marginalize.thinning:thin_counts", laws=("dbin",)),
    Step("gaussian.processes:rewrite_large_processes", (STAN,)),
    Step("gaussian.integrate:integrate_gaussians", (STAN,)),
    Step("marginalize.conjugate:integrate_out_layers"),
    Step("marginalize.quadrature:integrate_out_effects", (STAN,)),
    Step("gaussian.non_centre:non_centre_weak_effects", (JAGS,), laws=("dnorm",)),
    Step("reparameterize.vague_gamma:tame_vague_gammas"),
    Step("marginalize.discrete.thresholds:discretise_thresholds", (STAN,)),
    Step("lowering.censoring:lower_censoring", (STAN,), required=True),
    Step("lowering.censoring:lower_indicators", (STAN,), required=True),
    Step("gaussian.whiten:whiten_before_sums", (STAN,)),
    Step("marginalize.discrete.change_points:sum_out_change_point", (STAN,), required=True),
    Step("marginalize.discrete.summing:sum_out_discrete", (STAN,), required=True),
    Step("lowering.bounds:lower_bounds", (STAN,), required=True),
    Step("reduce.survival:integrate_out_survival", (JAGS,), laws=("dweib", "dexp")),
    Step("reduce.m_arrays:reduce_m_arrays", laws=("dmulti",)),
    Step("reduce.least_squares:reduce_normal_rows"),
    Step("reduce.merging:merge_rows"),
    Step("canonical:canonicalize", (STAN,)),
    Step("gaussian.whiten:whiten_gaussians", (STAN,)),
    Step("reparameterize.rotation:rotate_coefficients"),
    Step("reduce.sparse_products:drop_zero_weights", (JAGS,)),
    Step("reparameterize.units:choose_units", required=True),
    Step("lowering.truncation:round_count_bounds", (JAGS,), required=True),
    Step("lowering.tiny_constants:separate_tiny_constants", (JAGS,), required=True),
)


@dataclass(frozen=True, eq=False)
class Rewritten:
    """`model` is what the engine runs."""

    model: BoundModel
    stages: tuple[Rewrite, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(stage.note for stage in self.stages if stage.note)

    def restore(self, sampled: Values, draws: int, seed: tuple[int, ...]) -> tuple[Values, bool]:
        """The original's free variables, computed on demand, and whether every pass is content."""
        values, adequate = sampled, True
        for number, stage in reversed(list(enumerate(self.stages, 1))):
            values = Completion(stage.model, values, draws, (*seed, number, 0))
            if stage.recover:
                values = stage.recover(values, draws, (*seed, number, 1))
            adequate = adequate and (stage.adequate is None or stage.adequate(values))
        return values, adequate


@np.errstate(all="ignore")
def rewrite(bound: BoundModel, context: Context, keep: Collection[str] = ()) -> Rewritten:
    """Run the target's passes, each on a pruned model.

    An optional pass never takes the last parameter, or one in `keep`, from the engine. JAGS with
    `optimize=False` gets the model unpruned, so that it is a referee for the pruning too.
    """
    as_written = context.target == JAGS and not context.optimize
    tidy = (lambda model: model) if as_written else prune
    model, stages = tidy(bound), []
    for step in PASSES:
        if not step.is_for(model, context) or (stage := step.run(model, context)) is None:
            continue
        free = set(stage.model.names_with(Role.FREE))
        lost = set(model.names_with(Role.FREE)) - free
        if step.required or (free and lost.isdisjoint(keep)):
            stages.append(stage)
            model = tidy(stage.model)
            context = replace(context, invented=frozenset(model.variables.keys() - bound.variables))
    return Rewritten(model, tuple(stages))
