"""How many cores a fit may use."""

import os

_limit: int | None = None


def count() -> int:
    """The cores that this process may run on, or fewer if `limit` said so."""
    if hasattr(os, "sched_getaffinity"):
        found = len(os.sched_getaffinity(0))
    else:
        found = os.cpu_count() or 1
    return min(found, _limit or found)


def limit(cores: int | None) -> None:
    """Use at most this many cores in this process from now on; None lifts the limit."""
    global _limit
    _limit = cores
