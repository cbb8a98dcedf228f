"""Which unknowns are jointly normal given the others.

A normal statement says that a residual, its target less its mean, has some precision:

    a[j] ~ dnorm(mu, tau)                     a[j] - mu
    x[t] ~ dnorm(rho * x[t - 1], q)           x[t] - rho * x[t - 1]
    y[i] ~ dnorm(a[g[i]] + b * w[i], noise)   y[i] - a[g[i]] - w[i] * b

A set of variables is jointly normal if all those residuals are linear in it, and no precision
depends on it. Here `a, mu, b, x` is such a set, and `rho` cannot join it.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.algebra import Monomial, expand, factorize
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel
from bayesrun.compiler.analysis.order import components
from bayesrun.compiler.analysis.terms import Fixed, direct_reads
from bayesrun.compiler.analysis.variables import Role
from bayesrun.compiler.numeric.space import is_continuous
from bayesrun.compiler.passes.inline import Indivisible, Inliner, element
from bayesrun.compiler.passes.reach import priors
from bayesrun.compiler.passes.table import Table
from bayesrun.language.catalog.spatial import neighbours
from bayesrun.language.spec.expressions import Call, Expr, Law, Ref, call, names_in, walk
from bayesrun.language.spec.name_graph import NameGraph, values_read
from bayesrun.language.spec.statements import Stochastic

NORMAL_LAWS = ("dnorm", "dmnorm", "dmnorm.vcov", "car.proper")
_PRODUCTS = ("*", "/", "%*%", "inprod")
_MOST_PARTS = 16  # ways in which the rows of one statement are defined
_MOST_PRECISIONS = 5_000_000  # elements, over all the rows of a multivariate statement


@dataclass(frozen=True, eq=False)
class Sum:
    """An expanded expression in each row of a table."""

    table: Table
    monomials: Sequence[Monomial]


@dataclass(frozen=True, eq=False)
class NormalRows:
    """A normal block, as `count` scalar residuals and the precisions of pairs of them.

    The tags of the tables number the residuals. `matrices` holds each row's whole precision matrix
    instead, if that cannot be written element by element.
    """

    block: Block
    count: int
    residuals: Sequence[Sum]
    precisions: Sequence[Sum]
    matrices: Table | None = None


@dataclass
class Uses:
    """How free variables enter some rows: in products of plain reads, or in other ways.

    `own_spread` is the rows' own variable, if their precision reads it.
    """

    products: list[list[str]] = field(default_factory=list)
    nonlinear: set[str] = field(default_factory=set)
    own_spread: set[str] = field(default_factory=set)

    @property
    def names(self) -> set[str]:
        return self.nonlinear.union(*self.products)

    def are_linear_in(self, latent: Collection[str]) -> bool:
        once = all(sum(name in latent for name in names) <= 1 for names in self.products)
        return once and self.nonlinear.isdisjoint(latent)


class Structure:
    """The normal statements of a model. `priors` lists those of each variable that may be latent.

    `hidden` variables are discrete. Later passes sum them out, so nothing here may depend on them.
    """

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        self.free = set(bound.names_with(Role.FREE))
        self.densities = bound.blocks_with(Role.FREE, Role.OBSERVED)
        derived = {
            id(b.statement): b.statement for b in bound.blocks_with(Role.DERIVED) if b.needed
        }
        self.graph = NameGraph(derived.values(), sizes=False)
        rings = components(self.graph.parents)
        self.recursive = {
            name for ring in rings for name in ring if ring[1:] or name in self.graph.parents[name]
        }
        self._roots: dict[str, set[str]] = {}
        self._normal: dict[Block, tuple[NormalRows, Uses] | None] = {}
        self.hidden = {b.name for b in bound.blocks_with(Role.FREE) if not is_continuous(b)}
        self.priors: dict[str, list[Block]] = {}
        for prior in priors(bound, *NORMAL_LAWS, "dflat"):
            self.priors.setdefault(prior.target.name, []).extend(bound.blocks_of(prior))

    def size(self, *names: str) -> int:
        return sum(block.cells.size for name in names for block in self.priors[name])

    def roots(self, names: Iterable[str]) -> set[str]:
        """The free variables that the names are, or are computed from."""
        found: set[str] = set()
        for name in names:
            if name not in self._roots:
                self._roots[name] = self.graph.upstream([name]) & self.free
            found |= self._roots[name]
        return found

    def read_by(self, block: Block) -> set[str]:
        return self.roots(name for name, _ in block.reads)

    def roots_of(self, table: Table, expr: Expr) -> set[str]:
        reads = (read for read in values_read(expr) if self.roots([read.name]))
        return self.roots(read.name for read in reads if not table.is_settled(read))

    def is_latent(self, block: Block, latent: Collection[str]) -> bool:
        return block.name in latent and block in self.priors[block.name]

    def normal(self, block: Block) -> tuple[NormalRows, Uses] | None:
        """The block's residuals and how they use the free variables, if it is normal."""
        if block not in self._normal:
            rows = self._normal_rows(block)
            uses = rows and self._uses_of(rows)
            usable = rows and uses and self.hidden.isdisjoint(uses.names)
            self._normal[block] = (rows, uses) if rows and uses and usable else None
        return self._normal[block]

    def jointly_normal(self, names: Iterable[str], *, with_data: bool) -> list[str]:
        """Those of the names that are jointly normal under their priors or, `with_data`, after it.

        Of two variables that multiply each other, the larger is kept. Without the data this is
        for an approximation, so a series whose spread follows its level counts too.
        """
        latent = dict.fromkeys(names)
        while latent:
            before = len(latent)
            for block in reversed(self.densities):
                own = self.is_latent(block, latent)
                read = self.read_by(block) & latent.keys()
                if not own and not (with_data and read):
                    continue
                found = self.normal(block) if own or block.role == Role.OBSERVED else None
                lost = self._obstacles(found[1], latent) if found else {block.name} if own else read
                for name in lost | (found[1].own_spread if found and with_data else set()):
                    latent.pop(name, None)
            if len(latent) == before:
                break
        return list(latent)

    def is_hierarchical(self, name: str) -> bool:
        """Whether it has several cells, whose spread or shape depends on other unknowns."""
        if self.size(name) < 2:
            return False
        for block in self.priors[name]:
            found = self.normal(block)
            if name in self.read_by(block) or (found and found[1].nonlinear):
                return True
        return name in self.products[0]

    @cached_property
    def products(self) -> tuple[set[str], set[str]]:
        """The larger and the smaller variables in products, as `z` and `s` in `s * z[j]`."""
        larger: set[str] = set()
        smaller: set[str] = set()
        variables = self.bound.variables
        for block in self.bound.blocks:
            for expr in walk(*block.statement.inputs) if block.needed else ():
                if isinstance(expr, Call) and expr.function in _PRODUCTS:
                    sides = [self.roots(names_in(arg)) - self.hidden for arg in expr.args]
                    for own, other in (sides, sides[::-1]) if all(sides) else ():
                        most = max(variables[name].size for name in other)
                        if found := {name for name in own if variables[name].size > most}:
                            larger |= found
                            smaller |= other - own
        return larger, smaller

    @cached_property
    def triangular(self) -> set[str]:
        """Variables that are, as a whole, a Cholesky factor."""
        return {
            block.name
            for block in self.bound.blocks_with(Role.DERIVED)
            if isinstance(value := block.statement.inputs[0], Call) and value.function == "cholesky"
            if np.array_equal(block.cells.ravel(), np.arange(self.bound.variables[block.name].size))
        }

    @cached_property
    def picked(self) -> set[str]:
        """Variables that are read at a random index, as a mixture's means are."""
        reads = (read for b in self.bound.blocks for term in b.terms for read in direct_reads(term))
        return self.roots(read.name for read in reads if read.picks)

    def _obstacles(self, uses: Uses, latent: Collection[str]) -> set[str]:
        lost = set(uses.nonlinear)
        for names in uses.products:
            factors = [name for name in names if name in latent and name not in lost]
            lost.update(sorted(factors, key=self.size)[:-1])
        return lost

    def uses(self, table: Table, monomials: Iterable[Monomial]) -> Uses:
        found = Uses()
        for monomial in monomials:
            plain = [each for each in monomial.factors if self._is_plain(table, each)]
            found.products.append([each.name for each in plain if isinstance(each, Ref)])
            for factor in monomial.factors:
                if factor not in plain:
                    found.nonlinear |= self.roots_of(table, factor)
        return found

    def opened(self, block: Block, table: Table) -> list[Table] | None:
        """A table of the block's, with derived nodes written in. None if it has too many parts."""
        if len(self.bound.blocks_of(block.statement)) > _MOST_PARTS:
            return None
        parts = list(islice(self._inliner.open(table), _MOST_PARTS + 1))
        return parts if len(parts) <= _MOST_PARTS else None

    def _is_plain(self, table: Table, factor: Expr) -> bool:
        """Whether it reads known places in a free variable."""
        if not isinstance(factor, Ref) or factor.name not in self.free:
            return False
        read, variable = table.scope.locate(factor), self.bound.variables[factor.name]
        return not read.picks and not (variable.role[read.cells] == Role.DERIVED).any()

    @cached_property
    def _inliner(self) -> Inliner:
        """Opens what leads to a normal variable, and other cell-by-cell arrays. No recursion."""
        whole = {b.name for b in self.bound.blocks_with(Role.DERIVED) if b.cells.ndim > 1}
        chosen = {}
        for name in self.graph.parents.keys() - self.recursive:
            variable = self.bound.variables[name]
            leads = not self.roots([name]).isdisjoint(self.priors)
            if leads or (variable.size > 1 and name not in whole):
                chosen[name] = variable.has(Role.DERIVED)
        return Inliner(self.bound, chosen)

    def _uses_of(self, rows: NormalRows) -> Uses:
        found = Uses()
        for each in rows.residuals:
            own = self.uses(each.table, each.monomials)
            found.products += own.products
            found.nonlinear |= own.nonlinear
        for each in rows.precisions:
            read = self.uses(each.table, each.monomials).names
            if rows.block.role == Role.FREE and rows.count == len(rows.block):
                found.own_spread |= read & {rows.block.name}
            found.nonlinear |= read - found.own_spread
        if rows.matrices is not None:
            found.nonlinear |= self.roots_of(rows.matrices, rows.matrices.exprs[0])
        return found

    def _normal_rows(self, block: Block) -> NormalRows | None:
        statement = block.statement
        if not isinstance(statement, Stochastic) or statement.law.truncated:
            return None
        if statement.law.name == "dflat":
            return NormalRows(block, 0, [], [])
        law, width = statement.law, block.flat_cells.shape[1]
        logged = law.name == "dlnorm" and block.role == Role.OBSERVED
        if not (logged or law.name in NORMAL_LAWS):
            return None
        numbers, matrices = np.arange(block.cells.size).reshape(len(block), width), None
        if law.name == "car.proper":
            pairs = _between_neighbours(block, law, numbers)
        elif len(block) * width**2 > _MOST_PRECISIONS:
            return None
        else:
            precision = call("inverse", law.args[1]) if law.name == "dmnorm.vcov" else law.args[1]
            whole = Table.of(block, precision)
            pairs = _by_element(whole, np.repeat(numbers, width, 1), np.tile(numbers, width))
            matrices = whole if pairs is None else None
        value = call("log", statement.target) if logged else statement.target
        gaps = _by_element(Table.of(block, value - law.args[0]), numbers)
        residuals = None if gaps is None else self.opened(block, gaps)
        precisions = [] if pairs is None else self.opened(block, pairs)
        if residuals is None or precisions is None or not (precisions or matrices):
            return None
        split = expand if width > 1 else lambda table, expr: [factorize(table, expr)]
        found = NormalRows(
            block,
            numbers.size,
            [Sum(table, expand(table, table.exprs[0])) for table in residuals],
            [Sum(table, split(table, table.exprs[0])) for table in precisions],
            matrices,
        )
        weights = [each.weights for part in found.precisions for each in part.monomials]
        if any(w.ndim > 1 or (width == 1 and not (w > 0).all()) for w in weights):
            return None
        weights += [each.weights for part in found.residuals for each in part.monomials]
        return found if all(np.isfinite(each).all() for each in weights) else None


