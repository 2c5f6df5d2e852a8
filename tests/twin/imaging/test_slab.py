"""Slabs beside the whole image, and a large volume in parts."""

import json
from pathlib import Path

import numpy as np
import pytest

import twin
from twin.imaging import kspace, quality, reconstruction, retrospective
from twin.imaging.parts import needs_guards, scored_slabs, shown_slab, whole
from twin.imaging.plan import plan_image
from twin.imaging.reference import reference_at_rest
from twin.imaging.slab import ReadoutSlab
from twin.scan.build import build
from twin.scan.pipeline import play, scan_metrics
from twin.scenario.source import shipped_scenarios, source_of

FINE_READOUT = {"kind": "flair-7t", "matrix": [160, 48, 40], "echoes": 40}
AXIAL = {"kind": "mprage-3t", "matrix": [160, 80, 56], "acceleration": 1}
SLICES = {"kind": "flair-2d", "matrix": [160, 56], "slices": 4, "concatenations": 1}
NODS = {"kind": "synthetic", "parts": [{"kind": "breathing", "turn_deg": [1.5, 0, 0]}]}


def scores(sequence=FINE_READOUT, motion=NODS, **image):
    keys = {"sequence": sequence, "motion": motion, "b0": "none", "policy": "none"}
    tracker = "camera" if image.get("retrospective") else "none"
    return scan_metrics(twin.load(keys | {"tracker": tracker, "image": {"slab_mm": 18} | image}))


@pytest.mark.parametrize(("sequence", "slab_mm"), [(FINE_READOUT, 18), (SLICES, 9)])
def test_slabs_have_the_errors_and_the_snr_of_the_whole(sequence, slab_mm):
    slabs, all_of_it = (scores(sequence, slab_mm=mm) for mm in (slab_mm, None))
    assert slabs["image_nrmse"] != all_of_it["image_nrmse"]
    assert slabs["image_nrmse"] == pytest.approx(all_of_it["image_nrmse"], rel=0.15)
    assert 1 - slabs["image_ssim"] == pytest.approx(1 - all_of_it["image_ssim"], rel=0.2)
    assert slabs["image_snr"] == pytest.approx(all_of_it["image_snr"], rel=0.05)


def test_what_fades_past_one_face_fills_the_fade_at_the_other():
    slab, at_mm = ReadoutSlab(0, 3.0, 9, 1.2), np.linspace(-2.4, 8.4, 50)
    folded = sum(slab.profile(at_mm + periods * 10.8) for periods in (-1, 0, 1))
    assert folded == pytest.approx(1)


def test_weighted_slabs_hold_the_whole_heads_share_of_dark_voxels():
    scenario = twin.load({"sequence": AXIAL, "image": {}})
    plan, head = plan_image(scenario.sequence.protocol(), scenario.image), scenario.head.load()
    slabs = scored_slabs(plan, head, 15)
    found, expected = (reference_at_rest(p, head, 300) for p in (slabs, whole(plan)))
    is_dark = [(r.combined.image < r.combined.level / 4)[r.regions.head] for r in (found, expected)]
    share = np.average(is_dark[0], weights=slabs.weights[found.regions.head])
    assert share == pytest.approx(is_dark[1].mean(), rel=0.1)
    assert found.combined.level == pytest.approx(expected.combined.level, rel=0.02)


@pytest.mark.parametrize(("shift_mm", "is_far"), [([8, 0, 0], True), ([0, 8, 8], False)])
def test_only_motion_along_the_readout_needs_guards(shift_mm, is_far):
    sway = {"kind": "synthetic", "parts": [{"kind": "breathing", "shift_mm": shift_mm}]}
    scan = build(twin.load({"sequence": "t1-flair", "motion": sway, "tracker": "none"}))
    plan = plan_image(scan.protocol, twin.load({"image": {}}).image)
    assert needs_guards(plan, play(scan)[1], 9) is is_far


def test_guarded_slabs_are_three_times_as_wide_and_score_the_same_planes():
    scenario = twin.load({"sequence": "mprage-3t", "image": {}})
    plan, head = plan_image(scenario.sequence.protocol(), scenario.image), scenario.head.load()
    plain, guarded = (scored_slabs(plan, head, 9, on) for on in (False, True))
    assert guarded.grid.shape[2] == 3 * plain.grid.shape[2]
    planes_mm = [
        p.sampling.grid.axes_mm[2][p.selection.slab.scored(p.sampling.grid).ravel()]
        for p in (plain.first, guarded.first)
    ]
    np.testing.assert_array_equal(*planes_mm)


def test_a_coarse_image_is_scored_whole():
    scenario = twin.load({"sequence": "mprage-3t", "image": {"resolution_mm": 2}})
    plan = plan_image(scenario.sequence.protocol(), scenario.image)
    assert scored_slabs(plan, scenario.head.load(), scenario.image.slab_mm).is_whole


