"""The user's derived variables, for a program that is run without bayesrun."""

from dataclasses import replace

import numpy as np

from bayesrun.compiler.analysis.bound import BoundModel, bind
from bayesrun.compiler.analysis.order import components
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.text import expressions_of
from bayesrun.language.catalog import FUNCTIONS
from bayesrun.language.spec.expressions import Call
from bayesrun.language.spec.statements import Definition, Deterministic, names_read

_MOST_CELLS = 200  # of a derived variable that is reported


def with_report(model: BoundModel, written: BoundModel) -> tuple[BoundModel, list[str]]:
    """The model with the statements of `written` that it can feed, and the variables to show."""
    own: dict[str, list[Definition]] = {name: [] for name in written.variables}
    for statement in written.spec.definitions:
        own[statement.target.name].append(statement)
    parents = {name: [n for s in own[name] for n in names_read(s)] for name in own}
    available = {name for name in own if _is_shared(name, model, written)}
    data, added = dict(model.data), []
    for group in components(parents):
        new = [name for name in group if name not in model.variables]
        if len(new) == 1 and _is_data(new[0], written):
            variable = written.variables[new[0]]
            data[new[0]] = variable.value.reshape(variable.shape)
            available.add(new[0])
            continue
        statements = [statement for name in new for statement in own[name]]
        inputs = {parent for name in new for parent in parents[name]}
        if inputs <= available.union(new) and all(map(_is_computable, statements)):
            for name in new:
                data[name] = written.data.get(name, np.full(written.variables[name].shape, np.nan))
            added += statements
            available.update(new)
    spec = replace(model.spec, statements=(*model.spec.statements, *added))
    shown = [
        name
        for name, variable in written.variables.items()
        if name in available and not _is_data(name, written)
        if variable.size <= _MOST_CELLS or variable.has(Role.FREE).all()
    ]
    return bind(spec, data, allow_undefined=True), shown


def _is_data(name: str, bound: BoundModel) -> bool:
    return not bound.variables[name].has(Role.FREE, Role.FORWARD, Role.DERIVED).any()


def _is_shared(name: str, model: BoundModel, written: BoundModel) -> bool:
    """Whether the model has every cell of the variable, with the meaning that it was given."""
    old, new = written.variables[name], model.variables.get(name)
    if new is None or new.shape != old.shape:
        return False
    if (new.has(Role.UNDEFINED) & ~old.has(Role.UNDEFINED)).any():
        return False
    derived = {b.statement for b in written.blocks_with(Role.DERIVED) if b.name == name}
    same_data = np.array_equal(old.value[old.known], new.value[old.known], equal_nan=True)
    return same_data and derived <= set(model.spec.statements)


def _is_computable(statement: Definition) -> bool:
    calls = (expr.function for expr in expressions_of(statement) if isinstance(expr, Call))
    spelled = all(FUNCTIONS[name].stan or name == "dim" for name in calls)
    return isinstance(statement, Deterministic) and spelled
