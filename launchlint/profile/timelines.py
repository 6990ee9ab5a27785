"""Choose the moments of a run that show a piece of code at work."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from launchlint.profile import names
from launchlint.profile.recording import Mark, Recording
from launchlint.profile.results import Bar

_MOST_SHOWN = 5
_LEAST_MARGIN_NS = 15_000
_FARTHEST = 6
"""A mark is left out if it would make the picture this many times as wide."""


def bars(recording: Recording, calls: Collection[int], work: Collection[int]) -> tuple[Bar, ...]:
    entries = [(it.count, it.excerpt) for it in map(recording.work.__getitem__, work)]
    entries = entries or [(it.count, it.excerpt) for it in map(recording.calls.__getitem__, calls)]
    _, number = max(((count, number) for count, number in entries if number is not None), default=(0, None))
    if number is None:
        return ()
    excerpt = recording.excerpts[number]
    own = [it for it in excerpt.work if it.entry in work] or [it for it in excerpt.calls if it.entry in calls]
    if not own:
        return ()
    start, end = _window(own)

    def bar(mark: Mark, lane: str, label: str, category: str, is_own: bool) -> Bar:
        return Bar(f"{lane} {mark.lane}", label, category, mark.start_ns / 1000, mark.end_ns / 1000, is_own)

    def seen(marks: Collection[Mark]) -> list[Mark]:
        return [
            each._replace(start_ns=max(each.start_ns, start), end_ns=min(each.end_ns, end))
            for each in marks
            if each.start_ns < end and each.end_ns > start
        ]

    return (
        *(
            bar(each, "thread", call.api, call.kind, each.entry in calls)
            for each in seen(excerpt.calls)
            for call in [recording.calls[each.entry]]
        ),
        *(
            bar(each, "stream", names.parse(it.name).own if it.is_kernel else it.name, "work", each.entry in work)
            for each in seen(excerpt.work)
            for it in [recording.work[each.entry]]
        ),
    )


def _window(own: Sequence[Mark]) -> tuple[int, int]:
    """A few executions around the middle one, and a margin for the calls that queued them."""
    middle = own[len(own) // 2]
    start, end = middle.start_ns, middle.end_ns
    for count, mark in enumerate(sorted(own, key=lambda each: abs(each.start_ns - middle.start_ns))[:_MOST_SHOWN]):
        wider = min(start, mark.start_ns), max(end, mark.end_ns)
        if count < 2 or wider[1] - wider[0] <= _FARTHEST * (end - start):
            start, end = wider
    margin = max((end - start) // 10, _LEAST_MARGIN_NS)
    return start - margin, end + margin
