"""Several trains and several TEs."""

import math

import numpy as np
import pytest
from scipy import ndimage

import twin
from twin.scan.result import ScanResult
from twin.scenario.source import source_of
from twin.studies.criteria import metric_names

SMALL = {"kind": "mp2rage-7t", "matrix": [32, 30, 24]}
SWI = {"kind": "swi-7t", "matrix": [32, 26, 20], "echoes": 20}
STILL = {"tracker": "none", "motion": "still", "b0": "none"}


def pure(run, tissue):
    """The voxels that lie well inside a tissue of the shipped head."""
    head = twin.load({}).head.load()
    to_head = np.linalg.inv(head.grid.affine) @ run.image.affine
    share = ndimage.uniform_filter(head.fraction(tissue), 5)
    return (
        ndimage.affine_transform(share, to_head, output_shape=run.image.image.shape, order=1) > 0.97
    )


def test_the_uniform_image_and_its_t1_map_have_each_tissues_value():
    run = twin.run(STILL | {"sequence": "mp2rage-7t", "image": {"resolution_mm": 3, "snr": 1e4}})
    expected = {"white": (-0.012, 1220), "grey": (-0.372, 2132), "csf": (-0.479, 4300)}
    for tissue, (uniform, t1_ms) in expected.items():
        inside = pure(run, tissue)
        assert np.median(run.image.image[inside]) == pytest.approx(uniform, abs=0.01)
        rel = 0.03 if tissue == "csf" else 0.02  # The curve is flatter there.
        assert np.median(run.image.t1[inside]) == pytest.approx(t1_ms, rel=rel)
    assert run.summary["image_t1_error_ms"] < 2


def test_the_echoes_decay_with_t2_star_and_the_image_is_their_rms():
    run = twin.run(STILL | {"sequence": "swi-7t", "image": {"resolution_mm": 5, "snr": 1e4}})
    echoes = run.image.contrasts
    np.testing.assert_allclose(run.image.image, np.sqrt((echoes**2).mean(axis=3)), rtol=1e-5)
    white = np.median(echoes[pure(run, "white")], axis=0)
    assert white / white[0] == pytest.approx(np.exp(-np.array([0, 6, 12, 18]) / 26.8), rel=0.02)
    assert max(run.summary["image_nrmse_by_echo"]) < 1e-3


def test_retrospective_correction_puts_both_trains_in_one_pose():
    """The head is elsewhere during each second train, which only the T1 map's error shows."""
    keys = {"sequence": SMALL | {"partial_fourier": 1}, "b0": "none", "policy": "none"}
    steps = [
        {"kind": "step", "at_s": 6 * shot + at_s, "shift_mm": [0, mm, 0], "duration_s": 0.1}
        for shot in range(30)
        for at_s, mm in ((1.5, 2), (4.5, -2))
    ]
    keys |= {"motion": {"kind": "synthetic", "parts": steps}, "image": {"resolution_mm": 7}}
    keys["tracker"] = {"kind": "camera", "noise_mm": 0, "noise_deg": 0}
    plain, corrected = (twin.run(keys, {"image.retrospective": on}).summary for on in (False, True))
    assert corrected["image_t1_error_ms"] < 0.05 * plain["image_t1_error_ms"]


def test_every_contrast_is_saved_shown_and_loaded(tmp_path):
    run = twin.run({"sequence": SMALL, "tracker": "none", "image": {"resolution_mm": 7}})
    run.save(tmp_path / "run")
    loaded = ScanResult.load(tmp_path / "run").image
    assert loaded.contrasts.shape == (*run.image.image.shape, 2)
    for name in ("contrasts", "reference_contrasts", "t1", "reference_t1"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(run.image, name))
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert "Each contrast" in page
    assert "Error of the T1 map" in page


def test_a_study_has_a_column_for_each_te_and_one_for_the_worst():
    keys = {"sequence": SWI, "tracker": "none", "image": {"resolution_mm": 8}}
    [scan] = twin.evaluate(keys, subjects=1, jobs=0).to_dict("records")
    for name in ("phase_error_rad", "image_nrmse_by_echo"):
        assert scan[name] == max(scan[f"{name}.{echo}"] for echo in range(4))
    assert scan["phase_error_rad.3"] / scan["phase_error_rad.0"] == pytest.approx(23 / 5)
    assert {name for name in scan if name.startswith(("image_", "phase_"))} == {
        name for name in metric_names(source_of(keys)) if name.startswith(("image_", "phase_"))
    }


def raw_of(tmp_path, keys):
    import ismrmrd

    run = twin.run(STILL | {"image": {"resolution_mm": 10, "raw": True, "snr": 1e4}}, keys)
    run.image.raw.write(tmp_path / "raw.h5")
    with ismrmrd.File(str(tmp_path / "raw.h5"), "r") as file:
        return file["dataset"].header, file["dataset"].acquisitions[:]


@pytest.mark.parametrize(
    ("sequence", "tr", "te", "ti", "flip"),
    [
        (SMALL | {"te_ms": 2}, [6000], [2], [800, 2700], [4, 5]),
        (SWI, [28], [5, 11, 17, 23], [], [12]),
    ],
)
def test_raw_data_have_every_line_of_every_contrast_once(tmp_path, sequence, tr, te, ti, flip):
    import ismrmrd

    header, acquisitions = raw_of(tmp_path, {"sequence": sequence})
    values, count = header.sequenceParameters, max(len(te), len(ti))
    assert (values.TR, values.TE, values.TI, values.flipAngle_deg) == (tr, te, ti, flip)
    assert header.encoding[0].encodingLimits.contrast.maximum == count - 1
    places = [(a.idx.kspace_encode_step_1, a.idx.kspace_encode_step_2) for a in acquisitions]
    counters = {(a.idx.contrast, *place) for a, place in zip(acquisitions, places, strict=True)}
    assert len(counters) == len(acquisitions) == count * len(set(places))
    times_us = [2500 * a.acquisition_time_stamp + a.user_int[0] for a in acquisitions]
    assert (np.diff(times_us) > 0).all()
    last = [a.idx.contrast for a in acquisitions if a.is_flag_set(ismrmrd.ACQ_LAST_IN_CONTRAST)]
    assert last == list(range(count))


@pytest.mark.parametrize("axes", ["xyz", "yxz"])
def test_raw_data_gain_the_phase_of_a_drift_in_either_frame(tmp_path, axes):
    b0 = {"drift_hz_per_min": 30, "breathing_hz": 0}
    steady, drifting = (
        raw_of(tmp_path, {"sequence": SWI | {"axes": axes, "matrix": [16, 12, 10]}, "b0": field})[1]
        for field in ("none", b0)
    )
    row = max(range(3, len(steady), 4), key=lambda n: abs(steady[n].data[0, 8]))
    time_s = steady[row - 3].acquisition_time_stamp * 0.0025  # That of the excitation's first TE.
    gained = np.angle(drifting[row].data[0, 8] / steady[row].data[0, 8])
    assert gained == pytest.approx(2 * math.pi * time_s / 2 * 0.023, rel=0.01)
