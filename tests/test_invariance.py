"""A verdict rests on what the code does: not on its names, its layout, or where it is cut into functions."""

import random
import re
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
PROGRAMS = random.Random(1).sample(sorted((FIXTURES / "ordering").glob("*.cu")), 12)
OWN_NAMES = re.compile(r"\b(host|dev|spare|seen|flag|lanes|produce|touch|tally|run|step\d|MUST|Queues|[abpqefc])\b")


def renamed(text, chance):
    names = {}
    return OWN_NAMES.sub(lambda name: names.setdefault(name[0], f"v{chance.getrandbits(32):x}"), text)


def reformatted(text, chance):
    def scatter(line):
        return re.sub(r"[(,;{]", lambda mark: mark[0] + chance.choice(["", "\n", "\t", " /* <<<; */ "]), line)

    return "\n".join(line if line.startswith("#") else scatter(line) for line in text.splitlines())


def in_lambdas(text, chance):
    def wrap(statement):
        return f"  [&] {{ {statement[1]} }}();" if chance.random() < 0.6 else statement[0]

    return re.sub(r"^  ((?:cuda\w+\(|step|MUST|while|if|\w+<<<|seen =|host\[).*)$", wrap, text, flags=re.MULTILINE)


@pytest.mark.parametrize("change", [renamed, reformatted, in_lambdas])
def test_the_verdict_survives(lint, change):
    def verdict(text):
        return sorted((finding.rule, finding.severity) for finding in lint(text.encode()).findings)

    verdicts = []
    for path in PROGRAMS:
        text = re.sub(r"//.*", "", path.read_text())
        changed = change(text, random.Random(path.name))
        verdicts.append(verdict(text))
        assert changed != text and verdict(changed) == verdicts[-1], path.name
    assert any(verdicts) and not all(verdicts)
