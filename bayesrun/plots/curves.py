"""Densities and histograms of sorted, finite draws, and the range in which to show them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array

POINTS = 160
FENCE_IQRS = 6
VAGUE_RATIO = 6  # a source this many times wider than another does not set the axis
SPIKE_RATIO = 200
DRAWABLE = 1e150  # Matplotlib's arithmetic overflows on much more


class AxisRange(NamedTuple):
    """A range along an axis."""

    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def count(self, draws: Array) -> int:
        """How many of the sorted draws lie in it."""
        return int(np.searchsorted(draws, self.high, "right") - np.searchsorted(draws, self.low))


def drawable(values: Array) -> Array:
    """The finite values, sorted."""
    return np.sort(values[np.abs(values) < DRAWABLE])


def is_point(draws: Array) -> bool:
    """Whether the draws are one value, but for rounding."""
    return bool(draws[-1] - draws[0] <= max(1e-12 * abs(draws[0]), 1 / DRAWABLE))


def main_span(draws: Array) -> AxisRange:
    """The range of the draws without far outliers. It holds at least the central 95%."""
    first, low, high, last = np.quantile(draws, [0.025, 0.25, 0.75, 0.975], method="nearest")
    reach = FENCE_IQRS * (high - low)
    kept = draws[(draws >= min(first, low - reach)) & (draws <= max(last, high + reach))]
    return AxisRange(*(draws if is_point(kept) else kept)[[0, -1]])


def is_spike(draws: Array) -> bool:
    """Whether half of the mass sits in a sliver of the range, as under a vague gamma."""
    return bool(_shortest(draws, 0.5) * SPIKE_RATIO < main_span(draws).width)


def shared_span(samples: Sequence[Array]) -> AxisRange:
    """A range for several sources, in which a vague one does not squeeze the others to a line."""
    spans = [main_span(draws) for draws in samples]
    shaped = [s for s, d in zip(spans, samples, strict=True) if not (is_point(d) or is_spike(d))]
    if not shaped:
        return _union(spans)
    narrowest = min(span.width for span in shaped)
    focus = _union([span for span in shaped if span.width <= VAGUE_RATIO * narrowest])
    # A source that lies wholly elsewhere is a disagreement, which must be seen.
    elsewhere = [
        span
        for span, draws in zip(spans, samples, strict=True)
        if draws[-1] < focus.low or draws[0] > focus.high
    ]
    whole, margin = _union(spans), focus.width / 3
    near = AxisRange(max(whole.low, focus.low - margin), min(whole.high, focus.high + margin))
    return _union([near, *elsewhere])


def ceiling(peaks: Sequence[float], samples: Sequence[Array]) -> float:
    """The height of a panel. One source's spike runs off the top, rather than flatten the rest."""
    shaped = [peak for peak, draws in zip(peaks, samples, strict=True) if not is_spike(draws)]
    return min(max(peaks), 1.5 * max(shaped, default=0) or math.inf)


def _union(spans: Sequence[AxisRange]) -> AxisRange:
    return AxisRange(min(span.low for span in spans), max(span.high for span in spans))


def _shortest(draws: Array, share: float) -> float:
    count = max(int(share * len(draws)), 1)
    return float((draws[count:] - draws[:-count]).min()) if len(draws) > 1 else 0.0


def silverman(values: Array) -> float:
    """Silverman's bandwidth, as in R's `bw.nrd0`. It suits data, which are few or rounded."""
    low, high = np.quantile(values, [0.25, 0.75])
    return 0.9 * min(values.std(), (high - low) / 1.34 or math.inf) / len(values) ** 0.2


def _bandwidth(draws: Array) -> float:
    """Silverman's, narrowed where the draws have modes far sharper than their spread."""
    return min(silverman(draws), 2.7 * _shortest(draws, 0.25) / len(draws) ** 0.2)


def density_curve(
    draws: Array, view: AxisRange, bounds: AxisRange, width: float = 0
) -> tuple[Array, Array]:
    """A Gaussian kernel estimate inside `view`, by default with a `width` that suits draws.

    The curve ends where the draws do, or at a bound that is near, and the kernels are reflected
    there. So it neither leaks past an edge nor sags at one, even an edge that is not declared.
    """
    width = width or _bandwidth(draws)
    start = bounds.low if 0 <= draws[0] - bounds.low < width else draws[0]
    stop = bounds.high if 0 <= bounds.high - draws[-1] < width else draws[-1]
    low = start if draws[0] >= view.low else view.low
    high = stop if draws[-1] <= view.high else view.high
    if not low < high:
        return np.empty(0), np.empty(0)
    x = np.linspace(low, high, POINTS)
    width = max(width, (high - low) / POINTS)
    step = width / 4
    reach = 16
    count = math.ceil((high - low) / step) + 1
    mirrored = np.concatenate([draws, 2 * start - draws, 2 * stop - draws])
    bins = np.rint((mirrored - low) / step) + reach
    inside = bins[(bins >= 0) & (bins < count + 2 * reach)].astype(int)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / 4) ** 2)
    counts = np.bincount(inside, minlength=count + 2 * reach)
    heights = np.convolve(counts, kernel / kernel.sum(), "valid") / (len(draws) * step)
    return x, np.interp((x - low) / step, np.arange(count), heights)


def bin_edges(view: AxisRange, bins: int, *, whole: bool) -> Array:
    """The edges of at most `bins` bins. For whole numbers, each bin spans equally many."""
    if whole:
        step = math.ceil((view.width + 1) / bins)
        return view.low - 0.5 + step * np.arange(math.ceil((view.width + 1) / step) + 1.0)
    if is_point(np.array(view)):
        return view.low + (abs(view.low) or 1) * np.linspace(-0.5, 0.5, 26)
    return np.linspace(*view, bins + 1)


def are_whole(samples: Sequence[Array]) -> bool:
    return all(((draws == np.rint(draws)) & (np.abs(draws) < 1e12)).all() for draws in samples)
