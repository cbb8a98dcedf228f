"""A rough normal approximation to the latent variables' posterior, given the other unknowns.

Normal rows enter as they are. Any other row is replaced by a normal pseudo-observation of each
predictor in it, with the slope and the curvature that the row has near the mode. Where no
predictor can be seen, as behind a recursion, each cell gets a pseudo-observation of its own. The
result only chooses among equivalent programs, so it need not be accurate.
"""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import expand
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import NONE, SEVERAL, downstream
from bayesrun.compiler.analysis.terms import Term
from bayesrun.compiler.analysis.variables import Role, State, Variable
from bayesrun.compiler.numeric.evaluate import (
    chunks,
    derive_needed,
    row_log_density,
    total_log_density,
)
from bayesrun.compiler.numeric.mode import climb
from bayesrun.compiler.numeric.space import ParameterSpace
from bayesrun.compiler.passes.gaussian.cholesky import SparseGaussian
from bayesrun.compiler.passes.gaussian.structure import Structure, Sum
from bayesrun.compiler.passes.gaussian.system import Ordering, Pairs, System, Terms, joined
from bayesrun.compiler.passes.reach import copies
from bayesrun.compiler.passes.table import Table
from bayesrun.language.spec.expressions import (
    Expr,
    LogDensity,
    Ref,
    Span,
    children,
    map_children,
    names_in,
)
from bayesrun.language.spec.statements import Stochastic

_MOST_PREDICTORS = 24  # in one row
_MOST_JOINTLY = 30  # cells
_MOST_VALUES = 3_000_000  # that one batch of evaluations may compute
_NEWTON_STEPS = 6
_REACHES = (1.5, 1.5, 1, 1, 0.5, 0.5)  # a hyperparameter's steps, on the log or logit scale
_SETTLED = 1.0  # a gain in log density
_STRIDES = np.array([0, 1, 2]), np.append(0, 2.0 ** -np.arange(1, 20, 2))
_FEWEST_TUNED, _MOST_TUNED = 4, 24  # cells of other unknowns that are fitted one by one
_TRIAL_DRAWS, _HELD_WITHIN = 50, np.log(10)
_MOVES = np.array([0, 1, -1])
_JUMPS = np.array([0, 1, -1, 2, -2])  # of a discrete unknown


class _Differences:
    """Slopes and curvatures by central differences, with widths that adapt to the units."""

    def __init__(self, count: int) -> None:
        self.width = np.full(count, 0.01)

    def measure(self, here: Array, up: Array, down: Array) -> tuple[Array, Array]:
        width = self.width
        slope, curvature = (up - down) / (2 * width), np.abs(up + down - 2 * here) / width**2
        lost = ~np.isfinite(curvature)
        wanted = np.clip(0.02 / np.sqrt(curvature), width / 1000, width * 100)
        self.width = np.where(lost, width / 100, np.where(slope == 0, width, wanted))
        slope, curvature = np.where(lost, 0, [slope, curvature])
        return slope, _bounded(slope, curvature)


def _bounded(slope: Array, curvature: Array) -> Array:
    """More curvature where a row is so straight that its pseudo-observation would lie far off."""
    return np.maximum(curvature, np.minimum((slope / 3) ** 2, curvature.mean()))


class _Opaque(Exception):
    """A row reads a latent variable other than through a linear predictor."""


