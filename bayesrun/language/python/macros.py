"""Building blocks: fields, smooth terms and custom likelihoods, as macros over plain statements."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.python.declarations import Random, number_in, require_name
from bayesrun.language.python.distributions import (
    Alternative,
    distribution,
    positive,
    precision_from,
    random,
    unlinked,
)
from bayesrun.language.python.nodes import (
    Constant,
    Dim,
    Macro,
    Node,
    Operand,
    Stack,
    as_node,
    checked_dims,
)
from bayesrun.language.python.operations import Operations
from bayesrun.language.python.source_lines import misuse
from bayesrun.language.python.views import (
    WHOLE,
    DimAxis,
    View,
    axes_text,
    elementwise,
    relabelled,
    shifted,
)
from bayesrun.language.spec.expressions import Expr, Law, Number, Ref, Span, call, ref
from bayesrun.language.spec.statements import Loop
from bayesrun.language.vocabulary import Misuse

type Kernel = Literal["squared_exponential", "exponential", "matern32", "matern52"]

_ONE = Number(1)
_JITTER = 1e-6  # of a Gaussian process's variance, so that close points leave it positive definite
_MOST_WRITTEN_NEIGHBOURS = 50_000
# The correlation at r lengths apart.
_KERNELS: dict[str, Callable[[Any], Any]] = {
    "squared_exponential": lambda r: np.exp(-0.5 * r**2),
    "exponential": lambda r: np.exp(-r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 / 3 * r**2) * np.exp(-(5**0.5) * r),
}


@distribution
def ZeroInflated(counts: Node, p: Alternative = None, *, logit: Alternative = None) -> Node:
    """0 with probability `p`, and otherwise a draw of `counts`, which may be 0 too.

    Args:
        counts: A Poisson, NegativeBinomial, Geometric, Binomial or BetaBinomial. A distribution
            that `Hurdle` takes and that never gives 0 makes a hurdle.
        p, logit: The chance of the added zero, or its log odds. Give one.

    Example:
        y = ZeroInflated(Poisson(log=a + b * x), p=share).observed()
    """
    return _with_zeros("inflated", counts, unlinked(p=p, logit=logit))


@distribution
def Hurdle(rest: Node, p: Alternative = None, *, logit: Alternative = None) -> Node:
    """0 with probability `p`, and otherwise a draw of `rest` that is not 0.

    Args:
        rest: A count distribution as for `ZeroInflated`, or a Gamma, GeneralizedGamma,
            Exponential, LogNormal, Weibull or Beta.
        p, logit: The chance of a zero, or its log odds. Give one.

    Example:
        spent = Hurdle(LogNormal(a, sd=sigma), logit=b * x).observed()
    """
    return _with_zeros("hurdle", rest, unlinked(p=p, logit=logit))


def _with_zeros(kind: str, base: Node, p: Node) -> Node:
    if not isinstance(base, Random) or f"hurdle.{base.law}" not in DISTRIBUTIONS:
        raise misuse(
            "Zeros cannot be added to this.",
            "Give a Poisson, NegativeBinomial, Geometric, Binomial, BetaBinomial, Gamma,"
            " GeneralizedGamma, Exponential, LogNormal, Weibull or Beta.",
        )
    base._is_used, counts = True, DISTRIBUTIONS[base.law].discrete
    if not counts or number_in(base.lower) == 1:
        kind, base = "hurdle", replace(base, lower=None if counts else base.lower)
    if base.lower is not None or base.upper is not None:
        raise misuse("Zeros cannot be added to a truncated distribution.", "Remove .truncated().")
    mixed = replace(base, law=f"{kind}.{base.law}", args=(p, *base.args))
    return require_name(mixed, "observed node") if mixed.is_observed else mixed


def LogDensity(expression: Operand) -> Node:
    """Add a log likelihood of your own to the model: one observation for each element.

    Include its constants, if you will compare models. Nothing can be drawn from it, so it has no
    predictions. In an expression, the node stands for `expression`.

    Args:
        expression: The log density of the data, which are declared with `Data`.

    Example:
        y = Data(row)
        gumbel = LogDensity(-(y - a) - np.exp(-(y - a)))
    """
    term = as_node(expression)

    def expand(operations: Operations, node: Node) -> View:
        draft, view = operations.draft, operations.view(term)
        if not operations.as_data:
            placeholder = draft.store(
                operations.name_for(node, "zero"),
                View(view.axes, lambda _: Number(0)),
                as_data=True,
            )
            loops, position = draft.loops(view.axes)
            draft.write(placeholder.at(position), Law("dloglik", (view.at(position),)), loops)
        return view

    return require_name(Macro(expand), "LogDensity")


@distribution
def ICAR(adjacency: Any, *, sd: Alternative = None, precision: Alternative = None) -> Node:
    """An intrinsic conditional autoregression: a field in which neighbouring areas are alike.

    It sums to 0 over each connected group of areas, so the model needs an intercept. An island,
    which has no neighbour, is 0. It runs on Stan.

    Args:
        adjacency: A symmetric matrix: 1, or another positive weight, for neighbours, and 0 for
            other pairs and on the diagonal. It is `Data(area, area)`, or else an array or a SciPy
            sparse matrix in the order of the dimension that `.over()` names.
        sd, precision: Given its n neighbours, an area has the sd `sd / sqrt(n)`. Give one.

    Example:
        touching = Data(group, group)
        field = ICAR(touching, sd=sigma)
    """
    spread = precision_from(sd=sd, precision=precision)
    if isinstance(adjacency, Node):
        parts = (
            Macro(partial(_from_matrix, adjacency, part)) for part in ("adj", "weights", "num")
        )
        return random("car.normal", *parts, spread)
    from scipy import sparse

    matrix = adjacency if sparse.issparse(adjacency) else as_node(adjacency)
    matrix = matrix.values if isinstance(matrix, Constant) else matrix
    if len(shape := getattr(matrix, "shape", ())) != 2 or len(set(shape)) != 1:
        raise misuse("ICAR takes a square matrix.", "Declare it as Data(area, area).")
    links = sparse.csr_array(matrix, dtype=float, copy=True)
    links.eliminate_zeros()
    if not 0 < links.nnz <= _MOST_WRITTEN_NEIGHBOURS:
        raise misuse(
            f"This matrix has {links.nnz:,} entries that are not 0, and one written in a model"
            f" may have from 1 to {_MOST_WRITTEN_NEIGHBOURS:,}.",
            "Declare it as Data(area, area), and give its values to fit().",
        )
    adj, weights = (Macro(partial(_written, each)) for each in (links.indices + 1, links.data))
    return random("car.normal", adj, weights, np.diff(links.indptr), spread)


def _written(numbers: Any, operations: Operations, node: Node) -> View:
    """A vector of numbers that is written in the data block, and runs along no dimension."""
    name = operations.draft.internal("neighbours")
    operations.draft.write(Ref(name), call("c", *numbers), (), as_data=True)
    return View((), lambda _: Ref(name))


def _from_matrix(adjacency: Node, part: str, operations: Operations, node: Node) -> View:
    """One of GeoBUGS's three vectors. Only `num` runs along the areas, and it is used whole."""
    view = operations.view(adjacency)
    if view.axes != _matrix_axes(view, "ICAR"):
        raise Misuse(f"The adjacency runs over {axes_text(view.axes)}, but must be one matrix.")
    whole = call(f"car.{part}", operations.vector(view, view.axes, "adjacency")({}))
    along = view.axes[:1] if part == "num" else ()
    return View(along, lambda _: whole, along)


