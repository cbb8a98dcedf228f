"""Writing derived nodes where they are used, so that Stan sees links, scales and linear models."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.codegen.stan.powers import as_power
from bayesrun.compiler.codegen.stan.site import Site
from bayesrun.compiler.codegen.text import expressions_of
from bayesrun.compiler.passes.table import replaced
from bayesrun.language.spec.expressions import (
    Call,
    Expr,
    LogDensity,
    Number,
    Ref,
    map_children,
    names_in,
    substitute,
    walk,
)
from bayesrun.language.spec.name_graph import NameGraph
from bayesrun.language.spec.statements import Deterministic, names_read

_LARGEST = 300  # parts of an expression that is still moved


def inlined(derived: Sequence[Site], terms: Sequence[Site]) -> tuple[list[Site], list[Site]]:
    """The derived statements that the terms still need, and the terms."""
    sites = dict(enumerate([*derived, *terms]))
    reads = {n: set(names_read(site.statement)) for n, site in sites.items()}
    for position in range(len(derived)):
        source = sites[position]
        users = [n for n in sites if source.subject in reads[n]]
        if position in users:
            continue
        if (changed := _moved(source, [sites[n] for n in users])) is not None:
            del sites[position]
        else:
            changed = [_seen_through(source, sites[n]) for n in users]
        for n, site in zip(users, changed, strict=True):
            sites[n], reads[n] = site, set(names_read(site.statement))
    kept = [site for n, site in sites.items() if n < len(derived)]
    terms = [site for n, site in sites.items() if n >= len(derived)]
    return needed_for((name for term in terms for name in names_read(term.statement)), kept), terms


def needed_for(names: Iterable[str], derived: Sequence[Site]) -> list[Site]:
    """The statements that the variables are computed by."""
    needed = NameGraph([site.statement for site in derived]).upstream(names)
    return [site for site in derived if site.subject in needed]


def _moved(source: Site, users: Sequence[Site]) -> list[Site] | None:
    """The users with the source's rows written into them, if none is then computed twice."""
    statement = _definition(source)
    if not statement.loops or source.rank(statement.target) or source.rank(statement.value):
        return None
    if sum(1 for _ in walk(statement.value)) > _LARGEST:
        return None
    own, changed = _own_cells(source), []
    taken = np.zeros(len(own), int)
    for user in users:
        values: dict[Expr, Expr] = {}
        for use in _uses(source.subject, user):
            cells = np.concatenate(user.candidates(use), axis=None)
            if own[cells].any():
                if not own[cells].all() or not (value := _value_at(source, user, use)):
                    return None
                values[use] = value
                taken += np.bincount(cells, minlength=len(own))
        changed.append(user.with_statement(user.statement.map(partial(replaced, new=values))))
    return changed if taken.max() <= 1 else None


def _seen_through(source: Site, user: Site) -> Site:
    """The user with a precision or a link written in, where it is a law's argument and cheap."""
    value = _definition(source).value
    match as_power(value), value:
        case ((Ref(), _), _) | (_, Call("exp" | "ilogit" | "inverse", (Ref(),))):
            own = _own_cells(source)
        case _:
            return user

    def argument(arg: Expr) -> Expr:
        if not isinstance(arg, Ref) or arg.name != source.subject:
            return arg
        if not all(own[cells].all() for cells in user.candidates(arg)):
            return arg
        if not source.counters and _is_whole(source, _definition(source).target):
            return value if _is_whole(user, arg) else arg
        scalar = not source.rank(_definition(source).target) and not source.rank(value)
        is_scale = scalar and as_power(value) is not None
        return (_value_at(source, user, arg) if is_scale else None) or arg

    def change(expr: Expr) -> Expr:
        if isinstance(expr, LogDensity):
            return replace(expr, law=replace(expr.law, args=tuple(map(argument, expr.law.args))))
        return map_children(expr, change)

    return user.with_statement(user.statement.map(change))


def _definition(site: Site) -> Deterministic:
    assert isinstance(site.statement, Deterministic)
    return site.statement


def _own_cells(source: Site) -> Array:
    own = np.zeros(source.symbols.variables[source.subject].size, bool)
    own[np.concatenate(source.cells(_definition(source).target), axis=None)] = True
    return own


def _is_whole(site: Site, ref: Ref) -> bool:
    if site.counters_in(ref) or not all(map(site.is_settled, ref.indices)):
        return False
    every = np.arange(site.symbols.variables[ref.name].size)
    return np.array_equal(site.within(0).cells(ref)[0].ravel(), every)


def _uses(name: str, user: Site) -> list[Ref]:
    """Every mention of the variable, but for a statement's own target."""
    target = getattr(user.statement, "target", None)
    mentions = (e for e in expressions_of(user.statement) if isinstance(e, Ref) and e.name == name)
    return [mention for mention in mentions if mention is not target]


def _value_at(source: Site, user: Site, use: Ref) -> Expr | None:
    """The source's right-hand side in terms of the use's indices."""
    target, value = _definition(source).target, _definition(source).value
    if user.rank(use) or len(use.indices) != len(target.indices):
        return None
    if not all(map(user.is_settled, use.indices)):
        return None
    holes = {index: Ref(f"#{n}") for n, index in enumerate(target.indices)}
    value = replaced(value, {k: hole for k, hole in holes.items() if not isinstance(k, Number)})
    if set(source.counters) & set(names_in(value)):
        return None
    return substitute(value, {f"#{n}": index for n, index in enumerate(use.indices)})
