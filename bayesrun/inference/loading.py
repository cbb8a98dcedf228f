"""`bayesrun.load`."""

from os import PathLike
from pathlib import Path
from typing import Any

from bayesrun.errors import DataError
from bayesrun.inference.batches.folder import JOURNAL
from bayesrun.inference.storage.fits import load_fit


def load(path: str | PathLike[str]) -> Any:
    """Open a saved fit or a batch. This runs no code and needs no engine.

    Args:
        path: A file that `fit.save` wrote, or the folder of a `fit_many`.

    Example:
        fit = bayesrun.load("touch.parquet")
    """
    path = Path(path).expanduser()
    if (path / JOURNAL).exists():
        from bayesrun.inference.batches.batch import Batch

        return Batch(path)
    if path.is_dir() and not (path / "fit.parquet").exists():
        raise DataError(f"{path} holds no batch.\nGive a batch's folder, or a saved fit's file.")
    return load_fit(path / "fit.parquet" if path.is_dir() else path)
