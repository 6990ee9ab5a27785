"""One replay of a root: where it has got to, and what it has found."""

from __future__ import annotations

from collections.abc import Hashable, Set
from dataclasses import field
from itertools import filterfalse

from launchlint import ir
from launchlint.core.records import mutable
from launchlint.effects.kinds import Kinds
from launchlint.effects.values import Allocation, Field, Place, Pointer, Site, Value, as_place, as_term, scalars
from launchlint.effects.vocabulary import Unknown
from launchlint.models import Memory
from launchlint.ordering.facts import Event, Facts, Loop
from launchlint.ordering.order import Crossing, Work
from launchlint.ordering.scope import Scope
from launchlint.ordering.state import State
from launchlint.ordering.timeline import Action, Operation, Timeline, Turn
from launchlint.symbolic.terms import Atom, Term

SHARED_WITH_HOST = (Memory.PINNED, Memory.MANAGED)
_STEPS, _STEPS_FOR_RACES = 100_000, 40_000


class OutOfSteps(Exception):
    """The replay has used up its allowance of work."""


@mutable
class LoopRun:
    fact: Loop
    may_spin: bool
    """Whether it is a kernel's, has no counter, and is short enough to be a wait for a flag."""
    is_first_turn: bool = True
    turn: int = 0
    """A serial number, which no other turn of any loop has."""
    waited: dict[Work, Crossing | None] = field(default_factory=dict)
    """The work that some turn waits for on some path, or may do so in a call that is out of sight."""
    seen: dict[Hashable, object] = field(default_factory=dict)

    def varies(self, what: Hashable, value: object) -> bool:
        """Whether this differs from the first value that `what` had in this run of the loop."""
        return self.seen.setdefault(what, value) != value


class Run:
    def __init__(self, root: ir.Function, kinds: Kinds, suspects: Set[ir.Span] = frozenset()) -> None:
        self.root = root
        self.suspects = suspects
        """The launches and calls that may race, by an earlier replay of this root."""
        self.follows_device_memory = bool(suspects)
        self.timeline = Timeline(root)
        self.facts = Facts(timelines=[self.timeline])
        self.state = State()
        self.loops: list[LoopRun] = []
        self.on_device = False
        self.allowance = self.steps_left = _STEPS_FOR_RACES if suspects else _STEPS
        self.last_event: Event | None = None
        self.maybe_timed: Loop | None = None
        """A loop that has just ended, and followed an unknown call. If another follows, the two may be a timer's."""
        self.granted: set[Term] = set()
        """Conditions that are taken to hold: the tests of loops, and what is asserted."""
        self.given_to_kernels: set[Atom] = set()
        self.wanted: set[str] = set()
        """The functions that were not read closely, and ran while that mattered."""
        self.unexplained: set[Field] = set()
        """The fields that point to memory of an unknown kind, which the host and the GPU both used."""
        self.unseen: list[tuple[Unknown, Scope]] = []
        """The code out of sight that has run."""
        self._kinds = kinds
        self._consulted: dict[Atom, Memory | None] = {}

    def allocation(self, place: Place) -> Allocation | None:
        for base, allocation in reversed(self.state.registered):
            if base is place.base:
                return allocation
        found = self._kinds.of(place.base)
        self._consulted[place.base] = found.memory if found else None
        return found

    def agrees_with(self, kinds: Kinds) -> bool:
        """Whether a replay with this knowledge of memory would go the same way."""
        return all(said is ((found := kinds.of(base)) and found.memory) for base, said in self._consulted.items())

    def kind(self, place: Place) -> Memory:
        allocation = self.allocation(place)
        return allocation.memory if allocation else Memory.UNKNOWN

    def needs_kind(self, place: Place) -> None:
        if self.kind(place) is Memory.UNKNOWN:
            self.unexplained.update(self._kinds.fields_behind(place.base))

    def is_followed(self, allocation: Allocation | None) -> bool:
        """Whether this replay keeps track of queued work on such memory."""
        memory = allocation.memory if allocation else Memory.UNKNOWN
        return memory in SHARED_WITH_HOST or (self.follows_device_memory and memory is not Memory.PAGEABLE)

    def reaches_host_memory(self, value: Value) -> bool:
        """Whether it holds a pointer to memory that the host and the device both address."""
        pointers = (each for each in scalars(value) if isinstance(each, Pointer) or as_term(each).atom)
        return any(self.kind(as_place(each)) in SHARED_WITH_HOST for each in pointers)

    def loop_facts(self) -> tuple[Loop, ...]:
        return tuple(each.fact for each in self.loops)

    def turns(self) -> tuple[Turn, ...]:
        return tuple(Turn(each.fact, each.turn) for each in self.loops)

    def note(self, happened: Hashable) -> None:
        """Record an event, or the building of a graph, for the root and for this turn of each loop."""
        if not self.state.alive or self.on_device:
            return
        self.state.done |= {(happened, turn) for turn in (None, *self.loops)}
        if isinstance(happened, Event):
            self.last_event = happened
            if happened in (Event.NEEDS_RESULT, Event.FREES_BUFFER):
                self.timeline.host_uses.append(len(self.timeline.operations))
            if self.maybe_timed and happened is not Event.WAIT:
                self.maybe_timed.timed |= happened is Event.UNKNOWN_CALL
                self.maybe_timed = None
            for each in self.loops:
                each.fact.sometimes.add(happened)

    def guard(self) -> tuple[Term, ...]:
        """The conditions under which the code that is running is reached."""
        return tuple(filterfalse(self.granted.__contains__, self.state.path)) if self.granted else self.state.path

    def unlogged(self, action: Action, name: str, site: Site) -> Operation:
        index = len(self.timeline.operations)
        return Operation(action, name, site, index, self.guard(), self.state.knowledge, self.turns())

    def log(self, action: Action, name: str, site: Site) -> Operation:
        operation = self.unlogged(action, name, site)
        if self.state.alive and not self.on_device:
            self.timeline.operations.append(operation)
        return operation

    def cut_short(self, bound: str) -> None:
        self.facts.cut_short.setdefault(
            self.root.span, f"the analysis of {self.root.name} reached its limit on {bound}"
        )
