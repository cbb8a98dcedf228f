"""Numbers as people and spreadsheets write them, with nothing guessed."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from bayesrun.arrays import Array

type Decimal = Literal[".", ",", "?"]

BLANKS = frozenset({"", "NA", "N/A", "#N/A", "NaN", "nan", "<NA>"})
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ["", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "."], np.nan
)
_TIDY = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


_STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class NotANumber(ValueError):
    """The value at `position` is no number, or is `ambiguous` between two."""

    def __init__(self, position: int, ambiguous: bool = False) -> None:
        self.position, self.ambiguous = position, ambiguous


def is_numeral(value: Any) -> bool:
    """Whether it is a number, or text that reads as one with either decimal mark."""
    if isinstance(value, str):
        text = value.translate(_TIDY)
        return any(style.fullmatch(text) for style in _STYLES.values()) or text in ("Inf", "-Inf")
    return isinstance(value, int | float | np.number)


def is_truth(value: Any) -> bool:
    return str(value).lower() in ("true", "false")


def to_numbers(values: Sequence[Any], decimal: Decimal = ".") -> Array:
    """One column's values as floats. `decimal` is the mark that the rest of its file uses."""
    if decimal == "." and _are_plain(values):
        try:
            return np.array(values, dtype=float)
        except (ValueError, OverflowError):
            pass
    tidy = [v.translate(_TIDY).strip() if isinstance(v, str) else v for v in values]
    mark = next(filter(None, (mark_shown(v) for v in tidy if isinstance(v, str))), None)
    return np.array([_number(v, at, mark, decimal) for at, v in enumerate(tidy)], dtype=float)


def _are_plain(values: Sequence[Any]) -> bool:
    """Whether `float` may read them. It would take the label 1_2 for 12."""
    kinds = set(map(type, values))
    return kinds <= {int, float, bool} or (kinds == {str} and "_" not in "".join(values))


def mark_shown(text: str) -> str | None:
    """The decimal mark of a number that can be read in only one way."""
    marks = [mark for mark, style in _STYLES.items() if style.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def _number(value: Any, position: int, mark: str | None, decimal: Decimal) -> float:
    """One value as a float. `mark` is the decimal mark that its column shows, if any."""
    if not isinstance(value, str):
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            raise NotANumber(position) from None
    if value.lower() in _WORDS:
        return _WORDS[value.lower()]
    if _INFINITE.fullmatch(value):
        return float(value)
    if mark is None and _EITHER.fullmatch(value):
        if decimal not in value:
            raise NotANumber(position, ambiguous=True)
        mark = decimal
    mark = mark or "."
    if not _STYLES[mark].fullmatch(value):
        raise NotANumber(position, ambiguous=is_numeral(value))
    return float(re.sub(rf"[^-+\deE{mark}]", "", value).replace(",", "."))
