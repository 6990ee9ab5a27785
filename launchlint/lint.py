"""One file's way through: front end, analysis, checks, findings."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from launchlint import models
from launchlint.checks import run_checks
from launchlint.checks.builds import Builds
from launchlint.checks.draft import Draft
from launchlint.core.errors import UsageError
from launchlint.core.findings import Coverage, Gap, Severity
from launchlint.core.witnesses import Unfixable
from launchlint.gaps import gaps_of_analysis, gaps_of_linking, gaps_of_parsing
from launchlint.languages.cxx.coverage import Tally
from launchlint.languages.cxx.linking import Linked, Linker
from launchlint.languages.cxx.load import configurations
from launchlint.languages.cxx.text.headers import Closure
from launchlint.languages.cxx.text.lexer import Source
from launchlint.languages.suffixes import is_fortran
from launchlint.ordering.facts import Facts
from launchlint.program.inquiry import Inquiry
from launchlint.program.roots import analyse
from launchlint.symbolic import terms
from launchlint.workspace.locator import Locator
from launchlint.workspace.paths import shown
from launchlint.workspace.reading import WIDE, Reader, is_wide
from launchlint.workspace.suppression import UNUSED
from launchlint.workspace.tasks import Candidate, Inputs, Outcome, Place, Task

if TYPE_CHECKING:
    from launchlint.languages.fortran.load import File, Trees
    from launchlint.languages.fortran.unit import Unit

_DEEPEST_RECURSION = 8_000
_NO_FIX = Unfixable("launchlint does not edit Fortran")


class Reading(NamedTuple):
    """One file's. The rest is filled in as its analyses are drawn."""

    tally: Tally | File
    linker: Linker | None
    sources: Mapping[str, Source]
    analyses: Iterator[tuple[Linked | Unit, Facts, list[Draft]]]


