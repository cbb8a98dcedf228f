"""Functions of whole vectors and matrices, on arrays of shape (draws, rows, *own axes)."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesrun.arrays import Array
from bayesrun.language.catalog import matrices
from bayesrun.language.catalog.categorical import pick
from bayesrun.language.catalog.rows import Function

_KEEPS_WHOLE: dict[str, Any] = {"whole": "if its arguments are"}
_TWO_ARGS: dict[str, Any] = {"least_args": 2, "most_args": 2}


def as_scalar(x: Array) -> Array:
    return x.reshape(x.shape[:2])


def as_vector(x: Array) -> Array:
    """The own axes as one, in JAGS's column-major order."""
    own = range(2, x.ndim)
    return x.transpose(0, 1, *reversed(own)).reshape(*x.shape[:2], prod(x.shape[2:]))


def _as_matrix(x: Array) -> Array:
    return x if x.ndim == 4 else as_vector(x)[..., None]


def _over_all(combine: np.ufunc, empty: float) -> Callable[..., Array]:
    def evaluate(*args: Array) -> Array:
        parts = (combine.reduce(x, tuple(range(2, x.ndim)), float, initial=empty) for x in args)
        return reduce(combine, parts)

    return evaluate


def _combine(*args: Array) -> Array:
    leading = np.broadcast_shapes(*(x.shape[:2] for x in args))
    vectors = map(as_vector, args)
    return np.concatenate([np.broadcast_to(x, (*leading, x.shape[2])) for x in vectors], -1)


def _log_sum_exp(*args: Array) -> Array:
    return reduce(np.logaddexp, (logsumexp(as_vector(x), axis=-1) for x in args))


def _mean(x: Array) -> Array:
    return as_vector(x).sum(-1) / prod(x.shape[2:])


def _sd(x: Array) -> Array:
    gaps = as_vector(x) - _mean(x)[..., None]
    return np.sqrt(np.square(gaps).sum(-1) / (gaps.shape[-1] - 1))


def _inprod(a: Array, b: Array) -> Array:
    a, b = sorted((as_vector(a), as_vector(b)), key=lambda x: x.shape[1])
    if a.shape[1] == 1 and b.shape[0] == 1:  # coefficients against data: one matrix product
        return a[:, 0] @ b[0].T
    return np.einsum("...k,...k->...", a, b)


def _matrix_product(a: Array, b: Array) -> Array:
    """A vector is a row on the left and a column on the right; axes of length 1 are dropped."""
    product = (a if a.ndim == 4 else as_vector(a)[..., None, :]) @ _as_matrix(b)
    return product.reshape(*product.shape[:2], *(n for n in product.shape[2:] if n != 1))


def _square(operation: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: operation(_as_matrix(x)).reshape(x.shape)


def _sorting(arrange: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def evaluate(x: Array) -> Array:
        x = as_vector(x)
        return np.where(np.isnan(x).any(-1, keepdims=True), np.nan, arrange(x))

    return evaluate


def _order(x: Array) -> Array:
    return np.argsort(x, kind="stable") + 1.0


def _rep(x: Array, times: Array) -> Array:
    """One count repeats the whole vector; a count for each element repeats each in turn."""
    x, times = as_vector(x), as_vector(times)
    if not (times == times[0, 0]).all():
        raise ValueError("the counts of rep() must be known, and the same in every row")
    counts = times[0, 0].astype(np.intp)
    return np.tile(x, counts[0]) if len(counts) == 1 else np.repeat(x, counts, -1)


def _interpolate(at: Array, xs: Array, ys: Array) -> Array:
    xs, ys = as_vector(xs), as_vector(ys)
    if xs.shape[-1] != ys.shape[-1]:
        raise ValueError("the two vectors must have the same length")
    at = np.clip(as_scalar(at), xs[..., 0], xs[..., -1])
    left = (xs <= at[..., None]).sum(-1)
    right = np.minimum(left + 1, xs.shape[-1])
    x0, x1, y0, y1 = (pick(values, end) for values in (xs, ys) for end in (left, right))
    return y0 + (y1 - y0) * (at - x0) / np.where(left == right, 1, x1 - x0)


def _dim(x: Array, axis: Array | None = None) -> Array:
    sizes = np.array(x.shape[2:] or (1,), float).reshape(1, 1, -1)
    return sizes if axis is None else pick(sizes, as_scalar(axis))


def _row(name: str, evaluate: Callable[..., Array], stan: str | None, **fields: Any) -> Function:
    return Function(name, evaluate, stan, elementwise=False, **fields)


ROWS = (
    _row("sum", _over_all(np.add, 0), "sum({0})", most_args=None, **_KEEPS_WHOLE),
    _row("prod", _over_all(np.multiply, 1), "prod({0})", most_args=None, **_KEEPS_WHOLE),
    _row("max", _over_all(np.maximum, -np.inf), "max({0})", most_args=None, **_KEEPS_WHOLE),
    _row("min", _over_all(np.minimum, np.inf), "min({0})", most_args=None, **_KEEPS_WHOLE),
    _row("c", _combine, "to_vector({0})", most_args=None, **_KEEPS_WHOLE),
    _row("mean", _mean, "mean({0})", ranks=(1,)),
    _row("sd", _sd, "sd({0})", ranks=(1,)),
    _row("inprod", _inprod, "dot_product({0}, {1})", ranks=(1, 1), **_TWO_ARGS, **_KEEPS_WHOLE),
    _row("%*%", _matrix_product, "({0} * {1})", **_TWO_ARGS, **_KEEPS_WHOLE),
    _row(
        "t",
        lambda x: np.swapaxes(_as_matrix(x), 2, 3),
        "transpose({0})",
        ranks=(2,),
        **_KEEPS_WHOLE,
    ),
    _row("inverse", _square(matrices.inverse), "jags_inverse({0})", ranks=(2,)),
    _row(
        "logdet",
        lambda x: matrices.log_determinant(_as_matrix(x)),
        "log_determinant({0})",
        ranks=(2,),
    ),
    _row(
        "cholesky", _square(matrices.cholesky), "cholesky_decompose({0})", ranks=(2,), module=None
    ),
    _row("mexp", _square(matrices.exponential), "matrix_exp({0})", ranks=(2,), module="msm"),
    _row("sort", _sorting(np.sort), "sort_asc({0})", ranks=(1,), **_KEEPS_WHOLE),
    _row("order", _sorting(_order), "jags_order({0})", ranks=(1,), whole="always"),
    _row(
        "rank", _sorting(lambda x: _order(_order(x))), "jags_rank({0})", ranks=(1,), whole="always"
    ),
    _row("rep", _rep, "jags_rep({0}, {1})", ranks=(1, 1), **_TWO_ARGS, **_KEEPS_WHOLE),
    _row(
        "interp.lin",
        _interpolate,
        "jags_interp_lin({0}, {1}, {2})",
        ranks=(0, 1, 1),
        least_args=3,
        most_args=3,
    ),
    _row(
        "length",
        lambda x: np.full((1, 1), float(prod(x.shape[2:]))),
        "num_elements({0})",
        ranks=(1,),
        whole="always",
    ),
    _row("dim", _dim, None, most_args=2, whole="always"),
    _row("log_sum_exp", _log_sum_exp, "log_sum_exp({0})", most_args=None, module=None),
    _row(
        "cumulative_sum",
        lambda x: np.cumsum(as_vector(x), -1),
        "cumulative_sum({0})",
        ranks=(1,),
        module=None,
        **_KEEPS_WHOLE,
    ),
)
