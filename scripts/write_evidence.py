"""Runs the commands of docs/evidence again, and writes their output and their pictures.

    python scripts/write_evidence.py --jobs 2        # every command; it takes hours
    python scripts/write_evidence.py findings scans  # those that a page links, or single ones

Each file `output/NAME.txt` starts with its command, after `$`, so a new command needs only a file
with that line. The picture `output/NAME.PLOT.png` is drawn if a page shows it: it is that plot of
the command's report. A command that fails leaves its file as it was, and the others go on.

A command runs in `results/evidence/NAME`, where its report and its standard error stay. That folder
has links to `benchmarks`, `scripts` and, as `data`, to the public data of TWIN_TEST_DATA.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from _pictures import save_picture

from twin.api.saved import load_result

ROOT = Path(__file__).resolve().parents[1]
OUTPUT, SCRATCH = ROOT / "docs/evidence/output", ROOT / "results/evidence"
PAGES = {page.stem: page.read_text("utf-8") for page in sorted(OUTPUT.parent.glob("*.md"))}
WIDTH = 120
ALONE = {"explore", "answers", "remote"}
"""These measure wall-clock time, so they run first, and nothing runs beside them."""


@dataclass(frozen=True)
class Finished:
    """A command that has ended, with its standard output and its times."""

    command: str
    printed: str
    wall_s: float
    cpu_s: float


def run(name: str) -> Finished:
    """Run the command that heads this output file."""
    command = (OUTPUT / f"{name}.txt").read_text("utf-8").splitlines()[0].removeprefix("$ ")
    program, *words = shlex.split(command)
    start = {"python": [sys.executable], "twin": [sys.executable, "-m", "twin"]}[program]
    shutil.rmtree(folder := SCRATCH / name, ignore_errors=True)
    folder.mkdir(parents=True)
    links = {link: ROOT / link for link in ("benchmarks", "scripts")}
    if data := os.environ.get("TWIN_TEST_DATA"):
        links["data"] = Path(data).resolve()
    for link, target in links.items():
        (folder / link).symlink_to(target)
    start_s, environment = perf_counter(), os.environ | {"COLUMNS": str(WIDTH)}
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as errors:
        process = subprocess.Popen(
            [*start, *words], cwd=folder, env=environment, stdout=out, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)  # Popen.wait gives no processor time.
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} failed; see {folder / 'stderr'}")
    printed = (folder / "stdout").read_text("utf-8")
    return Finished(command, printed, perf_counter() - start_s, usage.ru_utime + usage.ru_stime)


def write_output(name: str, done: Finished, commit: str) -> None:
    """Write what a command printed, but for the lines that name its folder of results."""
    lines = [
        textwrap.fill(line.rstrip(), WIDTH, break_on_hyphens=False)
        for line in done.printed.splitlines()
        if " results/" not in line
    ]
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
    footer = f"It ran on commit {commit}, in {done.cpu_s:.0f} s of processor time."
    (OUTPUT / f"{name}.txt").write_text(f"$ {done.command}\n\n{body}\n\n{footer}\n", "utf-8")


def draw_pictures(name: str) -> None:
    """Draw the plots of this command's report that the pages show."""
    for plot in re.findall(rf"\(output/{name}\.([\w-]+)\.png\)", "".join(PAGES.values())):
        (folder,) = (SCRATCH / name / "results").iterdir()
        save_picture(load_result(folder).plots[plot], OUTPUT / f"{name}.{plot}.png")


def write_evidence(names: list[str], jobs: int, commit: str) -> list[str]:
    """Run these commands in their order, and return the names of those that failed."""
    failed = []
    with ThreadPoolExecutor(jobs) as pool:
        running = {pool.submit(run, name): name for name in names}
        for future in as_completed(running):
            name = running[future]
            try:
                write_output(name, done := future.result(), commit)
                draw_pictures(name)
            except Exception:
                traceback.print_exc()
                failed.append(name)
            else:
                print(f"{name:26}{done.wall_s:6.0f} s,{done.cpu_s:6.0f} s of CPU", flush=True)
    return failed


def named_by(word: str) -> list[str]:
    """The outputs that a page links, or else the one of this name."""
    return re.findall(r"\(output/([\w-]+)\.txt\)", PAGES[word]) if word in PAGES else [word]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="pages or outputs, with no suffix; by default all")
    parser.add_argument("--jobs", type=int, default=1, help="commands that run at a time")
    given = parser.parse_args()
    names = list(dict.fromkeys(name for word in given.names or PAGES for name in named_by(word)))
    if unknown := [name for name in names if not (OUTPUT / f"{name}.txt").is_file()]:
        parser.error(f"no page or output is called {', '.join(unknown)}")
    git = ["git", "rev-parse", "--short", "HEAD"]
    commit = subprocess.check_output(git, cwd=ROOT, text=True).strip()
    failed = write_evidence([name for name in names if name in ALONE], 1, commit)
    failed += write_evidence([name for name in names if name not in ALONE], given.jobs, commit)
    if failed:
        sys.exit(f"These failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
