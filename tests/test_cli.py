import json
import os
import pty
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

import launchlint
from launchlint import cli

ROOT = Path(__file__).parents[1]
RACE = (ROOT / "fixtures/example.cu").read_bytes()
NOTE = "__global__ void k(int* p) { *p = 0; }\nvoid f(int* p) { k<<<1, 1>>>(p); }\n"
WARNING = "__global__ void k(int* p) { *p = 0; }\nvoid f(int* p, int n) { k<<<n, 1>>>(p); }\n"


def test_json_follows_the_contract(project, command):
    project("src/a.cu", RACE)
    done = command("check", "--format", "json", "--isolated", "--no-cache")
    report = json.loads(done.stdout)
    [finding] = report["findings"]
    assert (done.returncode, done.stderr, report["version"]) == (1, "", 1)
    assert [finding[key] for key in ("rule", "severity", "path", "line", "column")] == [
        "stale-launch-config", "error", "src/a.cu", 16, 3,
    ]  # fmt: skip
    assert [(step["path"], step["line"], step["column"]) for step in finding["trace"]] == [
        ("src/a.cu", 13, 3), ("src/a.cu", 15, 3), ("src/a.cu", 16, 12), ("src/a.cu", 16, 3),
    ]  # fmt: skip
    counts = {"launches_seen": 2, "launches_analyzed": 2, "kernels_reached": 2, "indirect_launches": 0, "gaps": []}
    assert counts.items() <= report["coverage"].items()


def test_the_readme_shows_the_real_output(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert f"```text\n{command('check', 'fixtures/example.cu').stdout}```" in (ROOT / "README.md").read_text("utf-8")


def test_concise_is_a_line_for_each_finding_and_gap(project, command):
    project("a.cu", NOTE + "#if 0\nvoid g() { k<<<1, 1>>>(0); }\n#endif\n")
    assert command("check", "a.cu", "--format", "concise").stdout.splitlines() == [
        "a.cu:2:18: note: `k` is launched with one thread [tiny-launch]",
        "a.cu:4: not analysed: inside an inactive #if; no build compiles it: it is under `#if 0`",
        "1 note in 1 file. Analysed 1 of 2 launches, 1 with the kernel's body. 1 gap in coverage.",
    ]


@pytest.mark.parametrize(
    ("text", "arguments", "status"),
    [
        (NOTE, [], 0),
        (NOTE, ["--fail-on", "note"], 1),
        (WARNING, [], 1),
        (WARNING, ["--fail-on", "error"], 0),
        (RACE, ["--fail-on", "error"], 1),
        (RACE, ["--ignore", "stale-launch-config"], 0),
        (RACE, ["--select", "tiny-launch,graph-candidate"], 0),
        (RACE, ["--select", "tiny-launch", "--select", "stale-launch-config"], 1),
        (RACE, ["--exclude", "*.cu"], 0),
    ],
    ids=range(9),
)
def test_exit_status(project, command, text, arguments, status):
    project("a.cu", text)
    assert command("check", "a.cu", *arguments).returncode == status


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "--select", "tiny-lunch"], "unknown rule 'tiny-lunch'; did you mean 'tiny-launch'?"),
        (["check", "--ignore", "zzz"], "unknown rule 'zzz'"),
        (["check", "--select", ""], "names no rule"),
        (["check", "--format", "xml"], "'xml'"),
        (["check", "--frobnicate"], "'--frobnicate'"),
        (["check", "--basline", "x"], "did you mean '--baseline'?"),
        (["check", "-DX=1"], "nvcc's flags go after `--`"),
        (["check", "--shard", "0/2"], "I from 1 to N"),
        (["check", "--diff", ""], "--diff: it is empty"),
        (["check", "--update-baseline"], "there is no baseline to change"),
        (["check", "--baseline", "x.json"], "there is no baseline x.json; --update-baseline writes it"),
        (["check", "-p", "."], "cannot read the compilation database compile_commands.json: No such file"),
        (["check", "--config", "x.toml"], "x.toml: No such file"),
        (["check", "--statistics", "--format=sarif"], "--statistics has no sarif format"),
        (["check", "-"], "give it a name with --stdin-filename"),
        (["check", "--", "-optf", "x.rsp"], "x.rsp: No such file"),
        (["check", "--jobs", "0"], "'0' is not a positive"),
        (["check", "--", "-I"], "-I needs a value"),
        (["explain", "nothing"], "unknown rule 'nothing'"),
        ([], "COMMAND"),
    ],
)
def test_bad_usage_gets_one_line(project, command, arguments, cause):
    done = command(*arguments)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in line


