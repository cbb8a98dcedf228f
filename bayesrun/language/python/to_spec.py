"""Lower a class's nodes to plain statements, with a loop for each dimension.

y = Normal(a[group], sd=s)   ->   for (r in 1:n_row) { y[r] ~ dnorm(a[group[r]], pow(s, -2)) }
"""

from dataclasses import replace
from functools import partial

from bayesrun.errors import ModelError
from bayesrun.language import limits
from bayesrun.language.python import compounds
from bayesrun.language.python.declarations import ArrayNode, DataNode, Index, Observable, Random
from bayesrun.language.python.draw_layout import (
    CATEGORICAL_LAWS,
    DrawLayout,
    lay_out_draws,
    levels_of,
)
from bayesrun.language.python.members import Members
from bayesrun.language.python.nodes import Constant, Dim, Macro, Node, Over, Subscript
from bayesrun.language.python.operations import Operations
from bayesrun.language.python.source_lines import ClassLine
from bayesrun.language.python.spec_draft import SpecDraft
from bayesrun.language.python.views import (
    UNNAMED_LEVELS,
    WHOLE,
    Axes,
    DimAxis,
    View,
    axes_text,
    merged,
    require_within,
)
from bayesrun.language.spec.statements import Input, Spec
from bayesrun.language.vocabulary import Misuse

_LOCATION_SCALE = ("dnorm", "dt", "dlogis", "ddexp")
_COMPOUND_LAWS = {"lkj": compounds.write_lkj, "inverse gamma": compounds.write_inverse_gamma}


def lower(members: Members, name: str, source: str) -> Spec:
    """The spec of the model called `name`. The faults of all its nodes are raised together."""
    draft = SpecDraft(members)
    lowering = _Lowering(draft)
    faults = []
    for member_name, member in members.current.items():
        try:
            with lowering.working_on(member_name, member.place):
                if isinstance(member, Dim):
                    draft.dim_name(member)
                if isinstance(member, Node):
                    lowering.variable(member)
                    lowering.fill_arrays()
        except ModelError as error:
            faults.append(str(error))
        except RecursionError:
            faults.append(str(limits.too_deep(member.place)))
    if faults:
        raise ModelError("\n\n".join(dict.fromkeys(faults)))
    return draft.spec(name, source)


