"""Statements as plain loops, and densities as the terms that they add."""

from collections.abc import Iterator
from dataclasses import replace

from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.stan import densities
from bayesrun.compiler.codegen.stan.code import Line
from bayesrun.compiler.codegen.stan.printer import Printer
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.passes.editing import factor
from bayesrun.compiler.passes.lowering.masses import log_mass
from bayesrun.compiler.passes.table import log_density_of
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, call
from bayesrun.language.spec.statements import Deterministic, Factor, Stochastic


def terms(site: Site) -> Iterator[Site]:
    """A `~` or a factor as factors, none of them a sum, a constant or a truncated density."""
    statement = site.statement
    if isinstance(statement, Stochastic) and DISTRIBUTIONS[name := statement.law.name].observable:
        site.refuse(f"{name} is a hard constraint here, and not a bound on one parameter")
    for term in _addends(site, log_density_of(statement)):
        if not site.is_settled(term):
            yield site.with_statement(factor(statement, term))


def _addends(site: Site, expr: Expr) -> Iterator[Expr]:
    match expr:
        case Call("+", (left, right)):
            yield from (*_addends(site, left), *_addends(site, right))
        case Call("-", (left, right)):
            yield from (*_addends(site, left), -right)
        case LogDensity(value, law) if law.truncated:
            yield from _addends(site, LogDensity(value, replace(law, lower=None, upper=None)))
            yield -log_mass(law)
            if site.role != Role.FREE:  # A parameter is declared within its bounds.
                tests = densities.outside(site, value, law, support=False)
                yield from (call("log", call("!", test)) for test in tests)
        case LogDensity(_, Law("dflat")):
            pass
        case LogDensity(_, Law("dunif", ends)) if site.role == Role.FREE:
            yield -call("log", ends[1] - ends[0])
        case _:
            yield expr


def looped(site: Site) -> list[Line]:
    printer = Printer(site)
    return printer.looped([one_row(printer)])


def one_row(printer: Printer) -> Line:
    """The body of the statement's loops: an assignment, a `~` or a `target +=`."""
    site, statement = printer.site, printer.site.statement
    match statement:
        case Deterministic(target, value):
            return site.line(printer.assignment(target, printer.value(value)))
        case Factor(LogDensity(value, law)) if densities.is_countable(site, value, law):
            spelled = densities.stan_law(site, law, guarded=_may_be_zero(site, law))
            if law.name == "ddirch" and site.role == Role.FREE:
                spelled = replace(spelled, function="dirichlet")
            left = printer.outcome(value, law)
            listed = printer.arguments(law, spelled)
            return site.line(densities.added(site, law, left, spelled.function, listed))
    assert isinstance(statement, Factor)
    return site.line(f"target += {printer.at(statement.value, 0).text};")


def _may_be_zero(site: Site, law: Law) -> bool:
    """Stan's gradient is NaN for a Poisson count of 0 at a mean of 0."""
    return law.name == "dpois" and not site.is_positive(law.args[0])
