"""Carry values from one function's terms to another's."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

from launchlint.effects import store
from launchlint.effects.store import Snapshot
from launchlint.effects.summary import Thread
from launchlint.effects.values import (
    ADDRESS,
    MIRROR,
    PART,
    POINTEE,
    SHIFTED,
    TEMPLATE,
    TOUCHED,
    Aggregate,
    Allocation,
    Closure,
    FunctionValue,
    Key,
    Local,
    Place,
    Pointer,
    Site,
    Source,
    Step,
    Value,
    as_place,
    as_term,
    choose,
    mirror,
    shifted,
    touched,
)
from launchlint.ir import UNKNOWN
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.substitution import Substitution
from launchlint.symbolic.terms import ZERO, Atom, Term, Traced

_MOST_ORIGINS = 6
_MOST_SEARCHED = 48
"""In unrolled arithmetic each value is made from all before it. Further back, only its symbols are kept."""
_WHOLE = (ZERO,)
_OF_OBJECTS = frozenset({terms.SYMBOL, PART, terms.SELECT, TOUCHED, SHIFTED, ADDRESS, MIRROR, POINTEE, TEMPLATE})
_CODE = FunctionValue, Closure
_NOTHING = Snapshot({}, Knowledge())


class Fixed(Traced):
    """The meaning of a root's unknown that the functions on the way to it leave as it is."""


def is_shared(symbol: Atom) -> bool:
    """Whether it is the same in every function, as the address of a global variable is."""
    meaning = symbol.meaning
    if isinstance(meaning, Allocation):
        return meaning.variable is not None
    return isinstance(meaning, Fixed) or meaning in (Thread, Source.STATUS, Source.SETTING, Source.FIRST_CALL)


def _is_telling(atom: Atom) -> bool:
    return atom.operator in (PART, TOUCHED) or (atom.operator == terms.SYMBOL and atom.meaning is not None)


def _origins(symbol: Atom) -> tuple[Term, ...]:
    """Of what an unknown was computed from, only the reads and the unknowns that mean something are carried along."""
    if not all(each.atom and _is_telling(each.atom) for each in symbol.sources):
        below = (atom for each in symbol.sources for atom in terms.inside(each, _is_telling))
        near = list(islice(below, _MOST_SEARCHED))
        far = symbol.leaves - {symbol} if len(near) == _MOST_SEARCHED else ()
        found = set(filter(_is_telling, (*near, *far)))
        ranked = sorted(found, key=lambda atom: (atom.term.has(Traced), atom.serial), reverse=True)
        symbol.sources = tuple(atom.term for atom in ranked[:_MOST_ORIGINS])
    return symbol.sources


