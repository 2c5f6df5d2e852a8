"""Row pairs on one thread: their speed, and what `correct` gains on heads that it never saw.

    python benchmarks/rowpair.py                       # the time for a pair and for a slice
    python benchmarks/rowpair.py smooth abrupt varied  # the gains, in about twelve minutes

The table has the median SSIM before, and the median gain from the correction, from the network's
poses alone and from the true poses. SSIM is that of magnitudes, averaged inside the head, with the
reference's maximum as its range and with no alignment. The script fails if any slice loses more
than 0.01. Rajwade (2019) shows one brain, whose SSIM rose from 0.325 to 0.733.

Half of the slices are of Colin27. They have T1, T2 or FLAIR contrast, shading and a smooth phase.
They are drawn at 1-1.2 mm, and scanned with 128 rows over 230-280 mm at an SNR of 50, which is the
object's mean magnitude over the noise in one channel. Those of `varied` have 64 to 160 rows and an
SNR of 10 to 200.
"""

import argparse
from itertools import product
from time import process_time
from typing import Literal, get_args

import numpy as np

from motion_models.poses import Floats
from motion_models.scores import scores
from twin.learning import Split
from twin.report.console import print_table
from twin.rowpair import thesis
from twin.rowpair.benchmark import pair_ms
from twin.rowpair.correction import correct, reconstruct
from twin.rowpair.datasets import (
    COLIN27,
    Heads,
    SimulatedScan,
    draw_poses,
    simulate_scan,
)
from twin.rowpair.estimator import in_space
from twin.rowpair.network import SingleNetwork
from twin.rowpair.scan import RowScan
from twin.threads import one_thread

Abrupt = Literal["jerks", "twitch", "translation", "central", "jerk-in-drift"]

HEADS = (Heads(Split.TEST, 3), COLIN27)
GROUPS = {
    "smooth": {"still": 8, "turn": 16, "turn-and-shift": 12, "turn-steadily": 12, "slight": 12},
    "abrupt": {"jerk": 50, "turn-quickly": 50},
    "varied": dict.fromkeys(get_args(Abrupt), 8),
}
"""How many slices have each kind of motion."""
TITLES = {
    "still": "Still",
    "turn": "Part of a sine, 10-30 deg",
    "turn-and-shift": "The same about a pivot",
    "turn-steadily": "Linear, 10-30 deg",
    "slight": "Smooth, 2-5 deg",
    "jerk": "A jerk of 2-5 deg",
    "turn-quickly": "10-30 deg in 10-30 rows",
    "jerks": "Two to four jerks",
    "twitch": "A twitch, there and back",
    "translation": "A jerk with no rotation",
    "central": "A move at the centre",
    "jerk-in-drift": "A jerk during a drift",
}
LARGEST_LOSS = 0.01


