"""Measure the speed targets, each as a ratio of two things that are timed side by side.

    python bench/speed.py [--only PART]... [--sample N] [--cold N] [--whole FOLDER]... cuda-samples llm.c GPUMD

The corpus is that of corpus.py, with the first two folders. clang-tidy needs the CUDA toolkit's headers, and CPATH adds
others. Every time is processor time, the workers' included. docs/speed.md has the method. The exit status is 1 if a
target is missed.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import corpus
import growth

import launchlint
from launchlint.languages.cxx.text.headers import Headers
from launchlint.languages.cxx.text.lexer import Source
from launchlint.languages.suffixes import ALL_SUFFIXES
from launchlint.workspace.digests import SETTLED_NS

PARTS = ("start", "growth", "corpus", "llm.c", "ggml", "GPUMD")
GGML = Path("vendor/llama.cpp/ggml/src/ggml-cuda")
REPEATS = 3
SMALL = 8_000
"""Bytes."""
_LAST_BRACE = re.compile(rb"^}[ \t\r]*$(?!.*^}[ \t\r]*$)", re.MULTILINE | re.DOTALL)
_OF_PYTORCH = ("torch/", "ATen/", "c10/")

Pair = tuple[float, float]
"""The seconds of a run, and of a bare interpreter just before it."""


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident size of the largest process."""
    status: int


class Figure(NamedTuple):
    what: str
    measured: str
    value: float
    least: float = 0
    most: float = math.inf
    fault: str = ""
    """What makes it a miss, whatever the value."""

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most and not self.fault

    def __str__(self) -> str:
        target = f"at least {self.least}" if self.least else f"at most {self.most}" if self.most < math.inf else ""
        verdict = target and ("met" if self.is_met else "MISSED")
        return f"{self.what:52} {self.value:6.1f}  {target:12} {verdict:7} {self.measured} {self.fault}".rstrip()


def waited_for(process: int) -> Usage:
    _, status, usage = os.wait4(process, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(usage.ru_utime + usage.ru_stime, peak / 1e6, os.waitstatus_to_exitcode(status))


def run(command: Sequence[str | Path], folder: Path, output: Path = Path(os.devnull)) -> Usage:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    with output.open("wb") as out:
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=subprocess.DEVNULL)
        usage = waited_for(child.pid)
    child.returncode = usage.status
    return usage


class Installation:
    """This checkout as a wheel installs it. An editable install slows `python -c pass`, which would flatter us."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.python = scratch / "venv/bin/python"
        self.report = scratch / "report"
        self.peaks: list[tuple[float, str]] = []
        venv.create(scratch / "venv", symlinks=True)
        [site] = scratch.glob("venv/lib/*/site-packages")
        checkout = Path(launchlint.__file__).parents[1]
        for source, target in (("launchlint", "launchlint"), ("rules", "launchlint/rules")):
            shutil.copytree(checkout / source, site / target, ignore=shutil.ignore_patterns("__pycache__"))
        run([self.python, "-m", "compileall", site], scratch)
        dependencies = [sysconfig.get_path("purelib"), *(each for each in sys.path if each.endswith("-packages"))]
        (site / "dependencies.pth").write_text("\n".join(dependencies))

    def check(self, folder: Path, *arguments: str | Path) -> float:
        """The limit on a file's time is of the clock, which other work on the machine would use up."""
        options = "--isolated", "--check-vendored", "-j1", "--file-timeout=3600"
        command = [self.python, "-m", "launchlint", "check", *options, *arguments]
        usage = run(command, folder, self.report)
        if usage.status not in (0, 1):
            raise SystemExit(f"in {folder}, this failed: {' '.join(map(str, command[2:]))}")
        self.peaks.append((usage.megabytes, f"{folder.name}, {Path(arguments[-1]).name}"))
        return usage.seconds

    def beside_python(self, folder: Path, *arguments: str | Path) -> Pair:
        bare = statistics.median(run([self.python, "-c", "pass"], folder).seconds for _ in range(REPEATS))
        return self.check(folder, *arguments), bare

    def empty_cache(self) -> tuple[str, str]:
        return "--cache-dir", tempfile.mkdtemp(dir=self.scratch)

    def written(self, files: growth.Files) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, text in {**files, ".git": ""}.items():
            (folder / name).write_text(text)
        return folder

    def copy_of(self, project: Path) -> Path:
        """Of its sources, to be edited."""
        copy = self.written({}) / project.name
        for file in (each for each in project.rglob("*") if each.suffix in ALL_SUFFIXES and each.is_file()):
            (copy / file.relative_to(project)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy / file.relative_to(project))
        (copy / ".git").touch()
        time.sleep(SETTLED_NS / 1e9)  # A file that is younger is read on every run.
        return copy


