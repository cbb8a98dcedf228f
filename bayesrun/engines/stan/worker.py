"""The inside of a Stan worker, which drives CmdStanPy.

CmdStanPy cannot be interrupted, and leaves chains and files behind when it is killed. In a worker,
they all go when the worker does.
"""

import contextlib
import functools
import io
import json
import math
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.engines.serve import tick
from bayesrun.engines.stan import pilot
from bayesrun.engines.stan.compat import cmdstanpy

_STATS = {
    "lp__": ("lp", float),
    "divergent__": ("diverging", bool),
    "treedepth__": ("tree_depth", int),
    "n_leapfrog__": ("n_steps", int),
    "energy__": ("energy", float),
    "stepsize__": ("step_size", float),
    "accept_stat__": ("acceptance_rate", float),
}
_N_STEPS = 4  # the column of n_leapfrog__
_FALLBACKS = 20  # draws that are kept, besides the last, for carrying on from


class ChainError(Exception):
    """Carries what the failed chain printed."""


class _Console(io.TextIOBase):
    """Reads progress and times from what the chains print."""

    def __init__(self) -> None:
        self.seconds = {"Warm-up": 0.0, "Sampling": 0.0}
        self._reached: dict[str, int] = {}
        self._lock = threading.Lock()

    def write(self, text: str) -> int:
        with self._lock:
            if found := re.match(r"(Chain \[\d+\] )?Iteration: *(\d+)", text):
                tick(int(found[2]) - self._reached.get(found[1], 0))
                self._reached[found[1]] = int(found[2])
            elif found := re.search(r" (\d+\.?\d*) seconds \((Warm-up|Sampling)\)$", text):
                self.seconds[found[2]] += float(found[1])
        return len(text)


@functools.lru_cache(maxsize=32)
def _model(executable: Path) -> Any:
    return cmdstanpy.CmdStanModel(exe_file=executable)


@contextlib.contextmanager
def _folder_with(data: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("data.json").write_text(data)
        yield


def sample(
    executable: Path,
    data: str,
    inits: list[dict[str, Array]],
    outputs: Sequence[str] | None,
    arguments: dict[str, Any],
) -> dict[str, Any]:
    with _folder_with(data), contextlib.redirect_stdout(_Console()) as console:
        try:
            fit = _run(executable, inits, arguments | {"output_dir": "."})
        except TimeoutError:
            run, adapted = _read_unfinished(outputs, arguments), None
        else:
            run, adapted = _read(fit, outputs), _listed(fit.inv_metric)
        steps = run["stats"]["step_size"][:, -1] if "step_size" in run["stats"] else None
        tuning = {"step_size": _listed(steps), "inv_metric": arguments.get("inv_metric") or adapted}
        return run | {"tuning": tuning, "seconds": console.seconds}


def advance_pilot(
    executable: Path, data: str, chain: pilot.Pilot, common: dict[str, Any], data_size: int
) -> pilot.Pilot | None:
    """The pilot after its next stage, or None if that failed."""

    def stage(starts: Sequence[pilot.Start], arguments: dict[str, Any]) -> list[pilot.Stage]:
        arguments |= common | {"iter_sampling": 2, "refresh": 10}
        arguments |= {"save_warmup": True, "save_diagnostics": True}
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(_Console()):
            fit = _run(executable, [*map(dict, starts)], arguments | {"output_dir": folder})
            tail = _read(fit, ())["tail"]
            return [
                _read_stage(Path(file), {name: values[at, -1] for name, values in tail.items()})
                for at, file in enumerate(fit.diagnostic_files)
            ]

    with _folder_with(data), contextlib.suppress(ChainError, np.linalg.LinAlgError):
        return pilot.advance(chain, stage, data_size)
    return None


def _read_stage(diagnostics: Path, last: pilot.Start) -> pilot.Stage:
    lines = diagnostics.read_text().splitlines()
    table = np.loadtxt([line for line in lines if not line.startswith("lp__")], delimiter=",")
    points, _, gradients = np.split(table[:, len(_STATS) :], 3, axis=1)
    return pilot.Stage(last, table[:, 0], table[:, _N_STEPS], points, gradients)


def _run(executable: Path, inits: list[dict[str, Array]], arguments: dict[str, Any]) -> Any:
    if metrics := arguments.get("inv_metric"):
        files = [f"metric{number}.json" for number in range(len(metrics))]
        for file, metric in zip(files, metrics, strict=True):
            Path(file).write_text(json.dumps({"inv_metric": metric}))
        arguments = arguments | {"inv_metric": files if len(files) > 1 else files[0]}
    try:
        return _model(executable).sample(
            "data.json",
            chains=len(inits),
            inits=inits,
            sig_figs=17,
            show_console=True,
            force_one_process_per_chain=True,
            **arguments,
        )
    except RuntimeError as error:
        raise ChainError(_output_of_failed_chain() or str(error)) from None


def _output_of_failed_chain() -> str:
    outputs = (path.read_text(errors="replace") for path in sorted(Path().glob("*stdout*")))
    return next((output[-50_000:] for output in outputs if "(Total)" not in output), "")


def _read(fit: Any, outputs: Sequence[str] | None) -> dict[str, Any]:
    return _split(fit.draws().swapaxes(0, 1), fit.column_names, fit.metadata.stan_vars, outputs)


def _read_unfinished(outputs: Sequence[str] | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """The rows that every chain had written when stopped: of warm-up, if there is no more."""
    import stanio

    files = sorted(Path().glob("*.csv"), key=lambda path: (len(path.name), path.name))
    # The last line of each is empty or half written.
    texts = [[row for row in f.read_text().split("\n")[:-1] if row[:1] != "#"] for f in files]
    rows = min(map(len, texts), default=0) - 1
    if rows < 1 or len(files) < arguments["parallel_chains"]:
        raise TimeoutError
    warmup = math.ceil(arguments["iter_warmup"] / arguments["thin"])
    first = warmup if rows > warmup else rows // 2
    table = np.stack([np.loadtxt(t[1 + first : 1 + rows], delimiter=",", ndmin=2) for t in texts])
    header = texts[0][0]
    variables = {n: v for n, v in stanio.parse_header(header).items() if not n.endswith("__")}
    return _split(table, header.split(","), variables, outputs) | {"warm": rows > warmup}


def _split(
    table: Array, names: Sequence[str], variables: Any, outputs: Sequence[str] | None
) -> dict[str, Any]:
    """A (chain, draw, column) table as variables, statistics and the last few draws."""
    values = {name: variable.extract_reshape(table) for name, variable in variables.items()}
    empty = np.empty((*table.shape[:2], 0))  # Stan writes nothing for a variable of size zero
    wanted = values if outputs is None else outputs
    columns = {_STATS[name]: i for i, name in enumerate(names) if name in _STATS}
    stats: dict[str, Array] = {
        name: table[..., i].astype(kind) for (name, kind), i in columns.items()
    }
    return {
        "values": {name: values.get(name, empty) for name in wanted},
        "stats": stats,
        "warm": True,
        "tail": {name: array[:, -1 - _FALLBACKS :] for name, array in values.items()},
    }


def _listed(array: Array | None) -> list[Any] | None:
    return array.tolist() if array is not None and array.size and np.isfinite(array).all() else None
