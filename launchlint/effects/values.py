"""The values that effects speak of, and the places that hold them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import auto
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from launchlint import ir
from launchlint.core.records import Tag, node, record
from launchlint.models import Memory
from launchlint.symbolic import terms
from launchlint.symbolic.terms import ZERO, Atom, Term

if TYPE_CHECKING:
    from launchlint.effects.rewriting import Rewriting

Key: TypeAlias = Term | str
"""A byte offset, or a field's name."""


class Step(NamedTuple):
    """A call on the way from a root."""

    span: ir.Span
    callee: str


class Site(NamedTuple):
    """A place in the code, and the calls by which this run came there."""

    span: ir.Span
    calls: tuple[Step, ...] = ()

    @property
    def spans(self) -> tuple[ir.Span, ...]:
        """Each call's, and last its own."""
        return (*(call.span for call in self.calls), self.span)

    def at_depth(self, depth: int) -> ir.Span:
        """The site as seen from the function that is `depth` calls from the root."""
        return self.calls[depth].span if depth < len(self.calls) else self.span

    def shared_depth(self, other: Site) -> int:
        """The depth of the innermost call that both sites lie in."""
        pairs = zip(self.calls, other.calls, strict=False)
        return next((i for i, (a, b) in enumerate(pairs) if a != b), min(len(self.calls), len(other.calls)))


class Local:
    """A meaning that is stated in one function's terms."""

    __slots__ = ()

    def moved(self, to: Rewriting) -> Local:
        raise NotImplementedError


@node
class Allocation(Local):
    """The meaning of an atom that is the address of an object."""

    memory: Memory
    site: Site | None = None
    size: Term | None = None
    automatic: bool = False
    """Whether it is a local variable or a temporary."""
    certain: bool = True
    """False if only its kind is known, so that it may be null, or the same as another."""
    variable: ir.Variable | None = None
    """For a global or static variable."""
    is_stream_ordered: bool = False

    @property
    def name(self) -> str:
        return self.variable.name if self.variable else ""

    def moved(self, to: Rewriting) -> Allocation:
        if self.variable:
            return self
        site = to.site(self.site) if self.site else None
        size = to.optional(self.size)
        return Allocation(self.memory, site, size, self.automatic, self.certain, None, self.is_stream_ordered)


class Field(str):
    """A member's name as a key of a path. It is equal to the plain name, and also knows its class."""

    record: str
    points_to: Allocation | None
    """For a container's items, the kind of memory that its type gives them."""

    def __new__(cls, name: str, record: str, points_to: Allocation | None = None) -> Field:
        made = super().__new__(cls, name)
        made.record, made.points_to = record, points_to
        return made


class Input(NamedTuple):
    """The meaning of an unknown that a function was given: a parameter, or `this`."""

    name: str


class Source(Tag):
    """The meaning of some other unknowns."""

    UNKNOWN_CALL = auto()
    STATUS = auto()
    ATOMIC = auto()
    BLURRED = auto()
    """A value that a loop changes by no rule that the analysis could find."""
    TURN = auto()
    """How many more turns a loop has made."""
    WRITTEN = auto()
    """What a copy or a kernel left in memory."""
    SETTING = auto()
    """The address of something that is kept for the calling thread."""
    FIRST_CALL = auto()
    """The address of the flag that says whether a static variable has been initialized."""


class Place(NamedTuple):
    """An object, and a path into it: an offset, then for each member on the way its name and an offset."""

    base: Atom
    path: tuple[Key, ...] = (ZERO,)

    @property
    def offset(self) -> Term:
        offset = self.path[-1]
        assert isinstance(offset, Term)
        return offset

    def moved(self, distance: Term) -> Place:
        return Place(self.base, (*self.path[:-1], terms.add(self.offset, distance)))

    def member(self, name: str) -> Place:
        return Place(self.base, (*self.path, name, ZERO))


class Pointer(NamedTuple):
    place: Place
    target: ir.Type


@record
class Reference:
    """An lvalue: what an expression names before anything is read from it."""

    place: Place
    type: ir.Type
    span: ir.Span


@node
class Aggregate:
    """The contents of a struct or an array. What `items` lacks is an unknown part of `rest`."""

    rest: Term
    items: Mapping[Key, Value]
    type: ir.Type = ir.UNKNOWN


@record
class Closure:
    function: ir.Function
    frame: Any
    """Its language's record of the variables that it sees."""
    site: Site


@record
class FunctionValue:
    name: ir.FunctionName
    site: Site
    written: tuple[ir.Type | Term, ...] = ()
    """Its template arguments, as they were where it was named."""
    inherited: Mapping[str, Any] | None = None
    """Those of the function that named it, which a static method of the same class shares."""


