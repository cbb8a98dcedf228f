"""Reduce multinomials whose cells are products of probabilities, such as m-arrays of recaptures.

    pr[t, j] <- prod(s[t:j]) * prod(q[t:(j - 1)]) * p[j]
    pr[t, T] <- 1 - sum(pr[t, 1:(T - 1)])
    m[t, ] ~ dmulti(pr[t, ], released[t])
->
    survived[t] ~ dbin(s[t], survived[t])       # and likewise for q and p
    seen[t] <- s[t] * (p[t] + q[t] * seen[t + 1])
    zero[t] ~ dbin(seen[t], m[t, T])

The products need only the number of times that each factor occurs in the data. The remainder needs
their sum, which Horner's rule shares between rows. So T occasions take T operations, not T cubed.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.terms import Apply, Fixed, Read, Term
from bayesrun.compiler.analysis.value_ranges import ValueRanges
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.scales import function_name
from bayesrun.compiler.passes.contract import Context, Rewrite
from bayesrun.compiler.passes.draft import Draft
from bayesrun.compiler.passes.editing import constant
from bayesrun.compiler.passes.table import Table
from bayesrun.inputs.labels import listed
from bayesrun.language.spec.expressions import Law, Ref, ref
from bayesrun.language.spec.statements import Deterministic, Stochastic

_MOST_CELLS, _LONGEST_ROW = 20_000, 120
_MOST_FACTORS, _DEEPEST = 360, 120  # of a product, and of the derived nodes that make it up


class Chance(NamedTuple):
    """A cell of a variable, or 1 minus that cell. With no name, `cell` is a known value."""

    name: str
    negated: bool
    cell: float


type Product = tuple[Chance, ...]  # sorted
type Cells = list[Product | None]  # None stands for the remainder

_ZERO, _ONE = Chance("", False, 0.0), Chance("", False, 1.0)


def reduce_m_arrays(bound: BoundModel, context: Context) -> Rewrite | None:
    products, statements = _Products(bound), []
    rows: dict[Block, list[Cells]] = {}
    for statement in bound.spec.statements:
        blocks = bound.blocks_of(statement)
        found = {b: own for b in blocks if _is_candidate(b) and (own := products.of_block(b))}
        if found and len(found) == len(blocks):
            statements.append(statement)
            rows |= found
    sums, trials, orders, factors = _Sums(), Counter[tuple[int, bool]](), 0.0, 0
    for block, own in rows.items():
        counts = bound.variables[block.name].value[block.cells]
        orders += gammaln(counts.sum(1) + 1).sum() - gammaln(counts + 1).sum()
        for cells, row in zip(own, counts, strict=True):
            others = [product for product in cells if product is not None]
            factors += sum(map(len, others))
            for product, count in zip(cells, row, strict=True):
                if product is None:  # even with no trials, it keeps the sum from passing 1
                    trials[sums.of(others), False] += count
                for chance in product or () if count else ():
                    trials[sums.place(chance), True] += count
    if factors < 2 * len(sums.places) or not sums.steps:
        return None
    draft, first = Draft(bound), next(iter(rows))
    chances = sums.install(draft, first)
    at, happened = np.transpose(list(trials))
    count = np.array(list(trials.values()))
    table = Table.blank(first.scope, len(count))
    table = table.extended(won=count * happened, at=at + 1, trials=count)
    loop, (y, at, n) = table.install(draft, "chance")
    assert isinstance(y, Ref)
    law, like = Law("dbin", (ref(chances, at), n)), first.statement
    draft.statements.append(Stochastic(y, law, loops=(loop,), place=like.place))
    draft.statements.append(constant(draft, context.target, like, orders))
    for statement in statements:
        draft.swap(statement)
    for block in rows:
        draft.keep_shape(block.name)
    names = listed(dict.fromkeys(block.name for block in rows))
    return Rewrite(draft.bind(), f"Reduced {names} to counts of the probabilities in the cells.")


def _is_candidate(block: Block) -> bool:
    if block.role != Role.OBSERVED:
        return False
    match block.terms:
        case Read(picks=(), shape=(width,)), Fixed(size) if block.law and not block.partial:
            counts = block.scope.variables[block.name].value[block.flat_cells]
            is_small = width <= _LONGEST_ROW and block.cells.size <= _MOST_CELLS
            is_whole = block.law.distribution.name == "dmulti" and (counts.sum(1) == size).all()
            return is_small and is_whole
    return False


class _Products:
    """Reads derived cells as products of numbers that are known to lie between 0 and 1."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound, self.ranges = bound, ValueRanges(bound)
        self.of_cell, self._definitions = cache(self._of_cell), cache(self._definitions_of)
        self._depth = 0

    def of_block(self, block: Block) -> list[Cells] | None:
        """The cells of a multinomial's rows, if every row is products and a remainder."""
        read, rows = block.terms[0], []
        assert isinstance(read, Read)
        for cells in np.broadcast_to(read.cells, block.cells.shape).tolist():
            remainders = (cell for cell in cells if self._is_remainder(read.name, cell, cells))
            if (rest := next(remainders, None)) is None:
                return None
            rows.append([None if cell == rest else self.of_cell(read.name, cell) for cell in cells])
        chances = {chance for row in rows for product in row for chance in product or ()}
        return rows if all(map(self._is_probability, chances)) else None

    def _is_probability(self, chance: Chance) -> bool:
        low, high = self.ranges.range(Ref(chance.name)) if chance.name else [chance.cell] * 2
        return low >= 0 and high <= 1

    def _is_remainder(self, name: str, cell: int, row: list[int]) -> bool:
        """Whether a cell is written as 1 minus the sum of the row's other cells that are not 0."""
        match total := _subtracted_from_one(self._definitions(name).get(cell)):
            case Apply(_, (Read(summed, cells, ()),)) if function_name(total) == "sum":
                others = self._possible(name, [other for other in row if other != cell])
                return summed == name and self._possible(name, cells.ravel().tolist()) == others
        return False

    def _possible(self, name: str, cells: list[int]) -> list[int]:
        return sorted(cell for cell in cells if self.of_cell(name, cell) != (_ZERO,))

    def _definitions_of(self, name: str) -> dict[int, Term]:
        blocks = [b for b in self.bound.blocks_with(Role.DERIVED) if b.name == name]
        return {
            int(cell): block.terms[0].take(np.array([row]))
            for block in blocks
            if block.cells.size == len(block) <= _MOST_CELLS
            for row, cell in enumerate(block.cells.ravel())
        }

    def _of_cell(self, name: str, cell: int) -> Product:
        variable = self.bound.variables[name]
        if variable.known[cell]:
            return _product([Chance("", False, float(variable.value[cell]))])
        term, self._depth = self._definitions(name).get(cell), self._depth + 1
        factors = self._factors(term) if term and self._depth <= _DEEPEST else None
        self._depth -= 1
        if factors is None or len(factors) > _MOST_FACTORS:
            return (Chance(name, False, cell),)
        return _product(factors)

    def _complement(self, name: str, cell: int) -> Chance:
        match self.of_cell(name, cell):
            case (Chance(source, negated, at),) if source:
                return Chance(source, not negated, at)
            case (Chance(_, _, value),):
                return Chance("", False, 1 - value)
            case ():
                return _ZERO
        return Chance(name, True, cell)

    def _factors(self, term: Term) -> list[Chance] | None:
        """Those of the product of all a term's elements, in its one row."""
        if isinstance(term, Fixed):
            return [Chance("", False, float(value)) for value in term.value.ravel()]
        if isinstance(term, Read):
            cells = term.cells.ravel().tolist()
            return None if term.picks else [c for at in cells for c in self.of_cell(term.name, at)]
        if isinstance(read := _subtracted_from_one(term), Read) and not read.picks:
            return [self._complement(read.name, cell) for cell in read.cells.ravel().tolist()]
        function = function_name(term)
        is_elementwise = function in ("*", "/") and all(a.shape == term.shape for a in term.args)
        if function != "prod" and not is_elementwise:
            return None
        parts = [own for arg in term.args if (own := self._factors(arg)) is not None]
        if len(parts) < len(term.args):
            return None
        if function != "/":
            return [chance for part in parts for chance in part]
        above, below = (Counter(_product(part)) for part in parts)
        return list((above - below).elements()) if below <= above and _ZERO not in below else None


