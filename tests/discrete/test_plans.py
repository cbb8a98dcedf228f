"""What a plan costs, what travels as data, windows, and refusals."""

import numpy as np
import pytest
from scipy import stats

from bayesrun.analysis.variables import Role
from bayesrun.errors import DataError, ModelError
from bayesrun.render.stan import stan_program
from bayesrun.rewrite.contract import Context
from bayesrun.rewrite.discrete.summing import sum_out_discrete
from bayesrun.rewrite.passes import rewrite

from .brute import bound, density, repeated, summed
from .models import MODELS

GROWN = {
    "normal mixture": lambda n, rng: {"N": n, "y": rng.normal(size=n)},
    "hidden Markov chain": lambda n, rng: {"T": n, "y": rng.normal(size=n)},
    "change point": lambda n, rng: {"T": n, "y": rng.poisson(30, n)},
    "capture-recapture": lambda n, rng: {
        "N": n,
        "first": rng.integers(1, 3, n),
        "y": rng.integers(0, 2, (n, 4)),
    },
}


def grown(name, size):
    return MODELS[name][0], GROWN[name](size, np.random.default_rng(1))


@pytest.mark.parametrize("name", GROWN)
@pytest.mark.parametrize("optimize", [False, True])
def test_the_plan_grows_with_the_data_and_the_text_does_not(name, optimize):
    small, large = (
        stan_program(rewrite(bound(*grown(name, n)), Context("stan", optimize)).model).program
        for n in (100, 800)
    )
    assert small.source == large.source
    assert sum(map(np.size, large.data.values())) < 16 * sum(map(np.size, small.data.values()))


def test_equal_capture_histories_share_their_work():
    assert len(summed(*grown("capture-recapture", 1000)).model.data["z_left"]) < 100


def test_jags_keeps_its_discrete_unknowns():
    assert sum_out_discrete(bound(*MODELS["occupancy"][:2]), Context("jags")) is None


def test_a_huge_term_does_not_swamp_the_change_points_that_avoid_it():
    text = """b ~ dnorm(0, 1e-6)
    change ~ dcat(rep(1, 21))
    for (t in 1:20) { y[t] ~ dpois(ifelse(t < change, 3, exp(b))) }"""
    exact = stats.norm.logpdf(200, 0, 1000) - np.log(21) + 20 * stats.poisson.logpmf(2, 3)
    for optimize in False, True:
        model = summed(text, {"y": [2] * 20}, optimize=optimize)
        assert density(model, {"b": 200}) == pytest.approx(exact, rel=1e-12)


def test_clusters_far_apart_keep_their_digits():
    y = np.random.default_rng(1).normal(np.repeat([0, 1e8], 20))
    text = """for (k in 1:2) { mu[k] ~ dunif(-1e9, 1e9) }
    for (i in 1:40) { z[i] ~ dbern(0.5)
      y[i] ~ dnorm(mu[z[i] + 1], 1) }"""
    exact = (stats.norm.logpdf(y, np.repeat([0, 1e8], 20)) - np.log(2)).sum() - 2 * np.log(2e9)
    assert density(summed(text, {"y": y}), {"mu": [0, 1e8]}) == pytest.approx(exact, rel=1e-9)


def test_parameters_at_which_no_case_is_possible_have_no_density():
    text = """b ~ dexp(1)
    for (i in 1:2) { z[i] ~ dbern(0.5)
      y[i] ~ dunif(0, b + z[i]) }"""
    assert density(summed(text, {"y": [0.5, 3]}), {"b": 1}) == -np.inf


def test_one_array_may_hold_both_kinds_of_unknown():
    model = summed("x[1] ~ dbern(0.3)\n x[2] ~ dnorm(0, 1)\n y ~ dnorm(x[1] + x[2], 1)", {"y": 1})
    x = model.recover(repeated({"x": [np.nan, 0.5]}, 4000).__getitem__, 4000, (1,))("x")
    assert (x[:, 1] == 0.5).all()
    assert x[:, 0].mean() == pytest.approx(0.3, abs=0.035)


def test_recovery_is_seeded_and_the_same_in_any_order():
    text, data, _, point = MODELS["crossed quiz"]
    model, values = summed(text, data), repeated(point, 50).__getitem__
    one, same, other = (model.recover(values, 50, (seed,)) for seed in (1, 1, 2))
    same("z")
    assert (one("x") == same("x")).all() and (one("x") != other("x")).any()


@pytest.mark.parametrize(
    ("rate", "widening", "enough"), [(4, 0, True), (80, 0, False), (80, 2, True)]
)
def test_a_window_is_judged_by_the_mass_at_its_edge(rate, widening, enough):
    model = summed(*MODELS["N-mixture"][:2], widening=widening)
    assert model.adequate(repeated({"lambda": rate, "p": 3 / rate}, 10).__getitem__) == enough


def test_a_window_finds_values_far_from_zero_and_widens_from_there():
    text = "m ~ dexp(0.01)\n n ~ dpois(m)\n y ~ dunif(n - 1, n + 1)"
    notes = [summed(text, {"y": 200.5}, widening=n).note for n in (0, 1)]
    assert "up to 240" in notes[0] and "up to 480" in notes[1]


def test_the_switch_leaves_no_parameter():
    assert not summed(*MODELS["switch"][:2]).model.names_with(Role.FREE)


def test_impossible_data_are_reported():
    with pytest.raises(DataError, match=r"impossible .* whatever values z takes"):
        summed("z ~ dbern(0.5)\n a ~ dbern(z)\n b ~ dbern(1 - z)", {"a": 1, "b": 1})


@pytest.mark.parametrize(
    ("text", "data", "reason"),
    [
        (
            MODELS["crossed quiz"][0].replace("1:4", "1:50").replace("1:3", "1:50"),
            {"k": np.ones((50, 50))},
            "more than 20,000,000 combinations",
        ),
        ("for (i in 1:40) { z[i] ~ dbern(0.5) }\n y ~ dnorm(sum(z), 1)", {"y": 3}, "at once"),
        ("for (i in 1:400) { z[i] ~ dbern(0.5) }\n y ~ dnorm(sum(z), 1)", {"y": 3}, "at once"),
        ("n ~ dbin(0.5, 1e9)\n y ~ dnorm(n, 1)", {"y": 3}, "combinations"),
        ("z ~ dbern(0.5)\n x ~ dunif(0, z + 1)\n y ~ dnorm(x, 1)", {"y": 1}, "which values x can"),
        ("z[1:2] ~ dmulti(c(1, 1), 5)\n y ~ dnorm(z[1], 1)", {"y": 1}, "vector of counts"),
        (
            "for (i in 1:2) { z[i] ~ dbern(0.5) }\n u ~ dnorm(0, 1)\n y ~ dnorm(z[1 + step(u)], 1)",
            {"y": 1},
            "a continuous parameter decides",
        ),
    ],
    ids=["crossed", "sum", "long sum", "huge count", "support", "multinomial", "index"],
)
def test_refusals_name_the_statement_the_reason_and_the_cure(text, data, reason):
    with pytest.raises(ModelError, match=rf'(?s)model:\d+ .*{reason}.* ~ .*backend="jags"'):
        summed(text, data)
