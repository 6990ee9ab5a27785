"""Replace the unknowns in terms, and bring the result back to normal form."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce

from launchlint.symbolic import terms
from launchlint.symbolic.terms import ZERO, Atom, Monomial, Term, truth


def _extreme(name: str) -> Callable[[Term, Term], Term]:
    def pick(a: Term, b: Term) -> Term:
        if a.parts != b.parts:
            return terms.apply(name, a, b)
        return a if (a.constant > b.constant) == (name == "max") else b

    return pick


_NORMAL_FORMS: Mapping[str, Callable[..., Term]] = {
    terms.AT_LEAST_ZERO: lambda term: terms.at_least(term, ZERO),
    terms.IS_ZERO: lambda term: terms.equal(term, ZERO),
    terms.NOT: lambda condition: terms.negate(truth(condition)),
    terms.AND: lambda a, b: terms.both(truth(a), truth(b)),
    terms.OR: lambda a, b: terms.either(truth(a), truth(b)),
    terms.SELECT: lambda condition, then, otherwise: terms.select(truth(condition), then, otherwise),
}
_OF_TWO: Mapping[str, Callable[[Term, Term], Term]] = {
    **terms.BINARY,
    "min": _extreme("min"),
    "max": _extreme("max"),
    "/": lambda a, b: terms.apply("/", a, b) if terms.is_real(a) or terms.is_real(b) else terms.divide(a, b),
}


class Substitution:
    """Each atom is worked out once, so a substitution that makes new unknowns gives the same ones every time."""

    __slots__ = ("_terms",)

    def __init__(self, given: Mapping[Atom, Term] | None = None) -> None:
        self._terms = {atom.term: term for atom, term in given.items()} if given else {}

    def term(self, term: Term) -> Term:
        if not term.parts:
            return term
        if (found := self._terms.get(term)) is None:
            found = self._terms[term] = self._replacement(term.atom) if term.atom else self._sum(term)
        return found

    def optional(self, term: Term | None) -> Term | None:
        return None if term is None else self.term(term)

    def _sum(self, term: Term) -> Term:
        for atom in term.atoms:
            if self.term(atom.term) is not atom.term:
                break
        else:
            return term
        constant = term.constant
        factors: dict[Monomial, int] = {}
        for monomial, factor in term.parts:
            product = self.term(monomial[0].term)
            for atom in monomial[1:]:
                product = terms.multiply(product, self.term(atom.term))
            constant += factor * product.constant
            for each, scale in product.parts:
                factors[each] = factors.get(each, 0) + factor * scale
        return terms.polynomial(constant, factors)

    def _replacement(self, atom: Atom) -> Term:
        return self._rebuilt(atom)

    def _rebuilt(self, atom: Atom) -> Term:
        operator, operands = atom.operator, tuple(map(self.term, atom.operands))
        if operands == atom.operands:
            return atom.term
        if form := _NORMAL_FORMS.get(operator) or (len(operands) == 2 and _OF_TWO.get(operator)):
            return form(*operands)
        if operator == terms.LARGE and isinstance(atom.meaning, int):
            return reduce(terms.add, operands, Term(atom.meaning))
        return terms.apply(operator, *operands, detail=atom.meaning)