class Rewriting(Substitution):
    """A substitution that also knows pointers and objects. By itself it changes only what it is given."""

    __slots__ = ("_memory", "_values")

    def __init__(self, given: Mapping[Atom, Value], memory: Snapshot = _NOTHING) -> None:
        super().__init__()
        self._memory = memory
        self._values: dict[Any, Any] = {**given}
        """With what has been worked out, by atom, place or aggregate, unless that is a term."""

    def site(self, site: Site) -> Site:
        return site

    def place(self, place: Place) -> Place:
        if (found := self._values.get(place)) is None:
            found = self._values[place] = self._moved(place)
        return found

    def _moved(self, place: Place) -> Place:
        start = as_place(self._held(place.base))
        if place.path == _WHOLE:
            return start
        first, *rest = place.path
        assert isinstance(first, Term)
        path = start.path if first is ZERO else (*start.path[:-1], terms.add(start.offset, self.term(first)))
        return Place(start.base, (*path, *[it if isinstance(it, str) else self.term(it) for it in rest]))

    def value(self, value: Value) -> Value:
        if isinstance(value, Term):
            return self._held(value.atom) if value.atom else self.term(value)
        if isinstance(value, Pointer):
            place, target = value
            held = self._held(place.base)
            if isinstance(held, Pointer):
                target = held.target if target == UNKNOWN else target
            elif place.path == _WHOLE and (not held.parts if isinstance(held, Term) else isinstance(held, _CODE)):
                return held  # It is no address, as a null stream is not.
            return Pointer(self.place(place), target)
        if isinstance(value, Aggregate):
            if (found := self._values.get(value)) is None:
                found = self._values[value] = self._aggregate(value)
            return found
        if isinstance(value, FunctionValue):
            written = tuple([self.term(each) if isinstance(each, Term) else each for each in value.written])
            return FunctionValue(value.name, self.site(value.site), written, value.inherited)
        return Closure(value.function, value.frame, self.site(value.site))

    def _key(self, key: Key) -> Key:
        return key if isinstance(key, str) else self.term(key)

    def _aggregate(self, value: Aggregate) -> Value:
        rest = self.value(value.rest)
        items = {self._key(key): self.value(item) for key, item in value.items.items()}
        if isinstance(rest, Aggregate):
            return Aggregate(rest.rest, {**rest.items, **items}, value.type if rest.type == UNKNOWN else rest.type)
        return rest if isinstance(rest, Closure) else Aggregate(as_term(rest), items, value.type)

    def _replacement(self, atom: Atom) -> Term:
        return as_term(self._held(atom))

    def _held(self, atom: Atom) -> Value:
        found: Value | None = self._values.get(atom) or self._terms.get(atom.term)
        if found is None:
            found = self._worked_out(atom)
            if not isinstance(found, Term):
                self._values[atom] = found
                return found
            self._terms[atom.term] = found
            # That a number is unsigned is learnt where it is read.
            if atom.low is not None and (same := found.atom) and same.low is None:
                same.low, same.high = atom.low, atom.high if same.high is None else same.high
        return found

    def _worked_out(self, atom: Atom) -> Value:
        if (operator := atom.operator) not in _OF_OBJECTS:
            return self._rebuilt(atom)
        operands, knowledge = atom.operands, self._memory.knowledge
        if operator == terms.SYMBOL:
            return self._symbol(atom)
        if operator == PART and atom.meaning == "*":
            return self._contents(as_place(self.value(operands[0])))
        if operator == PART:
            key = atom.meaning if isinstance(atom.meaning, str) else self.term(operands[1])
            return store.item(self.value(operands[0]), key, knowledge)
        if operator == terms.SELECT:
            condition = terms.truth(self.term(operands[0]))
            if (verdict := knowledge.decide(condition)) is not None:
                return self.value(operands[1 if verdict else 2])
            return choose(condition, self.value(operands[1]), self.value(operands[2]))
        if operator == TOUCHED:
            return self._touched(self.value(operands[0]), self.term(operands[1]), keeps_handles=bool(atom.meaning))
        if operator == SHIFTED:
            return shifted(self.value(operands[0]), self.term(operands[1]))
        if operator == ADDRESS and isinstance(atom.meaning, Place):
            return Pointer(self.place(atom.meaning), UNKNOWN)
        if operator == MIRROR:
            return Pointer(mirror(as_place(self.value(operands[0]))), UNKNOWN)
        if operator == POINTEE:
            return Pointer(as_place(self.term(operands[0])), UNKNOWN)
        return self._template(atom) if operator == TEMPLATE else self._rebuilt(atom)

    def _symbol(self, symbol: Atom) -> Value:
        return symbol.term

    def _template(self, parameter: Atom) -> Value:
        return parameter.term

    def _contents(self, start: Place) -> Value:
        """The array from this place on."""
        array = store.read(self._memory.store, Place(start.base, start.path[:-1]), self._memory.knowledge)
        return shifted(array, start.offset)

    def _touched(self, value: Value, by: Term, *, keeps_handles: bool) -> Value:
        return touched(value, keeps_handles=keeps_handles, by=by)

    def _renamed(self, symbol: Atom, *more: Term) -> Term:
        meaning = symbol.meaning.moved(self) if isinstance(symbol.meaning, Local) else symbol.meaning
        return terms.symbol(meaning, (*map(self.term, _origins(symbol)), *more), symbol.low, symbol.high).term


class Binding(Rewriting):
    """One call. The callee's inputs become the arguments and what memory held, and its other unknowns new ones."""

    __slots__ = ("_numbers", "calls")

    def __init__(
        self, arguments: Mapping[Atom, Value], template: Mapping[str, Value], memory: Snapshot, calls: tuple[Step, ...]
    ) -> None:
        super().__init__(arguments, memory)
        self._numbers = template
        self.calls = calls

    def site(self, site: Site) -> Site:
        return Site(site.span, self.calls + site.calls)

    def _template(self, parameter: Atom) -> Value:
        return self._numbers.get(str(parameter.meaning), parameter.term)

    def _symbol(self, symbol: Atom) -> Value:
        return symbol.term if is_shared(symbol) else self._renamed(symbol)


class Start(Rewriting):
    """A root is entered with each function's static variables as they are at first."""

    def __init__(self) -> None:
        super().__init__({})

    def _contents(self, start: Place) -> Value:
        return Aggregate(ZERO, {}) if start.base.meaning is Source.FIRST_CALL else super()._contents(start)


class Settling(Rewriting):
    """Takes what unseen code had a mere chance to change to be as it was. That suits handles, not numbers."""

    def __init__(self) -> None:
        super().__init__({})

    def _touched(self, value: Value, by: Term, *, keeps_handles: bool) -> Value:
        return value
