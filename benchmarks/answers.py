"""The three design answers for `flair-7t`, as whole commands.

python benchmarks/answers.py                        # size, optimise and sensitivity
python benchmarks/answers.py size --beside ef9195c  # some, and that commit's answers too
python benchmarks/answers.py growth                 # with ten times the subjects

The times are processor times of all processes, and the memory is that of the largest. Each tree has
compiled its kernels, and this one has filled its cache on disk.
"""

import json
import runpy
from contextlib import chdir
from pathlib import Path
from time import perf_counter
from typing import Any

from _trees import HERE, ROOT, Trees, benchmark, print_costs, watched

import twin

QUESTIONS = {
    "size": ["--latency-log", "latencies.csv"],
    "optimise": ["--limit", "overhead_percent.p95<=10"],
    "sensitivity": [],
}
USUAL_SUBJECTS = {"size": 20, "optimise": 64, "sensitivity": 50}
JUDGES = range(1000, 1200)
"""The subjects on which two designs are judged. No search meets them."""

Summary = dict[str, Any]


def answer(tree: Path, folder: Path, command: str, *more: str) -> tuple[Summary, float, float]:
    """A command's summary, its CPU time, and the peak MB of its largest process."""
    words = ["-m", "twin", command, "flair-7t", "--json", *QUESTIONS[command], *more]
    output, cpu_s, peak_mb = watched(words, tree, folder)
    return json.loads(output), cpu_s, peak_mb


def print_lead_times(answers: dict[str, Summary], folder: Path) -> None:
    for name, found in answers.items():
        on_time, least = found["lead_time_ms"], found["least_residual_lead_time_ms"]
        print(f"  {name}: {on_time:g} ms to be on time, {least:g} ms for the least residual")


def print_designs(answers: dict[str, Summary], folder: Path) -> None:
    """Each design is judged in this tree, with rendered navigators."""
    designs = [found["best"] for found in answers.values()]
    scans = twin.evaluate(twin.load("flair-7t", ["image=none"]), designs, JUDGES)
    twin.shutdown()
    for name, design, (_, own) in zip(answers, designs, scans.groupby("point"), strict=True):
        print(f"  {name}: {design}")
        print(
            f"    on {len(JUDGES)} rendered subjects, {own['residual_weighted_mm'].mean():.4f} mm"
            f" and a 95th percentile of {own['overhead_percent'].quantile(0.95):.1f}% overhead"
        )


def print_leaders(answers: dict[str, Summary], folder: Path) -> None:
    """The five leading factors among those that all vary. Release 0.3.0 draws other people."""
    keys = "--set", "sampling=random", "--set", "b0.breathing_hz=0"
    answers = answers | {
        f"{HERE}, on 0.3.0's people": answer(ROOT, folder, "sensitivity", *keys)[0]
    }
    orders = {name: [each["key"] for each in found["factors"]] for name, found in answers.items()}
    shared = set.intersection(*map(set, orders.values()))
    for name, order in orders.items():
        leaders = [key.rpartition(".")[2] for key in order if key in shared][:5]
        print(f"  {name}: {', '.join(leaders)}")


ANSWERS = {"size": print_lead_times, "optimise": print_designs, "sensitivity": print_leaders}


def print_times(trees: Trees, folder: Path, command: str) -> None:
    answer(ROOT, folder, command, "--set", "seed=99", "--set", "subjects=4")
    answers, costs = {}, {}
    for name, tree in trees.items():
        start_s = perf_counter()
        answers[name], *costs[name] = answer(tree, folder, command)
        wall_s = perf_counter() - start_s
    print_costs(f"twin {command} ({wall_s:.0f} s on the clock)", costs)
    if len(trees) > 1:
        ANSWERS[command](answers, folder)


def print_growth(folder: Path, command: str) -> None:
    few = USUAL_SUBJECTS[command]
    runs = (answer(ROOT, folder, command, "--set", f"subjects={n}") for n in (few, 10 * few))
    (_, few_s, _), (_, many_s, peak_mb) = runs
    print(
        f"{command}: {few_s:.1f} s for {few} subjects, {many_s:.1f} s and {peak_mb:.0f} MB for "
        f"{10 * few}; {many_s / few_s:.1f} times as long"
    )


def main() -> None:
    with benchmark(__doc__, [*QUESTIONS, "growth"]) as (chosen, trees, folder):
        with chdir(folder):
            runpy.run_path(str(ROOT / "examples" / "write_latency_log.py"))
        for tree in trees.values():
            watched(["-m", "twin", "run", "flair-7t", "--set", "image=none"], tree, folder)
        for command in [word for word in chosen if word in QUESTIONS] or QUESTIONS:
            if "growth" in chosen:
                print_growth(folder, command)
            else:
                print_times(trees, folder, command)


if __name__ == "__main__":
    main()
