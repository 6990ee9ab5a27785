"""Follow calls into the project's other source files, each of which is parsed only when the analysis asks."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Protocol

from launchlint import ir
from launchlint.core.errors import UsageError
from launchlint.core.symbols import Declared, Question
from launchlint.languages.cxx import matching
from launchlint.languages.cxx.flags import Flags
from launchlint.languages.cxx.memory import Memory
from launchlint.languages.cxx.neighbours import Neighbour
from launchlint.languages.cxx.parsing.repair import Repairs
from launchlint.languages.cxx.text.features import switches
from launchlint.languages.cxx.text.headers import Closure
from launchlint.languages.cxx.text.lexer import Source
from launchlint.languages.cxx.text.pruning import ALLOCATES, pruned
from launchlint.languages.cxx.text.symbols import name_and_scope
from launchlint.languages.cxx.unit import Unit

MOST_FILES = 24


class Nominator(Protocol):
    """The project's index, from where the checked file stands."""

    def nominees(self, declared: Declared) -> Iterator[list[str]]:
        """The files that may define it, nearest first. Those in one list are equally near."""

    def may_leave_work(self, declared: Declared) -> bool: ...

    def may_allocate(self, declared: Declared, field: str) -> bool: ...

    def ask(self, question: Question, declared: Declared) -> str | bool: ...


def _declared(function: ir.Function) -> Declared:
    return Declared(*name_and_scope(function.name), function.owner is not None, function.span.path)


def _is_in_a_file(function: ir.Function) -> bool:
    """What clang itself declares, such as `operator new`, has no path."""
    return function.span.path not in ("", ir.BUILT_IN)


class Linker:
    """The other files that one checked file draws on. All its configurations share them."""

    def __init__(
        self,
        root: str,
        index: Nominator,
        closure_of: Callable[[str, str], Closure],
        flags: Flags,
        is_modelled: Callable[[str], bool],
        memory: Memory | None,
    ) -> None:
        """`closure_of` takes a file, and the one that declares what is wanted of it. It may raise `UsageError`."""
        self.root = root
        self.index = index
        self._closure_of = closure_of
        self._flags = flags
        self._is_modelled = is_modelled
        self.memory = memory
        self.units: dict[str, Neighbour] = {}
        self.sources: dict[str, Source] = {}
        """Their text and their headers', for the lines of a trace."""
        self.unread: dict[str, str] = {}
        """The files that could not be read, each with the cause."""
        self.beyond_limit: set[str] = set()

    def open(self, paths: list[str], declared_in: str) -> list[Neighbour] | None:
        """All of them, or None if one is not to be had."""
        new = [each for each in paths if each not in self.units]
        if len(self.units) + len(new) > MOST_FILES:
            self.beyond_limit.update(new)
            return None
        for path in (each for each in new if each not in self.unread):
            try:
                closure = self._closure_of(path, declared_in)
                digest = hashlib.sha256(closure.digest + ascii(self._flags).encode()).digest()
                self.units[path] = Neighbour(closure, partial(self._parsed, closure), digest, self.memory)
                self.sources |= closure.sources
            except UsageError as error:
                self.unread[path] = str(error)
        return [self.units[each] for each in paths] if self.unread.keys().isdisjoint(paths) else None

    def _parsed(self, closure: Closure) -> Unit:
        return Unit(closure, self._flags, switches(closure), Repairs(pruned(closure), self._is_modelled, self.memory))


