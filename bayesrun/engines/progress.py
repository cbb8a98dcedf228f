"""One progress bar on standard error, which appears only once the work has proved long."""

import sys
import time
from typing import Any, Self

PATIENCE = 1.5  # seconds before a bar appears


class Bar:
    def __init__(self, label: str, total: int, *, wanted: bool) -> None:
        self._label, self._total, self._wanted = label, total, wanted
        self._started = time.monotonic()
        self._done = 0
        self._bar: Any = None

    def advance(self, amount: int) -> None:
        self._done = min(self._total, self._done + amount)
        if self._bar is not None:
            self._bar.update(self._done - self._bar.n)
        elif self._wanted and time.monotonic() - self._started > PATIENCE:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                file=sys.stderr,
                leave=False,
                miniters=0,
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()


def announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
