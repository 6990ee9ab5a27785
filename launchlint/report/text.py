"""Each finding with its source lines, labelled in order from cause to effect."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from launchlint.findings import Finding, Report, Severity, Step
from launchlint.report.summary import printable, summary

COLOURS = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "bold cyan"}
_FRAME = "bold blue"
_MOST_GAPS = 20
_WIDEST = 160
_TAB = " " * 4


class Sources:
    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {}

    def line(self, path: str, number: int) -> str:
        if path not in self._lines:
            try:
                self._lines[path] = re.split(r"\r\n?|\n", Path(path).read_bytes().decode("utf-8-sig", "replace"))
            except OSError:
                self._lines[path] = []
        return printable("".join(self._lines[path][number - 1 : number]))


def console_for(stream: TextIO) -> Console:
    return Console(file=stream, soft_wrap=True, highlight=False, markup=False, emoji=False)


def write(report: Report, stream: TextIO) -> None:
    console, sources = console_for(stream), Sources()
    for finding in report.findings:
        console.print(Text("\n").join(render(finding, sources)), end="\n\n")
    gaps = report.coverage.gaps
    for gap in gaps[:_MOST_GAPS]:
        console.print(Text.assemble(("not analysed", "bold"), printable(f": {gap.path}:{gap.line}: {gap.reason}")))
    if len(gaps) > _MOST_GAPS:
        console.print(f"and {len(gaps) - _MOST_GAPS:,} more, which `--format concise` lists")
    console.print(Text(summary(report), "bold"))


def render(finding: Finding, sources: Sources) -> Iterator[Text]:
    colour = COLOURS[finding.severity]
    width = len(str(max(finding.line, 0, *(step.line for step in finding.trace))))
    margin = " " * width
    yield Text.assemble((f"{finding.severity}[{finding.rule}]", colour), (f": {printable(finding.message)}", "bold"))
    yield Text.assemble((f"{margin}--> ", _FRAME), printable(f"{finding.path}:{finding.line}:{finding.column}"))
    yield Text(f"{margin} |", _FRAME)
    path, line = finding.path, 0
    for number, step in enumerate(finding.trace, 1):
        if step.path != path:
            yield Text.assemble((f"{margin}::: ", _FRAME), printable(f"{step.path}:{step.line}:{step.column}"))
        elif line and step.line not in (line, line + 1):
            yield Text("...", _FRAME)
        source, indent, length = _excerpt(sources.line(step.path, step.line), step)
        if (step.path, step.line) != (path, line) or len(source) >= _WIDEST:
            yield Text.assemble((f"{step.line:>{width}} | ", _FRAME), source)
        is_own = (step.path, step.line, step.column) == (finding.path, finding.line, finding.column)
        label = f"{number}. {step.message}" if len(finding.trace) > 1 else step.message
        marks = f"{('^' if is_own else '-') * length} {printable(label)}"
        yield Text.assemble((f"{margin} | ", _FRAME), " " * indent, (marks, colour if is_own else _FRAME))
        path, line = step.path, step.line
    yield Text(f"{margin} |", _FRAME)
    yield Text.assemble((f"{margin} = ", _FRAME), ("help", "bold"), f": {printable(finding.help)}")


def _excerpt(line: str, step: Step) -> tuple[str, int, int]:
    """The part of the line to show, and where the marks under it start and how many there are, in terminal cells."""
    line = line.rstrip()
    start, end = step.column - 1, step.end_column - 1 if step.end_line == step.line else len(line)
    if len(line) > _WIDEST:
        cut = max(0, min(start - _WIDEST // 4, len(line) - _WIDEST))
        line, start, end = line[cut : cut + _WIDEST], start - cut, end - cut
    before, marked = (part.replace("\t", _TAB) for part in (line[:start], line[start:end]))
    return line.replace("\t", _TAB), cell_len(before), max(cell_len(marked), 1)
