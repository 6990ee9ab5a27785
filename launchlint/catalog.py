"""The rules, as their pages in `rules/` describe them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import tomli

from launchlint import data
from launchlint.core.errors import UsageError, suggestion

ALL = "ALL"
WIDER_WHEN_NAMED = frozenset({"unbounded-launch-config"})
"""The rules that need evidence by default, and report without it where they are selected by name."""


@dataclass(frozen=True)
class Rule:
    name: str
    summary: str
    group: str
    levels: str
    default: bool
    page: str
    """Markdown."""


@cache
def list_rules() -> tuple[Rule, ...]:
    """Every rule, in order of name."""
    found = []
    for entry in data.RULES.iterdir():
        if entry.name.endswith(".md"):
            _, header, page = entry.read_text("utf-8").split("+++\n", 2)
            found.append(Rule(name=entry.name.removesuffix(".md"), page=page.strip(), **tomli.loads(header)))
    return tuple(sorted(found, key=lambda rule: rule.name))


def rule(name: str) -> Rule:
    by_name = {each.name: each for each in list_rules()}
    if name not in by_name:
        advice = suggestion(name, [*by_name, ALL], "`launchlint explain` lists the rules")
        raise UsageError(f"unknown rule {name!r}; {advice}")
    return by_name[name]


def expand(names: Iterable[str]) -> frozenset[str]:
    return frozenset(each.name for name in names for each in (list_rules() if name == ALL else [rule(name)]))


def defaults() -> frozenset[str]:
    return frozenset(each.name for each in list_rules() if each.default)
