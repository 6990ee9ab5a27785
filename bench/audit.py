"""Compare the default rules' errors and warnings on real projects with the verdicts that were given on them.

    python bench/audit.py [--seed N] [--only NAME]... [--cache DIR] [FOLDER...]

The sample is every error, and up to 25 warnings of each rule, drawn at random. It prints each rule's precision on that
sample, the findings that are gained and lost against verdicts.toml, and a form for each sampled one with no verdict.
The exit status is 1 if a sampled finding has no verdict, an error is false, or a true finding is lost.
"""

from __future__ import annotations

import argparse
import random
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import corpus
from rich.console import Console
from rich.table import Table

from launchlint import Finding, Severity

VERDICTS = Path(__file__).with_name("verdicts.toml")
WARNINGS_PER_RULE = 25
WANTED, NOT_WORTH_IT, FALSE = "wanted", "not worth it", "false"


class Key(NamedTuple):
    project: str
    place: str
    rule: str

    def __str__(self) -> str:
        return f"{self.project}: {self.place} [{self.rule}]"


def read_verdicts() -> dict[Key, str]:
    rows = tomllib.loads(VERDICTS.read_text("utf-8"))["finding"]
    if odd := [row for row in rows if row["verdict"] not in (WANTED, NOT_WORTH_IT, FALSE) or not row["reason"]]:
        raise SystemExit(f"{VERDICTS.name}: {odd[0]['place']} needs a known verdict and a reason")
    return {Key(row["project"], row["place"], row["rule"]): row["verdict"] for row in rows}


def draw(found: dict[Key, Finding], seed: int) -> list[Key]:
    sample = [key for key, finding in found.items() if finding.severity is Severity.ERROR]
    for rule in sorted({key.rule for key in found}):
        warnings = sorted(key for key, it in found.items() if key.rule == rule and it.severity is Severity.WARNING)
        sample += random.Random(f"{seed} {rule}").sample(warnings, min(len(warnings), WARNINGS_PER_RULE))
    return sorted(sample)


def precision(found: dict[Key, Finding], sample: list[Key], verdicts: dict[Key, str]) -> Table:
    table = Table("Rule", "Level", box=None)
    for heading in ("Found", "Read", "Wanted", "Not worth it", "False", "Precision"):
        table.add_column(heading, justify="right")
    for (rule, level), count in sorted(Counter((key.rule, it.severity) for key, it in found.items()).items()):
        own = (key for key in sample if key in verdicts and (key.rule, found[key].severity) == (rule, level))
        read = Counter(verdicts[key] for key in own)
        counts = (count, read.total(), read[WANTED], read[NOT_WORTH_IT], read[FALSE])
        table.add_row(rule, level, *map(str, counts), f"{read[WANTED] / read.total():.0%}" if read else "-")
    return table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    corpus.add_projects(parser)
    parser.add_argument("--seed", type=int, default=1, help="of the sample (default: 1)")
    options = parser.parse_args()

    verdicts = read_verdicts()
    rows = [corpus.measure(folder, options.cache) for folder in corpus.projects(options)]
    everything = {Key(row.name, f"{it.path}:{it.line}", it.rule): it for row in rows for it in row.report.findings}
    found = {key: finding for key, finding in everything.items() if finding.severity is not Severity.NOTE}
    sample = draw(found, options.seed)
    Console(width=140, markup=False).print(precision(found, sample, verdicts))

    checked = {row.name for row in rows}
    lost = [key for key in verdicts if key.project in checked and key not in found]
    for key in lost:
        print(f"lost, {verdicts[key]}: {key}" + (", now a note" if key in everything else ""))
    for key in (key for key in found if key not in verdicts):
        print(f"gained: {key}")
    unread = [key for key in sample if key not in verdicts]
    for key in unread:
        print(f"\n# {found[key].message}\n[[finding]]")
        print(
            *(f'{name} = "{value}"' for name, value in (*key._asdict().items(), ("verdict", ""), ("reason", ""))),
            sep="\n",
        )
    false_errors = [key for key in sample if found[key].severity is Severity.ERROR and verdicts.get(key) == FALSE]
    return int(bool(unread or false_errors or any(verdicts[key] == WANTED for key in lost)))


if __name__ == "__main__":
    raise SystemExit(main())
