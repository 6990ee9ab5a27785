"""Running a command, and finding and building what that needs. None of this shows anything about a GPU."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from launchlint import UsageError
from launchlint.profile import cupti, recording

DRIVER = cupti.Driver("no GPU", 13)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="profile needs Linux")


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    if not (shutil.which("c++") and shutil.which("addr2line")):
        pytest.skip("it needs a C++ compiler and binutils")
    program, source = tmp_path_factory.mktemp("writer") / "writer", Path(__file__).with_name("writer.cpp")
    subprocess.run(["c++", "-std=c++17", "-O1", "-g", f"-I{cupti.SOURCES}", source, "-o", program], check=True)
    return program


@pytest.fixture
def profile(project, run, monkeypatch):
    """The command, with no search for a GPU or for CUPTI."""
    project("a.cu", "__global__ void k() {}\nvoid f() { k<<<1, 1>>>(); }\n")
    monkeypatch.setattr(cupti, "find_driver", lambda: DRIVER)
    monkeypatch.setattr(cupti, "find_cupti", lambda *_: None)
    monkeypatch.setattr(cupti, "collector", lambda *_: Path("unused.so"))
    return lambda *arguments: run("profile", *arguments)


@pytest.mark.parametrize(("ending", "expected"), [("3", 3), ("kill", 137)])
def test_output_and_status_pass_through_and_every_call_is_kept(profile, writer, ending, expected):
    status, out, err = profile("--", writer, ending)
    assert (status, out.splitlines()[0], err) == (expected, ending, "to stderr\n")
    assert "never ran" in out and ("did not exit in good order" in out) == (ending == "kill")
    kept = recording.read("launchlint-recording.json")
    lines = {
        next(it.line for it in map(kept.frames.__getitem__, call.stack) if it.function == "main"): call.count
        for call in kept.calls
    }
    assert lines == {24: 70_000, 25: 70}


def test_a_source_that_is_newer_than_its_program_gets_no_digest(profile, writer, tmp_path):
    def digests(program):
        profile("--", program, 0)
        return {Path(path).name: digest for path, digest in recording.read("launchlint-recording.json").sources}

    os.utime(older := shutil.copy(writer, tmp_path), (0, 0))
    assert digests(writer)["writer.cpp"] and digests(older)["writer.cpp"] == ""


def test_a_spool_that_cannot_grow_does_not_stop_the_program(profile, writer):
    status, out, err = profile("--", "sh", "-c", '"$0" 0; trap "" XFSZ; ulimit -f 100; "$0" 4', writer)
    assert status == 4 and "launchlint: the recording stops here" in err
    assert "could not write all its records" in out and "unknown" in out and "never ran" not in out


def test_a_command_that_uses_no_cuda_leaves_an_earlier_recording(profile, project):
    earlier = project("launchlint-recording.json", '{"launchlint-recording":1}')
    status, out, err = profile("--", "sh", "-c", 'echo "$1"; exit 5', "sh", "$HOME; --format")
    assert (status, out) == (5, "$HOME; --format\n") and "nothing was recorded" in err
    assert profile("--", "true")[0] == 2 and earlier.read_text() == '{"launchlint-recording":1}'


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--save", "a.cu"], "a.cu is no recording"),
        (["--save", "a.cu/b.json"], "cannot write a.cu/b.json"),
        (["--save", "out.json", "-o", "./out.json"], "the report would replace the recording"),
        (["-o", "a.cu/report.html"], "cannot write a.cu/report.html"),
        (["missing.cu"], "missing.cu"),
        (["--select", "tiny-lunch"], "did you mean 'tiny-launch'"),
        (["--from-profile", "run.json"], "either a command"),
        (["-Iinclude"], "--nvcc-flags"),
        (["--nvcc-flags=-D'X"], "no closing quotation"),
    ],
)
def test_a_mistake_is_found_before_the_command_runs(profile, options, cause):
    status, out, err = profile(*options, "--", "echo", "ran")
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def test_a_command_that_cannot_run(profile, monkeypatch):
    assert profile("--", "./absent") == (2, "", "launchlint: error: cannot run ./absent: No such file or directory\n")
    assert "either a command" in profile()[2]
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "other.so")
    assert "already names other.so" in profile("--", "true")[2]


def test_without_a_gpu_one_line_says_so(project, command):
    done = command("profile", "--", "echo", "ran", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1) and "no NVIDIA GPU" in done.stderr


LAYOUTS = {
    "toolkit": ("cuda", "extras/CUPTI/lib64", "extras/CUPTI/include", "include", 12),
    "wheel of CUDA 13": ("nvidia/cu13", "lib", "include", "include", 13),
    "wheels of CUDA 12": ("nvidia/cuda_cupti", "lib", "include", "../cuda_runtime/include", 12),
}


def install(project, layout):
    root, library, own, cuda, version = LAYOUTS[layout]
    for name in (f"{own}/cupti_activity.h", f"{cuda}/cuda.h"):
        project(f"{root}/{name}", "")
    return project(f"{root}/{library}/libcupti.so.{version}", "")


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine whose only toolkit and packages are in the working directory."""
    monkeypatch.setattr(cupti, "_toolkits", lambda: [tmp_path / "cuda"])
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cupti_is_found(bare, project, layout):
    library = install(project, layout)
    assert cupti.find_cupti(DRIVER).library == library


def test_cupti_must_be_there_and_suit_the_driver(bare, project):
    older = cupti.Driver("no GPU", 12)
    with pytest.raises(UsageError, match=r"was not found.*nvidia-cuda-cupti-cu12"):
        cupti.find_cupti(older)
    install(project, "wheel of CUDA 13")
    with pytest.raises(UsageError, match="needs a driver for CUDA 13"):
        cupti.find_cupti(older)
    assert install(project, "wheels of CUDA 12") == cupti.find_cupti(older).library


def test_the_collector_is_built_once(tmp_path, monkeypatch):
    try:
        found = cupti.find_cupti(cupti.Driver("no GPU", 99))
    except UsageError as error:
        pytest.skip(str(error))
    library = cupti.collector(found, tmp_path)
    assert ctypes.CDLL(str(library)).InitializeInjection
    built = library.stat().st_ino
    assert cupti.collector(found, tmp_path).stat().st_ino == built
    monkeypatch.setenv("CXX", "c++ -Dnamespace=broken")
    with pytest.raises(UsageError, match=r"the collector did not compile: .*error"):
        cupti.collector(found, tmp_path)
