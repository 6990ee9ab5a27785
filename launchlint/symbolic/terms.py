"""Symbolic integers: polynomials over atoms. A condition is a term that is 0 or 1.

Terms are kept in a normal form, so that two ways to write one quantity give the same object, and the distance between
two offsets is a subtraction.
"""

from __future__ import annotations

import itertools
import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from enum import Enum
from functools import cache, partial, wraps
from typing import Any, TypeVar, final

_MOST_PARTS = 16
_MOST_BITS = 70
_DEEPEST, _DEEPEST_CONDITION = 14, 28
_MOST_LEAVES = 64
_NO_LEAVES: frozenset[Atom] = frozenset()
_SERIAL = operator.attrgetter("serial")
_serials = itertools.count()
_blank = object.__new__
_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")


class Atom:
    """An unknown, or an operation that is not polynomial. Equal operations are the same object."""

    __slots__ = (
        "_inputs", "_leaves", "high", "low", "meaning", "operands", "operator", "serial", "sources", "term",
    )  # fmt: skip

    def __init__(self, operator: str, operands: tuple[Term, ...], meaning: object, depth: int, sorts: int) -> None:
        self.operator = operator
        self.operands = operands
        self.meaning = meaning
        """What the analysis knows of it, such as the allocation that it is the address of."""
        self.sources: tuple[Term, ...] = ()
        """For an unknown, what it was computed from in a way that is not tracked."""
        self.low: int | None = None
        self.high: int | None = None
        self.serial = next(_serials)
        self._inputs = operands
        self._leaves: frozenset[Atom] | None = None
        self.term: Term = (term := _blank(Term))
        term.atoms = alone = (self,)
        term.constant = 0
        term.parts = ((alone, 1),)
        term.value = None
        term.atom = self
        term.depth = depth
        term._sorts = sorts

    @property
    def leaves(self) -> frozenset[Atom]:
        """The symbols that it is computed from. Few atoms are ever asked, and the sets would be most of the memory."""
        if self._leaves is not None:
            return self._leaves
        pending = [self]
        while pending:
            atom = pending[-1]
            leaves = frozenset((atom,)) if atom.operator == SYMBOL else _NO_LEAVES
            for operand in atom._inputs if atom._leaves is None else ():
                for each in operand.atoms:
                    if (more := each._leaves) is None:
                        pending.append(each)
                    elif more is not leaves and not more <= leaves:  # A set that says the same is shared.
                        leaves = more if leaves <= more else leaves | more
            if pending[-1] is atom and pending.pop()._leaves is None:
                atom._leaves = _thinned(leaves) if len(leaves) > _MOST_LEAVES else leaves
        return self._leaves or _NO_LEAVES

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial

    def __repr__(self) -> str:
        return f"s{self.serial}" if self.operator == SYMBOL else f"{self.operator}{self.operands}"


class Traced:
    """A meaning that must be found again in everything that is computed from its symbol."""


_bits: defaultdict[object, int] = defaultdict(map(partial(operator.lshift, 1), itertools.count()).__next__)


@cache
def _bits_of(sort: object) -> int:
    is_traced = isinstance(sort, type) and issubclass(sort, Traced)
    return _bits[sort] | _bits[Traced] if is_traced else _bits[sort] if isinstance(sort, Enum) else 0


def _thinned(leaves: frozenset[Atom]) -> frozenset[Atom]:
    """Keep the traced symbols, and of each other sort the newest."""
    by_sort = {
        leaf
        if isinstance(leaf.meaning, Traced)
        else leaf.meaning
        if isinstance(leaf.meaning, Enum)
        else type(leaf.meaning): leaf
        for leaf in sorted(leaves, key=_SERIAL)
    }
    return frozenset(by_sort.values())


Monomial = tuple[Atom, ...]


Parts = tuple[tuple[Monomial, int], ...]


