"""Parameter recovery, and simulation-based calibration (Talts et al., 2018)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesrun.errors import ModelError
from bayesrun.inference.batches.batch import Batch
from bayesrun.inference.batches.simulations import LOG_LIKELIHOOD, study
from bayesrun.inputs.labels import listed
from bayesrun.model import Model
from bayesrun.results.cells import Family
from bayesrun.results.display import Display, Displayed, frame_rows

if TYPE_CHECKING:
    from plotnine import ggplot

COVERAGES = (0.5, 0.8, 0.95)
FALSE_ALARMS = 0.01  # the most often that a right model fails its calibration
_GROUPS = ["model", "backend", "Parameter"]


@dataclass(frozen=True, repr=False, eq=False)
class Recovery(Displayed):
    """`estimates` has a row per simulation, fit and parameter. `table` sums them up."""

    batch: Batch
    estimates: pd.DataFrame
    table: pd.DataFrame

    def plot(self, family: Family = None, *, page: int = 1) -> ggplot:
        """Each estimate and its interval, against the truth."""
        from bayesrun.plots.calibration import recovery_plot

        return recovery_plot(self.estimates, family, page)

    def _display(self) -> Display:
        return Display("", frame_rows(self.table, 3), str(self.batch).splitlines())


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Displayed):
    """`ranks` has a row per simulation, fit and parameter. `table` has coverages and tests."""

    batch: Batch
    ranks: pd.DataFrame
    table: pd.DataFrame

    @property
    def warnings(self) -> list[str]:
        """Why the model has not passed. Empty if it has."""
        off = self.table[self.table["p_value"] < FALSE_ALARMS / len(self.table)]
        names = dict.fromkeys(off.index.get_level_values("Parameter"))
        failed = sum("file" not in result for _, result in self.batch.results())
        return [
            *([f"The ranks of {listed(names)} are not uniform."] if names else []),
            *([f"{failed:,} fits failed, and the rest are no fair sample."] if failed else []),
        ]

    @property
    def passed(self) -> bool:
        return not self.warnings

    def plot(self, family: Family = None, *, page: int = 1) -> ggplot:
        """Histograms of the ranks, which are flat if the fits are right."""
        from bayesrun.plots.calibration import rank_plot

        return rank_plot(self.ranks, family, page)

    def _display(self) -> Display:
        verdict = self.warnings or ["No sign of miscalibration."]
        return Display("", frame_rows(self.table, 3), [*verdict, *str(self.batch).splitlines()])


def recover(
    model: Model,
    data: Any = None,
    *,
    values: Any = None,
    simulations: int | None = None,
    prob: float = 0.95,
    fitted: Any = None,
    **batch_options: Any,
) -> Recovery:
    """Simulate data sets like `data` from known values, fit each, and see if the values return.

    Args:
        model: The model that makes the data.
        data: As for `fit`. They give sizes and predictors.
        values: A mapping, or a list or frame of them that are used in turn. Whatever they leave
            out is drawn from the prior.
        simulations: How many data sets: by default 100, or one for each of several `values`.
        prob: The mass of the intervals whose coverage is counted.
        fitted: Other models to fit, in place of `model`.
        batch_options: Those of `fit_many`.

    Example:
        recover(coin, {"N": 24}, values={"theta": 0.3}, simulations=20).table
    """
    settings = _settings(values)
    if simulations is None:
        simulations = len(settings) if len(settings) > 1 else 100
    batch, rows = study(model, data, settings, simulations, prob, fitted=fitted, **batch_options)
    estimates = rows[rows["Parameter"] != LOG_LIKELIHOOD].drop(columns="rank")
    estimates = estimates.reset_index(drop=True)
    estimates["covered"] = estimates["truth"].between(estimates["lower"], estimates["upper"])
    return Recovery(batch, estimates, _tabulate(estimates, _accuracy))


def calibrate(
    model: Model,
    data: Any = None,
    *,
    simulations: int = 200,
    fitted: Any = None,
    **batch_options: Any,
) -> Calibration:
    """Simulation-based calibration: if fits are right, true values rank uniformly among the draws.

    Args:
        model: The model whose prior gives the true values, and then the data.
        data: As for `fit`. They give sizes and predictors.
        simulations: How many data sets to simulate and fit.
        fitted: Other models to fit, in place of `model`.
        batch_options: Those of `fit_many`.

    Example:
        calibrate(coin, {"N": 24}, simulations=40).passed
    """
    batch, rows = study(model, data, [None], simulations, 0.95, fitted=fitted, **batch_options)
    ranks = rows[["simulation", *_GROUPS, "status", "rank"]]
    return Calibration(batch, ranks, _tabulate(ranks, _uniformity))


def _settings(values: Any) -> list[Any]:
    if values is None or isinstance(values, Mapping):
        return [values]
    each = values.to_dict("records") if isinstance(values, pd.DataFrame) else values
    if not (isinstance(each, list | tuple) and each and all(isinstance(v, Mapping) for v in each)):
        raise ModelError(
            f'values is {values!r:.80}.\nGive a mapping such as {{"theta": 0.3}}, a list of '
            "mappings, or a frame with a row for each simulation."
        )
    return list(each)


def _tabulate(rows: pd.DataFrame, measure: Any) -> pd.DataFrame:
    """Indexed by `Parameter`, after the model and the backend where these vary."""
    found = {key: measure(own) for key, own in rows.groupby(_GROUPS, sort=False)}
    table = pd.DataFrame(found.values(), pd.MultiIndex.from_tuples(found, names=_GROUPS))
    return table.droplevel([name for name in _GROUPS[:2] if rows[name].nunique() == 1])


def _accuracy(own: pd.DataFrame) -> dict[str, float]:
    error = own["mean"] - own["truth"]
    varies = own["truth"].nunique() > 1 and own["mean"].nunique() > 1
    return {
        "truth": own["truth"].mean(),
        "bias": error.mean(),
        "rmse": np.sqrt(np.square(error).mean()),
        "correlation": own["truth"].corr(own["mean"]) if varies else np.nan,
        "coverage": own["covered"].mean(),
        "width": (own["upper"] - own["lower"]).mean(),
        "fits": len(own),
    }


def _uniformity(own: pd.DataFrame) -> dict[str, float]:
    """One Kolmogorov-Smirnov test sees bias; another, of distances from the middle, sees spread."""
    from scipy.stats import kstwo

    ranks = own["rank"].to_numpy()
    distances, count = np.abs(2 * ranks - 1), len(ranks)
    gaps = np.sort([ranks, distances]) - (np.arange(count) + 0.5) / count
    return {
        **{f"coverage_{level * 100:g}": (distances < level).mean() for level in COVERAGES},
        "p_value": min(1.0, 2 * kstwo.sf(np.abs(gaps).max() + 0.5 / count, count)),
        "fits": count,
    }
