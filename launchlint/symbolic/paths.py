"""A set of paths through some code, and what tells two such sets apart where they meet."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field
from functools import reduce
from typing import NamedTuple, Self

from launchlint.core.records import mutable
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge, shared_length
from launchlint.symbolic.terms import TRUE, Term


class Parting(NamedTuple):
    choice: Term
    """It holds on the first set, and not on the second."""
    in_first: Term
    in_second: Term


@mutable
class Paths:
    """A subclass adds what is known on them, and says how that is copied and joined."""

    knowledge: Knowledge = field(default_factory=Knowledge)
    path: tuple[Term, ...] = ()
    """The conditions assumed on the way here."""
    alive: bool = True
    aborted: bool = False
    """Whether these paths ended the program or threw, rather than jumped."""

    def copy(self) -> Self:
        raise NotImplementedError

    def _take_in(self, other: Self, parting: Parting) -> None:
        raise NotImplementedError

    def _narrowed(self, condition: Term) -> None:
        """The knowledge has grown by this."""

    def assume(self, condition: Term) -> None:
        verdict = self.knowledge.decide(condition)
        if verdict is None:
            self.knowledge = self.knowledge.assume(condition)
            self.path += (condition,)
            self._narrowed(condition)
        elif not verdict:
            self.alive = False

    def abort(self) -> None:
        self.alive, self.aborted = False, True

    def branch(self, condition: Term) -> Self:
        """Assume the condition, and return the paths on which it is false."""
        other = self.copy()
        other.assume(terms.negate(condition))
        self.assume(condition)
        return other

    def leave(self) -> Self:
        """Hand these paths over, to be joined in somewhere else."""
        taken = self.copy()
        self.alive = False
        return taken

    def joined(self, other: Self) -> Self:
        """Both sets of paths. Neither may be used again."""
        if not self.alive or not other.alive:
            return self if self.alive else other
        a, b = self.path, other.path
        shared = shared_length(a, b)
        in_a, in_b = reduce(terms.both, a[shared:], TRUE), reduce(terms.both, b[shared:], TRUE)
        if TRUE in (in_a, in_b):  # No branch tells them apart.
            choice = terms.truth(terms.unknown())
            in_a, in_b, in_either = terms.both(choice, in_a), terms.both(terms.negate(choice), in_b), TRUE
        else:
            choice = a[shared] if terms.are_opposite(a[shared], b[shared]) else in_a
            in_either = terms.either(in_a, in_b)
        self._take_in(other, Parting(choice, in_a, in_b))
        self.knowledge = self.knowledge.join(other.knowledge)
        self.path = a[:shared] if in_either == TRUE else (*a[:shared], in_either)
        return self

    def with_exits(self, earlier: Iterable[Self]) -> Self:
        """Join exits in the reverse of the order they were taken in, so that each meets the branch it left."""
        return reduce(lambda joined, each: each.joined(joined), reversed(list(earlier)), self)
