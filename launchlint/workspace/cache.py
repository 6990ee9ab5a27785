"""Each file's last outcome, the index and the IR. An entry that cannot be read or written is simply not there."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import astuple, is_dataclass, replace
from functools import cache
from typing import Any

from launchlint import data
from launchlint.core.findings import Coverage, Finding, Gap, Severity, Step
from launchlint.core.witnesses import restored, stored
from launchlint.workspace.digests import stamp
from launchlint.workspace.store import Store
from launchlint.workspace.tasks import Candidate, Inputs, Outcome, Task

_NO_PART_IN_AN_OUTCOME = frozenset({"__pycache__", "profile", "verify", "report", "fix", "server"})


class Shelf:
    """A part of the store, whose keys are kept apart from all others."""

    def __init__(self, store: Store, name: bytes) -> None:
        self._store, self._name = store, name

    def get(self, key: bytes) -> bytes | None:
        return self._store.get(hashlib.sha256(self._name + key).digest())

    def put(self, key: bytes, body: bytes) -> None:
        self._store.put(hashlib.sha256(self._name + key).digest(), body)


class Cache:
    """An entry's key covers launchlint itself. An outcome's `digest` covers the text, and the caller compares that."""

    def __init__(self, folder: str) -> None:
        self.store = Store(folder)
        self._product = _own_digest(self.store)

    def _key(self, key: object) -> bytes:
        return hashlib.sha256(ascii((self._product, key)).encode()).digest()

    def recall(self, key: object) -> str | None:
        return None if (body := self.store.get(self._key(key))) is None else str(body, errors="replace")

    def remember(self, key: object, body: str) -> None:
        self.store.put(self._key(key), body.encode())

    def shelf(self, name: object) -> Shelf:
        return Shelf(self.store, self._key(("shelf", name)))

    def get(self, task: Task) -> Outcome | None:
        try:
            return _outcome(*json.loads(self.recall(_name(task)) or ""))
        except (ValueError, TypeError, RecursionError):
            return None

    def put(self, task: Task, outcome: Outcome) -> None:
        self.remember(_name(task), json.dumps(outcome, default=_fields))
        self.store.flush()


def _name(task: Task) -> object:
    """Findings hold paths that are relative to the working directory."""
    rest = task._replace(named=False, rules=frozenset(), named_rules=frozenset())
    return os.getcwd(), rest, sorted(task.rules), sorted(task.named_rules)


def _own_digest(store: Store) -> str:
    """Of launchlint's code and rules. Its version would not do, since an editable install changes under it."""
    stamps = _own_stamps()
    key = hashlib.sha256(ascii((sys.version, stamps)).encode()).digest()
    if stored := store.get(key):
        return stored.hex()
    if all(stamps.values()):
        store.put(key, _own_content())
    return _own_content().hex()


@cache
def _own_stamps() -> dict[str, str]:
    paths, now = sorted({*_own_files(str(data.PACKAGE)), *_own_files(str(data.RULES))}), time.time_ns()
    return {path: stamp(path, now) for path in paths}


@cache
def _own_content() -> bytes:
    whole = hashlib.sha256(sys.version.encode())
    for path in _own_stamps():
        with open(path, "rb", buffering=0) as file:
            whole.update(file.read())
    return whole.digest()


def _own_files(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith((".py", ".h", ".toml", ".md")):
            yield entry.path
        elif entry.is_dir() and entry.name not in _NO_PART_IN_AN_OUTCOME:
            yield from _own_files(entry.path)


def _fields(value: object) -> tuple[object, ...]:
    assert is_dataclass(value) and not isinstance(value, type)
    if isinstance(value, Finding):
        return *astuple(replace(value, witnesses=()))[:-2], stored(value.witnesses)
    return astuple(value)


def _outcome(
    candidates: Any, coverage: Any, indirect: Any, comments: Any, needed: Any, inputs: Any, digest: Any
) -> Outcome:
    *counts, gaps = coverage
    return Outcome(
        tuple(_candidate(*each) for each in candidates),
        Coverage(*counts, gaps=tuple(_gap(*each) for each in gaps)),  # type: ignore[misc]
        tuple(map(tuple, indirect)),
        tuple(_candidate(*each) for each in comments),
        tuple(map(tuple, needed)),
        Inputs(tuple(inputs[0]), tuple(inputs[1]), inputs[2]),
        digest,
    )


def _gap(path: str, line: int, reason: str, is_launch: bool, remedy: str, callee: str) -> Gap:
    return Gap(path, line, reason, is_launch, remedy=remedy, callee=callee)


def _candidate(finding: Any, path: str, cause: Any, *facts: Any) -> Candidate:
    rule, severity, *middle, trace, function, code, witnesses = finding
    rest: Any = (*middle, tuple(Step(*each) for each in trace))
    found = Finding(rule, Severity(severity), *rest, function=function, code=code, witnesses=restored(witnesses))
    return Candidate(found, path, tuple(cause), *facts)
