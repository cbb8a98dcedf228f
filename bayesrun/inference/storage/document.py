"""A fit's model, data, settings and record as JSON values and arrays, and back.

The keys are spelt out here, so that renaming a field of a class cannot change the format.
"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.bound import bind
from bayesrun.compiler.problem import Problem
from bayesrun.compiler.targets import ENGINES
from bayesrun.engines.job import Chains
from bayesrun.engines.stan.interface import Interface
from bayesrun.inference.mcmc.handwritten import Posed, StanProblem
from bayesrun.inference.mcmc.settings import Settings
from bayesrun.inference.mcmc.stan_text import StanText
from bayesrun.inputs.dataset import Axis, Dataset, Label
from bayesrun.language.spec import storage
from bayesrun.results.diagnostics import Diagnosis
from bayesrun.results.record import Checkpoint, Record

type Json = dict[str, Any]


def subject_json(subject: Posed) -> Json:
    if isinstance(subject, StanProblem):
        data = {"values": dict(subject.data), "notes": subject.notes}
        return {"stan": _stan_json(subject.text), "data": data}
    # What a data block drew is kept, as another NumPy may draw other numbers from the same seed.
    made = dict(subject.bound.data) if subject.spec.data_block else None
    return {
        "spec": storage.to_json(subject.spec),
        "data": dataset_json(subject.dataset),
        "data_block": {"seed": subject.seed, "values": made},
    }


def read_subject(document: Json) -> Posed:
    data = document["data"]
    if "stan" in document:
        return StanProblem(_read_stan(document["stan"]), data["values"], tuple(data["notes"]))
    spec, dataset = storage.from_json(document["spec"]), _read_dataset(data)
    seed, made = document["data_block"]["seed"], document["data_block"]["values"]
    if made is None:
        return Problem.of(spec, dataset, seed)
    return Problem(spec, dataset, bind(replace(spec, data_block=()), made), seed)


def _stan_json(text: StanText) -> Json:
    return {
        "source": text.source,
        "file": text.file,
        "inputs": dict(text.interface.inputs),
        "parameters": text.interface.parameters,
        "outputs": text.interface.outputs,
    }


def _read_stan(stored: Json) -> StanText:
    text = StanText(stored["source"], stored["file"])
    inputs = {name: (whole, rank) for name, (whole, rank) in stored["inputs"].items()}
    # Filling the cached property lets the fit open where Stan is not installed.
    vars(text)["interface"] = Interface(
        inputs, tuple(stored["parameters"]), tuple(stored["outputs"])
    )
    return text


def dataset_json(dataset: Dataset) -> Json:
    lists: dict[tuple[Label, ...], int] = {}

    def number(labels: tuple[Label, ...] | None) -> int | None:
        return None if labels is None else lists.setdefault(labels, len(lists))

    return {
        "values": dict(dataset.values),
        "levels": {name: number(labels) for name, labels in sorted(dataset.levels.items())},
        "axes": {
            name: [[axis.name, number(axis.labels)] for axis in axes]
            for name, axes in sorted(dataset.axes.items())
        },
        "labels": list(lists),
        "inferred": dataset.inferred,
        "unused": dataset.unused,
        "notes": dataset.notes,
    }


def _read_dataset(data: Json) -> Dataset:
    lists = [tuple(labels) for labels in data["labels"]]
    return Dataset(
        values=data["values"],
        levels={name: lists[number] for name, number in data["levels"].items()},
        axes={
            name: tuple(Axis(axis, None if n is None else lists[n]) for axis, n in axes)
            for name, axes in data["axes"].items()
        },
        inferred=tuple(data["inferred"]),
        unused=tuple(data["unused"]),
        notes=tuple(data["notes"]),
    )


def settings_json(settings: Settings) -> Json:
    inits = None if settings.inits is None else list(map(_numbers, settings.inits_per_chain()))
    return {
        "backend": settings.backend,
        "chains": settings.chains,
        "draws": settings.draws,
        "warmup": settings.warmup,
        "thin": settings.thin,
        "inits": inits,
        "seed": settings.seed,
        "monitor": settings.monitor,
        "optimize": bool(settings.optimize),
        "options": _plain(settings.options),
    }


def _numbers(inits: Mapping[str, Any]) -> dict[str, Any]:
    return {str(name): _floats(given) for name, given in inits.items()}


def _floats(given: Any) -> Array | str:
    try:
        return np.ma.filled(np.ma.asarray(given, float), np.nan)
    except (TypeError, ValueError):  # no fit will be made, and planning it says why
        return repr(given)


def _plain(options: Mapping[str, Any]) -> Json:
    return {str(key): _plain(v) if isinstance(v, Mapping) else v for key, v in options.items()}


def record_json(record: Record) -> Json:
    checkpoint = record.checkpoint
    kept = checkpoint.unfinished
    return {
        "backend": record.backend,
        "source": record.source,
        "rewrites": record.rewrites,
        "notes": record.notes,
        "timings": dict(record.timings),
        "warmup": record.warmup,
        "widening": record.widening,
        "finished": record.finished,
        "weak": record.weak,
        "diagnosis": asdict(record.diagnosis),
        "checkpoint": {
            "points": [{n: np.asarray(v) for n, v in point.items()} for point in checkpoint.points],
            "tuning": _plain(checkpoint.tuning),
            "options": _plain(checkpoint.options),
            "stream": checkpoint.stream,
            "thin": checkpoint.thin,
            "unfinished": kept and {"values": dict(kept.values), "stats": dict(kept.stats)},
        },
    }


def read_record(stored: Json) -> Record:
    checkpoint = stored["checkpoint"]
    kept = checkpoint.get("unfinished")
    return Record(
        backend=ENGINES[ENGINES.index(stored["backend"])].value,
        source=stored["source"],
        rewrites=tuple(stored["rewrites"]),
        notes=tuple(stored["notes"]),
        timings=stored["timings"],
        warmup=int(stored["warmup"]),
        widening=int(stored["widening"]),
        weak=tuple(map(str, stored.get("weak", ()))),
        finished=bool(stored.get("finished", True)),
        diagnosis=Diagnosis.from_json(stored["diagnosis"]),
        checkpoint=Checkpoint(
            checkpoint["points"],
            checkpoint["tuning"],
            checkpoint["options"],
            int(checkpoint.get("stream", 0)),
            int(checkpoint.get("thin", 1)),
            kept and Chains(kept["values"], kept["stats"]),
        ),
    )
