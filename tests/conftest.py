import gc
import os
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from typer.main import get_command

# Each core has a test process, so a library's second thread would only spin while it awaits a turn.
# The tests of what threads may change ask for more.
os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
os.environ["TWIN_CACHE"] = "off"  # While the tests are collected.
gc.set_threshold(100_000)  # Imports make many lasting objects; collecting often is wasted.

# Every run draws the same examples, and none is timed.
settings.register_profile(
    "twin",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("twin")
# Hypothesis also draws the literals of whichever of our modules are imported so far, which depends
# on the tests that a worker has run. It has no setting for that.
pytest.MonkeyPatch().setattr(
    "hypothesis.internal.conjecture.providers.is_local_module_file", lambda path: False
)


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """The notes of where input files lay, and the disk cache, stay out of the user's home.

    The cache starts empty, and the processes of one run share it.
    """
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("TWIN_CACHE", str(shared / "cache"))
        yield


@pytest.fixture(scope="module", autouse=True)
def _lasting_objects():
    """What outlasts a file of tests is mostly libraries, which no later collection need search."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _one_parser():
    """Typer's runner would build every command's parser again at each call."""
    with mock.patch("typer.testing._get_command", cache(get_command)):
        yield


@pytest.fixture(autouse=True)
def own_kinds():
    """A test's plug-ins end with it. So do those that are loaded within `with own_kinds():`."""
    from twin.scenario.model import SECTIONS

    @contextmanager
    def restoring():
        with ExitStack() as stack:
            for kinds in SECTIONS.values():
                stack.enter_context(mock.patch.dict(kinds.table))
            yield

    with restoring():
        yield restoring


@pytest.fixture(scope="session")
def data():
    """The folder of public test data; tests that need it skip where there is none."""
    folder = os.environ.get("TWIN_TEST_DATA")
    if not folder:
        pytest.skip("TWIN_TEST_DATA is not set")
    return Path(folder)