Value: TypeAlias = Term | Pointer | Aggregate | Closure | FunctionValue
Operand: TypeAlias = Value | Reference

PART, ITEM, SHIFTED, TOUCHED = "part", "item", "shifted", "touched"
ADDRESS, POINTEE, TEMPLATE, FUNCTION = "address", "pointee", "template", "function"
COUNT = "count"
"""What an unread method such as `size` gave. Its meaning is the call's spelling."""


def as_term(value: Value) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, Pointer):
        base, path = place = value.place
        if len(path) == 1 and isinstance(path[0], Term):
            return terms.add(base.term, path[0])
        return terms.apply(ADDRESS, base.term, detail=place)
    if isinstance(value, Aggregate):
        return terms.apply("whole", value.rest, *map(as_term, value.items.values())) if value.items else value.rest
    return terms.apply(FUNCTION, detail=value.site.span)


def as_place(value: Value) -> Place:
    """What a value points to."""
    if isinstance(value, Pointer):
        return value.place
    term = as_term(value)
    if (atom := term.atom) and atom.operator not in (ADDRESS, terms.SELECT):
        return Place(atom)
    addresses = [
        monomial[0]
        for monomial, factor in term.parts
        if factor == 1 and len(monomial) == 1 and (len(term.parts) == 1 or allocation_of(monomial[0]))
    ]
    if len(addresses) != 1:
        return Place(terms.apply(POINTEE, term).parts[0][0][0])
    base = addresses[0]
    offset = terms.subtract(term, base.term)
    if isinstance(base.meaning, Place):
        return base.meaning.moved(offset)
    if base.operator == terms.SELECT and ZERO in base.operands[1:]:  # Nothing is reached through the null side.
        return as_place(base.operands[1] if base.operands[2] == ZERO else base.operands[2]).moved(offset)
    return Place(base, (offset,))


def allocation_of(base: Atom) -> Allocation | None:
    if isinstance(base.meaning, Allocation):
        return base.meaning
    if isinstance(base.meaning, Place):
        return allocation_of(base.meaning.base)
    if base.operator in (terms.SELECT, ITEM):
        sides = base.operands[1 if base.operator == terms.SELECT else 2 :]
        known = [found for side in sides if side.parts and (found := allocation_of(as_place(side).base))]
        if {each.memory for each in known} == {Memory.MANAGED, Memory.PAGEABLE}:
            # Code falls back on `malloc` where the GPU can address that too.
            known = [each for each in known if each.memory is Memory.MANAGED]
        if known:
            is_one_kind = all(each.memory is known[0].memory for each in known)
            return Allocation(known[0].memory if is_one_kind else Memory.UNKNOWN, known[0].site, certain=False)
    return None


_MIRRORED = Allocation(Memory.DEVICE, certain=False)
MIRROR = "mirror"


def mirror(place: Place) -> Place:
    """The device's copy of a place. Memory that the device can address has none."""
    if (own := allocation_of(place.base)) and own.memory in (Memory.DEVICE, Memory.MANAGED):
        return place
    return Place(terms.apply(MIRROR, place.base.term, detail=_MIRRORED).parts[0][0][0], place.path)


def turns_in(place: Place) -> list[Atom]:
    """The counts of loops' turns that the place depends on."""
    parts = (each for each in (place.base.term, *place.path) if isinstance(each, Term) and each.has(Source.TURN))
    return [atom for each in parts for atom in each.leaves() if atom.meaning is Source.TURN]


def part(value: Value, key: Key) -> Value:
    """One item of a struct or an array."""
    if isinstance(value, Aggregate):
        if (item := value.items.get(key)) is not None:
            return item
        if value.rest == ZERO:
            return ZERO
        value = value.rest
    whole = as_term(value)
    if isinstance(key, str):
        return terms.apply(PART, whole, detail=key)
    if (atom := whole.atom) and atom.operator == SHIFTED:
        whole, key = atom.operands[0], terms.add(key, atom.operands[1])
    return terms.apply(PART, whole, key)


def shifted(array: Value, offset: Term) -> Value:
    """The items of an array from this offset on."""
    if offset == ZERO or array == ZERO:
        return array
    if isinstance(array, Aggregate):
        items: dict[Key, Value] = {
            terms.subtract(key, offset): item for key, item in array.items.items() if isinstance(key, Term)
        }
        return Aggregate(as_term(shifted(array.rest, offset)), items)
    if (atom := as_term(array).atom) and atom.operator == SHIFTED:
        return shifted(atom.operands[0], terms.add(offset, atom.operands[1]))
    return terms.apply(SHIFTED, as_term(array), offset)


