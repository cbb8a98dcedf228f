"""The range of an expression holds every value that it takes."""

import pytest

from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.numeric.completion import forward_sample
from bayesrun.language.bugs.parser import parse_model
from bayesrun.language.spec.expressions import Ref

PRIORS = "p ~ dbeta(1, 1)  s ~ dexp(1)  z ~ dnorm(0, 1)  u ~ dunif(-2, 3)"
FORMULAS = [
    *("1 / -log(p)", "pow(-log(p), -1)", "1 / (-1 * log(p))", "u / s", "u * u", "u^2", "p^u"),
    *("s * log(p)", "1 / u", "max(u, p)", "ifelse(z > 0, p, -s)", "sqrt(s) - p", "round(u)"),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_draws_lie_in_the_range(formula):
    bound = bind(parse_model(f"model {{ {PRIORS}  x <- {formula} }}"), {})
    lower, upper = ValueRanges(bound).range(Ref("x"))
    draws = forward_sample(bound, 500, (1,))("x")
    assert lower <= draws.min() and draws.max() <= upper
