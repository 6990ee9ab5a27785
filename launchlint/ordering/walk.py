"""Follow the branches, jumps, loops and calls of a tree of effects. A subclass applies the rest."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from math import inf

from launchlint.effects import vocabulary as does
from launchlint.effects.values import Site, Source
from launchlint.effects.vocabulary import Pace
from launchlint.ordering import order
from launchlint.ordering.facts import Event, Loop
from launchlint.ordering.run import LoopRun, OutOfSteps, Run
from launchlint.ordering.scope import Scope
from launchlint.ordering.state import State
from launchlint.symbolic import terms
from launchlint.symbolic.knowledge import Knowledge
from launchlint.symbolic.substitution import Substitution
from launchlint.symbolic.terms import TRUE, Term

_FEW = 9
_MOST_COUNTED = 64
_serials = itertools.count()

_FREE_DEPTH, _DEAREST_STEP = 3, 12
"""An effect's terms are read through each call on the way to it, so a deep one costs more of the allowance."""


class Walk:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._loops: dict[Site, Loop] = {}

    def _apply(self, effect: does.Effect, scope: Scope) -> None:
        raise NotImplementedError

    def _call(self, call: does.Call, scope: Scope) -> None:
        self.walk(call.summary.effects, scope.inside(call))

    def _enter_loop(self, loop: does.Loop, scope: Scope) -> None:
        (self._skim if loop.pace is Pace.IDLE else self._loop)(loop, scope)

    def _spins(self) -> None:
        """Nothing in sight changes a loop's condition, so something out of sight does."""

    def walk(self, effects: Iterable[does.Effect], scope: Scope) -> None:
        run, cost = self._run, min(max(1, len(scope.steps) - _FREE_DEPTH), _DEAREST_STEP)
        for effect in effects:
            if isinstance(effect, does.Land):
                run.state = run.state.with_exits(scope.jumps.pop(effect.label, ()))
            elif run.state.alive:
                run.steps_left -= cost
                if run.steps_left < 0:
                    raise OutOfSteps
                self._step(effect, scope)

    def _step(self, effect: does.Effect, scope: Scope) -> None:
        run = self._run
        match effect:
            case does.If():
                self._if(effect, scope)
            case does.Call():
                self._call(effect, scope)
            case does.Jump():
                scope.jumps.setdefault(effect.label, []).append(run.state.leave())
            case does.Fork():
                # With a condition of its own, nothing that it skips is sure to happen during a capture.
                hedges = effect.is_doubtful and run.state.captures
                skipping = run.state.branch(terms.truth(terms.unknown())) if hedges else run.state.copy()
                scope.jumps.setdefault(effect.label, []).append(skipping)
            case does.Assume():
                if run.state.knowledge.decide(condition := scope.condition(effect.condition)) is None:
                    run.granted.add(condition)
                    run.state.assume(condition)
            case does.Abort():
                run.state.abort()
            case does.Forgo():
                run.state.queue = ()
            case does.Loop():
                self._enter_loop(effect, scope)
            case _:
                self._apply(effect, scope)

    def _if(self, branch: does.If, scope: Scope) -> None:
        run, condition = self._run, scope.condition(branch.condition)
        if (verdict := run.state.knowledge.decide(condition)) is not None:
            self.walk(branch.then if verdict else branch.otherwise, scope)
            return
        before = run.state.queue
        other = run.state.branch(condition)
        self.walk(branch.then, scope)
        taken, run.state = run.state, other
        self.walk(branch.otherwise, scope)
        waited: set[order.Work] = set()
        if before and condition.has(Source.BLURRED):
            # A count or a flag that a loop kept may say just whether there is anything to wait for.
            for arm in (each for each in (taken, run.state) if each.alive):
                waited |= {pending.work for pending in before} - {pending.work for pending in arm.queue}
        if taken.aborted != run.state.aborted:  # A branch that aborts is an assertion.
            run.granted.add(terms.negate(condition) if taken.aborted else condition)
        run.state = taken.joined(run.state)
        if waited:
            run.state.queue = tuple(pending for pending in run.state.queue if pending.work not in waited)

    def _skim(self, loop: does.Loop, scope: Scope) -> None:
        run, turn = self._run, loop.turns[-1]
        entry = run.state.copy()
        self.walk(turn.test, scope)
        run.granted.add(condition := scope.condition(turn.condition))
        run.state.assume(condition)
        self.walk(turn.body, scope)
        run.state = run.state.with_exits(scope.jumps.pop(loop.exit, ()))
        if not run.state.alive:
            run.state = entry
        run.state.knowledge, run.state.path = entry.knowledge, entry.path

    def _loop(self, loop: does.Loop, scope: Scope) -> None:
        run, site = self._run, scope.site(loop.site)
        if is_first_run := site not in self._loops:
            timed = run.last_event in (Event.CLOCK, Event.RECORD)
            self._loops[site] = Loop(site, run.loop_facts(), run.root, timed=timed, is_short=loop.is_geometric)
            if not run.on_device:
                run.facts.loops.append(self._loops[site])
        own = LoopRun(self._loops[site], loop.may_spin, turn=next(_serials))
        earlier = {pending.work for pending in run.state.queue}
        may_be_timed = run.last_event is Event.UNKNOWN_CALL
        run.loops.append(own)
        # When an outer loop has come round, this one has shown what it does.
        is_followed = run.on_device or (not all(each.is_mirrored for each in earlier) if earlier else loop.copies)
        is_known = own.fact.launches and loop.turns and not is_followed
        if loop.pace is Pace.AGAIN or is_known:
            self._skim(loop, scope)
        else:
            turns = self._iterate(loop, own, scope)
            own.fact.turns = turns if is_first_run or turns == own.fact.turns else None
            run.state = run.state.with_exits(scope.jumps.pop(loop.exit, ()))
        run.loops.pop()
        run.maybe_timed = own.fact if may_be_timed else None
        # Which turns wait may depend on the data, but a loop is not written for the case that none does.
        waited = {work: how for work, how in own.waited.items() if work in earlier}
        run.state.queue = order.excused(run.state.queue, waited)
        run.state.done = frozenset(mark for mark in run.state.done if mark[1] is not own)

    def _iterate(self, loop: does.Loop, own: LoopRun, scope: Scope) -> int | None:
        """Leave the state as it is after the loop. Return the number of turns, if it is known."""
        run = self._run
        entry = run.state.knowledge, run.state.path
        left: list[State] = []
        count, is_exact = loop.count, True
        for made, turn in enumerate((*loop.turns, *([loop.last] if loop.last else []))):
            self.walk((turn.earlier or turn).test, scope)
            condition = scope.condition((turn.earlier or turn).condition)
            verdict = run.state.knowledge.decide(condition)
            if not run.state.alive:
                break
            if verdict is False or turn is loop.last:
                count = made if is_exact and verdict is False and not left else count
                self._leave(condition, verdict, None if is_exact else entry)
                break
            if verdict is None and not loop.is_counted:
                left.append(run.state.copy())
                left[-1].assume(terms.negate(condition))
            is_exact &= verdict is True
            if turn.more is not None:
                self.walk(turn.test, scope)
                condition = scope.condition(turn.condition)
                if count is None and not loop.turns[made - 1].earlier:
                    count = _count(own.fact, made, condition, scope.term(turn.more), entry[0], is_exact=is_exact)
                is_exact = False
            run.granted.add(condition)
            run.state.assume(condition)
            self._turn(turn, own, scope)
        if run.state.alive and not is_exact and Event.WAIT in own.fact.sometimes:
            remaining = {pending.work for pending in run.state.queue}  # A loop of waits is not blamed for ending early.
            for state in left:
                state.queue = tuple(pending for pending in state.queue if pending.work in remaining)
        run.state = run.state.with_exits(left)
        return count

    def _leave(self, condition: Term, verdict: bool | None, entry: tuple[Knowledge, tuple[Term, ...]] | None) -> None:
        state = self._run.state
        if condition == TRUE:
            state.alive = False
        elif verdict is None:
            state.assume(terms.negate(condition))
        elif verdict:
            self._spins()
        if entry:
            state.knowledge, state.path = entry

    def _turn(self, turn: does.Turn, own: LoopRun, scope: Scope) -> None:
        run = self._run
        run.state.done = frozenset(mark for mark in run.state.done if mark[1] is not own)
        self.walk(turn.body, scope)
        own.is_first_turn, own.turn = False, next(_serials)
        if run.state.alive:
            done = frozenset(what for what, each in run.state.done if each is own)
            own.fact.always = done & own.fact.always if own.fact.repeats else done
            own.fact.repeats = True


def _count(fact: Loop, made: int, condition: Term, more: Term, knowledge: Knowledge, *, is_exact: bool) -> int | None:
    """The number of turns, of which `made` were real. A caller may know what the loop's own function does not."""
    if more.atom is None or more.atom not in condition.leaves():
        return None
    most = knowledge.assume(condition).bounds(more)[1]
    if is_exact and most < inf and condition.leaves() == more.leaves():
        return made + int(most) + 1
    for extra in range(_MOST_COUNTED if is_exact else _FEW):
        verdict = knowledge.decide(Substitution({more.atom: Term(extra)}).term(condition))
        is_exact &= verdict is not None
        if verdict is False:
            fact.is_short |= not is_exact and made + extra <= _FEW
            return made + extra if is_exact else None
        if not is_exact and made + extra >= _FEW:
            break
    return None