class Tidy:
    def __init__(self, program: str, cuda: Path, scratch: Path) -> None:
        self.program, self.cuda, self.scratch = program, cuda, scratch
        self.usage = cache(self._usage)  # ggml is part of the corpus.

    def _usage(self, project: Path, file: Path) -> Usage | None:
        """None for a file that needs PyTorch. It is given the folders in which launchlint finds the file's headers."""
        closure = Headers().closure(Source(str(file), file.read_bytes()), str(project), (), ())
        included = (each.name for it in closure.sources.values() for each in it.includes)
        if any(name.startswith(_OF_PYTORCH) for name in included):
            return None
        (self.scratch / "curand_mtgp32_kernel.h").touch()  # Clang's CUDA wrapper includes it, and cuRAND is optional.
        flags = ["-x", "cuda", "--cuda-host-only", f"--cuda-path={self.cuda}", "-nocudalib", "-fgpu-rdc", "-std=c++17"]
        flags += ["-isystem", f"{self.cuda}/include/cccl", f"-I{self.scratch}"]
        # ggml has a cuda.h of its own, which must not hide the toolkit's.
        flags += [("-idirafter" if Path(each, "cuda.h").exists() else "-I") + each for each in closure.folders]
        return run([self.program, "--quiet", "--checks=-*,bugprone-use-after-move", file, "--", *flags], project)

    def first(self, count: int | None, files: Sequence[tuple[Path, Path]]) -> dict[tuple[Path, Path], float]:
        """The seconds for each of the first files that it parses with no error."""
        timed = ((each, usage.seconds) for each in files if (usage := self.usage(*each)) and not usage.status)
        if parsed := dict(islice(timed, count)):
            return parsed
        raise SystemExit(f"clang-tidy parsed no file of {files[0][0]}: see --cuda and CPATH in --help")


def shuffled_files(projects: Sequence[Path], seed: int, under: Path = Path()) -> list[tuple[Path, Path]]:
    """The `.cu` files, each with its project."""
    files = [(project, file) for project in projects for file in sorted((project / under).rglob("*.cu"))]
    random.Random(seed).shuffle(files)
    return files


def percentile(what: str, pairs: list[Pair], share: float, most: float = math.inf) -> Figure:
    seconds, bare = sorted(pairs, key=lambda pair: pair[0] / pair[1])[math.ceil(share * len(pairs)) - 1]
    measured = f"{seconds * 1e3:,.0f} ms / {bare * 1e3:.0f} ms, of {len(pairs)} runs"
    return Figure(f"{what} / python", measured, seconds / bare, most=most)


def start(ours: Installation, files: list[tuple[Path, Path]], sample: int) -> Iterator[Figure]:
    alone, kept = ours.written({"small.cu": growth.function("straight", 3)}), ours.empty_cache()
    pairs = [ours.beside_python(alone, "--no-cache", "small.cu") for _ in range(3 * REPEATS)]
    yield percentile("A small file alone, no cache", pairs, 0.5, most=15)
    small = islice((each for each in files if each[1].stat().st_size <= SMALL), sample)
    pairs = [ours.beside_python(project, "--no-cache", file) for project, file in small]
    yield percentile("A small file in its project, no cache", pairs, 0.5, most=15)
    ours.check(alone, *kept, "small.cu")
    pairs = [ours.beside_python(alone, *kept, "small.cu") for _ in range(3 * REPEATS)]
    yield percentile("A small file alone, unchanged", pairs, 0.5, most=8)


def cold(what: str, ours: Installation, theirs: dict[tuple[Path, Path], float], least: float) -> Figure:
    projects = {project: [file for its, file in theirs if its == project] for project, _ in theirs}
    seconds = 0.0
    for project, files in projects.items():
        seconds += (own := ours.check(project, *ours.empty_cache(), *files))
        of_theirs = sum(theirs[project, file] for file in files)
        print(f"  {project.name}: {len(files)} files, {of_theirs:.1f} s / {own:.1f} s, {ours.peaks[-1][0]:.0f} MB")
    measured = f"{sum(theirs.values()):.1f} s / {seconds:.1f} s, on {len(theirs)} files of {len(projects)} projects"
    return Figure(f"clang-tidy / cold, {what}", measured, sum(theirs.values()) / seconds, least=least)


def whole(ours: Installation, project: Path, *arguments: str | Path) -> Figure:
    seconds = ours.check(project, "--format=json", *arguments)
    coverage = json.loads(ours.report.read_text())["coverage"]
    analysed = f"{coverage['launches_analyzed']:,} of {coverage['launches_seen']:,} launches"
    measured = f"{coverage['files']:,} files, {analysed}, {len(coverage['gaps']):,} gaps, {ours.peaks[-1][0]:.0f} MB"
    return Figure(f"Seconds, cold, all of {(project / arguments[-1]).name}", measured, seconds)


def edited(text: bytes) -> bytes:
    """With one more declaration before its last closing brace. A file with none, and so no function, stays as it is."""
    return _LAST_BRACE.sub(b"  int edited = 0;\n}", text)


