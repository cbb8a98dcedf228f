"""Drop the zeros from a sparse design, such as a spline basis or dummy columns, for JAGS.

    inprod(B[i, ], w)     becomes     inprod(nonzero[i, ], w[column[i, ]])

To update a coefficient, JAGS evaluates every row that names it, even with a weight of zero.
"""

from functools import partial

import numpy as np

from bayesrun.compiler.analysis.algebra import expand
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.terms import Read
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.table import Table, replaced
from bayesrun.language.spec.expressions import Call, Expr, Ref, Span, call, ref, walk

_FEWEST_COLUMNS = 8


def drop_zero_weights(bound: BoundModel, context: Context) -> Rewrite | None:
    draft = Draft(bound)
    for statement in bound.spec.statements:
        blocks = bound.blocks_of(statement)
        if len(blocks) != 1 or len(statement.loops) != 1:
            continue
        calls = (expr for expr in walk(*statement.inputs) if isinstance(expr, Call))
        products: list[Expr] = [c for c in calls if c.function in ("inprod", "%*%", "sum")]
        if new := {old: own for old in products if (own := _sparse(draft, blocks[0], old))}:
            draft.swap(statement, statement.map(partial(replaced, new=new)))
    return Rewrite(draft.bind(), "") if draft.changed else None


def _sparse(draft: Draft, block: Block, product: Expr) -> Expr | None:
    """The product over the columns that each row needs, if that is at most half of them."""
    table = Table.of(block, product)
    if table.scope.term(table.exprs[0]).shape:
        return None
    term, *others = expand(table, table.exprs[0])
    read = table.scope.term(term.unknown) if term.is_inner_product and not others else None
    if not isinstance(read, Read) or read.picks or len(draft.bound.variables[read.name].shape) != 1:
        return None
    ((counter, rows),) = block.scope.counters.items()
    weights, rows = term.weights, rows.astype(np.intp) - 1
    width = (weights != 0).sum(1).max()
    is_dense = weights.shape[1] < max(_FEWEST_COLUMNS, 2 * width)
    if is_dense or not width or rows.min() < 0 or rows.max() > 2 * len(rows):
        return None
    kept = np.argsort(weights == 0, axis=1, kind="stable")[:, :width]
    own, cells = (np.take_along_axis(each, kept, 1) for each in (weights, read.cells))
    # A row that needs fewer is padded with its first column, so that it names no other.
    columns = {"nonzero": own, "column": np.where(own == 0, cells[:, :1], cells) + 1}
    reads = []
    for hint, values in columns.items():
        (padded := np.ones((rows.max() + 1, width)))[rows] = values
        reads.append(ref(draft.add_data(f"{read.name}_{hint}", padded), Ref(counter), Span()))
    return call("inprod", reads[0], ref(read.name, reads[1]))
