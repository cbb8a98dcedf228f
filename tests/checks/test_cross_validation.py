"""Scores against closed forms and grids, with each unit's own unknowns summed out."""

import itertools

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from scipy.special import logsumexp

import bayesrun as br
from bayesrun.checks.criteria.pointwise import pointwise
from bayesrun.checks.criteria.psis import leave_out

pytestmark = pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")
RNG = np.random.default_rng(3)
SITES = np.repeat(np.arange(8), [2, 3, 4, 5] * 2)
ROWS = pd.DataFrame({"site": [f"s{n}" for n in SITES], "x": RNG.normal(size=len(SITES))})
ROWS["y"] = 1 + RNG.normal(size=8)[SITES] + RNG.normal(size=len(SITES)) / 2
HIERARCHY = """mu ~ dnorm(0, 0.25)  for (j in 1:J) { a[j] ~ dnorm(mu, 1) }
               for (i in 1:N) { y[i] ~ dnorm(a[site[i]], 4) }"""
SAME_SITE = SITES[:, None] == SITES
COVARIANCE = 4 + SAME_SITE + np.eye(len(SITES)) / 4
EVERY_WAY = list(itertools.product(["jags", "stan"], [True, False]))


def held_out(rows, fold, covariance=COVARIANCE):
    """log p(y[rows] | y outside the fold)."""
    y = ROWS["y"].to_numpy()

    def marginal(kept):
        return stats.multivariate_normal(cov=covariance[kept][:, kept]).logpdf(y[kept])

    return marginal(rows | ~fold) - marginal(~fold)


@pytest.mark.parametrize(("backend", "optimize"), EVERY_WAY)
def test_a_normal_hierarchy_by_group(run, backend, optimize):
    fit = run(HIERARCHY, ROWS, backend=backend, optimize=optimize, draws=2000)
    loo = fit.loo(by="site")
    exact = [held_out(site == SITES, site == SITES) for site in range(8)]
    assert_allclose(loo.pointwise["elpd"], exact, atol=0.05)
    assert list(loo.pointwise.index) == [f"s{n}" for n in range(8)]
    assert "8 groups by site" in repr(loo)
    assert "with a integrated out" in repr(loo)
    assert not loo.warnings
    for by in ("a", ROWS["site"], SITES):
        assert fit.loo(by=by).elpd == pytest.approx(loo.elpd)
    assert fit.waic(by="site").elpd == pytest.approx(sum(exact), abs=0.2)


@pytest.mark.parametrize(
    ("by", "backend", "optimize"), [(None, "jags", True), *(("site", *way) for way in EVERY_WAY)]
)
def test_kfold_of_a_normal_hierarchy(run, tmp_path, by, backend, optimize):
    fit = run(HIERARCHY, ROWS, backend=backend, optimize=optimize, draws=2000)
    table = fit.kfold(3, by=by, out=tmp_path, jobs=1).pointwise
    units = SITES if by else np.arange(len(SITES))
    folds = table["fold"].to_numpy()
    exact = [held_out(units == n, folds[units] == fold) for n, fold in enumerate(folds)]
    assert_allclose(table["elpd"], exact, atol=0.12)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "fits").iterdir()}
    assert fit.kfold(3, by=by, out=tmp_path).pointwise.equals(table)
    assert written == {path: path.stat().st_mtime_ns for path in (tmp_path / "fits").iterdir()}


class Slopes(br.Model):
    row = br.Dim()
    site = br.Index(row)
    x = br.Data(row)
    mu = br.Normal(0, sd=2)
    a = br.Normal(mu, sd=1).over(site)
    b = br.Normal(0, sd=0.5).over(site)
    y = br.Normal(a[site] + b[site] * x, sd=0.5).observed()


