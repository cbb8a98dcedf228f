"""A script that outlives its parent just long enough to clean up after it.

Each line of input lists the process groups and folders that the parent owns. Input ends when the
parent does, however it dies.
"""

import sys


def clean_up(line: bytes) -> None:
    import contextlib
    import json
    import os
    import shutil
    import signal
    import time

    owned = json.loads(line)
    for group in (item for item in owned if isinstance(item, int)):
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for folder in (item for item in owned if isinstance(item, str)):
        for _ in range(20):  # a process that is being killed may still add a file
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):  # noqa: PTH110
                break
            time.sleep(0.05)


def main() -> None:
    latest = b"[]"
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            latest = line
    if latest.strip() != b"[]":
        clean_up(latest)


if __name__ == "__main__":
    main()
