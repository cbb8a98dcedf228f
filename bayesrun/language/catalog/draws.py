"""Random draws that survive vague priors and huge arguments."""

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesrun.arrays import Array

_SMALLEST, _LARGEST = np.finfo(float).tiny, np.finfo(float).max
_BELOW_ONE = np.nextafter(1.0, 0.0)
_HUGE_COUNT = 1e15


def normal(rng: Generator, mean: Array, precision: Array) -> Array:
    """The draws of `rng.normal`, with one root for each precision however far it is broadcast."""
    mean, precision = np.broadcast_arrays(mean, precision)
    distinct = precision[tuple(slice(None if stride else 1) for stride in precision.strides)]
    return np.asarray(mean + distinct**-0.5 * rng.standard_normal(mean.shape))


def positive(x: Array) -> Array:
    """A positive draw, brought back from 0 or infinity if it was rounded to either."""
    return np.clip(x, _SMALLEST, _LARGEST)


def finite(x: Array) -> Array:
    return np.clip(x, -_LARGEST, _LARGEST)


def between(x: Array, lower: Array, upper: Array) -> Array:
    return np.clip(x, np.nextafter(lower, upper), np.nextafter(upper, lower))


def log_gamma(rng: Generator, shape: Array) -> Array:
    """The log of a gamma draw with rate 1, which does not underflow for a tiny shape."""
    boosted = rng.standard_gamma(shape + 1)
    return np.log(boosted) - rng.standard_exponential(np.shape(shape)) / np.abs(shape)


def log_chi_square_mean(rng: Generator, df: Array) -> Array:
    """The log of a chi-square draw divided by its degrees of freedom."""
    return log_gamma(rng, df / 2) - np.log(df / 2)


def student_scale(rng: Generator, df: Array) -> Array:
    """What turns a normal draw into a t draw."""
    return positive(np.exp(-log_chi_square_mean(rng, df) / 2))


def beta(rng: Generator, a: Array, b: Array) -> Array:
    return np.clip(special.expit(log_gamma(rng, a) - log_gamma(rng, b)), _SMALLEST, _BELOW_ONE)


def dirichlet(rng: Generator, alpha: Array) -> Array:
    shares = special.softmax(log_gamma(rng, alpha), axis=-1)
    alone = (alpha > 0).sum(-1, keepdims=True) == 1
    return np.where(alpha > 0, np.where(alone, 1.0, np.clip(shares, _SMALLEST, _BELOW_ONE)), 0.0)


def poisson(rng: Generator, mean: Array) -> Array:
    mean = np.abs(mean)  # NumPy takes -0.0 for negative
    exact = mean < _HUGE_COUNT
    counts = np.asarray(rng.poisson(np.where(exact, mean, 0)), float)
    if np.all(exact):
        return counts
    return np.where(exact, counts, np.round(rng.normal(mean, np.sqrt(mean))))


def binomial(rng: Generator, p: Array, n: Array) -> Array:
    p, n = np.abs(p), np.abs(n)
    exact = n < _HUGE_COUNT
    counts = np.asarray(rng.binomial(np.where(exact, n, 0).astype(np.int64), p), float)
    if np.all(exact):
        return counts
    rarer = np.minimum(p, 1 - p)
    normal = np.round(rng.normal(n * rarer, np.sqrt(n * p * (1 - p))))
    events = np.where(n * rarer < 1e9, poisson(rng, n * rarer), normal)
    return np.where(exact, counts, np.where(p <= 0.5, events, n - events))


def category(rng: Generator, weights: Array) -> Array:
    """A position along the last axis, counted from 0, and never one whose weight is 0."""
    running = np.cumsum(weights, axis=-1)
    point = rng.random((*weights.shape[:-1], 1))
    return (running[..., :-1] / running[..., -1:] <= point).sum(-1)


def multinomial(rng: Generator, weights: Array, n: Array) -> Array:
    remaining = np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1]
    chances = weights / np.where(remaining > 0, remaining, 1)
    counts = np.zeros(weights.shape)
    for k in range(weights.shape[-1]):
        counts[..., k] = binomial(rng, chances[..., k], n)
        n = n - counts[..., k]
    return counts
