"""Put bayesrun and its development tools in .venv. Needs only Python 3.11 and pip."""

import asyncio
import importlib
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / ".tools"
VENV = ROOT / ".venv"
LOCK = ROOT / "requirements-dev.txt"
VENV_PYTHON = VENV / "bin" / "python"
QUIET = ("--quiet", "--disable-pip-version-check")
# The versions for which pyjags has wheels on all of its platforms.
SUITABLE = "import sys, ensurepip; sys.exit(sys.version_info[:2] not in [(3, 12), (3, 13)])"


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def suits(python: str | Path) -> bool:
    """Run it to find out: a pyenv shim is on PATH even when its version cannot run."""
    found = shutil.which(python)
    return (
        bool(found) and not subprocess.run([found, "-c", SUITABLE], capture_output=True).returncode
    )


def fetch_python() -> Path:
    print("Fetching Python 3.13 from conda-forge into .tools, as bayesrun needs 3.12 or later.")
    shutil.rmtree(TOOLS, ignore_errors=True)
    installer = TOOLS / "installer"
    pip = [sys.executable, "-m", "pip", "install", *QUIET]
    run(*pip, "--target", installer, "--constraint", LOCK, "py-rattler")
    sys.path.insert(0, str(installer))
    rattler = importlib.import_module("rattler")

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            ["python 3.13.*"],
            gateway=rattler.Gateway(cache_dir=installer / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, TOOLS / "python", installer / "packages", show_progress=False
        )

    asyncio.run(install())
    shutil.rmtree(installer)
    return TOOLS / "python" / "bin" / "python"


def main() -> None:
    if not (suits(VENV_PYTHON) and (VENV / "bin" / "pip").exists()):
        candidates = filter(suits, [sys.executable, "python3.13", "python3.12"])
        run(next(candidates, None) or fetch_python(), "-m", "venv", "--clear", VENV)
    print("Installing bayesrun and its development tools into .venv.")
    pip = [VENV_PYTHON, "-m", "pip", "install", *QUIET, "--no-deps"]
    run(*pip, "--no-compile", "--requirement", LOCK)
    run(*pip, "--editable", ".")
    # On all cores, and even where PYTHONDONTWRITEBYTECODE would have every start compile afresh.
    compile_all = [VENV_PYTHON, "-m", "compileall", "-qq", "-j0", "-x", r"site-packages/.*/tests/"]
    subprocess.run([*compile_all, VENV / "lib", ROOT / "bayesrun"])
    (VENV / "installed").touch()


if __name__ == "__main__":
    main()