def test_two_effects_and_a_comparison_by_group(run):
    fits = {
        "slopes": run(Slopes(), ROWS),
        "levels": run(HIERARCHY, ROWS),
        "pooled": run("mu ~ dnorm(0, 0.25) for (i in 1:N) { y[i] ~ dnorm(mu, 1) }", ROWS),
    }
    covariances = {
        "slopes": COVARIANCE + SAME_SITE * np.outer(ROWS["x"], ROWS["x"]) / 4,
        "levels": COVARIANCE,
        "pooled": 4 + np.eye(len(SITES)),
    }
    table = br.compare_models(fits, by="site").table
    for name, covariance in covariances.items():
        exact = sum(held_out(site == SITES, site == SITES, covariance) for site in range(8))
        assert table.loc[name, "elpd"] == pytest.approx(exact, abs=0.4)
    del fits["pooled"]
    found = br.compare_models(fits, "kfold", by="site", k=2, jobs=1).criteria
    folds = found["levels"].pointwise["fold"].to_numpy()
    for name, own in found.items():
        exact = [
            held_out(n == SITES, folds[SITES] == folds[n], covariances[name]) for n in range(8)
        ]
        assert_allclose(own.pointwise["elpd"], exact, atol=0.1)


def test_a_bounded_effect(run):
    model = "m ~ dunif(2, 6) for (j in 1:J) { p[j] ~ dbeta(m, 3)  k[j] ~ dbin(p[j], 20) }"
    k = np.array([0, 7, 12, 20])
    fit = run(model, {"k": k}, draws=100)
    exact = stats.betabinom.logpmf(k[:, None, None], 20, fit["m"], 3)
    assert_allclose(pointwise(fit.problem, fit, "j").values, exact, atol=2e-3)


OCCUPANCY = """psi ~ dunif(0, 1)  p ~ dunif(0, 1)
  for (i in 1:S) { z[i] ~ dbern(psi)  for (j in 1:J) { y[i, j] ~ dbern(z[i] * p) } }"""


def on_a_grid(seen):
    """Each site's likelihood, with missing visits left out."""
    psi, p = np.meshgrid(*[(np.arange(150) + 0.5) / 150] * 2)
    hits, misses = ((seen == value).sum(1)[:, None] for value in (1, 0))
    psi, p = psi.ravel(), p.ravel()
    return np.log(psi * p**hits * (1 - p) ** misses + (1 - psi) * (hits == 0))


def grid_held_out(y, cells, fold):
    rest, more = np.where(fold, np.nan, y), np.where(fold & ~cells, np.nan, y)
    return logsumexp(on_a_grid(more).sum(0)) - logsumexp(on_a_grid(rest).sum(0))


def detections(visits):
    rng = np.random.default_rng(1)
    return (rng.random((24, visits)) < 0.4) * (rng.random((24, 1)) < 0.6) * 1.0


@pytest.mark.parametrize(("backend", "optimize"), EVERY_WAY)
def test_occupancy(run, backend, optimize):
    y = detections(5 if optimize else 3)
    fit = run(OCCUPANCY, {"y": y}, backend=backend, optimize=optimize, draws=1000)
    site, visit = np.indices(y.shape)
    for by, units in ((None, site * y.shape[1] + visit), ("z", site), ("i", site), ("j", visit)):
        exact = [grid_held_out(y, units == n, units == n) for n in np.unique(units)]
        assert_allclose(fit.loo(by=by).pointwise["elpd"], exact, atol=0.5 if by == "j" else 0.06)
    assert "z integrated out" in fit.loo().notes[0]
    table = fit.kfold(2, by="z", jobs=1).pointwise
    folds = table["fold"].to_numpy()
    exact = [grid_held_out(y, site == n, folds[site] == folds[n]) for n in range(len(y))]
    assert_allclose(table["elpd"], exact, atol=0.08)


def test_states_that_the_data_imply_are_not_given_away(run):
    y = detections(3)
    known = np.where(y.any(1), 1, np.nan)
    exact = sum(
        grid_held_out(y, cell, cell) for cell in np.eye(y.size, dtype=bool).reshape(-1, 24, 3)
    )
    assert run(OCCUPANCY, {"y": y, "z": known}).loo().elpd == pytest.approx(exact, abs=0.3)
    known[np.isnan(known).argmax()] = 1  # from another source, so it is an observation
    assert list(run(OCCUPANCY, {"y": y, "z": known}, draws=50).log_likelihood()) == ["z", "y"]


