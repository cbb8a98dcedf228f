"""Array types and element names that every layer shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def element_name(name: str, shape: Sequence[int], cell: int) -> str:
    """`theta[2,1]`, counted from 1, for a cell of an array laid out flat in row-major order."""
    if not shape:
        return name
    return f"{name}[{','.join(str(i + 1) for i in np.unravel_index(cell, shape))}]"
