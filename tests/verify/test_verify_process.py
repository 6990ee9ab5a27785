from __future__ import annotations

import os
import select
import sys
from pathlib import Path

from launchlint.verify import process


def test_a_hang_is_ended_with_its_children(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    done = process.run(["sh", "-c", "exec >pipe; sleep 600 & wait"], process.Limits(seconds=1), folder=tmp_path)
    assert done.failure == "did not finish in 1 s"
    assert select.select([reader], [], [], 30)[0]
    assert os.read(reader, 1) == b""  # Only when no process holds the other end.
    os.close(reader)


def test_memory_is_limited() -> None:
    hog = "import time; held = b'x' * (200 << 20); time.sleep(600)"
    assert "of memory" in process.run([sys.executable, "-c", hog], process.Limits(memory=100 << 20)).failure


def test_its_files_go_with_it() -> None:
    done = process.run(["sh", "-c", 'touch here "$TMPDIR/there"; echo "$PWD $TMPDIR"; exit 3'], process.Limits())
    assert done.failure == "exited with status 3"
    assert [os.path.exists(each) for each in done.stdout.split()] == [False, False]
