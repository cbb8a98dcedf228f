"""How large a model may be. Real models stay far below every limit."""

from collections.abc import Iterable, Sequence
from itertools import islice

from bayesrun.errors import ModelError, Place
from bayesrun.language.spec.expressions import Call, Expr, call, children, walk

MOST_CHARACTERS = 1_000_000
MOST_TOKENS = 100_000
MOST_TOKENS_IN_A_STATEMENT = 20_000
# Later stages recurse over expressions, at up to four of Python's thousand frames for a level.
MOST_LEVELS = 120
MOST_FAULTS = 10  # in one message

_LONGEST_RUN = 24
_JOINED_BY = {"+": "+", "-": "+", "*": "*", "/": "*", "&&": "&&", "||": "||"}


def first_faults(messages: Iterable[str]) -> str:
    """One message for several faults, without repeats, and cut short if there are many."""
    shown = list(dict.fromkeys(messages))
    if hidden := shown[MOST_FAULTS:]:
        shown[MOST_FAULTS:] = [f"... and {len(hidden)} more."]
    return "\n\n".join(shown)


def too_deep(place: Place) -> ModelError:
    return ModelError(
        place.explain(
            f"This is nested more than {MOST_LEVELS} levels deep, which is the limit.",
            "Give its inner parts names, in statements of their own.",
        )
    )


def check_depth(roots: Sequence[Expr], place: Place) -> None:
    """Refuse expressions that are nested too deeply for later stages to recurse over."""
    level = roots
    for _ in range(MOST_LEVELS):
        level = list({id(part): part for expr in level for part in children(expr)}.values())
        if not level:
            return
    raise too_deep(place)


def check_size(roots: Sequence[Expr], place: Place) -> None:
    """Refuse expressions that are too deep or too large.

    A short text can be large, since a function such as `floor` expands to a formula that repeats
    its argument.
    """
    check_depth(roots, place)
    if any(islice(walk(*roots), MOST_TOKENS, None)):
        problem = f"This expands to more than the limit of {MOST_TOKENS:,} operations."
        cure = "Give its inner parts names, in statements of their own."
        raise ModelError(place.explain(problem, cure))


def chain(first: Expr, rest: Sequence[tuple[str, Expr]]) -> Expr:
    """`first + a - b ...` from the left, but with a long chain in groups, to keep it shallow."""
    if len(rest) > _LONGEST_RUN and rest[0][0] in _JOINED_BY:
        groups = [
            (_JOINED_BY[rest[at][0]], chain(_alone(*rest[at]), rest[at + 1 : at + _LONGEST_RUN]))
            for at in range(0, len(rest), _LONGEST_RUN)
        ]
        return chain(first, groups)
    for operator, operand in rest:
        first = Call(operator, (first, operand))
    return first


def _alone(operator: str, operand: Expr) -> Expr:
    """An operand with its operator folded in, so that it can start a group: `- a` is `-a`."""
    if operator == "-":
        return call("neg", operand)
    return call("/", 1, operand) if operator == "/" else operand
