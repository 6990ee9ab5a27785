"""A quick look at what a piece of code can do, to decide whether it is worth running."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from launchlint import ir
from launchlint.models import Effect, Models

_INERT = frozenset(
    {Effect.NONE, Effect.PURE, Effect.EXIT, Effect.INVOKE, Effect.MINIMUM, Effect.MAXIMUM, Effect.HOST_ACCESS,
     Effect.ATOMIC, Effect.MAY_WAIT, Effect.ASSERT, Effect.CEILING, Effect.ALIAS}
)  # fmt: skip
_COPIES = (Effect.COPY, Effect.COPY_BATCH)
_SMALL = 250
_DEEPEST = 40


@dataclass
class Summary:
    """Its callees are included."""

    effects: bool = False
    """It launches, or calls something whose model matters, or may do so through a value."""
    cuda: bool = False
    copies: bool = False
    """It may leave a copy queued."""
    unknown_calls: bool = False
    loops: bool = False
    size: int = 0

    @property
    def is_small(self) -> bool:
        return not self.loops and self.size <= _SMALL

    def include(self, other: Summary) -> None:
        self.effects |= other.effects
        self.cuda |= other.cuda
        self.copies |= other.copies
        self.unknown_calls |= other.unknown_calls
        self.loops |= other.loops
        self.size += other.size


class Summaries:
    def __init__(self, program: ir.Program, models: Models, too_costly: set[str]) -> None:
        self.too_costly = too_costly
        """The keys of functions that used up a whole allowance of work as roots, so that no caller need try."""
        self.too_large_to_inspect: set[str] = set()
        """The kernels whose run was cut short once, and would be at their other launches."""
        self._program = program
        self._models = models
        self._known: dict[object, Summary] = {}
        self._depth = 0

    def of(self, code: ir.Function | ir.Stmt) -> Summary:
        if (summary := self._known.get(code)) is None:
            if self._depth > _DEEPEST:
                return Summary(effects=True, cuda=True, size=_SMALL)
            summary = self._known[code] = Summary()  # A recursive call sees what has been found so far.
            self._depth += 1
            self._scan(code, summary)
            self._depth -= 1
        return summary

    def _scan(self, code: ir.Function | ir.Stmt, summary: Summary) -> None:
        if isinstance(code, ir.Function) and (code.body is None or self._models.overrides(code.name)):
            summary.include(self._outside(code.name))
            if summary.unknown_calls and self._program.may_leave_work(code):
                summary.effects = summary.copies = True
            return
        for node in ir.walk(code):
            summary.size += 1
            match node:
                case ir.FunctionName(name=name, candidates=()):
                    summary.include(self._outside(name))
                case ir.FunctionName(candidates=keys):
                    for key in keys:
                        if self._program.signature(key).side is not ir.Side.KERNEL:
                            summary.include(self.of(self._program.function(key)))
                case ir.Call(callee=callee, virtual=virtual) if virtual or not isinstance(callee, ir.FunctionName):
                    summary.include(self._through_a_value(callee))
                case ir.Launch():
                    summary.effects = summary.cuda = True
                case ir.Loop() | ir.ForEach():
                    summary.loops = True
                case ir.Lost():
                    summary.unknown_calls = True
                case ir.Construct(type=type, constructor=None):
                    self._special(type, (ir.CONSTRUCTOR, ir.DESTRUCTOR), summary)
                case ir.Construct(type=type) | ir.Declare(variable=ir.Variable(type=type)):
                    self._special(type, (ir.DESTRUCTOR,), summary)

    def _outside(self, name: str) -> Summary:
        model = self._models.find(name)
        if model is None or model.effect is Effect.MAY_WAIT:
            return Summary(unknown_calls=True)
        cuda = model.status and model.effect not in _INERT
        return Summary(model.effect not in _INERT, cuda, model.effect in _COPIES and model.is_asynchronous)

    def _through_a_value(self, callee: ir.Expr) -> Summary:
        """Only running it tells what it calls, unless the value comes from a header that is missing."""
        match callee:
            case ir.Member(base=ir.Name(variable=ir.Variable(type=type)), name=name):
                type = type.element or type
                if type.kind is ir.Kind.UNKNOWN and type.name:
                    return self._outside(f"{type.name}::{name}")
        return Summary(effects=True, unknown_calls=True)

    def _special(self, type: ir.Type, names: tuple[str, ...], summary: Summary) -> None:
        if type.kind is ir.Kind.RECORD:
            for name in names:
                for key in self._program.record(type.record).methods.get(name, ()):
                    summary.include(self.of(self._program.function(key)))


def assigned_variables(code: ir.Stmt) -> Iterator[ir.Name]:
    for node in ir.walk(code):
        if isinstance(node, ir.Assign) and isinstance(node.target, ir.Name):
            yield node.target
