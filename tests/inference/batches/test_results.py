import csv
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayesrun as br
from bayesrun.cli.main import main
from benchmarks import verdicts

pytestmark = pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")

TOSSES = {"S10": {"k": 9, "N": 10}, "S2": {"k": 2, "N": 10}, "S1": {"k": 5, "N": 20}}
TRIALS = "model {{ theta ~ dbeta({0}, {0})  for (i in 1:n) {{ y[i] ~ dbern(theta) }} }}"


def assert_exact(summary, data):
    for row in summary.itertuples():
        own = data[row.dataset]
        assert abs(row.mean - (own["k"] + 1) / (own["N"] + 2)) < 4.5 * row.mcse


def written(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "fits").iterdir()}


def test_both_engines_match_the_exact_posterior_and_a_fit_of_its_own(coin, pool, tmp_path):
    batch = br.fit_many(coin, TOSSES, tmp_path, backend="both", executor=pool, seed=1)
    assert list(batch) == [(key, on) for key in ("S1", "S2", "S10") for on in ("jags", "stan")]
    assert_exact(batch.summary(), TOSSES)
    assert batch.status()["seed"].nunique() == 6
    for backend in ("jags", "stan"):
        saved = br.load(tmp_path)["S2", backend]
        alone = coin.fit(TOSSES["S2"], backend=backend, seed=saved.seed)
        np.testing.assert_array_equal(saved.extend(50)["theta"], alone.extend(50)["theta"])
        np.testing.assert_equal(saved.stats, alone.stats)


def test_hand_written_stan_runs_in_a_batch_and_opens_without_stan(pool, tmp_path, monkeypatch):
    data = {"right": {"mistake": 0}, "bad": {"mistake": 0.5}}
    options = {"shared": verdicts.DATA, "chains": 2, "draws": 100, "warmup": 100}
    batch = br.fit_many(verdicts.PORT, data, executor=pool, **options)
    assert list(batch.status()["status"]) == ["failed", "unconverged"]
    with monkeypatch.context() as patch:
        patch.setenv("CMDSTAN", str(tmp_path))
        saved = batch["right"]
    alone = verdicts.PORT.fit([data["right"], options.pop("shared")], seed=saved.seed, **options)
    assert repr(saved) == repr(alone)
    pd.testing.assert_frame_equal(saved.extend(20).wide(), alone.extend(20).wide())


def test_results_depend_on_neither_order_nor_company_nor_workers(coin, pool):
    whole = br.fit_many(coin, TOSSES, executor=pool, seed=5)
    fewer = br.fit_many(coin, {key: TOSSES[key] for key in ("S2", "S10")}, jobs=1, seed=5)
    pd.testing.assert_frame_equal(whole.summary()[1:].reset_index(drop=True), fewer.summary())
    assert not br.fit_many(coin, TOSSES, executor=pool, seed=6).summary().equals(whole.summary())
    folder = fewer.folder
    del fewer
    assert not folder.exists()


def test_a_second_run_does_only_what_is_missing_or_changed(coin, coin_file, pool, tmp_path):
    def new_files(model=coin, data=TOSSES, **options):
        before = written(tmp_path)
        br.fit_many(model, data, tmp_path, executor=pool, **options)
        return sorted(name.split("-")[0] for name, _ in written(tmp_path).items() - before.items())

    first = br.fit_many(coin, TOSSES, tmp_path, executor=pool)
    commented = br.Model.from_jags("# More words\n" + coin_file.read_text())
    assert new_files() == new_files({"coin": commented}) == []
    assert new_files(data=TOSSES | {"S2": {"k": 3, "N": 10}, "S3": TOSSES["S2"]}) == ["S2", "S3"]
    sharper = br.Model.from_jags(coin_file.read_text().replace("1, 1", "2, 2"))
    for change in ({"model": {"coin": sharper}}, {"thin": 2}, {"seed": 1}):
        assert new_files(**change) == ["S1", "S10", "S2"]
    assert new_files(seed=first.seed) == []

    summary = first.summary()
    one, two, _ = (tmp_path / name for name in first.status()["file"])
    one.unlink()
    two.write_bytes(two.read_bytes().replace(b"theta", b"thetb"))
    assert new_files() == ["S1", "S2"]
    journal = tmp_path / "journal.log"
    journal.write_bytes(journal.read_bytes().replace(b'"ok"', b'"no"', 3) + b"0123 {")
    assert new_files() == ["S10"]
    pd.testing.assert_frame_equal(br.load(tmp_path).summary(), summary)


