"""What a root asked of CUDA, in order. Each operation keeps its conditions, so that paths can be told apart later."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from launchlint import ir
from launchlint.core.records import Tag, mutable
from launchlint.effects import vocabulary as does
from launchlint.effects.handles import Omission
from launchlint.effects.values import Site, as_term
from launchlint.ordering.interface import Interface
from launchlint.ordering.order import may_be_same
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge, shared_length
from launchlint.symbolic.terms import Atom, Term

if TYPE_CHECKING:
    from launchlint.ordering.facts import Launch, Loop
    from launchlint.ordering.scope import Scope


class Action(Tag):
    LAUNCH = auto()
    COPY = auto()
    FILL = auto()
    LIBRARY = auto()
    """Other work on a stream: a library's kernels, a graph, a callback, a stream-ordered allocation."""
    RECORD = auto()
    WAIT_EVENT = auto()
    WAIT = auto()
    QUERY = auto()
    ALLOCATE = auto()
    FREE = auto()
    BEGIN_CAPTURE = auto()
    END_CAPTURE = auto()
    CLOCK = auto()
    LAST_ERROR = auto()
    UNKNOWN = auto()
    """Code that is out of sight."""
    SKIPPED = auto()
    """Code that uses CUDA, and that a bound kept the analysis out of."""


WORK = frozenset({Action.LAUNCH, Action.COPY, Action.FILL, Action.LIBRARY})
UNSEEN = frozenset({Action.UNKNOWN, Action.SKIPPED})


class Naming(Enum):
    """How a call comes by its stream."""

    ARGUMENT = auto()
    TAKES_NONE = auto()
    """It has no such parameter, as `cudaMemset` has not."""
    POLICY = auto()
    HANDLE = auto()
    DEFAULTED = auto()
    """It is a function whose work is out of sight, and its stream parameter is left to be null."""
    DEFAULTED_TO_OTHER = auto()
    """Its stream parameter is left to a default that is not null."""


class Turn(NamedTuple):
    loop: Loop
    serial: int


@mutable
class Operation:
    action: Action
    name: str
    site: Site
    index: int
    guard: tuple[Term, ...]
    """The conditions under which it runs, but for the tests of loops."""
    knowledge: Knowledge
    turns: tuple[Turn, ...]
    stream: Term | None = None
    handle: Term | None = None
    """The event, or the address that is allocated or freed."""
    device: Term | None = None
    launch: Launch | None = None
    omission: Omission | None = None
    blocks: bool = False
    """Whether the call may wait for earlier work, although it is no synchronize."""
    is_stream_passed_in: bool = False
    is_deferred: bool = False
    """Whether it goes into a graph, and does not run now."""
    pytorch_operator: does.Open | None = None
    naming: Naming = Naming.ARGUMENT
    is_on_first_device: bool = False
    """Whether the device is still the one that was current when the root was called."""
    reaches_host: bool = False
    """Whether it may use the host's memory, as a copy or a graph. A few bytes that are staged at once do not count."""
    is_upload: bool = False
    fills_new_memory: bool = False
    """Whether it is a copy to memory that this run allocated."""

    @property
    def may_wait(self) -> bool:
        return self.blocks or self.action in UNSEEN or self.action in (Action.WAIT, Action.QUERY, Action.FREE)

    def waits_for(self, work: Operation) -> bool:
        """Whether it is a synchronize or a blocking call that may cover the work."""
        is_on_its_stream = self.stream is None or work.stream is None or may_be_same(self.stream, work.stream)
        return (self.action is Action.WAIT or self.blocks) and is_on_its_stream

    def implies(self, other: Operation) -> bool:
        """Whether every path through this operation goes through the other."""
        return all(each in self.guard or self.knowledge.decide(each) for each in other.guard)

    def shares_a_path(self, other: Operation) -> bool:
        mine, theirs = self.guard, other.guard
        shared = shared_length(mine, theirs)
        if min(len(mine), len(theirs)) > shared and terms.are_opposite(mine[shared], theirs[shared]):
            return False
        return not any(
            False in map(one.knowledge.decide, guard[shared:]) for one, guard in ((self, theirs), (other, mine))
        )


class Unseen(NamedTuple):
    """One piece of code that is out of sight. Among the operations, a run of them is one."""

    position: int
    """How many operations came before it."""
    effect: does.Unknown
    scope: Scope
    path: tuple[Term, ...]

    def arguments(self) -> list[set[Atom]]:
        """For each object or pointer that it is given, what that was made from."""
        return [set(terms.inside(as_term(self.scope.pointer(each)))) for each in self.effect.given]


class Interval(NamedTuple):
    """Two readings of a clock, or two records of events, whose difference is taken."""

    start: Operation
    end: Operation


@mutable
class Timeline:
    """The first turns of a loop are here as they run, and then one or two that stand for all the rest."""

    root: ir.Function
    operations: list[Operation] = field(default_factory=list)
    intervals: dict[Interval, None] = field(default_factory=dict)
    streams_created: list[Site] = field(default_factory=list)
    devices: set[Term | None] = field(default_factory=set)
    """Those that were made current. None is the one that was current at the start, if it was used."""
    restores_device: bool = False
    """Whether a guard object chose one, which puts the one before it back when its scope ends."""
    is_whole: bool = True
    """False if a bound stopped the run."""
    interface: Interface | None = None
    """None for a root that is no host function of the file."""
    has_streams: bool = False
    """Whether any work is on another stream than the default."""
    makes_a_blocking_stream: bool = False
    barriers: set[int] = field(default_factory=set)
    """For each point that all streams' work is ordered around, how many operations came before."""
    unseen: list[Unseen] = field(default_factory=list)
    taken: list[Operation] = field(default_factory=list)
    """The calls that take the current stream of the device that was current at the start."""
    host_uses: list[int] = field(default_factory=list)
    """For each time that the host needs queued work to be done, how many operations came before."""

    def set_device(self, device: Term | None, *, is_scoped: bool) -> None:
        if not self.devices and (self.streams_created or any(each.action in WORK for each in self.operations)):
            self.devices.add(None)
        self.devices.add(device)
        self.restores_device |= is_scoped

    def during(self, interval: Interval) -> list[Operation]:
        start, end = interval
        return [each for each in self.operations[start.index + 1 : end.index] if each.shares_a_path(end)]

    def after(self, operation: Operation) -> Iterator[Operation]:
        later = (self.operations[i] for i in range(operation.index + 1, len(self.operations)))
        return filter(operation.shares_a_path, later)

    def unseen_between(self, first: int, last: int) -> list[Unseen]:
        """On any path, after the operation with one index and before that with another."""
        return [each for each in self.unseen if first < each.position <= last]

    def by_turn(self) -> dict[Loop, list[list[Operation]]]:
        """For each loop, the operations of each turn that was run. Those of inner loops are included."""
        turns: dict[Turn, list[Operation]] = {}
        for operation in self.operations:
            for turn in operation.turns:
                turns.setdefault(turn, []).append(operation)
        loops: dict[Loop, list[list[Operation]]] = {}
        for turn, operations in turns.items():
            loops.setdefault(turn.loop, []).append(operations)
        return loops
