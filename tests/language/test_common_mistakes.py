"""Mistakes that a beginner makes get an error of ours, with the cure."""

import re
from pathlib import Path

import pytest

import bayesrun as br
from bayesrun.language import python
from bayesrun.language.bugs.parser import parse_expression


class Coin(br.Model):
    p = br.Beta(1, 1)
    k = br.Bernoulli(p).observed()


@pytest.mark.parametrize(
    ("slip", "cure"),
    [
        (lambda: Coin.fit({"k": 1}), "with the brackets"),
        (lambda: Coin.prior({"k": 1}), "with the brackets"),
        (lambda: setattr(Coin(), "p", 0.5), r"Coin\(p=\.\.\.\)"),
        (lambda: setattr(Coin, "q", br.Beta(1, 1)), "does not change the model"),
        (lambda: Coin({"k": 1}), r"Coin\(\).fit\(data\)"),
        (lambda: Coin().fit({"k": [1, 0]}), r"\.over\(row\)"),
        (lambda: br.Model("model { p ~ dbeta(1, 1) }"), "from_jags"),
        (lambda: br.Model.from_file("model { p ~ dbeta(1, 1) }" + " " * 300), "from_jags"),
        (lambda: br.Model.from_jags(Path("coin.jags")), "from_file"),
        (lambda: br.predictive_check(Coin(), "sd"), r"model.fit\(data\)"),
        (lambda: br.compare_models(Coin(), Coin()), "by name"),
        (lambda: parse_expression("mu['a'] - mu['b']"), "by number"),
    ],
)
def test_a_wrong_call(slip, cure):
    with pytest.raises(br.BayesrunError, match=cure):
        slip()


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("y = Gamma(1, rate=1)", "from bayesrun import Gamma"),
        ("y = Normal(later, sd=1)", "above the first line"),
        ("y = Normal(mu^2, sd=1)", r"x\*\*2"),
        ("y = Normal(mu, sd=1).observed", r"\.observed\(\.\.\.\)"),
        ("y = Normal(mu, sd=1),", "comma"),
        ("y = Normal(mu, sd=1 / 0)", "ZeroDivisionError"),
        ("y ~ Normal(mu, sd=1)", "invalid syntax"),
    ],
)
def test_a_wrong_line_in_a_file(line, cure, tmp_path):
    top = "from bayesrun import Model, Normal\nclass A(Model):\n    mu = Normal(0, sd=1)\n"
    (path := tmp_path / "a.py").write_text(f"{top}    {line}\n")
    with pytest.raises(br.ModelError, match=cure) as raised:
        br.Model.from_file(path)
    assert str(raised.value).startswith("a.py:4")
    assert line in str(raised.value)


DATA = {"group": [1, 2, 3, 1, 2, 3], "x": [0.5, 1, -2, 3, 1, 2], "y": [1, 0, 2, 1, 3, 0]}
DATA |= {"n": [2] * 6, "gap": [1, None, 2, 3, 4, 5], "k": [1, 2, 3, 1, 2, 3]}
OBSERVE_Z = "y = Normal(z, sd=1).observed()"


