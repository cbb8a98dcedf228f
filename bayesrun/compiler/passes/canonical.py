"""Canonicalize links and short linear sums, as Stan has fast and stable forms for those.

    p[i] <- 1 / (1 + exp(-eta[i]))          becomes     p[i] <- ilogit(eta[i])
    y[i] ~ dbern(ilogit(sum(part[i, ])))    becomes     y[i] ~ dbern(ilogit(b[1] * x[i] + ...))

Each statement is tidied as it stands. An observed one is replaced by its rows, with their derived
nodes written in, if that shows more to tidy.
"""

from bayesrun.compiler.analysis.algebra import ONE, added, expand
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.likelihood import FEWEST_ROWS, as_statements, inlined_rows
from bayesrun.compiler.passes.table import Table
from bayesrun.language.spec.expressions import Call, Expr, Ref, call, map_children, walk


def canonicalize(bound: BoundModel, context: Context) -> Rewrite | None:
    inputs = (expr for statement in bound.spec.statements for expr in statement.inputs)
    functions = {expr.function for expr in walk(*inputs) if isinstance(expr, Call)}
    if "sum" not in functions and not {"/", "exp"} <= functions:
        return None
    draft = Draft(bound)
    draft.statements = [statement.map(_with_links) for statement in draft.statements]
    model = draft.bind() if draft.changed else bound
    draft = Draft(model)
    for block in model.blocks_with(Role.OBSERVED):
        if len(block) < FEWEST_ROWS or len(model.blocks_of(block.statement)) > 1:
            continue
        if any(term.shape for term in block.terms):
            continue  # a total that normalises a vector would be written into each element
        tables = inlined_rows(model, block)
        tidied = [_tidied(table) for table in tables]
        if any(new.exprs != old.exprs for new, old in zip(tidied, tables, strict=True)):
            rows = [table.settled() for table in tidied]
            new = as_statements(draft, block.statement, rows, block.name or "term")
            draft.swap(block.statement, *new)
    model = draft.bind() if draft.changed else model
    return None if model is bound else Rewrite(model, "")


def _tidied(table: Table) -> Table:
    def written_out(expr: Expr) -> Expr:
        match expr := map_children(expr, written_out):
            case Call("sum", (Call("c", terms),) | terms):
                if all(_is_linear(table, term) for term in terms):
                    return added(terms)
        return expr

    return table.with_exprs(_with_links(written_out(table.exprs[0])))


def _is_linear(table: Table, term: Expr) -> bool:
    """Other terms are better left in their derived nodes, which several statements may share."""
    if table.scope.term(term).shape:
        return False
    return all(isinstance(f, Ref) for each in expand(table, term) for f in each.factors)


def _with_links(expr: Expr) -> Expr:
    match expr := map_children(expr, _with_links):
        case Call("/", (top, Call("+", terms))) if ONE in terms:
            match odds := terms[terms[0] == ONE]:
                case Call("exp", (predictor,)) if top == odds:
                    return call("ilogit", predictor)
                case Call("exp", (Call("neg", (predictor,)),)) if top == ONE:
                    return call("ilogit", predictor)
                case Call("exp", (predictor,)) if top == ONE:
                    return call("ilogit", -predictor)
    return expr
