"""Integrating out and whitening keep the normalised density, and stay out where they must."""

import re

import numpy as np
import pytest
from scipy import stats

from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.gaussian.integrate import integrate_gaussians
from bayesrun.compiler.passes.gaussian.whiten import whiten_before_sums, whiten_gaussians
from bayesrun.compiler.passes.lowering.distributions import lower_distributions
from bayesrun.compiler.passes.prune import prune
from bayesrun.compiler.targets import Target
from tests.compiler.passes.gaussian.models import (
    COUNTS,
    DATA,
    LATENT,
    NORMAL,
    N,
    data_for,
    model_of,
)
from tests.compiler.passes.support import (
    both_densities,
    bound_model,
    log_jacobians,
    some_points,
)

STAN = Context(Target.STAN)
RESPELT = ("process", "process by precision", "lognormal", "running sum", "field")


def listed(rewrite):
    return re.match(r"(?:Integrated out|Sampled) (.*?) (?:whitened|\(jointly)", rewrite.note)[1]


def assert_is_marginal(old, rewrite):
    """Given the rest, the old density is a normal one in the cells that went. Integrate it."""
    new, points = rewrite.model, some_points(rewrite.model)
    count = len(next(iter(points.values())))
    values = Completion(new, points.__getitem__, count, (1,))
    drawn = {name: values(name) for name in old.names_with(Role.FREE)}
    minus_log_conditional = values("latent")[:, -1]
    assert np.allclose(log_density(old, drawn) + minus_log_conditional, log_density(new, points))


def changes_no_density(old, rewrite):
    points = some_points(rewrite.model)
    before, after = both_densities(old, rewrite, points)
    return np.allclose(before + log_jacobians(old, rewrite, points), after, atol=1e-5)


@pytest.mark.parametrize("name", [n for n in LATENT if n not in RESPELT])
def test_integrating_out_keeps_the_marginal_density(name):
    prior, predictor, normal = LATENT[name]
    old = model_of(prior, predictor, NORMAL)
    rewrite = integrate_gaussians(old, STAN)
    assert set(listed(rewrite).split(", ")) == set(normal.split(", "))
    assert_is_marginal(old, rewrite)


@pytest.mark.parametrize("name", [name for name in LATENT if name != "field"])
def test_whitening_keeps_the_density(name):
    prior, predictor, normal = LATENT[name]
    old = model_of(prior, predictor, COUNTS)
    rewrite = whiten_gaussians(old, STAN)
    assert set(listed(rewrite).split(", ")) == set(normal.split(", "))
    assert changes_no_density(old, rewrite)


def covariance_of(name, s, r):
    """Of the predictor, in the models whose normal unknowns are first spelt another way."""
    x, steps = DATA["x"], np.tril(np.ones((N, N))) * np.r_[1, np.full(N - 1, s)]
    g, h, area = (np.eye(DATA[each].max())[DATA[each] - 1] for each in ("g", "h", "area"))
    if name == "lognormal":
        return g @ g.T / s + h @ h.T / r
    if name == "running sum":
        return steps @ (np.eye(N) / r + 1) @ steps.T
    if name == "field":
        weights = np.zeros((6, 6))
        weights[np.repeat(range(6), DATA["num"]), np.array(DATA["adj"]) - 1] = DATA["w"]
        return 1 + area @ np.linalg.pinv(np.diag(weights.sum(1)) - weights) @ area.T / s
    return np.outer(x, x) + s * np.exp(-DATA["d"] / r)


@pytest.mark.parametrize("name", RESPELT)
def test_other_spellings_give_the_exact_marginal_likelihood(name):
    old = model_of(*LATENT[name][:2], NORMAL)
    old = prune(lower_distributions(old, STAN).model) if name == "field" else old
    rewrite = integrate_gaussians(old, STAN)
    assert set(listed(rewrite).split(", ")) == set(LATENT[name][2].split(", "))
    for s, r in (0.7, 1.5), (2.0, 0.4):
        marginal = stats.multivariate_normal(cov=covariance_of(name, s, r) + np.eye(N) * r / s / 4)
        priors = stats.gamma.logpdf([s, r], [3, 4], scale=1 / 3).sum()
        found = log_density(rewrite.model, {"s": np.array([[s]]), "r": np.array([[r]])})
        assert found == pytest.approx(marginal.logpdf(DATA["y"]) + priors)


