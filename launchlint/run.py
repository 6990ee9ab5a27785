"""Many files' way through: a plan's tasks to outcomes, and those to one report."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from launchlint.core.findings import Coverage, Failure, Finding, Gap, Report
from launchlint.languages.suffixes import FORTRAN_SUFFIXES, SUFFIXES, suffix
from launchlint.workspace import selection
from launchlint.workspace.known import Known
from launchlint.workspace.merge import Sighting, findings_of, merge
from launchlint.workspace.paths import shown
from launchlint.workspace.plan import Plan
from launchlint.workspace.pooling import pooled
from launchlint.workspace.reading import Reader
from launchlint.workspace.selection import tasks as tasks
from launchlint.workspace.tasks import Candidate, Outcome, Task
from launchlint.workspace.unread import unread_gaps

if TYPE_CHECKING:
    from launchlint.workspace.cache import Cache
    from launchlint.workspace.revision import Revision

Progress = Callable[[int, int], None]
_READ = SUFFIXES | FORTRAN_SUFFIXES
_MANY_FILES = 50
"""To index so many and check the first may take a while, so progress is shown from the start."""
_Done = list[tuple[Task, Outcome]]


def run(plan: Plan, progress: Progress | None = None) -> Report:
    # These fail before the long part, if they fail.
    known = Known(plan)
    revisions = _revisions(plan)

    failures = list(plan.failures)
    with cache_of(plan) as cache:
        done = _outcomes(plan, cache, failures, progress)
    unread = list(unread_gaps(plan, failures))
    plan.gaps += unread
    sightings, suppressed = _findings(plan, done, is_complete=not failures)
    report = Report(
        findings_of(sightings),
        _coverage(plan, done, failures),
        tuple(sorted(failures)),
        suppressed,
        vendored=tuple(sorted(map(shown, plan.vendored))),
        compile_commands=tuple(sorted(map(shown, plan.databases))),
        unread=tuple(sorted(gap.path for gap in unread)),
        build_folders=tuple(sorted(map(shown, plan.build_folders))),
        notices=tuple(plan.notices),
        extent=plan.extent,
    )
    return known.only_new(report, sightings, (lambda: _sightings_at(revisions, plan, done)) if revisions else None)


@contextmanager
def cache_of(plan: Plan) -> Iterator[Cache | None]:
    if not (plan.request.cache_dir and plan.files):
        yield None
        return
    from launchlint.workspace.cache import Cache

    cache = Cache(plan.request.cache_dir)
    with closing(cache.store):
        yield cache


def _outcomes(plan: Plan, cache: Cache | None, failures: list[Failure], progress: Progress | None) -> _Done:
    """Of the plan's files and of their callers. What could not be done for a caller is added to the plan's gaps."""
    reader = Reader(plan.request.unsaved, cache)
    if progress and len(plan.files) >= _MANY_FILES:
        progress(0, len(plan.files))
    others = selection.callers(plan, reader)
    listed = [*tasks(plan, reader, failures), *others.tasks.values()]
    plan.gaps += others.gaps
    plan.seen_in_part |= others.incomplete
    done: _Done = []
    due = []
    for task in listed:
        if cache and (outcome := cache.get(task)) and reader.is_current(task, outcome):
            done.append((task, outcome))
        else:
            due.append(task)
    reader.prepare(due)
    total = len(plan.files) + len(others.tasks)
    if progress and len(due) < total:
        progress(total - len(due), total)
    for count, (task, result) in enumerate(_analysed(plan, reader, due), total - len(due) + 1):
        if isinstance(result, str) and task.path in others.tasks:
            plan.gaps.append(Gap(shown(task.path), 1, f"it calls into a checked file, and was not analysed: {result}"))
            plan.seen_in_part |= others.callees[task.path]
        elif isinstance(result, str):
            failures.append(Failure(shown(task.path), result))
        else:
            done.append((task, result))
            if cache:
                cache.put(task, result)
        if progress:
            progress(count, total)
    return done


def _analysed(plan: Plan, reader: Reader, due: Sequence[Task]) -> Iterator[tuple[Task, Outcome | str]]:
    given_up = plan.request.given_up
    yield from ((task, given_up[task.path]) for task in due if task.path in given_up)
    if due := [task for task in due if task.path not in given_up]:
        # These load libclang and the analysis, which most of a run's start-up goes to.
        from launchlint.lint import Linter
        from launchlint.workspace import workers

        jobs = plan.request.jobs
        # The longest go first, so that no core is left with one of them at the end.
        in_order = sorted(due, key=lambda task: -reader.size(task.path)) if (jobs or 1) > 1 else due
        yield from workers.run(Linter(reader), in_order, jobs, workers.Limits(plan.request.file_timeout))


def _findings(plan: Plan, done: _Done, *, is_complete: bool, keeps_all: bool = False) -> tuple[list[Sighting], int]:
    """Of a caller's findings it keeps those with a step in one of the plan's files, unless it `keeps_all`."""
    needed = {(os.path.realpath(path), offset) for _, outcome in done for path, offset in outcome.needed}
    candidates: list[Candidate] = []
    checked = set(map(shown, plan.files))
    for task, outcome in done:
        is_judged = is_complete and plan.sees_all_of(task.path)
        unused = [it for it in outcome.comments if is_judged and (os.path.realpath(it.path), it.cause[1]) not in needed]
        is_own = keeps_all or task.path in plan.files
        found = [each for each in outcome.candidates if is_own or _touches(each.finding, checked)]
        candidates += (each for each in (*found, *unused) if plan.wants(each, task))
    sightings, suppressed = merge(pooled(candidates))
    return [each._replace(finding=plan.with_severity(each.finding)) for each in sightings], suppressed


def _touches(finding: Finding, paths: Container[str]) -> bool:
    return finding.path in paths or any(step.path in paths for step in finding.trace)


def _coverage(plan: Plan, done: _Done, failures: Iterable[Failure]) -> Coverage:
    parts = [outcome.coverage for task, outcome in done if task.path in plan.files]
    of_callers = [gap for task, it in done if task.path not in plan.files for gap in it.coverage.gaps]
    gaps = [*plan.gaps, *(gap for part in parts for gap in part.gaps), *(Gap(it.path, 1, it.reason) for it in failures)]
    gaps += (replace(gap, is_launch=False) for gap in of_callers)
    # Each file that includes a header tells of its gaps. Launches are counted, and may share a line.
    gaps = [*(gap for gap in gaps if gap.is_launch), *{gap for gap in gaps if not gap.is_launch}]
    return Coverage(
        files=sum(part.files for part in parts),
        launches_seen=sum(part.launches_seen for part in parts),
        launches_analyzed=sum(part.launches_analyzed for part in parts),
        kernels_reached=sum(part.kernels_reached for part in parts),
        indirect_launches=len({site for _, outcome in done for site in outcome.indirect if site[0] in plan.files}),
        gaps=tuple(sorted(gaps)),
    )


def _revisions(plan: Plan) -> dict[str, Revision]:
    """By the root of each project."""
    if plan.request.diff is None:
        return {}
    from launchlint.workspace.revision import Revision

    roots = sorted({root for root, _ in plan.files.values()})
    return {root: Revision(plan.request.diff, root) for root in roots}


def _sightings_at(revisions: dict[str, Revision], plan: Plan, done: _Done) -> list[Sighting]:
    """Analyse again what read differently then, under today's settings. Deleted files' code may have moved."""
    overlay: dict[str, bytes | None] = {}
    deleted = []
    for root, revision in revisions.items():
        then = revision.overlay([path for path, (own, _) in plan.files.items() if own == root])
        overlay |= then
        gone = (path for path, text in then.items() if text and suffix(path) in _READ and not os.path.exists(path))
        deleted += [(path, (root, False)) for path in gone if not plan.is_left_out(path, root)]
    with cache_of(plan) as cache:
        reader = Reader(overlay, cache)
        same = [(task, outcome) for task, outcome in done if reader.is_current(task, outcome)]
        unchanged = {task.path for task, _ in same}
        due = [task for task, _ in done if task.path not in unchanged]
        due += selection.tasks_for(deleted, plan, reader, [])
        again = [(task, result) for task, result in _analysed(plan, reader, due) if not isinstance(result, str)]
    return _findings(plan, same + again, is_complete=True, keeps_all=True)[0]
