"""What the model alone says about an expression's values: their range, and if they are whole."""

import math
from itertools import product

import numpy as np

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.order import components
from bayesrun.compiler.analysis.variables import Role
from bayesrun.language.catalog import DISTRIBUTIONS, FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, Law, Number, Ref, Span, as_expr
from bayesrun.language.spec.statements import Definition, Stochastic, names_read

type Range = tuple[float, float]

ANY: Range = (-math.inf, math.inf)
_UNIT, _NOT_NEGATIVE = (0.0, 1.0), (0.0, math.inf)
_RISING = {"exp": ANY, "ilogit": ANY, "phi": ANY, "icloglog": ANY, "round": ANY, "trunc": ANY}
_RISING |= {"log": _NOT_NEGATIVE, "sqrt": _NOT_NEGATIVE}
_FIXED = dict.fromkeys(("<", "<=", ">", ">=", "==", "!=", "&&", "||", "!", "step", "equals"), _UNIT)
_FIXED |= dict.fromkeys(("abs", "sd", "square", "inv_sqrt", "length", "dim"), _NOT_NEGATIVE)
_WITHIN_ARGUMENTS = {"c", "max", "min", "mean", "sort", "t"}


class ValueRanges:
    """Interval arithmetic over a model. An answer holds for every cell of a variable.

    A name that is no variable is a loop counter, which is whole and may have any value.
    """

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        self.definitions: dict[str, list[Definition]] = {name: [] for name in bound.variables}
        for statement in bound.spec.definitions:
            if any(
                b.role not in (Role.CONSTANT, Role.OBSERVED) for b in bound.blocks_of(statement)
            ):
                self.definitions[statement.target.name].append(statement)
        parents = {
            name: [parent for statement in own for parent in names_read(statement)]
            for name, own in self.definitions.items()
        }
        self._ranges: dict[str, Range] = {}
        self._whole: dict[str, bool] = {}
        for names in components(parents):
            self._ranges |= {name: self._range_of_variable(name) for name in names}
            self._whole |= dict.fromkeys(names, True)
            while wrong := [n for n in names if self._whole[n] and not self._is_whole_variable(n)]:
                self._whole |= dict.fromkeys(wrong, False)

    def is_whole(self, expr: Expr) -> bool:
        match expr:
            case Number(value):
                return float(value).is_integer()
            case Ref(name):
                return self._whole.get(name, True)
            case Call(function, args):
                rule = FUNCTIONS[function].whole
                return rule == "always" or (rule != "never" and all(map(self.is_whole, args)))
        return isinstance(expr, Span)

    def range(self, expr: Expr) -> Range:
        match expr:
            case Number(value):
                return value, value
            case Ref(name):
                return self._ranges.get(name, ANY)
            case Call(function, args):
                with np.errstate(all="ignore"):
                    return _range_of_call(function, [self.range(arg) for arg in args])
        return ANY

    def support(self, law: Law) -> Range:
        """The least and the greatest value that a distribution can give."""
        row = DISTRIBUTIONS[law.name]
        if row.space == "simplex":
            return _UNIT
        lowers, uppers = support_ends(law)
        lower = max((self.range(end)[0] for end in lowers), default=-math.inf)
        return lower, min((self.range(end)[1] for end in uppers), default=math.inf)

    def _known(self, name: str) -> np.ndarray:
        variable = self.bound.variables[name]
        return variable.value[variable.known]

    def _range_of_variable(self, name: str) -> Range:
        ranges = [
            self.support(each.law) if isinstance(each, Stochastic) else self.range(each.value)
            for each in self.definitions[name]
        ]
        if len(known := self._known(name)):
            ranges.append((float(known.min()), float(known.max())))
        return _hull(ranges) if ranges else ANY

    def _is_whole_variable(self, name: str) -> bool:
        known = self._known(name)
        return bool(np.isfinite(known).all() and (known == np.round(known)).all()) and all(
            DISTRIBUTIONS[each.law.name].discrete
            if isinstance(each, Stochastic)
            else self.is_whole(each.value)
            for each in self.definitions[name]
        )


def support_ends(law: Law) -> tuple[list[Expr], list[Expr]]:
    """The expressions that bound a scalar law below, and those that bound it above."""
    row = DISTRIBUTIONS[law.name]
    if row.rank:
        return [], []
    lowers = [as_expr(row.lower(*law.args))] if row.lower else []
    uppers = [as_expr(row.upper(*law.args))] if row.upper else []
    return lowers + ([law.lower] if law.lower else []), uppers + ([law.upper] if law.upper else [])


def _hull(ranges: list[Range]) -> Range:
    ends = np.array(ranges, float)
    return ANY if np.isnan(ends).any() else (float(ends.min()), float(ends.max()))


def _range_of_call(function: str, args: list[Range]) -> Range:
    if function in _FIXED:
        return _FIXED[function]
    if function in _WITHIN_ARGUMENTS or function == "ifelse":
        return _hull(args[function == "ifelse" :])
    if function in _RISING:
        return _corners(function, [tuple(np.clip(args[0], *_RISING[function]))])
    if function in ("+", "-", "neg", "*"):
        return _corners(function, args)
    if function in ("/", "pow") and args[function == "/"][0] >= 0:
        return _corners(function, args)
    if function == "pow" and args[1][0] == args[1][1] and args[1][0] % 2 == 0:
        return _NOT_NEGATIVE
    if function in ("sum", "prod", "inprod") and all(lower >= 0 for lower, _ in args):
        return _NOT_NEGATIVE
    return ANY


def _corners(function: str, args: list[Range]) -> Range:
    """The range of a function that is monotone in each argument. 0/0 and the like add nothing."""
    corners = np.array(list(product(*args))) + 0.0  # which turns -0 to 0, lest 1 / -0 be -inf
    ends = FUNCTIONS[function].evaluate(*corners.T)
    return ANY if np.isnan(ends).all() else (float(np.nanmin(ends)), float(np.nanmax(ends)))
