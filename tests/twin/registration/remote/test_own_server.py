import os
import select
import subprocess
import sys

import numpy as np
import pytest

import twin
from twin.registration.interface import kept_between_scans
from twin.registration.remote import own_server

SHORT = {"sequence": {"kind": "flair-7t", "shots": 6}, "image": "none"}
FIXED = {"kind": "fixed", "ms": 100}

PLUGIN = """
import os
from pathlib import Path
from motion_models.poses import identity
from twin.errors import InputError
from twin.registration.interface import ImageRegistration, Result
from twin.registration.settings import RegistrationSettings

class Still(ImageRegistration):
    def prepare(self, reference):
        if reference.data.max() == reference.data.min():
            raise InputError("this method wants contrast")

    def align(self, moving):
        return Result(identity())

class StillSettings(RegistrationSettings):
    kind: str = "served-still"
    folder: str = ""

    def build(self, rng):
        Path(self.folder, str(os.getpid())).touch()
        return Still()
"""


@pytest.fixture
def still(tmp_path):
    """A plug-in's method, which leaves the number of each process that builds it."""
    from twin.scenario.model import PLUGINS

    (tmp_path / "still.py").write_text(PLUGIN + f"# {tmp_path}")
    (folder := tmp_path / "a 'name', ø").mkdir()
    PLUGINS.load([tmp_path / "still.py"])
    return {"kind": "served-still", "folder": str(folder)}, folder


def test_the_default_is_the_local_cnn_behind_a_socket():
    with kept_between_scans():
        local, far = (
            twin.run(SHORT, {"registration": {"kind": kind, "latency": FIXED}})
            for kind in ("cnn", "remote")
        )
        for key in "repeats", "residual_rms_mm", "tracking_error_median_mm":
            assert far.summary[key] == pytest.approx(local.summary[key], abs=1e-4)

        # Real time has no part in it: no machine answers within this timeout.
        keys = {"kind": "remote", "timeout_ms": 1, "latency": {"kind": "fixed", "ms": 1}}
        assert twin.run(SHORT, {"registration": keys}).summary["failed_results"] == 0
        keys = {"kind": "remote", "latency": {"stall_rate": 0.4, "outages_per_hour": 200}}
        first, second = (twin.run(SHORT, {"registration": keys}).events for _ in range(2))
        assert first.equals(second)

        with pytest.raises(twin.InputError, match=r"refused: the cnn model features .* iterative"):
            twin.run(SHORT, {"registration": "remote", "navigator.voxel_mm": [18, 18, 18]})
        (server,) = own_server._RUNNING
    assert server.process.returncode is not None


def test_a_killed_server_is_replaced_and_a_raw_refusal_has_its_reason(
    remote, navigators, flat, still
):
    method, folder = still
    with kept_between_scans():
        with remote(method=method, protocol="raw") as client:
            client.prepare(navigators[0])
            (server,) = own_server._RUNNING
            server.process.kill()
            assert client.align(navigators[1]).pose == pytest.approx(np.eye(4))
        with (
            remote(method=method, protocol="raw") as client,
            pytest.raises(twin.InputError, match="refused: this method wants contrast"),
        ):
            client.prepare(flat(1))
    assert len(list(folder.iterdir())) == 2


def test_a_worker_has_one_server_for_all_its_scans(still):
    method, folder = still
    keys = SHORT | {"registration": {"kind": "remote", "method": method}, "subjects": 4}
    assert len(twin.compare(keys, jobs=1).scans) == 4
    assert len(list(folder.iterdir())) == 1


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="needs Linux")
def test_the_server_ends_when_its_parent_is_killed():
    code = (
        "import sys; from twin.registration.iterative.method import IterativeSettings;"
        "from twin.registration.remote import own_server, wire_format;"
        "server = own_server.borrow(IterativeSettings(), wire_format.WireFormat());"
        "print(server.process.pid, flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        server = os.pidfd_open(int(parent.stdout.readline()))
        assert not select.select([server], [], [], 0)[0]
        parent.kill()
        assert select.select([server], [], [], 60)[0]
        os.close(server)
