"""What decides a fit's draws, as a digest: if it is unchanged, a stored fit can stand in."""

import hashlib
import json
import re
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from bayesrun import __version__
from bayesrun.compiler.targets import Target
from bayesrun.engines import stan, toolchain
from bayesrun.engines.jags import sampler as jags
from bayesrun.inference.mcmc.handwritten import Posed, StanProblem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.mcmc.stan_text import StanText
from bayesrun.inference.storage.document import dataset_json, settings_json
from bayesrun.inputs.dataset import Dataset
from bayesrun.language.spec.statements import Spec
from bayesrun.language.spec.storage import to_json

_installed = cache(metadata.version)


def versions(backend: str) -> dict[str, str]:
    """The versions of bayesrun, NumPy and the engine: of both engines, for "auto"."""
    found = {"bayesrun": __version__, "numpy": np.__version__}
    if backend != Target.STAN and jags.available():
        found["pyjags"] = _installed("pyjags")
    if backend != Target.JAGS and stan.available() and (cmdstan := toolchain.find()):
        found["cmdstan"] = ".".join(map(str, toolchain.version(cmdstan)))
    return found


def fingerprint(subject: Posed, settings: Settings) -> str:
    """A digest of the model, the data, the settings and the software's versions."""
    if isinstance(subject, StanProblem):
        posed = model_identity(subject.text), dict(subject.data)
    else:
        posed = model_identity(subject.spec), data_identity(subject.dataset)
    return digest(posed, subject.name, settings_json(settings), versions(settings.backend))


def model_identity(model: Spec | StanText) -> Any:
    """The model without its places, so that a new comment or blank line changes nothing."""
    if isinstance(model, StanText):
        return model.source
    plain = to_json(model)
    plain.pop("source", None)
    for entry in (*plain["statements"], *plain["data_block"], *plain["declarations"]):
        del entry["place"]
    if plain["form"]:
        plain["form"].pop("source", None)
        plain["form"]["inputs"] = [entry[:-1] for entry in plain["form"]["inputs"]]
    return plain | {"name": None}


def data_identity(dataset: Dataset) -> dict[str, Any]:
    """The numbers and labels that the model reads, without remarks on the rest."""
    plain = dataset_json(dataset)
    return {key: plain[key] for key in ("values", "levels", "axes", "labels")}


def digest(*parts: Any) -> str:
    """A short hash of JSON values and arrays, whatever the order of their keys."""
    text = json.dumps(parts, sort_keys=True, default=_stand_in)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _stand_in(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        numbers = hashlib.sha256(np.ascontiguousarray(value, "<f8").ravel().data)
        return [value.shape, numbers.hexdigest()]
    return value.item() if isinstance(value, np.generic) else repr(value)


def file_name(title: str, key: str) -> str:
    """A stored fit's file name: the plain words of `title`, and then the digest `key`."""
    words = "-".join(re.findall(r"[A-Za-z0-9]+", title))[:60]
    return f"{words or 'fit'}-{key}.parquet"
