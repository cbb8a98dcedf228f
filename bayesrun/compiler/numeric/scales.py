"""The size that the data suggest for each unknown, by dimensional analysis.

    y[i] ~ dnorm(a + b * x[i], tau)     # y is about 500, give or take 20, and x reaches 1000

gives `a` 500 give or take 20, `b` 0 give or take 0.02, and `tau` a size of 1 / 400. Starting values
and the search for modes use these in place of 0 and 1, so that units do not matter. They are only
hints: a wrong one costs time, never accuracy.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.laws import parameters_of
from bayesrun.compiler.analysis.order import components
from bayesrun.compiler.analysis.terms import Apply, Fixed, Read, Term
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.support import unconstrain
from bayesrun.language.catalog import FUNCTIONS


class Scale(NamedTuple):
    """Values of about `centre`, give or take `spread`."""

    centre: float = 0.0
    spread: float = 1.0

    @property
    def size(self) -> float:
        return math.hypot(*self)


UNIT = Scale()

_LOCATIONS = {"mean", "means", "location", "lower limit", "upper limit", "mean of the log"}
# By a parameter's name in the catalog, the power of the value's unit that it has.
_POWERS = {
    **dict.fromkeys(["precision", "precisions", "precision matrix", "precision of the log"], -2),
    **dict.fromkeys(["rate", "inverse scale matrix"], -1),
    "covariance matrix": 2,
}
_KEEP_UNITS = {"c", "t", "sort", "rep", "mean", "sum", "min", "max", "abs", "round", "trunc"}
_PURE_NUMBERS = {"exp", "ilogit", "phi", "step", "equals", "==", "<", ">", "<=", ">="}
_NAMES = {id(row.evaluate): row.name for row in FUNCTIONS.values()}


def function_name(term: Term) -> str:
    """The catalog's name of the function that a term applies, if there is one."""
    return _NAMES.get(id(term.compute), "") if isinstance(term, Apply) else ""


def data_scales(bound: BoundModel) -> dict[str, Scale]:
    """For each variable that the data give a scale to, the narrowest one."""
    blocks: dict[str, list[Block]] = {}
    for block in bound.blocks:
        if block.needed:
            blocks.setdefault(block.name, []).append(block)
    parents = {name: [n for b in own for n, _ in b.reads] for name, own in blocks.items()}
    analysis = _Analysis(bound)
    with np.errstate(all="ignore"):
        for names in reversed(components(parents)):
            for name in names * min(len(names), 3):
                for block in blocks[name]:
                    analysis.visit(block)
    return analysis.scales


def argument_scales(block: Block, own: Scale | None = None) -> list[Scale | None]:
    """The scale of each argument of a law, from its data or else from the value's `own` scale."""
    assert block.law
    row = block.law.distribution
    if block.role == Role.OBSERVED:
        values = block.scope.variables[block.name].value[block.cells]
        values = np.log(values) if row.name == "dlnorm" else values
        centre, spread = float(values.mean()), float(values.std())
        own = Scale(centre, spread if spread > 1e-9 * abs(centre) else abs(centre))
    elif row.name == "dlnorm" and own:
        own = Scale(math.log(own.size))
    names = [parameter.name for parameter in parameters_of(row, len(block.law.args))]
    if own is None or not 0 < own.spread < math.inf:
        return [None] * len(names)
    size = own.spread if names and names[0] in _LOCATIONS else own.size
    return [
        own if name in _LOCATIONS else _raised(size, _POWERS[name]) if name in _POWERS else None
        for name in names
    ]


def _raised(size: float, power: float) -> Scale:
    return Scale(0, float(np.float_power(size, power)))


