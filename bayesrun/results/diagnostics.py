"""Whether chains have converged and, if not, why not and what to do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayesrun.arrays import Array
from bayesrun.results.cells import Cells, Partial, shown_cells
from bayesrun.results.display import counted
from bayesrun.results.layout import Layout
from bayesrun.results.mixing import MIN_DRAWS, measure_mixing
from bayesrun.results.summary import Columns, tabulate

MAX_RHAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
DISCRETE_SAMPLE = 200  # cells of one discrete array that are checked
CELLS_EXAMINED = 32  # of those that fail, the worst are examined for the cause

type Remedy = Literal["draws", "warmup", "adapt_delta", "backend"]

RARE_OVERALL = 0.01
RARE_IN_A_CHAIN = 0.05
MIXED_ESS = 30  # chains this good alone would, in one mode, have an R-hat near 1.03
DRIFT_SDS = 3  # a steady trend puts the halves 3.5 of the late half's sds apart


@dataclass(frozen=True)
class Diagnosis:
    """The verdict on some draws, with the figures behind it.

    `warnings` say why they have not converged, and `notes` do not bear on that. `worst_rhat` and
    `least_ess` are None if no cell has a finite one. If the chains are `drifting`, dropping their
    first half would help. If they are `stuck`, more draws will not.
    """

    converged: bool
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    worst_rhat: float | None = None
    least_ess: float | None = None
    divergences: int = 0
    drifting: bool = False
    stuck: bool = False

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Diagnosis":
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        texts = {key: tuple(record[key]) for key in ("warnings", "notes")}
        return cls(**{**record, **texts})

    def denied(self, *warnings: str) -> "Diagnosis":
        """The diagnosis with more warnings, any of which means that it has not converged."""
        together = (*self.warnings, *warnings)
        return replace(self, converged=not together, warnings=together)


def diagnose(
    values: Mapping[str, Array | Partial],
    layouts: Mapping[str, Layout],
    stats: Mapping[str, Array],
    max_tree_depth: int | None,
    most_cells: int | None = None,
    tried: Collection[Remedy] = (),
) -> Diagnosis:
    """Judge every variable in `values`, over its cells that are shown and not constant.

    `most_cells` limits each variable to a sample of them. What has been `tried` is not advised.
    """
    selection = [_judged(c, most_cells) for c in shown_cells(layouts[name] for name in values)]
    columns = ("rhat", "ess_bulk", "ess_tail", "broken", "frozen")
    table = tabulate(selection, values.__getitem__, columns, _measure)
    names, rhat = table["Parameter"], table["rhat"]
    ess = np.minimum(table["ess_bulk"], table["ess_tail"])

    failing = np.flatnonzero((rhat > MAX_RHAT) | (ess < MIN_ESS))
    worst = failing[np.argsort(-rhat[failing], stable=True)[:CELLS_EXAMINED]]
    drifting, apart = _find_causes(selection, values, worst)
    frozen = table["frozen"] > 0
    divergences = int(np.sum(stats.get("diverging", 0)))
    warnings = [
        *_too_few_draws(selection, values),
        *_not_finite(names[table["broken"] > 0]),
        *_never_moved(names[frozen], tried),
        *_high_rhat(names, rhat, advise=not (len(apart) or len(drifting) or "draws" in tried)),
        *(_separate_modes(names[apart]) or _low_ess(table, ess, tried)),
        *_still_drifting(names[drifting], tried),
        *_diverged(divergences, stats, tried),
    ]
    return Diagnosis(
        converged=not warnings,
        warnings=tuple(warnings),
        notes=(*_low_energy(stats), *_deep_trees(stats, max_tree_depth)),
        worst_rhat=_finite(np.fmax.reduce(rhat, initial=np.nan)),
        least_ess=_finite(np.fmin.reduce(ess, initial=np.nan)),
        divergences=divergences,
        drifting=bool(len(drifting)),
        stuck=bool(len(apart) or frozen.any()),
    )


def _judged(cells: Cells, most: int | None) -> Cells:
    """The cells that vary, or a fixed sample of them if there are more than `most`."""
    cells = cells[~np.ravel(cells.layout.constant)[cells.flat]]
    most = most or (DISCRETE_SAMPLE if cells.layout.discrete else len(cells))
    if len(cells) > most:
        sample = np.random.default_rng(0).choice(len(cells), most, replace=False)
        return cells[np.sort(sample)]
    return cells


def _measure(block: Array, layout: Layout) -> Sequence[Array]:
    broken = ~np.isfinite(block).all(axis=(1, 2))
    frozen = np.zeros(len(block), dtype=bool)
    mixing = np.array(measure_mixing(block))
    if layout.discrete:
        mixing[:, _is_settled(block)] = np.nan
    elif block.shape[2] >= MIN_DRAWS:
        frozen = ~broken & (block == block[:, :1, :1]).all(axis=(1, 2))
    return *mixing, broken, frozen


def _find_causes(
    selection: Sequence[Cells], values: Mapping[str, Array | Partial], rows: Array
) -> tuple[Array, Array]:
    """Of these rows of the table, those that drift, and those whose chains do not overlap."""
    starts = np.cumsum([0, *map(len, selection)])
    drifting, apart, slow = np.zeros((3, len(rows)), dtype=bool)
    for i, row in enumerate(rows):
        owner = int(np.searchsorted(starts, row, side="right")) - 1
        cell = selection[owner][np.array([row - starts[owner]])]
        chains = cell.read(values[cell.layout.name])[0]
        drifting[i], apart[i], slow[i] = _is_drifting(chains), _is_apart(chains), _is_slow(chains)
    # While anything drifts or crawls, the chains may yet meet: a parameter that is quick given a
    # slow one looks stuck, too.
    return rows[drifting], rows[apart & ~(drifting | slow).any()]


def _finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def _first_of(names: Array) -> str:
    return f"{names[0]} (and {counted(len(names) - 1, 'other')})" if len(names) > 1 else names[0]


def _too_few_draws(selection: Sequence[Cells], values: Mapping[str, Array | Partial]) -> list[str]:
    firsts = (c[:1].read(values[c.layout.name]) for c in selection if len(c))
    draws = next((first.shape[2] for first in firsts), MIN_DRAWS)
    if draws >= MIN_DRAWS:
        return []
    return [f"With {counted(draws, 'draw')} per chain, convergence cannot be judged. Take 1,000."]


def _not_finite(names: Array) -> list[str]:
    if not len(names):
        return []
    return [
        f"Some draws of {_first_of(names)} are infinite or not a number. Look for a division by "
        "zero, the log of a negative number, or a prior so wide that it overflows."
    ]


def _never_moved(names: Array, tried: Collection[Remedy]) -> list[str]:
    if not len(names):
        return []
    return [
        f"{_first_of(names)} never moved from one value, so the draws say nothing of the posterior "
        "and more will not help. Try other starting values or a less extreme prior"
        + ("." if "backend" in tried else ", or the other backend.")
    ]


def _high_rhat(names: Array, rhat: Array, *, advise: bool) -> list[str]:
    high = np.flatnonzero(rhat > MAX_RHAT)
    if not len(high):
        return []
    high = high[np.argsort(-rhat[high], stable=True)]
    value = np.ceil(rhat[high[0]] * 1000) / 1000  # never rounded down to the limit itself
    advice = " Take more draws, and look at ggs_traceplot(fit)." if advise else ""
    return [
        f"R-hat is too high for {_first_of(names[high])}: {value:.3f}, where at most {MAX_RHAT} is "
        f"safe. The chains, or their halves, disagree about the posterior.{advice}"
    ]


def _low_ess(table: Columns, ess: Array, tried: Collection[Remedy]) -> list[str]:
    low = np.flatnonzero(ess < MIN_ESS)
    if not len(low):
        return []
    low = low[np.argsort(ess[low], stable=True)]
    in_bulk = table["ess_bulk"][low[0]] == ess[low[0]]
    kind, harmed = ("bulk", "means") if in_bulk else ("tail", "the ends of intervals")
    return [
        f"The {kind} effective sample size is too low for {_first_of(table['Parameter'][low])}: "
        f"{int(ess[low[0]])}, where at least {MIN_ESS} is safe, so {harmed} are imprecise. "
        + ("To make it grow faster" if "draws" in tried else "Take more draws. If it grows slowly")
        + ", centre the predictors or tighten very vague priors."
    ]


def _separate_modes(names: Array) -> list[str]:
    if not len(names):
        return []
    return [
        f"The chains are stuck in separate modes of {names[0]}: each stays in its own place, so "
        "more draws will not help. In a mixture or a model of latent groups this is usually label "
        "switching: order the components, or report only what does not depend on their labels. "
        "ggs_traceplot(fit) shows the modes."
    ]


def _still_drifting(names: Array, tried: Collection[Remedy]) -> list[str]:
    if not len(names):
        return []
    return [
        f"The early draws of {names[0]} differ from the late ones: the chains were still on their "
        "way from their starting values. "
        + ("Give inits that suit the data." if "warmup" in tried else "Use a longer warmup.")
    ]


def _diverged(divergences: int, stats: Mapping[str, Array], tried: Collection[Remedy]) -> list[str]:
    if not divergences:
        return []
    smaller_steps = "" if "adapt_delta" in tried else 'options={"adapt_delta": 0.99}, '
    return [
        f"{divergences:,} of {stats['diverging'].size:,} draws diverged: Stan could not follow a "
        "sharp bend in the posterior, so the results may be biased. Try "
        f"{smaller_steps}tighter priors on scales, or a non-centred form of group effects."
    ]


def _low_energy(stats: Mapping[str, Array]) -> list[str]:
    if "energy" not in stats or stats["energy"].shape[1] < MIN_DRAWS:
        return []
    energy = stats["energy"]
    with np.errstate(all="ignore"):
        bfmi = np.square(np.diff(energy)).mean(axis=1) / energy.var(axis=1, ddof=1)
    if not (bfmi < MIN_BFMI).any():
        return []
    return [
        f"E-BFMI is {np.nanmin(bfmi):.2f} in chain {np.nanargmin(bfmi) + 1}, below {MIN_BFMI}: "
        "Stan explores the tails slowly. Lighter-tailed priors or a non-centred form may help."
    ]


def _deep_trees(stats: Mapping[str, Array], limit: int | None) -> list[str]:
    if limit is None or "tree_depth" not in stats:
        return []
    reached = stats["tree_depth"] >= limit
    if not reached.any():
        return []
    return [
        f"{reached.sum():,} of {reached.size:,} draws reached the maximum tree depth of {limit}. "
        "That costs time, not accuracy; centring and scaling the predictors often cures it."
    ]


def _is_settled(block: Array) -> Array:
    """Which discrete cells of `(cell, chain, draw)` hold one value in nearly every draw.

    R-hat and ESS of such a cell measure a handful of excursions, and are noise.
    """
    rows = np.sort(block.reshape(len(block), -1))
    away = (block != rows[:, rows.shape[1] // 2, None, None]).mean(axis=2)
    return (away.mean(axis=1) <= RARE_OVERALL) & (away.max(axis=1) <= RARE_IN_A_CHAIN)


def _is_drifting(chains: Array) -> bool:
    """Whether the early half of `(chain, draw)` lowers the ESS, or is far from the late half."""
    half = chains.shape[1] // 2
    if half < 10 * MIN_DRAWS:
        return False
    early, late = chains[:, :half], chains[:, half:]
    whole, alone = measure_mixing(chains[None]), measure_mixing(late[None])
    # Half of a stationary chain is worth half as much, not more.
    if alone.ess_bulk[0] > max(1.5 * whole.ess_bulk[0], MIXED_ESS * len(chains)):
        return True
    with np.errstate(all="ignore"):
        offsets = np.median(early, axis=1) - np.median(late)
        return bool(np.sqrt(np.mean(offsets**2)) > DRIFT_SDS * late.std())


def _is_apart(chains: Array) -> bool:
    """Whether two of the chains hardly overlap. A high R-hat is no proof of that."""
    low, high = np.quantile(chains, [0.02, 0.98], axis=1)
    return bool(low.max() > high.min())


def _is_slow(chains: Array) -> bool:
    """Whether some chain mixes badly even by itself, unless it hardly ever moves."""
    each = chains[:, None]
    return not ((measure_mixing(each).ess_bulk >= MIXED_ESS) | _is_settled(each)).all()
