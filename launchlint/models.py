"""What calls do whose bodies are out of sight. The rows are data, in `rules/models/` and in users' settings."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from enum import StrEnum
from functools import cache, cached_property
from itertools import product
from typing import Any

import tomli

from launchlint import data
from launchlint.core.errors import UsageError
from launchlint.core.records import record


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
    ASSERT = "assert"
    INVOKE = "invoke"
    CLOCK = "clock"
    ELAPSED = "elapsed"
    LAST_ERROR = "last-error"
    ATOMIC = "atomic"
    DEPENDENCY_WAIT = "dependency-wait"
    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    CEILING = "ceiling"
    HOST_ACCESS = "host-access"
    MESSAGE = "message"
    ALLOCATE = "allocate"
    FREE = "free"
    REGISTER = "register"
    ALIAS = "alias"
    ITEM = "item"
    COPY = "copy"
    COPY_BATCH = "copy-batch"
    SET = "set"
    ENQUEUE = "enqueue"
    CALLBACK = "callback"
    LAUNCH = "launch"
    CONFIGURE_KERNEL = "configure-kernel"
    CREATE_STREAM = "create-stream"
    CURRENT_STREAM = "current-stream"
    DEFAULT_STREAM = "default-stream"
    BIND_STREAM = "bind-stream"
    POLICY = "policy"
    CREATE_EVENT = "create-event"
    RECORD = "record"
    WAIT_EVENT = "wait-event"
    WAIT_STREAM = "wait-stream"
    SYNCHRONIZE = "synchronize"
    QUERY = "query"
    SET_DEVICE = "set-device"
    GET_DEVICE = "get-device"
    SET_LIMIT = "set-limit"
    BEGIN_CAPTURE = "begin-capture"
    END_CAPTURE = "end-capture"
    CAPTURE_MODE = "capture-mode"
    CREATE_GRAPH = "create-graph"
    INSTANTIATE = "instantiate"
    UPDATE_KERNEL_NODE = "update-kernel-node"
    UPDATE_GRAPH = "update-graph"
    LAUNCH_GRAPH = "launch-graph"
    DESTROY_GRAPH = "destroy-graph"


_ORDERING = frozenset(
    {Effect.ALLOCATE, Effect.FREE, Effect.REGISTER, Effect.COPY, Effect.COPY_BATCH, Effect.SET, Effect.ENQUEUE,
     Effect.CALLBACK, Effect.LAUNCH, Effect.CREATE_STREAM, Effect.RECORD, Effect.WAIT_EVENT, Effect.WAIT_STREAM,
     Effect.SYNCHRONIZE, Effect.QUERY, Effect.BEGIN_CAPTURE, Effect.END_CAPTURE, Effect.INSTANTIATE,
     Effect.LAUNCH_GRAPH}
)  # fmt: skip


class StreamSource(StrEnum):
    """Where a call finds its stream when no position holds it."""

    LAST = "last"
    CURRENT = "current"


class Sort(StrEnum):
    """What an overload can ask of an argument."""

    STREAM = "stream"
    EVENT = "event"
    NUMBER = "number"
    POINTER = "pointer"
    OBJECT = "object"
    ANY = ""
    REST = "..."


ROLES = frozenset(
    """to from to-offset from-offset bytes count stride index row direction out pointer flags mode condition event start
    stream handle policy scratch device limit value graph source into kernel grid grid.x grid.y grid.z
    block block.x block.y block.z shared parameters attributes attribute-count configuration ...""".split()  # noqa: SIM905
)


@record
class Model:
    effect: Effect
    arguments: tuple[str, ...] = ()
    """The role of each argument, by position."""
    receiver: str = ""
    """The role of the object that a method is called on."""
    fields: tuple[tuple[str, str], ...] = ()
    """Roles that are members of the `configuration` argument, each with its dotted path."""
    stream: StreamSource | None = None
    memory: Memory = Memory.UNKNOWN
    direction: str = ""
    returns: str = ""
    """The class of the result, by which the methods that are called on it find their rows."""
    blocks: bool = False
    """Whether the host waits for the work, or for the algorithms that are given this policy."""
    may_wait: bool = False
    """Whether it may have waited for anything by the time it returns, as a call that frees scratch memory has."""
    status: bool = False
    """Whether the call returns an error code."""
    assigns: bool = False
    """Whether it may change a number or a pointer that it is given."""
    prints: bool = False
    overrides: bool = False
    """Whether it holds even where the body is in sight, as a user's row does."""
    serializes: bool = False
    """Whether all later work, on any stream and device, runs after all earlier work."""
    optional_scratch: bool = False
    """Whether an overload leaves out the first two arguments."""
    takes: tuple[Sort, ...] | None = None
    """The arguments of the overload that this row is for."""
    overloads: tuple[Model, ...] = ()
    """The name's rows that have `takes`. The first that fits a call holds in place of this one."""

    @property
    def is_asynchronous(self) -> bool:
        return self.stream is not None or any(map(self.has, ("stream", "handle", "policy", "into")))

    def has(self, role: str) -> bool:
        return role in self.arguments or role == self.receiver or any(role == name for name, _ in self.fields)


