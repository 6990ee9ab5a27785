"""Check real CUDA projects, and print coverage, time and findings for each.

    python bench/corpus.py [--only NAME]... [--list] [--cache DIR] [FOLDER...]

The pinned source archives are downloaded into bench/corpus/, and nothing in them is run.
Each FOLDER is one more project.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

import launchlint
from launchlint import Report, Severity
from launchlint.report import concise

HOME = Path(__file__).parent / "corpus"
ARCHIVES = {
    "deepspeed": ("0.19.8", "9e491abd0827ea5c389dd702e15e11e13d83d904bac4a20d6c2a4cb37207a9af"),
    "gsplat": ("1.5.3", "343f080c470e891ba3c697c03bdf0952cb982d1d535fdc24adb23c2cb4fba906"),
    "lightgbm": ("4.7.0", "f8e20f682c9aabd000bcf4a7ed8aa6f473c1adfecccae34ec24e823d156f4af0"),
    "llama-cpp-python": ("0.3.36", "832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e"),
    "mamba-ssm": ("2.3.2.post1", "104cc47e9101e5401a675fa2b784f2952b9b037f3b1dd83b5ac544394e95d028"),
    "mmcv": ("2.2.0", "ac479247e808d8802f89eadf04d4118de86bdfe81361ec5aed0cc1bf731c67c9"),
    "torch-scatter": ("2.1.2", "69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47"),
    "xgboost": ("3.0.5", "1a57a0d64a06b596992b664fe17dd1f9782138c6e35ad8fb6355e19a359fa50f"),
}


class Row(NamedTuple):
    name: str
    report: Report
    seconds: float
    """Of processor time, the workers' included."""


def fetch(name: str, home: Path) -> Path:
    version, digest = ARCHIVES[name]
    folder = home / f"{name}-{version}"
    if not folder.is_dir():
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            command = [sys.executable, "-m", "unearth", "--no-binary", "-d", scratch, f"{name}=={version}"]
            if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
                raise SystemExit(f"could not download {name} {version}; the `dev` extra installs unearth")
            [archive] = Path(scratch).iterdir()
            if hashlib.sha256(archive.read_bytes()).hexdigest() != digest:
                raise SystemExit(f"{archive.name} does not have the pinned SHA-256")
            with tarfile.open(archive) as contents:
                contents.extractall(Path(scratch, "unpacked"), filter="data")
            next(Path(scratch, "unpacked").iterdir()).rename(folder)
    # This makes it a project of its own, whose headers are not looked for in the others.
    if not (folder / ".git").exists():
        (folder / ".git").touch()
    return folder


def add_locations(parser: argparse.ArgumentParser) -> None:
    def folder(text: str) -> Path:
        if not os.path.isdir(text):
            raise argparse.ArgumentTypeError(f"{text} is not a folder")
        return Path(text)

    parser.add_argument("folders", nargs="*", type=folder, metavar="FOLDER")
    parser.add_argument("--home", type=Path, default=HOME, help="where to keep the archives")


def add_projects(parser: argparse.ArgumentParser) -> None:
    add_locations(parser)
    parser.add_argument("--only", action="append", choices=[*ARCHIVES, "none"], help="of the archives, check only this")
    parser.add_argument("--cache", type=os.path.abspath, help="keep results here, for a second script to use")


def projects(options: argparse.Namespace) -> list[Path]:
    return [*(fetch(name, options.home) for name in options.only or ARCHIVES if name != "none"), *options.folders]


def measure(folder: Path, cache: str | None) -> Row:
    with chdir(folder):
        start = sum(os.times()[:4])
        report = launchlint.check(check_vendored=True, isolated=True, jobs=os.cpu_count(), cache_dir=cache)
    return Row(folder.resolve().name, report, sum(os.times()[:4]) - start)


def cells(rows: list[Row]) -> list[str]:
    def total(field: str) -> int:
        return sum(getattr(row.report.coverage, field) for row in rows)

    seen = total("launches_seen")
    found = Counter(finding.severity for row in rows for finding in row.report.findings)
    return [
        str(total("files")),
        str(seen),
        *(f"{total(field) / seen:.1%}" if seen else "-" for field in ("launches_analyzed", "kernels_reached")),
        str(total("indirect_launches")),
        *(str(found[severity]) for severity in Severity),
        str(sum(len(row.report.failures) for row in rows)),
        f"{sum(row.seconds for row in rows):.0f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_projects(parser)
    parser.add_argument("--list", action="store_true", help="print each finding and gap too")
    options = parser.parse_args()

    rows = []
    for folder in projects(options):
        rows.append(measure(folder, options.cache))
        if options.list:
            print(f"== {rows[-1].name}")
            concise.write(rows[-1].report, sys.stdout)
            sys.stdout.flush()
    headings = (
        "Files",
        "Launches",
        "Analysed",
        "With body",
        "Indirect",
        "Errors",
        "Warnings",
        "Notes",
        "Failed",
        "CPU s",
    )
    table = Table("Project", box=None)
    for heading in headings:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(row.name, *cells([row]))
    table.add_row("All", *cells(rows), style="bold")
    Console(width=140, markup=False).print(table)
    return int(any(row.report.failures for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
