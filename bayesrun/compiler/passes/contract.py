"""What a pass is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.numeric.completion import Values
from bayesrun.compiler.targets import Target
from bayesrun.errors import ModelError, Place


@dataclass(frozen=True)
class Context:
    """`widening` counts the fits so far that a pass's `adequate` has turned down.

    `invented` are the names that earlier passes made up, which would mean nothing in a note.
    `weak` are the normal effects that earlier draws have shown the data to say little about.
    """

    target: Target
    optimize: bool = True
    widening: int = 0
    invented: frozenset[str] = frozenset()
    weak: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Rewrite:
    """A model with the same posterior and evidence as the one that the pass was given.

    Each free variable of the old model is in the new one under its name and shape: still free, or
    derived, or forward (drawn afterwards from its exact conditional). The exceptions come from
    `recover(values, draws, seed)`, which extends the new model's values to them. `adequate` looks
    at the result after sampling.
    """

    model: BoundModel
    note: str
    recover: Callable[[Values, int, tuple[int, ...]], Values] | None = None
    adequate: Callable[[Values], bool] | None = None


# A pass is given a pruned model, and returns None if it finds nothing to do.
type Pass = Callable[[BoundModel, Context], Rewrite | None]


def refusal(place: Place, reason: str) -> ModelError:
    """The error for a statement that no pass or printer can make Stan run."""
    cure = 'JAGS can run this model: use backend="jags".'
    return ModelError(place.explain(f"Stan cannot run this statement: {reason}.", cure))