@final
class Term:
    """Immutable. Equal terms are the same object, so to hash or to compare one takes no look inside."""

    __slots__ = ("_sorts", "atom", "atoms", "constant", "depth", "parts", "value")

    constant: int
    parts: Parts
    value: int | None
    """The constant, if the term is nothing more."""
    atom: Atom | None
    """Likewise."""
    atoms: tuple[Atom, ...]
    depth: int
    """How many operations lie between it and its furthest symbol."""

    _sorts: int

    def __new__(cls, constant: int, parts: Parts = ()) -> Term:
        return _term(constant, parts)

    def has(self, sort: Enum | type) -> bool:
        """Whether one of its leaves has this meaning, or one of this `Traced` class. It needs no look at them."""
        return bool(self._sorts & _bits[sort])

    def leaves(self) -> frozenset[Atom]:
        return self.atom.leaves if self.atom else _NO_LEAVES.union(*[atom.leaves for atom in self.atoms])

    def __repr__(self) -> str:
        return (
            "(" + " + ".join([*(f"{factor}*{monomial}" for monomial, factor in self.parts), str(self.constant)]) + ")"
        )


SYMBOL, AT_LEAST_ZERO, IS_ZERO, NOT, AND, OR, SELECT = "symbol", ">=0", "==0", "!", "&&", "||", "?"
LARGE = "large"
"""A sum with too many parts to keep as a polynomial."""
_CONDITIONS = frozenset({AT_LEAST_ZERO, IS_ZERO, NOT, AND, OR})


class _Interned(threading.local):
    def __init__(self) -> None:
        self.terms: dict[Hashable, Term] = {}
        self.results: defaultdict[object, dict[Any, Any]] = defaultdict(dict)


_interned = _Interned()
_constants: dict[int, Term] = {}
"""These last, since modules hold some."""


def start_afresh() -> int:
    """Let go of the terms made so far, and count them. An analysis then depends on no earlier one."""
    count = len(_interned.terms)
    _interned.terms, _interned.results = {}, defaultdict(dict)
    return count


def remembered(function: Callable[[_Key], _Result]) -> Callable[[_Key], _Result]:
    """Cache a function for as long as the terms last."""

    @wraps(function)
    def recall(key: _Key) -> _Result:
        results: dict[_Key, _Result] = _interned.results[function]
        if key not in results:
            results[key] = function(key)
        return results[key]

    return recall


def _term(constant: int, parts: Parts) -> Term:
    if not parts:
        return _constants.get(constant) or _constants.setdefault(constant, _made(int(constant), (), ()))
    if not constant and len(parts) == 1:
        monomial, factor = parts[0]
        if factor == 1 and len(monomial) == 1:
            return monomial[0].term
    key = constant, parts
    if (found := _interned.terms.get(key)) is None:
        atoms = parts[0][0] if len(parts) == 1 else tuple([atom for monomial, _ in parts for atom in monomial])
        found = _interned.terms[key] = _made(constant, parts, atoms)
    return found


def _made(constant: int, parts: Parts, atoms: tuple[Atom, ...]) -> Term:
    term, depth, sorts = _blank(Term), 0, 0
    for atom in atoms:
        sorts |= atom.term._sorts
        if atom.term.depth > depth:
            depth = atom.term.depth
    term.constant, term.parts, term.atoms = constant, parts, atoms
    term.value, term.atom, term.depth, term._sorts = None if parts else constant, None, depth, sorts
    return term


ZERO = FALSE = Term(0)
ONE = TRUE = Term(1)
_MINUS_ONE = Term(-1)


def symbol(
    meaning: object = None, sources: Iterable[Term] = (), low: int | None = None, high: int | None = None
) -> Atom:
    """A new unknown."""
    inputs = tuple([each for each in sources if each.parts]) if sources else ()
    sort: Any = meaning if isinstance(meaning, Enum) else type(meaning)
    sorts = _bits_of(sort)
    for each in inputs:
        sorts |= each._sorts
    atom = Atom(SYMBOL, inputs, meaning, 0, sorts)
    atom.operands, atom.sources = (), atom.operands
    atom.low, atom.high = low, high
    return atom


def unknown(*sources: Term) -> Term:
    return symbol(None, sources).term


def apply(operator: str, *operands: Term, detail: Hashable = None) -> Term:
    """The operation as an atom. `detail` tells apart operations that have one name, and becomes the meaning."""
    key = (operator, operands, detail)
    if (found := _interned.terms.get(key)) is None:
        depth = sorts = 0
        for each in operands:
            sorts |= each._sorts
            if each.depth > depth:
                depth = each.depth
        if depth < _DEEPEST or (depth < _DEEPEST_CONDITION and operator in (NOT, AND, OR)):
            atom = Atom(operator, operands, detail, depth + 1, sorts)
        else:
            atom = symbol(None, operands)
        if operator in _CONDITIONS:
            atom.low, atom.high = 0, 1
        found = _interned.terms[key] = atom.term
    return found


