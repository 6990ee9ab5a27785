"""The summaries of a program's functions, each made when it is first asked for."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from launchlint import ir
from launchlint.effects.summary import Summary
from launchlint.effects.values import (
    Allocation,
    Closure,
    Place,
    Pointer,
    Reference,
    Site,
    Source,
    scalars,
)
from launchlint.languages.evaluation.evaluator import Evaluator
from launchlint.languages.evaluation.frames import Variant
from launchlint.languages.evaluation.outliving import grantable, outliving
from launchlint.languages.evaluation.scans import Scans
from launchlint.languages.evaluation.statements import OutOfSteps
from launchlint.models import Memory, Models
from launchlint.symbolic import terms

_STEPS_ON_HOST, STEPS_ON_DEVICE = 100_000, 20_000
_DEEPEST = 48


class _Entry(NamedTuple):
    summary: Summary
    is_reusable: bool
    """False if it hands out a lambda, which still sees its variables."""


class Library:
    def __init__(self, program: ir.Program, models: Models, too_costly: set[str]) -> None:
        self.program = program
        self.models = models
        self.scans = Scans(program, models)
        self.too_costly = too_costly
        """The keys of functions that used up their allowance of work, so that no other instance need try."""
        self.wanted: set[str] = set()
        """The keys of functions that run while work is in flight, and so are read closely."""
        self.running: list[ir.Function] = []
        self.evaluations: Counter[str] = Counter()
        """How often each function's body was evaluated."""
        self.allocators: dict[ir.Type, Allocation | None] = {}
        """What each allocator of containers gives."""
        self.global_numbers: list[Place] = []
        self.managed_variables: list[Place] = []
        self._entries: dict[Variant, _Entry] = {}
        self._globals: dict[object, tuple[Place, Place]] = {}

    @property
    def is_too_deep(self) -> bool:
        return len(self.running) > _DEEPEST

    def summaries(self) -> list[Summary]:
        return [each.summary for each in self._entries.values()]

    def want(self, keys: set[str]) -> None:
        """Read these functions closely from now on, and forget each summary that passed over one."""
        self.wanted |= keys
        self._entries = {variant: it for variant, it in self._entries.items() if keys.isdisjoint(it.summary.passed)}

    def of_root(self, function: ir.Function) -> Summary:
        """With nothing known of its arguments."""
        return self._entry(
            Variant.of(function, {}, [each.type for each in function.parameters], function.owner)
        ).summary

    def of(self, variant: Variant) -> Summary | None:
        """None if the function has to be evaluated where it is called."""
        summary, is_reusable = self._entry(variant)
        return summary if is_reusable else None

    def places_of(self, variable: ir.Variable, memory: Memory) -> tuple[Place, Place]:
        """The one object of a global or static variable, and the flag that says whether it has been initialized."""
        key = variable.symbol or (variable.span.path, variable.span.end, variable.name)
        if key not in self._globals:
            meaning = Allocation(memory, Site(variable.span), certain=False, variable=variable)
            self._globals[key] = Place(terms.symbol(meaning, low=1)), Place(terms.symbol(Source.FIRST_CALL))
            if variable.storage is ir.Storage.MANAGED:
                self.managed_variables.append(self._globals[key][0])
            elif variable.storage is ir.Storage.GLOBAL and variable.type.kind is ir.Kind.INTEGER:
                self.global_numbers.append(self._globals[key][0])
        return self._globals[key]

    def _entry(self, variant: Variant) -> _Entry:
        if variant not in self._entries:
            self._entries[variant] = self._evaluate(variant)
        return self._entries[variant]

    def _evaluate(self, variant: Variant) -> _Entry:
        function = variant.function
        summary = Summary(function)
        if variant.on_device:
            steps, is_close = STEPS_ON_DEVICE, variant.in_detail
        else:
            # One that asks nothing of CUDA is evaluated only for what it reads and writes.
            steps, is_close = _STEPS_ON_HOST, function.key in self.wanted or not self.scans.of(function).effects
        m = Evaluator(self, summary, steps, on_device=variant.on_device, is_close=is_close)
        depth = len(self.running)
        try:
            result = m.calls.run_alone(variant)
        except OutOfSteps:
            del self.running[depth:]
            self.too_costly.add(function.key)
            summary.bounds.add(f"the work spent in {function.name}")
            summary.is_whole = False
            return _Entry(summary, True)
        summary.result = Pointer(result.place, result.type) if isinstance(result, Reference) else result
        summary.returns, summary.writes = m.state.alive, outliving(m.state.store, summary.result)
        summary.wishes = grantable(summary.wishes)
        summary.ensures = tuple(each for each in m.state.path if each in m.granted)
        left = (each for value in (summary.result, *summary.writes.values()) for each in scalars(value))
        return _Entry(summary, not any(isinstance(each, Closure) for each in left))
