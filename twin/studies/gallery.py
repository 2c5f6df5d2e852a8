"""The images that a comparison shows: one subject's, in each arm."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from twin.scan.pipeline import run_scan
from twin.studies.plan import Plan
from twin.studies.tables import SSIM, MetricsTable

if TYPE_CHECKING:
    from twin.imaging.result import Planes

_MOST_ARMS = 12
_FILE = "image_plots.npz"


@dataclass(frozen=True, eq=False)
class Gallery:
    """By each arm's place in the study: three planes of its still reference, and of its image."""

    subject: int
    planes: dict[int, tuple["Planes", "Planes"]]

    def by_reference(self) -> list[list[int]]:
        """The arms that share a reference. Another sequence or resolution has its own."""
        groups: dict[bytes, list[int]] = {}
        for arm, (reference, _) in self.planes.items():
            groups.setdefault(b"".join(map(np.ndarray.tobytes, reference.values())), []).append(arm)
        return list(groups.values())

    def save(self, folder: Path) -> None:
        """Write it into a folder of results."""
        arrays: dict[str, Any] = {
            f"{arm}.{side}.{name}": array
            for arm, pair in self.planes.items()
            for side, planes in enumerate(pair)
            for name, array in planes.items()
        }
        np.savez_compressed(folder / _FILE, subject=self.subject, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "Gallery | None":
        """Read what `save` wrote, if the folder has it."""
        if not (folder / _FILE).exists():
            return None
        planes: dict[int, tuple[Planes, Planes]] = {}
        with (folder / _FILE).open("rb") as file, np.load(file) as arrays:
            for key in (key for key in arrays if key != "subject"):
                arm, side, name = key.split(".")
                planes.setdefault(int(arm), ({}, {}))[int(side)][name] = arrays[key]
            return cls(int(arrays["subject"]), planes)


def gallery_of(plan: Plan, metrics: MetricsTable) -> Gallery | None:
    """Scan again the subject whose worst image is the median one, so that none is hand-picked."""
    arms = [arm for arm in plan.playable if not np.isnan(metrics.of(arm, SSIM)).all()][:_MOST_ARMS]
    if not arms:
        return None
    worst = np.min([metrics.of(arm, SSIM) for arm in arms], axis=0)
    imaged = np.argsort(worst, kind="stable")[: np.count_nonzero(~np.isnan(worst))]
    if not len(imaged):
        return None
    subject = plan.subjects[imaged[(len(imaged) - 1) // 2]]
    planes = {
        arm: (image.reference_planes, image.planes)
        for arm in arms
        if (image := run_scan(plan.scenario(arm, subject)).image)
    }
    return Gallery(subject, planes)
