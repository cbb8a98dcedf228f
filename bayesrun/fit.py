"""`Fit`, and the methods that it shares with prior draws and approximations.

The methods import what they call when they are called, so that a plain fit starts quickly.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.derive import ModelDraws
from bayesrun.checks.states import DEVIANCE, deviance
from bayesrun.compiler.numeric.completion import Completion, Stream, Values, is_large
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import Engine, Target
from bayesrun.errors import ConvergenceWarning, ModelError
from bayesrun.results.cells import Partial, find_part
from bayesrun.results.datatree import Groups, Labelled
from bayesrun.results.record import Record, Segment, joined_draws

if TYPE_CHECKING:
    from bayesrun.checks.criteria.grouping import OutcomeNames
    from bayesrun.checks.criteria.pointwise import Pointwise
    from bayesrun.checks.evidence.marginal_likelihood import Evidence
    from bayesrun.checks.predict.prediction import Feedback, Prediction
    from bayesrun.checks.predict.prediction_model import NewLevels
    from bayesrun.compare.criteria import Criterion, Dic
    from bayesrun.inference.mcmc.handwritten import Posed
    from bayesrun.inference.mcmc.settings import Settings
    from bayesrun.results.draws import Draws

PACKAGE = (str(Path(__file__).parent),)


class Predictive(ModelDraws):
    """Draws of a model's unknowns, from its prior or its posterior, that can predict."""

    subject: Posed

    @property
    def problem(self) -> Problem:
        """The model with its data. For hand-written Stan, which has no structure, an error."""
        if not isinstance(self.subject, Problem):
            raise ModelError(
                f"This needs the model's structure, and {self.subject.text.file} is hand-written "
                "Stan.\nWrite the model in BUGS or Python, or compute it in generated quantities."
            )
        return self.subject

    @property
    def stan_data(self) -> Mapping[str, Array] | None:
        """The data of a hand-written Stan program. For any other model, None."""
        return None if isinstance(self.subject, Problem) else self.subject.data

    def predict(
        self,
        data: Any = None,
        *,
        new_levels: NewLevels = "error",
        do: Mapping[str, Any] | None = None,
        feedback: Feedback = "observed",
        seed: int | None = None,
        draws: int | None = None,
    ) -> Prediction:
        """Draws of the outcomes and derived nodes, for the fitted data or for new data.

        Whatever the model computes from the fitted data as a whole, such as `mean(x)`, keeps its
        fitted value.

        Args:
            data: New rows or groups, in any form that `fit` takes. Sizes follow from them.
            new_levels: What a group that was not fitted gets: an "error", a "sample" from its
                population, or the "average", which is that population's centre.
            do: Nodes to fix by intervention, as in `{"b": 0}`. What depends on them is drawn anew.
            feedback: A series is predicted one step ahead of its "observed" past, or run forward
                on its own "predicted" values.
            seed: For the random draws. By default, the fit's.
            draws: Use only this many evenly spaced draws.

        Example:
            new = fit.predict({"weight": [40, 60], "village": ["A", "B"]}, new_levels="sample")
            new.frame("height")
        """
        from bayesrun.checks.predict.prediction import predict

        seed = self.seed if seed is None else seed
        return predict(self.problem, self, seed, data, new_levels, do, feedback, draws)