def _place_of(part: tuple[Monomial, int]) -> tuple[int, ...]:
    monomial = part[0]
    return (monomial[0].serial,) if len(monomial) == 1 else tuple(map(_SERIAL, monomial))


def polynomial(constant: int, factors: Mapping[Monomial, int]) -> Term:
    parts = [part for part in factors.items() if part[1]]
    if len(parts) > 1:
        parts.sort(key=_place_of)
    if len(parts) > _MOST_PARTS or abs(constant) >> _MOST_BITS:
        return apply(LARGE, *(_term(0, (part,)) for part in parts), detail=constant)
    return _term(constant, tuple(parts))


def add(a: Term, b: Term, scale: int = 1) -> Term:
    if b is ZERO:
        return a
    constant = a.constant + scale * b.constant
    if not b.parts:
        return _term(constant, a.parts)
    if not abs(constant) >> _MOST_BITS:
        if scale == -1 and a.parts == b.parts:
            return _term(constant, ())
        if not a.parts:
            return _term(constant, b.parts if scale == 1 else _times(b.parts, scale))
    factors = dict(a.parts)
    for monomial, factor in b.parts:
        factors[monomial] = factors.get(monomial, 0) + scale * factor
    return polynomial(constant, factors)


def subtract(a: Term, b: Term) -> Term:
    return add(a, b, -1)


def _times(parts: Parts, scale: int) -> Parts:
    return tuple([(monomial, factor * scale) for monomial, factor in parts])


def multiply(a: Term, b: Term) -> Term:
    if not a.parts:
        a, b = b, a
    if b is ONE or b is ZERO:
        return a if b is ONE else ZERO
    if not b.parts:
        if not abs(constant := a.constant * b.constant) >> _MOST_BITS:
            return _term(constant, _times(a.parts, b.constant))
        return polynomial(constant, dict(_times(a.parts, b.constant)))
    if len(a.parts) * len(b.parts) > 2 * _MOST_PARTS:  # Multiplied out, it would be too large to keep.
        return apply("*", a, b)
    factors: dict[Monomial, int] = {}
    for left, x in (*a.parts, ((), a.constant)) if a.constant else a.parts:
        for right, y in (*b.parts, ((), b.constant)) if b.constant else b.parts:
            monomial = tuple(sorted(left + right, key=_SERIAL)) if left and right else left + right
            if len(monomial) > _MOST_PARTS:
                return apply("*", a, b)
            factors[monomial] = factors.get(monomial, 0) + x * y
    return polynomial(factors.pop((), 0), factors)


def truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def divide(a: Term, b: Term) -> Term:
    if divisor := b.value:
        if a.value is not None:
            return Term(truncated(a.value, divisor))
        if not a.constant % divisor and not any(factor % divisor for _, factor in a.parts):
            return Term(a.constant // divisor, tuple((monomial, factor // divisor) for monomial, factor in a.parts))
    return ONE if a == b else apply("/", a, b)


def remainder(a: Term, b: Term) -> Term:
    if (divisor := b.value) and divisor > 0:
        if a.value is not None:
            return Term(a.value - truncated(a.value, divisor) * divisor)
        # As for operands that are not negative, which indices are not. It makes `(i + 2) % 2` equal `i % 2`.
        a = polynomial(a.constant % divisor, {monomial: factor % divisor for monomial, factor in a.parts})
        if not a.parts:
            return a
    return apply("%", a, b)


def is_real(term: Term) -> bool:
    return any(atom.operator in ("real", "literal", "/.") for atom in term.atoms)


def inside(term: Term, is_closed: Callable[[Atom], bool] = lambda _: False) -> Iterator[Atom]:
    """Every atom that the term is computed from, once. It does not look into those that are closed."""
    pending, seen = list(term.atoms), set()
    while pending:
        if (atom := pending.pop()) not in seen:
            seen.add(atom)
            yield atom
            if not is_closed(atom):
                for operand in atom.operands or atom.sources:
                    pending += operand.atoms


def at_least(a: Term, b: Term) -> Term:
    difference = add(a, b, -1)
    return apply(AT_LEAST_ZERO, difference) if difference.parts else TRUE if difference.constant >= 0 else FALSE


def equal(a: Term, b: Term) -> Term:
    difference = add(a, b, -1)
    if not difference.parts:
        return TRUE if difference is ZERO else FALSE
    monomial, factor = difference.parts[0]
    if factor == 1 and len(difference.atoms) == 1:
        atom, wanted = monomial[0], -difference.constant
        if atom.operator in _CONDITIONS:
            return atom.term if wanted == 1 else FALSE if wanted else negate(atom.term)
        if atom.operator == SELECT and not (atom.operands[1].parts and atom.operands[2].parts):
            condition, then, otherwise = atom.operands
            holds = both(condition, equal(then, Term(wanted)))
            return either(holds, both(negate(condition), equal(otherwise, Term(wanted))))
    return apply(IS_ZERO, difference if factor > 0 else add(ZERO, difference, -1))


def truth(term: Term) -> Term:
    """The condition that the term is not zero."""
    atom = term.atom
    return term if atom and atom.operator in _CONDITIONS else negate(equal(term, ZERO))


def negate(condition: Term) -> Term:
    atom = condition.atom
    if atom is None:
        return FALSE if condition.constant else TRUE
    if atom.operator == NOT:
        return atom.operands[0]
    if atom.operator == AT_LEAST_ZERO:
        return apply(AT_LEAST_ZERO, add(_MINUS_ONE, atom.operands[0], -1))
    return apply(NOT, condition)


def are_opposite(a: Term, b: Term) -> bool:
    """Whether one condition is the other's negation. To ask makes no term."""
    first, second = a.atom, b.atom
    if first is None or second is None or second.operator == NOT:
        return a is negate(b)
    if second.operator != AT_LEAST_ZERO:
        return a is _interned.terms.get((NOT, (b,), None))
    if first.operator != AT_LEAST_ZERO:
        return False
    one, other = first.operands[0], second.operands[0]
    return one.constant + other.constant == -1 and one.atoms == other.atoms and add(one, other) is _MINUS_ONE


def both(a: Term, b: Term) -> Term:
    if not a.parts or not b.parts:
        return FALSE if a is FALSE or b is FALSE else b if a is TRUE else a
    return a if a is b else FALSE if are_opposite(a, b) else apply(AND, a, b)


def either(a: Term, b: Term) -> Term:
    if not a.parts or not b.parts:
        return TRUE if a is TRUE or b is TRUE else b if a is FALSE else a
    return a if a is b else TRUE if are_opposite(a, b) else apply(OR, a, b)


def select(condition: Term, then: Term, otherwise: Term) -> Term:
    if then is otherwise or condition is TRUE:
        return then
    if condition is FALSE:
        return otherwise
    if (then is TRUE and otherwise is FALSE) or (then is FALSE and otherwise is TRUE):
        return condition if then is TRUE else negate(condition)
    test = condition.atom
    if test and test.operator == AT_LEAST_ZERO and {*test.operands[0].atoms} <= {*then.atoms, *otherwise.atoms}:
        for extreme, margin in (("max", subtract(then, otherwise)), ("min", subtract(otherwise, then))):
            if test.operands[0] in (margin, subtract(margin, ONE)):
                return apply(extreme, then, otherwise)
    return apply(SELECT, condition, then, otherwise)


def _bitwise(name: str, fold: Callable[[int, int], int]) -> Callable[[Term, Term], Term]:
    def combine(a: Term, b: Term) -> Term:
        if a.value is not None and b.value is not None:
            return Term(fold(a.value, b.value))
        if name == "&" and (mask := b.value) is not None and mask > 0 and not mask & (mask + 1):
            return remainder(a, Term(mask + 1))
        if name != "^" and all(side.atom and side.atom.operator in _CONDITIONS for side in (a, b)):
            return both(a, b) if name == "&" else either(a, b)
        return apply(name, a, b)

    return combine


def _shift(name: str, scale: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    return lambda a, b: scale(a, Term(1 << b.constant)) if not b.parts and 0 <= b.constant < 64 else apply(name, a, b)


BINARY: Mapping[str, Callable[[Term, Term], Term]] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "%": remainder,
    "<<": _shift("<<", multiply),
    ">>": _shift(">>", divide),
    "&": _bitwise("&", operator.and_),
    "|": _bitwise("|", operator.or_),
    "^": _bitwise("^", operator.xor),
    ">=": at_least,
    "<=": lambda a, b: at_least(b, a),
    ">": lambda a, b: at_least(a, add(b, ONE)),
    "<": lambda a, b: at_least(b, add(a, ONE)),
    "==": equal,
    "!=": lambda a, b: negate(equal(a, b)),
}