class Linter:
    """Checks files one after another, and reads the headers that they share once."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._models: dict[str, models.Models] = {}
        self._trees: dict[str, Trees] = {}

    def __call__(self, task: Task) -> Outcome:
        closure = self.open(task)
        if closure is None:
            return Outcome((), Coverage(), (), (), (), Inputs(), "")
        inquiry = self._reader.inquiry(task)
        tally, linker, sources, analyses = self.reading(closure, task, inquiry)
        locator = Locator(sources)
        comments = list(locator.about_comments(task.path)) if UNUSED in task.rules else []
        candidates: list[Candidate] = []
        indirect: set[Place] = set()
        needed: set[Place] = set()
        compiled: set[int] = set()
        gaps = {Gap(shown(path), 1, WIDE) for path, source in closure.sources.items() if is_wide(source.text)}
        for unit, facts, drafts in analyses:
            candidates += (locator.candidate(draft) for draft in drafts if task.reports(draft))
            # A comment for a rule that is not selected is still of use to the runs that select it.
            needed.update(place for draft in drafts for place in locator.silencers(draft))
            compiled.update(each.span.start for each in comments if unit.is_active(each.span.start))
            for span in [it.written.span for it in facts.launches if it.function and unit.is_defined(it.function.key)]:
                tally.kernel_found(span)
            indirect.update(each.site.span[:2] for each in facts.launches if each.indirect)
            gaps.update(gaps_of_analysis(facts, locator))
            del facts, drafts  # The next configuration needs their memory.
        indirect.difference_update(tally.launches)
        terms.start_afresh()
        gaps.update(gaps_of_linking(task.path, linker) if linker else ())
        counts = len(tally.launches), len(tally.analysed), len(tally.with_kernel)
        coverage = Coverage(1, *counts, gaps=(*gaps, *gaps_of_parsing(tally, locator)))
        candidates += (locator.candidate(each) for each in comments if each.severity is Severity.WARNING)
        # Where code was not analysed, a comment may be for a finding that went unseen.
        judged = [it for it in comments if it.severity is Severity.NOTE and it.span.start in compiled]
        spare = () if coverage.gaps else tuple(map(locator.candidate, judged))
        consulted = [*linker.units, *linker.unread] if linker else [*filter(is_fortran, sources)]
        inputs = self._reader.inputs(task, consulted, inquiry)
        digest = self._reader.digest(closure, task, inputs)
        return Outcome(tuple(candidates), coverage, tuple(indirect), spare, tuple(needed), inputs, digest)

    def open(self, task: Task) -> Closure | None:
        """Read a file and find its headers. None if there is no such text, as in an earlier revision."""
        source = self._reader.source(task.path, task.named, task.root, even_plain=True)
        return self._reader.closure(source, task) if source else None

    def _models_of(self, task: Task) -> models.Models:
        if (key := repr(task.rows)) not in self._models:
            self._models[key] = models.with_rows(task.rows)
        return self._models[key]

    def reading(self, closure: Closure, task: Task, inquiry: Inquiry | None = None) -> Reading:
        """In any language."""
        if is_fortran(task.path):
            return self._fortran(closure, task)
        tally, linker = self.tally(closure, task), self.linker(closure, task, inquiry)
        return Reading(
            tally, linker, ChainMap(closure.sources, linker.sources), self.analyse(closure, task, tally, linker)
        )

    def _fortran(self, closure: Closure, task: Task) -> Reading:
        from launchlint.languages.fortran.load import File, Trees, in_fortran

        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_RECURSION))
        trees, known = self._trees.setdefault(task.root, Trees(self._reader.fortran(task.root))), self._models_of(task)
        file, too_costly = File(closure, trees, task.flags, known), set[str]()

        def analysed(unit: Unit) -> tuple[Unit, Facts, list[Draft]]:
            facts = analyse(unit, known, too_costly)
            own = (each for each in run_checks(facts, task.thresholds) if _passes_through(each, closure))
            drafts = [
                replace(it, message=in_fortran(it.message), help=in_fortran(it.help), witness=_NO_FIX) for it in own
            ]
            return unit, facts, drafts

        return Reading(file, None, ChainMap(closure.sources, file.sources), map(analysed, file.configurations()))

    def tally(self, closure: Closure, task: Task) -> Tally:
        return Tally(closure, self._models_of(task))

    def linker(self, closure: Closure, task: Task, inquiry: Inquiry | None = None) -> Linker:
        closure_of, knows = partial(self._reader.linked_closure, task=task), self._models_of(task).knows
        inquiry = inquiry or self._reader.inquiry(task)
        return Linker(task.root, inquiry, closure_of, task.flags, knows, self._reader.memory(task))

    def analyse(
        self, closure: Closure, task: Task, tally: Tally, linker: Linker | None = None
    ) -> Iterator[tuple[Linked, Facts, list[Draft]]]:
        """Yield each configuration with the drafts of every rule, selected or not."""
        # Long chains of `else if` or `<<` nest deeply. Python's own calls use no C stack, so this is safe.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_RECURSION))
        known = self._models_of(task)
        too_costly: set[str] = set()
        builds = Builds()
        for unit in configurations(closure, task.flags, tally.sites, known.knows, linker or self.linker(closure, task)):
            if any(error.message.startswith("bracket nesting level") for error in unit.parse.errors):
                raise UsageError("its brackets nest deeper than the limit of 256")
            tally.add(unit)
            facts = analyse(unit, known, too_costly)
            facts.hip_paths = unit.hip_paths
            # What lies wholly in another source file is reported when that file is checked.
            drafts = builds.judged(run_checks(facts, task.thresholds), unit.build)
            yield unit, facts, [each for each in drafts if _passes_through(each, closure)]
            del facts, drafts


def _passes_through(draft: Draft, closure: Closure) -> bool:
    return draft.span.path in closure.sources or any(each.span.path in closure.sources for each in draft.trace)
