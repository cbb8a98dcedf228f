"""The density of draws at one value, which may be a bound."""

import math

import numpy as np

from bayesrun.arrays import Array
from bayesrun.results.mixing import effective_size, split_chains

LEAST_NEAR = 20  # draws, weighted by the kernel
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
_NARROWINGS, _WIDENINGS = 0.6 ** np.arange(7), (2.25, 1.5)  # of the usual window
_AGREEMENT = 2.5  # standard errors
_ENDLESS_RISE = 0.15  # over the narrowest windows: a kink gives far less, and a pole more
_BIAS_PER_MOVE = 1.5  # at a kink, where the bias is in proportion to the window


def log_density_at_point(
    draws: Array, value: float, lower: float, upper: float, bend: Array | float = 0.0
) -> tuple[float, float]:
    """The log density of (chain, draw) draws at a value, and its error, bias included.

    It is NaN if too few draws come near, and infinite if it goes on rising however narrow the
    window. Near the value, the log density is fitted by a parabola (Loader, 1996), which is exact
    for a normal and needs no correction at a bound. `bend` is a known part of the log density at
    each draw, 0 at the value. It is taken out first, since a prior may have a kink just there.
    """
    first, third = np.quantile(draws, [0.25, 0.75])
    width = 1.5 * min(draws.std(), (third - first) / 1.35) * draws.size ** (-1 / 9)
    gaps = [gap for gap in (value - lower, upper - value) if gap > 0]
    width = min(width, max(min(gaps, default=width) / 2, width / 3))  # densities bend near bounds

    def at(factor: float) -> tuple[float, float]:
        scale = width * factor
        near = (draws - value) / scale
        if not np.exp(-(near**2) / 2).sum() >= LEAST_NEAR:
            return math.nan, math.nan
        ends = max((lower - value) / scale, -8), min((upper - value) / scale, 8)
        height, error = _fit(near[np.newaxis].clip(-40, 40), bend, *ends)
        return height - math.log(scale), error

    for factors in (_NARROWINGS, _WIDENINGS) if width > 0 else ():
        if found := [each for each in map(at, factors) if not math.isnan(each[0])]:
            return _least_biased(found) if factors is _NARROWINGS else found[-1]
    return math.nan, math.nan


def _least_biased(found: list[tuple[float, float]]) -> tuple[float, float]:
    """Of estimates by narrowing windows, the first that the later ones bear out (Lepski, 1991).

    One narrower still is taken, and what is left of its bias is judged from that last move.
    """
    heights, errors = np.transpose(found)
    first = next(
        at
        for at, height in enumerate(heights)
        if (np.abs(heights[at:] - height) <= _AGREEMENT * errors[at:]).all()
    )
    chosen, moves = min(first + 1, len(found) - 1), np.diff(heights)
    if first >= 3 and heights[-1] - heights[3] > max(_ENDLESS_RISE, _AGREEMENT * errors[-1]):
        return math.inf, 0.0
    bias = _BIAS_PER_MOVE * moves[chosen - 1] if chosen else errors[0]
    return float(heights[chosen]), math.hypot(errors[chosen], bias)


def log_share(hits: Array) -> tuple[float, float]:
    """The log share of true (chain, draw) `hits`, with its error. NaN if there are too few."""
    if hits.sum() < LEAST_NEAR:
        return math.nan, math.nan
    size = effective_size(split_chains(1.0 * hits[None]))[0]
    return math.log(hits.mean()), math.sqrt((1 / hits.mean() - 1) / size)


def _fit(near: Array, bend: Array | float, lower: float, upper: float) -> tuple[float, float]:
    """The log height at 0 of the parabola that matches three kernel moments, and its error."""
    weights = np.where(np.abs(near) < 8, np.exp(-(near**2) / 2 - bend), 0)
    terms = np.concatenate([near**0, near, near**2]) * weights
    wanted = terms.mean(axis=(1, 2))
    nodes = lower + (upper - lower) * (_NODES + 1) / 2
    kernel = _WEIGHTS * (upper - lower) / 2 * np.exp(-(nodes**2) / 2)
    powers = nodes ** np.arange(3)[:, None]
    curve = np.array([math.log(wanted[0] / kernel.sum()), 0, 0])
    for _ in range(200):
        mass = kernel * np.exp(curve @ powers)
        inverse = np.linalg.pinv((powers * mass) @ powers.T)
        step = inverse @ (wanted - powers @ mass)
        curve += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-8:
            influence = np.tensordot(inverse[0], terms, 1)
            size = effective_size(split_chains(influence[None]))[0]
            return float(curve[0]), float(influence.std() / math.sqrt(size))
    return math.nan, math.nan
