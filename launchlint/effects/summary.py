"""All that a caller needs to know of a function."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import field
from typing import NamedTuple, Protocol

from launchlint import ir
from launchlint.core.records import mutable
from launchlint.core.spans import Span
from launchlint.core.witnesses import Flow
from launchlint.effects import vocabulary as does
from launchlint.effects.store import Store
from launchlint.effects.values import Allocation, Field, FunctionValue, Value
from launchlint.symbolic import terms
from launchlint.symbolic.terms import ZERO, Atom, Term


class Weight:
    """What kinds of effect a function has, as bits. They say when a caller can leave it out."""

    GPU = 1
    ACCESS = 2
    """It reads or writes memory that the GPU could be using."""
    DOUBT = 4
    DIVISION = 8
    DIFFERENCE = 16

    @staticmethod
    def of(effect: does.Effect) -> int:
        if isinstance(effect, does.Unknown) and effect.sight is does.Sight.PASSED:
            return Weight.ACCESS
        if isinstance(effect, does.Call):
            return effect.summary.weight | (Weight.ACCESS if effect.is_to_another_file else 0)
        return _WEIGHTS.get(type(effect), Weight.GPU)


_WEIGHTS: dict[type, int] = {
    **dict.fromkeys((does.If, does.Jump, does.Fork, does.Land, does.Assume, does.Abort, does.Forgo, does.Destroy), 0),
    **dict.fromkeys((does.HostRead, does.HostWrite, does.Show, does.Expire, does.HandOver, does.Loop), Weight.ACCESS),
    **dict.fromkeys((does.Divide, does.Remainder), Weight.DIVISION),
    does.Unknown: Weight.DOUBT,
    does.Difference: Weight.DIFFERENCE,
}

Chain = tuple[Field | Atom, ...]
"""The fields on the way to a pointer, after the global variable that they start from if there is one."""


@mutable
class Summary:
    function: ir.Function
    inputs: list[Atom] = field(default_factory=list)
    """The unknown that stands for each argument. For a reference, it is the address."""
    this: Atom | None = None
    effects: list[does.Effect] = field(default_factory=list)
    weight: int = 0
    size: int = 0
    """How many effects it has, with those of its callees."""
    result: Value = ZERO
    writes: Store = field(default_factory=dict)
    """What it leaves in the objects that outlive it."""
    returns: bool = True
    ensures: tuple[Term, ...] = ()
    """What it asserts."""
    forgets_globals: bool = False
    copies: bool = False
    """Whether it may queue a copy to or from the host."""
    exposed: set[Atom] = field(default_factory=set)
    """The objects that it gives to such copies."""
    allocations: list[tuple[Chain, Allocation]] = field(default_factory=list)
    """The kinds of memory that it points fields and globals to."""
    asks: set[Atom] = field(default_factory=set)
    """In device code, those of `THREAD`'s numbers that it reads."""
    prints: bool = False
    """In device code, whether it writes to the console."""
    wishes: set[Term] = field(default_factory=set)
    """Inputs whose value would change its effects: what it calls, and the classes of objects."""
    passed: set[str] = field(default_factory=set)
    """The functions that it, or a callee, did not read closely."""
    bounds: set[str] = field(default_factory=set)
    """The limits that it, or a callee, reached."""
    is_whole: bool = True


class Thread(NamedTuple):
    """The unknowns that device code is summarised in, three of each."""

    grid: tuple[Atom, ...]
    block: tuple[Atom, ...]
    in_grid: tuple[Atom, ...]
    in_block: tuple[Atom, ...]


THREAD = Thread(*(tuple(terms.symbol(Thread, low=low) for _ in "xyz") for low in (1, 1, 0, 0)))


class Kernel(NamedTuple):
    """What a kernel's declaration says, for one instance of it."""

    function: ir.Function
    parameter_bytes: int
    most_threads: int | None


class Grid(NamedTuple):
    """One axis of one launch's grid."""

    route: Sequence[Span]
    """The calls that lead to the launch, and last the launch."""
    kernel: str
    axis: int
    arguments: Sequence[int]
    """For a launch by a call, the positions of the grid, or of each of its axes."""


class Kernels(Protocol):
    """Most launches raise no question about their kernel, so its summary is made only when one does."""

    def declared(self, kernel: FunctionValue, arguments: list[Value]) -> Kernel | None: ...

    def static_shared(self, kernel: FunctionValue, function: ir.Function) -> int: ...

    def guarded_axes(self, function: ir.Function) -> frozenset[int]: ...

    def source_of(
        self, grid: Grid, routes: Sequence[Sequence[Span]], around: Sequence[ir.Function]
    ) -> tuple[int, Flow | None]:
        """Which of some divisions of equal value is written to give the grid its size, and where else it goes."""

    def origins_of(self, grid: Grid, around: Sequence[ir.Function]) -> Set[Span]:
        """The products, variables, assignments and calls that the launching function works the grid out from."""

    def indexing(self, launch: does.Launch, kernel: FunctionValue, function: ir.Function) -> Summary | None:
        """As `launched`, but only of how it tests its indices, and of where it uses memory. None if it tests none."""

    def opening(self, launch: does.Launch, kernel: FunctionValue, function: ir.Function) -> Summary | None:
        """As `launched`, but only up to where it may first wait for the kernel ahead. None if it never does."""

    def may_be_specialized(self, function: ir.Function) -> bool:
        """Whether it is a template, and the file has another body that a launch of it may run."""

    def is_ordinary(self, function: ir.Function) -> bool:
        """Whether it is small enough to be read whole for a question that most launches pass."""

    def launched(
        self, launch: does.Launch, kernel: FunctionValue, function: ir.Function, *, in_detail: bool, anywhere: bool
    ) -> Summary | None:
        """The run of one thread, in the terms of the function that launches. None if its body is not in sight.

        With `anywhere`, a body that is in another file is read too.
        """
