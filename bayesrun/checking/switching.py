"""The components of a mixture can swap labels, and chains seldom visit every labelling."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy.special import logsumexp

from bayesrun.analysis.bound import Bound
from bayesrun.analysis.formulas import Formulas
from bayesrun.analysis.terms import direct_reads
from bayesrun.analysis.variables import Role
from bayesrun.arrays import Array
from bayesrun.errors import ModelError
from bayesrun.numeric.evaluate import log_density
from bayesrun.problem.problem import Problem
from bayesrun.results.layout import Layout
from bayesrun.rewrite.discrete.groups import is_discrete_unknown
from bayesrun.spec.expressions import Ref

_TRIED_DRAWS = 40
_MOST_SUMMED = 4  # components, if their priors differ
_NEGLIGIBLE = -8.0  # in log density


@dataclass(frozen=True, eq=False)
class Labelling:
    """`axes` are those of each variable that run over the components.

    Between two components, a swap also turns the weight called `flipped` into its complement. The
    evidence is the integral, over the draws in which `key` rises, of the sum over all labellings.
    """

    model: Bound
    count: int
    axes: Mapping[str, list[int]]
    flipped: str = ""
    key: str = ""
    alike: bool = False

    def relabelled(self, values: Mapping[str, Array], order: Array) -> dict[str, Array]:
        """`order` is (draws or 1, components)."""
        result = dict(values)
        for name, axes in self.axes.items():
            own = values[name].reshape(-1, *self.model.variables[name].shape)
            for axis in axes:
                others = [1 + other for other in range(own.ndim - 1) if other != axis]
                own = np.take_along_axis(own, np.expand_dims(order, others), 1 + axis)
            result[name] = own.reshape(len(own), -1)
        if self.flipped:
            weight = values[self.flipped]
            result[self.flipped] = np.where(order[:, :1] == 1, 1 - weight, weight)
        return result

    def folded(self, values: Mapping[str, Array]) -> dict[str, Array]:
        return self.relabelled(values, np.argsort(self.keys(values), axis=1))

    def keys(self, values: Mapping[str, Array]) -> Array:
        """A number for each component, which follows it through any relabelling."""
        own = values[self.key].reshape(-1, *self.model.variables[self.key].shape)
        first, *rest = (1 + axis for axis in self.axes[self.key])
        for axis in rest[-1:]:
            own, first = np.diagonal(own, axis1=first, axis2=axis), -1
        return np.moveaxis(own, first, 1).reshape(len(own), self.count, -1)[..., 0]

    def log_density(self, values: Mapping[str, Array]) -> Array:
        if self.alike:
            total = log_density(self.model, values) + math.lgamma(self.count + 1)
        else:
            orders = np.array(list(permutations(range(self.count))))
            total = logsumexp([self.under(values, order) for order in orders], axis=0)
        return np.where((np.diff(self.keys(values)) >= 0).all(1), total, -np.inf)

    def under(self, values: Mapping[str, Array], order: Array) -> Array:
        return log_density(self.model, self.relabelled(values, order[None]))


def find_labelling(problem: Problem, model: Bound, values: Mapping[str, Array]) -> Labelling | None:
    """The way of swapping components that changes the density least, if it leaves enough of it."""
    chosen = _chosen_among(problem.bound)
    if not chosen and not any(map(is_discrete_unknown, problem.bound.blocks)):
        return None
    few = {name: own[:: max(1, len(own) // _TRIED_DRAWS)] for name, own in values.items()}
    base, best, closest = log_density(model, few), None, _NEGLIGIBLE
    for candidate in _candidates(model, problem.layouts):
        if candidate.count > 2 and chosen.isdisjoint(candidate.axes):
            continue
        plain = np.arange(candidate.count)
        swaps = (np.where(plain == a, a + 1, plain - (plain == a + 1)) for a in plain[:-1])
        changes = np.array([candidate.under(few, order) - base for order in swaps])
        alike = bool((np.abs(changes) < 1e-6).all())
        closeness = math.inf if alike else np.median(changes, axis=1).max()
        if closeness > closest:
            best, closest = replace(candidate, alike=alike), closeness
    if best is None:
        return None
    if not best.alike and best.count > _MOST_SUMMED:
        raise ModelError(
            f"The evidence cannot be estimated: the {best.count} components of "
            f"{', '.join(best.axes)} can swap labels, and their priors differ.\n"
            "Give them all the same prior, or put them in order."
        )
    return max((replace(best, key=name) for name in best.axes), key=lambda own: _apart(own, few))


def _chosen_among(bound: Bound) -> set[str]:
    """The variables behind whatever a random index, or `dnormmix`, chooses an element of."""
    names = {
        read.name
        for block in bound.blocks
        for term in block.terms
        for read in direct_reads(term)
        if read.picks or (block.law and block.law.distribution.name == "dnormmix")
    }
    return Formulas(bound.spec.statements).names(*map(Ref, names))


def _apart(labelling: Labelling, values: Mapping[str, Array]) -> float:
    """How clearly the key tells the components apart."""
    gaps = np.diff(np.sort(labelling.keys(values)))
    return float(np.nan_to_num(gaps.mean(0) / gaps.std(0)).min())


def _candidates(model: Bound, layouts: Mapping[str, Layout]) -> Iterator[Labelling]:
    """All axes of one length, and those of one name."""
    free = [
        name for name in model.names_with(Role.FREE) if model.variables[name].has(Role.FREE).all()
    ]
    groups: dict[tuple[int, str], dict[str, list[int]]] = {}
    for name in free:
        for at, (axis, size) in enumerate(
            zip(layouts[name].axes, layouts[name].shape, strict=True)
        ):
            for key in ((size, ""), (size, axis.name)) if 1 < size <= 20 else ():
                groups.setdefault(key, {}).setdefault(name, []).append(at)
    weights = [
        n for n in free if (layouts[n].shape, layouts[n].lower, layouts[n].upper) == ((), 0, 1)
    ]
    for (size, _), axes in groups.items():
        for flipped in ("", *(weights if size == 2 else ())):
            yield Labelling(model, size, axes, flipped)
