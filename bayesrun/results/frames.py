"""Draws as pandas frames."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from bayesrun.arrays import Array
from bayesrun.results.cells import Cells, count_cells
from bayesrun.results.layout import axis_labels, unused_name

TIDY_COLUMNS = ("Iteration", "Chain", "Parameter", "value")


def tidy_frame(block: Array, names: Sequence[str]) -> pd.DataFrame:
    """A `(cell, chain, draw)` array in long form, by parameter, then chain, then iteration."""
    cells, chains, draws = block.shape
    columns = (
        np.tile(np.arange(1, draws + 1), cells * chains),
        np.tile(np.repeat(np.arange(1, chains + 1), draws), cells),
        in_order(names).repeat(chains * draws),
        block.ravel(),
    )
    return pd.DataFrame(dict(zip(TIDY_COLUMNS, columns, strict=True)), copy=False)


def wide_frame(block: Array, names: Sequence[str]) -> pd.DataFrame:
    cells, chains, draws = block.shape
    index = pd.MultiIndex.from_product(
        [range(1, chains + 1), range(1, draws + 1)], names=["Chain", "Iteration"]
    )
    return pd.DataFrame(block.reshape(cells, len(index)).T, index, names, copy=False)


def in_order(labels: Sequence[object]) -> pd.Categorical:
    """An ordered categorical whose levels come in order of first appearance."""
    return pd.Categorical(labels, categories=list(dict.fromkeys(labels)), ordered=True)


def index_columns(
    selection: Sequence[Cells], repeats: int, beside: Collection[str] = TIDY_COLUMNS
) -> dict[str, pd.Categorical]:
    """`Variable` and a column of labels per dimension, empty for variables that lack it."""
    variables = in_order([cells.layout.name for cells in selection])
    columns = {"Variable": variables.repeat([len(cells) * repeats for cells in selection])}
    levels: dict[str, dict[object, int]] = {}
    codes: dict[str, Array] = {}
    start = 0
    for cells in selection:
        taken = {*beside, "Variable"}
        layout = cells.layout
        for axis, size, index in zip(layout.axes, layout.shape, cells.indices(), strict=True):
            column = unused_name(axis.name, taken)
            taken.add(column)
            known = levels.setdefault(column, {})
            own = np.array([known.setdefault(x, len(known)) for x in axis_labels(axis, size)])
            codes.setdefault(column, np.full(count_cells(selection), -1))
            codes[column][start : start + len(cells)] = own[index]
        start += len(cells)
    for column, known in levels.items():
        labels = pd.Categorical.from_codes(codes[column], list(known), ordered=True)
        columns[column] = labels.remove_unused_categories().repeat(repeats)
    return columns
