"""Timelines and bars, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from launchlint.report.html.markup import tag
from launchlint.report.profile import duration

if TYPE_CHECKING:
    from launchlint.profile.results import Bar

_WIDTH, _ROW, _BAR, _AXIS = 960, 28, 20, 22
_LEFT, _RIGHT = 110, 30
_CHARACTER = 6.8
_MOST_LANES = 8
_COLOURS = {"work": "work", "launch": "queue", "replay": "queue", "fill": "queue", "record": "queue"}
_LEGEND = (
    ("queue", "the host queues work"),
    ("held", "the host waits, copies or allocates"),
    ("work", "work on the GPU"),
)


def _svg(height: float, description: str, *parts: Element) -> Element:
    return tag("div.scroll", tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {height}", role="img", aria_label=description))


def _box(style: str, left: float, right: float, top: float, height: float, tip: str) -> Element:
    width = max(right - left, 1)
    return tag(f"rect.{style}", tag("title", tip), x=f"{left:.1f}", y=top, width=f"{width:.1f}", height=height)


def timeline(bars: Sequence[Bar]) -> Element:
    start, end = min(each.start_us for each in bars), max(each.end_us for each in bars)
    scale = (_WIDTH - _LEFT - _RIGHT) / max(end - start, 0.001)
    chosen = list(dict.fromkeys(each.lane for each in sorted(bars, key=lambda each: not each.is_own) if each.lane))[
        :_MOST_LANES
    ]
    lanes = [each for each in dict.fromkeys(it.lane for it in bars) if each in chosen]
    height = len(lanes) * _ROW

    def x(time: float) -> float:
        return _LEFT + (time - start) * scale

    gaps = (each for each in bars if each.category == "idle")
    parts = [_box("idle", x(each.start_us), x(each.end_us), 0, height, each.label) for each in gaps]
    for tick in _ticks(end - start):
        at = f"{x(start + tick):.1f}"
        parts.append(tag("line", x1=at, x2=at, y1=height, y2=height + 4))
        parts.append(tag("text.tick", duration(tick), x=at, y=height + _AXIS - 5))
    parts.append(tag("line", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=height, y2=height))
    parts += (tag("text", lane, x=0, y=row * _ROW + 18) for row, lane in enumerate(lanes))
    for bar in (each for each in bars if each.lane in lanes):
        left, right, top = x(bar.start_us), x(bar.end_us), lanes.index(bar.lane) * _ROW + (_ROW - _BAR) // 2
        style = _COLOURS.get(bar.category, "held") + ".other" * (not bar.is_own)
        parts.append(_box(style, left, right, top, _BAR, f"{bar.label}: {duration(bar.end_us - bar.start_us)}"))
        name = bar.label if bar.category == "work" else bar.label.removeprefix("cuda")
        if (room := int((right - left - 6) / _CHARACTER)) >= min(len(name), 6):
            label = name if len(name) <= room else name[: room - 1] + "…"
            parts.append(tag("text.label" + ".other" * (not bar.is_own), label, x=f"{left + 3:.1f}", y=top + 14))
    keys = (tag("span", tag(f"i.{style}"), meaning) for style, meaning in (*_LEGEND, ("idle", "the GPU is idle")))
    caption = tag("figcaption", f"From {duration(start)} into the run. Other code's bars are pale. ", *keys)
    return tag("figure.picture", _svg(height + _AXIS, "A timeline of the host and the GPU", *parts), caption)


def _ticks(length: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(max(length, 0.01) / 4))
    step = next(power * each for each in (1, 2, 5, 10) if length / (power * each) <= 8)
    return [step * each for each in range(int(length / step) + 1)]


def comparison(rows: Sequence[tuple[str, float, str]]) -> Element:
    """Each row is a version's name, its time, and a remark. They start together, on one axis of time."""
    left, room = 270, 460
    longest = max(time for _, time, _ in rows) or 1
    parts: list[Element] = []
    for row, (name, time, remark) in enumerate(rows):
        right, top = left + room * time / longest, row * _ROW
        parts += (
            tag("text", name, x=0, y=top + 18),
            _box("work" if row else "held", left, right, top + (_ROW - _BAR) // 2, _BAR, name),
            tag("text", ", ".join(filter(None, (duration(time), remark))), x=f"{right + 8:.1f}", y=top + 18),
        )
    return tag("figure.picture", _svg(len(rows) * _ROW, "The time of each version", *parts))
