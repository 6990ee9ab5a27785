"""What the analysis found out, for the checks to judge."""

from __future__ import annotations

from collections import Counter
from dataclasses import field, replace
from enum import Enum, auto
from typing import NamedTuple

from launchlint import ir
from launchlint.core.records import Tag, mutable, node
from launchlint.effects.values import Dim3, FunctionValue, Place, Site, Value
from launchlint.models import Memory
from launchlint.ordering.inspection import Body
from launchlint.ordering.order import Pending, Work
from launchlint.ordering.timeline import Operation, Timeline
from launchlint.sizes.shapes import Shape
from launchlint.sizes.threads import Reach
from launchlint.symbolic.terms import Term


class Use(Enum):
    READ = auto()
    WRITE = auto()
    RELEASE = auto()


@node
class Conflict:
    """The host used memory that queued work may still use."""

    use: Use
    site: Site
    pending: Pending
    has_several_devices: bool = False


class Meeting(NamedTuple):
    """A conflict between two public methods of a class, if a caller were to call one after the other."""

    conflict: Conflict
    first: str
    second: str
    can_wait: bool
    """Whether the class gives a caller a way to wait between them."""


class Race(NamedTuple):
    """Work on two streams uses the same bytes, and nothing orders them."""

    earlier: Pending
    later: Work
    position: int
    """The later work's place in its timeline."""
    is_benchmark: bool = False
    """Whether the function that queues both times them with events."""
    is_across_devices: bool = False


class EarlyRead(NamedTuple):
    """A kernel that may start before the one ahead of it has ended reads memory without waiting."""

    site: Site
    writer: Launch | None
    """None if what is ahead is not in sight, and the kernel never waits."""


class Instance(NamedTuple):
    """A kernel, with those of its template arguments that are known. The empty name is any kernel."""

    name: str = ""
    arguments: frozenset[tuple[str, object]] = frozenset()

    @staticmethod
    def of(kernel: Value | None) -> Instance:
        if not isinstance(kernel, FunctionValue):
            return Instance()
        scalars = (ir.Kind.INTEGER, ir.Kind.REAL, ir.Kind.POINTER)
        known = ((name, it) for name, it in kernel.name.bound if isinstance(it, int) or it.kind in scalars)
        return Instance(kernel.name.name, frozenset(known))

    def may_be(self, other: Instance) -> bool:
        theirs = dict(other.arguments)
        agree = all(theirs.get(name, value) == value for name, value in self.arguments)
        return not (self.name and other.name) or (self.name == other.name and agree)


class OptIn(NamedTuple):
    """A kernel's limit on dynamic shared memory is set."""

    instance: Instance
    bytes: int | None
    root: ir.Function


@mutable
class Launch:
    """One launch, as one root reaches it by one chain of calls. The turns of the loops around it are merged."""

    site: Site
    """Where the user wrote it. For a generic wrapper, that is the call that names the kernel."""
    written: Site
    """Where the `<<<` or the API call stands."""
    kernel: str
    function: ir.Function | None
    grid: Dim3
    block: Dim3
    shared: Term
    stream: Term
    loops: tuple[Loop, ...]
    """Outermost first, and only those on its own side: the host's, or its parent kernel's."""
    root: ir.Function
    indirect: bool = False
    returns_status: bool = False
    parent: Launch | None = None
    """For a launch from device code, the launch of the kernel that makes it."""
    stale: list[Conflict] = field(default_factory=list)
    """The reads that its configuration was computed from too early."""
    most_blocks: int | None = None
    captured: bool = False
    is_construct: bool = False
    """Whether the compiler makes its kernel, of a loop or a block under a directive."""
    per_item: bool = False
    """Whether each turn of a host loop gives it other memory to work on."""
    data_loop: ir.Span | None = None
    """A loop over memory in the kernel. Looked for only when the launch is tiny."""
    follows_up: bool = False
    """Whether it is given an earlier launch's number of blocks, as the step that combines their results is."""
    reach: Reach = Reach.UNKNOWN
    children: int | None = None
    """For a launch from device code, how many threads make it at most."""
    pending_limit: int | None = None
    assumed: bool = False
    """Whether it only stands for the launch of a kernel that the file does not launch."""
    instance: Instance = field(default_factory=Instance)
    written_arguments: tuple[int | None, ...] = ()
    """Its kernel's template arguments as written, where they are constants. Built-in types may be left out."""
    shapes: list[Shape] = field(default_factory=list)
    most_threads: int | None = None
    """The kernel's `__launch_bounds__`."""
    parameter_bytes: int | None = None
    """At least this many."""
    is_chosen: bool = False
    """Whether its kernel is one of several that the code names, and chooses between."""
    has_dynamic_shared: bool = False
    """False if it is plain that the kernel uses no `extern __shared__` memory."""
    static_shared: int = 0
    """At least this many bytes. Looked for only if there is much dynamic shared memory."""
    body: Body | None = None
    """Only where the launch raises a question about its kernel."""
    early_read: EarlyRead | None = None

    @property
    def from_host(self) -> Launch:
        """Itself, or for a launch from device code the host's launch that leads to it."""
        return self.parent.from_host if self.parent else self

    @property
    def blocks(self) -> int | None:
        return self.grid.total().value

    @property
    def threads_per_block(self) -> int | None:
        return self.block.total().value

    @property
    def is_one_thread(self) -> bool:
        return self.blocks == self.threads_per_block == 1


class Event(Tag):
    """Things that a turn of a loop can do."""

    LAUNCH = auto()
    SECOND_LAUNCH = auto()
    NEEDS_RESULT = auto()
    """The host downloads, or waits for something that writes its memory."""
    FREES_BUFFER = auto()
    """The host waits for something that reads its memory."""
    WAIT = auto()
    UNKNOWN_CALL = auto()
    ALLOCATION = auto()
    BLOCKING_CALL = auto()
    CLOCK = auto()
    RECORD = auto()
    GRAPH = auto()
    CHANGES_DEVICE = auto()