def test_bad_data_are_rows_and_the_rest_go_on(coin, pool, tmp_path):
    data = {"a": {"k": 30, "N": 9}, "b": tmp_path / "none.csv", "c": {"k": 1}, "d": TOSSES["S1"]}
    with pytest.warns(br.ConvergenceWarning, match="Failed: a, b, c"):
        batch = br.fit_many(coin, data, executor=pool)
    status = batch.status()
    assert list(status["status"]) == ["failed"] * 3 + ["ok"]
    for error, words in zip(status["error"], ["30", "none.csv", "N is not", ""], strict=True):
        assert words in error
    assert list(batch.summary()["dataset"]) == ["d"]
    with pytest.raises(br.DataError, match="has no fit"):
        batch["a"]
    with pytest.raises(KeyError, match="The keys are"):
        batch["e"]
    short = br.fit_many(coin, TOSSES, executor=pool, draws=20).status()
    assert set(short["status"]) == {"unconverged"} and (short["ess"] < 400).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"chain": 2}, "Did you mean chains"),
        ({"monitor": "thetta"}, "Did you mean theta"),
        ({"backend": "jags", "options": {"adapt_delta": 0.9}}, "JAGS has no option"),
        ({"criteria": "looo"}, "no criterion"),
        ({"jobs": 0}, "jobs is 0"),
        ({"timeout": float("nan")}, "timeout is nan"),
        ({"executor": 4}, "use jobs="),
        ({"models": "coin.jags"}, "not a model"),
        ({"models": br.Model.from_jags("model { k ~ dbin(p, N) }")}, "p is not in the data"),
        ({"datasets": {}}, "no data sets"),
        ({"datasets": pd.DataFrame({"k": [1]})}, "groupby"),
        ({"datasets": {1: TOSSES["S1"], "1": TOSSES["S2"]}}, "reads the same"),
    ],
)
def test_faults_are_reported_before_any_job(coin, tmp_path, change, words):
    with pytest.raises(br.BayesrunError, match=words) as caught:
        br.fit_many(**{"models": coin, "datasets": TOSSES, "out": tmp_path} | change)
    assert [path for path in tmp_path.iterdir() if path.name != ".lock"] == []
    pickle.dumps(caught.value)


def test_keys_stay_text(coin, pool, tmp_path):
    keys = ["../x", "/x", "=1+1", " @a", "a\r\nb", "A", "a", "é" * 300, "", "007", -1]
    out = tmp_path / "deep" / "out"
    batch = br.fit_many({"+m": coin}, dict.fromkeys(keys, TOSSES["S1"]), out, executor=pool)
    assert set(batch.status()["dataset"]) == set(keys)
    assert len({batch[key].seed for key in keys}) == len(keys)
    assert {path.parent for path in tmp_path.rglob("*.parquet")} == {out / "fits"}
    for name in ("summary.csv", "status.csv"):
        with (out / name).open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        changed = {row["dataset"] for row in rows} - set(map(str, keys))
        assert (changed, rows[0]["model"]) == ({"'=1+1", "' @a"}, "'+m")


@pytest.mark.parametrize(
    "split",
    [
        lambda frame: frame.groupby(["id", "model"]),
        lambda frame: frame.groupby(["id", "model"], as_index=False),
        lambda frame: pl.from_pandas(frame).group_by("id", "model"),
    ],
)
def test_groups_become_columns(coin, pool, split):
    frame = pd.DataFrame({"id": [10.0, 2.0], "model": ["x", "y"], "k": [1, 8]})
    batch = br.fit_many(coin, split(frame), shared={"N": 9}, executor=pool, seed=1)
    assert batch.status()[["id", "model_2"]].to_numpy().tolist() == [[2, "y"], [10, "x"]]
    assert batch["2", "y"]["theta"].mean() == pytest.approx(9 / 11, abs=0.01)