@pytest.mark.parametrize("gap", [0.2, 0.8, 6, 12])
def test_an_effect_beside_a_class(run, gap):
    model = """w ~ dbeta(2, 2)
      for (j in 1:J) { z[j] ~ dbern(w)  a[j] ~ dnorm(0, 1 / 25)
                       y[j] ~ dnorm(a[j] + gap * z[j], 25) }"""
    y = np.array([0, 6, 3])
    fit = run(model, {"y": y, "gap": gap}, draws=100)
    each = stats.norm.pdf(y[:, None, None], [[[[0]]], [[[gap]]]], np.sqrt(25 + 1 / 25))
    found = pointwise(fit.problem, fit, "j")
    exact = np.log((1 - fit["w"]) * each[0] + fit["w"] * each[1])
    assert_allclose(found.values, exact, atol=5e-3)
    assert "a, z integrated out" in found.notes[0]


def test_an_outlier_gives_an_effect_two_peaks(run):
    """One is where the prior wants it, and a narrow one is at the observation."""
    model = "m ~ dnorm(0, 25)  for (j in 1:J) { a[j] ~ dnorm(m, 1)  y[j] ~ dt(a[j], 400, 3) }"
    y, a = np.array([0.5, 5, 5.5, -6]), np.arange(-9, 9, 0.005)[:, None, None, None]
    fit = run(model, {"y": y}, draws=25)
    each = stats.norm.pdf(a, fit["m"]) * stats.t.pdf(y[:, None, None], 3, a, 0.05)
    assert_allclose(pointwise(fit.problem, fit, "j").values, np.log(each.sum(0) * 0.005), atol=0.03)


def test_two_effects_beside_a_class(run):
    model = """w ~ dbeta(2, 2)
      for (j in 1:2) { z[j] ~ dbern(w)  a[j] ~ dnorm(0, 1 / 25)  b[j] ~ dnorm(0, 1)
                       for (t in 1:3) { y[j, t] ~ dnorm(a[j] + b[j] * t + 6 * z[j], 100) } }"""
    y, t = np.array([[3, 3.5, 4], [6, 5, 4]]), np.arange(1, 4)
    fit, law = run(model, {"y": y}, draws=25), 25 + np.outer(t, t) + np.eye(3) / 100
    low, high = (stats.multivariate_normal(cov=law).pdf(y - gap)[:, None, None] for gap in (0, 6))
    exact = np.log((1 - fit["w"]) * low + fit["w"] * high)
    assert_allclose(pointwise(fit.problem, fit, "j").values, exact, atol=5e-3)


def test_smoothed_weights_are_those_of_arviz():
    from arviz_stats.base import array_stats

    rng = np.random.default_rng(1)
    moves = rng.normal(size=(12, 2, 500))
    moves[6:] = signal.lfilter([0.6], [1, -0.8], moves[6:])
    logs = -((moves * np.linspace(0.1, 1.3, 12)[:, None, None] + 1) ** 2) / 2
    for own, elpd, _, shape in zip(logs, *leave_out(logs), strict=True):
        efficiency = array_stats.ess(np.exp(own), method="mean", relative=True)
        weights, wanted = array_stats.psislw(own.ravel(), r_eff=efficiency)
        assert (elpd, shape) == pytest.approx((logsumexp(weights + own.ravel()), float(wanted)))


def test_a_tail_that_cannot_be_fitted_is_flagged_only_if_a_draw_dominates():
    moves = np.random.default_rng(1).normal(size=(2, 500))
    logs = np.array([0 * moves, -1.0 * (moves > 0), -1e4 * moves**2])
    elpd, _, shape = leave_out(logs)
    assert_allclose(elpd, np.log(1000) - logsumexp(-logs, axis=(1, 2)), atol=1e-12)
    assert_allclose(shape, [np.nan, np.nan, np.inf])


def test_an_n_mixture(run):
    model = """rate ~ dgamma(400, 5)  p ~ dbeta(10, 90)
      for (i in 1:S) { n[i] ~ dpois(rate)  for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) } }"""
    y = np.array([[8, 6], [11, 9], [4, 7]])
    fit, n = run(model, {"y": y}, draws=50), np.arange(400)[:, None, None, None, None]
    prior = stats.poisson.pmf(n, fit["rate"][..., None, None])
    each = stats.binom.pmf(y, n, fit["p"][..., None, None])
    exact = (prior * each * each[..., ::-1]).sum(0) / (prior * each[..., ::-1]).sum(0)
    assert_allclose(fit.log_likelihood()["y"], np.log(exact), atol=1e-4)


