"""Decide which of the source's routes each recorded call took.

Lines decide where there are any. An optimiser drops frames, by tail calls and by inlining, so a route need not be
whole in a stack: it only must not be contradicted. Without lines, what is left after each kind of evidence stands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import cache
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple, TypeVar

from launchlint.profile import names
from launchlint.profile.recording import Call, Frame, Kind, Recording, Shape, Work
from launchlint.profile.routes import Link, Route
from launchlint.profile.survey import Survey

_RUNTIME = ("cuda", "__cuda", "libcudart")
_STUBS = ("__device_stub_", "__wrapper__device_stub_")

_T = TypeVar("_T")


class Evidence(StrEnum):
    """Strongest first."""

    LINE = "line"
    FUNCTION = "function"
    NAME = "name"


class Match(NamedTuple):
    routes: tuple[Route, ...] = ()
    """The call took one of these."""
    evidence: Evidence = Evidence.NAME
    doubt: str = ""
    """Why it may have taken none of them."""


class _Score(NamedTuple):
    lines: int
    functions: int


class Matcher:
    def __init__(self, recording: Recording, survey: Survey) -> None:
        self._recording, self._digests = recording, survey.digests
        self._recorded_digests = dict(recording.sources)
        self._routes: dict[tuple[Kind, str], list[Route]] = {}
        for route in sorted(survey.routes, key=lambda each: ([it[:3] for it in each.links], each.name)):
            self._routes.setdefault((route.kind, route.name if route.kind is Kind.LAUNCH else ""), []).append(route)
        self._functions = {link.function for route in survey.routes for link in route.links} - {""}
        self.changed: set[str] = set()
        """The files whose lines are no longer those that were recorded."""
        self._local = cache(self._local_path)
        self._stacks = [self._stack(call) for call in recording.calls]
        self.files_with_lines = {frame.path for stack in self._stacks for frame in stack}
        self._own_modules = {
            stack[0].module
            for call, stack in zip(recording.calls, self._stacks, strict=True)
            if stack and call.kernel and (Kind.LAUNCH, names.parse(call.kernel).own) in self._routes
        }
        self._shapes: dict[int | None, list[Shape | None]] = {}
        self._runs: dict[int | None, int] = {}
        for work in recording.work:
            self._shapes.setdefault(work.call, []).append(work.shape)
            self._runs[work.call] = self._runs.get(work.call, 0) + work.count
        self._match = cache(self._new_match)

    def of_call(self, number: int) -> Match:
        shapes = self._shapes.get(number, ())
        return self._match(number, shapes[0] if len(shapes) == 1 else None)

    def of_work(self, work: Work) -> Match:
        """A kernel in a graph is matched to the launch that was captured."""
        calls = self._recording.calls
        if work.call is not None and calls[work.call].kind is not Kind.REPLAY:
            return self._match(work.call, work.shape)
        if not work.is_kernel:
            return Match()
        captured = [
            self._match(number, work.shape)
            for number, call in enumerate(calls)
            if call.kernel == work.name and call.count - call.failed > self._runs.get(number, 0)
        ]
        if routes := tuple(dict.fromkeys(route for each in captured for route in each.routes)):
            fitting = _best(routes, lambda each: each.fits(work.shape))
            return Match(tuple(fitting), weakest(each.evidence for each in captured))
        by_name = [each for each in self._of_kernel(work.name) if each.name and each.fits(work.shape)]
        return Match(tuple(_outermost(by_name)), doubt="the call that launched it or put it in a graph was not seen")

    def caller(self, number: int) -> Frame | None:
        """The frame that best tells a reader where a call came from."""
        callers = self._callers(number)
        return next((each for each in callers if each.path in self._digests), next(iter(callers), None))

    def _callers(self, number: int) -> list[Frame]:
        """Without the stub that nvcc makes of a kernel."""
        kernel = self._recording.calls[number].kernel

        def is_stub(frame: Frame) -> bool:
            name = names.parse(frame.function).own
            is_kernel = bool(kernel) and name == names.parse(kernel).own
            return is_kernel or frame.path.endswith(".stub.c") or (not frame.path and name.startswith(_STUBS))

        return list(dropwhile(is_stub, self._stacks[number]))

    def _local_path(self, recorded: str) -> str | None:
        """The program may have been built elsewhere, so this is the file whose path ends most like the recorded one."""
        tail = recorded.split("/")[::-1]
        known = self._recorded_digests.get(recorded)
        ranks = {
            path: (sum(takewhile(bool, map(str.__eq__, tail, path.split("/")[::-1]))), digest == known)
            for path, digest in self._digests.items()
            if path.rpartition("/")[2] == tail[0]
        }
        best = _best(list(ranks), ranks.__getitem__)
        if len(best) != 1:
            return recorded
        if known in (None, self._digests[best[0]]):
            return best[0]
        # With other text, it is that file only if no folder tells them apart.
        if ranks[best[0]][0] < min(len(tail), best[0].count("/") + 1):
            return recorded
        self.changed.add(best[0])
        return None

    def _stack(self, call: Call) -> list[Frame]:
        """With our own paths, and without the runtime's frames."""

        def is_runtime(frame: Frame) -> bool:
            name = names.parse(frame.function).own
            is_inline = frame.path.endswith(("/cuda_runtime.h", "/device_functions.h"))
            return is_inline or (name.startswith(_RUNTIME) and name not in self._functions)

        frames = dropwhile(is_runtime, (self._recording.frames[each] for each in call.stack))
        paths = ((it, it.path and self._local(it.path)) for it in frames)
        return [Frame(it.module, it.function, path or "", it.line if path else 0) for it, path in paths]

    def _of_kernel(self, kernel: str) -> list[Route]:
        name = names.parse(kernel)
        return [
            each
            for each in (*self._routes.get((Kind.LAUNCH, name.own), ()), *self._routes.get((Kind.LAUNCH, ""), ()))
            if all(mine in (None, its) for mine, its in zip(each.arguments, name.arguments, strict=False))
        ]

    def _new_match(self, number: int, shape: Shape | None) -> Match:
        call, stack = self._recording.calls[number], self._stacks[number]
        is_launch = call.kind is Kind.LAUNCH
        routes = self._of_kernel(call.kernel) if is_launch else self._routes.get((call.kind, ""), [])
        scores = {each: score for each in routes if (score := _score(each, stack)) is not None}
        if is_launch:
            scores = {each: score for each, score in scores.items() if each.name or score.lines}
        else:
            scores = {each: score for each, score in scores.items() if self._may_be_direct(each, call, stack)}
        if not scores:
            named = [each for each in routes if is_launch and each.name and each.fits(shape)]
            return Match(tuple(_outermost(named)), doubt=self._from_elsewhere(number))

        left = _best(list(scores), lambda each: scores[each].lines)
        has_lines = scores[left[0]].lines > 0
        fitting = [each for each in left if each.fits(shape)]
        doubt = "" if fitting or has_lines else "its shape is not the one in the source"
        left = _best(fitting or left, lambda each: scores[each].functions)
        evidence = Evidence.LINE if has_lines else Evidence.FUNCTION if scores[left[0]].functions else Evidence.NAME
        left = _best(_outermost(left), lambda each: each.name == call.api)
        before = {"" if it is None else names.parse(self._recording.calls[it].kernel).own for it in call.after}
        left = _best(left, lambda each: each.follows is None or before <= each.follows)
        if evidence is Evidence.NAME and not is_launch:
            doubt = "with no symbols, calls may come from code that was not checked"
        elif not (is_launch or has_lines or call.kind is Kind.ALLOCATE) and left[0].name not in ("", call.api):
            doubt = f"the recorded call is `{call.api}`"  # Allocators alone have wrappers that call one another.
        caller = next(iter(self._callers(number)), None)
        if (
            not has_lines
            and caller
            and caller.path
            and not all(it.ends_function for each in left for it in each.links[:1])
        ):
            doubt = self._from_elsewhere(number)
        return Match(tuple(left), evidence, doubt)

    def _from_elsewhere(self, number: int) -> str:
        frame = self.caller(number)
        place = f"{frame.path}:{frame.line}" if frame and frame.path else "a place"
        return f"some records come from {place}, where the analysis saw no such call"

    def _may_be_direct(self, route: Route, call: Call, stack: Sequence[Frame]) -> bool:
        """Whether the route's own code made the call, and not some library on the way."""
        if not stack:
            return False
        caller = stack[0]
        if any(_weight(route.links[0], each) for each in stack):
            return True
        if caller.path:
            return any(_weight(link, caller) for link in route.links)
        scopes = names.parse(caller.function).scopes
        if any(link.function in scopes for link in route.links if link.function):
            return True
        has_symbols = any(not self._functions.isdisjoint(names.parse(each.function).scopes) for each in stack)
        return caller.module in self._own_modules and not has_symbols and route.name in ("", call.api)


