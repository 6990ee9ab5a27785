"""Make a recording: find out first whatever could go wrong, since the run may be long."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from launchlint.errors import UsageError, cause
from launchlint.profile import capture, cupti, recording
from launchlint.profile.recording import Recording, Run

_BY_A_SIGNAL = 128


def record(command: Sequence[str], cupti_folder: str | None, cache: str | None) -> Recording:
    driver = cupti.find_driver()
    found = cupti.find_cupti(driver, cupti_folder)
    with tempfile.TemporaryDirectory(prefix="launchlint-") as scratch:
        return capture.record(command, cupti.collector(found, Path(cache or scratch)), driver.device)


def check_destinations(saved: str, report: Path | None) -> None:
    for path in filter(None, (Path(saved), report)):
        try:
            if path.is_dir():
                raise UsageError(f"cannot write {path}: it is a folder")
            if path is not report and path.exists() and not (path.is_file() and recording.may_be_replaced(saved)):
                raise UsageError(f"{path} is no recording, and would be replaced: choose another name with --save")
            if path is not report or not path.exists():
                tempfile.TemporaryFile(dir=next(each for each in path.absolute().parents if each.exists())).close()
        except OSError as error:
            raise UsageError(f"cannot write {path}: {cause(error)}") from None


def keep(recorded: Recording, path: str) -> None:
    """An empty one would only replace an earlier one, and mark every finding as never run."""
    if not (recorded.calls or recorded.work):
        why = "; ".join(recorded.run.notes) or f"no process that {recorded.run.command[0]} started gave CUDA any work"
        raise UsageError(f"nothing was recorded: {why}")
    recording.write(recorded, path)


def exit_status(run: Run) -> int:
    """As a shell would give it."""
    return run.status if run.status >= 0 else _BY_A_SIGNAL - run.status
