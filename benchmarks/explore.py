"""The live page in Chromium: how soon it follows a control, and its memory over 500 changes.

python benchmarks/explore.py            # both
python benchmarks/explore.py speed
python benchmarks/explore.py memory 40  # with so many people at each change; by default 10

It needs `chromium` on PATH. Times are by the browser's clock, from a slider's event to the frame
after the shot or the 40 people's numbers have changed. They are wall-clock times, so leave the
machine alone. Each change sets a value that was not scanned before, as soon as the last one is
answered, so the curve is mostly being scanned meanwhile. The peer is the command that a change
would otherwise take: `twin compare` on the scenario that the page saves.

Memory is resident memory. The workers' grows until their caches of subjects are full, at 150 MB
each, which takes more changes the fewer people there are.
"""

import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

LEAD, DURATION, THRESHOLD = "lead_time_ms", "navigator.duration_ms", "policy.threshold_mm"
MOVES = {
    "flair-7t": {LEAD: (100, 700), DURATION: (150, 500), THRESHOLD: (0.5, 2)},
    "flair-2d": {LEAD: (100, 700), DURATION: (150, 500), THRESHOLD: (0.5, 2)},
    "mp2rage-7t": {"sequence.ti_ms.1": (2300, 3000), DURATION: (700, 1400), THRESHOLD: (0.5, 2)},
}
"""By scenario: the sliders that are moved in turn, and between which values."""
WARM_UP, TIMED, MEMORY_CHANGES = 3, 15, 500
PATIENCE_MS = 300_000

MOVE = """async ([key, value]) => {
    const page = document.getElementById("page");
    const slider = document.getElementById(`slider-${key}`);
    const shown = (holds) => new Promise((resolve) => {
        const look = () => {
            if (!holds()) return;
            observer.disconnect();
            requestAnimationFrame(() => resolve((performance.now() - start) / 1000));
        };
        const observer = new MutationObserver(look);
        observer.observe(page, { attributes: true, subtree: true });
    });
    const has_shot = () => page.getAttribute("aria-busy") === "false";
    const state = () => page.firstElementChild.dataset.state;
    const times = [shown(has_shot), shown(() => has_shot() && state() !== "scanning")];
    const start = performance.now();
    slider.value = value;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    const seconds = await Promise.all(times);
    if (state() !== "current") throw new Error(`${key} = ${value} was not scanned`);
    return seconds;
}"""


@contextmanager
def live_page(*words: str) -> Iterator[tuple[Page, psutil.Process]]:
    """A tab with the page of `twin explore`, once it has its first numbers, and the server."""
    command, start_s = [sys.executable, "-m", "twin", "explore", "--no-browser"], time.monotonic()
    with (
        subprocess.Popen([*command, *words], stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            tab = browser.new_page(viewport={"width": 1366, "height": 768})
            tab.set_default_timeout(PATIENCE_MS)
            tab.goto(server.stdout.readline().split()[-1])
            tab.wait_for_selector("#shot-drawing")
            shot_s = time.monotonic() - start_s
            tab.wait_for_selector("[data-state=current]")
            people_s = time.monotonic() - start_s
            print(f"From the command: the shot in {shot_s:.1f} s, the numbers in {people_s:.1f} s")
            yield tab, psutil.Process(server.pid)
        finally:
            server.send_signal(signal.SIGINT)


def moved(tab: Page, name: str, changes: int, rng: np.random.Generator) -> np.ndarray:
    """(changes, 2): the seconds until the shot has followed, and until the people have."""
    keys = [*MOVES[name]] * changes
    return np.array(
        [tab.evaluate(MOVE, [key, rng.uniform(*MOVES[name][key])]) for key in keys[:changes]]
    )


def command_s(tab: Page) -> float:
    with tempfile.TemporaryDirectory() as folder, urlopen(f"{tab.url}download/scenario") as saved:
        Path(folder, "design.yaml").write_bytes(saved.read())
        command = [sys.executable, "-m", "twin", "compare", "design.yaml"]
        start_s = time.monotonic()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.monotonic() - start_s


def print_speed() -> None:
    rng = np.random.default_rng(0)
    with live_page() as (tab, _):
        print(f"\nSeconds over {TIMED} changes: the median, and the slowest")
        print(f"{'':12}{'the shot':>14}{'40 people':>14}{'whole curve':>14}{'twin compare':>14}")
        for name in MOVES:
            tab.select_option("#start", name)
            tab.wait_for_selector("#page[aria-busy=false] > [data-state=current]")
            times_s = moved(tab, name, WARM_UP + TIMED, rng)[WARM_UP:]
            start_s = time.monotonic() - times_s[-1, 1]
            tab.wait_for_selector("#curve[data-whole=true]")
            has_curve = tab.locator("#curve-drawing").count()
            curve = f"{time.monotonic() - start_s:.1f}" if has_curve else "has none"
            cells = [f"{np.median(column):.2f}, {column.max():.2f}" for column in times_s.T]
            cells += [curve, f"{command_s(tab):.1f}"]
            print(f"{name:12}" + "".join(f"{cell:>14}" for cell in cells))


def print_memory(people: int) -> None:
    rng = np.random.default_rng(1)
    with live_page("--set", f"subjects={people}") as (tab, server):
        print(f"\nflair-7t, with {people} people scanned at each change")
        print(" changes   server, MB  workers, MB  page, MB  its nodes")
        tools = tab.context.new_cdp_session(tab)
        for done in range(0, MEMORY_CHANGES + 1, 100):
            moved(tab, "flair-7t", 100 if done else WARM_UP, rng)
            tab.wait_for_selector("#curve[data-whole=true]", state="attached")
            tools.send("HeapProfiler.collectGarbage")
            heap_mb = tools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
            nodes = tools.send("Memory.getDOMCounters")["nodes"]
            processes = server, *server.children(recursive=True)
            own_mb, *others_mb = (process.memory_info().rss / 1e6 for process in processes)
            print(f"{done:8}{own_mb:13.0f}{sum(others_mb):13.0f}{heap_mb:10.1f}{nodes:11}")


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    what, *people = sys.argv[1:] or [""]
    if what != "memory":
        print_speed()
    if what != "speed":
        print_memory(int(people[0]) if people else 10)


if __name__ == "__main__":
    main()
