"""One file's way through: front end, analysis, checks, findings."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from launchlint import models
from launchlint.analysis.facts import Facts
from launchlint.analysis.roots import analyse
from launchlint.checks import run_checks
from launchlint.checks.draft import Draft
from launchlint.errors import UsageError
from launchlint.findings import Coverage, Gap
from launchlint.frontend.coverage import Tally
from launchlint.frontend.flags import Flags
from launchlint.frontend.headers import Closure, Headers
from launchlint.frontend.lexer import Source, uses_cuda
from launchlint.frontend.load import configurations
from launchlint.frontend.program import Unit
from launchlint.project.discovery import CUDA_SUFFIXES, Target
from launchlint.project.merge import Candidate, Locator
from launchlint.thresholds import Thresholds

_DEEPEST_RECURSION = 8_000
_BINARY = re.compile(rb"[\0-\x06]")


@dataclass
class Outcome:
    candidates: list[Candidate] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    indirect: set[tuple[str, int]] = field(default_factory=set)


class Linter:
    """Checks files one after another, and reads the headers that they share once."""

    def __init__(self, flags: Flags, selected: frozenset[str]) -> None:
        self._flags = flags
        self._selected = selected
        self._headers = Headers()

    def __call__(self, target: Target) -> Outcome:
        closure = self.open(target)
        if closure is None:
            return Outcome()
        tally = Tally(closure.main, models.built_in().queues_work)
        locator = Locator(closure.sources)
        outcome = Outcome()
        gaps: set[Gap] = set()
        for unit, facts, drafts in self.analyse(closure, tally):
            outcome.candidates += map(locator.candidate, drafts)
            for launch in facts.launches:
                if launch.function and unit.is_defined(launch.function.key):
                    tally.kernel_found(launch.written.span)
            outcome.indirect.update(each.site.span[:2] for each in facts.launches if each.indirect)
            gaps.update(Gap(*locator.position(span.path, span.start)[:2], why) for span, why in facts.cut_short.items())
        gaps_in_file = [
            Gap(*locator.position(target.path, offset)[:2], why, is_launch) for offset, why, is_launch in tally.gaps()
        ]
        counts = len(tally.launches), len(tally.analysed), len(tally.with_kernel)
        outcome.coverage = Coverage(1, *counts, gaps=(*gaps, *gaps_in_file))
        return outcome

    def open(self, target: Target) -> Closure | None:
        """Read a file and find its headers. None for C++ that has nothing to do with CUDA."""
        text = Path(target.path).read_bytes()
        is_cuda = os.path.splitext(target.path)[1].lower() in CUDA_SUFFIXES
        if _BINARY.search(text) and (is_cuda or target.named):
            is_wide = text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            raise UsageError(
                "it is UTF-16 text; save it as UTF-8" if is_wide else "it is a binary file, not source code"
            )
        if not is_cuda and not uses_cuda(text):
            return None
        source = Source(target.path, text)
        if not is_cuda and not uses_cuda(source.code):
            return None
        return self._headers.closure(source, target.root, self._flags.folders, self._flags.includes)

    def analyse(self, closure: Closure, tally: Tally) -> Iterator[tuple[Unit, Facts, list[Draft]]]:
        # Long chains of `else if` or `<<` nest deeply. Python's own calls use no C stack, so this is safe.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_RECURSION))
        too_costly: set[str] = set()
        for unit in configurations(closure, self._flags, tally.sites, models.built_in().knows):
            tally.add(unit)
            facts = analyse(unit, models.built_in(), too_costly)
            yield unit, facts, [draft for draft in run_checks(facts, Thresholds()) if draft.rule in self._selected]
