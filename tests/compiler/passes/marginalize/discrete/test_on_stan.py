"""A few Stan programs. Most hold several independent models side by side."""

import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayesrun as br
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.codegen.stan import stan_program
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.pipeline import rewrite
from bayesrun.compiler.targets import Target
from bayesrun.engines.stan.compiler import executable
from tests.compiler.codegen.checks import assert_same_density
from tests.engines.stan_density import stan_density

from .brute import bound
from .models import DAIL_MADSEN, MODELS

QUIZ = "10011001 10011001 01100100 01100110 10011001 00011001 01000110 01110110"


def packed(*models):
    """One text and one set of data, with each model's names ending in its number."""
    texts, merged = [], {}
    for number, (text, data, *_) in enumerate(models):
        names = "|".join(bound(text, data).variables | data)
        texts.append(re.sub(rf"\b({names})\b(?!\()", rf"\1_{number}", text))
        merged |= {f"{name}_{number}": values for name, values in data.items()}
    return "\n".join(texts), merged


def assert_mean(fit, name, exact, cell=()):
    draws = np.asarray(fit[name])[(slice(None), slice(None), *cell)]
    batches = draws.reshape(40, -1).mean(1)
    assert abs(draws.mean() - exact) < 5 * batches.std(ddof=1) / np.sqrt(40)


@pytest.mark.parametrize("half", [0, 1])
def test_stan_computes_the_summed_density(half):
    model = bound(*packed(*list(MODELS.values())[half::2]))
    assert_same_density(rewrite(model, Context(Target.STAN)).model)


def test_the_kernels_have_the_values_and_gradients_of_the_stan_functions(tmp_path):
    rng = np.random.default_rng(1)
    mixture = MODELS["normal mixture"][0], {"N": 300, "y": rng.normal(size=300)}
    model = rewrite(
        bound(*packed(DAIL_MADSEN, mixture, MODELS["occupancy"])), Context(Target.STAN)
    ).model
    program = stan_program(model).program
    assert program.source.count("= sum_out(") == 2 and "log_mixture(" in program.source
    at = rng.normal(size=(6, sum(block.cells.size for block in model.blocks_with(Role.FREE))))
    at[0, 1:3] = -140  # so little survival and recruitment that a scaled product underflows
    data = {name: np.asarray(values).tolist() for name, values in program.data.items()}
    (tmp_path / "data.json").write_text(json.dumps(data))
    (tmp_path / "at.json").write_text(json.dumps({"params_r": at.tolist()}))
    words = [
        "log_prob",
        "unconstrained_params=at.json",
        "data",
        "file=data.json",
        "output",
        "sig_figs=17",
    ]
    results = []
    for each in program, replace(program, generated=False):
        subprocess.run([executable(each), *words], cwd=tmp_path, check=True, capture_output=True)
        results.append(np.loadtxt(tmp_path / "output.csv", delimiter=",", comments=("#", "lp__")))
    ours, stans = results
    assert np.ptp(ours[:, 0] - stans[:, 0]) < 1e-6
    np.testing.assert_allclose(ours[:, 1:], stans[:, 1:], rtol=1e-7, atol=1e-8)
    assert_same_density(model)


def test_long_mixtures_keep_their_digits_however_steep_the_odds():
    rng = np.random.default_rng(1)
    text = """for (k in 1:K) { mu[k] ~ dnorm(1000, 1e-12)
      tau[k] ~ dexp(1e-6) }
    for (i in 1:N) { z[i] ~ dcat(w)
      y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }"""
    y = 1000 + rng.normal(rng.choice([-1, 2], 2000))
    points = [([0, 0.1, 0.2], [1, 1, 1]), ([-1, 2, 0], [1, 1.2, 0.9]), ([-3, 4, 1], [0.5, 2, 1])]
    points += [([-1, 2, 0], [50, 50, 50]), ([-1e7, 0, 1], [1e3, 1, 1])]
    for count, rows in (2, 2000), (3, 2000), (2, 100), (3, 100):
        data = {"K": count, "N": rows, "w": np.ones(count), "y": y[:rows]}
        model = rewrite(bound(text, data), Context(Target.STAN)).model
        mu, tau = (np.array(each, float)[:, :count] for each in zip(*points, strict=True))
        mu += 1000
        cases = stats.norm.logpdf(y[:rows, None, None], mu, tau**-0.5) - np.log(count)
        prior = stats.norm.logpdf(mu, 1000, 1e6) + stats.expon.logpdf(tau, scale=1e6)
        exact = np.logaddexp.reduce(cases, 2).sum(0) + prior.sum(1)
        np.testing.assert_allclose(log_density(model, {"mu": mu, "tau": tau}), exact, rtol=1e-11)
        rendered = stan_program(model)
        starts = [rendered.inits({"mu": m, "tau": t}) for m, t in zip(mu, tau, strict=True)]
        assert np.ptp(stan_density(rendered.program, starts) - exact) < 1e-6


def test_the_lecture_s_models_and_impossible_cases_sample_well():
    quiz = MODELS["crossed quiz"][0].replace("1:3", "1:8").replace("1:4", "1:8")
    text, data = packed(
        (quiz, {"k": [list(map(int, row)) for row in QUIZ.split()]}),
        MODELS["two counts under a beta"],
        MODELS["switch"],
        MODELS["states with impossible moves"],
        MODELS["zero-inflated counts"],
    )
    fit = br.Model.from_jags(f"model {{{text}}}").fit(data, backend="stan", seed=1, draws=1000)
    assert fit.converged
    assert_mean(fit, "alpha_0", 0.879)
    assert_mean(fit, "beta_0", 0.059)
    assert_mean(fit, "x_0", 0.5, (0,))
    a, b = np.arange(80)[:, None], np.arange(120)
    mass = stats.poisson.pmf(a, 5) * stats.poisson.pmf(b, 15)
    mass *= stats.betabinom.pmf(7, 24, a + 1, b + 1)
    assert_mean(fit, "a_1", (mass * a).sum() / mass.sum())
    assert_mean(fit, "theta_1", (mass * (a + 8) / (a + b + 26)).sum() / mass.sum())
    assert (np.asarray(fit["z_4"])[..., 1] == 1).all()


def test_a_window_is_widened_until_it_holds_the_posterior():
    text = "model { m ~ dgamma(400, 4)\n n ~ dpois(m)\n y ~ dbin(0.05, n) }"
    fit = br.Model.from_jags(text).fit({"y": 5}, backend="stan", seed=1, draws=1000, optimize=False)
    assert_mean(fit, "n", 5 + 0.95 * 405 / 4.05)


def test_a_model_of_discrete_unknowns_alone_is_drawn_exactly():
    text, data, *_ = MODELS["switch"]
    fit = br.Model.from_jags(f"model {{{text}}}").fit(data, backend="stan", seed=1, draws=100_000)
    assert "exact" in " ".join(fit.rewrites)
    odds = stats.binom.pmf(7, 24, 0.75) / stats.binom.pmf(7, 24, 0.25)
    assert abs(np.sum(fit["s"]) - 400_000 * odds) < 5 * np.sqrt(400_000 * odds)
