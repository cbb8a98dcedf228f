"""Which name each node has, through a class body, its subclasses and replacements."""

from collections.abc import Mapping
from typing import Any

from bayesrun.errors import ModelError, did_you_mean
from bayesrun.language.python.declarations import LIKELIHOODS, Observable, Random
from bayesrun.language.python.nodes import Dim, Node, Over, as_node
from bayesrun.language.python.source_lines import misuse

type Member = Node | Dim


class ClassBody(dict[str, Any]):
    """The namespace of a model class, which catches slips that Python lets pass in silence."""

    def __init__(self, inherited: Mapping[str, Any]) -> None:
        super().__init__()
        self._names = {id(value): name for name, value in inherited.items()}
        self._likelihoods: dict[Node, str] = {}
        self._opened = LIKELIHOODS.set(self._likelihoods)
        self._read = {
            name
            for name, value in inherited.items()
            if isinstance(value, Observable) and value.is_from_class
        }

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        self._read.add(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        if name in self and any(isinstance(x, Node | Dim) for x in (value, self.get(name))):
            raise misuse(
                f"{name} is defined twice.",
                "Give each node its own name. To build one in parts, use an Array.",
            )
        _check_finished(name, value)
        if isinstance(value, Node) and not isinstance(value, Dim):
            first = self._names.setdefault(id(value), name)
            if first != name:
                if isinstance(value, Observable) and first not in self._read:
                    raise _one_node_twice(first, name)
                value = Over(value, None)
        super().__setitem__(name, value)

    def close(self) -> None:
        """Refuses lines that would have no effect, once the whole body has run."""
        LIKELIHOODS.reset(self._opened)
        for name, node in self.items():
            if isinstance(node, Observable):
                node.closed = True
            if isinstance(node, Random) and node.is_from_class and node.copied_at:
                problem = f"This makes a new node, and leaves {name} as it was."
                cure = f"Write the call on the line that defines {name}."
                raise ModelError(node.copied_at.explain(problem, cure))
        for term, title in self._likelihoods.items():
            if id(term) not in self._names and not term._is_used:
                problem = f"This {title} has no name, so it would be left out of the model."
                cure = "Give it a line of its own, as in likelihood = ..., and not in a list."
                raise ModelError(term.place.explain(problem, cure))


def _check_finished(name: str, value: Any) -> None:
    """Refuses `.observed` without its brackets, and a stray comma: both would lose the node."""
    if isinstance(getattr(value, "__self__", None), Node):
        raise misuse(f".{value.__name__} is not called.", f"Write .{value.__name__}(...).")
    if isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], Node | Dim):
        raise misuse(f"The comma at the end makes {name} a tuple.", "Remove it.")


def _one_node_twice(first: str, second: str) -> ModelError:
    return misuse(
        f"{first} and {second} are given the very same node, so they would always be equal.",
        "For two independent variables, write the distribution out twice.",
    )


class Members:
    """A model's nodes and dimensions by name. A later one takes over the name's references.

    `replaced` has, by the id of a replacement, the old member and the model that it was in.
    """

    def __init__(self) -> None:
        self.current: dict[str, Member] = {}
        self.replaced: dict[int, tuple[Member, Members]] = {}
        self._names: dict[int, str] = {}

    def name_of(self, member: Member) -> str | None:
        return self._names.get(id(member))

    def current_node(self, node: Node) -> Node:
        """The node that now has this one's name: itself, unless it has been replaced."""
        name = self.name_of(node)
        current = node if name is None else self.current[name]
        assert isinstance(current, Node)
        return current

    def add_class(self, attributes: Mapping[str, Any]) -> None:
        before = self._snapshot()
        for name, value in attributes.items():
            if isinstance(value, Node | Dim) or name in self.current:
                self._set(name, value, before)

    def add_replacements(self, model: str, replacements: Mapping[str, Any]) -> None:
        before = self._snapshot()
        for name, value in replacements.items():
            if name not in self.current:
                known = f"It has {', '.join(self.current)}. Data are given to fit()."
                raise misuse(
                    f"{model} has no node called {name}.", did_you_mean(name, self.current) or known
                )
            self._set(name, value, before)

    def _snapshot(self) -> "Members":
        snapshot = Members()
        snapshot.current, snapshot.replaced = dict(self.current), dict(self.replaced)
        snapshot._names = dict(self._names)
        return snapshot

    def _set(self, name: str, value: Any, before: "Members") -> None:
        if not name.isidentifier():
            raise misuse(f"{name!r} cannot be a node's name.", "Use a Python identifier.")
        old = self.current.get(name)
        if old is value:
            return
        member = value if old is None else _like(name, old, value)
        first = self._names.setdefault(id(member), name)
        if first != name and isinstance(member, Node):
            if isinstance(member, Observable) and not member.is_from_class:
                raise _one_node_twice(first, name)
            member = Over(member, None)
            self._names[id(member)] = name
        if old is not None:
            self.replaced[id(member)] = (old, before)
        self.current[name] = member


def _like(name: str, old: Member, value: Any) -> Member:
    """The replacement as a member of the same kind as the one that it replaces."""
    if not isinstance(old, Dim):
        return as_node(value)
    new = value if isinstance(value, Node | Dim) else Dim(value)
    if not isinstance(new, Dim) or (isinstance(old, Node) and not isinstance(new, Node)):
        raise misuse(f"{name} can be replaced only by another {type(old).__name__}.")
    return new
