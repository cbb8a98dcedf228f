from itertools import product

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import betaln, gammaln, logsumexp, multigammaln

import bayesrun as br
from bayesrun.checks.evidence.point_density import log_density_at_point

Y = np.array([0.3, -1.2, 0.8, 2.1, 0.1, 1.4])
COIN = {"k": 7, "N": 24}
norm = stats.norm


def assert_evidence(fit, exact, within=0.1):
    found = fit.log_evidence()
    assert found.error < within
    assert found.value == pytest.approx(exact, abs=4 * found.error + 1e-6)


def log_integral(density, *ends):
    return np.log(integrate.quad(density, *ends, epsabs=0)[0])


@pytest.mark.parametrize("backend", ["jags", "stan"])
def test_the_coin(run, backend):
    fit = run("theta ~ dbeta(1, 1)  k ~ dbin(theta, N)", COIN, backend=backend)
    assert_evidence(fit, -np.log(25), within=0.005)
    assert fit.log_evidence() == fit.log_evidence()


def test_eight_schools(schools):
    y, sigma = (schools.problem.dataset.values[name] for name in ("y", "sigma"))

    def density(tau):
        marginal = stats.multivariate_normal(cov=25 + np.diag(tau**2 + sigma**2))
        return marginal.pdf(y) * stats.halfcauchy.pdf(tau, scale=5)

    assert_evidence(schools, log_integral(density, 0, 500), within=0.02)


def test_the_error_is_the_spread_of_repeats(run):
    model = "s ~ dexp(1)  for (i in 1:N) { m[i] ~ dnorm(0, 1 / s^2)  y[i] ~ dnorm(m[i], 4) }"
    exact = log_integral(lambda s: np.exp(-s) * norm.pdf(Y, 0, np.hypot(s, 0.5)).prod(), 0, 50)
    found = [run(model, {"y": Y}, seed=seed, optimize=False).log_evidence() for seed in range(16)]
    scores = np.array([(each.value - exact) / each.error for each in found])
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 1.7


def test_truncation_and_bounds_that_are_parameters(run):
    model = "b ~ dunif(0, 4)  m ~ dunif(0, b)  for (i in 1:N) { y[i] ~ dnorm(m, 1) T(-2, ) }"

    def density(m):
        return np.log(4 / m) / 4 * (norm.pdf(Y, m) / norm.sf(-2, m)).prod()

    assert_evidence(run(model, {"y": Y}), log_integral(density, 0, 4))


def test_data_that_bound_a_parameter(run):
    fit = run("b ~ dpar(2, 1)  for (i in 1:3) { y[i] ~ dunif(0, b) }", {"y": [1, 3, 2]})
    assert_evidence(fit, np.log(2 / 5 / 3**5))


def test_a_simplex_with_a_structural_zero(run):
    fit = run(
        "p[1:4] ~ ddirch(a[])  y[1:4] ~ dmulti(p[], 9)", {"a": [0, 1, 2, 3], "y": [0, 5, 0, 4]}
    )
    assert_evidence(fit, stats.dirichlet_multinomial.logpmf([5, 0, 4], [1, 2, 3], 9))


def test_a_precision_matrix(run):
    y, model = Y.reshape(3, 2), "P[1:2, 1:2] ~ dwish(R[, ], 4)"
    model += " for (i in 1:3) { y[i, 1:2] ~ dmnorm(m[], P[, ]) }"
    exact = multigammaln(3.5, 2) - multigammaln(2, 2) - 3 * np.log(np.pi)
    exact -= 3.5 * np.linalg.slogdet(np.eye(2) + y.T @ y)[1]
    assert_evidence(run(model, {"y": y, "m": [0, 0], "R": np.eye(2)}), exact)


def test_censoring(run):
    model = """rate ~ dgamma(2, 1)
               for (i in 1:4) { t[i] ~ dexp(rate)  over[i] ~ dinterval(t[i], limit[i]) }"""
    fit = run(model, {"t": [1, np.nan, 0.5, np.nan], "over": [0, 1, 0, 1], "limit": [2, 2, 3, 3]})
    assert_evidence(fit, gammaln(4) - 4 * np.log(7.5))


def test_values_between_limits_are_data_whatever_their_records_are_called(run):
    model = """rate ~ dgamma(2, 1)
               for (i in 1:2) { t[i] ~ dexp(rate)  ones[i] ~ dinterval(t[i], limits[i, ]) }"""
    fit = run(model, {"limits": [[0, 1], [2, 3]], "ones": [1, 1]})
    assert_evidence(fit, np.log(1 / 9 - 2 / 16 + 1 / 25))


