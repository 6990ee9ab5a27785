"""Read a file and its headers, and refuse what is not source code."""

from __future__ import annotations

import codecs
import functools
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from launchlint.core.errors import UsageError
from launchlint.core.patterns import lazy
from launchlint.languages.cxx.text.aliases import Includes, has_to_do_with_cuda
from launchlint.languages.cxx.text.headers import Closure, Headers
from launchlint.languages.cxx.text.lexer import Source, uses_cuda
from launchlint.languages.suffixes import CUDA_SUFFIXES, HEADER_SUFFIXES, SUFFIXES, is_fortran, suffix
from launchlint.workspace.answers import Answers
from launchlint.workspace.library import Library
from launchlint.workspace.tasks import Inputs, Outcome, Task

if TYPE_CHECKING:
    from launchlint.languages.fortran.project import Project
    from launchlint.models import Row
    from launchlint.program.inquiry import Inquiry
    from launchlint.workspace.cache import Cache, Shelf

LARGEST_FILE = 8 << 20
WIDE = "it is UTF-16 text; save it as UTF-8"

_BINARY = lazy(rb"[\0-\x06]")
_WIDE_WITH_NO_MARK = lazy(rb"(?:[\t-~]\0){8}|(?:\0[\t-~]){8}")

Overlay = Mapping[str, bytes | None]
"""By absolute path, text that stands in for what is on the disk. None stands for no file."""


def is_wide(text: bytes) -> bool:
    return text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _WIDE_WITH_NO_MARK.match(text) is not None


