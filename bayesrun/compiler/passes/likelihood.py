"""The rows of a likelihood as tables, for the passes that look at its form or cut it down.

`inlined_rows` writes each row's own derived nodes into it, so that spelling does not matter.
`reduce_rows` hands those to a pass, and puts the fewer rows that it returns in the model.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import constant
from bayesrun.compiler.passes.inline import Inliner, inlinable_cells
from bayesrun.compiler.passes.table import Table, log_density_of
from bayesrun.language.spec.expressions import Expr, Law, LogDensity, Ref, Span
from bayesrun.language.spec.statements import Factor, Statement, Stochastic

FEWEST_ROWS = 20  # below this, nothing is worth a program that is harder to read
_MOST_PARTS = 8
_MOST_STEPS = 20  # reads that are replaced: a formula of more would be slow to work on

# Fewer rows, and the log of the constant by which their density falls short of the old one.
type Reduced = tuple[list[Table], float]


_inlined: WeakKeyDictionary[Block, list[Table]] = WeakKeyDictionary()  # several passes ask


def inlined_rows(bound: BoundModel, block: Block) -> list[Table]:
    """Each row's log density, in a table for each formula. No tables if there are many formulas.

    Only derived variables with about as many cells as there are rows are written in.
    """
    if block not in _inlined:
        masks = inlinable_cells(bound).items()
        inliner = Inliner(bound, {n: m for n, m in masks if 2 * m.sum() >= max(len(block), 3)})
        whole = Table.of(block, log_density_of(block.statement))
        parts = list(islice(inliner.open(whole, _MOST_STEPS), _MOST_PARTS + 1))
        _inlined[block] = parts if len(parts) <= _MOST_PARTS else []
    return _inlined[block]


def density_of(table: Table) -> tuple[Expr, Law] | None:
    """The outcome and the law, if the rows are observations under a law that is not truncated."""
    match table.exprs[0]:
        case LogDensity(value, law) if not law.truncated and table.is_settled(value):
            return value, law
    return None


def numbers(table: Table, expr: Expr) -> Array:
    """A settled scalar in each row."""
    return table.values(expr).reshape(len(table))


def observing(table: Table, outcome: Expr, law: str, *args: Expr) -> Table:
    """Rows in which a column is observed."""
    table = table.with_exprs(*args).settled()
    return table.with_exprs(LogDensity(outcome, Law(law, table.exprs)))


def reduce_rows(
    bound: BoundModel, context: Context, reduce: Callable[[Table], Reduced | None], note: str
) -> Rewrite | None:
    """Replace each observed statement whose rows `reduce` cuts by half or more."""
    draft, done = Draft(bound), []
    for statement in bound.spec.statements:
        blocks = bound.blocks_of(statement)
        rows = sum(map(len, blocks))
        if rows < FEWEST_ROWS or len(blocks) > _MOST_PARTS or blocks[0].role != Role.OBSERVED:
            continue
        if not any(block.reads for block in blocks):
            continue
        parts = [inlined_rows(bound, block) for block in blocks]
        results = [reduce(table) for tables in parts for table in tables]
        if not all(parts) or not all(results):
            continue
        tables = [table for result in results if result for table in result[0]]
        if 0 < 2 * (left := sum(map(len, tables))) <= rows:
            shortfall = sum(result[1] for result in results if result)
            new = as_statements(draft, statement, tables, blocks[0].name or "term")
            draft.swap(statement, *new, constant(draft, context.target, statement, shortfall))
            name = "" if blocks[0].name in context.invented else blocks[0].name
            done.append(f"{rows:,} rows of {name or 'the likelihood'} to {left:,}")
    return Rewrite(draft.bind(), note.format(" and ".join(done))) if done else None


def as_statements(
    draft: Draft, old: Statement, tables: Sequence[Table], hint: str
) -> list[Statement]:
    """Tables of log densities as statements: a `~` if a column is observed, or else a factor."""
    statements: list[Statement] = []
    for table in filter(len, tables):
        loop, (term,) = table.install(draft, hint)
        match term:
            case LogDensity(Ref(_, (_,) | (_, Span())) as outcome, law):
                statements.append(Stochastic(outcome, law, loops=(loop,), place=old.place))
            case _:
                statements.append(Factor(term, loops=(loop,), place=old.place))
    return statements