Row = Mapping[str, Any]
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_CHOICE = re.compile(r"\{([^{}]*)\}")
_START = 3
_VERSION = re.compile(r"(_v\d)?(_64)?$")


def _model(row: Row, *, overrides: bool) -> Model:
    return Model(
        Effect(row["effect"]),
        tuple(row.get("arguments", ())),
        row.get("receiver", ""),
        tuple(row.get("fields", {}).items()),
        StreamSource(row["stream"]) if "stream" in row else None,
        Memory(row.get("memory", Memory.UNKNOWN)),
        row.get("direction", ""),
        row.get("returns", ""),
        row.get("blocks", False),
        row.get("may-wait", False),
        row.get("status", False),
        row.get("assigns", False),
        row.get("prints", False),
        overrides,
        row.get("serializes", False),
        row.get("optional-scratch", False),
        tuple(map(Sort, row["takes"])) if "takes" in row else None,
    )


def names_of(row: Row) -> list[str]:
    """`cublas{S,D}gemm` stands for two names, as in a shell."""
    return [each for name in row["names"] for each in (_expanded(name) if "{" in name else (name,))]


@cache
def _expanded(name: str) -> list[str]:
    parts = _CHOICE.split(name)
    return list(map("".join, product(*(part.split(",") if i % 2 else [part] for i, part in enumerate(parts)))))


def unversioned(name: str) -> str:
    """CUDA's headers define `cuMemFree` as `cuMemFree_v2`, and cuBLAS has a `_64` twin for wider counts."""
    return _VERSION.sub("", name) if name[-1:].isdigit() and name.startswith(("cu", "hipblas", "rocblas")) else name


class Models:
    def __init__(self, rows: Iterable[Row], users_rows: Iterable[Row] = ()) -> None:
        rows, users_rows = tuple(rows), tuple(users_rows)
        self._rows = *rows, *users_rows
        self._tables = [_Table(users_rows, overrides=True), _Table(rows, overrides=False)]
        self._found: dict[str, Model | None] = {}

    def find(self, name: str) -> Model | None:
        """The row for a qualified name. A user's row beats ours."""
        if name not in self._found:
            users, ours = self._tables
            found = users.find(name) or ours.find(unversioned(name))
            is_twin = found is None and name.startswith(twin_prefixes())
            self._found[name] = _twin_table().find(unversioned(name)) if is_twin else found
        return self._found[name]

    def spelling(self, name: str) -> str:
        """For a language that ignores case, a name as the rows have it."""
        return self._by_lower_case.get(name, name)

    @cached_property
    def _by_lower_case(self) -> dict[str, str]:
        return {name.lower(): name for row in self._rows for name in names_of(row)}

    def knows(self, name: str) -> bool:
        return self.find(name) is not None

    def overrides(self, name: str) -> bool:
        return (model := self.find(name)) is not None and model.overrides

    def queues_work(self, name: str) -> bool:
        """Whether a finding can start at this call, so that losing it is a gap in coverage."""
        model = self.find(name)
        return model is not None and (
            model.effect in (Effect.LAUNCH, Effect.INSTANTIATE)
            or (model.effect is Effect.COPY and model.is_asynchronous)
        )

    def affects_order(self, name: str) -> bool:
        """Whether the call queues work, waits for it, or makes the memory or the streams that it uses."""
        model = self.find(name)
        return model is not None and model.effect in _ORDERING and model.memory is not Memory.PAGEABLE


_NO_OVERLOAD_FITS = {overrides: Model(Effect.MAY_WAIT, overrides=overrides) for overrides in (False, True)}


class _Table:
    """An exact name beats a pattern, and an earlier pattern a later one."""

    def __init__(self, rows: Iterable[Row], *, overrides: bool) -> None:
        plain: dict[str, Model] = {}
        overloads: dict[str, list[Model]] = {}
        for row in rows:
            model = _model(row, overrides=overrides)
            for name in names_of(row):
                if model.takes is not None:
                    overloads.setdefault(name, []).append(model)
                    plain.setdefault(name, _NO_OVERLOAD_FITS[overrides])
                elif "*" not in name or plain.get(name) in (None, _NO_OVERLOAD_FITS[overrides]):
                    plain[name] = model
        plain |= {name: replace(plain[name], overloads=tuple(models)) for name, models in overloads.items()}
        self._exact = {name: model for name, model in plain.items() if "*" not in name}
        self._patterns: dict[str, list[tuple[str, list[str], Model]]] = {"": []}
        """By how a name starts, those that it may fit. Any may fit the ones that are under no start."""
        for parts, model in ((name.split("*"), model) for name, model in plain.items() if "*" in name):
            if len(start := parts[0][:_START]) == _START and start not in self._patterns:
                self._patterns[start] = list(self._patterns[""])
            for listed in [self._patterns[start]] if len(start) == _START else self._patterns.values():
                listed.append((max(parts, key=len), parts, model))

    def find(self, name: str) -> Model | None:
        if found := self._exact.get(name) or self._exact.get(name.removeprefix("std::")):
            return found
        for literal, parts, model in self._patterns.get(name[:_START], self._patterns[""]):
            if literal in name and _fits(name, parts):
                return model
        return None


