"""What the body of a model class builds: a graph that records what was written, and no more.

Names and dimensions are worked out only when a model is made, so that a subclass can replace
any node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from bayesrun.arrays import Array
from bayesrun.errors import Place
from bayesrun.language.python.source_lines import UsageError, here, misuse

# NumPy's and SciPy's functions: those that JAGS has, and those composed from others.
_UFUNCS = {
    **{name: name for name in ("exp", "log", "sqrt", "trunc", "sin", "cos", "tan")},
    **{name: name for name in ("sinh", "cosh", "tanh", "arcsin", "arccos", "arctan")},
    **{name: name for name in ("arcsinh", "arccosh", "arctanh", "logit")},
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "negative": "neg"},
    **{"power": "pow", "float_power": "pow", "absolute": "abs", "fabs": "abs"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!=", "logical_and": "&&", "logical_or": "||"},
    **{"bitwise_and": "&&", "bitwise_or": "||", "maximum": "max", "minimum": "min"},
    **{"expit": "ilogit", "ndtr": "phi", "ndtri": "probit", "gammaln": "loggam"},
}
_COMPOSED_UFUNCS: dict[str, Callable[..., Any]] = {
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "positive": lambda x: x,
    "log1p": lambda x: np.log(1 + x),
    "expm1": lambda x: np.exp(x) - 1,
    "log2": lambda x: np.log(x) / np.log(2),
    "log10": lambda x: np.log(x) / np.log(10),
    "exp2": lambda x: 2**x,
    "floor": lambda x: np.trunc(x) - (x < np.trunc(x)),
    "ceil": lambda x: np.trunc(x) + (x > np.trunc(x)),
    "sign": lambda x: (x > 0) - (x < 0),
    "hypot": lambda x, y: np.sqrt(x**2 + y**2),
    "logaddexp": lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))),
    "logical_not": lambda x: ~x,
    "remainder": lambda x, y: x - np.floor(x / y) * y,
    "floor_divide": lambda x, y: np.floor(x / y),
    "matmul": lambda x, y: x.dot(y),
}


class Dim:
    """A dimension, such as the rows of a table, along which nodes run and line up.

    Args:
        size: Its length, or its labels. Without either, the data give the length.

    Example:
        trial = Dim()
        arm = Dim(["placebo", "drug"])
    """

    def __init__(self, size: int | Iterable[Any] | None = None) -> None:
        self.place = here()
        self.size: int | None = None
        self.labels: tuple[str, ...] | None = None
        if isinstance(size, int | np.integer) and not isinstance(size, bool) and size > 0:
            self.size = int(size)
        elif isinstance(size, Iterable) and not isinstance(size, str):
            self.labels = tuple(map(str, size))
            self.size = len(self.labels)
            if not self.labels or len(set(self.labels)) < self.size:
                raise misuse("A Dim needs one or more labels, all different.")
        elif size is not None:
            raise misuse(
                f"A Dim cannot be made from {size!r}.",
                'Write Dim(), Dim(3) with a length of 1 or more, or Dim(["a", "b"]).',
            )

    def __repr__(self) -> str:
        return f"<Dim from {self.place}>"


def checked_dims(dims: Sequence[Any]) -> tuple[Dim, ...]:
    for dim in dims:
        if not isinstance(dim, Dim):
            raise misuse(
                f"Expected a Dim or an Index, but found {repr(dim)[:80]}.",
                'Declare one, as in trial = Dim(). A column is named with column="...".',
            )
    return tuple(dims)


type Operand = Node | float | Sequence[Any] | Array


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Any:
    """The method for a binary operator, which means what the NumPy function does."""

    def method(self: Node, other: Operand) -> Node:
        operands = (other, self) if reflected else (self, other)
        return self.__array_ufunc__(ufunc, "__call__", *operands)

    return method


def _reduction(function: str, what: str) -> Any:
    def method(self: Node, *dims: Dim) -> Node:
        return Reduce(function, self, checked_dims(dims))

    method.__name__ = function
    method.__doc__ = f"""The {what}.

        Args:
            dims: The dimensions to take it along. By default, all that the node has.

        Example:
            relative = x / x.{function}(row)
        """
    return method


@dataclass(eq=False, repr=False)
class Node:
    """A quantity in a model: data, a distribution, or something computed from those.

    Arithmetic, comparisons, `&`, `|`, `~`, `@`, subscripts and NumPy's functions make new nodes.
    Operands line up by their dimensions, never by position.

    Example:
        u = Normal(0, sd=1).over(group)
        rate = np.exp(a + u[group] + b * x)
    """

    place: Place = field(default_factory=here, init=False)
    _is_used: bool = field(default=False, init=False)  # in the making of another node

    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)
    __floordiv__ = _operator(np.floor_divide)
    __rfloordiv__ = _operator(np.floor_divide, reflected=True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, reflected=True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, reflected=True)
    __and__, __rand__ = _operator(np.logical_and), _operator(np.logical_and, reflected=True)
    __or__, __ror__ = _operator(np.logical_or), _operator(np.logical_or, reflected=True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __matmul__ = _operator(np.matmul)
    __hash__ = object.__hash__

    def __neg__(self) -> Node:
        return applied("neg", self)

    def __pos__(self) -> Node:
        return self

    def __abs__(self) -> Node:
        return applied("abs", self)

    def __invert__(self) -> Node:
        return applied("==", self, 0)

    def __xor__(self, other: Operand) -> NoReturn:
        raise misuse("In Python, ^ is not a power.", "Write x**2.")

    __rxor__ = __xor__

    def __getitem__(self, key: Any) -> Node:
        return Subscript(self, key if isinstance(key, tuple) else (key,))

    def __setitem__(self, key: Any, value: Operand) -> None:
        raise misuse("Only an Array can be filled in parts.", "Declare it first: y = Array(time).")

    @property
    def iloc(self) -> _Positions:
        """Subscripts by position from 0, for where a bare number could be taken for a label.

        Example:
            u = Normal(0, sd=1).over(group)
            gap = u.iloc[1] - u.iloc[0]
        """
        return _Positions(self)

    def __bool__(self) -> NoReturn:
        raise misuse(
            "A node has no value yet, so it cannot be used with if, and, or, not, min or max.",
            "Use where(test, a, b), the operators & | ~, or np.minimum and np.maximum.",
        )

    def __iter__(self) -> NoReturn:
        raise misuse(
            "A node cannot be iterated over.",
            "Operations apply to all its elements at once. To add them up, use .sum().",
        )

    def __float__(self, *digits: int) -> NoReturn:
        raise misuse("A node has no value yet.", "Use NumPy's functions, as in np.exp(node).")

    __round__ = __float__

    def __index__(self) -> NoReturn:
        raise misuse(
            "A node has no value yet, so it cannot be a length or pick from a list.",
            "Use a Dim for a length. To pick, subscript a node, such as Data(dim, values=[...]).",
        )

    def __len__(self) -> NoReturn:
        raise misuse(
            "A node has no length until there are data.",
            "Operations apply to all its elements at once. For their average, use .mean().",
        )

    def __repr__(self) -> str:
        return f"<node from {self.place}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Node:
        name = ufunc.__name__
        if method == "__call__" and not options:
            if name in _UFUNCS:
                return applied(_UFUNCS[name], *inputs)
            if name in _COMPOSED_UFUNCS:
                return _COMPOSED_UFUNCS[name](*map(as_node, inputs))
        raise misuse(f"This use of {name} has no counterpart in JAGS.", "Use plain arithmetic.")

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Node:
        name = function.__name__
        if name in ("sum", "mean", "prod", "min", "max", "dot", "cumsum"):
            return getattr(as_node(args[0]), name)(*args[1:], *options.values())
        if name == "where" and len(args) == 3:
            return applied("ifelse", *args)
        raise misuse(
            f"np.{name} cannot be used on a node.",
            "Nodes have .sum(), .mean(), .sd(), .prod(), .min(), .max(), .cumsum() and .dot().",
        )

    sum, prod = _reduction("sum", "sum"), _reduction("prod", "product")
    min, max = _reduction("min", "least value"), _reduction("max", "greatest value")
    mean = _reduction("mean", "mean")
    sd = _reduction("sd", "standard deviation, with n - 1 as the divisor")

    def cumsum(self, dim: Dim | None = None) -> Node:
        """The running total.

        Args:
            dim: The dimension to add up along. A vector need not name it.

        Example:
            walk = Normal(0, sd=sigma).over(row).cumsum(row)
        """
        return Reduce("cumsum", self, checked_dims(() if dim is None else [dim]))

    def dot(self, other: Operand, dim: Dim | None = None) -> Node:
        """The sum of products, as in a linear predictor.

        Args:
            other: The other factor.
            dim: The dimension to sum along. By default, the one that the two share.

        Example:
            X = Data(row, effect)
            slopes = Normal(0, sd=1).over(effect)
            mu = X.dot(slopes, effect)  # the same as X @ slopes
        """
        return Dot(self, as_node(other), None if dim is None else checked_dims([dim])[0])

    def over(self, *dims: Dim) -> Node:
        """One element for each combination of the dimensions: for a distribution, one draw.

        Args:
            dims: Every dimension that the node runs over, in order.

        Example:
            u = Normal(0, sd=sigma).over(group, effect)
        """
        return Over(self, checked_dims(dims))

    def observed(self, column: str | None = None, *, standardize: bool = False) -> Node:
        """Say that the data give its values. Missing ones are imputed.

        Args:
            column: Its name in the data, if that is not the node's own.
            standardize: Model its z-scores. Parameters and expressions are then on that scale,
                while predictions and likelihoods are in the data's own units. For Normal,
                StudentT, Cauchy, Logistic and Laplace.

        Example:
            y = Normal(a + b * x, sd=sigma).observed("height", standardize=True)
        """
        raise self._needs_a_distribution("observed")

    def truncated(self, lower: Operand | None = None, upper: Operand | None = None) -> Node:
        """The distribution cut down to a range, and renormalised.

        Args:
            lower, upper: The least and the greatest value. Either may be left out.

        Example:
            nu = Normal(5, sd=3).truncated(lower=1)
        """
        raise self._needs_a_distribution("truncated")

    def censored(self, *, left: Operand | None = None, right: Operand | None = None) -> Node:
        """Say that some recorded values are only limits.

        Args:
            left: A test of the data. Where it holds, the value is at most the one recorded.
            right: Where it holds, the value exceeds the one recorded.

        Example:
            timed_out = Data(row)
            wait = Exponential(scale=sigma).censored(right=timed_out).observed()
        """
        raise self._needs_a_distribution("censored")

    def ordered(self) -> Node:
        """Constrained to increase along its last dimension.

        Example:
            means = Normal(0, sd=5).over(effect).ordered()
        """
        raise self._needs_a_distribution("ordered")

    def _needs_a_distribution(self, what: str) -> UsageError:
        return misuse(
            f"Only a distribution can be .{what}().", f"Write, say, Normal(mu, sd=1).{what}(...)."
        )


class ByPosition(int):
    """A subscript that was given to `.iloc`, and so is certainly not meant as a label."""


class _Positions:
    """What `.iloc` gives."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __getitem__(self, key: Any) -> Node:
        return self._node[self._marked(key)]

    def __setitem__(self, key: Any, value: Operand) -> None:
        self._node[self._marked(key)] = value

    def _marked(self, key: Any) -> tuple[Any, ...]:
        keys = key if isinstance(key, tuple) else (key,)
        return tuple(ByPosition(k) if isinstance(k, int | np.integer) else k for k in keys)


