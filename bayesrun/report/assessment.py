"""The part of a report that judges the model: its prior, its predictions and its LOO score."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bayesrun.errors import BayesrunError
from bayesrun.fit import Fit
from bayesrun.inference.mcmc.handwritten import StanProblem
from bayesrun.inference.prior.prior import prior
from bayesrun.plots import overview
from bayesrun.plots.density import ggs_density
from bayesrun.plots.ppc import ggs_ppc
from bayesrun.report.page import Picture, picture
from bayesrun.results.summary import Columns

PRIOR_DRAWS = 2000
MOST_OUTCOMES = 3
MOST_SCORED = 20_000_000  # observations times draws, which LOO takes a few seconds over

type Findings = tuple[Sequence[str], Sequence[Picture]]


class Section(NamedTuple):
    title: str
    lines: Sequence[str]
    pictures: Sequence[Picture]


def assess(fit: Fit, summary: Columns) -> list[Section]:
    """A check that cannot be made for this model gives its reason instead."""
    checks: dict[str, Callable[[], Findings]] = {"Cross-validation": lambda: _loo(fit)}
    if not isinstance(fit.subject, StanProblem):
        checks = {
            "The prior against the posterior": lambda: _prior(fit, summary),
            "The data against predictions": lambda: _predictions(fit),
        } | checks
    elif "log_lik" not in fit.layouts:
        return []
    sections = []
    for title, check in checks.items():
        try:
            sections.append(Section(title, *check()))
        except BayesrunError as refusal:
            sections.append(Section(title, [f"Not shown. {refusal}"], []))
    return sections


def _prior(fit: Fit, summary: Columns) -> Findings:
    names, larger = overview.small_and_large(fit, summary)
    names = names or [name for own in larger[:1] for name in own["Parameter"][: overview.PANELS]]
    if not names:
        return ["No parameter varies."], []
    before = prior(fit.problem.spec, fit.problem.dataset, PRIOR_DRAWS, fit.seed).derive_like(fit)
    plot = ggs_density({"prior": before, "posterior": fit}, names)
    return [], [picture(plot, "Where the two look alike, the data have taught little.")]


def _predictions(fit: Fit) -> Findings:
    outcomes = fit.predict(draws=1).outcomes
    caption = "If the model suits the data, they look like one more predicted data set."
    plots = (ggs_ppc(fit, outcome=name) for name in outcomes[:MOST_OUTCOMES])
    lines = [] if outcomes else ["The model has no outcome that can be drawn."]
    return lines, [picture(plot, caption) for plot in plots]


def _loo(fit: Fit) -> Findings:
    count = 0 if isinstance(fit.subject, StanProblem) else len(fit.problem.observations)
    if count * fit.chains * fit.draws > MOST_SCORED:
        return [f"Not shown, since it is slow for {count:,} observations. Call fit.loo()."], []
    loo = fit.loo()
    caption = "A point above the dashed line is one on which the posterior leans heavily."
    return str(loo).splitlines(), [picture(loo.plot(), caption)] if len(loo.pointwise) > 1 else []
