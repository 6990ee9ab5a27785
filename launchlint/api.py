"""Check a set of paths. The command line is a thin layer over this."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence

from launchlint import catalog
from launchlint.findings import Coverage, Failure, Gap, Report


def check(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = ".",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    flags: Sequence[str] = (),
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Analyse files and folders. No code is run, and no GPU or toolkit is needed.

    `select` and `ignore` name rules, or `"ALL"`. `exclude` takes patterns as in `.gitignore`, relative to the working
    directory. `flags` are nvcc's. With `jobs`, that many worker processes do the work, and a crash in one costs only
    its file. `progress` is called with the number of files done and the total.

    Raises `UsageError` for an unknown rule or a malformed flag. A path that cannot be read is one of the report's
    `failures`, and the other files are still checked.
    """
    # These load libclang and the analysis, which `explain` and `--help` can do without.
    from launchlint.frontend.flags import parse_flags
    from launchlint.lint import Linter, Outcome
    from launchlint.project import discovery, merge, workers

    linter = Linter(parse_flags(flags), catalog.selection(select, ignore))
    excluded = discovery.Exclusions(exclude)
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    targets, failures = discovery.discover([os.fspath(each) for each in listed], excluded)
    outcomes: list[Outcome] = []
    for done, (target, outcome) in enumerate(workers.run(linter, targets, jobs), 1):
        if isinstance(outcome, str):
            failures.append(Failure(discovery.shown(target.path), outcome))
        else:
            outcomes.append(outcome)
        if progress:
            progress(done, len(targets))

    candidates = [each for outcome in outcomes for each in outcome.candidates if not excluded(each.path)]
    findings, suppressed = merge.merge(candidates)
    checked = {target.path for target in targets}
    parts = [outcome.coverage for outcome in outcomes]
    gaps = [gap for part in parts for gap in part.gaps] + [Gap(each.path, 1, each.reason) for each in failures]
    coverage = Coverage(
        files=sum(part.files for part in parts),
        launches_seen=sum(part.launches_seen for part in parts),
        launches_analyzed=sum(part.launches_analyzed for part in parts),
        kernels_reached=sum(part.kernels_reached for part in parts),
        indirect_launches=len({site for outcome in outcomes for site in outcome.indirect if site[0] in checked}),
        gaps=tuple(sorted(gaps)),
    )
    return Report(findings, coverage, tuple(sorted(failures)), suppressed)
