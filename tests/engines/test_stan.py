import json
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from bayesrun.engines import stan
from bayesrun.engines.job import Job, Program, StartError
from bayesrun.errors import DataError, EngineError, ModelError, Place
from tests.engines.stan_density import stan_density

SOURCE = Path(__file__).with_name("program.stan").read_text()
DATA = {"N": 24, "k": 7, "pick": 1, "shift": 0.0, "edge": -np.inf, "none": []}


def job(data=(), **settings):
    program = Program(SOURCE, DATA | dict(data), None)
    return Job(program, **{"inits": [{}] * 4, "seed": 1, "warmup": 300} | settings)


def draw(job, draws=100):
    return stan.StanSampler(job).draw(draws)


def assert_mean(draws, exact):
    assert abs(draws.mean() - exact) < 4 * array_stats.mcse(draws)


def test_posterior_names_shapes_and_precision():
    chains = draw(job(), 1000)
    assert list(chains.values) == ["theta", "class", "big", "third", "double", "time"]
    assert_mean(chains.values["theta"], 8 / 26)
    assert_mean(chains.values["class"], 5)
    assert np.all(chains.values["big"] == 123456789)
    assert np.all(chains.values["third"] == 1 / 3)
    assert chains.values["double"][3, 999].tolist() == [[1, 2, 3], [4, 5, 6]]
    expected = [
        "lp",
        "diverging",
        "tree_depth",
        "n_steps",
        "energy",
        "step_size",
        "acceptance_rate",
    ]
    assert {name: s.shape for name, s in chains.stats.items()} == dict.fromkeys(expected, (4, 1000))
    assert chains.stats["diverging"].dtype == bool


def test_outputs_and_thinning():
    chosen = replace(job(thin=3), program=Program(SOURCE, DATA, ("theta", "nothing")))
    values = draw(chosen, 10).values
    assert {name: v.shape for name, v in values.items()} == {
        "theta": (4, 10),
        "nothing": (4, 10, 0),
    }


def test_draws_follow_the_seed_and_not_the_cores(limit_cores):
    first = draw(job()).values["theta"]
    limit_cores(1)
    assert np.array_equal(first, draw(job()).values["theta"])
    assert not np.array_equal(first, draw(job(seed=2)).values["theta"])
    assert len({chain.tobytes() for chain in first}) == 4


@pytest.mark.parametrize("chains", [1, 2])
@pytest.mark.parametrize("metric", ["diag_e", "dense_e", "unit_e"])
def test_tuning_carries_on(metric, chains):
    first = job(inits=[{}] * chains, options={"metric": metric, "max_treedepth": 7})
    sampler = stan.StanSampler(first)
    runs = [sampler.draw(500) for _ in range(3)]
    tuning = json.loads(json.dumps(sampler.tuning))
    assert tuning["max_treedepth"] == 7
    last = [{name: v[chain, -1] for name, v in runs[-1].values.items()} for chain in range(chains)]
    runs.append(draw(job(inits=last, seed=2, warmup=0, tuning=tuning), 500))
    for run in runs:
        np.testing.assert_allclose(run.stats["step_size"][:, 0], tuning["step_size"], rtol=1e-5)
        assert_mean(run.values["theta"], 8 / 26)
    assert len({run.values["theta"].tobytes() for run in runs}) == 4


def test_drawing_again_starts_from_the_last_draw():
    creeping = job(inits=[{"class": 50.0, "theta": 0.5}], warmup=0)
    sampler = stan.StanSampler(replace(creeping, options={"step_size": 0.01, "max_treedepth": 1}))
    before, after = (sampler.draw(2000).values["class"][0] for _ in range(2))
    assert before[-1] < 49
    assert abs(after[0] - before[-1]) < 0.1


def test_one_chains_tuning_serves_four():
    pilot = stan.StanSampler(job(inits=[{}], options={"metric": "dense_e"}))
    pilot.draw(1)
    far = [{"class": 100.0}] * 4
    assert_mean(draw(job(inits=far, warmup=200, tuning=pilot.tuning), 500).values["class"], 5)


def test_carrying_on_from_draws_that_round_onto_a_bound():
    edge = 2.0**51  # where doubles are half a standard deviation apart
    sampler = stan.StanSampler(job({"edge": edge}, inits=[{"class": edge + 1}] * 4))
    ends = [sampler.draw(50).values["class"][:, -1] for _ in range(6)]
    assert np.min(ends[:-1]) == edge


