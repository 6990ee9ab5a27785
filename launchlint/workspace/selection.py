"""Which files a run analyses: those of the plan that have to do with CUDA, and the files that call into them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field

from launchlint.core.errors import UsageError, cause
from launchlint.core.findings import Failure, Gap
from launchlint.core.records import mutable
from launchlint.languages.suffixes import SUFFIXES, is_fortran, suffix
from launchlint.workspace.parts import without_included_parts
from launchlint.workspace.paths import first_of, shown
from launchlint.workspace.plan import Plan
from launchlint.workspace.reading import Reader
from launchlint.workspace.tasks import Task

MOST_CALLERS = 8
WIDEST_CALLER = 24
"""A file that dispatches to all of a library's kernels takes a hundred times as long as one of them."""


def tasks(plan: Plan, reader: Reader, failures: list[Failure]) -> Iterator[Task]:
    """One for each of the plan's files that has to do with CUDA, by its own text or through what it calls."""
    return tasks_for(plan.files.items(), plan, reader, failures)


def tasks_for(
    files: Iterable[tuple[str, tuple[str, bool]]], plan: Plan, reader: Reader, failures: list[Failure]
) -> Iterator[Task]:
    listed, chosen = dict(files), set()
    plain: dict[str, str] = {}
    for path, (root, named) in listed.items():
        try:
            if reader.source(path, named, root):
                chosen.add(path)
            else:
                plain[path] = root
        except (UsageError, OSError) as error:
            failures.append(Failure(shown(path), cause(error)))
    for root, paths in _by_graph(plain, plan):
        chosen.update(reader.with_work_in_play(paths, root, plan.rows(paths[0])))
    found = (plan.task(path, root, named) for path, (root, named) in listed.items() if path in chosen)
    return iter(without_included_parts(found, reader))


def _by_graph(roots: Mapping[str, str], plan: Plan) -> Iterator[tuple[str, list[str]]]:
    """Group the files that have one project and one set of models, and so one call graph."""
    groups: dict[tuple[str, str], list[str]] = {}
    for path, root in roots.items():
        if suffix(path) in SUFFIXES:
            groups.setdefault((root, repr(plan.rows(path))), []).append(path)
    return ((root, paths) for (root, _), paths in groups.items())


@mutable
class Callers:
    tasks: dict[str, Task] = field(default_factory=dict)
    callees: dict[str, set[str]] = field(default_factory=dict)
    """By caller, the plan's files that it is analysed for."""
    gaps: list[Gap] = field(default_factory=list)
    incomplete: set[str] = field(default_factory=set)
    """The plan's files that have a caller which this run leaves out, and so may hold findings that it does not see."""


def callers(plan: Plan, reader: Reader) -> Callers:
    found = Callers()
    is_partial = plan.request.shard[1] > 1 or plan.request.exclude
    whole = () if is_partial else set(map(os.path.abspath, plan.request.paths))
    roots = {path: root for path, (root, _) in plan.files.items() if root not in whole}
    for path, candidates in _candidates(roots, plan, reader):
        for caller in _affordable(path, candidates, plan, found):
            found.callees.setdefault(caller, set()).add(path)
            if caller not in found.tasks:
                found.tasks[caller] = plan.task(caller, roots[path], False)
    return found


def _candidates(roots: Mapping[str, str], plan: Plan, reader: Reader) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    for root, paths in _by_graph(roots, plan):
        yield from reader.callers(paths, root, plan.rows(paths[0])).items()
    for path in filter(is_fortran, roots):
        yield path, [(each, 0) for each in dict.fromkeys(reader.fortran(roots[path]).callers(path))]


def _affordable(path: str, callers: Iterable[tuple[str, int]], plan: Plan, found: Callers) -> list[str]:
    def leave_out(names: list[str], why: str) -> None:
        if names:
            reason = f"the calls into it from {first_of(names)} were not analysed: {why}"
            found.gaps.append(Gap(shown(path), 1, reason, remedy="check the whole project"))
            found.incomplete.add(path)

    small: list[str] = []
    large: list[str] = []
    for caller, reach in callers:
        if plan.leaves_to_another_run(caller):
            found.incomplete.add(path)
        elif caller not in plan.files and plan.may_draw_on(caller, path):
            (small if reach <= WIDEST_CALLER else large).append(caller)
    leave_out(large, f"the limit is a caller that queues work through {WIDEST_CALLER} other files")
    leave_out(small[MOST_CALLERS:], f"the limit is {MOST_CALLERS} callers")
    return small[:MOST_CALLERS]
