"""Streams, events, graphs and readings of clocks, as values."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from launchlint import ir
from launchlint.core.records import node
from launchlint.effects.values import Local, Site, Source
from launchlint.symbolic import terms
from launchlint.symbolic.terms import ZERO, Atom, Term, Traced

if TYPE_CHECKING:
    from launchlint.effects.rewriting import Rewriting

LEGACY, PER_THREAD = Term(1), Term(2)
POLICY, BOUND = "policy", "(stream)"
"""The operations that make an execution policy, and the stream of a library's handle, from a stream."""

SUCCESS = terms.symbol(Source.STATUS, low=0, high=0).term
"""CUDA calls are taken to succeed: a wait that is skipped after an error is no finding."""
CURRENT_STREAM, CURRENT_DEVICE = terms.symbol(Source.SETTING), terms.symbol(Source.SETTING)
"""The objects in which a framework keeps the calling thread's stream, and the runtime its device."""

_NON_BLOCKING = 1
_GUESS = "guess"


@node
class Created(Local):
    """The meaning of a stream or an event that the code in sight created."""

    flags: Term | None = None

    @property
    def blocking(self) -> bool | None:
        """Whether the stream and the legacy default stream wait for each other. None if that is not known."""
        return None if self.flags is None or self.flags.parts else not self.flags.constant & _NON_BLOCKING

    def moved(self, to: Rewriting) -> Created:
        return Created(to.optional(self.flags))


class GraphHandle(Traced):
    """The meaning of a graph, or of an executable one."""


class Reading(Traced):
    """The meaning of what a clock said."""


@node
class Omission(Local):
    """A launch or a call that leaves its stream out. It is also the meaning of a stream parameter's default."""

    site: Site
    offered: ir.Variable | None
    """The stream parameter of the function that it stands in."""
    is_next: bool
    """Whether the stream is the first argument that is left out."""
    held: Term | None = None
    """That parameter's value. A null one offers nothing."""

    def moved(self, to: Rewriting) -> Omission:
        return Omission(to.site(self.site), self.offered, self.is_next, to.optional(self.held))


class Via(Enum):
    """What the term of an `On` is."""

    STREAM = auto()
    HANDLE = auto()
    """What was last bound to a library's handle."""
    POLICY = auto()
    LAST_ARGUMENT = auto()
    """An argument that is the stream if it is one at all."""


class On(NamedTuple):
    """How a call names its stream. Zero is the default stream."""

    stream: Term = ZERO
    via: Via = Via.STREAM
    omission: Omission | None = None
    offered: Term | None = None
    """The value of the stream parameter of the function that the call stands in."""


def is_status(term: Term) -> bool:
    return term.has(Source.STATUS)


def is_created(handle: Term) -> bool:
    return handle.atom is not None and isinstance(handle.atom.meaning, Created)


def policy_of(term: Term) -> Atom | None:
    return term.atom if term.atom and term.atom.operator == POLICY else None


def guess() -> Term:
    """The stream of a call that does not show which it uses. It may be any, the default one included."""
    return terms.apply(_GUESS, terms.unknown())


def is_guess(stream: Term) -> bool:
    return stream.atom is not None and stream.atom.operator == _GUESS
