"""After any edits, a run with a cache gives what a run with none does."""

import os
import random
from pathlib import Path

import pytest

import launchlint
from launchlint.program.work import Work
from launchlint.workspace import digests
from launchlint.workspace.cache import Cache
from launchlint.workspace.reading import Reader

SEEDS = range(int(os.environ.get("LAUNCHLINT_SEEDS", "1")))
FILES = ["lib/a.cu", "lib/b.cu", "lib/c.cpp", "app/d.cpp", "app/e.cu", "app/f.cpp"]
STATEMENTS = [
    "cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, s);",
    "cudaStreamSynchronize(s);",
    "cudaMallocHost(&host, 4);",
    "cudaStreamCreate(&s);",
    "k<<<1, 32, 0, s>>>(device);",
    "STEP(s);",
    "if (n) return;",
    "n += *host;",
    *["n++;", "int spare{i} = n;", "/* cudaMemcpyAsync f{i}0 */"] * 2,
    *["f{i}0(s);", "f{i}1(s);"] * 3,
]
MACROS = ["cudaStreamSynchronize(s)", "GPU(StreamSynchronize)(s)", "f00(s)", "(void)s"]


class Project:
    """Two functions in each file, which call each other by way of one header."""

    def __init__(self, seed, write):
        self._random, self._write = random.Random(seed), write
        self._bodies = {(path, j): [self._statement() for _ in range(3)] for path in FILES for j in (0, 1)}
        prototypes = "".join(f"void f{i}{j}(cudaStream_t s);\n" for i in range(len(FILES)) for j in (0, 1))
        shared = "extern int *host, *device, n;\n__global__ void k(int* p);\n"
        write(".git/HEAD", "")
        write("lib/all.h", f'#include "step.def"\n#define GPU(name) cuda##name\n{shared}{prototypes}')
        self._redefine()
        for path in FILES:
            self._save(path)

    def _statement(self):
        return self._random.choice(STATEMENTS).replace("{i}", str(self._random.randrange(len(FILES))))

    def _redefine(self):
        self._write("lib/step.def", f"#define STEP(s) {self._random.choice(MACROS)}\n")

    def _save(self, path, functions=(0, 1)):
        bodies = {j: "".join(f"  {{ {each} }}\n" for each in self._bodies[path, j]) for j in functions}
        texts = (f"void f{FILES.index(path)}{j}(cudaStream_t s) {{\n{body}}}\n" for j, body in bodies.items())
        self._write(path, '#include "all.h"\n' + "".join(texts))

    def edit(self):
        path, luck = self._random.choice(FILES), self._random.random()
        body = self._bodies[path, self._random.randrange(2)]
        if luck < 0.05:
            self._redefine()
        elif luck < 0.08:
            Path(path).unlink(missing_ok=True)
        elif luck < 0.12:
            self._save(path, self._random.choice([(0,), (1,), (1, 0)]))
        else:
            at = self._random.randrange(len(body) + 1)
            body[at : at + self._random.randrange(2 if len(body) < 5 else 4)] = [self._statement()]
            self._save(path)

    def some_files(self):
        there = [each for each in FILES if os.path.exists(each)]
        return self._random.sample(there, min(len(there), self._random.choice([1, 1, 2])))


@pytest.fixture(autouse=True)
def trusted_times(monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", 20_000_000)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_report(seed, project, cache):
    made, reports = Project(seed, project), set()
    for turn in range(40):
        if turn >= 6 and len(reports) > 1:  # Some seeds take longer to change a finding.
            break
        made.edit()
        named = made.some_files() if turn % 4 else "."
        expected = launchlint.check(named, select=["ALL"])
        assert repr(launchlint.check(named, select=["ALL"], cache_dir=cache)) == repr(expected), f"at edit {turn}"
        reports.add(expected.findings)
    assert len(reports) > 1


@pytest.mark.parametrize("seed", SEEDS)
def test_the_index(seed, project, cache, monkeypatch):
    """It takes no parse, and so can go through many more edits."""
    made, root, spreads = Project(seed, project), os.getcwd(), []
    spread = Work._spread
    monkeypatch.setattr(Work, "_spread", lambda self: spreads.append(1) or spread(self))

    def answers(reader, named):
        found = reader.callers(named, root, ()), reader._answers(root, ()).work.spread
        reader.keep()
        return found

    for turn in range(turns := 30):
        made.edit()
        named = list(map(os.path.abspath, made.some_files()))
        assert answers(Reader({}, Cache(str(cache))), named) == answers(Reader({}), named), f"at edit {turn}"
    assert turns < len(spreads) < 2 * turns, "some edits must leave the answers standing"
