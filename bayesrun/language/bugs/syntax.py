"""BUGS text to a parse tree, with its size checked and any syntax error put in plain words."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from importlib import resources

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from bayesrun.errors import ModelError, Place
from bayesrun.language import limits
from bayesrun.language.bugs import advice
from bayesrun.language.bugs.r_scripts import model_in, opens_as_bugs

_COMMENT = re.compile(r"#[^\n]*|/\*.*?\*/|(?P<unclosed>/\*.*)", re.DOTALL)
_WINBUGS_DATA = re.compile(r"\blist\s*\(|\bEND\b")
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_BLOCK_WORDS = {"model": "_MODEL", "data": "_DATA", "var": "_VAR"}
_LONGEST_QUOTE = 240
_MODEL_BLOCK = re.compile(r"\bmodel\s*\{")
_STAN_BLOCK = re.compile(r"\bparameters\s*\{")
_EXPECTED = {
    "_IN": "the word in",
    "_MODEL": "model { ... }",
    "TILDE": "~",
    "_ASSIGN": "<-",
    "COMMA": "a comma",
    "RPAR": ")",
    "RSQB": "]",
    "LBRACE": "{",
    "LPAR": "(",
    "NAME": "a name",
}

# What copying from a PDF, a slide or a web page does to a model.
_TYPOGRAPHY = str.maketrans(
    {
        "\r": "\n",
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{HYPHEN}": "-",
        "\N{NON-BREAKING HYPHEN}": "-",
        "\N{TILDE OPERATOR}": "~",
        "\N{SMALL TILDE}": "~",
        "\N{LEFTWARDS ARROW}": "<-",
        "\N{MODIFIER LETTER CIRCUMFLEX ACCENT}": "^",
        "\N{ASTERISK OPERATOR}": "*",
        "\N{MULTIPLICATION SIGN}": "*",
        "\N{LATIN SMALL LIGATURE FI}": "fi",
        "\N{LATIN SMALL LIGATURE FL}": "fl",
        "\N{ZERO WIDTH SPACE}": "",
        "\N{ZERO WIDTH NO-BREAK SPACE}": "",
        "\N{SUBSTITUTE}": "",
    }
)


class ModelSource:
    """A model's text, taken out of any R script round it, with its comments blanked out."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        if len(text) > limits.MOST_CHARACTERS:
            raise ModelError(
                f"{file} is longer than the limit of {limits.MOST_CHARACTERS:,} characters.\n"
                + advice.USE_LOOPS
            )
        if "\0" in text[:8]:
            raise ModelError(f"{file} is UTF-16, or is not text.\nSave it as plain UTF-8 text.")
        model = model_in(text.replace("\r\n", "\n").translate(_TYPOGRAPHY), file)
        self.text, self.in_nimble_code = "\n" * (model.line - 1) + model.text, model.in_nimble_code
        written, self.text = self.text, _COMMENT.sub(self._blanked, self.text)
        model_text, brace, rest = self.text.rpartition("}")
        if brace and _WINBUGS_DATA.search(rest) and "~" not in rest:
            self.text = model_text + brace  # WinBUGS files go on with their data and inits
        self.written = "\n".join(written.split("\n")[: self.text.count("\n") + 1]).strip()

    def _blanked(self, comment: re.Match[str]) -> str:
        if comment["unclosed"]:
            raise self.error(comment.start(), "This comment is never closed.", "End it with */.")
        return " " + "\n" * comment[0].count("\n")

    def place(self, line: int, start: int, end: int) -> Place:
        """The place of a stretch of the text, which is quoted on one line."""
        quote = " ".join(self.text[start:end].split())
        if len(quote) > _LONGEST_QUOTE:
            quote = f"{quote[:_LONGEST_QUOTE]} ..."
        return Place(self.file, line, "".join(c if c.isprintable() else "?" for c in quote))

    def line_at(self, position: int) -> Place:
        start = self.text.rfind("\n", 0, position) + 1
        end = f"{self.text}\n".find("\n", position)
        return self.place(self.text.count("\n", 0, position) + 1, start, end)

    def error(self, at: Token | int, problem: str, cure: str = "") -> ModelError:
        position = (at.start_pos or 0) if isinstance(at, Token) else at
        return ModelError(self.line_at(position).explain(problem, cure))


def _tokens(source: ModelSource) -> list[Token]:
    try:
        tokens = _within_limits(_parser("program").lex(source.text), source)
    except UnexpectedCharacters as error:
        character = error.char
        name = unicodedata.name(character, f"U+{ord(character):04X}").lower()
        shown = f"{character} ({name})" if character.isprintable() else name
        raise source.error(
            error.pos_in_stream or 0,
            f"The character {shown} has no meaning in a model.",
            advice.for_character(character),
        ) from None
    _check_brackets(tokens, source)
    return tokens


def _within_limits(stream: Iterable[Token], source: ModelSource) -> list[Token]:
    tokens: list[Token] = []
    statement_start = 0
    for token in stream:
        if token.type == "_ASSIGN" or token.value == "~":
            statement_start = len(tokens)
        tokens.append(token)
        if len(tokens) - statement_start > limits.MOST_TOKENS_IN_A_STATEMENT:
            raise _too_long(source, token, "statement", limits.MOST_TOKENS_IN_A_STATEMENT)
        if len(tokens) > limits.MOST_TOKENS:
            raise _too_long(source, token, "model", limits.MOST_TOKENS)
    return tokens


def _too_long(source: ModelSource, token: Token, what: str, limit: int) -> ModelError:
    problem = f"This {what} is longer than the limit of {limit:,} names, numbers and symbols."
    return source.error(token, problem, advice.USE_LOOPS)


