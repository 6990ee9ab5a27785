"""Dataclasses that are quick to define and to make.

`dataclass` compiles source for each method of each class, which came to a sixth of a short run. Here only `__init__` is
compiled, and only when the first instance is made. Nothing but the type checker forbids changes, since a frozen
dataclass takes thrice as long to construct.
"""

from __future__ import annotations

from dataclasses import MISSING, Field, dataclass, field
from enum import Enum
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def mutable(cls: type[_T]) -> type[_T]:
    """Make a record that changes, and so is compared by identity."""
    made: Any = cls
    made._defaults = getattr(cls, "_defaults", {}) | {it: vars(cls).get(it, MISSING) for it in cls.__annotations__}
    made.__init__, made.__repr__ = _first_init, _shown
    made.__match_args__, made.__dataclass_fields__ = tuple(made._defaults), _Fields()  # type: ignore[misc]
    return cls


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def node(cls: type[_T]) -> type[_T]:
    """Make an immutable record that is compared by identity."""
    own = tuple(mutable(cls).__annotations__)
    body = {name: it for name, it in vars(cls).items() if name not in own and name not in ("__dict__", "__weakref__")}
    return type(cls.__name__, cls.__bases__, {**body, "__slots__": own, "__reduce__": _taken_apart})


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[_T]) -> type[_T]:
    """Make an immutable record that is compared by value."""
    made: Any = node(cls)
    values = attrgetter("__class__", *made.__match_args__)
    made.__eq__ = lambda self, other: values(self) == values(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(values(self))
    return made  # type: ignore[no-any-return]


def _first_init(self: Any, *arguments: object, **named: object) -> None:
    cls = type(self)
    parameters, lines = ["self"], ["pass"]
    for name, default in cls._defaults.items():
        parameters.append(name if default is MISSING else f"{name}=defaults['{name}']")
        made = f"defaults['{name}'].default_factory() if {name} is defaults['{name}'] else "
        lines.append(f"self.{name} = {made if isinstance(default, Field) else ''}{name}")
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(lines)}", scope := {"defaults": cls._defaults})
    cls.__init__ = scope["__init__"]
    cls.__init__(self, *arguments, **named)


class _Fields:
    """Lets `replace`, `fields` and their kin take a record. Few records are ever given to one."""

    def __get__(self, _: object, cls: Any) -> object:
        defaults = {name: default for name, default in cls._defaults.items() if default is not MISSING}
        body = {**defaults, "__annotations__": dict.fromkeys(cls._defaults, object), "__doc__": cls.__name__}
        twin: Any = dataclass(type(cls.__name__, (), body), init=False, repr=False, eq=False)
        cls.__dataclass_fields__ = twin.__dataclass_fields__
        return cls.__dataclass_fields__


def _taken_apart(self: Any) -> tuple[type, tuple[object, ...]]:
    return type(self), tuple([getattr(self, name) for name in self.__match_args__])


def _shown(self: Any) -> str:
    return f"{type(self).__name__}({', '.join(map(repr, _taken_apart(self)[1]))})"


class Tag(Enum):
    """An enum to be a key. `Enum` has its hash worked out in Python, which came to a twentieth of some analyses."""

    __hash__ = object.__hash__
