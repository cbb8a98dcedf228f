"""A batch's folder: its journal, its saved fits and its lock.

The journal's lines are only ever added, so that a crash cannot harm earlier ones. A line is a
CRC-32 and a JSON object: the plan of a run, or the result of a job. The last plan says which jobs
the batch has. Results are found by a fingerprint of all that decided them.
"""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import Timeout

from bayesrun.atomic import UNFINISHED, replacing, sync_folder, writing
from bayesrun.engines.locks import locked
from bayesrun.errors import DataError
from bayesrun.inference.batches.task import JobResult
from bayesrun.inference.storage.identity import file_name

JOURNAL = "journal.log"
FORMAT = 1

type JournalLine = dict[str, Any]

FITS = "fits"
TABLES = ("summary.csv", "status.csv")


class Journal:
    """A folder's journal. Only the `plan`, and the place of each result, are kept in memory."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        self.plan: JournalLine | None = None
        self._offsets: dict[str, int] = {}
        self._end = 0  # of the last whole line
        if self.path.exists():
            self._read()

    def _read(self) -> None:
        with self.path.open("rb") as file:
            for text in file:
                if not text.endswith(b"\n"):
                    break
                if line := _parse(text):
                    self._note(line)
                elif b'"plan"' in text[:20]:  # an older plan must not pass for the latest
                    self.plan = None
                self._end += len(text)

    def _note(self, line: JournalLine) -> None:
        if "plan" not in line:
            self._offsets[line["fingerprint"]] = self._end
        elif line["plan"] > FORMAT:
            raise DataError(
                f"{self.path.parent} holds a batch in format {line['plan']}, from a newer "
                "bayesrun.\nUpgrade bayesrun to open it."
            )
        else:
            self.plan = line

    def results(self, fingerprints: Iterable[str]) -> Iterator[JournalLine | None]:
        """The latest result with each fingerprint, if there is one."""
        with self.path.open("rb") as file:
            for fingerprint in fingerprints:
                if fingerprint in self._offsets:
                    file.seek(self._offsets[fingerprint])
                yield _parse(file.readline()) if fingerprint in self._offsets else None

    def result(self, fingerprint: str) -> JournalLine | None:
        return next(self.results([fingerprint])) if fingerprint in self._offsets else None

    def add(self, line: JournalLine) -> None:
        """Append a line, over any that a crash cut short. The caller must hold the lock."""
        body = json.dumps(line, separators=(",", ":")).encode()
        text = b"%08x %s\n" % (zlib.crc32(body), body)
        with writing(self.path), self.path.open("ab") as file:
            if file.tell() != self._end:
                file.truncate(self._end)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if not self._end:
            sync_folder(self.path.parent)
        self._note(line)
        self._end += len(text)


def _parse(text: bytes) -> JournalLine | None:
    body = text[9:-1]
    return json.loads(body) if body and text[:8] == b"%08x" % zlib.crc32(body) else None


def fit_file(title: str, fingerprint: str) -> str:
    return f"{FITS}/{file_name(title, fingerprint)}"


class BatchFolder:
    """A folder as the one run that holds its lock sees it."""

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
        """Record a run's plan, unless it is that of the last run."""
        if plan != self.journal.plan:
            with writing(self.path):
                for name in TABLES:  # they describe other jobs
                    (self.path / name).unlink(missing_ok=True)
            self.journal.add(plan)

    def record(self, title: str, fingerprint: str, outcome: JobResult) -> None:
        """Store a job's fit and then its result, so that the journal never names a lost file."""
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
