"""Checks for values in the data that are impossible whatever the unknowns are."""

from collections.abc import Iterable

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.describe import Row, number_text
from bayesrun.compiler.analysis.faults import BadValue, others
from bayesrun.compiler.analysis.laws import LawValues, parameters_of
from bayesrun.compiler.analysis.terms import Fixed, fixed_values
from bayesrun.compiler.analysis.variables import State
from bayesrun.errors import ModelError
from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, Span, walk
from bayesrun.language.spec.statements import Stochastic
from bayesrun.language.spec.text import expression_text


def check_values(block: Block) -> None:
    """Refuse fixed arguments outside their domains, and observations outside the support."""
    if block.law is not None:
        checker = _Checker(block)
        checker.arguments()
        if checker.observed.any():
            checker.support()
            checker.density()


def check_constants(block: Block) -> None:
    """Refuse constants that are not numbers, such as the log of a negative value."""
    for value in (value for term in block.terms for value in fixed_values(term)):
        if (invalid := _any_in_row(np.isnan(value)[None])).any():
            raise not_a_number(block, int(np.argmax(invalid)))
        if np.isinf(value).any():
            _refuse_infinite_predictors(block)


def _refuse_infinite_predictors(block: Block) -> None:
    """Infinite data serve as bounds and cut points, but not multiplied by an unknown."""
    for product in walk(*block.statement.inputs):
        if not (isinstance(product, Call) and product.function in ("*", "inprod", "%*%")):
            continue
        terms = [block.scope.term(factor) for factor in product.args]
        for factor, term, other in zip(product.args, terms, terms[::-1], strict=True):
            known = isinstance(factor, Ref) and not isinstance(other, Fixed)
            if known and isinstance(term, Fixed) and np.isinf(term.value).any():
                row = Row(block.scope, int(np.argmax(_any_in_row(np.isinf(term.value)[None]))))
                problem = f"{row.text(factor)} is infinite, and it multiplies an unknown."
                cure = "Correct the value, or leave that row out."
                raise BadValue(block.scope.place.explain(problem, cure))


def refuse_improper(blocks: Iterable[Block], so: str = "the model has no evidence") -> None:
    """Refuses a block with an improper prior. `so` says what that rules out."""
    for block in blocks:
        if block.law and not block.law.distribution.proper:
            problem = f"{block.name} has an improper prior, so {so}."
            cure = "Give it a proper prior, on a scale that you believe: the result depends on it."
            raise ModelError(block.scope.place.explain(problem, cure))


def not_a_number(block: Block, at: int) -> BadValue:
    """The error for a row whose value is NaN, which names the innermost part that is."""
    row = Row(block.scope, at)
    values = ((part, row.value(part)) for part in walk(*block.statement.inputs) if part != Span())
    innermost = [part for part, value in values if value is not None and np.isnan(value).any()][-1]
    facts = "" if isinstance(innermost, Ref) else f" ({row.facts(innermost)})"
    problem = f"{row.text(innermost)} is not a number{facts}."
    cure = "Look for the log or the square root of a negative value, or for 0/0."
    return BadValue(block.scope.place.explain(problem, cure))


def check_scales(block: Block) -> None:
    """Refuses a negative scale in the data, which `pow(scale, -2)` would hide."""
    for arg in block.statement.inputs if block.law else ():
        if isinstance(arg, Call) and arg.function == "pow" and arg.args[1] == Number(-2):
            scale = block.scope.term(arg.args[0]).evaluate(State(block.scope.variables))
            if (negative := _any_in_row(scale < 0)).any():
                row = Row(block.scope, at := int(np.argmax(negative)))
                problem = f"{row.has(arg.args[0], scale[0, at])}."
                raise BadValue(block.scope.place.explain(problem, "A scale must be positive."))


def _any_in_row(mask: Array) -> Array:
    return mask[0].reshape(mask.shape[1], -1).any(1)