def written(lines):
    source = f"""class Slip(Model):
    row = Dim(); group = Index(row); x = Data(row)
    a = Normal(0, sd=1); u = Normal(0, sd=1).over(group)
    {lines}"""
    names = {name: getattr(br, name) for name in ["Model", *python.__all__]}
    exec(source, names)
    return names["Slip"]()


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (f"z = Array(row); z[1:] = Normal(z[:-1], sd=1); {OBSERVE_Z}", "Fill every part"),
        ('Normal(a, sd=1).observed("y").over(row)', "has no name"),
        ('ys = [Normal(0, sd=1).observed(name) for name in "xy"]', "not in a list"),
        ('ZeroInflated(Poisson(x).observed("y"), p=0.1)', "has no name"),
        ("y = Normal(x, sd=Uniform(-1, 1)).observed()", "allows negative values"),
        ("y = Normal(x, sd=Normal(0, sd=1).truncated(-1)).observed()", "allows negative values"),
        ("z = x.sum() / len(x)", "use .mean()"),
        ("z = [1, 2][group]", "pick from a list"),
        (f"z = Array(row); z[0] = 0; z[:] = a; {OBSERVE_Z}", "each part of an Array once"),
        (f"z = Array(row); z[0] = 0; z[1:] = z[1:] + a; {OBSERVE_Z}", "only other parts"),
        ("y = Array(row).observed(); y[0] = 0; y[1:] = Normal(a, sd=1)", "observed Array"),
        (f"z = a + x * x[10]; {OBSERVE_Z}", "past the end of x"),
        (f"z = a + x * x[-10]; {OBSERVE_Z}", "before the start of x"),
        (f"z = x * u[5]; {OBSERVE_Z}", "counts from 0"),
        (f"k = Data(row); z = u[k]; {OBSERVE_Z}", "k[3] is 3"),
        (f"gap = Data(row); z = a * gap; {OBSERVE_Z}", "with .observed()"),
        (f"z = x * u[2]; {OBSERVE_Z}", "the group labelled 3, and not the one labelled 2"),
        ("z = Normal(0, sd=1).over(Dim([1, 2, 3]))[1]", ".iloc[1]"),
        (f"z = u; {OBSERVE_Z}", "write u[group]"),
        (f"z = u + a * x; {OBSERVE_Z}", "write u[group]"),
        (f"B = spline(x, df=4); z = a + B; {OBSERVE_Z}", "B @ w"),
        ("y = Binomial(2, logit=a * x).observed()", "Binomial allows at most 2"),
        ("y = Normal(a, precision=x).observed()", "help(Normal)"),
        ("y = Normal(a * x, sd=1).truncated(1).observed()", "this truncated Normal"),
        ("y = Gamma(2, rate=a * x).observed()", "Hurdle"),
        ("y = Multinomial(3, logit=a * x).observed()", "impossible under Multinomial"),
        ("y = Exponential(rate=1).censored(right=x).observed()", ".censored() is 0 or 1"),
        ("c = Normal(0, sd=1).over(Dim(6)); n = OrderedProbit(x, c).observed()", ".ordered()"),
        ("y = Normal(a * x, sd=1)", "Add .observed()"),
        ("y = ZeroInflated(Normal(0, sd=1), p=0.5).observed()", "Give a Poisson"),
        ("LogDensity(a * x)", "has no name"),
        ("y = Poisson(log=a * x).observed(standardize=True)", "Poisson cannot be standardized"),
        ("B = spline(a * x, df=5)", "from the data alone"),
        ("f = ICAR(x, sd=1)", "one dimension twice"),
        ("f = GaussianProcess(x, kernel='rough', amplitude=1, length=1)", "'matern32'"),
    ],
)
def test_an_error_in_a_class_speaks_of_the_class(lines, words):
    with pytest.raises(br.BayesrunError) as raised:
        written(lines).fit(DATA)
    assert words in str(raised.value)
    assert not re.search(r"loop|~|<-|inits|n_row|\bd[a-z.]+\(", str(raised.value))


def test_a_standardized_outcome_is_needed_for_its_scale():
    model = written("y = Normal(a * x, sd=1).observed(standardize=True)")
    with pytest.raises(br.DataError, match="standardize=True takes its mean"):
        model.prior({"x": DATA["x"], "group": DATA["group"]})


def test_a_subscript_that_cannot_be_mistaken_is_a_position():
    model = written("first = u[0]; last = u.iloc[2]; y = Normal(u[group], sd=1).observed()")
    drawn = model.prior(DATA, draws=4, seed=1)
    assert (drawn["first"] == drawn["u"][..., 0]).all() and (
        drawn["last"] == drawn["u"][..., 2]
    ).all()


def test_an_observed_node_may_be_part_of_an_expression():
    model = written('z = 7 // a + 7 % a + Normal(a * x, sd=1).observed("y")')
    drawn = model.prior(DATA, draws=4, seed=1)
    rest = drawn["z"][..., 0] - drawn["z_part"][..., 0]
    assert rest == pytest.approx(7 // drawn["a"] + 7 % drawn["a"])


def test_a_running_total_of_a_slice_may_have_a_name():
    drawn = written("z = (a * x)[1:].cumsum()").prior(DATA, draws=2, seed=1)
    assert drawn["z"][..., -1] == pytest.approx(drawn["a"] * sum(DATA["x"][1:]))
