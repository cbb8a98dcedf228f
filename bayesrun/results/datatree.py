"""Draws as the tree of labelled arrays that ArviZ works on."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.inputs.dataset import Axis, Label
from bayesrun.results.layout import axis_labels, unused_name

if TYPE_CHECKING:
    from xarray import DataTree

SAMPLE_DIMS = ("chain", "draw")


class Labelled(NamedTuple):
    """Draws `(chain, draw, *axes)`, or data `(*axes)`."""

    values: Array
    axes: tuple[Axis, ...] = ()


type Groups = dict[str, Mapping[str, Labelled]]


def build_tree(groups: Groups) -> "DataTree":
    """The groups as a `DataTree`. Chains and draws count from 0, and unlabelled axes from 1.

    xarray takes a variable named like a dimension for that dimension's labels, and the variable is
    lost. So the dimension gets a suffix, and so does a variable called `chain` or `draw`.
    """
    import xarray

    variables = {name for group in groups.values() for name in group}
    renamed = {name: unused_name(name, {*variables, name}) for name in SAMPLE_DIMS}
    dimensions = _Dimensions({*variables, *SAMPLE_DIMS, *renamed.values()})
    datasets = {}
    for title, group in groups.items():
        arrays = {}
        for name, (values, axes) in group.items():
            leading = values.ndim - len(axes)
            coords = {SAMPLE_DIMS[i]: np.arange(values.shape[i]) for i in range(leading)}
            coords |= dimensions.coordinates(axes, values.shape[leading:])
            arrays[renamed.get(name, name)] = xarray.DataArray(values.copy(), coords, list(coords))
        if arrays:
            attrs = {"inference_library": "bayesrun"}
            datasets[title] = xarray.Dataset(arrays, attrs=attrs)
    return xarray.DataTree.from_dict(datasets)


class _Dimensions:
    """Gives one name to axes that agree in name and labels, and different names to the rest."""

    def __init__(self, reserved: set[str]) -> None:
        self._reserved = reserved
        self._labels: dict[str, Sequence[Label]] = {}

    def coordinates(self, axes: Sequence[Axis], shape: Sequence[int]) -> dict[str, Array]:
        coords: dict[str, Array] = {}
        for axis, size in zip(axes, shape, strict=True):
            labels = axis_labels(axis, size)
            others = {name for name, known in self._labels.items() if known != labels}
            wanted = axis.name.replace("/", "_")  # a slash is a path in a tree
            wanted += "_dim" if wanted in self._reserved else ""
            name = unused_name(wanted, {*self._reserved, *others, *coords})
            self._labels[name] = labels
            coords[name] = np.array(labels)
        return coords
