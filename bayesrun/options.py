"""Checks of the options that users pass. Each error names the option, its value and the cure."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from bayesrun.errors import ModelError


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Refuse anything but one of the choices. None, if it is one, means the default."""
    if not isinstance(value, str | None) or value not in choices:
        *others, last = (f'"{choice}"' for choice in choices if choice)
        raise ModelError(f"{name} is {value!r:.80}.\nUse {', '.join(others)} or {last}.")


def check_whole(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Refuse anything but a whole number in the range."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and least <= value and (most is None or value <= most)):
        span = f", {least} or more" if most is None else f" from {least} to {most:,}"
        raise ModelError(f"{name} is {value!r:.80}.\nIt must be a whole number{span}.")


def check_share(name: str, value: Any) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ModelError(
            f"{name} is {value!r:.80}.\nIt must be between 0 and 1, such as 0.95 for 95%."
        )


def check_fit(function: str, given: Any, kind: type) -> None:
    """Refuse an argument that is not the kind of fit or draws that the function takes."""
    if not isinstance(given, kind):
        raise ModelError(
            f"{function} takes a fit, but was given a {type(given).__name__}.\n"
            "Pass the result of model.fit(data)."
        )
