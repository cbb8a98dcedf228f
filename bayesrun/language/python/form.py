"""The base of model classes: it turns the nodes of a class body into a spec."""

from collections.abc import Mapping
from typing import Any, NoReturn

from bayesrun.errors import ModelError
from bayesrun.language.python.members import ClassBody, Members
from bayesrun.language.python.nodes import Dim, Node
from bayesrun.language.python.source_lines import class_text, here, misuse
from bayesrun.language.python.to_spec import lower
from bayesrun.language.spec.statements import Spec


class _FormType(type):
    """Runs the body of a model class in a `ClassBody`, and keeps that body and its text."""

    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **options: Any) -> ClassBody:
        bodies = (_body(each) for base in reversed(bases) for each in reversed(base.__mro__))
        return ClassBody({key: value for body in bodies for key, value in body.items()})

    def __new__(
        cls, name: str, bases: tuple[type, ...], body: dict[str, Any], /, **options: Any
    ) -> "_FormType":
        if isinstance(body, ClassBody):
            body.close()
        # A node called `prior` or `fit` is part of the model, and leaves the method in place.
        attributes = {key: value for key, value in body.items() if not _hides(key, value, bases)}
        attributes["_class_body"] = dict(body)
        has_nodes = any(isinstance(value, Node | Dim) for value in body.values())
        inherits = any(getattr(base, "_class_texts", ()) for base in bases)
        own = [class_text()] if has_nodes or inherits else []
        earlier = (text for base in bases for text in getattr(base, "_class_texts", ()))
        attributes["_class_texts"] = tuple(dict.fromkeys([*earlier, *own]))
        return super().__new__(cls, name, bases, attributes, **options)

    def __setattr__(cls, name: str, value: Any) -> None:
        _refuse_late_change(cls, name, value)
        super().__setattr__(name, value)


def _refuse_late_change(cls: type, name: str, value: Any) -> None:
    """Only a class's body and its keywords make the spec, so an assignment would do nothing."""
    is_member = isinstance(getattr(cls, name, None), Node | Dim) and name != "spec"
    if is_member or isinstance(value, Node | Dim):
        raise misuse(
            f"Assigning {name} here does not change the model.",
            f"Define it in the body of the class, or replace it: {cls.__name__}({name}=...).",
        )


def _body(cls: type) -> Mapping[str, Any]:
    return vars(cls).get("_class_body", vars(cls))


def _hides(name: str, value: Any, bases: tuple[type, ...]) -> bool:
    """Whether a member of the model has the name of an inherited method."""
    inherited = (getattr(base, name) for base in bases if hasattr(base, name))
    return isinstance(value, Node | Dim | float | int | list) and any(
        callable(attribute) or isinstance(attribute, property) for attribute in inherited
    )


class PythonForm(metaclass=_FormType):
    """Makes the `spec` of a class. A keyword replaces the node of its name by a node or number."""

    spec: Spec
    _class_texts: tuple[str, ...]

    def __init__(self, /, *mistaken: NoReturn, **replacements: Any) -> None:
        members, name = Members(), type(self).__name__
        if mistaken:
            raise misuse(
                f"{name}(...) takes only nodes to replace, each by its name.",
                f"Data go to {name}().fit(data), and BUGS text to Model.from_jags(text).",
            )
        for cls in reversed(type(self).__mro__):
            members.add_class(_body(cls))
        members.add_replacements(name, replacements)
        texts = [*self._class_texts, *([here().text] if replacements else [])]
        self.spec = lower(members, name, "\n\n\n".join(texts) if all(texts) else "")
        if not self.spec.statements:
            raise ModelError(
                f"{name} defines no variables.\n"
                "Write them in the body of a subclass, as in theta = Beta(1, 1)."
            )

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse_late_change(type(self), name, value)
        super().__setattr__(name, value)