def test_bad_files_are_named_and_the_rest_are_checked(project, command):
    project("good.cu", RACE)
    project("binary.cu", b"\x7fELF\0\0\1")
    project("wide.cu", NOTE.encode("utf-16"))
    done = command("check", "absent.cu", "binary.cu", "--format", "json", "good.cu", "wide.cu")
    report = json.loads(done.stdout)
    assert done.returncode == 2
    assert done.stderr.splitlines() == [
        "launchlint: error: absent.cu: no such file or folder",
        "launchlint: error: binary.cu: it is a binary file, not source code",
        "launchlint: error: wide.cu: it is UTF-16 text; save it as UTF-8",
    ]
    assert [finding["path"] for finding in report["findings"]] == ["good.cu"]
    assert [gap["path"] for gap in report["coverage"]["gaps"]] == ["absent.cu", "binary.cu", "wide.cu"]


def test_file_names_may_follow_the_compiler_flags(project, command):
    project("a.cu", WARNING.replace("n, 1", "n, THREADS"))
    project("other.cu", RACE)
    done = command("check", "--format", "concise", "--", "-DTHREADS=1", "-O3", "a.cu")
    assert "one-thread-blocks" in done.stdout and "other.cu" not in done.stdout


def test_users_text_stays_text(project, command):
    project("[red]a :smile:.cu", NOTE.replace("(p); }", "(p); } // [bold]x[/] \x1b[2J :smile:"))
    shown = command("check").stdout
    assert "[red]a :smile:.cu:2:18" in shown and "// [bold]x[/] \ufffd[2J :smile:" in shown


def test_marks_line_up_under_tabs_and_wide_characters(project, command):
    project("a.cu", "__global__ void k() {}\nvoid f() {\n\t/* 启动 */ k<<<1, 1>>>();\n}\n")
    source, marks = command("check").stdout.splitlines()[3:5]
    assert source == "3 |     /* 启动 */ k<<<1, 1>>>();"
    assert marks == "  |                ^^^^^^^^^^^^^ launched with one thread"


def test_explain(command):
    listing = command("explain", COLUMNS="200").stdout
    assert "stale-launch-config" in listing and "graph-not-reused" in listing
    assert command("explain", "tiny-launch").stdout.startswith("# tiny-launch\n")


def test_a_progress_bar_shows_on_a_terminal_and_stays_out_of_the_report(project):
    project("a.cu", NOTE)
    project("b.cu", NOTE)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "launchlint", "check", "--format", "json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    assert b"Checking" in os.read(screen, 65536)
    assert json.loads(done.stdout)["coverage"]["files"] == 2
    os.close(screen)
    os.close(terminal)


def test_a_closed_pipe_ends_quietly(project):
    project("a.cu", NOTE)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "launchlint", "check", "--format", "concise"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_large_run_shows_progress_before_its_first_file(project, monkeypatch):
    monkeypatch.setattr("launchlint.run._MANY_FILES", 2)
    project("a.cu", "")
    project("b.cu", "")
    shown, told = [], []
    monkeypatch.setattr(cli, "progress_bar", lambda _: nullcontext(lambda *counts: shown.append(counts)))
    assert cli.main(["check", "."]) == 0
    launchlint.check(progress=lambda *counts: told.append(counts))
    assert shown == [(0, 2), *told] and told == [(1, 2), (2, 2)]
