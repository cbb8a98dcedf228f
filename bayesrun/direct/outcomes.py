"""Which observed variables are outcomes, and which are devices that shape the prior."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from bayesrun.analysis.blocks import Block
from bayesrun.analysis.values import Values
from bayesrun.analysis.variables import Role
from bayesrun.errors import ModelError
from bayesrun.problem.problem import Problem
from bayesrun.spec.expressions import Call, Expr, LogDensity, names_in, walk
from bayesrun.spec.statements import Definition, Deterministic, Spec, Stochastic

_DEVICE_NAME = re.compile(r"(zero|one)(e?s)?([._\d].*)?|(dummy|constr|trick).*", re.IGNORECASE)
_TRICK_VALUE = {"dpois": 0, "dbern": 1}
_IN_A_LOG_DENSITY = {"log", "loggam", "logfact"}


def _expanded(spec: Spec, exprs: Iterable[Expr]) -> list[Expr]:
    """The expressions, with those of every computed variable that they reach."""
    formulas: dict[str, list[Expr]] = {}
    for statement in spec.statements:
        if isinstance(statement, Deterministic):
            formulas.setdefault(statement.target.name, []).append(statement.value)
    found = list(exprs)
    for expr in found:
        for name in names_in(expr):
            found += formulas.pop(name, [])
    return found


def _draws(spec: Spec) -> list[Stochastic]:
    return [statement for statement in spec.statements if isinstance(statement, Stochastic)]


def _parents(spec: Spec, statements: Iterable[Stochastic]) -> set[str]:
    """What the statements' distributions read, apart from each one's own variable."""
    return {
        name
        for statement in statements
        for name in names_in(*_expanded(spec, statement.inputs))
        if name != statement.target.name
    }


def outcome_names(problem: Problem, constraints: Iterable[str] = ()) -> list[str]:
    """The random variables that have data or are declared observed, or else the last ones."""
    spec, bound = problem.spec, problem.bound
    hidden = {*problem.internal, *constraints}
    random = [
        n for n in bound.names_with(Role.OBSERVED, Role.FREE, Role.FORWARD) if n not in hidden
    ]
    if spec.form:
        named = {item.name for item in spec.form.inputs} | set(bound.data)
    else:
        named = set(bound.names_with(Role.OBSERVED))
        named |= {name for name, values in bound.data.items() if np.isnan(values).all()}
    if given := [name for name in random if name in named]:
        return given
    parents = _parents(spec, (s for s in _draws(spec) if s.target.name not in hidden))
    return [name for name in random if name not in parents]


def constraint_names(problem: Problem) -> list[str]:
    """Observed variables that only say what the parameters must satisfy."""
    blocks = [block for block in problem.bound.blocks_with(Role.OBSERVED) if block.law]
    return list(dict.fromkeys(block.name for block in blocks if _constrains(problem, block)))


def _sole_value(problem: Problem, block: Block) -> float | None:
    values = problem.bound.variables[block.name].value[block.cells]
    return float(values.flat[0]) if values.min() == values.max() else None


def _looks_like_a_device(problem: Problem, name: str) -> bool:
    return name not in problem.dataset.values or bool(_DEVICE_NAME.fullmatch(name))


def _constrains(problem: Problem, block: Block) -> bool:
    assert isinstance(block.statement, Stochastic)
    spec, bound, law = problem.spec, problem.bound, block.statement.law
    if spec.form:
        return block.name in problem.internal and any(
            name in spec.form.ordered for name in names_in(*law.args[:1])
        )
    if law.name not in ("dinterval", "dsum", "sum", "dbern") or _sole_value(problem, block) is None:
        return False
    if law.name == "dbern" and not Values(bound).is_whole(law.args[0]):
        return False
    tested = set(names_in(*_expanded(spec, law.args[:1]))) & {s.target.name for s in _draws(spec)}
    if tested & set(bound.names_with(Role.OBSERVED)):  # censoring
        return False
    others = [s for s in _draws(spec) if s.target.name != block.name]
    return _looks_like_a_device(problem, block.name) or bool(tested & _parents(spec, others))


def trick_names(problem: Problem, constraints: Collection[str]) -> list[str]:
    """Variables of the zeros or ones trick. One that may be part of the prior is refused."""
    found = []
    for block in problem.bound.blocks_with(Role.OBSERVED) if not problem.spec.form else ():
        statement = block.statement
        if not isinstance(statement, Stochastic) or block.name in constraints:
            continue
        value = _TRICK_VALUE.get(statement.law.name)
        if value is None or _sole_value(problem, block) != value:
            continue
        if _looks_like_a_device(problem, block.name) or _is_a_density(problem, statement):
            if not _is_the_likelihood(problem, statement, constraints):
                raise trick_refusal(statement)
            found.append(block.name)
    return found


def trick_refusal(statement: Definition) -> ModelError:
    name = statement.target.name
    fault = f"{name} looks like the zeros or ones trick, whose density cannot be drawn from."
    cure = (
        f"If {name} is a plain outcome, give it as missing values. Otherwise write the density "
        "with ~, or sample a prior that uses the trick by fit() with the real outcomes left out."
    )
    return ModelError(statement.place.explain(fault, cure))


def _is_the_likelihood(problem: Problem, trick: Stochastic, constraints: Collection[str]) -> bool:
    """It reads an array of data, and nothing else could be the outcome."""
    rivals = set(problem.bound.names_with(Role.OBSERVED, Role.FORWARD)) - set(constraints)
    read, given = names_in(*_expanded(problem.spec, trick.inputs)), problem.dataset.values
    return rivals == {trick.target.name} and any(n in given and given[n].size > 1 for n in read)


def _is_a_density(problem: Problem, statement: Stochastic) -> bool:
    (argument,) = statement.law.args
    parts = list(walk(*_expanded(problem.spec, [argument])))
    functions = {part.function for part in parts if isinstance(part, Call)}
    if any(isinstance(part, LogDensity) for part in parts):
        return True
    if statement.law.name == "dpois":
        return bool(functions & _IN_A_LOG_DENSITY) and Values(problem.bound).range(argument)[0] < 0
    return "/" in functions and Values(problem.bound).range(argument)[1] > 1
