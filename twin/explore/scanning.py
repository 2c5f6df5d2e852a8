"""What the page's workers do. Each function takes plain values, and gives them."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from motion_models.poses import Floats
from twin.errors import RunError
from twin.explore.pair import PROPOSAL, TODAY, paired
from twin.metrics.table import RESIDUAL, metric_in
from twin.registration.surrogates import SurrogateSettings
from twin.report.documents import with_verdict
from twin.results import Arrays, CommandResult
from twin.scenario.exam import key_in
from twin.scenario.model import PLUGINS, scans_of
from twin.scenario.source import Source
from twin.studies import sweep
from twin.studies.cells import Cell, arms_of, cell_of, subjects_of, with_equal_coils
from twin.studies.evaluate import LastingStudy
from twin.studies.gallery import GALLERY, gallery_of, median_place
from twin.studies.pipeline import Options
from twin.studies.statistics import Statistic
from twin.studies.surrogates import ScanSurrogate, Surrogate, renders, surrogate_for

LATE = "late_percent"
_MOST_KEPT_SCANS = 5000
_PROFILES: dict[str, ScanSurrogate] = {}
"""Each method's surrogate for one head and one navigator's grid. It scales to other timings."""


class Superseded(Exception):
    """The page no longer wants this answer."""


@dataclass(frozen=True)
class WorkerPlan:
    """How one of the page's workers is set up."""

    folder: Path
    """For its temporary files."""
    plugins: tuple[Path, ...]
    jobs: int
    """How many processes of its own scan for it."""
    gives_way: bool
    """Whether it has a low priority."""

    @property
    def stop(self) -> Path:
        """While this file exists, its scans end early."""
        return self.folder / "stop"


@dataclass(frozen=True)
class Compared:
    """Both designs on the same people."""

    scenario: Source
    """The scenario that was scanned."""
    summary: Mapping[str, Any]
    """What `twin compare` gives for it."""
    surrogates: list[str]
    """In words: what stands for each registration that would render its navigators."""


@dataclass(frozen=True)
class CurvePoint:
    """The proposal with one value of a key."""

    residuals_mm: Floats
    """By person."""
    late_percent: float


@dataclass(frozen=True)
class ImagePair:
    """One person's images in both designs."""

    arrays: dict[str, Arrays]
    """For the one page. There are none for coarse images, which it could not tell from others."""
    svg: bytes
    text: str


def compared(plan: WorkerPlan, today: Source, proposal: Source, people: int) -> Compared:
    """Scan both designs, with a surrogate and no image. No scan that is still kept is repeated."""
    study, typed = _study(plan), today.typed_places() | proposal.typed_places()
    (today, old), (proposal, new) = (_quick(design, people) for design in (today, proposal))
    source = replace(paired(today, proposal), typed=typed)
    judged = PROPOSAL if TODAY in source.keys["arms"] else None
    result = sweep.compare(study, source, False, proposal=judged)
    return Compared(replace(source), with_verdict(result).summary, list(dict.fromkeys(new + old)))


def curve_point(
    plan: WorkerPlan, scenario: Source, scan: str, key: str, value: float
) -> CurvePoint | None:
    """The proposal's residual with this value in one scan; None if that cannot be played."""
    study, metrics = _study(plan), [metric_in(scan, name) for name in (RESIDUAL, LATE)]
    cell = cell_of(PROPOSAL, scenario.arm(PROPOSAL), {key_in(scan, key): value})
    if cell.timing_error:
        return None
    study.begin([cell], subjects := subjects_of([cell]))
    if not (found := study.scan([cell], subjects, metrics)).scanned:
        return None
    return CurvePoint(found.by_person(0, metrics[0]), found.value(0, Statistic(metrics[1])))


def image_pair(plan: WorkerPlan, found: Compared, scan: str, image: dict[str, Any]) -> ImagePair:
    """The images of the person whose residual is the median."""
    from twin.report.plots import svg_of  # These load matplotlib.
    from twin.report.study.gallery import pair

    study, arms = _study(plan), found.summary["arms"]
    residuals_mm = np.array([arm["by_subject"][RESIDUAL] for arm in arms], float).sum(axis=0)
    subjects, sources = [median_place(residuals_mm)], arms_of(found.scenario)
    plain = [cell_of(name, arm) for name, arm in sources.items()]
    cells = [cell_of(name, arm, {key_in(scan, "image"): image}) for name, arm in sources.items()]
    study.begin(cells := with_equal_coils(cells), subjects)
    tasks = dict(enumerate(study.tasks(cells, subjects)))
    arrays = {metric_in(scan, GALLERY): gallery_of(study.scan(plain, subjects), 0, scan, tasks)}
    titles = {cell.arm: cell.arm.capitalize() if cells[1:] else "This design" for cell in cells}
    if not (section := pair(found.summary, arrays, titles)) or not section.plot:
        raise RunError(f"subject {subjects[0]} has no image, since tracking was lost")
    text, svg = (
        f"{section.text} That person's residual is the median.",
        svg_of(section.plot.figure()),
    )
    if (coarse_mm := image.get("resolution_mm", "native")) != "native":
        return ImagePair({}, svg, f"{text} Simulated at {coarse_mm:g} mm, which hides damage.")
    return ImagePair(arrays, svg, f"{text} The one page has this pair while it is current.")


def one_page(plan: WorkerPlan, found: Compared, arrays: dict[str, Arrays]) -> str:
    """The text of `one-page.html`, with any images."""
    return CommandResult(found.summary, arrays=arrays).one_page()


def _study(plan: WorkerPlan) -> LastingStudy:
    study = _set_up(plan)
    if study.has_begun and len(study.journal) > _MOST_KEPT_SCANS:
        study.journal.clear()
    return study


@cache
def _set_up(plan: WorkerPlan) -> LastingStudy:
    def go_on(done: int, total: int) -> None:
        if plan.stop.exists():
            raise Superseded

    if plan.gives_way and hasattr(os, "nice"):
        os.nice(5)
    tempfile.tempdir = str(plan.folder)
    PLUGINS.load(plan.plugins)
    return LastingStudy(Options(jobs=plan.jobs, progress=go_on, notice=lambda _: None))


def _quick(design: Source, people: int) -> tuple[Source, list[str]]:
    """A design as the page scans it, and in words the surrogates that it was given."""
    cell = cell_of("", design.overridden({"image": "none", "subjects": people}, "the page"))
    own = {
        name: _surrogate(part)
        for name, part in cell.parts.items()
        if not isinstance(part.scenario.registration, SurrogateSettings)
    }
    tracked = (name for name, scan in scans_of(cell.scenario).items() if scan.plays_navigators)
    return Surrogate(own).cell(cell).source, [own[name].words() for name in tracked if name in own]


def _surrogate(part: Cell) -> ScanSurrogate:
    keys = part.scenario
    if not keys.plays_navigators:
        return ScanSurrogate(keys.registration.kind)
    if not renders(keys):
        raise RunError(f"no surrogate can stand for {keys.registration.kind}; use twin compare")
    grid = keys.navigator.model_dump(include={"kind", "matrix", "voxel_mm"})
    name = repr([keys.registration.model_dump(exclude={"latency"}), keys.head, grid])
    if name not in _PROFILES:
        if (surrogate := surrogate_for(part)) is None:
            raise RunError(
                f"the registration {keys.registration.kind} fails too often on this navigator to "
                "be given a surrogate; twin profile shows why"
            )
        _PROFILES[name] = surrogate
    return _PROFILES[name]
