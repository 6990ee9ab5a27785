"""A verdict rests on what the code does: not on its names, its layout, or where it is cut into functions."""

import random
import re
from pathlib import Path

import pytest
from rewrites import REWRITES, scattered
from stream_programs import PAGEABLE, SEEDS, Op, generate, shrink
from stream_source import READ_RULES, findings_of, function

FIXTURES = Path(__file__).parents[2] / "fixtures"
PROGRAMS = random.Random(1).sample(sorted((FIXTURES / "ordering").glob("*.cu")), 12)
OWN_NAMES = re.compile(r"\b(host|dev|spare|seen|flag|lanes|produce|touch|tally|run|step\d|MUST|Queues|[abpqefc])\b")


def renamed(text, chance):
    names = {}
    return OWN_NAMES.sub(lambda name: names.setdefault(name[0], f"v{chance.getrandbits(32):x}"), text)


def in_lambdas(text, chance):
    def wrap(statement):
        return f"  [&] {{ {statement[1]} }}();" if chance.random() < 0.6 else statement[0]

    return re.sub(r"^  ((?:cuda\w+\(|step|MUST|while|if|\w+<<<|seen =|host\[).*)$", wrap, text, flags=re.MULTILINE)


@pytest.mark.parametrize("change", [renamed, scattered, in_lambdas])
def test_the_verdict_on_a_fixture_survives(lint, change):
    def verdict(text):
        return sorted((finding.rule, finding.severity) for finding in lint(text.encode()).findings)

    verdicts = []
    for path in PROGRAMS:
        text = re.sub(r"//.*", "", path.read_text())
        changed = change(text, random.Random(path.name))
        verdicts.append(verdict(text))
        assert changed != text and verdict(changed) == verdicts[-1], path.name
    assert any(verdicts) and not all(verdicts)


def rests_on_an_unknown_kind(finding):
    """A helper is also judged alone, where nothing shows which of its downloads go to pageable memory, and so block."""
    if finding.rule == "stream-mismatch":
        return finding.severity == "warning"
    return finding.rule in READ_RULES and "host memory" in finding.message


def verdict(program, share):
    """The rules and levels, not the counts: steps that are moved into one helper become one cause, or one place."""
    findings = [finding for _, finding in share]
    if any(step.op is Op.COPY_ASYNC and step.target.buffer in PAGEABLE for step in program.steps):
        findings = [each for each in findings if not rests_on_an_unknown_kind(each)]
    found = {(each.severity.value, each.rule) for each in findings}
    sizing = {level for level, rule in found if rule == "stale-launch-config"}
    return found - {(level, rule) for level in sizing for rule in READ_RULES[1:]}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rewrite", REWRITES)
def test_the_verdict_on_a_generated_program_survives(lint, rewrite, seed):
    def written(program, name):
        return function(program, name), rewrite(program, f"{name}_changed", random.Random(repr((seed, program))))

    def changes(programs):
        texts = [text for i, program in enumerate(programs) for text in written(program, f"program{i}")]
        shares = iter(findings_of(lint, texts))
        triples = [(each, verdict(each, next(shares)), verdict(each, next(shares))) for each in programs]
        return {program: (before, after) for program, before, after in triples if before != after}

    chance = random.Random(f"{rewrite.__name__} {seed}")
    for program in changes([generate(chance) for _ in range(8)]):
        smallest = shrink(program, lambda programs: list(changes(programs)))
        before, after = changes([smallest])[smallest]
        pytest.fail(f"{before} became {after}\n{written(smallest, 'f')[1]}", pytrace=False)
