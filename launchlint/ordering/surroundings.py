"""What `sizes` may ask about a launch. Kernels are costly to read, so each answer waits until it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from launchlint import ir
from launchlint.core.spans import Span
from launchlint.core.witnesses import Flow
from launchlint.effects import vocabulary as does
from launchlint.effects.kinds import Kinds
from launchlint.effects.summary import THREAD, Grid, Kernels, Summary
from launchlint.effects.values import FunctionValue, Place, Pointer, Site, Source, allocation_of, as_term, scalars
from launchlint.effects.vocabulary import Sight, Width
from launchlint.ordering.facts import Launch
from launchlint.ordering.run import OutOfSteps, Run
from launchlint.ordering.scope import Scope
from launchlint.ordering.walk import Walk
from launchlint.sizes.divisions import Division, Divisions
from launchlint.sizes.footprint import Access, Footprint, SharedAccess, conjuncts
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.terms import ONE, Atom, Term

_STEPS = 6_000


class Surroundings:
    def __init__(
        self,
        launch: Launch,
        effect: does.Launch,
        scope: Scope,
        kernel: FunctionValue | None,
        knowledge: Knowledge,
        divisions: Divisions,
        kernels: Kernels,
    ) -> None:
        self._launch, self._effect, self._scope, self._knowledge = launch, effect, scope, knowledge
        self._kernels, self._kernel = kernels, kernel
        self.divisions, self._divisions_before = divisions, divisions.count
        self._sources: dict[tuple[int, Term], tuple[Division, Flow | None]] = {}

    @cached_property
    def arguments(self) -> Sequence[tuple[str, Term, int | None]]:
        parameters = self._launch.function.parameters if self._launch.function else ()
        given = zip(parameters, self._effect.arguments or (), strict=False)
        return [(each.name, self._scope.term(it), each.type.size) for each, it in given if isinstance(it, Term)]

    @cached_property
    def widths(self) -> Sequence[Width]:
        return [Width(span, self._scope.term(value), *rest) for span, value, *rest in self._effect.workings.widths]

    @cached_property
    def compared(self) -> Sequence[Term]:
        return [self._scope.term(each) for each in self._effect.workings.compared if not each.has(Source.TURN)]

    @cached_property
    def names(self) -> Sequence[tuple[Term, str]]:
        return [(self._scope.term(value), name) for value, name in self._effect.workings.names]

    @cached_property
    def checked(self) -> Sequence[Term]:
        return list(map(self._scope.term, self._effect.workings.checked))

    @property
    def spelled(self) -> Sequence[str]:
        return self._effect.workings.spelled

    @cached_property
    def indexing(self) -> Footprint | None:
        kernel, function = self._kernel, self._launch.function
        return self._footprint(self._kernels.indexing(self._effect, kernel, function)) if kernel and function else None

    def footprint(self, *, at_any_cost: bool) -> Footprint | None:
        kernel, function = self._kernel, self._launch.function
        if not (kernel and function and (at_any_cost or self._kernels.is_ordinary(function))):
            return None
        return self._footprint(self._kernels.launched(self._effect, kernel, function, in_detail=False, anywhere=False))

    def _footprint(self, summary: Summary | None) -> Footprint | None:
        if summary is None or not summary.is_whole or self._kernels.may_be_specialized(summary.function):
            return None
        walk = _KernelWalk(summary.function, self._knowledge)
        with suppress(OutOfSteps):
            walk.walk(summary.effects, Scope(self._scope.steps, self._scope.settling))
            given = (as_term(it) for each in self._effect.arguments or () for it in scalars(self._scope.value(each)))
            turns = walk.turns.difference(*map(_turns_in, given))
            return Footprint(list(walk.accesses.values()), list(walk.shared.values()), turns, frozenset(summary.asks))
        return None

    def _grid(self, axis: int) -> Grid:
        return Grid(self._launch.written.spans, self._launch.kernel, axis, self._effect.grid_arguments)

    def _around(self) -> list[ir.Function]:
        return [each.function for each in self._scope.within + self._effect.within]

    def source(self, axis: int, quotient: Term) -> tuple[Division, Flow | None] | None:
        if (axis, quotient) not in self._sources and (equal := self.divisions.giving(quotient, self._divisions_before)):
            index, flow = self._kernels.source_of(self._grid(axis), [it.site.spans for it in equal], self._around())
            self._sources[axis, quotient] = equal[index], flow
        return self._sources.get((axis, quotient))

    def leads_to_grid(self, span: Span) -> bool:
        return span in self._kernels.origins_of(self._grid(0), self._around())

    def is_guarded(self, axis: int) -> bool:
        return self._launch.function is not None and axis in self._kernels.guarded_axes(self._launch.function)


def _turns_in(term: Term) -> set[Atom]:
    return {each for each in term.leaves() if each.meaning is Source.TURN} if term.has(Source.TURN) else set()


def _storage(place: Place) -> ir.Storage | None:
    allocation = allocation_of(place.base)
    return allocation.variable.storage if allocation and allocation.variable else None


class _KernelWalk(Walk):
    """It leaves the thread's indices and the grid's sizes unknown, to be given numbers later."""

    def __init__(self, kernel: ir.Function, knowledge: Knowledge) -> None:
        super().__init__(run := Run(kernel, Kinds(())))
        run.state.knowledge, run.on_device, run.steps_left = knowledge, True, _STEPS
        self.accesses: dict[tuple[tuple[Term, ...], bool], Access] = {}
        self.shared: dict[tuple[tuple[Term, ...], Term], SharedAccess] = {}
        self.turns: frozenset[Atom] = frozenset()

    def _enter_loop(self, loop: does.Loop, scope: Scope) -> None:
        """Of the turns that stand for all the rest, only the last has strides that a further turn has borne out."""
        run = self._run
        entry = run.state.copy()
        for turn in loop.turns:
            if turn.more is not None:
                self.turns |= _turns_in(scope.term(turn.more))
            if run.state.alive and (turn.more is None or turn is loop.turns[-1]):
                self.walk(turn.test, scope)
                run.granted.add(condition := scope.condition(turn.condition))
                run.state.assume(condition)
                self.walk(turn.body, scope)
        scope.jumps.pop(loop.exit, None)
        run.state = entry

    def _apply(self, effect: does.Effect, scope: Scope) -> None:
        match effect:
            case does.HostRead() | does.HostWrite():
                self._access(effect, scope)
            case does.Destroy():
                self.walk(effect.body, scope)
            case does.Launch():
                self._note(effect, scope, writes=True)
            case does.Unknown() if effect.is_call and (effect.given or effect.sight is not Sight.FOREIGN):
                self._hand_over(effect, scope)

    def _access(self, access: does.HostRead | does.HostWrite, scope: Scope) -> None:
        place = scope.place(access.place)
        allocation = allocation_of(place.base)
        if _storage(place) is ir.Storage.DYNAMIC_SHARED:
            self._note_shared(scope.site(access.site), place, scope.optional(access.size) or ONE)
        elif _storage(place) is not ir.Storage.SHARED and not (allocation and allocation.automatic):
            self._note(access, scope, writes=isinstance(access, does.HostWrite))

    def _hand_over(self, call: does.Unknown, scope: Scope) -> None:
        """An address that differs between threads is there to be used. Any other may be an array's end."""
        self._note(call, scope, writes=True)
        for place in (scope.place(each.place) for each in call.given if isinstance(each, Pointer)):
            if _storage(place) is ir.Storage.DYNAMIC_SHARED and place.offset.leaves() & set(THREAD.in_block):
                self._note_shared(scope.site(call.site), place, ONE, is_presumed=True)

    def _note_shared(self, site: Site, place: Place, size: Term, *, is_presumed: bool = False) -> None:
        run, (offset, *members) = self._run, place.path
        assert isinstance(offset, Term)
        if (key := (run.state.path, terms.add(offset, ONE if members else size))) not in self.shared:
            conditions, branches = tuple(conjuncts(run.state.path)), tuple(conjuncts(run.guard()))
            self.shared[key] = SharedAccess(site, conditions, branches, key[1], is_presumed)

    def _note(
        self, effect: does.HostRead | does.HostWrite | does.Launch | does.Unknown, scope: Scope, *, writes: bool
    ) -> None:
        if (key := (self._run.state.path, writes)) not in self.accesses:
            self.accesses[key] = Access(scope.site(effect.site), tuple(conjuncts(key[0])), writes)
