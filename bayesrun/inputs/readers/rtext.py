"""R's dump() and dput() text, and WinBUGS's lists and tables. They are parsed, never evaluated."""

import re
from itertools import chain

import numpy as np

from bayesrun.errors import DataError
from bayesrun.inputs.entry import Entry, RawCells
from bayesrun.inputs.readers.parts import FilePart, Purpose, are_equal, purpose_of
from bayesrun.inputs.readers.rvalues import (
    ATTRIBUTES,
    FUNCTIONS,
    Arguments,
    Budget,
    RValue,
    parts_of,
    structure,
)
from bayesrun.inputs.readers.sheet import table_entries, wrong_width

MOST_NESTING = 30
MOST_TOKENS = 2_000_000

_GAP = r"(?:\s|#.*)*+"
_NAME = r"[^\W\d][\w.]*+|\.\s*+D(?:im|ata)\b|\.[\w.]*+"
_TEXT = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|`[^`]*+`"""
_TOKEN = re.compile(
    rf"""{_GAP}(?:(?P<numbers>c\([-+\d.eEL,\sNA]*+\))
    |(?P<number>[-+]?[ ]*+(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?|Inf\b))
    |(?P<name>{_NAME})|(?P<text>{_TEXT})|(?P<mark>.|\Z))""".replace("#", r"\#"),
    re.VERBOSE,
)
_KEY = re.compile(rf"{_GAP}({_NAME}|{_TEXT}){_GAP}(?:<-|=)")
_COLUMN = r"[A-Za-z][\w.]*+(?:[ \t]*+\[[\d, \t]*+\])?"
_VALUE = re.compile(r"\s*+(?:[-+.\d]|(?:NA|Inf)\b)")
_HEADER = re.compile(
    rf"(?=[\w. \t]*+(?:\[|(?:#.*)?\n{_GAP}{_VALUE.pattern}))(?:{_COLUMN}[ \t]*+)++(?=(?:#.*)?\n)"
)
_ROW = re.compile(
    r"(?:#.*)?\n(?:[ \t]*+(?:#.*)?\n)*+(?!\s*END\b)"
    r"((?:[^#\n(\[=<]|(?<= )(?<!list )\()++)(?![(\[=<])"
)
_TITLE = re.compile(
    r"(?!(?:list|structure) *\()[^\W\d](?:[^\n=<(#]|(?<= )\()*?(?=\blist *\(|#|$)", re.M
)
_MODEL = re.compile(rf"model{_GAP}\{{")
_IS_R = re.compile(
    rf"""{_GAP}(?:(?:structure|c|matrix|array|data\.frame)\(|model{_GAP}\{{|["'`]?[\w.]+["'`]?\s*(?:<-|(?<!sep)=))"""
)
_IS_BUGS = re.compile(
    r"^[\w :\t]{0,40}\blist\s*\(|^[ \t]*+(?:[\w.]++ *+\[[\d, ]*+\][ \t]*+)++(?:#.*)?$", re.MULTILINE
)
_WORDS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0} | dict.fromkeys(
    ["NA", "NaN", "NA_real_", "NA_integer_", "NA_character_"], np.nan
)


def is_r_text(text: str) -> bool:
    """Whether it starts as R does, or has a WinBUGS list or table near its start."""
    return bool(_IS_R.match(text) or _IS_BUGS.search(text, 0, 20_000))


def read_r_text(text: str, source: str) -> list[FilePart]:
    """The lists and tables of a file, after one part for all the values outside them."""
    return _Parser(text, source).parts()


def read_r_value(text: str) -> Entry:
    """One value with no name, such as `c(1, 2, NA)`."""
    parser = _Parser(text, "The value")
    name, value = parser.item()
    if name is None and isinstance(value, RawCells) and not parser.take():
        return Entry("", value)
    raise DataError(f"{text[:60]} is not one value.\nWrite it like 1:5 or c(1, 2, NA).")


