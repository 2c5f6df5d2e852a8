"""Whole scans of children on one thread, with no image, by processor time.

Navigators have every effect on, unless a row says otherwise. The second part shows how a scan's
time grows with its blocks, its echoes and a camera's frames. The argument `growth` runs only that.
"""

import resource
import sys
from time import process_time
from typing import Any

import numpy as np

import twin
from twin.scan.pipeline import scan_metrics
from twin.scenario.model import for_subject
from twin.tracking.navigator.settings import IDEAL

STATED = {"kind": "statistical", "noise_mm": 0.03}


def scan_speed(name: str, keys: dict[str, Any], subjects: int) -> tuple[float, float]:
    """A scan's CPU time in ms, and its simulated time over that, once the head is loaded."""
    scenario = twin.load(
        name, {"image": None, "navigator": {"b0": {"drift_hz_per_min": 1}}, **keys}
    )
    scan_metrics(scenario)
    start = process_time()
    scans = [scan_metrics(for_subject(scenario, n)) for n in range(subjects)]
    elapsed_s = process_time() - start
    return 1000 * elapsed_s / subjects, sum(scan["scan_time_s"] for scan in scans) / elapsed_s


def scan_ms(
    shots: int = 100, trains: int = 1, navigators: int = 1, echoes: int = 16, frames: int = 0
) -> float:
    """The least time of a scan with no repeat, over subjects that are new to it.

    The sizes are those of one shot. With frames, a camera tracks in the navigators' place.
    """
    sequence = {"kind": "custom", "readout": "gre", "view_order": "linear", "tr_ms": 6000}
    sequence |= {"shots": shots, "echoes": echoes, "echo_spacing_ms": 100 / echoes}
    sequence |= {"ti_ms": [2000 + 120 * n for n in range(trains)], "ti_to": "train-start"}
    registration = STATED | {"latency": {"kind": "fixed", "ms": 10}}
    navigator = {"duration_ms": 20, "count": navigators}
    keys = {"sequence": sequence, "navigator": navigator, "registration": registration}
    if frames:
        keys["tracker"] = {"kind": "camera", "rate_hz": frames / 6}
    scenario, times_s = twin.load(keys | {"policy": "update"}), []
    for subject in range(8):
        start = process_time()
        scan_metrics(for_subject(scenario, subject))
        times_s.append(process_time() - start)
    return 1000 * min(times_s)


def growth() -> None:
    """Time that is linear in a size has equal slopes between sizes."""
    for name, sizes in (
        ("shots", (100, 400, 1600, 6400)),
        ("navigators", (1, 4, 16, 64)),
        ("trains", (2, 8, 16, 32)),
        ("echoes", (64, 256, 1024, 4096)),
        ("frames", (90, 360, 1440, 5760)),
    ):
        times_ms = [scan_ms(**{name: size}) for size in sizes]
        slopes_us = 1000 * np.diff(times_ms) / np.diff(sizes) / (1 if name == "shots" else 100)
        found = ", ".join(f"{size}: {ms:.1f} ms" for size, ms in zip(sizes, times_ms, strict=True))
        print(f"{name:11} {found}; each more takes {', '.join(f'{us:.3g}' for us in slopes_us)} µs")


def speeds() -> None:
    for label, name, keys, subjects in (
        ("statistical", "flair-7t", {"registration": "statistical"}, 500),
        ("that, noise stated", "flair-7t", {"registration": STATED}, 500),
        ("camera", "flair-7t", {"tracker": "camera"}, 100),
        ("marker-camera", "flair-7t", {"tracker": "marker-camera"}, 100),
        ("iterative", "flair-7t", {}, 12),
        ("that, rigid and ideal", "flair-7t", {"navigator": IDEAL}, 4),
        ("mprage-3t, water", "mprage-3t", {}, 4),
        ("simpleitk", "flair-7t", {"registration": "simpleitk"}, 1),
    ):
        ms, speed = scan_speed(name, keys, subjects)
        print(f"{label:22} {ms:8.1f} ms a scan {speed:10,.0f} × real time", flush=True)
    print(f"peak memory  {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:8.0f} MB")


if __name__ == "__main__":
    if "growth" not in sys.argv:
        speeds()
    growth()
