"""The shape of each variable: from the data, a declaration, or the cells that statements define."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis import faults
from bayesrun.compiler.analysis.blocks import right_side
from bayesrun.compiler.analysis.scope import MAX_ROWS, Scope
from bayesrun.compiler.analysis.terms import squeezed
from bayesrun.compiler.analysis.variables import Variable
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Expr, Ref, Span, walk
from bayesrun.language.spec.statements import Declaration, Definition, Factor, Spec, Stochastic


def given_variables(spec: Spec, data: Mapping[str, Array]) -> dict[str, Variable]:
    """The data as variables, with axes of length one added or dropped to suit their indices."""
    ranks = {declared.name: len(declared.sizes) for declared in spec.declarations if declared.sizes}
    for statement in spec.statements:
        target = () if isinstance(statement, Factor) else (statement.target,)
        for expr in walk(*target, *statement.inputs, *(loop.over for loop in statement.loops)):
            if isinstance(expr, Ref) and expr.indices:
                ranks.setdefault(expr.name, len(expr.indices))
    variables = {}
    for name, values in data.items():
        shape, rank = np.shape(values), ranks.get(name)
        if np.size(values) == 1:
            shape = (1,) * (rank or 0)
        elif rank != len(shape) and rank == len(squeezed(shape)):
            shape = squeezed(shape)
        variables[name] = Variable(name, shape, np.asarray(values))
    return variables


def declared_shape(declaration: Declaration, variables: Mapping[str, Variable]) -> tuple[int, ...]:
    scope = Scope.outside_loops(variables, declaration.place)
    shape = tuple(max(0, int(scope.whole_number(size)[0])) for size in declaration.sizes)
    if (given := variables.get(declaration.name)) is None:
        scope.check_size(np.prod(shape, dtype=float), MAX_ROWS)
    elif squeezed(given.shape) != squeezed(shape):
        raise faults.declared_otherwise(declaration, shape, given.shape)
    return shape


def defined_shape(definitions: Sequence[tuple[Definition, Scope]]) -> tuple[int, ...]:
    """The smallest shape that holds every cell which the statements define."""
    first, first_scope = definitions[0]
    running = [(statement, scope) for statement, scope in definitions if len(scope)]
    extents = np.zeros(len(first.target.indices), np.intp)
    for statement, scope in running:
        indices = statement.target.indices
        if not indices:
            return _shape_of_right_side(statement, scope)
        if len(indices) != len(extents):
            raise faults.indexed_two_ways(first, statement)
        extents = np.maximum(extents, [_last_position(index, scope) for index in indices])
    for statement, scope in running:
        indices = statement.target.indices
        if any(index == Span() and not extents[axis] for axis, index in enumerate(indices)):
            sliced = [axis for axis, index in enumerate(indices) if isinstance(index, Span)]
            shape = _shape_of_right_side(statement, scope) + (1,) * len(sliced)
            extents[sliced] = np.maximum(extents[sliced], shape[: len(sliced)])
    first_scope.check_size(np.prod(extents, dtype=float), MAX_ROWS)
    return tuple(map(int, extents))


def _last_position(index: Expr, scope: Scope) -> int:
    if index == Span():
        return 0
    if (plain := scope.plain_index(index)) is not None:
        return int(plain.max(initial=1))
    groups = scope.in_groups(lambda rows: rows.whole(index, rows.term(index)))
    return max(int(positions.max(initial=1)) for _, positions in groups)


def _shape_of_right_side(statement: Definition, scope: Scope) -> tuple[int, ...]:
    if isinstance(statement, Stochastic):
        row = DISTRIBUTIONS[statement.law.name]
        if not (row.rank or row.observable):
            return ()
    shape = right_side(statement, scope.take(np.zeros(1, np.intp))).shape
    return shape if squeezed(shape) else ()
