"""`bayesrun batch`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from bayesrun.cli.common import data_sources, fit_options, tell
from bayesrun.errors import BayesrunError, DataError, did_you_mean
from bayesrun.inference.batches.run import fit_many
from bayesrun.inference.batches.scores import criteria_named
from bayesrun.inputs.labels import joint_levels, listed
from bayesrun.inputs.sources import read_data, read_table
from bayesrun.model import Model


def batch(args: Namespace) -> bool:
    if bool(args.by) == bool(args.each):
        raise DataError(
            "A batch takes its data sets in one of two ways.\n"
            "Give either --data FILE --by COLUMN, or --each FILE FILE ..."
        )
    paths = list(dict.fromkeys(args.models))
    distinct = len({path.stem for path in paths}) == len(paths)
    models = {path.stem if distinct else str(path): Model.from_file(path) for path in paths}
    shared = data_sources(args)
    batch = fit_many(
        models,
        args.each or _groups(shared, args.by),
        args.out,
        backend=args.backend,
        shared=shared,
        criteria=args.criteria,
        executor=args.scheduler,
        jobs=args.jobs,
        timeout=args.timeout,
        **fit_options(args),
    )
    print(batch.heading)
    for criterion in criteria_named(args.criteria) if len(models) > 1 else ():
        try:
            print(f"\nBy {criterion}:\n{batch.compare(criterion)}")
        except BayesrunError as error:
            tell([f"The models cannot be compared by {criterion}. {error}"])
    tables = f"The results are in {args.out / 'summary.csv'} and {args.out / 'status.csv'}"
    tell([*batch.notes, *batch.warnings, tables])
    return not batch.warnings


def _groups(sources: list[Any], by: list[str]) -> Any:
    """Takes the first file that has all these columns out of the sources, and splits it."""
    by, seen = list(dict.fromkeys(by)), set[str]()
    for path in (source for source in sources if isinstance(source, Path)):
        entries = read_data(path)
        seen |= entries.keys()
        if entries.keys() >= set(by):
            sources.remove(path)
            table = read_table(path)
            for name in by:
                joint_levels([entries[name]])  # "Ann" and "ann" are refused, not fitted apart
                if (blank := table[name].isna().to_numpy()).any():
                    raise DataError(
                        f"{entries[name].cell_name(blank)} is blank, so its row is in no group.\n"
                        "Fill it in, or remove the row."
                    )
            return table.groupby(by, observed=True)
    name = next((name for name in by if name not in seen), " and ".join(by))
    known = f"The columns are {listed(sorted(seen), 20)}." if seen else "Give --data FILE."
    raise DataError(f"No --data file has a column {name}.\n{did_you_mean(name, seen) or known}")
