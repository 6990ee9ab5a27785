"""The speed bench measures what it says it does. No test here judges a time."""

import importlib
import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "wait4"), reason="the bench needs wait4")


@pytest.fixture
def speed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "bench")
    return importlib.import_module("speed")


def test_the_generated_functions_are_analysed_in_full(speed, lint):
    for shape in speed.SHAPES:
        coverage = lint(speed.function(shape, 3)).coverage
        assert (coverage.kernels_reached, coverage.gaps) == (3, ())


def test_the_sample_is_seeded_and_holds_only_cuda(speed, project):
    files = [project(f"{i}.cu", "") for i in range(9)]
    project("plain.cpp", "int main() {}")
    first, again, other = (speed.shuffled_files([Path.cwd()], seed) for seed in (1, 1, 2))
    assert first == again != other and sorted(file for _, file in first) == files


def test_a_failed_run_is_never_timed(speed, project, tmp_path_factory):
    ours = speed.Installation(tmp_path_factory.mktemp("scratch"))
    project("a.cu", speed.function("straight", 1))
    [figure] = speed.cache(ours, Path.cwd())
    assert figure.least == 10 and b"Analysed 1 of 1 launch" in (ours.scratch / "report").read_bytes()
    with pytest.raises(SystemExit, match="this failed"):
        ours.check(Path.cwd(), "--no-cache", "missing.cu")


def test_a_miss_is_said(speed):
    figures = [speed.Figure("", "", 20, least=25), speed.Figure("", "", 20, most=15), speed.Figure("", "", 20, most=50)]
    assert ["MISSED" in str(each) for each in figures] == [True, True, False]
