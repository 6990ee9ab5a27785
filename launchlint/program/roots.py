"""The analysis's entry: summarise each host function of a file, and replay it as a root."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from launchlint import ir
from launchlint.effects import vocabulary as does
from launchlint.effects.handles import LEGACY, PER_THREAD, On
from launchlint.effects.kinds import Kinds
from launchlint.effects.store import Snapshot
from launchlint.effects.summary import Summary
from launchlint.effects.values import Dim3, Field, FunctionValue, Input, Site, Value
from launchlint.languages.evaluation.kernels import KernelLibrary
from launchlint.languages.evaluation.library import Library
from launchlint.models import Memory, Models
from launchlint.ordering.facts import Facts, Launch
from launchlint.ordering.host.races import timed
from launchlint.ordering.kernels import Hints
from launchlint.ordering.launches import Request
from launchlint.ordering.replay import Replay
from launchlint.ordering.run import Run
from launchlint.ordering.scope import Scope
from launchlint.program import interfaces, objects
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge

_MOST_ROUNDS = 5
_STEPS_IN_A_FILE, _STEPS_AFTER_THAT = 300_000, 15_000
"""A file whose functions each drive much of a program must still end. Past the first, each replay gets the second."""
_TERMS_WORTH_COLLECTING = 50_000
"""Of the file's configuration before this one. With what holds them, they take some fifty megabytes."""
_IN_DEPTH = " in depth"
"""In `too_costly`, it marks a function of which only the replay that follows device memory costs too much."""


class _Replayed(NamedTuple):
    summary: Summary
    run: Run
    suspects: Set[ir.Span]

    @property
    def is_costly(self) -> bool:
        """It drives much of a program, and is replayed only once. What it did not get to read stays a gap."""
        return self.run.steps_left < self.run.allowance // 2


def analyse(program: ir.Program, models: Models, too_costly: set[str]) -> Facts:
    """`too_costly` is shared by a file's configurations: a function that exhausts one is not read in the next."""
    if terms.start_afresh() > _TERMS_WORTH_COLLECTING:
        gc.collect()
    return _Analysis(program, Library(program, models, too_costly)).facts()


