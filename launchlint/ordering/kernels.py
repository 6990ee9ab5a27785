"""Replay a kernel as any one of its threads, to see what memory it uses and what it launches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from launchlint.effects import vocabulary as does
from launchlint.effects.summary import Summary
from launchlint.effects.values import Dim3, Place, allocation_of, turns_in
from launchlint.ordering.facts import Launch, Loop
from launchlint.ordering.inspection import Inspection, is_constant, is_in_shared_memory
from launchlint.ordering.order import Work
from launchlint.ordering.run import SHARED_WITH_HOST, OutOfSteps, Run
from launchlint.ordering.scope import Scope
from launchlint.ordering.state import State
from launchlint.ordering.walk import Walk
from launchlint.sizes.threads import WARP, Layout, Reach, Threads
from launchlint.symbolic.terms import Atom, Term

_STEPS = 6_000
_DEEPEST_CHILD = 6
_MOST_RANGES = 4
"""For the reads of each buffer, and for its writes."""
_FEW_TURNS = 32


class Hints(NamedTuple):
    """What is known of a file's device code without a summary of it."""

    default: Term
    has_managed_variables: bool
    may_launch_children: Callable[[str], bool]
    may_use_dynamic_shared_memory: Callable[[str], bool]


def is_tiny(grid: Dim3, block: Dim3) -> bool:
    return grid.total().value == 1 and (block.total().value or WARP + 1) <= WARP


