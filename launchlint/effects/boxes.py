"""Parts of arrays that have a range in each dimension. Each dimension is one offset of a place's path."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from launchlint import ir
from launchlint.effects.values import Place
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.terms import ONE, ZERO, Term

_BOX = "box"
_LARGEST_ITEM = 8
_MOST_SIZES_REMEMBERED = 1024
_OPEN = Term(ir.LAST_INDEX)

Inside = Callable[[Term, Term, Knowledge], bool]
"""Whether a distance is at least zero and less than a size."""


def size(first: Place, last: Place, item: Term) -> Term:
    """The size of the part that has these two corners."""
    if first.base is not last.base or len(first.path) != len(last.path):
        return terms.apply(_BOX, item)
    lengths = [terms.subtract(b, a) for a, b in zip(_offsets(first), _offsets(last), strict=True)]
    extents = [terms.add(each, ONE) for each in lengths[:-1]] + [terms.add(lengths[-1], item)]
    return terms.apply(_BOX, *(_OPEN if _is_open(each) else each for each in extents))


def is_box(size: Term | None) -> bool:
    return size is not None and size.atom is not None and size.atom.operator == _BOX


@lru_cache(_MOST_SIZES_REMEMBERED)
def rank(size: Term | None) -> int:
    """How many of its dimensions have more than one item, as far as is known."""
    if not (size and size.atom and is_box(size)):
        return 0
    *outer, bytes = size.atom.operands
    return sum(each != ONE for each in outer) + (bool(bytes.parts) or bytes.constant > _LARGEST_ITEM)


def meet(
    a: Place,
    a_size: Term | None,
    b: Place,
    b_size: Term | None,
    knowledge: Knowledge,
    inside: Inside,
    *,
    are_parted: bool = True,
) -> bool:
    """Whether two parts of one object share an item. The one with the shorter path holds all that lies below it.

    Unless they may have been parted on purpose, two ranges of unknown length meet if nothing shows them to be apart.
    """
    if any(one != other for one, other in zip(a.path[1::2], b.path[1::2], strict=False)):
        return False

    def holds(start: Term, extent: Term, other: Term) -> bool:
        distance = terms.subtract(other, start)
        if _is_open(extent):  # Lower bounds are often not known, so all of a dimension reaches below its start too.
            return start == ZERO or (distance.constant >= 0 and all(factor > 0 for _, factor in distance.parts))
        return _is_clear(start) and _is_clear(other) and (distance == ZERO or inside(distance, extent, knowledge))

    def meets(x: Term, x_extent: Term, y: Term, y_extent: Term) -> bool:
        if holds(x, x_extent, y) or holds(y, y_extent, x):
            return True
        if are_parted or not (x_extent.parts and y_extent.parts) or not (_is_clear(x) and _is_clear(y)):
            return False
        rooms = (terms.subtract(terms.add(x, x_extent), y), terms.subtract(terms.add(y, y_extent), x))
        return all(knowledge.bounds(each)[1] > 0 for each in rooms)

    ranges = zip(_offsets(a), _extents(a, a_size), _offsets(b), _extents(b, b_size), strict=False)
    return all(meets(*each) for each in ranges)


def is_shown_inside(distance: Term, size: Term, knowledge: Knowledge) -> bool:
    """It takes an unknown count to be large, but unlike a host's access it takes no unknown index to be in range."""
    least_room = knowledge.bounds(terms.subtract(size, distance))[0]
    if distance.parts:
        return least_room > 0 and (knowledge.bounds(distance)[0] >= 0 or _grows(distance))
    return distance.constant >= 0 and (least_room > 0 or (bool(size.parts) and _grows(size)))


def _is_clear(offset: Term) -> bool:
    return all(atom.operator != ir.ANYWHERE for atom in offset.atoms)


def _grows(term: Term) -> bool:
    return all(factor > 0 for _, factor in term.parts)


def _is_open(extent: Term) -> bool:
    return extent.constant >= ir.LAST_INDEX // 2


def _offsets(place: Place) -> list[Term]:
    return [key for key in place.path if isinstance(key, Term)]


def _extents(place: Place, size: Term | None) -> Sequence[Term]:
    """A caller's place has more offsets in front, each of one item."""
    own = size.atom.operands if size and size.atom and is_box(size) else (size or ONE,)
    count = len(place.path) // 2 + 1
    return (*[ONE] * count, *own)[-count:]
