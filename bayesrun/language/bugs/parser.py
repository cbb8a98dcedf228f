"""JAGS, WinBUGS or NIMBLE text to a spec."""

import math
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from lark import Token, Tree

from bayesrun.errors import ModelError, Place
from bayesrun.language import limits, vocabulary
from bayesrun.language.bugs import advice
from bayesrun.language.bugs.dialects import INVERSES, Args, Jags, Named, WinBugs, dialect_of
from bayesrun.language.bugs.syntax import ModelSource, expression_tree, program_tree
from bayesrun.language.spec.expressions import Call, Expr, Law, Number, Ref, Span, call, names_in
from bayesrun.language.spec.statements import (
    Declaration,
    Definition,
    Deterministic,
    Dialect,
    Loop,
    Spec,
    Stochastic,
)
from bayesrun.language.vocabulary import Misuse

_RENAME = "Give the counter and the variable different names."
_SYNONYMS = {"&": "&&", "|": "||"}


def read_model(path: str | PathLike[str]) -> Spec:
    """The model in a file, as for `parse_model`."""
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.MOST_CHARACTERS + 1)
    except OSError as error:
        raise ModelError(f"Cannot read the model file {path}: {error.strerror}.") from None
    return parse_model(text, path.name)


def parse_model(text: str, file: str = "model") -> Spec:
    """The model in the dialect that its spellings point to, and JAGS if they point to none.

    JAGS text that would mean something else in WinBUGS carries that reading too, since only the
    data can show that it is not valid JAGS.
    """
    source = ModelSource(text, file)
    tree = program_tree(source)
    dialect = dialect_of(tree, source)
    if isinstance(dialect, WinBugs):
        return _as_winbugs(source, tree, dialect)
    spec = _SpecBuilder(source, dialect).program(tree)
    if dialect.name != "JAGS" or spec.data_block or spec.declarations:
        return spec
    if not (_ambiguous_line(tree) or re.search(r"\b(trunc|dhyper)\b", source.text)):
        return spec
    other = _as_winbugs(source, tree, WinBugs())
    if other.statements == spec.statements:
        return spec
    notes: tuple[str, ...] = ()
    if line := _ambiguous_line(tree):
        notes = (f"Ranges were read as in JAGS, where 1:n+1 is (1:n) + 1; see line {line}.",)
    return replace(spec, dialect=Dialect(notes=notes, as_winbugs=other))


def _as_winbugs(source: ModelSource, tree: Tree, dialect: WinBugs) -> Spec:
    """The WinBUGS reading of a text, which is parsed again if its ranges would differ."""
    if line := _ambiguous_line(tree):
        dialect.notes.append(f"A range such as 1:n-1 means 1:(n - 1); see line {line}.")
        tree = program_tree(source, loose_ranges=True)
    return _SpecBuilder(source, dialect).program(tree)


def _ambiguous_line(tree: Tree) -> int:
    """The first line with arithmetic on a range that has no brackets round it, or else 0."""
    sums = (part for part in tree.iter_subtrees() if part.data in ("sum", "product"))
    operands = (each for part in sums for each in part.children if isinstance(each, Tree))
    return min((each.meta.line for each in operands if each.data == "span"), default=0)


def parse_expression(text: str) -> Expr:
    """One JAGS expression, such as `mu[2] - mu[1]`."""
    if re.search(r"""\[\s*["']""", text):
        raise ModelError(
            "An expression picks elements by number, as in mu[2] - mu[1], and not by label.\n"
            "print(fit) shows each element's number beside its label."
        )
    reader = _SpecBuilder(ModelSource(text, "expression"), Jags())
    reader.place = reader.source.place(1, 0, len(reader.source.text))
    expr = reader.whole_expression(expression_tree(reader.source))
    reader.raise_faults()
    return expr


def _parts(tree: Tree) -> list[Any]:
    return tree.children


