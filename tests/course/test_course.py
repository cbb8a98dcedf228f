import base64
import re
import subprocess
import sys

import numpy as np
import pytest

import bayesrun as br
from bayesrun.cli.main import main
from bayesrun.course import Lesson, example, syllabus

COIN = {"k": 7, "N": 24}


def test_the_whole_course_matches_on_both_engines(tmp_path, monkeypatch):
    lessons = {}

    def keep(name, setting, run_lesson=syllabus.run_lesson):
        return lessons.setdefault(name, run_lesson(name, setting))

    monkeypatch.setattr(syllabus, "run_lesson", keep)
    assert main(["course", "--out", str(tmp_path)]) == 0

    assert set(lessons) == {path.stem for path in syllabus.SCRIPTS.glob("[a-z]*.py")}
    fits = [(name, fit) for name, lesson in lessons.items() for fit in lesson.fits]
    assert [fit.backend for _, fit in fits] == ["jags", "stan"] * 11
    assert all(fit.converged for _, fit in fits)

    page = (tmp_path / "index.html").read_text("utf-8")
    assert "✗" not in page and page.count("Stan source") == 15
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(address.startswith(("data:", "#")) for address in addresses)
    pictures = [base64.b64decode(a.partition(",")[2]) for a in addresses if a[0] == "d"]
    assert len(pictures) > 35 and all(p.startswith((b"\x89PNG", b"<svg")) for p in pictures)


def test_a_wrong_number_is_shown_and_exits_3(tmp_path, monkeypatch, capsys):
    script = (syllabus.SCRIPTS / "grid.py").read_text("utf-8")
    (tmp_path / "grid.py").write_text(script.replace("0.143", "0.144"), "utf-8")
    monkeypatch.setattr(syllabus, "SCRIPTS", tmp_path)
    assert main(["course", "grid", "--out", str(tmp_path)]) == 3
    assert "should be 0.144" in capsys.readouterr().err
    assert "4 of 5 numbers match" in (tmp_path / "index.html").read_text("utf-8")


def test_an_unknown_lesson_is_bad_input(tmp_path, capsys):
    assert main(["course", "marble", "--out", str(tmp_path)]) == 2
    assert "Did you mean marbles?" in capsys.readouterr().err


def test_a_lesson_runs_on_its_own(tmp_path):
    subprocess.run([sys.executable, syllabus.SCRIPTS / "updating.py"], cwd=tmp_path, check=True)
    assert "4 of 4 numbers match" in (tmp_path / "updating.html").read_text("utf-8")


def test_tolerances_catch_a_slightly_wrong_mean_or_sd():
    fit = br.Model.from_file(example("coin.jags")).fit(COIN, backend="jags", seed=1)
    lesson = Lesson("Nearly")
    lesson.compare([fit], {"theta": (0.32, 0.08882)})
    lesson.compare([fit], {"theta": (0.30769, 0.1)})
    assert [check.is_off for check in lesson.checks] == [True, False, False, True]


def test_a_misspelt_example_is_named():
    with pytest.raises(br.DataError, match=r"Did you mean touch\.csv"):
        example("tuch.csv")


def test_the_slip_pois_suggests_dpois():
    with pytest.raises(br.ModelError, match="dpois"):
        br.Model.from_jags(example("coin_memory.jags").read_text().replace("dpois", "pois"))


@pytest.mark.filterwarnings("ignore::bayesrun.ConvergenceWarning")
def test_the_quiz_runs_with_the_lectures_slips():
    text = example("quiz.jags").read_text().replace("== z[j]", "== z[i]")
    text = text.replace("1:nx", "1:dim(k)[1]", 1).replace("1:nz", "1:dim(k)[2]", 1)
    fit = br.Model.from_jags(text).fit({"k": example("quiz.csv")}, backend="jags", seed=1)
    assert all(any(f"{size} = 8 was inferred" in n for n in fit.notes) for size in ("nx", "nz"))
    found = fit.summary("alpha|beta")
    assert (np.abs(found["mean"] - [0.52, 0.41]) < 0.005 + 4 * found["mcse"]).all()
