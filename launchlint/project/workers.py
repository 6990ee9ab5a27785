"""Run one task over many files, so that a fault costs the file it happened on and no other."""

from __future__ import annotations

import gc
import math
import multiprocessing
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from launchlint.errors import UsageError, cause
from launchlint.project.request import FILE_TIMEOUT

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_WATCH_SECONDS = 0.25
_GRACE_SECONDS = 10


class Limits(NamedTuple):
    """For each item."""

    seconds: float = FILE_TIMEOUT
    memory: int = 2 << 30


def _attempt(task: Callable[[_Item], _Result], item: _Item) -> _Result | str:
    try:
        return task(item)
    except (UsageError, OSError) as error:
        return cause(error)
    except RecursionError:
        return "its code nests too deeply"
    except Exception as error:
        return f"internal error in launchlint, please report it: {error!r}"


def _serve(task: Callable[[_Item], _Result], line: Connection, parent_end: Connection, limits: Limits) -> None:
    parent_end.close()
    gc.set_threshold(100_000)  # The analysis makes many small objects and few cycles.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(EOFError, OSError):
        while True:
            item = line.recv()
            _end_after(math.ceil(min(limits.seconds, 1e9)) + _GRACE_SECONDS)
            result = _attempt(task, item)
            _end_after(0)
            line.send(result)


def _end_after(seconds: int) -> None:
    """This ends a hung worker whose parent was killed. Zero cancels it."""
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)


def _resident_bytes(process: int | None) -> int:
    """Zero where the system does not tell."""
    try:
        return int(Path(f"/proc/{process}/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


class _Worker(Generic[_Item, _Result]):
    def __init__(self, task: Callable[[_Item], _Result], limits: Limits) -> None:
        self._limits = limits
        self._inherited = _resident_bytes(os.getpid())
        self.line, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.Process(target=_serve, args=(task, theirs, self.line, limits), daemon=True)
        self._process.start()
        theirs.close()

    def give(self, item: _Item) -> None:
        self.item, self._deadline = item, time.monotonic() + self._limits.seconds
        with suppress(OSError):  # If it has died, `result` says so.
            self.line.send(item)

    def result(self) -> tuple[_Result | str] | None:
        """None while it is at work within its limits."""
        try:
            if self.line.poll():
                return (self.line.recv(),)
        except (EOFError, OSError):
            self._process.join()
            status = self._process.exitcode or 0
            how = f"({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
            return (f"the worker that analysed it died {how}",)
        if time.monotonic() > self._deadline:
            return (f"it was stopped after {self._limits.seconds:g} seconds; exclude it, or raise --file-timeout",)
        if _resident_bytes(self._process.pid) - self._inherited > self._limits.memory:
            return (f"it was stopped for taking over {self._limits.memory >> 20:,} MiB of memory; exclude it",)
        return None

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.line.close()


def run(
    task: Callable[[_Item], _Result], items: Sequence[_Item], jobs: int | None, limits: Limits | None = None
) -> Iterator[tuple[_Item, _Result | str]]:
    """Yield each item with its result, or with the reason that it has none. Without `jobs`, use this process."""
    if jobs is None:
        yield from ((item, _attempt(task, item)) for item in items)
        return
    waiting = deque(items)
    workers: list[_Worker[_Item, _Result]] = []
    try:
        while waiting or workers:
            while waiting and len(workers) < max(jobs, 1):
                workers.append(_Worker(task, limits or Limits()))
                workers[-1].give(waiting.popleft())
            wait([worker.line for worker in workers], _WATCH_SECONDS)
            for worker in list(workers):
                if done := worker.result():
                    item, [result] = worker.item, done
                    if waiting and not isinstance(result, str):  # After a fault, libclang's state is in doubt.
                        worker.give(waiting.popleft())
                    else:
                        worker.end()
                        workers.remove(worker)
                    yield item, result
    finally:
        for worker in workers:
            worker.end()
