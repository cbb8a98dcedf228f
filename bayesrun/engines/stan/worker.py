"""The inside of a Stan worker, which drives CmdStanPy.

CmdStanPy cannot be interrupted, and leaves chains and files behind when it is killed. In a worker,
they all go when the worker does.
"""

import contextlib
import functools
import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.engines.serve import tick

for _optional in "xarray", "polars":  # slow to import, and CmdStanPy does without them
    sys.modules[_optional] = None  # type: ignore[assignment]

import cmdstanpy  # noqa: E402

cmdstanpy.disable_logging()

_STATS = {
    "lp__": "lp",
    "divergent__": "diverging",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "energy__": "energy",
    "stepsize__": "step_size",
    "accept_stat__": "acceptance_rate",
}
_STAT_TYPES = {"diverging": bool, "tree_depth": int, "n_steps": int}


class ChainError(Exception):
    """Carries what the failed chain printed."""


class _Console(io.TextIOBase):
    """Turns the chains' "Iteration: 200 / 2000" lines into ticks."""

    def __init__(self) -> None:
        import threading

        self._reached: dict[str, int] = {}
        self._lock = threading.Lock()

    def write(self, text: str) -> int:
        if found := re.match(r"(Chain \[\d+\] )?Iteration: *(\d+)", text):
            with self._lock:
                tick(int(found[2]) - self._reached.get(found[1], 0))
                self._reached[found[1]] = int(found[2])
        return len(text)


@functools.lru_cache(maxsize=32)
def _model(executable: Path) -> Any:
    return cmdstanpy.CmdStanModel(exe_file=executable)


def sample(
    executable: Path,
    data: str,
    inits: Sequence[Mapping[str, Any]],
    outputs: Sequence[str] | None,
    arguments: dict[str, Any],
) -> dict[str, Any]:
    # Relative paths, because CmdStan splits a path at its commas.
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        Path("data.json").write_text(data)
        if "inv_metric" in arguments:
            arguments["inv_metric"] = [{"inv_metric": m} for m in arguments["inv_metric"]]
        try:
            with contextlib.redirect_stdout(_Console()):
                fit = _model(executable).sample(
                    "data.json",
                    chains=len(inits),
                    inits=[dict(values) for values in inits],
                    output_dir=".",
                    sig_figs=17,
                    show_console=True,
                    force_one_process_per_chain=True,
                    **arguments,
                )
        except RuntimeError as error:
            raise ChainError(_output_of_failed_chain() or str(error)) from None
        return _read(fit, outputs)


def _output_of_failed_chain() -> str:
    outputs = (path.read_text(errors="replace") for path in sorted(Path().glob("*stdout*")))
    return next((output[-50_000:] for output in outputs if "(Total)" not in output), "")


def _read(fit: Any, outputs: Sequence[str] | None) -> dict[str, Any]:
    table = fit.draws().swapaxes(0, 1)
    values = {name: v.extract_reshape(table) for name, v in fit.metadata.stan_vars.items()}
    columns = {_STATS[name]: i for i, name in enumerate(fit.column_names) if name in _STATS}
    learnt = {"step_size": fit.step_size, "inv_metric": fit.inv_metric}
    return {
        "values": {
            name: values[name]
            for name in (values if outputs is None else outputs)
            if name in values
        },
        "stats": {
            name: table[..., i].astype(_STAT_TYPES.get(name, float)) for name, i in columns.items()
        },
        "last": [{name: v[chain, -1] for name, v in values.items()} for chain in range(len(table))],
        "tuning": {
            key: v.tolist() if v is not None and v.size else None for key, v in learnt.items()
        },
        "times": [],
    }


def log_density(executable: Path, data: str, points: Sequence[str]) -> Array:
    """CmdStan takes one constrained point to a call. CmdStanPy would add pandas to each."""
    command = "log_prob jacobian=0 constrained_params=point.json data file=data.json "
    command += "output file=output.csv sig_figs=17"
    densities = []
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        Path("data.json").write_text(data)
        for point in points:
            Path("point.json").write_text(point)
            run = subprocess.run([executable, *command.split()], capture_output=True, text=True)
            if run.returncode:
                raise ChainError(run.stderr)
            densities.append(float(Path("output.csv").read_text().splitlines()[-1].split(",")[0]))
    return np.array(densities)
