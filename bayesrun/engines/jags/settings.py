"""The modules and sampler factories that a job uses."""

from collections.abc import Iterable, Mapping
from typing import Any

from bayesrun.engines.options import Rule, check

# In order of loading: a later module's samplers take precedence.
MODULES = ("basemod", "bugs", "mix", "msm", "dic", "glm")
_ALWAYS = ("basemod", "bugs", "dic")  # dic has no samplers; it lets the deviance be checked

# This slice sampler sticks, or gives wrong tails, when a beta prior has poles. With it off, JAGS
# uses its conjugate sampler wherever there is one.
_FACTORIES = {"bugs::BinomSlice": False}


def _are_modules(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(name in MODULES for name in value)


def _are_switches(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(name, str) and isinstance(on, bool) for name, on in value.items()
    )


_RULES = {
    "modules": Rule(f"a list of names from {', '.join(MODULES)}", _are_modules),
    "factories": Rule(
        "a mapping from sampler factories to True or False, such as {'bugs::Conjugate': False}",
        _are_switches,
    ),
}
OPTIONS = tuple(_RULES)


def check_options(options: Mapping[str, Any]) -> None:
    check("JAGS", _RULES, options)


def modules(needed: Iterable[str], options: Mapping[str, Any]) -> list[str]:
    wanted = [*needed, *options.get("modules", ())]
    check_options({"modules": wanted})
    return [name for name in MODULES if name in (*_ALWAYS, *wanted)]


def factories(options: Mapping[str, Any]) -> dict[str, bool]:
    return _FACTORIES | dict(options.get("factories", {}))
