"""Whether BUGS text is WinBUGS's, which only the data can show, and three of its idioms.

    z[i] <- log(y[i])                  data { z[i] <- log(y[i]) }
    z[i] ~ dnorm(m, p)          ->     z[i] ~ dnorm(m, p)

    t[i] ~ dexp(r) C(c[i], )    ->     t[i] ~ dexp(r)
                                       t.above[i] ~ dinterval(t[i], c[i])

    a ~ dunif(0, b)             ->     a ~ dflat() T(0, b)
    b ~ dunif(a, 1)                    b ~ dflat() T(a, 1)

`t.above` is added to the data: 1 where `t` is missing, and missing where `t` is given.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import unroll
from bayesrun.compiler.analysis.bound import BoundModel, bind
from bayesrun.compiler.analysis.faults import BadValue, Cycle
from bayesrun.compiler.analysis.scope import Unshaped
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.data_block import bind_with_data_block
from bayesrun.errors import BayesrunError
from bayesrun.inputs.dataset import Dataset
from bayesrun.language import vocabulary
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Expr, Law, names_in
from bayesrun.language.spec.name_graph import NameGraph, values_read
from bayesrun.language.spec.statements import Deterministic, Spec, Statement, Stochastic

type Arrays = Mapping[str, Array]
type BoundText = tuple[Spec, Dataset, BoundModel]

_MARGIN = 1e-6  # a count on its bound is inside, where dinterval would put it below


def read_with_data(spec: Spec, dataset: Dataset, seed: int) -> BoundText:
    """The spec with JAGS's meanings throughout, the data that it needs, and the two bound together.

    Valid JAGS keeps JAGS's meaning. Text that cannot be JAGS with these data is read as WinBUGS.
    """
    if spec.dialect.name == "WinBUGS":
        return _read_as_winbugs(spec, dataset, seed)
    if spec.form or spec.dialect.name == "NIMBLE":
        return _with_censoring(spec, dataset, seed)
    if reason := next(_intervals_beyond_jags(spec, dataset.values), ""):
        return _read_as_winbugs(_as_winbugs(spec, reason), dataset, seed)
    statements = tuple(map(_truncated, spec.statements))
    as_jags = replace(spec, statements=statements, dialect=replace(spec.dialect, as_winbugs=None))
    try:
        return _with_censoring(as_jags, dataset, seed)
    except BadValue:
        raise
    except BayesrunError as fault:
        jags_fault = fault
    other = _as_winbugs(spec, " ".join(str(jags_fault).partition("\n")[0].split()))
    try:
        other = _with_computed_data(other, dataset.values)
        if other.statements != spec.statements or isinstance(jags_fault, Cycle):
            return _read_as_winbugs(other, dataset, seed)
    except BayesrunError as fault:
        if spec.dialect.as_winbugs and str(fault) != str(jags_fault):
            raise type(fault)(f"{fault}\n\n{' '.join(other.dialect.notes)}") from None
        raise
    raise jags_fault


def _read_as_winbugs(spec: Spec, dataset: Dataset, seed: int) -> BoundText:
    spec = _with_computed_data(spec, dataset.values)
    try:
        return _with_censoring(spec, dataset, seed)
    except Cycle as cycle:
        if not (uniforms := _mutual_uniforms(spec, dataset.values, cycle.statements)):
            raise
    statements = tuple(
        replace(s, law=Law("dflat", (), *s.law.args))
        if s in uniforms and isinstance(s, Stochastic)
        else s
        for s in spec.statements
    )
    note = f"The limits of {uniforms[0].target.name} name each other: it is uniform where all hold."
    return _read_as_winbugs(_noted(replace(spec, statements=statements), note), dataset, seed)


def _mutual_uniforms(spec: Spec, data: Arrays, cycle: Sequence[Statement]) -> list[Stochastic]:
    """The random nodes of a cycle, if all are `dunif`, with limits that depend on no others."""
    drawn = [statement for statement in cycle if isinstance(statement, Stochastic)]
    limits = names_in(*(arg for statement in drawn for arg in statement.law.args))
    random = NameGraph(_formulas(spec), sizes=False).upstream(limits) & _unknowns(spec, data)
    are_uniform = all(s.law.name == "dunif" and not s.law.truncated for s in drawn)
    return drawn if are_uniform and random == {s.target.name for s in drawn} else []


def _noted(spec: Spec, *notes: str) -> Spec:
    return replace(spec, dialect=replace(spec.dialect, notes=spec.dialect.notes + notes))


def _as_winbugs(spec: Spec, reason: str) -> Spec:
    other = spec.dialect.as_winbugs or spec
    notes = (f"The model was read as WinBUGS, since it cannot be JAGS ({reason.rstrip('.')}).",)
    return replace(
        other, dialect=replace(other.dialect, name="WinBUGS", notes=notes + other.dialect.notes)
    )


def _truncated(statement: Statement) -> Statement:
    return replace(statement, censored=False) if isinstance(statement, Stochastic) else statement


def _unknowns(spec: Spec, data: Arrays) -> set[str]:
    """The variables with a `~` that neither the data nor the data block give in full."""
    given = {name for name, values in data.items() if not np.isnan(values).any()}
    given |= {statement.target.name for statement in spec.data_block}
    return {s.target.name for s in spec.statements if isinstance(s, Stochastic)} - given


def _formulas(spec: Spec) -> list[Deterministic]:
    return [statement for statement in spec.statements if isinstance(statement, Deterministic)]


def _random_names(spec: Spec, data: Arrays) -> set[str]:
    """The unknowns, and all that are computed from them."""
    return NameGraph(_formulas(spec), sizes=False).downstream(_unknowns(spec, data))


def _read_among(names: Collection[str], *exprs: Expr) -> list[str]:
    return [ref.name for ref in values_read(*exprs) if ref.name in names]


def _can_be_truncated(law: Law) -> bool:
    try:
        return bool(vocabulary.truncated(law, law.lower, law.upper))
    except vocabulary.Misuse:
        return False


def _intervals_beyond_jags(spec: Spec, data: Arrays) -> Iterator[str]:
    """Reasons why an `I(,)` is not JAGS's, which needs fixed parameters and means `T(,)`."""
    censored = [s for s in spec.statements if isinstance(s, Stochastic) and s.censored]
    random = _random_names(spec, data) if censored else set()
    for statement in censored:
        if parents := _read_among(random, *statement.law.args):
            yield f"{statement.place} has I(,), and its parameter {parents[0]} is random"
        elif not _can_be_truncated(statement.law):
            yield f"{statement.place} has I(,) after {statement.law.name}"


