"""One activation of a summary: how its terms read in the root's."""

from __future__ import annotations

from dataclasses import field

from launchlint.core.records import mutable
from launchlint.effects import vocabulary as does
from launchlint.effects.rewriting import Rewriting, Settling, Start
from launchlint.effects.values import Place, Site, Value, as_place
from launchlint.ordering.state import State
from launchlint.symbolic import terms
from launchlint.symbolic.terms import ZERO, Term


@mutable
class Scope:
    steps: tuple[Rewriting, ...] = field(default_factory=lambda: (Start(),))
    """Innermost first."""
    settling: Settling = field(default_factory=Settling)
    within: tuple[does.Open, ...] = ()
    """The functions on the way here."""
    jumps: dict[object, list[State]] = field(default_factory=dict)

    def inside(self, call: does.Call) -> Scope:
        return Scope((call.binding, *self.steps), self.settling, self.within + call.within)

    @property
    def is_root(self) -> bool:
        return len(self.steps) == 1

    def term(self, term: Term) -> Term:
        for step in self.steps if term.parts else ():
            term = step.term(term)
        return term

    def condition(self, term: Term) -> Term:
        return terms.truth(self.term(term))

    def optional(self, term: Term | None) -> Term | None:
        return None if term is None else self.term(term)

    def value(self, value: Value) -> Value:
        for step in self.steps:
            value = step.value(value)
        return value

    def site(self, site: Site) -> Site:
        for step in self.steps:
            site = step.site(site)
        return site

    # What follows says which stream or which bytes are meant, and so is settled.

    def handle(self, term: Term) -> Term:
        return self.settling.term(self.term(term))

    def size(self, term: Term | None) -> Term | None:
        return None if term is None else self.handle(term)

    def pointer(self, value: Value) -> Value:
        return self.settling.value(self.value(value))

    def place(self, place: Place) -> Place:
        for step in self.steps:
            place = step.place(place)
        return self.settling.place(place)

    def pointee(self, pointer: Value | None) -> Place | None:
        pointer = ZERO if pointer is None else self.pointer(pointer)
        return None if pointer == ZERO else as_place(pointer)
