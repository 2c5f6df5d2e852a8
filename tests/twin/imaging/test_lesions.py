"""The lesions, and the observer that looks for them."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import twin
from twin.anatomy.grid import Grid
from twin.imaging.lesions import STRENGTH, Observer, lesion_balls, lesion_places
from twin.imaging.parts import scored_slabs
from twin.imaging.plan import plan_image
from twin.imaging.reference import reference_at_rest
from twin.scan.pipeline import scan_metrics

D_PRIME, STILL = "image_lesion_detectability", "image_still_lesion_detectability"
KEYS = {"sequence": "flair-7t", "tracker": "none", "b0": "none", "motion": "still", "image": {}}


def test_lesions_are_small_apart_and_in_white_matter():
    head = twin.load({}).head.load()
    places = lesion_places(head, 300)
    assert len(places) == 300
    assert 2 <= places[:, 3].min() < places[:, 3].max() <= 4
    assert pdist(places[:, :3]).min() >= 7
    white, volume_mm3 = head.fraction("white"), 0
    for box, ball in lesion_balls(places, head.grid):
        assert white[box][ball > 0].min() > 0.95
        volume_mm3 += ball.sum() / STRENGTH
    assert volume_mm3 == pytest.approx((np.pi / 6 * places[:, 3] ** 3).sum(), rel=0.15)


@pytest.mark.parametrize("voxel_mm", [(0.65, 0.65, 0.65), (1, 1, 1), (1.17, 1.17, 1.4)])
@pytest.mark.parametrize("diameter_mm", [2, 3, 4])
def test_in_white_noise_d_prime_is_the_lesions_norm_over_the_noise(voxel_mm, diameter_mm):
    grid = Grid.about_origin((21, 21, 21), np.array(voxel_mm, float))
    image = np.zeros(grid.shape)
    [(box, ball)] = lesion_balls(np.array([[0, 0, 0, diameter_mm]]), grid)
    image[box] = ball
    observer = Observer.of(grid, 0)
    [lesion] = image[observer.patches(np.array([[10, 10, 10]]))]
    noise = np.random.default_rng(0).normal(0, 0.05, (10_000, len(lesion)))
    found = observer.detectability(lesion, lesion, noise)
    assert found == pytest.approx(np.linalg.norm(image[10]) / 0.05, rel=0.05)


def test_a_still_scans_d_prime_is_that_of_its_lesions_image_in_its_noise():
    """With no shutter the noise is white. The lesions' image is what planting them adds."""
    scenario = twin.load(KEYS, {"sequence.shutter": "none"})
    found, head = scan_metrics(scenario), scenario.head.load()
    plan = plan_image(scenario.sequence.protocol(), scenario.image)
    parts = scored_slabs(plan, head, scenario.image.slab_mm)
    planted, plain = (reference_at_rest(parts, head, count) for count in (300, 0))
    at = Observer.of(parts.grid, 0).patches(planted.regions.lesions)
    lesion = (planted.combined.image - plain.combined.image)[at].mean(axis=0)
    assert found[STILL] == pytest.approx(np.linalg.norm(lesion) * 20 / planted.combined.level, 0.05)
    assert found[D_PRIME] == pytest.approx(found[STILL], rel=0.005)


def test_d_prime_falls_as_motion_grows():
    def scanned(size):
        sway = {"kind": "breathing", "shift_mm": [0, size, size], "turn_deg": [size, 0, 0]}
        return scan_metrics(twin.load(KEYS | {"motion": {"kind": "synthetic", "parts": [sway]}}))

    scans = [scanned(size) for size in (0.1, 0.4, 1.6)]
    found = [scans[0][STILL], *(scan[D_PRIME] for scan in scans)]
    assert (np.diff(found) < 0).all()
    assert found[-1] < found[0] / 3


def test_no_lesions_give_no_scores_of_them(imaged):
    summary = imaged(image__lesions=0, image__resolution_mm=8).summary
    assert {value for key, value in summary.items() if "lesion" in key} == {None}
