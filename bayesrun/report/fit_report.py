"""One self-contained HTML page about a fit."""

import inspect
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesrun.compiler.codegen.jags import bugs_program
from bayesrun.compiler.targets import Target
from bayesrun.errors import BayesrunError, ModelError
from bayesrun.fit import Fit
from bayesrun.inference.mcmc.handwritten import StanProblem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.prior.prior import prior
from bayesrun.model import Model
from bayesrun.plots import overview
from bayesrun.plots.density import ggs_density
from bayesrun.plots.diagram.drawing import Diagram
from bayesrun.plots.ppc import ggs_ppc
from bayesrun.report.page import TEMPLATES, HtmlTable, Picture, picture, write_page
from bayesrun.results import display
from bayesrun.results.cells import label_column
from bayesrun.results.diagnostics import MAX_RHAT, MIN_ESS
from bayesrun.results.summary import Columns

MAX_ROWS = 2000

PRIOR_DRAWS = 2000
MOST_OUTCOMES = 3
MOST_SCORED = 20_000_000  # observations times draws, which LOO takes a few seconds over

type Findings = tuple[Sequence[str], Sequence[Picture]]


def write_report(fit: Fit, path: str | PathLike[str]) -> Path:
    """The work of `Fit.report`."""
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
        assessment=_assess(fit, summary),
        diagram=_diagram(fit),
        sources=_sources(fit, engine),
        script=_script(fit),
    )


def _summary_table(summary: Columns) -> HtmlTable:
    """The summary, single numbers first. Past `MAX_ROWS`, sound elements are dropped."""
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


class _Section(NamedTuple):
    title: str
    lines: Sequence[str]
    pictures: Sequence[Picture]


def _assess(fit: Fit, summary: Columns) -> list[_Section]:
    """The checks of the model. One that cannot be made gives its reason instead."""
    checks: dict[str, Callable[[], Findings]] = {"Cross-validation": lambda: _loo(fit)}
    if not isinstance(fit.subject, StanProblem):
        checks = {
            "The prior against the posterior": lambda: _prior(fit, summary),
            "The data against predictions": lambda: _predictions(fit),
        } | checks
    elif "log_lik" not in fit.layouts:
        return []
    sections = []
    for title, check in checks.items():
        try:
            sections.append(_Section(title, *check()))
        except BayesrunError as refusal:
            sections.append(_Section(title, [f"Not shown. {refusal}"], []))
    return sections


def _prior(fit: Fit, summary: Columns) -> Findings:
    names, larger = overview.small_and_large(fit, summary)
    names = names or [name for own in larger[:1] for name in own["Parameter"][: overview.PANELS]]
    if not names:
        return ["No parameter varies."], []
    before = prior(fit.problem.spec, fit.problem.dataset, PRIOR_DRAWS, fit.seed).derive_like(fit)
    plot = ggs_density({"prior": before, "posterior": fit}, names)
    return [], [picture(plot, "Where the two look alike, the data have taught little.")]


def _predictions(fit: Fit) -> Findings:
    outcomes = fit.predict(draws=1).outcomes
    caption = "If the model suits the data, they look like one more predicted data set."
    plots = (ggs_ppc(fit, outcome=name) for name in outcomes[:MOST_OUTCOMES])
    lines = [] if outcomes else ["The model has no outcome that can be drawn."]
    return lines, [picture(plot, caption) for plot in plots]


def _loo(fit: Fit) -> Findings:
    count = 0 if isinstance(fit.subject, StanProblem) else len(fit.problem.observations)
    if count * fit.chains * fit.draws > MOST_SCORED:
        return [f"Not shown, since it is slow for {count:,} observations. Call fit.loo()."], []
    loo = fit.loo()
    caption = "A point above the dashed line is one on which the posterior leans heavily."
    return str(loo).splitlines(), [picture(loo.plot(), caption)] if len(loo.pointwise) > 1 else []
