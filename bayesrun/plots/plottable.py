"""Everything that can be plotted, read as `Draws`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesrun.arrays import Array
from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Axis
from bayesrun.results.cells import split_element
from bayesrun.results.datatree import SAMPLE_DIMS
from bayesrun.results.draws import Draws
from bayesrun.results.frames import TIDY_COLUMNS

TREE_GROUPS = ("posterior", "prior", "posterior_predictive", "prior_predictive")


@dataclass(frozen=True)
class Plottable:
    """Draws, and what their chains and iterations are called: a frame may hold only some.

    With `gaps`, NaN stands for a row that the frame lacks, and not for an undefined draw.
    """

    draws: Draws
    chains: Array
    iterations: Array
    gaps: bool = False


def read_sources(x: Any) -> dict[str, Plottable]:
    """By the name for the legend, which is empty unless `x` is a mapping to overlay."""
    if not isinstance(x, Mapping) or _is_xarray(x) or _holds_arrays(x):
        if isinstance(x, pd.DataFrame) and "Model" in x and x["Model"].nunique() > 1:
            return read_sources(dict(iter(x.groupby("Model", sort=False, observed=True))))
        return {"": _read(x)}
    return {str(name): _read(value) for name, value in x.items()}


def _read(x: Any) -> Plottable:
    if isinstance(x, pd.DataFrame):
        return _from_frame(x)
    draws = _as_draws(x)
    return Plottable(draws, np.arange(1, draws.chains + 1), np.arange(1, draws.draws + 1))


def _as_draws(x: Any) -> Draws:
    if isinstance(x, Draws):
        return x
    if _is_xarray(x):
        return _from_tree(x)
    if isinstance(x, Mapping) and _holds_arrays(x):
        return Draws.from_arrays(x)
    if hasattr(x, "stan_variables") and hasattr(x, "chains"):
        variables = x.stan_variables().items()
        return Draws.from_arrays({k: v.reshape(x.chains, -1, *v.shape[1:]) for k, v in variables})
    raise DataError(
        f"A {type(x).__name__} holds no draws to plot. Pass a fit, such as model.fit(data), a tidy "
        "frame, an ArviZ DataTree, a CmdStanPy fit, or a dict of these."
    )


def _is_xarray(x: Any) -> bool:
    return hasattr(x, "data_vars")


def _holds_arrays(x: Mapping[Any, Any]) -> bool:
    return all(isinstance(value, np.ndarray | list) for value in x.values())


def _from_tree(tree: Any) -> Draws:
    groups = getattr(tree, "children", {})
    group = next((groups[name] for name in TREE_GROUPS if name in groups), tree)
    arrays = {
        str(name): array.transpose(*SAMPLE_DIMS, ...)
        for name, array in group.data_vars.items()
        if set(SAMPLE_DIMS) <= set(array.dims)
    }
    if not arrays:
        raise DataError("The tree has no posterior group with dimensions chain and draw.")
    plain = Draws.from_arrays(arrays)
    layouts = {
        name: replace(plain.layouts[name], axes=tuple(_axis(array[d]) for d in array.dims[2:]))
        for name, array in arrays.items()
    }
    return Draws(layouts, plain.shown, plain.__getitem__, plain.chains, plain.draws)


def _axis(coordinate: Any) -> Axis:
    """ArviZ's default labels 0, 1, ... are dropped, so that elements count from 1 everywhere."""
    labels = tuple(coordinate.to_index())
    return Axis(str(coordinate.name), None if labels == tuple(range(len(labels))) else labels)


def _from_frame(frame: pd.DataFrame) -> Plottable:
    """Each parameter becomes a scalar variable. Draws that the frame lacks are NaN."""
    _check_frame(frame)
    chain, chains = pd.factorize(frame["Chain"], sort=True)
    draw, iterations = pd.factorize(frame["Iteration"], sort=True)
    has_order = isinstance(frame["Parameter"].dtype, pd.CategoricalDtype)
    cell, found = pd.factorize(frame["Parameter"], sort=has_order)
    block = np.full((len(found), len(chains), len(iterations)), np.nan)
    where = np.ravel_multi_index((cell, chain, draw), block.shape)
    if np.bincount(where).max() > 1:
        raise DataError(
            "The frame has several rows for one Parameter, Chain and Iteration. To compare fits, "
            'pass them apart, as in {"first": a, "second": b}.'
        )
    block.flat[where] = frame["value"].to_numpy(float, na_value=np.nan)
    arrays = dict(zip(map(str, found), block, strict=True))
    names = list(arrays) if has_order else _by_subscript(list(arrays))
    draws = Draws.from_arrays({name: arrays[name] for name in names})
    gaps = len(frame) < block.size and not frame["value"].isna().any()
    return Plottable(draws, np.asarray(chains), np.asarray(iterations), gaps)


def _check_frame(frame: pd.DataFrame) -> None:
    if missing := [column for column in TIDY_COLUMNS if column not in frame]:
        raise DataError(
            f"The frame has no column {', '.join(missing)}. A frame to plot is one like "
            f"fit.tidy(), with columns {', '.join(TIDY_COLUMNS)}."
        )
    if frame.empty:
        raise DataError("The frame has no rows, so there are no draws to plot.")
    for column in ("Iteration", "value"):
        if not pd.api.types.is_numeric_dtype(frame[column]):
            raise DataError(f"Column {column} holds {frame[column].dtype}, but must hold numbers.")
    for column in ("Iteration", "Chain", "Parameter"):
        if frame[column].isna().any():
            raise DataError(f"Column {column} has empty cells. Drop those rows, or fill them in.")


def _by_subscript(names: list[str]) -> list[str]:
    """Variables in order of appearance, with `theta[2]` before `theta[10]`."""
    parts = {name: split_element(name) for name in names}
    rank = {v: i for i, v in enumerate(dict.fromkeys(v for v, _ in parts.values()))}
    return sorted(names, key=lambda name: (rank[parts[name][0]], parts[name][1]))