class Linked(Unit):
    """A unit that knows its neighbours. A declaration in a shared header has one key in all of them."""

    def __init__(
        self, closure: Closure, flags: Flags, features: frozenset[str], repairs: Repairs, *, linker: Linker
    ) -> None:
        self._linker = linker
        self._homes: dict[tuple[str, int], Neighbour | None] = {}
        self._definitions_elsewhere: dict[str, ir.Function | ir.Absence] = {}
        self.build = ir.Build.ANY
        super().__init__(closure, flags, features, repairs)

    @property
    def hip_paths(self) -> frozenset[str]:
        """The files that this unit or a neighbour has read as HIP."""
        closures = (self.closure, *(each.closure for each in self._linker.units.values()))
        paths = frozenset(path for each in closures if each.is_hip for path in each.sources)
        return paths if self.closure.is_hip else paths.difference(self.closure.sources)

    def built_as(self, build: ir.Build) -> Linked:
        self.build = build
        return self

    def _elsewhere(self, key: str) -> Neighbour | None:
        """The neighbour to ask, if this unit lacks the declaration or has pruned its body."""
        units = self._linker.units
        if not units:
            return None
        if (key, len(units)) not in self._homes:
            self._homes[key, len(units)] = self._home_of(key, units.values())
        return self._homes[key, len(units)]

    def _home_of(self, key: str, neighbours: Collection[Neighbour]) -> Neighbour | None:
        if not self.knows(key):
            return min((each for each in neighbours if each.knows(key)), key=lambda each: each.is_pruned(key))
        if not self.is_pruned(key):
            return None
        for each in neighbours:
            each.meet_definitions(super().signature(key).span.path)
        return next((each for each in neighbours if each.knows(key) and not each.is_pruned(key)), None)

    def is_defined(self, key: str) -> bool:
        return other.is_defined(key) if (other := self._elsewhere(key)) else super().is_defined(key)

    def signature(self, key: str) -> ir.Function:
        return other.signature(key) if (other := self._elsewhere(key)) else super().signature(key)

    def function(self, key: str, on_device: bool = False) -> ir.Function:
        other = self._elsewhere(key)
        return other.function(key, on_device=on_device) if other else super().function(key, on_device=on_device)

    def record(self, key: str) -> ir.Record:
        home = self._elsewhere(key)
        # A class's private state is only declared, outside the file of its methods.
        if self._linker.units and ir.BUILT_IN not in key and not (wanted := (home or self).identity(key)).is_complete:
            for unit in self._linker.units.values():
                for other in unit.keys_named(wanted.spelling):
                    if (its := unit.identity(other)).is_a_class and its.usr == wanted.usr:
                        return replace(unit.record(other), key=key)
        return home.record(key) if home else super().record(key)

    def may_launch_children(self, key: str) -> bool:
        return other.may_launch_children(key) if (other := self._elsewhere(key)) else super().may_launch_children(key)

    def may_use_dynamic_shared_memory(self, key: str) -> bool:
        other = self._elsewhere(key)
        return other.may_use_dynamic_shared_memory(key) if other else super().may_use_dynamic_shared_memory(key)

    def is_declared_by_project(self, function: ir.Function) -> bool:
        return _is_in_a_file(function) and function.span.path.startswith(os.path.join(self._linker.root, ""))

    def may_leave_work(self, function: ir.Function) -> bool:
        return _is_in_a_file(function) and self._linker.index.may_leave_work(_declared(function))

    def may_allocate(self, key: str, field: str) -> bool:
        function = self.signature(key)
        path, start, end = function.span
        if source := self.is_defined(key) and (self.closure.sources.get(path) or self._linker.sources.get(path)):
            if field.encode() not in (text := source.code[start:end]):
                return False
            if ALLOCATES.search(text):  # The index cannot follow a call that depends on a template's argument.
                return True
        return _is_in_a_file(function) and self._linker.index.may_allocate(_declared(function), field)

    def ask(self, question: Question, function: ir.Function) -> str | bool:
        return self._linker.index.ask(question, _declared(function))

    def definition(self, function: ir.Function) -> ir.Function | ir.Absence:
        if function.key not in self._definitions_elsewhere:
            self._definitions_elsewhere[function.key] = self._find(function)
        return self._definitions_elsewhere[function.key]

    def _find(self, function: ir.Function) -> ir.Function | ir.Absence:
        if not _is_in_a_file(function):
            return ir.Absence.NOT_FOUND
        home = self._elsewhere(function.key) or self
        wanted = matching.Wanted(function, home.identity(function.key))
        # Another file may call back into this one.
        found: list[tuple[Unit | Neighbour, str]] = [(self, key) for key in wanted.among(self)]
        groups = self._linker.index.nominees(_declared(function))
        while not found and (paths := next(groups, None)) is not None:
            others = [each for each in paths if each not in home.closure.sources and each != self.path]
            if (units := self._linker.open(others, function.span.path)) is None:
                is_beyond = self._linker.beyond_limit.intersection(others)
                return ir.Absence.TOO_MANY_FILES if is_beyond else ir.Absence.NOT_FOUND
            found = [(unit, key) for unit in units for key in wanted.among(unit)]
        return found[0][0].function(found[0][1]) if len(found) == 1 else ir.Absence.NOT_FOUND
