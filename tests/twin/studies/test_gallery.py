from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twin
from twin.metrics.table import RESIDUAL
from twin.results import CommandResult
from twin.scan.pipeline import measure
from twin.studies import gallery as galleries

STUDY = """
motion: nodding
registration: ideal
image: {resolution_mm: 6}
subjects: 3
arms:
  uncorrected: {policy: none}
  still: {motion: still}
  no image: {image: none}
  coarser: {image.resolution_mm: 8}
"""


def test_a_lone_arms_image_is_not_ranked():
    keys = {"sequence": {"kind": "flair-7t", "shots": 12}, "registration": "ideal", "subjects": 1}
    found = twin.compare(keys | {"image": {"resolution_mm": 8}}, jobs=0)
    ssim = found.scans["image_ssim"].mean()
    assert f"Its mean image SSIM is {ssim:.3f} at 8" in found.summary["verdict"]


def test_a_comparison_shows_the_median_subjects_images_and_redraws_them(cli):
    Path("s.yaml").write_text(STUDY)
    printed = cli("compare", "s.yaml", "--out", "out", "--jobs", 0).stdout
    assert "Over 3 subjects" in printed
    assert "SSIM, from best to worst: still 1.000" in printed

    gallery = CommandResult.load(Path("out")).arrays["image_plots"]
    ssim = pd.read_csv("out/scans.csv").groupby("subject")["image_ssim"].min()
    assert ssim[int(gallery["subject"])] == ssim.median()
    assert {key.split(".")[0] for key in gallery} == {"subject", "0", "1", "3"}
    assert np.array_equal(gallery["0.0.axial"], gallery["1.0.axial"])
    assert sorted(path.stem for path in Path("out").glob("images-*")) == ["images-1", "images-2"]
    moved, still = (np.abs(gallery[f"{arm}.1.axial_difference"]).max() for arm in (0, 1))
    assert moved > 20 * still

    drawn = Path("out/images-2.svg").read_bytes()
    Path("out/images-2.svg").unlink()
    assert cli("report", "out").exit_code == 0
    assert Path("out/images-2.svg").read_bytes() == drawn


def test_an_exams_gallery_has_each_scan_as_it_was_played_after_the_rescans_before_it(monkeypatch):
    small = {"kind": "flair-7t", "matrix": [32, 32, 24], "echoes": 60}
    scans = {"a": {"rescan_above_mm": 0.001}, "b": {"image": {"resolution_mm": 8}}}
    keys = {"sequence": small, "registration": "ideal", "subjects": 1, "exam": {"scans": scans}}
    drawn, planes_of = [], galleries.scan_planes
    monkeypatch.setattr(galleries, "scan_planes", lambda s: drawn.append(s) or planes_of(s))
    found = twin.compare(keys | {"arms": {"plain": {"tracker": "none"}, "imoco": {}}}, jobs=0)
    assert list(found.arrays) == ["b.image_plots"]
    assert found.scans["a.rescan_percent"].tolist() == [100, 100]
    again = [measure(scan)[RESIDUAL] for scan in drawn]
    assert again == pytest.approx(found.scans[f"b.{RESIDUAL}"].tolist())
    assert "images-1" in found.plots
    assert found.document().sheet.picture.title == "One patient's images, in the scan b"
