"""A batch's record: lines that are only ever added, so that a crash cannot harm earlier ones.

A line is a CRC-32 and a JSON object: the plan of a run, or the result of a job. The last plan says
which jobs the batch has. Results are found by a fingerprint of all that decided them.
"""

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bayesrun.atomic import sync_folder, writing
from bayesrun.errors import DataError

JOURNAL = "journal.log"
FORMAT = 1

type JournalLine = dict[str, Any]


class Journal:
    """It holds only the plan in memory, and where each result is."""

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
        """For the holder of the folder's lock. It writes over what a crash left of a line."""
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
