"""One activation of a function, and the instances of one that have a summary each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import NamedTuple

from launchlint import ir
from launchlint.core.records import mutable
from launchlint.effects.values import Operand, Pointer, Reference, Step, Value
from launchlint.languages.evaluation.state import State
from launchlint.symbolic.terms import Atom

Bindings = dict[str, "ir.Type | Value"]
"""Template arguments, by the parameter's name."""


SCALARS = (ir.Kind.INTEGER, ir.Kind.REAL, ir.Kind.POINTER)


def is_vague(type: ir.Type) -> bool:
    """Whether a value's own type would say more than this declared one."""
    return type.kind is ir.Kind.PARAMETER or (type.kind is ir.Kind.UNKNOWN and not type.name)


@mutable
class Target:
    """Where some jumps meet, and the paths that are on their way there."""

    states: list[State] = field(default_factory=list)
    label: object = field(default_factory=object)


@mutable
class Exits:
    """Where `break` and `continue` leave their paths. A `switch` takes no `continue`."""

    scopes: int
    breaks: Target = field(default_factory=Target)
    continues: Target | None = None


@mutable
class Frame:
    function: ir.Function | None
    calls: tuple[Step, ...] = ()
    bindings: Bindings = field(default_factory=dict)
    this: Pointer | None = None
    outer: Frame | None = None
    """For a lambda, the frame whose variables it sees."""
    stands_at: ir.Span | None = None
    """For a function of the prelude, the user's call, where all that it does is reported."""
    variables: dict[ir.Variable, Reference] = field(default_factory=dict)
    packs: dict[ir.Variable, list[Operand]] = field(default_factory=dict)
    scopes: list[list[Reference]] = field(default_factory=list)
    """The objects that each open block owns."""
    locals: list[Atom] = field(default_factory=list)
    exits: list[Exits] = field(default_factory=list)
    gotos: dict[str, Target] = field(default_factory=dict)
    returns: Target = field(default_factory=Target)
    result: Reference | None = None

    def lookup(self, variable: ir.Variable) -> Reference | None:
        found = self.variables.get(variable)
        return self.outer.lookup(variable) if found is None and self.outer else found

    def pack(self, variable: ir.Variable) -> list[Operand] | None:
        found = self.packs.get(variable)
        return self.outer.pack(variable) if found is None and self.outer else found

    def resolve(self, type: ir.Type) -> ir.Type:
        """Replace the template parameters in a type by their arguments."""
        if not self.bindings:
            return type
        if type.kind is ir.Kind.PARAMETER:
            bound = self.bindings.get(type.name)
            if isinstance(bound, ir.Type):
                return bound._replace(const=bound.const or type.const, volatile=bound.volatile or type.volatile)
        elif type.element is not None:
            return type._replace(element=self.resolve(type.element))
        elif type.arguments:
            resolved = (self.resolve(each) if isinstance(each, ir.Type) else each for each in type.arguments)
            return type._replace(arguments=tuple(resolved))
        return type


class Variant(NamedTuple):
    """Types decide which functions a template calls, so each set of them has a summary. Numbers do not."""

    function: ir.Function
    types: tuple[tuple[str, ir.Type], ...]
    parameters: tuple[ir.Type, ...]
    this: ir.Type | None
    on_device: bool
    in_detail: bool
    """For device code, whether short loops are followed turn by turn, as exact ranges of memory need."""

    @staticmethod
    def of(
        function: ir.Function,
        bindings: Bindings,
        given: Sequence[ir.Type],
        this: ir.Type | None,
        *,
        on_device: bool = False,
        in_detail: bool = False,
    ) -> Variant:
        frame, declared = Frame(None, bindings=bindings), function.parameters
        count = len(given) if declared and declared[-1].pack else len(declared)
        pairs = zip((declared[min(i, len(declared) - 1)].type for i in range(count)), given, strict=False)
        return Variant(
            function,
            tuple(sorted((name, it) for name, it in bindings.items() if isinstance(it, ir.Type))),
            tuple(_parameter(frame.resolve(type), actual) for type, actual in pairs),
            this._replace(const=False, size=None) if this else None,
            on_device,
            on_device and in_detail,
        )


def _parameter(declared: ir.Type, given: ir.Type) -> ir.Type:
    """The declared type, unless the argument's says more."""
    if declared.kind is ir.Kind.REFERENCE:
        wanted = declared.element or ir.UNKNOWN
        given = (given.element or ir.UNKNOWN) if given.kind is ir.Kind.REFERENCE else given
        is_instance = wanted.record == given.record != "" and wanted.arguments != given.arguments
        return declared._replace(element=given) if is_vague(wanted) or is_instance else declared
    if declared.kind is ir.Kind.ARRAY:
        return ir.Type(ir.Kind.POINTER, size=8, element=declared.element)
    return given if is_vague(declared) else declared
