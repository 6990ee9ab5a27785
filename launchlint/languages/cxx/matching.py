"""Tell which of a unit's definitions is that of a function which another unit declares."""

from __future__ import annotations

from launchlint import ir
from launchlint.languages.cxx.neighbours import Neighbour
from launchlint.languages.cxx.unit import Identity, Unit


def _may_be_the_same(one: ir.Type, other: ir.Type) -> bool:
    """A type from a missing header is made up in each parse, and not always alike."""
    if ir.Kind.UNKNOWN in (one.kind, other.kind) and "void" not in (one.name, other.name):
        return True
    if one.element and other.element:
        is_alike = one.element.const == other.element.const and _may_be_the_same(one.element, other.element)
        return is_alike and (one.kind is ir.Kind.REFERENCE) == (other.kind is ir.Kind.REFERENCE)
    arguments = zip(one.arguments, other.arguments, strict=False)
    return (one.kind, one.name) == (other.kind, other.name) and all(
        _may_be_the_same(a, b) if isinstance(a, ir.Type) and isinstance(b, ir.Type) else a == b for a, b in arguments
    )


def _has_c_linkage(usr: str) -> bool:
    """Clang puts a `#` between a C++ function's name and its parameters."""
    return "#" not in usr


class Wanted:
    def __init__(self, function: ir.Function, identity: Identity) -> None:
        self._function = function
        self._usr = identity.usr
        self._word = identity.spelling.partition("<")[0]

    def among(self, unit: Unit | Neighbour) -> list[str]:
        """The keys of the definitions that it may be."""
        named = (key for key in unit.definitions() if key.partition("@")[0].partition("<")[0] == self._word)
        found = {key: identity for key in named if (identity := unit.identity(key)).is_external}
        # A call leads to the template, and so does not say whether a specialization is what runs.
        special = [key for key, each in found.items() if each.pattern_usr == self._usr != each.usr]
        exact = [key for key, each in found.items() if self._usr and each.usr == self._usr]
        return exact + special or [key for key, each in found.items() if self._fits(unit.signature(key), each.usr)]

    def _fits(self, found: ir.Function, usr: str) -> bool:
        """A `.c` file is parsed as C++ too, and a C function is the same in every namespace."""
        wanted = self._function
        is_c = _has_c_linkage(self._usr) and (_has_c_linkage(usr) or "::" not in found.name)
        return (
            (found.name == wanted.name or is_c)
            and (found.const, len(found.parameters)) == (wanted.const, len(wanted.parameters))
            and all(_may_be_the_same(a.type, b.type) for a, b in zip(found.parameters, wanted.parameters, strict=True))
        )
