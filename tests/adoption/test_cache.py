import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from samples import BY_MACRO, NOTE, RACE, SAFE, WAIT, WARNING, paths

import launchlint
from launchlint.languages.cxx import neighbours
from launchlint.languages.cxx.parsing import parse
from launchlint.lint import Linter
from launchlint.workspace import cache as caching
from launchlint.workspace import digests, store


@pytest.fixture
def analysed(project, cache, monkeypatch):
    """Runs a cached check, compares it with an uncached one, and returns the files that it analysed."""
    names = []
    original = Linter.__call__
    monkeypatch.setattr(Linter, "__call__", lambda self, task: names.append(task.path) or original(self, task))

    def run(*paths, **options):
        expected = launchlint.check(*paths, **options)
        names.clear()
        report = launchlint.check(*paths, cache_dir=cache, **options)
        assert repr(report) == repr(expected)
        return [os.path.basename(name) for name in names]

    return run


def test_only_what_changed_is_analysed_again(project, analysed):
    project("a.cu", RACE + "// NOLINT(launchlint-tiny-launch)\n")
    project("é.cu", NOTE + "#if 0\nk<<<1, 1>>>();\n#endif\n")
    assert (analysed(), analysed(), analysed("a.cu")) == (["a.cu", "é.cu"], [], [])
    os.utime("a.cu", (0, 0))
    assert analysed() == []
    project("a.cu", RACE.replace("cudaMallocHost", "cudaMallocHose") + "// NOLINT(launchlint-tiny-launch)\n")
    os.utime("a.cu", (0, 0))
    assert analysed() == ["a.cu"]


def test_headers_that_change_appear_or_go(project, analysed):
    project("src/a.cu", '#include "size.h"\n' + BY_MACRO)
    analysed()
    for change in (
        lambda: project("include/size.h", '#include "deep/one.h"\n#define THREADS ONE\n'),
        lambda: project("lib/deep/one.h", "#define ONE 1\n"),
        lambda: project("lib/deep/one.h", "#define ONE 2\n"),
        lambda: project("src/size.h", "#define THREADS 1\n"),
        lambda: os.remove("src/size.h"),
    ):
        change()
        assert (analysed(), analysed()) == (["a.cu"], [])
    project("include/unrelated.h", "")
    assert analysed() == []


def test_definitions_in_other_files_that_change_appear_or_go(project, analysed):
    project("lib/wait.h", "void finish(cudaStream_t s);\n")
    project("src/a.cu", '#include "wait.h"\n' + SAFE.replace(WAIT, "  finish(s);\n"))
    definition = '#include "wait.h"\n#include "how.h"\nvoid finish(cudaStream_t s) { %s }\n'
    analysed("src")
    for change, findings in (
        (lambda: project("far/away.cpp", definition % ""), 1),
        (lambda: project("far/away.cpp", definition % "how(s);"), 0),
        (lambda: project("far/how.h", "inline void how(cudaStream_t) {}\n"), 1),
        (lambda: project("lib/wait.cpp", definition % WAIT), 0),
        (lambda: os.remove("lib/wait.cpp"), 1),
    ):
        change()
        assert (analysed("src"), analysed("src"), len(paths("src"))) == (["a.cu"], [], findings)
    project("far/unrelated.cpp", "void other() {}\n")
    assert analysed("src") == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("launchlint.toml", 'flags = ["-DTHREADS=1"]'),
        ("launchlint.toml", 'select = ["tiny-launch"]'),
        ("launchlint.toml", 'default-stream = "per-thread"'),
        ("launchlint.toml", "[thresholds]\ngraph-turns = 3"),
        ("launchlint.toml", '[[call]]\nnames = ["f"]\neffect = "none"'),
        ("flags.rsp", "-DTHREADS=1"),
    ],
)
def test_settings_and_flags_are_part_of_the_key(project, analysed, name, text):
    project("a.cu", BY_MACRO)
    project("flags.rsp", "")
    project("compile_commands.json", '[{"directory": ".", "file": "a.cu", "command": "nvcc -optf flags.rsp"}]')
    analysed()
    project(name, text)
    assert (analysed(), analysed()) == (["a.cu"], [])