class _Analysis:
    def __init__(self, program: ir.Program, library: Library) -> None:
        self._program, self._library, self._kernels = program, library, KernelLibrary(library)
        self._hints = Hints(
            PER_THREAD if program.per_thread_default_stream else LEGACY,
            program.has_managed_variables,
            program.may_launch_children,
            program.may_use_dynamic_shared_memory,
        )
        self._kinds = Kinds(())
        self._spent = 0
        self._asked: set[tuple[str, str]] = set()
        """The fields whose classes have been searched for what allocates them."""

    def facts(self) -> Facts:
        program, library = self._program, self._library
        signatures = [program.signature(key) for key in program.definitions()]
        on_host = (program.function(each.key) for each in signatures if each.side in (ir.Side.HOST, ir.Side.BOTH))
        roots = [each for each in on_host if library.scans.of(each).effects and each.key not in library.too_costly]
        replays = self._settled(roots)
        pairs = list(objects.pairs(program, library, [each.run for each in replays]))
        facts = Facts(program.linking, program.per_thread_default_stream)
        followed: set[ir.Span] = set()
        for summary, run, suspects in replays:
            run.timeline.interface = interfaces.Declared(summary, program, library.models)
            facts.extend(run.facts)
            key = summary.function.key
            if not suspects <= followed and library.too_costly.isdisjoint((key, key + _IN_DEPTH)):
                followed |= suspects
                facts.extend(self._races(summary, suspects))
        for pair, replayed in zip(pairs, self._settled([each.caller for each in pairs]), strict=True):
            facts.meetings += objects.meetings(pair, replayed.run, self._is_waited_for)
        for kernel in (each for each in signatures if each.side is ir.Side.KERNEL):
            is_launched = any(launch.function and launch.function.key == kernel.key for launch in facts.launches)
            if not is_launched and program.may_launch_children(kernel.key):
                facts.extend(self._as_kernel(program.function(kernel.key)))
        facts.has_a_current_stream = any(interfaces.gives_a_stream(each, library) for each in signatures)
        library.too_costly.update(each.summary.function.key for each in replays if each.run.steps_left < 0)
        facts.evaluations = library.evaluations
        return facts

    def _settled(self, roots: list[ir.Function]) -> list[_Replayed]:
        """A replay may show that more has to be read: a function that runs beside queued work, or an allocator."""
        replays: dict[ir.Function, _Replayed] = {}
        for _ in range(_MOST_ROUNDS):
            due = [each for each in roots if each not in replays or not replays[each].is_costly]
            summaries = list(map(self._library.of_root, due))
            kinds = Kinds(self._library.summaries())
            for summary in summaries:
                earlier = replays.get(summary.function)
                if earlier is None or earlier.summary is not summary or not earlier.run.agrees_with(kinds):
                    replays[summary.function] = self._replay(summary, kinds)
            self._kinds, runs = kinds, [each.run for each in replays.values()]
            wanted = {key for run in runs for key in run.wanted} - self._library.wanted
            self._library.want(wanted)
            if not self._read_allocators(field for run in runs for field in run.unexplained) and not wanted:
                break
        return [replays[each] for each in roots]

    def _replay(self, summary: Summary, kinds: Kinds, suspects: Set[ir.Span] = frozenset()) -> _Replayed:
        run = Run(summary.function, kinds, suspects)
        if self._spent > _STEPS_IN_A_FILE:
            run.allowance = run.steps_left = _STEPS_AFTER_THAT
        (replay := Replay(run, self._kernels, self._hints)).of(summary)
        self._spent += run.allowance - run.steps_left
        return _Replayed(summary, run, replay.races.suspects)

    def _is_waited_for(self, caller: ir.Function) -> bool:
        return not self._settled([caller])[0].run.state.queue

    def _read_allocators(self, fields: Iterable[Field]) -> bool:
        """Summarise the methods, wherever they are, that may say what kind of memory these fields point to."""
        new = sorted({(each.record, str(each)) for each in fields} - self._asked)
        self._asked.update(new)
        known = len(self._library.summaries())
        for allocator in self._allocators(new):
            self._library.of_root(allocator)
        return len(self._library.summaries()) > known

    def _allocators(self, fields: list[tuple[str, str]]) -> Iterator[ir.Function]:
        program = self._program
        keys = {
            key: None
            for record, name in fields
            for overloads in program.record(record).methods.values()
            for key in overloads
            if program.may_allocate(key, name)
        }
        for function in map(program.function, keys):
            if isinstance(found := function if function.body else program.definition(function), ir.Function):
                yield found

    def _races(self, summary: Summary, suspects: Set[ir.Span]) -> Facts:
        """What only a replay that follows device memory can find."""
        run = self._replay(summary, self._kinds, suspects).run
        if not run.timeline.is_whole:
            self._library.too_costly.add(summary.function.key + _IN_DEPTH)
        messages = run.facts.message_conflicts
        return Facts(
            races=[timed(each, run.timeline) for each in run.facts.races],
            conflicts=[each for each in messages if each.pending.work.memory in (Memory.DEVICE, Memory.UNKNOWN)],
            cut_short=run.facts.cut_short,
        )

    def _as_kernel(self, kernel: ir.Function) -> Facts:
        grid, block = (Dim3(*(terms.symbol(low=1).term for _ in "xyz")) for _ in range(2))
        site, run = Site(kernel.span), Run(kernel, self._kinds)
        named = FunctionValue(ir.FunctionName(kernel.name, (kernel.key,), kernel.span), site)
        arguments: tuple[Value, ...] = tuple(terms.symbol(Input(each.name)).term for each in kernel.parameters)
        memory = Snapshot({}, Knowledge())
        effect = does.Launch(site, "", On(), None, named, grid, block, terms.ZERO, arguments, (), memory, False)
        launch = Launch(site, site, kernel.name, kernel, grid, block, terms.ZERO, terms.ZERO, (), kernel, assumed=True)
        Replay(run, self._kernels, self._hints).launches.as_kernel(launch, Request.of(effect, Scope(), terms.ZERO))
        return run.facts
