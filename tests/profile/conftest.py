import json
import shutil
from pathlib import Path

import pytest

from launchlint import cli

FIXTURES = Path(__file__).parents[2] / "fixtures/profile"


@pytest.fixture
def recorded(project, tmp_path):
    """The working directory holds the recorded programs' sources, and `recordings/`."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def run(capfd):
    """The command, in this process."""

    def main(*arguments):
        status = cli.main(list(map(str, arguments)))
        return (status, *capfd.readouterr())

    return main


@pytest.fixture
def replay(recorded, run):
    def report(name, *arguments, format="json"):
        arguments = arguments or [name.partition("-")[0] + ".cu"]
        status, out, err = run("profile", *arguments, "--from-profile", f"recordings/{name}.json", "--format", format)
        assert (status, err) == (0, "")
        return json.loads(out) if format == "json" else out

    return report
