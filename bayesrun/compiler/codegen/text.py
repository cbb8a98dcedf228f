"""What the printers of both engines share: legal names, and templates with traceable lines."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any

import jinja2

from bayesrun.errors import Place
from bayesrun.language.spec.expressions import Expr, walk
from bayesrun.language.spec.statements import Factor, Statement

_MARK = "\0"


def fill_template(name: str, **parts: Any) -> tuple[str, dict[int, Place]]:
    """The text, and the place behind each line that the template passed to `mark`."""
    marked: list[Place] = []

    def mark(place: Place | None) -> str:
        marked.extend([place] if place else [])
        return _MARK if place else ""

    text = _template(name).render(mark=mark, **parts)
    numbers = [number for number, line in enumerate(text.split("\n"), 1) if _MARK in line]
    return text.replace(_MARK, ""), dict(zip(numbers, marked, strict=True))


@cache
def _template(name: str) -> jinja2.Template:
    text = (resources.files(__package__) / "templates" / name).read_text("utf-8")
    return jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)


def ascii_name(name: str) -> str:
    """The name without accents, with Greek letters spelt out, and beginning with a letter."""
    spelled = "".join(map(_ascii_spelling, unicodedata.normalize("NFKD", name)))
    return spelled if spelled[:1].isalpha() else f"x{spelled}"


def _ascii_spelling(character: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9._]", character):
        return character
    greek = re.fullmatch(r"GREEK \w+ LETTER (\w+)", unicodedata.name(character, ""))
    return greek[1].lower() if greek else ""


def expressions_of(statement: Statement) -> Iterator[Expr]:
    """Every part of the statement's target, right-hand side and loops."""
    target = () if isinstance(statement, Factor) else (statement.target,)
    return walk(*target, *statement.inputs, *(loop.over for loop in statement.loops))
