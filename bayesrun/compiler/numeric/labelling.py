"""One way in which a posterior has mirror images, as when a mixture's components swap labels.

Chains seldom visit them all. So a fit gives each draw a labelling at random, and the evidence is
the integral, over the draws with their components put in order, of the density of all labellings.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel

type Density = Callable[[Mapping[str, Array]], Array]

_LABEL_KEYS = 8  # random sums over the members of each component


@dataclass(frozen=True, eq=False)
class Labelling:
    """A symmetry of `count` components, by what must swap with them.

    Attributes:
        axes: For each array, its axes that run over the components.
        families: Sets of variables with one for each component, such as `mu1, mu2`.
        mirrored: Variables that a swap of two takes from a total: w to 1 - w, or s to -s.
        only: For a mirrored variable, the cells that change, if not all do.
        labels: Variables whose values name components, with the value that names the first.
        key: The column of `keys` by which components are put in order.
        alike: Whether no swap changes the density.
    """

    model: BoundModel
    count: int
    axes: Mapping[str, list[int]] = field(default_factory=dict)
    families: tuple[tuple[str, ...], ...] = ()
    mirrored: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, float] = field(default_factory=dict)
    only: Mapping[str, Array] = field(default_factory=dict)
    key: int = 0
    alike: bool = False

    @property
    def names(self) -> list[str]:
        """Every variable that a swap changes."""
        in_families = (name for family in self.families for name in family)
        return [*self.axes, *in_families, *self.mirrored, *self.labels]

    def overlaps(self, other: "Labelling") -> bool:
        """Whether both move some cell."""
        shared = set(self.names).intersection(other.names)
        return any(np.any(self.only.get(n, True) & other.only.get(n, True)) for n in shared)

    def relabelled(self, values: Mapping[str, Array], order: Array) -> dict[str, Array]:
        """The values with their components in `order`, which is (draws or 1, components)."""
        result = dict(values)
        for name, axes in self.axes.items():
            own = self._shaped(values, name)
            for axis in axes:
                others = [1 + other for other in range(own.ndim - 1) if other != axis]
                own = np.take_along_axis(own, np.expand_dims(order, others), 1 + axis)
            result[name] = own.reshape(len(own), -1)
        for family in self.families:
            stacked = np.stack([values[name] for name in family])
            moved = np.take_along_axis(stacked, order.T[..., None], 0)
            result.update(zip(family, moved, strict=True))
        for name, total in self.mirrored.items():
            flips = (order[:, :1] == 1) & self.only.get(name, True)
            result[name] = np.where(flips, total - values[name], values[name])
        for name, first in self.labels.items():
            old = np.nan_to_num(values[name] - first).astype(int).clip(0, self.count - 1)
            new = np.take_along_axis(np.argsort(order, axis=1), old, 1) + first
            result[name] = np.where(np.isnan(values[name]), np.nan, new)
        return result

    def keys(self, values: Mapping[str, Array]) -> Array:
        """As (draws, components, keys): numbers that follow a component through any swap."""
        found = [np.stack([values[name] for name in family], 1) for family in self.families]
        for name, total in self.mirrored.items():
            own = values[name][:, self.only.get(name, slice(None))]
            found.append(np.stack([own, total - own], 1))
        for name, axes in self.axes.items():
            own, first = self._shaped(values, name), 1 + axes[0]
            for axis in axes[1:][-1:]:
                own, first = np.diagonal(own, axis1=first, axis2=1 + axis), -1
            found.append(np.moveaxis(own, first, 1).reshape(len(own), self.count, -1))
        for name, least in {} if found else self.labels.items():
            weights = np.random.default_rng(0).normal(size=(values[name].shape[1], _LABEL_KEYS))
            members = (values[name] == least + label for label in range(self.count))
            found.append(np.stack([own @ weights for own in members], 1))
        return np.concatenate(found, axis=2)

    def order(self, values: Mapping[str, Array]) -> Array:
        """For each draw, the order that brings it to one agreed labelling."""
        return np.argsort(self.keys(values)[..., self.key], axis=1)

    def folded(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Each draw with its components in the agreed order."""
        return self.relabelled(values, self.order(values))

    def shuffled(self, values: Mapping[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Each draw under a labelling picked at random."""
        plain = np.tile(np.arange(self.count), (len(values[self.names[0]]), 1))
        return self.relabelled(values, rng.permuted(plain, axis=1))

    def summed(self, density: Density, values: Mapping[str, Array]) -> Array:
        """The log density over all labellings where the keys are in order, and -inf elsewhere."""
        if self.alike:
            total = density(values) + math.lgamma(self.count + 1)
        else:
            orders = np.array(list(permutations(range(self.count))))[:, None]
            total = np.logaddexp.reduce([density(self.relabelled(values, o)) for o in orders])
        return np.where((np.diff(self.keys(values)[..., self.key]) >= 0).all(1), total, -np.inf)

    def swapped(self, values: Mapping[str, Array]) -> list[dict[str, Array]]:
        """The values with each component in turn swapped with the next."""
        plain = np.arange(self.count)
        orders = (np.where(plain == at, at + 1, plain - (plain == at + 1)) for at in plain[:-1])
        return [self.relabelled(values, order[None]) for order in orders]

    def _shaped(self, values: Mapping[str, Array], name: str) -> Array:
        return values[name].reshape(-1, *self.model.variables[name].shape)
