import numpy as np
import pytest
from scipy import stats

import bayesrun as br
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.passes.reduce.m_arrays import reduce_m_arrays
from bayesrun.compiler.targets import ENGINES
from tests.compiler.passes.support import assert_means, both_densities, bound_model

YEARS = 9
MODEL = """
for (t in 1:(T - 1)) {{
  m[t, 1:T] ~ dmulti(pr[t, ], released[t])
  q[t] <- 1 - p[t]
  pr[t, t] <- s[t] * p[t]
  for (j in (t + 1):(T - 1)) {{ pr[t, j] <- {cell} }}
  for (j in 1:(t - 1)) {{ pr[t, j] <- 0 }}
  pr[t, T] <- {rest}
  {rates}
}}
a ~ dunif(0, 1)
b ~ dunif(0, 1)
"""
USUAL = {
    "cell": "prod(s[t:j]) * prod(q[t:(j - 1)]) * p[j]",
    "rest": "1 - sum(pr[t, 1:(T - 1)])",
    "rates": "e[t] ~ dnorm(0, 4); logit(s[t]) <- logit(a) + e[t]; p[t] ~ dbeta(2, 2 + b)",
}
CONSTANT = "s[t] <- a; p[t] <- b"


def cells(s, p):
    """For constant rates, with an axis in front for each of theirs."""
    lag = np.arange(YEARS - 1) - np.arange(YEARS - 1)[:, None]
    s, p = (np.asarray(rate)[..., None, None] for rate in (s, p))
    seen = np.where(lag >= 0, s * p * (s * (1 - p)) ** lag.clip(0), 0)
    return np.concatenate([seen, 1 - seen.sum(-1, keepdims=True)], axis=-1)


COUNTS = np.random.default_rng(1).multinomial(30, cells(0.7, 0.4))
DATA = {"T": YEARS, "m": COUNTS, "released": COUNTS.sum(1)}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"rates": CONSTANT},
        {"rates": "s[t] <- a * b; p[t] <- 0.4"},
        {"cell": "prod(s[t:j]) * prod(1 - p[t:(j - 1)]) * p[j]"},
        {"cell": "prod(s[t:(j - 1)] * q[t:(j - 1)]) * s[j] * p[j]"},
        {"cell": "prod(s[t:j]) * prod(q[t:j]) * p[j] / q[j]"},
        {"cell": "pr[t, j - 1] / p[j - 1] * q[j - 1] * s[j] * p[j]"},
        {"cell": "0.5 * prod(s[t:j]) * prod(q[t:(j - 1)]) * p[j]"},
        {"rest": "1 - sum(pr[t, t:(T - 1)])"},
    ],
)
def test_the_density_is_unchanged(change, engine):
    old = bound_model(MODEL.format(**USUAL | change), **DATA)
    rewrite = reduce_m_arrays(old, Context(engine))
    np.testing.assert_allclose(*both_densities(old, rewrite), rtol=1e-10)
    assert rewrite.model.variables["chance"].size < 12 * YEARS


@pytest.mark.parametrize(
    "change",
    [
        {"rest": "1 - sum(pr[t, 1:(T - 2)])"},  # JAGS rescales the row to add up to 1
        {"rest": "2 - sum(pr[t, 1:(T - 1)])"},
        {"rates": "s[t] <- 1.2 * a + 0; p[t] <- b"},  # a factor may pass 1
        {"cell": "prod(s[t:j]) * prod(q[t:(j - 1)]) * p[j] / (1 + a)"},
    ],
)
def test_other_multinomials_are_left(change):
    old = bound_model(MODEL.format(**USUAL | change), **DATA)
    assert reduce_m_arrays(old, Context("jags")) is None


@pytest.mark.parametrize("backend", ENGINES)
def test_a_fit_matches_a_grid(backend):
    model = br.Model.from_jags(f"model {{ {MODEL.format(**USUAL | {'rates': CONSTANT})} }}")
    fit = model.fit(DATA, backend=backend, seed=1)
    assert any("Reduced m " in note for note in fit.rewrites)
    s, p = np.meshgrid(*[np.linspace(0.2, 0.99, 120)] * 2)
    weights = np.exp(stats.multinomial.logpmf(COUNTS, 30, cells(s, p)).sum(-1))
    exact = {"a": s, "b": p}
    assert_means(fit, {n: (fit[n], np.average(at, weights=weights)) for n, at in exact.items()})


def test_a_remainder_with_no_count_still_keeps_the_cells_from_passing_one():
    old = bound_model(
        """a ~ dunif(0, 1)  b ~ dunif(0, 1)
        for (t in 1:9) {
          m[t, ] ~ dmulti(pr[t, ], 5)
          for (j in 1:3) { pr[t, j] <- prod(s[1:ifelse(t == 1, 1, j)]) * ifelse(t == 1, 1, 0.3) }
          pr[t, 4] <- 1 - sum(pr[t, 1:3])
        }
        s[1] <- a  s[2] <- b  s[3] <- b""",
        m=[[2, 2, 1, 0]] + [[1, 1, 1, 2]] * 8,
    )
    new = prune(reduce_m_arrays(old, Context("jags")).model)
    points = {"a": np.array([[0.3], [0.4]]), "b": np.full((2, 1), 0.5)}
    assert np.isfinite(log_density(old, points)).tolist() == [True, False]
    np.testing.assert_allclose(log_density(new, points), log_density(old, points))
