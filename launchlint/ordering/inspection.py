"""Watch one replay of a kernel, for whether it could be fused with itself or may start early."""

from __future__ import annotations

from collections.abc import Hashable

from launchlint import ir
from launchlint.core.records import mutable
from launchlint.effects.values import Allocation, Place, Site
from launchlint.sizes.threads import Layout, Threads
from launchlint.symbolic.terms import Atom, Term


@mutable
class Body:
    """What a run of a kernel showed."""

    is_elementwise: bool = True
    """Whether it updates memory in place, and each thread only its own items."""
    waits_for_dependency: bool = False
    is_doubted: bool = False
    """Whether some of its code was out of sight."""


def _variable(base: Atom) -> ir.Variable | None:
    return base.meaning.variable if isinstance(base.meaning, Allocation) else None


def is_in_shared_memory(base: Atom) -> bool:
    return (it := _variable(base)) is not None and it.storage in (ir.Storage.SHARED, ir.Storage.DYNAMIC_SHARED)


def is_constant(base: Atom) -> bool:
    return (it := _variable(base)) is not None and (it.storage is ir.Storage.CONSTANT or it.type.const)


class Inspection:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self.body = Body()
        self._offsets: dict[tuple[Atom, Hashable], set[Term]] = {}
        """By buffer and by turn of the kernel's loops."""
        self._read: set[Atom] = set()
        self.written: set[Atom] = set()
        self._unclear: set[Atom] = set()
        self.early_reads: dict[Atom, Site] = {}
        """The buffers that it reads before it waits for the kernel ahead of it."""

    def access(
        self, place: Place, layout: Layout, site: Site, turns: Hashable, *, writes: bool, is_atomic: bool
    ) -> None:
        body = self.body
        if is_atomic or is_in_shared_memory(place.base):
            self.cooperates()
        if is_in_shared_memory(place.base):
            return
        if not (writes or is_constant(place.base) or body.waits_for_dependency or body.is_doubted):
            self.early_reads.setdefault(place.base, site)
        (self.written if writes else self._read).add(place.base)
        offset = next(key for key in place.path if isinstance(key, Term))
        self._offsets.setdefault((place.base, turns), set()).add(offset)
        if not self._threads.is_per_thread(offset) or layout is Layout.UNCLEAR:
            self._unclear.add(place.base)
            if self._threads.is_own(offset):  # It shares inputs with other threads, as a matrix product does.
                self.cooperates()

    def cooperates(self) -> None:
        """Its threads work together, by shared inputs or memory, atomics or child launches."""
        self.body.is_elementwise = False

    def conclude(self) -> Body:
        body = self.body
        body.is_elementwise &= (
            not body.is_doubted
            and not self._read.isdisjoint(self.written)
            and self._unclear.isdisjoint(self.written)
            and all(len(offsets) == 1 for (base, _), offsets in self._offsets.items() if base in self.written)
        )
        return body
