"""A folder of fits, each named after everything that decided its draws."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bayesrun.atomic import WriteError, writing
from bayesrun.compiler.problem import Problem
from bayesrun.errors import BayesrunError
from bayesrun.fit import PACKAGE, Fit
from bayesrun.inference.mcmc.driver import run_fit
from bayesrun.inference.mcmc.handwritten import Posed
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.storage.fits import load_fit, save_fit
from bayesrun.inference.storage.identity import file_name, fingerprint


def cached(folder: Path, subject: Posed, asked: Settings, seeded: Settings, progress: bool) -> Fit:
    """The stored fit, or else a new one, which is stored after every round.

    An unfinished fit is carried on. If no seed was `asked` for, the stored fit's own is used.
    """
    folder = folder.expanduser()

    def keep(fit: Fit) -> None:
        try:
            # The first fit on Stan installs it, which adds its version to the key.
            save_fit(fit, folder / file_name(subject.name, fingerprint(subject, asked)))
        except WriteError as error:
            message = f"The fit is not cached. {error}"
            warnings.warn(message, skip_file_prefixes=PACKAGE, stacklevel=2)

    stored = _stored(folder, subject, asked)
    if stored and stored.record.finished:
        return stored
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    if stored:
        subject, seeded = stored.subject, replace(asked, seed=stored.seed)
    keep(fit := run_fit(subject, seeded, progress, stored, keep))
    return fit


def _stored(folder: Path, subject: Posed, settings: Settings) -> Fit | None:
    with suppress(BayesrunError):  # missing or damaged
        key = fingerprint(subject, settings)
        stored = load_fit(folder / file_name(subject.name, key))
        seed = None if settings.seed is None else stored.seed
        if fingerprint(stored.subject, replace(stored.settings, seed=seed)) == key:
            if isinstance(subject, Problem) and isinstance(stored.subject, Problem):
                stored.subject = replace(stored.subject, source=subject.source)  # never stored
            return stored
    return None
