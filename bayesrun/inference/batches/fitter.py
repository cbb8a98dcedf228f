"""The inside of the process that makes a batch's fits, one after another."""

import os
import pickle
import time
from dataclasses import dataclass, field, replace
from typing import Any

from bayesrun import __version__
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import Target
from bayesrun.engines import cores
from bayesrun.engines.job import Program
from bayesrun.engines.stan import compiler
from bayesrun.errors import EngineError
from bayesrun.fit import Fit
from bayesrun.inference.batches.scores import score
from bayesrun.inference.batches.task import JobResult, failure
from bayesrun.inference.mcmc.driver import run_fit
from bayesrun.inference.mcmc.handwritten import Posed, StanProblem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.storage.fits import from_bytes, to_bytes
from bayesrun.inputs.dataset import Dataset
from bayesrun.language.spec.statements import Spec
from bayesrun.results.cells import label_column

type Portable = tuple[Spec, Dataset] | StanProblem


@dataclass(frozen=True)
class FitJob:
    """One fit to make. It holds its data, and not their paths, so that it can travel.

    With `saved`, the fit exists and only the criteria are wanted. Where Stan is missing, a job that
    may not install it runs on JAGS.
    """

    posed: Portable
    settings: Settings
    criteria: tuple[str, ...] = ()
    saved: bytes | None = None
    may_install: bool = True
    version: str = field(default_factory=lambda: __version__)

    def subject(self) -> Posed:
        if isinstance(self.posed, StanProblem):
            return self.posed
        problem = Problem.of(*self.posed, self.settings.seed or 0)
        problem.require_observations()
        return problem


def get_ready(
    places: dict[str, str], count: int, stan: tuple[str, bool] | None, may_install: bool
) -> None:
    """Take the caller's folders and number of cores, and compile the Stan program, if any."""
    os.environ.update(places)
    cores.limit(count)
    if stan and (may_install or compiler.available()):
        compiler.executable(Program(stan[0], {}, None, generated=stan[1]))


def run(pickled: bytes) -> JobResult:
    """Make a pickled job's fit. Any error becomes a failed result."""
    began = time.perf_counter()
    try:
        job: FitJob = pickle.loads(pickled)
        fit = _fit(job)
        file = to_bytes(fit) if job.saved is None else None
        result = _result(fit) | {"criteria": {name: score(fit, name) for name in job.criteria}}
    except Exception as error:
        return failure(error, time.perf_counter() - began)
    return JobResult(result | {"seconds": time.perf_counter() - began}, file)


def _fit(job: FitJob) -> Fit:
    if job.version != __version__:
        raise EngineError(
            f"The batch was started by bayesrun {job.version}, but this machine has "
            f"{__version__}.\nInstall the same version everywhere."
        )
    if job.saved is None:
        settings = job.settings
        if settings.backend == Target.STAN and not (job.may_install or compiler.available()):
            settings = replace(settings, backend=Target.JAGS.value)
        return run_fit(job.subject(), settings, progress=False)
    return from_bytes(job.saved)


def _result(fit: Fit) -> dict[str, Any]:
    diagnosis, summary = fit.record.diagnosis, fit.summary_columns() | label_column(fit.select())
    return {
        "status": "ok" if fit.converged else "unconverged",
        "backend": fit.backend,
        "rhat": diagnosis.worst_rhat,
        "ess": diagnosis.least_ess,
        "divergences": diagnosis.divergences,
        "draws": fit.draws,
        "warnings": " ".join(fit.warnings),
        "summary": {name: column.tolist() for name, column in summary.items()},
    }
