"""Parameter recovery, and simulation-based calibration (Talts et al., 2018)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import Stream
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError
from bayesrun.fit import Fit
from bayesrun.inference.batches.batch import Batch
from bayesrun.inference.batches.folder import Journal
from bayesrun.inference.batches.run import fit_many
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.storage.identity import digest
from bayesrun.inputs.labels import listed
from bayesrun.inputs.sources import read_data
from bayesrun.model import Model
from bayesrun.options import check_share, check_whole
from bayesrun.results.cells import Family
from bayesrun.results.display import Display, Displayed, frame_rows
from bayesrun.results.summary import credible_interval

if TYPE_CHECKING:
    from plotnine import ggplot

COVERAGES = (0.5, 0.8, 0.95)
FALSE_ALARMS = 0.01  # the most often that a right model fails its calibration
_GROUPS = ["model", "backend", "Parameter"]

LOG_LIKELIHOOD = "log likelihood"
MOST_SIMULATIONS = 1_000_000
RANKED_DRAWS = (19, 999)  # the fewest and the most draws that a true value is ranked among


@dataclass(frozen=True, repr=False, eq=False)
class Recovery(Displayed):
    """The result of `recover`.

    Attributes:
        batch: The fits.
        estimates: A row for each simulation, model and parameter, with its `truth`.
        table: Each parameter's bias, rmse, correlation with the truth, coverage and width.
    """

    batch: Batch
    estimates: pd.DataFrame
    table: pd.DataFrame

    def plot(self, family: Family = None, *, page: int = 1) -> ggplot:
        """Each estimate and its interval, against the truth.

        Args:
            family: Which elements, as in `Fit.summary`.
            page: Which page, if there are too many for one.

        Example:
            recover(coin, {"N": 24}).plot()
        """
        from bayesrun.plots.calibration import recovery_plot

        return recovery_plot(self.estimates, family, page)

    def _display(self) -> Display:
        return Display("", frame_rows(self.table, 3), str(self.batch).splitlines())


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Displayed):
    """The result of `calibrate`.

    Attributes:
        batch: The fits.
        ranks: A row for each simulation, model and parameter, with the truth's rank as a share.
        table: Each parameter's coverages, and the p-value of its ranks' being uniform.
    """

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
        """Whether every fit ran, and no parameter's ranks are far from uniform."""
        return not self.warnings

    def plot(self, family: Family = None, *, page: int = 1) -> ggplot:
        """Histograms of the ranks, which are flat if the fits are right.

        Args:
            family: Which elements, as in `Fit.summary`.
            page: Which page, if there are too many for one.

        Example:
            calibrate(coin, {"N": 24}).plot()
        """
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
    batch, rows = _study(model, data, settings, simulations, prob, fitted=fitted, **batch_options)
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
    batch, rows = _study(model, data, [None], simulations, 0.95, fitted=fitted, **batch_options)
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


class _Simulations(Mapping[int, Any]):
    """Data sets that are made when they are asked for, each from a seed of its own."""

    def __init__(
        self, model: Model, data: Any, values: Sequence[Any], count: int, seed: int
    ) -> None:
        self._model, self._data, self._values = model, read_data(data), values
        self._count, self._seed = count, seed
        self.truths: dict[int, Mapping[str, Any]] = {}

    def __getitem__(self, number: int) -> Any:
        made = self._model.simulate(
            self._data,
            values=self._values[(number - 1) % len(self._values)],
            seed=int(digest(self._seed, "simulation", number)[:15], 16),
        )
        self.truths[number] = made.truth
        return made

    def __iter__(self) -> Iterator[int]:
        return iter(range(1, self._count + 1))

    def __len__(self) -> int:
        return self._count


