import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesrun as br

X = np.array([1.0, 2, 4, 5, 8, 10])
Y = np.array([0.3, 1.2, 0.8, 2.1, 3.1, 3.4])
FRAME = pd.DataFrame({"x": X, "y": Y, "g": list("bbaacc")})
PRIORS = "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)"


def assert_standard_normal(values):
    assert abs(values.mean()) < 4 / np.sqrt(values.size)
    assert abs(values.std() - 1) < 3 / np.sqrt(values.size)


class Groups(br.Model):
    row = br.Dim()
    g = br.Index(row)
    x = br.Data(row)
    a = br.Normal(0, sd=1).over(g)
    b = br.Normal(0, sd=1)
    mu = a[g] + b * (x - np.mean(x))
    y = br.Normal(mu, sd=1).observed()


GROUPS = """b ~ dnorm(0, 1)  for (j in 1:J) { a[j] ~ dnorm(0, 1) }
  for (i in 1:N) { mu[i] <- a[g[i]] + b * (x[i] - mean(x[]))  y[i] ~ dnorm(mu[i], 1) }"""


@pytest.fixture(scope="module", params=["bugs", "python"])
def groups(request, run):
    return run(GROUPS if request.param == "bugs" else Groups(), FRAME)


def test_the_fitted_data(groups):
    predicted = groups.predict()
    assert predicted.outcomes == ("y",)
    assert_allclose(predicted["mu"], groups["mu"])
    assert_standard_normal(predicted["y"] - groups["mu"])
    assert_array_equal(predicted["y"], groups.predict()["y"])
    assert len(predicted.summary("^y")) == 6


def test_new_predictors_keep_codes_and_statistics(groups):
    predicted = groups.predict(pd.DataFrame({"x": [0, 20], "g": ["c", "b"]}))
    exact = groups["a"][..., [2, 1]] + groups["b"][..., None] * (np.array([0, 20]) - X.mean())
    assert_allclose(predicted["mu"], exact)
    assert_standard_normal(predicted["y"] - exact)


def test_new_groups(groups):
    new = {"x": [X.mean()] * 3, "g": ["A", "a", "A"]}
    with pytest.raises(br.DataError, match=r"a\[A\].*\n.*new_levels"):
        groups.predict(new)
    mu = groups.predict(new, new_levels="sample")["mu"]
    assert_standard_normal(mu[..., 0])
    assert_allclose(mu[..., 1], groups["a"][..., 0])
    assert_array_equal(mu[..., 0], mu[..., 2])


def test_bad_requests(groups):
    with pytest.raises(br.ModelError, match="new_levels"):
        groups.predict(new_levels="yes")
    with pytest.raises(br.DataError, match="nothing in the new data"):
        groups.predict({"X1": [1, 2]})
    with pytest.raises(br.DataError, match="Give g"):
        groups.predict({"x": [1, 2]})


def test_a_gap_in_numeric_ids_is_an_unseen_group(run):
    fit = run(GROUPS, {"x": X, "y": Y, "g": [1, 1, 3, 3, 4, 4], "J": 4, "N": 6})
    assert fit.predict({"x": [1, 2], "g": [4, 1]})["y"].shape[2:] == (2,)
    for unseen in (2, 5):
        with pytest.raises(br.DataError, match=rf"a\[{unseen}\]"):
            fit.predict({"x": [1, 2], "g": [1, unseen]})


@pytest.mark.parametrize("x", [X, X[:2], np.arange(9.0)])
def test_latent_rows_are_never_reused_by_position(run, x):
    model = (
        PRIORS
        + """ for (k in 1:N) { e[k] ~ dnorm(0, 1) }
        for (i in 1:N) { mu[i] <- a + b * x[i] + e[i]  y[i] ~ dnorm(mu[i], 4) }"""
    )
    fit = run(model, {"x": X, "y": Y + np.array([5, -5] * 3)})
    assert_allclose(fit.predict()["mu"], fit["mu"])
    mu = fit.predict({"x": x})["mu"]
    assert_standard_normal(mu - fit["a"][..., None] - fit["b"][..., None] * x)


