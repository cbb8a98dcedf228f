"""The inside of the worker that downloads packages from conda-forge."""

import asyncio
from pathlib import Path
from typing import Any

import rattler

from bayesrun.engines.serve import tick

_records: list[Any] = []


def solve(packages: list[str], scratch: Path) -> int:
    """Choose the packages, and give their size in bytes."""
    gateway = rattler.Gateway(cache_dir=scratch / "index")
    machine = rattler.VirtualPackage.detect()
    _records[:] = asyncio.run(
        rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=machine)
    )
    return sum(record.size or 0 for record in _records)


class _Reporter(rattler.InstallerReporter):
    def on_link_start(self, operation: int, package_name: str) -> int:
        tick(sum(record.size or 0 for record in _records if record.name.normalized == package_name))
        return operation


def install(staging: Path, final: Path) -> None:
    """Unpack into `staging`, with the paths inside the files written for `final`."""
    asyncio.run(
        rattler.install(
            _records,
            staging,
            cache_dir=staging.parent / "packages",
            alternative_target_prefix=final,
            execute_link_scripts=False,
            show_progress=False,
            reporter=_Reporter(),  # type: ignore[abstract]
        )
    )
