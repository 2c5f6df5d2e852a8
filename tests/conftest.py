import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public test data; tests that need it skip where there is none."""
    folder = os.environ.get("TWIN_TEST_DATA")
    if not folder:
        pytest.skip("TWIN_TEST_DATA is not set")
    return Path(folder)