def _with_computed_data(spec: Spec, data: Arrays) -> Spec:
    """Move to the data block each variable that `<-` computes from data and a `~` observes."""
    formulas, unknown = _formulas(spec), _unknowns(spec, data)
    graph = NameGraph(formulas)
    for name in [name for name in graph.parents if name in unknown and name not in data]:
        drawn = [s for s in spec.statements if isinstance(s, Stochastic) and s.target.name == name]
        ranges = (loop.over for statement in drawn for loop in statement.loops)
        needed = graph.upstream(names_in(*(statement.target for statement in drawn), *ranges))
        moved = tuple(formula for formula in formulas if formula.target.name in needed)
        parameters = graph.upstream(names_in(*(part for s in drawn for part in s.inputs)))
        # If it says nothing about the other unknowns, it is a prior that was also set, by a slip.
        is_slip = len(unknown) > 1 and not parameters & unknown
        if needed & unknown != {name} or is_slip:
            continue
        made = bind(Spec((*spec.data_block, *moved)), data, allow_undefined=True)
        if any(_is_computed(statement, made) for statement in drawn):
            kept = tuple(s for s in spec.statements if not any(s is each for each in moved))
            note = f"{name} is computed from the data, and then observed."
            spec = replace(spec, statements=kept, data_block=spec.data_block + moved)
            return _with_computed_data(_noted(spec, note), data)
    return spec


def _is_computed(statement: Stochastic, made: BoundModel) -> bool:
    """Whether all the cells of the statement are among those that were made."""
    try:
        scope = unroll(statement, made.variables)
        reads = scope.in_groups(lambda rows: rows.locate(statement.target))
        known = made.variables[statement.target.name].known
        return bool(len(scope)) and all(known[read.cells].all() for _, read in reads)
    except (BayesrunError, Unshaped):
        return False