def test_a_data_block_that_standardises(run):
    model = br.Model.from_jags("""
      data { N <- length(y)  total <- sum(y)  ym <- total / N
             for (j in 1:2) { xm[j] <- mean(x[, j])  xs[j] <- sd(x[, j])
                              for (i in 1:N) { zx[i, j] <- (x[i, j] - xm[j]) / xs[j] } }
             for (i in 1:N) { zy[i] <- (y[i] - ym) / sd(y) } }
      model { for (j in 1:2) { b[j] ~ dnorm(0, 1) }
              for (i in 1:N) { mu[i] <- inprod(b[], zx[i, ])  zy[i] ~ dnorm(mu[i], 1)
                               raw[i] <- mu[i] * sd(y) + ym + sum(x[i, ]) } }""")
    x, new = np.c_[X, X % 3], np.array([[0.0, 1], [3, 7], [2, 2]])
    fit = run(model, {"x": x, "y": Y})
    predicted = fit.predict({"x": new})
    mu = fit["b"] @ ((new - x.mean(0)) / x.std(0, ddof=1)).T
    assert_allclose(predicted["mu"], mu)
    assert_allclose(predicted["raw"], mu * Y.std(ddof=1) + Y.mean() + new.sum(1))
    assert_standard_normal(fit.predict()["zy"] - fit["mu"])


def test_the_mean_of_a_predictor_with_gaps_is_kept_draw_by_draw(run):
    model = """b ~ dnorm(0, 1)  for (i in 1:N) { x[i] ~ dnorm(5, 0.1)
               mu[i] <- b * (x[i] - mean(x))  y[i] ~ dnorm(mu[i], 1) }"""
    fit = run(model, {"x": np.where(X == 4, np.nan, X), "y": Y})
    exact = fit["b"][..., None] * ([20, 30] - fit["x"].mean(-1, keepdims=True))
    assert_allclose(fit.predict({"x": [20, 30]})["mu"], exact)


def test_a_baseline_is_kept(run):
    model = """b ~ dnorm(0, 1)
      for (i in 1:N) { mu[i] <- b * (x[i] - x[1]) / (x[N] - x[1])  y[i] ~ dnorm(mu[i], 1) }"""
    fit = run(model, {"x": X, "y": Y})
    assert_allclose(fit.predict({"x": [19, 28]})["mu"], fit["b"][..., None] * [2, 3])


def test_a_median_and_a_named_baseline_are_kept(run):
    model = """b ~ dnorm(0, 1)  s <- sort(x)  middle <- (s[N / 2] + s[N / 2 + 1]) / 2  first <- x[1]
      for (i in 1:N) { mu[i] <- b * (x[i] - middle) / first  y[i] ~ dnorm(mu[i], 1) }"""
    fit = run(model, {"x": X, "y": Y})
    assert_allclose(fit.predict({"x": [5.5, 7.5, 4.5]})["mu"], fit["b"][..., None] * [1, 3, 0])


class Centred(Groups):
    effect = Groups.a - np.mean(Groups.a)
    mu = effect[Groups.g]


@pytest.mark.parametrize("door", ["bugs", "python"])
def test_centred_effects_do_not_move_with_the_new_groups(run, door):
    model = """for (j in 1:max(g)) { a[j] ~ dnorm(0, 1)  effect[j] <- a[j] - mean(a) }
               for (i in 1:N) { mu[i] <- effect[g[i]]  y[i] ~ dnorm(mu[i], 1) }"""
    fit = run(model if door == "bugs" else Centred(), FRAME)
    for groups in (["a", "b"], ["a", "new"]):
        predicted = fit.predict({"g": groups, "x": [0, 0]}, new_levels="sample")
        assert_allclose(predicted["mu"][..., 0], fit["effect"][..., 0])


