"""Information criteria of each fit, and their totals over a batch's data sets."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesrun.checks.criteria.comparing import CRITERIA, CriterionName, observed_values, ranking
from bayesrun.errors import BayesrunError, DataError, ModelError
from bayesrun.inference.storage.identity import digest
from bayesrun.inputs.labels import listed
from bayesrun.results.display import Display, Displayed, frame_rows

if TYPE_CHECKING:
    from pandas import DataFrame

    from bayesrun.fit import Fit

type Score = dict[str, Any]


def criteria_named(given: Any) -> tuple[CriterionName, ...]:
    """The names in a list or in comma-separated text, checked."""
    names = given.split(",") if isinstance(given, str) else () if given is None else given
    names = [str(n).strip().lower() for n in (names if isinstance(names, Iterable) else [names])]
    for name in set(names).difference(CRITERIA):
        raise ModelError(f"There is no criterion {name!r}.\nChoose from {', '.join(CRITERIA)}.")
    return tuple(sorted((name for name in CRITERIA if name in names), key=names.index))


def score(fit: Fit, name: str) -> Score:
    """A fit's criterion for the journal, or its error. `observed` is a digest of the data."""
    try:
        found = getattr(fit, name)()
    except BayesrunError as error:
        return {"error": str(error)}
    return {
        "elpd": float(found.elpd),
        "p": float(found.p),
        "doubtful": bool(found.warnings),
        "observed": ""
        if fit.stan_data is not None
        else digest(observed_values(fit.scored_problem)),
    }


@dataclass(frozen=True, repr=False)
class BatchComparison(Displayed):
    """The result of `Batch.compare`.

    Attributes:
        table: A row for each model, the best first. Standard errors are across data sets.
        elpd: A row for each data set, and a column for each model.
        left_out: The keys of data sets that are in no total, as some model has no score there.
        warnings: Which data sets were left out, and which are counted but doubtful.
    """

    table: DataFrame
    elpd: DataFrame
    left_out: list[Any]
    warnings: list[str]

    def _display(self) -> Display:
        return Display("", frame_rows(self.table, 2), self.warnings)


def compare(scores: Mapping[Any, Mapping[str, Score]], names: Sequence[str]) -> BatchComparison:
    """Rank models from each data set's scores. `names` are those of the parts of a key."""
    import pandas as pd

    kept = {key: own for key, own in scores.items() if all(map(_is_usable, own.values()))}
    left_out = [key for key in scores if key not in kept]
    if not kept:
        reasons = (s["error"] for own in scores.values() for s in own.values() if "error" in s)
        raise DataError(f"No data set has a score under every model.\n{next(reasons, '')}".strip())
    observed = {key: {s["observed"] for s in own.values()} - {""} for key, own in kept.items()}
    if unlike := [key for key in kept if len(observed[key]) > 1]:
        raise ModelError(
            f"The models observe different values in {listed(unlike)}, so their scores do not "
            "compare.\nFit them to the same outcomes, on the same scale."
        )
    elpd, p = (
        pd.DataFrame(
            [{model: s[field] for model, s in own.items()} for own in kept.values()],
            pd.Index(list(kept)).set_names(list(names)),
        )
        for field in ("elpd", "p")
    )
    wins = elpd.idxmax(axis=1).value_counts().reindex(elpd.columns, fill_value=0)
    table = ranking(elpd, p).assign(best_in=wins, datasets=len(elpd))
    return BatchComparison(table, elpd, left_out, _warnings(kept, left_out))


def _is_usable(own: Score) -> bool:
    return math.isfinite(own.get("elpd", math.nan))


def _warnings(kept: Mapping[Any, Mapping[str, Score]], left_out: list[Any]) -> list[str]:
    def having(flag: str) -> list[Any]:
        return [key for key, own in kept.items() if any(s[flag] for s in own.values())]

    remarks = {
        "Left out of every total, as a fit or its score failed": left_out,
        "Counted, though a fit has not converged": having("unconverged"),
        "Counted, though a score is unreliable (the fit's own criterion says why)": having(
            "doubtful"
        ),
    }
    return [f"{remark}: {listed(keys, 20)}." for remark, keys in remarks.items() if keys]
