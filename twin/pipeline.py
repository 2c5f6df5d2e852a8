"""Wires the parts of one scenario into one scan."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

import twin
from motion_models.poses import Floats
from policies.policy import ScanPlan
from sequences.errors import SequenceError
from sequences.magnetisation import fat_signal
from sequences.protocol import ScanProtocol, to_us
from twin.acquisition.line_weights import line_weights
from twin.acquisition.navigator import Volume
from twin.analysis.figures import figures_of
from twin.analysis.snapshot import Snapshot, snapshot_of
from twin.anatomy.head import Head
from twin.anatomy.preview import HeadPreview
from twin.chance import Purpose, stream
from twin.errors import InputError
from twin.registration.interface import ImageRegistration
from twin.results import FORMAT
from twin.scanner.navigators import MovingHead, PlayedNavigator
from twin.scanner.record import ScanRecord
from twin.scanner.recorder import record_of
from twin.scanner.scanner import Scanner
from twin.scenario.model import Scenario
from twin.threads import one_thread

if TYPE_CHECKING:
    import pandas as pd

    from twin.imaging.result import Planes, ScanImage
    from twin.imaging.simulation import SimulatedImage

Progress = Callable[[int, int], None]


@dataclass(frozen=True, eq=False)
class Run:
    """The results of one scan."""

    summary: dict[str, Any]
    """What `summary.json` holds."""
    record: ScanRecord
    scenario: dict[str, Any]
    """Every key, resolved."""
    snapshot: Snapshot | None
    """One navigator beside the reference, if any was rendered."""
    image: "ScanImage | None" = None
    """The image and its still reference, if the scenario asks for one."""
    head: HeadPreview | None = None
    """How a head from a file was read and placed."""

    @cached_property
    def shots(self) -> "pd.DataFrame":
        """One row for each train."""
        from twin.analysis.tables import shots_table

        return shots_table(self.record)

    @cached_property
    def events(self) -> "pd.DataFrame":
        """Every navigator, result, FOV update, verdict and train."""
        from twin.analysis.tables import events_table

        return events_table(self.record)


def scan_figures(scenario: Scenario) -> dict[str, Any]:
    """Scan one subject (see `for_subject`), and return only the figures."""
    check_image(scenario)
    with one_thread():
        _, record = _scan(scenario, None, for_plots=False)
        image = _image(scenario, record)
        return figures_of(record, scenario.tolerance_mm) | (image.scores if image else {})


def run_scan(scenario: Scenario, progress: Progress | None = None) -> Run:
    """Scan one subject (see `for_subject`), and keep everything."""
    check_image(scenario)
    with one_thread():
        scanner, record = _scan(scenario, progress, for_plots=True)
        simulated = _image(scenario, record)
        figures = figures_of(record, scenario.tolerance_mm)
        figures |= simulated.scores if simulated else {}
        image = simulated.result() if simulated else None
        renders = isinstance(scanner.registration, ImageRegistration)
        snapshot = snapshot_of(scanner.navigators) if renders else None
    protocol = scenario.sequence.protocol()
    summary = {
        "format": FORMAT,
        "version": twin.__version__,
        "command": "run",
        "inputs": input_hashes(scenario),
        **figures,
        "warnings": scenario.warnings(),
        "assumptions": scenario.motion.scan_notes(figures["scan_time_s"]) + scenario.assumptions(),
        "sequence_values": {key: vars(fact) for key, fact in scenario.sequence.facts().items()},
        "fov_xyz_mm": [protocol.fov_mm[protocol.axes.index(axis)] for axis in "xyz"],
    }
    head = HeadPreview.of(scenario.head.load()) if any(scenario.head.input_files()) else None
    return Run(summary, record, scenario.resolved(), snapshot, image, head)


def planes_of(run: Run) -> tuple["Planes", "Planes"]:
    """Three planes of the still reference and of the aligned image, as small named arrays."""
    if run.image is None:
        raise InputError("this scan has no image; set image: {resolution_mm: 2}")
    return run.image.reference_planes, run.image.planes


def check_image(scenario: Scenario) -> None:
    """Refuse an image that cannot be made, before anything is scanned."""
    if scenario.image:
        from twin.imaging.plan import plan_image
        from twin.imaging.tissues import has_brain

        if not has_brain(scenario.head.load()):
            raise SequenceError(
                "image: the head has no white or grey matter to show; give one of labels or of T1 "
                "weighting, or set image: none"
            )
        with one_thread():
            plan_image(scenario.sequence.protocol(), scenario.image)


def input_hashes(scenario: Scenario) -> dict[str, str]:
    """The SHA-256 of each input file."""
    hashes = {}
    for path in scenario.input_files():
        try:
            with path.open("rb") as file:
                hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
    return hashes


def _scan(
    scenario: Scenario, progress: Progress | None, for_plots: bool
) -> tuple[Scanner, ScanRecord]:
    def rng(purpose: Purpose) -> np.random.Generator:
        return stream(scenario.seed, scenario.subject, purpose)

    protocol, timing = scenario.sequence.protocol(), scenario.timing()
    motion = scenario.motion.build(rng(Purpose.MOTION))
    latency = scenario.registration.build_latency(rng(Purpose.LATENCY))
    head = scenario.head.load_for(scenario.navigator.kind)
    weights = _echo_weights(head, protocol)
    cap = scenario.policy.max_repeats
    cap = protocol.shots // 2 if cap is None else cap
    plan = ScanPlan(weights.sum(axis=1), cap, timing.tr_us / 1e6)
    partitions = scenario.navigator.matrix[2]
    with scenario.registration.build(rng(Purpose.NAVIGATOR_NOISE)) as registration:
        scanner = Scanner(
            timing=timing,
            plan=plan,
            head=MovingHead(motion, timing.navigator_us, partitions, timing.first_navigator_us),
            render=_NavigatorImages(scenario, head, protocol),
            registration=registration,
            latency=latency,
            policy=scenario.policy.build(plan),
            late=scenario.late,
            on_failure=scenario.on_failure,
            recon_us=to_us(scenario.navigator.recon_ms),
            dummy_shots=protocol.dummy_shots,
            progress=progress,
        )
        scanner.run()
    return scanner, record_of(scanner, protocol, weights, for_plots)


def _image(scenario: Scenario, record: ScanRecord) -> "SimulatedImage | None":
    if scenario.image is None:
        return None
    from twin.imaging.simulation import SimulatedImage

    rng = stream(scenario.seed, scenario.subject, Purpose.IMAGE_NOISE)
    protocol, head = scenario.sequence.protocol(), scenario.head.load()
    with one_thread():  # The import may have loaded another BLAS.
        return SimulatedImage(record, protocol, head, scenario.image, rng)


@lru_cache(maxsize=16)
def _echo_weights(head: Head, protocol: ScanProtocol) -> Floats:
    """(shots, echoes): each echo's share of the k-space weight."""
    by_line = line_weights(head, protocol.matrix, protocol.fov_mm, protocol.axes)
    weights: Floats = (
        by_line[protocol.lines[..., 0], protocol.lines[..., 1]] * protocol.carries_line
    )
    if not weights.any():  # Only k = 0 is sampled.
        weights = protocol.carries_line.astype(np.float64)
    weights /= weights.sum()
    return weights


@dataclass
class _NavigatorImages:
    """Each navigator has noise of its own, so asking twice gives the same image."""

    scenario: Scenario
    head: Head
    protocol: ScanProtocol
    _reference_signal: float = 1.0

    def __call__(self, navigator: PlayedNavigator) -> Volume:
        from twin.acquisition.renderer import renderer_for

        scenario = self.scenario
        signal = self._signal(navigator)
        if navigator.index == 0:
            self._reference_signal = signal
        return renderer_for(self.head, scenario.navigator).render(
            navigator.partition_poses(),
            navigator.fov,
            signal / self._reference_signal,
            stream(scenario.seed, scenario.subject, Purpose.NAVIGATOR_NOISE, navigator.index),
        )

    def _signal(self, navigator: PlayedNavigator) -> float:
        if self.scenario.navigator.kind != "fat":
            return 1.0
        train_end_us = navigator.last_train_end_us
        since_train_us = math.inf if train_end_us is None else navigator.middle_us - train_end_us
        since_shot_us = navigator.middle_us - navigator.shot_start_us
        return max(fat_signal(self.protocol, since_train_us / 1000, since_shot_us / 1000), 1e-6)
