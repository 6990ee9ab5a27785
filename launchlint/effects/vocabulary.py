"""The effects that a summary is made of. Their terms are over the inputs of the function that has them.

They form a tree in the order of the code. A way out of the middle of it is a `Jump` to a later `Land`, which serves
for `return`, `break`, `switch`, `goto` and `catch` alike.
"""

from __future__ import annotations

from dataclasses import field
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from launchlint import ir
from launchlint.core.records import Tag, mutable, node
from launchlint.effects.handles import On
from launchlint.effects.store import Snapshot
from launchlint.effects.values import Dim3, Place, Site, Value
from launchlint.models import Memory
from launchlint.symbolic.terms import FALSE, Term

if TYPE_CHECKING:
    from launchlint.effects.rewriting import Binding
    from launchlint.effects.summary import Summary


# Control


@node
class If:
    condition: Term
    then: list[Effect]
    otherwise: list[Effect]


@node
class Jump:
    label: object


@node
class Fork:
    """A jump that may or may not be taken, by no condition that is in sight."""

    label: object
    is_doubtful: bool = False
    """Whether what it may jump over is too unsure to hold against a capture."""


@node
class Land:
    label: object


@node
class Assume:
    """The code goes on only if the condition holds."""

    condition: Term


@node
class Abort:
    """The program ends, or throws."""


@node
class Forgo:
    """Work that is pending on this path is not held against it."""


@node
class Turn:
    test: list[Effect]
    condition: Term
    body: list[Effect]
    more: Term | None = None
    """If this turn stands for all the rest, the unknown number of those that came before it."""
    earlier: Turn | None = None
    """For such a turn, the test as it stood after the turn before."""


class Pace(Enum):
    """How closely a loop's turns were followed."""

    EACH = auto()
    IDLE = auto()
    """It asks nothing of CUDA, and one turn stands for all."""
    AGAIN = auto()
    """An outer loop has come round, and one turn stands for all."""


@mutable
class Loop:
    site: Site
    pace: Pace
    exit: object
    """The label that `break` jumps to."""
    turns: list[Turn]
    is_counted: bool
    """Whether it has a step, and so is taken to make several turns."""
    is_geometric: bool = False
    may_spin: bool = False
    """Whether it is short enough to be a wait for a flag."""
    copies: bool = False
    """Whether it may queue a copy."""
    weight: int = 0
    """Of its effects, as for a summary."""
    passed: set[str] = field(default_factory=set)
    """Likewise."""
    count: int | None = None
    last: Turn | None = None
    """The test that ends it, unless its turns are all here."""


class Open(NamedTuple):
    """A function around an effect: the one that is summarised, or one that was evaluated in place in it."""

    function: ir.Function
    tensor: ir.Variable | None
    """The parameter that makes it a PyTorch operator."""


@node
class Call:
    site: Site
    summary: Summary
    binding: Binding
    """From the callee's terms to this function's."""
    within: tuple[Open, ...]
    is_to_another_file: bool
    """Whether the callee is there and returns nothing, as one does whose job is to wait."""


@node
class Destroy:
    """An object's destructor runs. To store a pointer elsewhere is then to release it."""

    place: Place
    body: list[Effect]


class Sight(Tag):
    """Why the effects of some code are not known."""

    FOREIGN = auto()
    """It is another project's, and has no model. It waits only for what it is given a way to."""
    HIDDEN = auto()
    """It may be the project's own: it is virtual or indirect, its body was not found, or it could not be parsed."""
    BOUNDED = auto()
    """It uses CUDA, and a bound kept the analysis out of it."""
    WAITS = auto()
    """It is known to be able to wait for anything, by its model or because it polls."""
    PASSED = auto()
    """It asks nothing of CUDA, and is read only if work turns out to be in flight."""


@node
class Unknown:
    site: Site
    sight: Sight
    name: str = ""
    given: tuple[Value, ...] = ()
    is_call: bool = True
    """False for a destructor or a poll, which keeps no loop from being judged."""
    key: str = ""
    """The function whose closer reading would replace this."""
    is_given_a_handle: bool = False
    """Whether an argument is a stream or an event by its type."""


