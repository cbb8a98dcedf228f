"""A fit as one Parquet file, and back. See docs/reference/file-format.md."""

import io
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bayesrun.arrays import Array
from bayesrun.atomic import replacing
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import MAX_RESULT_VALUES, spread
from bayesrun.fit import Fit
from bayesrun.inference.mcmc.handwritten import Posed, StanProblem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.storage import container, document
from bayesrun.inference.storage.document import Json
from bayesrun.inference.storage.identity import versions
from bayesrun.results.cells import Cells
from bayesrun.results.draws import layout_of
from bayesrun.results.layout import Layout, unused_name
from bayesrun.results.record import Segment


def save_fit(fit: Fit, path: str | PathLike[str]) -> Path:
    """Write the fit to a path, whole or not at all."""
    path = Path(path).expanduser()
    with replacing(path) as file:
        _write(fit, file)
    return path


def to_bytes(fit: Fit) -> bytes:
    """What `save_fit` would write, for sending to another process."""
    _write(fit, file := io.BytesIO())
    return file.getvalue()


def from_bytes(content: bytes) -> Fit:
    return load_fit("fit.parquet", content)


def _write(fit: Fit, file: BinaryIO) -> None:
    """Write the fit to an empty file that is open for reading and writing."""
    columns, contents = _table(fit)
    software = versions(fit.backend)
    whole = document.subject_json(fit.subject) | {
        "settings": document.settings_json(fit.settings),
        "record": document.record_json(fit.record),
        "table": contents,
        "segments": [segment.draws for segment in fit.segments],
        "parameters": fit.segments[0].names,
        "judged": {
            name: {"cells": own.shown, "constant": own.constant, "discrete": bool(own.discrete)}
            for name, own in fit.segments[0].judged.items()
        },
        "derived": fit.saved_recipes(),
        "versions": software,
    }
    about = {"model": fit.subject.name, "backend": fit.backend, "seed": fit.seed}
    about |= {"converged": fit.converged, "warnings": fit.warnings, "versions": software}
    container.write(file, columns, whole, about)


def _table(fit: Fit) -> tuple[dict[str, Array], Json]:
    """The columns, and where among them each variable and statistic is."""
    rows = fit.chains * fit.draws
    columns = {
        "Chain": np.repeat(np.arange(1, fit.chains + 1, dtype=np.int32), fit.draws),
        "Iteration": np.tile(np.arange(1, fit.draws + 1, dtype=np.int32), fit.chains),
    }
    variables, statistics = {}, {}
    for name in dict.fromkeys([*fit.shown, *fit.segments[0].names]):
        kept = _kept(fit, name)
        if not kept.any():
            continue
        cells = Cells(fit.layouts[name], np.flatnonzero(kept))
        variables[name] = {"first": len(columns), "cells": kept}
        for title, values in zip(cells.names(), fit.read([cells]), strict=True):
            columns[unused_name(title, columns)] = values.reshape(rows)
    for name, values in fit.stats.items():
        statistics[name] = len(columns)
        columns[unused_name(f"{name}__", columns)] = values.reshape(rows)
    return columns, {"variables": variables, "statistics": statistics}


def _kept(fit: Fit, name: str) -> Array:
    """The mask of a variable's cells that get a column."""
    layout = fit.layouts[name]
    if name in fit.segments[0].names:
        if isinstance(fit.subject, StanProblem):
            return np.ones(layout.shape, bool)
        free = fit.subject.bound.variables[name].has(Role.FREE).reshape(layout.shape)
        return np.asarray(free | (layout.shown & (name in fit.shown)))
    computable = fit.chains * fit.draws * layout.shown.size <= MAX_RESULT_VALUES
    return np.asarray(layout.shown & computable)


def load_fit(path: str | PathLike[str], content: bytes | None = None) -> Fit:
    """The fit in a file. Its parameters are read, and all else is computed from them."""
    path = Path(path).expanduser()
    file = container.Container(path, content)
    with container.reading(path):
        whole = file.document
        subject, settings = document.read_subject(whole), Settings.checked(**whole["settings"])
        segments = _segments(file, subject, settings.chains)
        fit = Fit(subject, settings, document.read_record(whole["record"]), segments)
        return fit.derive(**whole["derived"])


def _segments(file: container.Container, subject: Posed, chains: int) -> list[Segment]:
    whole, table = file.document, file.document["table"]
    size = chains, sum(whole["segments"])
    masks = {name: table["variables"][name]["cells"] for name in whole["parameters"]}
    stored = {}
    for name, mask in masks.items():
        first = table["variables"][name]["first"]
        columns = file.columns(range(first, first + np.count_nonzero(mask)))
        stored[name] = np.stack(columns).T.reshape(*size, -1)
    stats = {n: file.columns([at])[0].reshape(size) for n, at in table["statistics"].items()}
    layouts = _layouts(subject, stored, masks, whole["segments"][0])
    judged = {
        name: replace(
            layouts[name], shown=own["cells"], constant=own["constant"], discrete=own["discrete"]
        )
        for name, own in whole["judged"].items()
    }

    def segment(start: int, draws: int) -> Segment:
        def parameters(name: str) -> Array:
            own = np.ascontiguousarray(stored[name][:, start : start + draws])
            return spread(name, own.reshape(chains * draws, -1), masks[name].ravel())

        own = {name: values[:, start : start + draws] for name, values in stats.items()}
        return Segment(chains, draws, tuple(masks), parameters, layouts, judged, own)

    return list(map(segment, np.cumsum([0, *whole["segments"]]).tolist(), whole["segments"]))


def _layouts(
    subject: Posed,
    stored: Mapping[str, Array],
    masks: Mapping[str, Array],
    draws: int,
) -> Mapping[str, Layout]:
    if isinstance(subject, StanProblem):
        return {
            name: layout_of(name, values[:, :draws].reshape(-1, draws, *masks[name].shape))
            for name, values in stored.items()
        }
    for name in subject.bound.names_with(Role.FREE):
        free = subject.bound.variables[name].has(Role.FREE)
        if name not in masks or not masks[name].ravel()[free].all():
            raise ValueError(f"it lacks draws of {name}")
    return subject.layouts
