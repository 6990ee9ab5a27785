"""What CUDA orders, by the plainest means: run every path, and keep for each piece of work the set that precedes it.

It shares nothing with the analyzer. Where CUDA's documentation and a real GPU differ, `generous` takes the reading with
more order. A race that is left even then must be reported, and only a race of the other reading may be.
"""

from itertools import product
from typing import NamedTuple

from stream_programs import DEFAULT, DEVICE, FLAGS, LEGACY, NON_BLOCKING, PAGEABLE, PER_THREAD, Op, Part


class Race(NamedTuple):
    rule: str
    earlier: int
    later: int
    """Both are indices of steps."""


class Work(NamedTuple):
    serial: int
    step: int
    reads: Part | None
    writes: Part | None


def overlap(a, b):
    return bool(a and b) and a.buffer == b.buffer and a.start < b.start + b.count and b.start < a.start + a.count


def is_pageable(part):
    return part is not None and part.buffer in PAGEABLE


class Run:
    def __init__(self, per_thread, generous):
        self.default = PER_THREAD if per_thread else LEGACY
        self.generous = generous
        self.queued = []
        self.streams = {}
        self.events = {}
        self.done = set()
        self.promised = set()
        """The part of `done` that does not rest on a pageable download having blocked."""
        self.races = set()

    def ahead_of(self, stream):
        """The legacy default stream's work follows that of all blocking streams, and theirs follows it."""
        if stream == LEGACY:
            others = [each for each in self.streams if each not in NON_BLOCKING]
        else:
            others = [] if stream in NON_BLOCKING else [LEGACY]
        return set().union(*(self.streams.get(each, ()) for each in (stream, *others)))

    def enqueue(self, index, stream, reads=None, writes=None):
        ahead = self.ahead_of(stream)
        # A pageable source is staged before the call returns.
        work = Work(len(self.queued), index, None if is_pageable(reads) else reads, writes)
        for other in set(self.queued) - ahead - self.done:
            if overlap(other.writes, work.reads) or overlap(other.writes, writes) or overlap(other.reads, writes):
                self.races.add(Race("stream-mismatch", other.step, index))
        self.queued.append(work)
        self.streams[stream] = ahead | {work}
        return work

    def wait(self, work):
        self.done |= work
        self.promised |= work

    def read(self, index, part, rule):
        for work in set(self.queued) - (self.promised if is_pageable(part) else self.done):
            if overlap(work.writes, part):
                self.races.add(Race(rule, work.step, index))

    def write(self, index, part):
        for work in set(self.queued) - self.done:
            if not is_pageable(part) and (overlap(work.writes, part) or overlap(work.reads, part)):
                self.races.add(Race("async-buffer-reuse", work.step, index))

    def take(self, index, step):
        stream = self.default if step.stream == DEFAULT else step.stream
        match step.op:
            case Op.KERNEL | Op.FILL | Op.FILL_ASYNC:
                self.enqueue(index, stream, step.source, step.target)
            case Op.SIZED_KERNEL:
                self.read(index, step.source, "stale-launch-config")
                self.enqueue(index, stream)
            case Op.COPY_ASYNC:
                work = self.enqueue(index, stream, step.source, step.target)
                if is_pageable(step.target):
                    self.done |= self.streams[stream] - (set() if self.generous else {work})
            case Op.COPY:
                work = self.enqueue(index, stream, step.source, step.target)
                if step.source.buffer not in DEVICE or step.target.buffer not in DEVICE:
                    # An upload from pageable memory may return before the device has the data.
                    is_staged = is_pageable(step.source) and not self.generous
                    self.wait(self.streams[stream] - ({work} if is_staged else set()))
            case Op.READ:
                self.read(index, step.source, "pageable-async-copy" if is_pageable(step.source) else "stale-host-read")
            case Op.WRITE:
                self.write(index, step.target)
            case Op.RECORD:
                self.enqueue(index, stream)
                self.events[step.event] = self.streams[stream]
            case Op.WAIT_EVENT if step.event in self.events:
                # A GPU that finds the event done queues nothing, and so takes no place in the legacy stream's order.
                ahead = self.ahead_of(stream) if self.generous else self.streams.get(stream, set())
                is_surely_queued = any(work.reads or work.writes for work in self.events[step.event] - self.done)
                self.streams[stream] = (self.ahead_of(stream) if is_surely_queued else ahead) | self.events[step.event]
            case Op.SYNC_STREAM | Op.POLL_STREAM:
                self.wait(self.ahead_of(stream) if stream == LEGACY else self.streams.get(stream, set()))
            case Op.SYNC_EVENT | Op.POLL_EVENT:
                self.wait(self.events.get(step.event, set()))
            case Op.SYNC_DEVICE:
                self.wait(set(self.queued))


def races(program, *, generous, per_thread=False):
    found = set()
    for values in product([False, True], repeat=len(FLAGS)):
        run, flags = Run(per_thread, generous), set(zip(FLAGS, values, strict=True))
        for index, step in list(enumerate(program.steps)) * program.turns:
            if step.guard is None or step.guard in flags:
                run.take(index, step)
        found |= run.races
    return found
