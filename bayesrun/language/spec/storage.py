"""A spec as plain JSON values, and back. Saved fits hold this layout, so it must stay stable.

An expression is a number or a list that starts with its kind, such as `["ref", "x", [1.0]]`.
"""

import math
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from bayesrun.errors import ModelError, Place
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Number, Ref, Span
from bayesrun.language.spec.statements import (
    Declaration,
    Definition,
    Deterministic,
    Dialect,
    Dimension,
    Factor,
    Form,
    Input,
    Loop,
    Spec,
    Statement,
    Stochastic,
)

FORMAT = 1
_MOST_LEVELS = 200
_NAME = re.compile(r"[^\W\d][\w.]*")
_OPERATORS = ("+", "-", "*", "/", "%*%", "<", "<=", ">", ">=", "==", "!=", "&&", "||", "!")


def to_json(spec: Spec) -> dict[str, Any]:
    """The spec as JSON values, which `from_json` reads back."""
    return {
        "format": FORMAT,
        "name": spec.name,
        "statements": [_statement_json(statement) for statement in spec.statements],
        "data_block": [_statement_json(statement) for statement in spec.data_block],
        "declarations": [
            {"name": entry.name, "sizes": _all_json(entry.sizes), "place": _place_json(entry.place)}
            for entry in spec.declarations
        ],
        "form": spec.form and _form_json(spec.form),
        "source": spec.source,
    } | _dialect_json(spec.dialect)


def _dialect_json(dialect: Dialect) -> dict[str, Any]:
    """Nothing for plain JAGS and the Python form, so that their stored fits are recognised."""
    if dialect == Dialect() and not dialect.as_winbugs:
        return {}
    other = dialect.as_winbugs and to_json(dialect.as_winbugs)
    return {"dialect": [dialect.name, list(dialect.notes), list(dialect.internal), other]}


def _statement_json(statement: Statement) -> dict[str, Any]:
    value: dict[str, Any] = {
        "loops": [[loop.counter, _expr_json(loop.over)] for loop in statement.loops],
        "place": _place_json(statement.place),
    }
    if isinstance(statement, Factor):
        return value | {"factor": _expr_json(statement.value)}
    value["target"] = _expr_json(statement.target)
    if isinstance(statement, Stochastic):
        censored = {"censored": True} if statement.censored else {}
        return value | {"law": _law_json(statement.law)} | censored
    return value | {"value": _expr_json(statement.value)}


def _place_json(place: Place) -> list[Any]:
    return [place.file, place.line, place.text]


def _law_json(law: Law) -> list[Any]:
    bounds = (end and _expr_json(end) for end in (law.lower, law.upper))
    return [law.name, _all_json(law.args), *bounds]


def _all_json(exprs: tuple[Expr, ...]) -> list[Any]:
    return [_expr_json(expr) for expr in exprs]


def _expr_json(expr: Expr) -> Any:
    match expr:
        case Number(value):
            return float(value) if math.isfinite(value) else ["number", str(float(value))]
        case Ref(name, indices):
            return ["ref", name, _all_json(indices)]
        case Call(function, args):
            return ["call", function, _all_json(args)]
        case LogDensity(value, law):
            return ["logdensity", _expr_json(value), _law_json(law)]
        case Span(first=Expr() as first, last=Expr() as last):
            return ["span", _expr_json(first), _expr_json(last)]
    return ["blank"]


def _form_json(form: Form) -> dict[str, Any]:
    return {
        "dimensions": [
            [d.name, d.size_name, d.size, None if d.labels is None else list(d.labels)]
            for d in form.dimensions
        ],
        "axes": [[name, list(dims)] for name, dims in form.axes],
        "inputs": [[i.name, i.column, i.kind, _place_json(i.place)] for i in form.inputs],
        "internal": list(form.internal),
        "ordered": list(form.ordered),
    }


def from_json(value: Any) -> Spec:
    """The spec that `to_json` wrote. Names are checked, since they end up in programs."""
    if not isinstance(value, dict) or "format" not in value:
        _damaged("model")
    if value["format"] != FORMAT:
        raise ModelError(
            f"The saved model is not in format {FORMAT}, which this version of bayesrun reads.\n"
            "Open it with the version that saved it."
        )
    match value:
        case {"name": str(name), "form": form}:
            return Spec(
                _each(_statement, value.get("statements")),
                _each(_definition, value.get("data_block")),
                _each(_declaration, value.get("declarations")),
                None if form is None else _form(form),
                name,
                _dialect(value.get("dialect")),
                _text(value.get("source", "")),
            )
    _damaged("model")


