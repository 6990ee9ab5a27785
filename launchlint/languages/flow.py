"""Where a value goes in one function's IR.

Two divisions of equal operands have one value, so only the code's own shape tells which of them sizes a launch. The
order of statements is ignored: any mention of a variable that holds the value counts as a use of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache

from launchlint import ir
from launchlint.core.spans import Span
from launchlint.core.witnesses import Flow, Named
from launchlint.effects.summary import Grid

_AXES = "xyz"
_LONGEST_PATH = 6
_NUMBERS = (ir.Kind.INTEGER, ir.Kind.REAL, ir.Kind.PARAMETER, ir.Kind.UNKNOWN)
"""In a template, a number's type may be a parameter, or not yet deduced."""

_Path = tuple[object, ...]
"""A variable, or `ir.This`, and then the names of members."""


class _Reach(IntEnum):
    NEVER = 0
    MAYBE = 1
    """It is stored or handed on, and may come back."""
    SURELY = 2


def source_of(grid: Grid, routes: Sequence[Sequence[Span]], running: Sequence[ir.Function]) -> tuple[int, Flow | None]:
    """Which of some divisions of equal value gives the grid its size, and where else its quotient goes.

    Each is given as the calls that lead to it, and last its own span. Of several that may be the one, the last is.
    """
    traces = {route: _trace(route, grid, running) for route in map(tuple, routes)}
    index = max(range(len(routes)), key=lambda i: (traces[tuple(routes[i])][0], i))
    return index, traces[tuple(routes[index])][1]


def _trace(route: Sequence[Span], grid: Grid, running: Sequence[ir.Function]) -> tuple[_Reach, Flow | None]:
    start, end = next(((a, b) for a, b in zip(route, grid.route, strict=False) if a != b), (route[-1], grid.route[-1]))
    # The launch may be in a lambda that is written inside the call.
    end = grid.route[-1] if end.holds(grid.route[-1]) else end
    function = next((each for each in running if each.span.holds(start) and each.span.holds(end)), None)
    if function is None:
        return _Reach.MAYBE, None
    tracer = _Tracer(_indexed(function), start, end, grid)
    is_local = (start, end) == (route[-1], grid.route[-1]) and tracer.reach is _Reach.SURELY
    return tracer.reach, tracer.flow() if is_local else None


def origins_of(grid: Grid, running: Sequence[ir.Function]) -> set[Span]:
    """The places of all that the grid is worked out from, in the outermost function whose text holds the launch."""
    function = next((each for each in running if each.span.holds(grid.route[-1])), None)
    return _origins(function, grid.route[-1], tuple(grid.arguments or (0,))) if function else set()


@lru_cache(1)
def _origins(function: ir.Function, launch: Span, positions: tuple[int, ...]) -> set[Span]:
    stores: dict[object, list[ir.Declare | ir.Assign]] = {}
    pending: list[ir.Expr | ir.Stmt] = []
    for node in ir.walk(function):
        match node:
            case ir.Declare(variable):
                stores.setdefault(variable, []).append(node)
            case ir.Assign(target) if path := _path(target):
                stores.setdefault(path[0], []).append(node)
            case ir.Launch(configuration=(first, *_)) if node.span == launch:
                pending.append(first)
            case ir.Call(arguments=arguments) if node.span == launch:
                pending += (each for i, each in enumerate(arguments) if i in positions)
    found = set()
    for node in (each for root in pending for each in ir.walk(root)):
        match node:
            case ir.Name(variable):
                found.add(variable.span)
                pending += stores.pop(variable, ())
            case ir.Binary(span=Span() as span) | ir.Assign(span=span) | ir.Call(span=span) | ir.Construct(span=span):
                found.add(span)
    return found


def children(node: object) -> Iterator[object]:
    pending = [getattr(node, name) for name in ir.FIELDS_WITH_NODES[type(node)] or ()]
    for each in pending:
        if type(each) is tuple:
            pending += each
        elif ir.FIELDS_WITH_NODES[type(each)] is not None:
            yield each


def _path(node: object) -> _Path | None:
    match node:
        case ir.Name(variable):
            return (variable,)
        case ir.This():
            return (ir.This,)
        case ir.Member(base, name) if outer := _path(base):
            return (*outer, name)
    return None


class _Index:
    def __init__(self, function: ir.Function) -> None:
        self.parents: dict[object, object] = {}
        self.mentions: dict[object, list[tuple[ir.Name | ir.Member, _Path]]] = {}
        """By the start of each path."""
        self.results: dict[Span, list[ir.Quotient | ir.Call | ir.Assign]] = {}
        """A macro's argument is there once for each time that the macro uses it."""
        self.lost: list[ir.Lost] = []
        nodes: list[object] = [function]
        for node in nodes:
            if isinstance(node, ir.Name | ir.Member) and (path := _path(node)):
                self.mentions.setdefault(path[0], []).append((node, path))
                continue
            if isinstance(node, ir.Quotient | ir.Call | ir.Assign):
                self.results.setdefault(node.span, []).append(node)
            elif isinstance(node, ir.Lost):
                self.lost.append(node)
            for child in children(node):
                self.parents[child] = node
                nodes.append(child)


