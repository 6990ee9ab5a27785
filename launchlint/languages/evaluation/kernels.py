"""A kernel's side of a launch, evaluated when the launch raises a question about it."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from launchlint import ir
from launchlint.effects import vocabulary as does
from launchlint.effects.summary import Kernel, Summary
from launchlint.effects.values import FunctionValue, Operand, Value, as_term
from launchlint.languages import flow, guards
from launchlint.languages.evaluation.evaluator import Evaluator
from launchlint.languages.evaluation.frames import Frame
from launchlint.languages.evaluation.library import STEPS_ON_DEVICE, Library
from launchlint.languages.evaluation.statements import OutOfSteps
from launchlint.languages.skeleton import skeleton
from launchlint.symbolic import terms

_SMALL_KERNEL, _ORDINARY_KERNEL = 600, 3_000
"""In nodes, with those of its callees."""


class KernelLibrary:
    source_of = staticmethod(flow.source_of)
    origins_of = staticmethod(flow.origins_of)

    def __init__(self, library: Library) -> None:
        self._library = library
        self._program = library.program
        self._skeleton, self._opening = cache(self._cut_down), cache(self._up_to_its_wait)

    def _evaluator(self, function: ir.Function, *, in_detail: bool = False) -> Evaluator:
        return Evaluator(self._library, Summary(function), STEPS_ON_DEVICE, on_device=True, is_close=in_detail)

    def declared(self, kernel: FunctionValue, arguments: list[Value]) -> Kernel | None:
        keys = kernel.name.candidates
        if not keys:
            return None
        m = self._evaluator(function := self._program.signature(keys[0]))
        if len(keys) > 1:
            operands: list[Operand] = list(arguments)
            if not (fitting := m.calls.candidates(keys, operands)):
                return None
            function = fitting[0]
        m.frame = frame = Frame(function, bindings=m.calls.bindings(function, kernel))
        types = (frame.resolve(each.type) for each in function.parameters)
        given = [m.memory.type_of(each) for each in arguments] + [ir.UNKNOWN] * len(function.parameters)
        size = sum(a.size or b.size or 0 for a, b in zip(types, given, strict=False) if a.kind is not ir.Kind.ARRAY)
        bound = function.launch_bound
        return Kernel(function, size, None if bound is None else as_term(m.expressions.value(bound)).value)

    def static_shared(self, kernel: FunctionValue, function: ir.Function) -> int:
        """The bytes of the `__shared__` variables that the kernel's outermost block declares, and that it uses."""
        function = self._program.function(function.key)
        frame = Frame(function, bindings=self._evaluator(function).calls.bindings(function, kernel))
        statements = function.body.statements if function.body else ()
        used = {node.variable for node in ir.walk(function) if isinstance(node, ir.Name)}
        declared = (each.variable for each in statements if isinstance(each, ir.Declare) and each.variable in used)
        return sum(frame.resolve(each.type).size or 0 for each in declared if each.storage is ir.Storage.SHARED)

    def guarded_axes(self, function: ir.Function) -> frozenset[int]:
        return guards.guarded_axes(self._program.function(function.key))

    def _cut_down(self, key: str) -> ir.Function | None:
        """A kernel that only hands its work to a device function is taken whole, if that is small."""
        function = self._program.function(key)
        if function.body is None or (cut := skeleton(function, self._program.signature)):
            return cut if function.body else None
        is_a_wrapper = len(function.body.statements) <= 2
        return function if is_a_wrapper and self._library.scans.of(function).size <= _SMALL_KERNEL else None

    def indexing(self, launch: does.Launch, kernel: FunctionValue, function: ir.Function) -> Summary | None:
        cut = self._skeleton(function.key)
        return self._run(launch, kernel, cut, in_detail=False) if cut else None

    def _up_to_its_wait(self, key: str) -> ir.Function | None:
        function = self._program.function(key)
        for count, statement in enumerate(function.body.statements if function.body else (), 1):
            if function.body and self._library.scans.of(statement).waits_for_a_kernel:
                return replace(function, body=replace(function.body, statements=function.body.statements[:count]))
        return None

    def opening(self, launch: does.Launch, kernel: FunctionValue, function: ir.Function) -> Summary | None:
        cut = self._opening(function.key)
        return self._run(launch, kernel, cut, in_detail=False) if cut else None

    def may_be_specialized(self, function: ir.Function) -> bool:
        others = map(self._program.signature, self._program.definitions() if function.template else ())
        return any(each.name == function.name and not each.template for each in others)

    def is_ordinary(self, function: ir.Function) -> bool:
        return self._library.scans.of(self._program.function(function.key)).size <= _ORDINARY_KERNEL

    def launched(
        self, launch: does.Launch, kernel: FunctionValue, function: ir.Function, *, in_detail: bool, anywhere: bool
    ) -> Summary | None:
        function = self._program.function(function.key)
        if function.body is None and anywhere and isinstance(found := self._program.definition(function), ir.Function):
            function = found
        return self._run(launch, kernel, function, in_detail=in_detail) if function.body else None

    def _run(self, launch: does.Launch, kernel: FunctionValue, function: ir.Function, *, in_detail: bool) -> Summary:
        m = self._evaluator(function, in_detail=in_detail)
        m.state.store, m.state.knowledge = dict(launch.memory.store), launch.memory.knowledge
        m.frame = Frame(None, launch.site.calls)
        arguments: list[Operand] = [terms.unknown() for _ in function.parameters]
        if launch.arguments is not None:
            arguments = list(launch.arguments)
        try:
            m.calls.enter(function, arguments, launch.site.span, bindings=m.calls.bindings(function, kernel))
        except OutOfSteps:
            self._library.running.clear()
            m.summary.bounds.add(f"the work spent in {function.name}")
            m.summary.is_whole = False
        return m.summary
