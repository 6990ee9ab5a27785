"""The value of a term when its unknowns are given numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence

from launchlint.symbolic import terms
from launchlint.symbolic.terms import Atom, Term

Number = int | float
_WIDEST_SHIFT = 64


def _quotient(a: Number, b: Number) -> Number:
    return terms.truncated(a, b) if isinstance(a, int) and isinstance(b, int) else a / b


def _shift(direction: Callable[[int, int], int]) -> Callable[[int, int], int | None]:
    return lambda a, b: direction(a, b) if 0 <= b < _WIDEST_SHIFT else None


_STRICT: Mapping[str, Callable[..., Number | None]] = {
    terms.AT_LEAST_ZERO: lambda a: int(a >= 0),
    terms.IS_ZERO: lambda a: int(a == 0),
    terms.NOT: lambda a: int(not a),
    "*": operator.mul,
    "/": _quotient,
    "/.": operator.truediv,
    "%": lambda a, b: a - b * terms.truncated(a, b),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": _shift(operator.lshift),
    ">>": _shift(operator.rshift),
    "min": min,
    "max": max,
    "real": float,
    "ceil": math.ceil,
    **dict.fromkeys(("floor", "floorf", "std::floor"), math.floor),
    "std::gcd": math.gcd,
    "std::clamp": lambda a, low, high: min(max(a, low), high),
}
_COMPUTED = frozenset({*_STRICT, terms.AND, terms.OR, terms.SELECT, terms.LARGE, "literal"})


def _is_variable(atom: Atom) -> bool:
    return atom.operator not in _COMPUTED


@terms.remembered
def _contents(term: Term) -> tuple[frozenset[Atom], tuple[Atom, ...]]:
    """The launches of one function share most of their conditions."""
    atoms = list(terms.inside(term, _is_variable))
    return frozenset(filter(_is_variable, atoms)), tuple([each for each in atoms if each.operator in _COMPUTED])


def computed(term: Term) -> Sequence[Atom]:
    """The operations that lead from its variables to the term."""
    return _contents(term)[1]


def variables(*of: Term) -> frozenset[Atom]:
    """The atoms that need a number before these terms have one."""
    if len(of) == 1:
        return _contents(of[0])[0]
    return frozenset[Atom]().union(*[_contents(each)[0] for each in of if each.parts])


class Valuation:
    """Integers are unbounded. A term has no value if a variable that it needs has none, or if it divides by zero."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[Atom, int]) -> None:
        self._values: dict[Atom, Number | None] = {**values}

    def integer(self, term: Term) -> int | None:
        value = self._term(term)
        return (int(value) if math.isfinite(value) else None) if isinstance(value, float) else value

    def denies(self, condition: Term) -> bool:
        return self._term(condition) == 0

    def _term(self, term: Term) -> Number | None:
        values = self._values
        if atom := term.atom:
            return values[atom] if atom in values else self._atom(atom)
        total: Number = term.constant
        for monomial, factor in term.parts:
            product: Number = factor
            for atom in monomial:
                if (value := values[atom] if atom in values else self._atom(atom)) is None:
                    return None
                product *= value
            total += product
        return total

    def _atom(self, atom: Atom) -> Number | None:
        try:
            value = self._operation(atom) if atom.operator in _COMPUTED else None
        except (ArithmeticError, TypeError, ValueError):  # Such as a mask of a real number.
            value = None
        self._values[atom] = value
        return value

    def _operation(self, atom: Atom) -> Number | None:
        operator, operands = atom.operator, atom.operands
        if operator == terms.SELECT:
            return None if (holds := self._term(operands[0])) is None else self._term(operands[1 if holds else 2])
        if operator in (terms.AND, terms.OR):
            decisive = int(operator == terms.OR)
            if (first := self._term(operands[0])) == decisive or (second := self._term(operands[1])) == decisive:
                return decisive
            return None if first is None or second is None else 1 - decisive
        if operator == "literal":
            return atom.meaning if isinstance(atom.meaning, float) else None
        if operator == "ceil" and (division := operands[0].atom) and division.operator == "/":
            # A quotient that is known to be of integers never gets here, so this is of a template's reals.
            a, b = map(self._term, division.operands)
            return None if a is None or b is None else math.ceil(a / b)
        numbers = []
        for each in operands:
            if (number := self._term(each)) is None:
                return None
            numbers.append(number)
        if operator == terms.LARGE and isinstance(atom.meaning, int):
            return atom.meaning + sum(numbers)
        return _STRICT[operator](*numbers)


def last_that(holds: Callable[[int], bool], low: int, high: int) -> int:
    """Bisect for a number that holds and whose successor does not. `low` holds, and `high` does not."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