def test_a_modelled_predictor_is_read_from_the_data(run):
    model = PRIORS + "for (i in 1:N) { x[i] ~ dnorm(a, 1)  y[i] ~ dnorm(b * x[i], 1) }"
    fit = run(model, {"x": X, "y": Y})
    a, b = fit["a"][..., None], fit["b"][..., None]
    assert_standard_normal(fit.predict()["y"] - b * X)
    assert_standard_normal(fit.predict()["x"] - a)
    assert_standard_normal(fit.predict({"x": [50, 60]})["y"] - b * [50, 60])
    free = fit.predict({"N": 3})
    assert_standard_normal(free["y"] - b * free["x"])


def test_a_series(run):
    fit = run("r ~ dnorm(0, 1) for (t in 2:N) { y[t] ~ dnorm(r * y[t - 1], 1) }", {"y": Y})
    r = fit["r"][..., None]
    assert_standard_normal(fit.predict()["y"][..., 1:] - r * Y[:-1])
    assert_allclose(fit.predict().expected()[..., 1:], r * Y[:-1])
    y = fit.predict(feedback="predicted")["y"]
    assert (y[..., 0] == Y[0]).all()
    assert_standard_normal(y[..., 1:] - r * y[..., :-1])
    other = np.array([5.0, 9, 1])
    assert_standard_normal(fit.predict({"y": other})["y"][..., 1:] - r * other[:-1])
    forecast = fit.predict({"N": 9})["y"]
    assert_standard_normal(forecast[..., 1:7] - r * Y)
    assert_standard_normal(forecast[..., 7:] - r * forecast[..., 6:8])


def test_a_latent_series_is_forecast_from_its_last_state(run):
    model = """level[1] ~ dnorm(0, 1)  for (t in 2:N) { level[t] ~ dnorm(level[t - 1], 1) }
        for (t in 1:N) { y[t] ~ dnorm(level[t], 4) }"""
    fit = run(model, {"y": Y})
    level = fit.predict({"N": 8})["level"]
    assert_array_equal(level[..., :6], fit["level"])
    assert_standard_normal(np.diff(level[..., 5:]))


def test_a_new_number_of_trials(run):
    fit = run("theta ~ dbeta(1, 1)  k ~ dbin(theta, N)", {"k": 7, "N": 24})
    assert_allclose(fit.predict({"N": 10**8})["k"] / 10**8, fit["theta"], atol=1e-3)


class Lifetimes(br.Model):
    unit = br.Dim()
    x = br.Data(unit)
    running = br.Data(unit)
    rate = br.Gamma(2, rate=1)
    t = br.Exponential(rate=rate * x).censored(right=running).observed()


@pytest.mark.parametrize("door", ["bugs", "python"])
def test_censored_outcomes_are_predicted_uncensored(run, door):
    running = np.array([0, 1, 0, 1, 1, 0])
    model = """rate ~ dgamma(2, 1)
        for (i in 1:N) { t[i] ~ dexp(rate * x[i])  over[i] ~ dinterval(t[i], limit[i]) }"""
    if door == "bugs":
        fit = run(model, {"x": X, "t": np.where(running, np.nan, Y), "over": running, "limit": Y})
    else:
        fit = run(Lifetimes(), {"x": X, "t": Y, "running": running})
    for data, x in ((None, X), ({"x": [1, 2]}, [1, 2])):
        predicted = fit.predict(data)
        assert predicted.outcomes == ("t",)
        assert_allclose((predicted["t"] * fit["rate"][..., None] * x).mean((0, 1)), 1, atol=0.07)


def test_quap_predicts():
    quap = Groups().quap(FRAME, seed=1)
    assert_allclose(quap.predict({"x": [X.mean()], "g": ["b"]})["mu"][..., 0], quap["a"][..., 1])


def test_coefficients_are_kept_whatever_the_loops_are_called(run):
    model = """for (i in 1:6) { b[i] ~ dnorm(0, 1) }
        for (i in 1:N) { e[i] ~ dnorm(0, 1)  mu[i] <- inprod(x[i, ], b[]) + e[i]
                         y[i] ~ dnorm(mu[i], 1) }"""
    fit = run(model, {"x": np.eye(6), "y": 3 * Y})
    assert_standard_normal(fit.predict({"x": 2 * np.eye(6)})["mu"] - 2 * fit["b"])


