"""Where the host's code divides, and which remainders it works out. A term has neither a place nor a type."""

from __future__ import annotations

from typing import NamedTuple

from launchlint.effects.values import Site
from launchlint.effects.vocabulary import Divide
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Term


class Division(NamedTuple):
    site: Site
    dividend: Term
    divisor: Term
    written: Divide


class Divisions:
    def __init__(self) -> None:
        self._by_quotient: dict[Term, list[tuple[int, Division]]] = {}
        self._moduli: dict[Term, set[Term]] = {}
        self.count = 0
        self.has_a_ceiling = False

    def divided(self, dividend: Term, divisor: Term, site: Site, written: Divide) -> None:
        division = Division(site, dividend, divisor, written)
        self._by_quotient.setdefault(terms.divide(dividend, divisor), []).append((self.count, division))
        self.count += 1
        self.has_a_ceiling |= written.has_ceiling

    def took_remainder(self, dividend: Term, divisor: Term) -> None:
        self._moduli.setdefault(dividend, set()).add(divisor)

    def giving(self, quotient: Term, before: int) -> list[Division]:
        """Of the first so many."""
        return [each for serial, each in self._by_quotient.get(quotient, ()) if serial < before]

    def remainders(self) -> list[tuple[Term, Term]]:
        """Each dividend and divisor. Code that computes a remainder has thought of it, to assert or to launch."""
        return [(dividend, divisor) for dividend, divisors in self._moduli.items() for divisor in divisors]

    def rounds_up_exactly(self, count: Term) -> bool:
        """Whether the code has both the quotient and the remainder of this very count."""
        return any(terms.divide(count, each) in self._by_quotient for each in self._moduli.get(count, ()))