def test_models_are_compared_over_the_participants_that_all_could_fit(pool, tmp_path):
    picky = TRIALS.format(20).replace("theta ~", "check <- y[6]  theta ~")
    models = {"flat": br.Model.from_jags(TRIALS.format(1)), "fair": br.Model.from_jags(picky)}
    heads = {"a": 28, "b": 15, "c": 4}
    data = {key: {"y": np.arange(30) < k} for key, k in heads.items()} | {"short": {"y": [1, 0]}}
    batch = br.fit_many(models, data, tmp_path, executor=pool, seed=1)
    found = batch.compare()
    assert found.left_out == ["short"] and "short" in repr(found)
    for name, a in {"flat": 1, "fair": 20}.items():
        k = np.array([[*heads.values()], [30 - each for each in heads.values()]])
        exact = (k * np.log((k - 1 + a) / (29 + 2 * a))).sum(axis=0)
        np.testing.assert_allclose(found.elpd[name], exact, atol=0.2)
    gaps = found.elpd["fair"] - found.elpd["flat"]
    assert found.table.loc["fair", "elpd_diff"] == pytest.approx(gaps.sum())
    assert found.table.loc["fair", "se_diff"] == pytest.approx(3 * stats.sem(gaps))
    assert found.table["best_in"].to_dict() == {"flat": 2, "fair": 1}

    before = written(tmp_path)
    scored = br.fit_many(models, data, tmp_path, executor=pool, criteria="loo,waic,dic")
    assert written(tmp_path) == before
    assert scored.status().filter(like="elpd").notna().sum().tolist() == [7] * 3
    pd.testing.assert_frame_equal(scored.compare().table, found.table)


def test_scores_of_different_outcomes_are_not_compared(pool):
    models = {v: br.Model.from_jags(TRIALS.format(1).replace("y[", f"{v}[")) for v in "uv"}
    batch = br.fit_many(models, [{"u": [0, 1, 1], "v": [0, 1]}], executor=pool)
    with pytest.raises(br.ModelError, match="observe different values"):
        batch.compare()


def test_the_command(coin_file, tmp_path, capsys):
    def run(*flags, out="out"):
        words = ["batch", coin_file, "--set", "N=10", "--jobs", 1, "--out", tmp_path / out, *flags]
        return main(list(map(str, words)))

    table = tmp_path / "table.csv"
    table.write_text("id,k\n007,1\n7,11\n")
    assert run("--data", table, "--by", "id") == 3
    status = pd.read_csv(tmp_path / "out" / "status.csv", dtype=str)
    assert dict(zip(status["id"], status["status"], strict=True)) == {"007": "ok", "7": "failed"}

    files = [tmp_path / name for name in ("a.json", "b.json")]
    for k, file in enumerate(files):
        file.write_text(f'{{"k": {k}}}')
    assert run("--each", *files, "--seed", 1) == 0
    summary = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert_exact(summary, {"a": {"k": 0, "N": 10}, "b": {"k": 1, "N": 10}})
    assert "2 jobs, seed 1: 2 ok" in capsys.readouterr().out

    table.write_text("id,k\na,1\n,2\n")
    (tmp_path / "summary.csv").write_text("mine")
    assert run() == run("--data", table, "--by", "ID") == run("--data", table, "--by", "id") == 2
    assert run("--each", *files, out=".") == 2
    said = capsys.readouterr().err
    for words in ("one of two ways", "Did you mean id", "id[2] in table.csv is blank", "no batch"):
        assert words in said


def test_models_that_censor_at_different_limits_do_not_compare():
    text = """model { r ~ dgamma(2, 1)
      for (i in 1:3) { t[i] ~ dexp(r)  over[i] ~ dinterval(t[i], LIMIT) } }"""
    models = {limit: br.Model.from_jags(text.replace("LIMIT", limit)) for limit in "23"}
    data = {"t": [1, None, 0.5], "over": [0, 1, 0]}
    batch = br.fit_many(models, [data], backend="jags", criteria="waic", seed=1)
    with pytest.raises(br.ModelError, match="different values"):
        batch.compare("waic")


def test_a_summary_never_files_different_groups_under_one_name(pool):
    text = "for (j in 1:J) { a[j] ~ dnorm(0, 1e-4) } for (i in 1:N) { y[i] ~ dnorm(a[g[i]], 100) }"
    model = br.Model.from_jags(f"model {{ {text} }}")
    sets = {"Ann": {"g": ["hi", "lo"], "y": [9, 1]}, "Bo": {"g": ["lo", "mid"], "y": [1, 5]}}
    table = br.fit_many(model, sets, backend="jags", seed=1, executor=pool).summary()
    means = table.groupby("Parameter")["mean"].mean().round().to_dict()
    assert means == {"a[hi]": 9, "a[lo]": 1, "a[mid]": 5}
    table = br.fit_many(model, [sets["Ann"]], backend="jags", seed=1, executor=pool).summary()
    assert (list(table["Parameter"]), list(table["label"])) == (["a[1]", "a[2]"], ["hi", "lo"])


def test_rows_that_pandas_puts_in_no_group_are_counted(coin, pool):
    frame = pd.DataFrame({"who": ["Ann", None, None], "k": [1, 2, 3], "N": 5})
    batch = br.fit_many(coin, frame.groupby("who"), backend="jags", executor=pool)
    assert batch.notes == ["2 rows with a blank who went into no data set."]
