"""Generalise the state at a loop's head, so that one run of the body stands for all the turns to come."""

from __future__ import annotations

from collections.abc import Iterator

from launchlint.effects import store
from launchlint.effects.handles import Created
from launchlint.effects.values import (
    Aggregate,
    Allocation,
    Closure,
    FunctionValue,
    Key,
    Place,
    Pointer,
    Source,
    Value,
    allocation_of,
    as_term,
    part,
    same,
    touched,
    untouched,
)
from launchlint.languages.evaluation.state import State
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Term

_Change = tuple[Place, Value, Value]


def changes(before: store.Store, after: store.Store, since: int) -> Iterator[_Change]:
    """Each scalar that a turn changed, with its old and new value. `since` is the serial that the turn began at."""
    for base, new in after.items():
        old = before.get(base)
        if old is not new and (old is not None or base.serial < since or base.operator != terms.SYMBOL):
            for path, was, now in _differences(old or store.initial(base), new, ()):
                yield Place(base, path), was, now


def _differences(old: Value, new: Value, path: tuple[Key, ...]) -> Iterator[tuple[tuple[Key, ...], Value, Value]]:
    if not isinstance(new, Aggregate):
        if not same(old, new):
            yield path, old, new
        return
    for key, item in new.items.items():
        is_first = not (isinstance(old, Aggregate) and key in old.items)
        # An array that is being filled with buffers or streams keeps the items that it has.
        if isinstance(key, Term) and is_first and (key.parts or _is_handle(item)):
            continue
        if (was := part(old, key)) is not item:
            yield from _differences(was, item, (*path, key))


def _is_handle(value: Value) -> bool:
    if isinstance(value, Term):
        return value.atom is not None and isinstance(value.atom.meaning, Created)
    return isinstance(value, Pointer | Closure | FunctionValue) and not (
        isinstance(value, Pointer) and value.place.offset != terms.ZERO
    )


def blur(old: Value, new: Value) -> Value:
    """An unknown that may be either value, or any later one. It keeps what they were computed from."""
    if isinstance(new, Term) and untouched(new) != new:
        return touched(new, keeps_handles=False)
    allocation = allocation_of(new.place.base) if isinstance(new, Pointer) else None
    kind = Allocation(allocation.memory, allocation.site, certain=False) if allocation else Source.BLURRED
    return terms.symbol(kind, (as_term(old), as_term(new))).term


def _is_older(term: Term, since: int) -> bool:
    """Whether all its unknowns are. No atom is older than what it is computed from."""
    newer = (each for each in terms.inside(term, lambda it: it.serial < since) if each.serial >= since)
    return all(each.operator != terms.SYMBOL for each in newer)


class Widening:
    def __init__(self) -> None:
        self._strides: dict[Place, Term | None] = {}
        """What each turn adds to a place, or None where there is no such rule."""

    def learn(self, before: store.Store, state: State, since: int) -> bool:
        """Take in one turn. Return whether it did only what the earlier ones predicted."""
        settled = True
        changed = {place: (old, new) for place, old, new in changes(before, state.store, since)}
        for place, stride in self._strides.items():
            if stride is not None and place not in changed:
                self._strides[place], settled = None, False
        for place, (old, new) in changed.items():
            stride = terms.subtract(as_term(new), as_term(old))
            if place not in self._strides:
                is_fixed = (
                    _is_older(as_term(old), since)
                    and _is_older(as_term(new), since)
                    and not (
                        isinstance(new, Pointer) and isinstance(old, Pointer) and new.place.base is not old.place.base
                    )
                )
                self._strides[place], settled = stride if is_fixed else None, False
            elif self._strides[place] not in (None, stride):
                self._strides[place], settled = None, False
        return settled

    def apply(self, state: State) -> Term:
        """Move the state on by an unknown number of turns, and return that number."""
        turns = terms.symbol(Source.TURN, low=0).term
        for place, stride in self._strides.items():
            if place.base in state.store:
                value = store.read(state.store, place, state.knowledge)
                if stride is None:
                    value = blur(value, value)
                elif isinstance(value, Pointer):
                    value = Pointer(value.place.moved(terms.multiply(stride, turns)), value.target)
                else:
                    value = terms.add(as_term(value), terms.multiply(stride, turns))
                store.write(state.store, place, value, state.knowledge)
        return turns
