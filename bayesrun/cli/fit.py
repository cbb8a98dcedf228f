"""`bayesrun fit` and `bayesrun prior`."""

import shutil
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from bayesrun.cli.common import (
    by_parameter,
    csv_text,
    data_sources,
    defined,
    fit_options,
    print_json,
    tell,
)
from bayesrun.errors import ModelError
from bayesrun.model import Model
from bayesrun.results import display
from bayesrun.results.cells import label_column
from bayesrun.results.draws import Draws
from bayesrun.results.summary import Columns

if TYPE_CHECKING:
    from bayesrun.fit import Fit

type Scores = dict[str, dict[str, Any]]
_FIGURES = {
    "loo": ("elpd", "se", "p"),
    "waic": ("elpd", "se", "p"),
    "dic": ("dic", "mean_deviance", "p"),
    "log_evidence": ("value", "error"),
}


def fit_command(args: Namespace) -> bool:
    model = Model.from_file(args.model)
    for folder in filter(None, (args.out, args.coda)):
        folder.mkdir(parents=True, exist_ok=True)  # a bad folder must not cost a finished fit
    rounds = args.out and args.out / ".unfinished"  # from which the same command carries on
    fit = model.fit(data_sources(args), backend=args.backend, cache=rounds, **fit_options(args))
    if args.out:
        fit.save(args.out / "fit.parquet")
        if fit.record.finished:
            shutil.rmtree(rounds, ignore_errors=True)
    if args.coda:
        fit.to_coda(args.coda)
    tell([fit.heading, *fit.notes, *fit.rewrites])
    verdict = {"converged": fit.converged, "warnings": fit.warnings, "notes": fit.notes}
    facts = {"backend": fit.backend, "seed": fit.seed, **verdict, "rewrites": fit.rewrites}
    scores, refusals = _scores(fit, args)
    _show(fit, args, facts, scores)
    tell(display.warning_lines(fit.warnings))
    if args.out:
        tell([f"The report is {fit.report(args.out / 'report.html')}"])
    if refusals:  # only now, so that a score which cannot be had does not cost the fit
        raise ModelError("\n".join(refusals))
    return fit.converged


def prior(args: Namespace) -> bool:
    draws = Model.from_file(args.model).prior(data_sources(args), draws=args.draws, seed=args.seed)
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        draws.wide().to_csv(args.out / "draws.csv", index=False)
    tell([draws.heading, *draws.notes])
    _show(draws, args, {"seed": draws.seed}, {})
    return True


def _show(draws: Draws, args: Namespace, facts: dict[str, Any], scores: Scores) -> None:
    """Print the summary in the chosen format, and write it under --out."""
    columns = draws.summary_columns()
    labelled = columns | label_column(draws.select())
    if args.out:
        (args.out / "summary.csv").write_text(csv_text(labelled), encoding="utf-8")
    if args.format == "json":
        table = {"parameters": by_parameter(columns), "labels": _by_name(labelled)}
        print_json(facts | table | scores)
    elif args.format == "csv":
        print(csv_text(labelled), end="")
        tell(_score_lines(scores))
    else:
        print(display.Display("", display.format_rows(labelled), _score_lines(scores)).text())


def _by_name(columns: Columns) -> dict[str, str]:
    pairs = zip(columns["Parameter"], columns.get("label", ()), strict=False)
    return {str(name): label for name, label in pairs if label}


def _scores(fit: "Fit", args: Namespace) -> tuple[Scores, list[str]]:
    """The figures of each score that was asked for, and the reasons why any could not be had."""
    scores, refusals = {}, []
    for name in (name for name in _FIGURES if getattr(args, name)):
        try:
            score = getattr(fit, name)()
        except ModelError as refusal:
            refusals.append(str(refusal))
            continue
        scores[name] = {figure: defined(getattr(score, figure)) for figure in _FIGURES[name]}
        tell(display.warning_lines(score.warnings))
    return scores, refusals


def _score_lines(scores: Scores) -> list[str]:
    return [
        f"{name}: " + ", ".join(f"{key} {v:.3f}" for key, v in own.items() if v is not None)
        for name, own in scores.items()
    ]
