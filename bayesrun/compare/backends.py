"""One model on both engines, each checking the other."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compare.agreement import SCORES, limit_for, scores_between
from bayesrun.compiler.analysis.variables import shape_words
from bayesrun.compiler.problem import Problem
from bayesrun.engines.jags import settings as jags_settings
from bayesrun.errors import ConvergenceWarning, ModelError
from bayesrun.fit import Fit
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inputs.sources import read_data
from bayesrun.results import display
from bayesrun.results.cells import Family
from bayesrun.results.draws import ROWS_DISPLAYED, Draws
from bayesrun.results.summary import Columns

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotnine import ggplot

ENGINES = {"jags": "JAGS", "stan": "Stan"}
PANELS = 12
_STATISTICS = ("mean", "sd", "5% quantile", "median", "95% quantile")


def compare_backends(
    model: Any, data: Any = None, *, stan: Any = None, **fit_options: Any
) -> BackendComparison:
    """Fit a model on JAGS, as written, and on Stan, and test whether the two posteriors agree.

    Args:
        model: A model in BUGS or Python.
        data: As for `Model.fit`.
        stan: A port of your own, as a `Model` or a file, to run in place of the translation.
        fit_options: Those of `Model.fit`, but for `backend`.

    Example:
        compare_backends(model, data, seed=1).verdict
    """
    if not hasattr(model, "spec"):
        raise ModelError(
            "The model to compare must be one that JAGS can run, in BUGS or Python.\n"
            'Give hand-written Stan second: compare_backends(model, data, stan="port.stan"), '
            "or --stan port.stan."
        )
    if "backend" in fit_options:
        raise ModelError("compare_backends runs both engines.\nLeave out backend.")
    own = {name: fit_options.pop(name, None) for name in ("cache", "progress")}
    settings = Settings.checked(**fit_options).seeded()
    shared = fit_options | own | {"seed": settings.seed}  # a data block draws alike for both
    for_jags, for_stan = _split_options(settings.options)
    on_stan, port, port_data = shared | {"options": for_stan}, model, data
    if stan is not None:
        port = model.from_file(stan) if isinstance(stan, str | PathLike) else stan
        on_stan |= {"monitor": None, "inits": None}  # these are in the names of `model`
        if not hasattr(port, "spec"):
            port_data = _data_for_port(Problem.pose(model.spec, data, settings.seed or 0), data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the verdict says it
        stan_fit = port.fit(port_data, backend="stan", **on_stan)
        as_written = shared | {"optimize": False, "options": for_jags}
        return BackendComparison(model.fit(data, backend="jags", **as_written), stan_fit)


def _split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    for_jags = {key: options[key] for key in ("modules", "factories") if key in options}
    jags_settings.check_options(for_jags)
    return for_jags, {key: value for key, value in options.items() if key not in for_jags}


def _data_for_port(problem: Problem, data: Any) -> dict[str, Any]:
    """What JAGS gets, with its inferred sizes and codes, and whatever else the user gave."""
    given, seen = read_data(data), problem.bound.data
    return {_stan_name(name): values for name, values in (given | dict(seen)).items()}


class BackendComparison(display.Displayed):
    """The result of `compare_backends`: two fits of one model, side by side.

    Attributes:
        fits: The fits, under "jags" and "stan".
        limit: The largest difference that chance explains, in Monte Carlo errors.
        notes: The variables that could not be compared.

    Example:
        both = compare_backends(model, data)
        both.verdict, both.table, both.plot()
    """

    def __init__(self, on_jags: Fit, on_stan: Fit) -> None:
        self.fits, self.seed = {"jags": on_jags, "stan": on_stan}, on_jags.seed
        self._draws, self.notes = _aligned(on_jags, on_stan)
        self._scores = scores_between(*self._draws.values())
        self._worst = np.fmax.reduce(np.abs(self._scores), axis=0, initial=0)
        self.limit = limit_for(self._scores)
        self.summaries = {engine: own.summary_columns() for engine, own in self._draws.items()}
        self.columns = self._tabulate()

    @property
    def converged(self) -> bool:
        """Whether both fits have converged."""
        return all(fit.converged for fit in self.fits.values())

    @property
    def verdict(self) -> str:
        """One of "agree", "disagree" and, if a fit has not converged, "inconclusive"."""
        if not self.converged:
            return "inconclusive"
        return "agree" if self.columns["within_limit"].all() else "disagree"

    @property
    def warnings(self) -> list[str]:
        """Why either fit has not converged."""
        return [f"{ENGINES[e]}: {text}" for e, fit in self.fits.items() for text in fit.warnings]

    @property
    def reasons(self) -> list[str]:
        """The grounds for the verdict, as sentences."""
        if not self.converged:
            return ["Chains that have not converged cannot check each other.", *self.warnings]
        row, beyond = self._worst.argmax(), np.count_nonzero(self._worst > self.limit)
        statistic = _STATISTICS[np.nan_to_num(np.abs(self._scores[:, row])).argmax()]
        largest = (
            f"The largest difference is in the {statistic} of {self.columns['Parameter'][row]}: "
            f"{self._worst[row]:.1f} Monte Carlo errors, where chance explains {self.limit:.1f}."
        )
        if not beyond:
            return [largest]
        return [
            f"{largest} Beyond that limit: {beyond:,} of {len(self._worst):,}.",
            "Check a port's precisions against sds, rates against scales, truncation and bounds. "
            "Otherwise one engine has missed part of the posterior: see the plot.",
        ]

    @property
    def table(self) -> DataFrame:
        """Per parameter: means, sds, Stan minus JAGS in Monte Carlo errors (`z_`), and speed."""
        import pandas as pd

        return pd.DataFrame(self.columns).set_index("Parameter")

    @property
    def timings(self) -> dict[str, dict[str, float]]:
        """Per engine, the seconds on the clock spent compiling, and on all the rest."""
        spent = {engine: fit.timings for engine, fit in self.fits.items()}
        return {
            engine: {"compile": t.get("compile", 0.0), "run": t["total"] - t.get("compile", 0.0)}
            for engine, t in spent.items()
        }

    def plot(self, family: Family = None, *, page: int = 1) -> ggplot:
        """Both engines' densities, overlaid.

        Args:
            family: Which elements, as in `summary`. By default, those that differ most.
            page: Which page, if there are too many for one.

        Example:
            compare_backends(model, data).plot("theta")
        """
        from bayesrun.plots.density import ggs_density

        if family is None and len(self._worst) > PANELS:
            family = list(self.columns["Parameter"][self._furthest(PANELS)])
        return ggs_density({ENGINES[e]: own for e, own in self._draws.items()}, family, page=page)

    @property
    def heading(self) -> str:
        """One line with the model, the verdict and the seed."""
        size = display.counted(len(self._worst), "parameter")
        name = self.fits["jags"].subject.name
        return f"{name} on JAGS and Stan: {self.verdict} ({size}, seed {self.seed})"

    @property
    def speeds(self) -> list[str]:
        """A sentence on each engine's times and effective draws per second."""
        return [
            f"{ENGINES[engine]}: compiled in {spent['compile']:.2f} s, ran in {spent['run']:.2f} s"
            + (f", least ESS per second {least:,.0f}." if math.isfinite(least) else ".")
            for engine, spent in self.timings.items()
            for least in [np.fmin.reduce(self.columns[f"ess_per_second_{engine}"])]
        ]

    def rows(self, most: int | None = None) -> display.TextRows:
        """The table as text, cut down to the parameters that differ most."""
        kept = {name: own[self._furthest(most)] for name, own in self.columns.items()}
        moments = {name: kept[name] for name in list(kept)[:5]} | {"sd": kept["sd_jags"]}
        header, *body = (row[:-1] for row in display.format_rows(moments))
        for at, row in enumerate(body):
            row += ["-" if np.isnan(z := kept[name][at]) else f"{z:+.1f}" for name in SCORES]
            row.append("" if kept["within_limit"][at] else "*")
        return [[*header, *SCORES, ""], *body]

    def _furthest(self, count: int | None) -> Array:
        return np.sort(np.argsort(-self._worst, stable=True)[:count])

    def _display(self) -> display.Display:
        left_out = len(self._worst) - ROWS_DISPLAYED
        more = [f"... and {left_out:,} that differ less; .table has them all."] * (left_out > 0)
        remarks = [*more, *self.reasons, *self.speeds, *self.notes]
        return display.Display(self.heading, self.rows(ROWS_DISPLAYED), remarks)

    def _tabulate(self) -> Columns:
        summaries = self.summaries
        return {
            "Parameter": summaries["jags"]["Parameter"],
            **{f"{key}_{e}": own[key] for key in ("mean", "sd") for e, own in summaries.items()},
            **dict(zip(SCORES, self._scores, strict=True)),
            "within_limit": self._worst <= self.limit,
            **{
                f"ess_per_second_{engine}": own["ess_bulk"] / self.timings[engine]["run"]
                for engine, own in summaries.items()
            },
        }


