import json

import numpy as np
import pytest
from scipy.signal import lfilter

import bayesrun as br
from bayesrun.cli.main import main
from bayesrun.compare.agreement import SCORES, limit_for, scores_of
from bayesrun.compare.backends import BackendComparison
from benchmarks import verdicts

COIN = ["models/coin.jags", "--data", "data/coin.json", "--seed", "1"]


def chains(rng, cells, memory=0.0, draws=1000):
    noise = rng.normal(size=(cells, 4, draws + 100))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[..., 100:]


def test_scores_are_in_monte_carlo_errors():
    rng = np.random.default_rng(1)
    scores = scores_of(chains(rng, 200, memory=0.7), chains(rng, 200))
    assert np.allclose(scores.std(axis=1), 1, atol=0.17)
    shifted = scores_of(chains(rng, 50), chains(rng, 50) + 0.2)
    assert shifted[0].mean() == pytest.approx(0.2 / np.sqrt(2 / 4000), rel=0.07)
    assert (shifted[2:].mean(axis=1) > 3).all()


@pytest.mark.parametrize(
    "shape",
    [lambda x: 1 / x, lambda x: np.exp(4 * x), lambda x: 1.0 * (x > 2.8), lambda x: 1.0 * (x > 0)],
    ids=["heavy", "skewed", "rare", "even"],
)
def test_odd_shapes_raise_no_alarm(shape):
    rng = np.random.default_rng(2)
    scores = scores_of(shape(chains(rng, 100, memory=0.8)), shape(chains(rng, 100)))
    assert np.nanmax(np.abs(scores)) < limit_for(scores)


def test_heavy_tails_hide_no_difference():
    rng = np.random.default_rng(3)
    first, second = rng.standard_cauchy((2, 1, 4, 1000))
    scores = scores_of(first, second + 0.4)
    assert scores[SCORES.index("z_median"), 0] > limit_for(scores)


def test_constants_differ_only_beyond_rounding():
    def largest(first, second):
        scores = scores_of(np.full((1, 4, 100), first), np.full((1, 4, 100), second))
        return np.fmax.reduce(np.abs(scores), axis=None, initial=0)

    assert largest(0.1 + 0.2, 0.3) == largest(0.0, 0.0) == largest(np.inf, np.inf) == 0
    assert largest(0.3, 0.3001) > 1e6
    assert largest(0.3, np.nan) > 1e6


def test_the_limit_grows_with_the_number_of_scores():
    assert 3 < limit_for(np.zeros(5)) < 3.5 < 4.5 < limit_for(np.zeros(2500)) < 5.5


@pytest.mark.parametrize("seed", range(3))
def test_a_right_port_agrees(seed):
    result = verdicts.compare(0, seed)
    assert result.verdict == "agree"
    assert {"ratio", "rare", "count", "fixed"} < set(result.table.index)


@pytest.mark.parametrize(("mistake", "parameter"), [(1, "tau"), (2, "centre")])
def test_a_planted_mistake_is_caught(mistake, parameter):
    result = verdicts.compare(mistake, seed=1)
    assert result.verdict == "disagree"
    assert not result.table.loc[parameter, "within_limit"]
    assert f"of {parameter}:" in repr(result)
    assert parameter in set(result.plot().data["Parameter"])


def test_unconverged_chains_are_inconclusive_even_with_a_mistake():
    data = verdicts.DATA | {"mistake": 2}
    result = br.compare_backends(verdicts.MODEL, data, stan=verdicts.PORT, draws=40, seed=1)
    assert result.verdict == "inconclusive"
    assert "effective sample size" in repr(result)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a ~ dnorm(0, 1)  y[1] ~ dnorm(a, 1)", "share no variable"),
     ("effect ~ dnorm(0, 1)  y[1] ~ dnorm(effect, 1)", "effect is a single number on JAGS")],
)  # fmt: skip
def test_a_port_must_match(text, message):
    model, data = br.Model.from_jags(f"model {{ {text} }}"), verdicts.DATA | {"mistake": 0}
    with pytest.raises(br.ModelError, match=message):
        br.compare_backends(model, data, stan=verdicts.PORT, draws=10, seed=1)


def test_hand_written_stan_comes_second():
    with pytest.raises(br.ModelError, match="stan="):
        br.compare_backends(verdicts.PORT, verdicts.DATA)


def test_the_translation_agrees_on_the_command_line(tmp_path, capsys):
    assert main(["compare", *COIN, "--format", "json", "--out", str(tmp_path)]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["verdict"] == "agree"
    theta = printed["parameters"]["theta"]
    assert theta["mean_jags"] == pytest.approx(8 / 26, abs=4.5 * theta["mcse"])
    assert theta["mean_stan"] == pytest.approx(8 / 26, abs=0.012)
    assert (tmp_path / "densities.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "comparison.csv").read_text().startswith("Parameter,mean_jags,mean_stan")
    assert main(["compare", *COIN, "--draws", "2"]) == 3
    assert "verdict: inconclusive" in capsys.readouterr().out


def test_a_wrong_port_exits_3(tmp_path, capsys):
    (tmp_path / "model.jags").write_text(repr(verdicts.MODEL))
    (tmp_path / "port.stan").write_text(repr(verdicts.PORT))
    (tmp_path / "data.json").write_text(json.dumps(verdicts.DATA | {"mistake": 1}))
    files = [tmp_path / "model.jags", "--stan", tmp_path / "port.stan"]
    assert main(["compare", *map(str, [*files, "--data", tmp_path / "data.json", "--seed=1"])]) == 3
    assert "verdict: disagree" in capsys.readouterr().out


def test_a_dot_in_bugs_matches_an_underscore():
    def fit(name, more=""):
        text = f"model {{ {name} ~ dnorm(0, 1)  y ~ dnorm({name}, 1) {more} }}"
        return br.Model.from_jags(text).fit({"y": 1}, backend="jags", seed=len(more))

    result = BackendComparison(fit("mu.y"), fit("mu_y", "extra <- 2 * mu_y"))
    assert (result.verdict, list(result.table.index)) == ("agree", ["mu.y"])
    assert result.notes == ["Only on Stan, so not compared: extra."]
