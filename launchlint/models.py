"""What calls do whose bodies are out of sight. The rows are data, in `rules/models/`."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from importlib.resources import files
from typing import Any


class Memory(StrEnum):
    PINNED = "pinned"
    MANAGED = "managed"
    PAGEABLE = "pageable"
    DEVICE = "device"
    UNKNOWN = "unknown"


class Effect(StrEnum):
    """`docs/models.md` describes each, with the roles that its arguments can have."""

    NONE = "none"
    PURE = "pure"
    MAY_WAIT = "may-wait"
    EXIT = "exit"
    INVOKE = "invoke"
    CLOCK = "clock"
    ATOMIC = "atomic"
    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    HOST_ACCESS = "host-access"
    ALLOCATE = "allocate"
    FREE = "free"
    REGISTER = "register"
    ALIAS = "alias"
    COPY = "copy"
    SET = "set"
    ENQUEUE = "enqueue"
    CALLBACK = "callback"
    LAUNCH = "launch"
    CREATE_STREAM = "create-stream"
    CREATE_EVENT = "create-event"
    RECORD = "record"
    WAIT_EVENT = "wait-event"
    SYNCHRONIZE = "synchronize"
    QUERY = "query"
    SET_DEVICE = "set-device"
    SET_LIMIT = "set-limit"
    BEGIN_CAPTURE = "begin-capture"
    END_CAPTURE = "end-capture"
    INSTANTIATE = "instantiate"
    UPDATE_GRAPH = "update-graph"
    LAUNCH_GRAPH = "launch-graph"
    DESTROY_GRAPH = "destroy-graph"


@dataclass(frozen=True)
class Model:
    effect: Effect
    arguments: tuple[str, ...] = ()
    """The role of each argument, by position."""
    memory: Memory = Memory.UNKNOWN
    direction: str = ""
    status: bool = False
    """Whether the call returns an error code."""


class Models:
    def __init__(self, documents: Iterable[dict[str, Any]]) -> None:
        self._by_name: dict[str, Model | None] = {}
        patterns: list[str] = []
        self._patterned: list[Model] = []
        for document in documents:
            for row in document["call"]:
                model = Model(
                    Effect(row["effect"]),
                    tuple(row.get("arguments", ())),
                    Memory(row.get("memory", Memory.UNKNOWN)),
                    row.get("direction", ""),
                    row.get("status", document.get("status", False)),
                )
                self._by_name.update((name, model) for name in row["names"] if "*" not in name)
                if globs := [name.replace("*", ".*") for name in row["names"] if "*" in name]:
                    patterns.append(f"({'|'.join(globs)})")
                    self._patterned.append(model)
        self._patterns = re.compile("|".join(patterns))
        self._exact = dict(self._by_name)

    def find(self, name: str) -> Model | None:
        """The row for a qualified name. An exact name beats a pattern, and an earlier pattern a later one."""
        if name not in self._by_name:
            model = self._exact.get(name.removeprefix("std::"))
            if model is None and (match := self._patterns.fullmatch(name)) and match.lastindex:
                model = self._patterned[match.lastindex - 1]
            self._by_name[name] = model
        return self._by_name[name]

    def knows(self, name: str) -> bool:
        return self.find(name) is not None

    def queues_work(self, name: str) -> bool:
        """Whether a finding can start at this call, so that losing it is a gap in coverage."""
        model = self.find(name)
        return model is not None and (
            model.effect in (Effect.LAUNCH, Effect.INSTANTIATE)
            or (model.effect is Effect.COPY and "stream" in model.arguments)
        )


@cache
def built_in() -> Models:
    pages = sorted(
        (page for page in files("launchlint.rules.models").iterdir() if page.name.endswith(".toml")), key=str
    )
    return Models(tomllib.loads(page.read_text("utf-8")) for page in pages)