def draw_abrupt_poses(movement: Abrupt, size: int, rng: np.random.Generator) -> Floats:
    """Like `draw_poses`, for `size` rows and moves that share no pivot.

    Each move is of up to 3 pixels along each axis and 8 deg. There are two to four `jerks` at any
    rows. A `twitch` goes and comes back, a `translation` is a jerk with no rotation, a `central`
    move is within three rows of the centre, and a drift is a linear move over the whole scan.
    """
    rows = np.arange(size)

    def move(course: Floats) -> Floats:
        return np.outer(course, rng.uniform(-1, 1, 3) * [3, 3, 8])

    def jerk() -> Floats:
        return move(np.heaviside(rows - rng.integers(1, size), 1))

    if movement == "jerks":
        poses = np.sum([jerk() for _ in range(rng.integers(2, 5))], 0)
    elif movement == "twitch":
        apart = (rows / size - rng.uniform(0.1, 0.9)) / rng.uniform(0.01, 0.1)
        poses = move(np.exp(-(np.abs(apart) ** rng.choice([2, 20]))))
    elif movement == "translation":
        poses = jerk() * [1, 1, 0]
    elif movement == "central":
        poses = move(np.tanh((rows - size // 2 - rng.uniform(-3, 3)) / rng.choice([0.01, 2])) / 2)
    else:
        poses = jerk() + move(rows / size)
    relative: Floats = poses - poses[size // 2]
    return relative


def draw_scan(movement: str, number: int, seed: int) -> SimulatedScan:
    """Procedural heads and Colin27 take turns. The varied kinds also vary the matrix and SNR."""
    rng = np.random.default_rng([seed, number, *movement.encode()])
    head = HEADS[number % 2].axial(rng)
    if movement not in GROUPS["varied"]:
        return simulate_scan(head, draw_poses(movement, rng), rng)
    size, snr = int(rng.choice([64, 96, 128, 160])), rng.choice([10, 20, 50, 200])
    return simulate_scan(head, draw_abrupt_poses(movement, size, rng), rng, snr)


def one_slice(case: SimulatedScan, network: SingleNetwork) -> list[float]:
    """The SSIM before, its three gains, the error of the poses, and whether it was corrected."""
    scan = RowScan.of(case.kspace)
    found = correct(scan, estimator=network)
    to_mm = [scan.pixel_mm, scan.pixel_mm, 1]
    before = case.ssim(found.original)
    peers = (reconstruct(scan, poses) for poses in (found.network_poses / to_mm, case.poses_px))
    return [
        before,
        case.ssim(found.image) - before,
        *(case.ssim(image * scan.unit) - before for image in peers),
        np.median(scores(in_space(found.poses), in_space(case.poses_px * to_mm))),
        found.kept == "corrected",
    ]


def print_times(network: SingleNetwork, seed: int) -> None:
    pair, window, whole = (pair_ms(network, *sizes) for sizes in ((2, 300), (9, 100), (128, 20)))
    print(f"one pair             {pair:6.2f} ms   (thesis {thesis.PAIR_MS:g} ms)")
    print(f"a window of 9 rows   {8 * window:6.2f} ms")
    print(f"a pair, 127 at once  {whole:6.2f} ms")
    times_s = []
    for movement, number in product(("turn", "jerk"), range(5)):
        scan, start_s = RowScan.of(draw_scan(movement, number, seed).kspace), process_time()
        correct(scan, estimator=network)
        times_s.append(process_time() - start_s)
    print(f"correcting a slice   {np.median(times_s):6.2f} s")


def print_gains(counts: dict[str, int], network: SingleNetwork, seed: int) -> float:
    """Print a row of medians for each kind of motion, and return the least gain."""
    rows, least = [], []
    for movement, count in counts.items():
        found = np.array([one_slice(draw_scan(movement, n, seed), network) for n in range(count)])
        *ssim, error_mm = np.median(found[:, :-1], 0)
        least.append(found[:, 1].min())
        kept = f"{found[:, -1].sum():.0f} of {count}"
        cells = [f"{value:z.3f}" for value in (*ssim, least[-1])]
        rows.append([TITLES[movement], kept, *cells, f"{error_mm:.2f}"])
    gains = "Gain", "Network\nalone", "True\nposes", "Least\ngain"
    print_table(rows, ["Motion", "Slices\ncorrected", "SSIM\nbefore", *gains, "Pose\nerror, mm"])
    return min(least)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}")
    parser.add_argument("--seed", type=int, default=1000, help="other slices")
    options, network = parser.parse_args(), SingleNetwork()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group is called {unknown.pop()}")
    if not options.groups:
        print_times(network, options.seed)
        return
    counts = {kind: count for name in options.groups for kind, count in GROUPS[name].items()}
    if (loss := -print_gains(counts, network, options.seed)) > LARGEST_LOSS:
        raise SystemExit(f"A slice lost {loss:.3f} of SSIM")


if __name__ == "__main__":
    with one_thread():
        main()
