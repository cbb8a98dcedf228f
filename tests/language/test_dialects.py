"""WinBUGS, NIMBLE and R scripts, against SciPy's densities and exact posteriors."""

import numpy as np
import pytest
from scipy import stats

import bayesrun as br
from bayesrun.compiler.problem import Problem
from bayesrun.language.bugs.parser import parse_model
from bayesrun.language.spec import storage


def posed(text, data=None):
    return Problem.pose(parse_model(text), data or {})


def value(body, data=None, name="x"):
    return posed(f"model {{ {body} }}", data).bound.variables[name].value


def assert_mean(fit, name, exact):
    row = fit.summary().loc[name]
    assert abs(row["mean"] - exact) < 5 * row["sd"] / np.sqrt(row["ess_bulk"])


COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])


@pytest.mark.parametrize(
    ("law", "exact"),
    [
        ("dnorm(1, sd = 2)", stats.norm(1, 2)),
        ("dnorm(var = 4, 1)", stats.norm(1, 2)),
        ("dnorm(mean = 1, 4)", stats.norm(1, 0.5)),
        ("dt(1, sigma = 2, df = 3)", stats.t(3, 1, 2)),
        ("dt(1, sigma2 = 4, df = 3)", stats.t(3, 1, 2)),
        ("dlnorm(1, sdlog = 2)", stats.lognorm(2, scale=np.e)),
        ("dlnorm(1, varlog = 4)", stats.lognorm(2, scale=np.e)),
        ("dlogis(1, scale = 2)", stats.logistic(1, 2)),
        ("dlaplace(1, 2)", stats.laplace(1, 0.5)),
        ("ddexp(1, var = 8)", stats.laplace(1, 2)),
        ("dexp(scale = 2)", stats.expon(scale=2)),
        ("dgamma(3, scale = 2)", stats.gamma(3, scale=2)),
        ("dgamma(mean = 8, sd = 4)", stats.gamma(4, scale=2)),
        ("dbeta(mean = 0.4, sd = 0.2)", stats.beta(2, 3)),
        ("dunif(mean = 1, sd = sqrt(3))", stats.uniform(-2, 6)),
        ("dweib(3, scale = 2)", stats.weibull_min(3, scale=2)),
        ("dweibull(3, rate = 2)", stats.weibull_min(3, scale=0.5)),
        ("T(dnorm(1, sd = 2), 0, Inf)", stats.truncnorm(-0.5, np.inf, 1, 2)),
        ("dnorm(1, sd = 2) I(, 3)", stats.truncnorm(-np.inf, 1, 1, 2)),
        ("dbinom(size = 5, 0.3)", stats.binom(5, 0.3)),
        ("dnegbin(size = 5, prob = 0.3)", stats.nbinom(5, 0.3)),
        ("dpois(lambda = 3)", stats.poisson(3)),
        ("dgeom0(0.3)", stats.geom(0.3, loc=-1)),
        ("dhyper(4, 5, 12, 2)\n f <- ranked(m[], 1)", stats.nchypergeom_fisher(12, 4, 5, 2)),
    ],
)
def test_distributions(law, exact):
    x = 2 if hasattr(exact.dist, "pmf") else 0.7
    found = br.Model.from_jags(f"model {{ x ~ {law} }}").log_density({}, {"x": x, "m": [1, 2]})
    assert found == pytest.approx(exact.logpmf(x) if x == 2 else exact.logpdf(x))


@pytest.mark.parametrize(
    ("law", "exact"),
    [
        ("dmnorm(m[], cov = S[,])", stats.multivariate_normal([1, 2], COVARIANCE)),
        (
            "dmnorm(m[], cholesky = U[,], prec_param = 0)",
            stats.multivariate_normal([1, 2], COVARIANCE),
        ),
        ("dmvt(m[], scale = S[,], df = 4)", stats.multivariate_t([1, 2], COVARIANCE, df=4)),
    ],
)
def test_nimbles_vectors(law, exact):
    data = {"x": [0.5, 1], "m": [1, 2], "S": COVARIANCE, "U": np.linalg.cholesky(COVARIANCE).T}
    found = br.Model.from_jags(f"model {{ x[1:2] ~ {law} }}").log_density({}, data)
    assert found == pytest.approx(exact.logpdf([0.5, 1]))


