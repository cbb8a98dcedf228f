"""Plots of criteria: models against each other, and each unit's Pareto k."""

import numpy as np
import pandas as pd
import plotnine as p9

from bayesrun.plots import style

_OWN, _GAP = "standard error of elpd", "standard error of the difference from the best"


def comparison_plot(table: pd.DataFrame, criterion: str) -> p9.ggplot:
    """A row per model: its elpd, with its own error and that of its distance from the best."""
    rows = np.arange(len(table), 0, -1)
    own = pd.DataFrame({"elpd": table["elpd"], "se": table["se"], "row": rows, "bar": _OWN})
    gaps = own.assign(se=table["se_diff"], row=rows - 0.22, bar=_GAP).iloc[1:]
    bars = pd.concat([own, gaps]).dropna()
    bars["bar"] = pd.Categorical(bars["bar"], [_OWN, _GAP])
    labels = [style.shortened(str(name)) for name in table.index]
    notes = ["If a lower bar nearly reaches the dashed line, the data cannot tell the two apart."]
    if table["warning"].any():
        notes.append(f"Unreliable for {', '.join(map(str, table.index[table['warning']]))}.")
    size = (6.5 + 0.07 * max(map(len, labels)), 1.4 + 0.5 * len(table))
    plot = (
        style.figure(own, p9.aes("elpd", "row"), size, notes[bars.empty :])
        + p9.geom_vline(xintercept=table["elpd"].iloc[0], color=style.GUIDE, linetype="dashed")
        + p9.scale_y_continuous(breaks=list(rows), labels=labels, limits=(0.5, len(table) + 0.4))
        + p9.labs(x=f"elpd by {criterion.upper()} (higher is better)", y="")
    )
    if not bars.empty:  # a single observation has no standard error
        ends = p9.aes(x="elpd - se", xend="elpd + se", yend="row", color="bar")
        plot += [p9.geom_segment(ends, bars, size=1), *style.colours(bars, "bar")]
    return plot + p9.geom_point(color=style.PALETTE[0], size=3)


def pareto_plot(pointwise: pd.DataFrame, limit: float) -> p9.ggplot:
    """Each unit's Pareto k, with the names of the worst few that are above the limit."""
    names = pointwise.get("label", pointwise.index.to_series()).astype(str)
    finite = pointwise["pareto_k"].replace(np.inf, np.nan)
    shape = pointwise["pareto_k"].clip(upper=max(finite.max(), limit) + 0.2).to_numpy()
    table = pd.DataFrame({"unit": np.arange(len(names)) + 1, "k": shape})
    table["name"] = [style.shortened(name, 24) for name in names]
    high = table[table["k"] > limit]
    note = f"LOO is unreliable for the {len(high):,} above the dashed line. kfold() refits instead."
    return (
        style.figure(table, p9.aes("unit", "k"), (6.5, 3.2), [note] * bool(len(high)))
        + p9.geom_hline(yintercept=limit, color=style.GUIDE, linetype="dashed")
        + p9.geom_point(color=style.PALETTE[0], size=1.8, stroke=0, alpha=0.7)
        + p9.geom_point(data=high, color=style.PALETTE[5], size=2.4, stroke=0)
        + p9.geom_text(
            p9.aes(label="name"), high.nlargest(8, "k"), size=8, va="bottom", nudge_y=0.02
        )
        + p9.scale_x_continuous(expand=(0.07, 0))
        + p9.labs(x="observation or group, in order", y="Pareto k")
    )