def test_a_hidden_chain(run):
    model = """stay ~ dbeta(8, 2)  z[1] ~ dbern(0.5)
      for (t in 2:N) { z[t] ~ dbern(ifelse(z[t - 1], stay, 1 - stay)) }
      for (t in 1:N) { y[t] ~ dnorm(3 * z[t], 1) }"""
    y = np.array([0.2, -1, 2.5, 3.3, 0.9, 40])
    fit = run(model, {"y": y}, draws=50)
    paths = np.array(list(itertools.product([0, 1], repeat=6)))
    moves, stay = abs(np.diff(paths)).sum(1), fit["stay"][..., None]
    each = stats.norm.logpdf(y, 3 * paths)
    joint = (moves * np.log(1 - stay) + (5 - moves) * np.log(stay) + each.sum(1))[..., None]
    exact = logsumexp(joint, 2) - logsumexp(joint - each, 2)
    assert_allclose(fit.log_likelihood()["y"], exact, atol=1e-8)


def test_censored_times_in_a_mixture(run):
    model = """w ~ dbeta(2, 2)  rate ~ dgamma(4, 4)
      for (i in 1:N) { z[i] ~ dbern(w)  t[i] ~ dexp(rate * (1 + 4 * z[i]))
                       over[i] ~ dinterval(t[i], 2) }"""
    t = np.array([0.1, np.nan, 1.5, np.nan, 0.4])
    fit = run(model, {"t": t, "over": np.isnan(t) * 1}, draws=500)
    w, rate = fit["w"][..., None], fit["rate"][..., None]
    slow, fast = (
        np.where(np.isnan(t), np.exp(-2 * r), r * np.exp(-r * t)) for r in (rate, 5 * rate)
    )
    assert_allclose(fit.log_likelihood()["t"], np.log((1 - w) * slow + w * fast))


def test_kfold_hides_censoring_and_keeps_statistics(run):
    model = """rate ~ dgamma(2, 1)
      for (i in 1:N) { t[i] ~ dexp(rate)  over[i] ~ dinterval(t[i], 2) }
      m ~ dnorm(mean(w), 1)  for (k in 1:2) { w[k] ~ dnorm(0, 1)  v[k] ~ dnorm(m, 1) }"""
    t = np.array([0.1, np.nan, 1.5])
    fit = run(model, {"t": t, "over": [0, 1, 0], "w": [1, 2], "v": [0, 1]})
    events, times = 1.0 * ~np.isnan(t), np.nan_to_num(t, nan=2)
    shape, rate = 2 + events.sum() - events, 1 + times.sum() - times
    exact = shape * np.log(rate / (rate + times)) + events * np.log(shape / (rate + times))
    table = fit.kfold(3, outcome=["t", "w"], jobs=1).pointwise
    assert_allclose(table["elpd"][3:], stats.norm.logpdf([1, 2]))
    assert_allclose(fit.kfold(outcome="t", jobs=1).pointwise["elpd"], exact, atol=0.1)


def test_one_outcome_of_several(run):
    model = "mu ~ dnorm(0, 1) for (i in 1:N) { y[i] ~ dnorm(mu, 1) }"
    data = {"y": pd.Series({"ann": 0.1, "bo": 0.4, "cy": 25})}
    fits = {"one": run(model, data), "two": run(model + " w ~ dnorm(mu, 1)", data | {"w": 3})}
    with pytest.raises(br.DataError, match="outcome="):
        br.compare_models(fits)
    assert len(br.compare_models(fits, outcome="y").criteria["two"].pointwise) == 3
    loo = fits["one"].loo()
    assert "y[cy]" in loo.warnings[0]
    assert "kfold" in loo.warnings[0]
    assert loo.pointwise["pareto_k"].max() > loo.pareto_limit
    with pytest.raises(br.ModelError, match="no outcome 'v'"):
        fits["two"].loo(outcome="v")
    with pytest.raises(br.ModelError, match="w belongs to exactly one i"):
        fits["two"].loo(by="i")
    with pytest.raises(br.ModelError, match="no column, dimension or variable site"):
        fits["one"].loo(by="site")


