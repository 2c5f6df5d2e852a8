"""Images by processor time, and their k-space beside TorchIO's `RandomMotion`.

python benchmarks/images.py          # all of these
python benchmarks/images.py k-space  # a moving head's k-space beside TorchIO, of the `bench` extra
python benchmarks/images.py study    # a study's scan with its default image
python benchmarks/images.py run      # `twin run flair-7t` at the protocol's resolution
python benchmarks/images.py large    # a whole MP2RAGE at 0.65 mm, with 4 coils

`--beside ef9195c` also times `study` and `run` in release 0.3.0, whose studies image at 2 mm.
Each case runs in a process of its own, on one thread, so that its peak memory is its own.
"""

import json
import resource
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from _trees import ROOT, Trees, benchmark, print_costs, watched

POSES = 150
SHAPE = (112, 112, 88)
VOXEL_MM = 2.0
STUDIED = ("flair-7t", "mprage-3t", "flair-2d")
LARGE = {"matrix": [368, 344, 256], "fov_mm": [239.2, 223.6, 166.4], "acceleration": 3}


def ours(image: np.ndarray) -> Callable[[], object]:
    """One image's k-space, with a pose for each of 150 runs of lines, and its inverse FFT."""
    from motion_models.poses import from_euler
    from twin.acquisition.encoding import Encoding, k_axis
    from twin.anatomy.grid import Grid

    def run(image: np.ndarray = image) -> object:
        shape = image.shape
        grid = Grid.about_origin(shape, np.full(3, VOXEL_MM))
        axes = [k_axis(n, n * VOXEL_MM) for n in shape]
        k = np.stack(np.meshgrid(*axes[:2], 0, indexing="ij"), -1).reshape(-1, 3)
        poses = from_euler(np.random.default_rng(0).uniform(-2, 2, (POSES, 6)))
        groups, readouts = np.arange(len(k)) * POSES // len(k), (np.eye(3)[2], axes[2])
        samples = Encoding(grid, k, poses, groups, readouts).simulate(image).reshape(shape)
        return np.abs(np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(samples))))

    run(image[:16, :16, :16])
    return run


def torchio(image: np.ndarray) -> Callable[[], object]:
    """The same job: it resamples and transforms the image once for each pose."""
    import torchio as tio

    def moved(image: np.ndarray, poses: int) -> object:
        volume = tio.ScalarImage(tensor=image[None], affine=np.diag([VOXEL_MM] * 3 + [1]))
        return tio.RandomMotion(degrees=2, translation=2, num_transforms=poses - 1)(volume)

    moved(image[:16, :16, :16], 2)
    return lambda: moved(image, POSES)


def head_at_2_mm() -> np.ndarray:
    """Colin27, in the middle of the grid."""
    from twin.acquisition.line_weights import BRIGHTNESS
    from twin.anatomy.settings import Colin27Settings

    head = Colin27Settings().load().image(BRIGHTNESS)[::2, ::2, : 2 * SHAPE[2] : 2]
    spare = np.subtract(SHAPE, head.shape)
    return np.pad(head, [(n // 2, n - n // 2) for n in spare])


def median_cpu_s(*runs: Callable[[], object]) -> float:
    times = []
    for run in runs:
        start = process_time()
        run()
        times.append(process_time() - start)
    return float(np.median(times))


def time_k_space(who: str) -> float:
    """Ours is too short for one timing to be trusted."""
    image = head_at_2_mm()
    return median_cpu_s(*[ours(image)] * 7) if who == "ours" else median_cpu_s(torchio(image))


def time_study(name: str) -> float:
    """One uncorrected child with the default image, once another has made the still one."""
    import twin

    scenario = twin.load({"sequence": name, "motion": "child", "tracker": "none", "image": {}})
    first, *rest = (partial(twin.evaluate, scenario, subjects=[n], jobs=0) for n in range(4))
    first()
    return median_cpu_s(*rest)


def time_large(name: str) -> float:
    """Coils are taken in turn, so more of them would need more time and no more memory."""
    import twin

    keys = {f"sequence.{key}": value for key, value in LARGE.items()}
    keys |= {"tracker": "none", "image": {"coils": 4}}
    return median_cpu_s(partial(twin.run, name, keys, out="large"))


def child(job: Callable[[str], float], name: str, tree: Path, folder: Path) -> list[float]:
    """A job's CPU time in a new process of this tree, and that process's peak megabytes."""
    program = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import images"
    words = ["-c", f"{program}; images.measure(images.{job.__name__}, {name!r})"]
    return list(json.loads(watched(words, tree, folder)[0]))


def measure(job: Callable[[str], float], name: str) -> None:
    cpu_s = job(name)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([cpu_s, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)]))


def print_k_space(trees: Trees, folder: Path) -> None:
    (own_s, own_mb), (peer_s, peer_mb) = (
        child(time_k_space, who, ROOT, folder) for who in ("ours", "TorchIO")
    )
    print(
        f"k-space of {POSES} poses at 2 mm: {own_s:.2f} s and {own_mb:.0f} MB; TorchIO "
        f"{peer_s:.1f} s and {peer_mb:.0f} MB; {peer_s / own_s:.0f} times as fast"
    )


def print_study(trees: Trees, folder: Path) -> None:
    for name in STUDIED:
        costs = {label: child(time_study, name, tree, folder) for label, tree in trees.items()}
        print_costs(f"a study's scan of {name}", costs)


def print_run(trees: Trees, folder: Path) -> None:
    """A first run in each tree compiles its kernels, and here also keeps the still image."""
    words = ["-m", "twin", "run", "flair-7t", "--force", "--set", "image.resolution_mm=native"]
    runs = [[watched(words, tree, folder)[1:] for tree in trees.values()] for _ in range(4)]
    print_costs("twin run flair-7t", dict(zip(trees, np.median(runs[1:], axis=0), strict=True)))


def print_large(trees: Trees, folder: Path) -> None:
    cpu_s, peak_mb = child(time_large, "mp2rage-7t", ROOT, folder)
    print(f"a whole MP2RAGE of {LARGE['matrix']} at 0.65 mm: {cpu_s:.0f} s and {peak_mb:.0f} MB")


def main() -> None:
    parts = {"k-space": print_k_space, "study": print_study, "run": print_run, "large": print_large}
    with benchmark(__doc__, parts) as (chosen, trees, folder):
        for name in chosen or parts:
            parts[name](trees, folder)


if __name__ == "__main__":
    main()