def test_rows_with_text_labels_are_matched_by_them(run):
    model = "for (s in 1:S) { theta[s] ~ dbeta(1, 1)  k[s] ~ dbin(theta[s], N[s]) }"
    fit = run(model, {"k": pd.Series({"ann": 1, "bo": 9}), "N": pd.Series({"ann": 10, "bo": 10})})
    predicted = fit.predict({"N": pd.Series({"bo": 5, "cy": 5, "ann": 5})})
    assert_array_equal(predicted["theta"][..., [2, 0]], fit["theta"])
    assert predicted["theta"][..., 1].std() == pytest.approx(12**-0.5, abs=0.01)
    assert predicted.layouts["k"].axes[0].labels == ("bo", "cy", "ann")


def test_totals_of_a_row_follow_the_new_data(run):
    model = br.Model.from_jags("""data { for (i in 1:N) { n[i] <- sum(y[i, ]) } }
        model { p[1:2] ~ ddirch(c(1, 1))  for (i in 1:N) { y[i, 1:2] ~ dmulti(p, n[i]) } }""")
    fit = run(model, {"y": [[1, 2], [0, 5]]})
    assert (fit.predict()["y"].sum(-1) == [3, 5]).all()
    assert (fit.predict({"y": [[1, 1], [4, 4], [0, 9]]})["y"].sum(-1) == [2, 8, 9]).all()


@pytest.mark.parametrize(
    ("predictor", "exact"),
    [
        ("x[i] - (N + 1) / 2", lambda x: x - 3.5),
        ("x[i] / length(x)", lambda x: x / 6),
        ("x[i] / sqrt(x %*% x)", lambda x: x / np.sqrt(X @ X)),
        ("x[i] - t(x[1:N]) %*% rep(1 / N, N)", lambda x: x - X.mean()),
        ("sum(x[] <= x[i]) / N", lambda x: (x[:, None] >= X).mean(1)),
        ("r[i]", lambda x: np.interp(x, X, np.arange(1, 7))),
        ("z[i]", lambda x: (x - X.mean()) / X.std(ddof=1)),
        ("x[i] - sorted[3]", lambda x: x - 4),
        ("x[i] - x[ordering[N]]", lambda x: x - 10),
    ],
)
def test_whatever_the_fitted_data_give_as_a_whole_is_kept(predictor, exact):
    model = br.Model.from_jags(f"""
      data {{ r <- rank(x)  z[1:N] <- (x - mean(x)) / sd(x)
              sorted <- sort(x)  ordering <- order(x) }}
      model {{ b ~ dnorm(0, 1)
               for (i in 1:N) {{ mu[i] <- b * ({predictor})  y[i] ~ dnorm(mu[i], 1) }}
               average <- sum(mu) / N }}""")
    quap = model.quap({"x": X, "y": Y}, draws=10, seed=1)
    for x in (np.array([8.0, 3]), np.arange(6.0), np.array([4.0])):
        predicted = quap.predict({"x": x})
        assert_allclose(predicted["mu"], quap["b"][..., None] * exact(x), atol=1e-12)
        assert_allclose(predicted["average"], predicted["mu"].mean(-1))


@pytest.mark.parametrize("size", ["J <- max(g)", "N <- length(y)", "N <- dim(y)[1]"])
def test_the_reference_level_stays(size):
    model = br.Model.from_jags(f"""data {{ {size} }}
      model {{ for (j in 1:(J - 1)) {{ u[j] ~ dnorm(3, 1) }}  u[J] <- 0
               for (i in 1:N) {{ mu[i] <- u[g[i]]  y[i] ~ dnorm(mu[i], 1) }} }}""")
    quap = model.quap({"g": [1, 1, 2, 2, 3, 3], "y": Y}, seed=1)
    assert_array_equal(quap.predict({"g": [2, 1]})["mu"], quap["u"][..., [1, 0]])
    mu = quap.predict({"g": [3, 4, 1]}, new_levels="sample")["mu"]
    assert_array_equal(mu[..., [0, 2]], quap["u"][..., [2, 0]])
    assert_standard_normal(mu[..., 1] - 3)