@dataclass(eq=False, repr=False)
class Constant(Node):
    """Numbers that are written in the model."""

    values: Array
    dims: tuple[Dim, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


@dataclass(eq=False, repr=False)
class Stack(Node):
    """A list, or a list of lists, with nodes in it. `items` has them row by row."""

    items: tuple[Node, ...]
    shape: tuple[int, ...]


@dataclass(eq=False, repr=False)
class Macro(Node):
    """A building block. `expand(operations, node)` writes its statements, and gives its view."""

    expand: Callable[[Any, Node], Any]


@dataclass(eq=False, repr=False)
class LabelText(Node):
    """A label in a comparison, as in `group == "drug"`."""

    text: str


@dataclass(eq=False, repr=False)
class Applied(Node):
    """An operator or a function, element by element."""

    function: str
    operands: tuple[Node, ...]


@dataclass(eq=False, repr=False)
class Spread(Node):
    """An sd or a scale, marked so that its sign is checked before it is squared."""

    name: str
    operand: Node


@dataclass(eq=False, repr=False)
class Subscript(Node):
    """`base[keys]`."""

    base: Node
    keys: tuple[Any, ...]


@dataclass(eq=False, repr=False)
class Reduce(Node):
    """A sum, a running total or the like, along `dims`."""

    function: str
    operand: Node
    dims: tuple[Dim, ...]


@dataclass(eq=False, repr=False)
class Dot(Node):
    """The sum of products along `dim`, or along the dimension that the two share."""

    left: Node
    right: Node
    dim: Dim | None


@dataclass(eq=False, repr=False)
class Over(Node):
    """The operand laid out over `dims`. With None, it is the operand under another name."""

    operand: Node
    dims: tuple[Dim, ...] | None


def applied(function: str, *operands: Operand | str) -> Node:
    """A function of the catalog, element by element. Text is a label, if it is compared."""
    compares = function in ("==", "!=", "<", "<=", ">", ">=")
    return Applied(
        function,
        tuple(LabelText(x) if compares and isinstance(x, str) else as_node(x) for x in operands),
    )


def as_node(value: Any) -> Node:
    """A node, a number, or an array or nested list of either, as a node."""
    if isinstance(value, Node):
        value._is_used = True
        return value
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim:
        value = value.tolist()
    if isinstance(value, Dim):
        raise misuse("A Dim is not a number.", "For values that run along it, declare Data(dim).")
    if _holds_nodes(value):
        return _stacked(value)
    try:
        values = np.asarray(value)
    except ValueError:
        values = np.array(None)
    if values.dtype.kind not in "biuf" or not values.size or not np.isfinite(values).all():
        raise misuse(
            f"Expected a node or finite numbers, but found {repr(value)[:60]}.",
            "Declare data with Data(...), and give their values to fit().",
        )
    return Constant(values.astype(float))


def _holds_nodes(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else ()
    return any(isinstance(item, Node) or _holds_nodes(item) for item in items)


def _stacked(rows: Sequence[Any]) -> Stack:
    def parts(value: Any) -> tuple[tuple[Node, ...], tuple[int, ...]]:
        if not isinstance(value, list | tuple):
            return (as_node(value),), ()
        inner = [parts(item) for item in value]
        if len({shape for _, shape in inner}) != 1:
            raise misuse("The rows of this list differ in length.", "Give each the same length.")
        return tuple(item for items, _ in inner for item in items), (len(value), *inner[0][1])

    return Stack(*parts(rows))
