"""What the program says, and what is refused. Nothing here is compiled."""

import numpy as np
import pytest

from bayesrun.compiler.codegen.stan import stan_program
from bayesrun.compiler.passes.prune import prune
from bayesrun.errors import ModelError
from tests.compiler.codegen import models
from tests.compiler.codegen.checks import bound, lowered, source, stanc


@pytest.mark.parametrize(
    "line",
    [
        "y ~ normal_id_glm(y_design, a[g], append_row(b, [c]'), sigma);",
        "hit ~ bernoulli_logit_glm(",
        "k ~ binomial_logit_glm(trials, k_design, b[2] + sigma * a[g], [c]');",
        "count ~ poisson_log_glm(X, log_trials, b);",
        "y2 ~ student_t(4, rows_dot_product(X, slope[g]), abs(c));",
        "a ~ normal(0, sigma);",
        "choice[i] ~ categorical_logit(",
        "votes[i] ~ multinomial_logit(",
        " ~ multi_normal(b, Sigma);",
        "real<lower=0, upper=3> sigma;",
        "matrix[J, 2] slope;",
        "vector[N] x;",
        "array[N] int g;",
    ],
)
def test_regressions_read_as_hand_written_stan(line):
    text, data = models.regressions(9)
    assert line in source(text, **data)


def test_whole_digits_do_not_make_an_integer():
    text = "for (i in 1:N) { y[i] ~ dnorm(b * x[i] / k, 1) }\nb ~ dnorm(0, 1)"
    assert source(text, N=2, y=[1, 2], x=[3, 4], k=2) == source(
        text, N=3, y=[1.5, 2, 0], x=[3.5, 4, 1], k=2.5
    )


def test_names_and_lines_lead_back_to_the_model():
    text = "p.x ~ dbeta(1, 1)\np_x ~ dexp(1)\nλ ~ dexp(p_x)\ntarget ~ dnorm(p.x, λ)"
    program = stan_program(lowered(bound(text, target=1))).program
    assert program.names == {"p_x_": "p.x", "lamda": "λ", "target_": "target"}
    number = next(n for n, line in enumerate(program.source.split("\n"), 1) if "normal" in line)
    assert program.place(number).text == "target ~ dnorm(p.x, λ)"
    assert stanc(program.source) == ""


def test_our_own_functions_never_clash_with_a_name():
    text = "checked_index ~ dnorm(0, 1)\ny ~ dnorm(m[1 + step(checked_index)], 1)"
    assert stanc(source(text, y=1, m=[1, 2])) == ""


def test_a_report_holds_derived_variables_but_not_forward_ones():
    text = "spread ~ dexp(1)\nkappa <- spread + 2\nnew ~ dpois(kappa)\ntwice <- 2 * new"
    written = bound(f"{text}\ny ~ dpois(spread)", y=3)
    report = stan_program(lowered(written), report=written).program.source.split("generated")[1]
    assert "kappa = spread + 2;" in report
    assert "twice" not in report


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("y ~ dsum(a, b)", "dsum is a hard constraint"),
        ("y ~ dinterval(a * b, 1)", "dinterval is a hard constraint"),
        ("y ~ dnt(a, 1, 3)", "no distribution like dnt"),
        ("y ~ dnorm(qgamma(ilogit(a), 2, 1), 1)", "no function like qgamma"),
    ],
)
def test_refusals_name_the_statement_the_reason_and_the_cure(text, reason):
    with pytest.raises(ModelError, match=f'(?s)model:2 .*{reason}.*backend="jags"') as caught:
        source(f"{text}\na ~ dnorm(0, 1)\nb ~ dnorm(0, 1)", y=1)
    assert text in str(caught.value)


def test_a_discrete_unknown_that_is_left_is_refused():
    with pytest.raises(ModelError, match="z is a discrete unknown"):
        stan_program(prune(bound("z ~ dbern(0.5)\ny ~ dnorm(z, 1)", y=1)))


def test_an_ordering_of_derived_nodes_bounds_what_they_are_made_of():
    text = """m ~ dnorm(0, 1)  s ~ dexp(1)  rises ~ dinterval(mu[2], mu[1])
    for (k in 1:2) { z[k] ~ dnorm(0, 1)  mu[k] <- m + s * z[k]  y[k] ~ dnorm(mu[k], 1) }"""
    assert "exp(z_raw)" in source(text, rises=1, y=[0, 1])


def test_the_log_form_is_not_used_with_an_infinite_offset():
    text = "for (i in 1:2) { y[i] ~ dpois(exp(a + log(t[i]))) }\na ~ dnorm(0, 1)"
    assert "poisson_log" in source(text, y=[0, 1], t=[1, 2])
    assert "poisson_log" not in source(text, y=[0, 1], t=[0, 2])


def test_inits_that_are_not_given_are_left_to_stan():
    rendered = stan_program(lowered(bound("a ~ dexp(1)\nb ~ dexp(a)\ny ~ dexp(b)", y=1)))
    assert rendered.inits({"a": np.array([2.0]), "b": np.array([np.nan])}) == {"a": 2}