def _check_brackets(tokens: list[Token], source: ModelSource) -> None:
    opened: list[Token] = []
    for token in tokens:
        inside = opened[-1].value if opened else "{"
        if inside != "{" and token.value in ("~", "{", "}"):
            raise _unclosed(opened[-1], source)
        if token.value in _CLOSER:
            opened.append(token)
            if len(opened) > limits.MOST_LEVELS:
                raise limits.too_deep(source.line_at(token.start_pos or 0))
        elif token.value in _CLOSER.values():
            if opened and _CLOSER[inside] == token.value:
                opened.pop()
            elif inside == "{":
                problem = f"This line has a {token} that closes nothing."
                raise source.error(token, problem, "Remove it, or add its opening bracket.")
            else:
                raise _unclosed(opened[-1], source)
    if opened:
        raise _unclosed(opened[-1], source)


def _unclosed(bracket: Token, source: ModelSource) -> ModelError:
    cure = f"Add the missing {_CLOSER[bracket.value]}."
    if bracket.value == "{":
        cure += " It may belong to a loop inside this block."
    return source.error(bracket, f"A {bracket} on this line is never closed.", cure)


def _mark_keywords(tokens: list[Token]) -> None:
    """Tell keywords from variables of the same name, such as `T`, by their surroundings."""
    words = [token.value for token in tokens] + [""]
    depth = 0
    for at, token in enumerate(tokens):
        word, before, after = words[at], words[at - 1], words[at + 1]
        depth += (word == "{") - (word == "}")
        if word in _BLOCK_WORDS and depth == 0:
            token.type = _BLOCK_WORDS[word]
        elif word == "for" and after == "(":
            token.type = "_FOR"
        elif word == "in" and words[at - 3 : at - 1] == ["for", "("]:
            token.type = "_IN"
        elif after == "(" and before + word in (")T", ")I", ")C", "~T", "~I"):
            token.type = "BOUNDS"
        elif token.type == "NAME" and before in ("(", ",") and after == "=":
            token.type = "ARGUMENT_NAME"


@cache
def _parser(start: str) -> Lark:
    """Each start rule has tables of its own, which take most of a small model's reading time."""
    grammar = (resources.files(__package__) / "bugs.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=start, propagate_positions=True)


def program_tree(source: ModelSource, *, loose_ranges: bool = False) -> Tree:
    """The tree of a whole model.

    With `loose_ranges`, a colon binds more loosely than arithmetic, as in WinBUGS.
    """
    _check_surroundings(source)
    tokens = _tokens(source)
    _mark_keywords(tokens)
    for token in tokens:
        if loose_ranges and token.value == ":":
            token.type = "_LOOSE_COLON"
    return _parse(tokens, "program", source)


def expression_tree(source: ModelSource) -> Tree | Token:
    return _parse(_tokens(source), "expression", source)


def _check_surroundings(source: ModelSource) -> None:
    """Catch text that is no BUGS program, before its details give a misleading error."""
    text = source.text
    if stan := _STAN_BLOCK.search(text):
        problem = "This looks like a Stan program, not a BUGS model."
        raise source.error(stan.start(), problem, "Save it in a file that ends in .stan.")
    if opens_as_bugs(text):
        return
    start = len(text) - len(text.lstrip())
    if _MODEL_BLOCK.search(text):
        problem = "There is text before the model, perhaps R code."
        raise source.error(start, problem, advice.ONLY_THE_MODEL)
    cure = "Put the statements inside model { ... }."
    if re.fullmatch(r"[^~<={\n]+\.\w+", text.strip()[:1000]):
        cure = "If this is the name of a file, use Model.from_file."
    raise source.error(start, "The text does not start with model {.", cure)


def _parse(tokens: list[Token], start: str, source: ModelSource) -> Tree:
    parser = _parser(start).parse_interactive()
    fed = 0
    try:
        for token in tokens:
            parser.feed_token(token)
            fed += 1
        return parser.feed_eof()
    except UnexpectedToken:
        raise _syntax_error(tokens, fed, parser.accepts(), source) from None


def _syntax_error(
    tokens: list[Token], at: int, accepted: set[str], source: ModelSource
) -> ModelError:
    expected = _in_words(accepted)
    if at == len(tokens):
        return source.error(tokens[-1] if tokens else 0, f"Expected {expected}, but the text ends.")
    token, previous = tokens[at], tokens[max(at - 1, 0)]
    if accepted == {"$END"}:
        return source.error(token, "There is text after the model's last }.", advice.ONLY_THE_MODEL)
    # A statement that breaks off is noticed only on the next line, but the fault is its own.
    blamed = token if "RBRACE" in accepted else previous
    nearby = [near.value for near in tokens[:at] if near.line == blamed.line] + [token.value]
    problem = f"Syntax error: expected {expected}, but found {token.value[:40]}"
    if at:
        problem += f" after {previous.value[:40]}"
    return source.error(blamed, problem, _cure(nearby))


def _in_words(accepted: set[str]) -> str:
    if "NUMBER" in accepted:
        return "a number, a name or an expression"
    if "RBRACE" in accepted:
        return "an operator or a new statement" if "TIMES" in accepted else "a new statement"
    words = [word for kind, word in _EXPECTED.items() if kind in accepted]
    if len(words) > 1 and "(" in words:
        words.remove("(")
    return " or ".join(words + (["an operator"] if "TIMES" in accepted else [])) or "the end"


def _cure(nearby: list[str]) -> str:
    """A likely cure, from the words on the line up to and including the offending one."""
    line = " ".join(nearby[-60:])[-600:]
    return next((cure for pattern, cure in advice.SYNTAX if re.search(pattern, line)), "")
