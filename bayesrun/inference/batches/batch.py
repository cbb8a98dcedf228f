"""The results of a batch, read from its folder."""

from __future__ import annotations

import io
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bayesrun.atomic import replacing
from bayesrun.compiler.targets import Engine
from bayesrun.errors import ConvergenceWarning, DataError, ModelError
from bayesrun.fit import PACKAGE, Fit
from bayesrun.inference.batches import scores
from bayesrun.inference.batches.datasets import as_text, describe, key_of
from bayesrun.inference.batches.folder import TABLES, Journal, JournalLine, stored_file
from bayesrun.inference.storage.fits import load_fit
from bayesrun.inputs.labels import listed
from bayesrun.results.cells import UnknownNameError, variable_of
from bayesrun.results.display import (
    Display,
    Displayed,
    counted,
    write_csv,
)
from bayesrun.results.layout import unused_name
from bayesrun.results.summary import SUMMARY_COLUMNS

if TYPE_CHECKING:
    from pandas import DataFrame

_SUMMARY = ("Parameter", *SUMMARY_COLUMNS)
_MEASURES = ("rhat", "ess", "divergences", "draws", "seconds")
_TEXTS = ("error", "warnings", "file")
_OWN_COLUMNS = {"model", "backend", "status", "converged", "seed", *_SUMMARY, *_MEASURES, *_TEXTS}
_PENDING: JournalLine = {"status": "pending"}

type TableRows = Iterator[list[Any]]  # the header comes first


class JobEntry(NamedTuple):
    """One job, as the journal's plan lists it."""

    key: list[Any]
    model: str
    backend: str
    seed: int
    fingerprint: str

    @property
    def parts(self) -> tuple[Any, ...]:
        return *self.key, self.model, self.backend

    def as_run(self, result: JournalLine) -> tuple[Any, ...]:
        """The parts, with the engine that ran: a worker that lacks Stan falls back on JAGS."""
        return *self.key, self.model, result.get("backend", self.backend)