def _matrix_axes(view: View, user: str) -> tuple[DimAxis, DimAxis]:
    """The axes of the rows and the columns of a square matrix. `user` is for the error."""
    for columns in view.axes:
        rows = columns._replace(copy=0)
        if columns.copy and columns.length == WHOLE and rows in view.axes:
            return rows, columns
    raise Misuse(
        f"{user} takes a matrix that runs over one dimension twice, but this runs over"
        f" {axes_text(view.axes)}.",
        "Declare it as Data(dim, dim).",
    )


@distribution
def GaussianProcess(
    x: Operand,
    *,
    kernel: Kernel = "squared_exponential",
    amplitude: Operand,
    length: Operand,
    mean: Operand = 0,
) -> Node:
    """An unknown smooth function, with one value for each point of `x`.

    In a prediction, its values at new points are drawn given the fitted ones. The time of a fit
    grows with the cube of the number of points: for more than a few hundred, use `spline`.

    Args:
        x: The points: `Data(row)`, a list of such coordinates, `Data(row, coordinate)`, or a
            matrix of distances, `Data(site, site)`.
        kernel: How the correlation falls with r = distance / length. "squared_exponential" is
            exp(-r**2 / 2), the smoothest. Then come "matern52", "matern32" and "exponential".
        amplitude: The function's standard deviation at any one point.
        length: The distance over which it changes much.
        mean: Its prior mean.

    Example:
        f = GaussianProcess(x, kernel="matern52", amplitude=sigma, length=2)
        y = Poisson(log=a + f).observed()
    """
    if not isinstance(kernel, str) or kernel not in _KERNELS:
        raise misuse(f"kernel is {kernel!r}.", f"Use one of {', '.join(map(repr, _KERNELS))}.")
    points = as_node(x)
    distance = Macro(partial(_distances, points.items if isinstance(points, Stack) else (points,)))
    correlation = _KERNELS[kernel](distance / positive("length", length))
    jitter = _JITTER * Macro(partial(_identity, distance))
    return random(
        "dmnorm.vcov", mean, positive("amplitude", amplitude) ** 2 * (correlation + jitter)
    )


