"""JAGS's complaints, reworded to name the user's line and variables."""

import re

from bayesrun.engines.job import Program, StartError
from bayesrun.engines.workers import WorkerError
from bayesrun.errors import BayesrunError, EngineError, ModelError, Place

_NOISE = re.compile(
    r"(RUNTIME|LOGIC) ERROR:|Compilation error on line \d+\.|Error parsing model file:"
    r"|Please send a bug report.*"
)
_BAD_START = re.compile(
    "inconsistent with|Invalid parent values|Error in node|Cannot set value|overwrite value"
    "|mismatch|setParameters",
    re.IGNORECASE,
)
_CURES = {
    "inconsistent with": "A value is impossible under its distribution. Check the data, or give "
    "starting values (inits) under which the data are possible.",
    "Invalid parent values": "A parameter is outside its range, such as a precision that is not "
    "positive or a probability above 1.",
    "Slicer stuck": "The density is infinite at the edge of its range. Use a prior that is finite "
    "there, or truncate it.",
    "directed cycle": "A variable depends on itself.",
}
_TOO_LARGE = "The model may be too large, or too deeply nested, for JAGS. Try backend='stan'."


def explain(error: WorkerError, program: Program, *, starting: bool) -> BayesrunError:
    if error.kind == "ModelError":
        return ModelError(error.text)
    if error.kind == "crash":
        return EngineError(f"JAGS crashed ({error.text}).\n{_TOO_LARGE}")
    if error.kind == "MemoryError" or "bad_alloc" in error.text:
        return EngineError(f"JAGS ran out of memory.\n{_TOO_LARGE}")
    lines = [line.strip() for line in _NOISE.sub("", error.text).splitlines() if line.strip()]
    said = program.reword(": ".join(line.rstrip(":.") for line in lines[:6]))
    problem = f"JAGS {'could not start' if starting else 'stopped'}: {said}."
    cure = next((cure for clue, cure in _CURES.items() if clue in error.text), "")
    place = _place(error.text, program)
    message = place.explain(problem, cure) if place else f"{problem}\n{cure}".strip()
    return (StartError if starting and _BAD_START.search(error.text) else EngineError)(message)


def _place(text: str, program: Program) -> Place | None:
    """The line that JAGS names or, if it names only a node, the first line that defines it."""
    if line := re.search(r"on line (\d+)", text):
        return program.place(int(line[1]))
    if node := re.search(r"(?:in node|for variable|of) ([A-Za-z][\w.]*)", text):
        definition = re.compile(rf"(?<![\w.]){re.escape(node[1])}\s*(\[[^~<]*\])?\s*\)?\s*(~|<-)")
        for number, source_line in enumerate(program.source.splitlines(), start=1):
            if definition.search(source_line.partition("#")[0]):
                return program.place(number)
    return None
