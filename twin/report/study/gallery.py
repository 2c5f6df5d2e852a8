"""A study's images: every arm's in the report, and a large pair on the one page."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from twin.metrics.table import RESOLUTION, SSIM, metric_in
from twin.report.document import Plot, Section, Summary
from twin.report.study.cells import mean_of
from twin.results import Arrays
from twin.studies.gallery import GALLERY

if TYPE_CHECKING:
    from twin.imaging.result import Planes

Gallery = dict[str, tuple["Planes", "Planes"]]
"""By arm: the planes of the still reference, and those of the image."""
_ALIKE = 0.005


def _galleries(s: Summary, arrays: Mapping[str, Arrays]) -> dict[str, tuple[Gallery, str]]:
    """By scan, in the order of play: its gallery, and a sentence on whose images those are."""
    found = {}
    played = [name for arm in s.get("arms", ()) for name in arm.get("exam", {}).get("scans", ())]
    for scan in dict.fromkeys(["", *played]):
        if not (own := arrays.get(metric_in(scan, GALLERY))):
            continue
        gallery: Gallery = defaultdict(lambda: ({}, {}))
        for key in (key for key in own if key != "subject"):
            place, side, plane = key.split(".")
            gallery[s["arms"][int(place)]["arm"]][int(side)][plane] = own[key]
        is_scored = any(metric_in(scan, SSIM) in arm["figures"] for arm in s["arms"])
        why = ", whose worst image is the median among the subjects" * is_scored
        found[scan] = gallery, f"Subject {own['subject']}{why}."
    return found


def with_images(sections: list[Section], s: Summary, arrays: Mapping[str, Arrays]) -> list[Section]:
    """These sections, with the montages of any images and of their contrasts.

    Each has the arms of one still reference, so another sequence or resolution has its own.
    """
    groups: list[tuple[str, Planes, dict[str, Planes]]] = []
    texts = {}
    for scan, (gallery, texts[scan]) in _galleries(s, arrays).items():
        for arm, (still, image) in gallery.items():
            alike = [arms for of, own, arms in groups if of == scan and _look_alike(own, still)]
            if alike:
                alike[0][arm] = image
            else:
                groups.append((scan, still, {arm: image}))
        if len(gallery) < sum(metric_in(scan, SSIM) in arm["figures"] for arm in s["arms"]):
            texts[scan] += f" Only {len(gallery)} of the arms are shown."
    images, contrasts = [], []
    for n, (scan, still, arms) in enumerate(groups, 1):
        # These load the forward model.
        from twin.imaging.result import PLANE_AXES
        from twin.report.images import plot_contrasts, plot_images, plot_side_by_side

        which = f" of {scan}" if scan else f", {n} of {len(groups)}" * (len(groups) > 1)
        is_slab = not still.keys() >= PLANE_AXES.keys()
        plot = Plot(
            f"images-{n}", partial(plot_side_by_side if is_slab else plot_images, still, arms)
        )
        images.append(Section(f"Images{which}", texts[scan], plot))
        if "contrasts" in still:
            plot = Plot(f"contrasts-{n}", partial(plot_contrasts, still, arms))
            contrasts.append(Section(f"Each contrast{which}", texts[scan], plot))
    # Several montages would push the numbers far down the page.
    return [*([*images, *sections] if len(images) == 1 else [*sections, *images]), *contrasts]


def _look_alike(still: "Planes", other: "Planes") -> bool:
    """Whether two still references are one to the eye. A reconstruction's noise varies a little."""
    return still.keys() == other.keys() and all(
        plane.shape == other[name].shape
        and np.abs(plane - other[name]).sum() <= _ALIKE * np.abs(plane).sum()
        for name, plane in still.items()
    )


def pair(s: Summary, arrays: Mapping[str, Arrays], titles: Mapping[str, str]) -> Section | None:
    """The images of these arms under these titles, of the first scan that has them all.

    A single arm stands beside the still head.
    """
    for scan, (gallery, text) in _galleries(s, arrays).items():
        if gallery.keys() >= titles.keys():
            from twin.report.images import plot_pair

            panels = {title: gallery[arm] for arm, title in titles.items()}
            if len(panels) == 1:
                [(still, _)] = panels.values()
                panels = {"Still head": (still, still)} | panels
            arms = (arm for arm in s["arms"] if arm["arm"] in titles)
            coarsest_mm = max(mean_of(arm, metric_in(scan, RESOLUTION), 0) for arm in arms)
            text += f" Simulated at {coarsest_mm:.3g} mm, which hides damage." * bool(coarsest_mm)
            title = "One patient's images" + f", in the scan {scan}" * bool(scan)
            return Section(title, text, Plot("pair", partial(plot_pair, panels)))
    return None
