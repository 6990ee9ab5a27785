"""What the analysis found out, for the checks to judge."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

from launchlint import ir
from launchlint.analysis.order import Pending
from launchlint.analysis.terms import Term, Traced
from launchlint.analysis.values import Dim3, Site
from launchlint.models import Memory


class Use(Enum):
    READ = auto()
    WRITE = auto()
    RELEASE = auto()


@dataclass(frozen=True, eq=False)
class Conflict(Traced):
    """The host used memory that queued work may still use. It is also the meaning of the value that a read got."""

    use: Use
    site: Site
    pending: Pending


class Reach(Enum):
    """How many threads of a kernel get to a statement."""

    ONE = auto()
    ONE_PER_BLOCK = auto()
    MANY = auto()
    UNKNOWN = auto()


@dataclass(eq=False)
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
    parent: Launch | None = None
    """For a launch from device code, the launch of the kernel that makes it."""
    stale: list[Conflict] = field(default_factory=list)
    """The reads that its configuration was computed from too early."""
    most_blocks: int | None = None
    captured: bool = False
    per_item: bool = False
    """Whether each turn of a host loop gives it other memory to work on."""
    data_loop: ir.Span | None = None
    """A loop over memory in the kernel. Looked for only when the launch is tiny."""
    reach: Reach = Reach.UNKNOWN
    children: int | None = None
    """For a launch from device code, how many threads make it at most."""
    pending_limit: int | None = None
    assumed: bool = False
    """Whether it only stands for the launch of a kernel that the file does not launch."""

    @property
    def blocks(self) -> int | None:
        return self.grid.total().value

    @property
    def threads_per_block(self) -> int | None:
        return self.block.total().value

    @property
    def is_one_thread(self) -> bool:
        return self.blocks == self.threads_per_block == 1


class Event(Enum):
    """Things that a turn of a loop can do."""

    LAUNCH = auto()
    SECOND_LAUNCH = auto()
    NEEDS_RESULT = auto()
    """The host downloads, or waits for something that writes its memory."""
    WAIT = auto()
    UNKNOWN_CALL = auto()
    ALLOCATION = auto()
    BLOCKING_CALL = auto()
    CLOCK = auto()
    RECORD = auto()
    GRAPH = auto()
    CHANGES_DEVICE = auto()


@dataclass(eq=False)
class Loop:
    site: Site
    outer: tuple[Loop, ...]
    root: ir.Function
    turns: int | None = None
    launches: dict[Launch, None] = field(default_factory=dict)
    """An ordered set, those of inner loops included."""
    shapes_vary: bool = False
    streams_vary: bool = False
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


@dataclass(eq=False)
class Graph(Traced):
    """One place that instantiates a graph. It is also the meaning of the handle."""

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
    each_call: bool = False
    """Whether every run of the root builds it."""


@dataclass
class Facts:
    launches: list[Launch] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    host_ends: list[tuple[Site, Memory]] = field(default_factory=list)
    """Each asynchronous copy, and the kind of each end of it that is on the host."""
    cut_short: dict[ir.Span, str] = field(default_factory=dict)
    """Each root that a bound stopped, and the bound's name."""

    def extend(self, other: Facts) -> None:
        self.launches += other.launches
        self.conflicts += other.conflicts
        self.loops += other.loops
        self.graphs += other.graphs
        self.host_ends += other.host_ends
        self.cut_short |= other.cut_short
