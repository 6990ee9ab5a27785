"""Reads, writes and conversions."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from launchlint import ir
from launchlint.effects import store
from launchlint.effects import vocabulary as does
from launchlint.effects.handles import GraphHandle
from launchlint.effects.kinds import chain_to
from launchlint.effects.summary import Thread
from launchlint.effects.values import (
    PART,
    Aggregate,
    Allocation,
    Dim3,
    Operand,
    Place,
    Pointer,
    Reference,
    Step,
    Value,
    allocation_of,
    as_place,
    as_term,
    is_inherited,
    scalars,
    touched,
)
from launchlint.languages.evaluation import classes, views
from launchlint.languages.evaluation.frames import is_vague
from launchlint.models import Memory
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Atom, Term

if TYPE_CHECKING:
    from launchlint.languages.evaluation.evaluator import Evaluator

POINTER_SIZE = 8
_OF_STORAGE = {
    ir.Storage.MANAGED: Memory.MANAGED,
    ir.Storage.DEVICE: Memory.DEVICE,
    ir.Storage.CONSTANT: Memory.DEVICE,
    ir.Storage.SHARED: Memory.DEVICE,
    ir.Storage.DYNAMIC_SHARED: Memory.DEVICE,
}


def size_of(type: ir.Type) -> Term:
    if type.size is not None:
        return Term(type.size)
    size = terms.apply("sizeof", detail=(type.kind, type.name, type.arguments))
    size.parts[0][0][0].low = 1
    return size


def _is_automatic(place: Place) -> bool:
    return isinstance(meaning := place.base.meaning, Allocation) and meaning.automatic


class MemoryAccess:
    def __init__(self, evaluator: Evaluator) -> None:
        self._m = evaluator
        self.registered: dict[Atom, Allocation] = {}
        """The objects whose kind of memory this function has changed."""

    def local(self, type: ir.Type, span: ir.Span, *, owned: bool = False) -> Reference:
        """A new object that lives to the end of the block. An owned one is destroyed there too."""
        m = self._m
        memory = Memory.DEVICE if m.on_device else Memory.PAGEABLE
        place = Place(terms.symbol(Allocation(memory, m.site(span), automatic=True), low=1))
        reference = Reference(place, type, span)
        m.frame.locals.append(place.base)
        if m.frame.scopes:
            m.frame.scopes[-1].append(reference if owned else Reference(place, ir.UNKNOWN, span))
        return reference

    def temporary(self, value: Value, type: ir.Type, span: ir.Span) -> Reference:
        reference = self.local(self.type_of(value) if is_vague(type) else type, span)
        self.put(reference.place, value)
        return reference

    def static(self, variable: ir.Variable) -> tuple[Reference, Place]:
        """The one object of a global or static variable, and the flag that says whether it has been initialized."""
        place, flag = self._m.library.places_of(variable, _OF_STORAGE.get(variable.storage, Memory.PAGEABLE))
        return Reference(place, self._m.frame.resolve(variable.type), variable.span), flag

    def forget_globals(self) -> None:
        """Code that was not read may have assigned to any global number."""
        self._m.summary.forgets_globals = True
        for place in self._m.library.global_numbers:
            if place.base in self._m.state.store and as_term(self.peek(place)).value is not None:
                self.put(place, terms.unknown())

    def forget_managed_variables(self) -> None:
        for place in self._m.library.managed_variables:
            self.touch_array(place, keeps_handles=True)

    def type_of(self, operand: Operand) -> ir.Type:
        match operand:
            case Reference(type=type) if not is_vague(type):
                return type
            case Reference():
                return self.type_of(self.peek(operand.place))
            case Pointer(target=target):
                return ir.Type(ir.Kind.POINTER, size=8, element=target)
            case Aggregate(type=type):
                return type
        return ir.UNKNOWN

    def address(self, reference: Reference) -> Pointer:
        return Pointer(reference.place, reference.type)

    def target(self, pointer: Value, span: ir.Span) -> Reference:
        return Reference(as_place(pointer), pointer.target if isinstance(pointer, Pointer) else ir.UNKNOWN, span)

    def peek(self, place: Place) -> Value:
        return store.read(self._m.state.store, place, self._m.state.knowledge)

    def held(self, operand: Operand) -> Value:
        """Its value, with no read of it."""
        return self.peek(operand.place) if isinstance(operand, Reference) else operand

    def put(self, place: Place, value: Value) -> None:
        store.write(self._m.state.store, place, value, self._m.state.knowledge)

    def forget(self, place: Place, size: Term | None = None) -> None:
        store.forget(self._m.state.store, place, size, self._m.state.knowledge)

    def touch_array(self, place: Place, *, keeps_handles: bool) -> None:
        allocation = allocation_of(place.base)
        if place.base in self._m.state.store or not (allocation and allocation.memory is Memory.DEVICE):
            array = Place(place.base, place.path[:-1])
            self.put(array, touched(self.peek(array), keeps_handles=keeps_handles))

    def overwrite(self, place: Place, size: Term | None = None) -> None:
        """Queued work writes memory that is most likely the device's, of which nothing is known anyway."""
        if place.base in self._m.state.store and not is_inherited(_rest(self._m.state.store[place.base])):
            self.forget(place, size)
        else:
            self.touch_array(place, keeps_handles=False)

    def give_to_kernel(self, argument: Value) -> None:
        """It may change the numbers that the argument points to, and those that they point to."""
        for pointer in (each for each in scalars(argument) if isinstance(each, Pointer) and not each.target.const):
            inner = [
                it for it in scalars(self._m.state.store.get(pointer.place.base, terms.ZERO)) if isinstance(it, Pointer)
            ]
            for each in (pointer, *inner):
                self.touch_array(each.place, keeps_handles=True)

    def wish(self, value: Value) -> None:
        """A caller that knows this value would get other effects."""
        if is_inherited(value):
            self._m.summary.wishes.add(as_term(value))

    def access(self, effect: does.HostRead | does.HostWrite) -> None:
        if not _is_automatic(effect.place) or effect.place.base in self._m.summary.exposed:
            self._m.emit(effect)

    def load(self, operand: Operand) -> Value:
        if not isinstance(operand, Reference):
            return operand
        m, type, place = self._m, operand.type, operand.place
        if type.kind is ir.Kind.ARRAY:
            return Pointer(place, type.element or ir.UNKNOWN)
        if type.volatile and m.on_device:
            m.emit(does.Poll(place))
        elif type.volatile:  # A deliberate poll, which may well be a wait for the rest too.
            m.outside.doubt(does.Sight.WAITS, operand.span, is_call=False)
            return terms.unknown()
        value = self.peek(place)
        if not _is_automatic(place) or place.base in m.summary.exposed:
            m.emit(does.HostRead(m.site(operand.span), place, size_of(type), value))
        if type.kind in (ir.Kind.POINTER, ir.Kind.RECORD):
            return self.convert(value, type)
        if isinstance(value, Term) and (atom := value.atom):
            if atom.meaning is Thread:
                m.summary.asks.add(atom)
            if type.unsigned and atom.low is None and atom.operator in (PART, terms.SYMBOL):
                atom.low = 0
                if atom.operator == PART and type.size in (1, 2):
                    atom.high = 256**type.size - 1
        return value

    def convert(self, value: Value, type: ir.Type) -> Value:
        """The implicit conversions, which a template's code does not spell out."""
        match type.kind, value:
            case ir.Kind.POINTER, Pointer() | Term(parts=(_, *_)):
                target = type.element or ir.UNKNOWN
                keep = isinstance(value, Pointer) and is_vague(target) and value.target != ir.UNKNOWN
                return value if keep else Pointer(as_place(value), target)
            case ir.Kind.POINTER | ir.Kind.INTEGER, Aggregate():
                return self._m.objects.converted(value)
            case ir.Kind.INTEGER, Term() | Pointer() if type.name == "bool":
                return terms.truth(as_term(value))
            case ir.Kind.RECORD, Term():
                return Aggregate(value, {}, type)
            case ir.Kind.RECORD, Aggregate(type=own) if own.kind is not ir.Kind.RECORD:
                return replace(value, type=type)
        return value

    def coerce(self, operand: Operand, type: ir.Type) -> Value:
        """Load an operand for an object of this type."""
        m, value = self._m, self.load(operand)
        is_converted = classes.of(type).converts_by_copying and self.type_of(value).record != type.record
        if is_converted and m.frame.function:
            m.outside.doubt(does.Sight.WAITS, m.frame.function.span)
        if classes.of(type).copies_items and not m.on_device:
            return self._copy_of(operand, value, type)
        if type.name == "dim3" and isinstance(value, Term):
            return Dim3(value).as_value(type)
        return self.convert(value, type)

    def _copy_of(self, operand: Operand, value: Value, type: ir.Type) -> Value:
        """A container that has items of its own. It takes those of a temporary."""
        m, own = self._m, self.type_of(operand)
        if own.name == type.name and not isinstance(operand, Reference):
            return value
        if views.is_one(own) and isinstance(operand, Reference):
            self.access(does.HostRead(m.site(operand.span), views.items(value, own).place, None))
        return Aggregate(terms.unknown(), {}, type)

    def write(self, reference: Reference, value: Value, *, is_atomic: bool = False) -> None:
        m, place, type = self._m, reference.place, reference.type
        if not _is_automatic(place) or place.base in m.summary.exposed or _keeps_a_graph(place, value):
            m.emit(does.HostWrite(m.site(reference.span), place, size_of(type), value, False, type.volatile, is_atomic))
        self.put(place, value)
        if isinstance(value, Pointer) and not m.on_device:
            self.learn_kinds(place, value, m.frame.calls)

    def learn_kinds(self, place: Place, value: Value, calls: tuple[Step, ...], *, is_callees: bool = False) -> None:
        """Only the code that allocates says what a field holds. A view that is handed a pointer does not."""
        if isinstance(value, Aggregate):
            for key, item in value.items.items():
                self.learn_kinds(Place(place.base, (*place.path, key)), item, calls, is_callees=is_callees)
        elif isinstance(value, Pointer | Term) and as_term(value).parts:
            allocation = self.registered.get(base := as_place(value).base) or allocation_of(base)
            is_allocated = allocation and not allocation.variable and not allocation.automatic
            if allocation and is_allocated and allocation.site and allocation.site.calls[: len(calls)] == calls:
                self.learn_kind(place, allocation, shortest=2 if is_callees else 1)

    def learn_kind(self, place: Place, allocation: Allocation, shortest: int = 1) -> None:
        """What a callee chose by its arguments holds for this object alone, not for every one of its class."""
        chain = chain_to(place)
        if chain and not isinstance(chain[0], str):  # It starts at a global variable.
            shortest = min(shortest, len(chain))
        self._m.summary.allocations += [(chain[i:], allocation) for i in range(len(chain) - shortest + 1)]


def _rest(contents: Value) -> Value:
    return contents.rest if isinstance(contents, Aggregate) else contents


def _keeps_a_graph(place: Place, value: Value) -> bool:
    """Whether a graph is put into an array, where it outlives the turn of a loop."""
    is_handle = isinstance(value, Term | Pointer) and place.offset != terms.ZERO
    return is_handle and as_term(value).has(GraphHandle)
