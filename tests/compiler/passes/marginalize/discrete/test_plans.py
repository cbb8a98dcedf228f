"""What a plan costs, what travels as data, windows, and refusals."""

import numpy as np
import pytest
from scipy import stats

from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.stan import stan_program
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.pipeline import rewrite
from bayesrun.compiler.targets import Target
from bayesrun.errors import DataError, ModelError

from .brute import bound, check, density, repeated, summed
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
        stan_program(rewrite(bound(*grown(name, n)), Context(Target.STAN, optimize)).model).program
        for n in (100, 800)
    )
    assert small.source == large.source
    assert sum(map(np.size, large.data.values())) < 16 * sum(map(np.size, small.data.values()))


def test_equal_capture_histories_share_their_work():
    assert len(summed(*grown("capture-recapture", 1000)).model.data["z_sources"]) < 200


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


@pytest.mark.parametrize("law", ["dnorm(n, t)", "dnorm(0.9 * n, t)", "dlnorm(log(n + 1), t)"])
def test_a_window_reaches_past_a_measurement_of_the_count(law):
    text = f"m ~ dgamma(0.001, 0.001)\n t ~ dexp(1)\n n ~ dpois(m)\n y ~ {law}"
    assert "up to 1,030" in summed(text, {"y": 500}).note


@pytest.mark.parametrize(
    ("reader", "chance"),
    [
        ("for (j in 1:2) { k[j] ~ dbin(0.5, sum(z[, j])) }", lambda n: stats.binom.pmf(2, n, 0.5)),
        (
            "for (j in 1:2) { k[j] ~ dinterval(n[j], c(0, 2.5))  n[j] <- sum(z[, j]) }",
            lambda n: n > 2,
        ),
        (
            "for (j in 1:2) { k[j] ~ dinterval(n[j] / 2, c(0, 2))  n[j] <- sum(z[, j]) }",
            lambda n: n > 4,
        ),
    ],
)
def test_a_long_sum_becomes_running_totals(reader, chance):
    text = "for (j in 1:2) { p[j] ~ dunif(0, 1) for (i in 1:30) { z[i, j] ~ dbern(p[j]) } }"
    model, n, point = summed(f"{text}\n{reader}", {"k": [2, 2]}), np.arange(31), {"p": [0.05, 0.2]}
    joint = stats.binom.pmf(n, 30, np.c_[point["p"]]) * chance(n)
    assert density(model, point) == pytest.approx(np.log(joint.sum(1)).sum(), rel=1e-9)
    z = model.recover(repeated(point, 2000).__getitem__, 2000, (1,))("z")
    totals = z.reshape(-1, 30, 2).sum(1)
    assert (abs(totals.mean(0) - joint @ n / joint.sum(1)) < 5 * totals.std(0) / 2000**0.5).all()


@pytest.mark.parametrize("trials", ["n <- 3", "n ~ dbin(p, 3)"])
def test_an_unknown_multinomial_is_summed_out(trials):
    text = f"""p ~ dunif(0, 1)  {trials}
    for (i in 1:2) {{ z[i, 1:3] ~ dmulti(c(p, 1 - p, i), n)
      y[i] ~ dnorm(z[i, 1] - z[i, 3], 1) }}"""
    ranges = {"z": range(4)} | ({"n": range(4)} if "~" in trials else {})
    check(text, {"y": [1, -2]}, ranges, {"p": 0.4})


def test_observed_counts_may_have_an_unknown_total():
    text = "m ~ dexp(1)\n n ~ dpois(m)\n k[1:2] ~ dmulti(c(1, m), n)"
    check(text, {"k": [3, 4]}, {"n": range(12)}, {"m": 2})


@pytest.mark.parametrize("x", [0.5, 1.5])
@pytest.mark.parametrize("law", ["dunif(0, top[z + 1])", "dnorm(0, 1) T(-1, top[z + 1])"])
def test_an_unknown_may_choose_between_overlapping_supports(law, x):
    text = f"z ~ dbern(0.3)\n x ~ {law}\n y ~ dnorm(x, 1)"
    check(text, {"y": 1, "top": [1, 2]}, {"z": range(2)}, {"x": x})


@pytest.mark.parametrize("b", [0.3, 40, -300])
@pytest.mark.parametrize(
    ("prior", "chance"),
    [
        ("dpois(m * i)", "ilogit(b * x[j])"),
        ("dpois(m)", "exp(b - 1) * x[j] / 2"),
        ("dbin(ilogit(m * i), 300 + i)", "ilogit(b * x[j])"),
        ("dpois(m)", "1 - pow(ilogit(b), n[i])"),
    ],
)
def test_terms_that_are_taken_apart_keep_their_sum(prior, chance, b):
    text = f"""m ~ dexp(1)  b ~ dnorm(0, 1)
    for (i in 1:3) {{ n[i] ~ {prior}
      for (j in 1:2) {{ y[i, j] ~ dbin(p[i, j], n[i])  p[i, j] <- {chance} }} }}"""
    data, point = {"y": [[0, 0], [3, 5], [np.nan, 2]], "x": [0.5, 1]}, {"m": 2, "b": b}
    quick, plain = (summed(text, data, optimize=each) for each in (True, False))
    assert density(quick, point) == pytest.approx(density(plain, point), rel=1e-10)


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
        ("for (i in 1:40) { z[i] ~ dbern(0.5) }\n y ~ dnorm(mean(z), 1)", {"y": 3}, "at once"),
        ("for (i in 1:400) { z[i] ~ dbern(0.5) }\n y ~ dnorm(sum(z), 1)", {"y": 3}, "at once"),
        ("n ~ dbin(0.5, 1e9)\n y ~ dnorm(n, 1)", {"y": 3}, "combinations"),
        ("z ~ dbern(0.5)\n x ~ dunif(z, z + 1)\n y ~ dnorm(x, 1)", {"y": 1}, "which values x can"),
        ("z[1:3] ~ dsample(c(1, 1, 2), 2)\n y ~ dnorm(z[1], 1)", {"y": 1}, "vector of counts"),
        (
            "for (i in 1:2) { z[i] ~ dbern(0.5) }\n u ~ dnorm(0, 1)\n y ~ dnorm(z[1 + step(u)], 1)",
            {"y": 1},
            "a continuous parameter decides",
        ),
    ],
    ids=["crossed", "sum", "long sum", "huge count", "support", "sample", "index"],
)
def test_refusals_name_the_statement_the_reason_and_the_cure(text, data, reason):
    with pytest.raises(ModelError, match=rf'(?s)model:\d+ .*{reason}.* ~ .*backend="jags"'):
        summed(text, data)
