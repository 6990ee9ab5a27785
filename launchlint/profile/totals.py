"""The running totals of all of a command's processes, and the recording that they become."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TypeVar

from launchlint.profile.recording import Call, Excerpt, Frame, Mark, Part, Recording, Run, Stretch, Work
from launchlint.profile.spool import Address, Origin, shape_of

_MOST_SHAPES = 16
_FEWEST_IN_A_STRETCH = 3
_LEAST_IDLE_SHARE = 1 / 3

_T = TypeVar("_T")


@dataclass(eq=False, slots=True)
class Sample:
    """A few moments of the run. Each mark has its entry, its lane, its start and its end."""

    calls: list[tuple[CallTotal, int, int, int]]
    work: list[tuple[WorkTotal, int, int, int]]


@dataclass(eq=False, slots=True)
class CallTotal:
    origin: Origin
    count: int = 0
    failed: int = 0
    host_ns: int = 0
    stall_ns: int = 0
    after: dict[CallTotal | None, None] = field(default_factory=dict)
    sample: Sample | None = None


@dataclass(eq=False, slots=True)
class WorkTotal:
    call: CallTotal | None
    name: str
    is_kernel: bool
    shape: bytes | None
    count: int = 0
    gpu_ns: int = 0
    busy_ns: int = 0
    idle_ns: int = 0
    latency_ns: int = 0
    sample: Sample | None = None


@dataclass(eq=False, slots=True)
class StretchTotal:
    start: int
    times: int = 1
    parts: dict[WorkTotal, list[int]] = field(default_factory=dict)
    """The count, the busy time and the idle time of each."""


def is_launch_bound(busy_ns: int, idle_ns: int) -> bool:
    return idle_ns >= _LEAST_IDLE_SHARE * (busy_ns + idle_ns)


class Totals:
    def __init__(self) -> None:
        self.calls: dict[Origin, CallTotal] = {}
        self.losses: dict[str, None] = {}
        """Why records are missing."""
        self.spans: list[tuple[int, int]] = []
        """When each process had work on each GPU."""
        self._work: dict[tuple[CallTotal | None, str, bool], dict[bytes | None, WorkTotal]] = {}
        self._stretches: dict[WorkTotal, StretchTotal] = {}

    def call(self, origin: Origin) -> CallTotal:
        return self.calls.setdefault(origin, CallTotal(origin))

    def work(self, call: CallTotal | None, name: str, is_kernel: bool, shape: bytes) -> WorkTotal:
        shapes = self._work.setdefault((call, name, is_kernel), {})
        kept = shape if is_kernel and (shape in shapes or len(shapes) < _MOST_SHAPES) else None
        return shapes.get(kept) or shapes.setdefault(kept, WorkTotal(call, name, is_kernel, kept))

    def add_stretch(self, new: StretchTotal) -> None:
        count, busy, idle = map(sum, zip(*new.parts.values(), strict=True))
        if count < _FEWEST_IN_A_STRETCH or not is_launch_bound(busy, idle):
            return
        older = dict.fromkeys(self._stretches[each] for each in new.parts if each in self._stretches)
        *others, largest = sorted([new, *older], key=lambda each: len(each.parts))
        for other in others:
            largest.times += other.times
            largest.start = min(largest.start, other.start)
            for work, sums in other.parts.items():
                largest.parts[work] = [a + b for a, b in zip(sums, largest.parts.get(work, (0, 0, 0)), strict=True)]
        self._stretches.update((work, largest) for each in (new, *others) for work in each.parts)

    @property
    def gpus_at_once(self) -> int:
        changes = sorted(change for start, end in self.spans for change in ((start, 1), (end, -1)))
        return max([1, *accumulate(step for _, step in changes)])

    def recording(
        self, run: Run, started: int, frames: Mapping[Address, Sequence[Frame]], digests: Mapping[str, str]
    ) -> Recording:
        """Times become relative to `started`."""
        calls = _numbered(self.calls.values())
        work = _numbered(each for shapes in self._work.values() for each in shapes.values())
        samples = _numbered(filter(None, [*(each.sample for each in calls), *(each.sample for each in work)]))
        stacks = {each: [frame for address in each.origin.stack for frame in frames[address]] for each in calls}
        numbers = _numbered(frame for stack in stacks.values() for frame in stack)

        def marks(listed: Iterable[tuple[_T, int, int, int]], table: Mapping[_T, int]) -> tuple[Mark, ...]:
            return tuple(Mark(table[it], lane, start - started, end - started) for it, lane, start, end in listed)

        return Recording(
            run,
            tuple(digests.items()),
            tuple(numbers),
            tuple(
                Call(
                    *it.origin[:3], tuple(map(numbers.__getitem__, stacks[it])), it.count, it.failed, it.host_ns,
                    it.stall_ns, tuple(_number(each, calls) for each in it.after), _number(it.sample, samples),
                )
                for it in calls
            ),
            tuple(
                Work(
                    _number(it.call, calls), it.name, it.is_kernel, shape_of(it.shape) if it.shape else None,
                    it.count, it.gpu_ns, it.busy_ns, it.idle_ns, it.latency_ns, _number(it.sample, samples),
                )
                for it in work
            ),
            tuple(
                Stretch(it.times, it.start - started, tuple(Part(work[each], *sums) for each, sums in it.parts.items()))
                for it in dict.fromkeys(self._stretches.values())
            ),
            tuple(Excerpt(marks(each.calls, calls), marks(each.work, work)) for each in samples),
        )  # fmt: skip


def _numbered(items: Iterable[_T]) -> dict[_T, int]:
    return {item: number for number, item in enumerate(dict.fromkeys(items))}


def _number(item: _T | None, numbers: Mapping[_T, int]) -> int | None:
    return None if item is None else numbers[item]