class Reader:
    """Reads the headers that files share once."""

    def __init__(self, overlay: Overlay, cache: Cache | None = None) -> None:
        self._overlay = overlay
        self._headers = Headers(overlay)
        self._includes = functools.cache(functools.partial(Includes, self._headers))
        self._cache = cache
        self._libraries: dict[str, Library] = {}
        self._answers_by: dict[tuple[str, str], Answers] = {}
        self._fortran: dict[str, Project] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """A worker that is spawned, and not forked, reads for itself."""
        return Reader, (self._overlay, self._cache)

    def source(self, path: str, named: bool, root: str, *, even_plain: bool = False) -> Source | None:
        """None for plain C++, with no CUDA in its text. Raises `UsageError` or `OSError` if it cannot be checked."""
        is_cuda = suffix(path) in CUDA_SUFFIXES
        if path in self._overlay:
            text = self._overlay[path]
        else:
            with Path(path).open("rb") as file:
                text = file.read(min(os.fstat(file.fileno()).st_size, LARGEST_FILE) + 1)
        if text is None:
            return None
        if is_wide(text):
            if is_cuda or is_fortran(path) or uses_cuda(text.replace(b"\0", b"")):
                raise UsageError(WIDE)
            return None
        if (is_cuda or named) and _BINARY.search(text):
            raise UsageError("it is a binary file, not source code")
        source = Source(path, text)
        if not (is_cuda or even_plain or self._has_to_do_with_a_gpu(source, root)):
            return None
        if len(text) > LARGEST_FILE:
            raise UsageError(f"it is larger than the limit of {LARGEST_FILE >> 20} MiB; exclude it")
        return source

    def _has_to_do_with_a_gpu(self, source: Source, root: str) -> bool:
        if is_fortran(source.path):
            return self.fortran(root).is_worth_checking(source)
        return bool(source.offloads) or has_to_do_with_cuda(source, self._includes(root))

    def fortran(self, root: str) -> Project:
        if root not in self._fortran:
            from launchlint.languages.fortran.project import Project

            self._fortran[root] = Project(self._headers, root)
        return self._fortran[root]

    def closure(self, source: Source, task: Task) -> Closure:
        if is_fortran(source.path):
            return self.fortran(task.root).closure(source, task.flags.folders)
        return self._headers.closure(source, task.root, task.flags.folders, task.flags.includes, task.flags.macros)

    def size(self, path: str) -> int:
        return len(source.text) if (source := self._headers.read(path)) else 0

    def linked_closure(self, path: str, declared_in: str, task: Task) -> Closure:
        """A header of definitions may count on its includer for their declarations."""
        source = self._headers.read(path)
        if source is None:
            raise UsageError("it is unreadable")
        if len(source.text) > LARGEST_FILE:
            raise UsageError(f"it is larger than the limit of {LARGEST_FILE >> 20} MiB")
        closure = self.closure(source, task)
        if suffix(path) in HEADER_SUFFIXES and declared_in not in closure.sources:
            forced = [*task.flags.includes, declared_in]
            return self._headers.closure(source, task.root, task.flags.folders, forced, task.flags.macros)
        return closure

    def _library(self, root: str) -> Library:
        if root not in self._libraries:
            self._libraries[root] = Library(self._headers, root, self._cache)
        return self._libraries[root]

    def _answers(self, root: str, rows: Sequence[Row]) -> Answers:
        if (key := (root, repr(rows))) not in self._answers_by:
            self._answers_by[key] = Answers(self._library(root), rows, self._cache)
        return self._answers_by[key]

    def inquiry(self, task: Task) -> Inquiry:
        from launchlint.program.inquiry import Inquiry

        return Inquiry(self._answers(task.root, task.rows).work, task.path)

    def with_work_in_play(self, paths: Sequence[str], root: str, rows: Sequence[Row]) -> list[str]:
        answers = self._answers(root, rows)
        in_play = set(answers.to("in play", lambda: sorted({each.path for each in answers.work.spread.in_play})))
        return [each for each in paths if each in in_play]

    def callers(self, paths: Sequence[str], root: str, rows: Sequence[Row]) -> dict[str, list[tuple[str, int]]]:
        """For each, the files outside these that call into it, as `program.callers.Caller`s."""
        answers, known = self._answers(root, rows), set(paths)
        return dict(answers.to(("callers", paths), lambda: {it: list(answers.callers.of(it, known)) for it in paths}))

    def prepare(self, tasks: Iterable[Task]) -> None:
        """Work out once what each worker would ask first, and store what is known so far."""
        for task in (each for each in tasks if suffix(each.path) in SUFFIXES):
            _ = self._answers(task.root, task.rows).work.spread
        self.keep()

    def keep(self) -> None:
        for answers in self._answers_by.values():
            answers.keep()
        for library in self._libraries.values():
            library.digests.keep()
        if self._cache:
            self._cache.store.flush()

    def inputs(self, task: Task, consulted: Sequence[str], inquiry: Inquiry) -> Inputs:
        sought = inquiry.transcript()
        if self._cache:
            self._cache.store.flush()  # A worker is ended with no warning.
        if self._cache is None or not sought:
            return Inputs(tuple(consulted), sought)
        library = self._library(task.root)
        return Inputs(tuple(consulted), sought, "" if library.digests.is_torn else library.digest)

    def is_current(self, task: Task, outcome: Outcome) -> bool:
        """Whether the outcome was drawn from the text that is there now."""
        try:
            source = self.source(task.path, task.named, task.root, even_plain=True)
        except (UsageError, OSError):
            return False
        inputs = outcome.inputs
        if source is None or self.digest(self.closure(source, task), task, inputs) != outcome.digest:
            return False
        if not inputs.sought or inputs.project == self._library(task.root).digest:
            return True
        answers = self._answers(task.root, task.rows)
        return bool(answers.to((task.path, inputs.sought), lambda: self.inquiry(task).agrees_with(inputs.sought)))

    def digest(self, closure: Closure, task: Task, inputs: Inputs) -> str:
        """Changes when any text that the analysis read would change, or an include would find another file."""
        others = [self.closure(source, task) for path in inputs.consulted if (source := self._headers.read(path))]
        return hashlib.sha256(b"".join(each.digest for each in (closure, *others))).hexdigest()

    def memory(self, task: Task) -> Shelf | None:
        """For the front end. What it invents depends on the user's models."""
        return self._cache.shelf(task.rows) if self._cache else None
