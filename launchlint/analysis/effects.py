"""Carry out the models of outside calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from launchlint import ir
from launchlint.analysis import order, terms
from launchlint.analysis.arguments import Arguments
from launchlint.analysis.facts import Event, Use
from launchlint.analysis.order import LEGACY, PER_THREAD, Created, Miss, Pending, Shortfall, Work
from launchlint.analysis.outside import SCALARS
from launchlint.analysis.terms import ZERO, Term
from launchlint.analysis.values import (
    Allocation,
    Closure,
    Operand,
    Place,
    Pointer,
    Reference,
    Source,
    Value,
    as_place,
    as_term,
)
from launchlint.models import Effect, Memory, Model

if TYPE_CHECKING:
    from launchlint.analysis.machine import Machine

_NOT_READY = Term(600)
_PENDING_LAUNCH_LIMIT = Term(4)
_NON_BLOCKING = 1


class Effects:
    def __init__(self, machine: Machine) -> None:
        self._m = machine
        self._memory = machine.memory
        # CUDA calls are taken to succeed: a wait that is skipped after an error is no finding.
        self.success = terms.symbol(Source.STATUS, low=0, high=0).term
        self._recorded: set[Term] = set()

    def is_status(self, term: Term) -> bool:
        return self.success.parts[0][0][0] in term.leaves()

    def stream(self, value: Value | None) -> Term:
        m = self._m
        handle = ZERO if value is None else as_term(m.objects.converted(value))
        if handle == ZERO or m.state.knowledge.value(handle) == 0:
            return PER_THREAD if m.program.per_thread_default_stream else LEGACY
        return handle

    def apply(
        self, model: Model, name: str, operands: list[Operand], span: ir.Span, receiver: Reference | None
    ) -> Operand:
        m = self._m
        if model.effect is Effect.NONE and not model.status and any(map(m.objects.is_callable, operands)):
            return m.outside.unknown(operands, receiver)  # `std::for_each` does not wait, but what it is given may.
        if model.effect in (Effect.NONE, Effect.CLOCK, Effect.MAY_WAIT):
            result: Value = self._plain(model, operands, receiver)
        else:
            arguments = Arguments(model, [self._memory.load(each) for each in operands], m.site(span))
            if model.effect is Effect.PURE:
                held = [self._memory.peek(receiver.place)] if receiver else []
                return terms.apply(name, *map(as_term, held + arguments.values))
            result = self._dispatch(arguments, operands, span) or terms.unknown(*map(as_term, arguments.values))
        is_undecided = model.effect in (Effect.QUERY, Effect.UPDATE_GRAPH)
        return self.success if model.status and not is_undecided else result

    def _plain(self, model: Model, operands: list[Operand], receiver: Reference | None) -> Term:
        """A call that may fill in what its arguments point to, and does not change the arguments themselves."""
        m = self._m
        is_scalar = [self._memory.type_of(each).kind in SCALARS for each in operands]
        passed = [self._memory.load(each) if scalar else each for each, scalar in zip(operands, is_scalar, strict=True)]
        sources = m.outside.hand_over(passed, receiver, None) if not m.kernel else []
        if model.effect is Effect.CLOCK:
            m.note(Event.CLOCK)
        elif model.effect is Effect.MAY_WAIT:
            m.doubt()
        return terms.symbol(Source.UNKNOWN_CALL, sources).term

    def _dispatch(self, arguments: Arguments, operands: list[Operand], span: ir.Span) -> Value | None:
        m, values = self._m, arguments.values
        match arguments.model.effect:
            case Effect.EXIT:
                m.state.alive = False
            case Effect.INVOKE:
                for closure in (each for each in values if isinstance(each, Closure)):
                    m.calls.enter(closure.function, [], span, closure=closure)
            case Effect.MINIMUM | Effect.MAXIMUM if len(values) == 2:
                return self._extreme(arguments.model.effect is Effect.MINIMUM, *map(as_term, values))
            case Effect.ATOMIC if isinstance(pointer := arguments.get("pointer"), Pointer):
                self._memory.write(self._memory.target(pointer, span), terms.unknown())
                return terms.symbol(Source.ATOMIC).term
            case Effect.ATOMIC:
                return terms.symbol(Source.ATOMIC).term
            case Effect.HOST_ACCESS:
                return self._host_access(arguments, span)
            case Effect.ALLOCATE:
                return self._allocate(arguments, span)
            case Effect.ALIAS if (pointer := arguments.get("pointer")) is not None:
                return self.output(arguments, pointer, span)
            case Effect.LAUNCH:
                m.launches.api(arguments, span)
            case _ if not m.kernel:
                return self._host_only(arguments, operands, span)
        return None

    def _host_only(self, arguments: Arguments, operands: list[Operand], span: ir.Span) -> Value | None:
        m, state = self._m, self._m.state
        stream = self.stream(arguments.get("stream"))
        event = self._event(arguments)
        match arguments.model.effect:
            case Effect.FREE:
                self._free(arguments, span)
            case Effect.REGISTER if place := arguments.place("pointer"):
                self._memory.reclassify(operands[0], place, Allocation(arguments.model.memory, arguments.site))
            case Effect.COPY:
                m.copies.copy(arguments, stream)
            case Effect.SET:
                m.copies.fill(arguments, stream)
            case Effect.ENQUEUE:
                self.enqueue(stream)
            case Effect.CALLBACK:
                # The callback may tell the host, by means of its own, that the work before it is done.
                self.enqueue(stream)
                state.queue = tuple(each for each in state.queue if not order.covered_by_stream(stream)(each))
            case Effect.CREATE_STREAM:
                flags = arguments.term("flags") or ZERO
                blocking = None if flags.value is None else not flags.value & _NON_BLOCKING
                self.output(arguments, terms.symbol(Created(blocking), low=16).term, span)
            case Effect.CREATE_EVENT:
                self.output(arguments, terms.symbol(Created(), low=16).term, span)
            case Effect.RECORD if event:
                state.queue = order.record(state.queue, event, stream)
                self._recorded.add(event)
                m.note(Event.RECORD)
            case Effect.WAIT_EVENT if event:
                # To wait for an event that was never recorded queues nothing, so the default stream is not joined.
                if any(order.may_be_same(event, each) for each in self._recorded) or not order.is_created(event):
                    state.queue = order.wait_event(state.queue, stream, event, arguments.site)
            case Effect.SYNCHRONIZE:
                shortfall = Shortfall.OTHER_EVENT if event else Shortfall.OTHER_STREAM
                self.wait(self._covers(arguments), Miss(arguments.site, shortfall))
                m.note(Event.WAIT)
            case Effect.QUERY:
                running = terms.truth(terms.unknown(self.success))
                miss = Miss(arguments.site, Shortfall.QUERY)
                state.queue = order.wait_if(state.queue, self._covers(arguments), running, miss)
                m.note(Event.NEEDS_RESULT)
                return terms.select(running, _NOT_READY, ZERO)
            case Effect.SET_DEVICE:
                for run in m.loops.active:
                    if run.varies(Event.CHANGES_DEVICE, arguments.term("device")):
                        run.fact.sometimes.add(Event.CHANGES_DEVICE)
            case Effect.SET_LIMIT if arguments.term("limit") == _PENDING_LAUNCH_LIMIT:
                m.launches.pending_limit = (arguments.term("value") or terms.unknown()).value
            case _:
                m.graphs.apply(arguments, stream, span)
        return None

    def _event(self, arguments: Arguments) -> Term | None:
        value = arguments.get("event")
        return None if value is None else as_term(self._m.objects.converted(value))

    def _covers(self, arguments: Arguments) -> Callable[[Pending], bool]:
        if event := self._event(arguments):
            return order.covered_by_event(event)
        if "stream" in arguments.model.arguments:
            return order.covered_by_stream(self.stream(arguments.get("stream")))
        return lambda _: True

    def wait(self, covers: Callable[[Pending], bool], miss: Miss) -> None:
        m = self._m
        if any(covers(each) and each.work.writes for each in m.state.queue):
            m.note(Event.NEEDS_RESULT)
        for run in m.loops.active:
            run.waited.update(each.work for each in m.state.queue if covers(each))
        m.state.queue = order.wait(m.state.queue, covers, miss)

    def _extreme(self, is_minimum: bool, a: Term, b: Term) -> Term:
        a_is_larger = self._m.state.knowledge.decide(terms.at_least(a, b))
        if a_is_larger is None:
            return terms.apply("min" if is_minimum else "max", a, b)
        return b if a_is_larger == is_minimum else a

    def output(self, arguments: Arguments, value: Value, span: ir.Span) -> Value:
        """Store a result through the `out` argument, if there is one."""
        if (out := arguments.get("out")) is not None:
            self._memory.write(self._memory.target(out, span), value)
        return value

    def _allocate(self, arguments: Arguments, span: ir.Span) -> Value:
        allocation = Allocation(arguments.model.memory, arguments.site, arguments.term("bytes"))
        if arguments.model.status and arguments.get("ordered") is None:
            self._m.note(Event.ALLOCATION)
        return self.output(arguments, Pointer(Place(terms.symbol(allocation, low=1)), ir.UNKNOWN), span)

    def _free(self, arguments: Arguments, span: ir.Span) -> None:
        m, pointer = self._m, arguments.get("pointer")
        if arguments.model.memory is not Memory.PAGEABLE:
            m.state.queue = ()
            m.note(Event.ALLOCATION)
        elif isinstance(pointer, Pointer):
            if pointer.target.kind is ir.Kind.RECORD:
                m.objects.destroy(self._memory.target(pointer, span), span)
            if (
                self._memory.kind(pointer.place) is Memory.PINNED
            ):  # Registered: anything else that `free` takes is pageable.
                self._memory.access(Use.RELEASE, pointer.place, None, span)

    def _host_access(self, arguments: Arguments, span: ir.Span) -> Term:
        size = arguments.term("bytes")
        sources = []
        for role, value in reversed(list(zip(arguments.model.arguments, arguments.values, strict=False))):
            if role == "from":
                conflict = self._memory.access(Use.READ, as_place(value), size, span)
                sources.append(terms.symbol(conflict).term if conflict else as_term(self._memory.peek(as_place(value))))
        if target := arguments.place("to"):
            self._memory.access(Use.WRITE, target, size, span)
            self._memory.forget(target, size)
            self._memory.put(target, terms.unknown(*sources))
        return terms.unknown(*sources)

    def enqueue(self, stream: Term, work: list[Work] | None = None) -> None:
        state = self._m.state
        if state.capturing:
            self._m.graphs.captured += work or ()
        else:
            state.queue = order.enqueue(state.queue, stream, work or ())