class _Checker:
    """Evaluates a law with NaN for each unknown, and checks the results that are not NaN."""

    def __init__(self, block: Block) -> None:
        assert block.law and isinstance(block.statement, Stochastic)
        self.block, self.terms, self.statement = block, block.law, block.statement
        variable = block.scope.variables[block.name]
        self.parts = [part.evaluate(State(block.scope.variables)) for part in block.law.parts]
        self.law = block.law.with_values(self.parts)
        self.value = variable.value[block.cells][None]
        self.observed = variable.known[block.flat_cells[:, 0]]
        self.settled = np.ones(len(block), bool)
        for part in self.parts:
            self.settled &= ~_any_in_row(np.isnan(part))

    def arguments(self) -> None:
        law = self.statement.law
        parameters = parameters_of(self.terms.distribution, len(law.args))
        for parameter, expr, term, arg in zip(
            parameters, law.args, self.terms.args, self.law.args, strict=True
        ):
            if parameter.fixed and not isinstance(term, Fixed):
                problem = f"The {parameter.name} of {law.name} must be known from the data."
                cure = f"Give {expression_text(expr)} in full, or compute it from data alone."
                raise ModelError(self.statement.place.explain(problem, cure))
            settled = True if isinstance(term, Fixed) else ~_any_in_row(np.isnan(arg))
            wrong = settled & _any_in_row(~parameter.domain.holds(arg))
            if wrong.any():
                row = Row(self.block.scope, at := int(np.argmax(wrong)))
                found = row.has(expr, arg[0, at]) + others(int(wrong.sum()))
                problem = (
                    f"{found}, but the {parameter.name} of {law.name} must be "
                    f"{parameter.domain.words}."
                )
                facts = "" if isinstance(expr, Ref) else row.facts(expr)
                order = f"The arguments are {law.name}({', '.join(p.name for p in parameters)})."
                raise BadValue(
                    self.statement.place.explain(problem, f"{facts and f'Here {facts}. '}{order}")
                )
        if condition := self.terms.distribution.condition:
            broken = ~condition.holds(*self.law.args) & self.settled
            self._refuse(broken, f"In {{law}}, {condition.words}", "Check the arguments' order.")
        if self.terms.distribution.rank == 0:
            lower, upper = self.law.support
            empty = lower > upper if self.terms.distribution.discrete else lower >= upper
            self._refuse(empty, "{law} has no possible value", "Check the order of its bounds.")

    def support(self) -> None:
        cure = "Give the measured value. If only a limit is known, leave it missing and censor it."
        self._refuse(np.isinf(self.value), "{value}, but an observation must be finite", cure)
        if self.terms.distribution.discrete:
            fractional = (self.value != np.round(self.value)) & ~np.isnan(self.value)
            cure = "Give counts, not proportions or means, or use a continuous distribution."
            self._refuse(fractional, "{value}, but {law} gives whole numbers", cure)
        if self.terms.distribution.rank == 0:
            lower, upper = self.law.support
            cure = "Check the value, the order of the arguments and the choice of distribution."
            self._refuse(
                self.value < lower, "{value}, but {law} allows at least {end}", cure, lower
            )
            self._refuse(self.value > upper, "{value}, but {law} allows at most {end}", cure, upper)

    def density(self) -> None:
        """Refuses observations with no density, whatever values the unknown arguments take."""
        settled = self.observed & self.settled
        cure = "Check these values against each other."
        if self.statement.law.name == "dinterval":
            cure = "A censored value must be given as missing (NA), not as its cut-off."
        if settled.any():
            impossible = ~np.isfinite(self.law.log_density(self.value)) & settled
            self._refuse(impossible, "{value}, which is impossible under {law}", cure)
        if settled.all():
            return
        row, unsettled = self.terms.distribution, self.observed & ~self.settled
        if row.space in ("counts", "simplex"):
            cure = (
                "Counts must add up to their total, and proportions must be positive and sum to 1."
            )
            problem = "{value}, which is impossible under {law}"
            self._refuse(~self._finite_in_trials() & unsettled, problem, cure)
        elif not (row.discrete or row.rank) and (on_edge := self._on_a_fixed_end()).any():
            cure = "Move it just inside, or give such values a part of the model of their own."
            problem = "{value}, on the edge of {law}, where the density is zero or infinite"
            self._refuse(on_edge & ~self._finite_in_trials() & unsettled, problem, cure)

    def _on_a_fixed_end(self) -> Array:
        row = self.terms.distribution
        symbols = [Ref(parameter.name) for parameter in row.parameters]
        ends = [end(*symbols) for end in (row.lower, row.upper) if end]
        return np.isin(self.value, [end for end in ends if not isinstance(end, Expr)])

    def _finite_in_trials(self) -> Array:
        """Whether the density is finite with a small and a large value for each unknown."""
        finite = np.ones((1, 1), bool)
        for trial in (0.5, 2.0):
            args = tuple(np.nan_to_num(arg, nan=trial) for arg in self.law.args)
            if self.terms.distribution.space == "counts":  # an unknown total may be the right one
                args = (args[0], np.where(np.isnan(self.law.args[1]), self.value.sum(-1), args[1]))
            law = LawValues(self.terms.distribution, args)
            finite = finite & (np.isfinite(law.log_density(self.value)) | ~law.valid)
        return finite

    def _refuse(self, wrong: Array, problem: str, cure: str, end: Array | float = 0) -> None:
        """Raises the error for the first `wrong` row, with its value, law and end filled in."""
        if not wrong.any():
            return
        wrong = _any_in_row(wrong if wrong.ndim > 1 else wrong.reshape(1, -1))
        row = Row(self.block.scope, at := int(np.argmax(wrong)))
        law = self.statement.law
        problem = problem.format(
            value=row.has(self.statement.target, self.value[0, at]),
            law=row.law(law),
            end=number_text(np.broadcast_to(end, (1, len(self.block)))[0, at]),
        )
        facts = row.facts(*law.parts)
        problem += f"{facts and f' ({facts})'}{others(int(wrong.sum()))}."
        raise BadValue(self.statement.place.explain(problem, cure))
