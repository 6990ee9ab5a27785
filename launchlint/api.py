"""Check a set of paths from Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence

from launchlint.core.findings import Report

_Path = str | os.PathLike[str]


def check(
    paths: _Path | Iterable[_Path] = ".",
    *,
    select: Iterable[str] | None = None,
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    force_exclude: bool = False,
    check_vendored: bool = False,
    flags: Sequence[str] = (),
    compile_commands: _Path | None = None,
    config: _Path | None = None,
    isolated: bool = False,
    baseline: _Path | bool = True,
    diff: str | None = None,
    cache_dir: _Path | None = None,
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Analyse files and folders. No code is run, and no GPU or toolkit is needed.

    The arguments are the command line's options, and settings files are read as it reads them. `select` and `ignore`
    name rules, or `"ALL"`. `exclude` takes patterns as in `.gitignore`, relative to the working directory. `flags` are
    nvcc's. `baseline` is a file, or whether to use the one in the settings. Nothing is cached without `cache_dir`. With
    `jobs`, that many worker processes do the work, and a crash or a hang in one costs only its file. `progress` is
    called with the number of files done and the total.

    Raises `UsageError` for an unknown rule, a malformed flag or bad settings. A path that cannot be read is one of the
    report's `failures`, and the other files are still checked.
    """
    from launchlint.run import run
    from launchlint.workspace.plan import Plan
    from launchlint.workspace.request import Request

    def optional(path: _Path | None) -> str | None:
        return None if path is None else os.fspath(path)

    request = Request(
        paths=[os.fspath(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)],
        select=None if select is None else list(select),
        extend_select=list(extend_select),
        ignore=list(ignore),
        exclude=list(exclude),
        force_exclude=force_exclude,
        check_vendored=check_vendored,
        flags=flags,
        compile_commands=optional(compile_commands),
        config=optional(config),
        isolated=isolated,
        baseline=baseline if isinstance(baseline, bool) else os.fspath(baseline),
        diff=diff,
        cache_dir=optional(cache_dir),
        jobs=jobs,
    )
    return run(Plan(request), progress and (lambda done, total: progress(done, total) if done else None))