class Rising(br.Model):
    level = br.Dim(2)
    mu = br.Normal(0, sd=1).over(level).ordered()
    y = br.Normal(mu, sd=1).observed()


class Shifted(Rising):
    centre = br.Data(Rising.level)
    mu = br.Normal(centre, sd=1).ordered()


@pytest.mark.parametrize("door", ["ordered", "shifted", "dinterval", "dbern", "unnamed"])
def test_a_constrained_prior_is_normalised(run, door):
    y, centre = np.array([0.5, 1]), np.array([0, door == "shifted"], float)
    text = "for (i in 1:2) { mu[i] ~ dnorm(0, 1)  y[i] ~ dnorm(mu[i], 1) }  one ~ "
    model = {
        "ordered": Rising(),
        "shifted": Shifted(),
        "dinterval": text + "dinterval(mu[2] - mu[1], 0)",
        "dbern": text + "dbern(step(mu[2] - mu[1]))",
        "unnamed": text.replace("one", "rises") + "dbern(step(mu[2] - mu[1]))",
    }[door]
    exact = norm.logpdf(y, centre, np.sqrt(2)).sum() + norm.logcdf(np.diff(y + centre)[0] / 2)
    fit = run(model, {"y": y, "one": 1, "rises": 1, "centre": centre})
    assert_evidence(fit, exact - norm.logcdf(centre[1] / np.sqrt(2)))
    assert list(fit.log_likelihood()) == ["y"]


def test_discrete_unknowns_alone_are_enumerated(run):
    found = run("n ~ dpois(40)  k ~ dbin(0.2, n)", {"k": 5}).log_evidence()
    assert (found.method, found.error) == ("enumeration", 0)
    assert found.value == pytest.approx(stats.poisson.logpmf(5, 8))


ONE_MODE = pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")  # as inits choose it


@ONE_MODE
@pytest.mark.parametrize("centres", [(0, 0), (0, 1)])
def test_a_mixture_counts_every_labelling(run, centres):
    y = np.array([-5.2, -4.1, -4.8, 5.1, 4.4, 5.9, 5.0])
    model = """w ~ dbeta(2, 2)  for (k in 1:2) { mu[k] ~ dnorm(m[k], 1 / 25) }
               for (i in 1:N) { z[i] ~ dbern(w)  y[i] ~ dnorm(mu[z[i] + 1], 1) }"""

    def joint(z):
        cov = np.eye(len(y)) + 25 * (z[:, None] == z)
        prior = betaln(2 + z.sum(), 2 + len(y) - z.sum()) - betaln(2, 2)
        return prior + stats.multivariate_normal(np.take(centres, z), cov).logpdf(y)

    exact = logsumexp([joint(np.array(z)) for z in product((0, 1), repeat=len(y))])
    assert_evidence(run(model, {"y": y, "m": centres}, inits={"mu": [-5, 5]}), exact)


def mixture_evidence(y, count):
    """By brute force, for means N(0, 25), an sd of 1 and flat Dirichlet weights."""

    def joint(z):
        sizes = np.bincount(z, minlength=count)
        prior = gammaln(1 + sizes).sum() + gammaln(count) - gammaln(count + len(y))
        return prior + stats.multivariate_normal(
            cov=np.eye(len(y)) + 25 * (z[:, None] == z)
        ).logpdf(y)

    return logsumexp([joint(np.array(z)) for z in product(range(count), repeat=len(y))])


@pytest.mark.parametrize(
    "rows",
    [
        "z[i] ~ dbern(w)  y[i] ~ dnorm(ifelse(z[i], fast, slow), 1)",
        "z[i] ~ dbern(w)  y[i] ~ dnorm(z[i] * fast + (1 - z[i]) * slow, 1)",
        "ones[i] ~ dbern(w * dnorm(y[i], fast, 1) + (1 - w) * dnorm(y[i], slow, 1))",
    ],
)
def test_components_may_be_variables_of_their_own(run, rows):
    y = np.array([-5.2, -4.1, -4.8, 5.1, 4.4, 5.9, 5.0])
    model = "w ~ dbeta(1, 1)  fast ~ dnorm(0, 1 / 25)  slow ~ dnorm(0, 1 / 25)"
    model += f" other ~ dnorm(0, 1)  x ~ dnorm(other, 1)  for (i in 1:7) {{ {rows} }}"
    fit = run(model, {"y": y, "x": 0, "ones": np.ones(7)}, inits={"fast": -5, "slow": 5})
    assert_evidence(fit, mixture_evidence(y, 2) + norm.logpdf(0, 0, np.sqrt(2)))