def _distances(coordinates: tuple[Node, ...], operations: Operations, node: Node) -> View:
    """The matrix of Euclidean distances between the points of a Gaussian process."""
    views = [operations.view(each) for each in coordinates]
    operations.require_numbers(views)
    axes = views[0].axes
    if not 0 < len(axes) <= 2 or any(view.axes != axes[:1] for view in views[len(views) == 1 :]):
        raise Misuse(
            f"The points of a GaussianProcess cannot run over {axes_text(axes)}.",
            "Give Data(row), a list of those, Data(row, coordinate) or Data(site, site).",
        )
    if axes[-1].copy:
        return views[0]
    other = {axes[0]: axes[0]._replace(copy=1)}
    gaps = [elementwise(lambda a, b: a - b, [view, relabelled(view, other)]) for view in views]
    if len(gaps) == len(axes) == 1:
        return elementwise(lambda gap: call("abs", gap), gaps)
    squares = elementwise(lambda first, *rest: sum((gap**2 for gap in rest), first**2), gaps)
    if len(axes) == 2:
        terms = operations.vector(squares, axes[1:], "square")
        squares = View((axes[0], other[axes[0]]), lambda at: call("sum", terms(at)))
    return elementwise(lambda square: call("sqrt", square), [squares])


def _identity(like: Node, operations: Operations, node: Node) -> View:
    rows, columns = _matrix_axes(operations.view(like), "GaussianProcess")
    return View((rows, columns), lambda at: call("==", at[rows], at[columns]))


class _Basis(Macro, Dim):
    """A spline's basis, which is also the dimension of its columns."""

    def __init__(self, expand: Callable[[Operations, Node], View], size: int) -> None:
        Dim.__init__(self, size)
        self.expand = expand


