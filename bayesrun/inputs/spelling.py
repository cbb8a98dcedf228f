"""When a name in the data is, or was meant to be, a name in the model."""

import re
from collections.abc import Iterable


def spellings_of(name: str, headers: Iterable[str]) -> list[str]:
    """Headers that BUGS cannot write, such as `Marriage SE`, and that `name` stands for."""
    illegal = (header for header in headers if not re.fullmatch(r"[A-Za-z][\w.]*", header))
    return [header for header in illegal if _words(header) == _words(name)]


def resembles(first: str, second: str) -> bool:
    """Alike but for case, punctuation, a final "obs", or one slip in a word of some length."""
    first, second = ("".join(_words(name)).casefold() for name in (first, second))
    short, long = sorted((first, second), key=len)
    if long in (short, f"{short}obs"):
        return True
    if len(long) < 4 or re.sub(r"\d", "", short) == re.sub(r"\d", "", long):
        return False
    at = next(
        (i for i, pair in enumerate(zip(short, long, strict=False)) if len(set(pair)) > 1),
        len(short),
    )
    dropped = long[:at] + long[at + 1 :]
    swapped = long[:at] + long[at : at + 2][::-1] + long[at + 2 :]
    replaced = len(long) > 4 and dropped == short[:at] + short[at + 1 :]
    return short in (dropped, swapped) or replaced


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)
