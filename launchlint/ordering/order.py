"""Which queued work the host has not yet waited for.

Each piece of work that touches host memory is `Pending` until a wait covers it. It carries the streams and events
that lie behind it, so every rule of ordering is a change to that set, and a wait is a test of membership.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import auto
from functools import lru_cache
from typing import NamedTuple

from launchlint import ir
from launchlint.core.records import Tag
from launchlint.effects import boxes, queues
from launchlint.effects.handles import LEGACY, PER_THREAD, Created, guess, is_created
from launchlint.effects.values import MIRROR, PART, Allocation, Input, Key, Place, Site
from launchlint.models import Memory
from launchlint.sizes.threads import Layout
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.terms import ONE, TRUE, ZERO, Term

_MOST_PENDING, _MOST_MIRRORED = 96, 512
_MOST_ORDERS = 3
_MOST_EXCUSED = 16
_DEEPEST_EXCUSE = 8
_MOST_PAIRS_REMEMBERED = 4096
_NOTHING = Knowledge()
_EVERY_STREAM = guess()


class Work(NamedTuple):
    """A copy's or a kernel's use of a range of memory."""

    site: Site
    stream: Term
    kernel: str | None
    place: Place
    size: Term | None
    writes: bool
    allocation: Allocation | None
    layout: Layout = Layout.DENSE
    is_signalled: bool = False
    """Whether the kernel waits for a signal first, so that the host may still prepare the memory."""
    call: str = ""
    """For a copy or a fill, the function that queued it."""
    is_staged: bool = False
    """Whether it is a blocking upload of pageable memory, which returns before the data has arrived."""

    @property
    def memory(self) -> Memory:
        return self.allocation.memory if self.allocation else Memory.UNKNOWN

    @property
    def is_mirrored(self) -> bool:
        """Whether it uses the device's copy of host memory, which only directives can name."""
        return self.place.base.operator == MIRROR


class Shortfall(Tag):
    OTHER_STREAM = auto()
    OTHER_EVENT = auto()
    OTHER_DEVICE = auto()
    QUERY = auto()
    DEVICE_SIDE = auto()
    """`cudaStreamWaitEvent` holds a stream back, not the host."""


class Miss(NamedTuple):
    """A call that looks like a wait for the work and is not one."""

    site: Site
    shortfall: Shortfall


class Crossing(NamedTuple):
    """A call that is out of sight, and ran while the work was pending."""

    site: Site
    callee: str
    may_wait: bool
    """Whether it had a way to wait for the work."""
    is_final: bool = True
    """False if its body may yet be found."""


class Pending(NamedTuple):
    work: Work
    behind: frozenset[Term]
    """The streams and events that cannot finish before it does."""
    when: Term = TRUE
    """The condition under which it is still pending. A copy of no bytes never is."""
    miss: Miss | None = None
    device: Term | None = None
    """The one device whose streams lie behind it, if that is known."""
    across: Crossing | None = None
    bypassed: tuple[ir.Function, ...] = ()
    """The latest functions of other files that had a way to wait for it, and did not."""

    @property
    def is_excused(self) -> bool:
        return self.across is not None and self.across.may_wait

    @property
    def is_conditional(self) -> bool:
        return self.when != _is_not_empty(self.work)


def _is_not_empty(work: Work) -> Term:
    return TRUE if boxes.is_box(work.size) else terms.at_least(work.size or ONE, ONE)


Queue = tuple[Pending, ...]


def _name(handle: Term) -> tuple[Key, ...] | None:
    """The parameter or global that a handle from outside was read from, and the members and items on the way."""
    path: list[Key] = []
    atom = handle.atom
    while atom and atom.operator == PART:
        if atom.meaning != "*":
            path.append(atom.meaning if isinstance(atom.meaning, str) else atom.operands[1])
        atom = atom.operands[0].atom
    is_given = atom is not None and (
        isinstance(atom.meaning, Input) or (isinstance(atom.meaning, Allocation) and not atom.meaning.automatic)
    )
    return (atom.term, *reversed(path)) if atom and is_given else None


def _is_fixed(name: tuple[Key, ...] | None) -> bool:
    return name is not None and not any(isinstance(key, Term) and key.parts for key in name[1:])


def _are_other_items(a: tuple[Key, ...], b: tuple[Key, ...]) -> bool:
    """Whether they are different items of an array of handles, or of that array in two objects of one class."""
    fields = ([key if isinstance(key, str) else None for key in name] for name in (a, b))
    if a[0] != b[0] or len(a) == 1 or next(fields) != next(fields) or isinstance(a[-1], str) or isinstance(b[-1], str):
        return False
    return _NOTHING.decide(terms.equal(a[-1], b[-1])) is False


