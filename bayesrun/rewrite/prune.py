"""Cut a model down to what the posterior density needs."""

from bayesrun.analysis.bound import Bound
from bayesrun.analysis.scope import Scope
from bayesrun.analysis.variables import Role
from bayesrun.rewrite.draft import Draft
from bayesrun.spec.statements import Factor

_HINTS = {Role.OBSERVED: "observed", Role.FREE: "unknown", Role.DERIVED: "needed"}


def prune(bound: Bound) -> Bound:
    """Constants become data, forward nodes go, and all rows of a statement have one role."""
    draft, changed = Draft(bound), bool(bound.spec.declarations)
    for declaration in bound.spec.declarations:
        if declaration.sizes and declaration.name in bound.variables:
            draft.keep_shape(declaration.name)
    for statement in bound.spec.statements:
        blocks = bound.blocks_of(statement)
        rows: dict[Role, list[Scope]] = {}
        for block in blocks:
            if block.needed:
                rows.setdefault(block.role, []).append(block.scope)
        if len(rows) == 1 and all(block.needed for block in blocks):
            continue
        changed = True
        if isinstance(statement, Factor):  # one with no rows
            draft.swap(statement)
            continue
        name = statement.target.name
        draft.keep_shape(name)
        parts = (draft.restricted(statement, rows[r], f"{name}_{_HINTS[r]}") for r in rows)
        draft.swap(statement, *parts)
    return draft.bind() if changed else bound
