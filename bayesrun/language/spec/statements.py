"""A model as a flat tuple of statements, each with its own loops and place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from bayesrun.errors import Place
from bayesrun.language.spec.expressions import Expr, Law, Ref, names_in


@dataclass(frozen=True)
class Loop:
    """`for (counter in over)`, where `over` is a span or any vector of whole numbers."""

    counter: str
    over: Expr


@dataclass(frozen=True, kw_only=True)
class _Looped:
    loops: tuple[Loop, ...] = ()
    place: Place = field(default=Place(), compare=False)


def _map_target(target: Ref, change: Callable[[Expr], Expr]) -> Ref:
    return Ref(target.name, tuple(map(change, target.indices)))


@dataclass(frozen=True)
class Stochastic(_Looped):
    """`target ~ law`.

    In a `censored` one the law's bounds were written `I(,)` or `C(,)`. What those mean depends on
    the data, and `compiler/winbugs.py` rewrites them before anything is computed.
    """

    target: Ref
    law: Law
    censored: bool = field(default=False, kw_only=True)

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return self.law.parts

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, target=_map_target(self.target, change), law=self.law.map(change))


@dataclass(frozen=True)
class Deterministic(_Looped):
    """`target <- value`. A link on the left is held as its inverse on the right."""

    target: Ref
    value: Expr

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (self.value,)

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, target=_map_target(self.target, change), value=change(self.value))


@dataclass(frozen=True)
class Factor(_Looped):
    """A term added to the log density, as Stan's `target +=`. Only rewrites for Stan make one."""

    value: Expr

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (self.value,)

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, value=change(self.value))


type Definition = Stochastic | Deterministic
type Statement = Stochastic | Deterministic | Factor


def names_read(statement: Statement) -> list[str]:
    """The variables that a statement's loops, indices and right-hand side mention."""
    indices = () if isinstance(statement, Factor) else statement.target.indices
    ranges = (loop.over for loop in statement.loops)
    counters = {loop.counter for loop in statement.loops}
    return [name for name in names_in(*ranges, *indices, *statement.inputs) if name not in counters]


@dataclass(frozen=True)
class Declaration:
    """An entry of a `var` block: `x[N, 2]`."""

    name: str
    sizes: tuple[Expr, ...]
    place: Place = field(default=Place(), compare=False)


@dataclass(frozen=True)
class Dimension:
    """A `Dim`, or the levels of an `Index`. Statements call its length `size_name`."""

    name: str
    size_name: str
    size: int | None = None
    labels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Input:
    """A variable that takes data, from the entry called `column`.

    The distinct values of an `index` are the levels of the dimension with the same name. `hint` is
    the likeliest cure if the data do not have the variable's shape.
    """

    name: str
    column: str
    kind: Literal["data", "index", "observed"]
    place: Place = field(default=Place(), compare=False)
    hint: str = field(default="", compare=False)


@dataclass(frozen=True)
class Form:
    """What a Python class says beyond its statements. `axes` names each variable's dimensions.

    `internal` variables are helpers that results leave out. An `ordered` variable has independent
    priors, and internal `dinterval` statements keep it rising along its last axis. `positions` has
    each bare number that the class uses as a subscript along an `Index`, to be checked against the
    labels in the data.
    """

    dimensions: tuple[Dimension, ...] = ()
    axes: tuple[tuple[str, tuple[str, ...]], ...] = ()
    inputs: tuple[Input, ...] = ()
    internal: tuple[str, ...] = ()
    ordered: tuple[str, ...] = ()
    positions: tuple[tuple[str, int, Place], ...] = field(default=(), compare=False)


type DialectName = Literal["JAGS", "WinBUGS", "NIMBLE"]


@dataclass(frozen=True)
class Dialect:
    """How BUGS text was read. Whatever the dialect, the statements have JAGS's meanings.

    `notes` tell the user so. `internal` variables were added by the translation, and results leave
    them out. `as_winbugs` is the other reading of JAGS text that means something else in WinBUGS.
    """

    name: DialectName = "JAGS"
    notes: tuple[str, ...] = field(default=(), compare=False)
    internal: tuple[str, ...] = ()
    as_winbugs: Spec | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Spec:
    """A whole model. `data_block` runs first, and what it makes is data for `statements`."""

    statements: tuple[Statement, ...]
    data_block: tuple[Definition, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    form: Form | None = None
    name: str = field(default="model", compare=False)
    dialect: Dialect = Dialect()
    source: str = field(default="", compare=False)  # as its author wrote it, where that is known

    @property
    def internal(self) -> tuple[str, ...]:
        """The variables that the user did not write."""
        return self.form.internal if self.form else self.dialect.internal

    @property
    def definitions(self) -> list[Definition]:
        return [statement for statement in self.statements if not isinstance(statement, Factor)]
