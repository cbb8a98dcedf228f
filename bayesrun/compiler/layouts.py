"""How results show each variable: which cells, along which axes, and within what range."""

from collections.abc import Mapping

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.terms import Fixed
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role
from bayesrun.inputs.dataset import Axis
from bayesrun.language.spec.expressions import Ref
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.results.layout import Layout, plain_axes


def lay_out(bound: BoundModel, axes: Mapping[str, tuple[Axis, ...]]) -> dict[str, Layout]:
    """The layout of each variable, with those of `axes` that fit its shape."""
    values, smooth, layouts = ValueRanges(bound), _vary_smoothly(bound), {}
    laws: dict[str, list[bool]] = {}
    for block in bound.blocks:
        if block.law:
            laws.setdefault(block.name, []).append(block.law.distribution.discrete)
    for name, variable in bound.variables.items():
        shown = variable.role != Role.UNDEFINED
        if name in bound.data:
            shown &= np.isnan(bound.data[name]).ravel()
        constant = variable.known | _structural_constants(bound, name)
        own = axes.get(name, ())
        fits = len(own) == len(variable.shape) and all(
            axis.labels is None or len(axis.labels) == extent
            for axis, extent in zip(own, variable.shape, strict=True)
        )
        lower, upper = values.range(Ref(name))
        layouts[name] = Layout(
            name,
            shown.reshape(variable.shape),
            constant.reshape(variable.shape),
            own if fits else plain_axes(name, len(variable.shape)),
            discrete=_is_discrete(name, values, laws, smooth),
            lower=lower,
            upper=upper,
            internal=name in bound.spec.internal,
        )
    return layouts


def _is_discrete(
    name: str, values: ValueRanges, laws: Mapping[str, list[bool]], smooth: set[str]
) -> bool:
    """Whether a variable is discrete. One with a continuous law is not, whatever its data."""
    if not all(laws.get(name, ())):
        return False
    computed = bool(values.bound.variables[name].has(Role.DERIVED).any())
    return values.is_whole(Ref(name)) or (computed and name not in smooth)


def _vary_smoothly(bound: BoundModel) -> set[str]:
    """The variables that are, or are computed from, a continuous random one."""
    smooth = {
        block.name
        for block in bound.blocks_with(Role.FREE, Role.FORWARD)
        if block.law and not block.law.distribution.discrete
    }
    return NameGraph(b.statement for b in bound.blocks_with(Role.DERIVED)).downstream(smooth)


def _structural_constants(bound: BoundModel, name: str) -> Array:
    """Random cells with only one possible value, such as the islands of an intrinsic CAR."""
    constant = np.zeros(bound.variables[name].size, bool)
    for block in bound.blocks_with(Role.FREE, Role.FORWARD):
        if block.name == name and block.law and (find := block.law.distribution.constant_cells):
            args = (a.value if isinstance(a, Fixed) else np.ones(a.shape) for a in block.law.args)
            constant[block.cells] = find(*args)
    return constant
