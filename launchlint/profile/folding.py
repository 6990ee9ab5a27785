"""Fold one process's records into the totals, a segment at a time, and find what each idle gap is due to."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter

from launchlint.profile.recording import Kind
from launchlint.profile.spool import CALL, KERNEL, NONE, NOTE, Record, Spool
from launchlint.profile.totals import CallTotal, Sample, StretchTotal, Totals, WorkTotal

_PAUSE_NS = 200_000
"""A longer gap is the host doing something else, and no cost of launching."""
_END_OF_A_STRETCH_NS = 1_000_000
_LONG_WORK_NS = 50_000
_SEGMENTS_OF_CALLS = 3
_MOST_PREDECESSORS = 8
_WORK_EACH_SIDE, _CALLS_EACH_SIDE = 12, 40
_SAMPLED = frozenset(4**power for power in range(32))
"""Which of an entry's executions are drawn. Each replaces the last, so what is kept is from a steady state."""
_QUEUEING = frozenset({Kind.LAUNCH, Kind.COPY, Kind.FILL, Kind.REPLAY})

_Call = tuple[CallTotal, int, int, int, bool]
"""Its entry, its thread, its start and end, and whether it is the first from its stack."""
_Done = tuple[WorkTotal, int, int, int]
_START, _END = itemgetter(2), itemgetter(3)


@dataclass(slots=True)
class _Device:
    first: int
    busy_until: int
    queued: int = 0
    """When the host began to queue the work that ended last."""
    stretch: StretchTotal | None = None


