"""Stan's complaints, cut down to the reason and the user's line."""

import re
from collections import Counter

from bayesrun.engines.job import Program, StartError
from bayesrun.errors import BayesrunError, DataError, EngineError, ModelError

_WHERE = re.compile(r"\s*\(in '[^']*', line (\d+), column[^)]*\)")
_STARTING = re.compile("[Ii]nitialization|initial value")


def rejected(printed: str, program: Program) -> BayesrunError:
    """From the output of stanc: a heading, an excerpt between two rules, then the reason."""
    heading = re.search(r"(?:Syntax|Semantic) error in '[^']*', line (\d+).*", printed)
    if not heading:
        return EngineError(f"Stan's compiler failed:\n{printed.strip()[-1000:]}")
    reason = re.split(r"^\s*-{20,}\s*$", printed[heading.end() :], flags=re.MULTILINE)[-1]
    first, _, rest = program.reword(reason.strip()).partition("\n")
    place = program.place(int(heading[1]))
    if program.generated:
        return EngineError(
            place.explain(f"Stan rejected bayesrun's translation: {first}", rest[:600])
        )
    return ModelError(place.explain(first, rest[:600]))


def failed(printed: str, program: Program) -> BayesrunError:
    """From the output of a chain, which may repeat its reason a hundred times."""
    if _STARTING.search(printed) and "processing stage=data initialization" not in printed:
        return StartError(_explain("Stan could not start", printed, program))
    if "Exception" in printed and "Gradient evaluation" not in printed:
        kind = EngineError if program.generated else DataError
        return kind(_explain("Stan rejected the data", printed, program))
    return EngineError(_explain("Stan stopped", printed.rpartition("Iteration:")[2], program))


def _explain(what: str, printed: str, program: Program) -> str:
    lines = [line.strip() for line in printed.splitlines() if line.strip()]
    clues = ("Exception", "evaluates to", "not finite")
    reasons = [line for clue in clues for line in lines if clue in line] or lines[-2:]
    reason = Counter(reasons).most_common(1)[0][0] if reasons else "it gave no reason"
    where = _WHERE.search(reason)
    said = re.sub(r"Exception: |\w+_namespace::\w+: ", "", _WHERE.sub("", reason))
    problem = f"{what}: {program.reword(said)[:500]}"
    return program.place(int(where[1])).explain(problem) if where else problem
