import finufft
import numpy as np
import pytest

from twin.rowpair.blur import Blur
from twin.rowpair.correction import correct, reconstruct
from twin.rowpair.objects import SIZE, image_of
from twin.rowpair.scan import Scan
from twin.rowpair.trials import ROWS, draw_poses, trial


def sampled(head, shape, fov_px, turn_deg, shift_px=0.0):
    """K-space of any shape, in double precision and with none of the product's encoding."""
    ky, kx = np.ix_(*((np.arange(n) - n // 2) / fov for n, fov in zip(shape, fov_px, strict=True)))
    turn = np.radians(turn_deg)[:, None]
    u, v = kx * np.cos(turn) + ky * np.sin(turn), ky * np.cos(turn) - kx * np.sin(turn)
    x, y = (2 * np.pi * head.voxel_px[0] * k.ravel() for k in (u, v))
    samples = finufft.nufft2d2(x, y, head.image.astype(complex), isign=-1, nthreads=1)
    return samples.reshape(shape) * np.exp(-2j * np.pi * kx * np.reshape(shift_px, (-1, 1)))


def test_smooth_turns_gain_nearly_as_much_ssim_as_with_the_true_poses(network, colin27, rng):
    shares = []
    for movement in ("turn", "turn", "turn-and-shift", "turn-steadily"):
        case = trial(colin27.axial(rng), draw_poses(movement, rng), rng)
        scan, before = Scan.of(case.kspace), case.ssim(image_of(case.kspace))
        best = case.ssim(reconstruct(scan, case.poses_px) * scan.unit)
        assert best > 0.96
        shares.append(
            (case.ssim(correct(scan, estimator=network).image) - before) / (best - before)
        )
    assert np.median(shares) > 0.9
    assert min(shares) > 0.5


@pytest.mark.parametrize(("snr", "factor"), [(50, 1e-30j), (5, 1e12), (np.inf, -1)])
def test_a_still_scan_is_left_as_it_was(network, colin27, rng, snr, factor):
    kspace = trial(colin27.axial(rng), draw_poses("still", rng), rng, snr).kspace.astype(complex)
    found = correct(Scan.of(kspace * factor), estimator=network)
    assert found.kept == "original"
    assert not found.reacquire.any()
    assert not found.poses.any()
    plain = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace)))
    assert np.abs(found.image / factor - plain).max() < 1e-5


def test_the_rows_after_a_jerk_are_flagged(network, colin27, rng):
    poses = np.outer(ROWS >= 80, [1.0, 0, 3])
    found = correct(Scan.of(trial(colin27.axial(rng), poses, rng).kspace), estimator=network)
    assert np.flatnonzero(found.scores_mm > 1).tolist() == list(range(80, SIZE))
    assert found.reacquire[80:].all()
    assert not found.reacquire[:79].any()
    assert found.poses[90] == pytest.approx([2, 0, 3], abs=0.3)
    assert found.scores_mm[90] == pytest.approx(2 + 128 * np.sin(np.radians(1.5)), rel=0.1)


def test_a_quick_turn_is_marked_as_too_fast(network, colin27, rng):
    poses = np.outer(np.tanh((ROWS - 90) / 8) + 1, [0, 0, 8])
    assert correct(
        Scan.of(trial(colin27.axial(rng), poses, rng).kspace), estimator=network
    ).too_fast


def test_motion_too_wild_to_undo_is_not_passed_as_stillness(network, colin27, rng):
    poses = np.zeros((SIZE, 3))
    poses[:, 2] = np.cumsum(rng.uniform(-5, 5, SIZE))
    found = correct(Scan.of(trial(colin27.axial(rng), poses, rng).kspace), estimator=network)
    assert found.reacquire.sum() > 60


@pytest.mark.parametrize(("shape", "fov_px"), [((97, 192), (128, 256)), ((160, 160), (128, 128))])
def test_other_matrices_and_an_oversampled_readout(network, colin27, rng, shape, fov_px):
    head, course = colin27.axial(rng), (np.arange(shape[0]) - shape[0] // 2) / shape[0]
    kspace = sampled(head, shape, fov_px, 14 * course, 3 * course)
    found = correct(Scan.of(kspace, 2 * fov_px[1], 2 * fov_px[0]), estimator=network)
    truth = np.outer(course, [6, 0, 14])
    assert not found.too_fast
    assert np.median(np.abs(found.poses - truth), 0) == pytest.approx([0, 0, 0], abs=0.25)
    still = image_of(sampled(head, shape, fov_px, 0 * course))
    assert np.linalg.norm(found.image - still) < 0.6 * np.linalg.norm(image_of(kspace) - still)


def test_the_gradient_of_blur_is_that_of_finite_differences(colin27, rng):
    case = trial(colin27.axial(rng), draw_poses("turn-and-shift", rng), rng)
    blur, poses = Blur(Scan.of(case.kspace), 32), 0.8 * case.poses_px
    _, gradient = blur(poses)
    for axis in np.eye(3):
        nudge = 0.01 * np.sign(gradient) * axis
        change = (blur(poses + nudge)[0] - blur(poses - nudge)[0]) / 2
        assert change == pytest.approx((gradient * nudge).sum(), rel=0.03)
