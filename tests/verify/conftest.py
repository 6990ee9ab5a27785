from __future__ import annotations

import pytest

from launchlint.errors import UsageError
from launchlint.verify import toolchain


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker, find in (("gpu", toolchain.find_device), ("nvcc", toolchain.find_nvcc)):
        if item.get_closest_marker(marker):
            try:
                find()
            except UsageError as error:
                pytest.skip(str(error))
