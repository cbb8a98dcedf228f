"""The error messages for a model whose structure does not fit its data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.describe import Row
from bayesrun.compiler.analysis.terms import Term, direct_reads
from bayesrun.compiler.analysis.variables import Variable, shape_words
from bayesrun.errors import BayesrunError, DataError, ModelError, Place, did_you_mean
from bayesrun.language.limits import first_faults
from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, Span, walk
from bayesrun.language.spec.statements import Declaration, Definition, Statement
from bayesrun.language.spec.text import expression_text

if TYPE_CHECKING:
    from bayesrun.compiler.analysis.scope import Scope

type Shape = tuple[int, ...]


class BadValue(DataError):
    """A value in the data is impossible, in a model whose structure is sound."""


class Cycle(ModelError):
    """Nodes depend on themselves. Every row of each of the `statements` is on such a cycle."""

    statements: Sequence[Statement] = ()


def together(faults: Sequence[BayesrunError]) -> BayesrunError:
    """Several faults as one error, of the most specific kind that they share."""
    if len(faults) == 1:
        return faults[0]
    kinds = (kind for kind in (ModelError, BadValue) if all(isinstance(f, kind) for f in faults))
    kind: type[BayesrunError] = next(kinds, DataError)
    return kind(first_faults(map(str, faults)))


def others(count: int) -> str:
    return f" ({count - 1:,} more like it)" if count > 1 else ""


def _first_row(mask: Array) -> int:
    return int(np.argwhere(mask)[0][0])


def too_large(place: Place, size: float, limit: int) -> ModelError:
    problem = f"This statement unrolls to {size:,.0f} elements, and the limit is {limit:,}."
    return ModelError(place.explain(problem, "Check the loop's bounds, the indices and the sizes."))


def unknown_name(place: Place, name: str, known: Iterable[str]) -> DataError:
    problem = f"{name} is neither defined in the model nor given in the data."
    cure = did_you_mean(name, known) or f"Add {name} to the data, or define it with ~ or <-."
    return DataError(place.explain(problem, cure))


def undefined(scope: Scope, variable: Variable, cells: Array) -> BayesrunError:
    element = variable.element(cells[0])
    if variable.given:
        problem = (
            f"{element} is missing{others(len(cells))}, and has no distribution to draw it from."
        )
        cure = f"Fill it in, leave that row out, or model {variable.name} with a ~ statement."
        return DataError(scope.place.explain(problem, cure))
    problem = f"{element} is used here, but no statement defines it{others(len(cells))}."
    cure = f"Define it with ~ or <-, or check the range of the loop that defines {variable.name}."
    return ModelError(scope.place.explain(problem, cure))


def not_fixed(scope: Scope, expr: Expr, term: Term) -> BayesrunError:
    modelled = None
    for read in direct_reads(term):
        variable = scope.variables[read.name]
        unknown = np.unique(read.candidates[~variable.known[read.candidates]])
        if len(unknown) and not variable.role[unknown[0]]:
            return undefined(scope, variable, unknown)
        if len(unknown):
            modelled = variable.element(unknown[0])
    problem = f"{expression_text(expr)} must be known from the data, but it depends on {modelled}."
    cure = (
        "Loop bounds, slices and indices on the left cannot be random. Use a fixed range, and "
        "switch terms off with step() or equals()."
    )
    return ModelError(scope.place.explain(problem, cure))


def not_whole(scope: Scope, expr: Expr, values: Array, wrong: Array) -> DataError:
    found = Row(scope, _first_row(wrong)).has(expr, values[wrong][0])
    problem = f"{found}, but an index or a size is a whole number."
    return DataError(scope.place.explain(problem, "Correct the value, or use round() or trunc()."))


def out_of_range(scope: Scope, ref: Ref, axis: int, at: Array, variable: Variable) -> DataError:
    index, extent = ref.indices[axis], variable.shape[axis]
    if not at.size:
        problem = f"{Row(scope, 0).text(ref)} is an empty slice."
        return DataError(scope.place.explain(problem, "Treat that case in a statement of its own."))
    wrong = (at < 1) | (at > extent)
    from_ids = not isinstance(index, Span) and any(
        isinstance(part, Ref) and part.indices for part in walk(index)
    )
    position = at[wrong][0] if from_ids else at.min() if at.min() < 1 else at.max()
    row = Row(scope, _first_row(at == position))
    if from_ids:
        cause = f"{row.text(index)} is {position}{others(int(wrong.sum()))}"
    else:
        cause = f"{expression_text(ref)} reaches index {position}"
    if position < 1:
        problem = f"{cause}, but indices of {ref.name} count from 1."
        cure = "If the ids count from 0, add 1 to them." if from_ids else "Start the loop later."
        cure = (
            "Check the index. A negative one drops nothing." if isinstance(index, Number) else cure
        )
    else:
        problem = f"{cause}, but {ref.name} is {shape_words(variable.shape)}."
        source = "the data for" if variable.given else "the loop that defines"
        cure = f"Check {'the ids' if from_ids else 'the bounds'} against {source} {ref.name}."
    return DataError(scope.place.explain(problem, cure))


def wrong_index_count(scope: Scope, ref: Ref, variable: Variable) -> BayesrunError:
    count, rank = len(ref.indices), len(variable.shape)
    problem = (
        f"{expression_text(ref)} has {count} {'index' if count == 1 else 'indices'}, "
        f"but {ref.name} is {shape_words(variable.shape)}."
    )
    cure = f"Give it {rank or 'none'}" + (", or reshape the data." if variable.given else ".")
    return (DataError if variable.given else ModelError)(scope.place.explain(problem, cure))


def indexed_two_ways(first: Definition, second: Definition) -> ModelError:
    problem = (
        f"{expression_text(second.target)} is defined here, but line {first.place.line} "
        f"defines {expression_text(first.target)}."
    )
    return ModelError(second.place.explain(problem, "Use the same number of indices in both."))


def no_such_axis(scope: Scope, call: Call, shape: Shape) -> DataError:
    problem = f"{expression_text(call)} does not exist: it measures {shape_words(shape)}."
    return DataError(scope.place.explain(problem, "Check the shape of the data."))


def wrong_rank(scope: Scope, expr: Expr, shape: Shape, rank: int, user: str) -> DataError:
    wanted = ("a single number", "a vector", "a matrix")[rank]
    text = expression_text(expr)
    problem = f"{text} is {shape_words(shape)}, but {user or 'this place'} needs {wanted}."
    return DataError(scope.place.explain(problem, "Pick the part that you mean with an index."))


def shapes_differ(
    scope: Scope, user: str, args: Sequence[Expr], shapes: Sequence[Shape]
) -> DataError:
    listed = (
        f"{expression_text(a)} is {shape_words(s)}" for a, s in zip(args, shapes, strict=True)
    )
    problem = f"The arguments of {user} do not fit together: {'; '.join(listed)}."
    return DataError(scope.place.explain(problem, "Check their indices and the data's sizes."))


def target_mismatch(scope: Scope, target: Expr, has: Shape, gets: Shape, giver: str) -> DataError:
    text = expression_text(target)
    problem = f"{text} is {shape_words(has)}, but {giver} gives {shape_words(gets)}."
    cure = "Check the indices on both sides."
    if not gets and isinstance(target, Ref):
        name = target.name
        cure = f"Write a loop over its elements: for (i in 1:length({name})) {{ {name}[i] ... }}"
    return DataError(scope.place.explain(problem, cure))


def declared_otherwise(declaration: Declaration, declared: Shape, given: Shape) -> DataError:
    problem = (
        f"{declaration.name} is declared as {shape_words(declared)}, "
        f"but the data give {shape_words(given)}."
    )
    return DataError(declaration.place.explain(problem, "Correct the declaration or the data."))


NO_CYCLES = "A node cannot depend on itself. A model is not a program: <- does not update a value."


def circular(place: Place, name: str, other: str) -> ModelError:
    problem = f"{name} cannot be worked out without {other}, which in turn depends on it."
    return ModelError(place.explain(problem, NO_CYCLES))
