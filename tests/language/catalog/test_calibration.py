"""Simulation-based calibration of the distributions that JAGS lacks.

One model holds many independent replicates, so that one fit gives the ranks of them all.
"""

import numpy as np
import pytest
from scipy import stats

import bayesrun as br

from .table import MAP, PROPER

MODEL = br.Model.from_jags("""model {
  for (r in 1:R) {
    boundary[r] ~ dgamma(20, 15)
    nondecision[r] ~ dunif(0.1, 0.5)
    bias[r] ~ dbeta(8, 8)
    drift[r] ~ dnorm(0.5, 1)
    direction[r] ~ dvonmises(3, 2)
    kappa[r] ~ dgamma(6, 2)
    for (t in 1:5) {
      time[r, t] ~ dwiener(boundary[r], nondecision[r], bias[r], drift[r])
      angle[r, t] ~ dvonmises(direction[r], kappa[r])
    }
    tau[r] ~ dgamma(4, 2)
    field[r, 1:6] ~ car.normal(adj[], weights[], num[], tau[r])
    precision[r] ~ dgamma(4, 2)
    gamma[r] ~ dunif(min.bound(C[], adj[], num[], M[]), max.bound(C[], adj[], num[], M[]))
    proper[r, 1:6] ~ car.proper(rep(1, 6), C[], adj[], num[], M[], precision[r], gamma[r])
    for (i in 1:6) { y[r, i] ~ dnorm(field[r, i], 4) }
  }
}""")
DATA = {"R": 40, "adj": MAP[0], "weights": MAP[1], "num": MAP[2], "C": PROPER[0], "M": PROPER[3]}
PARAMETERS = [
    "boundary",
    "nondecision",
    "bias",
    "drift",
    "direction",
    "kappa",
    "tau",
    "field",
    "precision",
    "gamma",
]


@pytest.fixture(scope="module")
def truth_and_fit():
    prior = MODEL.prior(DATA, draws=1, seed=1)
    truth = {name: np.asarray(prior[name])[0, 0] for name in PARAMETERS}
    made = {name: np.asarray(prior[name])[0, 0] for name in ("time", "angle", "proper", "y")}
    made["angle"] = made["angle"] % (2 * np.pi)
    return truth, MODEL.fit(DATA | made, chains=2, draws=300, seed=1)


@pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")
@pytest.mark.parametrize("name", PARAMETERS)
def test_the_truth_ranks_uniformly_among_the_draws(truth_and_fit, name):
    truth, fit = truth_and_fit
    ranks = (np.asarray(fit[name]) < truth[name]).mean((0, 1))
    for column in ranks.T[[0, 4]] if name == "field" else [ranks]:
        assert_uniform(column)


def assert_uniform(ranks):
    """The bound on their spread is about three standard errors."""
    assert stats.kstest(ranks, "uniform").pvalue > 0.002
    assert abs(ranks.std() - 12**-0.5) < 0.5 / np.sqrt(len(ranks))


@pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")
def test_they_predict_and_cross_validate(truth_and_fit):
    _, fit = truth_and_fit
    assert fit.backend == "stan"
    predicted = fit.predict()
    for name in "time", "angle", "proper", "y":
        assert np.isfinite(np.asarray(predicted[name])).all()
    assert (np.abs(predicted["time"]) > np.asarray(fit["nondecision"])[..., None]).all()
    assert np.isfinite(fit.loo(outcome="time").elpd)


class Zeros(br.Model):
    copy, row = br.Dim(), br.Dim()
    exposure = br.Data(copy, row)
    extra = br.Beta(3, 5).over(copy)
    barrier = br.Beta(3, 5).over(copy)
    absent = br.Beta(3, 5).over(copy)
    mean = br.Gamma(6, rate=4).over(copy)
    rate = br.Gamma(6, rate=4).over(copy)
    scale = br.Gamma(6, rate=4).over(copy)
    counts = br.ZeroInflated(br.Poisson(mean * exposure), p=extra).observed()
    visits = br.Hurdle(br.Poisson(rate * exposure), p=barrier).observed()
    amounts = br.Hurdle(br.Gamma(2, rate=scale * exposure), p=absent).observed()


PARTIAL_ROWS = br.Model.from_jags("""model {
  for (r in 1:R) {
    centre[r] ~ dnorm(0, 1)
    location[r] ~ dnorm(0, 1)
    for (j in 1:3) { m[r, j] <- centre[r] * j  l[r, j] <- location[r] * j }
    for (i in 1:2) {
      normal[r, i, 1:3] ~ dmnorm(m[r, ], P)
      student[r, i, 1:3] ~ dmt(l[r, ], P, 3)
    }
  }
}""")
COPIES = 60
on_both_engines = pytest.mark.parametrize("backend", ["jags", "stan"])


def ranks_of(fit, name, truth):
    return (np.asarray(fit[name]) < truth).mean((0, 1))


@on_both_engines
@pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")
def test_added_zeros_are_calibrated(backend):
    given = {"exposure": np.tile(np.linspace(0.5, 1.5, 8), (COPIES, 1))}
    prior = Zeros().prior(given, draws=1, seed=1)
    given |= {name: np.asarray(prior[name])[0, 0] for name in ("counts", "visits", "amounts")}
    fit = Zeros().fit(given, backend=backend, chains=1, draws=200, warmup=150, seed=1)
    for name in "extra", "barrier", "absent", "mean", "rate", "scale":
        assert_uniform(ranks_of(fit, name, np.asarray(prior[name])[0, 0]))


@on_both_engines
@pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")
def test_partly_missing_rows_are_calibrated(backend):
    given = {"R": COPIES, "P": np.linalg.inv(3 + 2 * np.eye(3))}
    prior = PARTIAL_ROWS.prior(given, draws=1, seed=1)
    truth = {n: np.asarray(prior[n])[0, 0] for n in ("centre", "location", "normal", "student")}
    missing = np.array([[False, False, True], [True, True, False]])
    given |= {name: np.where(missing, np.nan, truth[name]) for name in ("normal", "student")}
    fit = PARTIAL_ROWS.fit(given, backend=backend, chains=1, draws=400, warmup=150, seed=1)
    for name, values in truth.items():
        ranks = ranks_of(fit, name, values)
        for column in ranks[:, missing].T if ranks.ndim > 1 else [ranks]:
            assert_uniform(column)