def test_a_group_mean_is_kept_and_a_new_group_has_its_own():
    model = br.Model.from_jags("""model { b ~ dnorm(0, 1)
      for (j in 1:J) { m[j] <- inprod(x[], g[] == j) / sum(g[] == j) - mean(x) }
      for (i in 1:N) { mu[i] <- b * m[g[i]]  y[i] ~ dnorm(mu[i], 1) } }""")
    quap = model.quap({"g": [1, 1, 2, 2, 3, 3], "x": X, "y": Y}, draws=10, seed=1)
    mu = quap.predict({"g": [1, 4, 4], "x": [50, 20, 30]})["mu"]
    assert_allclose(mu, quap["b"][..., None] * (np.array([1.5, 25, 25]) - X.mean()))


def test_new_rows_need_all_their_inputs_and_no_others(groups):
    with pytest.raises(br.DataError, match="Give g"):
        groups.predict({"x": X + 1})
    with pytest.raises(br.DataError, match="have weight, which the model does not read"):
        groups.predict({"x": [1], "g": ["a"], "weight": [3]})


def test_the_average_group_and_interventions(groups):
    new = {"x": [X.mean() + 2] * 2, "g": ["new", "a"]}
    mu = groups.predict(new, new_levels="average")["mu"]
    assert_allclose(mu, 2 * groups["b"][..., None] + groups["a"][..., :1] * [0, 1])
    codes = [1, 1, 0, 0, 2, 2]
    assert_allclose(groups.predict(do={"b": 0})["mu"], groups["a"][..., codes])
    exact = groups["a"][..., [2] * 6] + groups["b"][..., None] * (7 - X.mean())
    assert_allclose(groups.predict(do={"x": 7, "g": "c"})["mu"], exact)
    mu = groups.predict(do={"b": 0, "a[b]": 9})["mu"]
    assert (mu[..., :2] == 9).all()
    assert_allclose(mu[..., 2], groups["a"][..., 0])
    by_label = {"b": 0, "a": pd.Series({"c": 3, "a": 1, "b": 2})}
    assert (groups.predict(do=by_label)["mu"] == [2, 2, 1, 1, 3, 3]).all()
    with pytest.raises(br.DataError, match="one of a, b, c"):
        groups.predict(do={"g": "d"})
    with pytest.raises(br.BayesrunError, match="no variable 'c'"):
        groups.predict(do={"c": 0})
    assert not np.array_equal(groups.predict(seed=5)["y"], groups.predict()["y"])
    assert groups.predict(draws=50)["y"].shape == (1, 50, 6)


def test_an_intervention_passes_through_a_mediator(run):
    model = (
        PRIORS
        + "for (i in 1:N) { m[i] ~ dnorm(a * x[i], 1)  y[i] ~ dnorm(b * (m[i] - mean(m)), 1) }"
    )
    fit = run(model, {"x": X, "m": X / 2, "y": Y})
    a, b = fit["a"][..., None], fit["b"][..., None]
    for predicted in (fit.predict(do={"x": 30}), fit.predict({"x": [30, 30]})):
        assert_standard_normal(predicted["m"] - 30 * a)
        assert_standard_normal(predicted["y"] - b * (predicted["m"] - X.mean() / 2))
    assert_standard_normal(fit.predict(do={"m": 0})["y"] + b * X.mean() / 2)


