"""Random programs of streams, events, copies, kernels and host accesses, as data."""

import os
import random
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

SEEDS = range(int(os.environ.get("LAUNCHLINT_SEEDS", 1)))
"""Set it to some hundreds for a long run."""

DEFAULT, LEGACY, PER_THREAD = "0", "cudaStreamLegacy", "cudaStreamPerThread"
BLOCKING = ("blocking1", "blocking2")
NON_BLOCKING = ("apart1", "apart2")
EVENTS = ("event1", "event2")
FLAGS = ("flag1", "flag2")

PINNED = ("pinned", "mapped", "registered")
MANAGED = ("managed",)
PAGEABLE = ("heap", "stack")
DEVICE = ("device1", "device2")
HALF = 64
"""Each buffer holds twice this many ints."""


class Op(Enum):
    COPY_ASYNC = auto()
    COPY = auto()
    FILL_ASYNC = auto()
    FILL = auto()
    KERNEL = auto()
    SIZED_KERNEL = auto()
    """A launch whose grid the host reads from `source`."""
    READ = auto()
    WRITE = auto()
    RECORD = auto()
    WAIT_EVENT = auto()
    SYNC_STREAM = auto()
    SYNC_EVENT = auto()
    SYNC_DEVICE = auto()
    POLL_STREAM = auto()
    POLL_EVENT = auto()
    QUERY_ONCE = auto()


PHRASES = {(op,): 1 for op in Op} | {
    (Op.COPY_ASYNC,): 8,
    (Op.KERNEL,): 5,
    (Op.READ,): 2,
    (Op.WRITE,): 3,
    (Op.COPY,): 2,
    (Op.SYNC_STREAM,): 3,
    (Op.RECORD, Op.SYNC_EVENT): 3,
    (Op.RECORD, Op.POLL_EVENT): 2,
    (Op.RECORD, Op.COPY_ASYNC, Op.SYNC_EVENT): 2,
    (Op.RECORD, Op.WAIT_EVENT): 3,
    (Op.RECORD, Op.WAIT_EVENT, Op.KERNEL): 4,
    (Op.RECORD, Op.WAIT_EVENT, Op.SYNC_STREAM): 8,
}
"""With their weights. Steps drawn one by one almost never make a chain of events that decides a verdict."""


class Part(NamedTuple):
    buffer: str
    start: int
    count: int


@dataclass(frozen=True)
class Step:
    op: Op
    stream: str = DEFAULT
    event: str = EVENTS[0]
    target: Part | None = None
    source: Part | None = None
    guard: tuple[str, bool] | None = None
    """The step is taken only if this flag has this value."""
    spelling: int = 0
    """Chooses among ways to write the step that mean the same."""


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    turns: int = 1
    is_counted: bool = True
    """Whether the source shows the number of turns."""

    def simpler(self):
        for i, step in enumerate(self.steps):
            yield replace(self, steps=self.steps[:i] + self.steps[i + 1 :])
            for plain in {replace(step, guard=None), replace(step, spelling=0)} - {step}:
                yield replace(self, steps=(*self.steps[:i], plain, *self.steps[i + 1 :]))
        for turns in range(1, self.turns):
            yield Program(self.steps, turns)


def generate(chance: random.Random) -> Program:
    """Each program keeps to a few streams and buffers, so that its steps meet."""
    streams = chance.sample([DEFAULT, DEFAULT, LEGACY, PER_THREAD, *BLOCKING, *NON_BLOCKING], chance.randint(2, 3))
    host = [chance.choice(PINNED), chance.choice(PINNED + MANAGED + PAGEABLE * 2)]
    copied = [each for each in host if each not in MANAGED]
    for_kernels = [*DEVICE, *(each for each in host if each in ("pinned", "mapped", *MANAGED))]
    guards = chance.choice([0, 0, 0.3])
    stream, event = streams[0], EVENTS[0]

    def step(op):
        nonlocal stream, event
        if op is Op.WAIT_EVENT or chance.random() < (0.6 if op in (Op.COPY_ASYNC, Op.KERNEL) else 0.1):
            stream = chance.choice([each for each in streams if each != stream] or streams)
        if chance.random() < 0.1:
            event = chance.choice(EVENTS)
        count = chance.choice([HALF, HALF, 2 * HALF])

        def part(buffers, count=count):
            return Part(chance.choice(buffers), chance.choice([0, HALF]) if count <= HALF else 0, count)

        target = source = None
        match op:
            case Op.COPY | Op.COPY_ASYNC:
                ends = [(copied, DEVICE)] * 3 + [(DEVICE, copied)] * 2 + [(DEVICE[:1], DEVICE[1:])]
                target, source = map(part, chance.choice(ends))
            case Op.FILL | Op.FILL_ASYNC:
                target = part(DEVICE)
            case Op.KERNEL:
                target, source = part(for_kernels), chance.choice([None, part(for_kernels)])
            case Op.READ | Op.SIZED_KERNEL:
                source = part(host, chance.choice([1, count]) if op is Op.READ else 1)
            case Op.WRITE:
                target = part(host, chance.choice([1, count]))
        own = DEFAULT if op in (Op.COPY, Op.FILL) else stream
        guard = (chance.choice(FLAGS), chance.random() < 0.7) if chance.random() < guards else None
        return Step(op, own, event, target, source, guard, chance.randrange(6))

    middle = chain(*chance.choices(list(PHRASES), list(PHRASES.values()), k=chance.randint(1, 6)))
    ops = [chance.choice([Op.COPY_ASYNC, Op.COPY_ASYNC, Op.KERNEL]), *middle, Op.READ]
    return Program(tuple(map(step, ops)), *chance.choice([(1,)] * 5 + [(2,), (3,), (12,), (12, False)]))


def shrink(program, failing):
    """A smallest program that still fails. `failing` filters a whole list, since each parse costs."""
    while smaller := failing(list(program.simpler())):
        program = smaller[0]
    return program
