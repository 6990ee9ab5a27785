"""What the branches taken so far say about terms: a range for each polynomial that one has compared."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import compress, count, islice
from math import gcd, inf
from operator import is_not

from launchlint.symbolic import terms
from launchlint.symbolic.terms import ZERO, Atom, Parts, Term

Range = tuple[float, float]
_ANYTHING: Range = (-inf, inf)
_NEVER, _ALWAYS, _EITHER = (0, 0), (1, 1), (0, 1)


def _quotient(dividend: Range, divisor: Range) -> Range:
    (low, high), (least, most) = dividend, divisor
    if low < 0 or least <= 0:
        return _ANYTHING
    return (0 if most == inf else low // most), (inf if high == inf else high // least)


def _remainder(dividend: Range, divisor: Range) -> Range:
    (low, high), (least, most) = dividend, divisor
    if least <= 0:
        return _ANYTHING
    return (low % least, low % least) if 0 <= low == high and least == most else (0, most - 1)


def _least(a: Range, b: Range) -> Range:
    return a[0] if a[0] <= b[0] else b[0], a[1] if a[1] <= b[1] else b[1]


def _most(a: Range, b: Range) -> Range:
    return a[0] if a[0] >= b[0] else b[0], a[1] if a[1] >= b[1] else b[1]


def _selected(condition: Range, a: Range, b: Range) -> Range:
    return a if condition[0] > 0 else b if condition[1] < 1 else (min(a[0], b[0]), max(a[1], b[1]))


_DERIVED: Mapping[tuple[str, int], Callable[..., Range]] = {
    (terms.AT_LEAST_ZERO, 1): lambda a: _ALWAYS if a[0] >= 0 else _EITHER if a[1] >= 0 else _NEVER,
    (terms.IS_ZERO, 1): lambda a: _ALWAYS if a == _NEVER else _EITHER if a[0] <= 0 <= a[1] else _NEVER,
    (terms.NOT, 1): lambda a: (1 - a[1], 1 - a[0]),
    (terms.AND, 2): _least,
    (terms.OR, 2): _most,
    (terms.SELECT, 3): _selected,
    ("min", 2): _least,
    ("max", 2): _most,
    ("/", 2): _quotient,
    ("%", 2): _remainder,
}
"""By operator and number of operands, the operations whose range follows from their operands'."""


