"""Files as R, WinBUGS, Stata and SPSS users have them. R wrote those in `files/`."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayesrun.errors import DataError, ModelError
from bayesrun.inputs.readers import binary
from bayesrun.inputs.sources import read_data, read_inits, read_table
from tests.inputs.test_binding import bind, fault
from tests.inputs.test_reading import CLEAN, assert_is_the_table

FILES = Path(__file__).parent / "files"
NAN = np.nan
MEAN = "for (i in 1:n) { y[i] ~ dnorm(mu, tau) }  mu ~ dnorm(0, 1)  tau ~ dgamma(1, 1)"


@pytest.fixture
def text(tmp_path):
    def save(content, name="data.txt"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


def numbers(data):
    return {name: entry.numbers().tolist() for name, entry in read_data(data).items()}


@pytest.mark.parametrize(
    "name", ["frame.rds", "workspace.RData", "tibble.R", "survey.dta", "survey.sav"]
)
def test_tables(name):
    assert_is_the_table(FILES / name)


@pytest.mark.parametrize("name", ["list.rds", "list-version-2.rds", "list.R"])
def test_r_values_keep_their_shapes_gaps_and_labels(name):
    entries = read_data(FILES / name)
    expected = {
        "n": 3,
        "cube": np.arange(1, 25).reshape(2, 3, 4, order="F"),
        "counts": [[1, 3], [NAN, 4]],
        "flags": [1, NAN, 0],
        "limit": [-np.inf, np.inf],
        "none": [],
        "run": [1, 2, 3, 4, 5],
        "named": [2, NAN],
    }
    for key, value in expected.items():
        assert_array_equal(entries[key].numbers(finite=False), np.array(value, float), strict=True)
    assert_array_equal(entries["words"].codes(("a", "b", "c")), [[1, 3], [2, NAN]])
    assert entries["counts"].cells.labels == (("ann", "bob"), ("Q1", "Q2"))
    assert entries["named"].axis_labels(0) == ("b", "a")


def test_a_workspace_gives_only_its_data():
    entries = read_data(FILES / "workspace.RData")
    assert not {"mu", "coefficients", "rank"} & set(entries)
    assert entries["speed"].axis_labels(0) == entries["cars"].axis_labels(0) == ("slow", "fast")
    assert_array_equal(entries["cars"].numbers(), [[4, 2], [7, 3]])
    with pytest.raises(DataError, match=r"2020-01-02.*\nTurn dates"):
        entries["when"].numbers()
    assert [each["mu"].numbers() for each in read_inits(FILES / "workspace.RData", 2)[0]] == [1, 2]


def test_an_unnamed_r_matrix_is_named_by_the_caller():
    assert read_data({"k": FILES / "matrix.rds"})["k"].axis_labels(1) == ("Q1", "Q2")
    with pytest.raises(DataError, match="no name"):
        read_data(FILES / "matrix.rds")


@pytest.mark.parametrize("name", ["survey.dta", "survey.sav"])
def test_labelled_codes_are_still_numbers(name):
    entries = read_data(FILES / name)
    assert_array_equal(entries["g"].numbers(), [2, 1, 1])
    assert_array_equal(entries["yes"].numbers(), [0, 1, NAN])
    assert entries["name"].levels() == ("x", "z")
    assert len(read_table(FILES / name)) == 3


@pytest.mark.parametrize("name", ["frame.rds", "list.rds", "survey.dta", "survey.sav"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes((FILES / name).read_bytes()[:120])
    with pytest.raises(DataError, match=f"{name} cannot be read"):
        read_data(tmp_path / name)


def test_compressed_tables(tmp_path, monkeypatch):
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (tmp_path / f"a.csv.{suffix}").write_bytes(module.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("folder/a.csv", CLEAN)
    for path in tmp_path.iterdir():
        assert_is_the_table(path)
    monkeypatch.setattr(binary, "MOST_BYTES", 10)
    for path in tmp_path.iterdir():
        with pytest.raises(DataError, match="unpacks to over"):
            read_data(path)


@pytest.mark.parametrize(
    "content",
    [
        "# n\nlist(n = 2) # two\n\nx[] r[,1] r[ , 2] # header\n1 3 4 #Alder\n#\n2 5 6 #Birch\nEND",
        "Data\nlist(n=2, # rows\n x=c(1, # one\n 2))\nr[,2]\tr[,1]\n4\t3\n6\t5\nEND\n\n",
        "x[]\n1\n2\nEND\nr[,1] r[,2]\n3 4\n5 6 END\nDATA list(n = 2)",
        "model { n ~ dpois(1) }\nlist(n = 2, n = 2, x = 1:2,\n"
        "r = structure(.Data = c(3, 4, 5, 6), .\n Dim = c(2, 2)))",
        "list(n = 2)\nx r[,1] r[,2]\n1 3 4\n2 5 6\n",
    ],
)
def test_winbugs_files_as_published(text, content):
    assert numbers(text(content)) == {"n": 2, "x": [1, 2], "r": [[3, 4], [5, 6]]}


@pytest.mark.parametrize(
    "content",
    ['x,"r[,1]","r[,2]"\n1,3,4\n', "x,r[,1],r[,2]\n1,3,4\n", "x r[,1] r[, 2]\n1 3 4 #a\n"],
)
def test_array_headers_beside_plain_columns(text, content):
    frame = pd.DataFrame({"x": [1], "r[,1]": [3], "r[,2]": [4]})
    assert numbers(text(content, "a.csv")) == numbers(frame) == {"x": [1], "r": [[3, 4]]}


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("x[] y[] z[]\n1 2 3\n4 5\nEND", 3),
        ("x[] y[]\n1 2 a\n4 5 b\nEND", 2),
        ("x[] y[]\n1 2\nabout 4 5\n", 3),
        ("x y z\n1 2 3\n4 5\n6 7 8", 3),
        ("x,y,z\n1,2,3\n4,5\n6,7,8", 3),
        ("x y\n1 5 a\n2 6 b", 2),
        ("x y\n7 5 1\n9 6 1", 2),
        ("id y\n1 5 1\n2 6 1", 2),
        ("site,y\na,1,5\nb,2,5", 2),
        ("x,y,note\n1,2,a\n2,b\n3,4,c", 3),
    ],
)
def test_a_row_of_the_wrong_width_never_shifts_columns(text, content, row):
    with pytest.raises(DataError, match=f"Row {row} of data.txt has"):
        read_data(text(content))


@pytest.mark.parametrize(
    "content",
    [
        "x y\n3 5 #a\n4 6 #b",
        "farm[] x[] y[]\nAlder 3 5\nBirch 4 6\nInits\nlist(a = 1)",
        "x y\n1 3 5\n2 4 6",
        "x,y,note\n3,5\n4,6,late",
        "x,y\n3,5\n#checked\n4,6",
        "x[]\tw[]\ty[]\n3\t\t5\n4\t1\t6",
    ],
)
def test_rows_of_another_width_that_are_clear(text, content):
    entries = read_data(text(content))
    assert_array_equal([entries["x"].numbers(), entries["y"].numbers()], [[3, 4], [5, 6]])


@pytest.mark.parametrize(
    "starts",
    [
        "# Initial values\nlist(tau = 100)",
        "Inits\nlist(tau = 100)\nlist(tau = 1, y = c(NA, NA))",
        "list(tau = 100)\nlist(tau = 1)",
        'list(tau = 100, .RNG.name = "base::Super-Duper")',
        "inits1 <- list(tau = 100)",
    ],
)
def test_starting_values_beside_the_data_are_set_aside(text, starts):
    path = text(f"list(n = 2, y = c(1, 2))\n{starts}")
    dataset = bind(MEAN, path)
    assert set(dataset.values) == {"n", "y"}
    assert any("starting values in data.txt" in note for note in dataset.notes)
    assert read_inits(path, 2)[0][0]["tau"].numbers() == 100


def test_a_list_that_may_be_starting_values_is_refused(text):
    data = "list(n = 2, y = c(1, 2))\n"
    assert "tau" in fault(MEAN, text(data + "list(tau = 100)"))
    assert "tau" in fault(MEAN, [text(data), text("list(tau = 100)", "first.txt")])
    assert "starting values" in fault(MEAN, [text(data), text("list(mu = 1)", "Ratsinits.txt")])
    assert bind(MEAN, text(data + "# More data\nlist(tau = 100)")).values["tau"] == 100
    assert "y" in bind(MEAN, text("list(n = 2)\nlist(y = c(1, 2))")).values
    assert "tau" in bind(MEAN, text("list(tau = 1, y = c(1, 2))")).values


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "list(a = 1, b = c(2, NA))\nlist(a = 3, b = c(4, 5))"),
        ("a.txt", "list(a = 1)\nb[]\n2\nNA\nEND\nlist(a = 3)\nb[]\n4\n5\nEND"),
        ("a.R", "list(list(a = 1, b = c(2, NA)), list(a = 3, b = 4:5))"),
        ("a.json", '[{"a": 1, "b": [2, null]}, {"a": 3, "b": [4, 5]}]'),
    ],
)
def test_a_file_with_starting_values_for_several_chains(text, name, content):
    sets, notes = read_inits(text(content, name), 3)
    assert [each["a"].numbers() for each in sets] == [1, 3, 1]
    assert_array_equal([each["b"] for each in sets[:2]], [[2, NAN], [4, 5]])
    assert "in turn" in notes[0]
    with pytest.raises(ModelError, match="chains=2"):
        read_inits(text(content, name), 1)


def test_a_file_of_starting_values_for_each_chain(text):
    first = text('".RNG.name" <- "base::Wichmann-Hill"\n".RNG.seed" <- 3\na <- 1', "a.R")
    sets, notes = read_inits([first, str(text("a\n2", "b.csv"))], 2)
    assert list(map(numbers, sets)) == [{"a": 1}, {"a": [2]}]
    assert ".RNG.name, .RNG.seed" in notes[0]


def test_infinite_limits_are_read(text):
    path = text("x,upper\n1,Inf\n2,NA\n3,-inf\n4,2.5", "a.csv")
    assert_array_equal(read_data(path)["upper"].numbers(finite=False), [np.inf, NAN, -np.inf, 2.5])