class _Parser:
    """Recursive descent from the position `at`."""

    def __init__(self, text: str, source: str) -> None:
        self.text, self.source, self.budget = text, source, Budget()
        self.at = self.depth = self.tokens = 0
        self.in_bugs_list = self.in_list = False
        self._counted = (0, 1)

    def parts(self) -> list[FilePart]:
        """Reads the whole text, skipping any model in it, and noting headings such as Inits."""
        parts: list[FilePart] = []
        loose: dict[Purpose, dict[str, RValue]] = {}
        purpose: Purpose = "unknown"
        while True:
            start, self.at = self.at, self._peek().start(str(self._peek().lastgroup))
            for comment in self.text[start : self.at].splitlines():
                purpose = _heeding(comment, purpose)
            if self.at == len(self.text):
                break
            place = f"{self.source}:{self._line()}"
            if self._accept(";"):
                continue
            if model := _MODEL.match(self.text, self.at):
                self.at = model.end()
                self._skip_to("}")
                self.take()
                purpose = "unknown"
                continue
            if header := _HEADER.match(self.text, self.at):
                parts.append(FilePart(self._table(header), place, purpose))
            elif not _KEY.match(self.text, self.at) and (title := _TITLE.match(self.text, self.at)):
                self.at, purpose = title.end(), _heeding(title[0], purpose)
                continue
            else:
                name, value = self.item()
                if isinstance(value, dict):
                    parts += parts_of(name, value, self.source, place, purpose)
                elif name is None and (parts or loose or self._peek()["mark"] != ""):
                    raise self._fault("this value has no name. Write it like y <- c(1, 2)")
                else:
                    members = loose.setdefault("unknown" if purpose == "starts" else "data", {})
                    if not are_equal(members.setdefault(name or "", value), value) and value:
                        raise self._fault(f"{name} is given twice")
            purpose = "unknown" if purpose == "data" else purpose
        outside = (parts_of(None, v, self.source, self.source, use) for use, v in loose.items())
        return [*chain(*outside), *parts]

    def item(self) -> tuple[str | None, RValue]:
        """A value at the top level, and the name that it is assigned to."""
        name = self._key()
        self.in_list = self._peek()["name"] == "list"
        self.in_bugs_list = self.in_list and name is None
        try:
            return name, self._value()
        except (ValueError, TypeError, OverflowError) as error:
            raise self._fault(str(error)[:300]) from None

    def take(self) -> str:
        """The next token, or "" at the end."""
        token = self._peek()
        self.at, self.tokens = token.end(), self.tokens + 1
        if self.depth > MOST_NESTING or self.tokens > MOST_TOKENS:
            limits = f"{MOST_NESTING} levels of brackets or {MOST_TOKENS:,} words"
            raise self._fault(f"this is past the limit of {limits}")
        return token[str(token.lastgroup)]

    def _peek(self) -> re.Match[str]:
        token = _TOKEN.match(self.text, self.at)
        assert token
        return token

    def _accept(self, mark: str) -> bool:
        return self._peek()["mark"] == mark and bool(self.take())

    def _key(self) -> str | None:
        if not (key := _KEY.match(self.text, self.at)):
            return None
        self.at = key.end()
        return _unquoted(key[1]) if key[1][0] in "\"'`" else "".join(key[1].split())

    def _value(self) -> RValue:
        kind, token = self._peek().lastgroup, self.take()
        if kind == "text":
            return RawCells(np.array(0), [_unquoted(token)])
        if kind == "numbers":
            numbers = token[2:-1].replace("NaN", "NA").replace("NA", "nan").replace("L", "")
            numbers = re.sub(r"([-+]) +", r"\1", numbers).strip().removesuffix(",")
            return RawCells(np.array(numbers.split(",") if numbers else [], dtype=float))
        if kind == "number":
            if not self._accept(":"):
                return RawCells(np.array(_number(token)))
            first, last = _number(token), _number(self.take())
            steps = np.arange(self.budget.spend(abs(last - first) + 1), dtype=float)
            return RawCells(first + np.copysign(steps, last - first))
        if kind != "name":
            raise _unexpected(token)
        if self._accept("("):
            return self._call(token)
        if token != "NULL" and token not in _WORDS:
            raise ValueError(f"{token} is a name, where a value is needed")
        return None if token == "NULL" else RawCells(np.array(_WORDS[token]))

    def _call(self, function: str) -> RValue:
        if function not in FUNCTIONS and function != "structure":
            raise ValueError(f"{function}() is R code, which is not run")
        arguments: Arguments = []
        self.depth += 1
        while not self._accept(")"):
            name = self._key()
            if function == "structure" and name and name not in ATTRIBUTES:
                self._skip_to(",", ")")  # a formula, a pointer or anything else that is not data
            else:
                arguments.append((name, self._value()))
            if not self._accept(",") and self._peek()["mark"] != ")":
                raise _unexpected(self.take())
        self.depth -= 1
        if function == "structure":
            return structure(arguments, self._by_row({name for name, _ in arguments}))
        return FUNCTIONS[function](arguments, self.budget)

    def _skip_to(self, *marks: str) -> None:
        """Moves to the first of these marks that is outside any brackets."""
        depth = 0
        while depth or self._peek()["mark"] not in marks:
            if not (token := self.take()):
                raise self._fault("the text ends too soon")
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))

    def _by_row(self, names: set[str | None]) -> bool | None:
        """WinBUGS fills arrays by row and R by column. None where the text could be either's."""
        if not self.in_list or ".Dim" not in names:
            return False
        return self.in_bugs_list if self.in_bugs_list == (".Data" in names) else None

    def _table(self, header: re.Match[str]) -> dict[str, Entry]:
        """WinBUGS's rectangular format: a header, and rows up to END, a heading or other data."""
        names = ["".join(name.split()) for name in re.findall(_COLUMN, header[0])]
        rows, self.at = [], header.end()
        while line := _ROW.match(self.text, self.at):
            cells = re.sub(r"\bEND\s*$", "", line[1]).split()
            is_heading = purpose_of(line[1]) != "unknown" or not any(map(_VALUE.match, cells))
            if is_heading and not _VALUE.match(line[1]):
                break
            self.at = line.end()
            if len(cells) < len(names) == len(line[1].split("\t")):  # a spreadsheet's empty cells
                cells = line[1].split("\t")
            if len(cells) != len(names):
                raise wrong_width(self.source, self._line(), len(cells), len(names))
            rows.append(cells)
        if not rows:
            raise self._fault("this table has no rows")
        return table_entries(names, list(zip(*rows, strict=True)), self.source)

    def _line(self) -> int:
        start, line = self._counted
        self._counted = self.at, line + self.text.count("\n", start, self.at)
        return self._counted[1]

    def _fault(self, problem: str) -> DataError:
        return DataError(
            f"{self.source}:{self._line()}  {problem}.\nThe file should hold only values, as R's "
            "dump() writes them, or WinBUGS's list(...) and tables."
        )


def _heeding(heading: str, purpose: Purpose) -> Purpose:
    """The purpose that a heading states, or else the one in force."""
    return purpose if (said := purpose_of(heading)) == "unknown" else said


def _unexpected(token: str) -> ValueError:
    return ValueError(f"{token[:30]!r} was not expected" if token else "the text ends too soon")


def _number(token: str) -> float:
    return float(token.replace(" ", "").removesuffix("L"))


def _unquoted(token: str) -> str:
    def plain(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        return chr(int(code, 16)) if code else " " if escape[3] in "nrt" else escape[3]

    return re.sub(r"\\(?:u([\da-fA-F]{4})|U(000[\da-fA-F]{5})|(.))", plain, token[1:-1])
