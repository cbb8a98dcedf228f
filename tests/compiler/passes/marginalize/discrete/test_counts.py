"""Counts with no upper limit: their windows, chains of them, and thinning."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesrun as br
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.numeric.evaluate import derive_needed, log_density, start_state
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.marginalize.discrete.circuit import IMPOSSIBLE
from bayesrun.compiler.passes.marginalize.discrete.groups import is_discrete_unknown
from bayesrun.compiler.passes.marginalize.discrete.planning import Summation
from bayesrun.compiler.passes.marginalize.discrete.totals import with_sums_as_unknowns
from bayesrun.compiler.passes.marginalize.thinning import thin_counts
from bayesrun.compiler.targets import Target

from .brute import bound, density, enumerated, repeated, summed
from .models import DAIL_MADSEN, MODELS
from .test_on_stan import assert_mean

SEEN = "y ~ dbern(1 - pow(0.9, N))"


@pytest.mark.parametrize(
    ("prior", "means"),
    [
        ("N ~ dpois(ifelse(z == 1, 100, 2))", [2, 100]),
        ("N ~ dpois(rate)  rate <- 2 + 4998 * z", [2, 5000]),
        ("N ~ dpois(rates[z + 1])", [300, 1]),
    ],
)
def test_a_window_covers_the_prior_of_every_class(prior, means):
    model = summed(f"z ~ dbern(0.5)\n {prior}\n {SEEN}", {"y": 1, "rates": means})
    exact = np.log(np.mean(1 - np.exp(-0.1 * np.array(means))))
    assert model.model.data["z_total"] == pytest.approx(exact, rel=1e-9)
    assert model.adequate({}.__getitem__)


@pytest.mark.parametrize(
    ("seen", "widening", "enough"),
    [(SEEN, 0, False), (SEEN, 3, True), ("y ~ dbin(0.9, N)", 0, True)],
)
def test_a_class_whose_rate_is_a_parameter_is_checked_at_the_draws(seen, widening, enough):
    text = f"z ~ dbern(0.5)\n m ~ dunif(80, 120)\n N ~ dpois(ifelse(z == 1, m, 2))\n {seen}"
    model = summed(text, {"y": 1}, widening=widening)
    assert model.adequate(repeated({"m": 100}, 5).__getitem__) == enough


def chain_of_counts(counts, rate, phi, gamma, p):
    """By the forward and backward algorithms: the log likelihood, and each count's mean."""
    n = np.arange(70)
    survivors = stats.binom.pmf(n, n[:, None], phi)
    move = np.einsum("as,asb->ab", survivors, stats.poisson.pmf(n - n[:, None], gamma(n)))
    seen = stats.binom.pmf(counts[..., None], n, p)
    ahead, behind = [stats.poisson.pmf(n, rate) * seen[:, 0]], [np.ones(seen[:, 0].shape)]
    for t in range(1, counts.shape[1]):
        ahead.append(ahead[-1] @ move * seen[:, t])
        behind.insert(0, (behind[0] * seen[:, -t]) @ move.T)
    joint = np.stack(ahead, 1) * np.stack(behind, 1)
    return np.log(ahead[-1].sum(1)).sum(), joint @ n / joint.sum(2)


@pytest.mark.parametrize("recruits", ["gamma", "gamma * N[i, t - 1]"])
def test_chains_of_counts_share_one_transition_matrix(recruits):
    text, data = DAIL_MADSEN[0].replace("dpois(gamma)", f"dpois({recruits})"), DAIL_MADSEN[1]
    point = {"rate": 3, "phi": 0.6, "gamma": 0.4, "p": 0.7}
    gain = lambda n: 0.4 * (n if "N" in recruits else n**0)[:, None, None]  # noqa: E731
    exact, means = chain_of_counts(np.array(data["C"]), 3, 0.6, gain, 0.7)
    model = summed(text, data)
    assert density(model, point) == pytest.approx(exact - np.log(20), rel=1e-9)
    drawn = model.recover(repeated(point, 200).__getitem__, 200, (1,))
    later = (drawn("S") + drawn("R")).reshape(200, *means.shape)[..., 1:]
    assert (drawn("R").reshape(200, *means.shape)[..., 1:] >= 0).all()
    assert (abs(later.mean(0) - means[:, 1:]) < 5 * later.std(0) / 200**0.5 + 0.02).all()
    many = np.random.default_rng(1).integers(0, 5, (100, 4))
    assert len(summed(text, {"M": 100, "C": many}).model.data["N_sources"]) < 200_000


