"""Check an engine's options against a table of what each may be."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from bayesrun.errors import ModelError, did_you_mean


class Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], bool]


def check(engine: str, rules: Mapping[str, Rule], options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        if key not in rules:
            hint = did_you_mean(str(key), rules)
            valid = f"Its options are {', '.join(rules)}."
            raise ModelError(f"{engine} has no option {key!r}. {valid} {hint}".strip())
        if not rules[key].accepts(value):
            raise ModelError(f"The option {key} is {value!r}, but must be {rules[key].wanted}.")
