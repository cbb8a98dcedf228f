"""The user's line of Python behind a node, and errors worded for it.

Later stages see only plain statements, so they word their errors for BUGS text: loops, `~` and
`dnorm`. A `ClassLine` rewords those that are raised at it.
"""

import inspect
import linecache
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

from bayesrun.errors import ModelError, Place
from bayesrun.language.catalog import DISTRIBUTIONS

_NOT_THE_USER = ("bayesrun.language.", "bayesrun.model", "dataclasses", "numpy.", "pandas.")
_FROM_ZERO = "A subscript counts from 0. For a column of ids, declare an Index, and not Data."
_NUMBERING = "(Elements are numbered from 1 here, as in results.)"
_FLAGS = "A test for .censored() is 0 or 1, and no value is censored on both sides."

# A cure that matches the first of a pair gives way to the second.
_CURES = {
    r"Define it with ~ or <-.* defines (\w+)": r"Fill every part of the Array \1.",
    r"A node has one definition": "Fill each part of an Array once.",
    r"A node cannot depend on itself": "A part may read only other parts, as y[1:] reads y[:-1].",
    r"Only a node with a ~": "Give each part of an observed Array a distribution.",
    r"Fill it in.* model (\w+) with a ~": r"Fill it in, leave that row out, or give \1 a"
    " distribution with .observed(), which imputes it.",
    r"Check the (ids|bounds) against|Start the loop|If the ids count|Correct the value": _FROM_ZERO,
    r"Check the loop's bounds": "Check the dimensions. A node has an element for each combination.",
    r"Build it into the priors": "Build it into the priors, with .truncated() or .ordered().",
    r"Add (\w+) to the data, or define": r"Give \1 in the data: standardize=True takes its mean and"
    " standard deviation from them.",
    r"If \w+ is a plain outcome": "Only a model with distributions for its outcomes can make data.",
    r"Check the arguments' order": "Check its arguments.",
    r"Move it just inside": "Move it just inside, or allow for zeros with Hurdle.",
}
_PHRASES = {
    r"\[1:n_\w+(, 1:n_\w+)*\]": "",
    r" \(n_\w+ = \d+\)|, n_\w+ = \d+|\bn_\w+ = \d+, ": "",
    r"no statement defines it": "it is never filled",
    r" with <-": "",
    r"is neither defined in the model nor given in the data": "is not in the data",
    r"(\w+)\[.*\] reaches index (-?\d+), but indices of \1 count from 1": r"A subscript is before"
    r" the start of \1",
    r"(\w+)\[.*\] reaches index \d+, but \1 is": r"A subscript is past the end of \1, which is",
    r" \+ 1 is (-?[\d.]+)": lambda found: f" is {float(found[1]) - 1:g}",
    r"indices of (\w+) count from 1": r"\1 has no such element",
    r"The arguments are (\w+)\.": r"See help(\1).",
    r"(, )?the order of the arguments": "",
}


@dataclass(frozen=True)
class ClassLine(Place):
    """A line of a model class. `title` is the distribution that it calls, such as "Normal"."""

    title: str = field(default="", compare=False)

    def explain(self, problem: str, cure: str = "") -> str:
        if "dinterval(" in problem and "_above" in problem:
            problem, cure = f"{problem.partition(', but')[0]} by this censoring test.", _FLAGS
        for pattern, reworded in _CURES.items():
            if found := re.match(pattern, cure):
                cure = found.expand(reworded)
        if self.title.startswith("Ordered") and "inits" in cure:
            cure = "The cut points must rise: add .ordered() to their distribution."
        problem, cure = map(self._reworded, (problem, cure))
        numbers = re.search(r"\w\[\d", problem) and "counts from 0, so" not in problem
        return super().explain(problem, f"{cure}\n{_NUMBERING}".strip() if numbers else cure)

    def _reworded(self, text: str) -> str:
        if self.title:
            text = _with_title(text, self.title)
        for pattern, phrase in _PHRASES.items():
            text = re.sub(pattern, phrase, text)  # type: ignore[call-overload]
        return text


def _with_title(text: str, title: str) -> str:
    """With `title` in place of each BUGS distribution, its arguments and its truncation."""
    names = "|".join(re.escape(name) for name in DISTRIBUTIONS if name != "sum")
    while found := re.search(rf"(?<![\w.])({names})(?=\()|(?<= of )({names})(?= must)", text):
        end = _past_brackets(text, found.end())
        truncated = text.startswith(" T(", end)
        end = _past_brackets(text, end + 2) if truncated else end
        text = text[: found.start()] + "this truncated " * truncated + title + text[end:]
    return text


def _past_brackets(text: str, start: int) -> int:
    """The position after the bracket that closes one at `start`, or `start` if none opens there."""
    depth = 0
    for at in range(start, len(text) if text.startswith("(", start) else start):
        depth += {"(": 1, ")": -1}.get(text[at], 0)
        if not depth:
            return at + 1
    return start


class UsageError(ModelError, TypeError):
    """A misuse of the Python form, where Python itself would raise a TypeError."""


def _users_frame() -> FrameType | None:
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_NOT_THE_USER):
        frame = frame.f_back
    return frame


def here() -> Place:
    """The line of the user's code that is running."""
    frame = _users_frame()
    if frame is None:
        return Place()
    file, line = frame.f_code.co_filename, frame.f_lineno
    return ClassLine(Path(file).name, line, linecache.getline(file, line).strip())


def in_class_body() -> bool:
    """Whether the user's line is directly in a class statement, and not in a function."""
    frame = _users_frame()
    is_function = frame is None or frame.f_code.co_flags & inspect.CO_OPTIMIZED
    return bool(frame and not is_function and "__qualname__" in frame.f_locals)


def class_text() -> str:
    """The `class` statement that is running, or "" where Python has not kept its text."""
    frame = _users_frame()
    lines = linecache.getlines(frame.f_code.co_filename)[frame.f_lineno - 1 :] if frame else []
    if not lines or not lines[0].lstrip().startswith("class "):
        return ""
    return textwrap.dedent("".join(inspect.getblock(lines))).rstrip()


def misuse(problem: str, cure: str = "") -> UsageError:
    """The error for a mistake on the user's line that is running."""
    return UsageError(here().explain(problem, cure))