def _study(
    model: Model, data: Any, values: Sequence[Any], count: int, prob: float, **options: Any
) -> tuple[Batch, pd.DataFrame]:
    """The batch, and a row for each simulation, fit and parameter."""
    if not isinstance(model, Model):
        raise ModelError(f"{model!r:.80} is not a model.\nGive an instance, such as Coin().")
    check_whole("simulations", count, 2, MOST_SIMULATIONS)
    check_share("prob", prob)
    out, seed = options.get("out"), options.pop("seed", None)
    if seed is None and out is not None:
        seed = (Journal(Path(out).expanduser()).plan or {}).get("seed")
    seed = Settings.checked(seed=seed).seeded().seed
    made = _Simulations(model, data, values, count, seed or 0)
    batch = fit_many(options.pop("fitted", None) or model, made, seed=seed, **options)
    parts = [
        {"simulation": entry.key[0], "model": entry.model, "backend": entry.backend}
        | {"status": result["status"]}
        | _beside(batch.fit_of(result), made.truths[entry.key[0]], prob)
        for entry, result in batch.results()
        if "file" in result
    ]
    if not parts:
        raise DataError("\n".join(["No simulated data set could be fitted.", *batch.warnings]))
    sizes = [len(part["Parameter"]) for part in parts]
    columns = {
        name: np.concatenate([np.resize(p[name], n) for p, n in zip(parts, sizes, strict=True)])
        for name in parts[0]
    }
    return batch, pd.DataFrame(columns)


def _beside(fit: Fit, truth: Mapping[str, Any], prob: float) -> dict[str, Array]:
    """The columns for one fit: each parameter's truth, its estimate and the truth's rank."""
    known = {
        name: np.asarray(value, float)
        for name, value in truth.items()
        if name in fit.layouts and np.shape(value) == fit.layouts[name].shape
    }
    names, true, rows, ends = [], [], [], []
    for cells in (each for each in fit.select() if each.layout.name in known):
        layout, values = cells.layout, known[cells.layout.name].ravel()
        cells = cells[~layout.constant.ravel()[cells.flat] & ~np.isnan(values[cells.flat])]
        if len(cells):
            names += cells.names()
            true.append(values[cells.flat])
            rows.append(fit.read([cells]).reshape(len(cells), -1))
            ends.append(credible_interval(rows[-1], prob, discrete=layout.discrete))
    if not names:
        raise ModelError(
            f"{fit.subject.name} shows no variable with the name and shape of a simulated one.\n"
            "Use the same names in both models, and check monitor=."
        )
    draws, actual = np.concatenate(rows), np.concatenate(true)
    lower, upper = np.concatenate(ends, axis=1)
    table = {
        "truth": actual,
        "mean": draws.mean(1),
        "sd": draws.std(1),
        "lower": lower,
        "upper": upper,
    }
    spaced = _nearly_independent(fit)
    draws = draws[:, spaced]
    if (fits := _log_likelihoods(fit, known, spaced)) is not None:
        names.append(LOG_LIKELIHOOD)
        table = {name: np.append(column, np.nan) for name, column in table.items()}
        actual, draws = np.append(actual, fits[0]), np.vstack([draws, fits[1:]])
    rng = np.random.default_rng([fit.seed, Stream.RANKS])
    return {"Parameter": np.array(names), **table, "rank": _ranks(actual, draws, rng)}


def _nearly_independent(fit: Fit) -> Array:
    """Evenly spaced draws, two effective draws apart: neighbours would pile ranks at the ends."""
    total = fit.chains * fit.draws
    count = np.clip((fit.record.diagnosis.least_ess or total) // 2, *RANKED_DRAWS)
    return np.linspace(0, total - 1, int(min(count, total))).astype(int)


def _log_likelihoods(fit: Fit, truth: Mapping[str, Array], chosen: Array) -> Array | None:
    """The log likelihood at the truth, then at some draws, or None if it cannot be had.

    It is ranked too, since a fit that ignored its data would pass every other test.
    """
    if not isinstance(fit.subject, Problem):
        return None
    bound = fit.subject.bound
    free = bound.names_with(Role.FREE)
    if not free or not truth.keys() >= set(free):
        return None
    values = {
        name: np.vstack([truth[name].ravel(), fit[name].reshape(-1, truth[name].size)[chosen]])
        for name in free
    }
    return log_density(bound, values, [Role.OBSERVED])


def _ranks(truth: Array, draws: Array, rng: np.random.Generator) -> Array:
    """As shares, with ties broken at random, so that right ranks are uniform from 0 to 1."""
    below, tied = (draws < truth[:, None]).sum(1), (draws == truth[:, None]).sum(1)
    return (below + rng.random(len(truth)) * (tied + 1)) / (draws.shape[1] + 1)