@mutable
class Loop:
    site: Site
    outer: tuple[Loop, ...]
    root: ir.Function
    turns: int | None = None
    launches: dict[Launch, None] = field(default_factory=dict)
    """An ordered set, those of inner loops included."""
    shapes_vary: bool = False
    streams_vary: bool = False
    arguments_vary: bool = False
    rewrites_a_buffer: bool = False
    """Whether a kernel may write through the same pointer on two turns."""
    sometimes: set[Event] = field(default_factory=set)
    always: frozenset[object] = frozenset()
    """What every turn does: events, and the graphs that it builds."""
    repeats: bool = False
    """False if every path leaves it in its first turn."""
    is_short: bool = False
    """Whether its turns are few though their number is unknown: its counter doubles, say, or its bound is clamped."""
    launches_again: bool = False
    """Whether a turn after the first launches."""
    timed: bool = False
    """Whether a clock is read, or an event recorded, between the launch before it and its start."""


@mutable
class Graph:
    """One place that instantiates a graph."""

    site: Site
    loops: tuple[Loop, ...]
    root: ir.Function
    launches: dict[Site, tuple[Loop, ...]] = field(default_factory=dict)
    destroyed: Site | None = None
    """Where this run destroys it, or the one that it replaces."""
    replaces: bool = False
    kept: bool = False
    """Whether its handle is put where it outlives the turn and the call."""
    refreshed: bool = False
    """Whether it is updated, or given to code that may launch or update it."""
    is_timed: bool = False
    """Whether a clock is read just before it is instantiated."""
    each_call: bool = False
    """Whether every run of the root builds it."""


class Offence(Enum):
    """What may not be done during a capture."""

    WAITS = auto()
    ALLOCATES = auto()
    DEFAULT_STREAM = auto()
    ESCAPES = auto()
    """It is allowed, but runs now and is missing from the graph."""
    CAPTURES_LEGACY_STREAM = auto()
    ENDS_ELSEWHERE = auto()
    ENDS_UNJOINED = auto()
    WAITS_FOR_OUTSIDE = auto()
    """A capturing stream waits for an event that was recorded outside the capture."""
    USES_CAPTURED_EVENT = auto()
    """After the capture, the host asks about an event that was last recorded in it."""


class Breach(NamedTuple):
    offence: Offence
    operation: Operation
    capture: Capture
    is_doubted: bool
    """Whether an unknown call came between, which may have ended the capture."""
    cause: Operation | None = None
    """The work that was never joined, or the event's record."""
    is_shown: bool = True
    """False if it rests on two streams from outside being different."""


@mutable
class Capture:
    start: Operation
    is_blocking: bool | None
    is_strict: bool
    """Whether its mode forbids allocation."""
    work: list[Work] = field(default_factory=list)
    breaches: list[Breach] = field(default_factory=list)
    signals_outside: bool = False
    """Whether a callback or an external event may order the graph with work outside it."""
    is_doubted: bool = False
    is_ended: bool = False


class Dangling(NamedTuple):
    """A graph's copy refers to host memory whose life has ended."""

    work: Work
    death: Site
    launch: Site | None = None
    """None if the graph is kept for later."""


class Transfer(NamedTuple):
    """A mapping copies an array, which nothing else holds on the device."""

    operation: Operation
    item: ir.Item
    place: Place


@mutable
class Facts:
    linking: ir.Linking = field(default_factory=ir.Linking)
    per_thread_default_stream: bool = False
    has_a_current_stream: bool = False
    """Whether the file defines a function that gives the project's."""
    launches: list[Launch] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    handed_over: list[tuple[ir.Function, Conflict]] = field(default_factory=list)
    """Functions that return a container while a download into it is queued."""
    meetings: list[Meeting] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    host_ends: list[tuple[Site, Memory]] = field(default_factory=list)
    """Each asynchronous copy, and the kind of each end of it that is on the host."""
    races: list[Race] = field(default_factory=list)
    message_conflicts: list[Conflict] = field(default_factory=list)
    """The conflicts of libraries such as MPI, which take device memory too."""
    captures: list[Capture] = field(default_factory=list)
    dangling: list[Dangling] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    timelines: list[Timeline] = field(default_factory=list)
    configured: set[Instance] = field(default_factory=set)
    """The kernels whose attributes may be set somewhere, to anything."""
    opt_ins: list[OptIn] = field(default_factory=list)
    cut_short: dict[ir.Span, str] = field(default_factory=dict)
    """Each root that a bound stopped, and the bound's name."""
    untracked: list[tuple[ir.Span, str]] = field(default_factory=list)
    """Where code that is out of sight ended the tracking of queued work, and the callee if it has a name."""
    evaluations: Counter[str] = field(default_factory=Counter)
    """How often each function's body was evaluated."""
    hip_paths: frozenset[str] = frozenset()
    """The files that were read as HIP."""

    def extend(self, other: Facts) -> None:
        for name, mine in vars(self).items():
            if isinstance(mine, list):
                mine.extend(getattr(other, name))
        self.configured |= other.configured
        self.cut_short |= other.cut_short

    def without(self, root: ir.Function) -> Facts:
        """Less the launches, loops and graphs that one root gave."""
        return replace(
            self,
            launches=[each for each in self.launches if each.root is not root],
            loops=[each for each in self.loops if each.root is not root],
            graphs=[each for each in self.graphs if each.root is not root],
            timelines=[each for each in self.timelines if each.root is not root],
        )
