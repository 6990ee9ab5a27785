"""What the source leads one to expect of a recording: each way by which the host can come to a CUDA call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from launchlint import ir
from launchlint.analysis.facts import Facts, Launch
from launchlint.analysis.timeline import UNSEEN, Action, Operation, Timeline
from launchlint.analysis.values import Site
from launchlint.frontend.lexer import Source
from launchlint.ir import Span
from launchlint.profile import names
from launchlint.profile.recording import Kind, Shape
from launchlint.project.locator import Locator

_KINDS = {
    Action.COPY: Kind.COPY,
    Action.FILL: Kind.FILL,
    Action.WAIT: Kind.WAIT,
    Action.RECORD: Kind.RECORD,
    Action.ALLOCATE: Kind.ALLOCATE,
    Action.FREE: Kind.FREE,
}
_LIBRARY_KINDS = {"GraphLaunch": Kind.REPLAY, "MallocAsync": Kind.ALLOCATE, "FreeAsync": Kind.FREE}
_FARTHEST_LOOK_BACK = 50
_PARENTHESIS = re.compile(rb"[()]")
_ENDING = re.compile(rb"[\s;})]*(?:$|(?:else|break|return\s*;))")


class Link(NamedTuple):
    """A call in the source, and the lines that debug information may give for it."""

    path: str
    line: int
    column: int
    last_line: int
    openers: tuple[int, ...]
    """Where the parentheses around it open. A macro's arguments get the line of its name."""
    function: str
    function_lines: range
    ends_function: bool
    """If so it may become a jump, which leaves no frame."""


class Route(NamedTuple):
    kind: Kind
    name: str
    """The kernel's, or the CUDA function's. Empty if it is unknown."""
    links: tuple[Link, ...]
    """Innermost first, as in a stack."""
    sizes: tuple[int | None, ...] = ()
    """Of the grid and the block, and the dynamic shared memory, where the source fixes them."""
    arguments: tuple[str | None, ...] = ()
    """Likewise of the kernel's template."""
    follows: frozenset[str] | None = None
    """The kernels that the thread can have launched last, if all are in sight. The empty name is for none."""
    place: Link | None = None
    """For a launch, where the user wrote it."""

    def leads_through(self, inner: Route) -> bool:
        """Whether it is the other route, or that with more callers."""
        return self[:2] == inner[:2] and self.links[: len(inner.links)] == inner.links

    def fits(self, shape: Shape | None) -> bool:
        recorded = (*shape.grid, *shape.block, shape.shared) if shape else ()
        return all(mine in (None, its) for mine, its in zip(self.sizes, recorded, strict=False))


class Router:
    """The routes of one analysis."""

    def __init__(self, facts: Facts, sources: Mapping[str, Source], locator: Locator) -> None:
        self._sources, self._locator = sources, locator
        self._link = cache(self._new_link)
        self._at: dict[Site, dict[Route, None]] = {}
        follows: dict[tuple[Site, Launch | None, str, Kind], frozenset[str] | None] = {}
        for timeline in facts.timelines:
            for operation in timeline.operations:
                if kind := _kind(operation):
                    key = operation.site, operation.launch, operation.name, kind
                    known, more = follows.get(key, frozenset()), _predecessors(operation, timeline)
                    follows[key] = None if known is None or more is None else known | more
        for (site, launch, name, kind), before in follows.items():
            route = self.of_launch(launch) if launch else Route(kind, name, self._links(site))
            self._add(site, route._replace(follows=before))
        for launch in facts.launches:
            if launch.parent is None and not launch.assumed and launch.written not in self._at:
                self._add(launch.written, self.of_launch(launch))
        for graph in facts.graphs:
            for kind, made in ((Kind.INSTANTIATE, graph.site), (Kind.DESTROY, graph.destroyed)):
                if made:
                    self._add(made, Route(kind, "", self._links(made)))

    def _add(self, site: Site, route: Route) -> None:
        if route.links:
            self._at.setdefault(site, {})[route] = None

    def __iter__(self) -> Iterator[Route]:
        return (route for routes in self._at.values() for route in routes)

    def at(self, site: Site, depth: int) -> list[Route]:
        """Without the callers of the function at this depth."""
        return [each._replace(links=self._links(site, depth)) for each in self._at.get(site, ())]

    def of_launch(self, launch: Launch, depth: int = 0) -> Route:
        """One that only stands for a launch in some other file has no links."""
        name = names.parse(launch.function.name if launch.function else launch.kernel).own
        if launch.assumed:
            return Route(Kind.LAUNCH, name, ())
        bound = dict(launch.instance.arguments)
        parameters = launch.function.template if launch.function else ()
        return Route(
            Kind.LAUNCH,
            name,
            self._links(launch.written, depth),
            tuple(each.value for each in (*launch.grid, *launch.block, launch.shared)),
            tuple(_spelled(bound.get(each.name)) for each in parameters),
            place=self._link(launch.site.span) if launch.site.span.path in self._sources else None,
        )

    def _links(self, site: Site, depth: int = 0) -> tuple[Link, ...]:
        spans = (site.span, *(call.span for call in reversed(site.calls[depth:])))
        return tuple(self._link(each) for each in spans if each.path in self._sources)

    def _new_link(self, span: Span) -> Link:
        locator, path, code = self._locator, span.path, self._sources[span.path].code
        extent, function = locator.function(span)
        opened: list[int] = []
        for bracket in _PARENTHESIS.finditer(code, extent.start, span.start):
            opened = [*opened, bracket.start()] if bracket[0] == b"(" else opened[:-1]
        return Link(
            *locator.position(path, span.start),
            locator.line(path, span.end),
            tuple(locator.line(path, each) for each in opened),
            function.rpartition("::")[2],
            range(locator.line(path, extent.start), locator.line(path, extent.end) + 1),
            bool(_ENDING.match(code, span.end, extent.end)),
        )


def _spelled(argument: object) -> str | None:
    if isinstance(argument, int):
        return str(int(argument))
    return argument.name if isinstance(argument, ir.Type) and argument.name in ("float", "double", "int") else None


def _kind(operation: Operation) -> Kind | None:
    if operation.action is Action.LIBRARY:
        return next((kind for name, kind in _LIBRARY_KINDS.items() if operation.name.endswith(name)), None)
    return Kind.LAUNCH if operation.launch else _KINDS.get(operation.action)


def _predecessors(operation: Operation, timeline: Timeline) -> frozenset[str] | None:
    found: set[str] = set()
    for earlier in reversed(timeline.operations[max(0, operation.index - _FARTHEST_LOOK_BACK) : operation.index]):
        if earlier.action in UNSEEN or (earlier.action is Action.LIBRARY and not _kind(earlier)):
            return None
        if earlier.launch:
            if not earlier.launch.kernel:
                return None
            found.add(names.parse(earlier.launch.kernel).own)
            # A loop that the operation is not in may make no turn.
            loops = {each.loop for each in earlier.turns} - {each.loop for each in operation.turns}
            if operation.implies(earlier) and all(each.turns for each in loops):
                return frozenset(found)
    is_the_start = operation.index <= _FARTHEST_LOOK_BACK and timeline.root.name == "main"
    return frozenset({*found, ""}) if is_the_start else None
