"""Distributions and functions as a user wrote them, looked up in the catalog and checked."""

from bayesrun.errors import closest, did_you_mean
from bayesrun.language.bugs import advice
from bayesrun.language.catalog import (
    DISTRIBUTIONS,
    FUNCTIONS,
    LINKS,
    find_distribution,
    find_function,
)
from bayesrun.language.catalog.rows import Distribution, Function
from bayesrun.language.spec.expressions import Call, Expr, Law, LogDensity, Number, Ref, Span

# What JAGS cannot bound, besides rows with no distribution function, and what to do instead.
_UNBOUNDABLE = {
    "dunif": "Narrow its own limits instead.",
    "dcat": "Give the excluded categories a weight of 0.",
    **dict.fromkeys(("dbern", "dhyper"), ""),
}


class Misuse(Exception):
    """A mistake in a model, as its problem and its cure. Whoever catches it adds the place."""

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(problem, cure)


def law(name: str, args: tuple[Expr, ...]) -> Law:
    """A distribution, by any of its names, with its number of arguments checked."""
    row = _distribution(name)
    if row is None:
        raise _unknown_distribution(name)
    if not _takes(row, len(args)):
        raise Misuse(
            f"{name} takes {_counted(len(row.parameters), 'parameter')}, but has {len(args)} here.",
            f"Write {name}({_parameter_names(row)}).",
        )
    return Law(row.name, args)


def truncated(whole: Law, lower: Expr | None, upper: Expr | None, title: str = "") -> Law:
    """The law with bounds. `title` is what the user called it, if not by its BUGS name."""
    row = find_distribution(whole.name)
    if (lower or upper) and row and not _can_be_bounded(row):
        cure = _UNBOUNDABLE.get(row.name)
        raise Misuse(f"{title or whole.name} cannot be truncated.", cure or "Remove the bounds.")
    return Law(whole.name, whole.args, lower, upper)


def reciprocal_bounds(lower: Expr | None, upper: Expr | None) -> tuple[Expr | None, Expr | None]:
    """The bounds of `1 / x`, from those of a positive `x`."""
    is_idle = isinstance(lower, Number) and lower.value <= 0
    return upper and 1 / upper, None if is_idle else lower and 1 / lower


def applied(name: str, args: tuple[Expr, ...]) -> Expr:
    """A call of a function, by any of its names."""
    if name.startswith("logdensity."):
        return _log_density(name, args)
    if name in ("length", "dim") and args and not isinstance(args[0], Ref):
        raise Misuse(f"{name} takes a variable, not an expression.", "Give the expression a name.")
    match name, args:
        case "dim", (Ref(array, indices), *_) if not all(isinstance(i, Span) for i in indices):
            raise Misuse(
                f"In JAGS, dim of a part of {array} also counts the axes that an index picks from.",
                f"Measure the whole array, as in dim({array})[2], or use length.",
            )
    row = _function(name)
    if row and row.least_args <= len(args) <= (row.most_args or len(args)):
        return Call(row.name, args)
    if distribution := _distribution(name) if name.startswith("d") else None:
        raise Misuse(
            f"{name} is a distribution, so it follows ~ and is not part of an expression.",
            f"To give a node this distribution, write ~ {name}({_parameter_names(distribution)})"
            " in place of <-.",
        )
    if row is None:
        known = [known for known in FUNCTIONS if _function(known) and known[0].isalpha()]
        cure = advice.FUNCTIONS.get(name) or did_you_mean(name, known)
        cure = cure or f"If {name} is a variable, index it with square brackets: {name}[...]."
        raise Misuse(f"JAGS has no function called {name}.", cure)
    raise Misuse(
        f"{name} takes {_argument_count(row)}, but has {len(args)} here.", _call_cure(row.name)
    )


def inverse_link(name: str) -> str:
    """The function that undoes a link, as `ilogit` does `logit`."""
    if name not in LINKS:
        raise Misuse(
            f"{name} is not a link function, so it cannot stand on the left.",
            advice.NO_IF
            if name == "if"
            else f"The links are {', '.join(LINKS)}. Index a variable with square brackets.",
        )
    return LINKS[name]


def _distribution(name: str) -> Distribution | None:
    row = find_distribution(name)
    return row if row and not row.internal else None


def _function(name: str) -> Function | None:
    row = find_function(name)
    return row if row and (row.module or row.in_text) else None


def _can_be_bounded(row: Distribution) -> bool:
    return (row.log_cdf is not None or row.name == "dflat") and row.name not in _UNBOUNDABLE


def _takes(row: Distribution, count: int) -> bool:
    return count >= 1 if row.variadic else count == len(row.parameters)


def _log_density(name: str, args: tuple[Expr, ...]) -> Expr:
    distribution = "d" + name.removeprefix("logdensity.")
    row = _distribution(distribution)
    if row is None:
        known = [f"logdensity.{known[1:]}" for known in DISTRIBUTIONS if _distribution(known)]
        raise Misuse(f"JAGS has no function called {name}.", did_you_mean(name, known))
    if not _takes(row, len(args) - 1):
        raise Misuse(
            f"{name} takes {len(row.parameters) + 1} arguments, but has {len(args)} here.",
            f"Write {name}(x, {_parameter_names(row)}).",
        )
    return LogDensity(args[0], Law(row.name, args[1:]))


def _unknown_distribution(name: str) -> Misuse:
    if _function(name):
        similar = f"Did you mean d{name}? " if _distribution(f"d{name}") else ""
        return Misuse(
            f"{name} is a function, not a distribution, so it cannot follow ~.",
            f"{similar}To compute a value, write <- in place of ~.",
        )
    known = [known for known in DISTRIBUTIONS if _distribution(known)]
    stem = name.lower().removeprefix("d")
    shortened = [short for short in known if len(short) > 3 and stem.startswith(short[1:])]
    guesses = [guess for guess in (name.lower(), f"d{name.lower()}") if _distribution(guess)]
    guess = next(iter(guesses), None) or closest(name, known) or max(shortened, key=len, default="")
    cure = f"Did you mean {guess}?" if guess else f"It has {', '.join(sorted(known))}."
    return Misuse(
        f"JAGS has no distribution called {name}.",
        advice.DISTRIBUTIONS.get(name) or advice.DISTRIBUTIONS.get(name.lower(), cure),
    )


def _call_cure(name: str) -> str:
    if name[0] in "pq" and (row := _distribution(f"d{name[1:]}")):
        return f"Write {name}({'x' if name[0] == 'p' else 'probability'}, {_parameter_names(row)})."
    if name == "log":
        return "It is the natural logarithm. For another base, write log(x) / log(base)."
    return "To give several values, write c(a, b)." if name in ("mean", "sd", "sort") else ""


def _parameter_names(row: Distribution) -> str:
    return ", ".join(parameter.name for parameter in row.parameters)


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def _argument_count(row: Function) -> str:
    if row.most_args is None:
        return f"at least {_counted(row.least_args, 'argument')}"
    least = "" if row.least_args == row.most_args else f"{row.least_args} to "
    return least + _counted(row.most_args, "argument")
