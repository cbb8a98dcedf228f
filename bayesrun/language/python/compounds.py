"""Parts of the Python form that take several JAGS statements."""

from collections.abc import Callable, Mapping

from bayesrun.language.python.draw_layout import DrawLayout
from bayesrun.language.python.spec_draft import SpecDraft
from bayesrun.language.python.views import Position, View, elementwise, shifted
from bayesrun.language.spec.expressions import Call, Expr, Law, Number, Ref, Span, call, ref
from bayesrun.language.spec.statements import Loop
from bayesrun.language.vocabulary import Misuse, reciprocal_bounds

_ONE = Number(1)


def write_inverse_gamma(draft: SpecDraft, variable: View, drawn: DrawLayout) -> None:
    """The reciprocal of a gamma variable, whose bounds are the reciprocals of those given."""
    loops, position = draft.loops(drawn.axes)
    law = drawn.law(position)
    reciprocal = draft.variable(draft.internal("reciprocal"), drawn.axes).at(position)
    draft.write(
        reciprocal, Law("dgamma", law.args, *reciprocal_bounds(law.lower, law.upper)), loops
    )
    draft.write(variable.at(position), 1 / reciprocal, loops)


def write_lkj(draft: SpecDraft, variable: View, drawn: DrawLayout) -> None:
    """A correlation matrix from independent partial correlations on a C-vine.

    Those of column j are Beta(b, b) on (-1, 1), with b = eta + (n - 1 - j) / 2 (Lewandowski,
    Kurowicka and Joe, 2009). Each takes a share of what is left of its row of the Cholesky factor.
    """
    loops, position = draft.loops(drawn.batch)
    law, (rows, columns) = drawn.law(position), drawn.event
    if law.truncated:
        raise Misuse("LKJCorr cannot be truncated.")
    size = draft.size(rows.dim)
    i, j = Ref(draft.counter(rows)), Ref(draft.counter(columns))
    each_row = (*loops, Loop(i.name, Span(_ONE, size)))
    below = (*each_row, Loop(j.name, Span(_ONE, i - 1)))
    partial, left, factor = map(draft.internal, ("partial", "left", "cholesky"))

    def cell(name: str, row: Expr, column: Expr) -> Ref:
        return ref(name, *position.values(), row, column)

    def entry(row: Expr, column: Expr) -> Expr:
        return variable.at({**position, rows: row, columns: column})

    shape = law.args[0] + (size - 1 - j) / 2
    share = 2 * cell(partial, i, j) - 1
    product = call("inprod", cell(factor, i, Span(_ONE, j)), cell(factor, j, Span(_ONE, j)))
    draft.write(cell(left, i, _ONE), _ONE, each_row)
    draft.write(cell(partial, i, j), Law("dbeta", (shape, shape)), below)
    draft.write(cell(factor, i, j), share * call("sqrt", cell(left, i, j)), below)
    draft.write(cell(left, i, j + 1), cell(left, i, j) * (1 - share**2), below)
    draft.write(entry(i, j), product, below)
    draft.write(entry(j, i), product, below)
    draft.write(cell(factor, i, i), call("sqrt", cell(left, i, i)), each_row)
    draft.write(entry(i, i), _ONE, each_row)


class Standardizer:
    """A variable's mean and standard deviation along its first axis, from the data block."""

    def __init__(self, draft: SpecDraft, variable: View) -> None:
        if not variable.axes:
            raise Misuse("One number cannot be standardized.", "Give it a dimension.")
        self._variable, (rows, *others) = variable, variable.axes

        def statistic(name: str) -> View:
            def at(position: Position) -> Expr:
                return call(f"{name}.known", variable.at({**position, rows: draft.span(rows)}))

            return draft.store(draft.internal(name), View(tuple(others), at), as_data=True)

        self._mean, self._sd = statistic("mean"), statistic("sd")

    @property
    def scores(self) -> View:
        parts = [self._variable, self._mean, self._sd]
        return elementwise(lambda value, mean, sd: (value - mean) / sd, parts)

    def in_own_units(self, of_scores: Callable[[Position], Law], position: Position) -> Law:
        """The variable's law, from that of its scores, which has a location and a scale."""
        law, mean, sd = of_scores(position), self._mean.at(position), self._sd.at(position)
        location, spread, *shape = law.args
        match law.name, spread:
            case "dlogis" | "ddexp", _:
                spread = spread / sd
            case _, Call("pow", (scale, Number(-2))):
                spread = (sd * scale) ** -2
            case _:
                spread = spread / sd**2
        lower, upper = (end and mean + sd * end for end in (law.lower, law.upper))
        return Law(law.name, (mean + sd * location, spread, *shape), lower, upper)


def write_ordering(draft: SpecDraft, name: str, variable: View) -> None:
    """Observe that each element exceeds the one before it."""
    *others, last = variable.axes
    pairs = last._replace(length=last.length.moved(-1))
    rises = draft.store(
        draft.internal("rises"), View((*others, pairs), lambda _: _ONE), as_data=True
    )
    loops, position = draft.loops(rises.axes)
    earlier, later = (
        variable.at({**position, last: shifted(position[pairs], step)}) for step in (0, 1)
    )
    draft.write(rises.at(position), Law("dinterval", (later, earlier)), loops)
    draft.ordered.append(name)


def write_censoring(
    draft: SpecDraft, variable: View, recorded: View, flags: Mapping[str, View]
) -> None:
    """The variable is missing where it is censored, and known to lie beyond its record."""
    loops, position = draft.loops(variable.axes)
    value, record = variable.at(position), recorded.at(position)
    tests = {side: flag.at(position) for side, flag in flags.items()}
    censored = call("||", *tests.values()) if len(tests) > 1 else next(iter(tests.values()))
    draft.write(value, call("ifelse", censored, call("/", 0, 0), record), loops, as_data=True)

    def as_data(purpose: str, expr: Expr) -> Expr:
        stored = draft.variable(draft.internal(purpose), variable.axes).at(position)
        draft.write(stored, expr, loops, as_data=True)
        return stored

    # A value on a cut counts as below it, so an exact value needs a cut that is lower still.
    limit, above = record, tests.get("right", _ONE)
    if "left" in tests:
        limit = as_data("limit", call("ifelse", censored, record, record - call("abs", record) - 1))
        above = 1 - tests["left"]
        if "right" in tests:
            above = above + 2 * tests["left"] * tests["right"]  # Both at once is refused, as a 2.
    draft.write(as_data("above", above), Law("dinterval", (value, limit)), loops)
