import io
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from twin.explore.whiteboard import Whiteboard
from twin.scenario.source import source_of
from twin.threads import child_environment


@pytest.fixture
def start(tmp_path):
    """Makes a whiteboard, with `do` and `drop_files` as the page would call them."""

    def make(scenario="flair-7t", overrides=None):
        (folder := tmp_path / "drops").mkdir(exist_ok=True)
        return Page(source_of(scenario, overrides), folder)

    return make


class Page(Whiteboard):
    def do(self, name, value="", **more):
        self.act({"do": name, "value": str(value), **more})
        return self

    def set(self, **values):
        for key, value in values.items():
            self.do("set", value, key=key.replace("__", "."))
            assert not self.refusal, self.refusal
        return self

    def drop_files(self, role, files):
        contents = {n: c.encode() if isinstance(c, str) else c for n, c in files.items()}
        self.drop(role, [(name, io.BytesIO(content)) for name, content in contents.items()])
        return self

    @property
    def refusal(self):
        return self.notice.text if self.notice and self.notice.is_refusal else ""


@pytest.fixture(scope="session")
def trace():
    """The text of a trace that drifts along x at this speed."""

    def text(mm_per_s):
        rows = (f"{t},{mm_per_s * t},0,0,0,0,0" for t in range(0, 700, 20))
        return "\n".join(["time_s,x_mm,y_mm,z_mm,rx_deg,ry_deg,rz_deg", *rows])

    return text


@pytest.fixture(scope="session")
def sidecar():
    """An MPRAGE's BIDS sidecar, which leaves some keys open."""
    return """{"Manufacturer": "Siemens", "MagneticFieldStrength": 3, "MRAcquisitionType": "3D",
        "ScanningSequence": "GR_IR", "SequenceVariant": "SK_SP_MP", "SequenceName": "*tfl3d1_16",
        "RepetitionTime": 2.3, "InversionTime": 1.1, "EchoTime": 0.003, "FlipAngle": 9,
        "BaseResolution": 128, "AcquisitionMatrixPE": 48, "PatientName": "Nobody"}"""


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    """The address of the real command's page. It must end cleanly, and leave no file."""
    folder = tmp_path_factory.mktemp("explore")
    (temporary := folder / "temporary").mkdir()
    command = [sys.executable, "-m", "twin", "explore", "--no-browser", "--jobs", "1"]
    environment = child_environment() | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert not [*temporary.glob(".draft-*")]