def spline(x: Operand, df: int | Dim, *, degree: int = 3) -> Node:
    """A B-spline basis of `x`: multiply it by weights to get a smooth curve.

    The knots are at even quantiles of the distinct values of `x`, and stay there in predictions.
    Past the outer ones, the curve goes on in a straight line. The columns sum to 1, so the
    weights' prior must hold their mean near 0 if the model has an intercept too.

    Args:
        x: Data, or a node computed from data alone.
        df: The number of columns. The basis is then also their dimension, as in `.over(basis)`.
            Or give a Dim of that length.
        degree: That of the polynomial pieces.

    Example:
        basis = spline(x, df=8)
        w = Normal(0, sd=sigma).over(basis)
        y = Normal(a + basis @ w, sd=1).observed()
    """
    size, points = df.size if isinstance(df, Dim) else df, as_node(x)
    if not isinstance(degree, int | np.integer) or not 1 <= degree <= 5:
        raise misuse(f"degree is {degree!r}.", "Give a whole number from 1 to 5.")
    if not isinstance(size, int | np.integer) or size <= degree:
        raise misuse(
            f"df is {size!r}, but a spline of degree {degree} has {degree + 1} or more columns.",
            "Give a whole number, or a Dim with its length, as in Dim(8).",
        )

    def expand(operations: Operations, node: Node) -> View:
        draft, known = operations.draft, operations.data_block("The x of a spline")
        view, count = known.view(points), int(size - degree + 1)
        known.require_numbers([view])
        if not view.axes:
            raise Misuse("The x of a spline is one number.", "Declare it as Data(row).")
        (columns,) = draft.axes(checked_dims([df if isinstance(df, Dim) else node]))
        knots, k = draft.internal("knots"), Ref(draft.counter(columns))
        knot = call("spline.knot", known.vector(view, view.axes, "x")({}), (k - 1) / (count - 1))
        every = Span(_ONE, Number(count))
        draft.write(ref(knots, k), knot, (Loop(k.name, every),), as_data=True)
        basis = draft.variable(operations.name_for(node, "basis"), (*view.axes, columns))
        loops, position = draft.loops(view.axes)
        row = call("spline.basis", view.at(position), ref(knots, every), degree)
        draft.write(basis.at({**position, columns: draft.span(columns)}), row, loops, as_data=True)
        return basis

    return Macro(expand) if isinstance(df, Dim) else _Basis(expand, size)


def cholesky(matrix: Operand) -> Node:
    """The lower triangular L for which L times its transpose is `matrix`.

    Args:
        matrix: A symmetric, positive definite matrix over one dimension twice.

    Example:
        rho = LKJCorr(effect, eta=2)
        z = Normal(0, sd=1).over(group, effect)
        correlated = cholesky(rho) @ z
    """
    return Macro(partial(_cholesky, as_node(matrix)))


def _cholesky(matrix: Node, operations: Operations, node: Node) -> View:
    """Writes the Cholesky factor element by element, since JAGS has no such function."""
    draft, view = operations.draft, operations.view(matrix)
    rows, columns = _matrix_axes(view, "cholesky")
    factor = draft.variable(operations.name_for(node, "cholesky"), view.axes)
    loops, position = draft.loops(tuple(a for a in view.axes if a not in (rows, columns)))
    i, j = Ref(draft.counter(rows)), Ref(draft.counter(columns))
    later = (*loops, Loop(i.name, Span(Number(2), draft.size(rows.dim))))
    before, between = ((*later, Loop(j.name, Span(Number(n), i - 1))) for n in (1, 2))

    def cell(of: View, row: Expr, column: Expr) -> Expr:
        return of.at({**position, rows: row, columns: column})

    def rest(row: Expr, column: Expr) -> Expr:
        done = Span(_ONE, shifted(column, -1))
        shared = call("inprod", cell(factor, row, done), cell(factor, column, done))
        return cell(view, row, column) - shared

    for row, column, value, within in (
        (_ONE, _ONE, call("sqrt", cell(view, _ONE, _ONE)), loops),
        (i, _ONE, cell(view, i, _ONE) / cell(factor, _ONE, _ONE), later),
        (i, j, rest(i, j) / cell(factor, j, j), between),
        (i, i, call("sqrt", rest(i, i)), later),
        (j, i, Number(0), before),
    ):
        draft.write(cell(factor, row, column), value, within, as_data=operations.as_data)
    return factor
