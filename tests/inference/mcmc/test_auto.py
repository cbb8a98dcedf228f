"""How backend="auto" learns from a run. One Stan program."""

import numpy as np
import pytest

import bayesrun as br
from bayesrun.engines import cores, stan
from bayesrun.inference.batches import fitter
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inputs.prepare import prepare
from tests.inference.mcmc.test_fit import assert_means

# Its shape hides the ridge from the rewrites. `tau` sets how slowly JAGS moves along it.
RIDGE = br.Model.from_jags(
    "model { a ~ dt(0, 1, 1000)  b ~ dt(0, 1, 1000)  y ~ dt(log(exp(a) * exp(b)), tau, 1000) }"
)
MILD, NARROW = {"y": 1, "tau": 20}, {"y": 1, "tau": 1e6}


def choice(fit):
    (note,) = (note for note in fit.notes if 'backend="auto"' in note)
    return note


def test_it_stays_on_jags_while_that_is_cheaper():
    fit = RIDGE.fit(MILD, seed=1)
    assert (fit.backend, fit.converged) == ("jags", True)


def test_it_changes_to_stan_when_jags_crawls_and_a_seed_still_reproduces_the_fit(monkeypatch):
    fit = RIDGE.fit(NARROW, seed=1)
    assert fit.backend == "stan"
    assert "JAGS had worst R-hat" in choice(fit)
    assert_means(fit, {"a": 0.5})
    monkeypatch.setattr(cores, "count", lambda: 5)  # a spare core compiles during the trial
    again = RIDGE.fit(NARROW, seed=1)
    np.testing.assert_array_equal(again["a"], fit["a"])
    assert again.notes == fit.notes


def test_a_few_draws_are_not_worth_a_change():
    with pytest.warns(br.ConvergenceWarning):
        assert RIDGE.fit(NARROW, draws=100, seed=1).backend == "jags"


def test_a_batch_settles_its_engine_by_trial():
    batch = br.fit_many(RIDGE, {"one": NARROW, "two": NARROW | {"y": 2}}, jobs=1, seed=1)
    assert list(batch.status()["backend"]) == ["stan"] * 2
    assert list(batch.status()["status"]) == ["ok"] * 2
    assert "JAGS had worst R-hat" in batch.notes[0]


def test_a_worker_without_stan_does_not_download_it(monkeypatch, tmp_path):
    for name in "HOME", "BAYESRUN_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("CMDSTAN", raising=False)
    assert not stan.available()
    posed = RIDGE.spec, prepare(RIDGE.spec, MILD)
    job = fitter.FitJob(posed, Settings(backend="stan", seed=1), may_install=False)
    fitter.get_ready({}, None, ("parameters { real x; }", True), may_install=False)
    assert fitter._fit(job).backend == "jags"
    assert not list(tmp_path.iterdir())


def test_what_sort_identifies_is_judged_and_not_its_inputs():
    model = br.Model.from_jags("""model {
      for (k in 1:2) { raw[k] ~ dnorm(0, 0.01)  y[k] ~ dnorm(centre[k], 100) }
      centre[1:2] <- sort(raw)
    }""")
    inits = [{"raw": [-5, 5]}, {"raw": [5, -5]}] * 2
    fit = model.fit({"y": [-5, 5]}, backend="jags", optimize=False, inits=inits, seed=1)
    assert_means(fit, {"centre[1]": -5 * 100 / 100.01})
    assert fit.extend(100).converged


def test_jags_is_run_again_with_effects_non_centred_if_its_draws_show_them_to_be_weak(tmp_path):
    model = br.Model.from_jags("""model {
      m ~ dnorm(0, 0.01)  s ~ dunif(0, 0.02)
      for (j in 1:10) { u[j] ~ dnorm(m, pow(s, -2)) }  # the last two are only forecast
      for (j in 1:8) { y[j] ~ dt(u[j], 1, 1000) }
    }""")
    fit = model.fit({"y": [1] * 8}, backend="jags", seed=1)
    assert "Made u non-centred" in " ".join(fit.rewrites)
    assert_means(fit, {"m": 8 / 8.01, "s": 0.01})
    longer = br.load(fit.save(tmp_path / "fit.parquet")).extend(100)
    assert longer.converged and longer.source == fit.source
