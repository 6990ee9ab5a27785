import signal
from subprocess import CompletedProcess

import pytest

from launchlint import cli


@pytest.fixture
def command(command, capfd):
    """Spares starting Python, unless the run needs its own environment or input."""

    def run(*arguments, **more):
        if more:
            return command(*arguments, **more)
        capfd.readouterr()
        return CompletedProcess(arguments, cli.main(arguments), *capfd.readouterr())

    handlers = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP)}
    yield run
    for each in handlers.items():  # `verify` replaces them.
        signal.signal(*each)
