"""Plays one subject's scan (see `for_subject`), and works out its metrics, image and summary."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, cast

from motion_models.poses import identity, invert
from policies.policy import ScanPlan
from sequences.blocks import shot_of
from sequences.view_orders import centre_of_k_space
from twin.acquisition.line_weights import echo_weights
from twin.anatomy.field import SubjectField
from twin.metrics.phase import PhaseMetrics, phase_errors_rad
from twin.metrics.residuals import metrics_of, weighted_residual_mm
from twin.metrics.slices import SliceMetrics, slice_layout, slice_metrics
from twin.metrics.table import PHASE_ERROR
from twin.random_streams import Purpose
from twin.scan.build import Scan, build
from twin.scan.contrast import csf_over_white
from twin.scan.result import ScanResult
from twin.scan.summaries import ContrastMetrics, RunSummary, ScanMetrics
from twin.scanner.record import NEVER, ScanRecord
from twin.scanner.scanner import Scanner
from twin.scanner.tracker import Tracker
from twin.scenario.model import Scenario
from twin.scenario.paths import by_folder, paths_in
from twin.storage.results import heading
from twin.threads import one_thread
from twin.tracking.navigator.archive import saved_navigators
from twin.tracking.navigator.summary import navigator_summary, snapshot_of
from twin.tracking.settings import NoTrackerSettings

if TYPE_CHECKING:
    from twin.imaging.parts import Parts
    from twin.imaging.result import Planes, ScanImage
    from twin.imaging.simulation import SimulatedImage


Progress = Callable[[int, int], None]
BeforeImage = Callable[[Mapping[str, Any]], None]
"""Is given a run's summary so far, before its image is made."""
_Part = Literal["whole", "slab", "picture"]


def scan_metrics(scenario: Scenario) -> dict[str, Any]:
    """The metrics of a scenario's own scan."""
    return measure(build(scenario))


def measure(scan: Scan, wanted: Collection[str] | None = None) -> dict[str, Any]:
    """Play a scan, on one thread, and return only its `ScanMetrics`, or at least those `wanted`.

    Any image is scored in slabs.
    """
    _prepare_imaging(scan)
    with one_thread():
        _, record = play(scan)
        image = _image(scan, record, "slab")
        return {**_metrics(scan, record, wanted), **(image.scores if image else {})}


def scan_planes(scan: Scan) -> "tuple[Planes, Planes] | None":
    """Play a scan, and return the planes of the still head and of its image, if it has one."""
    _prepare_imaging(scan)
    with one_thread():
        image = _image(scan, play(scan)[1], "picture")
        return image.planes() if image else None


def run_scan(
    scan: Scan, progress: Progress | None = None, before_image: BeforeImage | None = None
) -> ScanResult:
    """Play a scan, and keep everything."""
    scenario = scan.scenario
    _prepare_imaging(scan)
    with scenario.steady_inputs() as inputs:
        scan.tracking.load_head()
        invert(identity())  # The first kernel loads numba, and with it a library of threads.
        with one_thread():
            tracker, record = play(scan, progress, for_plots=True)
            plain = _uncorrected(scan)
            plain_record, snapshot, image = play(plain)[1], snapshot_of(tracker), None
            summary = _summary(scan, tracker, _metrics(scan, record), plain_record)
            if scenario.image and record.lost_us == NEVER:
                if before_image:
                    before_image(summary)
                image = _add_images(summary, (scan, record), (plain, plain_record))
            head = scan.tracking.head_preview() if any(scenario.head.input_files()) else None
    summary["inputs"] = by_folder(inputs, {place for _, place in paths_in(scenario)})
    keys, files = scenario.resolved(), saved_navigators(scan.tracking, tracker)
    return ScanResult(dict(summary), record, keys, snapshot, image, head, files=files)


def play(
    scan: Scan, progress: Progress | None = None, for_plots: bool = False
) -> tuple[Tracker, ScanRecord]:
    """The tracker after the scan, and the scan's record. Call it inside `one_thread`."""
    scenario, shot, motion = scan.scenario, scan.timing, scan.subject_motion()
    weights = echo_weights(scan.tracking.load_head(), scan.protocol)
    plan = ScanPlan(weights.sum(axis=1), scenario.max_repeats, shot.tr_us / 1e6)
    policy = scan.policy.build(plan)
    with scan.tracking.tracker(motion, policy, scan.policy) as tracker:
        scanner = Scanner(shot, plan, tracker, policy, scenario.on_failure, progress)
        scanner.run()
    record = scanner.record(weights, for_plots)
    if scenario.image and scenario.image.retrospective:
        from twin.imaging.kspace import free_parameters
        from twin.imaging.plan import plan_image

        sampling = plan_image(scan.protocol, scenario.image).sampling
        axes = free_parameters(sampling.grid, sampling.slice_axis)
        record = replace(record, corrected_axes=tuple(axes))
    return tracker, record


