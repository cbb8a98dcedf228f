"""What `bayesrun doctor` reports. It changes and downloads nothing."""

import platform
from importlib import metadata

from bayesrun.engines import cores, folders, jags, toolchain, workers
from bayesrun.engines.jags.sampler import MISSING, WORKER
from bayesrun.engines.stan import compiler
from bayesrun.errors import EngineError


def report() -> str:
    programs = len(list(folders.cache().glob("stan/*/model")))
    rows = {
        "bayesrun": metadata.version("bayesrun"),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Cores": str(cores.count()),
        "JAGS": _jags(),
        "Stan": _stan(),
        "Cache": f"{folders.cache()} (compiled programs: {programs})",
    }
    lines = (f"{name:<10}{text}".replace("\n", "\n" + " " * 10) for name, text in rows.items())
    return "\n".join(lines)


def _jags() -> str:
    if not jags.available():
        return MISSING
    try:
        worker = workers.borrow(WORKER)
        [version] = workers.call([worker], "version", [()])
    except EngineError as error:
        return f"pyjags is installed, but does not start: {error}"
    workers.give_back(worker)
    return f"{version}, from pyjags {metadata.version('pyjags')}"


def _stan() -> str:
    try:
        cmdstan = toolchain.find()
    except EngineError as error:
        return str(error)
    if cmdstan is None:
        return f"Not installed. `bayesrun setup` installs it into {toolchain.prefix()}"
    version = ".".join(map(str, toolchain.version(cmdstan)))
    owner = "installed by bayesrun" if toolchain.is_ours(cmdstan) else "your own"
    header = compiler.header_folder(cmdstan)
    ready = f"in {header}" if header.exists() else "not built yet; `bayesrun setup` builds it"
    return f"CmdStan {version} ({owner}) in {cmdstan}\nPrecompiled header {ready}"
