"""Draws that can be given more variables: BUGS expressions, random draws or Python functions."""

import copy
import inspect
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesrun.arrays import Array
from bayesrun.compiler.analysis.laws import parameters_of
from bayesrun.compiler.analysis.scope import Scope, Unshaped
from bayesrun.compiler.analysis.terms import Term
from bayesrun.compiler.analysis.variables import State, Variable
from bayesrun.compiler.numeric.completion import check_result_size
from bayesrun.errors import ModelError, Place, did_you_mean
from bayesrun.inputs.dataset import Axis
from bayesrun.inputs.index_usage import kept_axes
from bayesrun.language.bugs.parser import parse_expression, parse_model
from bayesrun.language.catalog import DISTRIBUTIONS, FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, Law, Number, Ref, Span, names_in
from bayesrun.language.spec.statements import Stochastic
from bayesrun.results.cells import labels_to_positions
from bayesrun.results.draws import Draws, layout_of
from bayesrun.results.layout import Layout, plain_axes

type Recipe = str | Callable[..., Any] | Mapping[str, Any]  # the last as `saved_recipes` makes it
type Made = tuple[Layout, Callable[[], Array]]


class ModelDraws(Draws):
    """Draws to which `derive` can add variables. `derived` has the recipe of each."""

    seed: int = 0

    def __init__(
        self,
        layouts: Mapping[str, Layout],
        shown: Sequence[str],
        fetch: Callable[[str], Array],
        chains: int,
        draws: int,
        variables: Mapping[str, Variable] | None = None,
    ) -> None:
        super().__init__(layouts, shown, fetch, chains, draws)
        self.derived: dict[str, Recipe] = {}
        self._variables = variables or {}

    def derive(self, /, **recipes: Recipe) -> Self:
        """A copy with more variables, each computed draw by draw. Later ones may use earlier ones.

        A recipe is one of:

        - a BUGS expression, in which a label can stand for a subscript;
        - `~` and a BUGS distribution, for one random draw from it at each draw of the others;
        - a function of the draws `p`, where `p["a"]` has the shape (chain, draw, ...), as must the
          result. If it takes a second argument, that is a seeded NumPy random generator.

        Example:
            fit.derive(better="a[Drug] > a[Placebo]", new_site="~ dnorm(mu, tau)")
            fit.derive(gap=lambda p: p["a[Drug]"] - p["a[Placebo]"])
        """
        result = self
        for name, recipe in recipes.items():
            result = result._with(name, recipe)
        return result

    def derive_like(self, other: "ModelDraws") -> Self:
        """A copy with the derived variables of `other`, which are draws of the same model.

        Any that cannot be made are left out. A loaded fit, for one, has only the values of a Python
        function, and not the function.
        """
        result = self
        for name, recipe in other.derived.items():
            with suppress(ModelError):
                result = result if isinstance(recipe, Mapping) else result._with(name, recipe)
        return result

    def saved_recipes(self) -> dict[str, Recipe]:
        """Recipes for `derive` that hold no code: a function is replaced by its values."""

        def values(name: str) -> Recipe:
            axes = [[axis.name, axis.labels] for axis in self.layouts[name].axes]
            return {"values": np.array(self[name]), "axes": axes}

        return {n: r if isinstance(r, str) else values(n) for n, r in self.derived.items()}

    def _with(self, name: str, recipe: Recipe) -> Self:
        if name in self.layouts:
            raise ModelError(f"There is already a variable called {name}.\nChoose another name.")
        is_saved = isinstance(recipe, Mapping) and set(recipe) == {"values", "axes"}
        if not re.fullmatch(r"[A-Za-z][\w.]*", name) or not (
            isinstance(recipe, str) or callable(recipe) or is_saved
        ):
            raise ModelError(
                f"derive cannot make {name}={str(recipe)[:80]!r}.\nGive a plain name and a BUGS "
                'expression or a function, as in derive(gap="theta[1] - theta[2]").'
            )
        if isinstance(recipe, str):
            layout, compute = self._from_text(name, recipe)
        elif isinstance(recipe, Mapping):
            axes = tuple(Axis(axis, labels and tuple(labels)) for axis, labels in recipe["axes"])
            layout, compute = self._from_values(name, recipe["values"], lambda _: axes)
        else:
            layout, compute = self._from_function(name, recipe)
        result = copy.copy(self)
        result.layouts, result.shown = {**self.layouts, name: layout}, (*self.shown, name)
        result.derived, result._fetched = {**self.derived, name: recipe}, {}
        result._fetch = lambda asked: compute() if asked == name else self[asked]
        return result

    def _random_numbers(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(f"derive {name}".encode())])

    def _from_function(self, name: str, function: Callable[..., Any]) -> Made:
        seen = copy.copy(self)
        seen._fetch, seen._fetched = self.__getitem__, {}
        parameters = inspect.signature(function).parameters.values()
        takes_two = sum(each.default is each.empty for each in parameters) == 2
        values = function(seen, self._random_numbers(name)) if takes_two else function(seen)

        def axes(values: Array) -> tuple[Axis, ...]:
            alike = {n: read for n, read in seen._fetched.items() if read.shape == values.shape}
            found = {self.layouts[n].axes for n in alike}
            if len(found) != 1 or any(_is_rearranged(values, read) for read in alike.values()):
                return plain_axes(name, values.ndim - 2)
            return found.pop()

        return self._from_values(name, values, axes)

    def _from_values(
        self, name: str, given: Any, axes: Callable[[Array], tuple[Axis, ...]]
    ) -> Made:
        values = np.asarray(given)
        if values.dtype.kind not in "biuf" or values.shape[:2] != (self.chains, self.draws):
            raise ModelError(
                f"{name} has the shape {values.shape} and the type {values.dtype}, but must be "
                f"numbers of the shape ({self.chains}, {self.draws}, ...), for each chain and draw."
                '\nWork along the last axes, as in p["a"].mean(axis=-1) or p["a"][..., 0].'
            )
        values = values.astype(float)
        return replace(layout_of(name, values), axes=axes(values)), lambda: values

    def _from_text(self, name: str, text: str) -> Made:
        place, text = Place(name, 1, text), labels_to_positions(self.layouts, text).strip()
        if text.startswith("~"):
            return self._from_law(name, _parse_law(name, text, place), place)
        expr = parse_expression(text)
        term = self._compile(place, [expr], lambda scope: scope.term(expr))
        constant = np.full(term.shape, not any(term.reads()))
        axes = self._labelled(name, self._axes(expr), term.shape)
        layout = Layout(name, np.ones(term.shape, bool), constant, axes, self._is_discrete(expr))

        def compute() -> Array:
            (values,) = self._evaluate(name, [term], term.shape)
            values = np.broadcast_to(values, (self.chains * self.draws, 1, *term.shape))
            return values.reshape(self.chains, self.draws, *term.shape)

        return layout, compute

    def _from_law(self, name: str, law: Law, place: Place) -> Made:
        """Random draws. A distribution of single numbers that is given arrays draws each cell."""
        row = DISTRIBUTIONS[law.name]
        terms = self._compile(place, law.parts, lambda scope: list(map(scope.term, law.parts)))
        shapes = {term.shape for term in terms} - {()}
        ranks = [row.rank, *(each.rank for each in parameters_of(row, len(law.args)))]
        by_cell = not any(ranks) and len(shapes) == 1
        single = law.map(lambda _: Number(1)) if by_cell else law
        compiled = self._compile(place, law.parts, lambda scope: scope.law(single))
        shape, parts = compiled.shape, list(compiled.parts)
        if by_cell:
            shape, ends = shapes.pop(), (law.lower, law.upper) if law.truncated else ()
            given = [at for at, part in enumerate((*law.args, *ends)) if part is not None]
            for at, term in zip(given, terms, strict=True):
                parts[at] = term
        values = self._evaluate(name, parts, shape)
        if by_cell:
            values = [part.reshape(len(part), -1) for part in values]
        leading = self.chains * self.draws, int(np.prod(shape)) if by_cell else 1
        with np.errstate(all="ignore"):
            drawn = compiled.with_values(values).draw(self._random_numbers(name), leading)
        if not np.isfinite(drawn).all():
            problem = f"{name} cannot be drawn, as an argument is missing or outside its range."
            raise ModelError(place.explain(problem, f"Check the arguments of {law.name}."))
        axes = next((own for own in map(self._axes, law.args) if len(own) == len(shape)), [])
        drawn = drawn.reshape(self.chains, self.draws, *shape)
        return self._from_values(name, drawn, lambda _: self._labelled(name, axes, shape))

    def _compile[T](self, place: Place, exprs: Sequence[Expr], make: Callable[[Scope], T]) -> T:
        variables = {
            name: self._variables.get(name) or Variable(name, self.layouts[name].shape)
            for name in names_in(*exprs)
            if name in self.layouts
        }
        try:
            with np.errstate(all="ignore"):
                return make(Scope.outside_loops(variables, place))
        except Unshaped as unknown:
            axes = (axis for name in variables for axis in self.layouts[name].axes)
            labels = [str(label) for axis in axes for label in axis.labels or ()]
            cure = did_you_mean(unknown.name, [*self.layouts, *labels])
            problem = f"There is no variable {'or label ' * bool(labels)}{unknown.name}."
            raise ModelError(place.explain(problem, cure)) from None

    def _evaluate(self, name: str, terms: Sequence[Term], shape: tuple[int, ...]) -> list[Array]:
        total = self.chains * self.draws
        check_result_size(name, total, int(np.prod(shape)))
        state = State({}, total)
        state.update({n: self[n].reshape(total, -1) for term in terms for n, _ in term.reads()})
        with np.errstate(all="ignore"):
            return [term.evaluate(state) for term in terms]

    def _axes(self, expr: Expr) -> list[Axis | None]:
        """The axes of an expression's value, as far as they are those of variables."""
        match expr:
            case Ref(name, indices):
                own = self.layouts[name].axes
                pairs = zip(own, indices or [Span()] * len(own), strict=False)
                kept = ((axis, i) for axis, i in pairs if isinstance(i, Span) or self._axes(i))
                return [_part(axis, index) for axis, index in kept]
            case Call(function, args):
                return kept_axes(function, list(map(self._axes, args)))
        return []

    def _labelled(
        self, name: str, axes: Sequence[Axis | None], shape: tuple[int, ...]
    ) -> tuple[Axis, ...]:
        plain = plain_axes(name, len(shape))
        if len(axes) != len(shape):
            return plain
        return tuple(
            axis if axis and len(axis.labels or range(size)) == size else other
            for axis, size, other in zip(axes, shape, plain, strict=True)
        )

    def _is_discrete(self, expr: Expr) -> bool:
        match expr:
            case Ref(name):
                return self.layouts[name].discrete
            case Call(function, args):
                return FUNCTIONS[function].whole == "always" or all(map(self._is_discrete, args))
        return isinstance(expr, Number)


def _parse_law(name: str, text: str, place: Place) -> Law:
    match parse_model(f"model {{ {name} {text}\n}}", name).statements:
        case (Stochastic(_, law),):
            return law
    raise ModelError(place.explain("This is not one distribution.", "Write ~ dnorm(mu, tau)."))


def _part(axis: Axis, index: Expr) -> Axis | None:
    match index:
        case Span(None, None):
            return axis
        case Span(Number(first), Number(last)) if axis.labels:
            return Axis(axis.name, axis.labels[int(first) - 1 : int(last)])
    return None


def _is_rearranged(values: Array, read: Array) -> bool:
    """Whether `values` are `read` in another order, so that its labels no longer apply."""
    if values.ndim < 3 or np.array_equal(values, read):
        return False
    values, read, order = values[0, :50], read[0, :50], np.argsort(read[0, :50])
    if values.shape[-1] > 2 and np.array_equal(values - values.min(), order):
        return True
    return np.array_equal(np.sort(values), np.sort(read))