def test_paths_are_right_from_another_folder(project, analysed, monkeypatch):
    project(".git", "")
    project("src/a.cu", NOTE)
    analysed()
    monkeypatch.chdir("src")
    assert analysed() == ["a.cu"]


def sql(cache, statement):
    with closing(sqlite3.connect(cache / store.FILE)) as database, database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda it: it[: len(it) // 2],
        lambda it: it.replace(b"warning", b"warming"),
        lambda it: b"\x80\x04" + it,
        lambda it: it[:4096] + b"\xff" * (len(it) - 4096),
        lambda it: it.replace(b"checksum INTEGER", b"whatever INTEGER"),
    ],
    ids=["empty", "cut short", "altered", "binary", "pages", "columns"],
)
def test_a_damaged_store_is_replaced(project, analysed, cache, damage):
    project("a.cu", WARNING)
    analysed()
    file = cache / store.FILE
    file.write_bytes(damage(file.read_bytes()))
    assert (analysed(), analysed()) == (["a.cu"], [])


def test_a_cache_that_cannot_be_written_costs_only_time(project, analysed, cache):
    project("a.cu", WARNING)
    cache.parent.mkdir(exist_ok=True)
    cache.write_text("A file in the folder's place stops even root.")
    assert analysed() == analysed() == ["a.cu"]


@pytest.fixture
def parsed(project, cache, monkeypatch):
    """As `analysed`, but returns each file as often as it was parsed."""
    names = []
    original = parse.TranslationUnit
    monkeypatch.setattr(parse, "TranslationUnit", lambda path, *more: names.append(path) or original(path, *more))

    def run(path):
        expected = launchlint.check(path)
        names.clear()
        assert repr(launchlint.check(path, cache_dir=cache)) == repr(expected)
        return sorted(map(os.path.basename, names)), len(expected.findings)

    return run


def test_a_file_that_is_called_into_is_parsed_only_for_what_is_new(project, parsed):
    project("wait.h", "void finish(cudaStream_t s);\nvoid rest(cudaStream_t s);\n")
    waits = f'#include "wait.h"\nvoid finish(cudaStream_t s) {{ {WAIT} }}\nvoid rest(cudaStream_t s) {{ %s }}\n'
    project("wait.cpp", waits % "cudaStreamQuery(s);")
    caller = '#include "wait.h"\n' + SAFE.replace(WAIT, "  %s\n")
    for body, expected in (
        ("finish(s);", (["a.cu", "wait.cpp"], 0)),
        ("int edited; finish(s);", (["a.cu"], 0)),
        ("rest(s); finish(s);", (["a.cu", "wait.cpp"], 0)),
        ("finish(s); int edited;", (["a.cu"], 0)),
    ):
        project("a.cu", caller % body)
        assert parsed("a.cu") == expected
    project("wait.cpp", waits.replace(WAIT, "") % "cudaStreamQuery(s);")
    assert parsed("a.cu") == (["a.cu", "wait.cpp"], 1)


def test_a_parse_that_only_finds_missing_names_is_not_repeated(project, parsed):
    project("wait.h", "void finish(cudaStream_t s);\n")
    project("a.cu", '#include "wait.h"\n' + SAFE.replace(WAIT, "  Unheard of; finish(s);\n"))
    for body, times in ((WAIT, 2), (WAIT * 2, 1)):
        project("wait.cpp", f'#include "wait.h"\nvoid finish(cudaStream_t s) {{ {body} }}\n')
        assert parsed("a.cu") == (["a.cu"] * times + ["wait.cpp"], 0)


def test_stored_ir_cannot_run_code(tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "made",)

    assert neighbours.loaded(pickle.dumps(Planted())) is None
    assert not (tmp_path / "made").exists()