class Batch(Displayed, Mapping[Any, Fit]):
    """The jobs of the folder's latest run, as they stood when it was opened.

    `batch[key]` loads a fit. The key is the data set's, then the model's name if there are
    several models, then the backend if there are both.

    Example:
        batch = fit_many(coin, frame.groupby("subject"), out="coins")
        batch.status(), batch.summary(), batch["S01"]
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._journal = Journal(self.folder)
        if (plan := self._journal.plan) is None:
            raise DataError(
                f"{folder} holds no list of jobs: its batch never began, or the list is damaged.\n"
                "Run the batch again with the same seed, and what was finished is reused."
            )
        self.seed: int = plan["seed"]
        self.notes: list[str] = plan["notes"]
        self.entries = [JobEntry(*job) for job in plan["jobs"]]
        self.columns: list[str] = []
        for name in plan["columns"]:
            self.columns.append(unused_name(name, {*_OWN_COLUMNS, *self.columns}))
        self._models = list(dict.fromkeys(entry.model for entry in self.entries))
        self._on_both = len({(e.model, e.backend) for e in self.entries}) > len(self._models)

    def results(self) -> Iterator[tuple[JobEntry, JournalLine]]:
        """Each job with its line of the journal, which holds only a status if it is pending."""
        found = self._journal.results(entry.fingerprint for entry in self.entries)
        return zip(self.entries, (result or _PENDING for result in found), strict=True)

    def summary(self) -> DataFrame:
        """A row for each job and parameter: the job's key and status, then a fit's summary.

        Elements that have labels get a last column, `label`. If the data sets have different
        groups, so that `a[1]` would mean different things, elements are named by label, as in
        `a[north]`.

        Example:
            batch.summary().query("Parameter == 'theta'")
        """
        return _frame(self._summary_rows())

    def status(self) -> DataFrame:
        """A row for each job, with its diagnostics, seed, and any error or warnings.

        `status` is ok, unconverged, failed or, if the job has not run, pending.

        Example:
            batch.status().query("status != 'ok'")
        """
        return _frame(self._status_rows()).astype(dict.fromkeys(_MEASURES, float))

    def _summary_rows(self) -> TableRows:
        labels: dict[tuple[str, str], set[str]] = {}
        for entry, table in self._summaries():
            for name, label in zip(table["Parameter"], table["label"], strict=True):
                labels.setdefault((entry.model, name), set()).add(label)
        # Where data sets have different groups, a[1] is not the same group in each.
        unlike = {(m, variable_of(name)) for (m, name), own in labels.items() if len(own) > 1}
        columns = (*_SUMMARY, *["label"] * any(map(any, labels.values())))
        titles = [unused_name(name, self.columns) for name in columns]
        yield [*self.columns, "model", "backend", "status", *titles]
        for entry, table in self._summaries():
            for name, *row in zip(*(table[name] for name in columns), strict=True):
                if (entry.model, variable_of(name)) in unlike and row[-1]:
                    name = f"{variable_of(name)}[{row[-1]}]"
                yield [*table["job"], name, *row]

    def _summaries(self) -> Iterator[tuple[JobEntry, dict[str, list[Any]]]]:
        """Each fit's summary, with blanks for the columns that it lacks."""
        for entry, result in self.results():
            if table := result.get("summary"):
                size, job = len(table["Parameter"]), [*entry.as_run(result), result["status"]]
                yield entry, {"job": job, "label": [""] * size, "median": [math.nan] * size} | table

    def _status_rows(self) -> TableRows:
        scored = {name for _, result in self.results() for name in result.get("criteria", ())}
        names = [name for name in scores.CRITERIA if name in scored]
        head = [*self.columns, "model", "backend", "status", "converged", *_MEASURES]
        yield [*head, *(f"elpd_{name}" for name in names), "seed", *_TEXTS]
        for entry, result in self.results():
            own = result.get("criteria", {})
            yield [
                *(*entry.as_run(result), result["status"], result["status"] == "ok"),
                *(result.get(name) for name in _MEASURES),
                *(own.get(name, {}).get("elpd") for name in names),
                entry.seed,
                *(result.get(name, "") for name in _TEXTS),
            ]

    def write_tables(self) -> None:
        """Write `summary.csv` and `status.csv` in the folder, as `fit_many` does when it ends."""
        for name, rows in zip(TABLES, (self._summary_rows(), self._status_rows()), strict=True):
            with replacing(self.folder / name) as file:
                text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
                write_csv(text, rows)
                text.detach()

    def compare(
        self, criterion: scores.CriterionName = "loo", backend: Engine | None = None
    ) -> scores.BatchComparison:
        """Total each model's criterion over the data sets that every model has a score for.

        Args:
            criterion: "loo", "waic" or "dic". Scores that are not stored come from the saved fits.
            backend: The engine whose fits count, in a batch on both. By default, JAGS.

        Example:
            fit_many({"flat": flat, "fair": fair}, people).compare("loo").table
        """
        (method,) = scores.criteria_named([criterion])
        engine = backend or (self.entries[0].backend if self._on_both else None)
        found: dict[Any, dict[str, scores.Score]] = {}
        for entry, result in self.results():
            if engine in (None, entry.backend):
                key = _plain(tuple(entry.key))
                found.setdefault(key, {})[entry.model] = self._score(result, method)
        if not found:
            raise ModelError(f"No job ran on {backend!r}.\nLeave backend= out.")
        return scores.compare(found, self.columns)

    def _score(self, result: JournalLine, criterion: str) -> scores.Score:
        if "file" not in result:
            return {"error": result.get("error", "The job has not run.")}
        own = result["criteria"].get(criterion) or scores.score(self.fit_of(result), criterion)
        return own | {"unconverged": result["status"] != "ok"}

    def fit_of(self, result: JournalLine) -> Fit:
        """The saved fit for one of the `results`."""
        return load_fit(stored_file(self.folder, result))

    def _key(self, entry: JobEntry) -> tuple[Any, ...]:
        several = [entry.model] if len(self._models) > 1 else []
        return *entry.key, *several, *([entry.backend] if self._on_both else [])

    @cached_property
    def _by_key(self) -> dict[tuple[str, ...], JobEntry]:
        """The jobs by every form of key, as the only model or backend may be named or not."""
        forms = (self._key, lambda e: e.parts, *([] if self._on_both else [lambda e: e.parts[:-1]]))
        return {as_text(form(entry)): entry for form in forms for entry in self.entries}

    def __getitem__(self, key: Any) -> Fit:
        if key not in self:
            raise UnknownNameError(
                f"There is no job {key!r}.\nThe keys are {listed(map(repr, self))}."
            )
        entry = self._by_key[as_text(key_of(key))]
        result = self._journal.result(entry.fingerprint) or {"error": "It has not run yet."}
        if "file" not in result:
            raise DataError(f"Job {key!r} has no fit.\n{result['error']}")
        return self.fit_of(result)

    def __contains__(self, key: object) -> bool:
        return as_text(key_of(key)) in self._by_key

    def __iter__(self) -> Iterator[Any]:
        return (_plain(self._key(entry)) for entry in self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def warnings(self) -> list[str]:
        """Which jobs are not to be trusted. Empty if all have converged."""
        keys: dict[str, list[str]] = {"failed": [], "unconverged": [], "pending": []}
        first_error = ""
        for entry, result in self.results():
            keys.get(result["status"], []).append(describe(self._key(entry)))
            first_error = first_error or result.get("error", "")
        lines = [f"{status.capitalize()}: {listed(own)}." for status, own in keys.items() if own]
        return [*lines, f"The first error: {first_error}"] if first_error else lines

    def warn(self) -> Batch:
        """Issue a `ConvergenceWarning` if any job is not to be trusted, and return the batch."""
        if self.warnings:
            message = "\n".join([self.heading, *self.warnings, "batch.status() has the details."])
            warnings.warn(message, ConvergenceWarning, skip_file_prefixes=PACKAGE, stacklevel=2)
        return self

    @property
    def heading(self) -> str:
        """One line with the seed, and the number of jobs in each state."""
        counts = Counter(result["status"] for _, result in self.results())
        states = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        return f"A batch of {counted(len(self), 'job')}, seed {self.seed}: {states}."

    def _display(self) -> Display:
        return Display(self.heading, remarks=[*self.warnings, *self.notes])


def _plain(key: tuple[Any, ...]) -> Any:
    return key[0] if len(key) == 1 else key


def _frame(rows: TableRows) -> DataFrame:
    import pandas as pd

    header = next(rows)
    return pd.DataFrame(rows, columns=header)
