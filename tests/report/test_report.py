import html
import re
from pathlib import Path

import numpy as np
import pytest

import bayesrun as br
from bayesrun.cli.main import main
from bayesrun.course import Lesson

MANY = """model {
  mu ~ dnorm(0, 1)
  for (i in 1:N) { a[i] ~ dnorm(mu, 1)  y[i] ~ dnorm(a[i], 1) }
}"""


def test_the_command_line_writes_a_page_whose_script_gives_the_same_draws(tmp_path, monkeypatch):
    flags = ["--data", "data/coin.json", "--backend", "jags", "--thin", "2", "--out", str(tmp_path)]
    assert main(["fit", "models/coin.jags", *flags]) == 0
    fit, page = br.load(tmp_path / "fit.parquet"), (tmp_path / "report.html").read_text()
    assert "The chains have converged" in page
    assert f"<td>{fit['theta'].mean():.4g}</td>" in page
    kinds = re.findall(r'src="data:image/(\w+)', page)
    assert kinds == ["png", "png", "png", "png", "svg"]
    assert page.count("src=") == 5
    assert Path("models/coin.jags").read_text().strip() in html.unescape(page)
    assert str(fit.loo()).splitlines()[0] in page
    assert "<script" not in page
    monkeypatch.chdir("models")
    names = {"data": {"k": 7, "N": 24}}
    exec(html.unescape(re.findall(r"<code>(import bayesrun.*?)</code>", page, re.S)[0]), names)
    assert np.array_equal(names["fit"]["theta"], fit["theta"])


def test_a_large_unconverged_fit_with_a_hostile_name(tmp_path):
    file = tmp_path / "<b>$x_$.jags"
    file.write_text(MANY)
    data = {"y": np.linspace(-2, 2, 500)}
    with pytest.warns(br.ConvergenceWarning):
        fit = br.Model.from_file(file).fit(data, backend="jags", draws=30, seed=1)
    page = fit.report(tmp_path / "new" / "report.html").read_text()
    assert "Do not rely on these numbers" in page
    assert all(warning in html.unescape(page) for warning in fit.warnings)
    assert "<b>$x_$" not in page
    assert "&lt;b&gt;$x_$" in page
    assert page.count('<th scope="row"') == 501
    summary = fit.summary()
    failing = (summary[["ess_bulk", "ess_tail"]] < 400).sum().sum() + (summary["rhat"] > 1.01).sum()
    assert page.count("<td><mark>") == failing
    assert page.count("<img") == 8


@pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "rows"),
    [({"chains": 1, "draws": 1}, 4), ({"draws": 50, "monitor": ["huge", "c"]}, 2)],
)
def test_draws_that_are_few_constant_or_infinite(tmp_path, options, rows):
    text = "model { z ~ dbern(0.5)  y ~ dnorm(z, 1)  c <- 0 * z  huge <- exp(1000 + z) }"
    fit = br.Model.from_jags(text).fit({"y": 1}, backend="jags", seed=1, **options)
    fit = fit.derive(odd="1 - z") if rows == 4 else fit
    assert fit.report(tmp_path / "r.html").read_text().count('<th scope="row"') == rows


def test_a_class_is_shown_as_written_after_saving(tmp_path):
    br.Model.from_file("models/touch.py").fit("data/touch.csv", seed=1).save(tmp_path / "f.parquet")
    page = html.unescape(br.load(tmp_path / "f.parquet").report(tmp_path / "r.html").read_text())
    assert "class Touch(Model):" in page
    assert "Not shown" not in page


def test_pages_and_diagrams_are_written_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Lesson("Empty").write("~/new/page.html")
    br.Model.from_jags("model { m ~ dnorm(0, 1) }").graph().save("~/new/model.svg")
    assert sorted(path.name for path in tmp_path.glob("new/*")) == ["model.svg", "page.html"]
