"""A spec as a JAGS program."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.text import ascii_name, expressions_of, fill_template
from bayesrun.engines.job import Program
from bayesrun.errors import ModelError, Place
from bayesrun.language.catalog import LINKS, find_distribution, find_function
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    Law,
    LogDensity,
    Number,
    Ref,
    Span,
    call,
    map_children,
    names_in,
)
from bayesrun.language.spec.statements import (
    Deterministic,
    Factor,
    Loop,
    Spec,
    Statement,
    Stochastic,
    names_read,
)
from bayesrun.language.spec.text import expression_text, statement_text

_LEGAL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9._]*")
_KEYWORDS = frozenset({"model", "data", "var", "for", "in"})
_LINK_OF_INVERSE = {inverse: link for link, inverse in LINKS.items()}


@dataclass
class _Item:
    """One line of the program: a statement, or a loop with its body."""

    text: str
    place: Place
    body: list["_Item"] = field(default_factory=list)


class JagsProgram:
    """A bound model's program. JAGS takes whole variables, and gives back their free cells."""

    def __init__(self, model: BoundModel) -> None:
        self._variables = model.variables
        data = dict(model.data)
        for statement in model.spec.definitions:
            if Span() in statement.target.indices:  # JAGS cannot size a blank index by itself
                variable = model.variables[statement.target.name]
                data.setdefault(variable.name, np.full(variable.shape, np.nan))
        free = model.names_with(Role.FREE)
        self.program = jags_program(model.spec, data, free)
        self._printed = dict(zip(free, self.program.outputs or (), strict=True))
        masks = {new: model.variables[name].has(Role.FREE) for name, new in self._printed.items()}
        kept = {name: np.flatnonzero(mask) for name, mask in masks.items() if not mask.all()}
        self.program = replace(self.program, kept=kept)

    def inits(self, values: Mapping[str, Array]) -> dict[str, Array]:
        return {
            printed: np.reshape(values[name], self._variables[name].shape)
            for name, printed in self._printed.items()
        }

    def read(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        return {
            name: outputs[printed].reshape(*outputs[printed].shape[:2], -1)
            for name, printed in self._printed.items()
        }


def jags_program(
    spec: Spec, data: Mapping[str, Array], outputs: Iterable[str] | None = None
) -> Program:
    """The program, with as much of `data` as it mentions. What JAGS lacks is an error."""
    spec = replace(spec, statements=tuple(map(_flat_as_uniform, spec.statements)))
    modules = _modules((*spec.data_block, *spec.statements))
    return replace(bugs_program(spec, data, outputs), modules=modules)


def bugs_program(
    spec: Spec, data: Mapping[str, Array], outputs: Iterable[str] | None = None
) -> Program:
    """The model in JAGS's syntax, for reading: it may name distributions that JAGS lacks."""
    statements = (*spec.data_block, *spec.statements)
    variables = _variables(spec)
    counters = [loop.counter for statement in statements for loop in statement.loops]
    printer = _Printer(_renamings([*variables, *counters]), _ranks(spec, data))
    source, places = fill_template(
        "model.jags.j2",
        declarations=[
            _Item(printer.text(Ref(entry.name, entry.sizes)), entry.place)
            for entry in spec.declarations
        ],
        data_block=printer.nested(spec.data_block),
        model=printer.nested(spec.statements),
    )
    return Program(
        source=source,
        data={printer.name(name): data[name] for name in variables if name in data},
        outputs=None if outputs is None else tuple(map(printer.name, outputs)),
        places=places,
        names={new: old for old, new in printer.renamings.items()},
    )


def _flat_as_uniform(statement: Statement) -> Statement:
    """JAGS has no flat density, but a uniform one over nearly all doubles is the same to it.

    Only the text changes, so that starting values are still those of a flat prior.
    """
    if not isinstance(statement, Stochastic) or (law := statement.law).name != "dflat":
        return statement
    ends = (law.lower or Number(-1e300), law.upper or Number(1e300))
    return replace(statement, law=Law("dunif", ends))


def _variables(spec: Spec) -> list[str]:
    names = names_in(*(Ref(entry.name, entry.sizes) for entry in spec.declarations))
    for statement in (*spec.data_block, *spec.definitions):
        names += [statement.target.name, *names_read(statement)]
    return list(dict.fromkeys(names))


def _ranks(spec: Spec, data: Mapping[str, Array]) -> dict[str, int]:
    ranks = {statement.target.name: len(statement.target.indices) for statement in spec.data_block}
    ranks |= {name: np.ndim(value) for name, value in data.items()}
    for statement in (*spec.data_block, *spec.statements):
        indexed = (expr for expr in expressions_of(statement) if isinstance(expr, Ref))
        ranks |= {expr.name: len(expr.indices) for expr in indexed if expr.indices}
    return ranks | {entry.name: len(entry.sizes) for entry in spec.declarations}


def _modules(statements: Sequence[Statement]) -> tuple[str, ...]:
    """The JAGS modules that the statements need. What no module has is an error."""
    modules: set[str] = set()
    for statement in statements:
        if isinstance(statement, Factor):
            raise ModelError(statement.place.explain("JAGS cannot add a term to the density."))
        expressions = list(expressions_of(statement))
        laws = [expr.law for expr in expressions if isinstance(expr, LogDensity)]
        laws += [statement.law] if isinstance(statement, Stochastic) else []
        calls = [expr.function for expr in expressions if isinstance(expr, Call)]
        rows = [(law.name, find_distribution(law.name)) for law in laws]
        for name, row in (*rows, *((name, find_function(name)) for name in calls)):
            if row is None or row.module is None:
                cure = "Give the data, to have it rewritten."
                if row is not None and (row.stan or getattr(row, "lowered", ()) == ("stan",)):
                    cure = 'Use backend="stan".'
                raise ModelError(statement.place.explain(f"JAGS has no {name}.", cure))
            modules.add(row.module)
    return tuple(sorted(modules))


def _renamings(names: Sequence[str]) -> dict[str, str]:
    """A legal, unused name for each name that JAGS would reject."""
    taken = {*names, *_KEYWORDS}
    renamings = {}
    for name in dict.fromkeys(names):
        if name in _KEYWORDS or not _LEGAL_NAME.fullmatch(name):
            new = ascii_name(name)
            while new in taken:
                new += "_"
            taken.add(new)
            renamings[name] = new
    return renamings


@dataclass
class _Printer:
    renamings: Mapping[str, str]
    ranks: Mapping[str, int]

    def name(self, name: str) -> str:
        return self.renamings.get(name, name)

    def text(self, expr: Expr) -> str:
        return expression_text(self._legal(expr))

    def nested(self, statements: Sequence[Statement]) -> list[_Item]:
        """The statements in order, with neighbours sharing the loops that they have in common."""
        top: list[_Item] = []
        open_loops: tuple[Loop, ...] = ()
        for statement in statements:
            body = top
            for depth, loop in enumerate(statement.loops, 1):
                if statement.loops[:depth] != open_loops[:depth]:
                    header = f"{self.name(loop.counter)} in {self.text(loop.over)}"
                    body.append(_Item(header, statement.place))
                body = body[-1].body
            body.append(_Item(self._statement(statement), statement.place))
            open_loops = statement.loops
        return top

    def _statement(self, statement: Statement) -> str:
        assert not isinstance(statement, Factor)
        target = statement.target
        match statement:
            case Deterministic(value=Call(inverse, (predictor,))) if inverse in _LINK_OF_INVERSE:
                link = _LINK_OF_INVERSE[inverse]
                return f"{link}({self.text(target)}) <- {self.text(predictor)}"
        renamed = replace(statement, target=replace(target, name=self.name(target.name)))
        return statement_text(renamed.map(self._legal))

    def _legal(self, expr: Expr) -> Expr:
        """The expression in the names and the syntax that JAGS accepts."""
        legal = map_children(expr, self._legal)
        match expr, legal:
            case _, Ref(name, indices):
                return Ref(self.name(name), indices)
            case _, Call("!", (operand,)):
                return call("==", operand, 0)
            case Call("dim", (original, _)), Call(args=(array, axis)):
                # JAGS cannot index the result of a call, so a mask picks the axis.
                axes = Span(Number(1), Number(self._rank(original)))
                return call("inprod", call("dim", array), call("==", axes, axis))
        return legal

    def _rank(self, array: Expr) -> int:
        return max(self.ranks.get(array.name, 1), 1) if isinstance(array, Ref) else 1
