"""CSV, TSV and space-separated text, to rows of cells."""

import csv
import io
import re
from collections import Counter

from bayesrun.errors import DataError
from bayesrun.inputs.readers.numerals import is_numeral
from bayesrun.inputs.readers.sheet import SAMPLE, Sheet, SheetRow

_BRACKETS = re.compile(r'"[^"]*"|(?<![^\s,;|])([\w.]+\[ *(?:, *\d+ *)*\])(?![^\s,;|])')


def split_text(text: str, source: str) -> Sheet:
    """The rows of a text, whose separator is the one that it declares or that fits its lines."""
    if "[" in text:  # the comma of a header such as r[,1] separates nothing
        text = _BRACKETS.sub(_quoted_header, text[:20_000]) + text[20_000:]
    text = re.sub(r"\xa0(?=[^\W\d])", " ", text) if "\xa0" in text else text
    declared = re.match(r'"?sep=(.)"?\n', text)
    text = "\n" + text[declared.end() :] if declared else text
    lines = [line for line in text.split("\n", SAMPLE)[:SAMPLE] if line.strip()]
    delimiter = declared[1] if declared else _delimiter([x for x in lines if x[0] != "#"])
    if delimiter == " ":
        text = re.sub(r'("[^"\n]*")|(?<=[ \t])#.*', lambda found: found[1] or "", text)
        text = re.sub(r"(?m)^[ \t]+|^END\s*\Z|(?<=\S)[ \t]+$", "", text).replace("\t", " ")
    text = re.sub(rf'" +(?=[{re.escape(delimiter)}\n])', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[SheetRow] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise DataError(
            f"{source} cannot be read from row {len(rows) + 1}: {error}.\n"
            'Look there for a quotation mark (") that is not closed, or not doubled inside text.'
        ) from None
    return Sheet(rows, source, delimiter, quoted=all(line[0] in '"#' for line in lines))


def _quoted_header(found: re.Match[str]) -> str:
    return f'"{found[1].replace(" ", "")}"' if found[1] else found[0]


def _delimiter(lines: list[str]) -> str:
    """The first of tab, semicolon, bar, comma and space that splits most of the lines."""
    bare = [re.sub(r'"[^"]*"', "q", line).partition(" #")[0].strip(" ") for line in lines]
    bare = bare[:-1] if bare[-1:] == ["END"] else bare
    if bare and "," not in bare[0] and all(is_numeral(x) or x == "NA" for x in bare[1:]):
        return "\0" if len(bare[0].split()) == 1 or " " not in "".join(bare[1:]) else " "
    shares = {mark: _share_split([line.count(mark) for line in bare]) for mark in "\t;|,"}
    best = max(shares.values())
    if best > 0:
        return next(
            mark
            for mark, share in shares.items()
            if share >= 0.8 * best and (share == best or _heads(mark, bare))
        )
    words = [line.split() for line in bare]
    has_numbers = any(len(row) > 1 and any(map(is_numeral, row)) for row in words[-1:])
    return " " if has_numbers and len(words[0]) > 1 else "\0"


def _share_split(counts: list[int]) -> float:
    """The share of lines that have a mark, if enough do for it to be the delimiter."""
    share = Counter(map(bool, counts))[True] / max(len(counts), 1)
    return share if share > 0.5 or (counts and counts[-1] and sum(map(bool, counts)) > 1) else 0


def _heads(mark: str, lines: list[str]) -> bool:
    """Whether every line from the first with this mark has it, so that the others are titles."""
    found = [mark in line for line in lines]
    return all(found[found.index(True) :])
