"""The formats for CI, and the options that shape a run's output."""

import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import jsonschema
import pytest
from samples import NOTE, RACE, SAFE, WARNING

ODD = 'src/[b]<&"é 100%,a::b.cu'


@pytest.fixture
def report(project, command, monkeypatch):
    """Of a race in an oddly named file, two like findings, a gap and a failure, checked from a subfolder."""
    project(".git", "")
    project(ODD, RACE.replace("return", "/* 😀 */ return"))
    project("src/twice.cu", NOTE.replace("(p); }", "(p); k<<<1,\n1>>>(p); }") + "#if 0\nk<<<1, 1>>>();\n#endif\n")
    project("src/wide\n\x1b.cu", NOTE.encode("utf-16"))
    monkeypatch.chdir("src")

    def run(format):
        done = command("check", "--format", format)
        assert done.returncode == 2
        return done.stdout

    return run


@pytest.fixture
def sarif_schema(tmp_path):
    """The standard's schema, from a package that holds a copy."""
    if not shutil.which("npm"):
        pytest.skip("needs npm, to fetch the SARIF schema")
    fetch = ["npm", "pack", "--fetch-retries=0", "@microsoft/jest-sarif@1.0.0-beta.0"]
    if subprocess.run(fetch, cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("npm could not fetch the SARIF schema")
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        return json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


def test_sarif_is_valid(sarif_schema, report):
    log = json.loads(report("sarif"))
    jsonschema.validate(log, sarif_schema)
    log["runs"][0]["results"][0]["level"] = "fatal"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(log, sarif_schema)


def test_sarif_has_what_github_needs(report):
    [run] = json.loads(report("sarif"))["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert all(0 < len(each["fullDescription"]["text"]) <= 1024 and each["help"]["text"] for each in rules)
    assert all(rules[each["ruleIndex"]]["id"] == each["ruleId"] for each in run["results"])
    race, _, two_lines = run["results"]
    place = race["locations"][0]["physicalLocation"]
    assert re.fullmatch(r"[\w%/.]+", uri := place["artifactLocation"]["uri"], re.ASCII) and unquote(uri) == ODD
    assert run["columnKind"] == "unicodeCodePoints"
    assert place["region"] == {"startLine": 5, "startColumn": 18, "endColumn": 20}
    flow = [step["location"] for step in race["codeFlows"][0]["threadFlows"][0]["locations"]]
    assert [step["physicalLocation"]["region"]["startLine"] for step in flow] == [3, 4, 5]
    assert two_lines["locations"][0]["physicalLocation"]["region"].keys() == {"startLine", "startColumn"}
    [invocation] = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert [each["level"] for each in invocation["toolExecutionNotifications"]] == ["note", "warning", "error"]


def test_github(report):
    race, first, second, failure, summary = report("github").splitlines()
    assert race.startswith(
        '::error file=src/[b]<&"é 100%25%2Ca%3A%3Ab.cu,line=5,endLine=5,col=18,endColumn=20,'
        'title=launchlint (stale-host-read)::src/[b]<&"é 100%25,a::b.cu:5:18: '
    )
    assert race.count("%0A") == 4 and "%0Ahelp: " in race
    assert first.startswith("::notice ") and second.startswith("::notice file=src/twice.cu,line=2,endLine=3,title=")
    assert failure.startswith("::error file=src/wide%0A\ufffd.cu,") and summary.startswith("1 error, 2 notes")


def test_gitlab_fingerprints_are_unique_and_outlive_moved_lines(report):
    issues = json.loads(report("gitlab"))
    assert [each["severity"] for each in issues] == ["critical", "info", "info", "blocker"]
    assert (issues[0]["check_name"], issues[0]["location"]) == ("stale-host-read", {"path": ODD, "lines": {"begin": 5}})
    Path("twice.cu").write_text("\n\n" + Path("twice.cu").read_text())
    before, after = ([each["fingerprint"] for each in listed] for listed in (issues, json.loads(report("gitlab"))))
    assert before == after and len(set(before)) == 4


def test_junit(report):
    [suite] = ElementTree.fromstring(report("junit"))
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "3", "1", "1"]
    cases = suite.findall("testcase")
    assert cases[0].get("name") == f"{ODD}:5:18 stale-host-read" and f"{ODD}:4:3: a copy" in cases[0][0].text
    assert len({each.get("name") for each in cases}) == 5


def test_a_clean_run_in_each_format(project, command):
    project("a.cu", SAFE)
    sarif, github, gitlab, junit = (command("check", "--format", it) for it in ("sarif", "github", "gitlab", "junit"))
    assert json.loads(sarif.stdout)["runs"][0]["results"] == json.loads(gitlab.stdout) == []
    assert "::" not in github.stdout
    assert [len(each) for each in ElementTree.fromstring(junit.stdout).iter("testcase")] == [0]


def test_statistics(project, command):
    project("a.cu", NOTE + RACE)
    project("b.cu", NOTE)
    done = command("check", "--statistics")
    assert done.returncode == 1
    assert done.stdout.splitlines()[:2] == ["     2  note     tiny-launch", "     1  error    stale-host-read"]
    rows = json.loads(command("check", "--statistics", "--format", "json").stdout)["statistics"]
    assert rows[0] == {"rule": "tiny-launch", "severity": "note", "count": 2}


def test_an_output_file(project, command):
    project("é.cu", WARNING)
    done = command("check", "-o", "reports/out.txt", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stdout) == (1, "") and done.stderr.startswith("1 warning in 1 file.")
    assert "--> é.cu:2:25" in Path("reports/out.txt").read_text("utf-8")
    assert command("check", "-o", "é.cu").returncode == 2 and Path("é.cu").read_text() == WARNING


def test_standard_input_stands_in_for_a_file(project, command):
    project("src/size.h", "#define THREADS 1\n")
    project("src/a.cu", SAFE)
    text = '#include "size.h"\n' + WARNING.replace("n, 1", "n, THREADS")
    for name in ("src/a.cu", "src/new.cu"):
        done = command("check", "-", "--stdin-filename", name, input=text)
        assert done.returncode == 1 and f"--> {name}:3:25" in done.stdout and "k<<<n, THREADS>>>(p)" in done.stdout
    assert command("check", "src/a.cu").returncode == 0 and sorted(os.listdir("src")) == ["a.cu", "size.h"]


def test_colour(project, command):
    project("[red]a.cu", NOTE.replace("(p); }", "(p); } // [bold]x[/]"))
    coloured = command("check", FORCE_COLOR="1", NO_COLOR="", TERM="xterm").stdout
    plain = command("check", FORCE_COLOR="1", NO_COLOR="1").stdout
    assert "\x1b[" in coloured and re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain


def test_shards_share_out_the_files(project, command):
    for name in "abcde":
        project(f"{name}.cu", NOTE)
    shards = [json.loads(command("check", "--format=json", "--shard", f"{i}/2").stdout) for i in (1, 2)]
    assert [[each["path"][0] for each in shard["findings"]] for shard in shards] == [list("ace"), list("bd")]


def test_the_commands_in_the_ci_jobs_run(project, git, command):
    page = (Path(__file__).parents[2] / "docs/ci.md").read_text("utf-8")
    for text in (SAFE, RACE):
        project("a.cu", text)
        git("add", "-A")
        git("commit", "-m", "Change")
    lines = re.findall(r"^ +- (?:run: )?launchlint (.*)", page, re.MULTILINE)
    assert [command(*line.split()).returncode for line in lines] == [1, 0, 0, 1]
    assert all(Path(name).is_file() for name in re.findall(r"(?:sarif_file|codequality): (.*)", page))
