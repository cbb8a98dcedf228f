"""Arrays as the R dump text that the `jags` program reads."""

from collections.abc import Mapping

import numpy as np

from bayesrun.arrays import Array

# JAGS's reader has no word for infinity, but reads a number too large for a double as one.
_SPELLINGS = {"nan": "NA", "inf": "1e+999", "-inf": "-1e+999"}


def data_file(data: Mapping[str, Array]) -> str:
    """Data or starting values. NaN is missing, and empty arrays, which JAGS lacks, are left out."""
    arrays = {name: np.asarray(value, dtype=float) for name, value in data.items()}
    return "".join(f'"{name}" <- {_literal(a)}\n' for name, a in arrays.items() if a.size)


def _literal(array: Array) -> str:
    words = (repr(number).removesuffix(".0") for number in array.ravel(order="F").tolist())
    numbers = ", ".join(_SPELLINGS.get(word, word) for word in words)
    if array.ndim == 0:
        return numbers
    if array.ndim == 1:
        return f"c({numbers})"
    return f"structure(c({numbers}), .Dim = c({', '.join(map(str, array.shape))}))"
