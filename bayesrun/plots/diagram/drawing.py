"""A model's diagram, in the notation of Lee and Wagenmakers.

A circle is continuous and a square discrete; shading means observed and a double border
deterministic; a plate is a loop.
"""

from __future__ import annotations

import io
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path as Curve
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from bayesrun.arrays import Array
from bayesrun.atomic import write_file
from bayesrun.errors import ModelError
from bayesrun.language.spec.statements import Spec
from bayesrun.plots.diagram.arrangement import CAPTION, HEIGHT, PADDING, Placement, place
from bayesrun.plots.diagram.graph import GraphNode, graph_of

MAX_NODES = 150
MAX_LINES, LINE_LETTERS, LINE_PITCH = 24, 50, 18.0  # of the statements beside the diagram
MAX_PIXELS = 6000
INK, SHADE, PLATE = "#222222", "#CDD3DA", "#6B7580"
TEXT_SIZE, CAPTION_SIZE, MARGIN = 10.5, 9.0, 10.0
FONT = "DejaVu Sans"  # Matplotlib ships it
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bayesrun",
    "text.parse_math": False,
    "text.color": INK,
    "font.sans-serif": [FONT, "Verdana"],
}

SUBSCRIPT = 0.68
_SMALL = (chr(code) for code in range(0x3B1, 0x3CA))
_NAMES = {unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda"): c for c in _SMALL}
GREEK = _NAMES | {
    name.title(): _NAMES[name].upper()
    for name in ("gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "phi", "psi", "omega")
}


class Diagram:
    """A model's diagram, from `model.graph()`. A notebook shows it.

    Example:
        model.graph(data).save("model.svg")
    """

    def __init__(self, spec: Spec, data: Mapping[str, Array]) -> None:
        given = [name for name, values in data.items() if not np.isnan(values).all()]
        self.name, self.structure = spec.name, graph_of(spec, given)
        nodes = self.structure.nodes
        if not 0 < len(nodes) <= MAX_NODES:
            raise ModelError(
                f"{spec.name} has {len(nodes):,} variables, and a diagram takes 1 to {MAX_NODES}.\n"
                "Gather like variables in arrays, as beta[j] for beta1, beta2 and so on."
            )
        self._labels = _labels_of(nodes)
        self._captions = {p: _in_greek(text) for p, text in self.structure.captions.items()}
        self.widths = [_node_width(node, self._labels[node.name]) for node in nodes]
        captions = {p: _width_of(text, CAPTION_SIZE) for p, text in self._captions.items()}
        self.placement = place(nodes, self.widths, captions)

    @cached_property
    def svg(self) -> str:
        """The picture, as the text of an SVG element."""
        text = self._render("svg").decode()
        return text[text.index("<svg") :]

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the picture, and return its path.

        Args:
            path: A `.svg` or a `.png` file.

        Example:
            model.graph().save("model.png")
        """
        path = Path(path)
        if path.suffix.lower() not in (".svg", ".png"):
            raise ModelError(f"A diagram cannot be saved as {path.name}.\nUse .svg or .png.")
        return write_file(path, self._render(path.suffix.lower()[1:]))

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        names = textwrap.shorten(", ".join(node.name for node in self.structure.nodes), 200)
        return f'Diagram of {self.name}: {names}. Write it with .save("model.svg").'

    def _render(self, kind: str) -> bytes:
        with mpl.rc_context():
            mpl.rcdefaults()
            mpl.rcParams.update(_STYLE)
            figure, written = self._figure(), io.BytesIO()
            dpi = min(200, MAX_PIXELS / max(figure.get_size_inches()))
            blank = dict.fromkeys(("Date", "Creator", "Format", "Type") if kind == "svg" else ())
            figure.savefig(written, format=kind, dpi=dpi, metadata=blank)
        return written.getvalue()

    def _figure(self) -> Figure:
        figure, placed = Figure(), self.placement
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        for plate, corners in placed.boxes:
            _draw_plate(axes, corners, self._captions[plate], placed)
        for points in placed.arrows:
            _draw_arrow(axes, points)
        for node, at, width in zip(self.structure.nodes, placed.centres, self.widths, strict=True):
            _draw_node(axes, node, self._labels[node.name], at, width)
        low, high = axes.dataLim.get_points() + np.array([[-MARGIN], [MARGIN]])
        if lines := _wrapped(self.structure.statements):
            middle, half = (low[1] + high[1]) / 2, len(lines) * LINE_PITCH / 2
            left = high[0] + MARGIN
            for row, (indent, line) in enumerate(lines):
                y = middle + half - (row + 0.7) * LINE_PITCH
                axes.text(left + indent, y, line, size=TEXT_SIZE)
                high[0] = max(high[0], left + indent + _width_of(line, TEXT_SIZE) * 1.03 + MARGIN)
            low[1], high[1] = min(low[1], middle - half), max(high[1], middle + half)
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        figure.set_size_inches(*(high - low) / 72)
        return figure


def _node_width(node: GraphNode, label: _NodeLabel) -> float:
    return max(HEIGHT, sum(label.widths) + (10 if node.discrete else 12) + 5 * node.deterministic)


def _wrapped(statements: Sequence[str]) -> list[tuple[float, str]]:
    """Each line with its indent. Too many lines would dwarf the diagram, and give none."""
    texts = (_in_greek(text).replace(" <- ", " ← ") for text in statements)
    wrapped = (enumerate(textwrap.wrap(text, LINE_LETTERS)) for text in texts)
    lines = [(20.0 * bool(row), line) for own in wrapped for row, line in own]
    return lines if len(lines) <= MAX_LINES else []


def _draw_node(axes: Axes, node: GraphNode, label: _NodeLabel, centre: Array, width: float) -> None:
    x, y = centre
    look: Any = {"facecolor": SHADE if node.observed else "white", "edgecolor": INK, "lw": 1.1}
    for inset in (0, 6) if node.deterministic else (0,):
        w, h = width - inset, HEIGHT - inset
        box = patches.Rectangle((x - w / 2, y - h / 2), w, h, **look)
        axes.add_patch(box if node.discrete else patches.Ellipse((x, y), w, h, **look))
    baseline = y - 0.3 * label.size
    if not label.subscript:
        axes.text(x, baseline, label.symbol, size=label.size, ha="center")
        return
    # Both parts hang on their joint, so that they stay together in a viewer with other fonts.
    joint = x + (label.widths[0] - label.widths[1]) / 2
    axes.text(joint, baseline, label.symbol, size=label.size, ha="right")
    axes.text(joint, baseline - 3, label.subscript, size=label.size * SUBSCRIPT)


def _curve(points: Array) -> Curve:
    return Curve(points[:-1], [Curve.MOVETO, *[Curve.CURVE4] * (len(points) - 2)])


def _draw_arrow(axes: Axes, points: Array) -> None:
    axes.add_patch(patches.PathPatch(_curve(points), fill=False, edgecolor=INK, lw=0.9))
    base, tip = points[-2:]
    side = (tip - base)[::-1] * (0.36, -0.36)
    axes.add_patch(patches.Polygon([tip, base + side, base - side], color=INK, lw=0.5))


def _draw_plate(axes: Axes, corners: Array, caption: str, placed: Placement) -> None:
    """The caption goes in the lower corner that fewer arrows and other plates cross."""
    left, bottom, right, top = corners
    rounded = patches.BoxStyle("Round", pad=0, rounding_size=7)
    size = right - left, top - bottom
    axes.add_patch(patches.FancyBboxPatch((left, bottom), *size, rounded, fill=False, ec=PLATE))
    width = _width_of(caption, CAPTION_SIZE)

    def crossings(start: float) -> int:
        strip = Bbox.from_bounds(start, bottom, width, CAPTION)
        others = (Bbox.from_extents(*own) for _, own in placed.boxes if own is not corners)
        arrows = sum(
            _curve(points).intersects_bbox(strip, filled=False) for points in placed.arrows
        )
        return arrows + sum(map(strip.overlaps, others))

    start = min(right - PADDING - width, left + PADDING, key=crossings)
    behind = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
    axes.text(start, bottom + 5, caption, size=CAPTION_SIZE, color="#4A535C", bbox=behind)


@dataclass(frozen=True)
class _NodeLabel:
    symbol: str
    subscript: str
    size: float

    @property
    def widths(self) -> tuple[float, float]:
        return _width_of(self.symbol, self.size), _width_of(self.subscript, self.size * SUBSCRIPT)


def _width_of(text: str, size: float) -> float:
    """In points."""
    font = FontProperties(family=FONT, size=size)
    return float(text_to_path.get_text_width_height_descent(text, font, False)[0]) if text else 0.0


def _in_greek(text: str) -> str:
    """Greek names as letters, except those of functions."""
    word = r"(?<![^\W_])[^\W\d_]+(?![^\W\d_]|[\w.]*\()"
    return re.sub(word, lambda found: GREEK.get(found[0], found[0]), text)


def _labels_of(nodes: Sequence[GraphNode]) -> dict[str, _NodeLabel]:
    """Two names that would look alike, such as `mu1` and `mu.1`, are spelt out."""
    parts = {node.name: _split(node.name) for node in nodes}
    uses = Counter(parts.values())
    labels = {}
    for node in nodes:
        symbol, suffix = parts[node.name] if uses[parts[node.name]] == 1 else (node.name, "")
        subscript = ",".join(filter(None, [suffix, *(plate.counter for plate in node.plates)]))
        labels[node.name] = _NodeLabel(symbol, subscript, 15 if len(symbol) <= 2 else 10.5)
    return labels


def _split(name: str) -> tuple[str, str]:
    found = re.fullmatch(r"([A-Za-z]+)[._]?(.*)", name)
    return (GREEK[found[1]], _in_greek(found[2])) if found and found[1] in GREEK else (name, "")
