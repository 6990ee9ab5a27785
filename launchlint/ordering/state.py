"""What is queued, captured and done on a set of paths."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field
from typing import NamedTuple

from launchlint.core.records import mutable
from launchlint.effects import store
from launchlint.effects.handles import CURRENT_DEVICE
from launchlint.effects.values import Allocation, as_term, part
from launchlint.ordering import order
from launchlint.ordering.facts import Capture
from launchlint.ordering.thinning import thinned
from launchlint.symbolic import terms
from launchlint.symbolic.paths import Parting, Paths
from launchlint.symbolic.terms import TRUE, ZERO, Atom, Term


def first_device() -> Term:
    """The one that is current when a root is called. It is no constant, since each analysis makes its terms anew."""
    return as_term(part(store.initial(CURRENT_DEVICE), ZERO))


class Capturing(NamedTuple):
    capture: Capture
    streams: frozenset[Term]
    """Those that have joined it."""
    events: frozenset[Term] = frozenset()
    when: Term = TRUE


@mutable
class State(Paths):
    queue: order.Queue = ()
    drains: int = 0
    """How many waits have covered some work, on the path that had most."""
    device: Term = field(default_factory=first_device)
    registered: tuple[tuple[Atom, Allocation], ...] = ()
    """Objects whose kind of memory has changed since they were allocated."""
    captures: tuple[Capturing, ...] = ()
    done: frozenset[tuple[Hashable, object]] = frozenset()
    """What happened on every one of these paths, each with the loop in whose turn it did, or None for the root."""

    def copy(self) -> State:
        return State(
            self.knowledge, self.path, self.alive, False, self.queue, self.drains, self.device, self.registered,
            self.captures, self.done,
        )  # fmt: skip

    def _narrowed(self, condition: Term) -> None:
        if self.queue:
            self.queue = order.feasible(self.queue, self.knowledge, condition)
        if self.captures:
            self.captures = tuple(each for each in self.captures if self.knowledge.decide(each.when) is not False)

    def _possible_work(self) -> order.Queue:
        return tuple(each for each in self.queue if not order.is_ruled_out(each, self.knowledge))

    def _take_in(self, other: State, parting: Parting) -> None:
        choice, in_a, in_b = parting
        if self.queue != other.queue:
            mine, others = (it.queue if self.drains == other.drains else it._possible_work() for it in (self, other))
            same, changed = order.join(mine, in_a, others, in_b)
            self.queue = thinned(same + changed, {each.work.place.base for each in changed})
        self.drains = max(self.drains, other.drains)
        self.device = terms.select(choice, self.device, other.device)
        self.registered = tuple(dict.fromkeys(self.registered + other.registered))
        self.captures = _join_captures(self.captures, in_a, other.captures, in_b)
        self.done &= other.done


def _join_captures(a: tuple[Capturing, ...], in_a: Term, b: tuple[Capturing, ...], in_b: Term) -> tuple[Capturing, ...]:
    if a == b:
        return a
    joined = {each.capture: each._replace(when=terms.both(in_a, each.when)) for each in a}
    for each in b:
        mine = joined.get(each.capture, each._replace(when=terms.FALSE))
        is_same = any(other.capture is each.capture and other.when == each.when for other in a)
        when = each.when if is_same else terms.either(mine.when, terms.both(in_b, each.when))
        joined[each.capture] = Capturing(each.capture, mine.streams | each.streams, mine.events | each.events, when)
    return tuple(each for each in joined.values() if each.when != terms.FALSE)