def test_frames(groups):
    predicted = groups.predict(pd.DataFrame({"x": [0.5, 20], "g": ["c", "b"]}))
    frame = predicted.frame("mu")
    assert set(frame.columns[:2]) == {"x", "g"}
    assert list(frame.columns[2:]) == ["mean", "median", "lower", "upper"]
    assert (list(frame["g"]), list(frame["x"])) == (["c", "b"], [0.5, 20])
    assert_allclose(frame["mean"], predicted["mu"].mean((0, 1)))
    assert_allclose(frame[["lower", "upper"]], predicted.summary("^mu")[["lower", "upper"]])
    every = predicted.frame(draws=True)
    assert_array_equal(every.query("g == 'b'")["value"], predicted["y"][..., 1].ravel())
    assert_allclose(predicted.expected(), predicted["mu"])
    assert list(predicted.derive(twice="2 * mu").frame("twice")["g"]) == ["c", "b"]
    assert list(groups.predict().frame()["x"]) == list(X)


@pytest.mark.parametrize("data", [FRAME, FRAME.drop(columns="y")])
def test_a_prior_predicts(data):
    prior = Groups().prior(data, seed=1)
    predicted = prior.predict({"x": [0, 20], "g": ["c", "b"]})
    exact = prior["a"][..., [2, 1]] + prior["b"][..., None] * (np.array([0, 20]) - X.mean())
    assert_allclose(predicted["mu"], exact)
    assert_standard_normal(predicted["y"] - exact)


@pytest.mark.parametrize(
    ("field", "outcome"),
    [
        ("f[1:N] ~ dmnorm.vcov(rep(0, N), K)", "for (i in 1:N) { y[i] ~ dnorm(f[i] + b, 4) }"),
        ("f[1:N] ~ dmnorm(rep(0, N), inverse(K))", "for (i in 1:N) { y[i] ~ dnorm(f[i] + b, 4) }"),
        ("y[1:N] ~ dmnorm.vcov(rep(b, N), K)", "f <- y - b"),
    ],
)
def test_new_points_of_a_field_are_drawn_given_the_fitted_ones(field, outcome):
    model = br.Model.from_jags(f"""model {{ b ~ dnorm(0, 1)  {field}  {outcome}
      for (i in 1:N) {{ for (j in 1:N) {{ K[i, j] <- exp(-abs(x[i] - x[j]) / sd(x)) }} }} }}""")
    quap, new = model.quap({"x": X, "y": Y}, seed=1), np.array([4.5, 12, 13])
    every = np.r_[X, new]
    joint = np.exp(-abs(every[:, None] - every) / X.std(ddof=1))
    weights = np.linalg.solve(joint[:6, :6], joint[:6, 6:])
    root = np.linalg.cholesky(joint[6:, 6:] - joint[6:, :6] @ weights)
    predicted = quap.predict({"x": new})
    gaps = predicted["f"] - quap["f"] @ weights
    assert_standard_normal(np.linalg.solve(root, gaps[..., None]))
    assert list(predicted.frame()["x"]) == list(new)


@pytest.mark.parametrize("rows", [1, 3, 6])
def test_matrix_products_of_the_fitted_rows_are_kept(rows):
    model = br.Model.from_jags("""model { for (k in 1:2) { b[k] ~ dnorm(0, 1) }
      mu <- x %*% inverse(t(x) %*% x) %*% b  for (i in 1:N) { y[i] ~ dnorm(mu[i], 1) } }""")
    x = np.c_[X, X % 3]
    quap = model.quap({"x": x, "y": Y}, draws=10, seed=1)
    exact = quap["b"] @ np.linalg.solve(x.T @ x, x[:rows].T + 1)
    assert_allclose(quap.predict({"x": x[:rows] + 1})["mu"], exact)


def test_fitted_offsets_do_not_cut_new_rows_short():
    model = br.Model.from_jags("""model { for (j in 1:2) { b[j] ~ dnorm(0, 1)
      for (i in start[j]:(start[j + 1] - 1)) { y[i] ~ dnorm(b[j] * x[i], 1) } } }""")
    quap = model.quap({"start": [1, 3, 7], "x": X, "y": Y}, draws=10, seed=1)
    assert_allclose(quap.predict({"start": [1, 2, 3], "x": [2, 2]}).expected(), 2 * quap["b"])
    with pytest.raises(br.DataError, match=r"6 of the 8 new rows of x.\nGive start"):
        quap.predict({"x": np.ones(8)})
    with pytest.raises(br.DataError, match="empty"):
        quap.predict({"x": []})


