"""Give drafts their lines and columns, and make one finding of all that have one cause."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from launchlint.checks.draft import Draft, Label
from launchlint.findings import Finding, Severity, Step
from launchlint.frontend.lexer import Source
from launchlint.project.discovery import shown
from launchlint.project.suppression import Suppression, suppressions

_MOST_OTHER_PLACES = 3


class Candidate(NamedTuple):
    finding: Finding
    path: str
    """Absolute."""
    cause: tuple[str, int]
    informed: bool
    suppressed: bool


class Locator:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self._starts: dict[str, list[int]] = {}
        self._suppressions: dict[str, list[Suppression]] = {}

    def position(self, path: str, offset: int) -> tuple[str, int, int]:
        text = self._sources[path].text if path in self._sources else b""
        if path not in self._starts:
            self._starts[path] = [0, *(end.end() for end in re.finditer(rb"\r\n?|\n", text))]
        line = bisect_right(self._starts[path], offset)
        before = text[self._starts[path][line - 1] : offset].decode("utf-8-sig", "replace")
        return shown(path), line, len(before) + 1

    def _step(self, label: Label) -> Step:
        path, start, end = label.span
        return Step(*self.position(path, start), *self.position(path, end)[1:], label.message)

    def candidate(self, draft: Draft) -> Candidate:
        own = self._step(Label(draft.span, ""))
        trace = tuple(self._step(label) for label in draft.trace if label.span.path in self._sources)
        finding = Finding(
            draft.rule, draft.severity, own.path, own.line, own.column, own.end_line, own.end_column,
            draft.message, draft.help, trace,
        )  # fmt: skip
        # A comment on any line of a statement counts, since formatters move the one at its end.
        is_silenced = any(
            each.covers(draft.rule, line)
            for each in self._comments(draft.span.path)
            for line in range(own.line, own.end_line + 1)
        )
        return Candidate(finding, draft.span.path, (draft.cause or draft.span)[:2], draft.informed, is_silenced)

    def _comments(self, path: str) -> list[Suppression]:
        if path not in self._suppressions:
            source = self._sources.get(path)
            comments = source.comments() if source and b"NOLINT" in source.text else []
            self._suppressions[path] = suppressions(
                (self.position(path, each.start())[1], each[0].decode(errors="replace")) for each in comments
            )
        return self._suppressions[path]


def _place(finding: Finding) -> tuple[str, int, int]:
    return finding.path, finding.line, finding.column


def merge(candidates: Iterable[Candidate]) -> tuple[tuple[Finding, ...], int]:
    """The findings in a stable order, and how many were suppressed."""
    by_cause: dict[tuple[str, tuple[str, int]], list[Candidate]] = {}
    for candidate in candidates:
        by_cause.setdefault((candidate.finding.rule, candidate.cause), []).append(candidate)
    findings: dict[tuple[str, int, int, str], Finding] = {}
    suppressed = 0
    for group in by_cause.values():
        best = min(group, key=_rank)
        if best.suppressed:
            suppressed += 1
            continue
        others = sorted({_place(each.finding): each.finding for each in group if not each.suppressed}.items())
        also = [
            Step(*place, other.end_line, other.end_column, "the same cause shows here too")
            for place, other in others
            if place[:2] != _place(best.finding)[:2]
        ]
        finding = replace(best.finding, trace=(*best.finding.trace, *also[:_MOST_OTHER_PLACES]))
        key = (*_place(finding), finding.rule)
        findings[key] = min(finding, findings.get(key, finding), key=lambda each: (_severity(each), each.trace))
    return tuple(findings[key] for key in sorted(findings)), suppressed


def _severity(finding: Finding) -> int:
    return list(Severity).index(finding.severity)


def _rank(candidate: Candidate) -> tuple[object, ...]:
    finding = candidate.finding
    return (
        not candidate.informed,
        _severity(finding),
        _place(finding),
        len(finding.trace),
        -len(finding.message),
        finding.trace,
        finding.message,
    )