def test_the_conditional_draws_have_the_density_that_is_claimed():
    old = model_of(*LATENT["slopes"][:2], NORMAL)
    new = integrate_gaussians(old, STAN).model
    values = Completion(new, lambda _: np.ones((4000, 1)), 4000, (1,))
    latent = values("latent")
    fitted = stats.multivariate_normal(latent[:, :-1].mean(0), np.cov(latent[:, :-1].T))
    assert latent[:, -1].mean() == pytest.approx(fitted.entropy(), abs=0.1)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_huge_mean_in_any_units_loses_no_digits(unit):
    def density(mean, unit):
        old = bound_model(
            """for (j in 1:4) { a[j] ~ dnorm(0, pow(s * unit, -2)) }
            for (j in 1:3) { b[j] ~ dnorm(mu, pow(s * unit, -2)) }
            mu ~ dnorm(0, pow(unit, -2))  s ~ dexp(1)  c ~ dt(mean, 1, 3)
            for (i in 1:12) { y[i] ~ dnorm(c * unit + a[g[i]] + b[h[i]], pow(unit, -2)) }""",
            y=(DATA["y"] + mean) * unit,
            g=DATA["g"],
            h=DATA["h"],
            unit=unit,
            mean=mean,
        )
        point = {"s": np.array([[0.8]]), "c": np.array([[mean + 1.0]])}
        return log_density(integrate_gaussians(old, STAN).model, point) + N * np.log(unit)

    assert density(1e7, unit) == pytest.approx(density(0, 1), abs=1e-4)


def test_a_fit_that_lost_its_digits_is_turned_down():
    old = model_of(*LATENT["crossed"][:2], "y[i] ~ dnorm(eta[i], 1)")
    rewrite = integrate_gaussians(old, STAN)
    for s, adequate in (1e-3, True), (3e-8, False):
        given = {"s": np.array([[1], [s]]), "r": np.ones((2, 1))}
        assert rewrite.adequate(Completion(rewrite.model, given.get, 2, (1,))) == adequate
    assert integrate_gaussians(old, Context(Target.STAN, widening=1)) is None


@pytest.mark.parametrize(
    ("predictor", "likelihood"),
    [
        ("a[g[i]] + b[h[i]]", "y[i] ~ dnorm(eta[i], s) T(-9, )"),
        ("a[g[i]] + b[h[i]]", "y[i] ~ dt(eta[i], s, 4)"),
        ("a[g[i]] + b[h[i]]", "y[i] ~ dnorm(eta[i], exp(eta[i]))"),
        ("a[g[i]] + b[h[i]]", "y[i] ~ dnorm(eta[i], s)  k[i] ~ dpois(exp(eta[i]))"),
        ("a[g[i]] + b[h[i]]", "z[i] ~ dbern(0.5)  y[i] ~ dnorm(z[i] * eta[i], s)"),
        ("a[g[i]] * a[h[i]] + abs(b[h[i]])", NORMAL),
        ("exp(a[g[i]] + b[h[i]])", NORMAL),
    ],
)
def test_near_misses_are_whitened_and_not_integrated_out(predictor, likelihood):
    old = model_of(LATENT["crossed"][0], predictor, likelihood)
    assert integrate_gaussians(old, STAN) is None
    rewrite = whiten_gaussians(old, STAN)
    assert listed(rewrite) == "a, b, mu"
    assert "z[i]" in likelihood or changes_no_density(old, rewrite)


@pytest.mark.parametrize(
    "body",
    [
        "u[j] ~ dnorm(0, 4)  k[j] ~ dpois(exp(s + u[j]))",
        "u[j] ~ dnorm(0, s) T(0, )  k[j] ~ dpois(u[j])",
        "u[j] ~ dnorm(0, s)  one[j] ~ dinterval(u[j], 0.5)",
        "u[j] ~ dnorm(0, s)  one[j] ~ dunif(0, exp(u[j]))",
        "u[j] ~ dnorm(0, s)  z[j] ~ dcat(one)  k[j] ~ dpois(exp(u[z[j]]))",
        "u[j] ~ dnorm(z[j], s)  z[j] ~ dbern(0.5)  k[j] ~ dpois(exp(u[j]))",
    ],
)
def test_what_is_not_a_free_normal_layer_is_left_alone(body):
    old = bound_model(f"s ~ dexp(1)  for (j in 1:3) {{ {body} }}", k=[2, 3, 2], one=[1, 1, 1])
    assert whiten_gaussians(old, STAN) is None