# Memory


@node
class HostRead:
    site: Site
    place: Place
    size: Term | None
    value: Value | None = None
    is_message: bool = False
    """Whether a library reads it that takes device memory too."""


@node
class HandOver:
    """The function returns a container, which holds these items."""

    site: Site
    place: Place


@node
class HostWrite:
    site: Site
    place: Place
    size: Term | None
    value: Value | None = None
    is_message: bool = False
    is_volatile: bool = False
    is_atomic: bool = False


@node
class Show:
    """Code that does not wait is given these values, and may look at what they point to."""

    values: tuple[Value, ...]


@node
class Allocate:
    site: Site
    name: str
    address: Term


@node
class Free:
    site: Site
    name: str
    pointer: Value | None
    is_cudas: bool


@node
class Expire:
    """An object's life ends."""

    site: Site
    place: Place


@node
class Register:
    site: Site
    place: Place
    memory: Memory


# Queued work


class Direction(StrEnum):
    """In the order of `cudaMemcpyKind`."""

    HOST = "host"
    UPLOAD = "upload"
    DOWNLOAD = "download"
    DEVICE = "device"
    UNKNOWN = ""


@node
class Enqueue:
    site: Site
    name: str
    on: On
    into: Term | None
    """The graph that it is added to as a node."""


@node
class Copy(Enqueue):
    target: Value | None
    source: Value | None
    size: Term | None
    direction: Term | None
    """A `cudaMemcpyKind`."""
    presumed: Direction
    is_asynchronous: bool
    blocks: bool
    target_offset: Value | None = None
    source_offset: Value | None = None


@node
class Fill(Enqueue):
    target: Value | None
    size: Term | None
    is_asynchronous: bool


@node
class Library(Enqueue):
    buffers: tuple[tuple[Value, bool], ...] = ()
    """Each with whether it is written."""
    size: Term | None = None
    blocks: bool = False
    may_run_at_once: bool = False
    """Whether its work on memory that the host can see may be done before it returns."""
    scratch: Term | None = None
    """If this is null, the call only asks how much it needs."""
    has_results: bool = False


@node
class Callback(Enqueue):
    """It may tell the host, by means of its own, that the work before it is done."""


class Width(NamedTuple):
    """An integer is computed in 32 or 64 bits, or stored in them."""

    span: ir.Span
    value: Term
    is_wide: bool = False
    is_unsigned: bool = False
    is_product: bool = False


class Workings(NamedTuple):
    """A function's arithmetic, up to a launch."""

    widths: tuple[Width, ...] = ()
    compared: tuple[Term, ...] = ()
    """The difference of the sides of each `<` and its kin."""
    names: tuple[tuple[Term, str], ...] = ()
    """Its variables and parameters that hold an unknown number."""
    checked: tuple[Term, ...] = ()
    """The comparisons that it gives to checks from missing headers, which may want them to hold or not to."""
    spelled: tuple[str, ...] = ()
    """The launch's grid and block, where each is written as a variable."""


@node
class Launch(Enqueue):
    kernel: Value
    grid: Value | Dim3
    block: Value | Dim3
    shared: Term
    arguments: tuple[Value, ...] | None
    """None if they could not be told apart."""
    captured: tuple[Value, ...]
    """What the lambdas among them hold."""
    memory: Snapshot
    is_indirect: bool
    returns_status: bool = False
    starts_early: Term = FALSE
    """The condition that it may overlap the kernel before it, by programmatic dependent launch."""
    within: tuple[Open, ...] = ()
    grid_arguments: tuple[int, ...] = ()
    """For a launch by a call, the positions of the grid, or of each of its axes."""
    cluster: Dim3 | None = None
    may_raise_its_limit: bool = False
    """Whether one of its attributes may allow more shared memory."""
    workings: Workings = Workings()


@node
class LaunchGraph(Enqueue):
    graph: Term


# Directives


class Offload:
    __slots__ = ()


class Part(NamedTuple):
    place: Place
    size: Term
    item: ir.Item


