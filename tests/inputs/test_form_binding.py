import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayesrun.errors import DataError
from bayesrun.inputs.dataset import Axis
from bayesrun.inputs.prepare import prepare
from bayesrun.language.python import (
    Bernoulli,
    Beta,
    Categorical,
    Data,
    Dim,
    Dirichlet,
    Index,
    Normal,
)
from bayesrun.language.python.form import PythonForm


class Groups(PythonForm):
    row = Dim()
    site = Index(row, column="site id")
    x = Data(row)
    u = Data(site)
    a = Normal(u, sd=1).over(site)
    y = Normal(a[site] + x, sd=1).observed()


class Quiz(PythonForm):
    person = Dim()
    question = Dim(["Q1", "Q2"])
    p = Beta(1, 1).over(person)
    k = Bernoulli(p).over(person, question).observed()


class Choice(PythonForm):
    row = Dim()
    option = Dim(["tea", "coffee", "milk"])
    w = Dirichlet([1, 1, 1]).over(option)
    y = Categorical(w).over(row).observed()


DATA = {"site id": [30, 7, 30], "x": [1, 2, 3], "u": 0, "y": [1, 2, None]}


def fault(model, data, **options):
    with pytest.raises(DataError) as caught:
        prepare(model().spec, data, **options)
    return str(caught.value)


def test_index_values_are_labels_and_scalars_are_broadcast():
    dataset = prepare(Groups().spec, DATA | {"a": [1, 2]})
    assert_array_equal(dataset.values["site"], [2, 1, 2])
    assert dataset.values["u"].tolist() == [0, 0]
    assert (dataset.values["n_row"], dataset.values["n_site"]) == (3, 2)
    assert dataset.axes["a"] == (Axis("site", (7, 30)),)
    assert "a" not in dataset.values
    assert any("a is ignored" in note for note in dataset.notes)


@pytest.mark.parametrize(
    "sites",
    [
        pd.DataFrame({"code": [30, 9, 7], "u": [0.3, 0.9, 0.7]}),
        {"u": pd.Series([0.3, 0.9, 0.7], index=pd.Index([30, 9, 7], name="code"))},
    ],
)
def test_group_values_are_matched_by_label(sites):
    rows = {name: value for name, value in DATA.items() if name != "u"}
    dataset = prepare(Groups().spec, [rows, sites])
    assert dataset.levels["site"] == (7, 30, 9)
    assert_array_equal(dataset.values["u"], [0.7, 0.3, 0.9])


@pytest.mark.parametrize(("column", "expected"), [("rank", [5, 6]), ("site", [6, 5])])
def test_small_numbers_label_rows_only_under_the_name_of_the_ids(column, expected):
    rows = {"site id": [1, 2], "x": 0, "y": 0}
    dataset = prepare(Groups().spec, [rows, pd.DataFrame({"u": [5, 6], column: [2, 1]})])
    assert_array_equal(dataset.values["u"], expected)


def test_a_matrix_is_aligned_with_declared_labels():
    k = pd.DataFrame({"Q2": [1, 1], "Q1": [0, 1]}, index=["bob", "ann"])
    dataset = prepare(Quiz().spec, {"k": k})
    assert_array_equal(dataset.values["k"], [[0, 1], [1, 1]])
    assert dataset.axes["p"] == (Axis("person", ("bob", "ann")),)
    assert "lacks Q1" in fault(Quiz, {"k": k.rename(columns={"Q1": "Q3"})})


def test_a_categorical_outcome_takes_its_dimensions_labels():
    assert_array_equal(prepare(Choice().spec, {"y": ["milk", "tea"]}).values["y"], [3, 1])
    assert "has beer" in fault(Choice, {"y": ["beer", "tea"]})


def test_faults():
    assert "x has 2 values" in fault(Groups, DATA | {"x": [1, 2]})
    assert "shape (3, 3)" in fault(Groups, DATA | {"x": np.eye(3)})
    assert "how long person is" in fault(Quiz, None, need_outcomes=False)


def test_outcomes_are_needed_only_for_a_fit():
    data = {name.replace("y", "Y"): value for name, value in DATA.items()}
    assert "The data have Y" in fault(Groups, data)
    assert "y" not in prepare(Groups().spec, data, need_outcomes=False).values
    assert prepare(Quiz().spec, {"n_person": 5}, need_outcomes=False).values["n_person"] == 5


def test_new_data():
    spec = Groups().spec
    like = {"like": prepare(spec, DATA), "need_outcomes": False}
    new = prepare(spec, {"site id": [30, 30], "x": [0, 1]}, **like)
    assert_array_equal(new.values["site"], [2, 2])
    assert (new.values["n_row"], new.values["n_site"]) == (2, 2)
    assert new.values["y"] is like["like"].values["y"]
    assert prepare(spec, {"site id": [1], "x": 0, "u": 0}, **like).levels["site"] == (7, 30, 1)
    assert_array_equal(prepare(spec, {"x": 9}, **like).values["x"], [9, 9, 9])
