"""Draws, tails and supports, against the densities that JAGS has vouched for."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesrun.compiler.analysis.laws import LawValues
from bayesrun.language.catalog import DISTRIBUTIONS
from bayesrun.language.spec.expressions import Expr, ref

from .table import LAWS, S, V, W, arrays, flat

N = 20_000
WITH_TAILS = [name for name, row in DISTRIBUTIONS.items() if row.log_cdf]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def ordinary(name):
    return DISTRIBUTIONS[name], arrays(LAWS[name][0][1:])


def draw(name, *args, size=N):
    spread = (np.broadcast_to(arg, (size, *arg.shape)) for arg in arrays(args))
    return DISTRIBUTIONS[name].draw(np.random.default_rng(1), *spread)


def assert_mean(values, exact):
    error = values.std(0) / np.sqrt(len(values))
    assert np.all(np.abs(values.mean(0) - exact) <= 4.5 * error + 1e-12)


@pytest.mark.parametrize(("name", "case"), flat(LAWS), ids=str)
def test_legal_arguments_broadcast_and_nan_is_illegal(name, case):
    row, (x, *args) = DISTRIBUTIONS[name], arrays(case)
    for parameter, arg in zip(row.parameters, args, strict=not row.variadic):
        assert parameter.domain.holds(np.stack([arg, arg * np.nan])).tolist() == [True, False]
    assert row.condition is None or row.condition.holds(*args)
    assert row.shape is None or row.shape(*(arg.shape for arg in args)) == x.shape
    stacked = row.log_density(np.stack([x] * 4)[None], *(np.stack([a] * 2)[:, None] for a in args))
    assert stacked.shape == (2 if args else 1, 4)
    np.testing.assert_allclose(stacked, row.log_density(x, *args), atol=1e-12)
    assert np.isnan(row.log_density(x * np.nan, *args))
    for end in filter(None, (row.lower, row.upper)):
        assert isinstance(end(*(ref("a") for _ in args)), Expr | float)


@pytest.mark.parametrize("name", [n for n in WITH_TAILS if not DISTRIBUTIONS[n].discrete])
def test_continuous_draws_and_quantiles(name):
    row, args = ordinary(name)
    assert stats.kstest(np.exp(row.log_cdf(draw(name, *args), *args)), "uniform").pvalue > 1e-3
    p = np.array([1e-6, 0.2, 0.5, 0.9])
    np.testing.assert_allclose(row.log_cdf(row.quantile(p, *args), *args), np.log(p), 1e-6)
    np.testing.assert_allclose(row.log_sf(row.upper_quantile(p, *args), *args), np.log(p), 1e-6)
    ends = np.array([-np.inf, np.inf])
    assert row.log_cdf(ends, *args).tolist() == row.log_sf(-ends, *args).tolist() == [-np.inf, 0]
    if not row.upper:
        far = row.upper_quantile(np.array(1e-40), *args)
        assert row.log_sf(far, *args) == pytest.approx(np.log(1e-40))


@pytest.mark.parametrize("name", [n for n in WITH_TAILS if DISTRIBUTIONS[n].discrete])
def test_count_tails_and_quantiles(name):
    row, args = ordinary(name)
    x = np.arange(row.lower(*args), (row.upper(*args) if row.upper else 4000) + 1)
    terms = row.log_density(x, *args)
    above = np.append(np.logaddexp.accumulate(terms[::-1])[-2::-1], -np.inf)
    np.testing.assert_allclose(row.log_sf(x, *args)[:3000], above[:3000], 1e-9, 1e-12)
    np.testing.assert_allclose(row.log_cdf(x, *args), np.logaddexp.accumulate(terms), 1e-9, 1e-12)
    x = x[:8]
    assert row.quantile(np.exp(row.log_cdf(x, *args)), *args).tolist() == x.tolist()
    assert row.upper_quantile(np.exp(row.log_sf(x, *args)), *args).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("name", "x", "args"),
    [("dnorm", 60, (0, 1)), ("dgamma", 900, (3.5, 1)), ("dbeta", 0.9, (2.5, 400))],
)
def test_tails_too_small_for_a_float(name, x, args):
    row, args = DISTRIBUTIONS[name], arrays(args)
    height = row.log_density(np.array(x), *args)
    end = row.upper(*args) if row.upper else np.inf
    area, _ = integrate.quad(lambda t: np.exp(row.log_density(t, *args) - height), x, end)
    assert row.log_sf(np.array(x), *args) == pytest.approx(height + np.log(area), abs=1e-6)


@pytest.mark.parametrize(
    "name",
    [n for n in LAWS if DISTRIBUTIONS[n].discrete or DISTRIBUTIONS[n].observable or n == "dpick"],
)
def test_discrete_draws(name):
    row, args = ordinary(name)
    values, counts = np.unique(draw(name, *args), axis=0, return_counts=True)
    chances = np.exp(row.log_density(values, *args))
    assert chances.sum() > 0.999
    assert min(stats.binomtest(k, N, p).pvalue for k, p in zip(counts, chances, strict=True)) > 1e-4


def test_normal_family_draws():
    covariance = np.linalg.inv(S)
    for values, exact in [
        (draw("dmnorm", V, S), covariance),
        (draw("dmnorm.vcov", V, S), S),
        (draw("dmt", V, S, 9), covariance * 9 / 7),
    ]:
        assert_mean(values, V)
        assert_mean((values - V)[:, :, None] * (values - V)[:, None], exact)
    assert_mean(draw("dnormmix", V, W, [1, 2, 4]), np.average(V, weights=[1, 2, 4]))
    assert_mean(np.diff(draw("drw1", 2.5, [1, 2, 3])) ** 2, 0.4)


def test_wishart_and_dirichlet_draws():
    assert_mean(draw("dwish", S, 4.5), 4.5 * np.linalg.inv(S))
    assert_mean(draw("ddirch", [2, 0, 6]), [0.25, 0, 0.75])
    precisions = draw("dscaled.wishart", W, 2.5)
    for sd, scale in zip(np.linalg.inv(precisions).diagonal(0, 1, 2).T ** 0.5, W, strict=True):
        assert stats.kstest(2 * special.stdtr(2.5, sd / scale) - 1, "uniform").pvalue > 1e-3


def test_scaled_wishart_is_normalised():
    x, scale, df = arrays([0.8, 1.7, 2.5])
    one_by_one = DISTRIBUTIONS["dscaled.wishart"].log_density(x[None, None], scale[None], df)
    assert one_by_one == pytest.approx(DISTRIBUTIONS["dscaled.gamma"].log_density(x, scale, df))


@pytest.mark.parametrize("name", sorted(set(WITH_TAILS) - {"dhyper"}))
def test_extreme_arguments_give_draws_inside_the_support(name):
    row = DISTRIBUTIONS[name]
    for case in itertools.product([1e-3, 1, 1e30], repeat=len(row.parameters)):
        args = arrays(case)
        legal = all(p.domain.holds(a) for p, a in zip(row.parameters, args, strict=True))
        if legal and (row.condition is None or row.condition.holds(*args)):
            values = draw(name, *args, size=200)
            below = np.less_equal if row.discrete else np.less
            assert np.isfinite(values).all(), case
            assert not row.lower or below(row.lower(*args), values).all(), case
            assert not row.upper or below(values, row.upper(*args)).all(), case


def test_vague_draws_keep_their_law():
    assert_mean(draw("dgamma", 0.001, 0.001) < 1e-100, special.gammainc(0.001, 1e-103))
    assert_mean(draw("dbeta", 0.01, 0.03), 0.25)
    assert_mean(draw("dbin", 1e-30, 3e30), 3)
    shares = draw("ddirch", [0.001, 0.003])
    assert_mean(shares, [0.25, 0.75])
    assert np.isfinite(DISTRIBUTIONS["ddirch"].log_density(shares, np.array([0.001, 0.003]))).all()


def test_minus_zero_is_zero():
    assert draw("dpois", [-0.0, 1e30])[:, 0].max() == draw("dnegbin", 0.5, -0.0).max() == 0
    assert draw("dbin", [-0.0, 0.5], [3, 1e30])[:, 0].max() == draw("ddirch", [-0.0, 1])[0, 0] == 0
    assert np.abs(draw("dvonmises", 0, -0.0)).max() <= np.pi


@pytest.mark.parametrize(
    ("name", "args", "exact"),
    [("dpois", [5000.0], stats.poisson(5000)), ("dgamma", [900.0, 1.0], stats.gamma(900))],
)
def test_a_far_lower_tail_of_a_law_with_no_upper_end(name, args, exact):
    ends = np.ones((1, 1)), np.full((1, 1), np.inf)
    law = LawValues(DISTRIBUTIONS[name], tuple(np.full((1, 1), arg) for arg in args), ends)
    assert law.quantile(1e-12) == pytest.approx(exact.ppf(1e-12))


def test_normal_draws_are_numpys_own():
    mean, precision = np.arange(6.0).reshape(2, 3), np.broadcast_to([1.0, 3.0, 7.0], (2, 3))
    drawn = DISTRIBUTIONS["dnorm"].draw(np.random.default_rng(0), mean, precision)
    assert drawn == pytest.approx(np.random.default_rng(0).normal(mean, precision**-0.5), rel=1e-15)
