"""Long change-point models, against the sum over every value."""

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

import bayesrun as br
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.marginalize.discrete.change_points import sum_out_change_point
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import Target

T = 1500
rng = np.random.default_rng(1)
DATA = {
    "T": T,
    "y": rng.poisson(np.where(np.arange(T) < 250, 3.5, 3.0)),
    "x": rng.normal(size=T),
    "shuffled": rng.permutation(T) + 0.5,
    "weights": np.r_[0, 0, rng.random(T - 2)],
}


def model(rate, prior="dcat(weights)"):
    return br.Model.from_jags(f"""model {{
      for (k in 1:2) {{ r[k] ~ dgamma(2, 1) }}
      change ~ {prior}
      for (t in 1:T) {{ y[t] ~ dpois(rate[t])  rate[t] <- {rate} }}
    }}""")


def rewritten(rate, prior="dcat(weights)"):
    bound = Problem.pose(model(rate, prior).spec, DATA).bound
    with np.errstate(all="ignore"):
        return bound, sum_out_change_point(bound, Context(Target.STAN))


@pytest.mark.parametrize(
    ("rate", "prior"),
    [
        ("r[1 + step(t - change)]", "dcat(weights)"),
        ("ifelse(change > t, r[1], r[2])", "dbin(0.4, T)"),
        ("ifelse(t <= change, r[1], 3)", "dpois(300) T(1, T)"),
        ("(t < change) * r[1] + (t >= change) * r[2] * exp(x[t] / 9)", "dcat(weights)"),
        ("r[1 + step(shuffled[t] - 2 * change + 100)]", "dcat(weights)"),
        ("r[1 + (t > T - change)]", "dcat(weights)"),
    ],
)
def test_the_sum_is_that_over_every_value(rate, prior):
    bound, rewrite = rewritten(rate, prior)
    r = np.array([[3.4, 2.9]])
    joint = log_density(bound, {"r": r.repeat(T + 1, 0), "change": np.arange(T + 1.0)})
    assert log_density(rewrite.model, {"r": r})[0] == pytest.approx(logsumexp(joint), rel=1e-12)


@pytest.mark.parametrize(
    "rate",
    [
        "r[1] + step(t - change) * (t - change) / T",
        "r[1 + (abs(t - change) < 9)]",
        "r[1 + step(t - change) * step(change + 9 - t)]",
        "r[1 + step(t - shuffled[change])]",
        "r[1 + step(t - change * x[t])]",
        "r[1 + step(t - change * r[1])]",
        "r[1] * step(t - change)",
    ],
)
def test_rows_that_do_not_switch_once_are_left_to_the_general_sum(rate):
    assert rewritten(rate)[1] is None


def test_a_long_series_on_stan_has_the_exact_posterior():
    n = 5000
    y = rng.poisson(np.where(np.arange(n) < 2000, 4.0, 3.0))
    data = {"T": n, "y": y, "weights": np.ones(n)}
    fit = model("r[1 + step(t - change)]").fit(data, backend="stan", seed=1, draws=400)
    rows, early = np.arange(n), np.r_[0, np.cumsum(y)[:-1]]
    sides = (early + 2, rows + 1), (y.sum() - early + 2, n - rows + 1)
    evidence = sum(gammaln(shape) - shape * np.log(rate) for shape, rate in sides)
    mass = np.exp(evidence - logsumexp(evidence))
    exact = {"change": mass @ (rows + 1), "r[1]": mass @ np.divide(*sides[0])}
    table = fit.summary()
    for name, mean in exact.items():
        assert abs(table.loc[name, "mean"] - mean) < 4 * table.loc[name, "mcse"]
    constant = gammaln(y + 1).sum() + np.log(n)
    assert fit.log_evidence().value == pytest.approx(logsumexp(evidence) - constant, abs=0.1)