class _Predictors:
    """The rows of a table as functions of their predictors, such as `a[i] * (x[j] - b[i])`.

    A predictor is the smallest expression through which a law's argument reads latent cells.
    `parts` lists the largest linear parts of each, here `a[i]` and `x[j] - b[i]`, in which it is
    linearised as in the Gauss-Newton method. A variable called `#n` shifts the nth of either kind.
    """

    def __init__(self, structure: Structure, names: Collection[str], table: Table) -> None:
        self.structure, self.names = structure, names
        self.table, self._row = table.with_column("row", np.arange(len(table)) + 1)
        self._shifts: dict[str, Variable] = {}
        variables = ChainMap(self._shifts, table.scope.variables)  # type: ignore[arg-type]
        self._scope = replace(self.table.scope, variables=variables)
        self._predictors: dict[Expr, tuple[Ref, _Differences]] = {}
        self._bends: dict[Expr, tuple[Term, dict[Expr, Ref]]] = {}
        self.parts: list[list[Sum]] = []
        self._density = self._scope.term(self._marked(table.exprs[0], within_law=False))

    def derivatives(self, state: State) -> list[tuple[Array, Array]]:
        """The slope and the curvature of each row's log density, in each predictor."""
        return [
            own.measure(*self._density.evaluate(self._moved(state, shift, own.width)))
            for shift, own in self._predictors.values()
        ]

    def sensitivities(self, state: State) -> Iterator[Array]:
        """For each part of each predictor, the predictor's slope in it."""
        for predictor in self._predictors:
            if predictor not in self._bends:
                yield np.ones(len(self.table))
                continue
            term, shifts = self._bends[predictor]
            for part, shift in shifts.items():
                size = np.abs(self._scope.term(part).evaluate(state)).mean()
                width = np.full(len(self.table), 1e-6 * (size or 1))
                _, up, down = term.evaluate(self._moved(state, shift, width))
                yield np.nan_to_num((up - down) / (2 * width), posinf=0, neginf=0)

    def _moved(self, state: State, shift: Ref, width: Array) -> State:
        moved = State(state.variables)
        moved.update(state | dict.fromkeys(self._shifts, np.zeros((1, len(width)))))
        moved[shift.name] = _MOVES[:, None] * width
        return moved

    def _marked(self, expr: Expr, *, within_law: bool) -> Expr:
        """With a shift added to each predictor."""
        if not self._depends(expr):
            return expr
        if expr not in self._predictors:
            branches = sum(map(self._depends, children(expr)))
            if linear := self._linear(expr):
                self.parts.append([linear])
            elif within_law and branches > 1 and self._is_scalar(expr):
                shifts: dict[Expr, Ref] = {}
                self.parts.append([])
                self._bends[expr] = self._scope.term(self._bent(expr, shifts)), shifts
            else:
                inner = within_law or isinstance(expr, LogDensity)
                return self._inside(expr, partial(self._marked, within_law=inner))
            self._predictors[expr] = self._new_shift(), _Differences(len(self.table))
        return expr + self._predictors[expr][0]

    def _bent(self, expr: Expr, shifts: dict[Expr, Ref]) -> Expr:
        """With a shift added to each linear part."""
        if not self._depends(expr):
            return expr
        if expr not in shifts:
            if not (linear := self._linear(expr)):
                return self._inside(expr, partial(self._bent, shifts=shifts))
            self.parts[-1].append(linear)
            shifts[expr] = self._new_shift()
        return expr + shifts[expr]

    def _inside(self, expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
        if isinstance(expr, Ref) or len(self._shifts) > _MOST_PREDICTORS:
            raise _Opaque
        return map_children(expr, change)

    def _new_shift(self) -> Ref:
        name = f"#{len(self._shifts)}"
        self._shifts[name] = Variable(name, (len(self.table),))
        return Ref(name, (self._row,))

    def _depends(self, expr: Expr) -> bool:
        return not self.structure.roots_of(self.table, expr).isdisjoint(self.names)

    def _is_scalar(self, expr: Expr) -> bool:
        return not (isinstance(expr, LogDensity | Span) or self.table.scope.term(expr).shape)

    def _linear(self, expr: Expr) -> Sum | None:
        if not self._is_scalar(expr):
            return None
        monomials = expand(self.table, expr)
        uses = self.structure.uses(self.table, monomials)
        linear = uses.are_linear_in(self.names) and uses.names.isdisjoint(self.structure.hidden)
        usable = linear and all(np.isfinite(each.weights).all() for each in monomials)
        return Sum(self.table, monomials) if usable else None


class CellProbe:
    """Some blocks' log density as a function of each cell of a block.

    The cells can move `at_once` if no row reads two of them. A few cells that cannot are probed
    `jointly`, along the principal `axes` of the curvature. That finds what the rows say nothing of,
    such as the common level of a multinomial's log weights.
    """

    def __init__(self, bound: BoundModel, block: Block, readers: Sequence[Block]) -> None:
        self.bound, self.block = bound, block
        self.readers = downstream(bound, [block]).readers(readers)
        entangled = any((rows == SEVERAL).any() for rows in self.readers.values())
        self.at_once = block.cells.ndim == 1 and not entangled
        size = block.cells.size
        few = 1 < size <= _MOST_JOINTLY and size**2 * _cells(bound) <= _MOST_VALUES / 4
        self.jointly, self.axes = few and not self.at_once, np.eye(size if few else 0)
        self._differences = _Differences(size)

    @property
    def is_affordable(self) -> bool:
        return self.at_once or self.block.cells.size * _cells(self.bound) <= _MOST_VALUES

    def derivatives(self, state: State) -> list[tuple[Array, Array]]:
        width = self._differences.width
        moves = width[None] if self.at_once else np.diag(width)
        moves = np.vstack([0 * width, moves, -moves])
        heights = np.vstack(
            [self._heights(state, moves[p]) for p in chunks(self.bound, len(moves))]
        )
        here, (up, down) = heights[0], heights[1:].reshape(2, -1)
        own = self._differences.measure(here, up, down)
        return [self._along_axes(state, width, here, up, down) if self.jointly else own]

    def _along_axes(
        self, state: State, width: Array, here: Array, up: Array, down: Array
    ) -> tuple[Array, Array]:
        first, second = np.triu_indices(len(width), 1)
        moves = np.diag(width)[first] + np.diag(width)[second]
        ends = self._heights(state, np.vstack([moves, -moves])).reshape(2, -1)
        alone = up + down - 2 * here
        bends = np.diag(alone)
        bends[second, first] = (ends.sum(0) - 2 * here - alone[first] - alone[second]) / 2
        sizes, axes = np.linalg.eigh(np.nan_to_num(bends, posinf=0, neginf=0))
        self.axes = axes.T / width
        slopes = np.nan_to_num(up - down, posinf=0, neginf=0) @ axes / 2
        return slopes, _bounded(slopes, np.abs(sizes))

    def redraw(self, state: State, rng: np.random.Generator) -> None:
        """Move each cell of a discrete block to a near value, by its chance given the others."""
        moves = np.repeat(_JUMPS[:, None], len(self.block), axis=1)
        tried = copies(state, len(moves))
        tried[self.block.name][:, self.block.cells] += moves
        heights = self._heights(state, moves) + row_log_density(self.block, tried)
        chosen = np.argmax(np.nan_to_num(heights, nan=-np.inf) + rng.gumbel(size=moves.shape), 0)
        moved = copies(state, 1)
        moved[self.block.name][:, self.block.cells] += _JUMPS[chosen]
        densities = self.bound.blocks_with(Role.FREE, Role.OBSERVED)
        if total_log_density(densities, derive_needed(self.bound, moved)) > -np.inf:
            state.update(moved)

    def _heights(self, state: State, moves: Array) -> Array:
        """For each move, the log density: cell by cell if they can move at once, else in total."""
        block, moved = self.block, copies(state, len(moves))
        moved[block.name][:, block.cells.ravel()] += moves
        derive_needed(self.bound, moved)
        heights = np.zeros(moves.shape if self.at_once else (len(moves), 1))
        for reader, cells in self.readers.items():
            rows = row_log_density(reader, moved)[:, cells != NONE]
            if self.at_once:
                heights += [np.bincount(cells[cells != NONE], each, len(block)) for each in rows]
            else:
                heights += rows.sum(1, keepdims=True)
        return heights


def _cells(bound: BoundModel) -> int:
    return sum(block.cells.size or len(block) for block in bound.blocks)


class Expansion(NamedTuple):
    """The approximation at one point. `exact` are the pairs of the rows that are normal."""

    gaussian: SparseGaussian
    terms: Terms
    pairs: Pairs
    ordering: Ordering
    exact: Pairs


class Approximation:
    """A `System` for the names, in which all but their priors may be pseudo-observations.

    A variable that is set `apart` gets pseudo-observations of its own share of each predictor.
    That ignores how it trades off against the others, and so keeps crossed effects sparse.
    """

    def __init__(self, structure: Structure, names: Sequence[str], apart: Sequence[str]) -> None:
        self.structure, self.bound = structure, structure.bound
        self.system = system = System(structure, names)
        self._rows: list[_Predictors] = []
        self._replaced: list[Block] = []
        opaque = []
        for block in structure.densities:
            own = structure.is_latent(block, names)
            if not own and structure.read_by(block).isdisjoint(names):
                continue
            exact = own or (block.role == Role.OBSERVED and not apart)
            if (normal := exact and structure.normal(block)) and normal[1].are_linear_in(names):
                system.add_normal(normal[0])
                continue
            self._replaced.append(block)
            if (found := self._predictors(block)) is None:
                opaque.append(block)
            else:
                self._rows += found
        probes = (CellProbe(self.bound, block, opaque) for block in system.blocks if opaque)
        self.probes = [probe for probe in probes if probe.readers]
        # A term's weight is multiplied by one of the sensitivities, of which the first is 1.
        first, taken = system.forms, 1
        self._exact_terms = joined([Terms(*np.zeros((4, 0), np.intp)), *system.terms])
        scaled_by = [0 * terms.form for terms in system.terms]
        for parts in (parts for rows in self._rows for parts in rows.parts):
            forms = system.new_forms(len(parts[0].table))
            for part in parts:
                for terms in system.terms_of(part, forms):
                    system.terms.append(terms)
                    scaled_by.append(taken + terms.form - forms[0])
                taken += len(forms)
        for probe in self.probes:
            cells = system.number[probe.block.name][probe.block.cells.ravel()]
            forms = system.new_forms(len(cells))
            if probe.jointly:
                forms, cells = np.repeat(forms, len(cells)), np.tile(cells, len(cells))
            system.terms.append(Terms(forms, cells, 0 * cells, np.ones(len(cells))))
            scaled_by.append(probe.jointly * (taken + np.arange(len(cells))))
            taken += probe.jointly * len(cells)
        self._terms, self._scaled_by = joined(system.terms), np.concatenate(scaled_by)
        self._forms = np.arange(first, system.forms)
        self._source_of = np.arange(len(self._forms))
        for name in apart:
            self._set_apart(name)

    def _predictors(self, block: Block) -> list[_Predictors] | None:
        statement = block.statement
        density = (
            LogDensity(statement.target, statement.law)
            if isinstance(statement, Stochastic)
            else statement.value
        )
        if (tables := self.structure.opened(block, Table.of(block, density))) is None:
            return None
        try:
            return [_Predictors(self.structure, self.system.names, table) for table in tables]
        except _Opaque:
            return None

    def _set_apart(self, name: str) -> None:
        terms = self._terms
        source = np.full(self.system.forms, -1)
        source[self._forms] = self._source_of
        moved = np.isin(terms.cell, self.system.number[name]) & (source[terms.form] >= 0)
        old, which = np.unique(terms.form[moved], return_inverse=True)
        new = self.system.new_forms(len(old))
        terms.form[moved] = new[which]
        self._forms = np.append(self._forms, new)
        self._source_of = np.append(self._source_of, source[old])

    @property
    def term_count(self) -> int:
        return len(self._terms.form)

    def ordering(self, most_work: float) -> Ordering | None:
        pairs = self._pairs(np.ones(len(self._forms)))
        return self.system.ordering(self._terms, pairs, most_work)

    def fit(self, state: State, ordering: Ordering, *, closely: bool) -> Expansion | None:
        """Move the state towards the mode. The approximation there, or None if there is none.

        Pseudo-observations need only rough values of the other unknowns. To fit those `closely`,
        they all climb together.
        """
        direct = {name for b in self._replaced for name in (b.name, *self.structure.read_by(b))}
        tuned = self._tuned_names(ordering, direct)
        rest = {name: own for name, own in tuned.items() if closely or name in direct}
        hyperparameters = {name: own for name, own in tuned.items() if name not in rest}
        settled = _SETTLED + self.system.size / 100
        free, rng = self.bound.blocks_with(Role.FREE), np.random.default_rng(0)
        hidden = (b for b in free if b.name in self.structure.hidden and b.cells.ndim == 1)
        discrete = [CellProbe(self.bound, block, self.structure.densities) for block in hidden]
        for reach in _REACHES:
            for probe in discrete:  # as in stochastic EM
                if probe.at_once:
                    probe.redraw(state, rng)
            for _ in range(_NEWTON_STEPS):
                expansion = self._expanded(state, ordering)
                if not (gain := self._newton_step(state, expansion)) > settled:
                    break
            if np.isnan(gain):
                return None
            gain += self._tune(state, expansion, rest, np.inf)
            gain += self._tune(state, expansion, hyperparameters, reach)
            if gain < settled:
                break
        self._newton_step(state, self._expanded(state, ordering))
        expansion = self._expanded(state, ordering)
        return expansion if self._spreads_hold(state, expansion) else None

    def _spreads_hold(self, state: State, expansion: Expansion) -> bool:
        """Whether precisions that were held at one value stay near it, as they do far from 0."""
        if not self.system.moving:
            return True
        drawn = copies(state, _TRIAL_DRAWS)
        white = np.random.default_rng(0).standard_normal((_TRIAL_DRAWS, self.system.size))
        values = expansion.gaussian.transport(white, self.system.atoms.evaluate(drawn))
        self._place(drawn, values[:, expansion.ordering.position], self.bound)
        ratios = [each.evaluate(drawn) / each.evaluate(state) for _, each in self.system.moving]
        return bool(np.mean(np.abs(np.log(np.hstack(ratios))) < _HELD_WITHIN) > 0.99)

    def _pairs(self, weights: Array) -> Pairs:
        forms = self._forms
        return joined([*self.system.pairs, Pairs(forms, forms, 0 * forms, weights)])

    def _expanded(self, state: State, ordering: Ordering) -> Expansion:
        """With pseudo-observations that match the rows' derivatives in this state."""
        system, terms, forms = self.system, self._terms, self._forms
        sources: list[_Predictors | CellProbe] = [*self._rows, *self.probes]
        found = [pair for source in sources for pair in source.derivatives(state)]
        slopes = [slope for rows in self._rows for slope in rows.sensitivities(state)]
        slopes += [probe.axes.ravel() for probe in self.probes if probe.jointly]
        terms = terms._replace(weight=terms.weight * np.hstack([1, *slopes])[self._scaled_by])
        slope, curvature = np.hstack([np.zeros((2, 0)), *found])[:, self._source_of]
        weights = np.maximum(curvature, 1e-8 * slope**2)
        observed = system.values_of(terms, system.forms, state)[forms, 0]
        observed += np.where(weights > 0, slope / weights, 0)
        seen = Terms(forms, np.full(len(forms), system.size), 0 * forms, -observed)
        terms = joined([terms, seen])
        pairs = self._pairs(weights)
        for start, factor in system.moving:  # held at its present value
            (value,) = factor.evaluate(state)
            pairs.weight[start : start + len(value)] *= np.abs(value)
        gaussian = system.assembled(terms, pairs, ordering).with_ridge()
        exact = Pairs(*(column[: len(column) - len(forms)] for column in pairs))
        return Expansion(gaussian, terms, pairs, ordering, exact)

    def _exact_part(self, state: State, expansion: Expansion) -> Array:
        """The log density of the normal rows, less its constant."""
        left, right, atom, weight = expansion.exact
        forms = self.system.values_of(self._exact_terms, left.max(initial=0) + 1, state)
        atoms = self.system.atoms.evaluate(state).T
        return -weight @ (atoms[atom] * forms[left] * forms[right]) / 2

    def _place(self, state: State, values: Array, model: BoundModel) -> State:
        for block in self.system.blocks:
            numbers = self.system.number[block.name][block.cells]
            state.assign(block.name, block.cells, values[:, numbers])
        return derive_needed(model, state)

    def _modes(self, state: State, expansion: Expansion) -> Array:
        """For each draw, the approximation's mean and then minus its log density there."""
        white, atoms = np.zeros((state.draws, self.system.size)), self.system.atoms.evaluate(state)
        return expansion.gaussian.transport(white, atoms)[:, expansion.ordering.position]

    def _newton_step(self, state: State, expansion: Expansion) -> float:
        here = self.system.latent_values(state)[0]
        step = self._modes(state, expansion)[0] - here
        if not np.isfinite(step).all():
            return np.nan
        for strides in _STRIDES:
            tried = here + strides[:, None] * step
            moved = self._place(copies(state, len(strides)), tried, self.bound)
            heights = total_log_density(self._replaced, moved)
            heights += self._exact_part(moved, expansion)
            if best := np.argmax(np.nan_to_num(heights, nan=-np.inf)):
                break
        self._place(state, tried[[best]], self.bound)
        return float(heights[best] - heights[0])

    def _tuned_names(self, ordering: Ordering, direct: set[str]) -> dict[str, bool]:
        """The other unknowns that matter, and whether each of their cells can move by itself."""
        variables, fixed = self.bound.variables, {*self.system.names, *self.structure.hidden}
        sizes = {n: variables[n].has(Role.FREE).sum() for n in self.bound.names_with(Role.FREE)}
        read = (name for piece in self.system.atoms.pieces for name in names_in(*piece.exprs))
        wanted = (direct | self.structure.roots(read)) - fixed
        others = sorted((name for name in sizes if name in wanted), key=sizes.__getitem__)
        work = 100 * _cells(self.bound) + 20 * ordering.pattern.updates
        room = np.clip(_MOST_VALUES / work, _FEWEST_TUNED, _MOST_TUNED)
        fits = np.cumsum([sizes[name] for name in others]) <= room
        layers = {block.name for block in self.bound.blocks_with(Role.FREE) if block.reads}
        pairs = zip(others[:_MOST_TUNED], fits, strict=False)
        return {name: alone for name, alone in pairs if alone or name not in layers}

    def _tune(
        self, state: State, expansion: Expansion, names: Mapping[str, bool], reach: float
    ) -> float:
        """Climb Laplace's approximation to the density of some other unknowns. Gives the gain.

        Within a finite `reach`, they follow the pseudo-observations and not the rows themselves.
        That is quicker, and allows longer steps along a curved ridge.
        """
        if not names:
            return 0.0
        pseudo = np.isfinite(reach)
        model = self._without_replaced if pseudo else self.bound
        free = {name: state[name] for name in model.names_with(Role.FREE)}
        space = ParameterSpace(model, names, free)
        keys = [f"{name} {n * names[name]}" for n, (name, _) in enumerate(space.cells)]
        _, first, axis = np.unique(keys, return_index=True, return_inverse=True)
        changing = model.names_with(Role.DERIVED)

        def at(points: Array) -> tuple[State, Array]:
            values, heights = space.values(points[:, axis])
            moved = State(state.variables, len(points))
            moved.update(
                state | {n: np.repeat(state[n], len(points), 0) for n in changing if n in state}
            )
            moved.update(values)
            modes = self._modes(derive_needed(model, moved), expansion)
            self._place(moved, modes, model)
            heights += total_log_density(model.blocks_with(Role.FREE, Role.OBSERVED), moved)
            if pseudo:  # the exact rows are in the integral too
                heights += expansion.gaussian.log_integral(self.system.atoms.evaluate(moved))
                heights -= self._exact_part(moved, expansion)
            else:
                heights += modes[:, -1]
            return moved, np.where(np.isfinite(heights), heights, -np.inf)

        def height(points: Array) -> Array:
            return np.concatenate([at(points[part])[1] for part in chunks(model, len(points))])

        start = (np.bincount(axis, space.points(free)[0][0]) / np.bincount(axis))[None]
        (peak,) = climb(height, start, np.full(len(first), 0.3), tolerance=_SETTLED, rounds=3)
        ends = np.hstack([np.broadcast_arrays(*each.fixed_ends) for each in space.supports])
        most = np.where(np.isfinite(ends).any(0)[first], reach, np.inf)
        moved, heights = at(np.vstack([start, start + np.clip(peak.point - start, -most, most)]))
        if not heights[1] > heights[0]:
            return 0.0
        latent = self.system.latent_values(state if pseudo else moved)[-1:]
        state.update({name: values[-1:] for name, values in moved.items()})
        self._place(state, latent, self.bound)
        return float(heights[1] - heights[0])

    @cached_property
    def _without_replaced(self) -> BoundModel:
        """The model less the rows that pseudo-observations stand for, and what only they read."""
        kept = [block for block in self.structure.densities if block not in self._replaced]
        read = self.structure.graph.upstream(name for block in kept for name, _ in block.reads)
        derived = (block for block in self.bound.blocks_with(Role.DERIVED) if block.name in read)
        return replace(self.bound, blocks=(*kept, *derived))
