"""Fitting made-up data sets, and setting each fit beside the values that made its data."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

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
from bayesrun.inference.batches.journal import Journal
from bayesrun.inference.batches.run import fit_many
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.storage.identity import digest
from bayesrun.inputs.sources import read_data
from bayesrun.model import Model
from bayesrun.options import check_share, check_whole
from bayesrun.results.summary import credible_interval

LOG_LIKELIHOOD = "log likelihood"
MOST_SIMULATIONS = 1_000_000
RANKED_DRAWS = (19, 999)  # the fewest and the most draws that a true value is ranked among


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


def study(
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
    """At the truth, then at some draws. A fit that ignored its data would pass every other test."""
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
