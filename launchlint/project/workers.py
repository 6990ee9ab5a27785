"""Run one task over many files, so that a fault costs the file it happened on and no other."""

from __future__ import annotations

import gc
import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeVar

from launchlint.errors import UsageError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def _attempt(task: Callable[[_Item], _Result], item: _Item) -> _Result | str:
    try:
        return task(item)
    except UsageError as error:
        return str(error)
    except OSError as error:
        return error.strerror or str(error)
    except RecursionError:
        return "its code nests too deeply"
    except Exception as error:
        return f"internal error in launchlint, please report it: {error!r}"


def _serve(task: Callable[[_Item], _Result], line: Connection, parent_end: Connection) -> None:
    parent_end.close()
    gc.set_threshold(100_000)  # The analysis makes many small objects and few cycles.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    try:
        while True:
            line.send(_attempt(task, line.recv()))
    except (EOFError, OSError):
        return


def run(
    task: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int | None
) -> Iterator[tuple[_Item, _Result | str]]:
    """Yield each item with its result, or with the reason that it has none. Without `jobs`, use this process."""
    if jobs is None:
        yield from ((item, _attempt(task, item)) for item in items)
        return
    waiting = deque(items)
    workers: dict[Connection, BaseProcess] = {}
    busy: dict[Connection, _Item] = {}

    def assign(line: Connection) -> None:
        busy[line] = waiting.popleft()
        line.send(busy[line])

    try:
        while waiting or busy:
            while waiting and len(workers) < max(jobs, 1):
                ours, theirs = multiprocessing.Pipe()
                workers[ours] = multiprocessing.Process(target=_serve, args=(task, theirs, ours), daemon=True)
                workers[ours].start()
                theirs.close()
                assign(ours)
            ready = wait(list(busy))
            for line in [each for each in busy if each in ready]:
                item = busy.pop(line)
                try:
                    result: _Result | str = line.recv()
                except (EOFError, OSError):
                    workers[line].join()
                    result = f"the worker that analysed it died with status {workers.pop(line).exitcode}"
                if waiting and line in workers:
                    assign(line)
                yield item, result
    finally:
        for process in workers.values():
            process.kill()
            process.join()
