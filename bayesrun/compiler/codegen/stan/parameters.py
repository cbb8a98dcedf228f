"""Free cells as Stan's parameters: a whole variable where possible, or else piece by piece."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.order import components
from bayesrun.compiler.analysis.value_ranges import support_ends
from bayesrun.compiler.codegen.stan.code import Code, Line, array_of, real_type
from bayesrun.compiler.codegen.stan.printer import Printer
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.codegen.stan.symbols import words_in
from bayesrun.compiler.passes.lowering.bounds import is_declarable
from bayesrun.compiler.passes.lowering.limits import tightest
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Expr, Ref, map_children, names_in
from bayesrun.language.spec.statements import Stochastic
from bayesrun.language.spec.text import expression_text

_CONSTRAINED = {"simplex": "simplex", "positive definite": "cov_matrix"}


@dataclass(frozen=True, eq=False)
class StanParameter:
    """`cells` are the variable's, in the parameter's shape. `assembly` copies a piece to them."""

    name: str
    variable: str
    cells: Array
    declaration: Line
    assembly: Sequence[Line] = ()
    kind: str = ""


def parameters(free: Sequence[Site]) -> list[StanParameter]:
    """In an order in which each bound mentions only earlier parameters."""
    by_variable: dict[str, list[Site]] = {}
    for site in free:
        _check(site)
        by_variable.setdefault(site.subject, []).append(site)
    found = {p.name: p for sites in by_variable.values() for p in _of_variable(sites)}
    parents = {name: sorted(words_in([p.declaration])) for name, p in found.items()}
    return [found[name] for group in components(parents) for name in group]


def _statement(site: Site) -> Stochastic:
    assert isinstance(site.statement, Stochastic)
    return site.statement


def _kind(site: Site) -> str:
    return _CONSTRAINED.get(DISTRIBUTIONS[_statement(site).law.name].space, "")


def _ends(site: Site) -> dict[str, Expr]:
    ends = tightest(*support_ends(_statement(site).law))
    return {side: end for side, end in zip(("lower", "upper"), ends, strict=True) if end}


def _check(site: Site) -> None:
    name = _statement(site).law.name
    row = DISTRIBUTIONS[name]
    if row.discrete or name == "dpick":
        site.refuse(f"{site.subject} is a discrete unknown that could not be summed out")
    if row.observable:
        site.refuse(f"{site.subject} is an unknown that {name} ties exactly to others")
    if not all(is_declarable(end, site.scope, site.is_settled) for end in _ends(site).values()):
        site.refuse(f"the bounds of {site.subject} cannot be declared")


def _of_variable(sites: Sequence[Site]) -> Iterator[StanParameter]:
    first = sites[0]
    symbols, name = first.symbols, first.subject
    variable, kind = symbols.variables[name], _kind(first)
    cells = [group for site in sites for group in site.cells(_statement(site).target)]
    whole = sum(group.size for group in cells) == variable.size
    if kind:
        rank = DISTRIBUTIONS[_statement(first).law.name].rank
        whole = whole and cells[0].shape == (1, *variable.shape) and len(variable.shape) == rank
        whole = whole and np.array_equal(cells[0].ravel(), np.arange(variable.size))
    else:
        alike = all(_ends(site) == _ends(first) and not _kind(site) for site in sites)
        whole = whole and alike and not any(s.counters_in(*_ends(s).values()) for s in sites)
    if not whole:
        yield from (_constrained_piece(site) if _kind(site) else _piece(site) for site in sites)
        return
    sizes, own = symbols.sizes(name), symbols.names[name]
    declared = f"{kind}[{sizes[0]}]" if kind else real_type(sizes, _limits(first))
    every = np.arange(variable.size).reshape(variable.shape)
    yield StanParameter(own, name, every, first.line(f"{declared} {own};"), kind=kind)


def _limits(site: Site) -> str:
    texts = []
    for side, end in _ends(site).items():
        if site.counters_in(end):
            note = expression_text(end)
            hint = f"{site.subject}_{side}"
            text = site.symbols.add(hint, site.values(end), sizes=[site.count], note=note)
        else:
            text = Printer(site, hoisting=False).at(_without_locals(site, end), 0).text
        texts.append(f"{side}={text}")
    return f"<{', '.join(texts)}>" if texts else ""


def _without_locals(site: Site, end: Expr) -> Expr:
    """Known cells of a variable that the model block assembles, as data."""
    if site.is_settled(end) and site.symbols.unknown.intersection(names_in(end)):
        note = expression_text(end)
        return Ref(site.symbols.add(f"{site.subject}_bound", site.constant(end), note=note))
    return map_children(end, lambda child: _without_locals(site, child))


def _piece(site: Site) -> StanParameter:
    symbols, target = site.symbols, _statement(site).target
    name, shape = symbols.names.fresh(f"{target.name}_free"), symbols.variables[target.name].shape
    printer = Printer(site, hoisting=False)
    scalar = not site.rank(target)
    cells = site.cells_by_row(target) if scalar else np.concatenate(site.cells(target), axis=None)
    if scalar and not site.counters:
        copy = site.line(printer.assignment(target, Code(name)))
        declaration = site.line(f"real{_limits(site)} {name};")
        return StanParameter(name, target.name, cells[0], declaration, [copy])
    one_each = len(cells) == len(site.scope)
    count = site.count if one_each else symbols.add(f"{name}_size", len(cells), whole=True)
    declaration = site.line(f"vector{_limits(site)}[{count}] {name};")
    own = symbols.names[target.name]
    if scalar:
        symbols.pieces[target, site.statement.loops] = name
    match site.statement.loops, target.indices:
        case [loop], [index] if expression_text(index) == loop.counter:
            outer = Printer(site.within(0), hoisting=False)
            where = outer.values_of_loop(loop.over)
            copies = [*outer.before[0], site.line(f"{own}[{where}] = {name};")]
            return StanParameter(name, target.name, cells, declaration, copies)
    positions = np.stack(np.unravel_index(cells, shape or (1,)), axis=1) + 1
    table = symbols.add(f"{name}_at", positions, whole=True, sizes=[count, str(len(shape) or 1)])
    row = symbols.names.counter("cell")
    indices = ", ".join(f"{table}[{row}, {axis + 1}]" for axis in range(len(shape)))
    copy = site.line(f"{own}[{indices}] = {name}[{row}];")
    loop_line = site.line(f"for ({row} in 1:{count})", copy)
    return StanParameter(name, target.name, cells, declaration, [loop_line])


def _constrained_piece(site: Site) -> StanParameter:
    """Simplexes or covariance matrices of one size, which are taken in the order of the loops."""
    symbols, target, kind = site.symbols, _statement(site).target, _kind(site)
    groups = site.cells(target)
    if len(groups) > 1:
        site.refuse(f"the parts of {target.name} differ in size")
    rank = DISTRIBUTIONS[_statement(site).law.name].rank
    side = round(groups[0][0].size ** (1 / rank))
    cells = groups[0][site.loop_order].reshape(-1, *[side] * rank)
    name = symbols.names.fresh(f"{target.name}_free")
    taken = symbols.names.fresh(f"{target.name}_taken")
    size = symbols.add(f"{name}_size", side, whole=True)
    count = site.count if site.counters else "1"
    printer = Printer(site, hoisting=False)
    copy = printer.assignment(target, Code(f"{name}[{taken}]", rank))
    copies = printer.looped([site.line(f"{taken} += 1;"), site.line(copy)])
    declaration = site.line(f"{array_of(f'{kind}[{size}]', [count])} {name};")
    assembly = [site.line(f"int {taken} = 0;"), *copies]
    return StanParameter(name, target.name, cells, declaration, assembly, kind)
