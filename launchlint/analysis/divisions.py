"""The integer divisions of host code, which a grid's size may have been rounded down by."""

from __future__ import annotations

from launchlint.analysis import terms
from launchlint.analysis.facts import Division
from launchlint.analysis.knowledge import Knowledge
from launchlint.analysis.terms import Term
from launchlint.analysis.values import Site


def _integer(term: Term) -> Term:
    return term.atom.operands[0] if term.atom and term.atom.operator == "real" else term


class Divisions:
    def __init__(self) -> None:
        self._by_quotient: dict[Term, list[Division]] = {}
        self._accounted_for: set[tuple[Term, Term]] = set()
        self._last: Division | None = None

    def divided(self, dividend: Term, divisor: Term, site: Site, *, is_sum: bool, is_typed: bool) -> None:
        division = Division(site, dividend, divisor, is_sum)
        self._last = division if is_typed else None
        division.is_accounted_for = (dividend, divisor) in self._accounted_for
        self._by_quotient.setdefault(terms.divide(dividend, divisor), []).append(division)

    def took_remainder(self, dividend: Term, divisor: Term) -> None:
        """Code that computes the remainder has thought of it, whether to assert on it or to launch for it."""
        self._accounted_for.add((dividend, divisor))
        for division in self._by_quotient.get(terms.divide(dividend, divisor), ()):
            division.is_accounted_for |= division.dividend == dividend

    def multiplied(self, a: Term, b: Term) -> None:
        """`n / size * size` is the other way to find the remainder."""
        for quotient, factor in ((a, b), (b, a)):
            for division in self._by_quotient.get(quotient, ()):
                division.is_accounted_for |= division.divisor == factor

    def ceiling(self, value: Term) -> Term:
        last = self._last
        if last and terms.divide(last.dividend, last.divisor) == _integer(value):
            last.has_ceiling = True
            return _integer(value)
        return terms.apply("ceil", value)

    def inexact(self, size: Term, knowledge: Knowledge) -> list[Division]:
        """The divisions that give this size and may have left a remainder."""
        return [
            each
            for each in self._by_quotient.get(_integer(size), ())[-2:]
            if knowledge.value(terms.remainder(each.dividend, each.divisor)) != 0
        ]