class _SpecBuilder:
    """Turns parse trees into statements, and gathers their faults."""

    def __init__(self, source: ModelSource, dialect: Jags) -> None:
        self.source, self.dialect = source, dialect
        self._internal: list[str] = []
        self._counters: dict[str, str] = {}  # each open loop's, and its name in the spec
        self.place = Place()
        self._faults: list[tuple[int, str]] = []

    def program(self, tree: Tree) -> Spec:
        declared, data_block, _, model = _parts(tree)
        declarations = tuple(map(self._declaration, _parts(declared) if declared else ()))
        made = tuple(self._statements(_parts(data_block)[0], ())) if data_block else ()
        statements, file = tuple(self._statements(model, ())), self.source.file
        self.raise_faults()
        if not statements:
            raise ModelError(
                f"{file} has no statements in its model block.\nAdd one, such as p ~ dbeta(1, 1)."
            )
        notes, internal = (
            tuple(dict.fromkeys(own)) for own in (self.dialect.notes, self._internal)
        )
        dialect = Dialect(self.dialect.name, notes, internal)
        return Spec(
            statements,
            made,
            declarations,
            name=Path(file).stem,
            dialect=dialect,
            source=self.source.written,
        )

    def raise_faults(self) -> None:
        if self._faults:
            raise ModelError(limits.first_faults(message for _, message in sorted(self._faults)))

    def _declaration(self, tree: Tree) -> Declaration:
        self._move_to(tree)
        variable = self._variable(tree)
        if Span() in variable.indices:
            self._fault("A declaration needs every size.", "Write it as x[N, 2].")
        return Declaration(variable.name, variable.indices, self.place)

    def whole_expression(self, tree: Tree | Token) -> Expr:
        expr = self._expression(tree, 0)
        limits.check_size([expr], self.place)
        return expr

    def _move_to(self, tree: Tree) -> None:
        self.place = self.source.place(tree.meta.line, tree.meta.start_pos, tree.meta.end_pos)

    def _fault(self, problem: str, cure: str = "") -> None:
        self._faults.append((self.place.line, self.place.explain(problem, cure)))

    def _checked[T](self, stand_in: T, look_up: Callable[..., T], *args: Any) -> T:
        """The result of a look-up. If it fails, its fault is kept, and the stand-in given."""
        try:
            return look_up(*args)
        except Misuse as misuse:
            self._fault(*misuse.args)
            return stand_in

    def _statements(self, block: Tree, loops: tuple[Loop, ...]) -> Iterator[Definition]:
        for tree in _parts(block):
            if tree.data == "loop":
                header, body = _parts(tree)
                self._move_to(header)
                counter, over = _parts(header)
                values, outer = self.whole_expression(over), self._counters
                name = outer.get(counter, str(counter))
                ranges = names_in(values, *(loop.over for loop in loops))
                while name in ranges and counter not in outer:  # as in for (n in 1:n)
                    name += "."
                self._counters = outer | {str(counter): name}
                yield from self._statements(body, (*loops, Loop(name, values)))
                self._counters = outer
            else:
                self._move_to(tree)
                read = self._stochastic if tree.data == "stochastic" else self._deterministic
                for statement in read(*_parts(tree)):
                    yield replace(statement, loops=loops, place=self.place)

    def _deterministic(self, left: Tree, right: Tree) -> Iterator[Definition]:
        value = self.whole_expression(right)
        if left.data != "call":
            yield Deterministic(self._variable(left), value)
        else:
            inverse, target = self._linked(left)
            yield Deterministic(target, call(inverse, value))

    def _linked(self, tree: Tree) -> tuple[str, Ref]:
        """The inverse of the link, and the variable, in `logit(p[i])`."""
        link, *inside = _parts(tree)
        inverse = self._checked("", vocabulary.inverse_link, str(link))
        if [getattr(part, "data", None) for part in inside] == ["variable"]:
            return inverse, self._variable(inside[0])
        if inverse:
            self._fault(f"{link}() on the left takes one variable.", f"Write {link}(p[i]) <- ...")
        return inverse, Ref("")

    def _stochastic(
        self, left: Tree, right: Tree, bounds: Tree | None = None
    ) -> Iterator[Definition]:
        """A `~` statement, after any statements that its link or its distribution needs."""
        kind, *ends = _parts(bounds) if bounds else ("T",)
        if right.data == "wrapped":
            kind, right, *ends = _parts(right)
        name, *arguments = _parts(right)
        law = self._checked(Law("", ()), self.dialect.law, str(name), *self._arguments(arguments))
        limits.check_size(law.args, self.place)
        lower, upper = map(self._bound, ends) if ends else (None, None)
        if name == "dhalfflat":
            lower = call("max", lower, 0) if lower else Number(0)
        target = yield from self._drawn_node(left)
        if law.name in INVERSES:
            inner, invert = INVERSES[law.name]
            inverse = replace(target, name=f"{target.name}.inverse")
            self._internal.append(inverse.name)
            yield Deterministic(target, invert(inverse))
            target, law = inverse, Law(inner, law.args)
            lower, upper = vocabulary.reciprocal_bounds(lower, upper)
        censored = bool(lower or upper) and kind != "T" and self.dialect.name != "NIMBLE"
        if censored and law.name in ("dunif", "dcat", "dbern"):  # which only T(,) cannot bound
            law = replace(law, lower=lower, upper=upper)
        else:
            law = self._checked(law, vocabulary.truncated, law, lower, upper)
        yield Stochastic(target, law, censored=censored)

    def _drawn_node(self, left: Tree) -> Generator[Definition, None, Ref]:
        """The node before a `~`. In NIMBLE, `logit(p)` there is a new node that defines `p`."""
        if left.data != "call":
            return self._variable(left)
        if self.dialect.name != "NIMBLE":
            self._fault("Only a variable can stand before ~.", advice.NO_FUNCTION_BEFORE_TILDE)
            return Ref("")
        inverse, target = self._linked(left)
        drawn = replace(target, name=f"{_parts(left)[0]}_{target.name}")
        yield Deterministic(target, call(inverse, drawn))
        return drawn

    def _bound(self, tree: Tree) -> Expr | None:
        end = self.whole_expression(tree)
        return None if end in (Span(), Number(math.inf), Number(-math.inf)) else end

    def _arguments(self, trees: list[Any], depth: int = 0) -> tuple[Args, Named]:
        args, named = [], {}
        for tree in trees:
            if getattr(tree, "data", None) != "named":
                args.append(self._expression(tree, depth))
                continue
            name, value = _parts(tree)
            if name in named:
                self._fault(f"{name} is given twice.", "Remove one of the two.")
            named[str(name)] = self._expression(value, depth)
        return tuple(args), named

    def _variable(self, tree: Tree) -> Ref:
        """A variable that is defined or declared."""
        name, *indices = _parts(tree)
        if name in self._counters:
            self._fault(f"{name} is the loop's counter, so it cannot be defined.", _RENAME)
        return Ref(str(name), tuple(map(self.whole_expression, indices)))

    def _expression(self, tree: Tree | Token, depth: int) -> Expr:
        if depth > limits.MOST_LEVELS:
            raise limits.too_deep(self.place)
        if isinstance(tree, Token):
            return Number(float(tree))
        parts = _parts(tree)
        stand_in: Expr = Ref("")
        if tree.data == "call":
            args, named = self._arguments(parts[1:], depth + 1)
            return self._checked(stand_in, self.dialect.applied, str(parts[0]), args, named)
        words = [_SYNONYMS.get(part, str(part)) for part in parts if _is_word(part)]
        operands = tuple(
            [self._expression(part, depth + 1) for part in parts if not _is_word(part)]
        )
        return self._checked(stand_in, self._combined, str(tree.data), words, operands)

    def _combined(self, rule: str, words: list[str], operands: Args) -> Expr:
        """The expression for a rule of the grammar, from its names or operators and operands."""
        match rule, words, operands:
            case "group", _, (inside,):
                return inside
            case "variable", [name], _ if name in self._counters:
                if operands:
                    raise Misuse(f"{name} is the loop's counter, so it has no elements.", _RENAME)
                return Ref(self._counters[name])
            case "variable", [name], _:
                return self.dialect.variable(name, operands)
            case "indexed_call", _, (Call("dim", (array,)), axis):
                return Call("dim", (array, axis))
            case "indexed_call", _, _:
                raise Misuse(
                    "The result of a function cannot be indexed.",
                    "Give it a name in a statement of its own, then index the name.",
                )
            case "span" | "blank", _, _:
                return Span(*operands)
            case "power", _, _:
                return Call("pow", operands)
            case "prefix", ["-"], (Number(value),):
                return Number(-value)
            case "prefix", [sign], (operand,):
                return operand if sign == "+" else Call("neg" if sign == "-" else sign, operands)
            case "special", ["%%"], _ if self.dialect.name == "NIMBLE":
                return self.dialect.applied("%%", operands, {})
        if rule == "special" and (unknown := sorted({*words} - {"%*%"})):
            cure = advice.FUNCTIONS.get(unknown[0], "")
            raise Misuse(f"JAGS has no operator {unknown[0]}.", cure)
        return limits.chain(operands[0], list(zip(words, operands[1:], strict=True)))


def _is_word(part: Tree | Token) -> bool:
    return isinstance(part, Token) and part.type != "NUMBER"
