"""The image's settings, its refusals and its files."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import twin
from motion_models.poses import from_euler
from twin.scan.pipeline import scan_metrics
from twin.scan.result import ScanResult

SMALL = {"kind": "flair-7t", "matrix": [32, 35, 28], "echoes": 50, "axes": "zyx"}


def test_every_way_to_ask_for_an_image():
    assert twin.load({}).image is None
    assert twin.load("flair-7t", ["image=none"]).image is None
    assert twin.load({"image": {}}).image.resolution_mm == "native"
    assert twin.load({"image": "none"}, ["image.resolution_mm=3"]).image.resolution_mm == 3
    assert twin.load({}, ["image.slab_mm=null"]).image.slab_mm is None


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image: true", "image: must be none, or a mapping"),
        ("image: {resolution_mm: full}", "or native"),
        ("image: {resolution_mm: 0}", "image.resolution_mm"),
        ("image: {resolution: 2}", "did you mean resolution_mm"),
        ("image: {coils: 1}\nsequence: flair-3t", "image.coils: 1 cannot unfold"),
        ("image: {coils: 4}\nsequence: {kind: flair-7t, acceleration: [3, 2]}", "4 cannot unfold"),
        (
            "image: {coils: 1}\nsequence: {kind: flair-3t, calibration_lines: 100}",
            "image.coils: 1 cannot unfold",
        ),
        ("image: {}\nsequence: {kind: flair-7t, acceleration: [8, 4]}", "cannot unfold"),
        ("image: {slab_mm: 4}", "image.slab_mm"),
        ("image: {}\nsequence: {kind: flair-7t, matrix: [1024, 512, 512]}", "raise image.resol"),
        ("image: {raw: true, coils: 32}\nsequence: mp2rage-3t\ntracker: none", "samples in memory"),
        ("image: {}\nsequence: {kind: flair-7t, matrix: [4, 64, 64]}", "too few"),
        ("image: {}\nsequence: {kind: tof, acceleration: 16, matrix: [16, 16, 16]}", "most of"),
    ],
)
def test_an_image_that_cannot_be_made_is_refused(cli, command, text, message):
    Path("s.yaml").write_text(text)
    result = cli(command, "s.yaml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert "s.yaml" in result.stderr


def test_check_gives_the_ti_that_nulls_csf_as_the_console_measures_it(cli):
    found = json.loads(cli("check", "flair-3t", "--json").stdout)
    assert found["csf_null_ti_ms"] == pytest.approx(1800, abs=2)


def test_check_warns_when_the_inversion_nulls_the_navigators_fat(cli):
    assert "nulls fat" not in cli("check", "t1-flair").stdout
    assert "nulls fat" in cli("check", "t1-flair", "--set", "sequence.inverts_fat=true").stdout


def test_a_scan_with_no_image_loads_only_its_settings_and_the_names_of_its_scores():
    code = """
import sys, twin
twin.run({"registration": "statistical"})
print(sorted(name for name in sys.modules if name.startswith(("twin.imaging.", "finufft"))))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "['twin.imaging.scores', 'twin.imaging.settings']\n"


def test_the_folder_holds_the_image_and_its_plots(tmp_path):
    step = {"kind": "step", "at_s": 33.5, "shift_mm": [3, 0, 1], "turn_deg": [0, 0, 5]}
    keys = {
        "sequence": SMALL,
        "registration": "ideal",
        "motion": {"kind": "synthetic", "parts": [step]},
        "image": {"raw": True, "coils": 2},
    }
    run = twin.run(keys, out=tmp_path)
    assert scan_metrics(twin.load(keys)).items() <= run.summary.items()
    for name in "planes", "reference_planes":
        saved, made = getattr(ScanResult.load(tmp_path).image, name), getattr(run.image, name)
        np.testing.assert_equal(saved, made)
    assert {"image.svg", "csf.svg"} <= {path.name for path in tmp_path.iterdir()}
    assert (tmp_path / "raw.h5").exists()
    nifti = nibabel.load(tmp_path / "image.nii.gz")
    assert nibabel.aff2axcodes(nifti.affine) == ("R", "A", "S")
    assert nifti.affine @ [14, 17, 16, 1] == pytest.approx([0, 0, 0, 1], abs=1e-4)


def test_one_head_in_any_orientation_gives_one_image(imaged, tmp_path):
    parts = twin.load({}).head.load().parts[:, ::2, ::2, ::2]
    labels = np.pad(np.where(parts.sum(axis=0) > 127, parts.argmax(axis=0) + 1, 0), 8)
    labels = labels.astype(np.uint8)
    ras = nibabel.Nifti1Image(labels, np.diag([2.0, 2, 2, 1]))
    turn = from_euler([0, 0, 0, 5, 0, 0])
    oblique = ndimage.affine_transform(labels, turn, order=0)
    stored = {
        "ras": ras,
        "las": ras.as_reoriented([[0, -1], [1, 1], [2, 1]]),
        "lps": ras.as_reoriented([[0, -1], [1, -1], [2, 1]]),
        "oblique": nibabel.Nifti1Image(oblique, ras.affine @ turn),
    }
    tissues = {"fat": 1, "white": 2, "grey": 3, "csf": 4, "other": 5}
    runs = {}
    for name, nifti in stored.items():
        nibabel.save(nifti, path := tmp_path / f"{name}.nii")
        head = {"kind": "file", "path": path, "contains": "labels", "tissues": tissues}
        runs[name] = imaged(sequence=SMALL, head=head)
    images = {name: run.image.image for name, run in runs.items()}
    for name, tolerance in (("las", 1e-4), ("lps", 1e-4), ("oblique", 0.1)):
        error = np.linalg.norm(images[name] - images["ras"]) / np.linalg.norm(images["ras"])
        assert error < tolerance
    assert runs["ras"].head is not None
