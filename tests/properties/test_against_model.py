"""On generated programs, the analyzer reports the races of the reference model, where they are, and no others."""

import random
from pathlib import Path

import pytest
from stream_model import races
from stream_programs import LEGACY, PAGEABLE, SEEDS, Op, Part, Program, Step, generate, shrink
from stream_source import READ_RULES, findings_of, function

MEASURED = Path(__file__).parents[2] / "fixtures/ordering/measured.txt"


def disagreements(program, findings, per_thread):
    certain, possible = (races(program, generous=each, per_thread=per_thread) for each in (True, False))
    reported = {(finding.rule, line - 1) for line, finding in findings}
    for line, finding in findings:
        part = program.steps[line - 1].source
        is_pageable = finding.rule in READ_RULES and part and part.buffer in PAGEABLE
        if not any((race.rule, race.later) == (finding.rule, line - 1) for race in possible):
            yield f"false {finding.rule} at step {line - 1}"
        elif finding.severity != ("warning" if is_pageable else "error"):
            yield f"{finding.rule} at step {line - 1} is a {finding.severity}"
    # The races that one piece of work causes are one finding, which stands at the first of them.
    for race in sorted(certain):
        places = {(each.rule, each.later) for each in possible if each[:2] == race[:2] and each.later <= race.later}
        if not places & reported:
            yield f"missed {race}"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("default_stream", ["legacy", "per-thread"])
def test_the_analyzer_agrees_with_the_model(lint, default_stream, seed):
    per_thread = default_stream == "per-thread"

    def faults(programs):
        texts = [function(program, f"program{i}") for i, program in enumerate(programs)]
        shares = findings_of(lint, texts, flags=["--default-stream", default_stream])
        found = (list(disagreements(*pair, per_thread)) for pair in zip(programs, shares, strict=True))
        return {program: each for program, each in zip(programs, found, strict=True) if each}

    chance = random.Random(f"{default_stream} {seed}")
    programs = [generate(chance) for _ in range(50)]
    assert {bool(races(program, generous=True)) for program in programs} == {True, False}
    for program in faults(programs):
        smallest = shrink(program, lambda programs: list(faults(programs)))
        pytest.fail(f"{faults([smallest])[smallest]}\n{function(smallest, 'f')}", pytrace=False)


def test_the_model_agrees_with_a_gpu():
    streams = {"0": LEGACY, "-": LEGACY, "a": "blocking1", "b": "blocking2", "p": "apart1", "q": "apart2"}
    host, pageable, device, spare = (Part(each, 0, 1) for each in ("pinned", "stack", "device1", "device2"))
    calls = {
        "R": (Op.RECORD, None, None),
        "W": (Op.WAIT_EVENT, None, None),
        "S": (Op.SYNC_STREAM, None, None),
        "Q": (Op.POLL_STREAM, None, None),
        "K": (Op.KERNEL, spare, None),
        "E": (Op.SYNC_EVENT, None, None),
        "V": (Op.POLL_EVENT, None, None),
        "D": (Op.COPY, pageable, spare),
        "U": (Op.COPY, spare, pageable),
        "C": (Op.COPY, spare, spare),
        "M": (Op.FILL, spare, None),
        "H": (Op.QUERY_ONCE, None, None),
        "P": (Op.COPY_ASYNC, pageable, spare),
    }
    lines = [line for line in MEASURED.read_text().splitlines() if not line.startswith("#")]
    undecided = 0
    for result, first, *rest in map(str.split, lines):
        middle = [Step(calls[call][0], streams[stream], event, *calls[call][1:]) for call, event, stream in rest]
        download = Step(Op.COPY_ASYNC, streams[first], target=host, source=device)
        program = Program((download, *middle, Step(Op.READ, source=host)))
        answers = {any(race.rule == "stale-host-read" for race in races(program, generous=it)) for it in (True, False)}
        assert (result == "stale") in answers, (result, first, rest)
        undecided += len(answers) > 1
    assert undecided < len(lines) / 100
