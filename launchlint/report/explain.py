"""The rules' pages, for the terminal."""

from __future__ import annotations

from typing import TextIO

from rich.console import Console
from rich.markdown import Markdown
from rich.table import Table

from launchlint.catalog import Rule, list_rules


def write_list(stream: TextIO) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("Rule", no_wrap=True, style="cyan")
    table.add_column("Level")
    table.add_column("Finds")
    for rule in sorted(list_rules(), key=lambda each: each.group):
        table.add_row(rule.name, rule.levels if rule.default else "off", rule.summary)
    Console(file=stream, markup=False, highlight=False).print(table)


def write_page(rule: Rule, stream: TextIO) -> None:
    if stream.isatty():
        Console(file=stream).print(Markdown(rule.page))
    else:
        stream.write(rule.page + "\n")
