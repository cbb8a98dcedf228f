"""A metric for Stan from a few draws and their gradients.

For a normal posterior the draws' covariance and the inverse of the gradients' covariance are the
same matrix, and their geometric mean gives it exactly from barely more draws than dimensions. The
idea is that of nutpie's low-rank adaptation.
"""

import numpy as np

from bayesrun.arrays import Array

_RIDGE = 1e-5
_OWN_SHARE = 0.8  # the size of the correlation between a coordinate and its gradient
_ERROR_SHARE = 0.05  # of the leapfrog's error in energy, that hastened coordinates may add
_NOTABLE = 2.0  # a variance this far from the diagonal's, either way, is not taken for noise


def estimate(points: Array, gradients: Array, *, dense: bool) -> Array:
    """The inverse metric, as a diagonal or as a matrix. Both arguments are (draws, dimensions)."""
    points, gradients = points - points.mean(0), gradients - gradients.mean(0)
    scale = (points.var(0) / gradients.var(0)) ** 0.25
    if not dense or not np.isfinite(scale).all() or not scale.all():
        return scale**2
    points, gradients = points / scale, gradients * scale
    basis = np.linalg.qr(np.vstack([points, gradients]).T)[0]
    spread, steepness = (_covariance(each @ basis) for each in (points, gradients))
    root, inverse_root = _power(steepness, 0.5), _power(steepness, -0.5)
    values, vectors = np.linalg.eigh(
        inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root
    )
    notable = (values > _NOTABLE) | (values < 1 / _NOTABLE)
    directions = basis @ vectors[:, notable]
    shape = np.eye(len(scale)) + directions * (values[notable] - 1) @ directions.T
    return (shape + shape.T) / 2 * np.outer(scale, scale)


def entangled(points: Array, gradients: Array) -> Array:
    """For each coordinate, whether its gradient depends much on the others."""
    points, gradients = points - points.mean(0), gradients - gradients.mean(0)
    return np.abs((points * gradients).mean(0)) < _OWN_SHARE * points.std(0) * gradients.std(0)


def hastened(diagonal: Array, points: Array, gradients: Array) -> Array:
    """A diagonal metric in which a few entangled coordinates, among many others, move faster.

    A spread among thousands of effects has further to go than they have, but its trajectories end
    when theirs turn. Its speed costs little: the error in energy is a sum over all the coordinates
    of the fourth power of each one's speed, counted in its sds given the rest.
    """
    slow = entangled(points, gradients)
    speed = (_ERROR_SHARE * len(slow) / max(1, slow.sum())) ** 0.25
    return np.where(slow, np.maximum(diagonal, speed**2 / gradients.var(0)), diagonal)


def mismatch(one: Array, other: Array) -> float:
    """How many times longer trajectories get if one metric is used where the other is right."""
    if one.ndim == other.ndim == 1:
        ratios = one / other
    else:
        root = np.linalg.cholesky(_as_matrix(other))
        ratios = np.linalg.eigvalsh(np.linalg.solve(root, np.linalg.solve(root, _as_matrix(one)).T))
    return float(np.sqrt(ratios.max() / ratios.min()))


def _as_matrix(metric: Array) -> Array:
    return np.diag(metric) if metric.ndim == 1 else metric


def _covariance(centred: Array) -> Array:
    return centred.T @ centred / len(centred) + _RIDGE * np.eye(centred.shape[1])


def _power(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, _RIDGE**2) ** power @ vectors.T
