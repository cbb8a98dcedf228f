"""The nodes that are variables in their own right: data, ids, arrays and random draws."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayesrun.errors import Place
from bayesrun.language.python.nodes import (
    Constant,
    Dim,
    Node,
    Operand,
    Subscript,
    applied,
    as_node,
    checked_dims,
)
from bayesrun.language.python.source_lines import here, in_class_body, misuse

# The observed nodes and log densities of the class whose body is running, and what to call them.
LIKELIHOODS: ContextVar[dict[Node, str]] = ContextVar("likelihoods")


def checked_column(column: Any) -> str | None:
    if column is not None and not isinstance(column, str):
        raise misuse("Expected the name of a column.", "The data themselves are given to fit().")
    return column


@dataclass(eq=False, repr=False)
class DataNode(Node):
    """What `Data` and `Index` make: values that the data give, from the entry called `column`."""

    dims: tuple[Dim, ...]
    column: str | None
    standardize: bool = False


class Index(DataNode, Dim):
    """A column of ids, and also the dimension of its distinct values, the levels.

    Args:
        dims: What the column runs over: usually the rows.
        column: Its name in the data, if that is not the node's own.
        labels: All its levels, in order. The model can then name them: `u["ann"]`.

    Example:
        subject = Index(row, column="id")
        u = Normal(0, sd=sigma).over(subject)
        y = Normal(a + u[subject], sd=1).observed()
    """

    def __init__(
        self, *dims: Dim, column: str | None = None, labels: Iterable[Any] | None = None
    ) -> None:
        if isinstance(labels, int | str):
            raise misuse(f"labels is {labels!r}.", 'List the levels, as in labels=["ann", "bo"].')
        Dim.__init__(self, labels)
        self.size = None
        self.dims, self.column = checked_dims(dims), checked_column(column)


@dataclass(eq=False, repr=False, kw_only=True)
class Observable(Node):
    """A node that may take data. It is `closed` to changes once its class exists."""

    is_observed: bool = False
    column: str | None = None
    is_from_class: bool = field(default_factory=in_class_body, init=False)
    closed: bool = field(default=False, init=False)


@dataclass(eq=False, repr=False)
class ArrayNode(Observable):
    """What `Array` makes. `parts` has each assignment's subscript and value."""

    dims: tuple[Dim, ...]
    parts: tuple[tuple[Subscript, Node], ...] = ()

    def __setitem__(self, key: Any, value: Operand) -> None:
        self._require_open()
        target = Subscript(self, key if isinstance(key, tuple) else (key,))
        self.parts += ((target, as_node(value)),)

    def observed(self, column: str | None = None, *, standardize: bool = False) -> Node:
        self._require_open()
        if standardize:
            raise misuse("An Array cannot be standardized.", "Standardize it in the data.")
        self.is_observed, self.column = True, checked_column(column)
        return self

    def _require_open(self) -> None:
        if self.closed:
            raise misuse("This Array belongs to another class.", "Declare and fill a new one.")


@dataclass(eq=False, repr=False)
class Random(Observable):
    """A distribution of the catalog, or "lkj" or "inverse gamma". Its vectors run along `dim`.

    `title` is the function that made it. Its methods give a changed copy, and `copied_at` is where
    the last one was made.
    """

    law: str
    args: tuple[Node, ...]
    dim: Dim | None = None
    dims: tuple[Dim, ...] | None = None
    lower: Node | None = None
    upper: Node | None = None
    censoring: tuple[tuple[str, Node], ...] = ()
    is_ordered: bool = False
    standardize: bool = False
    title: str = ""
    copied_at: Place | None = field(default=None, init=False)

    def observed(self, column: str | None = None, *, standardize: bool = False) -> Node:
        column = checked_column(column)
        return self._changed(is_observed=True, column=column, standardize=standardize)

    def over(self, *dims: Dim) -> Node:
        return self._changed(dims=checked_dims(dims))

    def truncated(self, lower: Operand | None = None, upper: Operand | None = None) -> Node:
        low, high = _tighter("max", self.lower, lower), _tighter("min", self.upper, upper)
        least, most = number_in(low), number_in(high)
        if least is not None and most is not None and least > most:
            raise misuse(f"The lower bound, {least:g}, is above the upper bound, {most:g}.")
        return self._changed(lower=low, upper=high)

    def censored(self, *, left: Operand | None = None, right: Operand | None = None) -> Node:
        sides = {"left": left, "right": right}
        flags = {side: as_node(flag) for side, flag in sides.items() if flag is not None}
        if not flags or not all(number_in(flag) in (None, 0, 1) for flag in flags.values()):
            raise misuse(
                ".censored() takes a test that says which values are censored.",
                "Write .censored(right=timed_out), where timed_out = Data(trial) is 0 or 1.",
            )
        return self._changed(censoring=tuple((dict(self.censoring) | flags).items()))

    def ordered(self) -> Node:
        return self._changed(is_ordered=True)

    def _changed(self, **changes: Any) -> Node:
        self.copied_at, self._is_used = None if self.closed else here(), True
        copy = replace(self, **changes)
        return require_name(copy, "observed node") if copy.is_observed else copy