@lru_cache(_MOST_PAIRS_REMEMBERED)
def may_be_same(a: Term, b: Term) -> bool:
    """Whether two streams, or two events, may be one."""
    if a == b:
        return True
    if (are_one_queue := queues.may_be_one(a, b)) is not None:
        return are_one_queue
    if is_created(a) or is_created(b):
        other = b if is_created(a) else a
        return bool(other.parts) and not is_created(other) and not _is_fixed(_name(other))
    if not a.parts or not b.parts:  # Any stream from elsewhere may be the default stream.
        return bool(a.parts or b.parts)
    # Two parameters, two members of one object or two items of one array are there to differ. A member and a
    # parameter may well be two names for one stream.
    first, second = _name(a), _name(b)
    if first and second and _are_other_items(first, second):
        return False
    if first and second and _is_fixed(first) and _is_fixed(second):
        first, second = ((name[0], *(key for key in name[1:] if key != ZERO)) for name in (first, second))
        are_plain = len(first) == len(second) == 1
        return not (
            are_plain or (first[0] == second[0] and first[:-1] in (second[:-1], second)) or first == second[:-1]
        )
    if a.atom and b.atom and a.atom.operator == b.atom.operator == PART and a.atom.operands[0] == b.atom.operands[0]:
        return any(key.parts for key in (*a.atom.operands[1:], *b.atom.operands[1:]))
    return True


def is_blocking(stream: Term) -> bool | None:
    meaning = stream.atom.meaning if stream.atom else None
    return meaning.blocking if isinstance(meaning, Created) else True if stream == PER_THREAD else None


def _may_block(stream: Term) -> bool:
    return is_blocking(stream) is not False


def are_independent(a: Term, b: Term) -> bool:
    """Whether work on two streams is sure to have no order of its own."""
    return not may_be_same(a, b) and not (LEGACY in (a, b) and _may_block(a) and _may_block(b))


def _behind(pending: Pending, handle: Term) -> bool:
    return handle in pending.behind or any(
        may_be_same(handle, other) for other in pending.behind if not _is_event(other)
    )


def event(handle: Term) -> Term:
    """An event's handle, marked so that it is never mistaken for a stream's."""
    return terms.apply("event", handle)


def _is_event(handle: Term) -> bool:
    return handle.atom is not None and handle.atom.operator == "event"


def _behind_event(pending: Pending, handle: Term) -> bool:
    return any(
        other.atom and _is_event(other) and may_be_same(handle, other.atom.operands[0]) for other in pending.behind
    )


def runs_after(pending: Pending, stream: Term) -> bool:
    """Whether new work on the stream would run after the pending work."""
    if _behind(pending, stream):
        return True
    # Work on the legacy default stream waits for all blocking streams, and they for it.
    if stream == LEGACY:
        return any(_may_block(other) for other in pending.behind if not _is_event(other))
    return LEGACY in pending.behind and _may_block(stream)


def _extended(queue: Queue, follows: Callable[[Pending], bool], handle: Term) -> Queue:
    return tuple(
        each._replace(behind=each.behind | {handle}) if handle not in each.behind and follows(each) else each
        for each in queue
    )


def enqueue(queue: Queue, stream: Term, work: Iterable[Work] = (), device: Term | None = None) -> Queue:
    """Put something on a stream, which may use host memory."""

    def follows(pending: Pending) -> bool:
        # A stream that may be one of the directives' queues does not order that queue with the others.
        return runs_after(pending, stream) and not (pending.work.is_mirrored and _behind(pending, stream))

    queue = _extended(queue, follows, stream)
    added = [Pending(each, frozenset({stream}), _is_not_empty(each), device=device) for each in work]
    # Mirrored work keeps its place, so that the paths of a branch still agree on it.
    added = [each for each in added if not (each.work.is_mirrored and each in queue)]
    return (*(each for each in queue if each not in added), *added) if added else queue


def with_few_excused(queue: Queue) -> Queue:
    """A call that may have waited for much gets its gap from any of that work."""
    dropped = set(list(dict.fromkeys(each.work for each in queue if each.is_excused))[:-_MOST_EXCUSED])
    return tuple(each for each in queue if not (each.is_excused and each.work in dropped)) if dropped else queue


def bounded(queue: Queue) -> tuple[Queue, int]:
    """The newest work. If any was dropped that a finding could have come from, also the limit that it passed."""
    passed = 0
    for is_mirrored, most in ((False, _MOST_PENDING), (True, _MOST_MIRRORED)):
        if len(queue) > most and sum(each.work.is_mirrored is is_mirrored for each in queue) > most:
            queue = tuple(each for each in queue if not each.is_excused)
            works = dict.fromkeys(each.work for each in queue if each.work.is_mirrored is is_mirrored)
            if dropped := set(list(works)[:-most]):
                queue, passed = tuple(each for each in queue if each.work not in dropped), most
    return queue, passed


def record(queue: Queue, handle: Term, stream: Term) -> Queue:
    """An event holds what its stream had at its latest record."""
    mark = event(handle)
    queue = tuple(each._replace(behind=each.behind - {mark}) for each in enqueue(queue, stream))
    return _extended(queue, lambda each: _behind(each, stream), mark)