class Fold:
    """The GPU's records come late and out of order, so each segment's are held until the next has been read."""

    def __init__(self, spool: Spool, totals: Totals) -> None:
        self.spool, self._totals = spool, totals
        self._origins: dict[int, CallTotal] = {}
        self._entries: dict[tuple[CallTotal | None, int, bytes], WorkTotal] = {}
        self._last_launch: dict[int, CallTotal] = {}
        self._calls: list[_Call] = []
        self._forgotten = 0
        self._queued: list[tuple[int, dict[int, int]]] = []
        """For each recent segment, the number of its first call, and the numbers of its calls by correlation."""
        self._held: list[Record] = []
        self._horizon = 0
        self._devices: dict[int, _Device] = {}
        self._wanted: list[tuple[int, CallTotal | WorkTotal]] = []
        self._done: list[_Done] = []

    def add(self, records: Iterable[Record]) -> None:
        if len(self._queued) == _SEGMENTS_OF_CALLS:
            del self._queued[0]
            del self._calls[: self._queued[0][0] - self._forgotten]
            self._forgotten = self._queued[0][0]
        latest = self._read(records)
        self._settle(self._horizon)
        self._horizon = max(self._horizon, latest)

    def finish(self) -> None:
        self._settle(1 << 64)
        for device in self._devices.values():
            self._end_stretch(device)
            self._totals.spans.append((device.first, device.busy_until))

    def _read(self, records: Iterable[Record]) -> int:
        """Returns the latest time in them."""
        calls, origins, last_launch, latest = self._calls, self._origins, self._last_launch, 0
        queued: dict[int, int] = {}
        self._queued.append((self._forgotten + len(calls), queued))
        for record in records:
            type, text, correlation, thread, start, end, status, _ = record
            if start > latest:
                latest = start
            if type == CALL:
                if is_first := text not in origins:
                    origins[text] = self._totals.call(self.spool.origin(text))
                call = origins[text]
                call.count += 1
                call.failed += status != 0
                call.host_ns += end - start
                if len(call.after) < _MOST_PREDECESSORS:
                    call.after[last_launch.get(thread)] = None
                if (kind := call.origin.kind) in _QUEUEING:
                    queued[correlation] = self._forgotten + len(calls)
                    if kind is Kind.LAUNCH:
                        last_launch[thread] = call
                if call.count in _SAMPLED:
                    self._wanted.append((start, call))
                calls.append((call, thread, start, end, is_first))
            elif type == NONE:
                break
            elif type == NOTE:
                self._totals.losses[self.spool.texts[text]] = None
            else:
                self._held.append(record)
        return latest

    def _settle(self, horizon: int) -> None:
        """Account for the work that started before the horizon."""
        self._held.sort(key=itemgetter(4))
        ready = bisect_left(self._held, horizon, key=itemgetter(4))
        del self._done[: -2 * _WORK_EACH_SIDE]
        for record in self._held[:ready]:
            self._account(record)
        del self._held[:ready]
        self._take_samples(horizon)

    def _account(self, record: Record) -> None:
        type, text, correlation, stream, start, end, gpu, shape = record
        call, position, queued = None, 0, start
        for _, numbers in self._queued:
            if correlation in numbers:
                position = numbers[correlation] - self._forgotten
                call, _, queued, _, _ = self._calls[position]
        work = self._entries.get((call, text, shape))
        if work is None:
            work = self._totals.work(call, self.spool.texts[text], type == KERNEL, shape)
            if work.shape or type != KERNEL:  # Other shapes may be without number.
                self._entries[call, text, shape] = work
        device = self._devices.get(gpu) or self._devices.setdefault(gpu, _Device(start, start))
        gap, busy = start - device.busy_until, end - start
        idle = 0
        if gap <= 0:
            busy = max(0, busy + gap)
        else:
            if call and queued > device.busy_until:
                self._blame(position, gap, device.queued)
            if work.count:  # A kernel's first launch loads it.
                latency = max(0, min(gap, start - queued, _PAUSE_NS))
                idle = gap if gap <= _PAUSE_NS else latency
                work.latency_ns += latency
                work.idle_ns += idle
        work.count += 1
        work.gpu_ns += end - start
        work.busy_ns += busy
        if end > device.busy_until:
            device.busy_until, device.queued = end, queued

        is_member = not (end - start > _LONG_WORK_NS or (call and call.origin.kind is Kind.REPLAY))
        if gap > _END_OF_A_STRETCH_NS or not is_member:
            self._end_stretch(device)
        if is_member:
            if device.stretch is None:
                device.stretch, idle = StretchTotal(start), 0
            sums = device.stretch.parts.get(work) or device.stretch.parts.setdefault(work, [0, 0, 0])
            sums[0] += 1
            sums[1] += busy
            sums[2] += idle
        if work.count in _SAMPLED:
            self._wanted.append((start, work))
        self._done.append((work, stream, start, end))

    def _blame(self, position: int, gap: int, since: int) -> None:
        """The host was late. Each call since it last queued work made it so, by as long as that call took."""
        thread = self._calls[position][1]
        for earlier in range(position - 1, -1, -1):
            call, its_thread, start, end, is_first = self._calls[earlier]
            if gap <= 0 or end <= since:
                return
            if its_thread == thread and start > since:
                if not is_first:
                    call.stall_ns += min(gap, end - start)
                gap -= end - start

    def _end_stretch(self, device: _Device) -> None:
        if device.stretch:
            self._totals.add_stretch(device.stretch)
        device.stretch = None

    def _take_samples(self, horizon: int) -> None:
        due = {entry: time for time, entry in self._wanted if time < horizon}
        self._wanted = [each for each in self._wanted if each[0] >= horizon]
        sample, until = None, 0
        for entry, time in sorted(due.items(), key=itemgetter(1)):
            if sample is None or time > until:
                sample, until = self._sample(time)
            entry.sample = sample

    def _sample(self, time: int) -> tuple[Sample, int]:
        """What happened around a time, and the latest time that it shows as well."""
        at = bisect_left(self._done, time, key=_START)
        work = self._done[max(0, at - _WORK_EACH_SIDE) : at + _WORK_EACH_SIDE]
        middle = bisect_left(self._calls, time, key=_END)
        calls = [each[:4] for each in self._calls[max(0, middle - _CALLS_EACH_SIDE) : middle + _CALLS_EACH_SIDE]]
        halfway = [
            *map(_START, work[min(at, _WORK_EACH_SIDE) + _WORK_EACH_SIDE // 2 :][:1]),
            *map(_START, calls[min(middle, _CALLS_EACH_SIDE) + _CALLS_EACH_SIDE // 2 :][:1]),
        ]
        return Sample(calls, work), min(halfway, default=time)