def _weight(link: Link, frame: Frame) -> int:
    if link.path != frame.path:
        return 0
    return 2 if link.line <= frame.line <= link.last_line else frame.line in link.openers


def _score(route: Route, stack: Sequence[Frame]) -> _Score | None:
    """None if the stack contradicts the route."""
    weights = [max([0, *(_weight(link, frame) for frame in stack)]) for link in route.links]
    is_explained = [any(_weight(link, frame) for link in route.links) for frame in stack]
    strays = [frame for frame, explained in zip(stack, is_explained, strict=True) if not explained]
    for link, weight in zip(route.links, weights, strict=True):
        if not weight and any(it.path == link.path and it.line in link.function_lines for it in strays):
            return None
    if any(weights) and not weights[-1]:  # It names callers that are not in the stack.
        beyond = stack[len(stack) - is_explained[::-1].index(True) :]
        if beyond and beyond[0].path:
            return None
    functions = {scope for frame in stack if not frame.path for scope in names.parse(frame.function).scopes}
    return _Score(sum(weights), len(functions.intersection(link.function for link in route.links) - {""}))


def _outermost(routes: Sequence[Route]) -> list[Route]:
    """Each function is a root of the analysis, but one with callers in sight is taken to be called by them."""
    inner = {(each.name, each.links[:depth]) for each in routes for depth in range(len(each.links))}
    return [each for each in routes if (each.name, each.links) not in inner]


def _best(items: Sequence[_T], rank: Callable[[_T], Any]) -> list[_T]:
    """All that share the top rank. So a test that all of them fail leaves them all."""
    ranks = list(map(rank, items))
    top = max(ranks, default=None)
    return [item for item, its in zip(items, ranks, strict=True) if its == top]


def weakest(kinds: Iterable[Evidence]) -> Evidence:
    return max(kinds, key=list(Evidence).index)
