"""`bayesrun doctor` and `bayesrun setup`: which engines are there, and whether they work."""

import platform
from argparse import Namespace
from importlib import metadata

from bayesrun.compiler.targets import Engine
from bayesrun.engines import cores, folders, toolchain, workers
from bayesrun.engines.jags import sampler as jags
from bayesrun.engines.jags.sampler import MISSING, WORKER
from bayesrun.engines.stan import compiler
from bayesrun.errors import BayesrunError, EngineError
from bayesrun.model import Model

_COIN = "model { heads ~ dbin(p, 10)  p ~ dbeta(1, 1) }"
_HEADS, _EXACT_MEAN = 7, 8 / 12


def setup(args: Namespace) -> bool:
    compiler.prepared(toolchain.install(), progress=True)
    return doctor(args)


def doctor(args: Namespace) -> bool:
    """Downloads nothing. An engine that is installed but fails its trial is an error."""
    programs = len(list(folders.cache().glob("stan/*/model")))
    _show("bayesrun", metadata.version("bayesrun"))
    _show("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    _show("Cores", str(cores.within_quota()))
    _show("Cache", f"{folders.cache()} (compiled programs: {programs})")
    broken = []
    for name, describe in ("JAGS", _jags), ("Stan", _stan):
        try:
            _show(name, describe())
        except BayesrunError as error:
            _show(name, str(error))
            broken.append(name)
    if broken:
        raise EngineError(f"{' and '.join(broken)} cannot fit a model: see above.")
    return True


def _show(name: str, text: str) -> None:
    print(f"{name:<10}{text}".replace("\n", "\n" + " " * 10), flush=True)


def _jags() -> str:
    if not jags.available():
        return MISSING
    trial, worker = _trial("jags"), workers.borrow(WORKER)
    [version] = workers.call([worker], "version", [()])
    workers.give_back(worker)
    return f"{version}, from pyjags {metadata.version('pyjags')}\n{trial}"


def _stan() -> str:
    if (cmdstan := toolchain.find()) is None:
        return f"Not installed. `bayesrun setup` installs it into {toolchain.prefix()}"
    version = ".".join(map(str, toolchain.version(cmdstan)))
    owner = "installed by bayesrun" if toolchain.is_ours(cmdstan) else "your own"
    return f"CmdStan {version} ({owner}) in {cmdstan}\n{_trial('stan')}"


def _trial(engine: Engine) -> str:
    fit = Model.from_jags(_COIN).fit({"heads": _HEADS}, backend=engine, optimize=False, seed=1)
    mean = fit["p"].mean()
    if abs(mean - _EXACT_MEAN) > 0.03:
        raise EngineError(f"A trial fit gave a mean of {mean:.3f}, not {_EXACT_MEAN:.3f}.")
    return "A trial fit gave the right answer."
