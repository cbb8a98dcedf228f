"""Every value lands in its own cell, in BUGS text, Python classes and Stan programs alike."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import sparse

import bayesrun as br
from bayesrun.errors import DataError
from bayesrun.inference.mcmc.stan_data import bind_stan_data
from bayesrun.inference.mcmc.stan_text import StanText
from bayesrun.inputs.dataset import Axis
from bayesrun.inputs.prepare import prepare
from bayesrun.inputs.sources import read_data
from tests.inputs.test_binding import LINE, NESTED, bind, fault, sizes

NAN = np.nan
FARMS = """for (i in 1:N) { y[i] ~ dnorm(a[field[i]], 1) }
for (j in 1:J) { a[j] ~ dnorm(m[farm[j]], 1) }  for (k in 1:K) { m[k] ~ dnorm(rain[k], 1) }"""
STAN = StanText("""data {
  int N; int J; int K; vector[N] y; array[N] int<lower=1, upper=J> field;
  array[J] int<lower=1, upper=K> farm; vector[K] rain;
}""")


class Farms(br.Model):
    row = br.Dim()
    field = br.Index(row)
    farm = br.Index(field)
    rain = br.Data(farm)
    m = br.Normal(rain, sd=1)
    a = br.Normal(m[farm], sd=1)
    y = br.Normal(a[field], sd=1).observed()


BINDERS = {
    "BUGS": lambda data: bind(FARMS, data).values,
    "Python": lambda data: prepare(Farms().spec, data).values,
    "Stan": lambda data: bind_stan_data(STAN, read_data(data))[0],
}


def farms(text):
    field, farm = np.array([3, 1, 2, 3, 1, 2, 4, 4]), np.array([2, 1, 1, 2, 1, 1, 2, 2])
    ids = {"field": field, "farm": farm}
    ids = {name: [f"{name}{at}" for at in own] for name, own in ids.items()} if text else ids
    return pd.DataFrame({**ids, "rain": farm * 10.0, "y": np.arange(8.0)})


def assert_nested(values):
    farm = values["farm"].astype(int)[values["field"].astype(int) - 1]
    assert_array_equal(values["rain"][farm - 1], farms(False)["rain"])
    assert (len(values["farm"]), len(values["rain"])) == (4, 2)


@pytest.mark.parametrize("language", BINDERS)
@pytest.mark.parametrize("text", [False, True])
class TestGroups:
    def test_one_long_table(self, language, text):
        assert_nested(BINDERS[language](farms(text)))
        assert_nested(BINDERS[language](farms(text).to_dict("list")))
        assert_nested(BINDERS[language](farms(text).set_axis(list("abcdefgh"))))

    def test_a_table_for_each_level_in_any_order(self, language, text):
        table = farms(text)
        fields = table[["field", "farm"]].drop_duplicates()
        rain = table[["farm", "rain"]].drop_duplicates()
        assert_nested(BINDERS[language]([rain, fields, table[["field", "y"]]]))
        labelled = {
            "farm": fields.set_index("field")["farm"],
            "rain": rain.set_index("farm")["rain"],
        }
        assert_nested(BINDERS[language]([table[["field", "y"]], labelled]))

    def test_a_group_with_two_values_is_refused(self, language, text):
        table = farms(text)
        table.loc[3, "rain"] = 7
        with pytest.raises(DataError):
            BINDERS[language](table.to_dict("list"))
        with pytest.raises(
            DataError, match=r"one rain for each farm, .* farm (farm)?2 have several"
        ):
            BINDERS[language](table)


def test_a_value_on_one_row_of_each_group_is_enough():
    table = pd.DataFrame({"y": 0, "s": [2, 2, 1, 1], "u": [5, None, None, 7]})
    assert_array_equal(bind(NESTED, table).values["u"], [7, 5])


def test_a_short_mapping_is_reduced_too():
    assert_array_equal(
        bind(NESTED, {"y": [0] * 3, "s": [2, 2, 1], "u": [5, 5, 7]}).values["u"], [7, 5]
    )


def test_a_table_with_one_row_for_each_group():
    table = pd.DataFrame({"y": 0, "s": [3, 1, 2], "u": [30, 10, 20]})
    assert_array_equal(bind(NESTED, table).values["u"], [10, 20, 30])


@pytest.mark.parametrize(
    ("text", "data"),
    [
        (NESTED, {"y": [0] * 3, "s": [3, 1, 2], "u": [30, 10, 20]}),
        (NESTED, {"y": [0] * 4, "s": [1, 1, 2, 2], "u": [5, 6, 7, 8], "S": 4}),
        (NESTED, {"y": [0] * 4, "s": [1, 1, 2, 2], "u": [0, 0, 0, 0]}),
        (NESTED, [pd.DataFrame({"y": 0, "s": [1, 1, 2, 2], "u": [5, 5, 7, 7]}), {"S": 4}]),
        (NESTED, [pd.DataFrame({"y": 0, "s": [2, 1, 2, 1], "u": [5, 7, NAN, NAN]}), {"S": 2}]),
        (
            "for (i in 1:N) { y[i] ~ dnorm(u[s[i]], 1) }",
            pd.DataFrame({"y": 0, "s": [2, 1, 4, 3], "u": [5, 6, 7, 8]}),
        ),
    ],
)
def test_numeric_ids_that_are_positions_stay_so(text, data):
    assert_array_equal(bind(text, data).values["u"], read_data(data)["u"].numbers())


def test_numeric_ids_with_gaps_follow_their_labels():
    rows = {"y": [0, 0], "s": [30, 7]}
    for u in (pd.Series({30: 0.3, 7: 0.7}), pd.Series({7: 0.7, 30: 0.3}).rename_axis("code")):
        values = bind(NESTED, rows | {"u": u}).values
        assert_array_equal(values["u"][values["s"].astype(int) - 1], [0.3, 0.7])


@pytest.mark.parametrize("names", [["c", "a", "b"], [3, 1, 2]])
def test_a_pedigree_points_at_its_own_rows(names):
    text = "for (i in 1:N) { y[i] ~ dnorm(a[i] + a[mate[i]], 1)  a[i] ~ dnorm(0, 1) }"
    table = pd.DataFrame({"id": names, "mate": [names[1], names[0], names[0]], "y": 0})
    assert_array_equal(bind(text, table).values["mate"], [2, 1, 1])


def test_a_name_in_two_tables_is_an_error_unless_it_is_an_id():
    first, second = pd.DataFrame({"y": [1, 2], "x": [3, 4]}), pd.DataFrame({"y": [5, 6]})
    assert "y is given twice" in fault(LINE, [first, second])


class Sites(br.Model):
    site = br.Dim()
    x = br.Data(site)
    distance = br.Data(site, site)
    y = br.MvNormal(x, cov=np.exp(-distance)).over(site).observed()


@pytest.mark.parametrize(
    "shape", [lambda t: t, lambda t: t.reset_index(), lambda t: t.rename_axis(None)]
)
def test_a_table_and_a_matrix_that_name_their_rows(shape):
    names, x = ["west", "mid", "east"], np.array([0.0, 1, 5])
    distance = pd.DataFrame(abs(x[:, None] - x), names, names)
    table = shape(pd.DataFrame({"x": x, "y": x}, pd.Index(names, name="site")).sort_index())
    text = "y[1:N] ~ dmnorm(x[], distance[, ])"
    for spec in (Sites().spec, br.Model.from_jags(f"model {{ {text} }}").spec):
        for matrix in (distance, xr.DataArray(distance)):
            dataset = prepare(spec, [table, {"distance": matrix}])
            own = dataset.values["x"]
            assert_array_equal(dataset.values["distance"], abs(own[:, None] - own))
            assert_array_equal(dataset.values["y"], own)
            assert dataset.axes["y"][0].labels[int(own.argmax())] == "east"


def test_two_tables_are_joined_by_the_column_that_both_have():
    tables = [
        pd.DataFrame({"plot": [7, 3], "y": [7, 3]}),
        pd.DataFrame({"plot": [3, 7], "x": [3, 7]}),
    ]
    values = bind(LINE, tables).values
    assert_array_equal(values["x"], values["y"])


def test_labels_that_cannot_be_matched_are_refused():
    y, x = pd.Series({"a": 1, "b": 2}), pd.Series({"b": 2, "a": 1})
    assert "lacks a and has c" in fault(LINE, {"y": y, "x": x.rename({"a": "c"})})
    assert "w has none" in fault(LINE.replace("b *", "w[i] *"), {"y": y, "x": x, "w": [1, 2]})


SURVEY = """for (i in 1:M) { for (j in 1:J) { for (t in 1:T) {
  y[i, j, t] ~ dbern(ilogit(b * forest[i] + wind[i, t]))
} } }  b ~ dnorm(0, 1)"""


class Survey(br.Model):
    site, visit, year = br.Dim(), br.Dim(), br.Dim()
    forest, wind = br.Data(site), br.Data(site, year)
    y = br.Normal(forest + wind, sd=1).over(site, visit, year).observed()


def survey():
    keys = [["S10", "S2"], [1, 2, 3], [2020, 2021, 2022, 2023]]
    table = pd.MultiIndex.from_product(keys, names=["site", "visit", "year"]).to_frame(index=False)
    forest = np.where(table["site"] == "S2", 0.2, 0.1)
    table = table.assign(forest=forest, wind=forest + table["year"], y=np.arange(24.0))
    expected = np.arange(24.0).reshape(2, 3, 4)[::-1]
    expected[1, 1, 1] = NAN
    return table.drop(5).sample(frac=1, random_state=1), expected


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (SURVEY, lambda t: t),
        (SURVEY, lambda t: t.to_dict("list")),
        (SURVEY, lambda t: t.assign(row=range(23), note="x")),
        (SURVEY, lambda t: t.iloc[:, ::-1]),
        (SURVEY.replace("M", "n.sites").replace("J", "nvisit"), lambda t: t.iloc[:, ::-1]),
        (Survey, lambda t: t.iloc[:, ::-1]),
        (Survey, lambda t: t.set_index(["year", "site", "visit"])),
    ],
)
def test_long_records_fill_an_array(model, change):
    table, expected = survey()
    spec = Survey().spec if model is Survey else br.Model.from_jags(f"model {{ {model} }}").spec
    dataset = prepare(spec, change(table))
    assert_array_equal(dataset.values["y"], expected)
    assert_array_equal(dataset.values["forest"], [0.2, 0.1])
    assert_array_equal(dataset.values["wind"], np.add.outer([0.2, 0.1], range(2020, 2024)))
    assert dataset.axes["y"][::2] == (
        Axis("site", ("S2", "S10")),
        Axis("year", (2020, 2021, 2022, 2023)),
    )


def test_long_records_beside_a_table_of_sites():
    table, expected = survey()
    sites = pd.DataFrame({"site": ["S10", "S7", "S2"], "forest": [0.1, 0.7, 0.2]})
    values = bind(SURVEY.replace("wind[i, t]", "0"), [table.drop(columns="forest"), sites]).values
    assert_array_equal(values["forest"], [0.1, 0.7, 0.2])
    assert_array_equal(values["y"], np.insert(expected[::-1], 1, NAN, axis=0))


def test_a_series_keeps_the_place_of_a_year_with_no_records():
    text = "for (i in 1:M) { for (t in 2:T) { y[i, t] ~ dnorm(y[i, t - 1], 1) } }"
    table = pd.DataFrame({"who": list("aaabb"), "year": [2000, 2005, 2015, 2000, 2015], "y": 1})
    for data in (table, {"y": table.set_index(["who", "year"])["y"]}):
        assert_array_equal(bind(text, data).values["y"], [[1, 1, NAN, 1], [1, NAN, NAN, 1]])


def test_long_records_that_are_unclear_are_refused():
    table, _ = survey()
    twice = pd.concat([table, table[:1]])
    assert "which of" in fault(SURVEY, twice)
    with pytest.raises(DataError, match="same site and visit and year"):
        prepare(Survey().spec, twice)
    square = pd.DataFrame({"who": list("aabb"), "when": [1, 2, 1, 2], "drug": list("xyyx"), "y": 0})
    assert "which of" in fault(
        "for (i in 1:M) { for (j in 1:J) { y[i, j] ~ dnorm(0, 1) } }", square
    )


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("spec", [Farms().spec, br.Model.from_jags(f"model {{ {FARMS} }}").spec])
@pytest.mark.parametrize("container", [pd.DataFrame, dict])
def test_a_new_field_of_a_known_farm(spec, text, container):
    fitted = prepare(spec, farms(text))
    new = {"field": ["field5"], "farm": ["farm2"]} if text else {"field": [5], "farm": [2]}
    dataset = prepare(spec, container(new), like=fitted, need_outcomes=False)
    assert_array_equal(dataset.values["field"], [5])
    assert_array_equal(dataset.values["farm"], [*fitted.values["farm"], 2])
    assert dataset.values["rain"] is fitted.values["rain"]


def test_one_new_value_is_repeated_for_the_new_rows():
    text = LINE.replace("b *", "w[i] *")
    fitted = bind(text, {"y": [1, 2], "x": [1, 2], "w": [1, 2]})
    new = bind(text, {"x": [1, 2, 3], "w": 9}, like=fitted, need_outcomes=False)
    assert (new.values["w"].tolist(), sizes(new)) == ([9, 9, 9], {"N": 3})


def test_new_rows_do_not_take_the_labels_of_fitted_ones():
    fitted = bind(LINE, pd.DataFrame({"y": [1, 2], "x": [1, 2]}, ["ann", "bob"]))
    assert fitted.axes["y"][0].labels == ("ann", "bob")
    assert bind(LINE, {"x": [5, 6]}, like=fitted, need_outcomes=False).axes["y"][0].labels is None


def test_stan_ids_with_labels_in_common_share_their_codes():
    text = StanText("data { int N; array[N] int home; array[N] int away; vector[N] upper_end; }")
    data = {"home": ["C", "B"], "away": ["A", "C"], "upper_end": [1, np.inf]}
    values, _ = bind_stan_data(text, read_data(data))
    assert_array_equal([values["home"], values["away"]], [[3, 2], [1, 3]])
    assert values["upper_end"][1] == np.inf


def test_a_square_matrix_labelled_along_one_side():
    names, x = ["west", "mid", "east"], pd.Series({"east": 5.0, "mid": 1, "west": 0})
    for columns in (None, ["V1", "V2", "V3"]):
        distance = pd.DataFrame(abs(np.subtract.outer(*[x[names].to_numpy()] * 2)), names, columns)
        values = prepare(Sites().spec, {"x": x, "y": x, "distance": distance}).values
        assert_array_equal(values["distance"], abs(values["x"][:, None] - values["x"]))


def test_row_numbers_in_two_orders_are_refused():
    table = pd.DataFrame({"y": [3, 1, 2], "x": [3, 1, 2]})
    ordered = table.sort_values("y")
    assert "another order" in fault(LINE, {"y": ordered["y"], "x": table["x"]})
    assert_array_equal(bind(LINE, dict(ordered.items())).values["x"], [1, 2, 3])
    named = {"y": ordered["y"].rename_axis("id"), "x": table["x"].rename_axis("id")}
    assert_array_equal(bind(LINE, named).values["x"], [1, 2, 3])


def test_a_frame_as_a_matrix_does_not_take_its_ids_for_data():
    counts = pd.DataFrame({"site": [7, 9], "first": [1, 0], "second": [2, 3]})
    dataset = bind("for (i in 1:M) { for (j in 1:J) { y[i, j] ~ dpois(1) } }", {"y": counts})
    assert_array_equal(dataset.values["y"], [[1, 2], [0, 3]])


class Walk(br.Model):
    row = br.Dim()
    g = br.Index(row)
    step = br.Normal(0, sd=1).over(g)
    y = br.Normal(step.cumsum(g)[g], sd=1).observed()


@pytest.mark.parametrize(
    "text",
    [
        "for (i in 1:N) { g[i] ~ dordered.logit(0, c(-1, 1)) }",
        "for (i in 1:N) { g[i] ~ dcat(p[]) }  for (k in 1:K) { Q[k] <- k / K }"
        "p[1] <- Q[1]  for (k in 2:K) { p[k] <- Q[k] - Q[k - 1] }",
        "for (i in 1:N) { y[i] ~ dnorm(a[g[i]], 1) }  a[1] <- 0"
        "  for (t in 2:T) { m[t] <- a[t - 1]  a[t] ~ dnorm(m[t], 1) }",
        "for (i in 1:N) { y[i] ~ dnorm(a[g[i]], 1) }  for (t in 1:T) { b[t] <- a[t] }"
        "a[1] <- 0  for (t in 1:(T - 1)) { a[t + 1] ~ dnorm(a[t], 1) }",
        None,
    ],
)
def test_words_are_not_put_in_a_sequence_by_the_alphabet(text):
    spec = br.Model.from_jags(f"model {{ {text} }}").spec if text else Walk().spec
    words = ["low", "medium", "high"]
    for g in (words, ["1/12/2020", "2/1/2021", "3/1/2021"]):
        with pytest.raises(DataError, match="depends on the order of g"):
            prepare(spec, {"g": g, "y": [0, 0, 0]})
    for g in (pd.Categorical(words, words), ["T1", "T2", "T10"], [1, 2, 3]):
        assert_array_equal(prepare(spec, {"g": g, "y": [0, 0, 0]}).values["g"], [1, 2, 3])


def test_a_reference_level_is_no_sequence():
    text = """for (i in 1:N) { y[i] ~ dnorm(a[g[i]], 1) }  a[1] <- 0
    for (k in 2:K) { a[k] <- b[k - 1] }  for (k in 1:K) { b[k] ~ dnorm(0, 1) }"""
    assert bind(text, {"g": ["b", "a", "c"], "y": [0, 0, 0]}).levels["g"] == ("a", "b", "c")


@pytest.mark.parametrize(
    ("s", "values"),
    [
        (["b", "a"], {"a": pd.Series({"b": 2, "a": 1})}),
        (["b", "a"], {"a[b]": 2, "a['a']": 1}),
        ([2, 1], {"a": pd.Series({2: 2, 1: 1})}),
        ([2, 1], {"a": pd.Series({2: 2, 1: 1}).rename_axis("s")}),
    ],
)
def test_given_values_follow_their_labels(s, values):
    model = br.Model.from_jags(f"model {{ {NESTED} }}")
    assert_array_equal(
        model.simulate({"s": s, "u": [0, 0]}, values=values, seed=1).truth["a"], [1, 2]
    )


def test_a_correlation_matrix_is_no_sequence():
    class Traits(br.Model):
        row = br.Dim()
        g = br.Index(row)
        corr = br.LKJCorr(g, eta=2)
        factor = br.cholesky(corr)
        a = br.MvNormal(0, cov=corr).over(g)
        y = br.Normal(a[g], sd=1).observed()

    assert prepare(Traits().spec, {"g": ["b", "c", "a"], "y": 0}).levels["g"] == ("a", "b", "c")


def test_new_data_name_their_sites_as_the_records_did():
    model = SURVEY.replace("wind[i, t]", "0")
    fitted = bind(model, survey()[0])
    new = bind(model, pd.DataFrame({"site": ["S7"], "forest": [0.7]}), like=fitted)
    assert new.axes["y"] == (Axis("site", ("S7",)), *fitted.axes["y"][1:])


COUNTS = "for (i in 1:M) { for (j in 1:J) { y[i, j] ~ dnorm(a[i], 1) }  a[i] ~ dnorm(0, 1) }"
VISITS = pd.DataFrame({"visit": [1, 2] * 3, "plot": list("aabbcc"), "y": range(6)})


def test_the_order_of_the_columns_does_not_assign_the_subscripts():
    assert "which of visit, plot goes with which subscript" in fault(COUNTS, VISITS)
    for text, data in [
        (COUNTS, [VISITS, {"M": 3}]),
        (COUNTS, {"y": VISITS.set_index(["plot", "visit"])["y"]}),
        (COUNTS, VISITS.rename(columns={"plot": "i"})),
        (COUNTS.replace("M", "P").replace("J", "V"), VISITS),
        (COUNTS.replace("M", "n.plots"), VISITS),
    ]:
        assert_array_equal(bind(text, data).values["y"], [[0, 1], [2, 3], [4, 5]])


def test_a_covariate_that_sounds_like_time_is_no_subscript():
    text = "for (i in 1:nplot) { for (t in 1:T) { y[i, t] ~ dnorm(day[i, t], 1) } }"
    table = VISITS.rename(columns={"visit": "year"}).assign(day=[9, 8, 8, 9, 9, 8])
    assert_array_equal(bind(text, table).values["day"], [[9, 8], [8, 9], [9, 8]])
    assert "which of plot, year, day" in fault(text.replace("day[i, t]", "0"), table)


@pytest.mark.parametrize(
    ("s", "groups"),
    [
        (list("bac"), {"u": pd.Series([3, 1, 2], list("caa"))}),
        (list("bac"), pd.DataFrame({"u": [3, 1, 2], "name": list("caa")})),
        (list("bac"), pd.DataFrame({"u": [3, 1, 2], "name": list("CAB")})),
        ([2, 1, 3], pd.DataFrame({"county": [3, 1, 2], "u": [3, 1, 2]})),
    ],
)
def test_a_key_that_nearly_fits_is_not_passed_over(s, groups):
    assert "seems to say which is which" in fault(NESTED, [pd.DataFrame({"y": 0, "s": s}), groups])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"id": list("abc")}, {"name": list("cab")}),
        ({"id": [1, 1, 2], "t": [1, 2, 1]}, {"id": [2, 1, 1], "t": [1, 1, 2]}),
    ],
)
def test_tables_in_two_orders_are_not_matched_row_by_row(first, second):
    y, x = pd.DataFrame(first | {"y": [1, 2, 3]}), pd.DataFrame(second | {"x": [3, 1, 2]})
    assert "different orders" in fault(LINE, [y, x])
    in_order = x.sort_values("x", ignore_index=True)
    assert_array_equal(bind(LINE, [y, in_order]).values["x"], [1, 2, 3])


@pytest.mark.parametrize("index", [[0, 1], pd.date_range("2020", periods=2)])
def test_frames_with_one_index_in_two_orders_are_refused(index):
    table = pd.DataFrame({"y": [1, 2], "x": [1, 2]}, index)
    assert "another order" in fault(LINE, [table[["y"]], table[["x"]][::-1]])


def test_an_array_with_its_axes_the_other_way_round_is_transposed():
    table, expected = survey()
    y = table.set_index(["year", "site", "visit"])["y"].to_xarray()
    wind = table.pivot_table("wind", "year", "site", "first")
    values = prepare(Survey().spec, {"y": y, "wind": wind, "forest": 0}).values
    assert_array_equal(values["y"], expected[::-1])
    assert_array_equal(values["wind"], np.add.outer([0.1, 0.2], range(2020, 2024)))
    square = pd.DataFrame([[1, 2], [3, 4]], ["a", "b"], ["p", "q"])
    values = bind(COUNTS.replace("a[i],", "x[i, j],"), {"y": square, "x": square.T}).values
    assert_array_equal(values["x"], values["y"])


def test_numbers_that_are_declared_as_labels_are_not_positions():
    class Votes(br.Model):
        p = br.Dirichlet(1).over(br.Dim([0, 1, 2]))
        y = br.Categorical(p).over(br.Dim(2)).observed()

    assert_array_equal(prepare(Votes().spec, {"y": [0, 2]}).values["y"], [1, 3])
    assert_array_equal(prepare(Votes().spec, {"y": [1, 3]}).values["y"], [1, 3])
    with pytest.raises(DataError, match="labels 0, 1, 2, or places"):
        prepare(Votes().spec, {"y": [1, 2]})
    made = Votes().simulate({}, values={"p": [1e-9, 1e-9, 1 - 2e-9]}, seed=1)
    assert_array_equal(prepare(Votes().spec, made).values["y"], [3, 3])


def test_r_dates_are_ids_and_an_r_list_is_no_table(tmp_path):
    (path := tmp_path / "data.R").write_text(
        'list(y = c(0, 0, 0), s = structure(c(19001, 19000, 19001), class = "Date"), u = c(1, 2))'
    )
    assert_array_equal(bind(NESTED, path).values["s"], [2, 1, 2])
    path.write_text("list(y = c(0, 0, 0), s = c(3, 1, 2), u = c(30, 10, 20))")
    assert_array_equal(bind(NESTED, path).values["u"], [30, 10, 20])


def test_other_containers():
    class Table(pd.DataFrame):
        pass

    assert sizes(bind(LINE, Table({"x": [1, 2], "y": [1, 2]}))) == {"N": 2}
    assert_array_equal(bind(COUNTS, {"y": sparse.eye_array(2)}).values["y"], np.eye(2))
    message = fault(LINE, {"x": (i for i in (1, 2)), "y": pd.Series([1, 2]).mean})
    assert "x is a generator" in message and "Call it" in message and "N is" not in message


@pytest.mark.parametrize("text", ["2019,2020\n1,2\n3,4", "0,1\n1.5,2.5\n3.5,4.5"])
def test_two_numbers_may_be_a_header(text, tmp_path):
    (path := tmp_path / "y.csv").write_text(text)
    with pytest.raises(DataError, match="may be a header or data"):
        bind(COUNTS, {"y": path})


@pytest.mark.parametrize("as_file", [False, True])
def test_a_predictor_is_not_taken_for_the_names_of_the_rows(as_file, tmp_path):
    def matrix(**first):
        table = pd.DataFrame(first | {"w": [4, 5, 6], "z": [7, 8, 9]})
        table.to_csv(path := tmp_path / "y.csv", index=False)
        return bind(COUNTS, {"y": path if as_file else table}).values["y"]

    for data in ({"plot": [1.5, 2.5, 3.5]}, {"site": [1, 0, 1]}):
        assert_array_equal(matrix(**data)[:, 0], *data.values())
    for names in ({"plot": [7, 3, 5]}, {"name": list("abc")}, {"subject": list("aab")}):
        assert_array_equal(matrix(**names)[:, 0], [4, 5, 6])
    for unclear in ({"sex": list("mfm")}, {"site": [1, 2, 2]}):
        with pytest.raises(DataError, match="may name its rows or be data"):
            matrix(**unclear)


def test_a_list_that_fits_both_the_rows_and_the_levels_is_refused():
    assert "each row of s, or" in fault(NESTED, {"y": [0, 0], "s": ["b", "a"], "u": [7, 5]})
    assert_array_equal(
        bind(NESTED, {"y": [0, 0], "s": ["a", "b"], "u": [5, 7]}).values["u"], [5, 7]
    )


@pytest.mark.parametrize(
    ("fitted", "new"), [(pd.to_datetime(["2020-01-02"]), "2020-01-02"), ([0.5], "0.50")]
)
def test_a_fitted_label_in_another_spelling_is_not_a_new_group(fitted, new):
    like = prepare(Walk().spec, pd.DataFrame({"g": fitted, "y": 0}))
    with pytest.raises(DataError, match="look like one label"):
        prepare(Walk().spec, {"g": [new]}, like=like, need_outcomes=False)


def test_given_values_for_a_slice_or_with_a_repeated_label():
    model, data = br.Model.from_jags(f"model {{ {NESTED} }}"), {"s": list("abc"), "u": [0] * 3}
    made = model.simulate(data, values={"a[2:3]": [5, 6], "a[1]": 4}, seed=1)
    assert_array_equal(made.truth["a"], [4, 5, 6])
    with pytest.raises(DataError, match="lacks a"):
        model.simulate(data, values={"a": pd.Series([1, 2, 3], list("bbc"))})


def test_a_series_is_not_put_in_order_by_the_alphabet_or_by_another_array():
    text = "for (i in 1:M) { for (t in 2:T) { y[i, t] ~ dnorm(y[i, t - 1], 1) } }"
    months = ["Jan", "Feb", "Mar"]
    table = pd.DataFrame({"who": list("aaabbb"), "month": months * 2, "y": range(6)})
    assert "depends on the order of month" in fault(text, table)
    table["month"] = pd.Categorical(table["month"], months)
    assert_array_equal(bind(text, table).values["y"], [[0, 1, 2], [3, 4, 5]])
    y = pd.Series([1, 2, 3], months)
    lagged = "for (t in 2:T) { m[t] <- x[t]  y[t] ~ dnorm(y[t - 1] + m[t], 1) }"
    assert "different orders" in fault(lagged, {"x": y[::-1], "y": y})


def test_labels_in_another_case_are_not_matched_by_position():
    class Trial(br.Model):
        k = br.Poisson(1).over(br.Dim(["placebo", "drug"])).observed()

    with pytest.raises(DataError, match="the column arm seems"):
        prepare(Trial().spec, pd.DataFrame({"arm": ["Drug", "Placebo"], "k": [1, 2]}))
    sites = pd.DataFrame({"name": list("CAB"), "x": [3, 1, 2]})
    text = COUNTS.replace("a[i],", "x[i],").replace("M", "n.plots")
    assert "the column name seems" in fault(text, [VISITS, sites])
    y = pd.Series([1, 2, 3], list("abc"))
    assert "its index seems" in fault(LINE, {"y": y, "x": sites.set_index("name")["x"]})
    assert "the column name seems" in fault(LINE, [{"y": y}, sites])
