"""Roles, order and the NumPy evaluator, with JAGS as the referee."""

import random
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.jags import jags_program
from bayesrun.compiler.numeric.completion import Completion, forward_sample
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.prune import prune
from bayesrun.engines.jags.sampler import JagsSampler
from bayesrun.engines.job import Job
from bayesrun.language.bugs.parser import parse_expression, parse_model

IDIOMS = parse_model("""model {
  for (i in 1:N) { y[i] ~ dnorm(level[i] + effect[g[i]] + shift[z[i]], 1)  z[i] ~ dcat(w) }
  level[1] <- a
  for (i in 2:N) { level[i] <- 0.5 * lagged[i]  lagged[i] <- level[i - 1] + x[i] }
  effect[1] <- 0
  for (j in 2:G) { effect[j] ~ dnorm(0, 1) }
  for (j in 1:G) { running[j] <- sum(effect[1:j]) }
  for (j in 1:G) { for (k in j:G) { gap[j, k] <- effect[k] - effect[j] } }
  for (k in 1:2) { shift[k] ~ dnorm(0, 1) T(-1, ) }
  for (i in c(2, 4)) { picked[i] <- table[z[i], g[i]] * a }
  w[1:2] ~ ddirch(c(1, 2))
  a ~ dnorm(0, 1)
  most <- max(g)
  product <- table %*% effect
  twice[1:2, 1:3] <- 2 * table + a
  centred <- inprod(x - mean(x), level) / length(x)
  new ~ dnorm(a, 1)
}""")
DATA = {
    "G": np.array(3.0),
    "N": np.array(5.0),
    "y": np.array([0.3, -1, np.nan, 2, 0.5]),
    "x": np.arange(5.0),
    "g": np.array([1.0, 2, 3, 3, 1]),
    "table": np.arange(6.0).reshape(2, 3),
}


@pytest.fixture(scope="module")
def from_jags():
    bound = bind(IDIOMS, DATA)
    names = bound.names_with(Role.FREE, Role.DERIVED)
    with closing(JagsSampler(Job(jags_program(IDIOMS, DATA, names), [{}], 1, 50))) as sampler:
        return {name: v.reshape(20, -1) for name, v in sampler.draw(20).values.items()}


def test_each_cell_gets_its_role():
    roles = {
        name: [Role(r).name[:3] for r in v.role] for name, v in bind(IDIOMS, DATA).variables.items()
    }
    assert roles["y"] == ["OBS", "OBS", "FOR", "OBS", "OBS"]
    assert roles["z"] == ["FRE", "FRE", "FOR", "FRE", "FRE"]
    assert roles["effect"] == ["CON", "FRE", "FRE"]
    assert roles["picked"] == ["UND", "DER", "UND", "DER"]
    assert (roles["most"], roles["new"]) == (["CON"], ["FOR"])


@pytest.mark.parametrize("shuffle", range(4))
def test_derived_nodes_equal_those_of_jags_in_any_order_of_statements(from_jags, shuffle):
    statements = random.Random(shuffle).sample(IDIOMS.statements, len(IDIOMS.statements))
    bound = bind(replace(IDIOMS, statements=tuple(statements)), DATA)
    complete = Completion(bound, from_jags.__getitem__, 20, (0,))
    for name in bound.names_with(Role.DERIVED):
        np.testing.assert_allclose(complete(name), from_jags[name], err_msg=name)


def test_pruning_leaves_the_density_as_it_was(from_jags):
    bound = bind(IDIOMS, DATA)
    free, pruned = {name: from_jags[name] for name in bound.names_with(Role.FREE)}, prune(bound)
    assert not pruned.blocks_with(Role.FORWARD)
    assert np.isfinite(log_density(bound, free)).all()
    np.testing.assert_allclose(log_density(pruned, free), log_density(bound, free))


def test_forward_draws_do_not_depend_on_the_order_of_asking():
    bound = bind(parse_model("model { a ~ dnorm(0, 1)  b ~ dnorm(a, 1e6)  c ~ dexp(1) }"), {})
    first, second = forward_sample(bound, 50, (1,)), forward_sample(bound, 50, (1,))
    asked = [first(name) for name in "abc"], [second(name) for name in "cba"][::-1]
    np.testing.assert_array_equal(*asked)
    np.testing.assert_allclose(first("a"), first("b"), atol=0.01)


@pytest.mark.parametrize(
    ("law", "exact"),
    [
        ("dnorm(1, 0.25) T(0, 2)", stats.truncnorm(-0.5, 0.5, 1, 2)),
        ("dnorm(0, 1) T(9, )", stats.truncnorm(9, np.inf)),
        ("dnorm(0, 1) T(, -9)", stats.truncnorm(-np.inf, -9)),
        ("dexp(2) T(3, )", stats.expon(3, 0.5)),
    ],
)
def test_truncation_renormalises_and_draws_in_far_tails(law, exact):
    spec = parse_model(f"model {{ x ~ {law} }}")
    draws = forward_sample(bind(spec, {}), 2000, (1,))("x")[:, 0]
    assert stats.kstest(draws, exact.cdf).pvalue > 0.001
    assert log_density(bind(spec, {"x": draws[0]}), {})[0] == pytest.approx(exact.logpdf(draws[0]))


def test_truncation_of_counts_includes_both_ends():
    spec = parse_model("model { x ~ dpois(3) T(2, 4) }")
    mass = stats.poisson.pmf([2, 3, 4], 3)
    got = [np.exp(log_density(bind(spec, {"x": np.array(k)}), {})[0]) for k in (2.0, 3.0, 4.0)]
    np.testing.assert_allclose(got, mass / mass.sum())
    draws = forward_sample(bind(spec, {}), 4000, (1,))("x")[:, 0]
    assert stats.chisquare(np.bincount(draws.astype(int))[2:], 4000 * np.array(got)).pvalue > 0.001


@pytest.mark.parametrize(
    ("text", "ends", "whole"),
    [
        ("s + 2", (2, np.inf), False),
        ("1 / sqrt(s)", (0, np.inf), False),
        ("ilogit(m) * 3", (0, 3), False),
        ("m * s", (-np.inf, np.inf), False),
        ("1 / (p - 0.5)", (-np.inf, np.inf), False),
        ("pow(m, 2)", (0, np.inf), False),
        ("1 - k", (-4, 1), True),
        ("k / 2", (0, 2.5), False),
        ("1 + step(m)", (1, 2), True),
    ],
)
def test_ranges_follow_from_the_model(text, ends, whole):
    spec = parse_model("model { s ~ dexp(1)  m ~ dnorm(0, 1)  p ~ dbeta(1, 1)  k ~ dbin(p, 5) }")
    values, expr = ValueRanges(bind(spec, {})), parse_expression(text)
    assert (values.range(expr), values.is_whole(expr)) == (ends, whole)