def hook(
    name: str, ours: Installation, files: list[tuple[Path, Path]], sample: int, kept: Sequence[str], most: Pair
) -> Iterator[Figure]:
    """The cache holds a run on the file as it was."""
    unchanged, after = [], []
    for project, file in islice((it for it in files if _LAST_BRACE.search(it[1].read_bytes())), sample):
        ours.check(project, *kept, file)
        report = ours.report.read_bytes()
        unchanged.append(ours.beside_python(project, *kept, file))
        if report != ours.report.read_bytes():
            raise SystemExit(f"the cache changed the report of {file}")
        file.write_bytes(edited(file.read_bytes()))
        after.append(ours.beside_python(project, *kept, file))
    yield percentile(f"One unchanged file in {name}", unchanged, 0.5, most=8)
    yield percentile(f"One edited file in {name}, median", after, 0.5, most=most[0])
    yield percentile(f"One edited file in {name}, 95th percentile", after, 0.95, most=most[1])


def finds_the_bug(folder: Path) -> bool:
    report = launchlint.check(sorted(folder.glob("*.cu")), isolated=True, jobs=1)
    return not report.coverage.gaps and any(each.rule == growth.BUG for each in report.findings)


def forked(folder: Path) -> Usage:
    """From this process, since start-up would hide the growth."""
    if process := os.fork():
        return waited_for(process)
    try:
        os._exit(not finds_the_bug(folder))
    finally:
        os._exit(2)


def tenfold(ours: Installation) -> Iterator[Figure]:
    launchlint.check(ours.written(growth.files(1)), isolated=True)  # Loads libclang and the models.
    for way, (generate, size) in growth.WAYS.items():
        folders = [ours.written(generate(each)) for each in (size, 10 * size)]
        small, large = map(min, zip(*([*map(forked, folders)] for _ in range(REPEATS)), strict=True))
        fault = "(it lost the bug, or has a gap)" if small.status or large.status else ""
        measured = f"{large.seconds:.2f} s / {small.seconds:.2f} s; {large.megabytes:.0f} MB / {small.megabytes:.0f} MB"
        worse = max(large.seconds / small.seconds, large.megabytes / small.megabytes)
        yield Figure(f"Ten times {way}, from {size}", measured, worse, most=12, fault=fault)


def figures(options: argparse.Namespace, ours: Installation) -> Iterator[Figure]:
    parts, tidy = options.only or PARTS, Tidy(options.clang_tidy, options.cuda, ours.scratch)
    samples, llm_c, gpumd = (each.resolve() for each in options.folders)
    archives = {name: corpus.fetch(name, options.home).resolve() for name in corpus.ARCHIVES}
    files = shuffled_files([*archives.values(), samples, llm_c], options.seed)
    if "start" in parts:
        yield from start(ours, files, options.sample)
    if "growth" in parts:
        yield from tenfold(ours)
    if "GPUMD" in parts:
        copied = shuffled_files([ours.copy_of(gpumd)], options.seed)
        yield from hook("GPUMD", ours, copied, options.sample, ours.empty_cache(), (20, 40))
    llama = archives["llama-cpp-python"]
    if "ggml" in parts:
        copied = shuffled_files([ours.copy_of(llama)], options.seed, GGML)
        yield from hook("ggml", ours, copied, options.sample, ours.empty_cache(), (30, 70))
    trainer = llm_c, llm_c / "train_gpt2.cu"
    if "llm.c" in parts and (usage := tidy.usage(*trainer)):  # Three calls do not fit CUDA 13, and clang reads on.
        yield cold("train_gpt2.cu", ours, {trainer: usage.seconds}, least=5)
    if "corpus" in parts:
        yield cold("the corpus", ours, tidy.first(options.cold, files), least=10)
    if "ggml" in parts:
        in_ggml = shuffled_files([llama], options.seed, GGML)
        yield cold("ggml's CUDA folder", ours, tidy.first(options.cold, in_ggml), least=5)
    for folder in options.whole:
        yield whole(ours, folder.resolve(), *ours.empty_cache(), ".")
    if ours.peaks:
        megabytes, where = max(ours.peaks)
        yield Figure("Largest process, MB", f"in {len(ours.peaks)} runs: {where}", megabytes, most=500)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    corpus.add_locations(parser)
    add = parser.add_argument
    add("--only", action="append", choices=[*PARTS, "none"], help="measure only this")
    add("--sample", type=int, default=40, metavar="N", help="files for each median (default: %(default)s)")
    add("--cold", type=int, metavar="N", help="files for each comparison with clang-tidy (default: all)")
    add("--seed", type=int, default=0, help="of the samples (default: %(default)s)")
    add("--whole", action="append", default=[], type=Path, metavar="FOLDER", help="check all of this project too")
    add("--clang-tidy", default="clang-tidy", metavar="PROGRAM")
    add("--cuda", type=Path, default=Path("/usr/local/cuda"), metavar="DIR", help="(default: %(default)s)")
    options = parser.parse_args()
    if options.sample < 1 or (options.cold is not None and options.cold < 1) or len(options.folders) != 3:
        parser.error("name the folders of cuda-samples, llm.c and GPUMD, and samples of at least 1")
    if {"corpus", "llm.c", "ggml"} & set(options.only or PARTS) and not shutil.which(options.clang_tidy):
        parser.error(f"{options.clang_tidy} was not found; name it with --clang-tidy")

    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for each in figures(options, Installation(Path(scratch))):
            print(each, flush=True)
            missed |= not each.is_met
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
