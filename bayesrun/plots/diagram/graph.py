"""A spec as nodes, arrows and plates, without its sizes and scaffolding."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bayesrun.language.catalog import DISTRIBUTIONS, FUNCTIONS
from bayesrun.language.spec.expressions import Call, Expr, Number, Ref, Span, children, names_in
from bayesrun.language.spec.statements import Definition, Loop, Spec, Stochastic, names_read
from bayesrun.language.spec.text import expression_text, statement_text


@dataclass(frozen=True)
class GraphPlate:
    """Loops with the same counter and the same end, such as 1:T and 2:T, are one plate."""

    counter: str
    end: Expr

    @classmethod
    def of(cls, loop: Loop) -> "GraphPlate":
        last = loop.over.last if isinstance(loop.over, Span) else None
        return cls(loop.counter, last or loop.over)


@dataclass(frozen=True)
class GraphNode:
    """One variable of the diagram."""

    name: str
    plates: tuple[GraphPlate, ...]
    parents: tuple[str, ...]
    discrete: bool
    observed: bool
    deterministic: bool


@dataclass(frozen=True)
class ModelGraph:
    """The nodes, the caption of each plate, and the text of the statements."""

    nodes: tuple[GraphNode, ...]
    captions: Mapping[GraphPlate, str]
    statements: tuple[str, ...]


def graph_of(spec: Spec, given: Collection[str]) -> ModelGraph:
    """`given` names the variables that have data."""
    model = _Reader(spec, given)
    nodes = tuple(map(model.node, model.shown))
    texts = (model.text(s) for s in spec.definitions if s.target.name in model.shown)
    plates = dict.fromkeys(plate for node in nodes for plate in node.plates)
    return ModelGraph(nodes, {p: model.caption(p) for p in plates}, tuple(dict.fromkeys(texts)))


def _values_read(*exprs: Expr) -> Iterator[Ref]:
    """The references whose values matter, which leaves out sizes."""
    pending = list(reversed(exprs))
    while pending:
        expr = pending.pop()
        if isinstance(expr, Ref):
            yield expr
        if not isinstance(expr, Span) and getattr(expr, "function", "") not in ("dim", "length"):
            pending.extend(reversed(children(expr)))


def _plates_over(element: Ref, loops: Sequence[Loop]) -> tuple[GraphPlate, ...]:
    """In the order of the element's indices."""
    plates = {loop.counter: GraphPlate.of(loop) for loop in loops}
    return tuple(plates[name] for name in names_in(*element.indices) if name in plates)


class _Reader:
    def __init__(self, spec: Spec, given: Collection[str]) -> None:
        self.spec, form = spec, spec.form
        self.internal = set(form.internal if form else ())
        self.dimensions = {d.size_name: d.name for d in form.dimensions} if form else {}
        self.given = {*given, *(statement.target.name for statement in spec.data_block)}
        self.given |= {entry.name for entry in form.inputs} if form else set()
        self.definitions: dict[str, list[Definition]] = {}
        self.reads: dict[str, list[str]] = {}
        self.uses: dict[str, list[tuple[GraphPlate, ...]]] = {}
        self.whole: set[str] = set()
        for statement in spec.definitions:
            self._read(statement)
        self._settle_whole()
        mentioned = {name for statement in spec.definitions for name in names_read(statement)}
        sizes = {name for name in mentioned - set(self.uses) if not self._is_random(name)}
        hidden = self.internal | sizes | set(self.dimensions)
        self.shown = dict.fromkeys(n for n in (*self.definitions, *self.uses) if n not in hidden)

    def _read(self, statement: Definition) -> None:
        target, counters = statement.target, {loop.counter for loop in statement.loops}
        self.definitions.setdefault(target.name, []).append(statement)
        parents = self.reads.setdefault(target.name, [])
        for read in _values_read(*target.indices, *statement.inputs):
            if read.name not in counters:
                parents.append(read.name)
                self.uses.setdefault(read.name, []).append(_plates_over(read, statement.loops))
                self.whole.update(index.name for index in read.indices if isinstance(index, Ref))
        if isinstance(statement, Stochastic):
            row = DISTRIBUTIONS[statement.law.name]
            for parameter, argument in zip(row.parameters, statement.law.args, strict=False):
                if parameter.domain.whole and isinstance(argument, Ref):
                    self.whole.add(argument.name)

    def _settle_whole(self) -> None:
        """Data are discrete if used as an index or a count; the rest, if defined to be."""
        self.whole.update(self.definitions)
        while wrong := [
            name
            for name, own in self.definitions.items()
            if name in self.whole and not all(map(self._gives_whole, own))
        ]:
            self.whole.difference_update(wrong)

    def _gives_whole(self, statement: Definition) -> bool:
        if isinstance(statement, Stochastic):
            return DISTRIBUTIONS[statement.law.name].discrete
        counters = {loop.counter for loop in statement.loops}

        def whole(expr: Expr) -> bool:
            if isinstance(expr, Call):
                rule = FUNCTIONS[expr.function].whole
                return rule == "always" or (rule != "never" and all(map(whole, expr.args)))
            if isinstance(expr, Ref):
                return expr.name in self.whole or expr.name in counters
            return not isinstance(expr, Number) or float(expr.value).is_integer()

        return whole(statement.value)

    def _is_random(self, name: str) -> bool:
        return any(isinstance(each, Stochastic) for each in self.definitions.get(name, ()))

    def _sources(self, name: str) -> list[str]:
        """What a variable reads, directly or through internal variables."""
        found = list(dict.fromkeys(self.reads.get(name, ())))
        for source in found:
            if source in self.internal:
                found += [each for each in self.reads.get(source, ()) if each not in found]
        return found

    def node(self, name: str) -> GraphNode:
        own, sources = self.definitions.get(name, ()), self._sources(name)
        nests = [_plates_over(each.target, each.loops) for each in own] or self.uses[name]
        plates = max(nests, key=len)
        if self.spec.form:
            plates = tuple(p for p in plates if expression_text(p.end) in self.dimensions)
        random = any(map(self._is_random, [name, *self.internal.intersection(sources)]))
        return GraphNode(
            name,
            plates=plates,
            parents=tuple(source for source in sources if source in self.shown),
            discrete=name in self.whole,
            observed=not own or (random and name in self.given),
            deterministic=bool(own) and not random,
        )

    def text(self, statement: Definition) -> str:
        """What the Python form built from internal variables is quoted as the user wrote it."""
        built = self.internal.intersection(self.reads[statement.target.name])
        return (statement.place.text if built else "") or statement_text(statement)

    def caption(self, plate: GraphPlate) -> str:
        loops = (loop for each in self.spec.definitions for loop in each.loops)
        ranges = [loop.over for loop in loops if GraphPlate.of(loop) == plate]
        over = _widest(ranges)
        if not (isinstance(over, Span) and over.first):
            return f"{plate.counter} in {expression_text(over)}"
        end = expression_text(plate.end)
        if end in self.dimensions:
            return f"{plate.counter} in {self.dimensions[end]}"
        return f"{plate.counter} = {expression_text(over.first)} … {end}"


def _widest(ranges: Sequence[Expr]) -> Expr:
    return next((each for each in ranges if getattr(each, "first", 0) == Number(1)), ranges[0])
