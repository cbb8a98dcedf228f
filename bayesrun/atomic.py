"""Files that appear whole or not at all, even if the power fails."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from bayesrun.errors import DataError

UNFINISHED = ".bayesrun-*.part"  # what a writer that was killed leaves behind


class WriteError(DataError):
    """A file could not be written. What was there before is unharmed."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError inside the block into a `WriteError` that names the path."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"{path} could not be written: {error.strerror or error}.\n"
            "Check the folder's name, its permissions and the free disk space."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An empty file, open for reading and writing, which takes the place of `path` at the end."""
    with writing(path):
        target = path.resolve()
        if target.exists() and not target.is_file():
            raise WriteError(f"{path} is not a file.\nGive a file's name, as in fit.parquet.")
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(UNFINISHED.replace("*", os.urandom(8).hex()))
        try:
            with draft.open("x+b") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(target.parent)


def sync_folder(folder: Path) -> None:
    """Flush a folder's list of files to the disk."""
    with suppress(OSError):  # some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_file(path: str | PathLike[str], content: bytes) -> Path:
    """Write the file whole or not at all, making its folder if need be, and return its path."""
    path = Path(path).expanduser()
    with replacing(path) as file:
        file.write(content)
    return path
