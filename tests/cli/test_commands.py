import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bayesrun.cli.main import main
from bayesrun.engines.stan import compiled

ROOT = Path(__file__).parents[2]
COIN = [ROOT / "models/coin.jags", "--set", "k=7", "--set", "N=24"]
TOUCH = [ROOT / "models/touch.jags", "--data", ROOT / "data/touch.csv"]


@pytest.fixture
def run(capsys):
    def command(*args):
        status = main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    return command


def test_fit_prints_json(run):
    status, out, _ = run("fit", *COIN, "--backend", "jags", "--seed", 5, "--format", "json")
    result = json.loads(out)
    theta = result["parameters"]["theta"]
    assert (status, result["backend"], result["seed"], result["warnings"]) == (0, "jags", 5, [])
    assert " ".join(theta) == "mean sd lower upper mcse ess_bulk ess_tail rhat median"
    assert abs(theta["mean"] - 8 / 26) < 4 * theta["mcse"]


def test_an_unconverged_fit_is_written_and_exits_3(run, tmp_path):
    status, out, err = run("fit", *COIN, "--draws", 20, "--format", "csv", "--out", tmp_path)
    assert status == 3
    assert "Warning:" in err
    assert [row["Parameter"] for row in csv.DictReader(out.splitlines())] == ["theta"]
    assert {path.name for path in tmp_path.iterdir()} == {
        "fit.parquet",
        "summary.csv",
        "report.html",
    }


def test_a_table_can_be_one_matrix(run, tmp_path):
    (tmp_path / "k.csv").write_text(",a,b\nP1,1,0\nP2,1,1\nP3,0,1\n")
    (tmp_path / "m.jags").write_text(
        "model { p ~ dbeta(1, 1)  for (i in 1:r) { for (j in 1:c) { k[i, j] ~ dbern(p) } } }"
    )
    status, out, _ = run("check", tmp_path / "m.jags", "--data", f"k={tmp_path / 'k.csv'}")
    assert status == 0
    assert "3 x 2" in out


def test_check_shows_roles_sizes_and_plans(run):
    status, out, _ = run("check", *TOUCH)
    rows = {line.split()[0]: line.split()[1:] for line in out.split("\n\n")[0].splitlines()}
    assert status == 0
    assert (rows["theta"], rows["kappa"]) == (["28", "parameter"], ["scalar", "derived"])
    assert "inferred size = 28" in out
    assert "JAGS runs it" in out
    assert "Stan runs it" in out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model {\n p ~ dbeta(1, 1\n k ~ dbin(p, 9)\n}", "m.jags:"),
        ("model {\n p ~ dbeta(1, 1)\n k ~ pois(p)\n}", "m.jags:3"),
        ("model {\n p ~ dbeta(1, 1)\n k ~ dbin(p, n)\n}", "m.jags:3"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, tmp_path, text, words):
    (tmp_path / "m.jags").write_text(text)
    status, out, err = run("fit", tmp_path / "m.jags", "--set", "k=3")
    assert (status, out) == (2, "")
    assert err.startswith(words)


@pytest.mark.parametrize(
    "args", [["absent.jags"], [*COIN[:1], "--data", "absent.csv"], [*COIN, "--set", "N"]]
)
def test_a_wrong_path_or_flag_exits_2(run, args):
    status, _, err = run("fit", *args)
    assert status == 2
    assert "absent" in err or "N=24" in err


def test_a_failing_engine_exits_1_with_the_line(run, tmp_path):
    (tmp_path / "m.jags").write_text(
        "model {\n for (i in 1:4) { p[i] ~ dbeta(a, a)  k[i] ~ dbin(p[i], 50) }\n a ~ dexp(99)\n}"
    )
    flags = "--set", "k=0,50,50,0", "--backend", "jags", "--as-written", "--seed", 1
    status, _, err = run("fit", tmp_path / "m.jags", *flags)
    assert status == 1
    assert err.startswith("m.jags:")


def test_rendered_stan_runs_without_bayesrun(run, tmp_path):
    assert run("render", *TOUCH, "--backend", "stan", "--out", tmp_path)[0] == 0
    program = compiled((tmp_path / "model.stan").read_text())
    command = ["sample", "data", "file=data.json", "init=inits.json", "random", "seed=1"]
    subprocess.run([program, *command], cwd=tmp_path, check=True, capture_output=True)
    lines = (line for line in (tmp_path / "output.csv").read_text().splitlines() if line[0] != "#")
    draws = np.genfromtxt(lines, delimiter=",", names=True)
    assert draws["omega"].mean() == pytest.approx(0.4356, abs=0.015)
    np.testing.assert_allclose(draws["kappa"], draws["spread"] + 2, rtol=1e-4)


def test_help_imports_nothing_heavy():
    code = "import sys, bayesrun.cli.main; print({'numpy', 'pandas', 'lark'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_fit_gives_waic_and_dic_and_writes_coda(run, tmp_path):
    flags = "--backend", "jags", "--seed", 1, "--format", "json", "--waic", "--dic"
    result = json.loads(run("fit", *TOUCH, *flags, "--coda", tmp_path)[1])
    assert result["dic"]["dic"] == pytest.approx(
        result["dic"]["mean_deviance"] + result["dic"]["p"]
    )
    assert result["waic"]["elpd"] == pytest.approx(-result["dic"]["dic"] / 2, abs=2)
    assert "omega" in (tmp_path / "CODAindex.txt").read_text()


def test_prior_draws_are_summarised_and_written(run, tmp_path):
    flags = "--set", "N=24", "--seed", 1, "--format", "json", "--out", tmp_path
    status, out, _ = run("prior", ROOT / "models/coin.jags", *flags)
    assert status == 0
    assert json.loads(out)["parameters"]["k"]["mean"] == pytest.approx(12, abs=4 * 7.3 / 4000**0.5)
    assert len((tmp_path / "draws.csv").read_text().splitlines()) == 4001


def test_a_refused_score_does_not_cost_the_summary(run, tmp_path):
    (model := tmp_path / "flat.jags").write_text("model { m ~ dflat()  y ~ dnorm(m, 1) }")
    status, out, err = run("fit", model, "--set", "y=1", "--backend", "jags", "--evidence", "--dic")
    assert status == 2 and "improper" in err
    assert "ess_bulk" in out and "dic: " in out


def test_the_prior_reports_the_seed_that_repeats_it(run):
    first = json.loads(run("prior", *COIN, "--format", "json")[1])
    assert json.loads(run("prior", *COIN, "--format", "json", "--seed", first["seed"])[1]) == first