def _metrics(scan: Scan, record: ScanRecord, wanted: Collection[str] | None = None) -> ScanMetrics:
    shot, trains = scan.timing, record.trains
    waits_us = trains.start_us - trains.shot_start_us - shot.train_start_us
    csf = csf_over_white(shot, waits_us[trains.kept] / 1000)
    contrast = ContrastMetrics() if csf is None else ContrastMetrics(csf_over_white=csf)
    metrics = metrics_of(record, scan.scenario.tolerance_mm, wanted)

    def is_missing(prefix: str) -> bool:
        return wanted is None or any(k.startswith(prefix) and k not in metrics for k in wanted)

    slices = slice_metrics(record, scan.protocol) if is_missing("residual_") else SliceMetrics()
    phase = PhaseMetrics()
    if is_missing(PHASE_ERROR):
        phase["phase_error_rad"] = phase_errors_rad(record, scan.protocol, _field(scan))
    return cast(ScanMetrics, {**metrics, **slices, **contrast, **phase})


def _field(scan: Scan) -> SubjectField | None:
    """The subject's field, as the main scan sees it."""
    keys, b0 = scan.scenario, scan.scenario.image_b0
    field_t, start_s = scan.protocol.contrast.field_t, scan.turn.start_s
    return SubjectField(b0, field_t, keys.seed, keys.subject, start_s) if b0 else None


def _summary(
    scan: Scan, tracker: Tracker, metrics: ScanMetrics, uncorrected: ScanRecord
) -> RunSummary:
    """The summary but for `inputs`, which are hashed once the scan is over."""
    scenario, protocol = scan.scenario, scan.protocol
    has_own_inversion = protocol.ti_us is not None and not protocol.slices
    return {
        **heading("run"),
        "inputs": {},
        **metrics,
        "uncorrected_weighted_mm": weighted_residual_mm(uncorrected),
        **navigator_summary(scan.tracking, tracker),
        "tolerance_mm": scenario.tolerance_mm,
        "warnings": scan.warnings(metrics.get("csf_over_white")),
        "assumptions": scan.timed_motion().scan_notes(scan.turn.start_s + metrics["scan_time_s"])
        + scan.assumptions(),
        "sequence_values": scenario.sequence_values(),
        "tracker_values": scenario.tracker_values(),
        "inversion_ms": protocol.inversion_us / 1000 if has_own_inversion else None,
        "train_to_centre_ms": _to_centre_us(scan) / 1000,
        "slice_layout": slice_layout(protocol),
        "fov_xyz_mm": [protocol.fov_mm[protocol.axes.index(axis)] for axis in "xyz"],
    }


def _to_centre_us(scan: Scan) -> int:
    """From a nominal TR's first readout to the centre of k-space, in the middle slice if 2D."""
    protocol, shot = scan.protocol, shot_of(scan.protocol)
    _, echo = centre_of_k_space(protocol.lines, protocol.carries_line, protocol.matrix[1:])
    return int(shot.echo_times_us(shot.steady_starts_us(1))[0, echo]) - shot.train_start_us


def _uncorrected(scan: Scan) -> Scan:
    """The same subject in the plain sequence, and with the scanner's own reconstruction."""
    image = scan.scenario.image
    image = image and image.model_copy(update={"retrospective": False, "raw": False})
    changes = {"tracker": NoTrackerSettings(), "image": image, "motion": scan.timed_motion()}
    return replace(scan, scenario=scan.scenario.model_copy(update=changes))


def _add_images(
    summary: RunSummary, own: tuple[Scan, ScanRecord], uncorrected: tuple[Scan, ScanRecord]
) -> "ScanImage":
    """A run's whole image, with the uncorrected one's planes. The summary gets their scores."""
    (scan, record), planes, scores = own, {}, None
    if not isinstance(scan.scenario.tracker, NoTrackerSettings):
        plain = _image(*uncorrected, "picture")
        assert plain is not None
        planes = plain.planes()[1]
        if not _parts(*uncorrected, "picture").is_whole:
            plain = _image(*uncorrected, "slab")
        scores = plain and plain.scores
        del plain  # Before the larger one is made.
    image = _image(scan, record, "whole")
    assert image is not None
    summary.update(cast(RunSummary, image.scores))
    summary["uncorrected_image_ssim"] = (scores or image.scores)["image_ssim"]
    return replace(image.result(), uncorrected_planes=planes)


def _prepare_imaging(scan: Scan) -> None:
    """Check the image, and import its code before `one_thread`, as that may load another BLAS."""
    scan.check_image()
    if scan.scenario.image:
        import twin.imaging.simulation  # noqa: F401


def _parts(scan: Scan, record: ScanRecord, part: _Part) -> "Parts":
    from twin.imaging.parts import needs_guards, scored_slabs, shown_slab, whole
    from twin.imaging.plan import plan_image

    assert scan.scenario.image is not None
    plan, width_mm = plan_image(scan.protocol, scan.scenario.image), scan.scenario.image.slab_mm
    if part == "slab":
        is_guarded = needs_guards(plan, record, width_mm)
        return scored_slabs(plan, scan.scenario.head.load(), width_mm, is_guarded)
    return shown_slab(plan, width_mm) if part == "picture" else whole(plan)


def _image(scan: Scan, record: ScanRecord, part: _Part) -> "SimulatedImage | None":
    """The image of this part of the head; none for a scan that lost its tracking."""
    settings = scan.scenario.image
    if settings is None or record.lost_us != NEVER:
        return None
    from twin.imaging.simulation import SimulatedImage

    settings = settings.model_copy(update={"raw": settings.raw and part == "whole"})
    head, rng = scan.scenario.head.load(), scan.tracking.rng(Purpose.IMAGE_NOISE)
    return SimulatedImage(
        _parts(scan, record, part), record, scan.timing, head, _field(scan), settings, rng
    )
