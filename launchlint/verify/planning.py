"""From the findings of one file to a plan for each: analyse it again, and this time keep the facts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from launchlint import ir
from launchlint.analysis.facts import Conflict, Graph, Launch, Loop
from launchlint.checks.children import Chain
from launchlint.checks.draft import Draft
from launchlint.findings import Finding
from launchlint.frontend.flags import Flags
from launchlint.frontend.slicing import Slicer
from launchlint.lint import Linter
from launchlint.project.locator import Locator
from launchlint.project.paths import shown
from launchlint.project.reading import Reader
from launchlint.project.tasks import Task
from launchlint.verify import costs, kernels, races
from launchlint.verify.assembly import Assembler, Change
from launchlint.verify.code import Code, Obstacle
from launchlint.verify.experiment import Experiment, Plan

Key = tuple[str, str, int, int]


def key_of(finding: Finding) -> Key:
    return finding.rule, finding.path, finding.line, finding.column


class Planner:
    def __init__(self, findings: Sequence[Finding], reader: Reader, settings: Mapping[str, float]) -> None:
        self._wanted = {key_of(each): each for each in findings}
        self._settings = settings
        self._rules = {each.rule for each in findings}
        self._linter = Linter(reader)

    def __call__(self, task: Task) -> dict[Key, Plan]:
        closure = self._linter.open(task)
        if closure is None or {key[1] for key in self._wanted}.isdisjoint(map(shown, closure.sources)):
            return {}
        locator, slicer = Locator(closure.sources), Slicer(closure)
        plans: dict[Key, Plan] = {}
        for unit, facts, drafts in self._linter.analyse(closure, task, self._linter.tally(closure, task)):
            code = Code(unit, facts, slicer)
            # The outermost caller knows most about the arguments.
            for draft in sorted((each for each in drafts if each.rule in self._rules), key=lambda each: -_depth(each)):
                key = key_of(locator.candidate(draft).finding)
                if key in self._wanted and key not in plans:
                    plans[key] = self._plan(code, draft, self._wanted[key], task.flags)
        return plans

    def _plan(self, code: Code, draft: Draft, finding: Finding, flags: Flags) -> Plan:
        title = f"{finding.path}:{finding.line}: {finding.message} [{finding.rule}]."
        experiments, obstacles = [], []
        try:
            for make in _ways(Assembler(code, title, flags, self._settings), draft):
                try:
                    experiments += [made] if (made := make()) else []
                except Obstacle as obstacle:
                    obstacles.append(str(obstacle))
        except Obstacle as obstacle:
            obstacles.append(str(obstacle))
        return Plan(tuple(experiments), tuple(dict.fromkeys(obstacles)))


def _depth(draft: Draft) -> int:
    subject = draft.subject.launches[0] if isinstance(draft.subject, Chain) else draft.subject
    return len(subject.site.calls) if isinstance(subject, Conflict | Launch | Loop | Graph) else 0


def _ways(assembler: Assembler, draft: Draft) -> Iterator[Callable[[], Experiment | None]]:
    """The ways to run a finding's code, the most faithful first."""
    code = assembler.code
    spans = (draft.span, *(each.span for each in draft.trace))
    if any(each.path not in code.slicer.closure.sources and each.path != ir.BUILT_IN for each in spans):
        raise Obstacle("its code lies in several source files, and an experiment is built from one")

    def hosted(change: Callable[[], Change], root: ir.Function) -> Iterator[Callable[[], Experiment | None]]:
        yield lambda: assembler.program(change())
        if root.name != "main":
            yield lambda: assembler.call(change(), root)

    if isinstance(conflict := draft.subject, Conflict):
        root = _root_of(code, conflict)
        for change in races.changes(code, conflict, root):
            yield from hosted(partial(replace, change), root)
        return
    for comparison in costs.comparisons(code, draft):
        if not any(each.assumed for each in comparison.launches):
            yield from hosted(partial(costs.in_place, code, comparison), comparison.root)
        if comparison.launches:
            yield partial(kernels.replayed, assembler, comparison)


def _root_of(code: Code, conflict: Conflict) -> ir.Function:
    outermost = conflict.site.at_depth(0), conflict.pending.work.site.at_depth(0)
    signatures = map(code.unit.signature, code.unit.definitions())
    if root := next((each for each in signatures if any(map(each.span.holds, outermost))), None):
        return root
    raise Obstacle("the function that holds the race was not found")
