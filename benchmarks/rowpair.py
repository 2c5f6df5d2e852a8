"""Row pairs on one thread: the time for a pair, and what `correct` gains on heads it never saw.

With `--all` it runs every kind of motion, on the numbers of slices given in docs/rowpair.md.
"""

import sys
from time import process_time

import numpy as np

from motion_models.scores import scores
from twin.rowpair import thesis
from twin.rowpair.correction import correct, reconstruct
from twin.rowpair.datasets import Dataset
from twin.rowpair.experiments import pair_ms
from twin.rowpair.heads import Heads, Split
from twin.rowpair.lessons import NARROW_PX
from twin.rowpair.planar import TURN, in_space
from twin.rowpair.scan import Scan
from twin.rowpair.single import SingleNetwork
from twin.rowpair.trials import Movement, draw_poses, trial
from twin.threads import one_thread

HEADS = {"procedural": Heads(Split.TEST, 3), "Colin27": Heads(Split.COLIN27)}
FEW: dict[Movement, int] = {"turn": 20, "still": 10}
ALL: dict[Movement, int] = {
    "turn": 40,
    "still": 20,
    "turn-steadily": 15,
    "turn-and-shift": 15,
    "turn-quickly": 10,
    "slight": 10,
    "jerk": 10,
}


def one_slice(
    heads: Heads, movement: Movement, network: SingleNetwork, rng: np.random.Generator
) -> list[float]:
    case = trial(heads.axial(rng), draw_poses(movement, rng), rng)
    scan = Scan.of(case.kspace)
    start = process_time()
    found = correct(scan, estimator=network)
    seconds = process_time() - start
    to_mm = [scan.pixel_mm, scan.pixel_mm, 1]
    before = case.ssim(found.original)
    peers = (reconstruct(scan, poses) for poses in (found.network_poses / to_mm, case.poses_px))
    return [
        before,
        case.ssim(found.image) - before,
        *(case.ssim(image * scan.unit) - before for image in peers),
        np.median(scores(in_space(found.poses), in_space(case.poses_px * to_mm))),
        seconds,
        found.kept == "corrected",
    ]


def main() -> None:
    network = SingleNetwork()
    print(
        f"one pair            {pair_ms(network, 2, 300):6.2f} ms   (thesis {thesis.PAIR_MS:g} ms)"
    )
    print(f"a window of 9 rows  {8 * pair_ms(network, 9, 100):6.2f} ms")
    print(f"a pair, 127 at once {pair_ms(network, 128, 20):6.2f} ms")
    narrow, rng = Dataset(NARROW_PX, 50), np.random.default_rng(50)
    for row, his in ((0, 0.7), (64, 0.3), (126, 0.7)):
        pairs, truth = narrow.pairs(np.full(10_000, row), rng)
        error = np.abs(network.estimate(pairs, row).values[:, 0] - truth)[:, TURN].mean()
        print(f"narrow range, SNR 50, row {row:3}: {error:.3f} deg (thesis {his})")
    print("\nMedians: SSIM before; its gain by `correct`, the network alone and the true poses")
    print(f"{'':26} before correct network   truth pose, mm seconds  least gain  corrected")
    for name, heads in HEADS.items():
        for number, (movement, count) in enumerate((ALL if "--all" in sys.argv else FEW).items()):
            rng = np.random.default_rng([heads.split, number])
            found = np.array([one_slice(heads, movement, network, rng) for _ in range(count)])
            medians = "".join(f"{value:8.3f}" for value in np.median(found[:, :-1], 0))
            kept = f"{found[:, -1].sum():.0f} of {count}"
            print(f"{name:11}{movement:14}{medians}{found[:, 1].min():13.3f}{kept:>11}", flush=True)


if __name__ == "__main__":
    with one_thread():
        main()
