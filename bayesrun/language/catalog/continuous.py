"""Continuous scalar distributions."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import i0e

from bayesrun.arrays import Array
from bayesrun.language.catalog import densities, draws, noncentral, tails
from bayesrun.language.catalog.domains import (
    LOG_DENSITY,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVES,
    REAL,
    REALS,
)
from bayesrun.language.catalog.draws import finite, log_chi_square_mean, log_gamma, positive
from bayesrun.language.catalog.rows import Condition, Distribution, Parameter
from bayesrun.language.spec.expressions import call

_MEAN, _LOCATION = Parameter("mean", REAL), Parameter("location", REAL)
_PRECISION, _RATE = Parameter("precision", POSITIVE), Parameter("rate", POSITIVE)
_SHAPE, _DF = Parameter("shape", POSITIVE), Parameter("degrees of freedom", POSITIVE)


def _zero(*args: Any) -> float:
    return 0.0


def _by_precision(standard: tails.Tails) -> tails.Tails:
    return standard.through(
        lambda x, mu, tau, *shapes: (x - mu) * np.sqrt(tau),
        lambda z, mu, tau, *shapes: mu + z / np.sqrt(tau),
        lambda mu, tau, *shapes: shapes,
    )


def _by_rate(standard: tails.Tails) -> tails.Tails:
    return standard.through(lambda x, mu, rate: (x - mu) * rate, lambda z, mu, rate: mu + z / rate)


def _draw_f(rng: Generator, n: Array, m: Array) -> Array:
    return np.exp(log_chi_square_mean(rng, n) - log_chi_square_mean(rng, m))


def _draw_mixture(rng: Generator, mu: Array, tau: Array, weights: Array) -> Array:
    chosen = np.expand_dims(draws.category(rng, weights), -1)
    mu, tau = (np.take_along_axis(values, chosen, -1)[..., 0] for values in (mu, tau))
    return draws.normal(rng, mu, tau)


_ON_THE_LINE = (
    Distribution(
        "dnorm",
        (_MEAN, _PRECISION),
        densities.normal,
        draws.normal,
        lambda mu, tau: call("normal", mu, tau**-0.5),
        **_by_precision(tails.NORMAL).fields(),
    ),
    Distribution(
        "dt",
        (_LOCATION, _PRECISION, _DF),
        densities.student,
        lambda rng, mu, tau, k: finite(mu + rng.normal(0, tau**-0.5) * draws.student_scale(rng, k)),
        lambda mu, tau, k: call("student_t", k, mu, tau**-0.5),
        **_by_precision(tails.STUDENT).fields(),
    ),
    Distribution(
        "dnt",
        (_LOCATION, _PRECISION, _DF),
        lambda x, mu, tau, k: (
            noncentral.t_density(x * tau**0.5, k, mu * tau**0.5) + np.log(tau) / 2
        ),
        lambda rng, mu, tau, k: finite(draws.normal(rng, mu, tau) * draws.student_scale(rng, k)),
        condition=Condition(
            "location * sqrt(precision) must be between -37.62 and 37.62",
            lambda mu, tau, k: np.abs(mu) * np.sqrt(tau) <= 37.62,
        ),
        **noncentral.T.through(
            lambda x, mu, tau, k: x * np.sqrt(tau),
            lambda z, mu, tau, k: z / np.sqrt(tau),
            lambda mu, tau, k: (k, mu * np.sqrt(tau)),
        ).fields(),
    ),
    Distribution(
        "dlogis",
        (_LOCATION, _RATE),
        densities.logistic,
        lambda rng, mu, rate: rng.logistic(mu, 1 / rate),
        lambda mu, rate: call("logistic", mu, rate**-1),
        stan_lccdf="jags_logis_lccdf",
        **_by_rate(tails.LOGISTIC).fields(),
    ),
    Distribution(
        "ddexp",
        (_LOCATION, _RATE),
        lambda x, mu, rate: np.log(rate / 2) - rate * np.abs(x - mu),
        lambda rng, mu, rate: rng.laplace(mu, 1 / rate),
        lambda mu, rate: call("double_exponential", mu, rate**-1),
        **_by_rate(tails.LAPLACE).fields(),
    ),
    Distribution(
        "dnormmix",
        (
            Parameter("means", REALS, 1),
            Parameter("precisions", POSITIVES, 1),
            Parameter("weights", POSITIVES, 1),
        ),
        densities.normal_mixture,
        _draw_mixture,
        lambda *args: call("jags_normmix", *args),
        module="mix",
    ),
    Distribution(
        "dflat",
        (),
        lambda x: np.where(np.isnan(x), np.nan, 0.0),
        lambda rng: np.array(np.nan),  # improper, so there is nothing to draw from
        lambda: call("jags_flat"),
        module=None,
        lowered=("jags",),
        proper=False,
    ),
    # OpenBUGS's way to add a term to the log density. The value is a placeholder.
    Distribution(
        "dloglik",
        (Parameter("log density", LOG_DENSITY),),
        lambda x, term: term + 0 * x,
        lambda rng, term: np.full(np.shape(term), np.nan),
        module=None,
        lowered=("jags", "stan"),
    ),
    Distribution(
        "dvonmises",
        (_MEAN, Parameter("concentration", NON_NEGATIVE)),
        lambda x, mu, kappa: kappa * (np.cos(x - mu) - 1) - np.log(2 * np.pi * i0e(kappa)),
        lambda rng, mu, kappa: mu + rng.vonmises(0, np.abs(kappa)),
        lambda mu, kappa: call("von_mises", mu, kappa),
        module=None,
        window=lambda mu, kappa: (mu - np.pi, mu + np.pi),
    ),
)

_POSITIVE = (
    Distribution(
        "dgamma",
        (_SHAPE, _RATE),
        densities.gamma,
        lambda rng, shape, rate: positive(rng.standard_gamma(shape) / rate),
        lambda shape, rate: call("gamma", shape, rate),
        lower=_zero,
        **tails.GAMMA.through(
            lambda x, shape, rate: x * rate,
            lambda z, shape, rate: z / rate,
            lambda shape, rate: (shape,),
        ).fields(),
    ),
    Distribution(
        "dexp",
        (_RATE,),
        lambda x, rate: np.log(rate) - rate * x,
        lambda rng, rate: positive(rng.exponential(1 / rate)),
        lambda rate: call("exponential", rate),
        lower=_zero,
        **tails.EXPONENTIAL.through(np.multiply, np.divide).fields(),
    ),
    Distribution(
        "dchisqr",
        (_DF,),
        lambda x, k: densities.gamma(x, k / 2, 0.5),
        lambda rng, k: positive(rng.chisquare(k)),
        lambda k: call("chi_square", k),
        lower=_zero,
        aliases=("dchisq",),
        **tails.GAMMA.through(lambda x, k: x / 2, lambda z, k: 2 * z, lambda k: (k / 2,)).fields(),
    ),
    Distribution(
        "dnchisqr",
        (_DF, Parameter("non-centrality", NON_NEGATIVE)),
        noncentral.chi_square_density,
        lambda rng, k, delta: positive(rng.chisquare(k + 2 * draws.poisson(rng, delta / 2))),
        lambda k, delta: call("jags_nchisqr", k, delta),
        lower=_zero,
        aliases=("dnchisq",),
        **noncentral.CHI_SQUARE.fields(),
    ),
    Distribution(
        "dlnorm",
        (Parameter("mean of the log", REAL), Parameter("precision of the log", POSITIVE)),
        densities.lognormal,
        lambda rng, mu, tau: positive(rng.lognormal(mu, tau**-0.5)),
        lambda mu, tau: call("lognormal", mu, tau**-0.5),
        lower=_zero,
        **_by_precision(tails.NORMAL)
        .through(
            lambda x, *args: np.log(np.maximum(x, 0)),
            lambda z, *args: np.exp(z),
            lambda *args: args,
        )
        .fields(),
    ),
    Distribution(
        "dweib",
        (_SHAPE, _RATE),
        densities.weibull,
        lambda rng, shape, rate: positive(rng.exponential(1 / rate) ** (1 / shape)),
        lambda shape, rate: call("weibull", shape, rate ** (-1 / shape)),
        lower=_zero,
        aliases=("dweibull",),
        **tails.EXPONENTIAL.through(
            lambda x, shape, rate: rate * np.maximum(x, 0) ** shape,
            lambda z, shape, rate: (z / rate) ** (1 / shape),
        ).fields(),
    ),
    Distribution(
        "dgen.gamma",
        (_SHAPE, _RATE, Parameter("power", POSITIVE)),
        densities.generalised_gamma,
        lambda rng, shape, rate, power: positive(np.exp(log_gamma(rng, shape) / power) / rate),
        lambda *args: call("jags_gen_gamma", *args),
        lower=_zero,
        aliases=("dggamma",),
        **tails.GAMMA.through(
            lambda x, shape, rate, power: (rate * np.maximum(x, 0)) ** power,
            lambda z, shape, rate, power: z ** (1 / power) / rate,
            lambda shape, rate, power: (shape,),
        ).fields(),
    ),
    Distribution(
        "df",
        (
            Parameter("numerator's degrees of freedom", POSITIVE),
            Parameter("denominator's degrees of freedom", POSITIVE),
        ),
        lambda x, n, m: densities.beta_odds(x, n / 2, m / 2, n / m),
        lambda rng, n, m: positive(_draw_f(rng, n, m)),
        lambda n, m: call("jags_f", n, m, 1),
        lower=_zero,
        **tails.BETA_ODDS.through(
            lambda x, n, m: x * n / m, lambda z, n, m: z * m / n, lambda n, m: (n / 2, m / 2)
        ).fields(),
    ),
    Distribution(
        "dscaled.gamma",
        (Parameter("scale", POSITIVE), _DF),
        lambda x, s, k: densities.beta_odds(x, k / 2, 0.5, k * s**2),
        lambda rng, s, k: positive(_draw_f(rng, k, np.ones_like(k)) / s**2),
        lambda s, k: call("jags_f", k, 1, s**2),
        lower=_zero,
        module="glm",
        **tails.BETA_ODDS.through(
            lambda x, s, k: x * k * s**2, lambda z, s, k: z / (k * s**2), lambda s, k: (k / 2, 0.5)
        ).fields(),
    ),
)

_BOUNDED = (
    Distribution(
        "dunif",
        (Parameter("lower limit", REAL), Parameter("upper limit", REAL)),
        lambda x, a, b: 0 * x - np.log(b - a),
        lambda rng, a, b: draws.between(a + (b - a) * rng.random(np.shape(a)), a, b),
        lambda a, b: call("uniform", a, b),
        lower=lambda a, b: a,
        upper=lambda a, b: b,
        condition=Condition("the lower limit must be below the upper limit", np.less),
        **tails.UNIFORM.fields(),
    ),
    Distribution(
        "dbeta",
        (Parameter("first shape", POSITIVE), Parameter("second shape", POSITIVE)),
        densities.beta,
        draws.beta,
        lambda a, b: call("beta", a, b),
        stan_guarded=lambda a, b: call("jags_beta", a, b),
        stan_lccdf="jags_beta_lccdf",
        lower=_zero,
        upper=lambda a, b: 1.0,
        **tails.BETA.fields(),
    ),
    Distribution(
        "dpar",
        (_SHAPE, Parameter("lower limit", POSITIVE)),
        lambda x, shape, c: np.log(shape / c) - (shape + 1) * np.log(x / c),
        lambda rng, shape, c: draws.between(c * (1 + rng.pareto(shape)), c, np.array(np.inf)),
        lambda shape, c: call("pareto", c, shape),
        lower=lambda shape, c: c,
        **tails.EXPONENTIAL.through(
            lambda x, shape, c: shape * np.log(np.maximum(x / c, 1)),
            lambda z, shape, c: c * np.exp(z / shape),
        ).fields(),
    ),
)

ROWS = (*_ON_THE_LINE, *_POSITIVE, *_BOUNDED)
