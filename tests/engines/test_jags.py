import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from scipy import stats

from bayesrun.engines.jags.dump import data_file
from bayesrun.engines.jags.sampler import JagsSampler
from bayesrun.engines.job import Job, Program, StartError
from bayesrun.errors import EngineError, ModelError, Place

COIN = "model {\n theta ~ dbeta(1, 1)\n k ~ dbin(theta, N)\n}"
LOGIT = """model {
  a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  s ~ dunif(0, 5)
  for (i in 1:20) { u[i] ~ dnorm(0, 1 / s^2)  y[i] ~ dbern(ilogit(a + b * x[i] + u[i])) }
}"""
LOGIT_DATA = {"x": np.linspace(-1, 1, 20), "y": np.arange(20) % 3 == 0}


def run(source, data, outputs, draws=200, *, modules=(), inits=({},) * 4, **settings):
    job = Job(
        Program(source, data, outputs, modules), inits, **{"seed": 1, "warmup": 100} | settings
    )
    with closing(JagsSampler(job)) as sampler:
        return sampler.draw(draws).values


def logit(**settings):
    return run(LOGIT, LOGIT_DATA, ("b",), **settings)["b"]


def test_coin_is_beta():
    theta = run(COIN, {"k": 7, "N": 24}, ("theta",), 1000)["theta"]
    assert theta.shape == (4, 1000, 1)
    assert stats.kstest(theta.ravel(), stats.beta(8, 18).cdf).pvalue > 0.001


@pytest.mark.parametrize("k", [0, 10])
def test_beta_prior_with_poles(k):
    theta = run(COIN.replace("1, 1", "0.01, 0.01"), {"k": k, "N": 10}, ("theta",), 1000)["theta"]
    exact = stats.beta(0.01, 10.01).cdf(1e-10)
    near_the_pole = np.mean((1 - theta if k else theta) < 1e-10)
    assert abs(near_the_pole - exact) < 4 * np.sqrt(exact * (1 - exact) / theta.size)


def test_draws_follow_the_seed_and_not_the_cores(limit_cores):
    first = logit()
    limit_cores(1)
    assert np.array_equal(first, logit())
    assert not np.array_equal(first, logit(seed=2))
    assert len({chain.tobytes() for chain in first}) == 4


def test_random_data_block_follows_the_seed():
    source = "data { z ~ dnorm(0, 1) } model { w <- z  p ~ dunif(0, 1) }"
    first, again, other = (run(source, {}, ("w",), 1, seed=seed)["w"] for seed in (1, 1, 2))
    assert np.unique([first, again]).size == 1
    assert first[0] != other[0]


def test_drawing_again_continues_the_chains_and_thinning_skips_draws():
    job = Job(Program(LOGIT, LOGIT_DATA, ("b",)), [{}] * 4, seed=1, warmup=100, thin=3)
    with closing(JagsSampler(job)) as sampler:
        halves = [sampler.draw(20).values["b"] for _ in range(2)]
    assert np.array_equal(np.concatenate(halves, axis=1), logit(draws=120)[:, ::3])


def test_warm_up_burns_in_a_model_that_needs_no_adaptation():
    source = "model { a ~ dnorm(0, 1)  b ~ dnorm(a, 100)  y ~ dnorm(b, 1) }"
    far = [{"a": 1000.0, "b": 1000.0}]
    assert run(source, {"y": 0}, ("a",), 1, inits=far, warmup=0)["a"].item() > 500
    assert abs(run(source, {"y": 0}, ("a",), 1, inits=far, warmup=2000)["a"].item()) < 4


def test_missing_values_holes_and_axes():
    source = """model {
      for (i in 1:3) { y[i] ~ dnorm(10 * i, 1e6) }
      m[1, 1] <- x[1, 2]  m[2, 3] <- x[2, 1]
    }"""
    data = {"y": np.array([10, np.nan, 30]), "x": np.array([[1, 2], [3, 4]])}
    values = run(source, data, ("y", "m"), 5, inits=[{"y": np.array([np.nan, 0, np.nan])}] * 2)
    np.testing.assert_allclose(values["y"], np.broadcast_to([10, 20, 30], (2, 5, 3)), atol=0.01)
    np.testing.assert_equal(values["m"][1, 4], [[2, np.nan, np.nan], [np.nan, np.nan, 3]])


