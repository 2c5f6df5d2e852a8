import pytest

import twin
from twin.scenario.model import PLUGINS

FROZEN = """
from policies.policy import Decision, Policy, PolicySettings

class Frozen(Policy):
    def decide(self, estimate, fov, trains):
        return Decision(condemned=trains)

class FrozenSettings(PolicySettings):
    kind: str = "{kind}"

    def build(self, plan):
        return Frozen()
"""
SLIDE = """
import numpy as np
from motion_models.motion import MotionSettings

class Slide(MotionSettings):
    kind: str = "slide"

    def build(self, rng):
        return self

    def poses(self, times_s):
        poses = np.tile(np.eye(4), (len(times_s), 1, 1))
        poses[:, 0, 3] = times_s / 600
        return {poses}
"""


def test_a_file_adds_a_policy(tmp_path):
    (tmp_path / "mine.py").write_text(FROZEN.format(kind="fussy"))
    keys = {"policy": {"kind": "fussy", "max_repeats": 4}, "registration": "ideal"}
    assert twin.run(keys, plugins=[tmp_path / "mine.py"]).summary["repeats"] == 4


def test_an_entry_point_adds_a_policy(tmp_path, monkeypatch):
    (tmp_path / "lab_policy.py").write_text(FROZEN.format(kind="lab"))
    metadata = tmp_path / "lab-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[pmc_twin.plugins]\nlab = lab_policy\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(PLUGINS, "_has_installed", False)
    assert twin.load({"policy": "lab"}).policy.kind == "lab"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (FROZEN.format(kind="imoco"), "exists already"),
        ("x = 1", "defines no kind"),
        ("\n1 / 0", "mine.py, line 2: ZeroDivisionError"),
    ],
    ids=["taken", "empty", "broken"],
)
def test_a_faulty_plugin_is_named(tmp_path, code, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(twin.InputError, match=message):
        twin.load({}, plugins=[tmp_path / "mine.py"])


def with_policy(tmp_path, decide):
    code = FROZEN.format(kind="mine").replace("return Decision(condemned=trains)", decide)
    (tmp_path / "mine.py").write_text(code)
    keys = {"policy": "mine", "registration": "ideal", "sequence": {"kind": "flair-7t", "shots": 9}}
    return twin.run(keys, plugins=[tmp_path / "mine.py"]).summary


def test_a_policy_that_changes_its_arrays_in_place_does_not_rewrite_the_past(tmp_path):
    in_place = "fov[:] = estimate.pose; estimate.pose[:3, 3] = 9; return Decision(fov)"
    assert with_policy(tmp_path, in_place) == with_policy(
        tmp_path, "return Decision(estimate.pose)"
    )


@pytest.mark.parametrize("fov", ["estimate.pose.T + 0.2", "estimate.pose[:3]", "fov * 2"])
def test_a_fov_that_is_no_pose_is_an_error(tmp_path, fov):
    with pytest.raises(twin.RunError, match="no rigid pose"):
        with_policy(tmp_path, f"return Decision({fov})")


@pytest.mark.parametrize(
    ("decide", "words"),
    [("return None", "return a Decision"), ("return Decision(None, [1])", "Train objects")],
)
def test_a_wrong_answer_of_a_policy_is_named(tmp_path, decide, words):
    with pytest.raises(twin.RunError, match=words):
        with_policy(tmp_path, decide)


@pytest.mark.parametrize("poses", ["poses.mT", "poses[:, 0]", "poses * np.nan"])
def test_a_motion_that_gives_no_poses_is_named(tmp_path, poses):
    (tmp_path / "mine.py").write_text(SLIDE.format(poses=poses))
    with pytest.raises(twin.RunError, match="the motion gave no rigid pose"):
        twin.run({"motion": "slide", "registration": "ideal"}, plugins=[tmp_path / "mine.py"])