def curvatures(rewrite, **given):
    """The eigenvalues of the new density's Hessian in the standard normals, at their zero."""
    model = rewrite.model
    size = model.variables["white"].size
    moves = np.vstack([np.zeros(size), 0.01 * np.eye(size)])
    white = (moves[:, None] + moves).reshape(-1, size)
    values = {name: np.full((len(white), 1), value) for name, value in given.items()}
    heights = log_density(model, values | {"white": white}).reshape(size + 1, -1)
    slopes = heights[1:] - heights[0]
    return np.linalg.eigvalsh(slopes[:, :1] - slopes[:, 1:]) / 0.01**2


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("spread", [1e-3, 1, 30])
def test_whitened_effects_have_unit_scale_whatever_their_spread_and_units(spread, unit):
    old = bound_model(
        """for (j in 1:4) { a[j] ~ dnorm(mu, pow(s, -2)) }  mu ~ dnorm(0, pow(9 * unit, -2))
        for (j in 1:3) { b[j] ~ dnorm(0, pow(s, -2)) }  s ~ dunif(0, 50 * unit)
        for (i in 1:12) { k[i] ~ dpois(exp((a[g[i]] + b[h[i]]) / unit)) }""",
        k=DATA["k"] + 300,
        g=DATA["g"],
        h=DATA["h"],
        unit=unit,
    )
    assert np.allclose(curvatures(whiten_gaussians(old, STAN), s=spread * unit), 1, atol=0.05)


def test_large_crossed_effects_are_kept_sparse():
    rng = np.random.default_rng(0)
    g, h = np.r_[1:401, rng.integers(1, 401, 2000)], np.r_[rng.integers(1, 401, 2000), 1:401]
    old = bound_model(
        """for (j in 1:400) { a[j] ~ dnorm(0, s)  b[j] ~ dnorm(0, s) }
        s ~ dexp(1)  mu ~ dnorm(0, 1)
        for (i in 1:2400) { k[i] ~ dpois(exp(mu + a[g[i]] + b[h[i]])) }""",
        k=rng.poisson(3, 2400),
        g=g,
        h=h,
    )
    assert len(whiten_gaussians(old, STAN).model.data["gaussian_rows"]) < 3 * 802


GROWTH = """N[1] ~ dunif(0, 2000)  mu ~ dunif(0, 2)  s ~ dexp(5)
for (t in 1:11) { rate[t] ~ dnorm(mu, pow(s, -2))  N[t + 1] <- N[t] * rate[t] }
for (t in 1:12) { y[t] ~ dnorm(N[t], pow(3, -2)) }"""


@pytest.mark.parametrize(("level", "sampled"), [(100, "N"), (0, "rate")])
def test_a_product_of_rates_is_sampled_by_its_levels_if_they_keep_clear_of_zero(level, sampled):
    old = bound_model(GROWTH, y=level + DATA["k"])
    assert integrate_gaussians(old, STAN) is None
    rewrite = whiten_gaussians(old, STAN)
    assert listed(rewrite) == sampled
    assert changes_no_density(old, rewrite)


@pytest.mark.parametrize(
    ("predictor", "sampled"),
    [("a[g[i]] * exp(-c[g[i]] * x[i])", "a, mu, c"), ("a[g[i]] * exp(b[h[i]])", "a, mu, b")],
)
def test_curved_predictors_keep_the_density(predictor, sampled):
    prior = LATENT["crossed"][0] + " for (j in 1:4) { c[j] ~ dnorm(0, 4 * r) }"
    old = model_of(prior, predictor, "y[i] ~ dt(eta[i], 1, 4)")
    rewrite = whiten_gaussians(old, STAN)
    assert listed(rewrite) == sampled
    assert changes_no_density(old, rewrite)


