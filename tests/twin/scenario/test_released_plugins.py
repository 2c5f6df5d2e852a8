"""The example plug-ins of each release run as they were shipped. Never edit those copies."""

import math
from pathlib import Path

import numpy as np
import pytest

import twin

RELEASED = Path(__file__).parent / "released_plugins"
RELEASES = ["0.2.0", "0.3.0"]
SHORT = {"kind": "flair-7t", "ti_ms": 1606, "shots": 10}
IDEAL = {"kind": "ideal", "latency": {"kind": "fixed", "ms": 100}}
OWN_PROTOCOL = """
import numpy as np
from sequences.protocol import ScanProtocol
from sequences.settings import SequenceSettings

class Own(SequenceSettings):
    kind: str = "own"

    def protocol(self):
        lines = np.indices((8, 16), np.int16).transpose(1, 2, 0)
        return ScanProtocol(
            "own", 3_000_000, 1_000_000, 10_000, 80_000, 2500 + 5000 * np.arange(16), lines,
            np.ones((8, 16), bool), (16, 8, 16), (200.0, 200.0, 200.0), "xyz", self.contrast("gre"),
        )
"""


def step(at_s, x_mm):
    return {"kind": "step", "at_s": at_s, "shift_mm": [x_mm, 0, 0]}


def run(plugin, *parts, **keys):
    usual = {"sequence": SHORT, "registration": IDEAL, "policy": "update"}
    usual["motion"] = {"kind": "synthetic", "parts": list(parts)}
    return twin.run(usual | keys, plugins=[RELEASED / plugin])


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    "tracker", ["navigator", {"kind": "camera", "noise_mm": 0, "noise_deg": 0}]
)
def test_the_deadband_repeats_a_spoiled_train_and_leaves_a_small_step(release, tracker):
    parts = step(12.001, 3), step(33.5, 0.1)
    found = run(f"{release}/deadband.py", *parts, policy="deadband", tracker=tracker).summary
    # The last five of the ten shots are played after the small step.
    assert (found["repeats"], found["residual_rms_mm"]) == (1, pytest.approx(0.1 * math.sqrt(0.5)))


@pytest.mark.parametrize("release", RELEASES)
def test_the_sway_has_the_rms_of_a_sine(release):
    long = SHORT | {"shots": 400}
    found = run(f"{release}/sway.py", motion="sway", tracker="none", sequence=long).summary
    assert found["residual_rms_mm"] == pytest.approx(math.sqrt(0.5), rel=0.01)


@pytest.mark.parametrize("release", RELEASES)
def test_the_centroid_brings_the_fov_to_a_step(release):
    method = {"kind": "centroid", "latency": IDEAL["latency"]}
    navigator = {"neck": "none", "jaw": "none", "shading": 0, "snr": 1000}
    found = run(f"{release}/centroid.py", step(8.5, 3), registration=method, navigator=navigator)
    np.testing.assert_allclose(found.record.trains.fov[-1, :3, 3], [3, 0, 0], atol=0.03)


def test_the_pilot_tone_leaves_what_its_gain_misses():
    found = run("0.3.0/pilot_tone.py", step(3, 10), tracker="pilot-tone")
    assert found.record.fov.pose[found.record.fov.time_us > 4e6, 0, 3].mean() == pytest.approx(
        9, abs=0.01
    )


def test_a_protocol_that_a_plug_in_builds_itself_is_played(tmp_path):
    (tmp_path / "own.py").write_text(OWN_PROTOCOL)
    found = run(tmp_path / "own.py", step(7.04, 3), sequence="own").summary
    # The step falls half-way through one of eight trains.
    assert found["scan_time_s"] == 27
    assert found["residual_rms_mm"] == pytest.approx(3 / math.sqrt(16))
