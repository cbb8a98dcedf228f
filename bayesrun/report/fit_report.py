"""One self-contained HTML page about a fit."""

import inspect
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayesrun.compiler.codegen.jags import bugs_program
from bayesrun.compiler.targets import Target
from bayesrun.errors import ModelError
from bayesrun.fit import Fit
from bayesrun.inference.mcmc.handwritten import StanProblem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.model import Model
from bayesrun.plots import overview
from bayesrun.plots.diagram.drawing import Diagram
from bayesrun.report.assessment import assess
from bayesrun.report.page import TEMPLATES, HtmlTable, Picture, picture, write_page
from bayesrun.results import display
from bayesrun.results.cells import label_column
from bayesrun.results.diagnostics import MAX_RHAT, MIN_ESS
from bayesrun.results.summary import Columns

MAX_ROWS = 2000


def write_report(fit: Fit, path: str | PathLike[str]) -> Path:
    summary, engine = fit.summary_columns(), Target(fit.backend).label
    shown = len(summary["Parameter"]) > 0
    posterior = overview.posterior_figures(fit, summary) if shown else ()
    mixing = overview.mixing_figures(fit, summary) if shown else ()
    return write_page(
        TEMPLATES / "report.html.j2",
        path,
        title=f"{fit.subject.name} on {engine}",
        fit=fit,
        diagnosis=fit.record.diagnosis,
        limits={"rhat": MAX_RHAT, "ess": MIN_ESS},
        summary=_summary_table(summary | label_column(fit.select())),
        left_out=max(len(summary["Parameter"]) - MAX_ROWS, 0),
        posterior=[picture(*figure) for figure in posterior],
        mixing=[picture(*figure) for figure in mixing],
        assessment=assess(fit, summary),
        diagram=_diagram(fit),
        sources=_sources(fit, engine),
        script=_script(fit),
    )


def _summary_table(summary: Columns) -> HtmlTable:
    """Single numbers come first. Past `MAX_ROWS`, elements that pass every check are dropped."""
    failing = {name: summary[name] < MIN_ESS for name in ("ess_bulk", "ess_tail")}
    failing["rhat"] = summary["rhat"] > MAX_RHAT
    in_array = np.char.endswith(summary["Parameter"], "]")
    kept = np.sort(np.lexsort([~np.any(list(failing.values()), axis=0), in_array])[:MAX_ROWS])
    kept = kept[np.argsort(in_array[kept], stable=True)]
    flagged = frozenset(
        (int(row) + 1, list(summary).index(name))
        for name, fails in failing.items()
        for row in np.flatnonzero(fails[kept])
    )
    return HtmlTable(
        display.format_rows({name: own[kept] for name, own in summary.items()}), flagged
    )


def _diagram(fit: Fit) -> Picture | None:
    if isinstance(fit.subject, StanProblem):
        return None
    try:
        drawn = Diagram(fit.subject.spec, fit.subject.dataset.values)
    except ModelError:  # too many variables
        return None
    return picture(drawn, "The model's diagram")


def _sources(fit: Fit, engine: str) -> dict[str, str]:
    if isinstance(fit.subject, StanProblem):
        return {fit.subject.text.file: fit.source}
    spec = fit.subject.spec
    # A fit that was saved by version 0.1 has no text of its own.
    written = spec.source or bugs_program(spec, {}).source
    return {"The model, as written": written, f"The program that {engine} ran": fit.source}


def _script(fit: Fit) -> str:
    """The calls that give these draws again."""
    defaults = vars(Settings())
    options = inspect.signature(Model.fit).parameters
    given = {name: _plain(value) for name, value in vars(fit.settings).items() if name in options}
    given = {name: value for name, value in given.items() if value != defaults[name]}
    arguments = {"backend": fit.backend} | {n: v for n, v in given.items() if n != "backend"}
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    lines = ["import bayesrun as br", "", _loading(fit), f"fit = model.fit(data, {listed})"]
    lines += [f"fit = fit.extend({segment.draws})" for segment in fit.segments[1:]]
    if texts := {name: text for name, text in fit.derived.items() if isinstance(text, str)}:
        lines.append(f"fit = fit.derive(**{texts!r})")
    return "\n".join(lines)


def _loading(fit: Fit) -> str:
    subject = fit.subject
    if isinstance(subject, StanProblem):
        return f"model = br.Model.from_file({subject.text.file!r})"
    if subject.spec.form:
        return f"model = {subject.name}()  # your class, with any nodes that you replaced"
    file = subject.spec.statements[0].place.file
    if file == "model":
        return "model = br.Model.from_jags(text)  # the model above"
    return f"model = br.Model.from_file({file!r})"


def _plain(value: Any) -> Any:
    """Without NumPy's types, whose reprs need imports and leave numbers out."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if hasattr(value, "items"):
        return {name: _plain(each) for name, each in value.items()}
    return None if value != value else value
