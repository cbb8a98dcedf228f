"""Plots of simulation studies: estimates against the truth, and histograms of ranks."""

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.plots import style
from bayesrun.plots.choice import Chosen, choose
from bayesrun.results.cells import Family
from bayesrun.results.frames import in_order

RANKS_PER_BIN = 20
BAND = 0.99


def recovery_plot(estimates: pd.DataFrame, family: Family, page: int) -> p9.ggplot:
    """A panel for each parameter, with each simulation's estimate and interval."""
    chosen, rows = _choose(estimates, family, page)
    rows = style.require_rows(
        rows[np.isfinite(rows[["truth", "mean", "lower", "upper"]]).all(axis=1)]
    )
    guide: p9.geom_hline | p9.geom_abline
    if rows.groupby("Parameter", observed=True)["truth"].nunique().max() == 1:
        chosen = chosen.noting("The dashed line is the truth. Faint intervals hold it.")
        order = rows.groupby(["Parameter", "Model"], observed=True)["mean"].rank(method="first")
        rows, label = rows.assign(x=order), "simulations, in order of their estimates"
        truths = rows.drop_duplicates("Parameter")
        guide = p9.geom_hline(p9.aes(yintercept="truth"), truths, linetype="dashed", size=0.4)
    else:
        chosen = chosen.noting(
            "On the dashed line, estimate equals truth. Faint intervals hold it."
        )
        rows, label = rows.assign(x=rows["truth"]), "true value"
        guide = p9.geom_abline(linetype="dashed", size=0.4)
    rows["strength"] = np.where(rows["covered"], 0.25, 0.95)
    return (
        style.faceted(chosen.notes, rows, p9.aes("x", "mean", color="Model"))
        + p9.geom_linerange(p9.aes(ymin="lower", ymax="upper", alpha="strength"), size=0.45)
        + p9.geom_point(size=0.8, stroke=0.2)
        + guide
        + p9.scale_alpha_identity(guide=None)
        + style.colours(rows, "Model")
        + p9.labs(x=label, y="posterior mean and interval")
    )


def rank_plot(ranks: pd.DataFrame, family: Family, page: int) -> p9.ggplot:
    """A histogram of ranks for each parameter, over the band that chance explains."""
    from scipy.stats import binom

    chosen, rows = _choose(ranks, family, page)
    groups = rows.groupby(["Parameter", "Model"], observed=True)["rank"]
    fits = int(groups.size().min())
    bins = int(np.clip(fits // RANKS_PER_BIN, 4, 20))
    edges = np.linspace(0, 1, bins + 1)
    steps = pd.concat(
        pd.DataFrame({"Parameter": parameter, "Model": model, "x": edges.repeat(2)[1:-1]}).assign(
            ratio=np.histogram(own, edges, density=True)[0].repeat(2)
        )
        for (parameter, model), own in groups
    ).astype(rows.dtypes[["Parameter", "Model"]].to_dict())
    low, high = np.array(binom.interval(BAND, fits, 1 / bins)) * bins / fits
    chosen = chosen.noting(
        f"If the fits are right, {BAND:.0%} of steps lie in the band. A U shape means that "
        "posteriors are too narrow, a hump too wide, and a slope biased."
    )
    return (
        style.faceted(chosen.notes, steps, p9.aes("x", "ratio"), scales="fixed")
        + p9.annotate("rect", xmin=0, xmax=1, ymin=low, ymax=high, fill=style.SHADE)
        + p9.geom_hline(yintercept=1, color=style.GUIDE, linetype="dashed", size=0.4)
        + p9.geom_path(p9.aes(color="Model"), size=0.8)
        + p9.expand_limits(y=[0, 2])
        + style.colours(steps, "Model")
        + p9.labs(x="rank of the true value among the draws", y="count / expected count")
    )


def _choose(rows: pd.DataFrame, family: Family, page: int) -> tuple[Chosen, pd.DataFrame]:
    """One page of parameters, and their rows with a `Model` column that tells the fits apart."""
    names = dict.fromkeys(rows["Parameter"], np.zeros((1, 1)))
    chosen = choose(names, family, None).page(page, style.PANELS_PER_PAGE)
    rows = rows[rows["Parameter"].isin(chosen.titles)]
    return chosen, rows.assign(
        Parameter=pd.Categorical(rows["Parameter"], chosen.titles, ordered=True),
        Model=in_order(list(rows["model"] + " on " + rows["backend"])),
    )
