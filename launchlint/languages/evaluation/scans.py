"""A quick look at what a piece of code can do, to decide whether it is worth reading."""

from __future__ import annotations

from collections.abc import Iterator

from launchlint import ir
from launchlint.core.records import mutable
from launchlint.languages.evaluation import classes
from launchlint.models import Effect, Memory, Model, Models

_INERT = frozenset(
    {Effect.NONE, Effect.PURE, Effect.EXIT, Effect.INVOKE, Effect.MINIMUM, Effect.MAXIMUM, Effect.HOST_ACCESS,
     Effect.ATOMIC, Effect.MAY_WAIT, Effect.ASSERT, Effect.CEILING, Effect.ALIAS, Effect.ITEM, Effect.GET_DEVICE}
)  # fmt: skip
_COPIES = (Effect.COPY, Effect.COPY_BATCH)
_SMALL = 250
_DEEPEST = 40


@mutable
class Scan:
    """Its callees are included."""

    effects: bool = False
    """It launches, or calls something whose model matters, or may do so through a value."""
    cuda: bool = False
    copies: bool = False
    """It may leave a copy queued."""
    waits_for_a_kernel: bool = False
    """It is device code that may wait for the kernel ahead of its own."""
    polls: bool = False
    """It asks whether work is done. A loop that does so waits only by ending, so it cannot be skimmed."""
    unknown_calls: bool = False
    loops: bool = False
    size: int = 0

    @property
    def is_small(self) -> bool:
        return not self.loops and self.size <= _SMALL

    def include(self, other: Scan) -> None:
        self.effects |= other.effects
        self.cuda |= other.cuda
        self.copies |= other.copies
        self.waits_for_a_kernel |= other.waits_for_a_kernel
        self.polls |= other.polls
        self.unknown_calls |= other.unknown_calls
        self.loops |= other.loops
        self.size += other.size


def _of_row(model: Model | None) -> Scan:
    if model is None or model.effect is Effect.MAY_WAIT:
        return Scan(unknown_calls=True)
    is_a_container = model.effect is Effect.ALLOCATE and bool(model.returns) and model.memory is Memory.PAGEABLE
    matters = not (model.effect in _INERT or is_a_container) or model.serializes
    copies = model.effect in _COPIES and model.is_asynchronous and not model.blocks
    waits, polls = model.effect is Effect.DEPENDENCY_WAIT, model.effect is Effect.QUERY
    return Scan(matters, model.status and matters, copies, waits, polls)


class Scans:
    def __init__(self, program: ir.Program, models: Models) -> None:
        self._program = program
        self._models = models
        self._known: dict[object, Scan] = {}
        self._depth = 0

    def of(self, code: ir.Function | ir.Stmt) -> Scan:
        if (scan := self._known.get(code)) is None:
            if self._depth > _DEEPEST:
                return Scan(effects=True, cuda=True, size=_SMALL)
            scan = self._known[code] = Scan()  # A recursive call sees what has been found so far.
            self._depth += 1
            self._scan(code, scan)
            self._depth -= 1
        return scan

    def _scan(self, code: ir.Function | ir.Stmt, scan: Scan) -> None:
        if isinstance(code, ir.Function) and (code.body is None or self._models.overrides(code.name)):
            scan.include(self._outside(code.name))
            scan.effects |= any(each.value and classes.is_stream(each.type) for each in code.parameters)
            if scan.unknown_calls and self._program.may_leave_work(code):
                scan.effects = scan.copies = True
            return
        for node in ir.walk(code):
            scan.size += 1
            match node:
                case ir.FunctionName(name=name, candidates=()):
                    scan.include(self._outside(name))
                case ir.FunctionName(candidates=keys):
                    for key in keys:
                        if self._program.signature(key).side is not ir.Side.KERNEL:
                            scan.include(self.of(self._program.function(key)))
                case ir.Call(callee=callee, virtual=virtual) if virtual or not isinstance(callee, ir.FunctionName):
                    scan.include(self._through_a_value(callee))
                case ir.Launch():
                    scan.effects = scan.cuda = True
                case ir.Compute() | ir.Map() | ir.Await():
                    scan.effects = scan.cuda = True
                    scan.copies |= isinstance(node, ir.Map) and node.leaves_a_copy
                case ir.OnDevice():
                    scan.effects = True
                case ir.Loop() | ir.ForEach():
                    scan.loops = True
                case ir.Lost():
                    scan.unknown_calls = True
                case ir.Construct(type=type, constructor=None):
                    self._special(type, (ir.CONSTRUCTOR, ir.DESTRUCTOR), scan)
                case ir.Construct(type=type) | ir.Declare(variable=ir.Variable(type=type)):
                    self._special(type, (ir.DESTRUCTOR,), scan)

    def _outside(self, name: str) -> Scan:
        model = self._models.find(name)
        scan = _of_row(model)
        for overload in model.overloads if model else ():
            scan.include(_of_row(overload))
        return scan

    def _through_a_value(self, callee: ir.Expr) -> Scan:
        """Only running it tells what it calls, unless the value comes from a header that is missing."""
        match callee:
            case ir.Member(base=ir.Name(variable=ir.Variable(type=type)), name=name):
                type = type.element or type
                if type.kind is ir.Kind.UNKNOWN and type.name:
                    return self._outside(f"{type.name}::{name}")
            case ir.Name(variable=ir.Variable(type=type)):
                name = f"{(type.element or type).name}::operator()"
                if self._models.knows(name):
                    return self._outside(name)
        return Scan(effects=True, unknown_calls=True)

    def _special(self, type: ir.Type, names: tuple[str, ...], scan: Scan) -> None:
        if type.kind is ir.Kind.RECORD:
            for name in names:
                for key in self._program.record(type.record).methods.get(name, ()):
                    scan.include(self.of(self._program.function(key)))


def assigned_variables(code: ir.Stmt) -> Iterator[ir.Name]:
    for node in ir.walk(code):
        if isinstance(node, ir.Assign) and isinstance(node.target, ir.Name):
            yield node.target
