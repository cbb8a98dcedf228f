"""Workers as a user's own script meets them."""

import signal
import sys

import pytest

COIN = """
def coin(seed=1, warmup=100, **settings):
    source = "model { p ~ dbeta(1, 1)  k ~ dbin(p, 24) }"
    job = Job(Program(source, {"k": 7}, ("p",)), [{}] * 4, seed, warmup, **settings)
    sampler = JagsSampler(job)
    draws = sampler.draw(10).values["p"]
    sampler.close()
    return draws.sum()
"""
ENDLESS = COIN + "coin(); print(flush=True); coin(warmup=2 * 10**9)"


def test_script_runs_once_prints_nothing_else_and_leaves_nothing(script):
    user = script(
        COIN
        + """
import sys
print("once")
coin(progress=True)
import contextlib
noisy = Program("model { m ~ dnorm(0, 1)  y ~ dpois(exp(m)) }", {"y": 1.5}, ())
with contextlib.suppress(Exception):  # JAGS's C library prints a warning about 1.5
    JagsSampler(Job(noisy, [{}], 1, 10)).draw(1)
assert not {"pyjags", "cmdstanpy", "pandas", "tqdm"} & set(sys.modules)
"""
    )
    assert user.finish() == ("once\n", "")
    assert not list(user.temporary.iterdir())


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_workers_die_with_the_parent(script, sent):
    user = script(ENDLESS)
    user.process.stdout.readline()
    user.stop(sent)


def test_ctrl_c_stops_the_chains_and_the_next_fit_works(script):
    user = script(
        COIN
        + """
import psutil
before = coin()
busy = [child for child in psutil.Process().children() if "jags.worker" in str(child.cmdline())]
try:
    coin(warmup=2 * 10**9, progress=True)
except KeyboardInterrupt:
    print(bool(busy), any(child.is_running() for child in busy), coin() == before)
"""
    )
    assert "JAGS:" in user.process.stderr.read(10)
    assert user.stop(signal.SIGINT)[0] == "True False True\n"


def test_a_forked_child_has_its_own_workers(script):
    user = script(
        COIN
        + """
import multiprocessing
expected = [coin(seed) for seed in range(4)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(coin, range(4)) == expected == [coin(seed) for seed in range(4)])
"""
    )
    assert user.finish()[0] == "True\n"
    user.wait_until(lambda: not list(user.temporary.iterdir()))


def test_many_fits_hold_no_more_processes_or_files(script):
    user = script(
        COIN
        + """
import psutil
for _ in range(2):
    for seed in range(20):
        coin(seed)
    print(len(psutil.Process().children()), psutil.Process().num_fds())
"""
    )
    early, late = user.finish()[0].splitlines()
    assert early == late


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory")
def test_running_out_of_memory_is_an_error(script):
    user = script(
        COIN
        + """
import psutil, resource
from bayesrun.errors import EngineError
before = coin()
for child in psutil.Process().children():
    child.rlimit(resource.RLIMIT_AS, (child.memory_info().vms + 10**8,) * 2)
huge = Program("model { for (i in 1:1e9) { x[i] ~ dnorm(0, 1) } }", {}, ())
try:
    JagsSampler(Job(huge, [{}], 1, 1)).draw(1)
except EngineError as error:
    print(coin() == before, error)
"""
    )
    assert user.finish()[0].startswith("True JAGS ran out of memory")
