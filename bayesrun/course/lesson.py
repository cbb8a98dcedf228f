"""What a lesson's script puts on the page."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesrun.compiler.targets import Backend, Target
from bayesrun.course.judging import Check, check_table, moment_checks
from bayesrun.report.page import HtmlTable, picture, write_page

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotnine import ggplot

    from bayesrun.fit import Fit
    from bayesrun.model import Model

TEMPLATE = Path(__file__).with_name("course.html.j2")


@dataclass(frozen=True)
class Setting:
    """The engines that lessons should use, and the folder that they may write in."""

    backends: tuple[Backend, ...] = ("auto",)
    folder: Path = Path()


SETTING: ContextVar[Setting | None] = ContextVar("setting", default=None)


class Lesson:
    """Collects a page's parts in order. In text, `backticks` mark code."""

    def __init__(self, title: str, text: str = "") -> None:
        setting = SETTING.get() or Setting()
        self.backends, self.folder = setting.backends, setting.folder
        self.title, self.script = title, ""
        self.parts: list[tuple[str, Any]] = []
        self.checks: list[Check] = []
        self.fits: list[Fit] = []
        self.say(text)

    def section(self, title: str, text: str = "") -> None:
        self.parts.append(("heading", title))
        self.say(text)

    def say(self, text: str) -> None:
        paragraphs = filter(None, inspect.cleandoc(text).split("\n\n"))
        self.parts += [("paragraph", paragraph.split("`")) for paragraph in paragraphs]

    def quote(self, title: str, text: object) -> None:
        """Output, such as a message, exactly as it is."""
        self.parts.append(("quote", (title, str(text))))

    def model(self, model: Model, data: Any) -> None:
        """The diagram, and the model in each engine's language."""
        diagram = picture(model.graph(data), "The model's diagram")
        sources = {
            "JAGS source": model.source("jags", data),
            "Stan source": model.source("stan", data, optimize=True),
        }
        self.parts.append(("model", (diagram, sources)))

    def figure(self, plot: ggplot, caption: str) -> None:
        self.parts.append(("figure", (picture(plot, caption), caption)))

    def table(self, frame: DataFrame) -> None:
        """A frame's columns, without its index."""
        rows = [
            [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
            for row in frame.itertuples(index=False)
        ]
        self.parts.append(("table", HtmlTable([list(map(str, frame.columns)), *rows])))

    def check(self, method: str, numbers: Mapping[str, tuple[float, float, float]]) -> None:
        """Each quantity has our value, the expected one, and how far apart they may be."""
        self._add([Check(quantity, method, *each) for quantity, each in numbers.items()])

    def compare(self, fits: Collection[Fit], exact: Mapping[str, tuple[float, float]]) -> None:
        """Fits against the exact mean and sd of BUGS expressions, and then each one's verdict."""
        checks = [
            check
            for fit in fits
            for expression, (mean, sd) in exact.items()
            for check in moment_checks(fit, Target(fit.backend).label, expression, mean, sd)
        ]
        self._add(checks)
        self.fits += fits
        self.parts += [("fit", fit) for fit in fits]

    def _add(self, checks: list[Check]) -> None:
        self.checks += checks
        self.parts.append(("table", check_table(checks)))

    def write(self, path: str | PathLike[str]) -> Path:
        """Write this lesson as a page of its own."""
        return write_lessons({"lesson": self}, path, self.title)


def write_lessons(lessons: Mapping[str, Lesson], path: str | PathLike[str], title: str) -> Path:
    checks = [check for lesson in lessons.values() for check in lesson.checks]
    return write_page(TEMPLATE, path, title, lessons=lessons, checks=checks)
