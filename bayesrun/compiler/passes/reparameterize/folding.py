"""Fold a parameter whose sign nothing depends on, so that the engine samples only its size.

    x ~ dnorm(0, 1)       ->      size ~ dnorm(0, 1) T(0, );  sigma <- abs(size)
    sigma <- abs(x)               sign ~ dbern(0.5);  x <- (2 * sign - 1) * size

As written its posterior has two mirrored modes, which no sampler crosses. The sign is drawn later.
"""

from dataclasses import replace

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import add_row_data, derived
from bayesrun.compiler.passes.reach import priors
from bayesrun.language.spec.expressions import Call, Expr, Law, Number, Ref, children, map_children
from bayesrun.language.spec.statements import Stochastic


def fold_signs(bound: BoundModel, context: Context) -> Rewrite | None:
    model, names = bound, []
    while prior := next((p for p in _symmetric(model) if _is_unsigned(model, p)), None):
        model = _folded(model, prior)
        names.append(prior.target.name)
    if not names:
        return None
    return Rewrite(model, f"Sampled the size of {', '.join(names)}, whose sign is a fair coin.")


def _symmetric(bound: BoundModel) -> list[Stochastic]:
    laws = priors(bound, "dnorm", "dt", "dlogis", "ddexp")
    return [prior for prior in laws if prior.law.args[0] == Number(0)]


def _is_unsigned(bound: BoundModel, prior: Stochastic) -> bool:
    name, (block,) = prior.target.name, bound.blocks_of(prior)

    def has_sign(expr: Expr) -> bool:
        match expr:
            case Call("abs", (Ref() as read,)):
                return any(map(has_sign, read.indices))
            case Call("pow", (Ref() as read, Number(power))) if power % 2 == 0:
                return any(map(has_sign, read.indices))
            case Call("*", (Ref() as read, again)) if read == again:
                return any(map(has_sign, read.indices))
        return (isinstance(expr, Ref) and expr.name == name) or any(map(has_sign, children(expr)))

    whole = len(block) == (~bound.variables[name].has(Role.UNDEFINED)).sum()
    return whole and not any(has_sign(e) for s in bound.spec.statements for e in s.inputs)


def _folded(bound: BoundModel, prior: Stochastic) -> BoundModel:
    draft = Draft(bound)
    size, sign = add_row_data(draft, prior, "size"), add_row_data(draft, prior, "sign")

    def renamed(expr: Expr) -> Expr:
        expr = map_children(expr, renamed)
        is_own = isinstance(expr, Ref) and expr.name == prior.target.name
        return replace(expr, name=size.name) if isinstance(expr, Ref) and is_own else expr

    draft.swap(prior, replace(prior, target=size, law=replace(prior.law, lower=Number(0))))
    draft.statements = [statement.map(renamed) for statement in draft.statements]
    draft.keep_shape(prior.target.name)
    draft.statements += [
        replace(prior, target=sign, law=Law("dbern", (Number(0.5),))),
        derived(prior, prior.target, (2 * sign - 1) * size),
    ]
    return draft.bind()
