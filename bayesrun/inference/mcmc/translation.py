"""The plan for a spec: rewrite it, render it, and read the engine's output back."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import downstream
from bayesrun.compiler.analysis.terms import Apply, Fixed, Read, Term
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen import Rendered, render
from bayesrun.compiler.given_values import read_values
from bayesrun.compiler.numeric.completion import Values, spread
from bayesrun.compiler.numeric.evaluate import needed_states
from bayesrun.compiler.numeric.scales import function_name
from bayesrun.compiler.numeric.start import Start, starting_values
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.pipeline import Rewritten, rewrite
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.passes.reach import jags_can_follow_spread, priors
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import Target
from bayesrun.engines.job import Chains
from bayesrun.errors import ModelError
from bayesrun.inference.mcmc.costs import costs_of
from bayesrun.inference.mcmc.modes import Modes
from bayesrun.inference.mcmc.plan import Reading
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.mcmc.tuning import engine_defaults
from bayesrun.results.layout import Layout
from bayesrun.results.record import Point, Segment

_MANY_CELLS = 100
_LOOKED_AT = 100  # draws
_WEAK = 0.6  # the share of its prior's variance that the data leave to an effect
_MOST_REMEMBERED = 100_000  # cells of a model
_recent: deque[tuple[object, tuple[Rewritten, Rendered]]] = deque(maxlen=2)


class Translation:
    """A `Plan` whose program is made from the rewritten `model`."""

    def __init__(
        self,
        problem: Problem,
        backend: str,
        settings: Settings,
        widening: int = 0,
        weak: frozenset[str] = frozenset(),
    ) -> None:
        self.problem, self.backend, self.weak = problem, Target(backend), weak
        chosen = [_flat_inits(problem, inits) for inits in settings.inits_per_chain()]
        names = {name for inits in chosen for name in inits}
        context = Context(self.backend, settings.optimize, widening, weak=weak)
        self.rewritten, self._rendered = _compiled(problem.bound, context, frozenset(names))
        self.model = self.rewritten.model
        self.rewrites = self.rewritten.notes
        self._free = _free_cells(self.model)
        self._chosen = [{n: v for n, v in inits.items() if n in self._free} for inits in chosen]
        self.notes = tuple(
            f"The inits for {name} were not used, as {self.backend.label} does not sample it."
            for name in sorted(names.difference(self._free))
        )
        self.program = self._rendered.program
        self.costs = costs_of(self.model, self.program, self.backend)
        self.options: Mapping[str, Any]
        self.warmup, self.options = engine_defaults(
            self.model, self.backend, settings.optimize, self.costs.step
        )
        self._modes = Modes(problem, self.rewritten, names)
        self._parameters = _free_cells(problem.bound)
        self.cells = max(_count(self._free), _count(self._parameters))

    def starts(self, seed: tuple[int, ...], near: Segment | None = None) -> Sequence[Point]:
        chosen = self._chosen
        if near:
            shared = self._free.keys() & self._parameters.keys()
            last = {name: near.parameters(name)[near.draws - 1 :: near.draws] for name in shared}
            chosen = self._points(last)
        redraw = self._modes.discrete.redraw
        return starting_values(self.model, chosen, seed, self.problem.bound, redraw)

    def inits(self, start: Point) -> Mapping[str, Array]:
        return self._rendered.inits(start)

    def last_points(self, chains: Chains) -> Sequence[Point]:
        last = self._sampled({name: values[:, -1:] for name, values in chains.values.items()})
        return self._points(last)

    def _sampled(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """The engine's output as (chains * draws, cells) for each variable."""
        flat = {n: v.reshape(-1, v.shape[2]) for n, v in self._rendered.read(outputs).items()}
        return {name: spread(name, values, self._free[name]) for name, values in flat.items()}

    def _points(self, values: Mapping[str, Array]) -> list[Start]:
        """From (chain, cells) for each variable."""
        return [
            {name: np.where(self._free[name], own[chain], np.nan) for name, own in values.items()}
            for chain in range(len(self._chosen))
        ]

    def read(self, chains: Chains, draws: int, seed: tuple[int, ...]) -> Reading:
        count = len(self._chosen)
        flat = self._sampled(chains.values) if self._free else {}
        seed = (*seed, int(self.backend == Target.STAN))  # two engines must give independent draws
        review, mirrors = self._modes.review(flat, count, seed), self._modes.mirrors
        parameters, adequate = self.rewritten.restore(
            review.values.__getitem__, count * draws, seed
        )
        parameters = mirrors.drawn(parameters, seed)
        names, layouts = tuple(self._parameters), self.problem.layouts
        segment = Segment(count, draws, names, parameters, layouts, self._judged, chains.stats)
        notes = (*review.notes, *mirrors.notes)
        return Reading(
            segment,
            adequate,
            notes,
            review.warnings,
            review.restart,
            review.reason,
            review.together,
        )

    def identified(self, segment: Segment) -> Values:
        in_one_labelling = self._modes.mirrors.folded(segment.parameters)

        def values(name: str) -> Array:
            own = in_one_labelling(name)
            if name in self._only_sorted:
                own, cells = own.copy(), self._only_sorted[name]
                own[:, cells] = np.sort(own[:, cells])
            return own

        return values

    def weak_effects(self, segment: Segment) -> frozenset[str]:
        """Found by how much of its prior's variance is left to each standardised effect."""
        bound = prune(self.problem.bound)  # without the effects of years that are only forecast
        layers = [
            block
            for block in (bound.blocks_of(prior)[0] for prior in priors(bound, "dnorm"))
            if block.name in self._free and len(block) > 1 and not isinstance(block.terms[1], Fixed)
            if jags_can_follow_spread(bound, block)
            and not downstream(bound, [block]).readers([block])  # as in a time series
        ]
        if not layers or self.backend.uses_gradients:  # Stan's effects are whitened already
            return frozenset()
        rows = np.linspace(0, segment.chains * segment.draws - 1, _LOOKED_AT).astype(int)
        scores: dict[Block, list[Array]] = {block: [] for block in layers}
        with np.errstate(all="ignore"):
            for state in needed_states(
                bound, {n: segment.parameters(n)[rows] for n in segment.names}
            ):
                for block in layers:
                    mean, precision = (term.evaluate(state) for term in block.terms[:2])
                    scores[block].append(
                        (state[block.name][:, block.cells] - mean) * precision**0.5
                    )
        strong = {b.name for b, own in scores.items() if not np.vstack(own).var(0).mean() > _WEAK}
        return frozenset(block.name for block in layers) - strong

    @cached_property
    def _only_sorted(self) -> dict[str, Array]:
        return _only_sorted(self.problem.bound)

    @cached_property
    def _judged(self) -> dict[str, Layout]:
        """The user's parameters, but for discrete or many ones that are drawn afterwards.

        Those are exact given the rest, so they have mixed if the rest has.
        """
        models = [self.problem.bound, *(stage.model for stage in self.rewritten.stages)]
        exact: set[str] = set()
        for after, before in pairwise(set(m.names_with(Role.FREE)) for m in reversed(models)):
            if after - before <= exact:  # nothing that the engine samples took their place
                exact |= before - after
        judged = {}
        for name, free in self._parameters.items() if self._free else ():
            layout = self.problem.layouts[name]
            most = _MANY_CELLS + (0 if name in exact else _count(self._free))
            if name in self._free or not (layout.discrete or free.sum() > most):
                judged[name] = replace(layout, shown=free.reshape(layout.shape))
        return judged