def test_like_terms_of_a_species_are_merged():
    text = """omega ~ dunif(0, 1)
    for (k in 1:3) { w[k] ~ dbern(omega)  psi[k] ~ dunif(0, 1)  p[k] ~ dunif(0, 1)
      for (i in 1:M) { z[i, k] ~ dbern(w[k] * psi[k])  y[i, k] ~ dbin(z[i, k] * p[k], 3) } }"""
    pattern = np.array([[0, 0, 0], [1, 0, 0], [2, 3, 0], [0, 1, 0]])
    few, many = (summed(text, {"M": 4 * n, "y": np.tile(pattern, (n, 1))}) for n in (1, 200))
    assert len(many.model.data["w_sources"]) <= len(few.model.data["w_sources"]) + 12
    psi, p = np.array([0.6, 0.3, 0.001]), np.array([0.5, 0.4, 0.2])
    sites = psi * stats.binom.pmf(pattern, 3, p) + (1 - psi) * (pattern == 0)
    exact = np.logaddexp(
        np.log(0.8) + 200 * np.log(sites).sum(0), [-np.inf] * 2 + [np.log(0.2)]
    ).sum()
    assert density(many, {"omega": 0.8, "psi": psi, "p": p}) == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("name", ["occupancy", "N-mixture"])
def test_shares_give_the_chance_of_each_row_given_the_others(name):
    text, data, _, point = MODELS[name]
    model = bound(text, data)
    unknowns, seen = (
        list(filter(is_discrete_unknown, model.blocks)),
        model.blocks_with(Role.OBSERVED),
    )
    summation = Summation(model, unknowns, unknowns + seen, apart=seen)
    plan, state = summation.plan, derive_needed(model, start_state(model, repeated(point, 1), 1))
    ((block, rows, own, _),) = summation.cases_apart()
    with np.errstate(all="ignore"):
        inputs = plan.inputs(state)
    inputs[IMPOSSIBLE + 1 :] = inputs[IMPOSSIBLE + 1 :].clip(-300)
    nodes = plan.circuit.run(inputs)
    shares = plan.circuit.shares(nodes, plan.roots)
    held_out = -np.log(np.bincount(rows, (shares[own] * np.exp(-inputs[own]))[:, 0]))
    for row, cell in enumerate(block.cells):
        y = np.array(data["y"], float)
        y.flat[cell] = np.nan
        rest = density(summed(text, data | {"y": y}), point)
        assert held_out[row] == pytest.approx(density(summed(text, data), point) - rest, abs=1e-7)


THINNED = """a ~ dunif(0, 1)  b ~ dunif(0, 2)
for (i in 1:2) { M[i] ~ %s  N[i] ~ dbin(a, M[i]) }
for (i in 1:2) { n[i] ~ dbin(b / i, N[3 - i]) }"""


@pytest.mark.parametrize("law", ["dpois(1.5 * i)", "dbin(b, 4 + i)"])
def test_thinning_keeps_the_density_and_the_counts(law):
    model, point = bound(THINNED % law, {"n": [1, 2]}), {"a": 0.6, "b": 0.5}
    values, logs = enumerated(model, {"M": range(16), "N": range(11)}, point)
    thinned = thin_counts(model, Context(Target.STAN))
    assert thinned.model.names_with(Role.FREE) == ["a", "b"]
    assert density(thinned, point) == pytest.approx(logsumexp(logs), abs=1e-5)
    assert log_density(thinned.model, repeated({"a": 0.6, "b": 1.5}, 1)) == -np.inf
    drawn = Completion(thinned.model, repeated(point, 4000).__getitem__, 4000, (1,))
    for name in "MN":
        mean = np.exp(logs - logsumexp(logs)) @ values[name]
        assert (abs(drawn(name).mean(0) - mean) < 5 * drawn(name).std(0) / 4000**0.5).all()


@pytest.mark.parametrize("backend", ["jags", "stan"])
def test_a_thinned_count_has_its_exact_posterior(backend):
    text = "model { m ~ dgamma(8, 0.1)  N ~ dpois(m)  n ~ dbin(0.25, N) }"
    fit = br.Model.from_jags(text).fit({"n": 30}, backend=backend, seed=1)
    assert "thinning" in " ".join(fit.rewrites)
    assert_mean(fit, "N", 30 + 0.75 * 38 / 0.35)


@pytest.mark.parametrize(
    "text",
    [
        "N ~ dpois(m)  for (j in 1:2) { n[j] ~ dbin(0.5, N) }",
        "N ~ dpois(m) T(, 9)  n[1] ~ dbin(0.5, N)",
        "N ~ dpois(m)  n[1] ~ dbin(0.5, N) T(1, )",
        "N ~ dpois(m)  n[1] ~ dbin(1 / (1 + N), N)",
        "N ~ dpois(m)  n[1] ~ dbin(0.5, N + 1)",
        "N ~ dpois(m)  n[1] ~ dbin(0.5, N)  n[2] ~ dpois(N)",
        "for (j in 1:2) { N[j] ~ dpois(m)  n[j] ~ dbin(1 / (1 + N[j]), 3) }",
    ],
)
def test_other_counts_are_not_thinned(text):
    assert thin_counts(bound(f"m ~ dexp(1)  {text}", {"n": [1, 2]}), Context(Target.STAN)) is None


def test_a_count_that_only_indexes_a_term_is_not_taken_for_that_term():
    text = """m ~ dexp(1)  R ~ dpois(m)  M ~ dpois(2)  S ~ dbin(0.4, M)
    N <- extra[min(R, 2) + 1] + S  y ~ dbin(0.5, N)"""
    model = bound(text, {"extra": [1, 4, 2], "y": 2})
    assert with_sums_as_unknowns(model) is model
