"""What the front end keeps from one file to the next, and from one run to the next."""

from __future__ import annotations

from typing import Protocol


class Memory(Protocol):
    """A key must cover all that its entry depends on. An entry may be gone at any time."""

    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, body: bytes) -> None: ...