def _with_censoring(spec: Spec, dataset: Dataset, seed: int) -> BoundText:
    """Binds the spec, with bounds that do not renormalise written as `dinterval` statements.

    A value that the data give ignores its bounds.
    """
    if not any(map(_is_unnormalised, spec.statements)):
        return spec, dataset, bind_with_data_block(spec, dataset.values, seed)
    data, random = dict(dataset.values), _random_names(spec, dataset.values)
    bounded = {s.target.name for s in spec.definitions if _is_unnormalised(s)}
    ordered = NameGraph(_formulas(spec), sizes=False).downstream(bounded)
    given = {*data, *(statement.target.name for statement in spec.data_block)}
    statements: list[Statement] = []
    limits: list[tuple[Stochastic, str, Expr]] = []
    censored = []
    for statement in spec.statements:
        if isinstance(statement, Stochastic) and _is_unnormalised(statement):
            kept, moved = _split_bounds(statement, given, random)
            censored += [statement.target.name] if moved and statement.censored else []
            limits += [(kept, side, end) for side, end in moved.items()]
            statement = kept
        statements.append(statement)
    bound = bind_with_data_block(replace(spec, statements=tuple(statements)), data, seed)
    internal = list(spec.dialect.internal)
    for statement, side, end in limits:
        hidden = [b.cells for b in bound.blocks_of(statement) if b.role != Role.OBSERVED]
        if not hidden:
            continue
        target, name = statement.target, f"{statement.target.name}.{side}"
        while name in bound.variables:
            name += "."
        args, outcome = _comparison(statement, side, end, bool(_read_among(ordered, end)))
        record = data.setdefault(name, np.full(bound.variables[target.name].shape, np.nan))
        record.flat[np.concatenate(hidden, axis=None)] = outcome
        law = Law("dinterval", args)
        statements.append(replace(statement, target=replace(target, name=name), law=law))
        internal += [name] if name not in internal else []
    notes = tuple(
        f"The bounds on {name} censor it: they hold where it is not given, and do not renormalise."
        for name in dict.fromkeys(censored)
    )
    dialect = replace(spec.dialect, internal=tuple(internal))
    spec = _noted(replace(spec, statements=tuple(statements), dialect=dialect), *notes)
    bound = bind_with_data_block(spec, data, seed) if limits else bound
    return spec, replace(dataset, values=data), bound


def _split_bounds(
    statement: Stochastic, given: set[str], random: set[str]
) -> tuple[Stochastic, dict[str, Expr]]:
    """The statement with the bounds that can truncate it, and its others by their side.

    A prior with fixed parameters and bounds is the same truncated, and then samples better.
    """
    law = statement.law
    is_fixed = statement.target.name not in given and not _read_among(random, *law.args)
    may_keep = is_fixed and _can_be_truncated(law)
    ends = {"above": law.lower, "below": law.upper}
    moved = {
        s: end for s, end in ends.items() if end and (not may_keep or _read_among(random, end))
    }
    lower, upper = (None if side in moved else end for side, end in ends.items())
    return replace(statement, law=Law(law.name, law.args, lower, upper), censored=False), moved


def _is_unnormalised(statement: Statement) -> bool:
    """Whether it has bounds that leave its density as it is: `I(,)`, `C(,)`, or any on `dflat`."""
    if not isinstance(statement, Stochastic):
        return False
    return statement.censored or (statement.law.name == "dflat" and statement.law.truncated)


def _comparison(
    statement: Stochastic, side: str, end: Expr, ordering: bool
) -> tuple[tuple[Expr, Expr], int]:
    """The arguments and the value of the `dinterval` that puts the target on that side.

    Nodes that bound each other always have the higher one first, so that Stan's bounds, which
    fall on the first argument, run one way.
    """
    target, is_count = statement.target, DISTRIBUTIONS[statement.law.name].discrete
    if side == "above":
        return (target, end - _MARGIN if is_count else end), 1
    return ((end, target), 1) if ordering and not is_count else ((target, end), 0)
