"""A batch's folder, as the one run that may write to it sees it."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import Timeout

from bayesrun.atomic import UNFINISHED, replacing, writing
from bayesrun.engines.locks import locked
from bayesrun.errors import DataError
from bayesrun.inference.batches.journal import JOURNAL, Journal, JournalLine
from bayesrun.inference.batches.task import JobResult
from bayesrun.inference.storage.identity import file_name

FITS = "fits"
TABLES = ("summary.csv", "status.csv")


def fit_file(title: str, fingerprint: str) -> str:
    return f"{FITS}/{file_name(title, fingerprint)}"


class BatchFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.journal = path, Journal(path)

    def finished(self, fingerprint: str) -> tuple[JournalLine, bytes] | None:
        """A job's result and its fit's file, if both are there and whole."""
        result = self.journal.result(fingerprint)
        if result is None or "file" not in result:
            return None
        try:
            saved = stored_file(self.path, result).read_bytes()
        except FileNotFoundError:
            return None
        return (result, saved) if zlib.crc32(saved) == result["checksum"] else None

    def begin(self, plan: JournalLine) -> None:
        if plan != self.journal.plan:
            with writing(self.path):
                for name in TABLES:  # they describe other jobs
                    (self.path / name).unlink(missing_ok=True)
            self.journal.add(plan)

    def record(self, title: str, fingerprint: str, outcome: JobResult) -> None:
        """The file first: the journal never speaks of a fit that is not safely stored."""
        result = {"fingerprint": fingerprint} | outcome.result
        if outcome.saved is not None:
            result |= {"file": fit_file(title, fingerprint), "checksum": zlib.crc32(outcome.saved)}
            with replacing(self.path / result["file"]) as file:
                file.write(outcome.saved)
        elif finished := self.finished(fingerprint):  # only criteria were asked for
            earlier = finished[0]
            result = earlier | {"criteria": earlier["criteria"] | result.get("criteria", {})}
        self.journal.add(result)


def stored_file(folder: Path, result: JournalLine) -> Path:
    return folder / FITS / Path(result["file"]).name


@contextmanager
def claimed(path: Path) -> Iterator[BatchFolder]:
    """The folder, locked against other runs, and cleared of files that were left half written."""
    if not (path / JOURNAL).exists():
        for name in (name for name in TABLES if (path / name).exists()):
            raise DataError(
                f"{path} has a {name} that no batch wrote, and it would be replaced.\n"
                "Choose another folder."
            )
    with ExitStack() as held:
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(locked(path / ".lock", wait=False))
            except Timeout as taken:
                raise DataError(
                    f"Another run is writing to {path}.\nWait for it, or choose another folder. "
                    "bayesrun.load(folder) shows how far it has come. If that run died on another "
                    f"machine, delete {taken.lock_file}."
                ) from None
        for leftover in (*path.glob(UNFINISHED), *(path / FITS).glob(UNFINISHED)):
            leftover.unlink()
        yield BatchFolder(path)
