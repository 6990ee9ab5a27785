"""Launches, however they are written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

from launchlint import ir
from launchlint.analysis import terms
from launchlint.analysis.arguments import Arguments
from launchlint.analysis.facts import Conflict, Event, Launch
from launchlint.analysis.kernels import KernelRun
from launchlint.analysis.order import Work
from launchlint.analysis.terms import ZERO, Term
from launchlint.analysis.values import (
    Aggregate,
    Closure,
    Dim3,
    FunctionValue,
    Operand,
    Pointer,
    Reference,
    Site,
    Value,
    as_place,
    as_term,
    field,
    moves_by_turn,
)

if TYPE_CHECKING:
    from launchlint.analysis.machine import Machine

DEFAULT_PENDING_LIMIT = 2048
_POINTER_SIZE = 8


def _merged(a: Term, b: Term) -> Term:
    return a if a == b else terms.unknown(a, b)


class Launches:
    def __init__(self, machine: Machine) -> None:
        self._m = machine
        self._facts: dict[tuple[Site, Site], Launch] = {}
        self.pending_limit: int | None = DEFAULT_PENDING_LIMIT

    def chevrons(self, launch: ir.Launch) -> None:
        m = self._m
        kernel = m.expressions.value(launch.kernel)
        if launch.configuration is None:
            m.outside.unknown([])
            return
        given = [self._size(each) for each in launch.configuration]
        grid, block, shared, stream = (*given, *[ZERO] * 2)[:4]
        arguments = [m.memory.load(each) for each in m.expressions.arguments(launch.arguments)]
        in_macro = launch.chevrons == launch.span.start
        self._launch(
            kernel,
            Dim3.of(grid),
            Dim3.of(block),
            shared,
            stream,
            arguments if launch.intact else None,
            launch.span,
            in_macro,
        )

    def _size(self, expression: ir.Expr) -> Value:
        if isinstance(expression, ir.Construct) and expression.type.kind is not ir.Kind.RECORD:  # `{x, y}`
            expression = replace(expression, type=ir.Type(ir.Kind.RECORD, "dim3"))
        return self._m.expressions.value(expression)

    def api(self, call: Arguments, span: ir.Span) -> None:
        m = self._m
        kernel = call.get("kernel") or terms.unknown()
        if (configuration := call.place("configuration")) is not None:
            fields = m.memory.peek(configuration)
            grid, block = (self._shape(field(fields, name)) for name in ("gridDim", "blockDim"))
            shared, stream = field(fields, "dynamicSmemBytes"), field(fields, "stream")
        else:
            grid, block = (
                Dim3.of(whole)
                if (whole := call.get(name))
                else Dim3(*(call.term(f"{name}.{axis}") or terms.unknown() for axis in "xyz"))
                for name in ("grid", "block")
            )
            shared, stream = call.get("shared") or ZERO, call.get("stream") or ZERO
        roles = call.model.arguments
        arguments = (
            call.values[roles.index("...") :] if "..." in roles else self._unpack(kernel, call.get("parameters"), span)
        )
        self._launch(kernel, grid, block, shared, stream, arguments, span, True)

    @staticmethod
    def _shape(value: Value) -> Dim3:
        return Dim3(*(as_term(field(value, axis)) for axis in "xyz"))

    def _unpack(self, kernel: Value, addresses: Value | None, span: ir.Span) -> list[Value] | None:
        """Read the arguments that an array of their addresses names."""
        m = self._m
        if not isinstance(kernel, FunctionValue) or len(kernel.name.candidates) != 1 or addresses is None:
            return None
        arguments = []
        for i, parameter in enumerate(m.program.signature(kernel.name.candidates[0]).parameters):
            address = m.memory.peek(as_place(addresses).moved(Term(i * _POINTER_SIZE)))
            is_known = isinstance(address, Pointer)
            arguments.append(
                m.memory.load(Reference(as_place(address), parameter.type, span)) if is_known else terms.unknown()
            )
        return arguments

    def _launch(
        self,
        kernel: Value,
        grid: Dim3,
        block: Dim3,
        shared: Value,
        stream: Value,
        arguments: list[Value] | None,
        span: ir.Span,
        indirect: bool,
    ) -> None:
        m = self._m
        if not m.state.alive:
            return
        sizes = (*grid, *block, as_term(shared))
        stale = [atom.meaning for size in sizes for atom in sorted(size.leaves()) if isinstance(atom.meaning, Conflict)]
        written, most_blocks = m.site(span), m.state.knowledge.bounds(grid.total())[1]
        seen = Launch(
            self._site(written, [kernel, *(arguments or ())]),
            written,
            kernel.name.name if isinstance(kernel, FunctionValue) else "",
            self._function(kernel, arguments),
            grid,
            block,
            as_term(shared),
            m.effects.stream(stream),
            m.loops.facts(),
            m.root,
            parent=m.kernel.launch if m.kernel else None,
            captured=m.state.capturing,
            pending_limit=self.pending_limit,
            most_blocks=None if most_blocks == inf else int(most_blocks),
        )
        seen.indirect = indirect or seen.site != written
        fact = self._merge(seen)
        fact.stale += stale
        for run in m.loops.active:
            run.fact.launches[fact] = None
            run.fact.launches_again |= not run.is_first_turn
            run.fact.shapes_vary |= run.varies(fact, (grid, block, seen.shared))
            run.fact.streams_vary |= run.varies((fact, "stream"), seen.stream)
            if (Event.LAUNCH, run) in m.state.done:
                run.fact.sometimes.add(Event.SECOND_LAUNCH)
        fact.per_item |= any(isinstance(each, Pointer) and moves_by_turn(each.place) for each in arguments or ())
        if m.kernel:
            m.kernel.reached(fact, is_first=fact is seen)
        work = self._run_kernel(fact, seen, kernel, arguments)
        if not m.kernel:
            m.memory.given_to_kernels.update(each.place.base for each in arguments or () if isinstance(each, Pointer))
            m.effects.enqueue(seen.stream, [each._replace(stream=seen.stream) for each in work])
            m.note(Event.LAUNCH)

    @staticmethod
    def _site(written: Site, values: Sequence[Value]) -> Site:
        """A wrapper that launches whatever it is given is no place for a finding. The call that gives it is."""
        depth = len(written.calls)
        for value in values:
            if (
                isinstance(value, FunctionValue | Closure)
                and written.calls[: len(value.site.calls)] == value.site.calls
            ):
                depth = min(depth, len(value.site.calls))
        # A lambda that a dispatch macro runs is still the code of the function around it.
        while depth < len(written.calls) and written.calls[depth].span.holds(written.at_depth(depth + 1)):
            depth += 1
        return Site(written.at_depth(depth), written.calls[:depth])

    def _function(self, kernel: Value, arguments: list[Value] | None) -> ir.Function | None:
        if not isinstance(kernel, FunctionValue):
            return None
        keys = kernel.name.candidates
        if len(keys) == 1:
            return self._m.program.signature(keys[0])
        operands: list[Operand] = list(arguments or ())
        return next(iter(self._m.calls.candidates(keys, operands)), None)

    def _merge(self, seen: Launch) -> Launch:
        fact = self._facts.setdefault((seen.site, seen.written), seen)
        if fact is seen:
            self._m.facts.launches.append(fact)
        else:
            fact.grid = Dim3(*map(_merged, fact.grid, seen.grid))
            fact.block = Dim3(*map(_merged, fact.block, seen.block))
            fact.most_blocks = fact.most_blocks and seen.most_blocks and max(fact.most_blocks, seen.most_blocks)
            fact.shared, fact.stream = _merged(fact.shared, seen.shared), _merged(fact.stream, seen.stream)
        return fact

    def _run_kernel(self, fact: Launch, seen: Launch, kernel: Value, arguments: list[Value] | None) -> list[Work]:
        m = self._m
        if seen.function is None or not isinstance(kernel, FunctionValue):
            return []
        run = KernelRun(m, fact, seen.grid, seen.block)
        values = [each for each in arguments or () if isinstance(each, Term | Pointer | Aggregate | Closure)]
        if not run.is_needed(seen.function, values):
            return []
        function = m.program.function(seen.function.key)
        return run.run(function, arguments, m.calls.bindings(function, kernel))
