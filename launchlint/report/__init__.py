"""One module for each output format. Each has `write(report, stream)`, and is imported only when it is chosen."""

from __future__ import annotations

from importlib import import_module
from typing import TextIO

from launchlint.findings import Report

FORMATS = ("text", "concise", "json")


def write(format: str, report: Report, stream: TextIO) -> None:
    import_module(f"{__name__}.{format}").write(report, stream)
