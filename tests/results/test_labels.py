import csv
import json

import pytest
from numpy.testing import assert_array_equal

import bayesrun as br
from bayesrun.cli.main import main

TEXT = """model {
  for (j in 1:G) { a[j] ~ dnorm(0, 1) }
  sigma ~ dexp(1)
  for (i in 1:N) { y[i] ~ dnorm(a[g[i]], pow(sigma, -2)) }
}"""
LABELS = ["=1+1", "g", "Smart, Drug"]
DATA = {"g": LABELS * 3, "y": [0.1, 1, 2, 0.4, 1.5, 2.2, -0.3, 0.2, 1.1]}


@pytest.fixture(scope="module")
def fit():
    return br.Model.from_jags(TEXT).fit(DATA, backend="jags", seed=1)


def test_tables_say_which_group_is_which(fit, tmp_path):
    table = fit.summary(["a"], indices=True)
    assert table.iloc[:, 1].tolist() == LABELS
    assert table.iloc[:, 2:].equals(fit.summary(["a"]))
    for shown in (repr(fit), fit._repr_html_(), fit.report(tmp_path / "a.html").read_text()):
        assert "a[3] (Smart, Drug)" in shown


def test_an_element_is_found_by_its_label(fit):
    for name in ("a[Smart, Drug]", "a['Smart, Drug']", 'a["Smart, Drug"]'):
        assert_array_equal(fit[name], fit["a[3]"])
    assert fit.summary("a[g]").index.tolist() == ["a[2]"]
    for name in ("a[Placebo]", "a['1']"):
        with pytest.raises(br.ModelError, match="labels are: =1"):
            fit[name]


def test_a_list_picks_exact_names(fit):
    assert fit.summary("a").index.tolist() == ["a[1]", "a[2]", "a[3]", "sigma"]
    assert fit.summary(["sigma", "a[2]", "a"]).index.tolist() == ["sigma", "a[2]", "a[1]", "a[3]"]
    assert set(br.ggs(fit.tidy(), ["a"])["Parameter"]) == {"a[1]", "a[2]", "a[3]"}
    with pytest.raises(br.ModelError, match="Did you mean sigma"):
        fit.summary(["sigm"])


def test_the_command_line_gives_labels_and_no_formula(tmp_path, capsys):
    (model := tmp_path / "m.jags").write_text(TEXT)
    (data := tmp_path / "d.json").write_text(json.dumps(DATA))
    command = ["fit", str(model), "--data", str(data), "--backend", "jags", "--format"]
    main([*command, "csv"])
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    assert [row["label"] for row in rows] == ["'=1+1", "g", "Smart, Drug", ""]
    main([*command, "json"])
    assert list(json.loads(capsys.readouterr().out)["labels"].values()) == LABELS
