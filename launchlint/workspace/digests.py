"""The digests of a project's files, with no need to read those that are as an earlier run saw them."""

from __future__ import annotations

import hashlib
import json
import os
from typing import TYPE_CHECKING

from launchlint.languages.cxx.text.headers import Headers

if TYPE_CHECKING:
    from launchlint.workspace.cache import Cache

SETTLED_NS = 3_000_000_000
"""A file system's clock may tick only every two seconds, so a younger file could change again and keep its times."""


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def stamp(path: str, now_ns: int) -> str:
    """A file's size, inode and two times, which git trusts too. No program can set the second of those back.

    Empty if they are not to be trusted.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    is_settled = max(status.st_mtime_ns, status.st_ctime_ns) < now_ns - SETTLED_NS
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}" if is_settled else ""


class Digests:
    def __init__(self, headers: Headers, root: str, cache: Cache | None) -> None:
        self._headers, self._cache, self._key = headers, cache, ("digests", root)
        self._before: dict[str, list[str]] = json.loads((cache and cache.recall(self._key)) or "{}")
        self._stamped: dict[str, list[str]] = {}
        self._known: dict[str, str] = {}
        self._unread: set[str] = set()
        self.is_torn = False
        """Whether a file changed between its digest and its reading. What was drawn from it must not be kept."""

    def of(self, path: str) -> str:
        if path not in self._known:
            now = "" if path in self._headers.overlay else stamp(path, self._headers.began_ns)
            if (before := self._before.get(path)) and before[0] == now:
                self._known[path] = before[1]
                self._unread.add(path)
            else:
                self._known[path] = digest(self.text(path))
            if now:
                self._stamped[path] = [now, self._known[path]]
        return self._known[path]

    def text(self, path: str) -> bytes:
        text = source.text if (source := self._headers.read(path)) else b""
        if path in self._unread:
            self._unread.remove(path)
            self.is_torn |= digest(text) != self._known[path]
        return text

    def keep(self) -> None:
        if self._cache and (self.is_torn or not self._stamped.items() <= self._before.items()):
            self._before = {} if self.is_torn else dict(self._stamped)
            self._cache.remember(self._key, json.dumps(self._before))