def test_absurd_scales_give_no_false_peak():
    old = model_of(*LATENT["crossed"][:2], NORMAL)
    s, r = 10.0 ** np.random.default_rng(0).uniform(-40, 40, (2, 2000, 1))
    with np.errstate(all="ignore"):
        heights = log_density(integrate_gaussians(old, STAN).model, {"s": s, "r": r})
    assert -1000 < heights.max() < 0


_GAPS = np.where(np.isin(np.arange(N), [2, 3, 7]), np.nan, DATA["y"])
OTHER_OBSERVATIONS = {
    "gaps in a series": "for (t in 2:12) { gaps[t] ~ dnorm(rho * gaps[t - 1], s) }",
    "lognormal rows": """for (j in 1:4) { a[j] ~ dnorm(0, s) }
        for (i in 1:12) { positive[i] ~ dlnorm(a[g[i]] + rho, i) }""",
    "vector rows": """T[1:2, 1:2] ~ dwish(I, 3)  for (j in 1:4) { a[j] ~ dnorm(0, s) }
        for (i in 1:12) { m[i, 1] <- a[g[i]]  m[i, 2] <- rho * a[g[i]] + x[i]
        X[i, 1:2] ~ dmnorm(m[i, ], T) }""",
    "factors": """for (j in 1:4) { load[j] ~ dnorm(rho, 1)  noise[j] ~ dexp(1) }
        for (i in 1:12) { f[i] ~ dnorm(0, s)
        for (j in 1:4) { X[i, j] ~ dnorm(load[j] * f[i], noise[j]) } }""",
    "a matrix for each group": """for (j in 1:3) { r[j] ~ dexp(1)  S[j, 1:2, 1:2] <- I + r[j] }
        for (i in 1:12) { a[i, 1:2] ~ dmnorm.vcov(rho * I[1, ], s * S[h[i], , ])
        y[i] ~ dnorm(a[i, 1] - a[i, 2] * x[i], 1) }""",
    "ragged sums": """for (j in 1:4) { a[j] ~ dnorm(0, s) }
        for (i in 1:12) { y[i] ~ dnorm(rho + sum(a[1:g[i]]), 1) }""",
}


@pytest.mark.parametrize("name", OTHER_OBSERVATIONS)
def test_other_kinds_of_normal_observation(name):
    text = "rho ~ dunif(-1, 1)  s ~ dgamma(3, 3)  " + OTHER_OBSERVATIONS[name]
    old = bound_model(text, **data_for(text), gaps=_GAPS, positive=np.exp(DATA["y"]))
    assert_is_marginal(old, integrate_gaussians(old, STAN))


@pytest.mark.parametrize("spread", [0.3, 30])
def test_the_level_of_a_multinomials_log_weights_is_left_to_the_prior(spread):
    old = bound_model(
        """for (j in 1:12) { a[j] ~ dnorm(0, pow(s, -2))  w[j] <- exp(a[j])  p[j] <- w[j] / total }
        total <- sum(w[])  s ~ dunif(0, 50)  k[1:12] ~ dmulti(p[], sum(n))""",
        k=DATA["k"] + 300,
        n=DATA["k"] + 300,
    )
    assert np.allclose(curvatures(whiten_gaussians(old, STAN), s=spread), 1, atol=0.3)


def test_the_rough_fit_does_not_take_empty_sites_for_occupied():
    rng = np.random.default_rng(0)
    old = bound_model(
        """psi ~ dbeta(1, 1)  s ~ dexp(1)  mu ~ dnorm(0, 0.1)
        for (t in 1:8) { u[t] ~ dnorm(mu, pow(s, -2)) }
        for (i in 1:90) { z[i] ~ dbern(psi)
          for (t in 1:8) { y[i, t] ~ dbern(z[i] * ilogit(u[t])) } }""",
        y=rng.binomial(1, 0.6 * (np.arange(90) < 30)[:, None], (90, 8)),
    )
    given = {"white": np.zeros((1, 9)), "s": np.full((1, 1), 0.3)}
    centre = Completion(whiten_before_sums(old, STAN).model, given.get, 1, (1,))("mu")
    assert centre == pytest.approx(np.log(0.6 / 0.4), abs=0.35)