def test_nimbles_inverses_and_links():
    model = br.Model.from_jags(
        """nimbleCode({
          v ~ T(dinvgamma(3, scale = 2), 0, 1)
          S[1:2, 1:2] ~ dinvwish(S = A[,], df = 12)
          logit(p) ~ dnorm(1, sd = 0.5)
        })"""
    )
    prior = model.prior({"A": COVARIANCE}, seed=1)
    cdf = stats.invgamma(3, scale=2).cdf
    assert stats.kstest(prior["v"].ravel(), lambda v: cdf(v) / cdf(1)).pvalue > 0.001
    assert prior["S"].reshape(-1, 2, 2).mean(0) == pytest.approx(COVARIANCE / 9, abs=0.012)
    assert np.median(prior["p"]) == pytest.approx(stats.logistic.cdf(1), abs=0.01)
    assert not any("inverse" in name for name in prior.summary().index)


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        ("expit(0) + floor(-1.5) + ceiling(1.2) + -7 %% 3", 0.5 - 2 + 2 + 2),
        ("(TRUE & FALSE) + (TRUE | FALSE) + pmax(2, 3)", 4),
        ("pnorm(1, 0, 2)", stats.norm(0, 2).cdf(1)),
        ("qlogis(0.2)", stats.logistic.ppf(0.2)),
        ("dbinom(2, 5, 0.3, log = TRUE)", stats.binom(5, 0.3).logpmf(2)),
        ("dweibull(1, 3, 2)", stats.weibull_min(3, scale=2).pdf(1)),
        ("pgamma(1, 3, scale = 2)", stats.gamma(3, scale=2).cdf(1)),
    ],
)
def test_nimbles_functions(expression, exact):
    problem = posed(f"code <- nimbleCode({{ x <- {expression}\n y ~ dexp(1) }})")
    assert problem.bound.variables["x"].value == pytest.approx(exact)


def test_winbugs_functions():
    body = "x <- c(rank(v[], 1), rank(v[2:4], 2), ranked(v[], 2), ranked(v[2:4], 3), trunc(-1.5))"
    assert value(body, {"v": [5, 9, 5, 1]}).tolist() == [3, 2, 5, 9, -2]
    assert value("x <- trunc(-1.5)") == -1


@pytest.mark.parametrize(
    ("script", "line", "dialect"),
    [
        (
            '# "model { z ~ dexp(1) }\nf <- "a/*.csv"\ncat("model {\nx ~ dexp(1) T(1, ) }")',
            4,
            "JAGS",
        ),
        ("m = 'model { # it\\'s \\n x ~ dexp(1) T(1, ) }'; lm(y ~ dose(x))", 2, "JAGS"),
        ('m <- r"(model {\n x ~ dexp(1) T(1, ) # "\n})"', 2, "JAGS"),
        (
            "g <- function() { list(x = 1) }\nmodel <- function() {\nx ~ dexp(1) %_% T(1, ) # }\n}",
            3,
            "JAGS",
        ),
        ("run <- function() {\n code <- nimbleCode({\n x ~ T(dexp(1), 1, )\n})}", 3, "NIMBLE"),
        ("model;\n{ x ~ dexp(1) T(1, ) }\nData\nlist(N = 2)", 2, "WinBUGS"),
        ("model pump {\n x ~ dexp(1) T(1, ) }", 2, "WinBUGS"),
    ],
)
def test_a_model_among_other_text(script, line, dialect):
    spec = parse_model(script)
    assert spec.statements == parse_model("model { x ~ dexp(1) T(1, ) }").statements
    assert (spec.statements[0].place.line, spec.dialect.name) == (line, dialect)


def test_ranges_are_jagss_if_they_can_be_and_otherwise_all_winbugss():
    data, shifted = {"v": [1, 10, 100], "n": 2}, "x <- sum(v[1:n+1])"
    assert value(shifted, data) == 110
    assert value(f"{shifted}; z <- sum(v[1:n-1])", data) == 111
    assert value(f"{shifted}; z <- sum(v[(1:n)+1]); a ~ dflat()", data, "z") == 110
    assert "read as WinBUGS" in posed("model { z <- v[1:n-1] }", data).notes[0]
    assert "as in JAGS" in posed(f"model {{ {shifted} }}", data).notes[0]


def test_a_bad_value_does_not_change_the_dialect():
    with pytest.raises(br.DataError, match=r"y\[1\] is -1"):
        value("for (i in 1:3-1) { y[i + 1] ~ dpois(1) }", {"y": [-1, 2, 3]})


def test_computed_data_are_observed():
    text = """model {
      for (i in 1:n) { w[i] <- 2 * y[i]; z[i, 1] <- w[i]; z[i, 2] <- 9 - w[i] }
      for (k in 1:n) { z[k, 1:2] ~ dmulti(p[], 9) }
      p[1] <- 0.25; p[2] <- 0.75
    }"""
    found = br.Model.from_jags(text).log_density({}, {"y": [1, 2]})
    assert found == pytest.approx(stats.binom(9, 0.25).logpmf([2, 4]).sum())


@pytest.mark.parametrize(
    "body", ["a[1] <- 0; for (i in 1:3) { a[i] ~ dexp(1) }", "b ~ dexp(1); a <- b; a ~ dexp(1)"]
)
def test_other_second_definitions_are_refused(body):
    with pytest.raises(br.ModelError, match="one definition"):
        value(body)


def test_an_interval_is_truncation_where_jags_takes_it():
    text = "model { m ~ dnorm(0, 1); x ~ dnorm(m, 1) I(0, ) }"
    truncated = parse_model(text.replace("I(", "T("))
    assert posed(text, {"m": 1}).spec == truncated
    assert posed(text).spec.dialect.name == "WinBUGS"