def test_three_separate_components_with_an_array_of_weights(run):
    y = np.array([-9.2, -8.1, 0.2, -0.3, 8.4, 9.9])
    model = """a ~ dnorm(0, 1 / 25)  b ~ dnorm(0, 1 / 25)  c ~ dnorm(0, 1 / 25)  mu <- c(a, b, c)
      w[1:3] ~ ddirch(c(1, 1, 1))  for (i in 1:6) { z[i] ~ dcat(w)  y[i] ~ dnorm(mu[z[i]], 1) }"""
    assert_evidence(run(model, {"y": y}, inits={"a": -9, "b": 0, "c": 9}), mixture_evidence(y, 3))


@ONE_MODE
@pytest.mark.parametrize("centre", [0, 0.3])
def test_a_sign_that_the_data_cannot_see_counts_twice(run, centre):
    model = "s ~ dnorm(m, 1)  for (i in 1:N) { y[i] ~ dnorm(s^2, 4) }"
    fit = run(model, {"y": Y + 3, "m": centre}, inits={"s": 2})
    exact = log_integral(lambda s: norm.pdf(s, centre) * norm.pdf(Y + 3, s**2, 0.5).prod(), -3, 3)
    assert_evidence(fit, exact)


def test_loadings_and_scores_change_sign_together(run):
    y = np.c_[3 * Y, -2 * Y]
    model = """for (j in 1:2) { load[j] ~ dnorm(0, 1) }
      for (i in 1:6) { f[i] ~ dnorm(0, 1)
        for (j in 1:2) { y[i, j] ~ dnorm(load[j] * f[i], 1) } }"""
    line, step = np.linspace(-7, 7, 281, retstep=True)
    loads = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    size = 1 + (loads**2).sum(1)
    logs = ((loads @ y.T) ** 2).sum(1) / size / 2 - 3 * np.log(size) + norm.logpdf(loads).sum(1)
    exact = logsumexp(logs) + norm.logpdf(y).sum() + 2 * np.log(step)
    assert_evidence(run(model, {"y": y}, inits={"load": [2, -1], "f": Y}), exact)


def test_vague_gammas(run):
    model = "rate ~ dgamma(a, a)  k ~ dpois(rate)"
    assert_evidence(run(model, {"k": 0, "a": 0.01}), 0.01 * np.log(0.01 / 1.01))
    assert_evidence(run(model, {"k": 3, "a": 0.001}), stats.nbinom.logpmf(3, 0.001, 1 / 1001))
    with pytest.raises(br.ModelError, match="floating point"):
        run(model, {"k": 0, "a": 0.001}).log_evidence()


def test_an_improper_prior_is_refused(run):
    with pytest.raises(br.ModelError, match="improper"):
        run("m ~ dflat()  y ~ dnorm(m, 1)", {"y": 1}, backend="stan").log_evidence()


def test_bayes_factor(run):
    model = "theta ~ dbeta(a, a)  k ~ dbin(theta, N)"
    flat, peaked = (run(model, COIN | {"a": a}) for a in (1, 50))
    factor, exact = br.bayes_factor(flat, peaked), 1 / 25 / stats.betabinom.pmf(7, 24, 50, 50)
    assert factor.log == pytest.approx(np.log(exact), abs=4 * factor.error)
    assert float(factor) == pytest.approx(exact, rel=0.02)
    assert "as likely under the first model" in repr(factor)
    with pytest.raises(br.DataError, match="different data"):
        br.bayes_factor(flat, run(model, {"k": 8, "N": 24, "a": 1}))


@pytest.mark.parametrize(("k", "value"), [(7, 0.5), (7, 0.3), (0, 0), (24, 1), (1, 0.02)])
def test_savage_dickey_on_the_coin(run, k, value):
    fit = run("theta ~ dbeta(1, 1)  k ~ dbin(theta, N)", {"k": k, "N": 24}, draws=5000)
    found = br.savage_dickey(fit, "theta", value)
    assert found.error < 0.06
    assert found.log == pytest.approx(stats.beta.logpdf(value, k + 1, 25 - k), abs=4 * found.error)


