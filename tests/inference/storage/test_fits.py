import io
import json
import pickle
import resource
import subprocess
import sys
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import bayesrun as br
from bayesrun import Bernoulli, Data, Dim, Index, Model, Normal
from bayesrun.inference.storage import container

pytestmark = pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")

# A random data block, a partly observed node, a hole, a discrete unknown and forward nodes.
AWKWARD = """
data { shift ~ dnorm(0, 1) }
model {
  Chain ~ dnorm(shift, 1)
  z ~ dbern(0.4)
  x[1] <- 0
  for (i in 2:4) { x[i] ~ dnorm(x[i - 1] + Chain + z, 1) }
  for (i in 1:4) { y[i] ~ dnorm(x[i], 1) }
  w[2, 2] ~ dnorm(x[4], 1)
  for (j in 1:300) { many[j] ~ dnorm(w[2, 2], 1) }
}
"""
QUICK = {"backend": "jags", "chains": 2, "draws": 50, "warmup": 50}


class Quiz(Model):
    trial = Dim()
    person = Index(trial)
    dose = Data(trial)
    skill = Normal(0, sd=1).over(person)
    right = Bernoulli(logit=skill[person] + dose).observed()


@pytest.fixture(scope="module")
def fit():
    inits = [{"Chain": 0.5}, {"x": [None, 1, 2, 3]}]
    first = Model.from_jags(AWKWARD).fit({"y": [0.1, None, 2, 3]}, seed=2**63, inits=inits, **QUICK)
    return first.derive(gap="x[4] - x[2]").extend(30)


@pytest.fixture
def saved(fit, tmp_path):
    return fit.save(tmp_path / "new folder" / "fit.parquet")


def assert_same(one, other):
    assert (one.shown, list(one.layouts)) == (other.shown, list(other.layouts))
    for name in one.layouts:
        np.testing.assert_array_equal(one[name], other[name])
    np.testing.assert_equal(one.stats, other.stats)
    pd.testing.assert_frame_equal(one.tidy(indices=True), other.tidy(indices=True))
    assert repr(one) == repr(other)


def test_a_loaded_fit_has_the_same_draws_of_every_variable_and_carries_on_alike(fit, saved):
    loaded = br.load(saved)
    assert_same(loaded, fit)
    assert_same(loaded.extend(20), fit.extend(20))
    for field in fields(fit.record):
        ours, theirs = (getattr(each.record, field.name) for each in (loaded, fit))
        np.testing.assert_equal(*(getattr(x, "__dict__", x) for x in (ours, theirs)))
    assert loaded.save(saved.with_name("again")).read_bytes() == saved.read_bytes()


def test_labels_and_hidden_parameters_survive(tmp_path):
    frame = pd.DataFrame({"person": ["Zoë", "=1", "Zoë"], "dose": [0, 1, 2], "right": [1, 0, 1]})
    fit = Quiz().fit(frame, monitor="dose", seed=1, **QUICK).derive(best="max(skill)")
    loaded = br.load(fit.save(tmp_path / "fit"))
    assert_same(loaded, fit)
    assert loaded.layouts["skill"].axes[0].labels == ("=1", "Zoë")
    assert vars(loaded.settings) == vars(fit.settings)


def test_another_reader_sees_a_plain_table(fit, saved):
    table = pl.read_parquet(saved)
    assert table["Chain"].to_list() == [1] * 80 + [2] * 80
    assert table["Iteration"].to_list() == [*range(1, 81)] * 2
    wide = fit.wide()
    np.testing.assert_array_equal(table.to_numpy()[:, 2:], wide.to_numpy())
    assert [name.rstrip("_2") for name in table.columns[2:]] == list(wide.columns)
    assert json.loads(pl.read_parquet_metadata(saved)["bayesrun"])["seed"] == 2**63


def test_the_first_format_still_opens():
    fit = br.load(Path(__file__).with_name("format-1.parquet"))
    table = pl.read_parquet(Path(__file__).with_name("format-1.parquet"))
    assert (fit.backend, fit.seed, fit.derived) == ("jags", 7, {"best": "max(skill)"})
    assert fit.layouts["skill"].axes[0].labels == ("Ann", "Bo")
    np.testing.assert_array_equal(fit.problem.dataset.values["right"], [1, 0, 1])
    for name in ("skill[1]", "skill[2]", "best"):
        np.testing.assert_array_equal(fit[name].ravel(), table[name])
    assert fit.extend(5)["skill"].shape == (2, 20, 2)


def test_any_damage_is_noticed(saved):
    content = saved.read_bytes()
    places = [*range(0, len(content), len(content) // 150), *range(len(content) - 12, len(content))]
    flipped = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in places]
    for damaged in (*flipped, *(content[:at] for at in places[::10]), content + b"\n", b"PAR1"):
        saved.write_bytes(damaged)
        with pytest.raises(br.DataError, match="damaged"):
            br.load(saved)


def test_other_files_are_told_apart(fit, saved, tmp_path, monkeypatch):
    pq.write_table(pq.read_table(saved), tmp_path / "copy")
    pd.DataFrame({"y": [1]}).to_parquet(tmp_path / "data")
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT", 2)
        fit.save(tmp_path / "newer")
    messages = {"copy": "damaged", "data": "not a saved fit", "newer": "Upgrade", "no": "No such"}
    for name, message in (messages | {".": "holds no batch"}).items():
        with pytest.raises(br.DataError, match=message):
            br.load(tmp_path / name)


def test_pickled_arrays_are_refused(fit, tmp_path, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive, archive.open("0.npy", "w") as member:
        np.save(member, np.array([{}]), allow_pickle=True)
    monkeypatch.setattr(container, "_pack", lambda document: packed.getvalue())
    with pytest.raises(br.DataError, match="allow_pickle=False"):
        br.load(fit.save(tmp_path / "fit"))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved):
    before = saved.read_bytes()
    script = "import sys, bayesrun as br; br.load(sys.argv[1]).save(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, saved],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert "fit.parquet could not be written: File too large" in done.stderr
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_saving_keeps_a_private_file_private_and_refuses_a_folder(fit, saved):
    saved.chmod(0o600)
    assert fit.save(saved).stat().st_mode & 0o777 == 0o600
    with pytest.raises(br.DataError, match="not a file"):
        fit.save(saved.parent)


def test_a_fit_survives_pickling(fit):
    again = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(again.summary(), fit.summary())
    np.testing.assert_array_equal(again["many"], fit["many"])
