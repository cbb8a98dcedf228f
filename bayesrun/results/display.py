"""How results are shown: as text, as HTML in a notebook, and as CSV."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from bayesrun.results.summary import Columns

if TYPE_CHECKING:
    from pandas import DataFrame

type TextRows = list[list[str]]

LONGEST_LABEL, MOST_FRAME_ROWS = 30, 60


class Display(NamedTuple):
    """What a result shows: a heading, a table and lines under it. Any may be empty."""

    heading: str = ""
    rows: Sequence[Sequence[str]] = ()
    remarks: Sequence[str] = ()

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]).rstrip()
            for name, *numbers in self.rows
        ]
        return "\n".join(filter(None, [self.heading, *lines, *self.remarks]))

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            name, *rest = map(escape, cells)
            return f"<tr><th>{name}</th>{''.join(f'<{tag}>{text}</{tag}>' for text in rest)}</tr>"

        parts = [f"<p><strong>{escape(self.heading)}</strong></p>"] if self.heading else []
        if self.rows:
            head, body = row(self.rows[0], "th"), "".join(row(r, "td") for r in self.rows[1:])
            parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        parts += [f"<p>{escape(remark)}</p>" for remark in self.remarks]
        # The classes stop a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Displayed:
    """A result that prints as text, and shows in a notebook as HTML, from its `_display`."""

    def _display(self) -> Display:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()


def frame_rows(frame: DataFrame, places: int) -> TextRows:
    """A frame as a header and rows of text, with its index first. A long one is cut short."""
    table = frame.head(MOST_FRAME_ROWS).reset_index()
    rows = [
        [f"{cell:z.{places}f}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in (table.columns, *table.itertuples(index=False))
    ]
    return rows + [["..."] * len(rows[0])] * (len(frame) > MOST_FRAME_ROWS)


def warning_lines(warnings: Iterable[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]


def format_rows(columns: Columns) -> TextRows:
    """The header, then a row of text per parameter. A `label` goes beside its name."""
    numeric = [name for name in columns if name not in ("Parameter", "label")]
    rows = [["", *numeric]]
    for i, parameter in enumerate(columns["Parameter"]):
        sd = columns["sd"][i]
        label = columns["label"][i] if "label" in columns else ""
        title = f"{parameter} ({_printable(label)})" if label else str(parameter)
        rows.append([title, *(_format(name, columns[name][i], sd) for name in numeric)])
    return rows


def _printable(label: str) -> str:
    """Short, and with no character that a terminal would obey."""
    text = "".join(mark if mark.isprintable() else "?" for mark in label)
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 3]}..."


def _format(column: str, value: float, sd: float) -> str:
    if math.isnan(value):
        return "-"
    if column.startswith("ess"):
        return f"{value:.0f}"
    if column == "rhat":
        return f"{value:.3f}"
    if column == "mcse":
        return f"{value:.2g}"
    digits = 4
    if 0 < sd < abs(value) < math.inf:  # 2019.53 with an sd of 0.2 must not read 2020
        digits = max(digits, math.ceil(math.log10(abs(value)) - math.log10(sd)) + 2)
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def write_csv(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write rows with NaN left blank, and a quote before text that a spreadsheet would run."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{value}"
        return None if value != value else value

    csv.writer(file, lineterminator="\n").writerows(map(cell, row) for row in rows)


def counted(number: int, noun: str) -> str:
    """`counted(3, "draw")` is "3 draws"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