def test_a_hand_written_log_lik(run):
    port = br.Model.from_stan("""
      data { int N; vector[N] y; array[N] int site; }  parameters { real mu; }
      model { mu ~ normal(0, 2); y ~ normal(mu, 1); }
      generated quantities { vector[N] log_lik;
                             for (i in 1:N) log_lik[i] = normal_lpdf(y[i] | mu, 1); }""")
    fit = run(port, ROWS, backend="stan")
    rows, covariance = np.arange(len(SITES)), 4 + np.eye(len(SITES))
    for by, units in ((None, rows), ("site", SITES)):
        exact = sum(held_out(units == n, units == n, covariance) for n in np.unique(units))
        assert fit.loo(by=by).elpd == pytest.approx(exact, abs=0.4)
    assert az.loo(fit.to_arviz()).elpd == pytest.approx(fit.loo().elpd, abs=0.05)
    assert fit.waic().elpd == pytest.approx(fit.loo().elpd, abs=0.1)
    table = br.compare_models({"port": fit, "levels": run(HIERARCHY, ROWS)}).table
    assert table.index[0] == "levels"


def test_the_deviance(run, tmp_path):
    fit = run(HIERARCHY, ROWS, monitor=["mu", "deviance"])
    exact = -2 * stats.norm.logpdf(ROWS["y"].to_numpy(), fit["a"][..., SITES], 0.5).sum(-1)
    assert_allclose(fit["deviance"], exact)
    assert list(br.load(fit.save(tmp_path / "fit.parquet")).summary().index) == ["mu", "deviance"]


def test_a_censored_value_is_no_constraint(run):
    model = (
        "for (i in 1:3) { t[i] ~ dexp(0.5)  NAME[i] ~ dinterval(t[i], 2)  m[i] ~ dnorm(t[i], 1) }"
    )

    def fit(name):
        return run(model.replace("NAME", name), {name: [1, 1, 1], "m": [3, 3, 3]}, draws=500)

    with pytest.raises(br.ModelError, match="observation or a constraint"):
        fit("late").waic()
    assert list(fit("observed.late").log_likelihood()) == ["observed.late", "m"]
    assert list(fit("constraint.late").log_likelihood()) == ["m"]


@pytest.mark.parametrize(
    ("law", "value"),
    [
        ("dbern(exp(-(y[i] - m)^2 / 2) / 10000)", 1),
        ("dbern(exp(-(y[i] - m)^2 / 2 - 1))", 1),
        ("dbin(exp(-(y[i] - m)^2 / 2) * 0.001, 1)", 1),
        ("dpois((y[i] - m)^2 / 2 + 3)", 0),
    ],
)
def test_a_trick_under_any_name_is_remarked(law, value):
    model = br.Model.from_jags(f"model {{ m ~ dnorm(0, 1) for (i in 1:2) {{ o[i] ~ {law} }} }}")
    assert "trick" in model.quap({"y": [0, 1], "o": [value] * 2}, seed=1).waic().warnings[0]


def test_a_rare_event_is_no_trick(run):
    fit = run("z ~ dbern(0.3)  ill ~ dbern(ifelse(z, 0.04, 0.01))", {"ill": 1})
    assert fit.predict().outcomes == ("ill",)
    assert not fit.log_evidence().warnings


@pytest.mark.parametrize("spread", [0.3, 1.5])
def test_an_intercept_and_a_slope_under_a_logit(run, spread):
    model = """m ~ dnorm(0, 1)
      for (j in 1:J) { a[j] ~ dnorm(m, 1 / s^2)  b[j] ~ dnorm(0, 1 / s^2) }
      for (i in 1:N) { y[i] ~ dbern(ilogit(a[site[i]] + b[site[i]] * x[i])) }"""
    data = ROWS.assign(y=(ROWS["y"] > 1) * 1)
    fit, grid = run(model, [data, {"s": spread}], draws=25), np.linspace(-6, 6, 41)
    a, b = (own.ravel()[:, None] for own in np.meshgrid(grid, grid))
    weights = stats.norm.pdf(a) * stats.norm.pdf(b) * 0.3**2
    logits = fit["m"].reshape(-1, 1, 1) + spread * (a + b * data["x"].to_numpy())
    each = -np.logaddexp(0, logits * (1 - 2 * data["y"].to_numpy()))
    exact = np.log((weights * np.exp(each @ (SITES[:, None] == np.arange(8)))).sum(1))
    found = pointwise(fit.problem, fit, "site")
    assert_allclose(found.values.reshape(8, -1), exact.T, atol=0.01)
    assert found.values.mean() == pytest.approx(exact.mean(), abs=0.003)