def test_a_slab_follows_a_head_that_lies_far_along_the_readout():
    step = {"kind": "step", "at_s": 1, "shift_mm": [17, 2, 0]}
    assert scores(motion={"kind": "synthetic", "parts": [step]})["image_nrmse"] < 0.01


def test_a_slab_is_corrected_retrospectively_about_the_fovs_centre():
    step = {"kind": "step", "at_s": 100, "shift_mm": [3, 0, 0], "turn_deg": [0, 1, 1]}
    motion = {"kind": "synthetic", "parts": [step]}
    direct, corrected = (scores(motion=motion, retrospective=on) for on in (False, True))
    assert corrected["image_nrmse"] < direct["image_nrmse"] / 3


def test_parts_give_what_the_whole_at_once_gives(monkeypatch):
    sequence = {"kind": "flair-7t", "matrix": [24, 28, 24], "echoes": 24, "acceleration": 2}
    at_once = scores(sequence, coils=2, retrospective=True)
    monkeypatch.setattr(kspace, "POINTS_AT_ONCE", 5000)
    monkeypatch.setattr(retrospective, "POINTS_AT_ONCE", 5000)
    monkeypatch.setattr(reconstruction, "_VOXELS_AT_ONCE", 1)
    monkeypatch.setattr(quality, "_SSIM_VOXELS_AT_ONCE", 3000)
    in_parts = scores(sequence, coils=2, retrospective=True)
    for key in ("image_ssim", "image_nrmse", "image_snr"):
        assert in_parts[key] == pytest.approx(at_once[key], rel=1e-3)


def test_every_shipped_protocol_is_imaged_at_its_own_resolution():
    for name in shipped_scenarios():
        scenario = twin.load(name)
        if not scenario.exam:
            settings = scenario.image or twin.load({"image": {}}).image
            plan = plan_image(scenario.sequence.protocol(), settings)
            assert not plan.is_coarse, name


def test_a_run_shows_the_uncorrected_scan_and_says_the_rest_before_its_image(cli):
    keys = {"sequence": FINE_READOUT, "motion": "child", "registration": "ideal"}
    keys["image"] = {"slab_mm": 18}
    Path("s.yaml").write_text(json.dumps(keys))
    result = cli("run", "s.yaml", "--json", "--out", "out")
    assert "weighted residual" in result.stderr.partition("Making the image")[0]
    plain = scan_metrics(twin.load(keys | {"tracker": "none"}))
    assert json.loads(result.stdout)["uncorrected_image_ssim"] == plain["image_ssim"]
    figure = Path("out/side-by-side.svg").read_text(encoding="utf-8")
    assert f"Uncorrected, SSIM {plain['image_ssim']:.3f}<" in figure


def test_a_coarser_image_names_its_resolution_beside_its_scores(cli):
    Path("s.yaml").write_text("tracker: none\nsubjects: 1\nimage: {resolution_mm: 8}")
    printed = cli("run", "s.yaml").stdout
    assert printed.startswith("Scan time")
    assert all("at 8 mm" in line for line in printed.splitlines() if " Image " in line)
    assert "at 8 mm to a still head's" in printed
    assert " at 8 mm" in cli("compare", "s.yaml", "--jobs", 0).stdout


def test_a_saved_scenario_keeps_its_resolution_and_whole_head_in_every_arm():
    arms = {"same": {"image": {"snr": 30}}, "none": {"image.lesions": 0}}
    saved = source_of({"format": 2, "image": {"resolution_mm": 3, "lesions": 6}, "arms": arms})
    images = [one.resolve().image for one in (saved, *map(saved.arm, arms))]
    assert [(i.resolution_mm, i.slab_mm) for i in images] == [(3, None)] * 3
    assert [image.lesions for image in images] == [twin.load({"image": {}}).image.lesions] * 2 + [0]
    only = source_of({"format": 2, "arms": {"a": {"image.snr": 30}}}).arm("a").resolve().image
    assert (only.resolution_mm, only.slab_mm) == (2, None)


def test_the_image_of_the_slab_is_that_part_of_the_whole():
    scenario = twin.load({"sequence": FINE_READOUT, "image": {}})
    plan = plan_image(scenario.sequence.protocol(), scenario.image)
    slab = shown_slab(plan, 28)
    full, part = (reference_at_rest(p, scenario.head.load(), 0) for p in (whole(plan), slab))
    rows = np.abs(plan.sampling.grid.axes_mm[0] - slab.grid.axes_mm[0][:, None]).argmin(1)
    expected, found = (
        i[part.regions.head] for i in (full.combined.image[rows], part.combined.image)
    )
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)
