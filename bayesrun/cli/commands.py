"""`bayesrun render`, `compare` and `course`. Each imports only what it needs."""

from argparse import Namespace

from bayesrun.cli.common import by_parameter, csv_text, data_sources, fit_options, print_json, tell
from bayesrun.model import Model, definition_of


def render(args: Namespace) -> bool:
    from bayesrun.inference.mcmc.export import export

    model, data = Model.from_file(args.model), data_sources(args) or None
    if args.out:
        tell([export(definition_of(model), data, args.backend, args.optimize, args.out)])
    else:
        print(model.source(args.backend, data, optimize=args.optimize), end="")
    return True


def course(args: Namespace) -> bool:
    from bayesrun.course.lesson import Setting, write_lessons
    from bayesrun.course.syllabus import chosen, run_lesson

    names = chosen(args.lessons)
    args.out.mkdir(parents=True, exist_ok=True)
    setting = Setting(("jags", "stan") if args.backend == "both" else (args.backend,), args.out)
    lessons, off = {}, []
    for name in names:
        lesson = lessons[name] = run_lesson(name, setting)
        judged = lesson.checks
        wrong = [f"  {check}" for check in judged if check.is_off]
        tell([f"{name}: {len(judged) - len(wrong)} of {len(judged)} numbers match", *wrong])
        off += wrong
    print(write_lessons(lessons, args.out / "index.html", "A first course in Bayesian models"))
    return not off


def compare(args: Namespace) -> bool:
    from bayesrun.compare.backends import compare_backends
    from bayesrun.results import display

    model = Model.from_file(args.model)
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)  # a bad folder must not cost two finished fits
    result = compare_backends(model, data_sources(args), stan=args.stan, **fit_options(args))
    tell([result.heading, *result.reasons, *result.speeds, *result.notes])
    if args.format == "json":
        facts = ("verdict", "reasons", "limit", "seed", "converged", "warnings", "notes", "timings")
        summary = by_parameter(result.summaries["jags"])
        differences = by_parameter(result.columns)
        print_json(
            {"backend": "both"}
            | {name: getattr(result, name) for name in facts}
            | {"parameters": {name: summary[name] | differences[name] for name in summary}}
        )
    elif args.format == "csv":
        print(csv_text(result.columns), end="")
    else:
        print(display.Display("", result.rows(), [f"verdict: {result.verdict}"]).text())
    if args.out:
        (args.out / "comparison.csv").write_text(csv_text(result.columns), encoding="utf-8")
        result.plot().save(args.out / "densities.png", dpi=144, verbose=False)
        tell([f"Wrote comparison.csv and densities.png in {args.out}"])
    return result.verdict == "agree"
