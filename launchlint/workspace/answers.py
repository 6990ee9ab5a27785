"""The index's answers about a whole project. They are kept for as long as no edit can have changed them.

With them goes the evidence: for each file, what was asked of it and a digest of the reply. After an edit, only the
edited files are asked again.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from launchlint.workspace.digests import digest
from launchlint.workspace.library import Library

if TYPE_CHECKING:
    from launchlint.models import Row
    from launchlint.program.callers import Callers
    from launchlint.program.work import Work
    from launchlint.workspace.cache import Cache

_MOST_ANSWERS = 10_000
_MOST_EDITS = 50
"""To ask more files again takes about as long as to start afresh."""


class _Evidence(NamedTuple):
    digests: dict[str, str]
    found: dict[str, list[str]]
    """By each word that was searched for, the files that have it."""
    replies: dict[str, dict[str, str]]
    """By file and question."""


class _Kept(NamedTuple):
    project: str
    others: dict[str, str]
    """The digests of the files that were read and are not among the project's sources."""
    namesakes: dict[str, list[str]]
    """The files, of names that no source has, that an include was matched against."""
    answers: dict[str, str]
    evidence: str
    """Like the answers, it stays JSON until it is needed."""


def _fingerprint(reply: object) -> str:
    return digest(json.dumps(reply, sort_keys=True, default=sorted).encode())[:16]


class Answers:
    def __init__(self, library: Library, rows: Sequence[Row], cache: Cache | None) -> None:
        self._library, self._rows, self._cache = library, rows, cache
        self._key = "answers", library.root, rows
        self._kept: _Kept | None = None
        self._is_changed = False
        self._callers: Callers | None = None
        self._answers: dict[str, str] = {}
        if cache and (stored := cache.recall(self._key)):
            self._kept = _Kept(*json.loads(stored))
            self._answers = self._kept.answers
            if not self._still_hold(self._kept):
                self._kept, self._answers, self._callers = None, {}, None

    @property
    def callers(self) -> Callers:
        if self._callers is None:
            # A run that the cache answers whole has no need of the models, which these load.
            from launchlint.program.activity import Activities
            from launchlint.program.callers import Callers
            from launchlint.program.graph import CallGraph
            from launchlint.program.index import Index
            from launchlint.program.work import Work

            self._callers = Callers(Work(CallGraph(Index(self._library), Activities(self._rows)), self.to))
        return self._callers

    @property
    def work(self) -> Work:
        return self.callers.work

    def to(self, question: object, work_out: Callable[[], Any]) -> Any:
        """The question must cover all that the answer depends on, but for the project's files."""
        if (key := digest(ascii(question).encode())) not in self._answers:
            self._answers[key] = json.dumps(work_out())
            self._is_changed = True
        return json.loads(self._answers[key])

    def _still_hold(self, kept: _Kept) -> bool:
        library = self._library
        if len(kept.answers) > _MOST_ANSWERS or any(library.named(it) != paths for it, paths in kept.namesakes.items()):
            return False
        edited = [path for path, before in kept.others.items() if library.digest_of(path) != before]
        if library.digest == kept.project and not edited:
            return True
        digests = self._evidence.digests
        if list(digests) != library.paths:
            return False
        edited += (path for path, before in digests.items() if library.digest_of(path) != before)
        self._is_changed = True
        if len(edited) > _MOST_EDITS or not all(map(self._has_the_same_words, edited)):
            return False
        library.found |= self._evidence.found
        # A question about one file may lead to another's symbols by their numbers, so those are compared first.
        return all(map(self._looks_the_same, edited)) and all(map(self._does_the_same, edited))

    @cached_property
    def _evidence(self) -> _Evidence:
        assert self._kept
        return _Evidence(*json.loads(self._kept.evidence))

    def _has_the_same_words(self, path: str) -> bool:
        digests, found, _ = self._evidence
        return path not in digests or self._library.found_in(path, found) == {it for it in found if path in found[it]}

    def _looks_the_same(self, path: str) -> bool:
        return self._replies_alike(path, self._library.repeat, of_the_library=True)

    def _does_the_same(self, path: str) -> bool:
        return self._replies_alike(path, lambda *asked: self.work.observations.repeat(*asked), of_the_library=False)

    def _replies_alike(self, path: str, repeat: Callable[[str, Any], object], *, of_the_library: bool) -> bool:
        asked = ((json.loads(question), reply) for question, reply in self._evidence.replies.get(path, {}).items())
        return all(
            _fingerprint(repeat(path, question)) == reply
            for question, reply in asked
            if (question[0] in Library.QUESTIONS) == of_the_library
        )

    def keep(self) -> None:
        library, kept = self._library, self._kept
        if not (self._cache and self._is_changed):
            return
        _, found, replies = self._evidence if kept else _Evidence({}, {}, {})
        for path, question, reply in chain(library.replies(), self.work.observations.made() if self._callers else ()):
            if (asked := json.dumps(question)) not in replies.setdefault(path, {}):
                replies[path][asked] = _fingerprint(reply)
        evidence = _Evidence({it: library.digest_of(it) for it in library.paths}, found | library.found, replies)
        others = {path: library.digest_of(path) for path in replies.keys() - evidence.digests.keys()}
        namesakes = (kept.namesakes if kept else {}) | library.namesakes
        if not library.digests.is_torn:
            whole = _Kept(library.digest, others, namesakes, self._answers, json.dumps(evidence))
            self._cache.remember(self._key, json.dumps(whole))
        self._is_changed = False
