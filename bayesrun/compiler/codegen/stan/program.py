"""A whole Stan program, and the way between its parameters and the model's cells."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.stan import recursion, statements
from bayesrun.compiler.codegen.stan.code import Line
from bayesrun.compiler.codegen.stan.inlining import inlined, needed_for
from bayesrun.compiler.codegen.stan.parameters import StanParameter, parameters
from bayesrun.compiler.codegen.stan.reporting import with_report
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.codegen.stan.softmax import LogWeights
from bayesrun.compiler.codegen.stan.symbols import Symbols, words_in
from bayesrun.compiler.codegen.stan.vectorised import fastest
from bayesrun.compiler.codegen.text import fill_template
from bayesrun.engines.job import Program
from bayesrun.errors import ModelError, Place
from bayesrun.language.catalog import stan_functions
from bayesrun.language.spec.expressions import Expr, Ref, substitute
from bayesrun.language.spec.statements import Deterministic, Loop, Statement


@dataclass(frozen=True, eq=False)
class StanProgram:
    program: Program
    parameters: Sequence[StanParameter]

    def inits(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """One chain's flat cells as Stan's parameters. What is not given is left to Stan."""
        inits = {}
        for parameter in self.parameters:
            if parameter.variable in values:
                start = np.asarray(np.ravel(values[parameter.variable])[parameter.cells], float)
                if parameter.kind == "simplex":
                    start = start / start.sum(-1, keepdims=True)
                elif parameter.kind == "cov_matrix":
                    start = (start + np.swapaxes(start, -1, -2)) / 2
                if not np.isnan(start).any():
                    inits[parameter.name] = start
        return inits

    def read(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """Stan's draws as (chain, draw, free cells) for each variable that has any."""
        pieces: dict[str, list[tuple[Array, Array]]] = {}
        for parameter in self.parameters:
            drawn = outputs[parameter.name]
            piece = np.ravel(parameter.cells), drawn.reshape(*drawn.shape[:2], -1)
            pieces.setdefault(parameter.variable, []).append(piece)
        values = {}
        for name, own in pieces.items():
            cells, parts = zip(*own, strict=True)
            values[name] = np.concatenate(parts, axis=2)[..., np.argsort(np.concatenate(cells))]
        return values


def stan_program(model: BoundModel, report: BoundModel | None = None) -> StanProgram:
    """The program for a pruned model, or a ModelError for a statement that Stan cannot run.

    Given the model as it was written, the program also reports what it can of its variables.
    """
    with np.errstate(all="ignore"):
        if report is not None:
            with suppress(ModelError):  # Stan may be able to run the model, but not the report.
                return _program(*with_report(model, report))
        return _program(model, [])


def _program(model: BoundModel, shown: Sequence[str]) -> StanProgram:
    symbols = Symbols(model)
    sites = [
        Site(symbols, _unshadowed(statement, symbols), blocks[0].role, blocks[0].name or "term")
        for statement in model.spec.statements
        if (blocks := model.blocks_of(statement))
    ]
    declared = parameters([site for site in sites if site.role == Role.FREE])
    derived = [
        s for s in sites if isinstance(s.statement, Deterministic) and s.subject in symbols.unknown
    ]
    densities = [site for site in sites if not isinstance(site.statement, Deterministic)]
    sections = {
        "parameters": [parameter.declaration for parameter in declared],
        "model": _model_block(symbols, declared, derived, densities),
        "generated quantities": _report_block(symbols, declared, derived, shown),
    }
    data_lines, data = symbols.data_block([line for lines in sections.values() for line in lines])
    source, places = _fill_template({"data": data_lines, **sections})
    pieces = {parameter.name: parameter.variable for parameter in declared if parameter.assembly}
    outputs = tuple(parameter.name for parameter in declared)
    names = symbols.names.renamed | pieces
    program = Program(source, data, outputs, places=places, names=names, generated=True)
    return StanProgram(program, declared)


def _model_block(
    symbols: Symbols, declared: list[StanParameter], derived: list[Site], densities: list[Site]
) -> list[Line]:
    logs = LogWeights(derived)
    terms = [logs.applied(term) for site in densities for term in statements.terms(site)]
    derived, terms = inlined([*derived, *logs.added], terms)
    lines = list(recursion.in_order(derived, fastest))
    lines += [line for term in terms for line in fastest(term)]
    used = _locals(symbols, declared, words_in(lines))
    return [*(_local(symbols, name) for name in used), *_assembly(declared, used), *lines]


def _report_block(
    symbols: Symbols, declared: list[StanParameter], derived: list[Site], shown: Sequence[str]
) -> list[Line]:
    outputs = _locals(symbols, declared, {symbols.names[name] for name in shown})
    if not outputs:
        return []
    lines = list(recursion.in_order(needed_for(outputs, derived), fastest))
    hidden = [name for name in _locals(symbols, declared, words_in(lines)) if name not in outputs]
    body = [*(_local(symbols, name) for name in hidden), *_assembly(declared, outputs + hidden)]
    return [*(_local(symbols, name) for name in outputs), Line("", body=[*body, *lines])]


def _locals(symbols: Symbols, declared: Sequence[StanParameter], words: set[str]) -> list[str]:
    """Those of the words that are unknown variables, but not parameters."""
    whole = {parameter.variable for parameter in declared if not parameter.assembly}
    unknown = (name for name in symbols.variables if name in symbols.unknown)
    return [name for name in unknown if name not in whole and symbols.names[name] in words]


def _local(symbols: Symbols, name: str) -> Line:
    variable, start = symbols.variables[name], ""
    if variable.known.any():
        known, sizes = variable.value.reshape(variable.shape), symbols.sizes(name)
        start = f" = {symbols.add(f'{name}_known', known, sizes=sizes, key=('known', name))}"
    return Line(f"{symbols.type_of(name)} {symbols.names[name]}{start};")


def _assembly(declared: Sequence[StanParameter], names: Sequence[str]) -> list[Line]:
    return [line for piece in declared if piece.variable in names for line in piece.assembly]


def _unshadowed(statement: Statement, symbols: Symbols) -> Statement:
    """Stan, unlike JAGS, does not let a counter hide a variable or another counter."""
    renamed: dict[str, Expr] = {}
    loops: list[Loop] = []
    for loop in statement.loops:
        over, counter = substitute(loop.over, renamed), loop.counter
        if counter in symbols.variables or any(counter == outer.counter for outer in loops):
            counter = symbols.names.fresh(counter)
            renamed[loop.counter] = Ref(counter)
        loops.append(Loop(counter, over))
    return replace(statement.map(lambda expr: substitute(expr, renamed)), loops=tuple(loops))


def _fill_template(blocks: Mapping[str, Sequence[Line]]) -> tuple[str, dict[int, Place]]:
    bare, _ = fill_template("model.stan.j2", blocks=blocks, functions=[])
    return fill_template("model.stan.j2", blocks=blocks, functions=stan_functions(bare))
