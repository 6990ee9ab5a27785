"""Replay a launch: record it, and replay its kernel if that can tell anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

from launchlint import ir
from launchlint.core.records import record
from launchlint.core.spans import Span
from launchlint.effects import vocabulary as does
from launchlint.effects.summary import Kernels
from launchlint.effects.values import Closure, Dim3, FunctionValue, Pointer, Site, Value, as_term, turns_in
from launchlint.ordering.facts import Conflict, EarlyRead, Event, Instance, Launch
from launchlint.ordering.inspection import Inspection
from launchlint.ordering.kernels import Hints, KernelWalk, is_tiny
from launchlint.ordering.order import Work
from launchlint.ordering.run import Run
from launchlint.ordering.scope import Scope
from launchlint.ordering.surroundings import Surroundings
from launchlint.sizes.divisions import Divisions
from launchlint.sizes.shapes import Shape
from launchlint.symbolic import terms
from launchlint.symbolic.terms import Atom, Term

DEFAULT_PENDING_LIMIT = 2048
_MOST_SHAPES, _MOST_DISPATCHED = 8, 32
_MOST_FOLLOWED = 8
_MUCH_SHARED_MEMORY = 8 * 1024


@record
class Request:
    """A launch in the root's terms."""

    effect: does.Launch
    scope: Scope
    kernel: Value
    grid: Dim3
    block: Dim3
    shared: Term
    stream: Term
    arguments: list[Value]
    buffers: list[Value]
    """The arguments and what their lambdas hold, settled."""

    @staticmethod
    def of(effect: does.Launch, scope: Scope, stream: Term) -> Request:
        grid, block = (
            Dim3(*map(scope.term, each)) if isinstance(each, Dim3) else Dim3.of(scope.value(each))
            for each in (effect.grid, effect.block)
        )
        arguments = [scope.value(each) for each in effect.arguments or ()]
        buffers = [*map(scope.settling.value, arguments), *map(scope.pointer, effect.captured)]
        kernel, shared = scope.value(effect.kernel), scope.term(effect.shared)
        return Request(effect, scope, kernel, grid, block, shared, stream, arguments, buffers)


def _is_a_choice(kernel: Term) -> bool:
    atom = kernel.atom
    if atom and atom.operator == terms.SELECT:
        return all(map(_is_a_choice, atom.operands[1:]))
    return atom is not None and atom.operator == "function"


def _merged(a: Term, b: Term) -> Term:
    return a if a == b else terms.unknown(a, b)


