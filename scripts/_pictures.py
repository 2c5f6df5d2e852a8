"""Saves a report's plot as a small picture for the manual."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from twin.report.plots import plot_style


def save_picture(figure: Figure, path: Path) -> None:
    """Write a PNG of 128 colours."""
    with plot_style():
        figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
