import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from bayesrun.engines import cores

PRELUDE = """
import numpy as np
from bayesrun.engines.jags.sampler import JagsSampler
from bayesrun.engines.job import Job, Program
from bayesrun.engines.stan import StanSampler, compiled
"""


class Script:
    """A user's script, with no `__main__` guard, in a process with its own temporary folder."""

    def __init__(self, folder, code, environment):
        self.temporary = folder / "temporary (a b)"
        self.temporary.mkdir(parents=True)
        (folder / "script.py").write_text(PRELUDE + code)
        settings = {"TMPDIR": self.temporary, **environment}
        self.process = subprocess.Popen(
            [sys.executable, folder / "script.py"],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def runs(self, name):
        with suppress(psutil.Error):
            return any(name in child.name() for child in self.descendants())

    def wait_until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def wait_while_running(self, condition):
        self.wait_until(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.process.communicate()

    def finish(self):
        out, err = self.process.communicate(timeout=600)
        assert self.process.returncode == 0, err
        return out, err

    def stop(self, signal):
        """Signal the script alone, and see that nothing of it is left."""
        family = self.descendants()
        assert family
        self.process.send_signal(signal)
        out, err = self.process.communicate(timeout=300)
        self.wait_until(lambda: not any(map(is_at_work, family)))
        assert not list(self.temporary.iterdir())
        return out, err


def is_at_work(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def script(tmp_path):
    started = []

    def start(code, **environment):
        started.append(Script(tmp_path / f"script{len(started)}", code, environment))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()


@pytest.fixture
def limit_cores():
    yield cores.limit
    cores.limit(None)
