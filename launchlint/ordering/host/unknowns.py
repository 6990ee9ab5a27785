"""Code that is out of sight leaves queued work pending, and marks it with the doubt that it casts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from functools import lru_cache

from launchlint.effects import vocabulary as does
from launchlint.effects.handles import is_created, is_guess
from launchlint.effects.values import Aggregate, FunctionValue, Input, Pointer, Site, Value, as_term, scalars
from launchlint.effects.vocabulary import Sight
from launchlint.ordering import order
from launchlint.ordering.facts import Event, Instance
from launchlint.ordering.host import usage
from launchlint.ordering.host.captures import Captures
from launchlint.ordering.host.graphs import Graphs
from launchlint.ordering.order import Crossing, Pending, Work
from launchlint.ordering.run import Run
from launchlint.ordering.scope import Scope
from launchlint.ordering.state import first_device
from launchlint.ordering.timeline import Action
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Atom, Term

_MOST_BYPASSED = 3
_MOST_HANDLES_REMEMBERED = 1024


class Unknowns:
    def __init__(self, run: Run, captures: Captures, graphs: Graphs) -> None:
        self._run, self._captures, self._graphs = run, captures, graphs

    def apply(self, unknown: does.Unknown, scope: Scope) -> None:
        run, state = self._run, self._run.state
        usage.unseen(run, unknown, scope)
        is_unread = unknown.key and unknown.name and unknown.key not in run.wanted
        is_needed = is_unread or (unknown.sight is not Sight.PASSED and not all(it.is_excused for it in state.queue))
        given = [scope.pointer(each) for each in unknown.given if is_needed or _is_a_parameter(each)]
        if unknown.key and unknown.key not in run.wanted and self._is_worth_reading(unknown, given):
            run.wanted.add(unknown.key)
        if unknown.sight is Sight.PASSED:
            return
        run.unseen.append((unknown, scope))
        run.facts.configured.update(Instance.of(each) for each in given if isinstance(each, FunctionValue))
        if unknown.sight is Sight.WAITS:
            self.waited(is_call=unknown.is_call)
            return
        if state.queue:
            self._cross(unknown, scope.site(unknown.site), given)
        self._log(Action.SKIPPED if unknown.sight is Sight.BOUNDED else Action.UNKNOWN, is_call=unknown.is_call)

    def skip(self, site: Site, scope: Scope, *, may_wait: bool) -> None:
        """A call is left out, since others like it have been replayed."""
        if may_wait:
            self.apply(does.Unknown(site, Sight.BOUNDED), scope)
        else:
            self._log(Action.SKIPPED, is_call=True)

    def waited(self, *, is_call: bool) -> None:
        """Something ran that is known to be able to wait for anything."""
        run = self._run
        for loop in run.loops if is_call else ():
            loop.waited.update(dict.fromkeys(pending.work for pending in run.state.queue))
        run.state.queue = ()
        self._log(Action.UNKNOWN, is_call=is_call)

    def has_not_waited(self, call: does.Call, scope: Scope, earlier: Set[Work]) -> None:
        """The wait may have been taken out of this callee, so a finding's trace has to pass through its file."""
        state, callee = self._run.state, call.summary
        inputs = [*callee.inputs, *([callee.this] if callee.this else [])]
        held = {atom for each in inputs for atom in _within_reach(scope.pointer(call.binding.value(each.term)))}
        is_tied = _tied_to(held)
        state.queue = tuple(
            each._replace(bypassed=(*each.bypassed, callee.function)[-_MOST_BYPASSED:])
            if callee.function not in each.bypassed and each.work in earlier and (not inputs or is_tied(each))
            else each
            for each in state.queue
        )

    @property
    def is_watching(self) -> bool:
        """Whether some work is in flight that a finding may still come from."""
        return any(map(_is_watched, self._run.state.queue))

    @property
    def is_watching_the_host(self) -> bool:
        """Whether some of that work is on memory that plain code can name."""
        return any(_is_watched(each) for each in self._run.state.queue if not each.work.is_mirrored)

    def _is_worth_reading(self, unknown: does.Unknown, given: list[Value]) -> bool:
        run = self._run
        if self.is_watching_the_host if unknown.sight is Sight.PASSED else self.is_watching:
            return True
        is_elsewhere = unknown.sight is not Sight.PASSED and unknown.name
        return bool(is_elsewhere and (run.state.captures or any(map(run.reaches_host_memory, given))))

    def _cross(self, unknown: does.Unknown, site: Site, given: list[Value]) -> None:
        run, held = self._run, {atom for value in given for atom in _within_reach(value)}
        may_wait = unknown.sight is not Sight.FOREIGN or unknown.is_given_a_handle
        may_wait |= any(is_created(atom.term) for atom in held)
        is_tied = _tied_to(held)

        def crossed(pending: Pending) -> Pending:
            if pending.is_excused:
                return pending
            if not (may_wait or is_tied(pending)):
                return pending._replace(across=pending.across or Crossing(site, unknown.name, may_wait=False))
            crossing = Crossing(site, unknown.name, may_wait=True, is_final=not unknown.key)
            for loop in run.loops:
                loop.waited.setdefault(pending.work, crossing)
            return pending._replace(across=crossing)

        run.state.queue = order.with_few_excused(tuple(map(crossed, run.state.queue)))

    def _log(self, action: Action, *, is_call: bool) -> None:
        run = self._run
        self._captures.doubt()
        if run.state.device != first_device():
            run.state.device = terms.unknown()
        last = run.timeline.operations[-1] if run.timeline.operations else None
        if not (last and last.action is action and (last.guard, last.turns) == (run.guard(), run.turns())):
            run.log(action, "", Site(run.root.span))
        if is_call:
            self._graphs.doubt()
            run.note(Event.UNKNOWN_CALL)


def _is_watched(pending: Pending) -> bool:
    return not (pending.across and pending.is_excused and pending.across.is_final)


def _is_a_parameter(value: Value) -> bool:
    """Then a caller may have given a kernel, whose attributes the unknown code may set."""
    atom = value.place.base if isinstance(value, Pointer) else value.atom if isinstance(value, Term) else None
    return atom is not None and isinstance(atom.meaning, Input)


def _within_reach(value: Value) -> Iterator[Atom]:
    """What stands for an argument, and for each thing that is known to be in it."""
    for each in (value.rest, *scalars(value)) if isinstance(value, Aggregate) else (value,):
        if isinstance(each, Pointer):
            if len(each.place.path) == 1:  # A member does not lead to the object around it.
                yield each.place.base
        elif atom := as_term(each).atom:
            yield atom
            if atom.operator == terms.SYMBOL:  # An object that was made from a stream holds it.
                yield from terms.inside(atom.term, lambda it: it.operator != terms.SYMBOL and it.operator != "whole")


def _tied_to(held: set[Atom]) -> Callable[[Pending], bool]:
    """Whether any of these is some work's buffer, stream or event, or an object that one of those came from."""
    free: set[Term] = set()  # Much of a queue has the same events behind it.

    def is_tied(pending: Pending) -> bool:
        if not held or is_guess(pending.work.stream):
            return bool(held)
        handles = (pending.behind | {pending.work.place.base.term}) - free
        if not all(map(held.isdisjoint, map(_made_from, handles))):
            return True
        free.update(handles)
        return False

    return is_tied


@lru_cache(_MOST_HANDLES_REMEMBERED)
def _made_from(handle: Term) -> frozenset[Atom]:
    return frozenset(terms.inside(handle))