def test_no_outputs_empty_arrays_and_unused_data():
    source = "model { p ~ dunif(0, 1)  for (i in 1:N) { y[i] ~ dbern(p) } }"
    data = {"N": 0, "y": np.empty(0), "unused": np.ones(2)}
    assert run(source, data, ()) == {}
    assert run(source, data, ("p",))["p"].shape == (4, 200, 1)


def test_modules_and_factories_act_on_one_job_only():
    plain = logit()
    with_glm = logit(modules=("glm",))
    assert not np.array_equal(plain, with_glm)
    assert np.array_equal(with_glm, logit(options={"modules": ["glm"]}))
    assert np.array_equal(plain, logit())
    coin = COIN, {"k": 7, "N": 24}, ("theta",)
    conjugate = run(*coin)["theta"]
    sliced = run(*coin, options={"factories": {"bugs::Conjugate": False}})["theta"]
    assert not np.array_equal(conjugate, sliced)
    assert np.array_equal(conjugate, run(*coin)["theta"])
    mixed = "model { y ~ dbetabin(1, 1, 5) }"
    assert run(mixed, {}, ("y",), modules=("mix",))["y"].max() == 5
    with pytest.raises(EngineError, match="dbetabin"):
        run(mixed, {}, ("y",))


def test_threads_do_not_disturb_each_other():
    def fit(n):
        return logit(seed=n, modules=("glm",) * (n % 2))

    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(fit, range(6))), list(map(fit, range(6))))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"module": ["glm"]}, "modules, factories. Did you mean modules"),
        ({"modules": ["gml"]}, "names from .*glm"),
        ({"modules": "glm"}, "must be a list"),
        ({"factories": {"bugs::Conjugate": "off"}}, "True or False"),
        ({"factories": {"bugs::Nothing": False}}, "no sampler factory.*bugs::Conjugate"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ModelError, match=message):
        logit(options=options)


def test_errors_name_the_users_line_and_variable():
    source = COIN.replace("dbeta(1, 1)", "dnorm(0.5, 1)")
    place = Place("coin.jags", 9, "heads ~ dbin(theta, N)")
    program = Program(source, {"k": 30, "N": 24}, (), places={3: place}, names={"k": "heads"})
    with pytest.raises(StartError, match=r"coin.jags:9 .*node heads.*inconsistent") as caught:
        JagsSampler(Job(program, [{}], 1, 10)).draw(1)
    assert place.text in str(pickle.loads(pickle.dumps(caught.value)))
    with pytest.raises(EngineError, match=r":3 .*Unknown variable N") as caught:
        run(COIN, {"k": 3}, ())
    assert not isinstance(caught.value, StartError)


@pytest.mark.parametrize("start", [{"theta": 2.0}, {"theta": np.ones(2) / 2}, {"k": 3}])
def test_bad_starting_values(start):
    with pytest.raises(StartError):
        run(COIN, {"k": 7, "N": 24}, (), inits=[{}, start])


@pytest.mark.parametrize("k", [25, 30, -1])
def test_a_conjugate_sampler_does_not_accept_impossible_data(k):
    with pytest.raises(EngineError, match="inconsistent"):
        run(COIN, {"k": k, "N": 24}, ("theta",))


def test_observed_functions_pass_the_check_of_the_data():
    source = """model {
      t ~ dexp(1) T(, 9)  late ~ dinterval(t, 2)
      a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  total ~ dsum(a, b)
    }"""
    start = {"t": 3.0, "a": 0.1, "b": 0.9}
    values = run(source, {"late": 1, "total": 1}, ("t", "a", "b"), inits=[start] * 2)
    assert values["t"].min() > 2
    np.testing.assert_allclose(values["a"] + values["b"], 1)


def test_a_crash_is_an_error_and_the_next_fit_works():
    before = logit()
    with pytest.raises(EngineError, match="JAGS crashed"):
        run("model { x[65536, 65536] ~ dnorm(0, 1) }", {}, ())
    assert np.array_equal(before, logit())


def test_data_file():
    data = {"n": np.array(3), "x.y": np.array([np.inf, np.nan]), "m": np.array([[1, 2], [3, 4]])}
    assert data_file(data | {"none": np.empty(0)}).splitlines() == [
        '"n" <- 3',
        '"x.y" <- c(1e+999, NA)',
        '"m" <- structure(c(1, 3, 2, 4), .Dim = c(2, 2))',
    ]