def wait_event(queue: Queue, stream: Term, handle: Term, site: Site) -> Queue:
    miss = Miss(site, Shortfall.DEVICE_SIDE)
    return tuple(
        each._replace(behind=each.behind | {stream}, miss=miss, device=None) if _behind_event(each, handle) else each
        for each in enqueue(queue, stream)
    )


def ordered_before(queue: Queue, follows: Callable[[Pending], bool], stream: Term | None = None) -> Queue:
    """Put a stream behind some of the work. With no stream, it is every stream of every device."""
    behind = {stream or _EVERY_STREAM}
    return tuple(each._replace(behind=each.behind | behind, device=None) if follows(each) else each for each in queue)


def covered_by_stream(stream: Term) -> Callable[[Pending], bool]:
    """What a synchronize waits for. It queues nothing, so an idle blocking stream does not wait for the legacy one."""
    return covered_by_new_work(stream) if stream == LEGACY else lambda each: _behind(each, stream)


def covered_by_new_work(stream: Term) -> Callable[[Pending], bool]:
    return lambda each: runs_after(each, stream)


def covered_by_event(handle: Term) -> Callable[[Pending], bool]:
    return lambda each: _behind_event(each, handle)


def wait(queue: Queue, covers: Callable[[Pending], bool], miss: Miss) -> Queue:
    return tuple(each if each.work.is_mirrored else each._replace(miss=miss) for each in queue if not covers(each))


def wait_if(queue: Queue, covers: Callable[[Pending], bool], still_running: Term, miss: Miss) -> Queue:
    """A query: what it covers is pending only on the paths where it said "not ready"."""
    return tuple(
        each._replace(when=terms.both(each.when, still_running), miss=miss) if covers(each) else each for each in queue
    )


def excused(queue: Queue, waited: Mapping[Work, Crossing | None]) -> Queue:
    """Drop the work that was waited for, and mark what may have been."""
    return tuple(
        each._replace(across=waited[each.work]) if each.work in waited else each
        for each in queue
        if each.work not in waited or waited[each.work]
    )


def feasible(queue: Queue, knowledge: Knowledge, assumed: Term) -> Queue:
    """Only what shares an unknown with the new assumption can have been ruled out by it.

    Mirrored work is plentiful and lasts, so its condition is decided only where it is used, and when another
    path has waited.
    """
    leaves = assumed.leaves()
    return tuple(
        each
        for each in queue
        if not (atom := each.when.atom)
        or each.work.is_mirrored
        or (leaves and leaves.isdisjoint(atom.leaves))
        or knowledge.decide(each.when) is not False
    )


def is_ruled_out(pending: Pending, knowledge: Knowledge) -> bool:
    return pending.work.is_mirrored and knowledge.decide(pending.when) is False


def join(a: Queue, in_a: Term, b: Queue, in_b: Term) -> tuple[Queue, Queue]:
    """The mirrored work that neither path touched. Then what else either left, under the condition of taking it."""
    untouched = {id(each) for each in a if each.work.is_mirrored}.intersection(map(id, b))
    mine, others = (_by_order(each for each in side if id(each) not in untouched) for side in (a, b))
    joined = []
    for key, each in mine.items():
        other = others.pop(key, None)
        if other is None:
            joined.append(_only(in_a, each))
        elif other.when == each.when or (each.is_excused and each.when == TRUE):
            joined.append(each if each.across or not other.across else other)
        else:
            when = terms.either(terms.both(in_a, each.when), terms.both(in_b, other.when))
            joined.append(each._replace(when=when))
    joined += [_only(in_b, each) for each in others.values()]
    same = tuple(each for each in a if id(each) in untouched)
    return same, tuple(_simplified(each) for each in joined if each.when != terms.FALSE)


def _only(condition: Term, pending: Pending) -> Pending:
    return pending._replace(when=terms.both(condition, pending.when))


def _simplified(pending: Pending) -> Pending:
    """Excused work can only give a gap, which is not worth a long condition."""
    return pending._replace(when=TRUE) if pending.when.depth > _DEEPEST_EXCUSE and pending.is_excused else pending


def _by_order(queue: Iterable[Pending]) -> dict[Hashable, Pending]:
    """Each branch can double the orders that a piece of work may be in. Past a few, the rest count as one."""
    found: dict[Hashable, Pending] = {}
    counts: Counter[Work] = Counter()
    for each in queue:
        key: Hashable = each.work, each.behind, each.is_excused
        if key not in found and counts[each.work] >= _MOST_ORDERS:
            key = each.work, each.is_excused
        if earlier := found.get(key):
            each = earlier._replace(behind=earlier.behind | each.behind, when=terms.either(earlier.when, each.when))
        else:
            counts[each.work] += 1
        found[key] = each
    return found
