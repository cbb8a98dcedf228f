"""The pilot chain, what happens when it fails, and the choice of engine. One Stan program."""

import numpy as np
import pytest

import bayesrun as br
from bayesrun.compiler.problem import Problem
from bayesrun.engines import toolchain
from bayesrun.engines.stan import metric
from bayesrun.inference.mcmc.planning import plan_for
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.mcmc.tuning import after_divergences, first_options, is_unadapted
from bayesrun.results.diagnostics import Diagnosis

SHAPES = br.Model.from_stan("""
data { int shape; }
parameters { vector[2] x; }
model {
  if (shape == 1) { x[1] ~ normal(500, 100); x[2] ~ normal(x[1] / 1000, 0.001); }
  if (shape == 2) { x[1] ~ normal(0, 3); x[2] ~ normal(0, exp(x[1])); }
  if (shape == 3) {
    target += log_sum_exp(normal_lpdf(x | [-99, 0]', [10, 0.01]'),
                          normal_lpdf(x | [99, 0]', [0.1, 9]'));
  }
}""")
RIDGE, FUNNEL, TWO_MODES = ({"shape": shape} for shape in (1, 2, 3))
PILOT = {"options": {"metric": "pilot"}, "seed": 1}


def test_a_normal_posterior_gives_its_covariance_from_few_draws():
    rng = np.random.default_rng(1)
    covariance = (np.eye(8) + 50) * np.outer(*[np.geomspace(1e-3, 1e3, 8)] * 2)
    points = rng.normal(size=(16, 8)) @ np.linalg.cholesky(covariance).T
    found = metric.estimate(points, points @ np.linalg.inv(covariance), dense=True)
    assert metric.mismatch(found, covariance) < 2
    assert metric.mismatch(np.diag(covariance), covariance) == pytest.approx(401**0.5)


@pytest.mark.parametrize(("size", "least", "most"), [(4000, 2.5, 4), (20, 1, 1.5)])
def test_entangled_coordinates_move_faster_only_among_many_others(size, least, most):
    points = np.random.default_rng(0).normal(size=(80, size))
    gradients = -points.copy()
    precision = np.array([[1, 0.85], [0.85, 1]])
    points[:, :2] = points[:, :2] @ np.linalg.inv(np.linalg.cholesky(precision))
    gradients[:, :2] = -points[:, :2] @ precision
    diagonal = metric.estimate(points, gradients, dense=False)
    speeds = np.sqrt(metric.hastened(diagonal, points, gradients))
    assert (least < speeds[:2]).all() and (speeds[:2] < most).all()
    assert speeds[2:] == pytest.approx(1)


def test_a_pilot_straightens_a_ridge_and_the_fit_can_go_on(tmp_path):
    fit = SHAPES.fit(RIDGE, **PILOT)
    assert fit.record.warmup == 100
    assert np.array_equal(fit["x"], SHAPES.fit(RIDGE, **PILOT)["x"])
    fit.save(tmp_path / "fit.parquet")
    longer = br.load(tmp_path / "fit.parquet").extend(1000)
    assert all(segment.stats["n_steps"].mean() < 8 for segment in longer.segments)
    table = longer.summary()
    np.testing.assert_array_less(abs(table["mean"] - [500, 0.5]), 4 * table["mcse"])


def test_one_draw_is_enough_to_run():
    with pytest.warns(br.ConvergenceWarning):
        assert SHAPES.fit(RIDGE, draws=1, **PILOT)["x"].shape == (4, 1, 2)


def test_chains_that_one_metric_cannot_serve_get_the_long_warmup():
    inits = [{"x": [side, 0.0]} for side in (-99, 99) * 2]
    with pytest.warns(br.ConvergenceWarning):
        fit = SHAPES.fit(TWO_MODES, draws=500, inits=inits, **PILOT)
    assert fit.record.warmup == 1000
    assert any("run again" in note for note in fit.notes)


def test_divergences_that_smaller_steps_did_not_cure_are_not_blamed_on_the_steps():
    with pytest.warns(br.ConvergenceWarning):
        fit = SHAPES.fit(FUNNEL, **PILOT)
    assert "adapt_delta=0.99" in " ".join(fit.notes)
    assert "adapt_delta" not in " ".join(fit.warnings)


