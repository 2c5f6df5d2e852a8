"""Runs programs in this tree and, under `--beside COMMIT`, in a copy of that commit too."""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import sleep

import psutil

ROOT = Path(__file__).resolve().parents[1]
HERE = "this tree"

Trees = dict[str, Path]
"""The trees to measure, by name. This one is the last."""


@contextmanager
def benchmark(usage: str, choices: Collection[str]) -> Iterator[tuple[list[str], Trees, Path]]:
    """Read the command line, and yield the choices that it names, the trees and a new folder."""
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("chosen", nargs="*", help=f"any of {', '.join(choices)}")
    parser.add_argument("--beside", metavar="COMMIT", help="such as ef9195c, which is 0.3.0")
    given = parser.parse_args()
    if unknown := set(given.chosen) - set(choices):
        parser.error(f"{unknown.pop()} is none of {', '.join(choices)}")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as copy, tempfile.TemporaryDirectory() as folder:
        trees = {}
        if given.beside:
            archive = subprocess.check_output(["git", "archive", given.beside], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                tar.extractall(copy, filter="data")
            trees[given.beside] = Path(copy)
        yield given.chosen, trees | {HERE: ROOT}, Path(folder)


def print_costs(job: str, costs: Mapping[str, Sequence[float]]) -> None:
    """Print a job's processor seconds and peak megabytes in each tree."""
    (own_s, own_mb), others = costs[HERE], ""
    for name in costs.keys() - {HERE}:
        cpu_s, peak_mb = costs[name]
        others += f"; {own_s / cpu_s:.2f} times the {cpu_s:.2f} s of {name} ({peak_mb:.0f} MB)"
    print(f"{job}: {own_s:.2f} s and {own_mb:.0f} MB{others}")


def environment(tree: Path) -> dict[str, str]:
    """With byte code kept on disk, as an install has it."""
    changes = {"PYTHONPATH": str(tree), "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
    return os.environ | changes


def watched(words: list[str], tree: Path, folder: Path) -> tuple[str, float, float]:
    """A program's output, the CPU time of all its processes, and the peak MB of the largest."""
    cpu_s, peak_mb = dict[int, float](), 0.0
    with tempfile.TemporaryFile("w+") as output:
        python = [sys.executable, "-P", *words]
        streams = {"stdout": output, "stderr": subprocess.DEVNULL}
        program = psutil.Popen(python, cwd=folder, env=environment(tree), **streams)
        while program.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in program, *program.children(recursive=True):
                    cpu_s[process.pid] = sum(process.cpu_times()[:2])
                    peak_mb = max(peak_mb, process.memory_info().rss / 1e6)
            sleep(0.05)
        if program.returncode:
            sys.exit(f"{' '.join(words)} failed in {tree}")
        output.seek(0)
        return output.read(), sum(cpu_s.values()), peak_mb