class Posterior(Predictive):
    """Draws of a posterior, from a fit or an approximation, that can also be scored."""

    @cached_property
    def scored_problem(self) -> Problem:
        """The problem that the criteria score: without given states that other data imply."""
        from bayesrun.checks.criteria.pointwise import without_implied_states

        return without_implied_states(self.problem, self)

    def log_likelihood(self) -> Draws:
        """The log density of each observation at each draw, with a variable for each outcome.

        Discrete unknowns are summed out. For hand-written Stan, it is the program's `log_lik`.

        Example:
            fit.log_likelihood()["y"].sum(axis=-1)
        """
        from bayesrun.checks.criteria.pointwise import log_likelihood, stan_log_likelihood

        if self.stan_data is not None:
            return stan_log_likelihood(self)
        return log_likelihood(self.scored_problem, self)

    def loo(self, by: Any = None, outcome: OutcomeNames = None) -> Criterion:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Args:
            by: Leave out whole groups, with their own latent variables integrated out. It names an
                id column, a dimension or a latent variable, or gives a label for each row.
            outcome: The outcome or outcomes to score. By default, all.

        Example:
            fit.loo(by="site").elpd
        """
        from bayesrun.compare.criteria import loo

        return loo(self._pointwise(by, outcome))

    def waic(self, by: Any = None, outcome: OutcomeNames = None) -> Criterion:
        """The widely applicable information criterion. `loo` is the more reliable.

        Args:
            by: Score whole groups, as in `loo`.
            outcome: The outcome or outcomes to score. By default, all.

        Example:
            fit.waic().elpd
        """
        from bayesrun.compare.criteria import waic

        return waic(self._pointwise(by, outcome))

    def dic(self) -> Dic:
        """The deviance information criterion, with `.dic`, `.mean_deviance` and `.p`.

        Example:
            fit.dic().dic
        """
        from bayesrun.compare.criteria import dic

        return dic(self.scored_problem, self)

    def _pointwise(self, by: Any, outcome: OutcomeNames) -> Pointwise:
        from bayesrun.checks.criteria.pointwise import pointwise, stan_pointwise

        if self.stan_data is not None:
            return stan_pointwise(self, self.stan_data, by, outcome)
        return pointwise(self.scored_problem, self, by, outcome)

    def _arviz_groups(self) -> Groups:
        from bayesrun.checks.arviz_groups import arviz_groups, with_stan_likelihood

        if self.stan_data is not None:
            return with_stan_likelihood(super()._arviz_groups(), self)
        return super()._arviz_groups() | arviz_groups(self.scored_problem, self, self.seed)


def _by_chain(parts: Sequence[Array], segments: Sequence[Segment], shape: tuple[int, ...]) -> Array:
    shaped = [p.reshape(s.chains, s.draws, *shape) for p, s in zip(parts, segments, strict=True)]
    return shaped[0] if len(shaped) == 1 else np.concatenate(shaped, axis=1)


class Fit(Posterior):
    """Posterior draws from JAGS or Stan, with the verdict on whether to trust them.

    `Model.fit` and `bayesrun.load` make one. Only the parameters are held: every other variable
    is computed from them when it is asked for.

    Example:
        fit = model.fit("touch.csv", seed=1)
        fit.converged, fit.summary(), fit["theta"]
    """

    def __init__(
        self,
        subject: Posed,
        settings: Settings,
        record: Record,
        segments: Sequence[Segment],
    ) -> None:
        assert settings.seed is not None
        self.subject, self.settings, self.record = subject, settings, record
        self.segments, self.seed = tuple(segments), settings.seed
        layouts, self._completions = segments[0].layouts, []
        self._partials: dict[str, Partial] = {}
        if isinstance(subject, Problem):
            shown, variables = subject.default_shown, subject.bound.variables
            own = Stream.COMPLETING if record.backend == Target.JAGS else Stream.COMPLETING_STAN
            self._completions = [
                Completion(
                    subject.bound, s.parameters, s.chains * s.draws, (self.seed, number, own)
                )
                for number, s in enumerate(segments)
            ]
        else:
            shown, variables = subject.default_shown(layouts), {}
        sources: Sequence[Values] = self._completions
        sources = sources or [segment.parameters for segment in segments]

        wants_deviance = DEVIANCE.name in (settings.monitor or ()) and DEVIANCE.name not in layouts
        if wants_deviance:
            layouts = {**layouts, DEVIANCE.name: DEVIANCE}

        def fetch(name: str) -> Array:
            if wants_deviance and name == DEVIANCE.name:
                return deviance(self.problem, self)
            return _by_chain([values(name) for values in sources], segments, layouts[name].shape)

        draws = sum(segment.draws for segment in segments)
        super().__init__(
            layouts, settings.monitor or shown, fetch, settings.chains, draws, variables
        )

    def __getitem__(self, name: str) -> Array:
        """The read-only draws of a variable, a slice or an element, as `(chain, draw, ...)`.

        Subscripts count from 1, or are labels: `fit["b"]`, `fit["b[,1]"]`, `fit["a[Drug]"]`.
        """
        if (name := str(name)) not in self.layouts and self._completions:
            layout, index = find_part(self.layouts, name)
            size = layout.shown.size
            if layout.name in self._variables and is_large(self.chains * self.draws, size):
                flat = np.arange(size).reshape(layout.shape)[*index]
                parts = [each.part(layout.name, flat.ravel()) for each in self._completions]
                return _by_chain(parts, self.segments, flat.shape)
        return super().__getitem__(name)

    def shown_draws(self, name: str) -> Array | Partial:
        """Draws of at least a variable's shown cells. If those are few, no others are computed."""
        shown = self.layouts[name].shown
        if not self._completions or name in self.derived or 2 * shown.sum() >= shown.size:
            return self[name]
        if name not in self._partials:
            flat = np.flatnonzero(shown)
            parts = [completion.part(name, flat) for completion in self._completions]
            self._partials[name] = Partial(flat, _by_chain(parts, self.segments, flat.shape))
        return self._partials[name]

    @property
    def backend(self) -> Engine:
        """The engine that made the draws: "jags" or "stan"."""
        return cast(Engine, self.record.backend)

    @property
    def source(self) -> str:
        """The program that the engine ran."""
        return self.record.source

    @property
    def rewrites(self) -> list[str]:
        """A sentence on each exact change that was made to the model before it ran."""
        return list(self.record.rewrites)

    @property
    def timings(self) -> dict[str, float]:
        """Seconds on the clock, by stage."""
        return dict(self.record.timings)

    @property
    def converged(self) -> bool:
        """Whether R-hat, the effective sample sizes and the sampler's own checks all pass."""
        return self.record.diagnosis.converged

    @property
    def warnings(self) -> list[str]:
        """Why the fit has not converged. Empty if it has."""
        return list(self.record.diagnosis.warnings)

    @property
    def notes(self) -> list[str]:
        """Things to know that do not change the verdict."""
        return [*self.record.notes, *self.record.diagnosis.notes]

    @property
    def stats(self) -> dict[str, Array]:
        """Stan's sampler statistics, each (chain, draw). JAGS has none."""
        return joined_draws([segment.stats for segment in self.segments])

    def extend(self, draws: int, *, progress: bool | None = None) -> Fit:
        """A new fit with more draws, which carries on from where the chains stopped.

        Args:
            draws: How many to add to each chain.
            progress: Whether to show progress. By default, on a terminal or in a notebook.

        Example:
            fit = fit.extend(2000)
        """
        from bayesrun.inference.mcmc.driver import extend
        from bayesrun.inference.mcmc.settings import Settings, shows_progress

        draws = Settings.checked(draws=draws).draws or self.draws
        longer = extend(self, draws, shows_progress(progress)).derive_like(self)
        if lost := [name for name in self.derived if name not in longer.derived]:
            message = (
                f"The longer fit lacks {', '.join(lost)}: a saved fit keeps the values of a Python "
                "function, but not the function. Call derive again."
            )
            warnings.warn(message, skip_file_prefixes=PACKAGE, stacklevel=2)
        return longer.warn()

    def warn(self) -> Fit:
        """Issue a `ConvergenceWarning` if the fit has not converged, and return the fit."""
        if not self.converged:
            message = "\n".join(["The fit has not converged.", *self.warnings])
            warnings.warn(message, ConvergenceWarning, skip_file_prefixes=PACKAGE, stacklevel=2)
        return self

    def kfold(
        self, k: int = 10, by: Any = None, outcome: OutcomeNames = None, **options: Any
    ) -> Criterion:
        """Cross-validation by refitting, for where `loo` warns of a high Pareto k.

        Args:
            k: The number of folds, or of units if those are fewer. The folds are random, but the
                same for every model of the same data.
            by: The groups to leave out whole, as in `loo`.
            outcome: The outcome or outcomes to leave out and score. By default, all.
            options: For `fit_many`, such as `out=` to resume, `executor=` or `draws=`.

        Example:
            fit.kfold(5, by="site", out="folds").elpd
        """
        from bayesrun.compare.kfold import kfold

        return kfold(self, k, by, outcome, **options)

    def log_evidence(self) -> Evidence:
        """The log marginal likelihood, by bridge sampling, with its Monte Carlo error.

        Every prior must be proper, and the result depends on how wide each is.

        Example:
            fit.log_evidence().value
        """
        from bayesrun.checks.evidence.marginal_likelihood import log_evidence

        return log_evidence(self.problem, self, self.seed)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the fit to one Parquet file, and return its path. The file holds the data too.

        Args:
            path: The file. Any that is there is replaced, whole or not at all.

        Example:
            again = bayesrun.load(fit.save("touch.parquet"))
        """
        from bayesrun.inference.storage.fits import save_fit

        return save_fit(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        """A fit is pickled as it is saved, so that it can pass between processes."""
        from bayesrun.inference.storage.fits import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)

    def __copy__(self) -> Self:
        vars(twin := object.__new__(type(self))).update(vars(self))
        return twin

    def report(self, path: str | PathLike[str]) -> Path:
        """Write one HTML page about the fit, which needs no network, and return its path.

        Args:
            path: The file.

        Example:
            fit.report("touch.html")
        """
        from bayesrun.report.fit_report import write_report

        return write_report(self, path)

    def _arviz_groups(self) -> Groups:
        groups = super()._arviz_groups()
        groups["sample_stats"] = {name: Labelled(values) for name, values in self.stats.items()}
        return groups

    @property
    def heading(self) -> str:
        """One line with the model, the engine, the draws, the seed and the verdict."""
        engine = Target(self.backend).label
        size = super().heading.partition(": ")[2]
        verdict = "converged" if self.converged else "NOT CONVERGED"
        return f"{self.subject.name} on {engine}: {size}, seed {self.seed}, {verdict}"

    def _remarks(self) -> list[str]:
        return [*self.warnings, *self.rewrites, *self.notes]
