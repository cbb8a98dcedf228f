"""The posterior on a grid of parameter values, and its updating one observation at a time."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesrun.arrays import Array
from bayesrun.checks.predict.scenario import with_further_data
from bayesrun.compiler.analysis.checks import refuse_improper
from bayesrun.compiler.analysis.describe import number_text
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.completion import Stream
from bayesrun.compiler.numeric.evaluate import needed_states, row_log_density
from bayesrun.compiler.problem import Problem
from bayesrun.errors import DataError, ModelError, did_you_mean
from bayesrun.inference.approximation import ApproximateDraws
from bayesrun.inference.direct import DirectModel, log_product, with_parameters
from bayesrun.inference.grid.evidence import log_mass
from bayesrun.inference.grid.lattice import DEFAULT_POINTS, MAX_POINTS, Lattice, Ranges
from bayesrun.inference.prior.prior import draws_and_seed
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.statements import Spec
from bayesrun.options import check_share
from bayesrun.results import display
from bayesrun.results.summary import Columns

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotnine import ggplot

_NEGLIGIBLE = 1e-12  # posterior mass at the edge of a count's window


def grid(spec: Spec, data: Any, points: int | Mapping[str, Any]) -> Grid:
    """The work of `Model.grid`."""
    problem = Problem.pose(spec, data, need_outcomes=data is not None)
    tricks = problem.observations.forms
    if set(problem.bound.names_with(Role.OBSERVED)) <= set(tricks.constraints):
        random = problem.bound.names_with(Role.FORWARD)
        if problem.dataset.unused:  # more likely an outcome under another name than a wish
            problem.require_observations()
        problem = with_parameters(problem, set(random) - set(tricks.outcomes) or random)
    space = DirectModel(problem)
    if not space.size:
        raise ModelError("The model has no unknown for the data to inform, so there is no grid.")
    return Grid([space], points)


class Grid(display.Displayed):
    """A posterior at every combination of some parameter values, from `model.grid(data)`.

    Example:
        grid = model.grid({"w": 6, "n": 9}, points=50)
        print(grid.table, grid.summary(), grid.evidence)
    """

    def __init__(self, spaces: Sequence[DirectModel], points: Any) -> None:
        # One space for each batch of data. All but the last are part of the prior.
        self._spaces, self._points, self.space = tuple(spaces), points, spaces[-1]
        self._ranges = Ranges(self.space, self._log_density, points)
        self._evaluate()
        while sum(map(self._widen, self._ranges.windowed)):
            self._evaluate()

    def _log_parts(self, points: Array) -> tuple[Array, Array]:
        priors, likelihoods = zip(*(s.log_parts(points) for s in self._spaces), strict=True)
        return log_product(priors[0], *likelihoods[:-1]), likelihoods[-1]

    def _log_density(self, points: Array) -> Array:
        return log_product(*self._log_parts(points))

    def _evaluate(self) -> None:
        self._ranges.check_size()
        lattice = self.lattice = Lattice(self.space, self._ranges.axes)
        prior, likelihood = self._log_parts(lattice.points)
        self.log_prior = lattice.finite(prior, lambda points: self._log_parts(points)[0])
        self.log_likelihood = lattice.finite(likelihood, lambda points: self._log_parts(points)[1])
        self.posterior = lattice.shares(self.log_prior, self.log_likelihood)
        if np.isnan(self.posterior).any():
            raise DataError(
                "At every point of the grid, the prior is 0 or the data are impossible.\n"
                "Check the data, or choose more points or other ones."
            )

    def _widen(self, column: int) -> bool:
        edges = self.lattice.marginal(self.posterior, column)[[0, -1]] > _NEGLIGIBLE
        return self._ranges.widen(column, *edges)

    @cached_property
    def table(self) -> DataFrame:
        """A row per point: the parameters, then `prior`, `likelihood` and `posterior`.

        `posterior` sums to 1. The other two are as the model gives them.
        """
        updated = len(self._spaces) > 1
        prior = self.lattice.shares(self.log_prior) if updated else np.exp(self.log_prior)
        likelihood = np.exp(self.log_likelihood)
        return self.lattice.table(prior=prior, likelihood=likelihood, posterior=self.posterior)

    @cached_property
    def log_evidence(self) -> float:
        """The log probability of all the data so far. It does not depend on the grid's points."""
        first = self._spaces[0]
        refuse_improper(first.bound.blocks_with(Role.FREE))
        if not first.is_reshaped:
            return self._log_mass()
        prior = copy.copy(first)  # it must be made to add up to 1
        prior.observed, prior.hidden = [], []
        return self._log_mass() - Grid([prior], self._coarse_points)._log_mass()

    @property
    def _coarse_points(self) -> int:
        return DEFAULT_POINTS if self.space.size < 4 else 8

    def _log_mass(self) -> float:
        space, own = self.space, self
        if isinstance(self._points, Mapping) and space.discrete.any():  # they may leave counts out
            own = Grid(self._spaces, self._coarse_points)
        counts = [own.lattice.axes[column] for column in np.flatnonzero(space.discrete)]
        region = None if space.discrete.all() else own._ranges.region
        return log_mass(space, self._log_density, region, counts)

    @property
    def evidence(self) -> float:
        """The probability of all the data so far, under the model."""
        return float(np.exp(self.log_evidence))

    def update(self, data: Any) -> Grid:
        """The grid after further observations, with this posterior as its prior.

        Args:
            data: Only the new observations, in any form that `fit` takes.

        Example:
            grid.update({"w": [1, 0, 1]}).summary()
        """
        first, old = self._spaces[0].problem, self.space.problem
        problem = with_further_data(first, old, data)
        problem.require_observations()
        space = DirectModel(with_parameters(problem, old.bound.names_with(Role.FREE)))
        if space.names != self.space.names:
            raise DataError(
                f"With the new data the parameters are {listed(space.names)}, but the grid has "
                f"{listed(self.space.names)}.\nCall grid() with all the data together."
            )
        return Grid([*self._spaces, space], self._points)

    def steps(self, outcome: str) -> Steps:
        """The posterior after each of an outcome's observations in turn.

        Args:
            outcome: The observed variable.

        Example:
            grid.steps("w").plot()
        """
        return Steps(self, outcome)

    def sample(self, draws: int = 4000, *, seed: int | None = None) -> ApproximateDraws:
        """Points drawn by their posterior probability, which summarise and predict like a fit.

        Args:
            draws: How many.
            seed: For the draws.

        Example:
            grid.sample(seed=1).predict()
        """
        draws, seed = draws_and_seed(draws, seed)
        rng = np.random.default_rng([seed, Stream.GRID])
        return ApproximateDraws(
            self.space, rng.choice(self.lattice.points, draws, p=self.posterior), seed
        )

    def summary(self, prob: float = 0.95) -> DataFrame:
        """A row for each parameter: `mean, sd, lower, upper, median`.

        Args:
            prob: The mass between the points `lower` and `upper`, with equal tails.

        Example:
            grid.summary(prob=0.89)
        """
        import pandas as pd

        return pd.DataFrame(self._summarise(prob)).set_index("Parameter")

    def _summarise(self, prob: float) -> Columns:
        check_share("prob", prob)
        rows = []
        for column, axis in enumerate(self.lattice.axes):
            shares = self.lattice.marginal(self.posterior, column)
            mean, tails = shares @ axis, [(1 - prob) / 2, (1 + prob) / 2, 0.5]
            ends = np.quantile(axis, tails, weights=shares, method="inverted_cdf")
            rows.append([mean, np.sqrt(shares @ (axis - mean) ** 2), *ends])
        numbers = zip(("mean", "sd", "lower", "upper", "median"), np.transpose(rows), strict=True)
        return {"Parameter": np.array(self.space.names), **dict(numbers)}

    @property
    def notes(self) -> list[str]:
        """The continuous parameters for which the grid is too coarse."""
        tops = {
            name: self.lattice.marginal(self.posterior, column).max()
            for column, name in enumerate(self.space.names)
            if not self.space.discrete[column] and self.lattice.shape[column] > 1
        }
        return [
            f"One value of {name} holds {top:.0%} of the posterior. Use more points."
            for name, top in tops.items()
            if top > 0.6
        ]

    def plot(self) -> ggplot:
        """Prior, likelihood and posterior side by side, in a row for each parameter.

        Example:
            grid.plot().save("globe.png")
        """
        from bayesrun.plots.grid import plot_grid

        return plot_grid(self)

    def _display(self) -> display.Display:
        size = f"a grid of {len(self.posterior):,} points"
        heading = f"{self.space.problem.name} on {size}, with 95% intervals"
        return display.Display(heading, display.format_rows(self._summarise(0.95)), self.notes)


