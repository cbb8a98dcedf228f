"""Stan's distributions on the scale of a link, which are faster and finite far into the tails."""

from bayesrun.render.stan.site import Site
from bayesrun.spec.expressions import Call, Expr, Law, call


def special_form(site: Site, law: Law) -> Call | None:
    match law.name, law.args:
        case "dbern", (Call("ilogit", (eta,)),) if site.is_finite(eta):
            return call("bernoulli_logit", eta)
        case "dbin", (Call("ilogit", (eta,)), trials) if site.is_finite(eta):
            return call("binomial_logit", trials, eta)
        case "dpois", (mean,) if log := _log_of(site, mean):
            return call("poisson_log", log)
        case "dnegbin", (Call("/", (top, Call("+", terms))), size) if top == size and size in terms:
            mean = terms[terms[0] == size]
            if site.is_positive(size) and site.is_positive(mean):
                log = _log_of(site, mean)
                return call("neg_binomial_2_log" if log else "neg_binomial_2", log or mean, size)
        case "dmnorm", (mean, Call("inverse", (covariance,))):
            return call("multi_normal", mean, covariance)
    return None


def _log_of(site: Site, expr: Expr) -> Expr | None:
    """The log of an exponential, or of one times an exposure."""
    match expr:
        case Call("exp", (eta,)) if site.is_finite(eta):
            return eta
        case Call("*", factors):
            logs = [_log_of(site, factor) for factor in factors]
            if any(logs) and all(map(site.is_positive, factors)):
                first, second = (
                    log or call("log", f) for log, f in zip(logs, factors, strict=True)
                )
                return first + second
    return None
