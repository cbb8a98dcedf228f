"""A batch's jobs: each model on each backend, checked first, and then queued for each data set."""

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO, Any

from bayesrun.compiler.targets import Target
from bayesrun.errors import BayesrunError, DataError, EngineError, ModelError
from bayesrun.inference.batches.datasets import Datasets, Key, as_text, describe, key_of, ranks_of
from bayesrun.inference.batches.fitter import FitJob, Portable
from bayesrun.inference.batches.folder import BatchFolder
from bayesrun.inference.batches.task import failure
from bayesrun.inference.mcmc.driver import settle
from bayesrun.inference.mcmc.handwritten import StanProblem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.mcmc.stan_text import StanText
from bayesrun.inference.storage.document import settings_json
from bayesrun.inference.storage.identity import data_identity, digest, model_identity
from bayesrun.inputs.prepare import prepare
from bayesrun.inputs.sources import read_data
from bayesrun.language.spec.statements import Spec
from bayesrun.model import Model, definition_of

MOST_TRIALS = 25  # data sets on which a model may show a fault before the fault is its own


@dataclass(frozen=True)
class Variant:
    """One model on one backend.

    `settings.seed` is the batch's. `stan` is the program that most jobs will run. There is a
    `reason` if "auto" chose the backend.
    """

    name: str
    model: Spec | StanText
    settings: Settings
    stan: tuple[str, bool] | None = None
    reason: str = ""

    @cached_property
    def identity(self) -> str:
        """A digest of the model and its settings, without the seed."""
        unseeded = replace(self.settings, seed=None)
        limit = [unseeded.time_limit] if unseeded.time_limit else []
        return digest(self.name, model_identity(self.model), settings_json(unseeded), *limit)

    def seed_for(self, key: Key) -> int:
        """A job's own seed. It has under 15 digits, which is all that a spreadsheet keeps."""
        return int(
            digest(self.settings.seed, self.name, self.settings.backend, as_text(key))[:12], 16
        )

    def job(self, key: Key, data: Any) -> FitJob:
        posed: Portable
        if isinstance(self.model, StanText):
            posed = StanProblem.pose(self.model, data)
        else:
            posed = self.model, prepare(self.model, data)
        return FitJob(
            posed, replace(self.settings, seed=self.seed_for(key)), may_install=not self.reason
        )

    def fingerprint(self, key: Key, job: FitJob | None) -> str:
        """A digest of all that decides a job's fit, but for versions: upgrades refit nothing."""
        data = None
        if job:
            posed = job.posed
            data = dict(posed.data) if isinstance(posed, StanProblem) else data_identity(posed[1])
        return digest(self.identity, self.settings.seed, as_text(key), data)


def named_models(models: Any) -> dict[str, Spec | StanText]:
    """The definition of each of the user's models, by name."""
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(models, Mapping):
        pairs = models.items()
    else:
        pairs = ((None, m) for m in (models if isinstance(models, list | tuple) else [models]))
    named: dict[str, Spec | StanText] = {}
    for name, model in pairs:
        if not isinstance(model, Model):
            raise ModelError(
                f"{model!r:.80} is not a model.\nGive an instance, such as Coin() or "
                'Model.from_file("coin.jags"), or a mapping of names to these.'
            )
        name = definition_of(model).name if name is None else str(name)
        if name in named:
            raise ModelError(f"Two models are called {name}.\nGive a mapping of names to models.")
        named[name] = definition_of(model)
    if not named:
        raise ModelError("There are no models.\nGive one, or a mapping of names to models.")
    return named


def settled(
    variant: Variant, datasets: Datasets, shared: Any, chosen: Mapping[str, Any]
) -> Variant:
    """The variant with its backend chosen, on the first data set that suits it.

    If none suits it, that is an error. `chosen` has what "auto" came to in an earlier run, which
    more data sets must not overturn.
    """
    if variant.identity in chosen:
        backend, reason = chosen[variant.identity]
        variant = replace(
            variant, settings=replace(variant.settings, backend=backend), reason=reason
        )
    first: tuple[Key, BayesrunError] | None = None
    trials = 0
    for given, data in datasets.pairs:
        try:
            job = variant.job(key_of(given), [data, shared])
            plan, reason = settle(job.subject(), job.settings, datasets.count)
        except EngineError:
            raise
        except BayesrunError as error:
            first, trials = first or (key_of(given), error), trials + isinstance(error, ModelError)
            if trials == MOST_TRIALS:
                break
            continue
        program = plan.program
        return replace(
            variant,
            settings=replace(variant.settings, backend=plan.backend.value),
            stan=(program.source, program.generated) if plan.backend == Target.STAN else None,
            reason=variant.reason or reason,
        )
    if first is None:
        raise DataError("There are no data sets.\nCheck the table or the list of files.")
    kind = ModelError if isinstance(first[1], ModelError) else DataError
    raise kind(
        f"{first[1]}\n\nNo job was started, as {variant.name} suits none of the data sets "
        f"tried. The message above is for {describe(first[0])}."
    )


@dataclass(frozen=True, slots=True)
class QueuedJob:
    key: Key
    variant: Variant
    fingerprint: str

    @property
    def title(self) -> str:
        return describe([*self.key, self.variant.name, self.variant.settings.backend])


class JobQueue:
    """Jobs wait in `spool`, a private temporary file, so that their data take no memory."""

    def __init__(self, folder: BatchFolder, criteria: tuple[str, ...], spool: IO[bytes]) -> None:
        self._folder, self._criteria, self._spool = folder, criteria, spool
        self.items: list[QueuedJob] = []
        self.waiting: list[tuple[QueuedJob, int]] = []  # with its size in the spool
        self.unreadable: list[tuple[QueuedJob, str]] = []

    def fill(self, variants: Sequence[Variant], datasets: Datasets, shared: Any) -> None:
        """List every job, and queue those that the folder has no whole result for."""
        seen = set()
        for given, data in datasets.pairs:
            key = key_of(given)
            if as_text(key) in seen or len(key) != len(datasets.columns):
                raise DataError(
                    f"The key {given!r} reads the same as another, or has another number of "
                    "parts.\nGive each data set a name of its own, all of one form."
                )
            seen.add(as_text(key))
            for variant in variants:
                try:
                    data = read_data(data)  # once, for all the variants
                    job = variant.job(key, [data, shared])
                except Exception as error:
                    self.items.append(QueuedJob(key, variant, variant.fingerprint(key, None)))
                    self.unreadable.append((self.items[-1], failure(error).result["error"]))
                else:
                    self._add(QueuedJob(key, variant, variant.fingerprint(key, job)), job)
        ranks = ranks_of([item.key for item in self.items])
        self.items.sort(key=lambda item: ranks[item.key])

    def _add(self, item: QueuedJob, job: Any) -> None:
        self.items.append(item)
        result, saved = self._folder.finished(item.fingerprint) or ({"criteria": {}}, None)
        wanted = tuple(name for name in self._criteria if name not in result["criteria"])
        if saved is None or wanted:
            size = self._spool.write(pickle.dumps(replace(job, criteria=wanted, saved=saved)))
            self.waiting.append((item, size))

    def jobs(self) -> Iterator[tuple[QueuedJob, bytes]]:
        self._spool.seek(0)
        return ((item, self._spool.read(size)) for item, size in self.waiting)