def is_inherited(value: Value) -> bool:
    """Whether it is what a function was given, or found in memory, so that a caller may know more of it."""
    atom = as_term(value).atom if isinstance(value, Term | Pointer) else None
    while atom and atom.operator in (PART, SHIFTED, TOUCHED):
        if atom.meaning == "*":
            return True
        atom = atom.operands[0].atom
    return atom is not None and isinstance(atom.meaning, Input)


def touched(value: Value, *, keeps_handles: bool, by: Term | None = None) -> Value:
    """An object after code that may have changed it. What only a caller knows of it is left for the caller to lose."""
    by = by or terms.unknown()
    match value:
        case Aggregate(rest, items, type):
            kept = (
                {key: touched(item, keeps_handles=True, by=by) for key, item in items.items()} if keeps_handles else {}
            )
            if not keeps_handles and not (items and is_inherited(rest)):
                rest = as_term(value)
            return Aggregate(as_term(touched(rest, keeps_handles=keeps_handles, by=by)), kept, type)
        case Term() if (atom := value.atom) and atom.operator == TOUCHED:
            return terms.apply(TOUCHED, atom.operands[0], by, detail=keeps_handles and atom.meaning)
        case Term() if (atom := value.atom) and atom.operator != terms.SYMBOL and is_inherited(value):
            return terms.apply(TOUCHED, value, by, detail=keeps_handles)
        case Term() if keeps_handles and not (value.atom and allocation_of(value.atom)):
            return terms.symbol(Source.WRITTEN, [value]).term
    return value if keeps_handles else terms.unknown(as_term(value))


def field(value: Value, name: str) -> Value:
    member = part(value, name)
    return ZERO if member == ZERO else part(member, ZERO)


def same(a: Value, b: Value) -> bool:
    if a is b:
        return True
    if isinstance(a, Aggregate) and isinstance(b, Aggregate):
        return (
            a.rest == b.rest
            and a.items.keys() == b.items.keys()
            and all(same(v, b.items[k]) for k, v in a.items.items())
        )
    if isinstance(a, Closure | FunctionValue) and isinstance(b, Closure | FunctionValue):
        return a.site == b.site
    return as_term(a) == as_term(b)


def choose(condition: Term, a: Value, b: Value) -> Value:
    """The value that is `a` if the condition holds, and otherwise `b`."""
    if a is b:
        return a
    if isinstance(a, Aggregate) or isinstance(b, Aggregate):
        first, second = (side if isinstance(side, Aggregate) else Aggregate(as_term(side), {}) for side in (a, b))
        keys = {**first.items, **second.items}
        items = {key: choose(condition, part(first, key), part(second, key)) for key in keys}
        type = first.type if first.type != ir.UNKNOWN else second.type
        return Aggregate(_select(condition, first.rest, second.rest), items, type)
    if isinstance(a, Pointer) and isinstance(b, Pointer) and a.place.base is b.place.base:
        if a.place.path[:-1] == b.place.path[:-1]:
            offset = terms.select(condition, a.place.offset, b.place.offset)
            return Pointer(Place(a.place.base, (*a.place.path[:-1], offset)), a.target)
    elif isinstance(a, Closure | FunctionValue) and same(a, b):
        return a
    return _select(condition, as_term(a), as_term(b))


def untouched(term: Term) -> Term:
    return atom.operands[0] if (atom := term.atom) and atom.operator == TOUCHED else term


def _select(condition: Term, a: Term, b: Term) -> Term:
    """What one path may have changed is unknown on both."""
    if a != b and untouched(a) == untouched(b) and a.atom and b.atom:
        return max(a.atom, b.atom).term
    return terms.select(condition, a, b)


def scalars(value: Value) -> Iterator[Value]:
    """The value itself, or everything that was put into it."""
    if isinstance(value, Aggregate):
        for item in value.items.values():
            yield from scalars(item)
    else:
        yield value


class Dim3(NamedTuple):
    x: Term
    y: Term = terms.ONE
    z: Term = terms.ONE

    def total(self) -> Term:
        return terms.multiply(terms.multiply(self.x, self.y), self.z)

    def as_value(self, type: ir.Type = ir.UNKNOWN) -> Aggregate:
        rest = terms.apply("dim3")
        return Aggregate(
            rest, {name: Aggregate(rest, {ZERO: size}) for name, size in zip("xyz", self, strict=True)}, type
        )

    @staticmethod
    def of(value: Value | Dim3) -> Dim3:
        if isinstance(value, Dim3):
            return value
        if isinstance(value, Aggregate) and (value.type.name in ("dim3", "uint3") or "x" in value.items):
            return Dim3(*(as_term(field(value, name)) for name in "xyz"))
        return Dim3(as_term(value))
