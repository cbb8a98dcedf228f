"""Turning computed nodes into views: arithmetic, comparisons, reductions and dot products."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

from bayesrun.errors import ModelError, Place
from bayesrun.language import limits
from bayesrun.language.python.declarations import Index, Random, number_in
from bayesrun.language.python.nodes import (
    Applied,
    Constant,
    Dim,
    Dot,
    LabelText,
    Macro,
    Node,
    Over,
    Reduce,
    Spread,
    Stack,
    Subscript,
)
from bayesrun.language.python.spec_draft import SpecDraft
from bayesrun.language.python.subscripts import SliceTaken, label_number, subscripted
from bayesrun.language.python.views import (
    Axes,
    DimAxis,
    Position,
    View,
    axes_text,
    elementwise,
    laid_over,
    merged,
    relabelled,
    shifted,
    with_copies_numbered,
)
from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, call
from bayesrun.language.spec.statements import Loop
from bayesrun.language.vocabulary import Misuse

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_SIGNED_LAWS = ("dnorm", "dt", "dnt", "dlogis", "ddexp", "dunif")
_CHAINS = (("+", "-"), ("*", "/"))


class Operations(ABC):
    """Turns computed nodes into views, and writes any helper variables that those need.

    With `as_data`, the helpers go in the data block.
    """

    def __init__(self, draft: SpecDraft, *, as_data: bool = False) -> None:
        self.draft, self.as_data = draft, as_data
        self._views: dict[Node, View] = {}
        self._terms = 0

    @abstractmethod
    def variable(self, node: Node) -> View:
        """The view of a node that has a name, or needs one."""

    @abstractmethod
    def data_block(self, subject: str) -> "Operations":
        """The same nodes as computed from data alone. `subject`, for errors, is what needs it."""

    def name_for(self, node: Node, purpose: str) -> str:
        """For the variable that a building block defines: the node's own name, if it has one."""
        own = None if self.as_data else self.draft.members.name_of(node)
        return own or self.draft.internal(purpose)

    def view(self, node: Node) -> View:
        """Any node's view. One with a name is read as a variable, and others are written inline."""
        if self.draft.members.name_of(node) is not None:
            return self.variable(node)
        if node not in self._views:
            self._views[node] = self.computed(node)
        return self._views[node]

    @contextmanager
    def working_on(self, owner: str, place: Place) -> Iterator[None]:
        """Names helper variables after `owner`, and raises any `Misuse` as an error at `place`."""
        before = self.draft.owner, self.draft.place
        self.draft.owner, self.draft.place = owner, place
        try:
            yield
        except Misuse as misuse:
            raise ModelError(place.explain(*misuse.args)) from None
        finally:
            self.draft.owner, self.draft.place = before

    def computed(self, node: Node) -> View:
        """The view of the node's own operation, whether or not it has a name."""
        match node:
            case Constant() if (number := number_in(node)) is not None:
                return View((), lambda _: Number(number))
            case Constant(dims=()):
                raise Misuse(
                    "Operands align by Dim, and this list or array has none.",
                    "Write Data(dim, values=[...]), or declare Data(dim) and give it to fit().",
                )
            case Stack():
                raise Misuse(
                    "Operands align by Dim, and this list of nodes has none.",
                    "Declare an Array(dim), and fill its elements.",
                )
            case Macro():
                return node.expand(self, node)
            case Reduce(function="cumsum"):
                return self._cumulative(node)
            case Applied():
                return self._applied(node)
            case Spread():
                return self._scale(node)
            case Subscript():
                return self.subscript(node)[0]
            case Reduce():
                return self._reduced(node)
            case Dot():
                return self._dot(node)
            case Over(dims=None):
                return self.view(node.operand)
            case Over(dims=tuple() as dims):
                return laid_over(self.view(node.operand), self.draft.axes(dims))
        return self.variable(node)

    def subscript(self, node: Subscript) -> tuple[View, list[SliceTaken]]:
        return subscripted(self.draft, self.view(node.base), [self._key(key) for key in node.keys])

    def vector(self, view: View, along: Axes, purpose: str) -> Callable[[Position], Expr]:
        """The expression for the view's whole vectors or matrices along some axes.

        JAGS can slice only a variable, so any other view is first stored in one called after
        `purpose`.
        """
        spans = {axis: self.draft.span(axis) for axis in along}
        if not {*along} <= {*view.sliceable}:
            view = self._stored(replace(view, axes=merged(view.axes, along)), purpose)
        return lambda position: view.at({**position, **spans})

    def _stored(self, view: View, purpose: str) -> View:
        return self.draft.store(self.draft.internal(purpose), view, as_data=self.as_data)

    def _scale(self, node: Spread) -> View:
        source = node.operand
        while isinstance(source := self.draft.members.current_node(source), Subscript):
            source = source.base
        if isinstance(source, Random) and _allows_negatives(source):
            raise Misuse(
                f"The prior of this {node.name} allows negative values.",
                "Use HalfNormal or Exponential, or add .truncated(0).",
            )
        return self.view(node.operand)

    def _key(self, key: Any) -> Any:
        if isinstance(key, Node):
            return self.view(key)
        return DimAxis(self.draft.dim_name(key)) if isinstance(key, Dim) else key

    def _applied(self, node: Applied) -> View:
        operators, operands = self._flattened(node)
        if node.function in _COMPARISONS:
            views = self._compared(node.function, operands)
        else:
            views = [self.view(operand) for operand in operands]
            self.require_numbers(views[:1] if node.function == "ifelse" else views)
        result = elementwise(partial(self._call, operators), views)
        if node.function == "ifelse":
            result.levels = _chosen_levels(views[1:])
        elif {*operators} <= {"+", "-"} and len(levels := [v for v in views if _is_level(v)]) == 1:
            result.levels = levels[0].levels
        return result

    def _flattened(self, node: Applied) -> tuple[list[str], list[Node]]:
        """A long sum or product as one list, so that its length costs no recursion."""
        family = next((chain for chain in _CHAINS if node.function in chain), ())
        operators, later, first = [node.function], list(node.operands[:0:-1]), node.operands[0]
        while (
            isinstance(first, Applied)
            and first.function in family
            and self.draft.members.name_of(first) is None
        ):
            operators.append(first.function)
            first, last = first.operands
            later.append(last)
        return operators[::-1], [first, *reversed(later)]

    def _call(self, operators: Sequence[str], *args: Expr) -> Expr:
        self._terms += len(args)
        if self._terms > limits.MOST_TOKENS:
            raise Misuse(
                f"The model has more than {limits.MOST_TOKENS:,} terms, which is the limit.",
                "Give a name to any part that is used more than once.",
            )
        if len(operators) > 1:
            return limits.chain(args[0], list(zip(operators, args[1:], strict=True)))
        if operators[0] == "neg" and isinstance(args[0], Number):
            return Number(-args[0].value)
        return Call(operators[0], args)

    def require_numbers(self, views: Sequence[View]) -> None:
        for view in views:
            if isinstance(self.draft.dims.get(view.levels or ""), Index):
                raise Misuse(
                    f"The values of {view.levels} are labels, not numbers.",
                    f'Use it as a subscript, or declare Data(..., column="{view.levels}") too.',
                )

    def _compared(self, operator: str, operands: Sequence[Node]) -> list[View]:
        """The two sides of a comparison, with a label as the number of its level."""
        views = [self.view(node) for node in operands if not isinstance(node, LabelText)]
        for at, node in enumerate(operands):
            if isinstance(node, LabelText):
                number = Number(label_number(self.draft, views[0].levels, node.text))
                views.insert(at, View((), partial(lambda n, _: n, number), levels=views[0].levels))
        if views[0].levels != views[1].levels:
            self.require_numbers(views)
        with_zero = operator in ("==", "!=") and 0 in map(number_in, operands)
        if with_zero and any(map(_is_level, views)) and Applied not in map(type, operands):
            raise Misuse("A category is never 0.", "Its values count from 1, as in the results.")
        return views

    def _reduced(self, node: Reduce) -> View:
        operand = self.view(node.operand)
        self.require_numbers([operand])
        along = operand.axes
        if node.dims:
            along = ()
            for dim in map(self.draft.dim_name, node.dims):
                along += (_axis_of(dim, [a for a in operand.axes if a not in along][::-1]),)
        if not along:
            raise Misuse(f"This is one number, so it has no {node.function}.")
        terms = self.vector(operand, along, "term")
        kept = tuple(axis for axis in operand.axes if axis not in along)
        return self._once(View(kept, lambda at: call(node.function, terms(at))), node.function)

    def _cumulative(self, node: Reduce) -> View:
        draft, operand = self.draft, self.view(node.operand)
        self.require_numbers([operand])
        if not node.dims and len(operand.axes) != 1:
            problem = f"This runs over {axes_text(operand.axes)}, so its running total is unclear."
            raise Misuse(problem, "Give it a dimension, and name that: .cumsum(time).")
        dim = draft.dim_name(node.dims[0]) if node.dims else operand.axes[0].dim
        axis = _axis_of(dim, operand.axes[::-1])
        total = draft.variable(self.name_for(node, "total"), operand.axes)
        loops, position = draft.loops(tuple(each for each in operand.axes if each != axis))
        step = Ref(draft.counter(axis))
        first, now, before = ({**position, axis: at} for at in (Number(1), step, shifted(step, -1)))
        later = (*loops, Loop(step.name, replace(draft.span(axis), first=Number(2))))
        draft.write(total.at(first), operand.at(first), loops, as_data=self.as_data)
        draft.write(total.at(now), total.at(before) + operand.at(now), later, as_data=self.as_data)
        return total

    def _dot(self, node: Dot) -> View:
        left, right = self.view(node.left), self.view(node.right)
        self.require_numbers([left, right])
        shared = {axis.dim for axis in left.axes} & {axis.dim for axis in right.axes}
        if len(shared) > 1:  # As in v[subject] @ x: what a subscript brought in is not summed.
            shared = {axis.dim for axis in left.sliceable} & {axis.dim for axis in right.sliceable}
        if node.dim is None and len(shared) != 1:
            raise Misuse(
                "A dot product needs one shared dimension, but the left side runs over"
                f" {axes_text(left.axes)} and the right over {axes_text(right.axes)}.",
                "Name the dimension to sum along: a.dot(b, dim)."
                if shared
                else "Lay one side over the other's dimension, as in w = Normal(...).over(basis).",
            )
        dim = shared.pop() if node.dim is None else self.draft.dim_name(node.dim)
        columns, rows = _axis_of(dim, left.axes[::-1]), _axis_of(dim, right.axes)
        merged([columns], [rows._replace(copy=columns.copy)])
        a, b = self.vector(left, (columns,), "left"), self.vector(right, (rows,), "right")
        kept = merged((x for x in left.axes if x != columns), (x for x in right.axes if x != rows))
        last = right.last if right.last != rows else None
        return self._once(View(kept, lambda at: call("inprod", a(at), b(at)), last=last), "dot")

    def _once(self, view: View, purpose: str) -> View:
        """The view of a reduction, which is stored in a variable if a loop would repeat it."""
        view = relabelled(view, dict(zip(view.axes, with_copies_numbered(view.axes), strict=True)))
        stored = cache(lambda: self._stored(view, purpose))

        def at(position: Position) -> Expr:
            return (view if {*position} <= {*view.axes} else stored()).at(position)

        return replace(view, at=at)


def _allows_negatives(prior: Random) -> bool:
    lower = prior.args[0] if prior.law == "dunif" else prior.lower
    return prior.law in _SIGNED_LAWS and (lower is None or (number_in(lower) or 0) < 0)


def _is_level(view: View) -> bool:
    return view.levels is not None


def _chosen_levels(choices: Sequence[View]) -> str | None:
    levels = {view.levels for view in choices if _is_level(view)}
    if len(levels) > 1:
        raise Misuse("The two choices are levels of different dimensions.")
    return levels.pop() if levels else None


def _axis_of(dim: str, axes: Sequence[DimAxis]) -> DimAxis:
    for axis in axes:
        if axis.dim == dim:
            return axis
    raise Misuse(f"This does not run over {dim}, but over {axes_text(axes)}.")
