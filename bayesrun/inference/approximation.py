"""Independent draws from a grid or a normal approximation, which behave like a fit's."""

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.completion import Completion, Stream
from bayesrun.fit import Posterior
from bayesrun.inference.direct import DirectModel


class ApproximateDraws(Posterior):
    """Draws at independent `points` of a grid or a normal approximation, as one chain.

    They summarise, predict, score and plot as a fit's do.
    """

    def __init__(self, space: DirectModel, points: Array, seed: int) -> None:
        self.subject, self.seed = space.problem, seed
        problem, draws = space.problem, len(points)
        with np.errstate(all="ignore"):
            free = space.with_hidden(points, np.random.default_rng([seed, Stream.CENSORED]))
        values = Completion(space.bound, free.__getitem__, draws, (seed, Stream.COMPLETING))

        def fetch(name: str) -> Array:
            return values(name).reshape(1, draws, *problem.layouts[name].shape)

        super().__init__(problem.layouts, self._to_show(), fetch, 1, draws, space.bound.variables)

    def _to_show(self) -> list[str]:
        return self.problem.default_shown

    def _parameters(self) -> list[str]:
        """The free variables, with the user's own in place of any helpers."""
        bound, internal = self.problem.bound, self.problem.internal
        helpers = set(bound.names_with(Role.FREE, Role.DERIVED)) & set(internal)
        built = {b.name for b in bound.blocks if any(name in helpers for name, _ in b.reads)}
        return [
            n for n in self.problem.default_shown if n in {*built, *bound.names_with(Role.FREE)}
        ]
