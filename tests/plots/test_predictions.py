"""The bands and bars that are drawn, against closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayesrun as br

RNG = np.random.default_rng(1)
ROWS = pd.DataFrame(
    {"x": RNG.uniform(0, 4, 90), "w": RNG.normal(5, 1, 90), "g": ["a", "b", "b"] * 30}
)
ROWS["y"] = RNG.normal(ROWS["x"] + 0.5 * ROWS["w"] + 2 * (ROWS["g"] == "a"))


def fitted(text, data):
    return br.Model.from_jags(f"model {{ {text} }}").fit(data, backend="jags", seed=1)


def drawn(plot):
    plot.save(io.BytesIO(), format="png", dpi=30, verbose=False)
    return plot.data


@pytest.fixture(scope="module")
def line():
    return fitted(
        """for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b * (x[i] - mean(x)) + c * w[i], 1) }
        for (j in 1:J) { a[j] ~ dnorm(0, 1e-6) }  b ~ dnorm(0, 1e-6)  c ~ dnorm(0, 1e-6)""",
        ROWS,
    )


@pytest.mark.parametrize(
    ("arguments", "w"), [({"by": "g"}, ROWS["w"].mean()), ({"at": {"w": 9}}, 9)]
)
def test_the_bands_of_a_regression_are_those_of_least_squares(line, arguments, w):
    bands = drawn(br.plot_predictions(line, "x", **arguments))
    design = np.column_stack([ROWS["g"] == "a", ROWS["g"] == "b", ROWS["x"], ROWS["w"]])
    is_a = bands["by"] == "a"  # with no split, g is at its commonest level
    new = np.column_stack([is_a, ~is_a, bands["x"], np.full(len(bands), w)]).astype(float)
    mean = new @ np.linalg.lstsq(design, ROWS["y"])[0]
    variance = np.sum(new @ np.linalg.inv(design.T @ design) * new, axis=1)
    assert len(bands) == 50 * (1 + ("by" in arguments))
    for end, sd in ("upper", variance**0.5), ("high", (1 + variance) ** 0.5):
        error = np.sqrt(0.025 * 0.975 / 1500) / stats.norm.pdf(1.96) * sd
        assert (abs(bands[end] - mean - 1.96 * sd) < 4.5 * error).all()


def test_a_new_group_is_less_certain_than_the_average_one_and_counts_become_shares():
    n = np.tile([20, 40], 15)
    data = {"g": np.arange(30) + 1, "x": [0, 0, 1] * 10, "n": n}
    data["k"] = RNG.binomial(n, expit(RNG.normal(size=30)))
    fit = fitted(
        """for (i in 1:N) { k[i] ~ dbin(ilogit(a + b * x[i] + s * z[g[i]]), n[i]) }
        for (j in 1:J) { z[j] ~ dnorm(0, 1) }  a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  s ~ dexp(1)""",
        data,
    )
    average, new = (
        drawn(br.plot_predictions(fit, "x", new_levels=w)) for w in ("average", "sample")
    )
    assert average["upper"][0] == pytest.approx(np.quantile(expit(fit["a"]), 0.975))
    sampled = expit(fit["a"] + fit["s"] * RNG.normal(size=fit["s"].shape))
    assert new["upper"][0] == pytest.approx(np.quantile(sampled, 0.975), abs=0.03)
    assert len(drawn(br.plot_predictions(fit, "g"))) == 30


def test_an_outcome_between_x_and_y_follows_x():
    data = {"x": ROWS["x"], "m": RNG.normal(2 * ROWS["x"]), "y": ROWS["y"]}
    fit = fitted(
        """for (i in 1:N) { m[i] ~ dnorm(a * x[i], 100)  y[i] ~ dnorm(b * m[i], 1) }
        a ~ dnorm(0, 1)  b ~ dnorm(0, 1)""",
        data,
    )
    bands = drawn(br.plot_predictions(fit, "x", outcome="y"))
    total = np.median(fit["a"] * fit["b"])
    assert bands["median"].to_numpy() == pytest.approx(total * bands["x"], abs=0.03)


def test_an_ordinal_outcome_has_a_curve_for_each_category():
    data = {"x": ROWS["x"], "y": 1 + np.digitize(RNG.logistic(ROWS["x"]), [1, 3]), "c": [1, 3]}
    fit = fitted("for (i in 1:N) { y[i] ~ dordered.logit(b * x[i], c) }  b ~ dnorm(0, 1)", data)
    top = drawn(br.plot_predictions(fit, "x")).query("category == '3'")
    assert top["median"].to_numpy() == pytest.approx(
        expit(np.median(fit["b"]) * top["x"] - 3), abs=1e-3
    )


def test_lines_from_a_prior():
    model = br.Model.from_jags("model { for (i in 1:N) { y[i] ~ dnorm(b * x[i], 1) } b ~ dexp(1) }")
    plot = br.plot_predictions(model.prior(ROWS[["x"]], seed=1), "x", lines=7)
    drawn(plot)
    curves = plot.layers[0].geom.data
    assert curves["curve"].nunique() == 7
    assert (curves["y"] / curves["x"]).groupby(curves["curve"]).std().max() < 1e-9


def test_a_check_of_counts_has_the_observed_and_the_expected_frequencies():
    counts = RNG.poisson(15, 300)
    fit = fitted("for (i in 1:N) { y[i] ~ dpois(m) }  m ~ dgamma(1, 0.1)", {"y": counts})
    bars = drawn(br.ggs_ppc(fit)).set_index("value")
    assert bars.loc[15, "count"] == (counts == 15).sum()
    assert bars.loc[15, "median"] == pytest.approx(
        300 * stats.poisson.pmf(15, counts.mean()), abs=2
    )


def test_a_check_of_measurements_has_a_panel_for_each_level(line):
    curves = drawn(br.ggs_ppc(line, by="g"))
    assert list(curves["panel"].cat.categories) == ["g = a", "g = b"]
    assert curves["set"].nunique() == 51
    assert len(drawn(line.loo().plot())) == 90


def test_a_misspelt_predictor_is_named(line):
    with pytest.raises(br.ModelError, match="no predictor 'weight'"):
        br.plot_predictions(line, "weight")


def test_overlaid_histograms_of_a_count_stand_side_by_side():
    model = br.Model.from_jags("model { k ~ dbin(0.5, 3)  y ~ dnorm(k, 1) }")
    both = {"prior": model.prior({"y": 2}, seed=1), "posterior": model.fit({"y": 2}, seed=1)}
    bars = drawn(br.ggs_histogram(both, family="k")).sort_values("left")
    assert (bars["left"].to_numpy()[1:] >= bars["right"].to_numpy()[:-1] - 1e-9).all()


@pytest.mark.parametrize(
    ("at", "message"), [({"g": "c"}, "Choose from a, b"), ({"x": 1}, "varies it"), (3, "at is 3")]
)
def test_a_value_to_hold_is_never_ignored(line, at, message):
    with pytest.raises(br.ModelError, match=message):
        br.plot_predictions(line, "x", at=at)


def test_a_fits_expected_values_are_not_taken_for_predictions():
    rows = "for (i in 1:N) { mu[i] <- m  y[i] ~ dnorm(mu[i], 1) }"
    quap = br.Model.from_jags(f"model {{ m ~ dnorm(0, 1) {rows} }}").quap(ROWS, seed=1)
    bars = br.ggs_ppsd(quap, ROWS["y"].to_numpy()).data
    assert np.average(bars["value"], weights=bars["count"]) == pytest.approx(1, abs=0.02)


def test_categories_keep_their_names():
    rows = "for (i in 1:N) { pick[i] ~ dcat(c(1, exp(b * x[i]))) }"
    model = br.Model.from_jags(f"model {{ b ~ dnorm(0, 1) {rows} }}")
    quap = model.quap(ROWS.assign(pick=ROWS["g"]), draws=200, seed=1)
    assert set(br.plot_predictions(quap, "x").data["category"]) == {"a", "b"}
    assert br.ggs_ppc(quap).scales.get_scales("x").labels == ["a", "b"]


def test_rounded_data_get_a_smooth_curve():
    model = br.Model.from_jags("model { m ~ dnorm(0, 1)  for (i in 1:N) { y[i] ~ dnorm(m, 1) } }")
    y = np.random.default_rng(1).normal(size=40).round()
    curve = br.ggs_ppc(model.quap({"y": y}, draws=50, seed=1)).data.query("set == 0")
    assert 0.3 < curve["density"].max() < 0.7
