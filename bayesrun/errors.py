"""What bayesrun raises, and the one layout that its messages share."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


class BayesrunError(Exception):
    """Base of every error that bayesrun raises on purpose."""


class ModelError(BayesrunError):
    """The model or an option is wrong, or the chosen engine or method cannot run the model."""


class DataError(BayesrunError):
    """The data cannot be read, or do not fit the model."""


class EngineError(BayesrunError):
    """JAGS, Stan or the Stan toolchain failed."""


class ConvergenceWarning(UserWarning):
    """A fit finished, but its draws should not be trusted."""


@dataclass(frozen=True)
class Place:
    """Where the user wrote a statement."""

    file: str = "model"
    line: int = 0
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def explain(self, problem: str, cure: str = "") -> str:
        """A message: the place and the problem, the user's own text, then the cure."""
        quoted = f"    {self.text}" if self.text else ""
        return "\n".join(part for part in (f"{self}  {problem}", quoted, cure) if part)


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is most likely a misspelling of."""
    by_lower_case = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    match = closest(word, known)
    return f"Did you mean {match}?" if match else ""
