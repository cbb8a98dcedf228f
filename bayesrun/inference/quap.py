"""The quadratic approximation: a normal distribution at the posterior's mode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.special import ndtri

from bayesrun.arrays import Array
from bayesrun.compiler.numeric.completion import Stream
from bayesrun.compiler.numeric.mode import Peak, climb, examine
from bayesrun.compiler.numeric.start import starting_values
from bayesrun.compiler.problem import Problem
from bayesrun.errors import ModelError
from bayesrun.inference.approximation import ApproximateDraws
from bayesrun.inference.direct import DirectModel
from bayesrun.inference.locate import far_peaks, first_guess, locate
from bayesrun.inference.prior.prior import draws_and_seed
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.statements import Spec
from bayesrun.options import check_share
from bayesrun.results.cells import Cells, Family
from bayesrun.results.summary import Columns

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_PARAMETERS = 200
_STARTS = 3
_ON_THE_BOUND = 100  # a standard deviation of this many times the distance to it
_USE_FIT = "Use fit(), which needs no mode"


def quap(spec: Spec, data: Any, draws: int, seed: int | None) -> Quap:
    """The work of `Model.quap`."""
    draws, seed = draws_and_seed(draws, seed)
    problem = Problem.pose(spec, data, seed)
    problem.require_observations()
    space = DirectModel(problem)
    _check_parameters(space)
    with np.errstate(all="ignore"):
        starts = starting_values(space.bound, [{}] * _STARTS, (0,))
        points = np.vstack([space.unbounded(space.points(start)) for start in starts])
        best, *others = _peaks(space, points)
        _check_peak(space, best, np.median(points, axis=0))
        modes = [space.natural(peak.point) for peak in (best, *others) if not peak.trouble]
        upper_only = np.isinf(space.lower) & np.isfinite(space.upper)
        # The gradient is zero at the mode, so the curvature changes scale by the slopes alone.
        slopes = np.exp(space.log_jacobian(best.point)) * np.where(upper_only, -1, 1)
    return Quap(space, modes, slopes[:, None] * best.axes, draws, seed)


class Quap(ApproximateDraws):
    """A normal distribution at the posterior's mode, with draws that behave like a fit's.

    `outside` is the share of the normal's draws that were impossible, and were drawn again.

    Example:
        quap = model.quap(data, seed=1)
        quap.summary(), quap.covariance
    """

    def __init__(
        self, space: DirectModel, modes: Sequence[Array], axes: Array, draws: int, seed: int
    ) -> None:
        self._space, self._mode, self._factor = space, modes[0], axes
        self._sd = np.linalg.norm(axes, axis=1)
        self._is_unique = all((np.abs(other - self._mode) < self._sd).all() for other in modes)
        points, self.outside = self._draw(draws, np.random.default_rng([seed, Stream.QUAP]))
        super().__init__(space, points, seed)

    def _draw(self, draws: int, rng: np.random.Generator) -> tuple[Array, float]:
        kept, size = np.empty((0, self._space.size)), max(draws, 1000)
        for batches in range(1, 101):
            points = self._mode + rng.normal(size=(size, len(self._mode))) @ self._factor.T
            kept = np.concatenate([kept, points[np.isfinite(self._space.log_density(points))]])
            if len(kept) >= draws:
                return kept[:draws], 1 - len(kept) / (batches * size)
        raise ModelError(
            "Over 99% of the normal approximation lies where the model is impossible, so it does "
            f"not describe the posterior.\n{_USE_FIT}."
        )

    def _to_show(self) -> list[str]:
        hidden = {block.name for block in self._space.hidden}
        return [name for name in self._parameters() if name not in hidden]

    @property
    def covariance(self) -> DataFrame:
        """The normal's covariance matrix, with a row and a column for each parameter.

        Example:
            quap.covariance.loc["a", "b"]
        """
        import pandas as pd

        return pd.DataFrame(self._factor @ self._factor.T, self._space.names, self._space.names)

    @property
    def notes(self) -> list[str]:
        """Reasons to doubt the approximation."""
        notes = []
        if self.outside >= 0.001:
            notes.append(
                f"{self.outside:.1%} of the normal lies where the model is impossible. The summary "
                "of the parameters includes that part; draws, plots and predictions leave it out."
            )
        if not self._is_unique:
            notes.append("The posterior has more than one mode. This is the heaviest one found.")
        return notes

    def summary(
        self,
        family: Family = None,
        prob: float = 0.89,
        interval: Literal["hdi", "eti"] = "eti",
        *,
        indices: bool = False,
    ) -> DataFrame:
        """A row for each element: `mean, sd, lower, upper, median`.

        A parameter is summarised by the normal itself, and anything else by its draws.

        Args:
            family: A regular expression, a slice such as "b[,1]", or a list of exact names.
            prob: The mass between `lower` and `upper`.
            interval: "eti" for equal tails, or "hdi" for the shortest interval.
            indices: Put `Variable`, and a column of labels for each dimension, first.

        Example:
            quap.summary(prob=0.95)
        """
        return super().summary(family, prob, interval, indices=indices)

    def _summarise(
        self, selection: Sequence[Cells], prob: float = 0.89, interval: str = "eti"
    ) -> Columns:
        check_share("prob", prob)
        drawn, half = (
            super()._summarise(selection, prob, interval),
            ndtri((1 + prob) / 2) * self._sd,
        )
        column_of = {name: column for column, name in enumerate(self._space.names)}
        at = np.array([column_of.get(name, -1) for name in drawn["Parameter"]], int)
        mode = self._mode
        normal = {"mean": mode, "sd": self._sd, "lower": mode - half, "upper": mode + half}
        normal["median"] = mode
        numbers = {key: np.where(at < 0, drawn[key], exact[at]) for key, exact in normal.items()}
        return {"Parameter": drawn["Parameter"], **numbers}

    @property
    def heading(self) -> str:
        return f"Quadratic approximation of {self.problem.name}, with 89% intervals"


def _refusal(space: DirectModel, column: int, fault: str, cure: str) -> ModelError:
    return ModelError(space.block_of(column).statement.place.explain(fault, cure))


def _check_parameters(space: DirectModel) -> None:
    if space.discrete.any():
        column = int(np.argmax(space.discrete))
        fault = f"{space.names[column]} is discrete, so the posterior has no curvature to measure."
        raise _refusal(space, column, fault, "Use grid(), which sums over it exactly, or fit().")
    if not 0 < space.size <= MAX_PARAMETERS:
        raise ModelError(
            f"The data inform {space.size:,} parameters, and quap takes 1 to {MAX_PARAMETERS}.\n"
            "Use fit()."
        )


def _peaks(space: DirectModel, starts: Array) -> list[Peak]:
    """The peaks of the density, the heaviest first, on the unbounded scale with no Jacobian.

    If the highest point found is no true peak, it is given alone, so that it can be explained.
    """

    def height(free: Array) -> Array:
        heights = space.log_density(space.natural(free))
        return np.where(heights < np.inf, heights, -np.inf)

    spread = np.diag(first_guess(space).axes)
    peaks = [examine(height, peak) for peak in climb(height, starts, spread)]
    if all(peak.trouble for peak in peaks) and any(peak.trouble == "wall" for peak in peaks):
        inside = locate(space, space.log_density).hills[0].centre  # a climb can jam at a wall
        if np.isfinite(height(inside[None])[0]):
            peaks.append(examine(height, *climb(height, inside[None], spread)))
    peaks += far_peaks(space, height, spread, peaks)
    highest = min(peaks, key=lambda peak: 1e-6 * bool(peak.trouble) - peak.height)
    sound = [peak for peak in peaks if not peak.trouble]
    sound.sort(key=lambda peak: -peak.log_mass - space.log_jacobian(peak.point).sum())
    return [highest] if highest.trouble else sound


def _check_peak(space: DirectModel, peak: Peak, start: Array) -> None:
    """Refuse a mode that no normal fits. Nearness to a bound is judged against `start`."""
    mode, spread = space.natural(peak.point), np.linalg.norm(peak.axes, axis=1)
    bounded = np.isfinite(space.lower) | np.isfinite(space.upper)
    adrift = np.abs(peak.point - start) > 8 if peak.trouble else spread > _ON_THE_BOUND
    nearest = np.where(mode - space.lower < space.upper - mode, space.lower, space.upper)
    at_end = (
        bounded & adrift & (np.abs(mode - nearest) < 2e-3 * np.abs(space.natural(start) - nearest))
    )
    if at_end.any():
        column = int(np.argmax(np.abs(peak.point - start) * at_end))
        fault = (
            f"The posterior is highest where {space.names[column]} is {nearest[column]:g}, on the "
            "boundary of its range, so no normal curve fits it."
        )
        raise _refusal(space, column, fault, f"{_USE_FIT}, or a prior that falls to 0 there.")
    if peak.trouble:
        share = np.abs(peak.direction) / np.maximum(spread, 1e-300)
        columns = np.flatnonzero(share >= 0.3 * share.max())
        fault, cure = _TROUBLES[peak.trouble]
        names = listed(space.names[column] for column in columns)
        raise _refusal(space, int(columns[0]), fault.format(names), cure)


_TROUBLES = {
    "wall": (
        "The posterior is highest on a boundary that the data or another parameter set for {}, so "
        "no normal curve fits it.",
        f"{_USE_FIT}, or grid().",
    ),
    "flat": (
        "The Hessian is not positive definite: at its highest, the posterior is flat along {}.",
        "The data do not settle these. Give them informative priors, or drop a redundant one.",
    ),
    "corner": (
        "The posterior's mode is a sharp corner in {}, so it has no curvature to measure.",
        f"{_USE_FIT}, or a smooth prior such as the normal.",
    ),
    "unfinished": (
        "No mode was found: the posterior keeps rising along {}.",
        f"{_USE_FIT}, or more informative priors.",
    ),
}