def _compiled(
    bound: BoundModel, context: Context, keep: frozenset[str]
) -> tuple[Rewritten, Rendered]:
    """The rewritten model and its program. The last few are kept, for another seed or `extend`."""
    key = None
    if sum(variable.size for variable in bound.variables.values()) <= _MOST_REMEMBERED:
        data = tuple((name, own.shape, own.tobytes()) for name, own in bound.data.items())
        key = bound.spec, tuple(each.place for each in bound.spec.statements), data, context, keep
    if not (found := dict(_recent).get(key)):
        rewritten = rewrite(bound, context, keep)
        found = rewritten, render(rewritten.model, context.target)
        _recent.extend([(key, found)] if key else [])
    return found


def _free_cells(model: BoundModel) -> dict[str, Array]:
    return {name: model.variables[name].has(Role.FREE) for name in model.names_with(Role.FREE)}


def _count(masks: Mapping[str, Array]) -> int:
    return sum(int(mask.sum()) for mask in masks.values())


def _only_sorted(bound: BoundModel) -> dict[str, Array]:
    """The variables that the model reads only through `sort()`, with each sorted group's cells.

    Nothing depends on their order, so chains that differ in it alone agree.
    """
    groups: dict[str, list[Array]] = {}
    unsorted: set[str] = set()
    pending: list[Term] = [term for block in bound.blocks for term in block.terms]
    while pending:
        match term := pending.pop():
            case Apply(_, (Read(name, cells, ()),)) if function_name(term) == "sort":
                groups.setdefault(name, []).append(cells)
            case Apply(_, args):
                pending += args
            case _:
                unsorted.update(name for name, _ in term.reads())
    alike = (n for n, own in groups.items() if len({cells.shape[1:] for cells in own}) == 1)
    rows = {n: np.unique(np.concatenate(groups[n]), axis=0) for n in alike if n not in unsorted}
    return {name: cells for name, cells in rows.items() if np.unique(cells).size == cells.size}


def _flat_inits(problem: Problem, inits: Mapping[str, Any]) -> Start:
    random, computed = read_values(problem, inits, "inits")
    if computed:
        raise ModelError(
            f"inits names {next(iter(computed))}, which the model computes.\n"
            "Give values only for unknowns with a ~."
        )
    return {name: v for name, v in random.items() if name in problem.bound.names_with(Role.FREE)}
