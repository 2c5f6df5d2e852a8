"""Writes the pictures of the README and the guide, from the scans and studies that they show."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from _pictures import save_picture
from matplotlib.figure import Figure
from PIL import Image

import twin

ROOT = Path(__file__).resolve().parents[1]
PICTURES = ROOT / "docs" / "pictures"
ARMS = {"Uncorrected": "none", "Corrected as iMOCO does it": "imoco"}


def draw_flair() -> None:
    """The shipped `flair-7t` scan, uncorrected and corrected."""
    figure = Figure(figsize=(9.6, 2.75), dpi=110, facecolor="black")
    for half, (name, policy) in zip(figure.subfigures(1, 2), ARMS.items(), strict=True):
        run = twin.run("flair-7t", {"policy.kind": policy})
        reference, planes = run.image.reference_planes, run.image.planes
        ssim, overhead = run.summary["image_ssim"], run.summary["overhead_percent"]
        half.set_facecolor("black")
        half.suptitle(f"{name}: SSIM {ssim:.2f}, {overhead:.0f}% longer", color="white", size=11)
        box = {"left": 0, "right": 1, "bottom": 0, "top": 0.9, "wspace": 0}
        panels = half.subplots(1, 2, width_ratios=[0.86, 1], gridspec_kw=box)
        x_mm, y_mm, z_mm = planes["voxel_mm"]
        scale = {"vmin": 0, "vmax": reference["white"][0], "origin": "lower"}
        panels[0].imshow(planes["axial"][13:-13].T, "gray", aspect=y_mm / x_mm, **scale)
        panels[1].imshow(planes["sagittal"].T, "gray", aspect=z_mm / y_mm, **scale)
        for axes in panels:
            axes.set_axis_off()
    figure.savefig(path := PICTURES / "flair.png")
    Image.open(path).convert("L").quantize(64).save(path, optimize=True)


def save(figure: Figure, name: str) -> None:
    save_picture(figure, PICTURES / f"{name}.png")


def save_top_of(page: Path, name: str) -> None:
    """A screenshot of the page's first lines, by Chromium."""
    path = PICTURES / f"{name}.png"
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    view = ["--hide-scrollbars", "--window-size=900,1200", f"--screenshot={path}"]
    subprocess.run([*browser, *view, page.as_uri()], check=True)
    Image.open(path).convert("RGB").crop((0, 25, 900, 498)).save(path, optimize=True)


def draw_design() -> None:
    """The one page that the guide's own commands write."""
    page = (ROOT / "docs" / "guide" / "design.md").read_text(encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for commands in re.findall(r"```sh\n(.*?)```", page.partition("## Show it")[0], re.DOTALL):
        subprocess.run(["sh", "-ec", commands], env=os.environ | {"PATH": path}, check=True)
    save_top_of(Path("design/one-page.html").absolute(), "one-page")


def draw_guide() -> None:
    """Run it in a copy of examples/."""
    for script in ("write_mprage.py", "write_latency_log.py", "write_traces.py"):
        subprocess.run([sys.executable, script], check=True)
    first = twin.run("flair-7t", {"image": None})
    for name in ("timing", "residual-time", "budget"):
        save(first.plots[name], name)
    quick = {"registration": "statistical", "image": None}
    save(twin.run("flair-2d", quick).plots["timing"], "slices")
    save(twin.size("mprage.yaml", points=0).plots["latencies"], "latencies")
    save(twin.compare("cohort.yaml").plots["pareto"], "policies")
    save(twin.compare("trackers.yaml").plots["pareto"], "trackers")
    save(twin.compare("slot.yaml").plots["timelines"], "exam")
    twin.run("flair-7t", quick | {"policy.threshold_mm": 0.6}, out="scanner")
    save(twin.replay("scanner/log.csv", scenario="flair-7t").plots["replay"], "replay")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        examples = shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        with contextlib.chdir(examples):
            draw_guide()
            draw_design()
    draw_flair()


if __name__ == "__main__":
    main()
