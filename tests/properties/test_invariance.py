"""A verdict rests on what the code does: not on its names, its layout, or where it is cut into functions."""

import random
import re
from pathlib import Path

import pytest
from rewrites import REWRITES, scattered
from stream_programs import SEEDS, generate, shrink
from stream_source import findings_of, function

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


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rewrite", REWRITES)
def test_the_verdict_on_a_generated_program_survives(lint, rewrite, seed):
    def written(program, name):
        return function(program, name), rewrite(program, f"{name}_changed", random.Random(repr((seed, program))))

    def changes(programs):
        """The rules and levels, not the counts: two copies that are moved into one helper become one cause."""
        texts = [text for i, program in enumerate(programs) for text in written(program, f"program{i}")]
        verdicts = [{f"{each.severity} {each.rule}" for _, each in share} for share in findings_of(lint, texts)]
        triples = zip(programs, verdicts[::2], verdicts[1::2], strict=True)
        return {program: (before, after) for program, before, after in triples if before != after}

    chance = random.Random(f"{rewrite.__name__} {seed}")
    for program in changes([generate(chance) for _ in range(8)]):
        smallest = shrink(program, lambda programs: list(changes(programs)))
        before, after = changes([smallest])[smallest]
        pytest.fail(f"{before} became {after}\n{written(smallest, 'f')[1]}", pytrace=False)
