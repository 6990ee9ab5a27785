"""What memory holds, and whether two ranges of it overlap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from launchlint.effects import boxes
from launchlint.effects.values import (
    ITEM,
    PART,
    TOUCHED,
    Aggregate,
    Allocation,
    Key,
    Place,
    Source,
    Value,
    as_term,
    part,
    untouched,
)
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.terms import ONE, ZERO, Atom, Term

Store = dict[Atom, Value]
_MOST_ITEMS = 64
MOST_ALIASES = 4
_WHOLE = (ZERO,)


class Snapshot(NamedTuple):
    """Memory at one moment."""

    store: Store
    knowledge: Knowledge


def initial(base: Atom) -> Value:
    """What an object held when the function was entered."""
    return terms.apply(PART, base.term, detail="*")


def read(store: Store, place: Place, knowledge: Knowledge) -> Value:
    value = store.get(place.base) or initial(place.base)
    for key in place.path:
        value = item(value, key, knowledge)
    return value


def item(whole: Value, key: Key, knowledge: Knowledge) -> Value:
    if isinstance(whole, Aggregate):
        if (written := whole.items.get(key)) is not None:
            return written
        if isinstance(key, Term):  # Another spelling of an offset that was written may name the same item.
            aliases = [as_term(it) for other, it in whole.items.items() if _may_equal(key, other, knowledge)]
            if aliases:
                return terms.apply(ITEM, whole.rest, key, *aliases[:MOST_ALIASES])
    return part(whole, key)


def write(store: Store, place: Place, value: Value, knowledge: Knowledge) -> None:
    if place.path == _WHOLE and place.base not in store and _is_local(place.base):  # By far the commonest write.
        store[place.base] = Aggregate(place.base.term, {ZERO: value})
        return
    store[place.base] = _replaced(store.get(place.base) or initial(place.base), place.path, value, knowledge)


def _is_local(base: Atom) -> bool:
    return isinstance(base.meaning, Allocation) and base.meaning.automatic


def _replaced(old: Value, path: Sequence[Key], value: Value, knowledge: Knowledge) -> Value:
    if not path:
        return value
    key = path[0]
    whole = old if isinstance(old, Aggregate) else Aggregate(as_term(old), {})
    new = _replaced(part(whole, key), path[1:], value, knowledge) if len(path) > 1 else value
    items, rest = dict(whole.items), whole.rest
    if isinstance(key, Term) and items.keys() != {key}:
        if len(items) >= _MOST_ITEMS:
            items, rest = {}, terms.unknown(rest)
        for other in [other for other in items if other != key and _may_equal(key, other, knowledge)]:
            del items[other]
            rest = terms.unknown(whole.rest)
    if isinstance(key, Term) and (key.has(Source.TURN) or key.has(Source.BLURRED)):
        rest = terms.unknown(whole.rest)  # A loop may have written every item.
    items[key] = new
    return Aggregate(rest, items, whole.type)


def forget(store: Store, place: Place, size: Term | None, knowledge: Knowledge) -> None:
    """Make `size` bytes from this place unknown, or all of the array from it on."""
    array = read(store, Place(place.base, place.path[:-1]), knowledge)
    kept: dict[Key, Value] = {}
    if isinstance(array, Aggregate):
        for offset, held in array.items.items():
            assert isinstance(offset, Term)
            distance = terms.subtract(offset, place.offset)
            if knowledge.bounds(distance)[1] < 0 or (size and knowledge.bounds(terms.subtract(distance, size))[0] >= 0):
                kept[offset] = held
    write(store, Place(place.base, place.path[:-1]), Aggregate(terms.symbol(Source.WRITTEN).term, kept), knowledge)


def _may_equal(a: Term, b: Key, knowledge: Knowledge) -> bool:
    if isinstance(b, str) or not (a.parts or b.parts):
        return a == b
    low, high = knowledge.bounds(terms.subtract(a, b))
    return low <= 0 <= high


def overlap(a: Place, a_size: Term | None, b: Place, b_size: Term | None, knowledge: Knowledge) -> bool:
    """Whether the code shows that the ranges share a byte. A size of None is an array of unknown length."""
    if a.base is not b.base:
        return False
    if boxes.is_box(a_size) or boxes.is_box(b_size):
        return boxes.meet(a, a_size, b, b_size, knowledge, _inside)
    if len(a.path) > len(b.path):
        a, a_size, b, b_size = b, b_size, a, a_size
    depth = len(a.path) - 1
    if a.path[:depth] != b.path[:depth]:
        return False
    start = b.path[depth]
    assert isinstance(start, Term)
    distance = terms.subtract(start, a.offset)
    if len(b.path) > len(a.path):  # `b` is a member of an item of `a`.
        return _inside(distance, a_size, knowledge)
    return _inside(distance, a_size, knowledge) or _inside(terms.subtract(a.offset, start), b_size, knowledge)


def _inside(distance: Term, size: Term | None, knowledge: Knowledge) -> bool:
    """Whether `0 <= distance < size`, taking an unknown count to be large and an unknown index to be in bounds."""
    nearest, farthest = knowledge.bounds(distance)
    if size is None:
        return nearest == farthest == 0
    room = terms.subtract(terms.subtract(size, distance), ONE)
    least_room, most_room = knowledge.bounds(room)
    if farthest < 0 or most_room < 0:
        return False
    if least_room >= 0:  # As in `items[count - 1]`.
        return nearest >= 0 or _grows(distance)
    if not distance.parts or nearest == farthest:
        return nearest >= 0 and _grows(size) and not _are_related(size, distance)
    # An index that has nothing to do with the size: it strides over items, not over ranges as large as this one.
    return (
        _grows(distance)
        and not _are_related(size, distance)
        and all(len(_counts(monomial)) == 1 for monomial, _ in distance.parts)
        and (_is_counted(size) or all(factor < _scale(size) for _, factor in distance.parts))
    )


def _are_related(a: Term, b: Term) -> bool:
    """Whether they share an unknown. Two fields of one object are two unknowns, and a template's argument is one."""
    return not _unknowns(a).isdisjoint(_unknowns(b)) or not set(a.atoms).isdisjoint(_counts(list(b.atoms)))


def _unknowns(term: Term) -> set[Term]:
    def is_one(atom: Atom) -> bool:
        return atom.operator in (terms.SYMBOL, PART, TOUCHED)

    return {untouched(atom.term) for atom in terms.inside(term, is_one) if is_one(atom)}


def _grows(term: Term) -> bool:
    return all(factor > 0 for monomial, factor in term.parts if _counts(monomial))


def _counts(monomial: Sequence[Atom]) -> list[Atom]:
    return [atom for atom in monomial if atom.operator != "sizeof"]


def _is_counted(size: Term) -> bool:
    return any(_counts(monomial) for monomial, _ in size.parts)


def _scale(size: Term) -> int:
    return size.parts[0][1] if size.parts else size.constant
