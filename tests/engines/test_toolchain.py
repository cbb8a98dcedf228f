import signal

import pytest

from bayesrun.engines import doctor, stan, toolchain
from bayesrun.errors import EngineError


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A user with nothing installed."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BAYESRUN_HOME", str(tmp_path / "bayesrun"))
    monkeypatch.delenv("CMDSTAN", raising=False)
    return tmp_path


def lay_out_cmdstan(folder, version, built=True):
    (folder / "bin").mkdir(parents=True)
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    if built:
        (folder / "bin" / "stanc").touch()
    return folder


def test_looking_for_stan_installs_nothing(bare):
    assert not stan.available()
    assert "Not installed" in doctor.report()
    assert not (bare / "bayesrun").exists()


def test_the_newest_usable_cmdstan_is_chosen(bare):
    for version, built in [("2.9.0", True), ("2.37.0", True), ("2.38.0", True), ("2.39.0", False)]:
        lay_out_cmdstan(bare / ".cmdstan" / f"cmdstan-{version}", version, built)
    assert toolchain.find() == bare / ".cmdstan" / "cmdstan-2.38.0"


def test_a_named_cmdstan_is_used_or_refused_with_the_reason(bare, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(lay_out_cmdstan(bare / "new", "2.38.0")))
    assert toolchain.find() == bare / "new"
    for folder, reason in (lay_out_cmdstan(bare / "old", "2.30.0"), "older"), (bare, "no CmdStan"):
        monkeypatch.setenv("CMDSTAN", str(folder))
        assert not stan.available()
        with pytest.raises(EngineError, match=reason):
            toolchain.install()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_install_leaves_nothing(bare, script, sent):
    home = bare / "bayesrun"
    user = script("from bayesrun.engines import toolchain; toolchain.install()")
    user.wait_while_running(lambda: any(home.glob("*/new")) and len(user.descendants()) > 1)
    assert "from conda-forge" in user.stop(sent)[1]
    assert not [path for path in home.iterdir() if path.is_dir()]
    assert not stan.available()