def _subtracted_from_one(term: Term | None) -> Term | None:
    match term:
        case Apply(_, (Fixed(one), rest)) if function_name(term) == "-" and (one == 1).all():
            return rest if rest.shape == term.shape else None
    return None


def _product(factors: list[Chance]) -> Product:
    return (_ZERO,) if _ZERO in factors else tuple(sorted(f for f in factors if f != _ONE))


class _Sums:
    """Sums of products in Horner's form, as one vector of chances and of steps `a * b + c`."""

    def __init__(self) -> None:
        self.places: dict[Chance | tuple[Product, ...], int] = {_ZERO: 0, _ONE: 1}
        self.steps: list[tuple[int, int, int, int]] = []

    def place(self, key: Chance | tuple[Product, ...]) -> int:
        return self.places.setdefault(key, len(self.places))

    def of(self, products: Iterable[Product]) -> int:
        """The place of their sum. The factor that most of them share is taken out first."""
        key = tuple(sorted(product for product in products if product != (_ZERO,)))
        shared = Counter(chance for product in key for chance in dict.fromkeys(product))
        if not shared:
            return self.place(Chance("", False, float(len(key))))
        if key not in self.places:
            ((first, _),) = shared.most_common(1)
            cut = [(p, p.index(first)) for p in key if first in p]
            inner = self.of(p[:at] + p[at + 1 :] for p, at in cut)
            step = self.place(first), inner, self.of(p for p in key if first not in p)
            self.steps.append((self.place(key), *step))
        return self.places[key]

    def install(self, draft: Draft, like: Block) -> str:
        """Add the statements that compute the vector, and give its name."""
        known = np.full(len(self.places), np.nan)
        name, place = draft.add_data("chance", known), like.statement.place
        chances = sorted((key, at) for key, at in self.places.items() if isinstance(key, Chance))
        for (source, negated), group in groupby(chances, lambda pair: pair[0][:2]):
            cells, at = np.transpose([(chance.cell, at) for chance, at in group])
            if not source:
                known[at.astype(int)] = cells
                continue
            table = Table.of_cells(like, source, cells.astype(int)).extended(at=at + 1)
            loop, (value, at) = table.install(draft, source)
            value = 1 - value if negated else value
            draft.statements.append(Deterministic(ref(name, at), value, loops=(loop,), place=place))
        own, a, b, c = np.transpose(self.steps) + 1
        table = Table.blank(like.scope, len(own)).extended(step=own, factor=a, inner=b, added=c)
        loop, at = table.install(draft, "chance")
        target, a, b, c = (ref(name, index) for index in at)
        draft.statements.append(Deterministic(target, a * b + c, loops=(loop,), place=place))
        return name
