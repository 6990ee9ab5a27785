"""Where the package's data files are. `importlib.resources` would tell too, but is slow to import."""

from importlib import import_module
from pathlib import Path

PACKAGE = Path(__file__).parent
RULES = Path(import_module("launchlint.rules").__path__[0])
"""An editable install keeps it outside `PACKAGE`."""
