"""The editable copy of a bound model in which a pass builds its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.blocks import Block
from bayesrun.compiler.analysis.bound import BoundModel, bind
from bayesrun.compiler.analysis.scope import Scope
from bayesrun.language.spec.expressions import Expr, Number, Ref, Span, call, ref, substitute
from bayesrun.language.spec.statements import Factor, Loop, Spec, Statement, names_read


class Draft:
    """A model's statements and data, to change and then `bind` again. `bound` stays as it was."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        self.statements = list(bound.spec.statements)
        self.data = dict(bound.data)
        counters = (loop.counter for statement in self.statements for loop in statement.loops)
        self._taken = {*bound.variables, *counters}

    @property
    def changed(self) -> bool:
        return self.statements != list(self.bound.spec.statements)

    def fresh(self, hint: str) -> str:
        """A name that nothing in the model has."""
        name, number = hint, 1
        while name in self._taken:
            number += 1
            name = f"{hint}{number}"
        self._taken.add(name)
        return name

    def add_data(self, hint: str, values: Array | float) -> str:
        """Add data under a fresh name, and give that name."""
        name = self.fresh(hint)
        self.data[name] = np.asarray(values, float)
        return name

    def swap(self, old: Statement, *new: Statement) -> None:
        """Put any number of statements in the place of one."""
        at = next(n for n, statement in enumerate(self.statements) if statement is old)
        self.statements[at : at + 1] = new

    def keep_shape(self, name: str) -> None:
        """Hold a variable at its shape, whatever becomes of its statements."""
        self.data.setdefault(name, np.full(self.bound.variables[name].shape, np.nan))

    def keep_constants(self, block: Block) -> None:
        """Hand on, as data, what a constant block computes."""
        self.keep_shape(block.name)
        values = self.data[block.name] = np.array(self.data[block.name], float)
        values.flat[block.cells] = self.bound.variables[block.name].value[block.cells]

    def where[S: Statement](self, statement: S, rows: Mapping[Block, Array], hint: str) -> list[S]:
        """The statement for the rows that a mask of each of its blocks picks: none, if none is."""
        scopes = [b.scope.take(np.flatnonzero(mask)) for b, mask in rows.items() if mask.any()]
        if all(mask.all() for mask in rows.values()):
            return [statement]
        return [self.restricted(statement, scopes, hint)] if scopes else []

    def restricted[S: Statement](self, statement: S, rows: Sequence[Scope], hint: str) -> S:
        """The statement for some of its rows only, which travel as data named after `hint`."""
        order = np.argsort(np.concatenate([scope.passes for scope in rows]))
        counters = {
            loop.counter: np.concatenate([scope.counters[loop.counter] for scope in rows])[order]
            for loop in statement.loops
        }
        if not isinstance(statement, Factor):
            self.keep_shape(statement.target.name)
        if len(counters) == 1:
            ((counter, values),) = counters.items()
            return replace(statement, loops=(Loop(counter, Ref(self.add_data(hint, values))),))
        row = self.fresh("row")
        columns = {name: self.add_data(f"{hint}_{name}", at) for name, at in counters.items()}
        lookups: dict[str, Expr] = {name: ref(at, Ref(row)) for name, at in columns.items()}
        over = Span(Number(1), call("length", Ref(next(iter(columns.values())))))
        changed = statement.map(lambda expr: substitute(expr, lookups))
        return replace(changed, loops=(Loop(row, over),))  # type: ignore[return-value]

    def bind(self) -> BoundModel:
        """The edited model, without the data that it no longer mentions."""
        mentioned = {name for statement in self.statements for name in names_read(statement)}
        mentioned |= {s.target.name for s in self.statements if not isinstance(s, Factor)}
        data = {name: values for name, values in self.data.items() if name in mentioned}
        return bind(Spec(tuple(self.statements), name=self.bound.spec.name), data)
