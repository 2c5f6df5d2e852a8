"""A finished training, in the terminal."""

from collections.abc import Mapping
from typing import Any

from twin.report.console import print_table


def print_training(summary: Mapping[str, Any]) -> None:
    """The network, and its figures on test data that neither training nor a search has seen."""
    card = summary["card"]
    recipe, test = card["recipe"], card["test"]
    sizes = " × ".join(f"{size:.3g}" for size in card["voxel_mm"])
    rows = [
        ("Navigator", f"{card['contrast']}, {' × '.join(map(str, card['matrix']))}, {sizes} mm"),
        ("Network", f"{summary['weights']:,} weights, {recipe['depth']} convolutions"),
        ("Training", f"{recipe['steps']:,} steps at a rate of {recipe['learning_rate']:.2g}"),
        ("Test NCC", f"{test['ncc_before']:.3f} before, {test['ncc_after']:.3f} after"),
    ]
    for prefix, pairs in ("", ""), ("resampled_", ", resampled pairs"):
        for size in "small", "large":
            if (median := test.get(f"{prefix}{size}_median_mm")) is not None:
                error = f"{median:.3f} mm median, {test[f'{prefix}{size}_p95_mm']:.3f} mm at 95%"
                rows.append((f"Test error, {size} motion{pairs}", error))
    print_table(rows, title=recipe["model"])
