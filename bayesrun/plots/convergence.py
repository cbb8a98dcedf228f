"""One number per parameter that says whether to trust its draws. The worst come first."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.arrays import Array
from bayesrun.errors import ModelError
from bayesrun.options import check_choice, check_share
from bayesrun.plots import style
from bayesrun.plots.choice import Chosen, ParLabels, choose
from bayesrun.results.cells import Family
from bayesrun.results.diagnostics import MAX_RHAT, MIN_ESS
from bayesrun.results.layout import Layout
from bayesrun.results.mixing import MIN_DRAWS, autocovariance, measure_mixing, scale_reduction


def ggs_Rhat(
    x: Any,
    family: Family = None,
    *,
    version_rhat: Literal["rank", "BDA2"] = "rank",
    plot: bool = True,
    par_labels: ParLabels = None,
    page: int = 1,
) -> p9.ggplot | pd.DataFrame:
    """Each parameter's R-hat, worst first.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        version_rhat: "rank", as in the summary, or ggmcmc's "BDA2".
        plot: False gives the table instead.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_Rhat(fit, family="theta")
    """
    check_choice("version_rhat", version_rhat, ("rank", "BDA2"))

    def measure(block: Array, _: Layout) -> Sequence[Array]:
        if version_rhat == "rank":
            return [measure_mixing(block).rhat]
        if block.shape[1] < 2:
            raise ModelError('The "BDA2" R-hat needs two chains. The default needs only one.')
        return [scale_reduction(block - block[:, :1, :1])]

    chosen = choose(x, family, par_labels)
    with np.errstate(all="ignore"):
        table = chosen.table(["Rhat"], measure)
    if not plot:
        return _plain(chosen, table)
    return (
        _dots(chosen, table, "Rhat", table["Rhat"], page, "Model")
        + _limit([MAX_RHAT])
        + p9.expand_limits(x=[1, 1.02])
        + p9.labs(x=f"R-hat (should be at most {MAX_RHAT})")
    )


def ggs_effective(
    x: Any,
    family: Family = None,
    *,
    version_effective: Literal["bulk", "tail", "spectral"] = "bulk",
    proportion: bool = False,
    plot: bool = True,
    par_labels: ParLabels = None,
    page: int = 1,
) -> p9.ggplot | pd.DataFrame:
    """Each parameter's effective sample size, worst first.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        version_effective: "bulk" or "tail", as in the summary, or ggmcmc's "spectral".
        proportion: Divide by the number of draws.
        plot: False gives the table instead.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_effective(fit, family="theta")
    """
    check_choice("version_effective", version_effective, ("bulk", "tail", "spectral"))

    def measure(block: Array, _: Layout) -> Sequence[Array]:
        if version_effective == "spectral":
            size = _spectral_size(block)
        else:
            size = getattr(measure_mixing(block), f"ess_{version_effective}")
        return [size / block[0].size if proportion else size]

    chosen = choose(x, family, par_labels)
    with np.errstate(all="ignore"):
        table = chosen.table(["Effective"], measure)
    if not plot:
        return _plain(chosen, table)
    dots = _dots(chosen, table, "Effective", -table["Effective"], page, "Model")
    name = f"{version_effective} effective sample size"
    if proportion:
        return dots + p9.expand_limits(x=[0, 1]) + p9.labs(x=f"{name} per draw")
    label = p9.labs(x=f"{name} (should be at least {MIN_ESS})")
    return dots + _limit([MIN_ESS]) + p9.expand_limits(x=[0]) + label


def ggs_geweke(
    x: Any,
    family: Family = None,
    *,
    frac1: float = 0.1,
    frac2: float = 0.5,
    plot: bool = True,
    par_labels: ParLabels = None,
    page: int = 1,
) -> p9.ggplot | pd.DataFrame:
    """Geweke's z: the mean of each chain's start against that of its end.

    Args:
        x: A fit, other draws or a tidy frame; or a dict of these, to overlay.
        family: A regular expression, a slice such as "b[,1]", or a list of exact names.
        frac1: The share of each chain that is its start.
        frac2: The share that is its end.
        plot: False gives the table instead.
        par_labels: Titles for elements or variables.
        page: Which page, if there are too many for one.

    Example:
        br.ggs_geweke(fit, family="theta")
    """
    check_share("frac1", frac1)
    check_share("frac2", frac2)
    if frac1 + frac2 > 1:
        raise ModelError(f"frac1 and frac2 overlap: {frac1} + {frac2} is more than 1.")
    chosen = choose(x, family, par_labels)
    with np.errstate(all="ignore"):
        table = chosen.frame(_geweke_pieces(chosen, frac1, frac2))
    if not plot:
        return _plain(chosen, table)
    return (
        _dots(chosen, table, "z", table["z"].abs(), page, chosen.colour)
        + _limit([-2, 2])
        + p9.labs(x="Geweke's z (about 1 in 20 lies beyond ±2 by chance)")
    )


def _geweke_pieces(chosen: Chosen, first: float, last: float) -> Iterator[dict[str, Any]]:
    for part in chosen.parts:
        draws, chains = part.source.draws, part.source.chains
        if draws.draws * min(first, last) < MIN_DRAWS:
            raise ModelError(
                f"{min(first, last):.0%} of {draws.draws} draws is too few for Geweke's test. "
                "Take more draws."
            )
        scores = [
            _geweke_scores(block, first, last).ravel()
            for cells in part.selection
            for block in cells.blocks(draws.shown_draws(cells.layout.name))
        ]
        yield {
            "Parameter": np.repeat(part.titles, len(chains)),
            "Chain": np.tile(chains, len(part.titles)),
            "z": np.concatenate([np.empty(0), *scores]),
            "Model": part.model,
        }


def _plain(chosen: Chosen, table: pd.DataFrame) -> pd.DataFrame:
    return table if chosen.overlay else table.drop(columns="Model")


def _limit(values: Sequence[float]) -> p9.geom_vline:
    return p9.geom_vline(xintercept=values, color=style.GUIDE, linetype="dashed")


def _dots(
    chosen: Chosen, table: pd.DataFrame, column: str, badness: pd.Series, page: int, colour: str
) -> p9.ggplot:
    worst_first = table["Parameter"].iloc[np.argsort(-badness.to_numpy(), stable=True)]
    chosen = chosen.page(page, style.ROWS_PER_PAGE, worst_first)
    table = chosen.ordered(table)
    if table[column].isna().any():
        chosen = chosen.noting("There is no point where draws are constant or not finite.")
    if np.isinf(table[column]).any():
        chosen = chosen.noting("A point on the edge is infinite.")
    series = len(table[colour].cat.categories)
    return (
        style.row_per_parameter(chosen, table, p9.aes(column, "row"), series)
        + p9.geom_point(p9.aes(color=colour), size=2.4, stroke=0, na_rm=True)
        + style.colours(table, colour)
    )


def _spectrum_at_zero(rows: Array) -> Array:
    """Of each row, from the Yule-Walker autoregression whose order has the least AIC."""
    count, size = rows.shape
    moves = rows - rows[:, :1]
    covariance = autocovariance((moves - moves.mean(axis=1, keepdims=True))[:, None])
    variance, weights = covariance[:, 0], np.empty((count, 0))
    least_aic, spectrum = np.full(count, np.inf), np.where(variance == 0, 0, np.nan)
    for order in range(min(size - 2, int(10 * np.log10(size))) + 1):
        if order:  # one step of Levinson and Durbin's recursion
            explained = (weights * covariance[:, order - 1 : 0 : -1]).sum(axis=1)
            partial = ((covariance[:, order] - explained) / variance)[:, None]
            weights = np.hstack([weights - partial * weights[:, ::-1], partial])
            variance = variance * (1 - partial[:, 0] ** 2)
        aic = size * np.log(variance) + 2 * order
        estimate = variance * size / (size - order - 1) / (1 - weights.sum(axis=1)) ** 2
        spectrum = np.where(aic < least_aic, estimate, spectrum)
        least_aic = np.fmin(aic, least_aic)
    return spectrum


def _geweke_scores(block: Array, first: float, last: float) -> Array:
    """`(cell, chain)`: the mean of each chain's start minus that of its end, in standard errors."""
    rows = block.reshape(-1, block.shape[2])
    rows = rows - rows[:, :1]
    size = rows.shape[1]
    start, end = rows[:, : int(size * first)], rows[:, int(size * (1 - last)) :]
    variance = sum(_spectrum_at_zero(part) / part.shape[1] for part in (start, end))
    return ((start.mean(axis=1) - end.mean(axis=1)) / np.sqrt(variance)).reshape(block.shape[:2])


def _spectral_size(block: Array) -> Array:
    """The effective sample size of the chains laid end to end."""
    rows = block.reshape(len(block), -1)
    return rows.shape[1] * (rows - rows[:, :1]).var(axis=1, ddof=1) / _spectrum_at_zero(rows)