def test_a_few_draws_from_before_arrival_are_noticed_though_the_fit_converged():
    steps = np.ones((4, 1000))
    stats = {"lp": -np.random.default_rng(1).gamma(2, size=steps.shape)}
    stats |= {"step_size": steps, "n_steps": steps}
    assert not is_unadapted(Diagnosis(converged=True), stats)
    stats["lp"][2, :5] -= 30
    assert is_unadapted(Diagnosis(converged=True), stats)


def plan(rows, more="", **settings):
    rng = np.random.default_rng(1)
    model = br.Model.from_jags(f"""model {{
      a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  {more}
      for (i in 1:length(y)) {{ y[i] ~ dbern(ilogit(a + b * x[i])) }}
    }}""")
    data = {"x": rng.normal(size=rows), "y": rng.integers(2, size=rows)}
    return plan_for(
        Problem.pose(model.spec, data | ({"z": 1} if more else {}), 1), Settings(**settings)
    )


@pytest.mark.parametrize(
    ("rows", "more", "options", "backend", "reason"),
    [
        (30, "", {}, "jags", "before Stan could be compiled"),
        (5000, "", {}, "stan", "JAGS would take longer"),
        (5000, "z ~ dnt(a, 1, 3)", {}, "jags", "Stan cannot run"),
        (30, "", {"adapt_delta": 0.9}, "stan", "options"),
        (5000, "", {"modules": ["glm"]}, "jags", "options"),
    ],
)
def test_auto_chooses_and_says_why(rows, more, options, backend, reason):
    chosen = plan(rows, more, options=options)
    assert chosen.backend == backend
    assert reason in chosen.notes[-1]


def test_a_misspelt_option_is_corrected_by_its_own_engine():
    with pytest.raises(br.ModelError, match="Did you mean adapt_delta"):
        plan(30, options={"adapt_detla": 0.9})


def test_auto_downloads_nothing(monkeypatch, tmp_path):
    for name in "HOME", "BAYESRUN_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    for name in "CMDSTAN", "CONDA_PREFIX":
        monkeypatch.delenv(name, raising=False)
    assert toolchain.find() is None
    assert plan(5000).backend == "jags"
    with pytest.raises(br.ModelError, match="bayesrun setup"):
        plan(30, options={"adapt_delta": 0.9})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "first"),
    [
        ({}, {"metric": "pilot"}),
        ({"optimize": False}, {}),
        ({"warmup": 300}, {}),
        ({"options": {"metric": "diag_e"}}, {"metric": "diag_e"}),
        ({"options": {"window": 50}}, {"window": 50}),
    ],
)
def test_the_users_settings_win(given, first):
    assert first_options(plan(30, backend="stan", **given).options, Settings(**given)) == first


@pytest.mark.parametrize(
    ("own", "share", "later"),
    [({}, 0.0005, [0.95, 0.99, 0.999]), ({}, 0.02, [0.99]), ({"adapt_delta": 0.9}, 0.02, [])],
)
def test_divergences_lead_to_more_care_and_then_stop(own, share, later):
    options, tried = own, []
    while options := after_divergences(options, Settings(options=own), share):
        tried.append(options["adapt_delta"])
    assert tried == later


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ("dnorm(a + u[g[i]] + b * x[i], tau)", {"modules": ["glm"]}),
        ("dnorm(a + b * x[i], tau)", {}),
        ("dt(a + u[g[i]] + b * x[i], tau, 3)", {}),
    ],
)
def test_the_glm_module_serves_normal_models_with_group_effects(row, options):
    rng = np.random.default_rng(1)
    model = br.Model.from_jags(f"""model {{
      a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  tau ~ dexp(1)
      for (j in 1:5) {{ u[j] ~ dnorm(0, 1) }}
      for (i in 1:100) {{ y[i] ~ {row} }}
    }}""")
    data = {"x": rng.normal(size=100), "y": rng.normal(size=100)}
    data |= {"g": rng.integers(1, 6, 100)} if "g[i]" in row else {}
    problem = Problem.pose(model.spec, data, 1)
    assert plan_for(problem, Settings(backend="jags")).options == options
    assert plan_for(problem, Settings(backend="jags", optimize=False)).options == {}
