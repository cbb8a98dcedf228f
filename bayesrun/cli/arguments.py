"""The commands and their flags. Nothing heavy is imported here, so that --help is instant."""

from argparse import ArgumentParser
from pathlib import Path

from bayesrun import __version__

_EXIT_STATUS = (
    "Exit status: 0 good; 1 an engine failed; 2 bad input; "
    "3 finished and written, but not to be trusted."
)
_MODEL = "a BUGS/JAGS text, a .py file with a Model subclass, or a .stan program"


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="bayesrun", description="Run a Bayesian model on JAGS or Stan.", epilog=_EXIT_STATUS
    )
    top.add_argument("--version", action="version", version=f"bayesrun {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_STATUS)

    def with_model(name: str, purpose: str) -> ArgumentParser:
        own = command(name, purpose)
        own.add_argument("model", type=Path, metavar="MODEL", help=_MODEL)
        _add_data(own)
        return own

    fit = with_model("fit", "Sample the posterior, and print its summary.")
    _add_backend(fit, "auto", "jags", "stan")
    _add_sampling(fit)
    fit.add_argument(
        "--inits",
        action="append",
        type=Path,
        metavar="FILE",
        help="one file, or one for each chain",
    )
    _add_format(fit)
    fit.add_argument("--loo", action="store_true", help="also give the leave-one-out elpd")
    fit.add_argument("--waic", action="store_true", help="also give the elpd by WAIC")
    fit.add_argument("--dic", action="store_true", help="also give the DIC")
    fit.add_argument(
        "--evidence", dest="log_evidence", action="store_true", help="also give the log evidence"
    )
    fit.add_argument("--coda", type=Path, metavar="DIR", help="write the draws for R's coda here")
    _add_out(fit, "write the fit, summary and report here; run again, a stopped fit carries on")

    prior = with_model("prior", "Draw from the prior, and print its summary.")
    prior.add_argument("--draws", type=int, default=4000, metavar="N", help="default: 4000")
    prior.add_argument("--seed", type=int, metavar="N", help="default: drawn")
    _add_format(prior)
    _add_out(prior, "write the summary and the draws here, as CSV")

    with_model("check", "Show roles, shapes, faults and each engine's plan, without sampling.")

    render = with_model("render", "Print the program, or write it with its data.")
    _add_backend(render, "jags", "stan")
    render.add_argument("--optimize", action="store_true", help="apply the rewrites that fit does")
    _add_out(render, "write a program, data and starting values that run without bayesrun")

    compare = with_model("compare", "Fit on both engines, and say whether they agree.")
    compare.add_argument("--stan", type=Path, metavar="FILE", help="your own Stan port of MODEL")
    _add_sampling(compare)
    _add_format(compare)
    _add_out(compare, "write the table and the overlaid densities here")

    batch = command("batch", "Fit models to many data sets. Run again, it does what is missing.")
    batch.add_argument("models", type=Path, nargs="+", metavar="MODEL", help=_MODEL)
    _add_data(batch)
    batch.add_argument(
        "--by", action="append", metavar="COLUMN", help="one fit per group of --data"
    )
    batch.add_argument("--each", type=Path, nargs="+", metavar="FILE", help="one fit per data file")
    _add_backend(batch, "auto", "jags", "stan", "both")
    _add_sampling(batch)
    batch.add_argument("--jobs", type=int, metavar="N", help="fits at a time (default: the cores)")
    batch.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    batch.add_argument("--timeout", type=float, metavar="SECONDS", help="the limit for one fit")
    batch.add_argument("--criteria", metavar="loo,waic", help="also compute these for each fit")
    _add_out(batch, "the batch's folder", required=True)

    course = command("course", "Reproduce the course, as one HTML page.")
    course.add_argument("lessons", nargs="*", metavar="NAME", help="lessons to run (default: all)")
    _add_backend(course, "both", "jags", "stan", "auto")
    _add_out(course, "write index.html here", required=True)

    command("setup", "Install the Stan toolchain.")
    command("doctor", "Report which engines are found, and try a tiny fit on each.")
    return top


def _add_data(own: ArgumentParser) -> None:
    own.add_argument(
        "--data",
        action="append",
        default=[],
        metavar="FILE",
        help="a table, JSON, or R, WinBUGS, Stata or SPSS data; NAME=FILE reads one matrix",
    )
    own.add_argument("--set", action="append", default=[], metavar="N=24", help="one more value")


def _add_backend(own: ArgumentParser, *choices: str) -> None:
    own.add_argument(
        "--backend", choices=choices, default=choices[0], help=f"default: {choices[0]}"
    )


def _add_sampling(own: ArgumentParser) -> None:
    own.add_argument("--chains", type=int, metavar="N", help="default: 4")
    own.add_argument("--draws", type=int, metavar="N", help="per chain (default: until converged)")
    own.add_argument("--warmup", type=int, metavar="N", help="iterations to discard per chain")
    own.add_argument("--thin", type=int, metavar="N", help="keep every Nth iteration")
    own.add_argument("--seed", type=int, metavar="N", help="default: drawn and reported")
    own.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="keep what is drawn by then"
    )
    own.add_argument("--monitor", metavar="a,b[2:3]", help="the variables or parts to show")
    own.add_argument("--as-written", action="store_true", help="make no optional rewrite")
    own.add_argument(
        "--option", action="append", default=[], metavar="adapt_delta=0.95", help="for the engine"
    )


def _add_format(own: ArgumentParser) -> None:
    own.add_argument("--format", choices=["table", "json", "csv"], default="table")


def _add_out(own: ArgumentParser, purpose: str, required: bool = False) -> None:
    own.add_argument("--out", type=Path, metavar="DIR", required=required, help=purpose)