class _Lowering(Operations):
    """Writes each named node as a variable, the first time that it is read."""

    def __init__(self, draft: SpecDraft) -> None:
        super().__init__(draft)
        self._variables: dict[Node, View] = {}
        self._unfinished: set[Node] = set()
        self._unfilled: list[tuple[str, ArrayNode]] = []

    def variable(self, node: Node) -> View:
        name = self.draft.members.name_of(node)
        node = self.draft.members.current_node(node)
        if node not in self._variables:
            if node in self._unfinished:
                raise Misuse(
                    f"{name} is defined in terms of itself.",
                    "Names refer to the newest definitions. For a recursion, use an Array.",
                )
            name = name or self._invented_name(node)
            self._unfinished.add(node)
            try:
                with self.working_on(name, node.place):
                    self._variables[node] = self._define(name, node)
                    if isinstance(node, ArrayNode):
                        self._settle_levels(node, self._variables[node])
            finally:
                self._unfinished.remove(node)
        return self._variables[node]

    def data_block(self, subject: str) -> Operations:
        return _DataBlock(self, subject)

    def _invented_name(self, node: Node) -> str:
        takes_data = isinstance(node, DataNode) or getattr(node, "is_observed", False)
        if isinstance(node, Index) or (takes_data and not getattr(node, "column", None)):
            raise Misuse("A node that takes data needs a name.", "Give it a line in the class.")
        return self.draft.fresh(f"{self.draft.owner}_part")

    def _define(self, name: str, node: Node) -> View:
        """Writes the statements of the variable `name`, and gives the view that reads it."""
        draft = self.draft
        match node:
            case DataNode():
                levels = draft.dim_name(node) if isinstance(node, Index) else None
                column = node.column or name
                draft.inputs.append(Input(name, column, "index" if levels else "data", node.place))
                given = draft.variable(name, draft.axes(node.dims), levels)
                return compounds.Standardizer(draft, given).scores if node.standardize else given
            case ArrayNode():
                return self._array(name, node)
            case Random():
                return self._random(name, node)
        axes, levels = self._inheritance(node)
        if isinstance(node, Constant) and node.values.ndim:
            axes = draft.axes(node.dims) if node.dims else axes
            if len(axes) != node.values.ndim:
                raise Misuse(f"{name} runs over {axes_text(axes)}, which these numbers do not fit.")
            return replace(draft.constant(name, node.values, axes), levels=levels)
        view = self.computed(node)
        if draft.defines(name):  # a building block has written it under this name
            return view
        if view.levels is None:
            view = replace(view, levels=levels)
        if axes and not (isinstance(node, Over) and node.dims is not None):
            view = replace(view, axes=merged(axes, view.axes), last=view.last or axes[-1])
        return draft.store(name, view)

    def _inheritance(self, node: Node) -> tuple[Axes, str | None]:
        """The axes and the levels of the node that this one replaces."""
        old, earlier = self.draft.members.replaced.get(id(node), (None, None))
        if earlier is None or not isinstance(old, Node):
            return (), None
        trial = SpecDraft(earlier)
        try:
            view = _Lowering(trial).variable(old)
        except ModelError:  # A faulty node has no shape to hand on.
            return (), None
        names = {
            name: self.draft.dim_name(dim)
            for name, dim in trial.dims.items()
            if name in (view.levels, *(axis.dim for axis in view.axes))
        }
        axes = tuple(axis._replace(dim=names[axis.dim]) for axis in view.axes)
        return axes, view.levels and names[view.levels]

    def _random(self, name: str, node: Random) -> View:
        draft = self.draft
        flags = self._censoring_flags(node)
        if node.dims is None:
            tested = (flag.axes for flag in flags.values())
            law = lay_out_draws(self, node, None, merged(self._inheritance(node)[0], *tested))
        else:
            law = lay_out_draws(self, node, draft.axes(node.dims))
        _check_modifiers(node, law)
        self._check_cut_points(node)
        variable = draft.variable(name, law.axes, law.levels)
        variable.last = law.event[-1] if law.event else variable.last
        standardizer = compounds.Standardizer(draft, variable) if node.standardize else None
        if standardizer:
            law = replace(law, law=partial(standardizer.in_own_units, law.law))
        self._write_law(variable, node, law, {})
        if node.is_ordered:
            compounds.write_ordering(draft, name, variable)
        if node.censoring:
            self._censor(name, node, variable, flags)
        elif node.is_observed:
            hint = self._missing_subscript(name, node, law.axes)
            draft.inputs.append(Input(name, node.column or name, "observed", node.place, hint))
        return standardizer.scores if standardizer else variable

    def _missing_subscript(self, name: str, node: Random, axes: Axes) -> str:
        """The cure for `a` in place of `a[actor]`, if the outcome has the dimension of an Index."""
        for dim in (axis.dim for axis in axes if node.dims is None):
            index = self.draft.dims[dim]
            if isinstance(index, Macro):
                return f"{dim} is a basis. Give it weights w, .over({dim}), and write {dim} @ w."
            if isinstance(index, Index) and (origin := self.draft.origin(name, dim)) != name:
                rows = axes_text(self.draft.axes(index.dims))
                return (
                    f"{name} runs over {dim} because {origin} does. To pick the {dim} of each"
                    f" {rows}, write {origin}[{dim}] in place of {origin}."
                )
        return ""

    def _check_cut_points(self, node: Random) -> None:
        """Refuses cut points that share one prior without `.ordered()`."""
        members = self.draft.members
        cuts = members.current_node(node.args[1]) if node.law.startswith("dordered.") else None
        if not isinstance(cuts, Random) or cuts.is_ordered or cuts.is_observed or not cuts.dims:
            return
        along = self.view(cuts).axes[-1]
        alike = all(self._is_constant_along(arg, along) for arg in cuts.args)
        if alike and self.draft.dimensions[along.dim].size != 1:
            problem = f"The cut points of {node.title} must rise, but their prior does not say so."
            cure = "Add .ordered() at the end of this distribution."
            raise ModelError(cuts.place.explain(problem, cure))

    def _is_constant_along(self, node: Node, axis: DimAxis) -> bool:
        try:
            return axis not in self.view(node).axes
        except Misuse:  # a plain list, which runs along it
            return False

    def _write_law(
        self, variable: View, node: Random, law: DrawLayout, skipped: dict[DimAxis, int]
    ) -> None:
        place = self.draft.place
        self.draft.place = ClassLine(place.file, place.line, place.text, node.title)
        if node.law in _COMPOUND_LAWS:
            _COMPOUND_LAWS[node.law](self.draft, variable, law)
            return
        loops, position = self.draft.loops(law.batch, skipped)
        spans = {axis: self.draft.span(axis) for axis in law.event}
        self.draft.write(variable.at({**position, **spans}), law.law(position), loops)

    def _censoring_flags(self, node: Random) -> dict[str, View]:
        known = self.data_block("Which values are censored")
        flags = {side: known.view(flag) for side, flag in node.censoring}
        known.require_numbers(list(flags.values()))
        return flags

    def _censor(self, name: str, node: Random, variable: View, flags: dict[str, View]) -> None:
        draft = self.draft
        for flag in flags.values():
            require_within(flag.axes, variable.axes)
        recorded = draft.internal("recorded")
        hint = self._missing_subscript(name, node, variable.axes)
        draft.inputs.append(Input(recorded, node.column or name, "data", node.place, hint))
        compounds.write_censoring(draft, variable, draft.variable(recorded, variable.axes), flags)

    def _array(self, name: str, node: ArrayNode) -> View:
        """Declares an Array. Its parts may refer to it, so `fill_arrays` writes them later."""
        if not node.parts:
            raise Misuse(f"{name} is never filled.", f"Assign its parts, as in {name}[0] = ...")
        if node.is_observed:
            self.draft.inputs.append(Input(name, node.column or name, "observed", node.place))
        self._unfilled.append((name, node))
        return self.draft.variable(name, self.draft.axes(node.dims))

    def _settle_levels(self, array: ArrayNode, view: View) -> None:
        """An Array holds the levels of the first part that holds any."""
        for target, value in array.parts:
            with self.working_on(self.draft.owner, target.place):
                if not self._is_drawn_in_place(value):
                    view.levels = self.view(value).levels
                elif isinstance(value, Random) and value.law in CATEGORICAL_LAWS:
                    view.levels = UNNAMED_LEVELS
                    view.levels = levels_of(self, value, self.subscript(target)[0].axes)
            if view.levels is not None:
                return

    def _is_drawn_in_place(self, value: Node) -> bool:
        return isinstance(value, Random) and self.draft.members.name_of(value) is None

    def fill_arrays(self) -> None:
        while self._unfilled:
            name, array = self._unfilled.pop(0)
            for target, value in array.parts:
                with self.working_on(name, target.place):
                    self._fill(target, value)

    def _fill(self, target: Subscript, value: Node) -> None:
        if any(isinstance(key, Node) for key in target.keys):
            raise Misuse("The part of an Array to fill is chosen by numbers, slices or labels.")
        part, runs = self.subscript(target)
        skipped = {run.axis: run.start.offset for run in runs if not run.start.whole}
        if isinstance(value, Random) and self._is_drawn_in_place(value):
            law = lay_out_draws(self, value, part.axes)
            require_within(merged(law.axes, self.draft.axes(value.dims or ())), part.axes)
            if value.is_observed or value.is_ordered or value.censoring or value in self._variables:
                raise Misuse(
                    "A part of an Array takes a distribution of its own, plain or truncated.",
                    "Write .observed() on the Array itself.",
                )
            self._write_law(part, value, law, skipped)
            self._variables[value] = part
        else:
            source = self.view(value)
            require_within(source.axes, part.axes)
            loops, position = self.draft.loops(part.axes, skipped)
            self.draft.write(part.at(position), source.at(position), loops)


