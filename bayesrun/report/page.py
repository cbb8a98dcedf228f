"""Self-contained HTML pages: no script, no network, and every picture inside the file.

A template extends `base.html.j2`, fills the block `content`, and imports `parts.html.j2` for the
macros `figure(picture, caption)`, `table(table)`, `listing(title, text)` and `verdict(...)`.
"""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from bayesrun import __version__
from bayesrun.atomic import write_file

if TYPE_CHECKING:
    from plotnine import ggplot

    from bayesrun.plots.diagram.drawing import Diagram

TEMPLATES = Path(__file__).with_name("templates")
DPI, CSS_DPI = 144, 96


@dataclass(frozen=True)
class Picture:
    """`address` holds the image itself. `width` is its natural size, in CSS pixels."""

    address: str
    width: int
    alt: str


@dataclass(frozen=True)
class HtmlTable:
    """Rows of text, the first of them the header. `flagged` has (row, column) pairs to mark."""

    rows: Sequence[Sequence[str]]
    flagged: frozenset[tuple[int, int]] = frozenset()
    text_columns: int = 1


def picture(figure: ggplot | Diagram, alt: str = "") -> Picture:
    """A plotnine plot as PNG, or a diagram as SVG."""
    if svg := getattr(figure, "svg", None):
        points = float(re.findall(r'width="([\d.]+)pt"', svg)[0])
        return Picture(_address("svg+xml", svg.encode()), round(points * CSS_DPI / 72), alt)
    plot: Any = figure
    png = io.BytesIO()
    plot.save(png, format="png", dpi=DPI, verbose=False)
    pixels = int.from_bytes(png.getvalue()[16:20])  # the width, in the PNG's header
    return Picture(_address("png", png.getvalue()), round(pixels * CSS_DPI / DPI), alt)


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_page(template: Path, path: str | PathLike[str], /, title: str, **context: Any) -> Path:
    """Fill a template file, which may lie in any folder. All values are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template(template.name).render(context, title=title, version=__version__)
    return write_file(path, html.encode())