@pytest.mark.parametrize("backend", ["jags", "stan"])
def test_censoring_and_constraints(backend, tmp_path):
    model = br.Model.from_jags(
        """model {
          for (i in 1:4) { t[i] ~ dexp(rate) C(last[i], ) }
          rate ~ dgamma(2, 1)
          k ~ dpois(m) I(2, 3)
          m ~ dexp(1)
          a[1] ~ dflat() T(0, a[2])
          a[2] ~ dflat() T(a[1], 1)
          ranks <- rank(a[], 2) + ranked(a[], 1)
        }"""
    )
    data = {"t": [1, None, 2, None], "last": [5, 3, 0, 4]}
    fit = model.fit(data, backend=backend, seed=1)
    assert_mean(fit, "rate", (2 + 2) / (1 + 1 + 3 + 2 + 4))
    assert_mean(fit, "m", (3 / 16 + 4 / 32) / (1 / 8 + 1 / 16) / 1)
    assert_mean(fit, "a[1]", 1 / 3)
    assert fit["ranks"] == pytest.approx(2 + fit["a"][..., 0])
    assert fit["t"][..., 1].min() > 3
    assert not any("above" in name for name in fit.summary().index)
    fit.save(tmp_path / "fit.parquet")
    loaded = br.load(tmp_path / "fit.parquet")
    assert "read as WinBUGS, for C(,) on line 2" in " ".join(loaded.notes)
    assert np.array_equal(loaded["t"], fit["t"])


def test_a_flat_prior_with_one_bound():
    model = br.Model.from_jags("model { s ~ dflat() T(0, ); y ~ dnorm(s, 1) }")
    assert_mean(model.fit({"y": 0}, seed=1), "s", np.sqrt(2 / np.pi))


def test_dconstraint():
    model = br.Model.from_jags(
        "model { a ~ dnorm(0, sd = 2); b ~ dnorm(0, sd = 2); ok ~ dconstraint(0 < a & a < b) }"
    )
    fit = model.fit({"ok": 1}, backend="jags", seed=1)
    assert_mean(fit, "b", 4 / np.sqrt(np.pi))


def test_both_readings_are_stored():
    spec = parse_model("model { for (i in 1:n-1) { x[i] ~ dnorm(m, 1) I(0, ) } }")
    again = storage.from_json(storage.to_json(spec))
    assert (again, again.dialect.as_winbugs) == (spec, spec.dialect.as_winbugs)
    assert again.dialect.as_winbugs.statements[0].censored


def test_uniform_limits_that_name_each_other_are_an_ordering():
    text = """model {
      a[1] ~ dunif(0, a[2])  a[3] ~ dunif(a[2], 1)
      for (i in 2:2) { a[i] ~ dunif(a[i - 1], top) }  top <- min(a[3], 1)
      y ~ dbern(a[3])
    }"""
    fit = br.Model.from_jags(text).fit({"y": 1}, backend="jags", seed=1)
    assert "uniform where all hold" in " ".join(fit.notes)
    for name, exact in {"a[1]": 4 / 15, "a[2]": 8 / 15, "a[3]": 4 / 5}.items():
        assert_mean(fit, name, exact)  # a[3] is Beta(4, 1), and the others split it evenly


@pytest.mark.parametrize(
    "body",
    [
        "a ~ dnorm(b, 1)  b ~ dnorm(a, 1)",
        "a ~ dunif(0, b)  b ~ dunif(a, top)  top ~ dexp(1)",
    ],
)
def test_other_cycles_are_refused(body):
    with pytest.raises(br.ModelError, match="full conditionals"):
        posed(f"model {{ {body} }}")


def test_a_bound_below_zero_does_not_cut_an_inverse_gamma():
    law = parse_model("model { x ~ T(dinvgamma(1, 1), -1, 4) }").statements[-1].law
    assert law.lower is not None and law.upper is None


def test_a_counter_may_have_the_name_of_its_own_limit():
    body = "for (n in 1:n) { for (n in n:n) { x[n] <- 2 * n } }"
    assert value(body, {"n": 3}).tolist() == [2, 4, 6]
    for body in ("for (t in 1:2) { x[t] <- t[t] }", "for (t in 1:2) { t ~ dnorm(0, 1) }"):
        with pytest.raises(br.ModelError, match="t is the loop's counter"):
            value(body)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x <- dim(a[1, ])[1]", r"dim\(a\)\[2\]"),
        ("x <- 1  x ~ dgamma(1, 1)  m ~ dnorm(0, x)", "one definition"),
        ("x <- rep(1, 0)", "no elements"),
        ("x <- a[-1, 1]", "drops nothing"),
        ("x ~ dexp(1) T(0, Inf)", "leave an infinite bound blank"),
    ],
)
def test_habits_from_r_are_explained(body, words):
    with pytest.raises(br.BayesrunError, match=words):
        value(body, {"a": np.ones((2, 3))})
