"""The list of launches, as a table or as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TextIO

from launchlint.listing import Listing, Size
from launchlint.report.summary import counted, printable
from launchlint.report.text import console_for

VERSION = 1
_UNLIMITED = 10_000


def write_json(listing: Listing, stream: TextIO) -> None:
    stream.write(json.dumps({"version": VERSION, **asdict(listing)}, indent=2) + "\n")


def _shape(sizes: Sequence[Size]) -> str:
    used = max((i for i, size in enumerate(sizes) if size != 1), default=0) + 1
    return ", ".join(map(str, sizes[:used]))


def write_text(listing: Listing, stream: TextIO) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    console = console_for(stream)
    if not console.is_terminal:
        console.width = _UNLIMITED
    headings = ("Place", "Kernel", "Grid", "Block", "Shared", "Stream", "Loops", "Side")
    table = Table(*(Column(each, overflow="fold") for each in headings), box=None, pad_edge=False)
    for row in listing.launches:
        cells = (row.kernel, _shape(row.grid), _shape(row.block), row.shared, row.stream, row.loop_depth, row.side)
        table.add_row(*(Text(printable(str(each))) for each in (f"{row.path}:{row.line}", *cells)))
    if listing.launches:
        console.print(table, soft_wrap=False)
    for gap in listing.gaps:
        console.print(printable(f"{gap.path}:{gap.line}: not analysed: {gap.reason}"))
    places = len({(row.path, row.line, row.column) for row in listing.launches})
    console.print(f"{counted(places, 'launch', 'launches')} in {counted(len(listing.launches), 'configuration')}.")
