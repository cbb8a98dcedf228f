"""One job, and how any executor's thread or process runs it.

The fit itself is made in a further process, which belongs to the calling thread and serves all
its jobs. So a job can be killed at its time limit, and whatever it does, the executor survives.
"""

import os
import threading
import time
from dataclasses import dataclass
from typing import Any

from bayesrun.engines import folders, workers
from bayesrun.errors import BayesrunError

FITTER = "bayesrun.inference.batches.fitter"
_own = threading.local()  # a fitter is killed when its thread ends


@dataclass(frozen=True)
class Task:
    """`job` is the pickle of a `fitter.FitJob`. `stan` is a program to compile beforehand."""

    job: bytes
    stan: tuple[str, bool] | None = None
    timeout: float | None = None
    cores: int = 1
    may_install: bool = True


@dataclass(frozen=True)
class JobResult:
    """`result` is for the journal. `saved` is the fit's file, if the job made one."""

    result: dict[str, Any]
    saved: bytes | None = None


class _StoppedError(BayesrunError):
    pass


def failure(error: BaseException | str, seconds: float = 0.0) -> JobResult:
    """The result of a job that failed."""
    ours = isinstance(error, BayesrunError | str)
    message = str(error) if ours else f"{type(error).__name__}: {error}"
    return JobResult({"status": "failed", "error": message, "seconds": seconds})


def perform(task: Task, stop: threading.Event | None = None) -> JobResult:
    """Run a task in this thread's fitter. Starting it and compiling do not count as its time."""
    began: float | None = None

    def watch(_: int) -> None:
        if stop and stop.is_set():
            raise _StoppedError("The batch was stopped.")
        if began and task.timeout and time.monotonic() - began > task.timeout:
            raise _StoppedError(f"The fit passed its time limit of {task.timeout:g} s.")

    try:
        if not (hasattr(_own, "fitter") and _own.fitter.alive):
            _own.fitter = workers.Worker(FITTER)
        needs = _places(), task.cores, task.stan, task.may_install
        workers.call([_own.fitter], "get_ready", [needs], watch)
        began = time.monotonic()
        return workers.call([_own.fitter], "run", [(task.job,)], watch)[0]
    except BayesrunError as error:
        died = isinstance(error, workers.WorkerError) and error.kind == "crash"
        cause = f"The fit's process died: {error}. It may have run out of memory."
        return failure(cause if died else error, time.monotonic() - began if began else 0.0)


def _places() -> dict[str, str]:
    """As absolute paths, since the fitter has a working folder of its own."""
    places = {"BAYESRUN_CACHE": str(folders.cache()), "BAYESRUN_HOME": str(folders.home())}
    if cmdstan := os.environ.get("CMDSTAN"):
        places["CMDSTAN"] = os.path.abspath(os.path.expanduser(cmdstan))  # noqa: PTH100, PTH111
    return places
