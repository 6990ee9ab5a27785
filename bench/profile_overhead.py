"""Measure what `launchlint profile` costs the program that it records. It needs a GPU and nvcc.

python bench/profile_overhead.py [--rounds N] [--launches N]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

SOURCE = Path(__file__).with_name("profile_workload.cu")
CASES = [(microseconds, mode) for microseconds in (0, 50, 200) for mode in ("queued", "waited")]
MOST_OVERHEAD, SHORTEST_JUDGED = 0.10, 50
MOST_GROWTH = 1.25
"""Of memory, for ten times the launches."""


def profiled(folder: Path, *arguments: object) -> list[str]:
    options = ["--save", folder / "recording.json", "--format", "json", "-o", folder / "report.json", "--isolated"]
    words = [sys.executable, "-m", "launchlint", "profile", SOURCE, *options, "--", folder / "workload", *arguments]
    return list(map(str, words))


def each_launch(command: list[str]) -> float:
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[0])


def overheads(folder: Path, rounds: int) -> bool:
    print("| Kernel, us | Launches | Alone, us | Recorded, us | Overhead | Range |\n|---|---|---|---|---|---|")
    met = True
    for microseconds, mode in CASES:
        arguments = [str(1_000_000 // (microseconds + 10)), str(microseconds), mode]
        commands = [str(folder / "workload"), *arguments], profiled(folder, *arguments)
        alone, recorded = zip(*(map(each_launch, commands) for _ in range(rounds)), strict=True)
        ratios = [b / a - 1 for a, b in zip(alone, recorded, strict=True)]
        figures = f"{median(alone):.1f} | {median(recorded):.1f} | {median(ratios):.1%}"
        print(f"| {microseconds} | {mode} | {figures} | {min(ratios):.1%} to {max(ratios):.1%} |", flush=True)
        met &= microseconds < SHORTEST_JUDGED or median(ratios) < MOST_OVERHEAD
    return met


def memory(folder: Path, launches: int) -> tuple[int, int]:
    """The peak MiB of launchlint and of the program."""
    spool = Path(tempfile.mkdtemp(dir=folder))
    environment, resident, disk, start = {**os.environ, "TMPDIR": str(spool)}, 0, 0, time.monotonic()
    command = profiled(folder, launches, 0)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with suppress(OSError):  # Both come and go as they are read.
                resident = max(resident, int(Path(f"/proc/{child.pid}/statm").read_text().split()[1]))
                disk = max(disk, sum(each.stat().st_size for each in spool.glob("*/*/*")))
            time.sleep(0.05)
        own, program = resident * os.sysconf("SC_PAGE_SIZE") >> 20, int(child.communicate()[0].split()[1])
    run, size = json.loads((folder / "report.json").read_text())["run"], (folder / "recording.json").stat().st_size
    after = time.monotonic() - start - run["wall_us"] / 1e6
    print(f"| {launches:,} | {run['launches']:,} | {own} | {program} | {disk >> 20} | {size >> 10} | {after:.1f} |")
    return own, program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--launches", type=int, default=10_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(["nvcc", "-O2", "-g", "-arch=native", SOURCE, "-o", folder / "workload"], check=True)
        met = overheads(folder, given.rounds)
        print("\n| Launches | Kernels seen | launchlint, MiB | Program, MiB | Spool, MiB | Recording, KiB | Then, s |")
        print("|---" * 7 + "|")
        few, many = memory(folder, given.launches // 10), memory(folder, given.launches)
    met &= all(b <= MOST_GROWTH * a for a, b in zip(few, many, strict=True))
    print("\nThe targets are", "met." if met else "MISSED.")
    return not met


if __name__ == "__main__":
    sys.exit(main())
