"""Which engine `backend="auto"` picks, from the model and the data alone."""

from bayesrun.engines import jags
from bayesrun.fitting.settings import Settings
from bayesrun.fitting.translation import Translation
from bayesrun.problem.problem import Problem


def choose(problem: Problem, settings: Settings) -> tuple[Translation, str]:
    """The plan for the chosen engine, and the reason."""
    if not jags.available():
        return Translation(problem, "stan", settings), "JAGS is not installed"
    return Translation(problem, "jags", settings), "JAGS needs no compiling"