def _between_neighbours(block: Block, law: Law, numbers: Array) -> Table | None:
    """A row for each entry of a proper CAR's precision, `tau (I - gamma C) / M`, that is not 0."""
    tables = [term.value for term in block.terms[1:5] if isinstance(term, Fixed)]
    if len(tables) < 4 or any((table != table[0]).any() for table in tables):
        return None
    weights, adj, num, variances = (table[0] for table in tables)
    entries, own = neighbours(adj, weights, num, variances).links.tocoo(), np.arange(len(num))
    left, right = np.append(own, entries.row), np.append(own, entries.col)
    table = Table.of(block, *law.args[5:]).take(np.repeat(np.arange(len(block)), len(left)))
    alone, shared = np.append(1 / variances, 0 * entries.data), np.append(0 * own, entries.data)
    table, diagonal = table.with_column("own", np.tile(alone, len(block)))
    table, link = table.with_column("link", np.tile(shared, len(block)))
    (tau, gamma), tags = table.exprs, (numbers[:, left].ravel(), numbers[:, right].ravel())
    return Table(table.scope, (tau * (diagonal - gamma * link),), tags)


def _by_element(table: Table, *tags: Array) -> Table | None:
    """A row for each element of the table's expression. The tags are (rows, elements)."""
    count, flat = tags[0].shape[1], tuple(tag.ravel() for tag in tags)
    if count == 1:
        return Table(table.scope, table.exprs, flat)
    (expr,), rows = table.exprs, np.repeat(np.arange(len(table)), count)
    if table.is_settled(expr):
        values = table.values(expr).ravel()
        table, value = table.take(rows).with_column("value", values)
        return Table(table.scope, (value,), flat)
    try:
        table, expr = element(table.take(rows), expr, np.arange(len(rows)) % count)
    except Indivisible:
        return None
    return Table(table.scope, (expr,), flat)