class Launches:
    def __init__(
        self, run: Run, kernels: Kernels, hints: Hints, divisions: Divisions, stale: Callable[[Term], list[Conflict]]
    ) -> None:
        self._run, self._kernels, self._hints, self._divisions, self._stale = run, kernels, hints, divisions, stale
        self._facts: dict[tuple[Site, Site, str], Launch] = {}
        """The launches of one macro have one place, so the kernel's name tells them apart."""
        self._followed: Counter[Span] = Counter()
        """How often each launch that may race has had its kernel replayed."""
        self._grids: set[Term] = set()
        self._latest: dict[Term, tuple[Launch, Request]] = {}
        """The last launch on each stream."""
        self.pending_limit: int | None = DEFAULT_PENDING_LIMIT

    def launch(self, request: Request, parent: KernelWalk | None = None) -> tuple[Launch, list[Work]]:
        """The fact, and the memory that the kernel uses."""
        seen = self._describe(request, parent)
        fact = self._merge(seen)
        fact.follows_up |= any(each in self._grids for each in request.arguments if isinstance(each, Term))
        if request.grid.x.atom and request.grid.x.atom.operator == "/":
            self._grids.add(request.grid.x)
        self._note_shape(fact, request)
        self._note_in_loops(fact, seen, request)
        if parent:
            parent.reached(fact, is_first=fact is seen)
        is_early = fact.function is not None and self._starts_early(request)
        is_asked = is_early if fact is seen else self._is_repeated(fact)
        work: list[Work] = []
        if not (inspection := self._opening(fact, request) if is_asked and fact is seen else None):
            work, inspection = self._replay(fact, request, inspects=is_asked)
            fact.body = inspection.conclude() if inspection else fact.body
        if inspection and is_early:
            fact.early_read = fact.early_read or self._early_read(request, inspection)
        if not parent:
            self._latest[request.stream] = fact, request
        return fact, work

    def as_kernel(self, fact: Launch, request: Request) -> None:
        """Replay a kernel that nothing in sight launches."""
        self._replay(fact, request, inspects=False)

    def _child(self, effect: does.Launch, scope: Scope, parent: KernelWalk) -> list[Work]:
        stream = scope.handle(effect.on.stream)
        return self.launch(Request.of(effect, scope, self._hints.default if stream == terms.ZERO else stream), parent)[
            1
        ]

    def _describe(self, request: Request, parent: KernelWalk | None) -> Launch:
        run, kernel, effect, settled = self._run, request.kernel, request.effect, request.scope.settling.term
        written = request.scope.site(effect.site)
        most_blocks = run.state.knowledge.bounds(request.grid.total())[1]
        site = _site(written, [kernel, *request.arguments])
        spelled = kernel.written if isinstance(kernel, FunctionValue) else ()
        return Launch(
            site,
            written,
            kernel.name.name if isinstance(kernel, FunctionValue) else "",
            None,
            Dim3(*map(settled, request.grid)),
            Dim3(*map(settled, request.block)),
            settled(request.shared),
            request.stream,
            run.loop_facts(),
            run.root,
            indirect=effect.is_indirect or site != written,
            instance=Instance.of(kernel),
            written_arguments=tuple(it.value if isinstance(it, Term) else None for it in spelled),
            is_chosen=not isinstance(kernel, FunctionValue) and _is_a_choice(as_term(kernel)),
            returns_status=effect.returns_status,
            parent=parent.launch if parent else None,
            captured=effect.into is not None or bool(run.state.captures),
            pending_limit=self.pending_limit,
            most_blocks=None if most_blocks == inf else int(most_blocks),
        )

    def _merge(self, seen: Launch) -> Launch:
        fact = self._facts.setdefault((seen.site, seen.written, seen.kernel), seen)
        if fact is seen:
            self._run.facts.launches.append(fact)
        else:
            fact.grid = Dim3(*map(_merged, fact.grid, seen.grid))
            fact.block = Dim3(*map(_merged, fact.block, seen.block))
            fact.most_blocks = fact.most_blocks and seen.most_blocks and max(fact.most_blocks, seen.most_blocks)
            fact.shared, fact.stream = _merged(fact.shared, seen.shared), _merged(fact.stream, seen.stream)
            fact.instance = fact.instance._replace(arguments=fact.instance.arguments & seen.instance.arguments)
            pairs = zip(fact.written_arguments, seen.written_arguments, strict=False)
            fact.written_arguments = tuple(mine if mine == its else None for mine, its in pairs)
        return fact

    def _note_shape(self, fact: Launch, request: Request) -> None:
        kernel, shapes = request.kernel, fact.shapes
        for size in (*request.grid, *request.block, request.shared):
            fact.stale += self._stale(size)
        is_known = any((each.block, each.shared) == (request.block, request.shared) for each in shapes)
        if len(shapes) < (_MOST_SHAPES if is_known else _MOST_DISPATCHED):
            shapes.append(self._shape(fact, request))
        if fact.function or not isinstance(kernel, FunctionValue):
            return
        if declared := self._kernels.declared(kernel, request.arguments):
            fact.function, fact.parameter_bytes, fact.most_threads = declared
            fact.has_dynamic_shared = self._hints.may_use_dynamic_shared_memory(declared.function.key)
            if (fact.shared.value or 0) >= _MUCH_SHARED_MEMORY:
                fact.static_shared = self._kernels.static_shared(kernel, declared.function)

    def _shape(self, fact: Launch, request: Request) -> Shape:
        run, effect, scope, state = self._run, request.effect, request.scope, self._run.state
        return Shape(
            request.grid,
            request.block,
            request.shared,
            effect.cluster and Dim3(*map(scope.term, effect.cluster)),
            state.knowledge,
            state.path,
            run.guard(),
            effect.may_raise_its_limit,
            Surroundings(fact, effect, scope, _as_named(request), state.knowledge, self._divisions, self._kernels),
        )

    def _note_in_loops(self, fact: Launch, seen: Launch, request: Request) -> None:
        run, arguments = self._run, request.buffers[: len(request.arguments)]
        for each in run.loops:
            loop = each.fact
            loop.launches[fact] = None
            loop.launches_again |= not each.is_first_turn
            loop.shapes_vary |= each.varies(fact, (seen.grid, seen.block, seen.shared))
            loop.streams_vary |= each.varies((fact, "stream"), request.stream)
            loop.arguments_vary |= request.effect.arguments is None
            loop.arguments_vary |= each.varies((fact, "arguments"), [*map(as_term, arguments)])
            for i, buffer in enumerate(_writable(fact, arguments)):
                loop.rewrites_a_buffer |= not each.varies((fact, i), buffer.place) and not each.is_first_turn
            if (Event.LAUNCH, each) in run.state.done:
                loop.sometimes.add(Event.SECOND_LAUNCH)
        fact.per_item |= any(isinstance(each, Pointer) and turns_in(each.place) for each in arguments)

    def _starts_early(self, request: Request) -> bool:
        return self._run.state.knowledge.decide(request.scope.condition(request.effect.starts_early)) is not False

    def _is_repeated(self, fact: Launch) -> bool:
        """Whether a rule needs to know more of the kernel. Most launches do not, and kernels are costly to read."""
        loop = self._run.loops[-1].fact if self._run.loops and not self._run.on_device else None
        is_alike = loop and len(loop.launches) == 1 and not (loop.arguments_vary or loop.shapes_vary)
        return bool(is_alike and fact.body is None)

    def _sees_memory(self, request: Request) -> bool:
        return self._hints.has_managed_variables or any(map(self._run.reaches_host_memory, request.buffers))

    def _is_telling(self, request: Request, function: ir.Function) -> bool:
        """Whether a kernel has to be replayed, whatever memory it is given."""
        return is_tiny(request.grid, request.block) or self._hints.may_launch_children(function.key)

    def _opening(self, fact: Launch, request: Request) -> Inspection | None:
        """What a kernel reads before it waits for the one ahead. None unless that is all there is to learn of it."""
        run, kernel, function = self._run, _as_named(request), fact.function
        if not (function and kernel) or fact.parent or fact.written.span in run.suspects:
            return None
        if self._sees_memory(request) or self._is_telling(request, function):
            return None
        walk = KernelWalk(run, fact, request.grid, request.block, self._child, inspects=True)
        walk.replay(self._kernels.opening(request.effect, kernel, function), request.scope)
        return walk.inspection if walk.inspection and walk.inspection.body.waits_for_dependency else None

    def _replay(self, fact: Launch, request: Request, *, inspects: bool) -> tuple[list[Work], Inspection | None]:
        run, kernel, function = self._run, _as_named(request), fact.function
        if not (function and kernel):
            return [], None
        is_suspect = fact.written.span in run.suspects and self._followed[fact.written.span] < _MOST_FOLLOWED
        self._followed[fact.written.span] += is_suspect
        sees_memory = is_suspect or self._sees_memory(request)
        if not (sees_memory or inspects or self._is_telling(request, function)):
            return [], None
        walk = KernelWalk(run, fact, request.grid, request.block, self._child, inspects=inspects)
        if walk.recurs():
            return [], None
        in_detail = not (inspects or run.follows_device_memory)
        summary = self._kernels.launched(request.effect, kernel, function, in_detail=in_detail, anywhere=sees_memory)
        return walk.replay(summary, request.scope), walk.inspection

    def _early_read(self, request: Request, inspection: Inspection) -> EarlyRead | None:
        """A read of what the kernel ahead writes, or any read if the kernel never waits."""
        reads, written = inspection.early_reads, set[Atom]()
        ahead, its_request = self._latest.get(request.stream, (None, None))
        if reads and ahead and its_request and (its := self._replay(ahead, its_request, inspects=True)[1]):
            written = its.written
        if site := next((site for base, site in reads.items() if base in written), None):
            return EarlyRead(site, ahead)
        body = inspection.conclude()
        never_waits = not (body.waits_for_dependency or body.is_doubted)
        return EarlyRead(next(iter(reads.values())), None) if reads and never_waits else None