def _dialect(value: Any) -> Dialect:
    match value:
        case None:
            return Dialect()
        case ["JAGS" | "WinBUGS" | "NIMBLE" as name, notes, internal, other]:
            if other is None or name == "JAGS":
                as_winbugs = None if other is None else from_json(other)
                return Dialect(name, _each(_text, notes), _each(_name, internal), as_winbugs)
    _damaged("dialect")


def _damaged(part: str) -> NoReturn:
    raise ModelError(
        f"The saved model is damaged: it has an invalid {part}.\nFit and save it again."
    )


def _each[T](read: Callable[..., T], values: Any, *args: Any) -> tuple[T, ...]:
    if not isinstance(values, list):
        _damaged("list")
    return tuple([read(value, *args) for value in values])


def _name(value: Any) -> str:
    if not isinstance(value, str) or not (value.isidentifier() or _NAME.fullmatch(value)):
        _damaged("name")
    return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else _damaged("label")


def _place(value: Any) -> Place:
    match value:
        case [str(file), int(line), str(text)]:
            return Place(file, line, text)
    _damaged("place")


def _expr(value: Any, depth: int = 0) -> Expr:
    if depth > _MOST_LEVELS:
        _damaged(f"expression, nested more than {_MOST_LEVELS} levels deep")
    match value:
        case float(number) | int(number) if abs(number) <= sys.float_info.max:
            return Number(float(number))
        case ["number", "inf" | "-inf" | "nan" as word]:
            return Number(float(word))
        case ["ref", name, indices]:
            return Ref(_name(name), _each(_expr, indices, depth + 1))
        case ["call", function, args]:
            function = function if function in _OPERATORS else _name(function)
            return Call(function, _each(_expr, args, depth + 1))
        case ["logdensity", x, law]:
            return LogDensity(_expr(x, depth + 1), _law(law, depth + 1))
        case ["span", first, last]:
            return Span(_expr(first, depth + 1), _expr(last, depth + 1))
        case ["blank"]:
            return Span()
    _damaged("expression")


def _law(value: Any, depth: int = 0) -> Law:
    match value:
        case [name, args, lower, upper]:
            bounds = [None if end is None else _expr(end, depth) for end in (lower, upper)]
            return Law(_name(name), _each(_expr, args, depth), *bounds)
    _damaged("distribution")


def _loop(value: Any) -> Loop:
    match value:
        case [counter, over]:
            return Loop(_name(counter), _expr(over))
    _damaged("loop")


def _statement(value: Any) -> Statement:
    match value:
        case {"factor": term, "loops": loops, "place": place}:
            return Factor(_expr(term), loops=_each(_loop, loops), place=_place(place))
    return _definition(value)


def _definition(value: Any) -> Definition:
    match value:
        case {"target": left, "loops": loops, "place": place} if isinstance(
            target := _expr(left), Ref
        ):
            nest, where = _each(_loop, loops), _place(place)
            if "law" in value:
                law, censored = _law(value["law"]), value.get("censored") is True
                return Stochastic(target, law, loops=nest, place=where, censored=censored)
            return Deterministic(target, _expr(value.get("value")), loops=nest, place=where)
    _damaged("statement")


def _declaration(value: Any) -> Declaration:
    match value:
        case {"name": name, "sizes": sizes, "place": place}:
            return Declaration(_name(name), _each(_expr, sizes), _place(place))
    _damaged("declaration")


def _dimension(value: Any) -> Dimension:
    match value:
        case [name, size_name, int() | None as size, labels] if size is None or size > 0:
            labels = None if labels is None else _each(_text, labels)
            return Dimension(_name(name), _name(size_name), size, labels)
    _damaged("dimension")


def _axes(value: Any) -> tuple[str, tuple[str, ...]]:
    match value:
        case [name, dims]:
            return _name(name), _each(_name, dims)
    _damaged("list of axes")


def _input(value: Any) -> Input:
    match value:
        case [name, str(column), "data" | "index" | "observed" as kind, place]:
            return Input(_name(name), column, kind, _place(place))
    _damaged("input")


def _form(value: Any) -> Form:
    if not isinstance(value, dict):
        _damaged("form")
    return Form(
        _each(_dimension, value.get("dimensions")),
        _each(_axes, value.get("axes")),
        _each(_input, value.get("inputs")),
        _each(_name, value.get("internal")),
        _each(_name, value.get("ordered")),
    )
