"""Build and run one finding's experiments, until one of them gives a verdict."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from launchlint.verify import process, toolchain, verdicts
from launchlint.verify.experiment import PROGRAM, Experiment, Plan, Question
from launchlint.verify.inputs import Inputs
from launchlint.verify.results import Verdict, Verification
from launchlint.verify.verdicts import Log

_SHORT_HOLD_MS, _LONG_HOLD_MS = 100, 1500
_NOT_REACHED = "the run did not reach the flagged code"


class _Failed(Exception):
    """This experiment gave no verdict."""


@dataclass(frozen=True)
class Bench:
    architecture: str
    nvcc: toolchain.Nvcc | None
    limits: process.Limits
    cancelled: Event


class Job:
    def __init__(self, plan: Plan, bench: Bench, folder: Path) -> None:
        self._plan, self._bench, self._folder = plan, bench, folder
        self._commands: dict[int, Sequence[str | Path] | str] = {}

    @property
    def is_timed(self) -> bool:
        return any(each.question is not Question.RACE for each in self._plan.experiments)

    def first_that_builds(self) -> Experiment | None:
        built = (each for i, each in enumerate(self._plan.experiments) if not isinstance(self._command(i), str))
        return next(built, None)

    def unverifiable(self, reasons: Sequence[str] = ()) -> Verification:
        unbuilt = [each for each in self._commands.values() if isinstance(each, str)]
        listed = dict.fromkeys([*self._plan.obstacles, *(reasons or unbuilt)])
        return Verification(Verdict.UNVERIFIABLE, "; ".join(list(listed)[-3:]) or "the flagged code cannot be watched")

    def _command(self, number: int) -> Sequence[str | Path] | str:
        """What runs the experiment, or why it cannot be built."""
        if number not in self._commands:
            self._commands[number] = self._build(self._plan.experiments[number], self._folder / str(number))
        return self._commands[number]

    def _build(self, experiment: Experiment, folder: Path) -> Sequence[str | Path] | str:
        source, bench = experiment.write(folder), self._bench
        if bench.nvcc is None:
            if experiment.replay is None:
                return "host code and launches from device code need nvcc, which was not found"
            (folder / "replay").write_bytes(pickle.dumps(experiment))
            return [sys.executable, "-P", "-m", "launchlint.verify.replay", folder / "replay"]
        try:
            flags = [f"-arch={bench.architecture}", *experiment.flags]
            toolchain.build(bench.nvcc, source, folder / PROGRAM, flags, bench.cancelled)
        except toolchain.BuildError as error:
            return f"{experiment.label} did not compile: {error}"
        return [folder / PROGRAM]

    def run(self) -> Verification:
        reasons = []
        for number, experiment in enumerate(self._plan.experiments):
            command = self._command(number)
            if isinstance(command, str):
                reasons.append(command)
                continue
            try:
                result = (self._race if experiment.question is Question.RACE else self._cost)(experiment, command)
            except _Failed as failure:
                reasons.append(f"{experiment.label}: {failure}")
            else:
                return replace(result, notes=(f"it ran {experiment.label}", *experiment.notes, *result.notes))
        return self.unverifiable(reasons)

    def _execute(self, command: Sequence[str | Path], settings: Mapping[str, float]) -> tuple[Log, str]:
        """What it reported, and what went wrong, if anything did."""
        report = self._folder / "report"
        report.write_bytes(b"")
        environment = {f"LAUNCHLINT_{name}": str(value) for name, value in {**settings, "REPORT": report}.items()}
        done = process.run(command, self._bench.limits, environment=environment, cancelled=self._bench.cancelled)
        log = Log.parse(report.read_text(errors="replace"))
        if failures := log.all("failed"):
            return log, failures[0]["text"]
        last_words = "".join(f" ({line.strip()[:200]})" for line in done.stderr.strip().splitlines()[-1:])
        return log, done.failure and f"it {done.failure}{last_words}"

    def _cost(self, experiment: Experiment, command: Sequence[str | Path]) -> Verification:
        choices = list(experiment.inputs.flag_choices())
        inputs, remedies, why = choices.pop(0), len(experiment.remedies), experiment.why_no_remedy
        while True:
            log, failure = self._execute(command, {**inputs.settings, "REMEDIES": remedies})
            if log.all("done"):
                break
            if remedies and (tried := log.all("trying")):
                remedies, why = tried[-1]["version"] - 1, f"{tried[-1]['name']} could not be run: {failure}"
            elif not failure and not log.all("reached") and choices:
                inputs = choices.pop(0)
            elif failure and (smaller := inputs.smaller()):
                inputs = smaller
            else:
                raise _Failed(
                    failure or ("the flagged code was left by a jump" if log.all("reached") else _NOT_REACHED)
                )
        if experiment.question is Question.REBUILDING and log.all("ran")[-1]["instantiations"] < 2:
            raise _Failed("it instantiates a graph only once")
        return replace(verdicts.of_cost(log, why), assumed=inputs.assumed())

    def _race(self, experiment: Experiment, command: Sequence[str | Path]) -> Verification:
        """Look for inputs that make the use come first. The long hold is for slow host code."""
        late: tuple[Inputs, int, Log] | None = None
        failure = ""
        for hold in (_SHORT_HOLD_MS, _LONG_HOLD_MS):
            for inputs in experiment.inputs.flag_choices():
                log, failure = self._execute(command, {**inputs.settings, "HOLD_MS": hold})
                if log.is_early:
                    return self._judge(command, inputs, hold, log)
                late = (inputs, hold, log) if log.all("use") else late
            if late is None:
                raise _Failed(failure or _NOT_REACHED)
        assert late is not None
        return self._judge(command, *late)

    def _judge(self, command: Sequence[str | Path], inputs: Inputs, hold: int, written: Log) -> Verification:
        remedied, reference = (
            self._execute(command, {**inputs.settings, "HOLD_MS": each, "WAIT": 1})[0] for each in (hold, 0)
        )
        has_own_inputs = not inputs.assumed()
        return replace(
            verdicts.of_race(written, remedied, reference, has_own_inputs=has_own_inputs), assumed=inputs.assumed()
        )