class KernelWalk(Walk):
    def __init__(
        self,
        run: Run,
        launch: Launch,
        grid: Dim3,
        block: Dim3,
        child: Callable[[does.Launch, Scope, KernelWalk], list[Work]],
        *,
        inspects: bool,
    ) -> None:
        super().__init__(run)
        self.launch = launch
        self._threads = Threads(grid, block)
        self._launch_child = child
        self.inspection = Inspection(self._threads) if inspects else None
        self._is_tiny = is_tiny(grid, block)
        self._work: dict[Work, None] = {}
        self._ranges: Counter[tuple[Atom, bool]] = Counter()
        self._polled: set[Place] = set()
        self._children: list[Launch] = []
        self._strided: list[Loop] = []

    def recurs(self) -> bool:
        """Whether an ancestor has already run this kernel at this size."""
        launch, ancestor = self.launch, self.launch.parent
        for _ in range(_DEEPEST_CHILD):
            if ancestor is None or ancestor.assumed:
                return False
            sizes = ((each.kernel, each.blocks, each.threads_per_block) for each in (launch, ancestor))
            if len(set(sizes)) == 1:
                return True
            ancestor = ancestor.parent
        return True

    def replay(self, summary: Summary | None, launcher: Scope) -> list[Work]:
        run = self._run
        for bound in summary.bounds if summary else ():
            run.cut_short(bound)
        if summary is None or not summary.is_whole:
            self._doubt()
            return []
        self._threads.note_uses(summary.asks)
        host = run.state, run.loops, run.on_device, run.steps_left
        run.state, run.loops, run.on_device = State(run.state.knowledge, registered=run.state.registered), [], True
        allowance = run.steps_left = min(run.steps_left, _STEPS)
        first, last = self._threads.rewritings()
        try:
            self.walk(summary.effects, Scope((first, *launcher.steps, last), launcher.settling))
        except OutOfSteps:
            run.cut_short(f"the work spent in the kernel {summary.function.name}")
            self._doubt()
        spent = allowance - run.steps_left
        run.state, run.loops, run.on_device, run.steps_left = host
        run.steps_left -= spent
        self._conclude(summary)
        return [each._replace(site=self.launch.site, kernel=summary.function.name) for each in self._work]

    def _conclude(self, summary: Summary) -> None:
        if self.launch.assumed and not self._threads.used:
            # Nothing shows its size, and a kernel that never asks which thread it is was likely meant for one.
            for child in self._children:
                child.reach = Reach.UNKNOWN
        # In a kernel that launches, a loop is the base case, which its size keeps short. One that prints needs order.
        if self._children or summary.prints:
            return
        for loop in self._strided:
            if loop.turns is None or loop.turns > _FEW_TURNS:
                self.launch.data_loop = self.launch.data_loop or loop.site.span

    def _doubt(self) -> None:
        if self.inspection:
            self.inspection.body.is_doubted = True

    def _apply(self, effect: does.Effect, scope: Scope) -> None:
        match effect:
            case does.HostRead() | does.HostWrite():
                self._access(effect, scope)
            case does.Destroy():
                self.walk(effect.body, scope)
            case does.Poll():
                self._polls(scope.place(effect.place))
            case does.Launch():
                self._work |= dict.fromkeys(self._launch_child(effect, scope, self))
            case does.DependencyWait() if self.inspection:
                self.inspection.body.waits_for_dependency = True
            case does.Unknown() if effect.is_call:
                self._doubt()

    def _polls(self, place: Place) -> None:
        """It waits for a word from the host or from another kernel, so what it did up to here has its own order."""
        if self._run.is_followed(self._run.allocation(place)):
            self._polled.add(place)
            self._work.clear()
            self._ranges.clear()

    def _access(self, access: does.HostRead | does.HostWrite, scope: Scope) -> None:
        run, threads, place = self._run, self._threads, scope.place(access.place)
        if (own := allocation_of(place.base)) and own.automatic:
            return
        for loop in run.loops if self._is_tiny and not is_constant(place.base) else ():
            if loop.varies(access.site.span, place):
                self._strided.append(loop.fact)
        self.launch.per_item |= any(not threads.is_own(each.term) for each in turns_in(place))
        allocation = run.allocation(place)
        is_followed = run.is_followed(allocation) and not is_in_shared_memory(place.base)
        if not (is_followed or self.inspection):
            return
        writes, size = isinstance(access, does.HostWrite), scope.size(access.size)
        is_atomic = (
            isinstance(access, does.HostWrite) and access.is_atomic
        )  # Such updates from two streams do not race.
        conditions = [each for each in run.state.path if each not in run.granted or threads.is_own(each)]
        layout = Layout.UNCLEAR if is_atomic else threads.layout(place, size, conditions)
        if self.inspection:
            site = scope.site(access.site)
            self.inspection.access(place, layout, site, run.turns(), writes=writes, is_atomic=is_atomic)
        if is_followed:
            self._use(Work(self.launch.site, self.launch.stream, None, place, size, writes, allocation, layout))

    def _use(self, access: Work) -> None:
        """From one thread's access to the range that all threads' cover."""
        run, knowledge = self._run, self._run.state.knowledge
        place, size, layout = access.place, access.size, access.layout
        start, length = self._threads.extent(place, size, knowledge)
        if run.loops and run.loops[-1].may_spin and not access.writes and start == place and not turns_in(place):
            self._polls(place)
        if self._polled:  # Its last results are still unknown to the host.
            if not access.writes or place in self._polled:
                return
            layout = Layout.UNCLEAR
        if layout is Layout.DENSE and size and run.follows_device_memory and start != place:
            length, layout = self._threads.reached(length, size, knowledge)
        work = access._replace(place=start, size=length, layout=layout, is_signalled=bool(self._polled))
        is_of_use = layout is not Layout.UNCLEAR or access.memory in SHARED_WITH_HOST
        if is_of_use and work not in self._work and self._ranges[place.base, work.writes] < _MOST_RANGES:
            self._ranges[place.base, work.writes] += 1
            self._work[work] = None

    def reached(self, child: Launch, *, is_first: bool) -> None:
        reach, count = self._threads.reach(self._run.state)
        self._children.append(child)
        if self.inspection:
            self.inspection.cooperates()
        if is_first or reach is Reach.MANY or child.reach is Reach.ONE:
            child.reach, child.children = reach, count if is_first or count == child.children else None
