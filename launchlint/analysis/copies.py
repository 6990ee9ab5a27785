"""Copies and fills: which host memory they leave in flight, and what they wait for."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING

from launchlint.analysis import order
from launchlint.analysis.arguments import Arguments
from launchlint.analysis.facts import Event
from launchlint.analysis.memory import SHARED_WITH_HOST
from launchlint.analysis.order import Miss, Shortfall, Work
from launchlint.analysis.terms import Term
from launchlint.analysis.values import Place
from launchlint.models import Memory

if TYPE_CHECKING:
    from launchlint.analysis.machine import Machine


class Direction(StrEnum):
    """In the order of `cudaMemcpyKind`."""

    HOST = "host"
    UPLOAD = "upload"
    DOWNLOAD = "download"
    DEVICE = "device"
    UNKNOWN = ""


_ON_HOST = (Memory.PINNED, Memory.PAGEABLE)
_MAY_BE_PAGEABLE = (Memory.PAGEABLE, Memory.UNKNOWN)


class Copies:
    def __init__(self, machine: Machine) -> None:
        self._m = machine
        self._memory = machine.memory
        self.any_queued = False

    def fill(self, call: Arguments, stream: Term) -> None:
        m, target = self._m, call.place("to")
        is_shared = target is not None and self._memory.kind(target) in SHARED_WITH_HOST
        m.effects.enqueue(stream)
        if not call.is_asynchronous:
            m.note(Event.BLOCKING_CALL)
            if is_shared:
                self._block(call, stream)
        elif is_shared:
            self._queue(call, stream, Direction.DOWNLOAD, target, None)
        if target and target.base in m.state.store:
            self._memory.forget(target, call.term("bytes"))

    def copy(self, call: Arguments, stream: Term) -> None:
        m, target, source = self._m, call.place("to"), call.place("from")
        direction = self._direction(call, target, source)
        m.effects.enqueue(stream)
        if call.is_asynchronous and direction is not Direction.HOST:
            self._queue(call, stream, direction, target, source)
        else:
            if direction is not Direction.DEVICE:
                self._block(call, stream)
            m.note(Event.BLOCKING_CALL if direction in (Direction.UPLOAD, Direction.DEVICE) else Event.NEEDS_RESULT)
        if target and (target.base in m.state.store or direction is Direction.DOWNLOAD):
            self._memory.forget(target, call.term("bytes"))

    def _block(self, call: Arguments, stream: Term) -> None:
        self._m.effects.wait(order.covered_by_stream(stream), Miss(call.site, Shortfall.OTHER_STREAM))

    def _direction(self, call: Arguments, target: Place | None, source: Place | None) -> Direction:
        given = call.term("direction")
        if given is not None and given.value in range(4):
            return list(Direction)[given.constant]
        if call.model.direction or (given is not None and given.value is None):
            return Direction(call.model.direction)
        to, origin = (self._memory.kind(place) if place else Memory.DEVICE for place in (target, source))
        if to in _ON_HOST:
            return Direction.HOST if origin in _ON_HOST else Direction.DOWNLOAD
        if origin in _ON_HOST:
            return Direction.UPLOAD
        return Direction.DEVICE if to is origin is Memory.DEVICE else Direction.UNKNOWN

    def _queue(
        self, call: Arguments, stream: Term, direction: Direction, target: Place | None, source: Place | None
    ) -> None:
        m, memory = self._m, self._memory
        self.any_queued = True
        work = []
        if target and self._is_on_host(target, direction, Direction.DOWNLOAD):
            m.facts.host_ends.append((call.site, memory.kind(target)))
            if memory.kind(target) in _MAY_BE_PAGEABLE:
                self._drain(stream)
            work.append(Work(call.site, stream, None, target, call.term("bytes"), True, memory.allocation(target)))
        if source and self._is_on_host(source, direction, Direction.UPLOAD):
            m.facts.host_ends.append((call.site, memory.kind(source)))
            if memory.kind(source) is not Memory.PAGEABLE:  # That is staged before the call returns.
                work.append(Work(call.site, stream, None, source, call.term("bytes"), False, memory.allocation(source)))
        m.effects.enqueue(stream, work)

    def _is_on_host(self, place: Place, direction: Direction, wanted: Direction) -> bool:
        """Whether the host may address this end of the copy. If it then does, that settles it."""
        kind = self._memory.kind(place)
        return kind is Memory.MANAGED or (kind is not Memory.DEVICE and direction in (wanted, Direction.UNKNOWN))

    def _drain(self, stream: Term) -> None:
        """A download to pageable memory returns only when its stream has drained.

        Nothing promises that, so it excuses no earlier download that may be pageable too.
        """
        state, drained = self._m.state, order.covered_by_stream(stream)
        state.queue = tuple(
            each
            for each in state.queue
            if not drained(each) or (each.work.writes and each.work.memory in _MAY_BE_PAGEABLE)
        )
