"""The program's entry. It owns the process, so it can leave out work that a caller of `cli.main` might need."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn


def run() -> NoReturn:
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    from launchlint.cli import main

    status = main()
    if sys.argv[1:2] != ["check"]:
        sys.exit(status)
    # Its files are closed and its workers ended, and taking the modules apart would add a tenth to a short run.
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    run()
