"""The binder's result: a model's data as plain arrays, with the labels of their axes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bayesrun.arrays import Array

type Label = str | int | float


@dataclass(frozen=True)
class Axis:
    """One axis of a variable. Axes that run over the same things have the same name."""

    name: str
    labels: tuple[Label, ...] | None = None


@dataclass(frozen=True)
class Dataset:
    """The entries that a spec uses, under the spec's names, with inferred sizes added.

    `values` are float arrays in which NaN means missing. `levels` has the labels behind the
    codes 1, 2, ... of each coded column. `axes` names the axes of any variable of the model,
    given or not, as far as they are known. `unused` names the entries that the model ignores.
    """

    values: Mapping[str, Array]
    levels: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)
    axes: Mapping[str, tuple[Axis, ...]] = field(default_factory=dict)
    inferred: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
