"""Names as they are printed in a diagram: `sigma.y[j]` is a sigma with the subscript `y,j`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from bayesrun.plots.graphical.structure import Node

FONT = "DejaVu Sans"  # Matplotlib ships it
SUBSCRIPT = 0.68
_SMALL = (chr(code) for code in range(0x3B1, 0x3CA))
_NAMES = {unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda"): c for c in _SMALL}
GREEK = _NAMES | {
    name.title(): _NAMES[name].upper()
    for name in ("gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "phi", "psi", "omega")
}


@dataclass(frozen=True)
class Label:
    symbol: str
    subscript: str
    size: float

    @property
    def widths(self) -> tuple[float, float]:
        return width_of(self.symbol, self.size), width_of(self.subscript, self.size * SUBSCRIPT)


def width_of(text: str, size: float) -> float:
    """In points."""
    font = FontProperties(family=FONT, size=size)
    return float(text_to_path.get_text_width_height_descent(text, font, False)[0]) if text else 0.0


def in_greek(text: str) -> str:
    """Greek names as letters, except those of functions."""
    word = r"(?<![^\W_])[^\W\d_]+(?![^\W\d_]|[\w.]*\()"
    return re.sub(word, lambda found: GREEK.get(found[0], found[0]), text)


def labels_of(nodes: Sequence[Node]) -> dict[str, Label]:
    """Two names that would look alike, such as `mu1` and `mu.1`, are spelt out."""
    parts = {node.name: _split(node.name) for node in nodes}
    uses = Counter(parts.values())
    labels = {}
    for node in nodes:
        symbol, suffix = parts[node.name] if uses[parts[node.name]] == 1 else (node.name, "")
        subscript = ",".join(filter(None, [suffix, *(plate.counter for plate in node.plates)]))
        labels[node.name] = Label(symbol, subscript, 15 if len(symbol) <= 2 else 10.5)
    return labels


def _split(name: str) -> tuple[str, str]:
    found = re.fullmatch(r"([A-Za-z]+)[._]?(.*)", name)
    return (GREEK[found[1]], in_greek(found[2])) if found and found[1] in GREEK else (name, "")