@node
class Map(Offload):
    site: Site
    name: str
    on: On
    move: ir.Move
    parts: tuple[Part, ...]


@node
class Compute(Offload):
    launch: Launch
    construct: ir.Compute
    parts: tuple[Part, ...]


@node
class Join(Offload):
    """One queue waits for what another has been given so far."""

    site: Site
    name: str
    on: On
    awaited: On


# Streams, events and devices


@node
class Create:
    site: Site
    stream: Term


@node
class TakeStream:
    """A framework is asked for the current stream of whichever device is current."""

    site: Site
    name: str


@node
class Defaulted:
    """A call leaves a stream parameter to its default, and no work in sight shows that."""

    site: Site
    name: str
    is_null: bool
    held: Term | None
    """The value of the stream parameter of the function that the call stands in."""


@node
class Record:
    site: Site
    name: str
    on: On
    event: Term
    may_be_external: bool = False


@node
class StreamWait:
    site: Site
    name: str
    on: On
    event: Term
    may_be_external: bool = False


@node
class Barrier:
    """All later work, on any stream and device, runs after all earlier work. The host does not wait."""


@node
class HostWait:
    """For the event, or else the stream, or else the device."""

    site: Site
    name: str
    on: On | None
    event: Term | None


@node
class Query(HostWait):
    running: Term
    """The condition that it said "not ready"."""
    is_incidental: bool = False
    """Whether the call is made for something else, as `cudaEventElapsedTime` is."""


@node
class SetDevice:
    device: Term
    is_scoped: bool = False
    """Whether a guard object chose it, which puts the one before it back when its scope ends."""


class Setting(Enum):
    CAPTURE_MODE = auto()
    KERNEL_ATTRIBUTE = auto()
    """One that is not known."""
    SHARED_MEMORY = auto()
    PENDING_LAUNCHES = auto()


@node
class Configure:
    setting: Setting
    value: Value | None = None
    bytes: Term | None = None
    """For `SHARED_MEMORY`, the kernel's new limit."""


@node
class LastError:
    site: Site
    name: str


@node
class Message:
    """Another process may rely on a wait before it."""

    buffers: tuple[Value, ...]


# Graphs


@node
class Capture:
    site: Site
    name: str
    on: On
    mode: Term | None


class Change(Enum):
    END_CAPTURE = auto()
    CREATE = auto()
    INSTANTIATE = auto()
    UPDATE = auto()
    UPDATE_KERNEL_NODE = auto()
    DESTROY = auto()


@node
class ChangeGraph:
    site: Site
    change: Change
    graph: Term
    on: On
    source: Term | None = None
    replaced: Term | None = None
    """What the new handle is stored over."""


# Numbers


@node
class Clock:
    site: Site
    name: str
    reading: Term


@node
class Difference:
    """Of two readings of a clock, or of the times of two events, if that is what they are."""

    a: Term
    b: Term
    is_asked_for: bool = False
    """Whether it is a call that does nothing else."""


@mutable
class Divide:
    site: Site
    dividend: Term
    divisor: Term
    is_sum: bool
    """Whether the dividend is written as a sum or a difference, as it is when the division rounds up."""
    has_ceiling: bool = False
    """Whether its quotient, already rounded down, is given to `ceil`."""
    is_of_ints: bool = False
    """Whether it is made in 32 signed bits."""


@node
class Remainder:
    dividend: Term
    divisor: Term


# Only in device code


@node
class Poll:
    place: Place


@node
class DependencyWait:
    pass


Effect: TypeAlias = (
    If | Jump | Fork | Land | Assume | Abort | Forgo | Loop | Call | Destroy | Unknown
    | HostRead | HostWrite | Show | Allocate | Free | Expire | Register | Enqueue | Offload | TakeStream | Defaulted
    | Create | Record | StreamWait | HostWait | SetDevice | Configure | LastError | Message | Capture | ChangeGraph
    | HandOver | Barrier | Clock | Difference | Divide | Remainder | Poll | DependencyWait
)  # fmt: skip
