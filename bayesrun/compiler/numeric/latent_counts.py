"""Raising latent counts until they can account for the data.

    M ~ dpois(lambda);  N ~ dbin(a, M);  y ~ dbin(p, N)      # y is 7

needs N of at least 7, and then M of at least N. One sweep, from the data back through the model,
passes each such need to the counts that can meet it, and shares it among the terms of a sum.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.dependence import downstream
from bayesrun.compiler.analysis.terms import Apply, Read, Term
from bayesrun.compiler.analysis.variables import Role, State
from bayesrun.compiler.numeric.evaluate import derive_needed
from bayesrun.compiler.numeric.scales import function_name

_SWEEPS = 12
_POSITIVE = 1e-100
_TRIALS = {"dbin": 1, "dbetabin": 2}  # the argument that a value cannot exceed
_RATES = ("dbin", "dbern", "dpois")  # a value above 0 needs a first argument above 0
_MEANS = ("dpois", "dnorm", "dt", "dlnorm")  # data should not be far above their first argument


class LatentCounts:
    """Raises a model's latent counts. `steps` gives its unknowns' blocks, parents first."""

    def __init__(self, bound: BoundModel, steps: Callable[[], Sequence[Block]]) -> None:
        self.bound, self._steps = bound, steps
        laws = {b: b.law.distribution for b in bound.blocks_with(Role.FREE) if b.law}
        free = [block for block, law in laws.items() if law.discrete and not law.rank]
        free = self.blocks = free if any(laws[block].name != "dbern" for block in free) else []
        reach = downstream(bound, free) if free else None
        self._raisable = {name: reach.reached(name) for name in reach.names} if reach else {}
        self._counts = {block.name for block in free}

    def empty(self, state: State, draws: slice, chosen: Mapping[str, Array]) -> None:
        """Zero the counts that depend on other unknowns, so that the data alone will set them."""
        for block in self.blocks:
            assert block.law
            is_count = block.law.distribution.name in ("dpois", "dbin", "dnegbin")
            if is_count and block.reads and block.name not in chosen:
                state[block.name][draws, block.cells] = 0

    def raise_to_data(
        self, state: State, chosen: Mapping[str, Array], rng: np.random.Generator
    ) -> None:
        """Change the counts in `state`, but for those that the user has `chosen`."""
        raisable = {n: own & np.isnan(chosen.get(n, np.nan)) for n, own in self._raisable.items()}
        sweep = _Sweep(state, raisable, self._counts, rng)
        slack = rng.uniform(1, 1.6, (state.draws, 1))  # few counts are seen in full
        for number in range(_SWEEPS):
            derive_needed(self.bound, state)
            before = {name: state[name].copy() for name in self._counts}
            for block in (*self.bound.blocks_with(Role.OBSERVED), *reversed(self._steps())):
                sweep.visit(block, None if number else slack)
            if all(np.array_equal(state[n], old, equal_nan=True) for n, old in before.items()):
                break
        derive_needed(self.bound, state)


class _Sweep:
    """One pass back from the data. A derived cell holds the least value that is needed of it."""

    def __init__(
        self,
        state: State,
        raisable: Mapping[str, Array],
        counts: set[str],
        rng: np.random.Generator,
    ) -> None:
        self.state, self.raisable, self.counts, self.rng = state, raisable, counts, rng

    def visit(self, block: Block, slack: Array | None) -> None:
        """Raise the block's parents. With `slack`, aim for the size of the data."""
        if block.law and block.role == Role.FREE and block.name in self.counts:
            self._keep_below_fixed_limit(block)
        if not block.name or not any(name in self.raisable for name, _ in block.reads):
            return
        values = self.state[block.name][:, block.cells]
        if block.value:
            self._need(block.value, values)
            return
        assert block.law
        law, args = block.law.distribution.name, block.law.args
        generous = slack is not None and block.role == Role.OBSERVED
        if law in _TRIALS:
            self._need(args[_TRIALS[law]], np.round(values * slack) if generous else values)
        if law in _MEANS and generous:
            self._need(args[0], np.log(values) if law == "dlnorm" else values)
        if law in _RATES:
            self._need(args[0], _POSITIVE * (values > 0))

    def _keep_below_fixed_limit(self, block: Block) -> None:
        assert block.law
        if block.law.distribution.upper or block.law.truncated:
            limit = block.law.evaluate(State(self.state.variables)).support[1]
            values = self.state[block.name]
            values[:, block.cells] = np.fmin(values[:, block.cells], limit)

    def _can_rise(self, term: Term) -> Array:
        """Whether the term reads a count that may be raised: by row, or once for all rows."""
        found = np.zeros(1, bool)
        for name, cells in term.reads():
            if name in self.raisable:
                found = found | self.raisable[name][cells].any(1)
        return found

    def _need(self, term: Term, least: Array) -> None:
        """Raise the counts under `term` until it is at least `least`, which is NaN for no need."""
        if not self._can_rise(term).any():
            return
        now = term.evaluate(self.state)
        if not (short := least > now).any():
            return
        least = np.where(short, least, np.nan)
        if isinstance(term, Read) and not term.picks:
            cells = np.broadcast_to(term.cells, least.shape[1:])
            draws, *at = np.nonzero(short & self.raisable[term.name][cells])
            wanted = least[draws, *at]
            wanted = np.ceil(wanted * (1 - 1e-12)) if term.name in self.counts else wanted
            np.maximum.at(self.state[term.name], (draws, cells[*at]), wanted)
        elif isinstance(term, Apply) and not term.shape:
            for arg, own in zip(term.args, self._needs_of_args(term, least, now), strict=False):
                self._need(arg, own)

    def _needs_of_args(self, term: Apply, least: Array, now: Array) -> Sequence[Array]:
        name, values = function_name(term), [arg.evaluate(self.state) for arg in term.args]
        match name, values:
            case "+" | "sum", _:
                weights = [self._weights(arg, least.shape) for arg in term.args]
                total = sum(each.reshape(*least.shape, -1).sum(2) for each in weights)
                share = (least - now) / total
                gains = (w * share.reshape(share.shape + (1,) * (w.ndim - 2)) for w in weights)
                return [np.where(g > 0, v + g, np.nan) for v, g in zip(values, gains, strict=True)]
            case "-", [_, right]:
                return [least + right]
            case "*", [left, right]:
                both = self._can_rise(term.args[0]) & self._can_rise(term.args[1])
                others = (right, left)
                return [np.where(both | (o <= 0), _POSITIVE + 0 * least, least / o) for o in others]
            case "/", [_, right]:
                return [np.where(right > 0, least * right, np.nan)]
            case "log", _:
                return [np.exp(least)]
            case "round" | "trunc" | "abs" | "max", _ if not any(a.shape for a in term.args):
                return [np.ceil(least)] * len(values)
        return []

    def _weights(self, term: Term, shape: tuple[int, ...]) -> Array:
        """Random shares of a sum's shortfall, for the terms that can take one."""
        able = self._can_rise(term).reshape(-1, *[1] * len(term.shape))
        if isinstance(term, Read) and term.name in self.raisable and not term.picks:
            able = self.raisable[term.name][term.cells]
        return able * self.rng.uniform(0.2, 1, (*shape, *term.shape))