class _Analysis:
    """Carries scales from each statement to the variables that it reads."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        self.scales: dict[str, Scale] = {}
        self._pure = {b.name for b in bound.blocks_with(Role.FREE) if _is_pure_number(b)}

    def visit(self, block: Block) -> None:
        own = self.scales.get(block.name)
        scales = argument_scales(block, own) if block.law else [own]
        pending = list(zip(block.terms, scales, strict=False))
        while pending:
            term, scale = pending.pop()
            if scale and not (math.isfinite(scale.centre) and 0 < scale.spread < math.inf):
                scale = None
            if isinstance(term, Apply):
                pending += self._operands(term, scale)
            elif isinstance(term, Read) and scale and term.name not in self._pure:
                known = self.scales.setdefault(term.name, scale)
                self.scales[term.name] = min(known, scale, key=lambda each: each.spread)

    def _operands(self, term: Apply, scale: Scale | None) -> Iterator[tuple[Term, Scale | None]]:
        name, args = function_name(term), term.args
        found: dict[int, Scale] = {}
        if name in ("ilogit", "phi", "icloglog", "sin", "cos"):
            found = {0: UNIT}
        elif name == "exp":
            found = {0: Scale(math.log(scale.size)) if scale else UNIT}
        elif name in ("*", "inprod", "%*%"):
            found = self._factors(args, scale)
        elif scale is None:
            pass
        elif name in ("+", "-"):
            yield from self._summands(term, scale)
            return
        elif name in _KEEP_UNITS or name == "ifelse":
            found = dict.fromkeys(range(name == "ifelse", len(args)), scale)
        elif name == "/" and isinstance(args[1], Fixed):
            found = self._factors((args[0], Fixed(1 / args[1].value)), scale)
        elif name == "/" and isinstance(args[0], Fixed):
            found = {1: Scale(0, _largest(args[0]) / scale.size)}
        elif name == "pow" and isinstance(args[1], Fixed) and (power := args[1].value.mean()):
            found = {0: _raised(scale.size, 1 / power)}
        elif name in ("sqrt", "inverse", "neg", "log"):
            sizes = {"sqrt": _raised(scale.size, 2), "inverse": _raised(scale.size, -1)}
            signs = {
                "neg": Scale(-scale.centre, scale.spread),
                "log": _raised(math.e, scale.centre),
            }
            found = {0: (sizes | signs)[name]}
        yield from ((arg, found.get(at)) for at, arg in enumerate(args))

    def _summands(self, term: Term, scale: Scale) -> Iterator[tuple[Term, Scale]]:
        """All share the spread. The centre goes to the smallest variable: the intercept."""
        parts, pending, centre = [], [(term, 1)], scale.centre
        while pending:
            each, sign = pending.pop()
            if isinstance(each, Apply) and (name := function_name(each)) in ("+", "-"):
                pending += [(each.args[0], sign), (each.args[1], sign if name == "+" else -sign)]
            elif isinstance(each, Fixed):
                centre -= sign * float(each.value.mean())
            elif (known := self._known(each)) and known.centre:
                centre -= sign * known.centre
            else:
                parts.append((each, sign))
        variables = self.bound.variables
        sizes = [variables[p.name].size if isinstance(p, Read) else math.inf for p, _ in parts]
        intercept = int(np.argmin(sizes)) if len(parts) == 1 or np.isfinite(sizes).any() else None
        for at, (each, sign) in enumerate(parts):
            yield each, Scale(sign * centre * (at == intercept), scale.spread)

    def _factors(self, args: tuple[Term, ...], scale: Scale | None) -> dict[int, Scale]:
        for at, (own, other) in enumerate((args, args[::-1])):
            if isinstance(other, Fixed) and (largest := _largest(other)):
                if scale is None:  # nothing is known, but a large predictor needs a small slope
                    return {at: Scale(0, 1 / largest)} if largest > 1 else {}
                mean = float(other.value.mean()) if other.value.min() > largest / 2 else math.inf
                return {at: Scale(scale.centre / mean, scale.spread / largest)}
            if scale and self._is_pure(other) and not self._is_pure(own):
                return {at: scale}
            if (
                scale
                and isinstance(own, Read)
                and isinstance(other, Read)
                and own.name == other.name
            ):
                return {at: _raised(scale.size, 0.5)}
        for at, own in enumerate(args):
            if scale and (known := self._known(own)):  # as in size[t + 1] <- size[t] * growth[t]
                ratio = scale.size / known.size
                return {1 - at: Scale(ratio, ratio / 10)}
        return {}

    def _known(self, term: Term) -> Scale | None:
        return self.scales.get(term.name) if isinstance(term, Read) else None

    def _is_pure(self, term: Term) -> bool:
        if isinstance(term, Read):
            return term.name in self._pure
        if isinstance(term, Apply) and function_name(term) == "-":  # as in 1 - z
            return isinstance(term.args[0], Fixed) and self._is_pure(term.args[1])
        return function_name(term) in _PURE_NUMBERS


def _is_pure_number(block: Block) -> bool:
    """Whether the unknown has no unit: an indicator, a share or a standard normal."""
    assert block.law
    fixed = [set(a.value.ravel()) if isinstance(a, Fixed) else None for a in block.law.args]
    name = block.law.distribution.name
    standard = name in ("dnorm", "dunif") and fixed == [{0}, {1}] and not block.law.truncated
    return name in ("dbern", "dbeta", "ddirch") or (standard and len(block) > 1)


def _largest(term: Fixed) -> float:
    return float(np.abs(term.value).max(initial=0, where=np.isfinite(term.value)))


def window(lower: Array, upper: Array, scale: Scale | None) -> tuple[Array, Array]:
    """The centre and the spread, on the unconstrained scale, of values that suit the data."""
    if scale is None:
        return np.zeros(()), np.ones(())
    middle = np.array(scale.centre)
    inside = (middle - scale.spread > lower) & (middle + scale.spread < upper)
    ends = [unconstrain(middle + side * scale.spread, lower, upper) for side in (-1, 1)]
    # Values that reach past a bound are sizes, measured from it.
    from_lower = np.isfinite(lower) & (middle - lower <= upper - middle)
    reach = np.hypot(np.where(from_lower, middle - lower, upper - middle).clip(0), scale.spread)
    reach = np.minimum(reach, (upper - lower) / 2)
    edge = unconstrain(np.where(from_lower, lower + reach, upper - reach), lower, upper)
    centre = np.where(inside, (ends[0] + ends[1]) / 2, edge)
    spread = np.where(inside, np.abs(ends[1] - ends[0]) / 2, 1)
    usable = np.isfinite(centre) & (spread > 0)
    return np.where(usable, centre, 0), np.where(usable, spread, 1)


def windows(names: Sequence[str], lower: Array, upper: Array, scales: Mapping[str, Scale]) -> Array:
    """`window` for columns of many variables, as two rows: their centres and their spreads."""
    found, variables = np.empty((2, len(names))), np.array(names)
    for name in set(names):
        own = variables == name
        found[0, own], found[1, own] = window(lower[own], upper[own], scales.get(name))
    return found
