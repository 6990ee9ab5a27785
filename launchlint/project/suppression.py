"""clang-tidy's `NOLINT` comments. The format is version 1 in `docs/usage.md`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

_MARK = re.compile(r"\bNOLINT(NEXTLINE|BEGIN|END)?\b(?:\(([^)]*)\))?")


class Suppression(NamedTuple):
    first: int
    last: int
    names: tuple[str, ...]

    def covers(self, rule: str, line: int) -> bool:
        return self.first <= line <= self.last and any(fnmatchcase(f"launchlint-{rule}", name) for name in self.names)


def suppressions(comments: Iterable[tuple[int, str]]) -> list[Suppression]:
    """Read them from comments, each given with the line that it starts on.

    A bare `NOLINT` is left to the tool it was written for: projects have thousands, none about a race.
    """
    found = []
    begun: dict[tuple[str, ...], list[int]] = {}
    for start, comment in comments:
        for mark in _MARK.finditer(comment):
            line = start + comment.count("\n", 0, mark.start())
            listed = (name.strip() for name in (mark[2] or "").split(","))
            names = tuple(sorted(name for name in listed if name.startswith("launchlint")))
            match mark[1]:
                case "BEGIN":
                    begun.setdefault(names, []).append(line)
                case "END" if begun.get(names):
                    found.append(Suppression(begun[names].pop(), line, names))
                case "NEXTLINE":
                    found.append(Suppression(line + 1, line + 1, names))
                case None:
                    found.append(Suppression(line, line, names))
    return [each for each in found if each.names]
