"""A lesson's page: its text and figures, and our numbers beside published or exact ones."""

from __future__ import annotations

import inspect
import math
from collections.abc import Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesrun.compiler.targets import Backend, Target
from bayesrun.report.page import HtmlTable, picture, write_page

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotnine import ggplot

    from bayesrun.checks.derive import ModelDraws
    from bayesrun.fit import Fit
    from bayesrun.model import Model

TEMPLATE = Path(__file__).with_name("course.html.j2")

ERRORS = 4  # Monte Carlo errors by which an estimate may miss
_ROUNDING = 5e-6  # exact values are given to five decimals


@dataclass(frozen=True)
class Setting:
    """The engines that lessons should use, and the folder that they may write in."""

    backends: tuple[Backend, ...] = ("auto",)
    folder: Path = Path()


SETTING: ContextVar[Setting | None] = ContextVar("setting", default=None)


@dataclass(frozen=True)
class Check:
    """One number, and how far it may be from the expected one."""

    quantity: str
    method: str
    ours: float
    expected: float
    tolerance: float

    @property
    def is_off(self) -> bool:
        return not abs(self.ours - self.expected) <= self.tolerance

    def __str__(self) -> str:
        return (
            f"{self.quantity} by {self.method} is {self.ours:.5g}, and should be "
            f"{self.expected:.5g} ± {self.tolerance:.2g}."
        )


class Lesson:
    """A page of text, figures and checked numbers, which its methods add in order.

    Args:
        title: The heading.
        text: The opening paragraphs, in which `backticks` mark code.

    Example:
        lesson = Lesson("My coin", "Three heads in ten tosses.")
        lesson.figure(br.ggs_density(fit), "The posterior.")
        lesson.write("coin.html")
    """

    def __init__(self, title: str, text: str = "") -> None:
        setting = SETTING.get() or Setting()
        self.backends, self.folder = setting.backends, setting.folder
        self.title, self.script = title, ""
        self.parts: list[tuple[str, Any]] = []
        self.checks: list[Check] = []
        self.fits: list[Fit] = []
        self.say(text)

    def section(self, title: str, text: str = "") -> None:
        """Add a heading, and any text under it."""
        self.parts.append(("heading", title))
        self.say(text)

    def say(self, text: str) -> None:
        """Add paragraphs, which blank lines separate. `Backticks` mark code."""
        paragraphs = filter(None, inspect.cleandoc(text).split("\n\n"))
        self.parts += [("paragraph", paragraph.split("`")) for paragraph in paragraphs]

    def quote(self, title: str, text: object) -> None:
        """Add output, such as a message, exactly as it is, under a title."""
        self.parts.append(("quote", (title, str(text))))

    def model(self, model: Model, data: Any) -> None:
        """Add the model's diagram, and its program for each engine, given the data."""
        diagram = picture(model.graph(data), "The model's diagram")
        sources = {
            "JAGS source": model.source("jags", data),
            "Stan source": model.source("stan", data, optimize=True),
        }
        self.parts.append(("model", (diagram, sources)))

    def figure(self, plot: ggplot, caption: str) -> None:
        """Add a plotnine plot, with its caption."""
        self.parts.append(("figure", (picture(plot, caption), caption)))

    def table(self, frame: DataFrame) -> None:
        """Add a frame's columns, without its index."""
        rows = [
            [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
            for row in frame.itertuples(index=False)
        ]
        self.parts.append(("table", HtmlTable([list(map(str, frame.columns)), *rows])))

    def check(self, method: str, numbers: Mapping[str, tuple[float, float, float]]) -> None:
        """Add a table that judges numbers against the expected ones.

        Args:
            method: How ours were found, as the title of their column.
            numbers: For each quantity: ours, the expected value, and how far apart they may be.

        Example:
            lesson.check("grid", {"evidence": (grid.evidence, 0.1, 1e-6)})
        """
        self._add([Check(quantity, method, *each) for quantity, each in numbers.items()])

    def compare(self, fits: Collection[Fit], exact: Mapping[str, tuple[float, float]]) -> None:
        """Add a table that judges fits against exact moments, and then each fit's verdict.

        Args:
            fits: The fits, each on its own engine.
            exact: The exact mean and sd of each BUGS expression.

        Example:
            lesson.compare([fit], {"theta": (0.33333, 0.13074)})
        """
        checks = [
            check
            for fit in fits
            for expression, (mean, sd) in exact.items()
            for check in _moment_checks(fit, Target(fit.backend).label, expression, mean, sd)
        ]
        self._add(checks)
        self.fits += fits
        self.parts += [("fit", fit) for fit in fits]

    def _add(self, checks: list[Check]) -> None:
        self.checks += checks
        self.parts.append(("table", _check_table(checks)))

    def write(self, path: str | PathLike[str]) -> Path:
        """Write this lesson as one HTML page, and return its path."""
        return write_lessons({"lesson": self}, path, self.title)


def write_lessons(lessons: Mapping[str, Lesson], path: str | PathLike[str], title: str) -> Path:
    """Write several lessons as one page, by name."""
    checks = [check for lesson in lessons.values() for check in lesson.checks]
    return write_page(TEMPLATE, path, title, lessons=lessons, checks=checks)


def _moment_checks(
    draws: ModelDraws, method: str, expression: str, mean: float, sd: float
) -> list[Check]:
    """The mean and the sd of a BUGS expression, each within its Monte Carlo error."""
    more = draws.derive(checked=expression, checked_square=f"(({expression}) - ({mean}))^2")
    value, square = (more.summary(f"^{name}$").iloc[0] for name in ("checked", "checked_square"))
    count = draws.chains * draws.draws
    # Draws that miss a rare event or a long tail understate their own error.
    mean_error = max(value["mcse"], sd / math.sqrt(count))
    variance_error = square["mcse"] * max(1, sd**2 / (square["mean"] or math.inf))
    if more.layouts["checked"].discrete:
        variance_error = max(variance_error, 1 / count)
    sd_error = variance_error / max(sd + value["sd"], math.sqrt(ERRORS * variance_error), _ROUNDING)
    return [
        Check(
            f"mean of {expression}", method, value["mean"], mean, ERRORS * mean_error + _ROUNDING
        ),
        Check(f"sd of {expression}", method, value["sd"], sd, ERRORS * sd_error + _ROUNDING),
    ]


def _check_table(checks: list[Check]) -> HtmlTable:
    """A row per quantity, with two columns for each method."""
    methods = list(dict.fromkeys(check.method for check in checks))
    header = ["", "expected", *(text for method in methods for text in (method, "may miss by"))]
    rows: dict[str, list[str]] = {}
    flagged = set()
    for check in checks:
        blank = [check.quantity, f"{check.expected:.7g}", *[""] * (2 * len(methods))]
        row, column = rows.setdefault(check.quantity, blank), 2 + 2 * methods.index(check.method)
        mark = " ✗" if check.is_off else " ✓"
        row[column : column + 2] = _text(check) + mark, f"{check.tolerance:.2g}"
        if check.is_off:
            flagged.add((1 + list(rows).index(check.quantity), column))
    return HtmlTable([header, *rows.values()], frozenset(flagged))


def _text(check: Check) -> str:
    """With one digit more than the tolerance needs."""
    if not 1e-8 < check.tolerance < math.inf:
        return f"{check.ours:.6g}"
    return f"{check.ours:.{max(1 - math.floor(math.log10(check.tolerance)), 0)}f}"
