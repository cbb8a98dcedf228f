"""The example models and data, which a wheel holds inside the package and a checkout beside it."""

from pathlib import Path

from bayesrun.errors import DataError, did_you_mean

_PACKAGE = Path(__file__).parents[1]


def example(name: str) -> Path:
    """The path of a model or a data file that comes with bayesrun.

    Args:
        name: The file's name.

    Example:
        br.Model.from_file(example("touch.jags")).fit(example("touch.csv"))
    """
    root = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent
    files = {
        path.name: path
        for folder in ("models", "data")
        for path in sorted((root / folder).glob("*.*"))
        if path.suffix != ".md"
    }
    if name not in files:
        cure = did_you_mean(str(name), files) or f"The examples are {', '.join(files)}."
        raise DataError(f"There is no example called {name}.\n{cure}")
    return files[name]