class Steps:
    """Bayesian updating, one observation at a time, from `grid.steps(outcome)`.

    Any other outcomes, and censored values, are seen before the first step.
    """

    def __init__(self, grid: Grid, outcome: str) -> None:
        space, self._lattice = grid.space, grid.lattice
        blocks = [block for block in space.observed if block.name and block.name == outcome]
        if not blocks:
            names = list(dict.fromkeys(block.name for block in space.observed if block.name))
            cure = did_you_mean(str(outcome), names) or f"Observed: {listed(names) or 'nothing'}."
            raise ModelError(f"{outcome} is not an observed variable.\n{cure}")
        count, points = sum(map(len, blocks)), grid.lattice.points
        if count * len(points) > MAX_POINTS:
            raise ModelError(
                f"{count:,} steps on {len(points):,} points would make {count * len(points):,} "
                f"rows, and the limit is {MAX_POINTS:,}.\nUse fewer points or observations."
            )
        others = [block for block in space.observed if block not in blocks]

        def columns(state: State) -> Array:
            rows = (row_log_density(block, state) for block in blocks)
            return np.column_stack([space.log_likelihood(others, state), *rows])

        with np.errstate(all="ignore"):
            logs = np.vstack(list(map(columns, needed_states(space.bound, space.values(points)))))
            cells = [row for block in blocks for row in block.flat_cells]
            order = np.argsort([row[0] for row in cells])
            self._likelihoods = logs[:, 1 + order].T
            so_far = np.cumsum(logs[:, [0, *(1 + order)]], axis=1).T
        self._beliefs = [grid.lattice.shares(log_product(grid.log_prior, row)) for row in so_far]
        variable = space.bound.variables[outcome]
        self._titles = [
            f"{variable.element(cells[row][0])} = {number_text(variable.value[cells[row]])}"
            for row in order
        ]

    @cached_property
    def table(self) -> DataFrame:
        """The grid's table for each `step`, from 1. A step's prior is the posterior before it."""
        import pandas as pd

        parts = [
            self._lattice.table(
                step=step,
                prior=self._beliefs[step - 1],
                likelihood=np.exp(likelihood),
                posterior=self._beliefs[step],
            )
            for step, likelihood in enumerate(self._likelihoods, 1)
        ]
        table = pd.concat(parts, ignore_index=True)
        return table[["step", *table.columns.drop("step")]]

    def plot(self, parameter: str | None = None, *, page: int = 1) -> ggplot:
        """A panel for each step, with its prior dashed and its posterior solid.

        Args:
            parameter: Which parameter, if the grid has several.
            page: Which page, if there are too many steps for one.

        Example:
            grid.steps("w").plot("p")
        """
        from bayesrun.plots.grid import plot_steps

        names = self._lattice.space.names
        if parameter not in names and (parameter or len(names) > 1):
            raise ModelError(f'Name one of {listed(names)} to plot, as in plot("{names[0]}").')
        column = names.index(parameter) if parameter else 0
        return plot_steps(self._lattice, column, self._beliefs, self._titles, page)
