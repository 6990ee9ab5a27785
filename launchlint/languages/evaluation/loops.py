"""Evaluate loops.

The first turns run with their real values: all of them if they are few, and three if work may be in flight, which
shows what one turn does to the next two. Then the state is widened, and the body runs until a turn teaches nothing new.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

from launchlint import ir
from launchlint.core.records import record
from launchlint.effects import vocabulary as does
from launchlint.effects.store import Store
from launchlint.effects.values import Reference, Site, as_term
from launchlint.effects.vocabulary import Pace
from launchlint.languages.evaluation.frames import Exits, Target
from launchlint.languages.evaluation.memory import size_of
from launchlint.languages.evaluation.scans import assigned_variables
from launchlint.languages.evaluation.state import State
from launchlint.languages.evaluation.widening import Widening, blur, changes
from launchlint.symbolic import terms
from launchlint.symbolic.terms import ONE, TRUE, ZERO, Term

if TYPE_CHECKING:
    from launchlint.languages.evaluation.evaluator import Evaluator

_UNROLLED, _UNROLLED_IN_FLIGHT = 8, 16
_UNROLLED_IN_A_NEST = 32
_TURNS_IN_FLIGHT = 3
_MOST_WIDENINGS, _MOST_WIDENINGS_IF_HEAVY = 4, 2
_HEAVY = 2_000
"""A turn with more effects, its callees' included, is a program's whole step. It gets one real turn."""
_MOST_COUNTED = 64
_INDEX = ir.Type(ir.Kind.INTEGER, "long", 8)


@record
class _Shape:
    statement: ir.Loop | ir.ForEach
    test: Callable[[], Term]
    body: Callable[[], None]
    step: Callable[[], object] | None
    tests_first: bool = True


def _is_geometric(loop: ir.Loop | ir.ForEach) -> bool:
    step = loop.step if isinstance(loop, ir.Loop) else None
    return isinstance(step, ir.Assign) and step.operator in ("*", "/", "<<", ">>")


class Loops:
    def __init__(self, evaluator: Evaluator) -> None:
        self._m = evaluator
        self._copies = 1
        """How many times the loops around run this code with real values."""
        self._followed: set[Site] = set()

    def loop(self, loop: ir.Loop) -> None:
        m = self._m
        condition, step = loop.condition, loop.step
        if not loop.tests_first and isinstance(condition, ir.Const) and not condition.value:
            exits = Exits(len(m.frame.scopes), continues=Target())  # `do { } while (0)` is no loop.
            self._body(lambda: m.statements.run(loop.body), exits)
            m.land(exits.breaks)
            return
        self._run(
            _Shape(
                loop,
                (lambda: TRUE) if condition is None else (lambda: m.expressions.condition(condition)),
                lambda: m.statements.run(loop.body),
                None if step is None else (lambda: m.expressions.evaluate(step)),
                loop.tests_first,
            )
        )

    def for_each(self, loop: ir.ForEach) -> None:
        m, span = self._m, loop.header
        items = m.expressions.evaluate(loop.range)
        type = m.memory.type_of(items)
        count = terms.unknown()
        if type.kind is ir.Kind.ARRAY and type.size and type.element:
            count = terms.divide(Term(type.size), size_of(type.element))
        elif type.kind is ir.Kind.RECORD:
            first, last = (m.objects.try_method(items, name, [], span) for name in ("begin", "end"))
            items = terms.unknown() if first is None else m.memory.load(first)
            if last is not None:
                count = as_term(m.expressions.combine("-", m.memory.load(last), items))
        index = m.memory.temporary(ZERO, _INDEX, span)

        def position() -> Term:
            return as_term(m.memory.peek(index.place))

        def body() -> None:
            with m.statements.scope(span):
                item = m.expressions.index(items, position(), span)
                m.statements.bind(loop.variable, replace(item, span=span) if isinstance(item, Reference) else item)
                m.statements.run(loop.body)

        def step() -> None:
            m.memory.put(index.place, terms.add(position(), ONE))

        self._run(_Shape(loop, lambda: terms.BINARY["<"](position(), count), body, step))

    def _body(self, body: Callable[[], None], exits: Exits) -> None:
        m = self._m
        m.frame.exits.append(exits)
        body()
        m.frame.exits.pop()
        if exits.continues:
            m.land(exits.continues)

    def _run(self, shape: _Shape) -> None:
        m, statement, scans = self._m, shape.statement, self._m.library.scans
        exits, site = Exits(len(m.frame.scopes), continues=Target()), m.site(statement.header)
        pace = Pace.EACH
        if not m.is_watching:
            scan = scans.of(statement)
            is_again = site in self._followed and scan.cuda and not (scan.copies or scan.polls)
            pace = Pace.IDLE if not scan.effects else Pace.AGAIN if is_again else Pace.EACH
        self._followed.add(site)
        may_spin = m.on_device and shape.step is None and scans.of(statement.body).is_small
        loop = does.Loop(site, pace, exits.breaks.label, [], bool(shape.step), _is_geometric(statement), may_spin)
        loop.copies = not m.on_device and scans.of(statement).copies
        if pace is not Pace.EACH:
            m.outside.skim(statement.header)
        m.emit(loop)
        before = m.summary.weight, m.summary.passed
        m.summary.weight, m.summary.passed = 0, loop.passed
        if pace is Pace.EACH:
            outer = self._copies
            self._iterate(shape, loop, exits)
            self._copies = outer
            m.state = m.state.with_exits(exits.breaks.states)
        else:
            self._skim(shape, loop, exits)
        loop.weight = m.summary.weight
        m.summary.weight, m.summary.passed = before[0] | loop.weight, before[1] | loop.passed

    def _test(self, shape: _Shape, *, is_made: bool = True) -> does.Turn:
        turn = does.Turn([], TRUE, [])
        if is_made:
            with self._m.emitting(turn.test):
                turn = replace(turn, condition=shape.test())
        return turn

    def _iterate(self, shape: _Shape, loop: does.Loop, exits: Exits) -> None:
        m = self._m
        entry = m.state.knowledge, m.state.path
        left: list[State] = []
        widening = Widening()
        made = widenings = 0
        exact, settled, is_few = True, False, False
        size, is_heavy = m.summary.size, False
        while m.state.alive:
            since, head = terms.symbol().serial, dict(m.state.store)
            turn = self._test(shape, is_made=bool(made) or shape.tests_first)
            verdict = m.state.knowledge.decide(turn.condition)
            is_enough = settled or widenings >= (_MOST_WIDENINGS_IF_HEAVY if is_heavy else _MOST_WIDENINGS)
            if verdict is False or not m.state.alive or (widenings and is_enough):
                loop.last = turn
                if turn.condition == TRUE:
                    m.state.alive = False
                elif not exact:
                    m.state.knowledge, m.state.path = entry
                break
            if verdict is None and shape.step is None:
                left.append(m.state.copy())
                left[-1].assume(terms.negate(turn.condition))
            exact &= verdict is True
            in_flight = m.is_watching and not m.on_device
            if made == 1 and exact:
                loop.count = self._count(shape, widening, head)
                most = _UNROLLED_IN_FLIGHT if in_flight else 0 if m.on_device and not m.is_close else _UNROLLED
                if loop.count is not None and loop.count <= most and loop.count * self._copies <= _UNROLLED_IN_A_NEST:
                    is_few, self._copies = True, loop.count * self._copies
            is_real = (is_few and made < _UNROLLED_IN_FLIGHT) or (
                in_flight and made < _TURNS_IN_FLIGHT and self._is_busy(shape)
            )
            if made and (widenings or is_heavy or not is_real):
                m.state.store = head
                more = widening.apply(m.state)
                since, head = terms.symbol().serial, dict(m.state.store)
                turn, exact = replace(self._test(shape), more=more, earlier=turn), False
                widenings += 1
            loop.turns.append(turn)
            m.state.assume(turn.condition)
            with m.emitting(turn.body):
                self._body(shape.body, exits)
                if m.state.alive and shape.step:
                    shape.step()
                if not m.is_watching:
                    m.outside.skim(loop.site.span)
            made += 1
            is_heavy |= made == 1 and m.summary.size - size > _HEAVY
            settled = m.state.alive and widening.learn(head, m.state, since)
        m.state = m.state.with_exits(left)

    def _is_busy(self, shape: _Shape) -> bool:
        """A loop that only reads and writes shows all that it does in its first turn and one for the rest."""
        return self._m.library.scans.of(shape.statement).effects

    def _count(self, shape: _Shape, widening: Widening, head: Store) -> int | None:
        """The number of turns, of which one has been made, from trial runs of the test and the step alone."""
        m = self._m
        with m.trying(replace(m.state, store=dict(head))):
            more = widening.apply(m.state)
            m.state.assume(condition := shape.test())
            most = m.state.knowledge.bounds(more)[1]
        is_linear = most < inf and condition.leaves() == more.leaves()
        if is_linear and (shape.step is None or most >= _MOST_COUNTED):
            return int(most) + 2
        made, verdict = 0, None
        with m.trying(replace(m.state, store=dict(head))):
            while shape.step and made <= _MOST_COUNTED and (verdict := m.state.knowledge.decide(shape.test())):
                shape.step()
                made += 1
        return made + 1 if verdict is False else None

    def _skim(self, shape: _Shape, loop: does.Loop, exits: Exits) -> None:
        """Run once a loop that cannot matter but for the values that it changes, and forget those."""
        m = self._m
        entry = m.state.copy()
        for name in assigned_variables(shape.statement):
            if variable := m.frame.lookup(name.variable):
                value = m.memory.peek(variable.place)
                m.memory.put(variable.place, blur(value, value))
        since, head = terms.symbol().serial, dict(m.state.store)
        loop.turns.append(turn := self._test(shape))
        m.state.assume(turn.condition)
        with m.emitting(turn.body):
            self._body(shape.body, exits)
        m.state = m.state.with_exits(exits.breaks.states)
        if not m.state.alive:
            m.state = replace(entry, store=head)
        for place, old, new in list(changes(head, m.state.store, since)):
            m.memory.put(place, blur(old, new))
        m.state.knowledge, m.state.path = entry.knowledge, entry.path
