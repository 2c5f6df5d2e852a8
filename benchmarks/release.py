"""This tree beside release 0.2.0, in the same run.

python benchmarks/release.py                     # all three of these
python benchmarks/release.py commands            # twin check and twin run
python benchmarks/release.py scan                # a statistical scan
python benchmarks/release.py study 10000 100000  # a study; in this tree at further sizes too

It needs a clone with its history. The two trees take turns, since a host's speed drifts.
"""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter, sleep

import psutil

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "1df7432"
ROUNDS, SCANS_IN_A_ROUND = 40, 25
KEYS = "registration=statistical", "motion=child", "image=none"
ARMS = "arms={imoco: {policy: imoco}, update: {policy: update}}"

SCANNER = """
import gc, sys, time, twin
from {module} import {function} as scan
gc.set_threshold(100_000)  # As in a study's worker.
scenario = twin.load("flair-7t", {keys})
scan(scenario)
for first in map(int, sys.stdin):
    subjects = [scenario.model_copy(update={{"subject": first + n}}) for n in range({count})]
    start = time.perf_counter()
    for subject in subjects:
        scan(subject)
    print(1000 * (time.perf_counter() - start) / len(subjects), flush=True)
"""


def environment(tree: Path) -> dict[str, str]:
    """With byte code kept on disk, as an install has it."""
    changes = {"PYTHONPATH": str(tree), "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
    return os.environ | changes


def command_s(tree: Path, command: str) -> tuple[float, float]:
    """The wall-clock and the CPU time of a whole command on `flair-7t`."""
    words = [sys.executable, "-P", "-m", "twin", command, "flair-7t"]
    with tempfile.TemporaryDirectory() as folder:
        start, start_cpu = perf_counter(), sum(os.times()[2:4])
        subprocess.run(words, cwd=folder, env=environment(tree), check=True, capture_output=True)
        return perf_counter() - start, sum(os.times()[2:4]) - start_cpu


def scans_ms(release: Path) -> tuple[float, float, float]:
    """The median time of a scan in the release and here, and the median of their ratios."""
    entries = {
        release: ("twin.pipeline", "scan_figures"),
        ROOT: ("twin.scan.pipeline", "scan_metrics"),
    }
    times_ms: list[list[float]] = [[], []]
    with ExitStack() as stack:
        pipes = []
        for tree, (module, function) in entries.items():
            code = SCANNER.format(
                module=module, function=function, keys=KEYS, count=SCANS_IN_A_ROUND
            )
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=environment(tree),
            )
            pipes.append(stack.enter_context(process))
        for first in range(0, ROUNDS * SCANS_IN_A_ROUND, SCANS_IN_A_ROUND):
            for process, found in zip(pipes, times_ms, strict=True):
                print(first, file=process.stdin, flush=True)
                found.append(float(process.stdout.readline()))
    ratio = statistics.median(old / new for old, new in zip(*times_ms, strict=True))
    return *map(statistics.median, times_ms), ratio


def study(tree: Path, scans: int) -> tuple[float, float, float]:
    """The whole command's seconds, and the peak MB of the command and of its largest worker."""
    words = [sys.executable, "-P", "-m", "twin", "compare", "flair-7t", "--jobs", "2", "--json"]
    words += [word for key in (*KEYS, f"subjects={scans // 2}", ARMS) for word in ("--set", key)]
    own_mb = worker_mb = 0.0
    with tempfile.TemporaryDirectory() as folder:
        start = perf_counter()
        command = psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, env=environment(tree))
        while command.poll() is None:
            with suppress(psutil.NoSuchProcess):
                own_mb = max(own_mb, command.memory_info().rss / 1e6)
                for worker in command.children():
                    worker_mb = max(worker_mb, worker.memory_info().rss / 1e6)
            sleep(0.1)
        if command.returncode:
            sys.exit("the study failed")
        return perf_counter() - start, own_mb, worker_mb


def print_commands(release: Path) -> None:
    for command in ("check", "run"):
        # The first of each compiles what it needs.
        pairs = [[command_s(tree, command) for tree in (release, ROOT)] for _ in range(8)][1:]
        for n, name in enumerate((f"twin {command} flair-7t", "  its CPU time")):
            times_s = [(old[n], new[n]) for old, new in pairs]
            old_s, new_s = map(statistics.median, zip(*times_s, strict=True))
            share = statistics.median(new / old for old, new in times_s)
            print(f"{name}: {old_s:.2f} s in 0.2.0, {new_s:.2f} s here; {share:.2f}")


def print_scan(release: Path) -> None:
    old_ms, new_ms, ratio = scans_ms(release)
    print(f"a scan: {old_ms:.2f} ms in 0.2.0, {new_ms:.2f} ms here; {ratio:.2f} times as fast")


def print_study(release: Path) -> None:
    counts = list(map(int, sys.argv[2:])) or [10_000]
    for name, (tree, sizes) in {"0.2.0": (release, counts[:1]), "here": (ROOT, counts)}.items():
        study(tree, 20)  # It compiles what a first study needs.
        for scans in sizes:
            seconds, own_mb, worker_mb = study(tree, scans)
            print(
                f"{scans:7,} scans, {name:5} {seconds:6.1f} s; "
                f"peak {own_mb:.0f} MB, and {worker_mb:.0f} MB a worker"
            )


def main() -> None:
    parts = {"commands": print_commands, "scan": print_scan, "study": print_study}
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(folder, filter="data")
        for name in sys.argv[1:2] or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