def test_an_intervention_reaches_a_sum_of_effects():
    model = br.Model.from_jags("""model { for (j in 1:2) { a[j] ~ dnorm(0, 1) }
      a[3] <- -sum(a[1:2])
      for (i in 1:N) { mu[i] <- a[g[i]]  y[i] ~ dnorm(mu[i], 1) } }""")
    quap = model.quap(FRAME, draws=10, seed=1)
    assert (quap.predict(do={"a[a]": 1, "a[b]": 2})["mu"] == [2, 2, 1, 1, -3, -3]).all()
    assert (Centred().quap(FRAME, draws=10, seed=1).predict(do={"a": 5})["mu"] == 0).all()


def test_groups_with_predictors(run):
    model = """c ~ dnorm(0, 1)  for (j in 1:J) { a[j] ~ dnorm(c * (w[j] - mean(w)), 1) }
               for (i in 1:N) { mu[i] <- a[g[i]]  y[i] ~ dnorm(mu[i], 1) }"""
    fit = run(model, [FRAME, {"w": pd.Series({"a": 1, "b": 2, "c": 6})}])
    with pytest.raises(br.DataError, match="Give w"):
        fit.predict({"g": ["d"]}, new_levels="sample")
    new = fit.predict(pd.DataFrame({"g": list("dca"), "w": [13, 8, 1]}), new_levels="sample")
    assert_standard_normal(new["mu"][..., :2] - fit["c"][..., None] * [10, 5])
    assert_array_equal(new["mu"][..., 2], fit["a"][..., 0])
    assert list(new.frame("mu")["w"]) == [13, 8, 1]


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        (br.Weibull(0.4, scale=2), 2 * 3.323351),
        (br.Poisson(0.001).truncated(0, 5), 0.001),
        (br.Poisson(5000).truncated(4000, 6000), 5000),
        (br.ZeroInflated(br.Poisson(3), p=0.2), 2.4),
        (br.Hurdle(br.Poisson(1), p=0.5), 0.5 / (1 - np.exp(-1))),
        (br.Hurdle(br.LogNormal(0, sd=2), p=0.5), np.exp(2) / 2),
    ],
)
def test_the_expected_outcome_is_exact_without_a_formula(law, mean):
    class Plain(br.Model):
        y = law.observed()

    assert Plain().prior(draws=3, seed=1).predict().expected() == pytest.approx(mean, rel=1e-4)


def test_a_draw_derived_from_a_prediction_follows_its_seed():
    prior = br.Model.from_jags("model { m ~ dnorm(0, 1)  y ~ dnorm(m, 1) }").prior(draws=5, seed=1)
    first, second = (prior.predict(seed=n).derive(z="~ dnorm(0, 1)")["z"] for n in (1, 2))
    assert (first != second).all()


@pytest.mark.parametrize("mean", ["inprod(X[i, ], b[])", "X[i, ] %*% b", "sum(X[i, ] * b)"])
def test_new_data_cannot_drop_a_coefficient(mean):
    rows = f"for (i in 1:N) {{ y[i] ~ dnorm({mean}, 1) }}"
    model = br.Model.from_jags(f"model {{ for (k in 1:K) {{ b[k] ~ dnorm(0, 1) }} {rows} }}")
    X = pd.DataFrame({"age": [1.0, 2, 3], "weight": [0.0, 1, 0]})
    quap = model.quap({"X": X, "y": [1, 2, 3], "K": 2}, draws=10)
    for fewer in (X[["weight"]], X[["weight"]].to_numpy()):
        with pytest.raises(br.DataError, match="only 1 of the 2 that b was fitted for"):
            quap.predict({"X": fewer})
    assert quap.predict({"X": X[["weight", "age"]]}).expected() == pytest.approx(
        quap["b"] @ X.T.values
    )
