"""Make a recording: find out first whatever could go wrong, since the run may be long."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from launchlint.errors import UsageError, cause
from launchlint.profile import capture, cupti, recording
from launchlint.profile.recording import Recording, Run

_BY_A_SIGNAL = 128


def record(command: Sequence[str], path: str, cupti_folder: str | None, cache: str | None) -> Recording:
    _check_destination(path)
    driver = cupti.find_driver()
    found = cupti.find_cupti(driver, cupti_folder)
    with tempfile.TemporaryDirectory(prefix="launchlint-") as scratch:
        return capture.record(command, cupti.collector(found, Path(cache or scratch)), driver.device)


def _check_destination(path: str) -> None:
    try:
        if os.path.exists(path) and not (os.path.isfile(path) and recording.may_be_replaced(path)):
            raise UsageError(f"{path} is no recording, and would be replaced by one: choose another name with --save")
        folder = next(each for each in Path(path).absolute().parents if each.exists())
        tempfile.TemporaryFile(dir=folder).close()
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
