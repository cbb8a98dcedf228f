"""Handing tasks to an executor, a few at a time."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from bayesrun.engines.progress import announce
from bayesrun.errors import EngineError, ModelError
from bayesrun.inference.batches.task import JobResult, Task, failure, perform

# What is handed at once to an executor whose size is not known.
MOST_TASKS = 2000
MOST_BYTES = 500_000_000
CONNECT_SECONDS = 10
WATCH_SECONDS = 5.0

type Submit = Callable[[Task], Future[JobResult]]


@contextmanager
def on_this_machine(lanes: int) -> Iterator[Submit]:
    """A way to submit tasks to local processes, which are killed if the batch is stopped."""
    stop = threading.Event()
    with ThreadPoolExecutor(lanes, "bayesrun") as threads:
        try:
            yield partial(threads.submit, partial(perform, stop=stop))
        finally:
            stop.set()


@contextmanager
def on_executor(executor: Any) -> Iterator[Submit]:
    """A way to submit tasks to an executor, a Dask client or a Dask scheduler's address."""
    if isinstance(executor, str):
        with _connect(executor) as client, on_executor(client) as submit:
            yield submit
        return
    if not hasattr(executor, "get_executor"):
        yield partial(executor.submit, perform)
        return
    stop = threading.Event()
    threading.Thread(target=_watch_workers, args=(executor, stop), daemon=True).start()
    try:
        yield partial(executor.get_executor(pure=False).submit, perform)
    finally:
        stop.set()


def _watch_workers(client: Any, stop: threading.Event) -> None:
    """Say so whenever a cluster is left with no workers. More may come, so the batch waits."""
    staffed = True
    with suppress(OSError, RuntimeError, CancelledError):  # the tasks report a lost scheduler
        while not stop.wait(WATCH_SECONDS):
            was_staffed, staffed = staffed, bool(client.nthreads())
            if was_staffed and not staffed:
                announce(
                    "The Dask cluster has no workers, so the batch is waiting for some. Start "
                    "workers, or stop with Ctrl-C: finished fits are kept in the batch's folder."
                )


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ModelError(
            "A scheduler needs Dask distributed.\nInstall it with: pip install 'bayesrun[dask]'"
        ) from None
    cure = "Give the address that `dask scheduler` prints, such as tcp://10.0.0.5:8786."
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError:
        raise ModelError(f"{address!r} is not a scheduler's address.\n{cure}") from None
    except OSError:
        raise EngineError(f"No Dask scheduler answers at {address}.\n{cure}") from None


def outcomes[T](
    submit: Submit, tasks: Iterable[tuple[T, Task]], at_once: int
) -> Generator[tuple[T, JobResult]]:
    """Each task's label and result, as they finish. Closing it cancels those not yet begun."""
    running: dict[Future[JobResult], tuple[T, int]] = {}
    done: queue.SimpleQueue[Future[JobResult]] = queue.SimpleQueue()
    size = 0
    broken: BaseException | None = None

    def collect() -> Iterator[tuple[T, JobResult]]:
        nonlocal size, broken
        future = done.get()
        label, own_size = running.pop(future)
        size -= own_size
        try:
            outcome = future.result()
        except (BrokenExecutor, CancelledError) as error:
            broken = error
            return
        except Exception as error:
            outcome = failure(error)
        yield label, outcome

    try:
        for label, task in tasks:
            while running and (len(running) >= at_once or size > MOST_BYTES or not done.empty()):
                yield from collect()
            try:
                future = submit(task)
            except Exception as error:
                broken = error
            if broken:
                break
            running[future], size = (label, len(task.job)), size + len(task.job)
            future.add_done_callback(done.put)
        while running:
            yield from collect()
    finally:
        for future in running:
            future.cancel()
    if broken:
        raise EngineError(
            f"The executor stopped working: {broken!r}\n"
            "Finished jobs are kept in the batch's folder. Run it again to do the rest."
        )