def _fits(name: str, parts: list[str]) -> bool:
    """Whether it is these parts with anything between them. To compile the patterns would take longer than all uses."""
    start, end = len(parts[0]), len(name) - len(parts[-1])
    for part in parts[1:-1]:
        if (start := name.find(part, start, end)) < 0:
            return False
        start += len(part)
    return start <= end and name.startswith(parts[0]) and name.endswith(parts[-1])


@cache
def documents() -> list[dict[str, Any]]:
    return [tomli.loads(page.read_text("utf-8")) for page in sorted(data.RULES.joinpath("models").glob("*.toml"))]


@cache
def built_in_rows() -> tuple[Row, ...]:
    return tuple(
        {**{key: each[key] for key in ("status", "optional-scratch") if key in each}, **row}
        for each in documents()
        for row in each.get("call", ())
    )


def _twins() -> Iterator[Row]:
    return (twin for each in documents() for twin in each.get("twins", ()))


@cache
def twin_prefixes() -> tuple[str, ...]:
    """Only a name that starts with one of these needs the twins' rows, which most runs never make."""
    return tuple(twin["is"] for twin in _twins())


@cache
def _twin_table() -> _Table:
    return _Table(twin_rows(), overrides=False)


def twin_rows() -> Iterator[Row]:
    """Our rows again, under the names that another vendor has for the same calls."""
    named = sorted((name, number, row) for number, row in enumerate(built_in_rows()) for name in set(names_of(row)))
    taken = {name for name, *_ in named}
    for twin in _twins():
        found: dict[int, dict[str, Any]] = {}
        for name, number, row in named[bisect_left(named, (twin["of"],)) : bisect_left(named, (twin["of"] + "~",))]:
            rest = name.removeprefix(twin["of"])
            other = twin["is"] + (_WORD_BREAK.sub("_", rest).lower() if twin.get("snake-case") else rest)
            if other not in taken and (twin["of"].endswith("::") or not rest[:1].islower()):
                found.setdefault(number, {**row, "names": []})["names"].append(other)
        taken.update(name for row in found.values() for name in row["names"])
        yield from map(found.__getitem__, sorted(found))


@cache
def built_in() -> Models:
    return Models(built_in_rows())


def with_rows(rows: Iterable[Row]) -> Models:
    """Our models and a user's. Raises `UsageError` for a malformed row."""
    listed = list(rows)
    for row in listed:
        validate(row)
    return Models(built_in_rows(), listed) if listed else built_in()


_KEYS: Mapping[str, tuple[type, Collection[str] | None]] = {
    "names": (list, None),
    "effect": (str, list(Effect)),
    "arguments": (list, ROLES | {""}),
    "receiver": (str, ROLES),
    "fields": (dict, ROLES),
    "stream": (str, list(StreamSource)),
    "memory": (str, list(Memory)),
    "direction": (str, ("upload", "download", "device")),
    "returns": (str, None),
    "blocks": (bool, None),
    "may-wait": (bool, None),
    "status": (bool, None),
    "assigns": (bool, None),
    "prints": (bool, None),
    "serializes": (bool, None),
    "optional-scratch": (bool, None),
    "takes": (list, list(Sort)),
}
_TOML_NAMES = {list: "a list of strings", str: "a string", dict: "a table of strings", bool: "true or false"}


def validate(row: object) -> None:
    if not isinstance(row, Mapping) or not row.get("names") or "effect" not in row:
        raise UsageError("a model needs `names` and `effect`")
    where = f"the model of {row['names']}"
    for key, value in row.items():
        _one_of(key, _KEYS, f"{where} has the unknown key")
        type, allowed = _KEYS[key]
        words = list(value) if isinstance(value, list | dict) else [] if type is bool else [value]
        strings = [*words, *(value.values() if isinstance(value, dict) else ())]
        if not isinstance(value, type) or not all(isinstance(each, str) for each in strings):
            raise UsageError(f"in {where}, `{key}` must be {_TOML_NAMES[type]}")
        for word in words if allowed else ():
            _one_of(word, allowed or (), f"in {where}, `{key}` cannot be")
    if row.get("takes", []).count(Sort.REST) > 1:
        raise UsageError(f"in {where}, `takes` can have only one `...`")


def _one_of(word: str, allowed: Collection[str], complaint: str) -> None:
    if word not in allowed:
        from difflib import get_close_matches

        close = get_close_matches(word, sorted(allowed), 1)
        raise UsageError(f"{complaint} `{word}`" + (f"; did you mean `{close[0]}`?" if close else ""))
