"""`fit_many`: check everything, find what is missing, run it and record it."""

import math
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from bayesrun.atomic import writing
from bayesrun.compiler.targets import ENGINES, Backend
from bayesrun.engines import cleanup, cores
from bayesrun.engines.job import Program
from bayesrun.engines.progress import Bar
from bayesrun.engines.stan import compiler
from bayesrun.errors import ModelError
from bayesrun.inference.batches import executors
from bayesrun.inference.batches.batch import Batch
from bayesrun.inference.batches.datasets import Datasets, datasets_of
from bayesrun.inference.batches.folder import FORMAT, BatchFolder, JournalLine, claimed
from bayesrun.inference.batches.jobs import JobQueue, Variant, named_models, settled
from bayesrun.inference.batches.scores import criteria_named
from bayesrun.inference.batches.task import Task, failure
from bayesrun.inference.mcmc.settings import Settings, shows_progress
from bayesrun.inputs.sources import read_data
from bayesrun.options import check_whole


@dataclass(frozen=True)
class _Execution:
    """How jobs are run. None of it changes a result."""

    executor: Any
    jobs: int | None
    timeout: float | None
    progress: bool

    def __post_init__(self) -> None:
        check_whole("jobs", 1 if self.jobs is None else self.jobs)
        limit = self.timeout
        if limit is not None and not (isinstance(limit, Real) and 0 < limit < math.inf):
            raise ModelError(f"timeout is {limit!r}.\nIt must be a number of seconds above 0.")
        if not (isinstance(self.executor, str | None) or hasattr(self.executor, "submit")):
            raise ModelError(
                f"executor is {self.executor!r}.\nGive a concurrent.futures executor, a Dask "
                "client or a Dask scheduler's address. For a number of processes, use jobs=."
            )


def fit_many(
    models: Any,
    datasets: Any,
    out: str | PathLike[str] | None = None,
    *,
    backend: Backend | Literal["both"] = "auto",
    shared: Any = None,
    criteria: str | Sequence[str] | None = None,
    executor: Any = None,
    jobs: int | None = None,
    timeout: float | None = None,
    progress: bool | None = None,
    **fit_options: Any,
) -> Batch:
    """Fit every model to every data set. Run again with the same `out`, it does what is missing.

    Args:
        models: One model, a list, or a mapping of names to models.
        datasets: A `groupby`, a mapping of keys to data, or a list of files.
        out: The folder for the results. Without one, they last as long as the `Batch` does.
        backend: As for `fit`, or "both". "auto" is settled once for each model.
        shared: Data for every job.
        criteria: Any of "loo", "waic" and "dic", to compute with each fit.
        executor: A `concurrent.futures` executor, a Dask client or a Dask scheduler's address.
        jobs: How many fits run at a time. By default, one for each core.
        timeout: Seconds after which a fit is killed, and recorded as failed.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.
        fit_options: Those of `Model.fit`, but for `cache`.

    Example:
        batch = fit_many(coin, frame.groupby("subject"), out="coins", seed=1)
        batch.summary()
    """
    execution = _Execution(executor, jobs, timeout, shows_progress(progress))
    backends = [engine.value for engine in ENGINES] if backend == "both" else [backend]
    asked = [
        Variant(name, model, Settings.checked(backend=each, **fit_options))
        for name, model in named_models(models).items()
        for each in backends
    ]
    wanted = criteria_named(criteria)
    sets, common = datasets_of(datasets), read_data(shared)
    path = cleanup.make_folder() if out is None else Path(out).expanduser().absolute()
    try:
        with claimed(path) as folder:
            _run(folder, asked, sets, common, wanted, execution)
            batch = Batch(path)
            batch.write_tables()
    except BaseException:
        cleanup.remove(path)  # only if it is a temporary one
        raise
    weakref.finalize(batch, cleanup.remove, path)
    return batch.warn()


def _run(
    folder: BatchFolder,
    asked: Sequence[Variant],
    datasets: Datasets,
    shared: Any,
    criteria: tuple[str, ...],
    execution: _Execution,
) -> None:
    earlier = folder.journal.plan or {"seed": None, "chosen": {}}
    given = asked[0].settings
    seed = (replace(given, seed=earlier["seed"]) if given.seed is None else given).seeded().seed
    seeded = (replace(each, settings=replace(each.settings, seed=seed)) for each in asked)
    variants = [settled(each, datasets, shared, earlier["chosen"]) for each in seeded]
    chosen = {
        before.identity: [after.settings.backend, after.reason]
        for before, after in zip(asked, variants, strict=True)
        if before.settings.backend == "auto"
    }
    with tempfile.TemporaryFile() as spool:
        queue = JobQueue(folder, criteria, spool)
        with writing(Path(tempfile.gettempdir())):
            queue.fill(variants, datasets, shared)
            spool.flush()
        if execution.executor is None:
            for source, generated in filter(None, {i.variant.stan for i, _ in queue.waiting}):
                compiler.executable(
                    Program(source, {}, None, generated=generated), execution.progress
                )
        folder.begin(
            {"plan": FORMAT, "seed": seed, "chosen": earlier["chosen"] | chosen}
            | _contents(queue, variants, datasets)
        )
        for item, error in queue.unreadable:
            if (folder.journal.result(item.fingerprint) or {}).get("error") != error:
                folder.record(item.title, item.fingerprint, failure(error))
        if queue.waiting:
            _work_through(queue, folder, execution)


def _contents(queue: JobQueue, variants: Sequence[Variant], datasets: Datasets) -> JournalLine:
    return {
        "columns": list(datasets.columns),
        "notes": [*datasets.notes, *(f"{v.name}: {v.reason}" for v in variants if v.reason)],
        "jobs": [
            [list(item.key), v.name, v.settings.backend, v.seed_for(item.key), item.fingerprint]
            for item in queue.items
            for v in [item.variant]
        ],
    }


def _work_through(queue: JobQueue, folder: BatchFolder, execution: _Execution) -> None:
    count = len(queue.waiting)
    if execution.executor is None:
        lanes = min(execution.jobs or cores.within_quota(), count)
        place, at_once = executors.on_this_machine(lanes), 3 * lanes
        cores_each = max(1, cores.within_quota() // lanes)
    else:
        place, cores_each = executors.on_executor(execution.executor), 1
        at_once = execution.jobs or executors.MOST_TASKS
    tasks = (
        (item, Task(job, item.variant.stan, execution.timeout, cores_each, not item.variant.reason))
        for item, job in queue.jobs()
    )
    with (
        place as submit,
        closing(executors.outcomes(submit, tasks, at_once)) as finished,
        Bar(f"{count:,} fits", count, wanted=execution.progress) as bar,
    ):
        for item, outcome in finished:
            folder.record(item.title, item.fingerprint, outcome)
            bar.advance(1)