def require_name(node: Node, title: str) -> Node:
    """Has the class check that a part of the likelihood is not lost for lack of a name."""
    LIKELIHOODS.get({})[node] = title
    return node


def _tighter(pick: str, old: Node | None, new: Operand | None) -> Node | None:
    """The tighter of two bounds, by "max" for lower ones and "min" for upper ones."""
    if new is None or (isinstance(new, float) and new == (-np.inf if pick == "max" else np.inf)):
        return old
    bound = as_node(new)
    if old is None:
        return bound
    if None in (numbers := [number_in(old), number_in(bound)]):
        return applied(pick, old, bound)
    return as_node(getattr(np, pick)(numbers))


def number_in(node: Node | None) -> float | None:
    """The node's value, if it is one written number."""
    return float(node.values) if isinstance(node, Constant) and not node.values.ndim else None


def Data(
    *dims: Dim, column: str | None = None, values: Operand | None = None, standardize: bool = False
) -> Node:
    """Numbers that the data give, such as a predictor.

    Args:
        dims: The dimensions that they run over: none for one number.
        column: Their name in the data, if that is not the node's own.
        values: The numbers themselves, to write them in the model instead.
        standardize: Use their z-scores along the first dimension. New data for a prediction are
            given in the original units, and scaled by the fitted mean and standard deviation.

    Example:
        age = Data(row, column="Age", standardize=True)
        contrast = Data(effect, values=[-0.5, 0.5])
    """
    if values is None:
        return DataNode(checked_dims(dims), checked_column(column), standardize)
    numbers = as_node(values)
    if (
        not isinstance(numbers, Constant)
        or numbers.values.ndim != len(dims)
        or column
        or standardize
    ):
        raise misuse("values= takes numbers with one axis for each Dim, and no other option.")
    return Constant(numbers.values, checked_dims(dims))


def Array(*dims: Dim) -> Node:
    """A variable to fill in parts, which may refer to one another.

    Args:
        dims: The dimensions that it runs over.

    Example:
        level = Array(row)
        level[0] = Normal(0, sd=10)
        level[1:] = Normal(level[:-1], sd=sigma)
    """
    return ArrayNode(checked_dims(dims))


def where(test: Operand, if_true: Operand, if_false: Operand) -> Node:
    """One value or another, element by element, in place of Python's `if`.

    Args:
        test: A comparison, or any node that is 0 for false.
        if_true, if_false: The two values.

    Example:
        mu = where(x > 0, a + b * x, a)
    """
    return applied("ifelse", test, if_true, if_false)


def logit(p: Operand) -> Node:
    """The log odds, `log(p / (1 - p))`.

    Args:
        p: A probability.

    Example:
        log_odds = logit(share)
    """
    return applied("logit", p)


def inv_logit(x: Operand) -> Node:
    """The probability with these log odds, `1 / (1 + exp(-x))`.

    Args:
        x: Any number.

    Example:
        p = inv_logit(a + b * x)
    """
    return applied("ilogit", x)


def probit(p: Operand) -> Node:
    """The standard normal quantile.

    Args:
        p: A probability.

    Example:
        z = probit(share)
    """
    return applied("probit", p)


def inv_probit(x: Operand) -> Node:
    """The standard normal distribution function.

    Args:
        x: Any number.

    Example:
        p = inv_probit(a + b * x)
    """
    return applied("phi", x)
