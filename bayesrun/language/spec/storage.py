"""A spec as plain JSON values, and back. Saved fits hold this layout, so it must stay stable.

Two tables give the layout of each class, for writing and for reading. An expression is a number
or a list that starts with its tag, such as `["ref", "x", [1.0]]`.
"""

import math
import re
import sys
from typing import Any, NamedTuple, NoReturn

from bayesrun.errors import ModelError, Place
from bayesrun.language.spec import expressions as e
from bayesrun.language.spec import statements as s

FORMAT = 1
_MOST_LEVELS = 200


class _OrNone(NamedTuple):
    kind: Any


# A field's kind is a class, a set of classes, a pattern for text, `[kind]` for any number of
# values, or a tuple of kinds. Names are checked because they end up in programs.
_NAME = re.compile(r"[^\W\d][\w.]*")
_FUNCTION = re.compile(rf"{_NAME.pattern}|[-+*/!]|%\*%|[<>]=?|[=!]=|&&|\|\|")
_EXPR = {e.Number, e.Ref, e.Call, e.Span, e.LogDensity}
_DEFINITION = {s.Stochastic, s.Deterministic}
_LOOPED = {"loops": [s.Loop], "place": Place}
_TAGS = {e.Ref: "ref", e.Call: "call", e.Span: "span", e.LogDensity: "logdensity"}

_AS_LISTS: dict[type, dict[str, Any]] = {
    e.Ref: {"name": _NAME, "indices": [_EXPR]},
    e.Call: {"function": _FUNCTION, "args": [_EXPR]},
    e.Span: {"first": _EXPR, "last": _EXPR},
    e.LogDensity: {"value": _EXPR, "law": e.Law},
    e.Law: {"name": _NAME, "args": [_EXPR], "lower": _OrNone(_EXPR), "upper": _OrNone(_EXPR)},
    Place: {"file": str, "line": int, "text": str},
    s.Loop: {"counter": _NAME, "over": _EXPR},
    s.Dimension: {
        "name": _NAME,
        "size_name": _NAME,
        "size": _OrNone(int),
        "labels": _OrNone([str]),
    },
    s.Input: {
        "name": _NAME,
        "column": str,
        "kind": re.compile("data|index|observed"),
        "place": Place,
    },
    s.Dialect: {
        "name": re.compile("JAGS|WinBUGS|NIMBLE"),
        "notes": [str],
        "internal": [_NAME],
        "as_winbugs": _OrNone(s.Spec),
    },
}
_AS_OBJECTS: dict[type, dict[str, Any]] = {
    s.Stochastic: _LOOPED | {"target": e.Ref, "law": e.Law, "censored": bool},
    s.Deterministic: _LOOPED | {"target": e.Ref, "value": _EXPR},
    s.Factor: _LOOPED | {"factor": _EXPR},
    s.Declaration: {"name": _NAME, "sizes": [_EXPR], "place": Place},
    s.Form: {
        "dimensions": [s.Dimension],
        "axes": [(_NAME, [_NAME])],
        "inputs": [s.Input],
        "internal": [_NAME],
        "ordered": [_NAME],
    },
    s.Spec: {
        "name": str,
        "statements": [{*_DEFINITION, s.Factor}],
        "data_block": [_DEFINITION],
        "declarations": [s.Declaration],
        "form": _OrNone(s.Form),
        "source": str,
        "dialect": s.Dialect,
    },
}
_FIELDS = {"factor": "value"}  # keys that are not their field's name
# Keys that may be absent. The first two are left out at these values, so that a cache knows a model
# by the same JSON whichever version stored it.
_USUAL = {"censored": False, "dialect": ["JAGS", [], [], None], "source": None}


def to_json(value: Any) -> Any:
    """A spec, or any part of one, as JSON values that `from_json` reads back."""
    kind = Place if isinstance(value, Place) else type(value)
    if kind is e.Number:
        number = float(value.value)
        return number if math.isfinite(number) else ["number", str(number)]
    if kind is e.Span and value.first is None:
        return ["blank"]
    if kind in _AS_LISTS:
        tag = [_TAGS[kind]] if kind in _TAGS else []
        return tag + [to_json(getattr(value, field)) for field in _AS_LISTS[kind]]
    if kind in _AS_OBJECTS:
        parts = {key: to_json(getattr(value, _FIELDS.get(key, key))) for key in _AS_OBJECTS[kind]}
        kept = {key: part for key, part in parts.items() if (key, part) not in _USUAL.items()}
        return {"format": FORMAT} | kept if kind is s.Spec else kept
    return list(map(to_json, value)) if kind is tuple else value


def from_json(value: Any) -> s.Spec:
    """The spec that `to_json` wrote. Anything else is a ModelError, as files may be damaged."""
    if not isinstance(value, dict) or "format" not in value:
        _damaged("model")
    if value["format"] != FORMAT:
        raise ModelError(
            f"The saved model is not in format {FORMAT}, which this version of bayesrun reads.\n"
            "Open it with the version that saved it."
        )
    return _read(s.Spec, value, "model", 0)


def _read(kind: Any, value: Any, field: str, depth: int) -> Any:
    match kind, value:
        case _OrNone(inner), _:
            return None if value is None else _read(inner, value, field, depth)
        case re.Pattern(), str() if kind.fullmatch(value) or (
            kind is _NAME and value.isidentifier()
        ):
            return value
        case list([item]), list():
            return tuple([_read(item, each, field, depth) for each in value])
        case tuple(), list() if len(kind) == len(value):
            return tuple(_read(*pair, field, depth) for pair in zip(kind, value, strict=True))
        case type(), str() | int() if type(value) is kind:
            return value
        case type() | set(), _ if depth < _MOST_LEVELS:
            for option in kind if isinstance(kind, set) else [kind]:
                if made := _instance(option, value, depth + 1):
                    return made
    _damaged(field)


def _instance(kind: type, value: Any, depth: int) -> Any:
    """The object of this class that the value stands for, or None if it is laid out otherwise."""
    match value:
        case float() | int() if kind is e.Number and abs(value) <= sys.float_info.max:
            return e.Number(float(value))
        case ["number", "inf" | "-inf" | "nan" as word] if kind is e.Number:
            return e.Number(float(word))
        case ["blank"] if kind is e.Span:
            return e.Span()
        case list() if kind in _AS_LISTS:
            fields, tag = _AS_LISTS[kind], [_TAGS[kind]] if kind in _TAGS else []
            if value[: len(tag)] != tag or len(value) != len(tag) + len(fields):
                return None
            value = dict(zip(fields, value[len(tag) :], strict=True))
        case dict() if kind in _AS_OBJECTS and _AS_OBJECTS[kind].keys() <= {*value, *_USUAL}:
            fields = _AS_OBJECTS[kind]
        case _:
            return None
    given = {key: _read(fields[key], value[key], key, depth) for key in fields if key in value}
    return kind(**{_FIELDS.get(key, key): part for key, part in given.items()})


def _damaged(field: str) -> NoReturn:
    raise ModelError(
        f"The saved model is damaged: its {field!r} is not valid.\nFit and save it again."
    )
