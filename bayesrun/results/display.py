"""Summary tables as text and as HTML."""

import math
from collections.abc import Sequence
from html import escape

from bayesrun.results.summary import Columns

type Rows = list[list[str]]

LONGEST_LABEL = 30


def format_rows(columns: Columns) -> Rows:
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


def as_text(heading: str, rows: Rows, remarks: Sequence[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]).rstrip()
        for name, *numbers in rows
    ]
    return "\n".join([heading, *lines, *remarks])


def as_html(heading: str, rows: Rows, remarks: Sequence[str]) -> str:
    header, *body = [[escape(text) for text in row] for row in rows]
    head = "".join(f"<th>{text}</th>" for text in header)
    lines = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{text}</td>' for text in numbers)}</tr>"
        for name, *numbers in body
    )
    # The classes stop a notebook from reading dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(heading)}</strong></p>'
        f"<table><thead><tr>{head}</tr></thead><tbody>{lines}</tbody></table>"
        f"{''.join(f'<p>{escape(remark)}</p>' for remark in remarks)}</div>"
    )


def spreadsheet_text(text: str) -> str:
    """A quote in front stops a spreadsheet from running the text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
