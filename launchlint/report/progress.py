"""A progress bar on stderr, when that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache


@contextmanager
def progress_bar(verb: str) -> Iterator[Callable[[int, int], None] | None]:
    @cache
    def started() -> Callable[[int, int], None]:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

        # It refreshes when told to: a thread of its own would not be safe while workers are forked.
        columns = (verb, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False))
        task = bar.add_task(verb, total=None)
        return lambda done, total: bar.update(task, completed=done, total=total, refresh=True)

    def show(done: int, total: int) -> None:
        if done < total:  # So a run over one file never pays for loading the bar.
            started()(done, total)

    with ExitStack() as stack:
        yield show if sys.stderr.isatty() else None