def _times(a: Range, b: Range) -> Range:
    if a[0] == a[1] != 0:
        return (a[0] * b[0], a[0] * b[1]) if a[0] > 0 else (a[0] * b[1], a[0] * b[0])
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _scaled(term: Term) -> tuple[Parts, int]:
    """The key that a term's range is kept under, and the factor that the key has in the term."""
    parts = term.parts
    if parts[0][1] == 1:
        return parts, 1
    scale = gcd(*[factor for _, factor in parts]) * (1 if parts[0][1] > 0 else -1)
    return parts if scale == 1 else tuple([(monomial, factor // scale) for monomial, factor in parts]), scale


def _divided(limits: Range, scale: int) -> Range:
    """The integers that lie within the limits when multiplied by the scale."""
    if scale == 1:
        return limits
    low, high = limits if scale > 0 else (-limits[1], -limits[0])
    return low if low == -inf else -(-low // abs(scale)), high if high == inf else high // abs(scale)


class Knowledge:
    """Immutable."""

    __slots__ = ("_bounds", "_earlier", "_first_changed", "_ranges")

    def __init__(self) -> None:
        self._ranges: dict[Parts, Range] = {}
        self._bounds: dict[Term, Range] = {}
        self._earlier: Knowledge | None = None
        self._first_changed = 0
        """Atoms with a lower serial have the ranges that they have in `_earlier`, where many are worked out."""

    def _with(self, ranges: dict[Parts, Range], changed: Iterable[Parts]) -> Knowledge:
        # Only an atom that is computed from a polynomial depends on its range, and none is older than its operands.
        newest = [key[0][0][-1].serial if len(key) == 1 else max([it[-1].serial for it, _ in key]) for key in changed]
        if not newest:
            return self
        later = Knowledge()
        later._ranges, later._first_changed = ranges, min(newest)
        later._earlier = self._as_of(later._first_changed - 1)
        return later

    def _as_of(self, serial: int) -> Knowledge:
        """The earliest knowledge that agrees with this on the atoms up to that serial."""
        known = self
        while known._earlier and serial < known._first_changed:
            known = known._earlier
        return known

    def bounds(self, term: Term) -> Range:
        if not term.parts:
            return term.constant, term.constant
        if (found := self._bounds.get(term)) is None:
            found = self._bounds[term] = self._of_atom(term.atom) if term.atom else self._of_sum(term)
        return found

    def _of_sum(self, term: Term) -> Range:
        low: float = term.constant
        high: float = term.constant
        for monomial, factor in term.parts:
            product = self.bounds(monomial[0].term)
            if factor != 1:
                product = _times((factor, factor), product)
            for atom in monomial[1:]:
                product = _times(product, self.bounds(atom.term))
            low, high = low + product[0], high + product[1]
        if self._ranges:
            key, scale = _scaled(term)
            if known := self._ranges.get(key):
                least, most = _times((scale, scale), known)
                return max(low, least + term.constant), min(high, most + term.constant)
        return low, high

    def bounds_by_case(self, term: Term) -> Range:
        """Tighter than `bounds` for a choice between values, and dearer."""
        if not (atom := term.atom) or atom.operator != terms.SELECT:
            return self.bounds(term)
        condition, then, otherwise = atom.operands
        cases = ((condition, then), (terms.negate(condition), otherwise))
        ranges = [self.assume(when).bounds_by_case(value) for when, value in cases if self.decide(when) is not False]
        return min(low for low, _ in ranges), max(high for _, high in ranges)

    def value(self, term: Term) -> int | None:
        low, high = self.bounds(term)
        return int(low) if low == high else None

    def decide(self, condition: Term) -> bool | None:
        low, high = self._bounds.get(condition) or self.bounds(condition)
        return True if low > 0 else False if high < 1 else None

    def facts(self) -> Iterator[tuple[Term, Range]]:
        return ((Term(0, parts), limits) for parts, limits in self._ranges.items())

    def _of_atom(self, atom: Atom) -> Range:
        if (operation := _DERIVED.get((atom.operator, len(atom.operands)))) is None:
            found = _ANYTHING
        elif atom.serial < self._first_changed:
            return self._as_of(atom.serial).bounds(atom.term)
        else:
            found = operation(*map(self.bounds, atom.operands))
        if known := self._ranges.get(atom.term.parts):
            found = max(found[0], known[0]), min(found[1], known[1])
        if atom.low is not None and atom.low > found[0]:
            found = atom.low, found[1]
        if atom.high is not None and atom.high < found[1]:
            found = found[0], atom.high
        return found

    def assume(self, condition: Term) -> Knowledge:
        narrowed: dict[Parts, Range] = {}
        self._assume(condition, True, narrowed)
        return self._with(self._ranges | narrowed, narrowed)

    def _narrow(self, term: Term, limits: Range, ranges: dict[Parts, Range]) -> None:
        if term.parts:
            key, scale = _scaled(term)
            low, high = _divided((limits[0] - term.constant, limits[1] - term.constant), scale)
            known = ranges.get(key) or self._ranges.get(key)
            ranges[key] = (max(low, known[0]), min(high, known[1])) if known else (low, high)

    def _assume(self, condition: Term, holds: bool, ranges: dict[Parts, Range]) -> None:
        if (atom := condition.atom) is None:
            return
        operator, operands = atom.operator, atom.operands
        if operator == terms.NOT:
            self._assume(operands[0], not holds, ranges)
            return
        if operator == terms.AT_LEAST_ZERO:
            self._narrow(operands[0], (0, inf) if holds else (-inf, -1), ranges)
            return
        if operator == terms.IS_ZERO and holds:
            self._narrow(term := operands[0], _NEVER, ranges)
            for operand in term.atom.operands if term.atom and term.atom.operator == "|" else ():
                self._assume(terms.equal(operand, ZERO), True, ranges)
        elif operator == terms.IS_ZERO:
            low, high = self.bounds(operands[0])
            if low == 0 or high == 0:
                self._narrow(operands[0], (low + (low == 0), high - (high == 0)), ranges)
        elif operator in (terms.AND, terms.OR):
            settles_both = holds == (operator == terms.AND)
            for side, other in (operands, operands[::-1]):
                if settles_both or self.decide(other) == (not holds):
                    self._assume(side, holds, ranges)
        self._narrow(condition, _ALWAYS if holds else _NEVER, ranges)

    def join(self, other: Knowledge) -> Knowledge:
        if self is other:
            return self
        ranges, widened = dict(self._ranges), []
        for key in _changed(self._ranges, other._ranges):
            if (mine := ranges[key]) != (theirs := other._ranges.get(key, _ANYTHING)):
                widened.append(key)
                ranges[key] = min(mine[0], theirs[0]), max(mine[1], theirs[1])
                if ranges[key] == _ANYTHING:
                    del ranges[key]
        return self._with(ranges, widened)


def shared_length(a: Collection[object], b: Collection[object]) -> int:
    """How many conditions two paths have in common before they part, or how many keys two tables of ranges."""
    return next(compress(count(), map(is_not, a, b)), min(len(a), len(b)))


def _changed(mine: dict[Parts, Range], theirs: dict[Parts, Range]) -> Iterator[Parts]:
    """Two branches start from copies of one dictionary, so most entries are still in the same place."""
    shared = shared_length(mine, theirs)
    yield from compress(islice(mine, shared), map(is_not, mine.values(), theirs.values()))
    yield from islice(mine, shared, None)
