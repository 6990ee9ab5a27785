"""Another file that a checked one calls into. It is parsed only for a question that no earlier run has answered.

A unit lowers on demand, and what it gives depends on its text and on what it was asked before. So each answer is stored
under a digest of both. At the first question that is new, the file is parsed and the earlier ones are put to it again.
"""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any, cast

from launchlint import ir
from launchlint.languages.cxx.memory import Memory
from launchlint.languages.cxx.text.headers import Closure
from launchlint.languages.cxx.unit import Identity, Unit

_Question = tuple[Any, ...]
"""A method of `Unit`, and its arguments."""
_STORED = {each.__name__: each for each in (*vars(ir).values(), Identity) if isinstance(each, type)}
_STORED = {name: each for name, each in _STORED.items() if each.__module__.startswith("launchlint.")}
_ENUMS = {it: lambda member: (type(member), (member.value,)) for it in _STORED.values() if issubclass(it, Enum)}
"""Some versions of Python would store a call to `getattr`."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        """It makes nothing but IR, so an entry cannot run code."""
        if name not in _STORED:
            raise pickle.UnpicklingError(name)
        return _STORED[name]


def loaded(stored: bytes) -> Any:
    """None if it is not what a `Neighbour` stores."""
    try:
        return _Unpickler(io.BytesIO(stored)).load()
    except pickle.UnpicklingError:
        return None


class Neighbour:
    """The methods are `Unit`'s."""

    def __init__(self, closure: Closure, parsed: Callable[[], Unit], digest: bytes, memory: Memory | None) -> None:
        self.closure = closure
        self._parsed = parsed
        self._unit: Unit | None = None
        self._memory = None if closure.offloads else memory  # A queue is known by the identity of its phrasebook.
        self._digest = digest
        """Of its text, and of the questions that it has lowered something for."""
        self._lowered: list[_Question] = []
        self._answers: dict[_Question, Any] = {}
        self._met: dict[str, None] = {}
        self._ask("definitions")

    def _ask(self, *question: Any, lowers: bool = True) -> Any:
        if question not in self._answers:
            digest = hashlib.sha256(self._digest + ascii(question).encode()).digest()
            self._answers[question], met = self._recalled(digest) or self._worked_out(digest, question)
            self._met |= dict.fromkeys(met)
            if lowers:
                self._digest = digest
                self._lowered.append(question)
        return self._answers[question]

    def _recalled(self, digest: bytes) -> tuple[Any, list[str]] | None:
        stored = self._memory.get(digest) if self._memory and not self._unit else None
        return loaded(stored) if stored else None

    def _worked_out(self, digest: bytes, question: _Question) -> tuple[Any, list[str]]:
        """The answer, and the declarations that it brought to light."""
        if self._unit is None:
            self._unit = self._parsed()
            for method, *arguments in self._lowered:
                getattr(self._unit, method)(*arguments)
        before = len(self._unit.met) if self._lowered else 0
        found = getattr(self._unit, question[0])(*question[1:]), self._unit.met[before:]
        if self._memory:
            pickler = pickle.Pickler(stored := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
            pickler.dispatch_table = _ENUMS
            with suppress(RecursionError):
                pickler.dump(found)
                self._memory.put(digest, stored.getvalue())
        return found

    def knows(self, key: str) -> bool:
        return key in self._met

    def keys_named(self, name: str) -> list[str]:
        """Of the declarations that have been met so far."""
        return [key for key in self._met if key.startswith(f"{name}@")]

    def meet_definitions(self, path: str) -> None:
        if path in self.closure.sources:
            self._ask("meet_definitions", path)

    def definitions(self) -> list[str]:
        return list(self._ask("definitions"))

    def identity(self, key: str) -> Identity:
        return cast(Identity, self._ask("identity", key, lowers=False))

    def is_pruned(self, key: str) -> bool:
        return bool(self._ask("is_pruned", key, lowers=False))

    def is_defined(self, key: str) -> bool:
        return bool(self._ask("is_defined", key, lowers=False))

    def signature(self, key: str) -> ir.Function:
        return cast(ir.Function, self._ask("signature", key))

    def function(self, key: str, on_device: bool = False) -> ir.Function:
        return cast(ir.Function, self._ask("function", key, on_device))

    def record(self, key: str) -> ir.Record:
        return cast(ir.Record, self._ask("record", key))

    def may_launch_children(self, key: str) -> bool:
        return bool(self._ask("may_launch_children", key))

    def may_use_dynamic_shared_memory(self, key: str) -> bool:
        return bool(self._ask("may_use_dynamic_shared_memory", key))