def test_options_reach_stan():
    careful = {"adapt_delta": 0.999, "max_treedepth": 1, "init_buffer": 20, "window": 10}
    chains = draw(job(options=careful | {"term_buffer": 100, "step_size": 0.1}))
    assert chains.stats["tree_depth"].max() == 1
    assert chains.stats["step_size"].max() < draw(job()).stats["step_size"].min()


@pytest.mark.parametrize(
    "options",
    [{"adapt_detla": 0.9}, {"adapt_delta": 1}, {"max_treedepth": 2.5}, {"metric": "dense"}],
)
def test_bad_options(options):
    with pytest.raises(ModelError, match=r"Its options are adapt_delta|must be"):
        stan.check_options(options)


def test_log_density_has_no_jacobian():
    theta, location = np.array([0.1, 0.5, 0.9]), np.array([5.0, 3.0, 0.0])
    points = [{"theta": t, "class": c, "nothing": []} for t, c in zip(theta, location, strict=True)]
    exact = stats.binom.logpmf(7, 24, theta) + stats.norm.logpdf(location, 5)
    assert np.ptp(stan_density(job().program, points) - exact) < 1e-10


@pytest.mark.parametrize(
    ("broken", "kind", "message"),
    [
        (job({"shift": 2.0}), StartError, r":18 .*Scale parameter is -1"),
        (job({"pick": 3}), StartError, r":18 .*index 3 out of range"),
        (job(inits=[{}, {"theta": 2.0}]), StartError, r"is 2, but must be in the interval"),
        (job(inits=[{"theta": 0.0}]), StartError, r"log\(0\)"),
        (job(inits=[{"theta": np.ones(2)}]), StartError, r"theta"),
        (job({"N": -1}), DataError, r":2 .*N is -1"),
        (job({"k": 1.5}), DataError, r":3 .*non-int"),
    ],
)
def test_failures_give_stans_reason_briefly(broken, kind, message):
    with pytest.raises(kind, match=message) as caught:
        draw(broken)
    assert len(str(caught.value)) < 500


def test_compile_errors_name_the_line():
    source = "parameters { real a; }\nmodel {\n  a ~ normal(b, 1);\n}"
    with pytest.raises(ModelError, match=r":3  Identifier .b. not in scope(.|\n)*normal\(b, 1\)"):
        stan.compiled(source)
    with pytest.raises(ModelError, match=":1 "):
        stan.compiled("parameters { real a }")
    program = Program(source, {}, (), places={3: Place("m.jags", 7)}, generated=True)
    with pytest.raises(EngineError, match=r"m\.jags:7"):
        stan.StanSampler(Job(program, [{}], 1, 1))


def test_data_file():
    data = {"b": np.array([True]), "n": np.array(3), "x": np.array([[1.0, -np.inf]])}
    written = json.loads(stan.data_file(data))
    assert repr(written) == "{'b': [1], 'n': 3, 'x': [[1.0, -inf]]}"


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_chains_and_files_die_with_the_parent(script, sent):
    stan.compiled(SOURCE)
    program = f"Program({SOURCE!r}, {DATA | {'edge': 0}}, None)"
    user = script(f"StanSampler(Job({program}, [{{}}] * 4, 1, 10**9)).draw(1)")
    user.wait_while_running(lambda: user.runs("model") and any(user.temporary.rglob("*.csv")))
    user.stop(sent)


def test_a_killed_compile_leaves_nothing_and_concurrent_ones_share_a_build(script, tmp_path):
    stan.compiled(SOURCE)
    cache, commas = tmp_path / "cache (a, b): it's", tmp_path / "a,b"
    commas.mkdir()
    code = """
source = "transformed data { real t = normal_rng(0, 1); } generated quantities { real x = t; }"
sampler = StanSampler(Job(Program(source, {}, None), [{}] * 2, 1, 10))
assert np.unique([sampler.draw(3).values["x"] for _ in range(2)]).size == 1
print(compiled(source).stat().st_ino)
"""
    killed = script(code, BAYESRUN_CACHE=cache)
    killed.wait_while_running(lambda: any(cache.glob("stan/*/model.cpp")))
    killed.stop(signal.SIGKILL)
    assert not [path for path in cache.glob("stan/*") if path.is_dir()]
    rivals = [script(code, BAYESRUN_CACHE=cache, TMPDIR=commas) for _ in range(2)]
    assert rivals[0].finish() == rivals[1].finish()
    assert len([path for path in cache.glob("stan/*") if path.is_dir()]) == 1
