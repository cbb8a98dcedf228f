"""Arrays as the JSON that CmdStan reads."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesrun.arrays import Array


def data_file(data: Mapping[str, Array]) -> str:
    """Data or starting values, one variable to a line. Integers and booleans become integers."""
    lines = (f"  {json.dumps(name)}: {json.dumps(_plain(data[name]))}" for name in data)
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _plain(value: Array) -> Any:
    array = np.asarray(value)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return (array.astype(int) if array.dtype == bool else array).tolist()