def test_savage_dickey_on_derived_hierarchical_and_discrete_values(run):
    model = """m ~ dnorm(0, 1)  for (i in 1:2) { a[i] ~ dnorm(m, 1)  y[i] ~ dnorm(a[i], 1) }
               z ~ dbern(0.3)  x ~ dnorm(z, 1)"""
    fit = run(model, {"y": [2, 0], "x": 1.5}, draws=5000).derive(gap="a[1] - a[2]")
    exact = {
        "gap": norm.logpdf(0, 1, 1) - norm.logpdf(0, 0, np.sqrt(2)),
        "a[1]": norm.logpdf(0, 1.25, np.sqrt(0.625)) - norm.logpdf(0, 0, np.sqrt(2)),
        "z": -np.log(0.7 + 0.3 * np.e),
    }
    for name, log in exact.items():
        found = br.savage_dickey(fit, name, 0)
        assert found.log == pytest.approx(log, abs=4 * found.error)
    for name, value, words in [("a", 0, "several"), ("m", 9, "Too few"), ("z", 2, "cannot be")]:
        with pytest.raises(br.ModelError, match=words):
            br.savage_dickey(fit, name, value)


def test_savage_dickey_at_a_kink_and_at_an_impossible_value(run):
    fit = run("m ~ ddexp(0, 1)  y ~ dnorm(m, 1)", {"y": 0.5}, draws=5000)
    marginal = log_integral(lambda m: stats.laplace.pdf(m) * norm.pdf(0.5, m), -20, 20)
    found = br.savage_dickey(fit, "m")
    assert found.log == pytest.approx(norm.logpdf(0.5) - marginal, abs=4 * found.error)
    coin = run("theta ~ dbeta(1, 1)  k ~ dbin(theta, N)", {"k": 1, "N": 24})
    assert br.savage_dickey(coin, "theta", 0).value == 0
    assert "impossible under theta = 0" in repr(br.savage_dickey(coin, "theta", 0))


@pytest.mark.parametrize(
    ("law", "value"), [(stats.lognorm(1), 0.2), (stats.skewnorm(8), 0), (stats.laplace(), 0)]
)
def test_a_smoothed_density_is_right_where_it_bends_sharply(law, value):
    draws = law.rvs((4, 10_000), random_state=1)
    height, error = log_density_at_point(draws, value, -np.inf, np.inf)
    assert error < 0.08
    assert height == pytest.approx(law.logpdf(value), abs=3 * error)


def test_savage_dickey_with_a_spike_or_a_degenerate_prior(run):
    model = "z ~ dbern(0.5)  s ~ dnorm(0, 1)  m <- z * s  y ~ dnorm(m, 1)"
    null, slab = norm.pdf(5), norm.pdf(5, 0, np.sqrt(2))
    found = br.savage_dickey(run(model, {"y": 5}, draws=10_000), "m")
    assert found.log == pytest.approx(np.log(2 * null / (null + slab)), abs=4 * found.error)
    for a, words in [(0.5, "infinite"), (2, "zero")]:
        coin = run("theta ~ dbeta(a, a)  k ~ dbin(theta, N)", {"k": 0, "N": 5, "a": a})
        with pytest.raises(br.ModelError, match=words):
            br.savage_dickey(coin, "theta", 0)


@pytest.mark.parametrize(
    "prior", ["s ~ dexp(1)  m ~ dnorm(0, s^-2)", "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  m <- a * b"]
)
def test_savage_dickey_refuses_a_prior_that_is_infinite_only_on_average(run, prior):
    with pytest.raises(br.ModelError, match="infinite"):
        br.savage_dickey(run(f"{prior}  y ~ dnorm(m, 4)", {"y": 1}), "m")


def test_savage_dickey_under_a_scale_mixture_that_has_a_sharp_peak(run):
    fit = run("v ~ dgamma(1.5, 0.5)  m ~ dnorm(0, 1 / v)  y ~ dnorm(m, 1)", {"y": 0.5}, draws=5000)
    marginal = log_integral(
        lambda v: stats.chi2.pdf(v, 3) * norm.pdf(0.5, 0, (1 + v) ** 0.5), 0, 99
    )
    found = br.savage_dickey(fit, "m")
    assert found.log == pytest.approx(norm.logpdf(0.5) - marginal, abs=3 * found.error)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_evidence_and_savage_dickey_in_other_units(run, unit):
    model = """tau ~ dgamma(2, u^2)  m ~ dnorm(0, tau)  for (i in 1:N) { y[i] ~ dnorm(m, tau) }"""
    fit, plain = run(model, {"y": Y * unit, "u": unit}), np.eye(len(Y)) / 2
    free = stats.multivariate_t(shape=plain + 0.5, df=4).logpdf(Y)
    assert_evidence(fit, free - len(Y) * np.log(unit), within=0.01)
    null = stats.multivariate_t(shape=plain * 4 / 5, df=5).logpdf(Y)  # m = 0 informs tau
    found = br.savage_dickey(fit, "m")
    assert found.log == pytest.approx(null - free, abs=4 * found.error)
