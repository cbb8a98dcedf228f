"""Ranking models by their scores on the same units."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

CRITERIA = ("loo", "waic", "dic")


def ranking(elpd: DataFrame, p: DataFrame) -> DataFrame:
    """A row per model, the best first, from frames with a row per unit and a column per model.

    Standard errors treat the units as independent, so a single unit has none.
    """
    totals = elpd.sum().sort_values(ascending=False, kind="stable")
    gaps, root = elpd.sub(elpd[totals.index[0]], axis=0), math.sqrt(len(elpd))
    table = totals.to_frame("elpd").assign(
        se=elpd.std() * root, p=p.sum(), elpd_diff=gaps.sum(), se_diff=gaps.std() * root
    )
    table.loc[totals.index[0], "se_diff"] = 0.0
    return table.rename_axis("model")