def _stan_name(name: str) -> str:
    return name.replace(".", "_")


def _aligned(on_jags: Fit, on_stan: Fit) -> tuple[dict[str, Draws], list[str]]:
    """The variables that both have, under JAGS's names and shapes, and a note on the others."""
    theirs = {name: name if name in on_stan.layouts else _stan_name(name) for name in on_jags.shown}
    layouts = {}
    for name in (name for name in theirs if theirs[name] in on_stan.layouts):
        ours, other = on_jags.layouts[name], on_stan.layouts[theirs[name]]
        if ours.shown.squeeze().shape != other.shown.squeeze().shape:
            raise ModelError(
                f"{name} is {shape_words(ours.shape)} on JAGS, but {shape_words(other.shape)} on "
                "Stan.\nDeclare it in the same shape, or give it another name to leave it out."
            )
        if ours.shown.any():
            layouts[name] = ours
    if not layouts:
        raise ModelError(
            f"The two models share no variable: JAGS has {', '.join(on_jags.shown)}, and Stan has "
            f"{', '.join(on_stan.shown)}.\nUse the same names, with _ in Stan for a dot in BUGS."
        )

    def fetch(name: str) -> Array:
        return on_stan[theirs[name]].reshape(on_stan.chains, on_stan.draws, *layouts[name].shape)

    known = {*on_jags.layouts, *map(_stan_name, on_jags.layouts)}
    alone = {
        "JAGS": [name for name in theirs if theirs[name] not in on_stan.layouts],
        "Stan": [name for name in on_stan.shown if name not in known],
    }
    notes = [f"Only on {e}, so not compared: {', '.join(own)}." for e, own in alone.items() if own]
    return {
        "jags": Draws(layouts, list(layouts), on_jags.__getitem__, on_jags.chains, on_jags.draws),
        "stan": Draws(layouts, list(layouts), fetch, on_stan.chains, on_stan.draws),
    }, notes
