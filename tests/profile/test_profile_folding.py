"""The arithmetic that turns records into totals, on made-up records whose right answer is known."""

import tracemalloc
from collections import defaultdict

import pytest

from launchlint.profile import spool
from launchlint.profile.folding import Fold
from launchlint.profile.recording import Kind, Run
from launchlint.profile.totals import Totals

US = 1000


class Program:
    """It stands in for a spool. Times are in microseconds."""

    def __init__(self):
        self.texts, self.records, self.correlation, self.totals = [], [], 0, Totals()
        self.fold = Fold(self, self.totals)

    def origin(self, text):
        kind, _, name = self.texts[text].partition(" ")
        return spool.Origin(Kind(kind), name, name * (kind == "launch"), ())

    def text(self, text):
        self.texts += [text] * (text not in self.texts)
        return self.texts.index(text)

    def call(self, what, start, end, thread=0):
        self.correlation += 1
        self.records.append((spool.CALL, self.text(what), self.correlation, thread, start * US, end * US, 0, b""))

    def launch(self, name, at, start, end, stream=0, gpu=0, blocks=1):
        self.call(f"launch {name}", at, at + 1)
        shape = spool.SHAPE.pack(blocks, 1, 1, 32, 1, 1, 0)
        self.records.append((spool.KERNEL, self.text(name), self.correlation, stream, start * US, end * US, gpu, shape))

    def end_segment(self):
        self.fold.add(self.records)
        self.records = []

    def recording(self):
        self.end_segment()
        self.fold.finish()
        made = self.totals.recording(Run((), 0, "", 1, 1, 1, True, ()), 0, defaultdict(list), {})
        self.calls, self.work = {it.api: it for it in made.calls}, {it.name: it for it in made.work}
        return made


@pytest.fixture
def program():
    return Program()


def test_a_gap_is_split_at_the_launch_call(program):
    for turn in range(0, 1000, 10):
        program.launch("k", turn, turn + 3, turn + 5)
    program.recording()
    it = program.work["k"]
    assert (it.count, it.gpu_ns, it.idle_ns, it.latency_ns) == (100, 200 * US, 99 * 8 * US, 99 * 3 * US)


def test_a_pause_and_a_first_launch_are_no_cost_of_launching(program):
    program.launch("other", 0, 1, 2)
    program.launch("k", 3, 103, 104)
    program.launch("k", 50_000, 50_004, 50_005)
    assert not program.recording().stretches and program.work["k"].idle_ns == 4 * US


def test_work_on_another_stream_fills_a_gap_whatever_the_order_of_the_records(program):
    for turn in range(0, 100, 10):
        program.launch("short", turn + 1, turn + 2, turn + 3)
    program.end_segment()
    program.launch("long", 0, 1, 200, stream=1)
    program.recording()
    assert (program.work["short"].idle_ns, program.work["short"].busy_ns, program.work["long"].busy_ns) == (
        0,
        0,
        199 * US,
    )


def test_work_on_another_gpu_fills_none(program):
    program.launch("long", 0, 1, 200, gpu=1)
    for turn in range(0, 30, 10):
        program.launch("short", turn + 1, turn + 2, turn + 3)
    program.recording()
    assert (program.work["short"].idle_ns, program.totals.gpus_at_once) == (18 * US, 2)


def test_a_gap_is_due_to_the_calls_before_it_and_only_for_as_long_as_it_lasts(program):
    """The wait takes 100 us, and all but 5 of them are the kernel's."""
    for turn in range(0, 1350, 135):
        program.launch("k", turn, turn + 2, turn + 102)
        program.call("wait sync", turn + 3, turn + 103)
        program.call("wait elsewhere", turn + 3, turn + 130, thread=1)
        program.call("allocate malloc", turn + 104, turn + 134)
    program.recording()
    stalls = {name: it.stall_ns / 8 / US for name, it in program.calls.items()}
    assert stalls == {"k": 0, "malloc": 30, "sync": 5, "elsewhere": 0}


def test_no_call_is_blamed_while_the_host_is_ahead(program):
    for turn in range(10):
        program.call("allocate malloc", 3 * turn, 3 * turn + 1)
        program.launch("k", 3 * turn + 2, 100 + 60 * turn, 158 + 60 * turn)
    assert not program.recording().stretches and program.calls["malloc"].stall_ns == 0


def test_stretches_with_work_in_common_are_one(program):
    for start, names in ((0, "ab"), (10_000, "cd"), (20_000, "bc"), (30_000, "e")):
        for turn in range(20):
            program.launch(names[turn % len(names)], start + 10 * turn, start + 10 * turn + 3, start + 10 * turn + 5)
    made = program.recording()
    runs = [{made.work[part.work].name: part.runs for part in each.parts} for each in made.stretches]
    assert runs == [{"a": 10, "b": 20, "c": 20, "d": 10}, {"e": 20}]
    assert [each.times for each in made.stretches] == [3, 1]


def test_memory_does_not_grow_with_the_run_even_if_no_shape_repeats(program):
    held = []
    tracemalloc.start()
    try:
        for launch in range(1, 20_001):
            program.launch("k", 10 * launch, 10 * launch + 3, 10 * launch + 5, blocks=launch)
            if launch % 500 == 0:
                program.end_segment()
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    made = program.recording()
    assert held[-1] < 1.2 * held[9]
    assert (len(made.work), sum(each.count for each in made.work), made.calls[0].count) == (17, 20_000, 20_000)
    assert None not in {each.call for each in made.work}