class _DataBlock(Operations):
    """Nodes as the data block sees them: computed from data alone."""

    def __init__(self, model: _Lowering, subject: str) -> None:
        super().__init__(model.draft, as_data=True)
        self._model, self._subject = model, subject

    def data_block(self, subject: str) -> Operations:
        return self

    def variable(self, node: Node) -> View:
        node = self.draft.members.current_node(node)
        is_censored = isinstance(node, Random) and node.censoring
        if is_censored or (isinstance(node, Observable) and not node.is_observed):
            raise Misuse(f"{self._subject} must follow from the data alone.")
        is_array = isinstance(node, Constant) and node.values.ndim
        if is_array or isinstance(node, DataNode | Observable):
            return self._model.variable(node)
        return self.computed(node)


def _check_modifiers(node: Random, law: DrawLayout) -> None:
    """Refuses `.censored()`, `.ordered()` and the like where they do not apply."""
    if node.censoring and not node.is_observed:
        raise Misuse("Only data can be censored.", "Add .observed(), or use .truncated(...).")
    if node.law in _COMPOUND_LAWS and (node.is_observed or node.is_ordered):
        raise Misuse(
            "InverseGamma and LKJCorr cannot be observed or ordered.",
            "For inverse gamma data, give their reciprocals a Gamma distribution.",
        )
    if node.standardize and (node.law not in _LOCATION_SCALE or node.censoring):
        raise Misuse(
            f"{'A censored outcome' if node.censoring else node.title} cannot be standardized.",
            "Remove standardize=True, which is for Normal, StudentT, Cauchy, Logistic and Laplace.",
        )
    if law.event and (node.censoring or node.is_ordered):
        raise Misuse("Only a distribution of single numbers can be censored or ordered.")
    if node.is_ordered and (node.is_observed or not law.axes):
        raise Misuse("Only an unobserved vector can be ordered.", "Write .over(dim).ordered().")
    if node.is_observed and any(axis.length != WHOLE for axis in law.axes):
        raise Misuse(
            f"Data run over whole dimensions, but this runs over {axes_text(law.axes)}.",
            "Declare y = Array(time).observed(), then fill y[0] and y[1:].",
        )
