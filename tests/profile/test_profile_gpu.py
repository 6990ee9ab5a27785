"""Real programs under the real collector."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures/profile"
WORKLOAD = ROOT / "bench/profile_workload.cu"

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds the programs, and a cache that the tests share."""
    folder = tmp_path_factory.mktemp("programs")
    builds = [
        subprocess.Popen(["nvcc", "-arch=native", "-O2", "-g", each, "-o", folder / each.stem])
        for each in (WORKLOAD, FIXTURES / "hot_and_cold.cu", FIXTURES / "loops.cu")
    ]
    assert [each.wait() for each in builds] == [0, 0, 0]
    return folder


@pytest.fixture
def profile(folder, project, command):
    def run(source, *program):
        done = command("profile", source, "--cache-dir", folder, "--format", "json", "-o", "out.json", "--", *program)
        return done, json.loads(Path("out.json").read_text())

    return run


def test_the_hot_finding_ranks_first_with_exact_counts(folder, profile):
    done, report = profile(FIXTURES / "hot_and_cold.cu", folder / "hot_and_cold")
    assert (done.returncode, done.stdout) == (0, "step 600: 0\nstep 1200: 0\nstep 1800: 0\n")
    tiny = [
        (each["line"], each["profile"]["executions"]) for each in report["findings"] if each["rule"] == "tiny-launch"
    ]
    assert tiny == [(24, 2000), (18, 3), (30, 0)] and report["findings"][0]["line"] == 24


def test_threads_and_processes_are_added_up(folder, profile):
    script = '"$0" 100000 0 threads & "$0" 500 0; wait; exit 7'
    done, report = profile(WORKLOAD, "sh", "-c", script, folder / WORKLOAD.stem)
    assert (done.returncode, report["run"]["processes"], report["run"]["notes"]) == (7, 2, [])
    assert report["run"]["launches"] == report["sites"][0]["executions"] == 102_500


@pytest.mark.parametrize(("mode", "number"), [("crash", signal.SIGSEGV), ("killed", signal.SIGKILL)])
def test_a_crash_keeps_what_was_recorded(folder, profile, mode, number):
    done, report = profile(WORKLOAD, folder / WORKLOAD.stem, 20_000, 50, mode)
    assert (done.returncode, report["run"]["status"]) == (128 + number, -number)
    assert report["sites"][0]["executions"] == 21_000 and report["run"]["launches"] > 15_000
    assert "good order" in report["run"]["notes"][0]


def test_a_run_that_is_stopped_is_reported(folder, project):
    program = ["sh", "-c", 'echo started; exec "$0" 1000000 50', folder / WORKLOAD.stem]
    arguments = [sys.executable, "-m", "launchlint", "profile", WORKLOAD, "--cache-dir", folder, "--", *program]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        time.sleep(4)
        child.terminate()
        assert "tiny-launch" in child.stdout.read()
    assert child.returncode == 128 + signal.SIGTERM


def test_verify_takes_the_recorded_size(folder, profile, command):
    """The graph helps the short kernels that ran."""
    profile(FIXTURES / "loops.cu", folder / "loops", 5000)
    options = ("--select", "graph-candidate", "--format", "json", "--from-profile", "launchlint-recording.json")
    findings = json.loads(command("verify", FIXTURES / "loops.cu", *options).stdout)["findings"]
    [result] = [each["verification"] for each in findings if each["line"] == 24]
    assert (result["verdict"], result["assumed"]["n"]) == ("confirmed", 5120), result
