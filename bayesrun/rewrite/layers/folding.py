"""A parameter whose sign nothing depends on, as in `sigma <- abs(x)` with `x ~ dnorm(0, 1)`.

Its posterior has two mirrored modes, which no sampler crosses. The engine samples its size, and
its sign is a coin that is tossed afterwards.
"""

from dataclasses import replace

from bayesrun.analysis.bound import Bound
from bayesrun.analysis.variables import Role
from bayesrun.rewrite.contract import Context, Rewrite
from bayesrun.rewrite.draft import Draft
from bayesrun.rewrite.layers.editing import beside, derived
from bayesrun.rewrite.layers.reach import priors
from bayesrun.spec.expressions import Call, Expr, Law, Number, Ref, children, map_children
from bayesrun.spec.statements import Stochastic


def fold_signs(bound: Bound, context: Context) -> Rewrite | None:
    model, names = bound, []
    while prior := next((p for p in _symmetric(model) if _is_unsigned(model, p)), None):
        model = _folded(model, prior)
        names.append(prior.target.name)
    if not names:
        return None
    return Rewrite(model, f"Sampled the size of {', '.join(names)}, whose sign is a fair coin.")


def _symmetric(bound: Bound) -> list[Stochastic]:
    laws = priors(bound, "dnorm", "dt", "dlogis", "ddexp")
    return [prior for prior in laws if prior.law.args[0] == Number(0)]


def _is_unsigned(bound: Bound, prior: Stochastic) -> bool:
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


def _folded(bound: Bound, prior: Stochastic) -> Bound:
    draft = Draft(bound)
    size, sign = beside(draft, prior, "size"), beside(draft, prior, "sign")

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