def test_the_store_is_bounded_and_keeps_what_is_in_use(cache, monkeypatch):
    monkeypatch.setattr(store, "LARGEST", 200_000)
    with closing(store.Store(str(cache))) as first:
        first.put(b"used", b"1")
        first.put(b"unused", b"2")
    (cache / "theirs.json").touch()
    sql(cache, "UPDATE uses SET day = day - 1")
    for turn in range(40):
        with closing(store.Store(str(cache))) as later:
            assert later.get(b"used") == b"1"
            later.put(b"%d" % turn, b"x" * 20_000)
        sql(cache, "UPDATE uses SET day = day - 1")
    with closing(store.Store(str(cache))) as last:
        assert (last.get(b"unused"), last.get(b"0"), last.get(b"39")) == (None, None, b"x" * 20_000)
    assert (cache / store.FILE).stat().st_size < 250_000 and (cache / "theirs.json").exists()


def test_a_kill_in_the_middle_of_a_write_loses_only_that_write(cache):
    script = """if True:
        import os, sys
        from launchlint.workspace import store
        kept = store.Store(sys.argv[1])
        kept.put(b"old", b"1")
        kept.flush()
        kept.put(b"old", b"2")
        kept.put(b"more than SQLite holds back", b"x" * 5_000_000)
        store._evict = lambda _: os._exit(9)
        kept.flush()
    """
    assert subprocess.run([sys.executable, "-c", script, cache]).returncode == 9
    assert (cache / store.FILE).stat().st_size > 1_000_000
    with closing(store.Store(str(cache))) as after:
        assert (after.get(b"old"), after.get(b"more than SQLite holds back")) == (b"1", None)


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(project, analysed, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", 0)
    project("src/a.cu", "void finish(cudaStream_t s);\n" + SAFE.replace(WAIT, "  finish(s);\n"))
    far = project("far/away.cpp", "void finisx(cudaStream_t s) {}\n")
    before = far.stat()
    analysed("src")
    far.write_text("void finish(cudaStream_t s) {}\n")
    os.utime(far, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert analysed("src") == ["a.cu"]


def test_two_runs_at_once(project, analysed, cache):
    for i in range(6):
        project(f"{i}.cu", NOTE)
    command = [sys.executable, "-m", "launchlint", "check"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(2)]
    first, second = (each.communicate()[0] for each in runs)
    assert first == second and b"6 notes" in first and analysed() == []


def test_the_command_caches_outside_the_project_and_a_hit_loads_no_analysis(project, command, cache):
    project("a.cu", WARNING)
    command("check", "--no-cache")
    assert not cache.exists()
    cold, warm = (command("check", PYTHONPROFILEIMPORTTIME="1") for _ in range(2))
    assert (warm.returncode, warm.stdout) == (1, cold.stdout) and os.listdir() == ["a.cu"]
    for module in ("launchlint.ordering", "libclang"):
        assert module in cold.stderr and module not in warm.stderr
    assert " rich" not in cold.stderr


def test_a_change_to_launchlint_itself_is_seen(project, command, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy")
    package = Path(launchlint.__file__).parent
    shutil.copytree(package, copy / "launchlint")
    shutil.copytree(Path(__file__).parents[2] / "rules", copy / "launchlint/rules", dirs_exist_ok=True)
    project("a.cu", RACE)
    assert "pinned memory" in command("check", PYTHONPATH=str(copy)).stdout
    models = copy / "launchlint/rules/models/cuda.toml"
    models.write_text(models.read_text().replace('memory = "pinned"', 'memory = "managed"'))
    assert "pinned memory" not in command("check", PYTHONPATH=str(copy)).stdout


def test_launchlints_own_files_are_read_only_when_their_stamps_change(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", 0)
    monkeypatch.setattr(caching, "_own_files", lambda _: [str(tmp_path / "own.py")])
    for name in ("_own_stamps", "_own_content"):
        monkeypatch.setattr(caching, name, getattr(caching, name).__wrapped__)
    seen = []
    for text in ("one", "other", "one"):
        (tmp_path / "own.py").write_text(text)
        with closing(store.Store(str(cache))) as kept:
            seen.append(caching._own_digest(kept))
    assert seen[0] == seen[2] != seen[1]
    monkeypatch.delattr(caching, "_own_content")
    with closing(store.Store(str(cache))) as kept:
        assert caching._own_digest(kept) == seen[0]
