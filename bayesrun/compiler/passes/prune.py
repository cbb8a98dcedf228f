"""Dead-code elimination and constant folding: a model cut down to what its density needs.

    x2[i] <- x[i]^2                     x2 is data
    y[i] ~ dnorm(b * x2[i], 1)    ->    only the rows in which y is given
    odds <- exp(b)                      left out

What is left out is drawn or computed after sampling.
"""

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.draft import Draft
from bayesrun.language.spec.statements import Deterministic, Factor, Statement

_HINTS = {Role.OBSERVED: "observed", Role.FREE: "unknown", Role.DERIVED: "needed"}


def prune(bound: BoundModel) -> BoundModel:
    """Constants become data, forward nodes go, and a `~` is all observed or all free.

    A deterministic statement stays whole if only a few of its rows are constant or unneeded.
    """
    draft, changed = Draft(bound), bool(bound.spec.declarations)
    for declaration in bound.spec.declarations:
        if declaration.sizes and declaration.name in bound.variables:
            draft.keep_shape(declaration.name)
    whole = {id(statement) for statement in _worth_keeping_whole(bound)}
    for statement in bound.spec.statements:
        blocks = bound.blocks_of(statement)
        roles = {block.role if block.needed else None for block in blocks}
        if id(statement) not in whole and (len(roles) != 1 or None in roles):
            _cut(draft, statement)
            changed = True
    return draft.bind() if changed else bound


def _cut(draft: Draft, statement: Statement) -> None:
    if isinstance(statement, Factor):  # one with no rows
        draft.swap(statement)
        return
    name = statement.target.name
    draft.keep_shape(name)
    rows: dict[Role, list[Scope]] = {}
    for block in draft.bound.blocks_of(statement):
        if block.partial and block.role != Role.OBSERVED:
            continue  # its rows are listed with their given cells
        if block.needed:
            rows.setdefault(block.role, []).append(block.scope)
        elif block.role == Role.CONSTANT:
            draft.keep_constants(block)
    parts = (draft.restricted(statement, rows[role], f"{name}_{_HINTS[role]}") for role in rows)
    draft.swap(statement, *parts)


def _worth_keeping_whole(bound: BoundModel) -> list[Statement]:
    """Partly needed deterministic statements whose other rows read nothing that is cut."""

    def share_needed(statement: Statement) -> float:
        blocks = bound.blocks_of(statement)
        return sum(len(b) for b in blocks if b.needed) / max(1, sum(map(len, blocks)))

    kept: list[Statement] = [
        statement
        for statement in bound.spec.statements
        if isinstance(statement, Deterministic) and 0.5 <= share_needed(statement) < 1
    ]
    while kept:
        cut = {name: variable.has(Role.FORWARD) for name, variable in bound.variables.items()}
        for block in bound.blocks_with(Role.DERIVED):
            if not block.needed and not any(block.statement is statement for statement in kept):
                cut[block.name][block.cells] = True
        safe = [
            statement
            for statement in kept
            if not any(cut[n][at].any() for b in bound.blocks_of(statement) for n, at in b.reads)
        ]
        if len(safe) == len(kept):
            break
        kept = safe
    return kept
