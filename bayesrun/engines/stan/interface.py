"""What a Stan program takes and gives, as Stan's own compiler reports it."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bayesrun.engines import tether, toolchain
from bayesrun.engines.job import Program
from bayesrun.engines.stan import messages


@dataclass(frozen=True)
class Interface:
    """`inputs` says of each data variable whether it is an integer, and how many axes it has."""

    inputs: Mapping[str, tuple[bool, int]]
    parameters: tuple[str, ...]
    outputs: tuple[str, ...]


def read_interface(program: Program) -> Interface:
    stanc = (toolchain.find() or toolchain.install()) / "bin" / "stanc"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.stan").write_text(program.source, encoding="utf-8")
        status, printed = tether.run((stanc, "--info", "model.stan"), cwd=Path(folder))
    if status:
        raise messages.rejected(printed, program)
    info = json.JSONDecoder().raw_decode(printed, printed.index("{\n"))[
        0
    ]  # warnings share the stream
    inputs = {name: (v["type"] == "int", v["dimensions"]) for name, v in info["inputs"].items()}
    outputs = (*info["parameters"], *info["transformed parameters"], *info["generated quantities"])
    return Interface(inputs, tuple(info["parameters"]), outputs)