_indexed = lru_cache(maxsize=4)(_Index)


def _is_a_shape(type: ir.Type) -> bool:
    return type.name == "dim3" or type.name.endswith(" dim3")


class _Tracer:
    """Follows the value at `start`. A `part` is the members that lead to the value inside an object that holds it."""

    def __init__(self, index: _Index, start: Span, end: Span, grid: Grid) -> None:
        self._index, self._end, self._grid = index, end, grid
        self.reach = _Reach.NEVER
        self._held: set[_Path] = set()
        self._stores: set[object] = set()
        self._others: list[Span] = []
        self._escape: Span | None = None
        self._overwritten: list[ir.Name | ir.Member] = []
        for node in index.results.get(start, ()):
            if isinstance(node, ir.Assign):
                self._store(node, ())
            else:
                self._follow(node, (), start)

    def flow(self) -> Flow:
        variables = {path[0] for path in self._held if isinstance(path[0], ir.Variable)}
        others = [*self._others, *(each.span for each in self._overwritten if each not in self._stores)]
        others += (each.span for each in self._index.lost if variables.intersection(each.variables))
        mentions = {node.span for each in variables for node, _ in self._index.mentions.get(each, ())}
        holders = sorted((Named(each.name, each.span) for each in variables), key=lambda each: each.span)
        return Flow(tuple(holders), tuple(sorted(mentions)), min(others, default=None), self._escape)

    def _leaves(self, at: Span, reach: _Reach) -> None:
        self._others.append(at)
        self.reach = max(self.reach, reach)

    def _follow(self, node: object, part: _Path, at: Span) -> None:
        parent = self._index.parents.get(node)
        match parent:
            case ir.Cast() | ir.Call(callee=ir.FunctionName(name="ceil" | "ceilf" | "std::ceil" | "std::ceilf")):
                self._follow(parent, part, at)
            case ir.Conditional(condition) if condition is not node:
                self._follow(parent, part, at)
            case ir.Construct(type, arguments) if _is_a_shape(type) or self._is_the_grid(parent):
                self._follow(parent, part or tuple(_AXES[arguments.index(node) :][:1]), at)
            case ir.Declare(variable):
                self._hold((variable,), part, at)
            case ir.Assign(target, operator="") if target is node and isinstance(node, ir.Name | ir.Member):
                self._overwritten.append(node)
            case ir.Assign(operator=""):
                self._store(parent, part)
            case ir.Launch() | ir.Call() if parent.span == self._end:
                self._arrive(parent, node, part, at)
            case ir.Binary() | ir.Quotient() | ir.Unary() | ir.Index() | ir.Launch() | ir.If() | ir.Loop():
                self._leaves(at, _Reach.NEVER)
            case _:
                self._leaves(at, _Reach.MAYBE)

    def _is_the_grid(self, node: object) -> bool:
        launch = self._index.parents.get(node)
        return isinstance(launch, ir.Launch) and node in (launch.configuration or ())[:1]

    def _arrive(self, end: ir.Launch | ir.Call, node: object, part: _Path, at: Span) -> None:
        grid = self._grid
        if end.span != grid.route[-1]:
            self._leaves(at, _Reach.SURELY)
            return
        positions = [end.arguments[i] for i in grid.arguments if i < len(end.arguments)]
        given: Sequence[object] = (end.configuration or ())[:1] if isinstance(end, ir.Launch) else positions
        if node not in given or (part or tuple(_AXES[given.index(node)])) != tuple(_AXES[grid.axis]):
            self._leaves(at, _Reach.NEVER)
            return
        self.reach = _Reach.SURELY
        # A macro may hold other kernels' launches, and a pointer or a parameter may name other kernels.
        if not any(isinstance(each, ir.FunctionName) and each.name == grid.kernel for each in ir.walk(end)):
            self._others.append(end.span)

    def _store(self, assignment: ir.Assign, part: _Path) -> None:
        self._stores.add(assignment.target)
        if target := _path(assignment.target):
            self._hold(target, part, assignment.span)
        else:
            self._leaves(assignment.span, _Reach.MAYBE)
        if not isinstance(self._index.parents.get(assignment), ir.Evaluate):
            self._follow(assignment, part, assignment.span)

    def _hold(self, target: _Path, part: _Path, at: Span) -> None:
        held, root = (*target, *part), target[0]
        if held in self._held or len(held) > _LONGEST_PATH:
            return
        self._held.add(held)
        is_own = (
            isinstance(root, ir.Variable)
            and root.storage is ir.Storage.LOCAL
            and (_is_a_shape(root.type) or (len(target) == 1 and root.type.kind in _NUMBERS))
        )
        if not is_own:
            self._escape = at
            self._leaves(at, _Reach.MAYBE)
        for node, path in self._index.mentions.get(root, ()):
            if held[: len(path)] == path[: len(held)]:
                self._follow(node, held[len(path) :], node.span)