def _as_named(request: Request) -> FunctionValue | None:
    """The kernel in the terms of the function that launches. If a caller named it, its unknowns mean nothing there."""
    if isinstance(request.effect.kernel, FunctionValue):
        return request.effect.kernel
    if not isinstance(kernel := request.kernel, FunctionValue):
        return None
    known = (terms.unknown() if isinstance(it, Term) and it.parts else it for it in kernel.written)
    return replace(kernel, written=tuple(known))


def _site(written: Site, values: Sequence[Value]) -> Site:
    """A wrapper that launches whatever it is given is no place for a finding. The call that gives it is."""
    depth = len(written.calls)
    for value in values:
        if isinstance(value, FunctionValue | Closure) and written.calls[: len(value.site.calls)] == value.site.calls:
            depth = min(depth, len(value.site.calls))
    # A lambda that a dispatch macro runs is still the code of the function around it.
    while depth < len(written.calls) and written.calls[depth].span.holds(written.at_depth(depth + 1)):
        depth += 1
    return Site(written.at_depth(depth), written.calls[:depth])


def _writable(fact: Launch, arguments: Sequence[Value]) -> list[Pointer]:
    declared = zip(arguments, fact.function.parameters if fact.function else (), strict=False)
    return [it for it, each in declared if isinstance(it, Pointer) and not (each.type.element or each.type).const]
